//! A program that the operator has declared as an executor. It gets the prompt on stdin.

use reeve_core::asset::{Executor, StdoutFormat};
use reeve_core::provider::Provider;
use reeve_sandbox::{GATEWAY, Plan};

use super::{Launch, PLACEHOLDER_KEY, claude, codex, gemini, ollama};
use crate::Turn;

pub fn launch(plan: Plan, turn: &Turn<'_>, executor: &Executor) -> Launch {
    let (base_url, suffix, key) = match turn.provider {
        Provider::Claude => ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
        Provider::Codex | Provider::OpenaiCompat => ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
        Provider::Gemini => ("GOOGLE_GEMINI_BASE_URL", "", "GEMINI_API_KEY"),
        Provider::Ollama => ("OLLAMA_HOST", "", "OLLAMA_API_KEY"),
    };
    let model = executor.model_flag.iter().filter(|_| !turn.model.is_empty()).flat_map(|flag| [flag, turn.model]);
    let plan = plan
        .args(&executor.args)
        .args(model)
        .env(base_url, format!("http://{GATEWAY}{suffix}"))
        .env(key, PLACEHOLDER_KEY);
    let plan = plan.envs([("REEVE_MODEL", turn.model), ("REEVE_MCP_URL", &super::mcp_url())]).envs(&executor.env);
    let reader: Box<dyn super::Reader> = match (executor.stdout_format, turn.provider) {
        (StdoutFormat::Envelope, Provider::Claude) => Box::new(claude::Claude),
        (StdoutFormat::Envelope, Provider::Codex) => Box::<codex::Codex>::default(),
        (StdoutFormat::Envelope, Provider::Gemini) => Box::<gemini::Gemini>::default(),
        _ => Box::<ollama::PlainText>::default(),
    };
    Launch { plan, stdin: turn.prompt.to_owned(), reader }
}

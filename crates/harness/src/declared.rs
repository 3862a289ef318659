//! A program that the operator has declared as an executor. It gets the prompt on stdin.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reeve_core::allowlist::Allowlist;
use reeve_core::asset::{Asset, Executor, StdoutFormat};
use reeve_core::problem::Problem;
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_core::transcript::Step;
use reeve_sandbox::{GATEWAY, SandboxSpec};

use crate::Session;
use crate::cli::events::{PlainText, Reader};
use crate::cli::supervise::{Launch, supervise};
use crate::cli::{PLACEHOLDER_KEY, STATE, mcp_url, official_cli};
use crate::{Harness, ToolSet, Turn};

#[derive(Debug)]
pub struct Declared {
    pub program: PathBuf,
    pub executor: Asset<Executor>,
}

impl Declared {
    fn sandbox(&self, turn: &Turn<'_>) -> SandboxSpec {
        let executor = &self.executor.spec;
        let (base_url, suffix, key) = match turn.provider {
            Provider::Claude => ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
            Provider::Codex | Provider::OpenaiCompat => {
                ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY")
            }
            Provider::Gemini => ("GOOGLE_GEMINI_BASE_URL", "", "GEMINI_API_KEY"),
            Provider::Ollama => ("OLLAMA_HOST", "", "OLLAMA_API_KEY"),
        };
        let mut sandbox = turn
            .sandbox
            .clone()
            .scratch(STATE)
            .args([&self.program])
            .args(&executor.args);
        if let Some(flag) = &executor.model_flag
            && !turn.model.is_empty()
        {
            sandbox = sandbox.args([flag, turn.model]);
        }
        sandbox
            .env(base_url, format!("http://{GATEWAY}{suffix}"))
            .env(key, PLACEHOLDER_KEY)
            .envs([("REEVE_MODEL", turn.model), ("REEVE_MCP_URL", &mcp_url())])
            .envs(&executor.env)
    }

    /// `Envelope` means that the program prints the output format of the provider's own CLI.
    fn reader(&self, provider: Provider) -> Box<dyn Reader> {
        match (self.executor.spec.stdout_format, official_cli(provider)) {
            (StdoutFormat::Envelope, Some(cli)) => cli.reader(),
            _ => Box::<PlainText>::default(),
        }
    }
}

#[async_trait]
impl Harness for Declared {
    async fn run(&self, turn: Turn<'_>, session: &mut Session) -> Result<String, Problem> {
        let launch = Launch {
            program: &self.program,
            sandbox: self.sandbox(&turn),
            stdin: turn.prompt.to_owned(),
            reader: &mut *self.reader(turn.provider),
            tools: ToolSet::for_turn(turn.activity.tools.tools(), &turn),
            cli: None,
            delivery: None,
        };
        session.draft.clear();
        let text = turn.prompt.to_owned();
        turn.supervision.tell(Step::Prompt { text }).await;
        let ended = supervise(launch, &turn, &mut session.draft).await?;
        Ok(ended.answer.unwrap_or_default())
    }

    fn tool_enforcement(&self, _: &Allowlist) -> ToolEnforcement {
        ToolEnforcement::HarnessDelegated
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn executor(&self) -> Option<&Asset<Executor>> {
        Some(&self.executor)
    }
}

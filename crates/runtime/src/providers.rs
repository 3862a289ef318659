//! The agent CLIs: how each is started, and how its output is read.

mod claude;
mod codex;
mod gemini;
mod ollama;

use reeve_core::allowlist::{Allowlist, Tool};
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_sandbox::Plan;
use serde_json::Value;

use crate::Turn;

/// Where a CLI keeps its state. It starts empty, so no setting or hook is inherited.
const STATE: &str = "/sandbox/state";

/// What a CLI is given for a key. The gateway puts the real one in its place.
const PLACEHOLDER_KEY: &str = "added-by-the-reeve-gateway";

/// What reeve knows of a provider before any configuration.
#[derive(Debug, Clone, Copy)]
pub struct Facts {
    /// The name of its official CLI.
    pub program: Option<&'static str>,
    /// How to get that CLI.
    pub install: &'static str,
    pub base_url: &'static str,
    pub api_key_env: Option<&'static str>,
    /// A model that has a price.
    pub model: Option<&'static str>,
    /// Its id in `genai-prices`.
    pub(crate) price_list: Option<&'static str>,
    /// The tools that its CLI has a built-in for.
    pub tools: &'static [Tool],
}

pub fn facts(provider: Provider) -> Facts {
    match provider {
        Provider::Claude => claude::FACTS,
        Provider::Codex => codex::FACTS,
        Provider::Gemini => gemini::FACTS,
        Provider::Ollama => ollama::FACTS,
        Provider::OpenaiCompat => Facts {
            program: None,
            install: "",
            base_url: "",
            api_key_env: None,
            model: None,
            price_list: None,
            tools: &[],
        },
    }
}

/// The allowed tools that `provider`'s CLI cannot offer. A shell stands in for any of them.
pub fn unserved_tools(provider: Provider, allowed: &Allowlist) -> Vec<Tool> {
    let served = |tool: &Tool| facts(provider).tools.contains(tool);
    let has_shell = allowed.allows(Tool::ProcSpawn) && served(&Tool::ProcSpawn);
    allowed.tools().filter(|tool| !has_shell && !served(tool)).collect()
}

/// One thing that a CLI reported.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Event {
    Message(String),
    Call {
        native: String,
        /// `None` for a tool that reeve does not know.
        tool: Option<Tool>,
        detail: String,
    },
    Output {
        ok: bool,
        text: String,
    },
    Notice(String),
    /// The final answer, or why there is none.
    Verdict(Result<String, String>),
}

/// Turns a CLI's output into events. What it does not know, it passes over.
pub(crate) trait Reader: Send + Sync {
    fn read(&mut self, line: &str) -> Vec<Event>;

    fn finish(&mut self, _exit_status: i32) -> Vec<Event> {
        Vec::new()
    }
}

pub(crate) struct Launch {
    pub plan: Plan,
    pub stdin: String,
    pub reader: Box<dyn Reader>,
}

pub(crate) async fn launch(turn: &Turn<'_>) -> Result<Launch, Problem> {
    let plan = turn.plan.clone().scratch(STATE).args([turn.program]);
    match turn.upstream.prices.provider {
        Provider::Claude => Ok(claude::launch(plan, turn)),
        Provider::Codex => codex::launch(plan, turn).await,
        Provider::Gemini => Ok(gemini::launch(plan, turn)),
        Provider::Ollama => Ok(ollama::launch(plan, turn)),
        Provider::OpenaiCompat => Err(Problem::new(Code::UnsupportedBackend, "openai_compat has no CLI")),
    }
}

/// A CLI's built-in tools, each with reeve's name for it.
pub(crate) type BuiltIns = &'static [(&'static str, Tool)];

/// The tools that a model may be seen to call when `provider`'s CLI is given `tools`.
pub(crate) fn built_ins(provider: Provider, tools: &Allowlist) -> BuiltIns {
    match provider {
        Provider::Claude => claude::BUILT_INS,
        Provider::Codex if codex::keeps_code_mode(tools) => codex::BUILT_INS,
        Provider::Codex => &codex::BUILT_INS[codex::CODE_MODE_TOOLS..],
        Provider::Gemini => gemini::BUILT_INS,
        Provider::Ollama | Provider::OpenaiCompat => &[],
    }
}

/// Whether the gateway sees every call by its name, or some only the CLI does.
pub fn tool_enforcement(provider: Provider, tools: &Allowlist) -> ToolEnforcement {
    let is_hidden = provider == Provider::Codex && codex::keeps_code_mode(tools);
    if is_hidden { ToolEnforcement::HarnessDelegated } else { ToolEnforcement::Enforced }
}

fn allowed(built_ins: BuiltIns, tools: &Allowlist) -> Vec<&'static str> {
    built_ins.iter().filter(|(_, tool)| tools.allows(*tool)).map(|(native, _)| *native).collect()
}

fn call(built_ins: BuiltIns, native: &Value, arguments: &Value) -> Event {
    let native = text(native);
    let tool = built_ins.iter().find(|(name, _)| *name == native).map(|(_, tool)| *tool);
    let telling = ["command", "file_path", "notebook_path", "pattern", "url", "dir_path", "prompt"];
    let detail = telling.iter().find_map(|key| arguments[key].as_str().map(str::to_owned));
    Event::Call { native, tool, detail: detail.unwrap_or_else(|| arguments.to_string()) }
}

/// A line as a JSON event; what is not one is kept as a remark.
fn parse(line: &str) -> Result<Value, Vec<Event>> {
    serde_json::from_str(line)
        .map_err(|_| if line.trim().is_empty() { Vec::new() } else { vec![Event::Notice(line.trim_end().to_owned())] })
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

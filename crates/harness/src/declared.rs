//! A program that the operator has declared as an executor. It gets the prompt on stdin.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reeve_core::allowlist::Allowlist;
use reeve_core::asset::{Asset, Executor, StdoutFormat};
use reeve_core::problem::Problem;
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_core::transcript::Step;
use reeve_gateway::Toolbox;
use reeve_sandbox::{GATEWAY, SandboxSpec};

use crate::Session;
use crate::cli::events::{PlainText, Reader};
use crate::cli::supervise::{Launch, supervise, whole_input};
use crate::cli::{PLACEHOLDER_KEY, STATE, mcp_url, official_cli, tool_names};
use crate::{Harness, ToolSet, Turn};

#[derive(Debug)]
pub struct Declared {
    pub program: PathBuf,
    pub executor: Asset<Executor>,
}

/// `turn`'s sandbox, set to start `program` as `executor` describes it. Each of the executor's
/// arguments and variables passes through `fill`.
pub(crate) fn sandbox_for(
    turn: &Turn<'_>,
    program: &Path,
    executor: &Executor,
    fill: impl Fn(&str) -> String,
) -> SandboxSpec {
    let (base_url, suffix, key) = match turn.provider {
        Provider::Claude => ("ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"),
        Provider::Codex | Provider::OpenaiCompat => ("OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"),
        Provider::Gemini => ("GOOGLE_GEMINI_BASE_URL", "", "GEMINI_API_KEY"),
        Provider::Ollama => ("OLLAMA_HOST", "", "OLLAMA_API_KEY"),
    };
    let mut sandbox = turn
        .sandbox
        .clone()
        .args([program])
        .args(executor.args.iter().map(|arg| fill(arg)));
    if let Some(flag) = &executor.model_flag
        && !turn.model.is_empty()
    {
        sandbox = sandbox.args([flag, turn.model]);
    }
    sandbox
        .env(base_url, format!("http://{GATEWAY}{suffix}"))
        .env(key, PLACEHOLDER_KEY)
        .envs([("REEVE_MODEL", turn.model), ("REEVE_MCP_URL", &mcp_url())])
        .envs(executor.env.iter().map(|(name, value)| (name, fill(value))))
}

impl Declared {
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
        let allowed = &turn.activity.tools;
        let tools = ToolSet::for_turn(allowed.tools(), &turn);
        // It is assumed to have the built-ins of its provider's CLI.
        let cli = official_cli(turn.provider);
        let built_ins = cli.map_or(&[][..], |cli| cli.built_ins(allowed));
        let launch = Launch {
            program: &self.program,
            sandbox: sandbox_for(&turn, &self.program, &self.executor.spec, str::to_owned)
                .scratch(STATE),
            stdin: whole_input(turn.prompt.to_owned()),
            reader: &mut *self.reader(turn.provider),
            names: tool_names(
                built_ins,
                cli.map_or(&[], |cli| cli.mcp_extras()),
                tools.specs(),
            ),
            tools,
            ends_with_answer: false,
            forgets_when_interrupted: false,
            delivery: None,
        };
        session.draft.clear();
        let text = turn.prompt.to_owned();
        turn.supervision.tell(Step::Prompt { text }).await;
        let ended = supervise(launch, &turn, &mut session.draft).await?;
        Ok(ended.answer.unwrap_or_default())
    }

    fn name(&self) -> &str {
        &self.executor.name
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

//! A harness is the program that drives an agent: an official CLI, a program that the operator has
//! declared, or reeve's own loop. Whichever it is, it runs in a sandbox, and reaches its model only
//! through the gateway.

mod acp;
mod cli;
mod command;
mod declared;
mod lines;
mod login;
mod own_loop;
mod session;
mod tools;

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use reeve_core::allowlist::Allowlist;
use reeve_core::asset::{Activity, Asset, Executor};
use reeve_core::attachment::Attachment;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::{Effort, Provider};
use reeve_core::receipt::ToolEnforcement;
use reeve_gateway::{Supervision, Toolbox, Upstream};
use reeve_sandbox::SandboxSpec;

pub use self::acp::AcpAgent;
pub use self::cli::{CliInfo, OfficialCli, about_cli, cli_called, login_of};
pub use self::command::{
    Finished, OUTPUT_BYTES, run_attached, run_command, run_command_keeping, run_unconfined,
    version_of,
};
pub use self::declared::Declared;
pub use self::login::{Login, LoginGrant};
pub use self::own_loop::OwnLoop;
pub use self::session::{MessageSender, Session};
pub use self::tools::{Connection, Server, SignIn, TokenFile, ToolSet, file_tool_spec};

#[async_trait]
pub trait Harness: Debug + Send + Sync {
    /// Gives the agent one turn of `session`, and returns its final answer. Meanwhile the turn's
    /// supervision receives each step, and can stop the turn. A message from
    /// [`Session::sender`] extends the turn, and the answer is then the one that follows it.
    async fn run(&self, turn: Turn<'_>, session: &mut Session) -> Result<String, Problem>;

    /// What a receipt calls it.
    fn name(&self) -> &str;

    /// Whether it can send this image or PDF to a model of `provider`, with these tools.
    fn takes(&self, _media: &Attachment, _provider: Provider, _tools: &Allowlist) -> bool {
        false
    }

    /// Whether the gateway sees every tool call by name, or some are visible only to the harness.
    fn tool_enforcement(&self, tools: &Allowlist) -> ToolEnforcement;

    /// The program that must be visible in the harness's sandbox.
    fn program(&self) -> Option<&Path> {
        None
    }

    /// The executor's declaration, if this harness is one that the operator declared.
    fn executor(&self) -> Option<&Asset<Executor>> {
        None
    }

    /// How it signs in to a subscription, if it can.
    fn login(&self) -> Option<&'static Login> {
        None
    }

    fn can_call_tools(&self) -> bool {
        true
    }

    fn takes_effort(&self) -> bool {
        false
    }

    /// Set if its installed version is not one that reeve is tested with.
    fn version_warning(&self) -> Option<String> {
        None
    }
}

/// One prompt for an agent, and the limits that it works under.
pub struct Turn<'a> {
    /// The sandbox, with the harness's program and the working folder in it.
    pub sandbox: SandboxSpec,
    /// The provider whose API serves the model.
    pub provider: Provider,
    pub model: &'a str,
    /// Where the gateway sends its requests. Only a declared program or a login can do without.
    pub upstream: Option<Upstream>,
    /// Set when a CLI works under its own login.
    pub grant: Option<&'a LoginGrant>,
    /// The operator's limit on one answer.
    pub max_output_tokens: Option<u64>,
    /// A level that the provider has.
    pub effort: Option<Effort>,
    /// All that the agent needs to know; or, in a session that can continue, only what is new.
    pub prompt: &'a str,
    /// The images and PDFs that open a conversation. The sandbox has them too, in [`reeve_sandbox::ATTACHMENTS`].
    pub media: &'a [Attachment],
    pub activity: &'a Activity,
    /// reeve's own and connected tools, as far as the activity allows them.
    pub toolbox: Arc<dyn Toolbox>,
    /// How long the agent may go without output or traffic.
    pub stall: Duration,
    pub supervision: &'a Supervision,
}

fn cut_short(why: &str) -> Problem {
    Problem::new(Code::AgentFailed, format!("the model's answer was stopped short: {why}"))
        .hint("if it lacked room, raise the provider's `max_output_tokens` or `context_tokens` in config.toml")
}

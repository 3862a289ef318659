//! The official agent CLIs: how each is started, how its output is read, and how it signs in.

mod claude;
mod codex;
pub mod events;
#[cfg(test)]
mod fuzz;
mod gemini;
mod ollama;
pub mod supervise;
pub mod transcript;
mod version;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reeve_core::allowlist::{Allowlist, Tool};
use reeve_core::attachment::Attachment;
use reeve_core::problem::Problem;
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_core::transcript::Step;
use reeve_gateway::{BuiltIns, MCP_PATH, ToolNames, ToolSpec, Toolbox, cancelled, timed_out};
use reeve_sandbox::{GATEWAY, SandboxSpec};
use tempfile::TempDir;
use tokio::time::Instant;

use self::events::Reader;
use self::supervise::{Ended, Launch, supervise, whole_input};
use self::transcript::Transcript;
use crate::session::{Delivery, Memory};
use crate::{Harness, Login, Session, ToolSet, Turn};

/// Where a CLI keeps its state. It starts empty, so no setting or hook is inherited.
pub const STATE: &str = "/sandbox/state";

/// The API key that a CLI is given. The gateway replaces it with the real one.
pub const PLACEHOLDER_KEY: &str = "added-by-the-reeve-gateway";

/// One day, in effect no timeout. A request may wait in the gateway for budget or for its provider,
/// and reeve enforces its own time limits.
const NO_TIMEOUT_MS: &str = "86400000";

/// What each CLI puts before the name of a tool that reeve serves.
const SERVED_PREFIXES: &[&str] = &["mcp__reeve__", "mcp__reeve.", "mcp_reeve_"];

/// Every CLI that reeve can drive. Of several that speak one API, the first is that provider's own.
const CLIS: &[&dyn Cli] = &[
    &claude::ClaudeCode,
    &codex::Codex,
    &gemini::GeminiCli,
    &ollama::Ollama,
];

/// The provider's own CLI.
pub fn official_cli(provider: Provider) -> Option<&'static dyn Cli> {
    CLIS.iter().copied().find(|cli| cli.about().api == provider)
}

/// The CLI whose program has this name.
pub fn cli_called(name: &str) -> Option<CliInfo> {
    CLIS.iter()
        .map(|cli| cli.about())
        .find(|cli| cli.program == name)
}

pub fn about_cli(provider: Provider) -> Option<CliInfo> {
    official_cli(provider).map(Cli::about)
}

pub fn login_of(provider: Provider) -> Option<&'static Login> {
    about_cli(provider)?.login
}

/// Static facts about one official CLI.
#[derive(Clone, Copy)]
pub struct CliInfo {
    /// The name of its program.
    pub program: &'static str,
    /// The provider whose API it speaks.
    pub api: Provider,
    /// The command that installs it.
    pub install: &'static str,
    /// The release series that the tests run.
    tested: Option<&'static str>,
    pub login: Option<&'static Login>,
}

/// What a CLI does with the conversation in one turn.
#[derive(Debug, Clone, Copy)]
pub enum Persistence<'a> {
    None,
    /// Start a new conversation, and write its transcript.
    New,
    /// Resume the conversation with this id.
    Resume(&'a str),
}

impl Persistence<'_> {
    /// The images and PDFs to send. A conversation that is resumed has them already.
    fn media<'a>(self, turn: &Turn<'a>) -> &'a [Attachment] {
        match self {
            Self::None | Self::New => turn.media,
            Self::Resume(_) => &[],
        }
    }
}

/// What differs between the CLIs.
#[async_trait]
pub trait Cli: Debug + Sync {
    fn about(&self) -> CliInfo;

    /// Adds the CLI's arguments and settings to `sandbox`, whose command so far is only the
    /// program. `served` are the tools that reeve serves to the CLI.
    async fn configure(
        &self,
        sandbox: SandboxSpec,
        turn: &Turn<'_>,
        served: &[ToolSpec],
        persistence: Persistence<'_>,
    ) -> Result<SandboxSpec, Problem>;

    /// The folder below [`STATE`] in which the CLI writes its transcripts, if it can resume one.
    fn transcripts(&self) -> Option<&'static str> {
        None
    }

    /// The folder among its transcripts for the working folder `cwd`, if it has one for each.
    fn project_folder(&self, _cwd: &Path) -> Option<String> {
        None
    }

    fn reader(&self) -> Box<dyn Reader>;

    /// The most built-in tools that the CLI offers its model under this allowlist.
    fn built_ins(&self, tools: &Allowlist) -> BuiltIns;

    /// The tools that reeve serves to the CLI: reeve's own, and the allowed ones that the CLI has
    /// no built-in for.
    fn served_tools(&self, turn: &Turn<'_>) -> ToolSet {
        let allowed = &turn.activity.tools;
        ToolSet::for_turn(lacking(&owned(self.built_ins(allowed)), allowed), turn)
    }

    /// The tools that the CLI adds whenever any MCP server is configured. They must have no effect
    /// on reeve's server.
    fn mcp_extras(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether it can send this image or PDF to its model.
    fn takes(&self, _media: &Attachment, _tools: &Allowlist) -> bool {
        false
    }

    /// The text to write to the CLI's stdin.
    fn input(&self, prompt: &str, _media: &[Attachment]) -> String {
        prompt.to_owned()
    }

    fn tool_enforcement(&self, tools: &Allowlist) -> ToolEnforcement;

    fn can_call_tools(&self) -> bool {
        true
    }

    /// Whether SIGINT can make it drop the whole turn from its transcript. It is then killed instead.
    fn forgets_when_interrupted(&self) -> bool {
        false
    }

    /// Whether the gateway must hold each answer back until it is whole.
    fn needs_whole_answers(&self) -> bool {
        false
    }
}

/// One of [`CLIS`], as it is installed on this machine.
#[derive(Debug)]
pub struct OfficialCli {
    cli: &'static dyn Cli,
    program: PathBuf,
}

impl OfficialCli {
    /// `program` is where `cli` is installed.
    pub fn of(cli: CliInfo, program: PathBuf) -> Option<Self> {
        let cli = *CLIS.iter().find(|one| one.about().program == cli.program)?;
        Some(Self { cli, program })
    }

    /// Runs the CLI once. Returns how it ended, and the transcript that it left.
    async fn launch(
        &self,
        turn: &Turn<'_>,
        start: Start<'_>,
        draft: &mut String,
    ) -> Result<(Result<Ended, Problem>, Option<Transcript>), Problem> {
        let tools = self.cli.served_tools(turn);
        let mut sandbox = turn.sandbox.clone().scratch(STATE).args([&self.program]);
        if let Some(grant) = turn.grant {
            sandbox = grant.lend(sandbox);
        }

        let mut persistence = Persistence::None;
        let mut transcript_dir = None;
        if let (Some(parent), Some(subfolder)) = (start.folder, self.cli.transcripts()) {
            let project = self.cli.project_folder(sandbox.working_folder());
            let folder = transcript_folder(parent, start.earlier, project.as_deref())?;
            sandbox = sandbox.share(folder.path(), format!("{STATE}/{subfolder}"), true);
            persistence = start
                .earlier
                .map_or(Persistence::New, |earlier| Persistence::Resume(&earlier.id));
            transcript_dir = Some(folder);
        }

        let mut reader = self.cli.reader();
        let launch = Launch {
            program: &self.program,
            sandbox: self
                .cli
                .configure(sandbox, turn, tools.specs(), persistence)
                .await?,
            stdin: whole_input(self.cli.input(start.prompt, persistence.media(turn))),
            reader: &mut *reader,
            names: tool_names(
                self.cli.built_ins(&turn.activity.tools),
                self.cli.mcp_extras(),
                tools.specs(),
            ),
            tools,
            ends_with_answer: true,
            forgets_when_interrupted: self.cli.forgets_when_interrupted(),
            delivery: start.delivery,
        };
        let text = start.prompt.to_owned();
        turn.supervision.tell(Step::Prompt { text }).await;
        if let Some(grant) = turn.grant {
            grant.begin_launch(start.earlier);
        }
        let ended = supervise(launch, turn, draft).await;
        if let Some(grant) = turn.grant
            && ended.as_ref().is_ok_and(|ended| ended.answer.is_none())
        {
            grant.note_interruption();
        }
        let transcript = transcript_dir
            .zip(reader.session_id())
            .and_then(|(folder, id)| Transcript::find(folder, id));
        Ok((ended, transcript))
    }
}

/// What one launch of a CLI starts from.
struct Start<'a> {
    /// Where the session keeps transcripts.
    folder: Option<&'a Path>,
    earlier: Option<&'a Transcript>,
    prompt: &'a str,
    /// The messages that `prompt` ends with.
    delivery: Option<Delivery<'a>>,
}

#[async_trait]
impl Harness for OfficialCli {
    /// Launches the CLI, and again each time that a message comes.
    async fn run(&self, mut turn: Turn<'_>, session: &mut Session) -> Result<String, Problem> {
        if let Some(upstream) = &mut turn.upstream {
            upstream.holds_whole_answers = self.cli.needs_whole_answers();
        }
        let reads_messages = session.folder.is_some() && self.cli.transcripts().is_some();
        session.draft.clear();
        // What the agent must be told that is neither in the transcript nor in the inbox.
        let mut untold = Some(turn.prompt.to_owned());
        loop {
            let earlier = match session.memory.take() {
                Some(Memory::Cli(transcript)) => Some(transcript),
                _ => None,
            };
            let delivery = reads_messages.then(|| session.inbox.delivery());
            let messages = delivery.as_ref().and_then(Delivery::prompt);
            let parts: Vec<&str> = untold.iter().chain(&messages).map(String::as_str).collect();
            let prompt = parts.join("\n\n");
            let start = Start {
                folder: session.folder.as_deref(),
                earlier: earlier.as_ref(),
                prompt: &prompt,
                delivery,
            };
            let (ended, later) = self.launch(&turn, start, &mut session.draft).await?;
            let has_message = reads_messages && session.inbox.has_unread();
            // A CLI that is stopped early may not have saved its prompt. It then starts again from
            // where this launch did.
            let quotes = |transcript: &Option<Transcript>| {
                transcript.as_ref().map_or(0, |it| it.count_quotes(&prompt))
            };
            let has_responded = match ended {
                Ok(ended) if has_message => ended.has_responded,
                ended => {
                    let is_lost = ended.is_err() && quotes(&later) <= quotes(&earlier);
                    session.memory = if is_lost { earlier } else { later }.map(Memory::Cli);
                    return Ok(ended?.answer.unwrap_or_default());
                }
            };
            if has_responded && quotes(&later) > quotes(&earlier) {
                session.memory = later.map(Memory::Cli);
                untold = None;
            } else {
                session.memory = earlier.map(Memory::Cli);
                if has_responded {
                    untold = Some(prompt);
                }
            }
            if turn.supervision.cancel.is_cancelled() {
                return Err(cancelled());
            }
            if turn.supervision.deadline <= Instant::now() {
                return Err(timed_out());
            }
        }
    }

    fn tool_enforcement(&self, tools: &Allowlist) -> ToolEnforcement {
        self.cli.tool_enforcement(tools)
    }

    fn name(&self) -> &str {
        self.cli.about().program
    }

    fn takes(&self, media: &Attachment, _: Provider, tools: &Allowlist) -> bool {
        self.cli.takes(media, tools)
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn login(&self) -> Option<&'static Login> {
        self.cli.about().login
    }

    fn can_call_tools(&self) -> bool {
        self.cli.can_call_tools()
    }

    fn takes_effort(&self) -> bool {
        self.cli.about().api != Provider::Ollama
    }

    fn version_warning(&self) -> Option<String> {
        self.cli
            .about()
            .version_warning(&version::installed_version(&self.program)?)
    }
}

/// A new folder in `parent`, with nothing in it but the earlier transcript.
fn transcript_folder(
    parent: &Path,
    earlier: Option<&Transcript>,
    project: Option<&str>,
) -> Result<TempDir, Problem> {
    let make = || -> std::io::Result<TempDir> {
        std::fs::create_dir_all(parent)?;
        let folder = tempfile::tempdir_in(parent.canonicalize()?)?;
        if let Some(earlier) = earlier {
            earlier.copy_to(folder.path(), project)?;
        }
        Ok(folder)
    };
    make().map_err(|error| Problem::io("write to", parent, error))
}

/// The allowed tools that none of `built_ins` covers. A shell covers all but `web.fetch`, whose pages
/// reeve must see.
pub fn lacking(built_ins: &[(String, Tool)], allowed: &Allowlist) -> Vec<Tool> {
    // One built-in can be several tools, and is offered only if all of them are allowed.
    let is_offered = |native: &str| {
        built_ins
            .iter()
            .all(|(name, tool)| name != native || allowed.allows(*tool))
    };
    let has = |wanted: Tool| {
        built_ins
            .iter()
            .any(|(native, tool)| *tool == wanted && is_offered(native))
    };
    allowed
        .tools()
        .filter(|tool| *tool == Tool::WebFetch || (!has(Tool::ProcSpawn) && !has(*tool)))
        .collect()
}

fn owned(built_ins: BuiltIns) -> Vec<(String, Tool)> {
    built_ins
        .iter()
        .map(|(name, tool)| ((*name).to_owned(), *tool))
        .collect()
}

/// The tool names that may appear in the calls of an official CLI's model.
pub fn tool_names(built_ins: BuiltIns, mcp_extras: &[&str], served: &[ToolSpec]) -> ToolNames {
    let prefixes = SERVED_PREFIXES.iter().map(ToString::to_string).collect();
    let mut names = ToolNames::new(owned(built_ins), prefixes, served);
    if !served.is_empty() {
        names
            .allowed
            .extend(mcp_extras.iter().map(ToString::to_string));
    }
    names
}

/// The environment variables that point a CLI at the gateway; `key` and `base_url` are their names.
/// Empty under a login.
fn by_gateway(
    turn: &Turn<'_>,
    key: &'static str,
    base_url: &'static str,
) -> Vec<(&'static str, String)> {
    if turn.grant.is_some() {
        return Vec::new();
    }
    vec![
        (key, PLACEHOLDER_KEY.to_owned()),
        (base_url, format!("http://{GATEWAY}")),
    ]
}

pub fn mcp_url() -> String {
    format!("http://{GATEWAY}{MCP_PATH}")
}

fn allowed(built_ins: BuiltIns, tools: &Allowlist) -> Vec<&'static str> {
    built_ins
        .iter()
        .filter(|(_, tool)| tools.allows(*tool))
        .map(|(native, _)| *native)
        .collect()
}

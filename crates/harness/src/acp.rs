//! A program that speaks the Agent Client Protocol. Its executor's file says all that is particular to it.
//!
//! The gateway and the sandbox are the guards, so whatever permission the program asks for is given.

mod dialogue;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use reeve_core::allowlist::Allowlist;
use reeve_core::asset::{Acp, Asset, Executor, Placeholder};
use reeve_core::attachment::Attachment;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::receipt::ToolEnforcement;
use reeve_core::transcript::Step;
use reeve_gateway::api::USUAL_OUTPUT_TOKENS;
use reeve_gateway::{ToolNames, ToolSpec, Toolbox};
use reeve_sandbox::{GATEWAY, SandboxSpec};
use tempfile::TempDir;

use self::dialogue::{Dialogue, Request};
use crate::cli::events::Reader;
use crate::cli::supervise::{Launch, supervise};
use crate::cli::{PLACEHOLDER_KEY, STATE, lacking};
use crate::declared::sandbox_for;
use crate::session::Memory;
use crate::{Harness, Session, ToolSet, Turn};

const MAX_KEPT_BYTES: u64 = 256 << 20;

#[derive(Debug)]
pub struct AcpAgent {
    pub program: PathBuf,
    pub executor: Asset<Executor>,
    pub acp: Acp,
}

/// A conversation's id, and the folders that its latest turn had.
#[derive(Debug)]
pub struct KeptState {
    id: String,
    folders: Folders,
}

/// The program's state, and beside it what is shown in the place of a hidden file or folder.
#[derive(Debug)]
struct Folders(TempDir);

impl Folders {
    /// Of the `earlier` state only the files in `keep` are carried over, since a program obeys
    /// settings that its agent could plant beside them.
    fn make(parent: &Path, earlier: Option<&Self>, keep: &[String]) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let folders = Self(tempfile::tempdir_in(parent.canonicalize()?)?);
        fs::create_dir(folders.state())?;
        fs::create_dir(folders.empty(true))?;
        fs::write(folders.empty(false), "")?;
        for (earlier, name) in earlier
            .iter()
            .flat_map(|earlier| keep.iter().map(move |name| (earlier, name)))
        {
            let (source, copy) = (earlier.state().join(name), folders.state().join(name));
            // A link could lead to one of the host's files.
            let is_plain = source.canonicalize().is_ok_and(|real| real == source);
            if is_plain
                && source
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.len() <= MAX_KEPT_BYTES)
            {
                fs::create_dir_all(copy.parent().unwrap_or(&copy))?;
                fs::copy(source, copy)?;
            }
        }
        Ok(folders)
    }

    fn state(&self) -> PathBuf {
        self.0.path().join("state")
    }

    fn empty(&self, is_folder: bool) -> PathBuf {
        self.0
            .path()
            .join(if is_folder { "folder" } else { "file" })
    }
}

impl AcpAgent {
    /// Each placeholder that the executor's file may use, with its value in this turn.
    fn placeholders(
        &self,
        turn: &Turn<'_>,
        served: &[ToolSpec],
    ) -> Result<Vec<(String, String)>, Problem> {
        let Some(upstream) = &turn.upstream else {
            return Err(Problem::new(
                Code::ProviderUnavailable,
                format!("{} has no `base_url`", turn.provider),
            ));
        };
        if turn.model.contains(['"', '\\', '{', '}']) {
            return Err(Problem::new(
                Code::InvalidInput,
                format!("{:?} is not the name of a model", turn.model),
            ));
        }
        let context_tokens = upstream.endpoint.context_tokens;
        // A program takes the answer's room from its window, and compacts for ever if too little is left.
        let output_tokens = turn
            .max_output_tokens
            .unwrap_or(USUAL_OUTPUT_TOKENS)
            .min(context_tokens / 4);
        let secret = getrandom::u64().map_err(|error| Problem::new(Code::Io, error.to_string()))?;
        let served: Vec<String> = served
            .iter()
            .map(|spec| format!("{}{}", self.acp.served_prefix, spec.wire_name()))
            .collect();
        let usual = [
            (Placeholder::Model, turn.model.to_owned()),
            (Placeholder::BaseUrl, format!("http://{GATEWAY}")),
            (Placeholder::ApiKey, PLACEHOLDER_KEY.to_owned()),
            (Placeholder::State, STATE.to_owned()),
            (Placeholder::Secret, format!("{secret:016x}")),
            (
                Placeholder::ServedTools,
                serde_json::json!(served).to_string(),
            ),
            (Placeholder::ContextTokens, context_tokens.to_string()),
            (Placeholder::MaxOutputTokens, output_tokens.to_string()),
        ];
        let permission = |name: &String| {
            let word = if self.acp.offers(name, &turn.activity.tools) {
                "allow"
            } else {
                "deny"
            };
            (format!("${{allow:{name}}}"), word.to_owned())
        };
        let usual = usual
            .into_iter()
            .map(|(name, value)| (format!("${{{name}}}"), value));
        Ok(usual.chain(self.acp.tools.keys().map(permission)).collect())
    }

    async fn sandbox(
        &self,
        turn: &Turn<'_>,
        served: &[ToolSpec],
        folders: &Folders,
    ) -> Result<SandboxSpec, Problem> {
        let placeholders = self.placeholders(turn, served)?;
        let fill = |text: &str| {
            placeholders
                .iter()
                .fold(text.to_owned(), |text, (name, value)| {
                    text.replace(name, value)
                })
        };
        let mut sandbox = sandbox_for(turn, &self.program, &self.executor.spec, fill).share(
            &folders.state(),
            STATE,
            true,
        );
        for (path, text) in &self.acp.files {
            sandbox = sandbox.file(format!("{STATE}/{path}"), fill(text));
        }
        for name in &self.acp.hide {
            let on_host = turn
                .sandbox
                .workspace_on_host()
                .map(|workspace| workspace.join(name));
            let Some(found) = on_host.and_then(|path| path.symlink_metadata().ok()) else {
                continue;
            };
            let program = self.name();
            if found.is_symlink() || !sandbox.has_mounts() {
                let why = if found.is_symlink() {
                    "it is a link"
                } else {
                    "this sandbox has no mounts"
                };
                let message =
                    format!("{program} would load {name}, which cannot be hidden, since {why}");
                return Err(Problem::new(Code::SandboxUnavailable, message)
                    .hint("use another harness, or `--backend http`"));
            }
            let at = sandbox.working_folder().join(name);
            sandbox = sandbox.share(&folders.empty(found.is_dir()), at, false);
            let text = format!("{name} looks empty to the agent, since {program} would load it");
            turn.supervision.tell(Step::Notice { text }).await;
        }
        Ok(sandbox)
    }
}

#[async_trait]
impl Harness for AcpAgent {
    async fn run(&self, mut turn: Turn<'_>, session: &mut Session) -> Result<String, Problem> {
        // What a program does with half an answer is unknown.
        if let Some(upstream) = &mut turn.upstream {
            upstream.holds_whole_answers = true;
        }
        session.draft.clear();
        let earlier = match session.memory.take() {
            Some(Memory::Acp(kept)) => Some(kept),
            _ => None,
        };
        let parent = session.folder.clone().unwrap_or_else(std::env::temp_dir);
        let folders = Folders::make(
            &parent,
            earlier.as_ref().map(|kept| &kept.folders),
            &self.acp.keep,
        )
        .map_err(|error| Problem::io("write to", &parent, error))?;

        let pairs = self
            .acp
            .tools
            .iter()
            .flat_map(|(name, tools)| tools.iter().map(|tool| (name.clone(), *tool)));
        let built_ins: Vec<_> = pairs.collect();
        let tools = ToolSet::for_turn(lacking(&built_ins, &turn.activity.tools), &turn)
            .with_fetch_renamed();
        let (mut dialogue, stdin) = Dialogue::new(Request {
            folder: turn.sandbox.working_folder().to_owned(),
            has_served_tools: !tools.specs().is_empty(),
            earlier: earlier.as_ref().map(|kept| kept.id.clone()),
            prompt: turn.prompt,
            media: if earlier.is_some() { &[] } else { turn.media },
        });
        let launch = Launch {
            program: &self.program,
            sandbox: self.sandbox(&turn, tools.specs(), &folders).await?,
            stdin,
            reader: &mut dialogue,
            names: ToolNames::new(
                built_ins,
                vec![self.acp.served_prefix.clone()],
                tools.specs(),
            ),
            tools,
            ends_with_answer: true,
            forgets_when_interrupted: false,
            delivery: None,
        };
        let text = turn.prompt.to_owned();
        turn.supervision.tell(Step::Prompt { text }).await;
        let ended = supervise(launch, &turn, &mut session.draft).await?;
        let id = dialogue.session_id().filter(|_| !self.acp.keep.is_empty());
        session.memory = id.map(|id| Memory::Acp(KeptState { id, folders }));
        Ok(ended.answer.unwrap_or_default())
    }

    fn name(&self) -> &str {
        &self.executor.name
    }

    fn takes(&self, media: &Attachment, _: Provider, _: &Allowlist) -> bool {
        self.acp.attachments.contains(&media.kind)
    }

    fn tool_enforcement(&self, _: &Allowlist) -> ToolEnforcement {
        ToolEnforcement::Enforced
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn executor(&self) -> Option<&Asset<Executor>> {
        Some(&self.executor)
    }
}

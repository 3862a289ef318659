//! A workdir is a private checkout with its own home folder, in the project's environment. An agent
//! works in one and the check runs in another, so nothing that the agent left behind can affect the
//! check.
//!
//! [`prepare`] works out the environment: the projects that are detected, the user's installs that
//! are reused, and what must be built and cached.

mod build;
pub(crate) mod check;
pub(crate) mod collect;
pub(crate) mod environment;
pub(crate) mod examine;
mod hooks;
pub(crate) mod layer;
pub(crate) mod live;
pub(crate) mod placement;
pub(crate) mod prepare;
mod reuse;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::transcript::Step;
use reeve_gateway::Supervision;
use reeve_harness::{Finished, OUTPUT_BYTES, run_command_keeping};
use reeve_repo::{
    Cached, Checkout, Contents, Exported, FileTimes, History, Repository, remove_folder,
};
use reeve_sandbox::{Host, SandboxSpec, Tree, TreeKind, WORK, has_mounts};

use self::environment::{Command, Environment};
use self::placement::Placement;
use crate::context::config::WorkspaceConfig;
use crate::context::progress::{Progress, Watcher};
use crate::{Context, Result};

/// The name of the agent's workdir in its task's folder. Recovery looks for it after an upgrade too.
pub(crate) const AGENT_WORKDIR: &str = "bench";

/// A folder in the agent's home. It holds the agent's versions of the files that could not be
/// merged with the branch.
pub(crate) const DISPLACED: &str = "earlier";

/// How much of a command's output is searched for why it failed.
const SEARCHED_BYTES: usize = 4 << 20;

/// What all the workdirs of a run have in common.
#[derive(Clone, Copy)]
pub(crate) struct Workshop<'a> {
    pub cx: &'a Context,
    pub repository: &'a Repository,
    pub host: &'a Host,
    pub profile: &'a Profile,
    pub settings: &'a WorkspaceConfig,
    /// The task's target branch.
    pub branch: Option<&'a str>,
    pub supervision: &'a Supervision,
    pub watcher: &'a Watcher,
}

/// What to put in a workdir.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub history: &'a History,
    /// The history's own commit, or one of reeve's on top of it.
    pub commit: &'a str,
    /// The tip of the target branch.
    pub tip: &'a str,
}

pub(crate) struct Workdir<'a> {
    shop: Workshop<'a>,
    folder: PathBuf,
    pub exported: Exported,
    placement: Placement,
    /// What [`Self::set_up`] runs.
    setup: Vec<Command>,
    /// Files that change after this count toward the limit on disk.
    ready_at: SystemTime,
}

impl<'a> Workshop<'a> {
    pub async fn history(&self, commit: &str) -> Result<History> {
        let cache = self.cx.histories();
        self.repository.history(commit, self.profile, &cache).await
    }

    pub fn has_mounts(&self) -> bool {
        has_mounts(self.host.facts().level)
    }

    fn phase(&self, phase: String) {
        self.watcher.tell(Progress::Phase(phase));
    }

    fn contents<'b>(&'b self, source: Source<'b>) -> Contents<'b> {
        Contents {
            repository: self.repository,
            history: source.history,
            commit: source.commit,
            profile: self.profile,
            branch: self.branch.map(|branch| (branch, source.tip)),
            copy: &[],
            generated: &[],
            times: FileTimes::Any,
            spares: None,
            host: self.host,
        }
    }

    /// A checkout that is shared by all the runs that only read it.
    pub async fn reading_copy(&self, source: Source<'_>) -> Result<Cached<Exported>> {
        let rules = self.profile.reading_rules();
        let key = (source.commit, self.branch, rules, self.has_mounts());
        let make = |folder| async move { Checkout::at(folder).create(self.contents(source)).await };
        self.cx.reading_copies().take(&key, || Ok(()), make).await
    }

    /// Makes a workdir in `folder`, afresh. No command runs in it yet.
    pub async fn lay_out(
        self,
        folder: PathBuf,
        source: Source<'_>,
        environment: &Environment,
    ) -> Result<Workdir<'a>> {
        remove_folder(&folder)?;
        crate::context::home::make_folder(&folder)?;
        let changed = if source.commit == source.tip || environment.updates.is_empty() {
            Vec::new()
        } else {
            let repository = self.repository;
            repository.changed_paths(source.tip, source.commit).await?
        };
        let (layers, setup) = environment.after_changes_to(&changed);
        let mut copy = self.settings.copy.clone();
        copy.retain(|path| !environment.provides(path));
        let checkout = Checkout::at(folder.clone());
        let spares = self.cx.spare_checkouts();
        let contents = Contents {
            copy: &copy,
            generated: &environment.generated,
            times: environment.times,
            spares: Some(&spares),
            ..self.contents(source)
        };
        let mut exported = checkout.create(contents).await?;
        // With mounts, the checkout takes the place of the user's own folder. So every absolute
        // path in the user's installs leads to the checkout, and none to the user's source.
        let root = if self.has_mounts() {
            self.repository.root().to_owned()
        } else {
            checkout.work()
        };
        let work = Some(checkout.work());
        let placement = Placement::of(environment, &layers, &folder, work, root).await?;
        exported.copied.extend(placement.copied.iter().cloned());
        Ok(Workdir {
            shop: self,
            folder,
            exported,
            placement,
            setup,
            ready_at: SystemTime::now(),
        })
    }
}

impl Workdir<'_> {
    pub fn checkout(&self) -> Checkout {
        Checkout::at(self.folder.clone())
    }

    pub fn displaced_files(&self) -> PathBuf {
        self.placement.home().join(DISPLACED)
    }

    pub fn has_setup(&self) -> bool {
        !self.setup.is_empty()
    }

    /// Runs the set-up that no cache can stand in for. A configured command that fails is an error.
    /// A detected one is returned instead, since the task may be to mend it.
    pub async fn set_up(&self) -> Result<Option<String>> {
        let mut fault = None;
        for command in &self.setup {
            match self.run_setup(&command.line).await {
                Err(problem) if problem.code == Code::SetupFailed && !command.is_configured => {
                    fault.get_or_insert(problem.message);
                }
                ran => ran?,
            }
        }
        Ok(fault)
    }

    async fn run_setup(&self, command: &str) -> Result<()> {
        let Finished { exit_code, output } = self.run("setting up", command, None).await?;
        let (code, ending) = match exit_code {
            Some(0) => return Ok(()),
            Some(status) => (Code::SetupFailed, format!("ended with status {status}")),
            None => (Code::TimedOut, "ran out of time".to_owned()),
        };
        let cause = check::likely_cause(end_of(&output));
        let message = format!("the set-up command `{command}` {ending}: {cause}");
        let hint = "`reeve init` tries the set-up, and shows all that it prints";
        Err(Problem::new(code, message).hint(hint))
    }

    /// The sandbox for an agent: the checkout as it is now, under the profile.
    ///
    /// An agent with no shell can only read the dependencies, and gets none of their variables.
    /// Otherwise it could edit a program there, and have its own CLI start that.
    pub fn agent_sandbox(&self, has_shell: bool) -> Result<SandboxSpec> {
        let work = self.checkout().work();
        let sandbox = self.placement.host().spec().tree(Tree {
            source: &work,
            at: self.place_of_checkout(),
            profile: self.shop.profile,
            kind: TreeKind::Private,
        })?;
        let is_shown = |path: &str| self.shop.profile.can_list(path);
        let sandbox = self.complete(self.placement.mount(sandbox, has_shell, is_shown));
        Ok(if has_shell {
            self.placement.activate(sandbox)
        } else {
            sandbox
        })
    }

    /// The sandbox for the operator's commands. They may write anywhere in the checkout, since
    /// nothing that they write is imported.
    pub fn command_sandbox(&self) -> SandboxSpec {
        let work = self.checkout().work();
        let sandbox = self.placement.host().spec();
        let sandbox = sandbox.checkout(&work, self.place_of_checkout(), true);
        let sandbox = self.complete(self.placement.mount(sandbox, true, |_| true));
        self.placement.activate(sandbox)
    }

    fn place_of_checkout(&self) -> &Path {
        if self.shop.has_mounts() {
            self.shop.repository.root()
        } else {
            WORK.as_ref()
        }
    }

    fn complete(&self, mut sandbox: SandboxSpec) -> SandboxSpec {
        if self.place_of_checkout() != Path::new(WORK) {
            sandbox = sandbox.link(WORK, self.place_of_checkout());
        }
        let sandbox = sandbox.counting_writes_since(self.ready_at);
        self.checkout().lend_objects(sandbox)
    }

    /// Runs one of the operator's commands, in `folder` if that is given.
    async fn run(&self, phase: &str, command: &str, folder: Option<&str>) -> Result<Finished> {
        self.shop.phase(format!("{phase}: {command}"));
        let sandbox = self.command_sandbox();
        // Poetry fails if the variable names an environment that it has yet to make.
        let prepared = format!("[ -d \"$VIRTUAL_ENV\" ] || unset VIRTUAL_ENV\n{command}");
        match folder {
            // The shell does the `cd`, so that if the change has removed the folder, the check
            // fails with a clear message.
            Some(folder) => {
                let script = format!("cd \"./$REEVE_FOLDER\" || exit\n{prepared}");
                self.run_script(command, sandbox.env("REEVE_FOLDER", folder), &script)
                    .await
            }
            None => self.run_script(command, sandbox, &prepared).await,
        }
    }

    /// Runs `script`, which the transcript calls `name`.
    async fn run_script(&self, name: &str, sandbox: SandboxSpec, script: &str) -> Result<Finished> {
        let supervision = self.shop.supervision;
        let finished = run_command_keeping(sandbox, script, supervision, SEARCHED_BYTES).await?;
        let step = Step::Command {
            command: name.to_owned(),
            exit_code: finished.exit_code,
            output: end_of(&finished.output).to_owned(),
        };
        supervision.tell(step).await;
        Ok(finished)
    }

    pub fn remove(self) -> Result<()> {
        self.checkout().remove(&self.shop.cx.spare_checkouts())
    }
}

/// As much of a command's output as is stored.
fn end_of(output: &str) -> &str {
    &output[output.ceil_char_boundary(output.len().saturating_sub(OUTPUT_BYTES))..]
}

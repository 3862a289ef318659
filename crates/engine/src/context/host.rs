//! What a sandbox sees of this machine.

use std::path::{Path, PathBuf};

use reeve_core::id::RunId;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_repo::{Repository, hiding_all_in};
use reeve_sandbox::{Host, HostFacts, Shell, Streams};

use super::config::{Config, expand_home};
use super::home::{Home, make_folder};
use crate::{Context, Result};

static PROBED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();

/// What this process's variables say about the user's tools and dependencies.
pub(crate) fn current_shell() -> Shell {
    let certificates = super::certificates::VARIABLES.iter().copied();
    Shell::current(reeve_project::ecosystems::shell_variables().chain(certificates))
}

/// What every sandbox sees of this machine. `folders` are the workspace's, the one in use first.
pub(crate) fn host(config: &Config, home: &Home, shell: Shell, folders: &[&Path]) -> Host {
    let folders: Vec<PathBuf> = folders.iter().map(|folder| folder.to_path_buf()).collect();
    let mut host = Host::discover(HostFacts {
        shell,
        home: std::env::home_dir(),
        workspace: folders.first().cloned(),
        private: [vec![home.path.clone()], folders].concat(),
        level: config.sandbox.level,
        limits: config.sandbox.limits(),
    });
    for path in &config.sandbox.read {
        host.show(&expand_home(path));
    }
    super::certificates::pass_on(&mut host);
    for (name, value) in &config.sandbox.env {
        host.set_env(name, value);
    }
    host
}

/// Checks that sandboxes work by running a shell in one. A partial check is not enough: on some
/// systems the first set-up step succeeds and a later one fails.
pub(crate) async fn probe(host: &Host) -> Result<()> {
    let launch = || async {
        let mut shell = host
            .spec()
            .args(["/bin/sh", "-c", ":"])
            .spawn(Streams::Piped)
            .await?;
        match shell.wait().await? {
            0 => Ok(()),
            status => Err(Problem::new(
                Code::SandboxUnavailable,
                format!("a shell in the sandbox ends with status {status}"),
            )),
        }
    };
    PROBED.get_or_try_init(launch).await.copied()
}

impl Context {
    /// Adapts `profile` for a sandbox on the user's own files, by also hiding the credential files
    /// that are among them now.
    pub(crate) fn for_live_files(&self, profile: &Profile) -> Profile {
        hiding_all_in(self.root(), profile, &self.scan_cache_folder())
    }

    /// What a run's sandboxes see, with the `program` that drives its agent.
    pub(crate) fn host_for_run(&self, program: Option<&Path>) -> Host {
        let mut host = self.host();
        if let Some(program) = program {
            host.show_program(program);
        }
        host
    }

    pub(crate) fn host(&self) -> Host {
        self.host_in(current_shell(), self.repository.as_ref())
    }

    fn host_in(&self, shell: Shell, repository: Option<&Repository>) -> Host {
        let worktree = repository.map_or(self.root(), Repository::root);
        host(&self.config, &self.home, shell, &[worktree, self.root()])
    }

    /// Saves what [`Self::host_as_for`] needs.
    pub(crate) fn save_shell(&self, run: &RunId, host: &Host) -> Result<()> {
        let file = self.shell_file(run);
        make_folder(&self.run_folder(run))?;
        let text = serde_json::json!(host.facts().shell).to_string();
        std::fs::write(&file, text).map_err(|error| Problem::io("write", &file, error))
    }

    /// What the sandboxes of `run` saw, whichever shell started this process. If that run was on
    /// another machine, this process's own shell counts.
    pub(crate) fn host_as_for(&self, run: &RunId, repository: &Repository) -> Host {
        let saved = std::fs::read(self.shell_file(run)).ok();
        let saved = saved.and_then(|text| serde_json::from_slice(&text).ok());
        self.host_in(saved.unwrap_or_else(current_shell), Some(repository))
    }
}

//! Workdirs that belong to no task, on the commit that the user has checked out.

use std::path::{Path, PathBuf};

use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::transcript::Step;
use reeve_gateway::Supervision;
use reeve_repo::{History, remove_folder};
use reeve_sandbox::Host;

use crate::context::catalog::Catalog;
use crate::context::config::WorkspaceConfig;
use crate::context::home::make_folder;
use crate::context::progress::{Progress, Watcher};
use crate::dispatch::default_timeout;
use crate::workdir::{Source, Workshop};
use crate::{Context, Result};

/// The commit that is checked out, with all that a workdir for it needs.
pub(super) struct Head {
    pub host: Host,
    profile: Profile,
    pub settings: WorkspaceConfig,
    branch: Option<String>,
    pub history: History,
}

impl Head {
    pub async fn of(cx: &Context, catalog: &Catalog, profile: &str) -> Result<Self> {
        let repository = cx.repository()?;
        let profile = catalog.policies.profile(profile)?;
        let head = repository.head().await?;
        let commit = head.commit.ok_or_else(|| {
            Problem::new(Code::BadWorkspace, "the repository has no commit yet")
                .hint("commit the project's files first")
        })?;
        Ok(Self {
            host: cx.host(),
            history: repository
                .history(&commit, &profile, &cx.histories())
                .await?,
            profile,
            settings: catalog.settings.clone(),
            branch: head.branch,
        })
    }

    pub fn workshop<'a>(
        &'a self,
        cx: &'a Context,
        supervision: &'a Supervision,
        watcher: &'a Watcher,
    ) -> Result<Workshop<'a>> {
        Ok(Workshop {
            cx,
            repository: cx.repository()?,
            host: &self.host,
            profile: &self.profile,
            settings: &self.settings,
            branch: self.branch.as_deref(),
            supervision,
            watcher,
        })
    }

    pub fn source(&self) -> Source<'_> {
        Source {
            history: &self.history,
            commit: self.history.commit(),
            tip: self.history.commit(),
        }
    }
}

/// A folder for a workdir that belongs to no task. It is removed when this is dropped.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // `reeve gc` removes what is left.
        let _ = remove_folder(&self.0);
    }
}

pub(super) fn scratch_folder(cx: &Context) -> Result<Scratch> {
    let parent = cx.scratch_folders();
    make_folder(&parent)?;
    let folder = tempfile::tempdir_in(&parent);
    let folder = folder.map_err(|error| Problem::io("write in", &parent, error))?;
    Ok(Scratch(folder.keep()))
}

/// Runs `work` with a supervision whose steps go to `watcher`.
pub(super) async fn supervised<T>(
    cx: &Context,
    watcher: &Watcher,
    work: impl AsyncFnOnce(&Supervision) -> T,
) -> T {
    let (supervision, mut steps) = cx.supervision(default_timeout(cx), watcher);
    let secrets = cx.secrets();
    let relay = async {
        while let Some(mut step) = steps.recv().await {
            if let Step::Command { output, .. } = &mut step {
                secrets.redact(output);
            }
            watcher.tell(Progress::Step(step));
        }
    };
    tokio::join!(async move { work(&supervision).await }, relay).0
}

//! What every use case starts from: reeve's home and settings, the store, and one workspace with
//! its repository.

pub(crate) mod access;
pub mod catalog;
mod certificates;
pub mod config;
pub(crate) mod credential;
pub(crate) mod forge;
pub mod grants;
pub(crate) mod home;
pub(crate) mod host;
pub mod identity;
pub(crate) mod knowledge;
pub mod progress;
pub mod schema;
mod secrets;
pub(crate) mod settings;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reeve_core::actor::Actor;
use reeve_core::id::{Entropy, WorkerId};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::CapKind;
use reeve_core::workspace::{Predecessor, Workspace};
use reeve_repo::Repository;
use reeve_store::{Changes, Store, Tx};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use self::config::Config;
use self::home::Home;
use self::identity::Location;
use self::progress::Watcher;
use crate::Result;

/// reeve, opened on one workspace. Every use case is a function that takes one of these.
#[derive(Debug, Clone)]
pub struct Context {
    pub(crate) home: Home,
    pub(crate) config: Config,
    pub(crate) store: Store,
    pub(crate) workspace: Workspace,
    pub(crate) predecessor: Option<Predecessor>,
    /// `None` if the workspace's folder was not found.
    pub(crate) location: Option<Location>,
    pub(crate) repository: Option<Repository>,
    /// The folder that reeve was started in.
    pub(crate) folder: PathBuf,
    /// The actor that the audit log names for actions taken through this context.
    pub(crate) actor: Actor,
    /// Set if this context runs tasks as a worker.
    pub(crate) worker: Option<WorkerId>,
    pub(crate) serving: Option<Serving>,
    pub(crate) trouble: HealthProblem,
}

impl Context {
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Subscribes to all later changes to the store, from any process.
    pub fn changes(&self) -> Changes {
        self.store.changes()
    }

    pub fn acting_as(&self, actor: Actor) -> Self {
        Self {
            actor,
            ..self.clone()
        }
    }

    /// Whether other machines share the store. If so, they also share commits through `origin`.
    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    pub(crate) fn root(&self) -> &Path {
        Path::new(&self.workspace.root)
    }

    /// The top of the user's own files: the worktree that is in use.
    pub(crate) fn files_root(&self) -> &Path {
        self.repository
            .as_ref()
            .map_or(self.root(), Repository::root)
    }

    /// The repository, or an error if the workspace has none or its folder has moved.
    pub(crate) fn repository(&self) -> Result<&Repository> {
        self.ensure_in_place()?;
        self.repository.as_ref().ok_or_else(|| {
            Problem::new(
                Code::BadWorkspace,
                format!(
                    "a diff needs a git repository, and {} is in none",
                    self.workspace.root
                ),
            )
            .hint(
                "run `git init` and make a first commit, or ask for a document with `--capability`",
            )
        })
    }

    pub(crate) async fn read(&self) -> Result<Tx> {
        Ok(self.store.read(&self.workspace.id).await?)
    }

    pub(crate) async fn write(&self) -> Result<Tx> {
        Ok(self.store.write(&self.workspace.id).await?)
    }

    /// What keeps this process's worker from taking tasks, if anything does.
    pub fn trouble(&self) -> Option<&'static str> {
        *self.trouble.borrow()
    }

    pub fn within(self, serving: Serving) -> Self {
        Self {
            serving: Some(serving),
            ..self
        }
    }

    /// The kind of cap that applies where none is named.
    pub fn default_cap(&self) -> CapKind {
        self.config.budget.cap
    }
}

pub(crate) fn new_id<I: From<Entropy>>() -> Result<I> {
    let bits = getrandom::u64()
        .map_err(|error| Problem::new(Code::Io, format!("cannot draw a random id: {error}")))?;
    Ok(Entropy(bits).into())
}

/// What keeps this process from working, for its health check.
pub(crate) type HealthProblem = Arc<watch::Sender<Option<&'static str>>>;

/// Set when reeve runs as a server, which does background work itself instead of starting a
/// separate process for it.
#[derive(Clone)]
pub struct Serving {
    /// Background work that must finish before the process exits.
    pub work: TaskTracker,
    pub watcher: Watcher,
}

impl std::fmt::Debug for Serving {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Serving").finish_non_exhaustive()
    }
}

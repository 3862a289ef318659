//! `$REEVE_HOME` and its layout.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use reeve_core::id::{RunId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_repo::FolderCache;

use crate::{Context, Result};

#[derive(Debug, Clone)]
pub(crate) struct Home {
    /// The part of this path that exists is canonicalized.
    pub path: PathBuf,
}

impl Home {
    pub fn locate() -> Result<Self> {
        let named = std::env::var_os("REEVE_HOME")
            .filter(|path| !path.is_empty())
            .map(PathBuf::from);
        let usual = || {
            Some(
                etcetera::base_strategy::choose_native_strategy()
                    .ok()?
                    .data_dir()
                    .join("reeve"),
            )
        };
        let path = named
            .or_else(usual)
            .and_then(|path| std::path::absolute(path).ok())
            .ok_or_else(|| {
                Problem::new(
                    Code::InvalidInput,
                    "there is no home folder to keep reeve's data in",
                )
                .hint("set REEVE_HOME")
            })?;
        let resolved = |above: &Path| {
            Some(
                dunce::canonicalize(above)
                    .ok()?
                    .join(path.strip_prefix(above).ok()?),
            )
        };
        let path = path
            .ancestors()
            .find_map(resolved)
            .unwrap_or_else(|| path.clone());
        Ok(Self {
            path: path.components().collect(),
        })
    }

    /// Refuses a workspace folder that contains reeve's home or is inside it. An agent that could
    /// see reeve's data could approve its own work.
    pub fn ensure_apart_from(&self, folder: &Path) -> Result<()> {
        let (relation, hint) = if self.path.starts_with(folder) {
            (
                "holds",
                "run reeve in a project's folder, or set REEVE_HOME to a place outside it",
            )
        } else if folder.starts_with(&self.path) {
            ("is inside", "run reeve in your own project's folder")
        } else {
            return Ok(());
        };
        let folder = folder.display();
        let home = self.path.display();
        Err(Problem::new(
            Code::BadWorkspace,
            format!("{folder} cannot be a workspace: it {relation} reeve's data, {home}"),
        )
        .hint(hint))
    }

    pub fn create(&self) -> Result<()> {
        make_folder(&self.path)
    }

    pub fn config(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    pub fn policies(&self) -> PathBuf {
        self.path.join("policies")
    }

    pub fn executors(&self) -> PathBuf {
        self.path.join("executors")
    }

    pub fn database(&self) -> PathBuf {
        self.path.join("reeve.db")
    }
}

impl Context {
    pub(crate) fn data_folder(&self) -> PathBuf {
        self.home
            .path
            .join("workspaces")
            .join(self.workspace.id.as_str())
    }

    pub(crate) fn submodule_edits(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("submodules")
    }

    /// Holds the files that were left out of a change because they made it too large.
    pub(crate) fn left_out_files(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("left-out")
    }

    /// Holds the commits of a task that was given uncommitted files.
    pub(crate) fn private_commits(&self, task: &TaskId) -> PathBuf {
        self.data_folder().join("commits").join(task.as_str())
    }

    fn cache(&self, name: &str, max_folders: usize, max_bytes: u64) -> FolderCache {
        FolderCache {
            folder: self.data_folder().join(name),
            max_folders,
            max_bytes,
        }
    }

    pub(crate) fn stand_ins(&self) -> FolderCache {
        self.cache("stand-ins", 1, u64::MAX)
    }

    pub(crate) fn histories(&self) -> FolderCache {
        self.cache("histories", 4, u64::MAX)
    }

    pub(crate) fn environments(&self) -> FolderCache {
        self.cache("environments", 32, self.config.sandbox.cache_bytes())
    }

    /// Holds the files of finished checkouts of a large repository, for the next ones.
    pub(crate) fn spare_checkouts(&self) -> PathBuf {
        self.data_folder().join("spares")
    }

    /// Holds the workdirs that belong to no task.
    pub(crate) fn scratch_folders(&self) -> PathBuf {
        self.data_folder().join("scratch")
    }

    pub(crate) fn scan_cache_folder(&self) -> PathBuf {
        self.data_folder().join("verdicts")
    }

    pub(crate) fn reading_copies(&self) -> FolderCache {
        self.cache("reading", 1, u64::MAX)
    }

    /// Holds what a task needs only until it is over.
    pub(crate) fn task_folder(&self, task: &TaskId) -> PathBuf {
        self.data_folder().join("tasks").join(task.as_str())
    }

    pub(crate) fn run_folder(&self, run: &RunId) -> PathBuf {
        self.data_folder().join("runs").join(run.as_str())
    }

    /// Where an agent's files go if they cannot be collected.
    pub(crate) fn uncollected(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("uncollected")
    }

    /// The variables of the shell that started the run.
    pub(crate) fn shell_file(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("shell.json")
    }

    /// Creating this file asks the run to stop.
    pub(crate) fn stop_file(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("stop")
    }

    pub(crate) fn transcript_file(&self, run: &RunId) -> PathBuf {
        self.run_folder(run).join("transcript.jsonl")
    }
}

/// Makes a folder that only its owner can enter.
pub(crate) fn make_folder(path: &Path) -> Result<()> {
    reeve_sandbox::os::make_private_folder(path).map_err(|error| Problem::io("make", path, error))
}

//! Removes what a crash or a finished task has left behind. Work that has not landed always stays.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::task::{Task, TaskStatus};
use reeve_repo::{clear_shelf, remove_folder};
use reeve_store::Filter;
use serde::Serialize;
use walkdir::WalkDir;

use crate::{Engine, Result};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Swept {
    pub bytes: u64,
    pub folders: Vec<String>,
    /// The tasks whose private refs were let go.
    pub released: Vec<String>,
    /// An agent's files that could not be collected. Only a person removes those.
    pub kept: Vec<String>,
}

impl Swept {
    fn count(&mut self, folder: &Path) {
        let files = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        self.bytes += files.filter(|file| file.is_file()).map(|file| file.len()).sum::<u64>();
        self.folders.push(folder.display().to_string());
    }
}

fn inside(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))
}

impl Engine {
    pub async fn sweep(&self, is_dry: bool) -> Result<Swept> {
        let mut swept = Swept::default();
        let mut remove = |folder: &Path| {
            swept.count(folder);
            if is_dry { Ok(()) } else { remove_folder(folder) }
        };
        let running = || async {
            Ok::<Vec<Receipt>, _>(self.read().await?.all(Filter::status(RunStatus::Running.as_str())).await?)
        };
        for (task, folder) in inside(&self.data_folder().join("tasks")) {
            // A run's work is in the repository before the run is on record as ended.
            if let Some(_lock) = self.try_lock(&task).await? {
                let runs: Result<Vec<Receipt>> = running().await;
                if runs?.iter().all(|run| run.task_id.as_str() != task) {
                    remove(&folder)?;
                }
            }
        }
        let index = self.data_folder().join("graph");
        if index.exists() && running().await?.is_empty() {
            remove(&index)?;
        }
        for shelf in [self.reading_copies(), self.stand_ins()] {
            clear_shelf(&shelf, |unused| {
                swept.count(unused);
                !is_dry
            });
        }
        let uncollected = inside(&self.data_folder().join("runs")).map(|(_, run)| run.join("uncollected"));
        swept.kept = uncollected.filter(|folder| folder.exists()).map(|folder| folder.display().to_string()).collect();
        let Some(repository) = &self.repository else { return Ok(swept) };
        let names = repository.kept_under("tasks").await?;
        for id in names.iter().filter_map(|name| name.split('/').next()).collect::<BTreeSet<_>>() {
            // A worktree shares its refs with other workspaces, whose tasks are unknown here.
            let task: Option<Task> = self.read().await?.starting_with(id).await?.pop();
            if task.is_some_and(|task| task.status == TaskStatus::Done && task.accepted().is_some()) {
                swept.released.push(id.to_owned());
                if !is_dry {
                    repository.release(&format!("tasks/{id}")).await?;
                }
            }
        }
        Ok(swept)
    }
}

//! Removes what a crash or a finished task has left behind. Work that has not landed stays, unless
//! it is pruned.

mod prune;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use reeve_core::id::TaskId;
use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::task::{Task, TaskStatus};
use reeve_repo::{remove_folder, size_of};
use reeve_store::Filter;
use serde::Serialize;

use super::head::scratch_folder;
use crate::site::{commits, lock};
use crate::{Context, Result};

/// A scratch folder that is older than this was left by a process that was killed.
const SCRATCH_LIFETIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Default, Serialize)]
pub struct GcReport {
    pub bytes: u64,
    pub folders: Vec<String>,
    /// The tasks whose private refs were deleted.
    pub released: Vec<TaskId>,
    /// The tasks whose work and transcripts were freed.
    pub pruned: Vec<TaskId>,
    /// An agent's files that could not be collected. They stay until their task is pruned.
    pub kept: Vec<String>,
    #[serde(skip)]
    is_dry: bool,
}

impl GcReport {
    fn count(&mut self, folder: &Path) {
        self.bytes += size_of(folder);
        self.folders.push(folder.display().to_string());
    }

    fn remove(&mut self, folder: &Path) -> Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        self.count(folder);
        if self.is_dry {
            Ok(())
        } else {
            remove_folder(folder)
        }
    }
}

fn entries_of(folder: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| {
        (
            entry.file_name().to_string_lossy().into_owned(),
            entry.path(),
        )
    })
}

/// Removes leftovers. With `prune_before`, also prunes the tasks that ended before that time.
pub async fn sweep(
    cx: &Context,
    prune_before: Option<Timestamp>,
    is_dry: bool,
) -> Result<GcReport> {
    let mut report = GcReport {
        is_dry,
        ..GcReport::default()
    };
    remove_checkouts_and_caches(cx, &mut report).await?;
    if let Some(cutoff) = prune_before {
        prune::prune(cx, cutoff, &mut report).await?;
    }
    for id in tasks_with_refs(cx).await? {
        // Another workspace may share the repository, and its tasks are unknown here.
        let Some(task) = cx.read().await?.starting_with::<Task>(&id).await?.pop() else {
            continue;
        };
        if task.status == TaskStatus::Done
            && task.accepted().is_some()
            && !report.released.contains(&task.id)
        {
            release(cx, &task.id, &mut report).await?;
        }
    }
    if !is_dry {
        commits::make_uncommitted_files_private(cx).await?;
        lock::remove_free(cx);
    }
    let runs = entries_of(&cx.data_folder().join("runs"));
    let aside = runs.flat_map(|(_, run)| ["uncollected", "left-out"].map(|name| run.join(name)));
    report.kept = aside
        .filter(|folder| folder.exists())
        .map(|folder| folder.display().to_string())
        .collect();
    Ok(report)
}

async fn remove_checkouts_and_caches(cx: &Context, report: &mut GcReport) -> Result<()> {
    for (task, folder) in entries_of(&cx.data_folder().join("tasks")) {
        // A task with no live run no longer needs its folder: a run's work reaches the repository
        // before the run is recorded as ended.
        if let Some(_lock) = lock::try_take(cx, &task).await?
            && live_runs(cx)
                .await?
                .iter()
                .all(|run| run.task_id.as_str() != task)
        {
            report.remove(&folder)?;
        }
    }
    if live_runs(cx).await?.is_empty() {
        report.remove(&cx.data_folder().join("graph"))?;
    }
    for cache in [
        cx.reading_copies(),
        cx.stand_ins(),
        cx.histories(),
        cx.environments(),
    ] {
        cache.clear(|unused| {
            report.count(unused);
            !report.is_dry
        });
    }
    for (name, spare) in entries_of(&cx.spare_checkouts()) {
        report.count(&spare);
        // A run takes a spare by renaming it, so it must be out of reach before it is removed.
        if !report.is_dry {
            let trash = scratch_folder(cx)?;
            let _ = std::fs::rename(spare, trash.path().join(name));
        }
    }
    for (_, folder) in entries_of(&cx.scratch_folders()) {
        let age = folder.metadata().and_then(|folder| folder.modified());
        if age.is_ok_and(|then| then.elapsed().is_ok_and(|age| age > SCRATCH_LIFETIME)) {
            report.remove(&folder)?;
        }
    }
    Ok(())
}

async fn live_runs(cx: &Context) -> Result<Vec<Receipt>> {
    Ok(cx
        .read()
        .await?
        .all(Filter::status(RunStatus::Running.as_str()))
        .await?)
}

async fn tasks_with_refs(cx: &Context) -> Result<BTreeSet<String>> {
    let Some(repository) = &cx.repository else {
        return Ok(BTreeSet::new());
    };
    let names = repository.kept_under("tasks").await?;
    Ok(names
        .iter()
        .filter_map(|name| name.split('/').next())
        .map(str::to_owned)
        .collect())
}

async fn release(cx: &Context, task: &TaskId, report: &mut GcReport) -> Result<()> {
    report.released.push(task.clone());
    if report.is_dry {
        Ok(())
    } else {
        commits::release(cx, task).await
    }
}

//! Runs a task in the foreground, while the caller waits.

use reeve_core::receipt::Receipt;
use reeve_core::task::{Purpose, RunOptions, Task, TaskStatus};

use super::stages::{self, TaskIs};
use crate::context::catalog::Catalog;
use crate::context::progress::Watcher;
use crate::work::lookup;
use crate::work::tasks::{self, NewTask};
use crate::{Context, Result};

/// Makes a task and runs it.
pub async fn new_task(cx: &Context, new: NewTask, watcher: &Watcher) -> Result<Receipt> {
    let teaches = new.teaches;
    let (task, catalog) = tasks::draft(cx, new).await?;
    drafted_task(cx, &task, teaches, &catalog, watcher).await
}

/// Runs a task, going on from its earlier work. `options` are kept for its later runs.
pub async fn stored_task(
    cx: &Context,
    mut task: Task,
    options: RunOptions,
    watcher: &Watcher,
) -> Result<Receipt> {
    task.ensure_startable()?;
    cx.ensure_no_secret_in(&options)?;
    task.set_options(options);
    task.renew_cap();
    run_until_result(cx, task, TaskIs::Stored, &cx.catalog().await?, watcher).await
}

/// Stores a task that was made just now, and runs it.
pub(crate) async fn drafted_task(
    cx: &Context,
    task: &Task,
    teaches: bool,
    catalog: &Catalog,
    watcher: &Watcher,
) -> Result<Receipt> {
    run_until_result(cx, task.clone(), TaskIs::New { teaches }, catalog, watcher).await
}

/// Does the task's next run, and those that reeve follows it with: after an agent was picked, when a
/// fallback takes over, or when the result could not land. Returns the last.
async fn run_until_result(
    cx: &Context,
    task: Task,
    task_is: TaskIs,
    catalog: &Catalog,
    watcher: &Watcher,
) -> Result<Receipt> {
    let mut run = stages::run_once(cx, task, task_is, catalog, watcher).await?;
    while run.task_status == TaskStatus::Queued && !watcher.cancel.is_cancelled() {
        let task = lookup::task(cx, run.task_id.as_str()).await?;
        let is_step = run.purpose == Purpose::Routing || task.unlanded.is_some();
        let goes_on = run.handed_to.is_some() || (is_step && run.error.is_none());
        // A server may have taken a started task meanwhile.
        if !goes_on || task.status != TaskStatus::Queued {
            break;
        }
        run = stages::run_once(cx, task, TaskIs::Stored, &cx.catalog().await?, watcher).await?;
    }
    Ok(run)
}

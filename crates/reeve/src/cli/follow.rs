//! `reeve task logs --follow`.

use std::time::Duration;

use reeve_core::id::{RunId, TaskId};
use reeve_core::page::Page;
use reeve_core::problem::Code;
use reeve_core::receipt::RunStatus;
use reeve_core::task::TaskStatus;
use reeve_core::transcript::Entry;
use reeve_engine::Context;
use reeve_engine::schedule::recovery;
use reeve_engine::site::transcripts;
use reeve_engine::work::lookup;

use super::{Exit, Result, Ui, view};

const POLL: Duration = Duration::from_millis(200);

/// Prints a run's steps as they come, until it ends. Given a task, goes on with each run that
/// follows at once. JSON is one document, and so is printed at the end.
pub async fn logs(cx: &Context, id: &str, full: bool, ui: Ui) -> Result<Exit> {
    let mut items = Vec::new();
    let mut show = |entries: Vec<Entry>| {
        if ui.json {
            items.extend(entries);
            return Ok(Exit::DONE);
        }
        ui.write(view::transcript::render(&entries, full).as_bytes())
    };
    match lookup::task(cx, id).await {
        Ok(task) => {
            let mut followed = None;
            while let Some(run) = next_run(cx, &task.id, followed.as_ref()).await? {
                follow(cx, &run, &mut show).await?;
                followed = Some(run);
            }
        }
        Err(problem) if problem.code == Code::NotFound => {
            follow(cx, &lookup::receipt(cx, id).await?.run_id, &mut show).await?
        }
        Err(problem) => return Err(problem),
    }
    ui.show(&Page { items, next: None }, |_| String::new())
}

/// The task's latest run, unless that is `followed`. Waits for a first run, and for one that a
/// server will start.
async fn next_run(cx: &Context, task: &TaskId, followed: Option<&RunId>) -> Result<Option<RunId>> {
    loop {
        let task = lookup::task(cx, task.as_str()).await?;
        if task.run_id.as_ref() != followed {
            return Ok(task.run_id);
        }
        let is_expected = task.is_runnable()
            && task.status == TaskStatus::Queued
            && (task.started || followed.is_none());
        if !is_expected {
            // A fallback's run, or one that resolves a conflict, begins a moment after the last.
            tokio::time::sleep(POLL).await;
            let latest = lookup::task(cx, task.id.as_str()).await?.run_id;
            return Ok(latest.filter(|latest| Some(latest) != followed));
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn follow(
    cx: &Context,
    run: &RunId,
    show: &mut impl FnMut(Vec<Entry>) -> Result<Exit>,
) -> Result<()> {
    let mut offset = 0;
    loop {
        let receipt = lookup::receipt(cx, run.as_str()).await?;
        show(transcripts::read_on(cx, &receipt, &mut offset).await?)?;
        if receipt.status != RunStatus::Running {
            return Ok(());
        }
        tokio::time::sleep(POLL).await;
        // A run whose process has died would otherwise never end.
        recovery::recover(cx).await?;
    }
}

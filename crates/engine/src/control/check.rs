//! Refuses an action that would fail, before it stops an agent, withdraws a card or sets work
//! aside.

use std::collections::HashSet;

use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Action, RunOptions, Task, validate_text};
use reeve_core::text::count;

use super::{Control, ensure_reachable, reaches};
use crate::dispatch::{self, Starter, dispatch_key};
use crate::landing::{interrupted, target};
use crate::site::lock;
use crate::spend::estimates;
use crate::work::{ahead, tree};
use crate::{Context, Result};

/// The most that the copies of one note may take up. Each task below a node gets a copy.
const MAX_NOTE_COPIES_BYTES: usize = 16 << 20;

/// Returns the tasks that the action would move now.
pub(crate) async fn check_control(
    cx: &Context,
    root: &Task,
    control: &Control,
) -> Result<Vec<Task>> {
    let mut tasks = tree::at_or_below(&mut cx.read().await?, &root.id).await?;
    let open = tasks.iter().filter(|task| !task.status.is_over()).count();
    // An interrupted cancel may have left open tasks below its cancelled node.
    if control.action != Action::Cancel || open == 0 {
        ensure_reachable(control.action, root)?;
    }
    tasks.retain(|task| reaches(control.action, root, task));
    if let Some(note) = &control.note {
        check_note(note, open.max(tasks.len()))?;
    }
    if matches!(
        control.action,
        Action::Start | Action::Resume | Action::Restart
    ) {
        check_options(cx, &tasks, control).await?;
    }
    Ok(tasks)
}

/// Refuses options that one of `tasks` could not run with.
pub(super) async fn check_options(cx: &Context, tasks: &[Task], control: &Control) -> Result<()> {
    let options = &control.options;
    if *options == RunOptions::default() {
        return Ok(());
    }
    let catalog = cx.catalog().await?;
    if let Some(profile) = &options.profile {
        catalog.policies.profile(profile)?;
    }
    let mut checked = HashSet::new();
    for task in tasks.iter().filter(|task| task.is_runnable()) {
        let is_new = checked.insert(dispatch_key(task));
        if !is_new {
            continue;
        }
        let trial = Task {
            options: options.clone().over(task.options.clone()),
            ..task.clone()
        };
        let starter = Starter::Worker;
        let dispatch = dispatch::resolve_settings(cx, &trial, &catalog, starter).await;
        // Another machine may have the provider, with prices of its own.
        if cx.is_shared() && dispatch::lacking_here(cx, &trial, &dispatch).is_some() {
            continue;
        }
        let dispatch = match dispatch {
            Ok(dispatch) => dispatch,
            // The process that takes it from the queue may have a key that this one lacks.
            Err(problem) if problem.code == Code::ProviderUnavailable && !control.starts => {
                continue;
            }
            Err(problem) => {
                // A task that fails the same way without the new options does not hold up the
                // others.
                let without_options = dispatch::resolve_settings(cx, task, &catalog, starter).await;
                if without_options.is_err_and(|other| other == problem) {
                    continue;
                }
                return Err(problem);
            }
        };
        if options.model.is_some() {
            estimates::quote(&dispatch)?;
        }
    }
    Ok(())
}

/// Refuses a run that this process could not start. Call it before a move that prepares such a run.
pub async fn ensure_can_run(cx: &Context, task: &Task, options: &RunOptions) -> Result<()> {
    ahead::foundation(&mut cx.read().await?, task, !task.built_on.is_empty()).await?;
    let trial = Task {
        options: options.clone().over(task.options.clone()),
        ..task.clone()
    };
    let dispatch =
        dispatch::resolve_settings(cx, &trial, &cx.catalog().await?, Starter::Operator).await?;
    estimates::quote(&dispatch).map(drop)
}

/// Finds out whether any interrupted landing of `tasks` arrived. Such a task cannot be moved until
/// origin answers.
pub(crate) async fn judge_cut_off_landings(cx: &Context, tasks: &[&TaskId]) -> Result<()> {
    let mut landings = Vec::new();
    for target in target::all(cx) {
        landings.extend(
            target
                .unfinished(cx)
                .await?
                .into_iter()
                .map(|task| (task, target)),
        );
    }
    landings.retain(|(id, _)| tasks.iter().any(|task| task.as_str() == id));
    for (task, target) in &landings {
        let Some(guard) = lock::try_task(cx, task).await? else {
            continue;
        };
        match interrupted::finish(&guard).await {
            Err(problem) if target.is_remote() => {
                let message = format!(
                    "the landing of task {task} was cut off, and may have arrived: {problem}"
                );
                return Err(Problem::new(problem.code, message)
                    .hint("try again when origin can be reached"));
            }
            finished => finished?,
        }
    }
    Ok(())
}

fn check_note(note: &str, tasks: usize) -> Result<()> {
    validate_text("note", note)?;
    if note.len() * tasks > MAX_NOTE_COPIES_BYTES {
        let limit = MAX_NOTE_COPIES_BYTES / tasks;
        let message = format!(
            "a note for {} may have {limit} bytes, and this has {}",
            count(tasks, "task"),
            note.len()
        );
        return Err(Problem::new(Code::InvalidInput, message)
            .hint("put the material in a file in the workspace, and name that file"));
    }
    Ok(())
}

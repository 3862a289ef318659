//! The commands of `reeve task` that move a task, or all the tasks below a node.

use reeve_core::id::TaskId;
use reeve_core::problem::Code;
use reeve_core::task::{Action, RunOptions, Task, TaskStatus};
use reeve_engine::{Control, Engine, Shift};

use super::args::{Jobs, RunArgs};
use super::review::{Sitting, cancel_on_signal, notify};
use super::view::board::Board;
use super::{Exit, Result, Ui, view};

#[derive(Debug, clap::Args)]
pub struct Target {
    /// A task, or a node for all the tasks below it
    id: String,
    /// Why; whoever works on it next is told
    #[arg(long, visible_alias = "reason", allow_hyphen_values = true)]
    note: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct Go {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    jobs: Jobs,
    /// Only queue it, for a session to run
    #[arg(long, conflicts_with_all = ["wait", "detach"])]
    queue: bool,
    /// Stay while tasks wait for a review or for other work, and go on when they are free
    #[arg(long)]
    wait: bool,
    /// The same, in the background
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    run: RunArgs,
}

/// Makes a move that runs nothing.
pub async fn apply(engine: &Engine, Target { id, note }: Target, control: Control, ui: Ui) -> Result<Exit> {
    let moved = engine.control(&engine.task(&id).await?.id, &Control { note, ..control }).await?;
    ui.show(&moved, |moved| view::task::moved(moved, control.action))
}

/// Starts, resumes or restarts. A lone task is run and reviewed as by `reeve run`.
pub async fn go(engine: &Engine, action: Action, go: Go, ui: Ui) -> Result<Exit> {
    let Go { target, jobs: Jobs { jobs }, queue, wait, detach, run } = go;
    let (node, options) = (engine.task(&target.id).await?, RunOptions::from(run));
    if queue {
        return apply(engine, target, Control { options, ..action.into() }, ui).await;
    }
    let control = Control { note: target.note, ..action.into() };
    if node.is_runnable() && !wait && !detach {
        let is_moved_first = action == Action::Restart || control.note.is_some();
        if is_moved_first {
            engine.ensure_can_run(&node, &options).await?;
        }
        let task: Task = if is_moved_first { engine.control(&node.id, &control).await?.task } else { node };
        let sitting = Sitting::new(engine, ui)?;
        let receipt = sitting.watching(async |watcher| engine.start(task, options, watcher).await).await;
        let receipt = receipt.map_err(|problem| match problem.code {
            Code::ProviderUnavailable if engine.is_shared() => {
                problem.hint("add `--detach` to leave it to the workers")
            }
            _ => problem,
        })?;
        return sitting.present(receipt).await;
    }
    let moved = engine.control(&node.id, &Control { options, starts: true, ..control }).await?;
    if detach {
        engine.detach_shift(&node.id, jobs)?;
        return ui.show(&moved, |moved| view::task::moved(moved, action));
    }
    work(engine, node.id, jobs, wait, ui).await
}

pub async fn work(engine: &Engine, node: TaskId, jobs: u32, stays: bool, ui: Ui) -> Result<Exit> {
    let (board, cancel) = (Board::start(format!("Working on {node}"), None, ui), cancel_on_signal()?);
    let worked =
        engine.work_shift(&Shift { node: Some(node.clone()), jobs, stays }, &board.watcher(cancel.clone())).await;
    board.finish();
    if cancel.is_cancelled() {
        engine.stand_down(&node, "it was interrupted").await?;
    }
    if let Err(problem) = &worked {
        engine.stand_down(&node, &problem.message).await?;
    }
    let withdrawn = engine.withdraw_cap_cards().await;
    if worked? {
        let who = if engine.is_shared() { "a worker" } else { "a background process" };
        ui.warn(&format!("{who} runs the rest when the cap has room; to stop that, run `reeve task pause {node}`"));
    }
    withdrawn?;
    notify(engine, ui).await;
    let pulse = engine.pulse(node.as_str()).await?;
    ui.show(&pulse, view::plan::pulse)?;
    let has_failed = pulse.items.iter().chain([&pulse.root]).any(|line| line.status == TaskStatus::Failed);
    Ok(if has_failed { Exit::FAILED } else { Exit::DONE })
}

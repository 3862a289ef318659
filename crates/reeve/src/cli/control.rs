//! The commands of `reeve task` that move a task, or all the tasks below a node.

use reeve_core::id::TaskId;
use reeve_core::money::Usd;
use reeve_core::problem::Code;
use reeve_core::provider::Provider;
use reeve_core::task::{Action, RunOptions, TaskStatus};
use reeve_engine::Context;
use reeve_engine::control::{self, check};
use reeve_engine::report::pulse;
use reeve_engine::run::start;
use reeve_engine::schedule::scheduler::{self, TaskScope};
use reeve_engine::spend::cap_card;
use reeve_engine::work::lookup;
use reeve_ops::tasks::{MoveTask, Runner, SetOptions};
use reeve_ops::{Call, Operation};

use super::args::{Jobs, OneOf, RunArgs};
use super::review::{InteractiveReview, cancel_on_signal, notify};
use super::view::board::Board;
use super::{Exit, Result, Ui, view};

#[derive(Debug, clap::Args)]
pub struct MoveArgs {
    /// A task, or a node for all the tasks below it
    id: String,
    /// Why; whoever works on it next is told
    #[arg(long, visible_alias = "reason", allow_hyphen_values = true)]
    note: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct StartArgs {
    #[command(flatten)]
    target: MoveArgs,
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

#[derive(Debug, clap::Args)]
pub struct SetArgs {
    /// A task, or a node for all the open tasks below it
    id: String,
    /// The cap on its next run and on all that reeve follows it with, in dollars
    #[arg(long, value_name = "USD")]
    max_cost_usd: Option<Usd>,
    /// Whose model to use
    #[arg(long, value_parser = OneOf(Provider::ALL, Provider::as_str))]
    provider: Option<Provider>,
    /// The provider's name for the model
    #[arg(long)]
    model: Option<String>,
    /// A command to run on the result, in the sandbox, from the folder that you are in
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Take an option back to the usual; may be repeated
    #[arg(long, value_name = "OPTION", value_delimiter = ',', value_parser = ["cap", "provider", "model", "check"])]
    unset: Vec<String>,
}

impl SetArgs {
    pub fn request(self) -> SetOptions {
        fn change<T>(given: Option<T>, is_unset: bool) -> Option<Option<T>> {
            (given.is_some() || is_unset).then_some(given)
        }
        let is_unset = |name| self.unset.iter().any(|one| one == name);
        SetOptions {
            id: self.id,
            max_cost_usd: change(self.max_cost_usd, is_unset("cap")),
            provider: change(self.provider, is_unset("provider")),
            model: change(self.model, is_unset("model")),
            check_folder: self
                .check
                .as_ref()
                .and_then(|_| reeve_engine::folder_in_repository()),
            check: change(self.check, is_unset("check")),
            start: false,
        }
    }
}

impl MoveArgs {
    /// The request for this move, with no run options.
    pub fn request(self, action: Action) -> MoveTask {
        MoveTask::new(self.id, action, self.note)
    }
}

/// Makes a move, and does not wait for any run.
pub async fn apply(call: &Call, request: MoveTask, ui: Ui) -> Result<Exit> {
    let action = request.action;
    ui.show(&request.run(call).await?, |moved| {
        view::task::moved(moved, action)
    })
}

/// Starts, resumes or restarts. A single task is run and reviewed as `reeve run` does it.
pub async fn start(call: &Call, action: Action, start: StartArgs, ui: Ui) -> Result<Exit> {
    let StartArgs {
        target,
        jobs: Jobs { jobs },
        queue,
        wait,
        detach,
        run,
    } = start;
    let cx = &call.cx;
    let options = RunOptions::from(run);
    let request = target.request(action);
    if queue || detach {
        let request = MoveTask {
            options,
            queue,
            runner: Runner::Background(jobs),
            ..request
        };
        return apply(call, request, ui).await;
    }
    let mut task = lookup::task(cx, &request.id).await?;
    if task.is_runnable() && !wait {
        if action == Action::Restart || request.note.is_some() {
            check::ensure_can_run(cx, &task, &options).await?;
            task = request.run(call).await?.task;
        }
        let review = InteractiveReview::new(cx, ui)?;
        let receipt = review
            .watching(async |watcher| start::stored_task(cx, task, options, watcher).await)
            .await;
        let receipt = receipt.map_err(|problem| match problem.code {
            Code::ProviderUnavailable if cx.is_shared() => {
                problem.hint("add `--detach` to leave it to the workers")
            }
            _ => problem,
        })?;
        return review.present(receipt).await;
    }
    let request = MoveTask {
        options,
        queue: false,
        ..request
    };
    request.run(call).await?;
    work(cx, task.id, jobs.get(), wait, ui).await
}

/// Runs the started tasks at or below `node` in this process. With `stays`, it also waits for those
/// that are not ready yet.
pub async fn work(cx: &Context, node: TaskId, jobs: u32, stays: bool, ui: Ui) -> Result<Exit> {
    let board = Board::start(format!("Working on {node}"), None, ui);
    let cancel = cancel_on_signal()?;
    let scope = TaskScope {
        node: Some(node.clone()),
        jobs,
        stays,
    };
    let worked = scheduler::work_scope(cx, &scope, &board.watcher(cancel.clone())).await;
    board.finish();
    if cancel.is_cancelled() {
        control::cancel_start(cx, &node, "it was interrupted").await?;
    }
    if let Err(problem) = &worked {
        control::cancel_start(cx, &node, &problem.message).await?;
    }
    let withdrawn = cap_card::withdraw_all_stale(cx).await;
    let has_deferred_tasks = worked?;
    if has_deferred_tasks {
        let who = if cx.is_shared() {
            "a worker"
        } else {
            "a background process"
        };
        ui.warn(&format!(
            "{who} runs the rest when the cap has room; to stop that, run `reeve task pause {node}`"
        ));
    }
    withdrawn?;
    notify(cx, ui).await;
    let pulse = pulse::pulse(cx, node.as_str()).await?;
    ui.show(&pulse, view::plan::pulse)?;
    let has_failed = pulse
        .items
        .iter()
        .chain([&pulse.root])
        .any(|line| line.status == TaskStatus::Failed);
    Ok(if has_failed { Exit::FAILED } else { Exit::DONE })
}

use console::style;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::TaskStatus;
use reeve_core::text::count;
use reeve_engine::Context;
use reeve_engine::forge::poll::{Change, Synced};
use reeve_engine::schedule::scheduler::{self, TaskScope};
use reeve_engine::work::lookup;
use reeve_ops::Operation;
use reeve_ops::forge::SyncForge;
use tokio_util::sync::CancellationToken;

use super::review::{cancel_on_signal, notify};
use super::view::board::Board;
use super::view::{self, clean};
use super::{Exit, Result, Ui, open_call};
use crate::present::words::in_local_time;

/// Follow issues and pull requests on GitHub, GitLab or Gitea
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Poll the forge once, for labelled issues, answers, CI, reviews and merges
    ///
    /// `reeve serve` and workers do this by themselves. It calls no model.
    Sync {
        /// Also do the work that it finds, and wait for that
        #[arg(long)]
        run: bool,
    },
}

pub async fn execute(Command::Sync { run }: Command, ui: Ui) -> Result<Exit> {
    let cancel = cancel_on_signal()?;
    let call = open_call().await?.watched(&ui.watcher(cancel.clone()));
    let polled = cancel.run_until_cancelled(SyncForge {}.run(&call)).await;
    let mut synced =
        polled.ok_or_else(|| Problem::new(Code::Cancelled, "the poll was stopped"))??;
    let mut has_failed = false;
    if run {
        has_failed = work(&call.cx, &mut synced, &cancel, ui).await?;
    }
    notify(&call.cx, ui).await;
    ui.show(&synced, render)?;
    Ok(match synced.problems.first() {
        None if has_failed => Exit::FAILED,
        problem => Exit::after(problem),
    })
}

/// Runs each ready task, and adds what has become of it to `synced`. Returns whether any has failed.
async fn work(
    cx: &Context,
    synced: &mut Synced,
    cancel: &CancellationToken,
    ui: Ui,
) -> Result<bool> {
    let mut has_failed = false;
    for id in std::mem::take(&mut synced.ready) {
        let had_pull_request = lookup::task(cx, id.as_str())
            .await?
            .open_pull_request()
            .is_some();
        if !cancel.is_cancelled() {
            let board = Board::start(format!("Working on {id}"), None, ui);
            let scope = TaskScope {
                node: Some(id.clone()),
                jobs: 1,
                stays: false,
            };
            let worked = scheduler::work_scope(cx, &scope, &board.watcher(cancel.clone())).await;
            board.finish();
            synced.problems.extend(worked.err());
        }
        let task = lookup::task(cx, id.as_str()).await?;
        let what = match (task.status, task.open_pull_request()) {
            (TaskStatus::Queued, _) => {
                synced.ready.push(id);
                continue;
            }
            (TaskStatus::Submitted, Some(pull)) => format!("is submitted, as {}", pull.url),
            (TaskStatus::Review | TaskStatus::Blocked, _) => {
                format!("waits for you: see `reeve decision show {id}`")
            }
            (TaskStatus::Failed, _) => format!("has failed: see `reeve task show {id}`"),
            (status, _) => format!("is {status}"),
        };
        has_failed |= task.status == TaskStatus::Failed;
        synced.open_pull_requests +=
            usize::from(!had_pull_request && task.open_pull_request().is_some());
        synced.changes.push(Change {
            task_id: id,
            title: task.title,
            what,
        });
    }
    Ok(has_failed)
}

fn render(
    Synced {
        changes,
        ready,
        open_pull_requests,
        problems,
    }: &Synced,
) -> String {
    let mut text = String::new();
    for Change {
        task_id,
        title,
        what,
    } in changes
    {
        text += &clean(&format!("Task {task_id} \"{title}\" {what}.\n"));
    }
    for problem in problems {
        text += &format!(
            "{} {}\n",
            style("error:").red().bold(),
            clean(&in_local_time(&problem.message))
        );
        if let Some(hint) = &problem.hint {
            text += &format!("{} {}\n", style("hint:").cyan().bold(), clean(hint));
        }
    }
    if text.is_empty() {
        text += "Nothing is new. ";
    }
    text += &format!(
        "reeve follows {}.\n",
        count(*open_pull_requests, "open pull request")
    );
    if !ready.is_empty() {
        text += &view::next(&[(
            "forge sync --run".to_owned(),
            "do the work here, unless a server or a worker does",
        )]);
    }
    text
}

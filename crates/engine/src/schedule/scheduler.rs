//! Runs ready tasks, up to `jobs` at a time: either a session's tasks, or the started ones.
//!
//! The scheduler wakes when a run ends or when any process changes a record. It is idle while
//! nothing is ready.

mod fitness;
mod helping;
mod outages;
mod pass;
mod start;
mod work;

use reeve_core::id::{SessionId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_core::session::{Session, SessionStatus};
use reeve_core::task::Stop;
use tokio_util::sync::CancellationToken;

use self::work::{Ending, Jobs, Scheduler, WorkSource};
use super::ready::ReadyTasks;
use super::sessions::{self, end};
use super::{housekeeping, recovery};
use crate::context::Serving;
use crate::context::progress::{Progress, Watcher};
use crate::site::background;
use crate::site::lock::{self, Lock};
use crate::{Context, Result};

/// The started tasks at or below a node, as the work of one scheduler.
#[derive(Debug, Clone)]
pub struct TaskScope {
    /// `None` is the whole workspace, for as long as the process lives.
    pub node: Option<TaskId>,
    pub jobs: u32,
    /// Whether the scheduler keeps running while tasks wait for a person, to continue them
    /// afterwards.
    pub stays: bool,
}

/// Works until the session ends. The caller holds its lock.
pub async fn work_session(cx: &Context, id: &SessionId, watcher: &Watcher) -> Result<Session> {
    let Session { terms, .. } = cx.read().await?.get(id.as_str()).await?;
    // A process that was killed may have left results that had passed their gate.
    if let Err(problem) = housekeeping::finish_unapplied_once(cx, watcher).await {
        watcher.tell(Progress::Warning(problem.message));
    }
    let never_drains = CancellationToken::new();
    let scheduler = Scheduler::new(
        cx,
        WorkSource::Session(id),
        ReadyTasks::new(&terms.scope, false, terms.ahead),
        Jobs::new(terms.jobs),
        &never_drains,
        watcher,
    );
    let Ending {
        error,
        gave_up,
        skipped,
        ..
    } = scheduler.work().await;
    if watcher.cancel.is_cancelled() {
        sessions::ask_to_stop(cx, id).await?;
    }
    let waited = helping::wait_for_helpers(cx, id).await;
    let error = error.or(waited.err());
    let failure = error
        .as_ref()
        .map(|problem| problem.message.clone())
        .or(gave_up);
    let ended = end::end_session(cx, id, failure, skipped).await;
    error.map_or(ended, Err)
}

/// Runs the started tasks of `scope`. Any that are left waiting for a cap's next period are handed
/// to a background process. Returns whether that happened.
pub async fn work_scope(cx: &Context, scope: &TaskScope, watcher: &Watcher) -> Result<bool> {
    let waits_for_cap = work_started(
        cx,
        scope,
        Jobs::new(scope.jobs),
        &CancellationToken::new(),
        watcher,
    )
    .await?;
    match &scope.node {
        Some(node) if waits_for_cap && !scope.stays && !watcher.cancel.is_cancelled() => {
            background::work_on_started(cx, node, scope.jobs).map(|()| true)
        }
        _ => Ok(false),
    }
}

/// A worker's schedulers: one for the started tasks, and one for each session that it helps.
pub(crate) async fn work_queue(
    cx: &Context,
    jobs: u32,
    drain: &CancellationToken,
    watcher: &Watcher,
) -> Result<()> {
    let scope = TaskScope {
        node: None,
        jobs,
        stays: true,
    };
    let jobs = Jobs::new(jobs);
    let for_sessions = Watcher {
        cancel: watcher.cancel.child_token(),
        ..watcher.clone()
    };
    let started = async {
        let worked = work_started(cx, &scope, jobs.clone(), drain, watcher).await;
        if worked.is_err() || !drain.is_cancelled() {
            for_sessions.cancel.cancel();
        }
        worked.map(drop)
    };
    tokio::join!(
        started,
        helping::help_sessions(cx, &jobs, drain, &for_sessions)
    )
    .0
}

/// Returns whether tasks remain that wait for a cap.
async fn work_started(
    cx: &Context,
    scope: &TaskScope,
    jobs: Jobs,
    drain: &CancellationToken,
    watcher: &Watcher,
) -> Result<bool> {
    if scope.node.is_none() {
        requeue_after_shutdown(cx).await?;
    }
    let scheduler = Scheduler::new(
        cx,
        WorkSource::Started(scope),
        ReadyTasks::new(scope.node.as_slice(), true, false),
        jobs,
        drain,
        watcher,
    );
    let Ending {
        error,
        gave_up,
        waits_for_cap,
        ..
    } = scheduler.work().await;
    if let Some(problem) = error {
        return Err(problem);
    }
    match gave_up {
        Some(why) => Err(Problem::new(Code::AgentFailed, why)),
        None => Ok(waits_for_cap),
    }
}

/// Starts again the tasks that a server was running when it was shut down.
async fn requeue_after_shutdown(cx: &Context) -> Result<()> {
    if cx
        .read()
        .await?
        .queue()
        .tasks_paused_by_a_stop(&[])
        .await?
        .is_empty()
    {
        return Ok(());
    }
    let mut tx = cx.write().await?;
    for mut task in tx.queue().tasks_paused_by_a_stop(&[]).await? {
        if task.paused_by_stop == Some(Stop::Server) {
            sessions::requeue_paused(&mut tx, &mut task, None).await?;
        }
    }
    Ok(tx.commit().await?)
}

/// Hands the session to a process that outlives this one and its terminal. A server runs the
/// session itself.
pub async fn detach_session(cx: &Context, session: &Session, lock: Lock) -> Result<()> {
    if let Some(serving) = &cx.serving {
        host_session(cx, serving.clone(), session.id.clone(), lock);
        return Ok(());
    }
    if cfg!(windows) {
        // On Windows a lock ends with the process that took it, so the session would look dead.
        return Err(
            Problem::new(Code::Usage, "on Windows a session cannot be detached")
                .hint("start it from `reeve serve`"),
        );
    }
    lock::hand_over(cx, lock, &["session", "work", session.id.as_str()]).await
}

fn host_session(cx: &Context, Serving { work, watcher }: Serving, id: SessionId, lock: Lock) {
    let cx = cx.clone();
    work.spawn(async move {
        if let Err(problem) = work_session(&cx, &id, &watcher).await {
            watcher.tell(Progress::Warning(format!(
                "session {id} broke off: {problem}"
            )));
        }
        drop(lock);
    });
}

/// Has the session pause its tasks and end, and waits until it has.
pub async fn stop_session(cx: &Context, prefix: &str) -> Result<Session> {
    let Session { id, status, .. } = sessions::find(cx, prefix).await?;
    if status != SessionStatus::Running {
        return Err(Problem::new(
            Code::WrongState,
            format!("session {id} has ended already, as {status}"),
        ));
    }
    sessions::ask_to_stop(cx, &id).await?;
    // The session holds its lock until it ends, so this waits for that.
    drop(lock::take(cx, id.as_str(), || async { Ok(()) }).await?);
    recovery::recover(cx).await?;
    sessions::find(cx, id.as_str()).await
}

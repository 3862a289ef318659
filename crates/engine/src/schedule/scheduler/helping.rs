//! With a shared store, workers take the tasks of sessions that other processes have opened. The
//! ledger holds them all to the session's one cap.

use std::collections::HashSet;
use std::time::Duration;

use reeve_core::id::SessionId;
use reeve_core::session::{Session, SessionStatus};
use reeve_store::Skipped;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::work::{Ending, Jobs, Scheduler, WorkSource};
use crate::context::progress::{Progress, Watcher};
use crate::schedule::ready::ReadyTasks;
use crate::schedule::recovery;
use crate::schedule::sessions::{self, end};
use crate::{Context, Result};

/// The least time between two looks at the store, which may change hundreds of times a second.
const POLL: Duration = Duration::from_millis(100);
/// How long a worker leaves a session alone after an error of its own.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Helps every running session until the worker drains or stops, and its runs have ended.
pub(super) async fn help_sessions(
    cx: &Context,
    jobs: &Jobs,
    drain: &CancellationToken,
    watcher: &Watcher,
) {
    if !cx.is_shared() || cx.worker.is_none() {
        return;
    }
    let mut changes = cx.store.changes();
    let mut helped = HashSet::new();
    let mut helpers = JoinSet::new();
    while !drain.is_cancelled() && !watcher.cancel.is_cancelled() {
        // The worker's other scheduler reports a store that cannot be read.
        let running = running_sessions(cx)
            .await
            .unwrap_or_else(|_| helped.clone());
        for id in running.difference(&helped) {
            let (cx, id, jobs, drain, watcher) = (
                cx.clone(),
                id.clone(),
                jobs.clone(),
                drain.clone(),
                watcher.clone(),
            );
            helpers.spawn(async move {
                while let Err(problem) =
                    Box::pin(help(&cx, &id, jobs.clone(), &drain, &watcher)).await
                {
                    watcher.tell(Progress::Warning(format!(
                        "this worker cannot help session {id}: {problem}"
                    )));
                    let rest = drain.run_until_cancelled(sleep(RETRY_DELAY));
                    if watcher
                        .cancel
                        .run_until_cancelled(rest)
                        .await
                        .flatten()
                        .is_none()
                    {
                        break;
                    }
                }
            });
        }
        helped = running;
        tokio::select! {
            () = async { changes.next().await; sleep(POLL).await } => {}
            Some(_) = helpers.join_next() => {}
            () = drain.cancelled() => {}
            () = watcher.cancel.cancelled() => {}
        }
    }
    while helpers.join_next().await.is_some() {}
}

async fn running_sessions(cx: &Context) -> Result<HashSet<String>> {
    let keys = cx
        .read()
        .await?
        .keys_with::<Session>(SessionStatus::Running.as_str())
        .await?;
    Ok(keys.into_iter().map(|(id, _)| id).collect())
}

async fn help(
    cx: &Context,
    id: &str,
    jobs: Jobs,
    drain: &CancellationToken,
    watcher: &Watcher,
) -> Result<()> {
    let Session { id, terms, .. } = cx.read().await?.get(id).await?;
    let ready = ReadyTasks::new(&terms.scope, false, terms.ahead);
    let scheduler = Scheduler::new(cx, WorkSource::Session(&id), ready, jobs, drain, watcher);
    let Ending { error, gave_up, .. } = scheduler.work().await;
    // Failures in a row end a session, whichever process meets them.
    if gave_up.is_some() {
        end::end_session(cx, &id, gave_up, Skipped::default()).await?;
    }
    error.map_or(Ok(()), Err)
}

/// Once a session may start nothing more, waits for the runs that workers still have of it.
pub(super) async fn wait_for_helpers(cx: &Context, id: &SessionId) -> Result<()> {
    if !cx.is_shared()
        || cx
            .read()
            .await?
            .get::<Session>(id.as_str())
            .await?
            .is_open()
    {
        return Ok(());
    }
    while sessions::has_shared_work(cx, id).await? {
        sleep(POLL).await;
        recovery::recover(cx).await?;
    }
    Ok(())
}

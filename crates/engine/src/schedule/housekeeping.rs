//! The background chores of a long-lived process. Each chore sleeps until something changes.

use std::time::{Duration, Instant};

use super::{cron, recovery, webhook};
use crate::context::progress::{Progress, Watcher};
use crate::forge::poll;
use crate::landing::interrupted;
use crate::review::apply;
use crate::{Context, Result};

const RETRY_DELAY: Duration = Duration::from_secs(5);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(30);

/// The delay between a change and the chore, since a busy workspace changes hundreds of times a
/// second.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// How often to look for dead processes. This needs polling, since a death changes no record.
pub(crate) const RECOVERY_INTERVAL: Duration = Duration::from_secs(2);

/// Delivers the webhook until `watcher` is cancelled.
pub async fn keep_delivering(cx: &Context, watcher: &Watcher) {
    repeat(cx, watcher, || webhook::deliver(cx)).await;
}

pub(crate) async fn run_all(cx: &Context, watcher: &Watcher) {
    tokio::join!(
        repeat(cx, watcher, || cron::fire_due(cx)),
        repeat(cx, watcher, || recover_from_crashes(cx, watcher)),
        repeat(cx, watcher, || finish_unapplied(cx, watcher)),
        Box::pin(poll::keep_polling(cx, watcher)),
    );
}

/// Finishes interrupted landings and unapplied results. This is a chore of its own, so that a slow
/// landing and its check cannot delay crash recovery.
async fn finish_unapplied(cx: &Context, watcher: &Watcher) -> Result<Option<Duration>> {
    let began = Instant::now();
    while finish_unapplied_once(cx, watcher).await? && !watcher.cancel.is_cancelled() {
        // What stays unfinished for long is waiting for a forge, which should be left some peace.
        let wait = (began.elapsed() / 10).clamp(RECOVERY_INTERVAL, LONGEST_RETRY_DELAY);
        watcher
            .cancel
            .run_until_cancelled(tokio::time::sleep(wait))
            .await;
    }
    Ok(None)
}

/// Returns whether there was anything to finish, which another process may still be at.
pub(crate) async fn finish_unapplied_once(cx: &Context, watcher: &Watcher) -> Result<bool> {
    let landings = watcher
        .cancel
        .run_until_cancelled(interrupted::finish_all(cx));
    let had_landings = landings.await.unwrap_or(Ok(false))?;
    Ok(apply::finish_applying(cx, watcher).await? || had_landings)
}

async fn recover_from_crashes(cx: &Context, watcher: &Watcher) -> Result<Option<Duration>> {
    loop {
        let had_live_work = recovery::recover(cx).await?;
        if !had_live_work || watcher.cancel.is_cancelled() {
            break;
        }
        watcher
            .cancel
            .run_until_cancelled(tokio::time::sleep(RECOVERY_INTERVAL))
            .await;
    }
    Ok(None)
}

/// Runs `chore` now, after each change to the store, and after any delay that `chore` returns.
pub(crate) async fn repeat<F: Future<Output = Result<Option<Duration>>>>(
    cx: &Context,
    watcher: &Watcher,
    chore: impl Fn() -> F,
) {
    let mut changes = cx.store.changes();
    while !watcher.cancel.is_cancelled() {
        let (wait, has_failed) = match Box::pin(chore()).await {
            Ok(wait) => (wait, false),
            Err(problem) => {
                watcher.tell(Progress::Warning(problem.message));
                (Some(RETRY_DELAY), true)
            }
        };
        tokio::select! {
            () = async { changes.next().await; tokio::time::sleep(DEBOUNCE).await }, if !has_failed => {}
            () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
            () = watcher.cancel.cancelled() => {}
        }
    }
}

//! The landing queue. One task at a time resolves its conflict, on the newest tip, and reeve lands
//! nothing meanwhile that would make it conflict again.

use std::time::Duration;

use reeve_core::receipt::Receipt;
use reeve_core::task::TaskStatus;

use super::ensure_wanted;
use crate::context::progress::{Progress, Watcher};
use crate::site::lock::{self, Lock};
use crate::work::ahead;
use crate::{Context, Result};

const LOCK: &str = "landing-queue";
const POLL: Duration = Duration::from_millis(50);

/// Takes the head of the queue, unless another task has it.
pub(crate) async fn try_take(cx: &Context) -> Result<Option<Lock>> {
    lock::try_take(cx, LOCK).await
}

/// Waits for the head of the queue.
pub(crate) async fn take(cx: &Context, watcher: &Watcher) -> Result<Lock> {
    lock::take(cx, LOCK, || async { ensure_wanted(watcher) }).await
}

/// Waits until the result of `run` may land. That needs the head of the queue, unless the task that
/// has it is resolving other files.
pub(crate) async fn wait_to_land(
    cx: &Context,
    run: &Receipt,
    watcher: &Watcher,
) -> Result<Option<Lock>> {
    while !run.changed_files.is_empty() {
        if let Some(lock) = try_take(cx).await? {
            return Ok(Some(lock));
        }
        if is_out_of_the_way(cx, run).await? {
            break;
        }
        ensure_wanted(watcher)?;
        watcher.tell(Progress::Phase("waiting in the landing queue".to_owned()));
        tokio::time::sleep(POLL).await;
    }
    Ok(None)
}

async fn is_out_of_the_way(cx: &Context, run: &Receipt) -> Result<bool> {
    let mut tx = cx.read().await?;
    let running = tx
        .overview()
        .oldest_tasks(TaskStatus::Running, u32::MAX)
        .await?;
    let Some(resolving) = running.iter().find(|task| task.unlanded.is_some()) else {
        return Ok(false);
    };
    let its_files = ahead::changed_files(&mut tx, resolving).await?;
    Ok(!run
        .changed_files
        .iter()
        .any(|file| its_files.contains(file)))
}

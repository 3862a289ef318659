//! Finishes what processes that died have left undone.

use reeve_core::actor::Actor;
use reeve_core::audit::event::{WorkerChange, WorkerChanged};
use reeve_core::session::{Session, SessionStatus};
use reeve_core::worker::Worker;
use reeve_store::Skipped;

use super::sessions::end;
use crate::closing::dead;
use crate::landing::{interrupted, target};
use crate::site::lock;
use crate::{Context, Result};

pub(crate) async fn deregister(cx: &Context, worker: &Worker, change: WorkerChange) -> Result<()> {
    let mut tx = cx.write().await?;
    if tx.remove_worker(&worker.id).await? {
        tx.record(&Actor::Reeve, None, WorkerChanged::of(worker, change))
            .await?;
    }
    Ok(tx.commit().await?)
}

/// Finishes what processes that died have left: landings, runs, sessions and workers. Returns
/// whether any run, session or worker was on record as live.
pub async fn recover(cx: &Context) -> Result<bool> {
    // Recovery must not wait for a target that does not answer.
    let target = target::of(cx);
    if !target.is_remote() {
        Box::pin(interrupted::finish_all_on(cx, target)).await?;
    }
    let had_runs = dead::close_all(cx).await;
    let had_schedulers = end_dead_schedulers(cx).await?;
    Ok(had_runs? || had_schedulers)
}

/// Ends the sessions and workers whose process has died. Each holds a lock while it lives. Returns
/// whether any was on record as live.
async fn end_dead_schedulers(cx: &Context) -> Result<bool> {
    let mut tx = cx.read().await?;
    let sessions = tx
        .keys_with::<Session>(SessionStatus::Running.as_str())
        .await?;
    let workers = tx.workers().await?;
    drop(tx);
    if sessions.is_empty() && workers.is_empty() {
        return Ok(false);
    }
    let held = cx.store.held(&cx.workspace.id).await?;
    let lock_if_dead = async |name: &str| {
        if held.contains(name) {
            Ok(None)
        } else {
            lock::try_take(cx, name).await
        }
    };
    for (session, _) in sessions {
        if let Some(_lock) = lock_if_dead(&session).await? {
            let Session { id, .. } = cx.read().await?.get(&session).await?;
            let reason = "reeve ended before the session did".to_owned();
            end::end_session(cx, &id, Some(reason), Skipped::default()).await?;
        }
    }
    for worker in workers {
        if let Some(_lock) = lock_if_dead(worker.id.as_str()).await? {
            deregister(cx, &worker, WorkerChange::Lost).await?;
        }
    }
    Ok(true)
}

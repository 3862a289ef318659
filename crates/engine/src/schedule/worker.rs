//! A worker runs a workspace's started tasks, alongside any number of other workers.
//!
//! Each time a worker registers, it gets a new id and lock. The registration ends when the worker
//! drains or loses its lease.

use std::time::Duration;

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::{WorkerChange, WorkerChanged};
use reeve_core::id::WorkerId;
use reeve_core::problem::{Code, Problem};
use reeve_core::worker::{Worker, WorkerStatus};
use tokio_util::sync::CancellationToken;

use super::{housekeeping, recovery, scheduler};
use crate::context::progress::{Progress, Watcher};
use crate::context::{host, new_id};
use crate::site::lock;
use crate::{Context, Result};

const REGISTER_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Works until `drain` is cancelled and its runs have ended. Cancelling `watcher` hands them back
/// at once.
pub async fn work(
    cx: &Context,
    jobs: u32,
    drain: &CancellationToken,
    watcher: &Watcher,
) -> Result<()> {
    if cx.config.providers_here().is_empty() && cx.catalog().await?.executors.is_empty() {
        return Err(Problem::new(
            Code::ProviderUnavailable,
            "this machine has no provider to run tasks on",
        )
        .hint("set an API key, or run `reeve login`; `reeve doctor` says what each lacks"));
    }
    // Without a working sandbox, the worker would claim every task and then refuse it.
    host::probe(&cx.host()).await?;
    work_until_drained(cx, jobs, drain, watcher).await;
    Ok(())
}

pub(crate) async fn work_until_drained(
    cx: &Context,
    jobs: u32,
    drain: &CancellationToken,
    watcher: &Watcher,
) {
    while !drain.is_cancelled() && !watcher.cancel.is_cancelled() {
        if let Err(problem) = Box::pin(register_and_work(cx, jobs, drain, watcher)).await {
            cx.trouble.send_replace(Some("it has no lease"));
            watcher.tell(Progress::Warning(problem.message));
            drain
                .run_until_cancelled(tokio::time::sleep(REGISTER_RETRY_DELAY))
                .await;
        }
    }
}

async fn register_and_work(
    cx: &Context,
    jobs: u32,
    drain: &CancellationToken,
    watcher: &Watcher,
) -> Result<()> {
    let id: WorkerId = new_id()?;
    let lock = lock::take(cx, id.as_str(), || async { Ok(()) }).await?;
    let cx = Context {
        worker: Some(id.clone()),
        ..lock.fence(cx)
    };
    let worker = Worker {
        id,
        status: WorkerStatus::Working,
        host: gethostname::gethostname().to_string_lossy().into_owned(),
        pid: std::process::id(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        jobs,
        providers: cx.config.providers_here(),
        running: Vec::new(),
        started_at: Timestamp::now(),
    };
    record_change(&cx, &worker, WorkerChange::Started, watcher).await?;
    let own = Watcher {
        cancel: watcher.cancel.child_token(),
        ..watcher.clone()
    };
    let work = async {
        let _ends_the_rest = own.cancel.drop_guard_ref();
        scheduler::work_queue(&cx, jobs, drain, &own).await
    };
    let say_when_draining = async {
        // An idle worker ends at once, which must not cut the record short.
        own.cancel.run_until_cancelled(drain.cancelled()).await;
        if !drain.is_cancelled() {
            return;
        }
        let draining = Worker {
            status: WorkerStatus::Draining,
            ..worker.clone()
        };
        // The worker drains even if this cannot be recorded.
        let _ = record_change(&cx, &draining, WorkerChange::Draining, watcher).await;
    };
    let stop_when_lost = async {
        cx.store.lost().await;
        own.cancel.cancel();
    };
    let (worked, ..) = tokio::join!(
        work,
        housekeeping::run_all(&cx, &own),
        say_when_draining,
        own.cancel.run_until_cancelled(stop_when_lost),
    );
    recovery::deregister(&cx, &worker, WorkerChange::Stopped).await?;
    watcher.tell(Progress::Worker(WorkerChanged::of(
        &worker,
        WorkerChange::Stopped,
    )));
    worked
}

async fn record_change(
    cx: &Context,
    worker: &Worker,
    change: WorkerChange,
    watcher: &Watcher,
) -> Result<()> {
    let mut tx = cx.write().await?;
    tx.record(&Actor::Reeve, None, WorkerChanged::of(worker, change))
        .await?;
    tx.save_worker(worker).await?;
    tx.commit().await?;
    watcher.tell(Progress::Worker(WorkerChanged::of(worker, change)));
    Ok(())
}

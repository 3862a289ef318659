//! Closes the runs whose process died: their work is kept, their spend booked, and their holds
//! released.

use std::time::Duration;

use jiff::Timestamp;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::task::Purpose;
use reeve_core::transcript::Step;
use reeve_repo::Collector;
use tokio_util::sync::CancellationToken;

use super::close;
use super::product::Product;
use crate::site::lock::{self, TaskGuard};
use crate::site::transcripts;
use crate::work::lookup;
use crate::workdir::collect;
use crate::{Context, Result};

/// How long other machines get to renew their leases after the database restarts.
const RECONNECT_GRACE: Duration = Duration::from_secs(10);

async fn close_one(guard: &TaskGuard, run: &str) -> Result<()> {
    let mut receipt: Receipt = guard.read().await?.get(run).await?;
    if receipt.status != RunStatus::Running || is_left_to_its_machine(guard, &receipt).await? {
        return Ok(());
    }
    // Fail now if git is broken. Otherwise the run's work would be set aside, although a later
    // attempt could collect it.
    if let Some(repository) = &guard.repository {
        repository.ensure_git_works().await?;
    }
    let product = salvage(guard, &receipt).await.unwrap_or_else(|problem| {
        receipt.warnings.push(problem.message);
        None
    });
    receipt.error = Some(Problem::new(
        Code::Interrupted,
        "reeve ended before the run did",
    ));
    close::close(guard, receipt, product).await.map(drop)
}

/// Whether to wait for the run's own machine to reconnect. A restart of the database also ends the
/// leases of live machines, and only the machine that made a run has its files.
async fn is_left_to_its_machine(cx: &Context, receipt: &Receipt) -> Result<bool> {
    if cx.run_folder(&receipt.run_id).exists() {
        return Ok(false);
    }
    let uptime = cx.store.uptime().await?;
    Ok(uptime < RECONNECT_GRACE && receipt.started_at + uptime < Timestamp::now())
}

/// The agent's longest message as a document, unless the task already has an artifact that is at
/// least as long.
async fn last_draft(cx: &Context, receipt: &Receipt) -> Result<Option<Product>> {
    let earlier_bytes = match lookup::task(cx, receipt.task_id.as_str())
        .await?
        .artifact_id
    {
        Some(id) => lookup::artifact(cx, id.as_str()).await?.0.bytes,
        None => 0,
    };
    let said = transcripts::read(cx, &receipt.run_id, u64::MAX)
        .await?
        .filter_map(|entry| match entry.step {
            Step::Message { text }
                if text.len() as u64 > earlier_bytes && receipt.purpose == Purpose::Work =>
            {
                Some(text)
            }
            _ => None,
        });
    Ok(said.max_by_key(String::len).map(Product::Document))
}

async fn salvage(cx: &Context, receipt: &Receipt) -> Result<Option<Product>> {
    // Put back any files that were set aside as uncollected. The cause, such as a full disk, may
    // also be why the run was never closed.
    let _ = std::fs::rename(
        cx.uncollected(&receipt.run_id),
        collect::checkout_of(cx, receipt).work(),
    );
    // If the run was on another machine, any checkout here belongs to an earlier run.
    if !cx.run_folder(&receipt.run_id).exists() || !collect::checkout_of(cx, receipt).has_baseline()
    {
        return last_draft(cx, receipt).await;
    }
    let profile = cx
        .catalog()
        .await
        .and_then(|catalog| catalog.policies.profile_of(receipt));
    let profile =
        profile.map_err(|problem| collect::keep_uncollected_files(cx, receipt, problem))?;
    let already_cancelled = CancellationToken::new();
    already_cancelled.cancel();
    let collector = Collector::after_crash(&collect::checkout_of(cx, receipt), &cx.host());
    let collected = collect::collect(cx, receipt, collector, &profile, &already_cancelled).await?;
    Ok(collected.has_work().then(|| Product::Diff {
        collected: collected.into(),
        reason: String::new(),
        message: None,
    }))
}

/// Closes every run whose process has died. Returns whether any run was on record as running. If
/// one run cannot be closed, the others are closed before its error is returned.
pub(crate) async fn close_all(cx: &Context) -> Result<bool> {
    let runs = cx
        .read()
        .await?
        .keys_with::<Receipt>(RunStatus::Running.as_str())
        .await?;
    if runs.is_empty() {
        return Ok(false);
    }
    // A run holds its task's lock for as long as it lives.
    let held = cx.store.held(&cx.workspace.id).await?;
    let mut closed = Ok(true);
    for (run, task) in runs {
        let task = task.unwrap_or_default();
        if !held.contains(&task)
            && let Some(guard) = lock::try_task(cx, &task).await?
        {
            let result = Box::pin(close_one(&guard, &run)).await;
            closed = closed.and(result.map(|()| true));
        }
    }
    closed
}

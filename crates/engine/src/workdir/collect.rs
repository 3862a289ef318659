//! Keeps what an agent left in its checkout, however its run ends.

use std::time::{Duration, Instant};

use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::receipt::Receipt;
use reeve_repo::{Checkout, Collected, Collector, remove_folder};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::context::home::make_folder;
use crate::site::{self, commits};
use crate::workdir::AGENT_WORKDIR;
use crate::{Context, Result};

/// How long to keep trying to push an agent's work, which is already paid for, while origin is
/// unreachable.
const MAX_OUTAGE: Duration = Duration::from_secs(300);
/// How much longer a push may take once the `hurry` token is cancelled.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) fn checkout_of(cx: &Context, receipt: &Receipt) -> Checkout {
    Checkout::at(cx.task_folder(&receipt.task_id).join(AGENT_WORKDIR))
}

/// Keeps `commit` as the work of the run.
pub(crate) async fn keep_through_outage(
    cx: &Context,
    receipt: &Receipt,
    commit: &str,
    hurry: &CancellationToken,
) -> Result<()> {
    let start = Instant::now();
    loop {
        let kept = tokio::select! {
            kept = site::of(cx).keep_commit(cx, receipt, commit) => kept,
            () = async { hurry.cancelled().await; sleep(GRACE_PERIOD).await }, if cx.is_shared() => {
                Err(Problem::new(Code::OriginUnreachable, "origin has not taken the work in time"))
            }
        };
        let is_unreachable = kept
            .as_ref()
            .is_err_and(|problem| problem.code == Code::OriginUnreachable);
        if !is_unreachable || hurry.is_cancelled() || start.elapsed() > MAX_OUTAGE {
            return kept;
        }
        sleep(RETRY_INTERVAL).await;
    }
}

/// Imports what the agent left in its checkout. If that fails, the files are moved aside and kept.
pub(crate) async fn collect(
    cx: &Context,
    receipt: &Receipt,
    collector: Collector,
    profile: &Profile,
    hurry: &CancellationToken,
) -> Result<Collected> {
    let checkout = checkout_of(cx, receipt);
    let imported = async {
        let keep =
            |commit: String| async move { keep_through_outage(cx, receipt, &commit, hurry).await };
        commits::restore(cx, &receipt.task_id).await?;
        let collected = collector.collect(cx.repository()?, profile, keep).await?;
        for path in &collected.in_submodules {
            let copy = cx.submodule_edits(&receipt.run_id).join(path);
            make_folder(copy.parent().unwrap_or(&copy))?;
            std::fs::copy(checkout.work().join(path), &copy)
                .map_err(|error| Problem::io("write", &copy, error))?;
        }
        for path in &collected.left_out.too_large {
            let link = cx.left_out_files(&receipt.run_id).join(path);
            make_folder(link.parent().unwrap_or(&link))?;
            remove_folder(&link)?;
            std::fs::hard_link(checkout.work().join(path), &link)
                .map_err(|error| Problem::io("write", &link, error))?;
        }
        Ok(collected)
    };
    imported
        .await
        .map_err(|problem| keep_uncollected_files(cx, receipt, problem))
}

/// Moves the checkout's files to a folder that is not cleaned up, and adds its path to `problem`.
pub(crate) fn keep_uncollected_files(cx: &Context, receipt: &Receipt, problem: Problem) -> Problem {
    let aside = cx.uncollected(&receipt.run_id);
    // The agent's `.git` is removed, since it could run the agent's commands for anyone who uses
    // git there.
    let moved = std::fs::rename(checkout_of(cx, receipt).work(), &aside).is_ok();
    if !moved || remove_folder(&aside.join(".git")).is_err() {
        return problem;
    }
    let host = if cx.is_shared() {
        format!(" on {}", gethostname::gethostname().display())
    } else {
        String::new()
    };
    Problem {
        message: format!(
            "{}; the agent's files are in {}{host}",
            problem.message,
            aside.display()
        ),
        ..problem
    }
}

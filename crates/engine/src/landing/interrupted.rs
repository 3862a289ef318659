//! Finishes landings that were interrupted after moving a branch but before recording that.

use reeve_core::decision::DecisionStatus;
use reeve_core::problem::Code;

use super::target::{self, Intent, Target};
use crate::site::lock::{self, TaskGuard};
use crate::work::lookup;
use crate::work::verdict::{self, Delivery, Verdict};
use crate::{Context, Result};

/// Records each landing whose process died, if its branch did move. Otherwise its card stays
/// pending. Returns whether any landing was under way.
///
/// This may contact origin. The future is safe to drop.
pub(crate) async fn finish_all(cx: &Context) -> Result<bool> {
    let mut had_any = false;
    for target in target::all(cx) {
        had_any |= finish_all_on(cx, target).await?;
    }
    Ok(had_any)
}

pub(crate) async fn finish_all_on(cx: &Context, target: &dyn Target) -> Result<bool> {
    let tasks = target.unfinished(cx).await?;
    for task in &tasks {
        let Some(guard) = lock::try_task(cx, task).await? else {
            continue;
        };
        match finish_on(&guard, target).await {
            // While origin is out of reach, keep the intent for later and let other work continue.
            Err(problem) if target.is_remote() && problem.code != Code::Store => {}
            finished => finished?,
        }
    }
    Ok(!tasks.is_empty())
}

pub(crate) async fn finish(guard: &TaskGuard) -> Result<()> {
    for target in target::all(guard) {
        finish_on(guard, target).await?;
    }
    Ok(())
}

async fn finish_on(guard: &TaskGuard, target: &dyn Target) -> Result<()> {
    if let Some(intent) = target.halt(guard).await? {
        let card = lookup::card(guard, intent.decision.as_str()).await?;
        let is_unrecorded = if intent.is_revert {
            card.task.reverted.is_none()
        } else {
            card.decision.status == DecisionStatus::Pending
        };
        if is_unrecorded && let Some(delivery) = target.delivery(guard, &intent).await? {
            let Intent {
                actor,
                note,
                is_revert,
                ..
            } = intent;
            let guard = guard.acting_as(actor);
            match delivery {
                Delivery::Landed(landed) if is_revert => {
                    verdict::record_revert(&guard, &card.task.id, landed, note).await?;
                }
                delivery => {
                    verdict::record(&guard, &card, Verdict::APPROVE, note, Some(delivery)).await?;
                }
            }
        }
    }
    target.forget(guard).await
}

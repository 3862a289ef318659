//! Finishes landings that were interrupted after moving a branch but before recording that.

use reeve_core::decision::DecisionStatus;
use reeve_core::problem::Code;

use super::target::{self, Intent};
use crate::site::lock::{self, TaskGuard};
use crate::work::lookup;
use crate::work::verdict::{self, Verdict};
use crate::{Context, Result};

/// Records each landing whose process died, if its branch did move. Otherwise its card stays
/// pending. Returns whether any landing was under way.
///
/// This may contact origin. The future is safe to drop.
pub(crate) async fn finish_all(cx: &Context) -> Result<bool> {
    let target = target::of(cx);
    let tasks = target.unfinished(cx).await?;
    for task in &tasks {
        let Some(guard) = lock::try_task(cx, task).await? else {
            continue;
        };
        match finish(&guard).await {
            // While origin is unreachable, keep the intent for later and let other work continue.
            Err(problem)
                if target.is_remote()
                    && [Code::Git, Code::OriginUnreachable].contains(&problem.code) => {}
            finished => finished?,
        }
    }
    Ok(!tasks.is_empty())
}

pub(crate) async fn finish(guard: &TaskGuard) -> Result<()> {
    let target = target::of(guard);
    if let Some(Intent {
        decision,
        actor,
        note,
        landed,
        is_revert,
    }) = target.halt(guard).await?
    {
        let card = lookup::card(guard, decision.as_str()).await?;
        let is_unrecorded = if is_revert {
            card.task.reverted.is_none()
        } else {
            card.decision.status == DecisionStatus::Pending
        };
        if is_unrecorded && target::has_arrived(guard.repository()?, &landed).await? {
            let guard = guard.acting_as(actor);
            if is_revert {
                verdict::record_revert(&guard, &card.task.id, landed, note).await?;
            } else {
                verdict::record(&guard, &card, Verdict::APPROVE, note, Some(landed)).await?;
            }
        }
    }
    target.forget(guard).await
}

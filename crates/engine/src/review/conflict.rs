//! What becomes of an approved diff that could not land.

use reeve_core::actor::Actor;
use reeve_core::audit::event::{MoveCause, TaskMoved};
use reeve_core::autonomy::AutonomyBasis;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus, Subject};
use reeve_core::problem::{Cause, Problem};
use reeve_core::task::{Move, Task, TaskStatus, Unlanded};
use reeve_store::Tx;

use crate::work::lookup::Card;
use crate::work::{decisions, verdict};
use crate::{Context, Result};

/// After this many conflicts in a row, reeve leaves a task to a person. Others are then changing
/// the same lines faster than its agent can follow.
const MAX_ROUNDS: u32 = 5;

/// Queues the task for its agent, or blocks it if only a person can help. `message` is the commit
/// message that came with the approval.
pub(super) async fn record(
    cx: &Context,
    card: &Card,
    note: Option<String>,
    message: Option<&str>,
    conflict: &Problem,
) -> Result<()> {
    let mut tx = cx.write().await?;
    let mut task: Task = tx.get(card.task.id.as_str()).await?;
    let is_by_reeve = cx.actor == Actor::Reeve;
    let reason = conflict.message.clone();
    let count = task.unlanded.take().map_or(0, |earlier| earlier.count) + 1;
    let goes_back = conflict.cause == Some(Cause::Mendable) && !(is_by_reeve && count > MAX_ROUNDS);

    if is_by_reeve && goes_back {
        decisions::supersede(&mut tx, &mut task).await?;
        // `--autonomy` lasts until the result has landed.
        let granted = card
            .receipt
            .as_ref()
            .filter(|run| run.autonomy_basis == AutonomyBasis::Operator);
        task.options.autonomy = task.options.autonomy.or(granted.map(|run| run.autonomy));
    } else {
        raise(cx, &mut tx, card, note, reason.clone()).await?;
    }
    if !is_by_reeve {
        task.approved_artifact_id
            .clone_from(&card.decision.artifact_id);
        task.approved_message = message.map(str::to_owned).or(task.approved_message);
    }
    if goes_back {
        task.apply(Move::Revise)?;
        task.started |= !is_by_reeve;
        task.unlanded = Some(Unlanded {
            reason: reason.clone(),
            count,
        });
        let moved = TaskMoved::of(&task, MoveCause::Requeued { reason });
        tx.record(&Actor::Reeve, card.decision.run_id.as_ref(), moved)
            .await?;
    } else if task.status != TaskStatus::Blocked {
        task.apply(Move::Block)?;
    }
    tx.save(&task).await?;
    Ok(tx.commit().await?)
}

/// Raises a merge-conflict decision, or updates the existing one. Until the agent starts, it lets a
/// person try the landing again, or drop the task.
async fn raise(
    cx: &Context,
    tx: &mut Tx,
    card: &Card,
    note: Option<String>,
    summary: String,
) -> Result<()> {
    if card.decision.kind() == DecisionKind::MergeConflict {
        return decisions::update(
            tx,
            &Decision {
                summary,
                ..card.decision.clone()
            },
        )
        .await;
    }
    let Decision {
        run_id,
        artifact_id,
        ..
    } = verdict::settle_card(cx, tx, card, DecisionStatus::Approved, note).await?;
    let again = decisions::about(&card.task.id, Subject::MergeConflict, summary)?;
    decisions::raise(
        tx,
        &Decision {
            run_id,
            artifact_id,
            ..again
        },
    )
    .await
}

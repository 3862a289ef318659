//! Raises, changes and settles decisions, each with its event, inside the caller's transaction.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::{Asked, DecisionPending, DecisionSettled};
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::id::TaskId;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Answer, Task};
use reeve_core::text::some_of;
use reeve_store::{Filter, Tx};

use crate::Result;
use crate::context::new_id;

/// Builds a decision about `task` without raising it.
pub(crate) fn about(task: &TaskId, subject: Subject, summary: String) -> Result<Decision> {
    Ok(Decision::new(
        new_id()?,
        subject,
        task.clone(),
        summary,
        Timestamp::now(),
    ))
}

/// Builds a decision about a run and its artifact without raising it.
pub(crate) fn after(run: &Receipt, subject: Subject, summary: String) -> Result<Decision> {
    let decision = about(&run.task_id, subject, summary)?;
    Ok(Decision {
        run_id: Some(run.run_id.clone()),
        artifact_id: run.artifact_id.clone(),
        ..decision
    })
}

pub(crate) async fn raise(tx: &mut Tx, decision: &Decision) -> Result<()> {
    save_pending(tx, decision, DecisionPending::Raised(Asked::of(decision))).await
}

/// Records a decision that reeve is about to make itself. If reeve dies first, a person can make
/// it.
pub(crate) async fn raise_for_reeve(tx: &mut Tx, decision: &Decision) -> Result<()> {
    save_pending(tx, decision, DecisionPending::Opened(Asked::of(decision))).await
}

pub(crate) async fn update(tx: &mut Tx, decision: &Decision) -> Result<()> {
    save_pending(tx, decision, DecisionPending::Updated(Asked::of(decision))).await
}

async fn save_pending(tx: &mut Tx, decision: &Decision, event: DecisionPending) -> Result<()> {
    tx.record(&Actor::Reeve, decision.run_id.as_ref(), event)
        .await?;
    Ok(tx.save(decision).await?)
}

/// The pending decisions of a task, or of the workspace, newest first.
pub(crate) async fn pending(tx: &mut Tx, task: Option<&TaskId>) -> Result<Vec<Decision>> {
    Ok(tx
        .all(Filter {
            task,
            status: Some(DecisionStatus::Pending.as_str()),
        })
        .await?)
}

/// Withdraws the pending decisions of a task that has moved on. Decisions whose verdict does not
/// move the task stay pending.
pub(crate) async fn supersede(tx: &mut Tx, task: &mut Task) -> Result<()> {
    for mut decision in pending(tx, Some(&task.id))
        .await?
        .into_iter()
        .filter(|one| one.subject.moves_task())
    {
        if decision.subject == Subject::Question {
            task.answers.push(Answer {
                question: decision.summary.clone(),
                answer: None,
            });
        }
        settle(
            tx,
            &mut decision,
            DecisionStatus::Superseded,
            None,
            &Actor::Reeve,
        )
        .await?;
    }
    Ok(())
}

pub(crate) async fn settle(
    tx: &mut Tx,
    decision: &mut Decision,
    status: DecisionStatus,
    note: Option<String>,
    by: &Actor,
) -> Result<()> {
    decision.decide(status, note, by, Timestamp::now())?;
    tx.record(by, decision.run_id.as_ref(), DecisionSettled::of(decision))
        .await?;
    if decision.subject == Subject::Question {
        withdraw_comment_cards(tx, &decision.task_id).await?;
    }
    if *by != Actor::Reeve {
        let title = format!("{status}: {}", decision.summary);
        let note = decision.note.as_deref().unwrap_or_default();
        tx.remember(
            "decision",
            decision.id.as_str(),
            &decision.task_id,
            &title,
            note,
        )
        .await?;
    }
    Ok(tx.save(decision).await?)
}

/// A question that is settled need not be posted any more.
async fn withdraw_comment_cards(tx: &mut Tx, task: &TaskId) -> Result<()> {
    for mut card in pending(tx, Some(task)).await? {
        if card.subject == Subject::ForgeComment {
            Box::pin(settle(
                tx,
                &mut card,
                DecisionStatus::Superseded,
                None,
                &Actor::Reeve,
            ))
            .await?;
        }
    }
    Ok(())
}

/// A warning that lists the task's tool calls that await approval, if there are any.
pub(crate) async fn waiting_calls(tx: &mut Tx, task: &TaskId) -> Result<Option<String>> {
    let pending = self::pending(tx, Some(task)).await?;
    let calls: Vec<String> = pending
        .iter()
        .filter_map(|one| Some(format!("{} ({})", one.call()?.tool, one.id)))
        .collect();
    Ok((!calls.is_empty())
        .then(|| format!("these calls wait for your approval: {}", some_of(&calls))))
}

//! Raises, changes and settles decisions, each with its event, inside the caller's transaction.

use jiff::Timestamp;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::TaskId;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Answer, Task};
use reeve_store::{Filter, Tx};
use serde_json::json;

use crate::{REEVE, Result, new_id};

/// A decision that is not yet raised.
pub fn about(task: &TaskId, kind: DecisionKind, summary: String) -> Result<Decision> {
    Ok(Decision::new(new_id()?, kind, task.clone(), summary, Timestamp::now()))
}

/// The same, about a run and what it made.
pub fn after(run: &Receipt, kind: DecisionKind, summary: String) -> Result<Decision> {
    let decision = about(&run.task_id, kind, summary)?;
    Ok(Decision { run_id: Some(run.run_id.clone()), artifact_id: run.artifact_id.clone(), ..decision })
}

pub async fn raise(tx: &mut Tx, decision: &Decision) -> Result<()> {
    open(tx, "decision.raised", decision).await
}

/// Puts on record a decision that reeve is about to take itself. If it dies first, a person can.
pub async fn raise_for_reeve(tx: &mut Tx, decision: &Decision) -> Result<()> {
    open(tx, "decision.opened", decision).await
}

pub async fn update(tx: &mut Tx, decision: &Decision) -> Result<()> {
    open(tx, "decision.updated", decision).await
}

async fn open(tx: &mut Tx, event: &str, decision: &Decision) -> Result<()> {
    let Decision { id, kind, task_id, summary, run_id, .. } = decision;
    let data = json!({ "decision_id": id, "kind": kind, "task_id": task_id, "summary": summary });
    tx.record(event, REEVE, run_id.as_ref(), data).await?;
    Ok(tx.save(decision).await?)
}

/// The pending decisions of a task, or of the workspace, newest first.
pub async fn pending(tx: &mut Tx, task: Option<&TaskId>) -> Result<Vec<Decision>> {
    Ok(tx.all(Filter { task, status: Some(DecisionStatus::Pending.as_str()) }).await?)
}

/// Withdraws the pending decisions of a task that has moved on. Those that stand by themselves stay.
pub async fn supersede(tx: &mut Tx, task: &mut Task) -> Result<()> {
    for mut decision in pending(tx, Some(&task.id)).await?.into_iter().filter(|one| one.kind.moves_task()) {
        if decision.kind == DecisionKind::Escalation {
            task.answers.push(Answer { question: decision.summary.clone(), answer: None });
        }
        settle(tx, &mut decision, DecisionStatus::Superseded, None, REEVE).await?;
    }
    Ok(())
}

pub async fn settle(
    tx: &mut Tx,
    decision: &mut Decision,
    status: DecisionStatus,
    note: Option<String>,
    by: &str,
) -> Result<()> {
    decision.decide(status, note, by, Timestamp::now())?;
    let data = json!({
        "decision_id": decision.id, "kind": decision.kind, "task_id": decision.task_id,
        "artifact_id": decision.artifact_id, "note": decision.note,
    });
    tx.record(&format!("decision.{status}"), by, decision.run_id.as_ref(), data).await?;
    if by != REEVE {
        let (title, note) = (format!("{status}: {}", decision.summary), decision.note.as_deref().unwrap_or_default());
        tx.remember("decision", decision.id.as_str(), &decision.task_id, &title, note).await?;
    }
    Ok(tx.save(decision).await?)
}

//! A person's verdict on a decision, and what it does to the task.

use jiff::Timestamp;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::{DecisionId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Task, TaskStatus, validate_text};
use reeve_store::{Filter, Tx};
use serde::Serialize;
use serde_json::json;

use crate::{Card, Engine, OPERATOR, REEVE, Result, Watcher, new_id, tree};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Approve {
        /// Land without running the check again, even if the target has moved.
        skip_check: bool,
    },
    Revise,
    Reject,
}

#[derive(Debug, Clone, Serialize)]
pub struct Decided {
    #[serde(flatten)]
    pub decision: Decision,
    pub task: Task,
}

impl Engine {
    pub async fn decide(
        &self,
        prefix: &str,
        verdict: Verdict,
        note: Option<String>,
        watcher: &Watcher,
    ) -> Result<Decided> {
        let note = note.filter(|note| !note.trim().is_empty());
        if verdict == Verdict::Revise || note.is_some() {
            validate_text("note", note.as_deref().unwrap_or_default())?;
        }
        let Decision { id, kind, task_id, .. } = self.decision(prefix).await?;
        if kind == DecisionKind::BudgetBreach {
            return self.acknowledge(&id, verdict, note).await;
        }
        let pending = || async { self.decision(id.as_str()).await?.ensure_pending() };
        let _lock = self.lock(task_id.as_str(), pending).await?;
        let card = self.card(id.as_str()).await?;

        let (mut decision, mut task) = (card.decision.clone(), card.task.clone());
        let status = match verdict {
            Verdict::Approve { .. } => DecisionStatus::Approved,
            Verdict::Revise => DecisionStatus::Revised,
            Verdict::Reject => DecisionStatus::Rejected,
        };
        task.status = match verdict {
            Verdict::Reject => TaskStatus::Cancelled,
            Verdict::Approve { skip_check } if decision.kind != DecisionKind::Blocker => {
                task.landed = match self.land(&card, skip_check, watcher).await {
                    Err(conflict) if conflict.code == Code::MergeConflict => {
                        return Err(self.raise_conflict(card, note, conflict).await?);
                    }
                    landed => landed?,
                };
                TaskStatus::Done
            }
            Verdict::Approve { .. } | Verdict::Revise => {
                task.notes.extend(note.clone());
                TaskStatus::Queued
            }
        };
        let mut tx = self.write().await?;
        settle(&mut tx, &mut decision, status, note, OPERATOR).await?;
        let data = json!({ "task_id": task.id, "landed": task.landed });
        tx.record(&format!("task.{}", task.status), OPERATOR, Some(&decision.run_id), data).await?;
        tx.save(&task).await?;
        tree::roll_up(&mut tx, &task).await?;
        tx.commit().await?;
        if let (Some(repository), TaskStatus::Done) = (&self.repository, task.status) {
            // The verdict stands whether or not the private refs could be tidied away.
            let _ = repository.release(&format!("tasks/{}", task.id)).await;
        }
        Ok(Decided { decision, task })
    }

    /// Takes a breach off the list. The money is spent either way, and the task has its own decision.
    async fn acknowledge(&self, id: &DecisionId, verdict: Verdict, note: Option<String>) -> Result<Decided> {
        let status = match verdict {
            Verdict::Approve { .. } => DecisionStatus::Approved,
            Verdict::Reject => DecisionStatus::Rejected,
            Verdict::Revise => {
                return Err(Problem::new(Code::WrongState, "a budget breach has nothing to revise")
                    .hint(format!("acknowledge it with `reeve decision approve {id}`")));
            }
        };
        let mut tx = self.write().await?;
        let mut decision: Decision = tx.get(id.as_str()).await?;
        settle(&mut tx, &mut decision, status, note, OPERATOR).await?;
        let task = tx.get(decision.task_id.as_str()).await?;
        tx.commit().await?;
        Ok(Decided { decision, task })
    }

    /// Gives up a task that is not running. Its artifacts stay on record.
    pub async fn cancel(&self, task: &TaskId) -> Result<Task> {
        let cancellable = || async {
            match self.task(task.as_str()).await? {
                Task { status: TaskStatus::Review | TaskStatus::Queued, .. } => Ok(()),
                other => other.ensure_startable(),
            }
        };
        let _lock = self.lock(task.as_str(), cancellable).await?;
        let mut tx = self.write().await?;
        let task = Task { status: TaskStatus::Cancelled, ..tx.get(task.as_str()).await? };
        if let Some(part) = tree::parts(&mut tx, &task).await?.iter().find(|part| !part.status.is_over()) {
            let message = format!("the {} {} has the open {} {}", task.kind, task.id, part.kind, part.id);
            return Err(Problem::new(Code::WrongState, message).hint("cancel its parts first"));
        }
        supersede(&mut tx, &task.id).await?;
        tx.record("task.cancelled", OPERATOR, None, json!({ "task_id": task.id })).await?;
        tx.save(&task).await?;
        tree::roll_up(&mut tx, &task).await?;
        tx.commit().await?;
        Ok(task)
    }

    /// Puts an approved diff that could not land before the operator again. Returns what to tell them.
    async fn raise_conflict(&self, card: Card, note: Option<String>, conflict: Problem) -> Result<Problem> {
        let Card { mut decision, mut task, receipt, .. } = card;
        let mut tx = self.write().await?;
        if decision.kind == DecisionKind::MergeConflict {
            decision.summary.clone_from(&conflict.message);
            let data = json!({ "decision_id": decision.id, "summary": decision.summary });
            tx.record("decision.updated", REEVE, Some(&decision.run_id), data).await?;
            tx.save(&decision).await?;
        } else {
            settle(&mut tx, &mut decision, DecisionStatus::Approved, note, OPERATOR).await?;
            raise(&mut tx, DecisionKind::MergeConflict, &receipt, conflict.message.clone()).await?;
            task.status = TaskStatus::Blocked;
            tx.save(&task).await?;
        }
        tx.commit().await?;
        Ok(conflict)
    }
}

/// Makes a decision about the run of `receipt`.
pub async fn raise(tx: &mut Tx, kind: DecisionKind, receipt: &Receipt, summary: String) -> Result<Decision> {
    let decision = Decision {
        id: new_id()?,
        kind,
        status: DecisionStatus::Pending,
        task_id: receipt.task_id.clone(),
        run_id: receipt.run_id.clone(),
        artifact_id: receipt.artifact_id.clone(),
        summary,
        note: None,
        decided_by: None,
        created_at: Timestamp::now(),
        decided_at: None,
    };
    let data =
        json!({ "decision_id": decision.id, "kind": kind, "task_id": decision.task_id, "summary": decision.summary });
    tx.record("decision.raised", REEVE, Some(&decision.run_id), data).await?;
    tx.save(&decision).await?;
    Ok(decision)
}

/// Withdraws the pending decisions of a task that has moved on. A breach stands until it is acknowledged.
pub async fn supersede(tx: &mut Tx, task: &TaskId) -> Result<()> {
    let pending = tx.all(Filter { task: Some(task), status: Some(DecisionStatus::Pending.as_str()) }).await?;
    for mut decision in pending.into_iter().filter(|one: &Decision| one.kind != DecisionKind::BudgetBreach) {
        settle(tx, &mut decision, DecisionStatus::Superseded, None, REEVE).await?;
    }
    Ok(())
}

async fn settle(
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
    tx.record(&format!("decision.{status}"), by, Some(&decision.run_id), data).await?;
    Ok(tx.save(decision).await?)
}

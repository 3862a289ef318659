//! A person's verdict on a decision, and what it does to the task.

use jiff::Timestamp;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::TaskId;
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
        let decision = self.decision(prefix).await?;
        if !decision.kind.moves_task() {
            let decision = self.decide_aside(decision, verdict, note).await?;
            return Ok(Decided { task: self.task(decision.task_id.as_str()).await?, decision });
        }
        let Decision { id, task_id, .. } = decision;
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
        if let Some(artifact) = card.artifact.as_ref().filter(|_| task.status == TaskStatus::Done) {
            // Of a diff only the reason is kept: its code may be hidden from whoever searches.
            let text = artifact.reason.clone().unwrap_or_else(|| String::from_utf8_lossy(&card.content).into_owned());
            tx.remember("artifact", artifact.id.as_str(), &task.id, &task.title, &text).await?;
        }
        tx.commit().await?;
        if let (Some(repository), TaskStatus::Done) = (&self.repository, task.status) {
            // The verdict stands whether or not the private refs could be tidied away.
            let _ = repository.release(&format!("tasks/{}", task.id)).await;
        }
        Ok(Decided { decision, task })
    }

    /// Decides a breach or a queued call. The task has its own decision, and is left alone.
    async fn decide_aside(&self, decision: Decision, verdict: Verdict, note: Option<String>) -> Result<Decision> {
        let status = match (verdict, decision.call.clone()) {
            (Verdict::Approve { .. }, Some(call)) => return self.approve_call(decision, call, note).await,
            (Verdict::Approve { .. }, None) => DecisionStatus::Approved,
            (Verdict::Reject, _) => DecisionStatus::Rejected,
            (Verdict::Revise, _) => {
                return Err(Problem::new(Code::WrongState, format!("a {} has nothing to revise", decision.kind))
                    .hint("approve it or reject it"));
            }
        };
        let mut tx = self.write().await?;
        let mut decision: Decision = tx.get(decision.id.as_str()).await?;
        settle(&mut tx, &mut decision, status, note, OPERATOR).await?;
        tx.commit().await?;
        Ok(decision)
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
        call: None,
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

/// Withdraws the pending decisions of a task that has moved on. A breach or a queued call stands.
pub async fn supersede(tx: &mut Tx, task: &TaskId) -> Result<()> {
    let pending = tx.all(Filter { task: Some(task), status: Some(DecisionStatus::Pending.as_str()) }).await?;
    for mut decision in pending.into_iter().filter(|one: &Decision| one.kind.moves_task()) {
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
    tx.record(&format!("decision.{status}"), by, Some(&decision.run_id), data).await?;
    if status != DecisionStatus::Superseded {
        let title = format!("{status}: {}", decision.summary);
        tx.remember(
            "decision",
            decision.id.as_str(),
            &decision.task_id,
            &title,
            decision.note.as_deref().unwrap_or_default(),
        )
        .await?;
    }
    Ok(tx.save(decision).await?)
}

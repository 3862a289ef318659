//! Records a verdict and moves its task.

use reeve_core::actor::Actor;
use reeve_core::artifact::ArtifactKind;
use reeve_core::audit::event::{ByVerdict, MoveCause, TaskMoved, TaskReverted};
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus, Subject};
use reeve_core::id::TaskId;
use reeve_core::task::{Answer, Landed, Move, Purpose, Task, TaskStatus};
use reeve_store::Tx;

use super::lookup::Card;
use super::pulls::{self, Submission};
use super::tree::settle;
use super::{ahead, autonomy, decisions, plans, routing};
use crate::site::commits;
use crate::{Context, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Approve {
        /// Land without running the check again, even if the target has moved.
        skip_check: bool,
    },
    Revise,
    Reject,
}

impl Verdict {
    pub const APPROVE: Self = Self::Approve { skip_check: false };

    pub(crate) fn status(self) -> DecisionStatus {
        match self {
            Self::Approve { .. } => DecisionStatus::Approved,
            Self::Revise => DecisionStatus::Revised,
            Self::Reject => DecisionStatus::Rejected,
        }
    }
}

/// Where an approved diff has gone.
#[derive(Debug)]
pub(crate) enum Delivery {
    Landed(Landed),
    Submitted(Submission),
}

/// The status change that a verdict causes for the card's task.
pub(crate) fn move_for(card: &Card, verdict: Verdict) -> Move {
    let suggests_diff = card
        .receipt
        .as_ref()
        .is_some_and(|run| run.suggests == Some(ArtifactKind::Diff));
    let on_approval = match card.decision.subject {
        Subject::Result if suggests_diff => Move::Acknowledge,
        Subject::Result | Subject::MergeConflict => Move::Accept,
        Subject::Plan(_) | Subject::Question | Subject::Blocker | Subject::Routing(_) => {
            Move::Revise
        }
        // These never get here: `review::decide` has other handlers for them.
        Subject::Dependents(_)
        | Subject::ToolCall(_)
        | Subject::Promotion(_)
        | Subject::BudgetBreach
        | Subject::ForgeComment => Move::Revise,
    };
    match verdict {
        Verdict::Approve { .. } => on_approval,
        Verdict::Revise => Move::Revise,
        // Only this round is dropped. People have the pull request before them.
        Verdict::Reject if card.task.open_pull_request().is_some() => Move::Submit,
        Verdict::Reject => Move::Cancel,
    }
}

pub(crate) async fn record(
    cx: &Context,
    card: &Card,
    verdict: Verdict,
    note: Option<String>,
    delivery: Option<Delivery>,
) -> Result<Decision> {
    let (transition, landed, submission) = match delivery {
        Some(Delivery::Submitted(submission)) => (Move::Submit, None, Some(submission)),
        Some(Delivery::Landed(landed)) => (move_for(card, verdict), Some(landed), None),
        None => (move_for(card, verdict), None, None),
    };
    let mut tx = cx.write().await?;
    let decision = if submission.is_some() {
        // It counts towards trust once its pull request is merged or closed.
        let mut decision = tx.get(card.decision.id.as_str()).await?;
        decisions::settle(&mut tx, &mut decision, verdict.status(), note, &cx.actor).await?;
        decision
    } else {
        settle_card(cx, &mut tx, card, verdict.status(), note).await?
    };
    let mut task = Task {
        landed,
        ..tx.get(card.task.id.as_str()).await?
    };
    task.apply(transition)?;
    let mut cause = MoveCause::Verdict(ByVerdict {
        landed: task.landed.clone(),
    });
    match transition {
        Move::Revise => send_back(cx, &mut tx, &mut task, &decision).await?,
        Move::Acknowledge => task.options.autonomy = None,
        Move::Submit => cause = pulls::end_round(&mut tx, &mut task, card, submission).await?,
        _ => {}
    }
    let moved = TaskMoved::of(&task, cause);
    tx.record(&cx.actor, decision.run_id.as_ref(), moved)
        .await?;
    tx.save(&task).await?;
    match transition {
        Move::Cancel | Move::Revise => {
            ahead::withdraw_built_on(&mut tx, &task).await?;
            settle::settle(&mut tx, std::slice::from_ref(&task)).await?;
        }
        _ => settle::roll_up(&mut tx, &task).await?,
    }
    if transition == Move::Accept
        && let Some(artifact) = &card.artifact
    {
        // For a diff, index only the reason: the code may be hidden from an agent that searches.
        let text = artifact
            .reason
            .clone()
            .unwrap_or_else(|| String::from_utf8_lossy(&card.content).into_owned());
        tx.remember(
            "artifact",
            artifact.id.as_str(),
            &task.id,
            &task.title,
            &text,
        )
        .await?;
    }
    tx.commit().await?;
    // Contacting origin costs a connection, and a task that wrote only documents has no refs there.
    let may_have_refs = !cx.is_shared()
        || card
            .artifact
            .as_ref()
            .is_some_and(|made| made.commits.is_some());
    if task.status == TaskStatus::Done && may_have_refs {
        // The verdict stands even if the private refs cannot be removed.
        let _ = commits::release(cx, &task.id).await;
    }
    Ok(decision)
}

/// Records that the commit `landed` has undone the task's landing.
pub(crate) async fn record_revert(
    cx: &Context,
    id: &TaskId,
    landed: Landed,
    note: Option<String>,
) -> Result<Task> {
    let mut tx = cx.write().await?;
    let task = Task {
        reverted: Some(landed.clone()),
        ..tx.get(id.as_str()).await?
    };
    let run = ahead::maker_of_result(&mut tx, &task).await?;
    let reverted = TaskReverted {
        task_id: id.clone(),
        landed,
        note,
    };
    tx.record(&cx.actor, run.as_ref().map(|run| &run.run_id), reverted)
        .await?;
    if let Some(run) = &run {
        autonomy::count_revert(&mut tx, run).await?;
    }
    tx.save(&task).await?;
    tx.commit().await?;
    // The revert stands even if the private refs cannot be removed.
    let _ = commits::release(cx, id).await;
    Ok(task)
}

/// Records the verdict. A verdict on a result also counts towards the agent's autonomy.
pub(crate) async fn settle_card(
    cx: &Context,
    tx: &mut Tx,
    card: &Card,
    status: DecisionStatus,
    note: Option<String>,
) -> Result<Decision> {
    let mut decision: Decision = tx.get(card.decision.id.as_str()).await?;
    decisions::settle(tx, &mut decision, status, note, &cx.actor).await?;
    if let Some(run) = card
        .receipt
        .as_ref()
        .filter(|_| decision.kind() == DecisionKind::Approval)
    {
        autonomy::credit(cx, tx, run, status).await?;
    }
    Ok(decision)
}

/// Applies the outcome of `decision` to a task that is queued again.
async fn send_back(cx: &Context, tx: &mut Tx, task: &mut Task, decision: &Decision) -> Result<()> {
    let approved = decision.status == DecisionStatus::Approved;
    let note = decision.note.clone();
    // Nothing that is said on a forge renews a cap, and nobody there can start the task afterwards.
    if matches!(cx.actor, Actor::Forge(_)) {
        task.started = true;
    } else {
        task.renew_cap();
    }
    match &decision.subject {
        Subject::Question => {
            let answer = note.unwrap_or_else(|| "Yes. Go on as you propose.".to_owned());
            task.answers.push(Answer {
                question: decision.summary.clone(),
                answer: Some(answer),
            });
            return Ok(());
        }
        // The person has asked for more, so the next result is no longer the one that they approved.
        Subject::Result => task.approved_artifact_id = None,
        Subject::Routing(_) if approved => {
            task.next = Purpose::Work;
            task.routing = "the operator agreed with the router's guess".to_owned();
            routing::teach(tx, task).await?;
        }
        Subject::Plan(plan) if approved => {
            task.next = Purpose::Work;
            task.started = false;
            plans::insert(cx, tx, task, plan).await?;
        }
        _ => {}
    }
    task.notes.extend(note);
    Ok(())
}

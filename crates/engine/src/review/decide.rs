//! A verdict on a decision, and what it does.

use super::conflict;
use std::collections::HashSet;

use reeve_core::commit_message::reworded;
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Action, Move, Task, TaskStatus, validate_text};
use schemars::JsonSchema;
use serde::Serialize;

use crate::context::progress::Watcher;
use crate::control::{self, Control};
use crate::landing::{self, interrupted, target};
use crate::site::lock::{self, TaskGuard};
use crate::tools::approval;
use crate::work::lookup::{self, Card};
use crate::work::tree::{self, settle};
use crate::work::verdict::{self, Verdict};
use crate::work::{ahead, autonomy, decisions};
use crate::{Context, Result};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Decided {
    #[serde(flatten)]
    pub decision: Decision,
    pub task: Task,
    /// Says so if the result was approved over a failed check, or if `.reeve/` is not as it was trusted.
    pub warnings: Vec<String>,
    /// The first of those warnings, by itself.
    #[serde(skip)]
    pub overruled: Option<String>,
}

/// What comes with an approval.
#[derive(Debug, Clone, Default)]
pub struct Approval {
    pub note: Option<String>,
    /// In place of the agent's commit message. One line replaces only the subject.
    pub message: Option<String>,
    /// Land without running the check again, even if the target has moved.
    pub skip_check: bool,
}

pub async fn decide(
    cx: &Context,
    prefix: &str,
    verdict: Verdict,
    note: Option<String>,
    watcher: &Watcher,
) -> Result<Decided> {
    decide_with(cx, prefix, verdict, note, None, watcher).await
}

pub async fn approve(
    cx: &Context,
    prefix: &str,
    approval: Approval,
    watcher: &Watcher,
) -> Result<Decided> {
    let Approval {
        note,
        message,
        skip_check,
    } = approval;
    if let Some(message) = &message {
        validate_text("message", message)?;
        if landing::message_of(&lookup::card(cx, prefix).await?).is_none() {
            return Err(Problem::new(
                Code::Usage,
                "this card lands no commit, so it takes no message",
            )
            .hint("leave out `--message`"));
        }
    }
    let message = message.map(|message| cx.secrets().redacted(&message));
    decide_with(
        cx,
        prefix,
        Verdict::Approve { skip_check },
        note,
        message.as_deref(),
        watcher,
    )
    .await
}

/// Approves cards in order, and stops at the first that fails. Unless every one is pending, none is
/// approved.
pub async fn approve_all(
    cx: &Context,
    prefixes: &[String],
    note: Option<String>,
    skip_check: bool,
    watcher: &Watcher,
) -> Result<Vec<Decided>> {
    if prefixes.is_empty() {
        return Err(Problem::new(Code::InvalidInput, "no decision is named"));
    }
    let approval = Approval {
        note,
        message: None,
        skip_check,
    };
    let mut cards: Vec<Decision> = Vec::new();
    for prefix in prefixes {
        let card = lookup::decision(cx, prefix).await?;
        card.ensure_pending()?;
        if cards.iter().all(|other| other.id != card.id) {
            cards.push(card);
        }
    }
    let mut approved = Vec::new();
    for card in &cards {
        match approve(cx, card.id.as_str(), approval.clone(), watcher).await {
            Ok(decided) => approved.push(decided),
            Err(problem) => {
                let message = format!(
                    "approved {} of {}, and stopped at task {} \"{}\": {problem}",
                    approved.len(),
                    cards.len(),
                    card.task_id,
                    lookup::task(cx, card.task_id.as_str()).await?.title
                );
                return Err(Problem { message, ..problem });
            }
        }
    }
    Ok(approved)
}

async fn decide_with(
    cx: &Context,
    prefix: &str,
    verdict: Verdict,
    note: Option<String>,
    message: Option<&str>,
    watcher: &Watcher,
) -> Result<Decided> {
    let note = note
        .filter(|note| !note.trim().is_empty())
        .map(|note| cx.secrets().redacted(&note));
    if verdict == Verdict::Revise || note.is_some() {
        validate_text("note", note.as_deref().unwrap_or_default())?;
    }
    let Decision {
        id,
        task_id,
        subject,
        ..
    } = lookup::decision(cx, prefix).await?;
    let has_dependents = matches!(subject, Subject::Dependents(_));
    let is_named_by_own_id = id.as_str().starts_with(&prefix.trim().to_lowercase());
    if verdict == Verdict::Reject && has_dependents && !is_named_by_own_id {
        return Err(Problem::new(
            Code::WrongState,
            format!("that would cancel all that waits for task {task_id}"),
        )
        .hint(format!(
            "if you mean that, run `reeve decision reject {id}`"
        )));
    }
    let id = id.as_str();
    let decision = match subject {
        Subject::Result
        | Subject::Plan(_)
        | Subject::Question
        | Subject::Blocker
        | Subject::Routing(_)
        | Subject::MergeConflict => {
            let ensure_pending = || async { lookup::decision(cx, id).await?.ensure_pending() };
            let guard = lock::task(cx, task_id.as_str(), ensure_pending).await?;
            interrupted::finish(&guard).await?;
            let card = lookup::card(cx, id).await?;
            // An earlier approval may have been waiting for the forge until just now.
            if card.decision.status == verdict.status() && card.task.status == TaskStatus::Submitted
            {
                card.decision
            } else {
                card.decision.ensure_pending()?;
                carry_out(&guard, card, verdict, note, message, watcher).await?
            }
        }
        Subject::Dependents(_) => decide_for_dependents(cx, id, verdict, note).await?,
        Subject::ToolCall(_)
        | Subject::Promotion(_)
        | Subject::BudgetBreach
        | Subject::ForgeComment => decide_without_moving_task(cx, id, verdict, note).await?,
    };
    // The verdict is already recorded, so a failure to read `.reeve/` is ignored.
    let untrusted = cx.settings_warning().await.ok().flatten();
    let overruled = overruled_by(cx, &decision).await?;
    Ok(Decided {
        decision,
        task: lookup::task(cx, task_id.as_str()).await?,
        warnings: overruled.iter().cloned().chain(untrusted).collect(),
        overruled,
    })
}

/// A warning, if `decision` has accepted a result that has raised an alarm, as a failed check does.
async fn overruled_by(cx: &Context, decision: &Decision) -> Result<Option<String>> {
    let is_accepted = decision.status == DecisionStatus::Approved && decision.subject.is_result();
    let Some(run) = decision.run_id.as_ref().filter(|_| is_accepted) else {
        return Ok(None);
    };
    let failures = lookup::receipt(cx, run.as_str())
        .await?
        .alarms()
        .join(", and ");
    Ok((!failures.is_empty())
        .then(|| format!("task {} is approved, although {failures}", decision.task_id)))
}

/// Decides a card that moves its task.
pub(crate) async fn carry_out(
    guard: &TaskGuard,
    mut card: Card,
    verdict: Verdict,
    note: Option<String>,
    message: Option<&str>,
    watcher: &Watcher,
) -> Result<Decision> {
    if let (Some(words), Some(proposed), Some(artifact)) =
        (message, landing::message_of(&card), &mut card.artifact)
    {
        artifact.commit_message = Some(reworded(&proposed, words));
    }
    let task_move = verdict::move_for(&card, verdict);
    let delivery = match (task_move, verdict) {
        (Move::Accept, Verdict::Approve { skip_check }) => {
            ahead::ensure_next_in_order(&mut guard.read().await?, &card.task).await?;
            match landing::land(guard, &card, skip_check, note.as_ref(), watcher).await {
                Err(conflict) if conflict.code == Code::MergeConflict => {
                    conflict::record(guard, &card, note, message, &conflict).await?;
                    return Err(conflict);
                }
                delivery => delivery?,
            }
        }
        _ => None,
    };
    let decision = verdict::record(guard, &card, verdict, note, delivery).await?;
    // The verdict is already recorded. If the landing's intent record cannot be removed now, the
    // next command removes it.
    for target in target::all(guard) {
        let _ = target.forget(guard).await;
    }
    Ok(decision)
}

/// Decides the card of a failed or cancelled task that others depend on. Approval retries the task.
/// Rejection cancels it and its dependents.
async fn decide_for_dependents(
    cx: &Context,
    id: &str,
    verdict: Verdict,
    note: Option<String>,
) -> Result<Decision> {
    let mut tx = cx.write().await?;
    let mut decision: Decision = tx.get(id).await?;
    decisions::settle(
        &mut tx,
        &mut decision,
        verdict.status(),
        note.clone(),
        &cx.actor,
    )
    .await?;
    let cause: Task = tx.get(decision.task_id.as_str()).await?;
    let dependents = tree::load(&mut tx, decision.dependents()).await?;
    // If any dependent was started, the task that it waits for is started too.
    let starts = dependents.iter().any(|task| task.started);
    let (action, mut moved) = match (verdict, cause.status) {
        (Verdict::Reject, _) => (Action::Cancel, dependents),
        (_, TaskStatus::Failed) => (Action::Resume, Vec::new()),
        _ => (Action::Restart, Vec::new()),
    };
    moved.extend(tree::at_or_below(&mut tx, &cause.id).await?);
    let mut seen = HashSet::new();
    moved.retain(|task| task.status.after(action.to_move()).is_some());
    moved.retain(|task| seen.insert(task.id.clone()));
    control::move_tasks(
        cx,
        &mut tx,
        &mut moved,
        &Control {
            note,
            starts,
            ..action.into()
        },
    )
    .await?;
    settle::settle(&mut tx, &moved).await?;
    if verdict == Verdict::Reject {
        settle::roll_up(&mut tx, &cause).await?;
    }
    tx.commit().await?;
    Ok(decision)
}

/// Decides a breach, a promotion, a queued call or a comment. The task has its own decision, and is left
/// alone.
async fn decide_without_moving_task(
    cx: &Context,
    id: &str,
    verdict: Verdict,
    note: Option<String>,
) -> Result<Decision> {
    let decision = lookup::decision(cx, id).await?;
    match verdict {
        Verdict::Approve { .. } if decision.call().is_some() => {
            return approval::approve_call(cx, decision, note).await;
        }
        Verdict::Revise => {
            return Err(Problem::new(
                Code::WrongState,
                format!("a {} has nothing to revise", decision.kind()),
            )
            .hint("approve it or reject it"));
        }
        _ => {}
    }
    let mut tx = cx.write().await?;
    let mut decision: Decision = tx.get(id).await?;
    decisions::settle(&mut tx, &mut decision, verdict.status(), note, &cx.actor).await?;
    autonomy::conclude_promotion(cx, &mut tx, &decision).await?;
    tx.commit().await?;
    Ok(decision)
}

//! Records what becomes of a task's pull request: a push, feedback, a merge or its closing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::artifact::Artifact;
use reeve_core::audit::event::{ByPullRequest, ForgeFeedback, MoveCause, TaskMoved};
use reeve_core::autonomy::AutonomyBasis;
use reeve_core::decision::{DecisionStatus, Subject};
use reeve_core::forge::{Description, Feedback, FeedbackKind, PullRequest, PullState, fenced};
use reeve_core::id::TaskId;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Landed, Move, Task, TaskStatus};
use reeve_core::text::count;
use reeve_forge::Pull;
use reeve_store::{Tx, Unfinished};
use serde::{Deserialize, Serialize};

use super::lookup::Card;
use super::tree::settle;
use super::{ahead, autonomy, decisions, lookup, stack};
use crate::context::forge::Connection;
use crate::site::commits;
use crate::site::lock::TaskGuard;
use crate::{Context, Result};

/// Kept for each task that has an issue or a pull request, until nothing more can happen there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Following {
    /// The keys of the failures, reviews and conflicts that have gone to the agent.
    pub handled: BTreeSet<String>,
    /// The head and the base's tip that were last found to merge cleanly.
    pub merges_cleanly: Option<[String; 2]>,
    /// The answers to reviews, each with its key.
    pub replies: Vec<(String, String)>,
    /// The id of the comment that each key was posted as.
    pub posted: BTreeMap<String, u64>,
    /// When a comment was sent whose fate is not known yet.
    pub posting_since: Option<Timestamp>,
}

impl Unfinished for Following {
    const STEP: &str = "following";
}

/// Changes the task's record, and makes one if it has none.
pub(crate) async fn note(
    tx: &mut Tx,
    task: &TaskId,
    change: impl FnOnce(&mut Following),
) -> Result<()> {
    let mut following = tx.step(task.as_str()).await?.unwrap_or_default();
    change(&mut following);
    Ok(tx.begin_step(task.as_str(), &following).await?)
}

/// What an approval has done on the forge.
#[derive(Debug, Default)]
pub(crate) struct Submission {
    /// Set if it has opened the pull request.
    pub opened: Option<Box<PullRequest>>,
    pub pushed: Option<String>,
}

/// Applies the end of a round to `task`. Without a `submission`, the round's result was dropped.
pub(crate) async fn end_round(
    tx: &mut Tx,
    task: &mut Task,
    card: &Card,
    submission: Option<Submission>,
) -> Result<MoveCause> {
    let is_approved = submission.is_some();
    let Submission { opened, pushed } = submission.unwrap_or_default();
    let reply = reply_to_reviews(task, card, pushed.as_deref()).filter(|_| is_approved);
    note(tx, &task.id, |following| following.replies.extend(reply)).await?;
    task.pull_request = opened.or(task.pull_request.take());
    // `--autonomy` lasts until the pull request has ended.
    let granted = card
        .receipt
        .as_ref()
        .filter(|run| run.autonomy_basis == AutonomyBasis::Operator);
    if let Some(run) =
        granted.filter(|run| is_approved && !run.denials.iter().any(|denial| denial.is_violation()))
    {
        task.options.autonomy.get_or_insert(run.autonomy);
    }
    let mut url = String::new();
    if let Some(pull) = &mut task.pull_request {
        if let (Some(commit), Some(artifact)) = (&pushed, &card.artifact) {
            pull.head.clone_from(commit);
            pull.ci = None;
            pull.artifact_id = artifact.id.clone();
        }
        pull.feedback.clear();
        task.artifact_id = Some(pull.artifact_id.clone());
        url.clone_from(&pull.url);
    }
    Ok(MoveCause::PullRequest(ByPullRequest {
        pull_request: url,
        pushed,
        landed: None,
    }))
}

/// The agent's words in it have passed the same gate as its change.
fn reply_to_reviews(task: &Task, card: &Card, pushed: Option<&str>) -> Option<(String, String)> {
    task.open_pull_request()
        .filter(|pull| pull.has_feedback(FeedbackKind::Review))?;
    let run = card.receipt.as_ref()?;
    let reason = card
        .artifact
        .as_ref()?
        .reason
        .as_deref()
        .unwrap_or_default();
    let opening = match pushed {
        Some(commit) => format!("reeve has pushed {commit} in answer to the review."),
        None => "reeve has changed nothing in answer to the review.".to_owned(),
    };
    let proof = Description {
        task,
        run,
        reason,
        cost: task.cost_usd,
    }
    .proof()
    .join(" ");
    Some((
        format!("reply-{}", run.run_id),
        format!("{opening}\n\n{}\n\n{proof}", fenced(reason)),
    ))
}

/// Queues a submitted task for its agent, or blocks it once it has had its rounds. Its cap is not
/// renewed. Each piece of feedback comes with whoever gave it.
pub(crate) async fn send_back(
    cx: &Context,
    tx: &mut Tx,
    task: &mut Task,
    feedback: Vec<(Actor, Feedback)>,
) -> Result<String> {
    let summaries: Vec<&str> = feedback
        .iter()
        .map(|(_, one)| one.summary.as_str())
        .collect();
    let reason = summaries.join(", and ");
    let maker = ahead::maker_of_result(tx, task).await?;
    let Some(pull) = &mut task.pull_request else {
        return Ok(reason);
    };
    for (by, one) in feedback {
        let note = format!("{}\n\n{}", one.summary, one.detail)
            .trim()
            .to_owned();
        tx.record(
            &by,
            None,
            ForgeFeedback {
                task_id: task.id.clone(),
                summary: one.summary.clone(),
                note,
            },
        )
        .await?;
        if let Some(run) = maker.as_ref().filter(|_| one.kind == FeedbackKind::Review) {
            autonomy::credit(cx, tx, run, DecisionStatus::Revised).await?;
        }
        pull.feedback.push(one);
    }
    let rounds = pull.rounds;
    let has_rounds_left = rounds < cx.config.limits.rounds;
    pull.rounds += u32::from(has_rounds_left);
    task.apply(if has_rounds_left {
        Move::Revise
    } else {
        Move::Block
    })?;
    task.started = true;
    tx.record(
        &Actor::Reeve,
        None,
        TaskMoved::of(
            task,
            MoveCause::Requeued {
                reason: reason.clone(),
            },
        ),
    )
    .await?;
    if !has_rounds_left {
        let summary = format!(
            "its pull request has had {}, which is the limit, and now {reason}",
            count(rounds as usize, "round")
        );
        decisions::raise(tx, &decisions::about(&task.id, Subject::Blocker, summary)?).await?;
    }
    Ok(reason)
}

/// Ends the task as its pull request has ended, and counts that for or against its agent.
pub(crate) async fn conclude(guard: &TaskGuard, ended: &Pull, forge: &Connection) -> Result<()> {
    let task = lookup::task(guard, guard.task_id()).await?;
    let is_lost = stack::is_merged_into_dead_end(guard, forge, &task, ended).await?;
    let who = ended
        .ended_by
        .as_ref()
        .map_or(&forge.host, |user| &user.login);
    let guard = guard.acting_as(Actor::Forge(who.to_owned()));
    let mut tx = guard.write().await?;
    let mut task: Task = tx.get(guard.task_id()).await?;
    let Some(pull) = task
        .open_pull_request()
        .filter(|pull| pull.number == ended.number)
        .cloned()
    else {
        return Ok(());
    };
    let is_merged = ended.state == PullState::Merged;
    let (transition, verdict) = if is_merged {
        (Move::Merge, DecisionStatus::Approved)
    } else {
        (Move::Cancel, DecisionStatus::Rejected)
    };
    task.artifact_id = Some(pull.artifact_id.clone());
    task.pull_request = Some(Box::new(PullRequest {
        state: ended.state,
        base: ended.base.clone(),
        feedback: Vec::new(),
        ..pull.clone()
    }));
    if task.status.after(transition).is_none() && task.status.is_over() {
        tx.save(&task).await?;
        return Ok(tx.commit().await?);
    }
    decisions::supersede(&mut tx, &mut task).await?;
    if is_lost && !task.status.is_over() {
        block_as_lost(&mut tx, task, &ended.base).await?;
        return Ok(tx.commit().await?);
    }
    task.apply(transition)?;
    task.landed = is_merged.then(|| Landed {
        branch: ended.base.clone(),
        commit: ended
            .merge_commit
            .clone()
            .unwrap_or_else(|| ended.head.clone()),
    });
    let artifact: Artifact = tx.get(pull.artifact_id.as_str()).await?;
    let run: Receipt = tx.get(artifact.run_id.as_str()).await?;
    let by = ByPullRequest {
        pull_request: pull.url,
        pushed: None,
        landed: task.landed.clone(),
    };
    tx.record(
        &guard.actor,
        Some(&run.run_id),
        TaskMoved::of(&task, MoveCause::PullRequest(by)),
    )
    .await?;
    tx.save(&task).await?;
    autonomy::credit(&guard, &mut tx, &run, verdict).await?;
    ahead::withdraw_built_on(&mut tx, &task).await?;
    settle::settle(&mut tx, std::slice::from_ref(&task)).await?;
    if is_merged {
        let reason = artifact.reason.unwrap_or_default();
        tx.remember(
            "artifact",
            artifact.id.as_str(),
            &task.id,
            &task.title,
            &reason,
        )
        .await?;
    }
    tx.commit().await?;
    if task.status == TaskStatus::Done {
        // The merge stands even if the private refs cannot be removed.
        let _ = commits::release(&guard, &task.id).await;
    }
    Ok(())
}

/// Blocks a task whose pull request was merged into `branch`, which leads nowhere. Its next run starts afresh.
async fn block_as_lost(tx: &mut Tx, mut task: Task, branch: &str) -> Result<()> {
    let reason = format!(
        "its pull request was merged into {branch} after that branch's own had ended, so the change has not landed"
    );
    if task.status.after(Move::Block).is_none() {
        task.apply(Move::Resume)?;
    }
    task.apply(Move::Block)?;
    task.artifact_id = None;
    decisions::raise(
        tx,
        &decisions::about(&task.id, Subject::Blocker, reason.clone())?,
    )
    .await?;
    tx.record(
        &Actor::Reeve,
        None,
        TaskMoved::of(&task, MoveCause::Requeued { reason }),
    )
    .await?;
    tx.save(&task).await?;
    settle::settle(tx, &[task]).await
}

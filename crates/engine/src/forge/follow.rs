//! Looks at one pull request: whether it has ended, and what its agent should hear of.

use std::time::Duration;

use reeve_core::actor::Actor;
use reeve_core::forge::{CiState, Feedback, PullRequest, PullState};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Task, TaskStatus};
use reeve_forge::{Job, Pull, PullChange};

use super::comments::is_by_reeve;
use crate::context::forge::Connection;
use crate::landing::interrupted;
use crate::site::{self, lock};
use crate::work::lookup;
use crate::work::pulls::{self, Following};
use crate::{Context, Result};

/// The jobs of a matrix fail alike, so further logs would add little to a prompt.
const MAX_LOGS: usize = 5;
/// How long a poll waits for a task's lock, as while its run stops.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// What one look has found that the agent has not heard of.
#[derive(Default)]
struct Findings {
    feedback: Vec<(Actor, Feedback)>,
    keys: Vec<String>,
    merges_cleanly: Option<[String; 2]>,
    /// Set if reeve cannot tell whether a reviewer has write access.
    unknown: Option<Problem>,
}

/// `pull` is the forge's account of `known`, the task's open pull request. Returns what has
/// happened to the task, if anything has.
pub(super) async fn follow(
    cx: &Context,
    forge: &Connection,
    task: &Task,
    known: &PullRequest,
    mut pull: Pull,
) -> Result<Option<String>> {
    if pull.state != PullState::Open {
        return end(cx, forge, task, &pull).await;
    }
    // Feedback that comes during a round is found once that has ended.
    if task.status != TaskStatus::Submitted {
        return Ok(None);
    }
    // Just after a push, a forge may still name the commit before it.
    if pull.head != known.head
        && forge.remote.branch_tip(&known.branch).await?.as_ref() != Some(&pull.head)
    {
        return Ok(None);
    }
    let mut now = PullRequest {
        head: pull.head.clone(),
        ..known.clone()
    };
    leave_merged_base(cx, forge, &mut now, &mut pull).await?;

    let following: Following = cx
        .read()
        .await?
        .step(task.id.as_str())
        .await?
        .unwrap_or_default();
    let mut found = Findings::default();
    let jobs = forge.api.jobs(&pull).await?;
    now.ci = jobs.iter().map(|job| job.state).max();
    found.add_failures(forge, &pull, &jobs, &following).await?;
    found.add_reviews(forge, &pull, &following).await?;
    found.add_conflict(forge, &pull, &following).await?;
    let unknown = found.unknown.take();
    let happened = record(cx, task, known, now, found).await?;
    match unknown {
        Some(problem) if happened.is_none() => Err(problem),
        _ => Ok(happened),
    }
}

async fn record(
    cx: &Context,
    task: &Task,
    known: &PullRequest,
    now: PullRequest,
    found: Findings,
) -> Result<Option<String>> {
    if now == *known && found.keys.is_empty() && found.merges_cleanly.is_none() {
        return Ok(None);
    }
    let mut tx = cx.write().await?;
    let mut task: Task = tx.get(task.id.as_str()).await?;
    // A person or a push has got there first. The next look starts from what they have left.
    if task.status != TaskStatus::Submitted || task.open_pull_request() != Some(known) {
        return Ok(None);
    }
    let Findings {
        feedback,
        keys,
        merges_cleanly,
        ..
    } = found;
    let note_seen = |following: &mut Following| {
        following.handled.extend(keys);
        following.merges_cleanly = merges_cleanly.or(following.merges_cleanly.take());
    };
    pulls::note(&mut tx, &task.id, note_seen).await?;
    let has_changed = now != *known || !feedback.is_empty();
    task.pull_request = Some(now.into());
    let mut happened = None;
    if !feedback.is_empty() {
        let reason = pulls::send_back(cx, &mut tx, &mut task, feedback).await?;
        happened = Some(match task.status {
            TaskStatus::Queued => format!("goes back to its agent, since {reason}"),
            _ => format!("has had its rounds, and waits for you, since {reason}"),
        });
    }
    if has_changed {
        tx.save(&task).await?;
    }
    tx.commit().await?;
    Ok(happened)
}

/// Stops the task's run, if it has one, and ends the task.
async fn end(cx: &Context, forge: &Connection, task: &Task, pull: &Pull) -> Result<Option<String>> {
    if let (TaskStatus::Running, Some(run)) = (task.status, &task.run_id) {
        site::of(cx).ask_to_stop(cx, &task.id, run).await?;
    }
    let locking = lock::task(cx, task.id.as_str(), || async { Ok(()) });
    let Ok(guard) = tokio::time::timeout(LOCK_TIMEOUT, locking).await else {
        return Ok(None);
    };
    let guard = guard?;
    interrupted::finish(&guard).await?;
    pulls::conclude(&guard, pull, forge).await?;
    let status = lookup::task(cx, task.id.as_str()).await?.status;
    Ok(Some(format!(
        "is {status}, since its pull request is {}",
        pull.state
    )))
}

/// Once the pull request below it is merged, nothing that is merged into that branch goes any
/// further. A forge moves the base by itself only if the branch is deleted.
async fn leave_merged_base(
    cx: &Context,
    forge: &Connection,
    now: &mut PullRequest,
    pull: &mut Pull,
) -> Result<()> {
    while let Some(id) = &now.stacked_on {
        let below = lookup::task(cx, id.as_str()).await?.pull_request;
        let Some(below) = below.filter(|below| below.state == PullState::Merged) else {
            break;
        };
        if pull.base == below.branch {
            forge
                .api
                .change_pull(pull.number, PullChange::Base(&below.base))
                .await?;
            pull.base = below.base;
        }
        now.stacked_on = below.stacked_on;
    }
    now.base.clone_from(&pull.base);
    Ok(())
}

impl Findings {
    async fn add_failures(
        &mut self,
        forge: &Connection,
        pull: &Pull,
        jobs: &[Job],
        following: &Following,
    ) -> Result<()> {
        for job in jobs.iter().filter(|job| job.state == CiState::Failed) {
            let key = format!("job {} {}", pull.head, job.name);
            if following.handled.contains(&key) || self.keys.contains(&key) {
                continue;
            }
            self.keys.push(key);
            if self.feedback.len() < MAX_LOGS {
                let log = forge.api.log(job).await?.unwrap_or_default();
                let [name, report, log] = [&job.name, &job.report, &log]
                    .map(|text| forge.screened(&text.replace('\0', "")));
                let feedback = Feedback::failed_job(&name, &pull.head, &report, &log);
                self.feedback
                    .push((Actor::Forge(forge.host.clone()), feedback));
            }
        }
        Ok(())
    }

    async fn add_reviews(
        &mut self,
        forge: &Connection,
        pull: &Pull,
        following: &Following,
    ) -> Result<()> {
        let comment_key = |id: u64| format!("comment {id}");
        for review in forge.api.change_requests(pull.number).await? {
            let key = format!("review {}", review.id);
            if following.handled.contains(&key) {
                continue;
            }
            match forge.may_steer(&review.author).await {
                Ok(true) => {}
                Ok(false) => continue,
                Err(unknown) if unknown.code == Code::Forbidden => {
                    self.unknown = Some(unknown);
                    continue;
                }
                Err(problem) => return Err(problem),
            }
            let mut comments = forge.api.line_comments(pull.number, &review).await?;
            comments.retain(|one| {
                !following.handled.contains(&comment_key(one.id)) && !is_by_reeve(&one.comment.text)
            });
            self.keys.push(key);
            self.keys
                .extend(comments.iter().map(|one| comment_key(one.id)));
            let comments: Vec<_> = comments.into_iter().map(|one| one.comment).collect();
            let mut feedback = Feedback::review(&review.author.login, &review.body, &comments);
            feedback.detail = forge.redacted(&feedback.detail).replace('\0', "");
            self.feedback
                .push((Actor::Forge(review.author.login), feedback));
        }
        Ok(())
    }

    /// git decides, since a forge also calls a pull request unmergeable while it is finding out.
    async fn add_conflict(
        &mut self,
        forge: &Connection,
        pull: &Pull,
        following: &Following,
    ) -> Result<()> {
        let key = format!("conflict {}", pull.head);
        if following.handled.contains(&key) {
            return Ok(());
        }
        let base = forge.tip_at_first_look(&pull.base).await?;
        let pair = [pull.head.clone(), base];
        if following.merges_cleanly.as_ref() == Some(&pair) {
            return Ok(());
        }
        forge.remote.obtain(&pull.head).await?;
        let merge = forge.remote.merge(&pair[1], &pull.head).await?;
        if merge.conflicts.is_empty() {
            self.merges_cleanly = Some(pair);
        } else {
            self.keys.push(key);
            self.feedback.push((
                Actor::Reeve,
                Feedback::conflict(&pull.base, &merge.conflicting_paths()),
            ));
        }
        Ok(())
    }
}

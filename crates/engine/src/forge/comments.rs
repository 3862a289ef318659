//! What reeve says on an issue or a pull request.
//!
//! The comments that are due follow from the task's state, so none is lost with a process. Each ends
//! with a hidden marker, by which a later process finds that it has been posted.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::ForgeCommented;
use reeve_core::autonomy::{Autonomy, AutonomyBasis};
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::forge::{PullState, fenced};
use reeve_core::id::TaskId;
use reeve_core::problem::Code;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Task, TaskStatus};
use reeve_forge::{PullChange, Thread};
use reeve_store::{Filter, Tx};

use crate::context::forge::{self, Connection};
use crate::context::progress::{Progress, Watcher};
use crate::site::lock;
use crate::work::pulls::{self, Following};
use crate::work::{autonomy, decisions, lookup};
use crate::{Context, Result};

const MARKER_START: &str = "<!-- reeve ";
/// How long a request that was cut off gets to take effect, before reeve looks for its comment.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// An issue or a pull request.
#[derive(Clone)]
pub(super) struct Place {
    pub thread: Thread,
    url: String,
    pub repository: String,
}

struct Post {
    key: String,
    place: Place,
    text: String,
}

fn issue_of(task: &Task) -> Option<Place> {
    let issue = task.issue.clone()?;
    Some(Place {
        thread: Thread::Issue(issue.number),
        url: issue.url,
        repository: issue.repository,
    })
}

fn pull_of(task: &Task) -> Option<Place> {
    let pull = task.pull_request.clone()?;
    Some(Place {
        thread: Thread::Pull(pull.number),
        url: pull.url,
        repository: pull.repository,
    })
}

/// Where the task's questions are asked and answered.
pub(super) fn place_for_questions(task: &Task) -> Option<Place> {
    pull_of(task)
        .filter(|_| task.open_pull_request().is_some())
        .or_else(|| issue_of(task))
}

pub(super) fn question_key(question: &Decision) -> String {
    format!("asks-{}", question.id)
}

/// Whether reeve has written it. The author does not tell, since the token may be a person's own.
pub(super) fn is_by_reeve(comment: &str) -> bool {
    comment
        .trim_end()
        .lines()
        .last()
        .is_some_and(|line| line.starts_with(MARKER_START))
}

/// Posts what is due for the task. What fails is left to the next poll.
// Boxed, because otherwise the type of a run's future exceeds the compiler's recursion limit.
pub fn post_or_warn<'a>(
    cx: &'a Context,
    task: &'a Task,
    watcher: &'a Watcher,
) -> BoxFuture<'a, ()> {
    async move {
        if task.issue.is_none() && task.pull_request.is_none() {
            return;
        }
        let posted = async { post_due(cx, &forge::connect(cx).await?, &task.id).await };
        if let Some(Err(problem)) = watcher.cancel.run_until_cancelled(posted).await {
            watcher.tell(Progress::Warning(format!(
                "a comment waits for the next poll: {problem}"
            )));
        }
    }
    .boxed()
}

/// Posts what is due, closes the pull request of a cancelled task, and stops following a task that has ended.
pub(super) async fn post_due(cx: &Context, forge: &Connection, id: &TaskId) -> Result<()> {
    let lock = lock::take(cx, &format!("comments-{id}"), || async { Ok(()) }).await?;
    let cx = &lock.fence(cx);
    let task = lookup::task(cx, id.as_str()).await?;
    let following = match cx.read().await?.step::<Following>(id.as_str()).await? {
        None if task.status.is_over() => return Ok(()),
        following => following.unwrap_or_default(),
    };
    let question = Question::of(cx, &task).await?;
    let mut refusal = None;
    for post in posts(&task, &following, question.as_ref()) {
        if following.posted.contains_key(&post.key) {
            continue;
        }
        match post_once(cx, forge, id, &post).await {
            // An issue may be locked or deleted, and the pull request still take comments.
            Err(problem) if problem.code == Code::ForgeRefused => refusal = Some(problem),
            posted => posted?,
        }
    }
    if task.status == TaskStatus::Cancelled {
        close_pull_request(cx, forge, &task).await?;
    }
    if task.status.is_over() {
        if refusal.is_some() {
            // If the token itself is at fault, the comments are kept for a better one.
            forge.api.project().await?;
        }
        let mut tx = cx.write().await?;
        let now: Task = tx.get(id.as_str()).await?;
        if now.status == task.status && now.open_pull_request().is_none() {
            tx.end_step::<Following>(id.as_str()).await?;
        }
        tx.commit().await?;
    }
    refusal.map_or(Ok(()), Err)
}

/// All that should have been said by now. Only a question and a reply hold an agent's words.
fn posts(task: &Task, following: &Following, question: Option<&Question>) -> Vec<Post> {
    let mut posts = Vec::new();
    let mut say = |key: String, place: Option<Place>, text: String| {
        posts.extend(place.map(|place| Post { key, place, text }));
    };
    let Task {
        id,
        status,
        run_id: Some(run),
        ..
    } = task
    else {
        return Vec::new();
    };
    say(
        "started".to_owned(),
        issue_of(task),
        format!("reeve has started on this, as task `{id}`."),
    );
    if let Some(pull) = &task.pull_request {
        say(
            format!("pull-{}", pull.number),
            issue_of(task),
            format!("reeve has opened {} for this.", pull.url),
        );
    }
    for (key, text) in &following.replies {
        say(key.clone(), pull_of(task), text.clone());
    }
    let is_merged = task
        .pull_request
        .as_ref()
        .is_some_and(|pull| pull.state == PullState::Merged);
    let (place, text) = match (status, question) {
        (
            _,
            Some(Question {
                decision,
                may_be_posted: true,
            }),
        ) => {
            let text = format!(
                "reeve's agent has a question. A comment here by someone with write access answers it.\n\n{}",
                fenced(&decision.summary)
            );
            say(question_key(decision), place_for_questions(task), text);
            return posts;
        }
        (_, Some(_)) => (
            place_for_questions(task),
            "reeve's agent has a question, which waits for reeve's operator.",
        ),
        (TaskStatus::Blocked | TaskStatus::Failed, None) if task.blocked_by.is_none() => (
            place_for_questions(task),
            "reeve has stopped, and waits for its operator.",
        ),
        (TaskStatus::Done, None) if is_merged => {
            (issue_of(task), "reeve is done: its pull request is merged.")
        }
        (TaskStatus::Done, None) => (
            issue_of(task),
            "reeve is done, and its operator has the result.",
        ),
        (TaskStatus::Cancelled, None) => (
            issue_of(task),
            "reeve has given this up: its task is cancelled.",
        ),
        _ => return posts,
    };
    say(format!("{status}-{run}"), place, text.to_owned());
    posts
}

async fn post_once(
    cx: &Context,
    forge: &Connection,
    task: &TaskId,
    Post { key, place, text }: &Post,
) -> Result<()> {
    forge.ensure_is(&place.repository)?;
    let following: Option<Following> = cx.read().await?.step(task.as_str()).await?;
    if let Some(since) = following.and_then(|following| following.posting_since) {
        let elapsed = Timestamp::now().duration_since(since).unsigned_abs();
        tokio::time::sleep(SETTLING_TIME.saturating_sub(elapsed)).await;
    }
    let marker = format!("{MARKER_START}{task} {key} -->");
    let text = forge.screened(text);
    let mut earlier = forge.api.comments(place.thread).await?;
    earlier.retain(|comment| comment.body.trim_end().ends_with(&marker));
    if !earlier.is_empty()
        && let Some(viewer) = forge.api.viewer().await?
    {
        earlier.retain(|comment| comment.author == viewer);
    }
    let comment = match earlier.pop() {
        Some(comment) => comment,
        None => {
            let mut tx = cx.write().await?;
            pulls::note(&mut tx, task, |following| {
                following.posting_since = Some(Timestamp::now())
            })
            .await?;
            tx.commit().await?;
            forge
                .api
                .comment(place.thread, &format!("{text}\n\n{marker}"))
                .await?
        }
    };
    let mut tx = cx.write().await?;
    let note_posted = |following: &mut Following| {
        following.posting_since = None;
        following.posted.insert(key.clone(), comment.id);
    };
    pulls::note(&mut tx, task, note_posted).await?;
    tx.record(
        &Actor::Reeve,
        None,
        ForgeCommented {
            task_id: task.clone(),
            url: place.url.clone(),
            text,
        },
    )
    .await?;
    Ok(tx.commit().await?)
}

/// Its branch stays, with whatever people have put on it.
async fn close_pull_request(cx: &Context, forge: &Connection, task: &Task) -> Result<()> {
    let Some(pull) = task.open_pull_request() else {
        return Ok(());
    };
    forge.ensure_is(&pull.repository)?;
    match forge.api.pull(pull.number).await?.state {
        PullState::Open => {
            forge
                .api
                .change_pull(pull.number, PullChange::Close)
                .await?
        }
        PullState::Closed => {}
        // The next poll makes the task done after all.
        PullState::Merged => return Ok(()),
    }
    let mut tx = cx.write().await?;
    let mut task: Task = tx.get(task.id.as_str()).await?;
    if let (TaskStatus::Cancelled, Some(pull)) = (task.status, &mut task.pull_request) {
        pull.state = PullState::Closed;
        tx.save(&task).await?;
    }
    Ok(tx.commit().await?)
}

/// The question that a task waits on.
struct Question {
    decision: Decision,
    may_be_posted: bool,
}

impl Question {
    /// Below `autonomous`, this raises the card that asks whether to post it.
    async fn of(cx: &Context, task: &Task) -> Result<Option<Self>> {
        if task.status != TaskStatus::Blocked || place_for_questions(task).is_none() {
            return Ok(None);
        }
        let mut tx = cx.write().await?;
        let all: Vec<Decision> = tx.all(Filter::of(&task.id)).await?;
        let is_open = |one: &&Decision| {
            one.subject == Subject::Question && one.status == DecisionStatus::Pending
        };
        let Some(
            decision @ Decision {
                run_id: Some(run), ..
            },
        ) = all.iter().find(is_open)
        else {
            return Ok(None);
        };
        let run: Receipt = tx.get(run.as_str()).await?;
        let card = all
            .iter()
            .find(|one| one.subject == Subject::ForgeComment && one.run_id == decision.run_id);
        let may_be_posted = match card {
            Some(card) => card.status == DecisionStatus::Approved,
            None if is_autonomous(&mut tx, &run).await? => true,
            None => {
                let card = decisions::after(&run, Subject::ForgeComment, decision.summary.clone())?;
                decisions::raise(
                    &mut tx,
                    &Decision {
                        artifact_id: None,
                        ..card
                    },
                )
                .await?;
                false
            }
        };
        tx.commit().await?;
        Ok(Some(Self {
            decision: decision.clone(),
            may_be_posted,
        }))
    }
}

/// A level that was given to one run is used up once that run has ended, and still counts here.
async fn is_autonomous(tx: &mut Tx, run: &Receipt) -> Result<bool> {
    let level = match run.autonomy_basis {
        AutonomyBasis::Operator => run.autonomy,
        _ => autonomy::level_now(tx, run).await?,
    };
    Ok(level >= Autonomy::Autonomous && !run.denials.iter().any(|denial| denial.is_violation()))
}

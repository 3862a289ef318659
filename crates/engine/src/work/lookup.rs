//! Finds and lists stored records.

use std::collections::HashMap;

use reeve_core::artifact::Artifact;
use reeve_core::commit_message::reworded;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus, Subject};
use reeve_core::id::TaskId;
use reeve_core::money::Cost;
use reeve_core::page::{Page, PageRequest};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::task::{Task, TaskStatus};
use reeve_store::Memory;
use reeve_store::{Filter, Record, Tx};

use crate::{Context, Result};

/// A decision, with all that a person needs to make it.
#[derive(Debug, Clone)]
pub struct Card {
    pub decision: Decision,
    pub task: Task,
    /// `None` if the decision did not come from a run.
    pub receipt: Option<Receipt>,
    pub artifact: Option<Artifact>,
    /// The artifact's patch or document.
    pub content: Vec<u8>,
}

pub async fn task(cx: &Context, prefix: &str) -> Result<Task> {
    find(&mut cx.read().await?, prefix).await
}

/// The task that a list is narrowed to, if one is named.
pub async fn task_filter(cx: &Context, prefix: Option<&str>) -> Result<Option<TaskId>> {
    let Some(prefix) = prefix else {
        return Ok(None);
    };
    Ok(Some(task(cx, prefix).await?.id))
}

/// The receipt that `prefix` names, or the latest receipt of the task that it names. [`decision`]
/// and [`artifact`] also accept a task's id.
pub async fn receipt(cx: &Context, prefix: &str) -> Result<Receipt> {
    let mut tx = cx.read().await?;
    let mut receipt = find_or_latest(&mut tx, prefix).await?;
    bring_up_to_date(&mut tx, &mut receipt).await?;
    Ok(receipt)
}

/// The decision that `prefix` names. If it names a task, returns the decision that the task waits
/// for, or else the task's latest decision other than a promotion.
pub async fn decision(cx: &Context, prefix: &str) -> Result<Decision> {
    let mut tx = cx.read().await?;
    let found: Decision = find_or_latest(&mut tx, prefix).await?;
    if found.id.as_str().starts_with(&prefix.trim().to_lowercase()) {
        return Ok(found);
    }
    let mut all: Vec<Decision> = tx.all(Filter::of(&found.task_id)).await?;
    all.retain(|one| one.kind() != DecisionKind::TrustPromotion);
    let awaited = all
        .iter()
        .find(|one| one.status == DecisionStatus::Pending && one.subject.moves_task());
    Ok(awaited.or(all.first()).cloned().unwrap_or(found))
}

pub async fn artifact(cx: &Context, prefix: &str) -> Result<(Artifact, Vec<u8>)> {
    let (artifact, content) = artifact_even_if_pruned(cx, prefix).await?;
    if artifact.pruned {
        let message = format!(
            "`reeve gc --older-than` has removed this {} of task {}",
            artifact.kind, artifact.task_id
        );
        return Err(Problem::new(Code::NotFound, message));
    }
    Ok((artifact, content))
}

/// A pruned artifact's content is empty.
pub async fn artifact_even_if_pruned(cx: &Context, prefix: &str) -> Result<(Artifact, Vec<u8>)> {
    let mut tx = cx.read().await?;
    let artifact = find_or_latest(&mut tx, prefix).await?;
    let content = tx.content(&artifact).await?;
    Ok((artifact, content))
}

pub async fn card(cx: &Context, prefix: &str) -> Result<Card> {
    let decision = self::decision(cx, prefix).await?;
    let (mut artifact, content) = match &decision.artifact_id {
        Some(id) => artifact_even_if_pruned(cx, id.as_str())
            .await
            .map(|(artifact, content)| (Some(artifact), content))?,
        None => (None, Vec::new()),
    };
    let mut tx = cx.read().await?;
    let task: Task = tx.get(decision.task_id.as_str()).await?;
    // The message that came with the first approval holds for the next try.
    if let (Subject::MergeConflict, Some(words), Some(artifact)) =
        (&decision.subject, &task.approved_message, &mut artifact)
    {
        artifact.commit_message = artifact
            .commit_message
            .as_ref()
            .map(|message| reworded(message, words));
    }
    let receipt = match &decision.run_id {
        Some(run) => Some(tx.get(run.as_str()).await?),
        None => None,
    };
    Ok(Card {
        decision,
        task,
        receipt,
        artifact,
        content,
    })
}

pub async fn tasks(
    cx: &Context,
    status: Option<TaskStatus>,
    page: PageRequest,
) -> Result<Page<Task>> {
    let filter = Filter {
        task: None,
        status: status.map(TaskStatus::as_str),
    };
    Ok(cx.read().await?.list(filter, page).await?)
}

/// What each of these tasks has cost, in all its runs.
pub async fn costs(cx: &Context, tasks: &[Task]) -> Result<HashMap<TaskId, Cost>> {
    let mut tx = cx.read().await?;
    let mut costs = HashMap::<TaskId, Cost>::new();
    let have_run: Vec<&TaskId> = tasks
        .iter()
        .filter(|task| task.run_id.is_some())
        .map(|task| &task.id)
        .collect();
    for mut run in tx.runs_of(&have_run).await? {
        bring_up_to_date(&mut tx, &mut run).await?;
        let cost = costs.entry(run.task_id.clone()).or_default();
        *cost = *cost + run.cost();
    }
    Ok(costs)
}

pub async fn plans(cx: &Context, page: PageRequest) -> Result<Page<Task>> {
    Ok(cx.read().await?.plans(page).await?)
}

pub async fn count_pending(cx: &Context) -> Result<i64> {
    Ok(cx
        .read()
        .await?
        .count::<Decision>(DecisionStatus::Pending.as_str())
        .await?)
}

pub async fn decisions(
    cx: &Context,
    status: Option<DecisionStatus>,
    page: PageRequest,
) -> Result<Page<Decision>> {
    let filter = Filter {
        task: None,
        status: status.map(DecisionStatus::as_str),
    };
    Ok(cx.read().await?.list(filter, page).await?)
}

pub async fn artifacts(
    cx: &Context,
    task: Option<&TaskId>,
    page: PageRequest,
) -> Result<Page<Artifact>> {
    Ok(cx
        .read()
        .await?
        .list(Filter { task, status: None }, page)
        .await?)
}

pub async fn receipts(
    cx: &Context,
    task: Option<&TaskId>,
    page: PageRequest,
) -> Result<Page<Receipt>> {
    let mut tx = cx.read().await?;
    let mut receipts = tx.list(Filter { task, status: None }, page).await?;
    for receipt in &mut receipts.items {
        bring_up_to_date(&mut tx, receipt).await?;
    }
    Ok(receipts)
}

/// Adds to a live run's receipt what the run has spent so far.
async fn bring_up_to_date(tx: &mut Tx, receipt: &mut Receipt) -> Result<()> {
    if receipt.status == RunStatus::Running {
        receipt.total(&tx.ledger().charges(&receipt.run_id).await?);
    }
    Ok(())
}

/// The one record whose id starts with `prefix`.
pub(crate) async fn find<R: Record>(tx: &mut Tx, prefix: &str) -> Result<R> {
    let noun = R::NOUN;
    let prefix = prefix.trim().to_lowercase();
    let mut found: Vec<R> = if prefix.is_empty() {
        Vec::new()
    } else {
        tx.starting_with(&prefix).await?
    };
    if found.len() > 1 {
        let ids: Vec<&str> = found.iter().map(|record| record.keys().0).collect();
        return Err(Problem::new(
            Code::AmbiguousId,
            format!("more than one {noun} starts with `{prefix}`"),
        )
        .hint(format!("type more of it: {}", ids.join(", "))));
    }
    found.pop().ok_or_else(|| {
        Problem::new(
            Code::NotFound,
            format!("this workspace has no {noun} `{prefix}`"),
        )
        .hint(format!("see what it has with `reeve {noun} list`"))
    })
}

/// The record that `prefix` names, or the latest such record of the task that it names.
async fn find_or_latest<R: Record>(tx: &mut Tx, prefix: &str) -> Result<R> {
    let record = find::<R>(tx, prefix).await;
    let task = find::<Task>(tx, prefix).await;
    match (record, task) {
        (Ok(record), Ok(task)) if record.keys().1 != Some(&task.id) => Err(Problem::new(
            Code::AmbiguousId,
            format!("both a task and a {} start with `{prefix}`", R::NOUN),
        )
        .hint(format!("type more of it: {}, {}", task.id, record.keys().0))),
        (Err(problem), Ok(task)) if problem.code == Code::NotFound => {
            let filter = Filter {
                task: Some(&task.id),
                status: None,
            };
            let latest = tx.list(filter, PageRequest::first(1)).await?.items.pop();
            latest.ok_or_else(|| {
                Problem::new(
                    Code::NotFound,
                    format!("task {} has no {} yet", task.id, R::NOUN),
                )
                .hint(format!(
                    "see where it stands with `reeve task show {}`",
                    task.id
                ))
            })
        }
        (Err(problem), Err(other))
            if problem.code == Code::NotFound && other.code != Code::NotFound =>
        {
            Err(other)
        }
        (record, _) => record,
    }
}

/// Resolves id prefixes to full task ids.
pub async fn nodes(cx: &Context, prefixes: &[String]) -> Result<Vec<TaskId>> {
    let mut ids = Vec::new();
    for prefix in prefixes {
        ids.push(task(cx, prefix).await?.id);
    }
    Ok(ids)
}

/// The earlier tasks, accepted artifacts and decisions that best match `query`.
pub async fn memories(cx: &Context, query: &str, limit: u32) -> Result<Vec<Memory>> {
    Ok(cx.read().await?.recall(query, limit).await?)
}

/// The content of the task's attachment `name`.
pub async fn attachment(cx: &Context, task: &TaskId, name: &str) -> Result<Vec<u8>> {
    let content = cx.read().await?.attachments().content(task, name).await?;
    content.ok_or_else(|| {
        Problem::new(
            Code::NotFound,
            format!("task {task} has no attachment {name:?}, or it was removed to free space"),
        )
    })
}

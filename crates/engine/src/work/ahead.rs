//! Work that is built on results which still wait for review.

use std::collections::HashSet;

use reeve_core::actor::Actor;
use reeve_core::artifact::Artifact;
use reeve_core::audit::event::{MoveCause, TaskMoved};
use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Kind, Move, Task, TaskStatus, Unreviewed};
use reeve_core::text::some_of;
use reeve_store::Tx;

use super::{decisions, tree};
use crate::Result;

/// The most results in review that are looked at for one that a conflict would come back to.
const MAX_RIVALS: u32 = 200;

/// The unreviewed results that the next run of `task` builds on, in the order in which they land.
/// Fails if the task is not ready. With `may_go_ahead`, a review does not hold it up.
pub(crate) async fn foundation(
    tx: &mut Tx,
    task: &Task,
    may_go_ahead: bool,
) -> Result<Vec<Unreviewed>> {
    let mut results = Vec::new();
    if let Err(unready) = tree::ensure_ready(tx, task).await {
        if !may_go_ahead {
            return Err(unready);
        }
        for prerequisite in open_prerequisites(tx, task).await? {
            if !add_result(tx, &prerequisite, &mut results).await? {
                return Err(unready);
            }
        }
    }
    if task.unlanded.is_some() && task.approved_artifact_id.is_some() {
        for rival in resolved_rivals(tx, task).await? {
            add_result(tx, &rival, &mut results).await?;
        }
    }
    Ok(results)
}

/// The prerequisites of `task` that have delivered, or that it builds on before their review. One that
/// is a node is expanded into its tasks.
pub(crate) async fn prerequisites(tx: &mut Tx, task: &Task) -> Result<Vec<Task>> {
    let direct: Vec<Task> = tree::around(tx, task)
        .await?
        .prerequisites(task)
        .cloned()
        .collect();
    let mut tasks = Vec::new();
    for prerequisite in direct {
        tasks.extend(
            tree::subtree(tx, prerequisite)
                .await?
                .into_iter()
                .map(|(_, task)| task),
        );
    }
    let is_built_on = |other: &Task| task.built_on.iter().any(|below| below.task_id == other.id);
    tasks.retain(|other| other.kind == Kind::Task && (other.has_delivered() || is_built_on(other)));
    let mut seen = HashSet::new();
    tasks.retain(|task| seen.insert(task.id.clone()));
    Ok(tasks)
}

/// What `task` still waits for. A node that has parts is replaced by them.
async fn open_prerequisites(tx: &mut Tx, task: &Task) -> Result<Vec<Task>> {
    let near = tree::around(tx, task).await?;
    let mut open = Vec::new();
    for prerequisite in near
        .prerequisites(task)
        .filter(|one| !one.status.frees_dependents())
    {
        let below = tree::at_or_below(tx, &prerequisite.id).await?;
        let has_parts = |node: &Task| {
            below
                .iter()
                .any(|part| part.parent_id.as_ref() == Some(&node.id))
        };
        let leaves = below
            .iter()
            .filter(|one| one.kind == Kind::Task || !has_parts(one));
        open.extend(leaves.filter(|one| !one.status.frees_dependents()).cloned());
    }
    Ok(open)
}

/// Other resolved conflicts in the same files that wait for their new approval. Unless `task` builds
/// on them, it conflicts again as soon as one lands.
async fn resolved_rivals(tx: &mut Tx, task: &Task) -> Result<Vec<Task>> {
    let own_files = changed_files(tx, task).await?;
    let mut rivals = Vec::new();
    for other in tx
        .overview()
        .oldest_tasks(TaskStatus::Review, MAX_RIVALS)
        .await?
    {
        let is_on_top = other.built_on.iter().any(|below| below.task_id == task.id);
        if other.approved_artifact_id.is_some()
            && other.target_branch == task.target_branch
            && !is_on_top
            && changed_files(tx, &other)
                .await?
                .iter()
                .any(|file| own_files.contains(file))
        {
            rivals.push(other);
        }
    }
    Ok(rivals)
}

/// The files that the task's latest result changes.
pub(crate) async fn changed_files(tx: &mut Tx, task: &Task) -> Result<Vec<String>> {
    Ok(maker_of_result(tx, task)
        .await?
        .map(|run| run.changed_files)
        .unwrap_or_default())
}

/// The run that made the task's latest result.
pub(crate) async fn maker_of_result(tx: &mut Tx, task: &Task) -> Result<Option<Receipt>> {
    let Some(id) = &task.artifact_id else {
        return Ok(None);
    };
    let artifact: Artifact = tx.get(id.as_str()).await?;
    Ok(Some(tx.get(artifact.run_id.as_str()).await?))
}

/// Adds the result of `task` to `results`, after those that it is built on. Returns whether it is
/// fit to build on: it is in review, it is no mere suggestion, and it has passed its check.
pub(crate) async fn add_result(
    tx: &mut Tx,
    task: &Task,
    results: &mut Vec<Unreviewed>,
) -> Result<bool> {
    let mut stack = awaited_by(tx, task).await?;
    stack.push(task.clone());
    let mut found = Vec::new();
    for one in stack {
        let (TaskStatus::Review, Kind::Task, Some(run)) = (one.status, one.kind, &one.run_id)
        else {
            return Ok(false);
        };
        let run: Receipt = tx.get(run.as_str()).await?;
        let is_fit = run.suggests.is_none() && !run.has_failing_result();
        let Some(artifact_id) = run.artifact_id.filter(|_| is_fit) else {
            return Ok(false);
        };
        found.push(Unreviewed {
            task_id: one.id,
            artifact_id,
        });
    }
    found.retain(|one| !results.contains(one));
    results.extend(found);
    Ok(true)
}

/// Notes on each result below `task` that it has been built on.
pub(crate) async fn register(tx: &mut Tx, task: &Task) -> Result<()> {
    let mut below = tree::load(tx, task.built_on.iter().map(|one| &one.task_id)).await?;
    below.retain(|one| !one.built_on_by.contains(&task.id));
    for one in &mut below {
        one.built_on_by.push(task.id.clone());
    }
    Ok(tx.update_tasks(&below).await?)
}

/// The tasks that must be approved before `task`, in order.
pub(crate) async fn awaited_by(tx: &mut Tx, task: &Task) -> Result<Vec<Task>> {
    let mut awaited = Vec::new();
    for Unreviewed { task_id, .. } in &task.built_on {
        let below: Task = tx.get(task_id.as_str()).await?;
        if !below.has_delivered() {
            awaited.push(below);
        }
    }
    Ok(awaited)
}

/// Refuses to accept a result before those that it is built on.
pub(crate) async fn ensure_next_in_order(tx: &mut Tx, task: &Task) -> Result<()> {
    let awaited = awaited_by(tx, task).await?;
    if awaited.is_empty() {
        return Ok(());
    }
    let ids: Vec<&str> = awaited.iter().map(|one| one.id.as_str()).collect();
    let named: Vec<String> = awaited
        .iter()
        .map(|one| format!("{} \"{}\"", one.id, one.title))
        .collect();
    let message = format!(
        "this result is built on {}, which must be approved first",
        some_of(&named)
    );
    let hint = format!(
        "approve them in order, with `reeve decision approve {} {}`",
        ids.join(" "),
        task.id
    );
    Err(Problem::new(Code::WrongState, message).hint(hint))
}

/// A task whose result was sent back or dropped while the run of `task` was building on it.
pub(crate) async fn lost_foundation(tx: &mut Tx, task: &Task) -> Result<Option<TaskId>> {
    for Unreviewed {
        task_id,
        artifact_id,
    } in &task.built_on
    {
        let below: Task = tx.get(task_id.as_str()).await?;
        let is_offered = below.status == TaskStatus::Review
            || below.accepted().is_some()
            || below.unlanded.is_some();
        let is_submitted = below.pull_request.is_some() && below.has_delivered();
        if !is_submitted && (!is_offered || below.artifact_id.as_ref() != Some(artifact_id)) {
            return Ok(Some(below.id));
        }
    }
    Ok(None)
}

pub(crate) fn why_withdrawn(foundation: &TaskId) -> String {
    format!("it was built on a result of task {foundation} that no longer stands")
}

/// Withdraws the results that are built on that of `task`, which has been sent back or dropped, and
/// queues their tasks again. A run that is still building on it is dealt with when it ends.
pub(crate) async fn withdraw_built_on(tx: &mut Tx, task: &Task) -> Result<()> {
    // They are built on its pull request, which stands.
    if task.pull_request.is_some() && task.has_delivered() {
        return Ok(());
    }
    for mut above in tree::load(tx, &task.built_on_by).await? {
        let is_on_it = above.built_on.iter().any(|below| below.task_id == task.id);
        if !is_on_it || above.status != TaskStatus::Review {
            continue;
        }
        decisions::supersede(tx, &mut above).await?;
        above.apply(Move::Revise)?;
        above.built_on.clear();
        let reason = why_withdrawn(&task.id);
        tx.record(
            &Actor::Reeve,
            None,
            TaskMoved::of(&above, MoveCause::Requeued { reason }),
        )
        .await?;
        tx.save(&above).await?;
    }
    Ok(())
}

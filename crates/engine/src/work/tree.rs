//! Loads parts of the work tree. Each loader reads one level at a time, and only the tasks that its
//! arguments refer to.

mod above_closed;
pub(crate) mod settle;

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_core::tree::WorkTree;
use reeve_store::Tx;

use crate::{Context, Result};

pub(crate) fn ids_of<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> Vec<&'a TaskId> {
    tasks.into_iter().map(|task| &task.id).collect()
}

/// The tasks with these ids, each once, oldest first.
pub(crate) async fn load<'a>(
    tx: &mut Tx,
    ids: impl IntoIterator<Item = &'a TaskId>,
) -> Result<Vec<Task>> {
    let distinct: HashSet<&TaskId> = ids.into_iter().collect();
    let rows = tx.tree().tasks_with_ids(&Vec::from_iter(distinct)).await?;
    Ok(rows.into_iter().map(|(_, task)| task).collect())
}

/// The nodes above any of `tasks`, each once.
pub(crate) async fn ancestors(tx: &mut Tx, tasks: &[Task]) -> Result<Vec<Task>> {
    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut wanted: Vec<TaskId> = tasks
        .iter()
        .filter_map(|task| task.parent_id.clone())
        .collect();
    while !wanted.is_empty() {
        wanted.retain(|id| seen.insert(id.clone()));
        let level = load(tx, &wanted).await?;
        wanted = level
            .iter()
            .filter_map(|node| node.parent_id.clone())
            .collect();
        found.extend(level);
    }
    Ok(found)
}

/// The ancestors of `task`, and the prerequisites of `task` and of those ancestors.
pub(crate) async fn around(tx: &mut Tx, task: &Task) -> Result<WorkTree> {
    around_all(tx, std::slice::from_ref(task)).await
}

/// Like [`around`], for several tasks.
pub(crate) async fn around_all(tx: &mut Tx, tasks: &[Task]) -> Result<WorkTree> {
    let above = ancestors(tx, tasks).await?;
    let prerequisites = load(
        tx,
        tasks.iter().chain(&above).flat_map(|task| &task.depends_on),
    )
    .await?;
    Ok(above.into_iter().chain(prerequisites).collect())
}

/// The tree around `new`, or an error if `new` cannot be added there.
pub(crate) async fn fitting(tx: &mut Tx, new: &Task) -> Result<WorkTree> {
    let mut near = around(tx, new).await?;
    // A cycle arises only if a prerequisite of `new` waits for an ancestor of `new`. A sibling
    // cannot, since those ancestors already wait for it. So the whole connected tree is needed only
    // if some prerequisite is not a sibling.
    let is_sibling = |id: &TaskId| {
        near.get(id)
            .is_some_and(|prerequisite| prerequisite.parent_id == new.parent_id)
    };
    if new.parent_id.is_some() && !new.depends_on.iter().all(is_sibling) {
        near = connected(tx, near.tasks()).await?;
    }
    near.ensure_fits(new).map(|()| near)
}

/// The whole plans that contain `seeds`, plus every plan or standalone task linked to them by
/// dependencies in either direction. No task outside the result can block or unblock one inside it.
async fn connected(tx: &mut Tx, seeds: &[Task]) -> Result<WorkTree> {
    let mut rows = Vec::<(i64, Task)>::new();
    let mut known = HashSet::<TaskId>::new();
    let mut frontier = Cow::Borrowed(seeds);
    while !frontier.is_empty() {
        let above = ancestors(tx, &frontier).await?;
        let roots = ids_of(
            frontier
                .iter()
                .chain(&above)
                .filter(|task| task.parent_id.is_none()),
        );
        let mut plans = tx.tree().tasks_with_ids(&roots).await?;
        plans.extend(descendants(tx, plans.iter().map(|(_, root)| root)).await?);
        known.extend(plans.iter().map(|(_, task)| task.id.clone()));

        let dependents = tx
            .tree()
            .open_dependents(&ids_of(plans.iter().map(|(_, task)| task)))
            .await?;
        let prerequisites = plans.iter().flat_map(|(_, task)| &task.depends_on);
        let outside = prerequisites
            .chain(dependents.iter().map(|(id, _)| id))
            .filter(|id| !known.contains(id));
        let mut linked = load(tx, outside).await?;
        // A task that is done stays done, so it blocks nothing.
        linked.retain(|task| task.kind != Kind::Task || task.status != TaskStatus::Done);
        frontier = Cow::Owned(linked);
        rows.extend(plans);
    }
    rows.sort_by_key(|(seq, _)| *seq);
    Ok(rows.into_iter().map(|(_, task)| task).collect())
}

/// All descendants of `nodes`, each with its creation sequence number. Siblings are in creation
/// order.
async fn descendants<'a>(
    tx: &mut Tx,
    nodes: impl Iterator<Item = &'a Task>,
) -> Result<Vec<(i64, Task)>> {
    let holds_work = |task: &&Task| task.kind != Kind::Task;
    let mut found = Vec::new();
    let mut level = tx
        .tree()
        .parts_of(&ids_of(nodes.filter(holds_work)))
        .await?;
    while !level.is_empty() {
        let next = tx
            .tree()
            .parts_of(&ids_of(
                level.iter().map(|(_, task)| task).filter(holds_work),
            ))
            .await?;
        found.append(&mut level);
        level = next;
    }
    Ok(found)
}

/// `node` and its descendants, each with its depth, in outline order.
pub(crate) async fn subtree(tx: &mut Tx, node: Task) -> Result<Vec<(usize, Task)>> {
    let mut parts = HashMap::<Option<TaskId>, Vec<Task>>::new();
    for (_, task) in descendants(tx, std::iter::once(&node)).await? {
        parts.entry(task.parent_id.clone()).or_default().push(task);
    }
    let mut outline = Vec::new();
    let mut stack = vec![(0, node)];
    while let Some((depth, next)) = stack.pop() {
        let own = parts.remove(&Some(next.id.clone())).unwrap_or_default();
        stack.extend(own.into_iter().rev().map(|part| (depth + 1, part)));
        outline.push((depth, next));
    }
    Ok(outline)
}

/// Like [`subtree`], but takes an id and leaves out the depths.
pub(crate) async fn at_or_below(tx: &mut Tx, node: &TaskId) -> Result<Vec<Task>> {
    let node = tx.get(node.as_str()).await?;
    Ok(subtree(tx, node)
        .await?
        .into_iter()
        .map(|(_, task)| task)
        .collect())
}

pub(crate) async fn ensure_ready(tx: &mut Tx, task: &Task) -> Result<()> {
    let Some(waits) = around(tx, task).await?.waits_for(task) else {
        return Ok(());
    };
    let hint = match &task.blocked_by {
        Some(cause) => format!("see what can be done with `reeve decision show {cause}`"),
        None => "that work must be approved first".to_owned(),
    };
    Err(Problem::new(Code::WrongState, format!("task {} {waits}", task.id)).hint(hint))
}

/// The descendants of `node`, each with its depth, in outline order.
pub async fn below(cx: &Context, node: &Task) -> Result<Vec<(usize, Task)>> {
    Ok(subtree(&mut cx.read().await?, node.clone())
        .await?
        .split_off(1))
}

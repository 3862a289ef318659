//! Loads the work tree, and keeps it in step when a task moves: the levels above, and the work that waits.

use std::collections::{BTreeMap, HashSet};

use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Kind, Move, Task, TaskStatus};
use reeve_core::text::count;
use reeve_core::tree::{WorkTree, is_complete};
use reeve_store::{Filter, Tx};
use serde_json::json;

use crate::decide::docket;
use crate::{Engine, REEVE, Result};

pub async fn whole(tx: &mut Tx) -> Result<WorkTree> {
    Ok(tx.all::<Task>(Filter::default()).await?.into_iter().rev().collect())
}

/// What is above `task`, and what it or those depend on.
pub async fn around(tx: &mut Tx, task: &Task) -> Result<WorkTree> {
    let (mut nodes, mut wanted) = (Vec::new(), HashSet::<_>::from_iter(task.depends_on.clone()));
    let mut above = task.parent_id.clone();
    while let Some(id) = above {
        let parent: Task = tx.get(id.as_str()).await?;
        wanted.extend(parent.depends_on.clone());
        above = parent.parent_id.clone();
        nodes.push(parent);
    }
    for id in wanted {
        nodes.push(tx.get(id.as_str()).await?);
    }
    Ok(nodes.into_iter().collect())
}

/// The tree around `new`, if that may take its place.
pub async fn fitting(tx: &mut Tx, new: &Task) -> Result<WorkTree> {
    // Only a node that has a parent and waits for something can close a cycle.
    let may_cycle = new.parent_id.is_some() && !new.depends_on.is_empty();
    let near = if may_cycle { whole(tx).await? } else { around(tx, new).await? };
    near.ensure_fits(new).map(|()| near)
}

pub async fn ensure_ready(tx: &mut Tx, task: &Task) -> Result<()> {
    let Some(waits) = around(tx, task).await?.waits_for(task) else { return Ok(()) };
    let hint = match &task.blocked_by {
        Some(cause) => format!("see what can be done with `reeve decision show {cause}`"),
        None => "that work must be approved first".to_owned(),
    };
    Err(Problem::new(Code::WrongState, format!("task {} {waits}", task.id)).hint(hint))
}

/// `node` and all that is below it, each with its depth, in the order of an outline.
pub async fn subtree(tx: &mut Tx, node: Task) -> Result<Vec<(usize, Task)>> {
    let (mut outline, mut stack) = (Vec::new(), vec![(0, node)]);
    while let Some((depth, next)) = stack.pop() {
        if next.kind != Kind::Task {
            stack.extend(tx.all(Filter::of(&next.id)).await?.into_iter().map(|part| (depth + 1, part)));
        }
        outline.push((depth, next));
    }
    Ok(outline)
}

/// Marks as done whatever above `task` has now nothing left to do.
pub async fn roll_up(tx: &mut Tx, task: &Task) -> Result<()> {
    let mut above = task.parent_id.clone().filter(|_| task.status.is_over());
    while let Some(id) = above {
        let mut parent: Task = tx.get(id.as_str()).await?;
        let parts = Vec::from_iter(tx.statuses(Some(&id)).await?.into_keys());
        // Whether those who wait for it can do without a cancelled part is for a person to say.
        if parent.status.is_over()
            || !is_complete(&parts)
            || (parts.contains(&TaskStatus::Cancelled) && is_awaited(tx, &parent).await?)
        {
            break;
        }
        parent.apply(Move::Resolve)?;
        tx.record("task.done", REEVE, None, json!({ "task_id": parent.id })).await?;
        tx.save(&parent).await?;
        above = parent.parent_id;
    }
    Ok(())
}

/// Follows up tasks that were added, or that moved in any way but that of ordinary progress.
pub async fn settle(tx: &mut Tx, moved: &[Task]) -> Result<()> {
    let mut matters = false;
    for task in moved {
        roll_up(tx, task).await?;
        matters = matters || bears_on_others(tx, task).await?;
    }
    if matters { block_stranded(tx).await } else { Ok(()) }
}

/// Whether `task` could strand other work, or be stranded. If not, the whole tree need not be read.
async fn bears_on_others(tx: &mut Tx, task: &Task) -> Result<bool> {
    let near = around(tx, task).await?;
    let is_fine = |first: &Task| match first.status {
        TaskStatus::Done => true,
        TaskStatus::Queued | TaskStatus::Running | TaskStatus::Review => first.kind == Kind::Task,
        TaskStatus::Blocked | TaskStatus::Paused | TaskStatus::Failed | TaskStatus::Cancelled => false,
    };
    Ok(!near.prerequisites(task).all(is_fine) || is_awaited(tx, task).await?)
}

/// Whether an open task waits for `node`, or for anything that it is part of.
async fn is_awaited(tx: &mut Tx, node: &Task) -> Result<bool> {
    let lineage: Vec<TaskId> = around(tx, node).await?.lineage(node).map(|above| above.id.clone()).collect();
    for id in lineage {
        if tx.is_awaited(&id).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Blocks the tasks that wait for failed or cancelled work, under one decision a cause, and frees the others.
pub async fn block_stranded(tx: &mut Tx) -> Result<()> {
    let tree = whole(tx).await?;
    let (stranded, mut blocked) = (tree.stranded(), BTreeMap::<&TaskId, Vec<TaskId>>::new());
    for task in tree.tasks().iter().filter(|task| task.status == TaskStatus::Queued || task.blocked_by.is_some()) {
        let cause = stranded.get(&task.id).map(|cause| &cause.id);
        cause.inspect(|cause| blocked.entry(cause).or_default().push(task.id.clone()));
        if cause != task.blocked_by.as_ref() {
            let mut task = task.clone();
            task.apply(Move::Resume)?;
            cause.map_or(Ok(()), |_| task.apply(Move::Strand))?;
            task.blocked_by = cause.cloned();
            let data = json!({ "task_id": task.id, "blocked_by": task.blocked_by });
            tx.record(&format!("task.{}", task.status), REEVE, None, data).await?;
            tx.save(&task).await?;
        }
    }
    let summary = |cause: &TaskId, dependents: &[TaskId]| {
        let state = tree.get(cause).map(|cause| format!("{} {} is {}", cause.kind, cause.id, cause.status));
        format!("{}, which blocks {}", state.unwrap_or_default(), count(dependents.len(), "task"))
    };
    for mut decision in docket::pending(tx, None).await?.into_iter().filter(|one| !one.dependents.is_empty()) {
        match blocked.remove(&decision.task_id) {
            None => {
                docket::settle(tx, &mut decision, DecisionStatus::Superseded, None, REEVE).await?;
                let cause = tx.get(decision.task_id.as_str()).await?;
                roll_up(tx, &cause).await?;
            }
            Some(dependents) if dependents != decision.dependents => {
                let summary = summary(&decision.task_id, &dependents);
                docket::update(tx, &Decision { summary, dependents, ..decision }).await?;
            }
            Some(_) => {}
        }
    }
    for (cause, dependents) in blocked {
        let decision = docket::about(cause, DecisionKind::Blocker, summary(cause, &dependents))?;
        let run_id = tree.get(cause).and_then(|cause| cause.run_id.clone());
        docket::raise(tx, &Decision { dependents, run_id, ..decision }).await?;
    }
    Ok(())
}

/// Where a node stands in the tree.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    /// All that is below it, each with its depth, in the order of an outline.
    pub below: Vec<(usize, Task)>,
    pub waits_for: Option<String>,
}

impl Engine {
    pub async fn surroundings(&self, node: &Task) -> Result<Surroundings> {
        let mut tx = self.read().await?;
        let below = subtree(&mut tx, node.clone()).await?.split_off(1);
        Ok(Surroundings { below, waits_for: around(&mut tx, node).await?.waits_for(node) })
    }
}

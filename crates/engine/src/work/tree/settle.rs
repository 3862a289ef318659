//! Keeps the work tree consistent when a task changes status, by updating its ancestors and the
//! tasks that depend on it.

use std::collections::{BTreeMap, HashSet};

use reeve_core::actor::Actor;
use reeve_core::audit::event::{MoveCause, TaskMoved};
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::id::TaskId;
use reeve_core::task::{Kind, Move, Task, TaskStatus};
use reeve_core::text::count;
use reeve_core::tree::{WorkTree, is_complete};
use reeve_store::Tx;

use super::{ancestors, around_all, connected, ids_of, load};
use crate::Result;
use crate::work::decisions;

/// Updates the ancestors and dependents of tasks that were added, or whose status changed other
/// than by ordinary progress.
pub(crate) async fn settle(tx: &mut Tx, moved: &[Task]) -> Result<()> {
    // Visit each parent once, and skip a parent that has just ended too.
    let ended = || moved.iter().filter(|task| task.status.is_over());
    let mut settled: HashSet<&TaskId> = ended().map(|task| &task.id).collect();
    for task in ended() {
        let Some(parent) = &task.parent_id else {
            continue;
        };
        let is_first_visit = settled.insert(parent);
        if is_first_visit {
            roll_up(tx, task).await?;
        }
    }
    for task in moved {
        if task.status == TaskStatus::Cancelled && task.pull_request.is_some() {
            super::above_closed::hold_back_dependents(tx, task).await?;
        }
    }
    if affect_dependents(tx, moved).await? {
        let tree = connected(tx, moved).await?;
        block_stranded_in(tx, &tree).await?;
    }
    Ok(())
}

/// Marks as done each ancestor of `task` that has no work left.
pub(crate) async fn roll_up(tx: &mut Tx, task: &Task) -> Result<()> {
    if !task.status.is_over() {
        return Ok(());
    }
    let mut above = task.parent_id.clone();
    while let Some(id) = above {
        let mut parent: Task = tx.get(id.as_str()).await?;
        let parts = tx.tree().statuses_of_parts(&id).await?;
        // If a part was cancelled and other tasks wait for the parent, a person must decide whether
        // they can do without that part.
        if parent.status.is_over()
            || !is_complete(&parts)
            || (parts.contains(&TaskStatus::Cancelled) && is_awaited(tx, &parent).await?)
        {
            break;
        }
        parent.apply(Move::Resolve)?;
        tx.record(
            &Actor::Reeve,
            None,
            TaskMoved::of(&parent, MoveCause::Parts {}),
        )
        .await?;
        tx.save(&parent).await?;
        above = parent.parent_id;
    }
    Ok(())
}

/// Whether an open task waits for `node` or for one of its ancestors.
async fn is_awaited(tx: &mut Tx, node: &Task) -> Result<bool> {
    let above = ancestors(tx, std::slice::from_ref(node)).await?;
    for id in ids_of(above.iter().chain([node])) {
        if tx.queue().is_awaited(id).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether any of `tasks` could block other work or be blocked by a failed or cancelled task. If
/// not, their plans need not be loaded.
async fn affect_dependents(tx: &mut Tx, tasks: &[Task]) -> Result<bool> {
    let ids: HashSet<&TaskId> = tasks.iter().map(|task| &task.id).collect();
    if tasks
        .iter()
        .flat_map(|task| &task.depends_on)
        .any(|prerequisite| ids.contains(prerequisite))
    {
        return Ok(true);
    }
    let near = around_all(tx, tasks).await?;
    let can_finish = |prerequisite: &Task| match prerequisite.status {
        TaskStatus::Done | TaskStatus::Submitted => true,
        TaskStatus::Queued | TaskStatus::Running | TaskStatus::Review => {
            prerequisite.kind == Kind::Task
        }
        TaskStatus::Blocked | TaskStatus::Paused | TaskStatus::Failed | TaskStatus::Cancelled => {
            false
        }
    };
    if !tasks
        .iter()
        .flat_map(|task| near.prerequisites(task))
        .all(can_finish)
    {
        return Ok(true);
    }
    let lineages: HashSet<&TaskId> = tasks
        .iter()
        .flat_map(|task| near.lineage(task))
        .map(|node| &node.id)
        .collect();
    Ok(!tx
        .tree()
        .open_dependents(&Vec::from_iter(lineages))
        .await?
        .is_empty())
}

/// Blocks every queued task of the workspace that waits for failed or cancelled work. [`settle`]
/// does that whenever a task moves, so this finds only tasks that an earlier store format left
/// queued.
pub(crate) async fn block_stranded(tx: &mut Tx) -> Result<()> {
    let dead_ends = tx.tree().failed_or_cancelled().await?;
    let parents = load(
        tx,
        dead_ends.iter().filter_map(|(_, parent)| parent.as_ref()),
    )
    .await?;
    let above = ancestors(tx, &parents).await?;
    let mut stuck = ids_of(
        parents
            .iter()
            .chain(&above)
            .filter(|node| !node.status.is_over()),
    );
    stuck.extend(dead_ends.iter().map(|(id, _)| id));

    let dependents = tx.tree().open_dependents(&stuck).await?;
    let queued = dependents
        .iter()
        .filter(|(_, status)| *status == TaskStatus::Queued);
    let queued = load(tx, queued.map(|(id, _)| id)).await?;
    let tree = connected(tx, &queued).await?;
    block_stranded_in(tx, &tree).await
}

/// Blocks the tasks that wait for failed or cancelled work, with one decision for each cause, and
/// unblocks the others.
async fn block_stranded_in(tx: &mut Tx, tree: &WorkTree) -> Result<()> {
    let stranded = tree.stranded();
    let mut blocked = BTreeMap::<&TaskId, Vec<TaskId>>::new();
    let mut changed = Vec::new();
    for task in tree
        .tasks()
        .iter()
        .filter(|task| task.status == TaskStatus::Queued || task.blocked_by.is_some())
    {
        let cause = stranded.get(&task.id).map(|cause| &cause.id);
        if let Some(cause) = cause {
            blocked.entry(cause).or_default().push(task.id.clone());
        }
        if cause != task.blocked_by.as_ref() {
            let mut task = task.clone();
            task.apply(Move::Resume)?;
            if cause.is_some() {
                task.apply(Move::Strand)?;
            }
            task.blocked_by = cause.cloned();
            changed.push(task);
        }
    }
    let event = |task: &Task| {
        TaskMoved::of(
            task,
            MoveCause::Dependency {
                blocked_by: task.blocked_by.clone(),
            },
        )
    };
    tx.record_all(&Actor::Reeve, changed.iter().map(event).collect())
        .await?;
    tx.update_tasks(&changed).await?;
    update_blockers(tx, tree, blocked).await
}

/// Gives each cause in `blocked` one decision that lists its dependents. Withdraws such decisions
/// from the other tasks in `tree`.
async fn update_blockers(
    tx: &mut Tx,
    tree: &WorkTree,
    mut blocked: BTreeMap<&TaskId, Vec<TaskId>>,
) -> Result<()> {
    let summary = |cause: &TaskId, dependents: &[TaskId]| {
        let state = tree.get(cause).map(|cause| {
            let verb = if cause.status == TaskStatus::Failed {
                "has"
            } else {
                "is"
            };
            format!("{} {} {verb} {}", cause.kind, cause.id, cause.status)
        });
        format!(
            "{}, which blocks {}",
            state.unwrap_or_default(),
            count(dependents.len(), "task")
        )
    };
    let pending = tx.tree().pending_about(&ids_of(tree.tasks())).await?;
    for mut decision in pending
        .into_iter()
        .filter(|one| !one.dependents().is_empty())
    {
        match blocked.remove(&decision.task_id) {
            None => {
                decisions::settle(
                    tx,
                    &mut decision,
                    DecisionStatus::Superseded,
                    None,
                    &Actor::Reeve,
                )
                .await?;
                let cause = tx.get(decision.task_id.as_str()).await?;
                roll_up(tx, &cause).await?;
            }
            Some(dependents) if dependents != decision.dependents() => {
                let summary = summary(&decision.task_id, &dependents);
                decisions::update(
                    tx,
                    &Decision {
                        summary,
                        subject: Subject::Dependents(dependents),
                        ..decision
                    },
                )
                .await?;
            }
            Some(_) => {}
        }
    }
    for (cause, dependents) in blocked {
        let summary = summary(cause, &dependents);
        let decision = decisions::about(cause, Subject::Dependents(dependents), summary)?;
        let run_id = tree.get(cause).and_then(|cause| cause.run_id.clone());
        decisions::raise(tx, &Decision { run_id, ..decision }).await?;
    }
    Ok(())
}

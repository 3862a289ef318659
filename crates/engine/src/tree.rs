//! Loads the work tree, and keeps its upper levels in step with their parts.

use std::collections::HashSet;

use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_core::tree::{WorkTree, is_complete};
use reeve_store::{Filter, Tx};
use serde_json::json;

use crate::{Engine, REEVE, Result};

pub async fn whole(tx: &mut Tx) -> Result<WorkTree> {
    Ok(tx.all::<Task>(Filter::default()).await?.into_iter().rev().collect())
}

/// What is above `task`, and what it or those depend on.
async fn around(tx: &mut Tx, task: &Task) -> Result<WorkTree> {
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

pub async fn ensure_fits(tx: &mut Tx, new: &Task) -> Result<()> {
    let near = around(tx, new).await?;
    // Only a node that has a parent and waits for something can close a cycle.
    if new.parent_id.is_some() && !new.depends_on.is_empty() { whole(tx).await? } else { near }.ensure_fits(new)
}

pub async fn ensure_ready(tx: &mut Tx, task: &Task) -> Result<()> {
    let Some(waits) = around(tx, task).await?.waits_for(task) else { return Ok(()) };
    Err(Problem::new(Code::WrongState, format!("task {} {waits}", task.id)).hint("that work must be approved first"))
}

pub async fn parts(tx: &mut Tx, node: &Task) -> Result<Vec<Task>> {
    let parts = tx.all(Filter { task: Some(&node.id), status: None }).await?;
    Ok(parts.into_iter().rev().collect())
}

/// Marks as done whatever above `task` has now nothing left to do.
pub async fn roll_up(tx: &mut Tx, task: &Task) -> Result<()> {
    let mut above = task.parent_id.clone().filter(|_| task.status.is_over());
    while let Some(id) = above {
        let parent: Task = tx.get(id.as_str()).await?;
        if parent.status.is_over() || !is_complete(&parts(tx, &parent).await?) {
            break;
        }
        tx.record("task.done", REEVE, None, json!({ "task_id": parent.id })).await?;
        above = parent.parent_id.clone();
        tx.save(&Task { status: TaskStatus::Done, ..parent }).await?;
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
        let (mut below, mut stack) = (Vec::new(), vec![(0, node.clone())]);
        while let Some((depth, next)) = stack.pop() {
            if next.kind != Kind::Task {
                stack.extend(parts(&mut tx, &next).await?.into_iter().rev().map(|part| (depth + 1, part)));
            }
            below.extend((depth > 0).then_some((depth, next)));
        }
        Ok(Surroundings { below, waits_for: around(&mut tx, node).await?.waits_for(node) })
    }
}

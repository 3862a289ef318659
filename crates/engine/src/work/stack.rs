//! What a new pull request starts from: its target branch on the forge, and the open pull requests
//! of the tasks that it comes after. Nothing that only the local repository has gets into it.

use std::collections::{HashSet, VecDeque};

use reeve_core::forge::PullState;
use reeve_core::id::TaskId;
use reeve_core::task::Task;
use reeve_core::text::some_of;
use reeve_core::workspace::Land;
use reeve_forge::Pull;

use super::{ahead, lookup, tree};
use crate::context::config::WorkspaceConfig;
use crate::context::forge::Connection;
use crate::{Context, Result};

/// Whether the task's next diff goes to a pull request. One that is open outlasts the setting.
pub(crate) fn goes_to_pull_request(task: &Task, settings: &WorkspaceConfig) -> bool {
    settings.land == Land::PullRequest || task.open_pull_request().is_some()
}

pub(crate) struct Stack {
    /// The tip of the task's target branch.
    pub target_tip: String,
    /// The branch that the pull request is to be merged into, and the task that has it.
    pub base: String,
    pub stacked_on: Option<TaskId>,
    /// The tip of `base`, merged with any other pull request that the task comes after.
    pub commit: String,
    /// Each branch that could not be merged in, with a clause that says why.
    pub left_out: Vec<(String, String)>,
}

pub(crate) async fn target_branch(forge: &Connection, task: &Task) -> Result<String> {
    match &task.target_branch {
        Some(branch) => Ok(branch.clone()),
        None => forge.default_branch().await,
    }
}

pub(crate) async fn of(cx: &Context, forge: &Connection, task: &Task) -> Result<Stack> {
    let remote = &forge.remote;
    let base = target_branch(forge, task).await?;
    let target_tip = forge.tip_of(&base).await?;
    let mut stack = Stack {
        commit: target_tip.clone(),
        target_tip,
        base,
        stacked_on: None,
        left_out: Vec::new(),
    };
    for (id, branch) in open_branches_below(cx, task).await? {
        let Some(head) = remote.branch_tip(&branch).await? else {
            continue;
        };
        if remote.contains(&stack.commit, &head).await? {
            continue;
        }
        if stack.stacked_on.is_none() || remote.contains(&head, &stack.commit).await? {
            stack = Stack {
                base: branch,
                stacked_on: Some(id),
                commit: head,
                ..stack
            };
            continue;
        }
        let merge = remote.merge(&stack.commit, &head).await?;
        if merge.conflicts.is_empty() {
            let message = format!("Merge branch '{branch}'\n");
            stack.commit = remote
                .commit_on(&merge.tree, &[&stack.commit, &head], &message)
                .await?;
        } else {
            let why = format!(
                "conflicts with {} in {}",
                stack.base,
                some_of(&merge.conflicting_paths())
            );
            stack.left_out.push((branch, why));
        }
    }
    Ok(stack)
}

/// The nearest prerequisites that have an open pull request, with its branch.
async fn open_branches_below(cx: &Context, task: &Task) -> Result<Vec<(TaskId, String)>> {
    let mut tx = cx.read().await?;
    let mut queue = VecDeque::from(ahead::prerequisites(&mut tx, task).await?);
    queue.extend(tree::load(&mut tx, task.built_on.iter().map(|below| &below.task_id)).await?);
    let mut seen = HashSet::new();
    let mut branches = Vec::new();
    while let Some(below) = queue.pop_front() {
        if !seen.insert(below.id.clone()) {
            continue;
        }
        let has_reached_target = below
            .landed
            .as_ref()
            .is_some_and(|landed| Some(&landed.branch) == task.target_branch.as_ref());
        match below.open_pull_request() {
            Some(pull) if below.has_delivered() => {
                branches.push((below.id.clone(), pull.branch.clone()))
            }
            _ if has_reached_target => {}
            _ => queue.extend(ahead::prerequisites(&mut tx, &below).await?),
        }
    }
    Ok(branches)
}

/// Whether `ended` was merged into the branch of a pull request that has itself ended without it. Its
/// change then goes no further.
pub(crate) async fn is_merged_into_dead_end(
    cx: &Context,
    forge: &Connection,
    task: &Task,
    ended: &Pull,
) -> Result<bool> {
    let stacked_on = task
        .open_pull_request()
        .and_then(|pull| pull.stacked_on.as_ref());
    let Some(id) = stacked_on.filter(|_| ended.state == PullState::Merged) else {
        return Ok(false);
    };
    let below = lookup::task(cx, id.as_str()).await?.pull_request;
    let Some(below) = below.filter(|below| below.branch == ended.base) else {
        return Ok(false);
    };
    // The poll may not have come to that one yet.
    let below = forge.api.pull(below.number).await?;
    let landed = match (below.state, below.merge_commit) {
        (PullState::Open, _) => return Ok(false),
        (PullState::Closed, _) => return Ok(true),
        (PullState::Merged, Some(commit)) => commit,
        (PullState::Merged, None) => forge.tip_of(&below.base).await?,
    };
    // After a squash only the content tells.
    let remote = &forge.remote;
    remote.obtain(&landed).await?;
    remote.obtain(&ended.head).await?;
    Ok(remote.merge(&landed, &ended.head).await?.tree != remote.tree_of(&landed).await?)
}

//! Work that has no card, and yet goes no further until a person acts: failed tasks and idle plans.

use std::collections::HashMap;

use reeve_core::id::TaskId;
use reeve_core::money::Usd;
use reeve_core::session::{Session, SessionStatus};
use reeve_core::task::{Action, Kind, Task, TaskStatus};
use reeve_core::text::{count, headline};
use reeve_store::{Filter, PlanCounts, Tx};
use schemars::JsonSchema;
use serde::Serialize;

use super::summaries_of;
use crate::work::tree;
use crate::{Context, Result};

/// The most failed tasks, and the most plans, that are listed.
pub const MAX_LISTED: u32 = 50;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Stalled {
    pub task_id: TaskId,
    pub kind: Kind,
    pub title: String,
    /// `failed`; or for a plan `not_started`, `paused` or `idle`.
    pub state: &'static str,
    pub reason: String,
    /// The move that gets it going.
    pub action: Action,
    /// For a failed task: what all its runs have cost.
    pub cost_usd: Usd,
}

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct StalledWork {
    /// The newest failed tasks that have no card, and then the newest plans in which nothing moves.
    pub stalled: Vec<Stalled>,
    /// How many there are in all.
    pub stalled_count: usize,
}

/// Where an open plan, or an open part of one, stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PlanState {
    Empty,
    NotStarted,
    /// Its tasks are started, and wait for their turn or for other work.
    Queued,
    Running,
    Review,
    /// It waits for a pull request to be merged.
    Submitted,
    Blocked,
    Paused,
    /// Some of it is done, and nothing will run the rest.
    Idle,
}

impl PlanState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::NotStarted => "not_started",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Review => "review",
            Self::Submitted => "submitted",
            Self::Blocked => "blocked",
            Self::Paused => "paused",
            Self::Idle => "idle",
        }
    }

    pub fn is_stalled(self) -> bool {
        matches!(self, Self::NotStarted | Self::Paused | Self::Idle)
    }

    fn of(plan: &PlanCounts, is_in_session: bool) -> Self {
        let has = |status| tasks_in(plan, status) > 0;
        if has(TaskStatus::Running) {
            Self::Running
        } else if plan.has_ready {
            Self::Queued
        } else if has(TaskStatus::Blocked) || has(TaskStatus::Failed) {
            Self::Blocked
        } else if has(TaskStatus::Review) {
            Self::Review
        } else if has(TaskStatus::Paused) {
            Self::Paused
        } else if has(TaskStatus::Submitted) && (!has(TaskStatus::Queued) || plan.has_started) {
            Self::Submitted
        } else if !has(TaskStatus::Queued) {
            Self::Empty
        } else if plan.has_started || is_in_session {
            Self::Queued
        } else if has(TaskStatus::Done) || has(TaskStatus::Submitted) {
            Self::Idle
        } else {
            Self::NotStarted
        }
    }
}

fn tasks_in(plan: &PlanCounts, status: TaskStatus) -> usize {
    plan.tasks.get(&status).copied().unwrap_or(0)
}

/// The state of each of `nodes` that is open and holds other work.
pub async fn plan_states<'a>(
    cx: &Context,
    nodes: impl Iterator<Item = &'a Task>,
) -> Result<HashMap<TaskId, PlanState>> {
    let open = nodes.filter(|node| !node.is_runnable() && !node.status.is_over());
    let ids: Vec<&TaskId> = open.map(|node| &node.id).collect();
    let states = states_of(&mut cx.read().await?, &ids).await?;
    Ok(states
        .into_iter()
        .map(|(id, state, _)| (id, state))
        .collect())
}

/// In the order of `nodes`.
async fn states_of(tx: &mut Tx, nodes: &[&TaskId]) -> Result<Vec<(TaskId, PlanState, PlanCounts)>> {
    if nodes.is_empty() {
        return Ok(Vec::new());
    }
    let sessions: Vec<Session> = tx
        .all(Filter::status(SessionStatus::Running.as_str()))
        .await?;
    let mut plans = tx.overview().plan_counts(nodes).await?;
    let state = |id: &&TaskId| {
        let plan = plans.remove(*id)?;
        let mut scopes = sessions.iter().map(|session| &session.terms.scope);
        let is_in_session = scopes
            .any(|scope| scope.is_empty() || scope.iter().any(|node| plan.nodes.contains(node)));
        Some(((*id).clone(), PlanState::of(&plan, is_in_session), plan))
    };
    Ok(nodes.iter().filter_map(state).collect())
}

/// At most `limit` failed tasks, and as many plans.
pub async fn list(cx: &Context, limit: u32) -> Result<StalledWork> {
    within(&mut cx.read().await?, limit).await
}

pub(super) async fn within(tx: &mut Tx, limit: u32) -> Result<StalledWork> {
    let (failed, failed_count) = tx.overview().failed_tasks(limit).await?;
    let mut stalled = Vec::new();
    for task in summaries_of(tx, &failed).await? {
        stalled.push(Stalled {
            task_id: task.id,
            kind: task.kind,
            title: task.title,
            state: task.status.as_str(),
            reason: headline(&task.standing, 300),
            action: Action::Resume,
            cost_usd: task.cost_usd,
        });
    }

    let open = tx.overview().open_plans().await?;
    let mut plans = states_of(tx, &open.iter().collect::<Vec<_>>()).await?;
    plans.retain(|(_, state, _)| state.is_stalled());
    let stalled_count = failed_count + plans.len();
    plans.truncate(limit as usize);
    let roots = tree::load(tx, plans.iter().map(|(id, ..)| id).collect::<Vec<_>>()).await?;
    for (root, (_, state, plan)) in roots.into_iter().rev().zip(plans) {
        let left = count(
            tasks_in(&plan, TaskStatus::Queued) + tasks_in(&plan, TaskStatus::Paused),
            "task",
        );
        let reason = match state {
            PlanState::Paused => format!("it is paused, with {left} to go"),
            PlanState::Idle => format!("nothing is running it, with {left} to go"),
            _ => format!("it has not been started, and has {left}"),
        };
        stalled.push(Stalled {
            task_id: root.id,
            kind: root.kind,
            title: root.title,
            state: state.as_str(),
            reason,
            action: Action::Start,
            cost_usd: Usd::ZERO,
        });
    }
    Ok(StalledWork {
        stalled,
        stalled_count,
    })
}

impl Stalled {
    pub(super) fn describe(&self) -> String {
        let Self {
            task_id,
            kind,
            title,
            reason,
            ..
        } = self;
        let failed = if self.action == Action::Resume {
            " failed"
        } else {
            ""
        };
        format!("{title} ({kind} {task_id}){failed}: {reason}")
    }
}

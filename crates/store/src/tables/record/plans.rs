//! What tells whether work moves, read from the running totals and the queue.

use std::collections::{BTreeMap, HashMap};

use reeve_core::id::TaskId;
use reeve_core::task::{Task, TaskStatus};

use super::overview::IS_WORK;
use crate::tables::Overview;
use crate::{Result, from_name};

/// How many started tasks are looked at to learn which plans they are in.
const MAX_STARTED: u32 = 1000;

/// Selects the failed tasks that no pending decision is about.
const FAILED: &str = "FROM tasks task WHERE workspace_id = $1 AND status = 'failed' AND NOT EXISTS (
    SELECT 1 FROM decisions card WHERE card.workspace_id = $1 AND card.status = 'pending' AND card.task_id = task.id
        AND card.body ->> 'kind' = 'blocker')";

/// What lies at any depth below one node.
#[derive(Debug, Default)]
pub struct PlanCounts {
    /// The node, and the nodes below it.
    pub nodes: Vec<TaskId>,
    pub tasks: BTreeMap<TaskStatus, usize>,
    /// Whether a queued task is started. That is assumed while the workspace has too many to look at.
    pub has_started: bool,
    /// Whether a started task is ready to run.
    pub has_ready: bool,
}

impl Overview<'_> {
    /// The ids of the open roots of the work tree that have their plan, newest first.
    pub async fn open_plans(&mut self) -> Result<Vec<TaskId>> {
        let query = self.tx.query(
            "SELECT id FROM tasks WHERE workspace_id = $1 AND task_id IS NULL AND body ->> 'kind' <> 'task'
             AND status NOT IN ('done', 'cancelled') AND COALESCE(body ->> 'next', 'work') <> 'planning' ORDER BY seq DESC",
        );
        query
            .column(&mut self.tx.sql)
            .await?
            .into_iter()
            .map(from_name)
            .collect()
    }

    pub async fn plan_counts(&mut self, roots: &[&TaskId]) -> Result<HashMap<TaskId, PlanCounts>> {
        let sql = r#"WITH RECURSIVE nodes (root, id) AS (
                SELECT task.id, task.id FROM json_each($2) wanted CROSS JOIN tasks task
                WHERE task.workspace_id = $1 AND task.id = wanted.value
                UNION ALL
                SELECT nodes.root, part.id FROM nodes CROSS JOIN tasks part
                WHERE part.workspace_id = $1 AND part.task_id = nodes.id AND part.body ->> 'kind' <> 'task'
            )
            SELECT root, id, name, amount FROM nodes LEFT JOIN totals ON workspace_id = $1 AND node_id = id"#;
        let rows: Vec<(String, String, Option<String>, Option<i64>)> =
            self.tx.tree().rows_for(roots, sql).await?;
        if rows.is_empty() {
            return Ok(HashMap::new());
        }
        let started = self.parents_of_started().await?;
        let is_cut = started.len() == MAX_STARTED as usize;
        // Those that are ready come first, so they win here.
        let is_ready_below: HashMap<_, _> = started.into_iter().rev().collect();

        let mut plans = HashMap::<TaskId, PlanCounts>::new();
        for (root, node, name, amount) in rows {
            let plan = plans.entry(from_name(root)?).or_default();
            let is_ready = is_ready_below.get(&node);
            plan.has_started |= is_cut || is_ready.is_some();
            plan.has_ready |= is_ready == Some(&1);
            plan.nodes.push(from_name(node)?);
            // The other names are those of costs.
            if let Some(status) = name.and_then(|name| name.parse().ok()) {
                *plan.tasks.entry(status).or_default() += amount.unwrap_or(0) as usize;
            }
        }
        Ok(plans)
    }

    /// For the first started tasks in the queue: the parent, and 1 if the task is ready.
    async fn parents_of_started(&mut self) -> Result<Vec<(String, i64)>> {
        let query = self.tx.query(
            "SELECT COALESCE(task.task_id, ''), entry.is_ready FROM (
                 SELECT task_id, is_ready FROM queue WHERE workspace_id = $1 AND started = 1 ORDER BY is_ready DESC LIMIT $2
             ) entry CROSS JOIN tasks task WHERE task.workspace_id = $1 AND task.id = entry.task_id ORDER BY 2 DESC",
        );
        query.bind(MAX_STARTED).rows(&mut self.tx.sql).await
    }

    /// The newest failed tasks that have no card, and how many there are.
    pub async fn failed_tasks(&mut self, limit: u32) -> Result<(Vec<Task>, usize)> {
        let count = self
            .tx
            .query(format!("SELECT COUNT(*) {FAILED} AND {IS_WORK}"));
        let count: i64 = count.value(&mut self.tx.sql).await?;
        let newest = self.tx.query(format!(
            "SELECT body {FAILED} AND {IS_WORK} ORDER BY seq DESC LIMIT $2"
        ));
        Ok((self.tx.parsed(newest.bind(limit)).await?, count as usize))
    }
}

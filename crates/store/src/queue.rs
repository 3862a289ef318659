//! Which tasks are ready, and what waits for what.

use std::collections::BTreeMap;

use reeve_core::id::TaskId;
use reeve_core::task::{Priority, Task, TaskStatus};

use crate::{Result, Tx, from_name};

/// Which of the ready tasks may be taken.
#[derive(Debug, Clone, Copy, Default)]
pub struct Ready<'a> {
    /// Only those at or below these nodes, unless there are none.
    pub scope: &'a [TaskId],
    pub only_started: bool,
    pub except: &'a [&'a TaskId],
}

/// 0 is the most urgent.
pub fn urgency(task: &Task) -> i64 {
    Priority::Urgent as i64 - task.priority as i64
}

// To SQLite, `CROSS JOIN` also says which table to read first.
impl Tx {
    /// Keeps the queue in step with a task that has just been stored.
    pub(crate) async fn requeue(&mut self, task: &Task) -> Result<()> {
        let query = if task.status == TaskStatus::Queued && task.is_runnable() {
            let query = self.query(
                "INSERT INTO queue (workspace_id, task_id, urgency, seq, started)
                 SELECT workspace_id, id, $3, seq, $4 FROM tasks WHERE workspace_id = $1 AND id = $2
                 ON CONFLICT (workspace_id, task_id) DO UPDATE SET urgency = $3, started = $4",
            );
            query.bind(task.id.as_str()).bind(urgency(task)).bind(i64::from(task.started))
        } else {
            self.query("DELETE FROM queue WHERE workspace_id = $1 AND task_id = $2").bind(task.id.as_str())
        };
        self.execute(query).await
    }

    pub async fn save_wait(&mut self, task: &TaskId, first: &TaskId) -> Result<()> {
        let sql = "INSERT INTO waits (workspace_id, task_id, first_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.execute(self.query(sql).bind(task.as_str()).bind(first.as_str())).await
    }

    /// Whether any open task waits for `node`.
    pub async fn is_awaited(&mut self, node: &TaskId) -> Result<bool> {
        let query = self.query(
            "SELECT id FROM waits CROSS JOIN tasks WHERE tasks.workspace_id = waits.workspace_id AND id = waits.task_id
             AND waits.workspace_id = $1 AND first_id = $2 AND status NOT IN ('done', 'cancelled') LIMIT 1",
        );
        Ok(!query.bind(node.as_str()).column::<String>(&mut self.sql).await?.is_empty())
    }

    /// Of the queued tasks that wait for nothing, the most urgent, and of those the oldest.
    pub async fn first_ready(&mut self, which: Ready<'_>) -> Result<Option<Task>> {
        let mut query = self.query("SELECT task.body FROM queue CROSS JOIN tasks task");
        if !which.scope.is_empty() {
            // The tree has four levels.
            query.push(
                " LEFT JOIN tasks parent ON parent.workspace_id = task.workspace_id AND parent.id = task.task_id
                  LEFT JOIN tasks above ON above.workspace_id = task.workspace_id AND above.id = parent.task_id",
            );
        }
        query.push(
            " WHERE task.workspace_id = queue.workspace_id AND task.id = queue.task_id
              AND task.status = 'queued' AND queue.workspace_id = $1",
        );
        if which.only_started {
            query.push(" AND queue.started = 1");
        }
        if !which.except.is_empty() {
            query.push(" AND queue.task_id NOT IN (SELECT value FROM json_each(");
            query.push_bind(serde_json::to_string(which.except)?).push("))");
        }
        for (place, node) in which.scope.iter().enumerate() {
            query.push(if place == 0 { " AND (" } else { " OR " }).push_bind(node.as_str());
            query.push(" IN (task.id, task.task_id, parent.task_id, above.task_id)");
            query.push(if place + 1 == which.scope.len() { ")" } else { "" });
        }
        query.push(
            " AND NOT EXISTS (
                SELECT 1 FROM waits CROSS JOIN tasks awaited
                WHERE awaited.workspace_id = waits.workspace_id AND awaited.id = waits.first_id
                AND waits.workspace_id = queue.workspace_id AND waits.task_id = queue.task_id AND awaited.status <> 'done'
              ) ORDER BY queue.urgency, queue.seq LIMIT 1",
        );
        Ok(self.parsed(query).await?.pop())
    }

    /// The open tasks that carry a level of autonomy of their own.
    pub async fn tasks_with_a_level(&mut self) -> Result<Vec<Task>> {
        let query = self.query(
            "SELECT body FROM tasks WHERE workspace_id = $1 AND status NOT IN ('done', 'cancelled')
             AND body -> 'options' ->> 'autonomy' IS NOT NULL",
        );
        self.parsed(query).await
    }

    /// How many tasks have each status: those directly below `parent`, or all.
    pub async fn statuses(&mut self, parent: Option<&TaskId>) -> Result<BTreeMap<TaskStatus, usize>> {
        let mut query = self.query("SELECT status, COUNT(*) FROM tasks WHERE workspace_id = $1");
        if let Some(parent) = parent {
            query.push(" AND task_id = ").push_bind(parent.as_str());
        }
        query.push(" GROUP BY status");
        let rows: Vec<(String, i64)> = query.rows(&mut self.sql).await?;
        rows.into_iter().map(|(status, count)| Ok((from_name(status)?, count as usize))).collect()
    }
}

//! Which tasks are ready, and what waits for what.

mod sessions;

use std::collections::BTreeMap;

use reeve_core::id::TaskId;
use reeve_core::task::{Priority, RunShape, Stop, Task, TaskStatus};

pub use self::sessions::Skipped;
use crate::tables::Queue;
use crate::{Query, Result, from_name};

/// Which of the ready tasks to read.
#[derive(Debug, Clone, Copy)]
pub struct Ready<'a> {
    /// Only tasks at or below these nodes. Empty means the whole workspace.
    pub scope: &'a [TaskId],
    pub only_started: bool,
    /// Also the tasks that may wait only for reviews. The caller must check those that wait for a node.
    pub ahead: bool,
    /// Leave out tasks of these shapes.
    pub without: &'a [RunShape],
    /// Only tasks after this [`QueueEntry::position`].
    pub after: Option<(i64, i64)>,
    pub limit: u32,
}

#[derive(Debug, Clone)]
pub struct QueueEntry {
    pub task_id: TaskId,
    /// The task's urgency, and its sequence number in order of creation.
    pub position: (i64, i64),
    pub shape: RunShape,
}

/// Defines `scope` as the nodes in the JSON array `$2` and all their descendants.
const WITH_SCOPE: &str = "WITH RECURSIVE scope (id) AS (
    SELECT node.id FROM json_each($2) given CROSS JOIN tasks node WHERE node.workspace_id = $1 AND node.id = given.value
    UNION SELECT part.id FROM scope CROSS JOIN tasks part WHERE part.workspace_id = $1 AND part.task_id = scope.id
)";

/// An SQL expression that is 1 if the task named by `id_column` waits only for tasks that are done or submitted.
// In SQLite, `CROSS JOIN` also fixes which table is read first.
fn is_ready(id_column: &str) -> String {
    format!(
        "CASE WHEN EXISTS (
           SELECT 1 FROM waits CROSS JOIN tasks awaited WHERE waits.workspace_id = $1 AND waits.task_id = {id_column}
           AND awaited.workspace_id = $1 AND awaited.id = waits.first_id AND awaited.status NOT IN ('done', 'submitted')
         ) THEN 0 ELSE 1 END"
    )
}

/// 0 is the most urgent.
pub fn urgency(task: &Task) -> i64 {
    Priority::Urgent as i64 - task.priority as i64
}

/// The task's urgency, whether it runs without a session, and its shape. `None` if the task does
/// not belong in the queue.
pub fn queue_entry(task: &Task) -> Option<(i64, bool, RunShape)> {
    // A task that a server's stop has paused keeps its entry, which tells the next server that the
    // workspace has work to resume.
    let awaits_server = task.paused_by_stop == Some(Stop::Server);
    let is_queued = task.status == TaskStatus::Queued && task.is_runnable();
    if !awaits_server && !is_queued {
        return None;
    }
    let started = task.started || awaits_server;
    Some((urgency(task), started, RunShape::of(task)))
}

fn push_has_shape(query: &mut Query, shapes: &[RunShape]) -> Result<()> {
    query
        .push("queue.shape IN (SELECT value FROM json_each(")
        .push_bind(serde_json::to_string(shapes)?)
        .push("))");
    Ok(())
}

impl Queue<'_> {
    /// Keeps the queue in step with tasks that have just been stored.
    pub(crate) async fn requeue(&mut self, tasks: &[Task]) -> Result<()> {
        let all: Vec<&TaskId> = tasks.iter().map(|task| &task.id).collect();
        let sql = "DELETE FROM queue WHERE workspace_id = $1 AND task_id IN (SELECT value FROM json_each($2))";
        self.tx
            .execute(self.tx.query(sql).bind(serde_json::to_string(&all)?))
            .await?;

        let mut ids_by_entry = BTreeMap::<(i64, bool, RunShape), Vec<&TaskId>>::new();
        for task in tasks {
            if let Some(entry) = queue_entry(task) {
                ids_by_entry.entry(entry).or_default().push(&task.id);
            }
        }
        for ((urgency, started, shape), ids) in ids_by_entry {
            let query = self.tx.query(format!(
                "INSERT INTO queue (workspace_id, task_id, urgency, seq, started, shape, is_ready)
                 SELECT task.workspace_id, task.id, $3, task.seq, $4, $5, {}
                 FROM json_each($2) wanted CROSS JOIN tasks task WHERE task.workspace_id = $1 AND task.id = wanted.value",
                is_ready("task.id")
            ));
            let query = query
                .bind(serde_json::to_string(&ids)?)
                .bind(urgency)
                .bind(i64::from(started));
            self.tx.execute(query.bind(shape.as_str())).await?;
        }
        Ok(())
    }

    /// Recomputes whether these tasks are ready.
    pub(crate) async fn refresh_ready(&mut self, tasks: &[&TaskId]) -> Result<()> {
        self.refresh_selected("SELECT value FROM json_each($2)", tasks)
            .await
    }

    /// Recomputes whether the tasks that wait for any of `prerequisites` are ready.
    pub(crate) async fn refresh_dependents(&mut self, prerequisites: &[&TaskId]) -> Result<()> {
        let dependents = "SELECT waits.task_id FROM json_each($2) wanted CROSS JOIN waits
                          WHERE waits.workspace_id = $1 AND waits.first_id = wanted.value";
        self.refresh_selected(dependents, prerequisites).await
    }

    /// Recomputes readiness for the tasks that the query `select` returns, with `ids` as its `$2`.
    async fn refresh_selected(&mut self, select: &str, ids: &[&TaskId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "UPDATE queue SET is_ready = 1 - is_ready WHERE workspace_id = $1 AND task_id IN ({select}) AND is_ready <> {}",
            is_ready("queue.task_id")
        );
        self.tx
            .execute(self.tx.query(sql).bind(serde_json::to_string(ids)?))
            .await
    }

    /// Whether any open task waits for `node`.
    pub async fn is_awaited(&mut self, node: &TaskId) -> Result<bool> {
        let query = self.tx.query(
            "SELECT id FROM waits CROSS JOIN tasks WHERE tasks.workspace_id = waits.workspace_id AND id = waits.task_id
             AND waits.workspace_id = $1 AND first_id = $2 AND status NOT IN ('done', 'cancelled') LIMIT 1",
        );
        let waiting: Vec<String> = query.bind(node.as_str()).column(&mut self.tx.sql).await?;
        Ok(!waiting.is_empty())
    }

    /// Selects `columns` of the rows of `table` whose `id_column` names a task within `scope`. An
    /// empty scope is the whole workspace.
    fn select_within(
        &self,
        columns: &str,
        table: &str,
        id_column: &str,
        scope: &[TaskId],
    ) -> Result<Query> {
        if scope.is_empty() {
            return Ok(self.tx.query(format!(
                "SELECT {columns} FROM {table} WHERE {table}.workspace_id = $1"
            )));
        }
        let sql = format!(
            "{WITH_SCOPE} SELECT {columns} FROM scope CROSS JOIN {table}
             WHERE {table}.workspace_id = $1 AND {table}.{id_column} = scope.id"
        );
        Ok(self.tx.query(sql).bind(serde_json::to_string(scope)?))
    }

    /// The ready entries, most urgent first, and oldest first within one urgency.
    pub async fn ready_entries(&mut self, filter: Ready<'_>) -> Result<Vec<QueueEntry>> {
        let columns = "queue.task_id, queue.urgency, queue.seq, queue.shape";
        let mut query = self.select_within(columns, "queue", "task_id", filter.scope)?;
        if filter.ahead {
            query.push(
                " AND NOT EXISTS (
                   SELECT 1 FROM waits CROSS JOIN tasks awaited WHERE waits.workspace_id = $1
                   AND waits.task_id = queue.task_id AND awaited.workspace_id = $1 AND awaited.id = waits.first_id
                   AND awaited.status NOT IN ('done', 'submitted', 'review') AND awaited.body ->> 'kind' = 'task'
                 ) AND NOT ",
            );
        } else {
            query.push(" AND queue.is_ready = 1 AND NOT ");
        }
        push_has_shape(&mut query, filter.without)?;
        if filter.only_started {
            query.push(" AND queue.started = 1");
        }
        if let Some((urgency, seq)) = filter.after {
            query
                .push(" AND (queue.urgency, queue.seq) > (")
                .push_bind(urgency)
                .push(", ")
                .push_bind(seq)
                .push(")");
        }
        query
            .push(" ORDER BY queue.urgency, queue.seq LIMIT ")
            .push_bind(filter.limit);
        let rows: Vec<(String, i64, i64, String)> = query.rows(&mut self.tx.sql).await?;
        let entry = |(id, urgency, seq, shape)| {
            Ok(QueueEntry {
                task_id: from_name(id)?,
                position: (urgency, seq),
                shape: from_name(shape)?,
            })
        };
        rows.into_iter().map(entry).collect()
    }

    /// The tasks among `ids` that are still queued, in the order of `ids`.
    pub async fn queued_tasks(&mut self, ids: &[&TaskId]) -> Result<Vec<Task>> {
        let query = self.tx.query(
            "SELECT body FROM json_each($2) wanted CROSS JOIN tasks
             WHERE tasks.workspace_id = $1 AND tasks.id = wanted.value",
        );
        let mut tasks: Vec<Task> = self
            .tx
            .parsed(query.bind(serde_json::to_string(ids)?))
            .await?;
        tasks.retain(|task| task.status == TaskStatus::Queued);
        tasks.sort_by_cached_key(|task| ids.iter().position(|id| **id == task.id));
        Ok(tasks)
    }

    /// Whether a started task at or below `node` has one of these statuses.
    pub async fn has_started_task(
        &mut self,
        node: &TaskId,
        statuses: &[TaskStatus],
    ) -> Result<bool> {
        let mut query =
            self.select_within("tasks.id", "tasks", "id", std::slice::from_ref(node))?;
        query
            .push(" AND tasks.status IN (SELECT value FROM json_each(")
            .push_bind(serde_json::to_string(statuses)?);
        // SQLite reads JSON's `true` as 1.
        query.push(")) AND CAST(tasks.body ->> 'started' AS TEXT) IN ('1', 'true') LIMIT 1");
        Ok(!query.column::<String>(&mut self.tx.sql).await?.is_empty())
    }

    /// The tasks within `scope` that the stop of a session or a server has paused, oldest first.
    pub async fn tasks_paused_by_a_stop(&mut self, scope: &[TaskId]) -> Result<Vec<Task>> {
        let mut query = self.select_within("tasks.body", "tasks", "id", scope)?;
        query.push(" AND tasks.status = 'paused' AND tasks.body ->> 'paused_by_stop' IS NOT NULL ORDER BY tasks.seq");
        self.tx.parsed(query).await
    }

    /// The open tasks that have their own autonomy level.
    pub async fn tasks_with_a_level(&mut self) -> Result<Vec<Task>> {
        let query = self.tx.query(
            "SELECT body FROM tasks WHERE workspace_id = $1 AND status NOT IN ('done', 'cancelled')
             AND body -> 'options' ->> 'autonomy' IS NOT NULL",
        );
        self.tx.parsed(query).await
    }

    /// How many tasks have each status: those directly below `parent`, or all.
    pub async fn statuses(
        &mut self,
        parent: Option<&TaskId>,
    ) -> Result<BTreeMap<TaskStatus, usize>> {
        let mut query = self
            .tx
            .query("SELECT status, COUNT(*) FROM tasks WHERE workspace_id = $1");
        if let Some(parent) = parent {
            query.push(" AND task_id = ").push_bind(parent.as_str());
        }
        query.push(" GROUP BY status");
        let rows: Vec<(String, i64)> = query.rows(&mut self.tx.sql).await?;
        rows.into_iter()
            .map(|(status, count)| Ok((from_name(status)?, count as usize)))
            .collect()
    }
}

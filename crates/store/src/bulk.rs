//! Adds many tasks at once, with a few statements for each thousand in place of several for each task.

use reeve_core::audit::Head;
use reeve_core::task::{Priority, Task};
use serde_json::Value;
use sqlx::QueryBuilder;

use crate::{Result, Tx};

impl Tx {
    /// At most a few thousand queued tasks that stand alone, each with the data of its `task.created`.
    pub async fn add_queued(&mut self, tasks: &[(Value, Task)], actor: &str) -> Result<()> {
        let (mut head, mut rows) = (self.head().await?, Vec::new());
        for (data, task) in tasks {
            let (next, event): (Head, _) = self.next_link(&head, "task.created", actor, None, data.clone())?;
            rows.push((task, serde_json::to_string(task)?, event, next.clone()));
            head = next;
        }
        let workspace = self.workspace.as_str();
        let into = |table: &str| QueryBuilder::new(format!("INSERT INTO {table} "));
        let mut events = into("events (workspace_id, seq, body, hash, kind)");
        events.push_values(&rows, |mut row, (_, _, event, link)| {
            row.push_bind(workspace).push_bind(link.seq).push_bind(event).push_bind(&link.hash).push("'task.created'");
        });
        let mut records = into("tasks (workspace_id, id, seq, body, status)");
        records.push_values(&rows, |mut row, (task, body, _, link)| {
            row.push_bind(workspace).push_bind(task.id.as_str()).push_bind(link.seq).push_bind(body).push("'queued'");
        });
        let mut queue = into("queue (workspace_id, task_id, seq, urgency, started)");
        queue.push_values(&rows, |mut row, (task, _, _, link)| {
            let urgency = Priority::Urgent as i64 - task.priority as i64;
            row.push_bind(workspace).push_bind(task.id.as_str()).push_bind(link.seq).push_bind(urgency).push("0");
        });
        let mut memory = into("memory (workspace_id, id, task_id, title, text, kind)");
        memory.push_values(&rows, |mut row, (Task { id, title, description, .. }, ..)| {
            row.push_bind(workspace).push_bind(id.as_str()).push_bind(id.as_str());
            row.push_bind(title).push_bind(description).push("'task'");
        });
        for mut query in [events, records, queue, memory] {
            query.build().execute(&mut *self.sql).await?;
        }
        self.move_head(head).await
    }
}

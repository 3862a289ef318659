//! Writes many tasks or events at once, with a few statements for each batch in place of several
//! for each task.

use std::collections::HashMap;

use reeve_core::actor::Actor;
use reeve_core::audit::event::{EventData, TaskCreated};
use reeve_core::id::TaskId;
use reeve_core::task::{Task, TaskStatus};

use crate::db::sql::{Sql, Value};
use crate::tables::queue::queue_entry;
use crate::{Result, Tx};

/// How many rows one statement writes.
const BATCH: usize = 1000;
const TASK_COLUMNS: &str = "tasks (workspace_id, id, seq, task_id, status, body)";

impl Tx {
    /// Adds new queued tasks and nodes, each with its `task.created` event.
    pub async fn add_queued(&mut self, tasks: &[Task], actor: &Actor) -> Result<()> {
        self.size_cache_for(tasks.len())?;
        for batch in tasks.chunks(BATCH) {
            let first_seq = self.head().await?.seq + 1;
            self.record_all(actor, batch.iter().map(TaskCreated::of).collect())
                .await?;
            let mut records = Vec::new();
            let mut queue = Vec::new();
            let mut memory = Vec::new();
            for (task, seq) in batch.iter().zip(first_seq..) {
                let workspace = || self.workspace.as_str().into();
                let id = || task.id.as_str().into();
                records.push(self.task_row(task, seq)?);
                if let Some((urgency, started, shape)) = queue_entry(task) {
                    let started = i64::from(started).into();
                    queue.push(vec![
                        workspace(),
                        id(),
                        seq.into(),
                        urgency.into(),
                        started,
                        shape.as_str().into(),
                    ]);
                }
                let title = Value::from(&task.title);
                let text = Value::from(&task.description);
                memory.push(vec![workspace(), id(), id(), title, text, "task".into()]);
            }
            self.sql.insert(TASK_COLUMNS, records, "").await?;
            self.sql
                .insert(
                    "queue (workspace_id, task_id, seq, urgency, started, shape)",
                    queue,
                    "",
                )
                .await?;
            self.tree().count_changes(batch, &HashMap::new()).await?;
            self.sql
                .insert(
                    "memory (workspace_id, id, task_id, title, text, kind)",
                    memory,
                    "",
                )
                .await?;
        }
        Ok(())
    }

    /// Notes that the first of each pair waits for the second.
    pub async fn add_waits(&mut self, waits: &[(&TaskId, &TaskId)]) -> Result<()> {
        for batch in waits.chunks(BATCH) {
            let row = |(task, first): &(&TaskId, &TaskId)| {
                vec![
                    self.workspace.as_str().into(),
                    task.as_str().into(),
                    first.as_str().into(),
                ]
            };
            let rows = batch.iter().map(row).collect();
            self.sql
                .insert(
                    "waits (workspace_id, task_id, first_id)",
                    rows,
                    "ON CONFLICT DO NOTHING",
                )
                .await?;
            self.queue()
                .refresh_ready(&batch.iter().map(|(task, _)| *task).collect::<Vec<_>>())
                .await?;
        }
        Ok(())
    }

    /// Appends events that belong to no run.
    pub async fn record_all(&mut self, actor: &Actor, events: Vec<impl EventData>) -> Result<()> {
        let mut events = events.into_iter().peekable();
        while events.peek().is_some() {
            let mut head = self.head().await?;
            let mut rows = Vec::new();
            for data in events.by_ref().take(BATCH) {
                let kind = data.kind().as_str();
                let (next, body) = self.next_link(&head, actor, None, data)?;
                head = next;
                let workspace = self.workspace.as_str().into();
                rows.push(vec![
                    workspace,
                    head.seq.into(),
                    body.into(),
                    (&head.hash).into(),
                    kind.into(),
                ]);
            }
            self.sql
                .insert("events (workspace_id, seq, body, hash, kind)", rows, "")
                .await?;
            self.move_head(head).await?;
        }
        Ok(())
    }

    /// Stores changes to tasks that are stored already. No task may be given twice.
    pub async fn update_tasks(&mut self, tasks: &[Task]) -> Result<()> {
        self.size_cache_for(tasks.len())?;
        for batch in tasks.chunks(BATCH) {
            let before = self.tree().stored_statuses(batch).await?;
            // Every row conflicts with a stored one, which keeps its `seq`, so the 0 is never
            // stored.
            let rows = batch
                .iter()
                .map(|task| self.task_row(task, 0))
                .collect::<Result<_>>()?;
            let update = "ON CONFLICT (workspace_id, id) DO UPDATE SET status = excluded.status, body = excluded.body";
            self.sql.insert(TASK_COLUMNS, rows, update).await?;
            self.follow_changes(batch, &before).await?;
            self.has_changed = true;
        }
        Ok(())
    }

    /// Keeps the queue and the totals in step with tasks that have just been stored. `before` has
    /// the earlier status of each that is not new.
    pub(crate) async fn follow_changes(
        &mut self,
        tasks: &[Task],
        before: &HashMap<TaskId, TaskStatus>,
    ) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        self.queue().requeue(tasks).await?;
        let freed = |task: &Task| {
            before
                .get(&task.id)
                .is_some_and(|status| status.frees_dependents())
        };
        let ended_or_reopened = tasks
            .iter()
            .filter(|task| task.status.frees_dependents() != freed(task));
        self.queue()
            .refresh_dependents(&ended_or_reopened.map(|task| &task.id).collect::<Vec<_>>())
            .await?;
        let ended = tasks
            .iter()
            .filter(|task| task.status.is_over() && task.run_id.is_some());
        self.forget_conversations(&ended.map(|task| &task.id).collect::<Vec<_>>())
            .await?;
        self.tree().count_changes(tasks, before).await
    }

    fn size_cache_for(&mut self, rows: usize) -> Result<()> {
        match &mut self.sql {
            Sql::Sqlite(connection) if rows > BATCH => connection.enlarge_cache(),
            _ => Ok(()),
        }
    }

    fn task_row(&self, task: &Task, seq: i64) -> Result<Vec<Value>> {
        Ok(vec![
            self.workspace.as_str().into(),
            task.id.as_str().into(),
            seq.into(),
            task.parent_id.as_ref().map(TaskId::as_str).into(),
            task.status.as_str().into(),
            serde_json::to_string(task)?.into(),
        ])
    }
}

//! Adds many tasks at once, with a few statements for each thousand in place of several for each task.

use reeve_core::task::Task;

use crate::queue::urgency;
use crate::sql::Value;
use crate::{Result, Tx};

impl Tx {
    /// At most a few thousand queued tasks that stand alone, with `created` to give the data of each `task.created`.
    pub async fn add_queued(
        &mut self,
        tasks: &[Task],
        created: fn(&Task) -> serde_json::Value,
        actor: &str,
    ) -> Result<()> {
        let mut head = self.head().await?;
        let [mut events, mut records, mut queue, mut memory]: [Vec<Vec<Value>>; 4] = Default::default();
        for task in tasks {
            let (next, event) = self.next_link(&head, "task.created", actor, None, created(task))?;
            head = next;
            let (workspace, id, seq) =
                (|| self.workspace.as_str().into(), || task.id.as_str().into(), || head.seq.into());
            events.push(vec![workspace(), seq(), event.into(), (&head.hash).into(), "task.created".into()]);
            records.push(vec![workspace(), id(), seq(), serde_json::to_string(task)?.into(), "queued".into()]);
            queue.push(vec![workspace(), id(), seq(), urgency(task).into(), i64::from(task.started).into()]);
            memory.push(vec![workspace(), id(), id(), (&task.title).into(), (&task.description).into(), "task".into()]);
        }
        self.sql.insert("events (workspace_id, seq, body, hash, kind)", events, "").await?;
        self.sql.insert("tasks (workspace_id, id, seq, body, status)", records, "").await?;
        self.sql.insert("queue (workspace_id, task_id, seq, urgency, started)", queue, "").await?;
        self.sql.insert("memory (workspace_id, id, task_id, title, text, kind)", memory, "").await?;
        self.move_head(head).await
    }
}

//! The content of the files that came with a task.

use reeve_core::id::TaskId;
use reeve_core::task::Task;

use crate::{Result, Tx};

impl Tx {
    pub async fn save_attachments(&mut self, task: &Task) -> Result<()> {
        for one in &task.attachments {
            let query = self.query("INSERT INTO attachments (workspace_id, task_id, name, content) VALUES ($1, $2, $3, $4)");
            self.execute(
                query
                    .bind(task.id.as_str())
                    .bind(&one.name)
                    .bind(&*one.content),
            )
            .await?;
        }
        Ok(())
    }

    /// `None` once the task is pruned.
    pub async fn attachment(&mut self, task: &TaskId, name: &str) -> Result<Option<Vec<u8>>> {
        let query = self.query("SELECT content FROM attachments WHERE workspace_id = $1 AND task_id = $2 AND name = $3");
        Ok(query
            .bind(task.as_str())
            .bind(name)
            .column(&mut self.sql)
            .await?
            .pop())
    }

    pub async fn remove_attachments(&mut self, task: &TaskId) -> Result<()> {
        let query = self.query("DELETE FROM attachments WHERE workspace_id = $1 AND task_id = $2");
        self.execute(query.bind(task.as_str())).await
    }
}

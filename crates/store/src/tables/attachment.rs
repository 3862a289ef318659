//! The content of the files that came with a task.

use reeve_core::id::TaskId;
use reeve_core::task::Task;

use super::Attachments;
use crate::Result;

impl Attachments<'_> {
    pub async fn save(&mut self, task: &Task) -> Result<()> {
        for one in &task.attachments {
            let query = self.tx.query("INSERT INTO attachments (workspace_id, task_id, name, content) VALUES ($1, $2, $3, $4)");
            self.tx
                .execute(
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
    pub async fn content(&mut self, task: &TaskId, name: &str) -> Result<Option<Vec<u8>>> {
        let query = self.tx.query("SELECT content FROM attachments WHERE workspace_id = $1 AND task_id = $2 AND name = $3");
        Ok(query
            .bind(task.as_str())
            .bind(name)
            .column(&mut self.tx.sql)
            .await?
            .pop())
    }

    pub async fn remove(&mut self, task: &TaskId) -> Result<()> {
        let query = self
            .tx
            .query("DELETE FROM attachments WHERE workspace_id = $1 AND task_id = $2");
        self.tx.execute(query.bind(task.as_str())).await
    }
}

//! The conversation of each open task's agent.

use reeve_core::id::TaskId;

use crate::{Result, Tx};

impl Tx {
    /// The description and the transcript that were saved last.
    pub async fn conversation(&mut self, task: &TaskId) -> Result<Option<(String, String)>> {
        let query = self.query(
            "SELECT body, transcript FROM conversations WHERE workspace_id = $1 AND task_id = $2",
        );
        Ok(query.bind(task.as_str()).rows(&mut self.sql).await?.pop())
    }

    pub async fn save_conversation(
        &mut self,
        task: &TaskId,
        body: &str,
        transcript: &str,
    ) -> Result<()> {
        let query = self.query(
            "INSERT INTO conversations (workspace_id, task_id, body, transcript) VALUES ($1, $2, $3, $4)
             ON CONFLICT (workspace_id, task_id) DO UPDATE SET body = $3, transcript = $4",
        );
        self.execute(query.bind(task.as_str()).bind(body).bind(transcript))
            .await
    }

    pub async fn forget_conversations(&mut self, tasks: &[&TaskId]) -> Result<()> {
        if tasks.is_empty() {
            return Ok(());
        }
        let query = self.query(
            "DELETE FROM conversations WHERE workspace_id = $1 AND task_id IN (SELECT value FROM json_each($2))",
        );
        self.execute(query.bind(serde_json::to_string(tasks)?))
            .await
    }
}

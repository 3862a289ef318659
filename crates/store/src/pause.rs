//! The providers that get no new work for now.

use reeve_core::provider::{Pause, Provider};
use reeve_core::task::Task;

use crate::{Result, Tx, parse_all};

impl Tx {
    pub async fn pauses(&mut self) -> Result<Vec<Pause>> {
        parse_all(sqlx::query_scalar("SELECT body FROM pauses ORDER BY provider").fetch_all(&mut *self.sql).await?)
    }

    pub async fn save_pause(&mut self, pause: &Pause) -> Result<()> {
        let query = sqlx::query("INSERT INTO pauses VALUES ($1, $2) ON CONFLICT (provider) DO UPDATE SET body = $2");
        query.bind(pause.provider.as_str()).bind(serde_json::to_string(pause)?).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// The tasks that are blocked because this provider's login no longer works.
    pub async fn awaiting_login(&mut self, provider: Provider) -> Result<Vec<Task>> {
        let query = sqlx::query_scalar(
            "SELECT tasks.body FROM tasks
             CROSS JOIN receipts ON receipts.workspace_id = tasks.workspace_id AND receipts.id = tasks.body ->> 'run_id'
             WHERE tasks.workspace_id = $1 AND tasks.status = 'blocked' AND receipts.body ->> 'task_status' = 'blocked'
             AND receipts.body -> 'error' ->> 'code' = 'login_expired' AND receipts.body ->> 'provider' = $2",
        );
        parse_all(query.bind(self.workspace.as_str()).bind(provider.as_str()).fetch_all(&mut *self.sql).await?)
    }
}

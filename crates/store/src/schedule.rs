//! A workspace's schedules.

use reeve_core::schedule::Schedule;

use crate::{Result, Tx, parse_all};

impl Tx {
    pub async fn schedules(&mut self) -> Result<Vec<Schedule>> {
        let query = sqlx::query_scalar("SELECT body FROM schedules WHERE workspace_id = $1 ORDER BY name");
        parse_all(query.bind(self.workspace.as_str()).fetch_all(&mut *self.sql).await?)
    }

    pub async fn save_schedule(&mut self, schedule: &Schedule) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO schedules (workspace_id, name, body) VALUES ($1, $2, $3)
             ON CONFLICT (workspace_id, name) DO UPDATE SET body = $3",
        );
        let query = query.bind(self.workspace.as_str()).bind(&schedule.name).bind(serde_json::to_string(schedule)?);
        query.execute(&mut *self.sql).await?;
        Ok(())
    }

    pub async fn remove_schedule(&mut self, name: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM schedules WHERE workspace_id = $1 AND name = $2");
        query.bind(self.workspace.as_str()).bind(name).execute(&mut *self.sql).await?;
        Ok(())
    }
}

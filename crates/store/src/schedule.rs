//! A workspace's schedules.

use reeve_core::schedule::Schedule;

use crate::{Result, Tx};

impl Tx {
    pub async fn schedules(&mut self) -> Result<Vec<Schedule>> {
        self.parsed(self.query("SELECT body FROM schedules WHERE workspace_id = $1 ORDER BY name")).await
    }

    pub async fn save_schedule(&mut self, schedule: &Schedule) -> Result<()> {
        let query = self.query(
            "INSERT INTO schedules (workspace_id, name, body) VALUES ($1, $2, $3)
             ON CONFLICT (workspace_id, name) DO UPDATE SET body = $3",
        );
        self.execute(query.bind(&schedule.name).bind(serde_json::to_string(schedule)?)).await
    }

    pub async fn remove_schedule(&mut self, name: &str) -> Result<()> {
        self.execute(self.query("DELETE FROM schedules WHERE workspace_id = $1 AND name = $2").bind(name)).await
    }
}

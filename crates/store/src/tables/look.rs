//! When each person last read the brief.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use serde::{Deserialize, Serialize};

use crate::{Result, Tx};

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Look {
    pub at: Timestamp,
    /// Where the brief that they read began.
    pub since: Timestamp,
}

impl Tx {
    pub async fn last_look(&mut self, reader: &Actor) -> Result<Option<Look>> {
        let query = self.query("SELECT body FROM looks WHERE workspace_id = $1 AND actor = $2");
        Ok(self.parsed(query.bind(reader.to_string())).await?.pop())
    }

    pub async fn save_look(&mut self, reader: &Actor, look: Look) -> Result<()> {
        let query = self.query(
            "INSERT INTO looks (workspace_id, actor, body) VALUES ($1, $2, $3)
             ON CONFLICT (workspace_id, actor) DO UPDATE SET body = $3",
        );
        self.execute(
            query
                .bind(reader.to_string())
                .bind(serde_json::to_string(&look)?),
        )
        .await
    }
}

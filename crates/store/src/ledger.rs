//! What each request to a model cost.

use jiff::Timestamp;
use reeve_core::id::{RequestId, RunId};
use reeve_core::money::Charge;

use crate::{Result, Tx};

impl Tx {
    /// Books a request that is about to be sent, at what it costs if its usage never arrives.
    pub async fn open_charge(&mut self, id: &RequestId, run: &RunId, at: Timestamp, charge: &Charge) -> Result<()> {
        sqlx::query(
            "INSERT INTO charges (workspace_id, id, run_id, at_ms, micros, settled, body)
             VALUES ($1, $2, $3, $4, $5, FALSE, $6)",
        )
        .bind(self.workspace.as_str())
        .bind(id.as_str())
        .bind(run.as_str())
        .bind(at.as_millisecond())
        .bind(charge.cost_usd.micros().cast_signed())
        .bind(serde_json::to_string(charge)?)
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// Replaces the booking with the real cost. Returns false if that was done before.
    pub async fn settle_charge(&mut self, id: &RequestId, charge: &Charge) -> Result<bool> {
        let updated = sqlx::query(
            "UPDATE charges SET micros = $3, body = $4, settled = TRUE WHERE workspace_id = $1 AND id = $2 AND NOT settled",
        )
        .bind(self.workspace.as_str())
        .bind(id.as_str())
        .bind(charge.cost_usd.micros().cast_signed())
        .bind(serde_json::to_string(charge)?)
        .execute(&mut *self.sql)
        .await?;
        Ok(updated.rows_affected() == 1)
    }

    pub async fn charges(&mut self, run: &RunId) -> Result<Vec<Charge>> {
        let query = sqlx::query_scalar("SELECT body FROM charges WHERE workspace_id = $1 AND run_id = $2");
        let bodies: Vec<String> =
            query.bind(self.workspace.as_str()).bind(run.as_str()).fetch_all(&mut *self.sql).await?;
        bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
    }
}

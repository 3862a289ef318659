//! Appends to the audit chain, and reads it back as stored.

use jiff::Timestamp;
use reeve_core::audit::{self, Event, Head, Stored};
use reeve_core::id::RunId;
use reeve_core::page::{Page, PageRequest};
use serde_json::Value;

use crate::{Result, Tx};

impl Tx {
    /// Appends an event. It commits with the change that it tells of, or not at all.
    pub async fn record(&mut self, kind: &str, actor: &str, run: Option<&RunId>, data: Value) -> Result<()> {
        let head = self.head().await?;
        let event = Event {
            v: audit::VERSION,
            workspace_id: self.workspace.clone(),
            seq: head.seq + 1,
            at: Timestamp::now(),
            kind: kind.to_owned(),
            actor: actor.to_owned(),
            run_id: run.cloned(),
            data,
        };
        let body = serde_json::to_string(&event)?;
        let hash = audit::link(&head.hash, &body);
        sqlx::query("INSERT INTO events (workspace_id, seq, run_id, body, hash) VALUES ($1, $2, $3, $4, $5)")
            .bind(self.workspace.as_str())
            .bind(event.seq)
            .bind(run.map(RunId::as_str))
            .bind(body)
            .bind(&hash)
            .execute(&mut *self.sql)
            .await?;
        sqlx::query("UPDATE workspaces SET head_seq = $2, head_hash = $3 WHERE id = $1")
            .bind(self.workspace.as_str())
            .bind(event.seq)
            .bind(hash)
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }

    /// Where the chain should end.
    pub async fn head(&mut self) -> Result<Head> {
        let query = sqlx::query_as("SELECT head_seq, head_hash FROM workspaces WHERE id = $1");
        let (seq, hash) = query.bind(self.workspace.as_str()).fetch_one(&mut *self.sql).await?;
        Ok(Head { seq, hash })
    }

    /// The workspace's events, or one run's, oldest first.
    pub async fn events(&mut self, run: Option<&RunId>, page: PageRequest) -> Result<Page<Stored>> {
        let sql = match run {
            Some(_) => {
                "SELECT seq, run_id, body, hash FROM events
                 WHERE workspace_id = $1 AND seq > $2 AND run_id = $4 ORDER BY seq LIMIT $3"
            }
            None => {
                "SELECT seq, run_id, body, hash FROM events WHERE workspace_id = $1 AND seq > $2 ORDER BY seq LIMIT $3"
            }
        };
        let mut query = sqlx::query_as(sql)
            .bind(self.workspace.as_str())
            .bind(page.cursor.unwrap_or(i64::MIN))
            .bind(i64::from(page.limit) + 1);
        if let Some(run) = run {
            query = query.bind(run.as_str());
        }
        let rows: Vec<(i64, Option<String>, String, String)> = query.fetch_all(&mut *self.sql).await?;
        let stored = rows.into_iter().map(|(seq, run_id, body, hash)| (seq, Stored { seq, run_id, body, hash }));
        Ok(Page::from_rows(stored.collect(), page))
    }
}

//! Appends to the audit chain, and reads it back as stored.

use jiff::Timestamp;
use reeve_core::audit::{self, Event, Head, Stored};
use reeve_core::id::RunId;
use reeve_core::page::{Page, PageRequest};
use serde_json::Value;
use sqlx::{QueryBuilder, Sqlite};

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
        sqlx::query("INSERT INTO events (workspace_id, seq, run_id, body, hash, kind) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(self.workspace.as_str())
            .bind(event.seq)
            .bind(run.map(RunId::as_str))
            .bind(body)
            .bind(&hash)
            .bind(kind)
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
        let mut query = self.select_events();
        query.push(" AND seq > ").push_bind(page.cursor.unwrap_or(i64::MIN));
        if let Some(run) = run {
            query.push(" AND run_id = ").push_bind(run.as_str());
        }
        query.push(" ORDER BY seq");
        self.page_of_events(query, page).await
    }

    /// The events of these types, newest first.
    pub async fn latest_events(&mut self, kinds: &[&str], page: PageRequest) -> Result<Page<Stored>> {
        let mut query = self.select_events();
        query.push(" AND seq < ").push_bind(page.cursor.unwrap_or(i64::MAX)).push(" AND kind IN (");
        let mut list = query.separated(", ");
        kinds.iter().for_each(|kind| _ = list.push_bind(kind));
        query.push(") ORDER BY seq DESC");
        self.page_of_events(query, page).await
    }

    fn select_events(&self) -> QueryBuilder<Sqlite> {
        let mut query = QueryBuilder::new("SELECT seq, kind, run_id, body, hash FROM events WHERE workspace_id = ");
        query.push_bind(self.workspace.as_str());
        query
    }

    async fn page_of_events(&mut self, mut query: QueryBuilder<Sqlite>, page: PageRequest) -> Result<Page<Stored>> {
        query.push(" LIMIT ").push_bind(i64::from(page.limit) + 1);
        let rows = query.build_query_as().fetch_all(&mut *self.sql).await?;
        let stored =
            rows.into_iter().map(|(seq, kind, run_id, body, hash)| (seq, Stored { seq, kind, run_id, body, hash }));
        Ok(Page::from_rows(stored.collect(), page))
    }
}

//! Appends to the audit chain, and reads it back as stored.

use jiff::Timestamp;
use reeve_core::audit::{self, Event, Head, Stored};
use reeve_core::id::RunId;
use reeve_core::page::{Page, PageRequest};
use reeve_core::text::headline;
use serde_json::Value;

use crate::{Query, Result, Tx};

/// Which events to list. What is left empty selects all.
#[derive(Debug, Clone, Copy, Default)]
pub struct Search<'a> {
    pub kinds: &'a [&'a str],
    /// What the type starts with.
    pub family: &'a str,
    pub actor: &'a str,
    /// Each of its words must be in the event, or in the title of the event's task.
    pub text: &'a str,
}

impl Tx {
    /// Appends an event. It commits with the change that it tells of, or not at all.
    pub async fn record(&mut self, kind: &str, actor: &str, run: Option<&RunId>, data: Value) -> Result<()> {
        let head = self.head().await?;
        let (head, body) = self.next_link(&head, kind, actor, run, data)?;
        let query = self
            .query("INSERT INTO events (workspace_id, seq, run_id, body, hash, kind) VALUES ($1, $2, $3, $4, $5, $6)");
        self.execute(query.bind(head.seq).bind(run.map(RunId::as_str)).bind(body).bind(&head.hash).bind(kind)).await?;
        self.move_head(head).await
    }

    /// The event that would follow `head`: where the chain then ends, and its stored text.
    pub(crate) fn next_link(
        &self,
        head: &Head,
        kind: &str,
        actor: &str,
        run: Option<&RunId>,
        data: Value,
    ) -> Result<(Head, String)> {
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
        Ok((Head { seq: event.seq, hash: audit::link(&head.hash, &body) }, body))
    }

    pub(crate) async fn move_head(&mut self, head: Head) -> Result<()> {
        let query = self.query("UPDATE workspaces SET head_seq = $2, head_hash = $3 WHERE id = $1");
        self.execute(query.bind(head.seq).bind(&head.hash)).await?;
        (self.head, self.is_news) = (Some(head), true);
        Ok(())
    }

    /// Where the chain should end.
    pub async fn head(&mut self) -> Result<Head> {
        if let Some(head) = &self.head {
            return Ok(head.clone());
        }
        let (seq, hash) =
            self.query("SELECT head_seq, head_hash FROM workspaces WHERE id = $1").row(&mut self.sql).await?;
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

    /// The first event of these types after `seq`.
    pub async fn next_event(&mut self, kinds: &[&str], seq: i64) -> Result<Option<Stored>> {
        let mut query = self.select_events();
        push_kinds(query.push(" AND seq > ").push_bind(seq), kinds);
        query.push(" ORDER BY seq");
        Ok(self.page_of_events(query, PageRequest::first(1)).await?.items.pop())
    }

    /// Newest first.
    pub async fn latest_events(&mut self, search: Search<'_>, page: PageRequest) -> Result<Page<Stored>> {
        let mut query = self.select_events();
        push_kinds(query.push(" AND seq < ").push_bind(page.cursor.unwrap_or(i64::MAX)), search.kinds);
        let literal = |text: &str| text.to_ascii_lowercase().replace('!', "!!").replace('%', "!%").replace('_', "!_");
        if !search.family.is_empty() {
            query.push(" AND kind LIKE ").push_bind(literal(search.family) + "%").push(" ESCAPE '!'");
        }
        if !search.actor.is_empty() {
            query.push(" AND body ->> 'actor' = ").push_bind(search.actor);
        }
        for pattern in
            search.text.split_whitespace().take(8).map(|word| format!("%{}%", literal(headline(word, 200).as_str())))
        {
            query.push(" AND (LOWER(body) LIKE ").push_bind(pattern.clone());
            query.push(
                " ESCAPE '!' OR EXISTS (SELECT 1 FROM tasks WHERE tasks.workspace_id = events.workspace_id
                  AND tasks.id = events.body -> 'data' ->> 'task_id' AND LOWER(tasks.body ->> 'title') LIKE ",
            );
            query.push_bind(pattern).push(" ESCAPE '!'))");
        }
        query.push(" ORDER BY seq DESC");
        self.page_of_events(query, page).await
    }

    fn select_events(&self) -> Query {
        self.query("SELECT seq, kind, run_id, body, hash FROM events WHERE workspace_id = $1")
    }

    async fn page_of_events(&mut self, mut query: Query, page: PageRequest) -> Result<Page<Stored>> {
        query.push(" LIMIT ").push_bind(i64::from(page.limit) + 1);
        let rows = query.rows(&mut self.sql).await?;
        let stored =
            rows.into_iter().map(|(seq, kind, run_id, body, hash)| (seq, Stored { seq, kind, run_id, body, hash }));
        Ok(Page::from_rows(stored.collect(), page))
    }
}

fn push_kinds(query: &mut Query, kinds: &[&str]) {
    if !kinds.is_empty() {
        for (place, kind) in kinds.iter().enumerate() {
            query.push(if place == 0 { " AND kind IN (" } else { ", " }).push_bind(*kind);
        }
        query.push(")");
    }
}

//! Appends to the audit chain, and reads it back as stored.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::{EventData, EventKind};
use reeve_core::audit::{self, Event, Head, Stored};
use reeve_core::id::{RunId, TaskId};
use reeve_core::page::{Page, PageRequest};

use crate::{Query, Result, Tx};

/// Which events to list. An empty field matches every event.
#[derive(Debug, Clone, Copy, Default)]
pub struct Search<'a> {
    pub kinds: &'a [EventKind],
    /// A prefix of the event type.
    pub family: &'a str,
    pub actor: &'a str,
}

impl Tx {
    /// Appends an event. It commits together with the change that it describes, or not at all.
    pub async fn record(
        &mut self,
        actor: &Actor,
        run: Option<&RunId>,
        data: impl EventData,
    ) -> Result<()> {
        let kind = data.kind().as_str();
        let head = self.head().await?;
        let (head, body) = self.next_link(&head, actor, run, data)?;
        let query = self
            .query("INSERT INTO events (workspace_id, seq, run_id, body, hash, kind) VALUES ($1, $2, $3, $4, $5, $6)");
        self.execute(
            query
                .bind(head.seq)
                .bind(run.map(RunId::as_str))
                .bind(body)
                .bind(&head.hash)
                .bind(kind),
        )
        .await?;
        self.move_head(head).await
    }

    /// Builds the event that would follow `head`. Returns the new head and the event's stored text.
    pub(crate) fn next_link(
        &self,
        head: &Head,
        actor: &Actor,
        run: Option<&RunId>,
        data: impl EventData,
    ) -> Result<(Head, String)> {
        let event = Event {
            v: audit::VERSION,
            workspace_id: self.workspace.clone(),
            seq: head.seq + 1,
            at: Timestamp::now(),
            kind: data.kind().to_string(),
            actor: actor.clone(),
            run_id: run.cloned(),
            data: serde_json::to_value(data)?,
        };
        let body = serde_json::to_string(&event)?;
        Ok((
            Head {
                seq: event.seq,
                hash: audit::link(&head.hash, &body),
            },
            body,
        ))
    }

    pub(crate) async fn move_head(&mut self, head: Head) -> Result<()> {
        let query = self.query("UPDATE workspaces SET head_seq = $2, head_hash = $3 WHERE id = $1");
        self.execute(query.bind(head.seq).bind(&head.hash)).await?;
        self.head = Some(head);
        self.has_changed = true;
        Ok(())
    }

    /// The recorded head of the audit chain, which the last event should match.
    pub async fn head(&mut self) -> Result<Head> {
        if let Some(head) = &self.head {
            return Ok(head.clone());
        }
        let (seq, hash) = self
            .query("SELECT head_seq, head_hash FROM workspaces WHERE id = $1")
            .row(&mut self.sql)
            .await?;
        Ok(Head { seq, hash })
    }

    /// The workspace's events, or one run's, oldest first.
    pub async fn events(&mut self, run: Option<&RunId>, page: PageRequest) -> Result<Page<Stored>> {
        let mut query = self.select_events();
        query
            .push(" AND seq > ")
            .push_bind(page.cursor.unwrap_or(i64::MIN));
        if let Some(run) = run {
            query.push(" AND run_id = ").push_bind(run.as_str());
        }
        query.push(" ORDER BY seq");
        self.page_of_events(query, page).await
    }

    /// The event at `seq`.
    pub async fn event(&mut self, seq: i64) -> Result<Stored> {
        let mut query = self.select_events();
        query.push(" AND seq = ").push_bind(seq);
        Ok(self
            .stored_events(query, 1)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?)
    }

    /// The first event of these types after `seq`.
    pub async fn next_event(&mut self, kinds: &[EventKind], seq: i64) -> Result<Option<Stored>> {
        let mut query = self.query("SELECT MIN(seq) FROM (");
        for (index, kind) in kinds.iter().enumerate() {
            query.push(if index == 0 { "" } else { " UNION ALL " });
            query
                .push("SELECT MIN(seq) AS seq FROM events WHERE workspace_id = $1 AND kind = ")
                .push_bind(kind.as_str());
            query.push(" AND seq > ").push_bind(seq);
        }
        query.push(") firsts");
        match query.value::<Option<i64>>(&mut self.sql).await? {
            Some(first) => self.event(first).await.map(Some),
            None => Ok(None),
        }
    }

    /// The events that match `search`, newest first. Each wanted type is queried separately, so
    /// that events of other types are never read.
    pub async fn latest_events(
        &mut self,
        search: Search<'_>,
        page: PageRequest,
    ) -> Result<Page<Stored>> {
        if search.kinds.is_empty() && search.family.is_empty() {
            let query = self.select_matching(search, None, page);
            return self.page_of_events(query, page).await;
        }
        let mut kinds: Vec<String> = search.kinds.iter().map(EventKind::to_string).collect();
        if kinds.is_empty() {
            kinds = self.event_kinds().await?;
        }
        let family = search.family.to_ascii_lowercase();
        let wanted = page.limit as usize + 1;
        let mut found = Vec::<Stored>::new();
        for kind in kinds.iter().filter(|kind| kind.starts_with(&family)) {
            let query = self.select_matching(search, Some(kind), page);
            found.extend(self.stored_events(query, wanted as i64).await?);
            found.sort_by_key(|event| std::cmp::Reverse(event.seq));
            found.truncate(wanted);
        }
        Ok(Page::from_rows(
            found.into_iter().map(|event| (event.seq, event)).collect(),
            page,
        ))
    }

    /// The events of these types that are about `task` and have a note, oldest first. It reads all
    /// events of these types since the task was made.
    pub async fn notes_on(&mut self, task: &TaskId, kinds: &[EventKind]) -> Result<Vec<Stored>> {
        let mut found = Vec::new();
        for kind in kinds {
            let mut query = self.select_events();
            query.push(" AND kind = ").push_bind(kind.as_str());
            query
                .push(" AND seq > (SELECT seq FROM tasks WHERE workspace_id = $1 AND id = ")
                .push_bind(task.as_str());
            query
                .push(") AND body LIKE ")
                .push_bind(format!("%\"task_id\":\"{task}\"%\"note\":\"%"));
            found.extend(self.stored_events(query, i64::MAX).await?);
        }
        found.sort_by_key(|event| event.seq);
        Ok(found)
    }

    /// The event types in the log, found with one index lookup per type.
    async fn event_kinds(&mut self) -> Result<Vec<String>> {
        let mut kinds = Vec::<String>::new();
        loop {
            let query =
                self.query("SELECT MIN(kind) FROM events WHERE workspace_id = $1 AND kind > $2");
            match query
                .bind(kinds.last().map_or("", String::as_str))
                .value(&mut self.sql)
                .await?
            {
                Some(kind) => kinds.push(kind),
                None => return Ok(kinds),
            }
        }
    }

    /// The events that have the actor of `search`. With `kind`, only those of that type.
    fn select_matching(&self, search: Search<'_>, kind: Option<&str>, page: PageRequest) -> Query {
        let mut query = self.select_events();
        query
            .push(" AND seq < ")
            .push_bind(page.cursor.unwrap_or(i64::MAX));
        if let Some(kind) = kind {
            query.push(" AND kind = ").push_bind(kind);
        }
        if !search.actor.is_empty() {
            query
                .push(" AND LOWER(body ->> 'actor') = LOWER(")
                .push_bind(search.actor)
                .push(")");
        }
        query.push(" ORDER BY seq DESC");
        query
    }

    fn select_events(&self) -> Query {
        self.query("SELECT seq, kind, run_id, body, hash FROM events WHERE workspace_id = $1")
    }

    async fn page_of_events(&mut self, query: Query, page: PageRequest) -> Result<Page<Stored>> {
        let events = self.stored_events(query, i64::from(page.limit) + 1).await?;
        Ok(Page::from_rows(
            events.into_iter().map(|event| (event.seq, event)).collect(),
            page,
        ))
    }

    async fn stored_events(&mut self, mut query: Query, limit: i64) -> Result<Vec<Stored>> {
        query.push(" LIMIT ").push_bind(limit);
        let rows = query.rows(&mut self.sql).await?;
        Ok(rows
            .into_iter()
            .map(|(seq, kind, run_id, body, hash)| Stored {
                seq,
                kind,
                run_id,
                body,
                hash,
            })
            .collect())
    }
}

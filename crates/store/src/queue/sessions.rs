//! What a session's summary is made from.

use reeve_core::decision::Decision;
use reeve_core::id::{RunId, SessionId, TaskId};
use reeve_core::page::{Page, PageRequest};
use reeve_core::session::Session;
use reeve_core::task::TaskStatus;

use crate::{Result, Tx, from_name};

impl Tx {
    /// The ids of sessions, newest first. Earlier releases stored sessions of many megabytes, so read one at a time.
    pub async fn session_ids(&mut self, page: PageRequest) -> Result<Page<SessionId>> {
        let query =
            self.query("SELECT seq, id FROM sessions WHERE workspace_id = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3");
        let query = query.bind(page.cursor.unwrap_or(i64::MAX)).bind(i64::from(page.limit) + 1);
        let rows: Vec<(i64, String)> = query.rows(&mut self.sql).await?;
        let ids = rows.into_iter().map(|(seq, id)| Ok((seq, from_name(id)?)));
        Ok(Page::from_rows(ids.collect::<Result<_>>()?, page))
    }

    /// The runs that a session has started, oldest first.
    pub async fn runs_in(&mut self, session: &Session) -> Result<Vec<RunId>> {
        let query = self.query(
            "SELECT id FROM receipts WHERE workspace_id = $1
             AND seq > (SELECT seq FROM sessions WHERE workspace_id = $1 AND id = $2)
             AND body ->> 'session_id' = $2 ORDER BY seq LIMIT $3",
        );
        let query = query.bind(session.id.as_str()).bind(session.run_count as i64);
        query.column(&mut self.sql).await?.into_iter().map(from_name).collect()
    }

    /// The calls of tools that were queued since a session began, and still wait for approval. Oldest first.
    pub async fn calls_pending_since(&mut self, session: &SessionId) -> Result<Vec<Decision>> {
        let query = self.query(
            "SELECT body FROM decisions WHERE workspace_id = $1 AND status = 'pending'
             AND seq > (SELECT seq FROM sessions WHERE workspace_id = $1 AND id = $2)
             AND body ->> 'kind' = 'tool_approval' ORDER BY seq",
        );
        self.parsed(query.bind(session.as_str())).await
    }

    /// The open tasks within `scope` that have runs of their own, oldest first.
    pub async fn open_tasks(&mut self, scope: &[TaskId]) -> Result<Vec<(TaskId, TaskStatus)>> {
        let mut query = self.select_within("tasks.id, tasks.status", "tasks", "id", scope)?;
        // A node that only holds other work is `queued` until it is over, and has no place in the queue.
        query.push(
            " AND (tasks.status IN ('running', 'review', 'blocked', 'paused', 'failed')
                   OR EXISTS (SELECT 1 FROM queue WHERE queue.workspace_id = $1 AND queue.task_id = tasks.id))
              ORDER BY tasks.seq",
        );
        let rows: Vec<(String, String)> = query.rows(&mut self.sql).await?;
        rows.into_iter().map(|(id, status)| Ok((from_name(id)?, from_name(status)?))).collect()
    }
}

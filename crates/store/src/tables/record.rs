//! Tasks, receipts, decisions, artifacts and sessions. Their tables have one shape, so they share
//! the queries.

mod overview;
mod plans;
pub(super) mod totals;
mod tree;

use reeve_core::artifact::Artifact;
use reeve_core::decision::Decision;
use reeve_core::id::{RunId, TaskId};
use reeve_core::page::{Page, PageRequest};
use reeve_core::receipt::Receipt;
use reeve_core::session::Session;
use reeve_core::task::Task;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::plans::PlanCounts;
pub use self::totals::Totals;
use crate::{Query, Result, Tx};

/// A value that is stored as JSON, in a table with the columns that all records share.
pub trait Record: Serialize + DeserializeOwned + Send + Sync {
    /// The record type's name. Its table's name is the plural.
    const NOUN: &str;

    /// The record's id, the task that it belongs to, and its status.
    fn keys(&self) -> (&str, Option<&TaskId>, &'static str);

    /// The record as a task, if it is one. Saving a task also updates the queue.
    fn as_task(&self) -> Option<&Task> {
        None
    }

    /// The record as a receipt, if it is one. Saving a receipt also updates its plan's cost.
    fn as_receipt(&self) -> Option<&Receipt> {
        None
    }
}

impl Record for Task {
    const NOUN: &str = "task";

    fn keys(&self) -> (&str, Option<&TaskId>, &'static str) {
        (
            self.id.as_str(),
            self.parent_id.as_ref(),
            self.status.as_str(),
        )
    }

    fn as_task(&self) -> Option<&Task> {
        Some(self)
    }
}

impl Record for Receipt {
    const NOUN: &str = "receipt";

    fn keys(&self) -> (&str, Option<&TaskId>, &'static str) {
        (
            self.run_id.as_str(),
            Some(&self.task_id),
            self.status.as_str(),
        )
    }

    fn as_receipt(&self) -> Option<&Receipt> {
        Some(self)
    }
}

impl Record for Decision {
    const NOUN: &str = "decision";

    fn keys(&self) -> (&str, Option<&TaskId>, &'static str) {
        (self.id.as_str(), Some(&self.task_id), self.status.as_str())
    }
}

impl Record for Artifact {
    const NOUN: &str = "artifact";

    fn keys(&self) -> (&str, Option<&TaskId>, &'static str) {
        (self.id.as_str(), Some(&self.task_id), self.kind.as_str())
    }
}

impl Record for Session {
    const NOUN: &str = "session";

    fn keys(&self) -> (&str, Option<&TaskId>, &'static str) {
        (self.id.as_str(), None, self.status.as_str())
    }
}

/// Which records to list.
#[derive(Debug, Clone, Copy, Default)]
pub struct Filter<'a> {
    pub task: Option<&'a TaskId>,
    pub status: Option<&'static str>,
}

impl<'a> Filter<'a> {
    pub fn of(task: &'a TaskId) -> Self {
        Self {
            task: Some(task),
            status: None,
        }
    }

    pub fn status(status: &'static str) -> Self {
        Self {
            task: None,
            status: Some(status),
        }
    }
}

impl Tx {
    /// Stores a record. For a new record, append its creation event first: that event's sequence
    /// number sets the record's position in lists.
    pub async fn save<R: Record>(&mut self, record: &R) -> Result<()> {
        let tasks = record
            .as_task()
            .map(std::slice::from_ref)
            .unwrap_or_default();
        let before = self.tree().stored_statuses(tasks).await?;
        if let Some(run) = record.as_receipt() {
            self.tree().count_cost(run).await?;
        }
        let (id, task, status) = record.keys();
        let sql = format!(
            "INSERT INTO {}s (workspace_id, id, seq, task_id, status, body)
             SELECT id, $2, head_seq, $3, $4, $5 FROM workspaces WHERE id = $1
             ON CONFLICT (workspace_id, id) DO UPDATE SET status = $4, body = $5",
            R::NOUN
        );
        let query = self
            .query(sql)
            .bind(id)
            .bind(task.map(TaskId::as_str))
            .bind(status);
        self.execute(query.bind(serde_json::to_string(record)?))
            .await?;
        self.has_changed = true;
        self.follow_changes(tasks, &before).await
    }

    /// The record with exactly this id, which the caller took from another record.
    pub async fn get<R: Record>(&mut self, id: &str) -> Result<R> {
        let sql = format!(
            "SELECT body FROM {}s WHERE workspace_id = $1 AND id = $2",
            R::NOUN
        );
        self.parsed_one(self.query(sql).bind(id)).await
    }

    /// A few of the records whose ids start with `prefix`.
    pub async fn starting_with<R: Record>(&mut self, prefix: &str) -> Result<Vec<R>> {
        let sql = format!(
            "SELECT body FROM {}s WHERE workspace_id = $1 AND id >= $2 AND id <= $3 LIMIT 6",
            R::NOUN
        );
        self.parsed(self.query(sql).bind(prefix).bind(format!("{prefix:z<12}")))
            .await
    }

    /// Records, newest first.
    pub async fn list<R: Record>(
        &mut self,
        filter: Filter<'_>,
        page: PageRequest,
    ) -> Result<Page<R>> {
        let mut query = self.query(format!(
            "SELECT seq, body FROM {}s WHERE workspace_id = $1",
            R::NOUN
        ));
        if let Some(task) = filter.task {
            query.push(" AND task_id = ").push_bind(task.as_str());
        }
        if let Some(status) = filter.status {
            query.push(" AND status = ").push_bind(status);
        }
        self.page_of(query, page).await
    }

    /// The roots of the work tree that hold other work, newest first.
    pub async fn plans(&mut self, page: PageRequest) -> Result<Page<Task>> {
        let roots = "SELECT seq, body FROM tasks WHERE task_id IS NULL AND body ->> 'kind' <> 'task' AND workspace_id = $1";
        self.page_of(self.query(roots), page).await
    }

    pub async fn count<R: Record>(&mut self, status: &str) -> Result<i64> {
        let sql = format!(
            "SELECT COUNT(*) FROM {}s WHERE workspace_id = $1 AND status = $2",
            R::NOUN
        );
        self.query(sql).bind(status).value(&mut self.sql).await
    }

    /// The id of each record that has `status`, with the id of its task.
    pub async fn keys_with<R: Record>(
        &mut self,
        status: &str,
    ) -> Result<Vec<(String, Option<String>)>> {
        let sql = format!(
            "SELECT id, task_id FROM {}s WHERE workspace_id = $1 AND status = $2",
            R::NOUN
        );
        self.query(sql).bind(status).rows(&mut self.sql).await
    }

    /// The runs of all these tasks.
    pub async fn runs_of(&mut self, tasks: &[&TaskId]) -> Result<Vec<Receipt>> {
        let sql = "SELECT body FROM receipts WHERE workspace_id = $1 AND task_id IN (SELECT value FROM json_each($2))";
        self.parsed(self.query(sql).bind(serde_json::to_string(tasks)?))
            .await
    }

    pub async fn runs_with_ids(&mut self, runs: &[&RunId]) -> Result<Vec<Receipt>> {
        let sql = "SELECT body FROM receipts WHERE workspace_id = $1 AND id IN (SELECT value FROM json_each($2))";
        self.parsed(self.query(sql).bind(serde_json::to_string(runs)?))
            .await
    }

    /// For each of `ids` that is that of an `R`: the id, and the id, the kind and the title of its task.
    pub async fn titles<R: Record>(
        &mut self,
        ids: &[&str],
    ) -> Result<Vec<(String, String, String, String)>> {
        let own_task = if R::NOUN == Task::NOUN {
            "id"
        } else {
            "task_id"
        };
        let sql = format!(
"SELECT record.id, task.id, task.body ->> 'kind', task.body ->> 'title' FROM json_each($2) wanted CROSS JOIN {}s record CROSS JOIN tasks task
             WHERE record.workspace_id = $1 AND record.id = wanted.value AND task.workspace_id = $1 AND task.id = record.{own_task}", R::NOUN);
        self.query(sql)
            .bind(serde_json::to_string(ids)?)
            .rows(&mut self.sql)
            .await
    }

    async fn page_of<R: Record>(&mut self, mut query: Query, page: PageRequest) -> Result<Page<R>> {
        query
            .push(" AND seq < ")
            .push_bind(page.cursor.unwrap_or(i64::MAX));
        query
            .push(" ORDER BY seq DESC LIMIT ")
            .push_bind(i64::from(page.limit) + 1);
        let rows: Vec<(i64, String)> = query.rows(&mut self.sql).await?;
        let records = rows
            .into_iter()
            .map(|(seq, body)| Ok((seq, serde_json::from_str(&body)?)));
        Ok(Page::from_rows(records.collect::<Result<_>>()?, page))
    }

    /// Every record that `filter` selects, newest first.
    pub async fn all<R: Record>(&mut self, filter: Filter<'_>) -> Result<Vec<R>> {
        Ok(self.list(filter, PageRequest::first(u32::MAX)).await?.items)
    }

    pub async fn save_content(&mut self, artifact: &Artifact, content: &[u8]) -> Result<()> {
        let sql = "INSERT INTO contents (workspace_id, sha256, content) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.execute(self.query(sql).bind(&artifact.sha256).bind(content))
            .await
    }

    /// The artifact's content, which is empty once the artifact is pruned.
    pub async fn content(&mut self, artifact: &Artifact) -> Result<Vec<u8>> {
        if artifact.pruned {
            return Ok(Vec::new());
        }
        let query =
            self.query("SELECT content FROM contents WHERE workspace_id = $1 AND sha256 = $2");
        query.bind(&artifact.sha256).value(&mut self.sql).await
    }
}

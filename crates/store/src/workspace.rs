//! The registry of workspaces, and what the operator has trusted in each.

use reeve_core::audit::GENESIS;
use reeve_core::budget::Budget;
use reeve_core::id::WorkspaceId;
use reeve_core::workspace::{Workspace, WorkspaceFiles};

use crate::sql::Query;
use crate::{Result, Store, Tx, from_name};

/// What a workspace may need a server for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    Schedule,
    /// It has tasks that are started and queued.
    Worker,
    /// It has events that its webhook has not got past.
    Delivery,
}

impl Store {
    /// The workspace that is known as `root`: its folder, or in a shared store its origin.
    /// If it is new, it is registered with `id` and the budget that `first_budget` gives.
    pub async fn workspace(&self, root: &str, id: WorkspaceId, first_budget: fn() -> Budget) -> Result<Workspace> {
        let find = || Query::new("SELECT id, root FROM workspaces WHERE root = $1").bind(root);
        if let Some(known) = self.workspaces_by(find()).await?.pop() {
            return Ok(known);
        }
        let mut tx = self.write(&id).await?;
        let query = tx.query(
            "INSERT INTO workspaces (id, root, head_seq, head_hash, budget) VALUES ($1, $2, 0, $3, $4)
             ON CONFLICT DO NOTHING",
        );
        tx.execute(query.bind(root).bind(GENESIS).bind(serde_json::to_string(&first_budget())?)).await?;
        let registered = workspace(find().row(&mut tx.sql).await?)?;
        tx.commit().await.map(|()| registered)
    }

    pub async fn workspaces(&self) -> Result<Vec<Workspace>> {
        self.workspaces_by(Query::new("SELECT id, root FROM workspaces ORDER BY root")).await
    }

    pub async fn workspaces_with(&self, need: Need) -> Result<Vec<Workspace>> {
        let cause = match need {
            Need::Schedule => "schedules WHERE workspace_id = own.id",
            Need::Worker => "queue WHERE workspace_id = own.id AND started = 1",
            Need::Delivery => "events WHERE workspace_id = own.id AND seq > CAST(outbox ->> 'seq' AS BIGINT)",
        };
        self.workspaces_by(Query::new(format!(
            "SELECT id, root FROM workspaces own WHERE EXISTS (SELECT 1 FROM {cause})"
        )))
        .await
    }

    async fn workspaces_by(&self, query: Query) -> Result<Vec<Workspace>> {
        query.rows(&mut self.view().await?).await?.into_iter().map(workspace).collect()
    }
}

fn workspace((id, root): (String, String)) -> Result<Workspace> {
    Ok(Workspace { id: from_name(id)?, root })
}

impl Tx {
    pub async fn trusted_files(&mut self) -> Result<Option<WorkspaceFiles>> {
        Ok(self.parsed(self.query("SELECT trusted FROM workspaces WHERE id = $1 AND trusted IS NOT NULL")).await?.pop())
    }

    pub async fn set_trusted_files(&mut self, files: &WorkspaceFiles) -> Result<()> {
        self.set("trusted", files).await
    }

    /// Stores JSON in one of the workspace's own columns.
    pub(crate) async fn set(&mut self, column: &str, value: &(impl serde::Serialize + Sync)) -> Result<()> {
        let query = self.query(format!("UPDATE workspaces SET {column} = $2 WHERE id = $1"));
        self.execute(query.bind(serde_json::to_string(value)?)).await
    }
}

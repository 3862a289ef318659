//! The registry of workspaces, and what the operator has trusted in each.

use reeve_core::audit::GENESIS;
use reeve_core::id::WorkspaceId;
use reeve_core::workspace::{Workspace, WorkspaceFiles};

use crate::{Result, Store, Tx, from_name};

impl Store {
    /// The workspace at `root`, registered as `id` if it is new.
    pub async fn workspace(&self, root: &str, id: WorkspaceId) -> Result<Workspace> {
        let find = || sqlx::query_scalar("SELECT id FROM workspaces WHERE root = $1").bind(root);
        if let Some(id) = find().fetch_optional(&self.pool).await? {
            return workspace((id, root.to_owned()));
        }
        sqlx::query(
            "INSERT INTO workspaces (id, root, head_seq, head_hash) VALUES ($1, $2, 0, $3) ON CONFLICT DO NOTHING",
        )
        .bind(id.as_str())
        .bind(root)
        .bind(GENESIS)
        .execute(&self.pool)
        .await?;
        workspace((find().fetch_one(&self.pool).await?, root.to_owned()))
    }

    pub async fn workspaces(&self) -> Result<Vec<Workspace>> {
        let rows = sqlx::query_as("SELECT id, root FROM workspaces ORDER BY root").fetch_all(&self.pool).await?;
        rows.into_iter().map(workspace).collect()
    }

    pub async fn scheduled_workspaces(&self) -> Result<Vec<Workspace>> {
        let query = sqlx::query_as("SELECT id, root FROM workspaces WHERE id IN (SELECT workspace_id FROM schedules)");
        query.fetch_all(&self.pool).await?.into_iter().map(workspace).collect()
    }
}

fn workspace((id, root): (String, String)) -> Result<Workspace> {
    Ok(Workspace { id: from_name(id)?, root })
}

impl Tx {
    pub async fn trusted_files(&mut self) -> Result<Option<WorkspaceFiles>> {
        let query = sqlx::query_scalar("SELECT trusted FROM workspaces WHERE id = $1").bind(self.workspace.as_str());
        let files: Option<String> = query.fetch_one(&mut *self.sql).await?;
        Ok(files.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub async fn set_trusted_files(&mut self, files: &WorkspaceFiles) -> Result<()> {
        sqlx::query("UPDATE workspaces SET trusted = $2 WHERE id = $1")
            .bind(self.workspace.as_str())
            .bind(serde_json::to_string(files)?)
            .execute(&mut *self.sql)
            .await?;
        Ok(())
    }
}

//! The registry of workspaces, and what the operator has trusted in each.

use reeve_core::audit::GENESIS;
use reeve_core::budget::Budget;
use reeve_core::id::WorkspaceId;
use reeve_core::workspace::{Place, Predecessor, WorkspaceFiles};

use crate::db::sql::Query;
use crate::{Result, Store, Tx, from_name};

/// An SQL expression for the main workspace of workspace `$1`. The main workspace stores the caps,
/// autonomy levels, spend and holds.
pub const MAIN: &str = "(SELECT main_id FROM workspaces WHERE id = $1)";

const REGISTRATIONS: &str =
    "SELECT id, main_id, known_as, place, predecessor, head_seq FROM workspaces own";

/// What a workspace may need a server for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    Schedule,
    /// The workspace has tasks that are started and queued.
    Worker,
    /// The workspace has events that its webhook has not processed yet.
    Delivery,
    /// The workspace has issues or pull requests to follow, or may take issues in.
    Forge,
}

/// A workspace's entry in the registry.
#[derive(Debug, Clone)]
pub struct Registration {
    pub id: WorkspaceId,
    /// The workspace whose caps and autonomy levels apply: this one, unless it has joined another.
    pub main_id: WorkspaceId,
    pub known_as: String,
    /// `None` in a shared store, and for a workspace of format 4 whose repository has not been
    /// opened since.
    pub place: Option<Place>,
    pub predecessor: Option<Predecessor>,
    /// Whether the workspace has any audit event.
    pub is_used: bool,
}

impl Registration {
    pub fn has_joined(&self) -> bool {
        self.main_id != self.id
    }

    /// The workspace's last known folder, or its origin in a shared store.
    pub fn root(&self) -> &str {
        self.place
            .as_ref()
            .map_or(&self.known_as, |place| &place.root)
    }
}

/// The `known_as` name of the workspace at `anchor`. Format 4 used paths as names, and none of
/// those has this prefix.
fn name_at(anchor: &str) -> String {
    format!("at {anchor}")
}

impl Store {
    /// The workspace that is known as `name`. If it is new, it is registered with `id` and the
    /// budget that `first_budget` gives.
    pub async fn workspace(
        &self,
        name: &str,
        id: WorkspaceId,
        first_budget: fn() -> Budget,
    ) -> Result<Registration> {
        if let Some(known) = self.known_as(name).await? {
            return Ok(known);
        }
        let mut tx = self.write(&id).await?;
        tx.register(name, &first_budget()).await?;
        tx.commit().await?;
        Ok(self.known_as(name).await?.ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn known_as(&self, name: &str) -> Result<Option<Registration>> {
        Ok(self
            .registrations_by(Query::new(format!("{REGISTRATIONS} WHERE known_as = $1")).bind(name))
            .await?
            .pop())
    }

    /// The workspace that was last seen with its [anchor](Place::anchor) at this path.
    pub async fn last_seen_at(&self, anchor: &str) -> Result<Option<Registration>> {
        self.known_as(&name_at(anchor)).await
    }

    pub async fn registration(&self, id: &WorkspaceId) -> Result<Registration> {
        let query = Query::new(format!("{REGISTRATIONS} WHERE id = $1")).bind(id.as_str());
        Ok(self
            .registrations_by(query)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Every workspace, in the order of their roots.
    pub async fn registrations(&self) -> Result<Vec<Registration>> {
        let mut all = self
            .registrations_by(Query::new(format!("{REGISTRATIONS} ORDER BY id")))
            .await?;
        all.sort_by(|one, other| one.root().cmp(other.root()));
        Ok(all)
    }

    /// The workspaces that have joined `main`.
    pub async fn joined_to(&self, main: &WorkspaceId) -> Result<Vec<Registration>> {
        let query = Query::new(format!(
            "{REGISTRATIONS} WHERE main_id = $1 AND id <> $1 ORDER BY id"
        ));
        self.registrations_by(query.bind(main.as_str())).await
    }

    pub async fn workspaces_with(&self, need: Need) -> Result<Vec<Registration>> {
        let cause = match need {
            Need::Schedule => "schedules WHERE workspace_id = own.id",
            Need::Worker => "queue WHERE workspace_id = own.id AND started = 1",
            Need::Forge => {
                "unfinished WHERE workspace_id = own.id AND step = 'following'
                 UNION ALL SELECT 1 WHERE own.trusted LIKE '%intake%'"
            }
            Need::Delivery => {
                "events WHERE workspace_id = own.id AND seq > CAST(outbox ->> 'seq' AS BIGINT)"
            }
        };
        self.registrations_by(Query::new(format!(
            "{REGISTRATIONS} WHERE EXISTS (SELECT 1 FROM {cause})"
        )))
        .await
    }

    async fn registrations_by(&self, query: Query) -> Result<Vec<Registration>> {
        type WorkspaceRow = (String, String, String, Option<String>, Option<String>, i64);
        let registration = |(id, main_id, known_as, place, predecessor, events): WorkspaceRow| {
            Ok(Registration {
                id: from_name(id)?,
                main_id: from_name(main_id)?,
                known_as,
                place: place.as_deref().map(serde_json::from_str).transpose()?,
                predecessor: predecessor
                    .as_deref()
                    .map(serde_json::from_str)
                    .transpose()?,
                is_used: events > 0,
            })
        };
        query
            .rows(&mut self.view().await?)
            .await?
            .into_iter()
            .map(registration)
            .collect()
    }
}

impl Tx {
    /// Adds this workspace, unless another is known as `name`.
    pub async fn register(&mut self, name: &str, budget: &Budget) -> Result<()> {
        let query = self.query(
            "INSERT INTO workspaces (id, main_id, known_as, head_seq, head_hash, budget) VALUES ($1, $1, $2, 0, $3, $4)
             ON CONFLICT DO NOTHING",
        );
        self.execute(
            query
                .bind(name)
                .bind(GENESIS)
                .bind(serde_json::to_string(budget)?),
        )
        .await
    }

    /// Gives this workspace `name`. Any workspace that had the name is renamed to its own id.
    pub async fn rename(&mut self, name: &str) -> Result<()> {
        let displace =
            self.query("UPDATE workspaces SET known_as = id WHERE known_as = $2 AND id <> $1");
        self.execute(displace.bind(name)).await?;
        self.execute(
            self.query("UPDATE workspaces SET known_as = $2 WHERE id = $1")
                .bind(name),
        )
        .await
    }

    pub async fn set_place(&mut self, place: &Place) -> Result<()> {
        self.rename(&name_at(place.anchor())).await?;
        // Notify listeners: a server that works in the old folder must learn of the move.
        self.has_changed = true;
        self.set("place", place).await
    }

    pub async fn set_predecessor(&mut self, predecessor: &Predecessor) -> Result<()> {
        self.set("predecessor", predecessor).await
    }

    /// Joins `other`, and every workspace that has joined it, to this one. They then use this
    /// workspace's caps and autonomy levels, and their spend and holds move here. They keep their
    /// own records and audit chains. `root` is the folder of `other`.
    pub async fn join_workspace(&mut self, other: &WorkspaceId, root: &str) -> Result<()> {
        for statement in [
            "INSERT INTO spend (workspace_id, width, slot, agent, capability, model, session_id, micros, estimated, tokens)
             SELECT $1, width, slot, agent, capability, model, session_id, micros, estimated, tokens
             FROM spend WHERE workspace_id = $2
             ON CONFLICT (workspace_id, width, slot, agent, capability, model, session_id) DO UPDATE SET
             micros = spend.micros + excluded.micros, estimated = spend.estimated + excluded.estimated,
             tokens = spend.tokens + excluded.tokens",
            "DELETE FROM spend WHERE workspace_id = $2 AND workspace_id <> $1",
            "UPDATE holds SET workspace_id = $1 WHERE workspace_id = $2",
            "UPDATE workspaces SET main_id = $1 WHERE main_id = $2",
        ] {
            self.execute(self.query(statement).bind(other.as_str())).await?;
        }
        let place = serde_json::to_string(&Place {
            root: root.to_owned(),
            ..Place::default()
        })?;
        let query = Query::new("UPDATE workspaces SET known_as = id, place = $2 WHERE id = $1");
        self.execute(query.bind(other.as_str()).bind(place)).await
    }

    /// This workspace, and each that shares its caps and levels.
    pub async fn family(&mut self) -> Result<Vec<WorkspaceId>> {
        let query = self.query(format!("SELECT id FROM workspaces WHERE main_id = {MAIN}"));
        query
            .column(&mut self.sql)
            .await?
            .into_iter()
            .map(from_name)
            .collect()
    }

    /// Binds the transaction to another workspace of the same repository, and returns the one that
    /// it was bound to.
    pub fn switch_to(&mut self, other: WorkspaceId) -> WorkspaceId {
        self.head = None;
        std::mem::replace(&mut self.workspace, other)
    }

    pub async fn trusted_files(&mut self) -> Result<Option<WorkspaceFiles>> {
        Ok(self
            .parsed(
                self.query("SELECT trusted FROM workspaces WHERE id = $1 AND trusted IS NOT NULL"),
            )
            .await?
            .pop())
    }

    /// The trusted files that apply in the worktree `root`. If a workspace that was created there
    /// has joined this one, its trusted files take precedence.
    pub async fn files_trusted_in(&mut self, root: &str) -> Result<Option<WorkspaceFiles>> {
        let query = self.query(
            "SELECT trusted FROM workspaces WHERE trusted IS NOT NULL
             AND (id = $1 OR (main_id = $1 AND place ->> 'root' = $2 AND place ->> 'root' <>
                 (SELECT place ->> 'root' FROM workspaces WHERE id = $1)))
             ORDER BY id = $1 LIMIT 1",
        );
        Ok(self.parsed(query.bind(root)).await?.pop())
    }

    /// Sets the trusted files of this workspace and of every workspace that has joined it.
    pub async fn set_trusted_files(&mut self, files: &WorkspaceFiles) -> Result<()> {
        let query = self.query("UPDATE workspaces SET trusted = $2 WHERE id = $1 OR main_id = $1");
        self.execute(query.bind(serde_json::to_string(files)?))
            .await
    }

    /// Stores JSON in one of the workspace's own columns.
    pub(crate) async fn set(
        &mut self,
        column: &str,
        value: &(impl serde::Serialize + Sync),
    ) -> Result<()> {
        self.set_in("$1", column, value).await
    }

    /// Stores JSON in a column of the workspace whose id is the SQL expression `workspace_sql`.
    pub(crate) async fn set_in(
        &mut self,
        workspace_sql: &str,
        column: &str,
        value: &(impl serde::Serialize + Sync),
    ) -> Result<()> {
        let query = self.query(format!(
            "UPDATE workspaces SET {column} = $2 WHERE id = {workspace_sql}"
        ));
        self.execute(query.bind(serde_json::to_string(value)?))
            .await
    }
}

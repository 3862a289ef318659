//! reeve's database. Every query goes through a [`Tx`], which is bound to one workspace.

mod audit;
mod ledger;
mod memory;
mod migrate;
mod record;
mod workspace;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_core::id::WorkspaceId;
use reeve_core::problem::{Code, Problem};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Sqlite, SqlitePool, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};

pub use self::ledger::Spending;
pub use self::memory::Memory;
pub use self::record::{Filter, Record};

/// How long a write waits for another process's.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Sql(#[from] sqlx::Error),
    #[error("the database holds a record that cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the database cannot be locked: {0}")]
    Lock(#[from] std::io::Error),
    #[error("the database has format {found}, and this reeve reads up to {known}; upgrade reeve")]
    Newer { found: i64, known: i64 },
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(Code::Store, error.to_string())
    }
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub struct Store {
    pool: SqlitePool,
    /// This process's writers queue here. SQLite would have them sleep and try again.
    turns: Arc<Mutex<()>>,
}

/// A transaction on one workspace. Dropped without [`Tx::commit`], it changes nothing.
pub struct Tx {
    sql: Transaction<'static, Sqlite>,
    workspace: WorkspaceId,
    _turn: Option<OwnedMutexGuard<()>>,
}

impl Store {
    /// Opens the database at `path`, making or upgrading it as needed.
    pub async fn open(path: &Path) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .create_if_missing(true)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(PATIENCE);
        let pool = SqlitePoolOptions::new().max_connections(4).test_before_acquire(false).acquire_timeout(4 * PATIENCE);
        let store = Self { pool: pool.connect_with(options).await?, turns: Arc::default() };
        migrate::run(&store.pool, path).await?;
        Ok(store)
    }

    /// A consistent view, which waits for no writer.
    pub async fn read(&self, workspace: &WorkspaceId) -> Result<Tx> {
        Ok(Tx { sql: self.pool.begin().await?, workspace: workspace.clone(), _turn: None })
    }

    /// Takes the write lock first, so that what the transaction reads is still so when it commits.
    pub async fn write(&self, workspace: &WorkspaceId) -> Result<Tx> {
        let turn = self.turns.clone().lock_owned().await;
        Ok(Tx { sql: self.pool.begin_with("BEGIN IMMEDIATE").await?, workspace: workspace.clone(), _turn: Some(turn) })
    }
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        Ok(self.sql.commit().await?)
    }
}

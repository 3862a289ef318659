//! reeve's database. Every query goes through a [`Tx`], which is bound to one workspace.

mod audit;
mod bell;
mod bulk;
mod learned;
mod ledger;
mod memory;
mod migrate;
mod outbox;
mod pause;
mod queue;
mod record;
mod schedule;
mod token;
mod workspace;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_core::id::WorkspaceId;
use reeve_core::problem::{Code, Problem};
use serde::de::DeserializeOwned;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{Sqlite, SqlitePool, Transaction};
use tokio::sync::{Mutex, OwnedMutexGuard};

pub use self::audit::Search;
use self::bell::Bell;
pub use self::bell::Changes;
pub use self::ledger::Spending;
pub use self::memory::Memory;
pub use self::outbox::Outbox;
pub use self::queue::Ready;
pub use self::record::{Filter, Record};

/// How long a write waits for another process's.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {0}")]
    Sql(#[from] sqlx::Error),
    #[error("the database holds a record that cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the database cannot be made ready: {0}")]
    Lock(#[from] std::io::Error),
    #[error("the database has format {found}, and this reeve reads up to {known}; upgrade reeve")]
    Newer { found: i64, known: i64 },
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = if let Error::Sql(sqlx::Error::Database(said)) = &error { said.code() } else { None };
        // SQLITE_BUSY and its kinds; then SQLITE_FULL, and SQLITE_IOERR_SHMSIZE.
        match code.as_deref() {
            Some("5" | "261" | "517" | "773") => {
                Self::new(Code::Store, format!("another program has kept reeve's database locked for {PATIENCE:?}"))
                    .hint("nothing is lost; close that program, and try again")
            }
            Some("13" | "4874") => Self::new(Code::Store, "the disk that holds reeve's database is full")
                .hint("nothing is lost; make room, and try again"),
            _ => Self::new(Code::Store, error.to_string()),
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
pub struct Store {
    pool: SqlitePool,
    /// This process's writers queue here. SQLite would have them sleep and try again.
    turns: Arc<Mutex<()>>,
    bell: Arc<Bell>,
}

/// A transaction on one workspace. Dropped without [`Tx::commit`], it changes nothing.
pub struct Tx {
    sql: Transaction<'static, Sqlite>,
    workspace: WorkspaceId,
    _turn: Option<OwnedMutexGuard<()>>,
    bell: Arc<Bell>,
    /// Whether it has stored a record or an event, which is what others wait for.
    is_news: bool,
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
        let bell = Arc::new(Bell::new(path.with_extension("bell")));
        let store = Self { pool: pool.connect_with(options).await?, turns: Arc::default(), bell };
        migrate::run(&store.pool, path).await?;
        Ok(store)
    }

    /// A consistent view, which waits for no writer.
    pub async fn read(&self, workspace: &WorkspaceId) -> Result<Tx> {
        Ok(self.bind(self.pool.begin().await?, workspace, None))
    }

    /// Takes the write lock first, so that what the transaction reads is still so when it commits.
    pub async fn write(&self, workspace: &WorkspaceId) -> Result<Tx> {
        let turn = self.turns.clone().lock_owned().await;
        Ok(self.bind(self.pool.begin_with("BEGIN IMMEDIATE").await?, workspace, Some(turn)))
    }

    fn bind(
        &self,
        sql: Transaction<'static, Sqlite>,
        workspace: &WorkspaceId,
        turn: Option<OwnedMutexGuard<()>>,
    ) -> Tx {
        Tx { sql, workspace: workspace.clone(), _turn: turn, bell: self.bell.clone(), is_news: false }
    }

    /// Hears of each change from now on. Listen first, and then read.
    pub fn changes(&self) -> Changes {
        self.bell.listen()
    }

    /// Wakes the listeners for a change that is not in the database.
    pub fn ring(&self) {
        self.bell.ring();
    }
}

impl Tx {
    pub async fn commit(self) -> Result<()> {
        self.sql.commit().await?;
        if self.is_news {
            self.bell.ring();
        }
        Ok(())
    }
}

fn parse_all<T: DeserializeOwned>(bodies: Vec<String>) -> Result<Vec<T>> {
    bodies.iter().map(|body| Ok(serde_json::from_str(body)?)).collect()
}

/// An id or a named value, from its column.
fn from_name<T: DeserializeOwned>(name: String) -> Result<T> {
    Ok(serde_json::from_value(name.into())?)
}

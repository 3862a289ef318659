//! reeve's database: SQLite on one machine, or PostgreSQL for many. Every query goes through a
//! [`Tx`], which is bound to one workspace.

mod db;
mod error;
mod tables;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_core::audit::Head;
use reeve_core::id::WorkspaceId;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, OwnedMutexGuard};

pub use self::db::lease::HeldLock;
use self::db::lease::Lease;
pub use self::db::notifier::Changes;
use self::db::notifier::Notifier;
use self::db::postgres::Server;
use self::db::sql::{Query, Sql};
use self::db::{migrate, sqlite};
pub use self::error::Error;
pub use self::tables::audit::Search;
pub use self::tables::ledger::{Booking, Spending};
pub use self::tables::look::Look;
pub use self::tables::memory::Memory;
pub use self::tables::outbox::Outbox;
pub use self::tables::queue::{QueueEntry, Ready, Skipped};
pub use self::tables::record::{Filter, PlanCounts, Record, Totals};
pub use self::tables::unfinished::Unfinished;
pub use self::tables::workspace::{Need, Registration};

const WAIT_WORTH_LOGGING: Duration = Duration::from_millis(5);

/// How long a write waits for another process to release the write lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone)]
enum Database {
    Sqlite(Arc<sqlite::Pool>),
    Postgres(Arc<Server>),
}

/// A handle to the database. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Store {
    database: Database,
    /// This process's writers wait on this mutex, so that they hold no connection while waiting.
    writer_queue: Arc<Mutex<()>>,
    notifier: Arc<Notifier>,
    /// If set, every write fails once this lease is lost.
    fence: Option<Arc<Lease>>,
}

/// A transaction on one workspace. Dropped without [`Tx::commit`], it changes nothing.
pub struct Tx {
    sql: Sql,
    workspace: WorkspaceId,
    _writer_guard: Option<OwnedMutexGuard<()>>,
    notifier: Arc<Notifier>,
    /// The new head of the audit chain, if this transaction has appended to it.
    head: Option<Head>,
    /// Whether this transaction has stored a record or an event. If so, its commit notifies
    /// listeners.
    has_changed: bool,
}

impl Store {
    /// Opens the SQLite database at `path`, making or upgrading it as needed.
    pub async fn open(path: &Path) -> Result<Self> {
        let pool = sqlite::Pool::at(path);
        migrate::sqlite(&pool, path).await?;
        pool.empty_log_above(sqlite::LARGE_LOG_FILE).await;
        Ok(Self::of(
            Database::Sqlite(pool),
            Notifier::at(path.with_extension("bell")),
        ))
    }

    /// Connects to the PostgreSQL database at `url`, creating or upgrading its tables as needed.
    pub async fn connect(url: &str) -> Result<Self> {
        let server = Server::connect(url).await?;
        migrate::postgres(&server).await?;
        let notifier = Notifier::on(server.pool(1));
        Ok(Self::of(Database::Postgres(server.into()), notifier))
    }

    fn of(database: Database, notifier: Notifier) -> Self {
        Self {
            database,
            writer_queue: Arc::default(),
            notifier: notifier.into(),
            fence: None,
        }
    }

    /// Empties SQLite's write-ahead log, which the next command would otherwise have to read. Also
    /// call it before a large write: if that write fills the disk, the log can be emptied only if
    /// it has nothing to copy to the database.
    pub async fn trim(&self) {
        if let Database::Sqlite(pool) = &self.database {
            pool.empty_log_above(0).await;
        }
    }

    /// Whether other machines may use this store.
    pub fn is_shared(&self) -> bool {
        self.server().is_some()
    }

    fn server(&self) -> Option<&Server> {
        if let Database::Postgres(server) = &self.database {
            Some(server)
        } else {
            None
        }
    }

    /// Begins a read transaction on a consistent snapshot. It does not wait for writers.
    pub async fn read(&self, workspace: &WorkspaceId) -> Result<Tx> {
        Ok(self.bind(self.view().await?, workspace, None))
    }

    async fn view(&self) -> Result<Sql> {
        Ok(match &self.database {
            Database::Sqlite(pool) => Sql::Sqlite(pool.view().await?),
            Database::Postgres(server) => server.view().await?,
        })
    }

    /// Begins a write transaction. It takes the workspace's write lock first, so that what it reads
    /// is still true when it commits.
    pub async fn write(&self, workspace: &WorkspaceId) -> Result<Tx> {
        let started = Instant::now();
        let writer_guard = self.writer_queue.clone().lock_owned().await;
        let sql = match &self.database {
            Database::Sqlite(pool) => Sql::Sqlite(pool.write().await?),
            Database::Postgres(server) => {
                server.write(Some(workspace), self.fence.as_deref()).await?
            }
        };
        let waited = started.elapsed();
        if waited >= WAIT_WORTH_LOGGING {
            tracing::debug!(target: "lock", name = "the store's write lock", ?waited, "taken");
        }
        Ok(self.bind(sql, workspace, Some(writer_guard)))
    }

    fn bind(
        &self,
        sql: Sql,
        workspace: &WorkspaceId,
        _writer_guard: Option<OwnedMutexGuard<()>>,
    ) -> Tx {
        Tx {
            sql,
            workspace: workspace.clone(),
            _writer_guard,
            notifier: self.notifier.clone(),
            head: None,
            has_changed: false,
        }
    }

    /// Subscribes to changes from now on. Subscribe before reading, so that no change is missed.
    pub fn changes(&self) -> Changes {
        self.notifier.listen()
    }
}

impl Tx {
    /// A query whose `$1` is the workspace.
    fn query(&self, text: impl Into<String>) -> Query {
        Query::new(text).bind(self.workspace.as_str())
    }

    async fn execute(&mut self, query: Query) -> Result<()> {
        query.execute(&mut self.sql).await.map(drop)
    }

    /// Runs a query with one column, and parses each row as JSON.
    async fn parsed<T: DeserializeOwned>(&mut self, query: Query) -> Result<Vec<T>> {
        let bodies: Vec<String> = query.column(&mut self.sql).await?;
        bodies
            .iter()
            .map(|body| Ok(serde_json::from_str(body)?))
            .collect()
    }

    async fn parsed_one<T: DeserializeOwned>(&mut self, query: Query) -> Result<T> {
        Ok(self
            .parsed(query)
            .await?
            .pop()
            .ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.has_changed && matches!(self.sql, Sql::Postgres(..)) {
            self.sql.script(db::notifier::NOTIFY).await?;
        }
        self.sql.commit().await?;
        if self.has_changed {
            self.notifier.notify();
        }
        Ok(())
    }
}

/// Parses an id or an enum variant from a text column.
fn from_name<T: DeserializeOwned>(name: String) -> Result<T> {
    Ok(serde_json::from_value(name.into())?)
}

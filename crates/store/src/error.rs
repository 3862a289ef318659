//! What can go wrong with the database, and what a person is told of it.

use reeve_core::problem::{Code, Problem};
use rusqlite::ErrorCode;
use rusqlite::ffi::SQLITE_IOERR_SHMSIZE;

use crate::PATIENCE;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database failed: {}", cause(.0))]
    Sql(#[from] sqlx::Error),
    #[error("the database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the database failed: none of its connections came free")]
    Crowded,
    #[error("the database holds a record that cannot be read: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the database cannot be made ready: {0}")]
    Lock(#[from] std::io::Error),
    #[error("the database has format {found}, and this reeve reads up to {known}; upgrade reeve")]
    Newer { found: i64, known: i64 },
    #[error("`url` under [store] in config.toml {0}")]
    Address(String),
    #[error("cannot connect to PostgreSQL at {place}: {cause}")]
    Unreachable { place: String, cause: String },
    #[error("this process has lost its lease on the database, and another may have taken its work")]
    LeaseLost,
}

/// The database's own words, if it gave any.
pub fn cause(error: &sqlx::Error) -> String {
    error.as_database_error().map_or_else(|| error.to_string(), |said| said.message().to_owned())
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = if let Error::Sql(sqlx::Error::Database(said)) = &error { said.code() } else { None };
        let sqlite = if let Error::Sqlite(error) = &error { error.sqlite_error() } else { None };
        let is_locked = sqlite.is_some_and(|it| it.code == ErrorCode::DatabaseBusy);
        let is_full =
            sqlite.is_some_and(|it| it.code == ErrorCode::DiskFull || it.extended_code == SQLITE_IOERR_SHMSIZE);
        match (code.as_deref(), &error) {
            (code, _) if is_locked || code == Some("55P03") => {
                Self::new(Code::Store, format!("another program has kept reeve's database locked for {PATIENCE:?}"))
                    .hint("nothing is lost; close that program, and try again")
            }
            (code, _) if is_full || code == Some("53100") => {
                Self::new(Code::Store, "the disk that holds reeve's database is full")
                    .hint("nothing is lost; make room, and try again")
            }
            (Some("RV001"), _) => Self::new(Code::Store, Error::LeaseLost.to_string()),
            (_, Error::Address(_)) => Self::new(Code::InvalidFile, error.to_string())
                .hint("write it as postgres://USER@HOST/DATABASE, and put the password in PGPASSWORD"),
            (_, Error::Unreachable { cause, .. }) if cause.contains("password") => {
                Self::new(Code::Store, error.to_string()).hint("put the right one in PGPASSWORD or ~/.pgpass")
            }
            (_, Error::Unreachable { .. }) => Self::new(Code::Store, error.to_string())
                .hint("check `url` under [store] in config.toml; for a private certificate, add `?sslrootcert=FILE`"),
            _ => Self::new(Code::Store, error.to_string()),
        }
    }
}

//! Brings a database up to this release's format. What a released migration does never changes.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use crate::db::postgres::Server;
use crate::db::sql::{Query, Sql};
use crate::db::sqlite::{Pool, PooledConnection};
use crate::{Error, Result};

/// The script that both databases run, and the additions for each.
struct Migration {
    common: &'static str,
    sqlite: &'static str,
    postgres: &'static str,
}

const MIGRATIONS: &[Migration] = &[
    Migration {
        common: include_str!("../../migrations/0001_initial.sql"),
        sqlite: include_str!("../../migrations/0001_initial.sqlite.sql"),
        postgres: include_str!("../../migrations/0001_initial.postgres.sql"),
    },
    Migration {
        common: include_str!("../../migrations/0002_team.sql"),
        sqlite: include_str!("../../migrations/0002_team.sqlite.sql"),
        postgres: "",
    },
    Migration {
        common: include_str!("../../migrations/0003_server.sql"),
        sqlite: "",
        postgres: "",
    },
    Migration {
        common: include_str!("../../migrations/0004_workers.sql"),
        sqlite: "",
        postgres: include_str!("../../migrations/0004_workers.postgres.sql"),
    },
    Migration {
        common: concat!(
            include_str!("../../migrations/0005_identity.sql"),
            include_str!("../../migrations/0005_indexes.sql"),
            include_str!("../../migrations/0005_totals.sql")
        ),
        sqlite: "",
        postgres: "",
    },
    Migration {
        common: include_str!("../../migrations/0006_conversations.sql"),
        sqlite: "",
        postgres: include_str!("../../migrations/0006_search.postgres.sql"),
    },
    Migration {
        common: include_str!("../../migrations/0007_forges.sql"),
        sqlite: "",
        postgres: "",
    },
    Migration {
        common: include_str!("../../migrations/0008_attachments.sql"),
        sqlite: "",
        postgres: "",
    },
];
const LATEST_FORMAT: i64 = MIGRATIONS.len() as i64;

pub async fn sqlite(pool: &Arc<Pool>, path: &Path) -> Result<()> {
    let read_format = async || format_of(&mut Sql::Sqlite(pool.view().await?)).await;
    if read_format().await? == LATEST_FORMAT {
        return Ok(());
    }
    // SQLite does not wait for a lock when it changes the journal mode, so a file lock keeps
    // processes from migrating at the same time.
    let lock_file = File::create(path.with_extension("lock"))?;
    let _lock = tokio::task::spawn_blocking(|| lock_file.lock().map(|()| lock_file))
        .await
        .map_err(std::io::Error::other)??;
    // This lets `gc` free space in short steps. It takes effect only on a new database.
    pool.acquire()
        .await?
        .execute("PRAGMA auto_vacuum = INCREMENTAL", &[])?;
    pool.acquire()
        .await?
        .execute("PRAGMA journal_mode = WAL", &[])?;
    if let found @ 1..LATEST_FORMAT = read_format().await? {
        back_up(
            &pool.acquire().await?,
            &path.with_extension(format!("format-{found}.db")),
        )?;
    }
    upgrade(Sql::Sqlite(pool.write().await?)).await
}

pub async fn postgres(server: &Server) -> Result<()> {
    if format_of(&mut server.view().await?).await? == LATEST_FORMAT {
        return Ok(());
    }
    let begin_with_lock =
        "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(hashtext('reeve'), 0)";
    upgrade(
        server
            .pools()
            .begin(|pools| &pools.readers, begin_with_lock.to_owned())
            .await?,
    )
    .await
}

async fn upgrade(mut sql: Sql) -> Result<()> {
    sql.script("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
        .await?;
    let found = format_of(&mut sql).await?;
    for (version, migration) in (1_i64..).zip(MIGRATIONS).skip(found as usize) {
        let Migration {
            common,
            sqlite,
            postgres,
        } = migration;
        let script = match sql {
            Sql::Sqlite(_) => format!("{common}{sqlite}"),
            // Compare ids byte by byte, whatever the database's locale.
            Sql::Postgres(..) => common.replace(" TEXT", " TEXT COLLATE \"C\"") + postgres,
        };
        sql.script(&script).await?;
        Query::new("INSERT INTO migrations (version) VALUES ($1)")
            .bind(version)
            .execute(&mut sql)
            .await?;
    }
    sql.commit().await
}

/// Writes the backup under a temporary name, and renames it once it is complete.
fn back_up(database: &PooledConnection, backup: &Path) -> Result<()> {
    let draft = backup.with_extension("part");
    File::create(&draft)?;
    let copied = database.execute("VACUUM INTO $1", &[draft.to_string_lossy().as_ref().into()]);
    if let Err(error) = copied {
        let _ = std::fs::remove_file(&draft);
        return Err(error);
    }
    File::options().write(true).open(&draft)?.sync_all()?;
    Ok(std::fs::rename(draft, backup)?)
}

/// The database's format version, or 0 if it is empty. Fails if it is newer than this release.
async fn format_of(sql: &mut Sql) -> Result<i64> {
    let has_table = match sql {
        Sql::Sqlite(_) => "SELECT COUNT(*) FROM sqlite_master WHERE name = 'migrations'",
        Sql::Postgres(..) => "SELECT COUNT(to_regclass('migrations'))",
    };
    let found = match Query::new(has_table).value(sql).await? {
        0_i64 => 0,
        _ => {
            Query::new("SELECT COALESCE(MAX(version), 0) FROM migrations")
                .value(sql)
                .await?
        }
    };
    if found > LATEST_FORMAT {
        Err(Error::Newer {
            found,
            known: LATEST_FORMAT,
        })
    } else {
        Ok(found)
    }
}

//! Brings a database up to this release's format. A released migration is never edited.

use std::fs::File;
use std::path::Path;

use sqlx::{SqliteConnection, SqlitePool};

use crate::{Error, Result};

const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/0001_initial.sql"),
    include_str!("../migrations/0002_team.sql"),
    include_str!("../migrations/0003_server.sql"),
];

pub async fn run(pool: &SqlitePool, path: &Path) -> Result<()> {
    if pending(&mut *pool.acquire().await?).await?.is_empty() {
        return Ok(());
    }
    // SQLite does not wait for a lock when it changes its journal, so first users take turns here.
    let turn = File::create(path.with_extension("lock"))?;
    let _turn = tokio::task::spawn_blocking(|| turn.lock().map(|()| turn)).await.map_err(std::io::Error::other)??;
    sqlx::query("PRAGMA journal_mode = WAL").execute(pool).await?;
    let first = pending(&mut *pool.acquire().await?).await?.first().map(|(version, _)| *version);
    if let Some(found) = first.map(|first| first - 1).filter(|found| *found > 0) {
        back_up(pool, &path.with_extension(format!("format-{found}.db"))).await?;
    }
    let mut tx = pool.begin_with("BEGIN IMMEDIATE").await?;
    sqlx::query("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)").execute(&mut *tx).await?;
    for (version, script) in pending(&mut tx).await? {
        sqlx::raw_sql(script).execute(&mut *tx).await?;
        sqlx::query("INSERT INTO migrations (version) VALUES ($1)").bind(version).execute(&mut *tx).await?;
    }
    Ok(tx.commit().await?)
}

/// A backup has its name only once it is whole.
async fn back_up(pool: &SqlitePool, backup: &Path) -> Result<()> {
    let draft = backup.with_extension("part");
    File::create(&draft)?;
    let copied = sqlx::query("VACUUM INTO $1").bind(draft.to_string_lossy()).execute(pool).await;
    copied.inspect_err(|_| _ = std::fs::remove_file(&draft))?;
    File::options().write(true).open(&draft)?.sync_all()?;
    Ok(std::fs::rename(draft, backup)?)
}

async fn pending(sql: &mut SqliteConnection) -> Result<Vec<(i64, &'static str)>> {
    let table = sqlx::query("SELECT 1 FROM sqlite_master WHERE name = 'migrations'").fetch_optional(&mut *sql).await?;
    let found = match table {
        Some(_) => sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations").fetch_one(sql).await?,
        None => 0,
    };
    let known = MIGRATIONS.len() as i64;
    if found > known {
        return Err(Error::Newer { found, known });
    }
    Ok((1..).zip(MIGRATIONS.iter().copied()).filter(|(version, _)| *version > found).collect())
}

//! Copies a workspace from SQLite into another store, row for row, so that its ids and its chain stay as they are.

use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Column, Row, TypeInfo, ValueRef};

use crate::sql::{Query, Sql, Value};
use crate::{Result, Store, Tx};

/// Each comes after those that it refers to. `holds` and `workers` are about live processes, and are empty.
const TABLES: &[&str] = &[
    "events",
    "tasks",
    "sessions",
    "receipts",
    "decisions",
    "artifacts",
    "contents",
    "charges",
    "spend",
    "samples",
    "memory",
    "queue",
    "waits",
    "evidence",
    "lessons",
    "schedules",
    "unfinished",
];
/// These belong to no one workspace. Where both stores have a name, the new store's stays.
const COMMON_TABLES: &[&str] = &["tokens", "pauses"];

impl Store {
    /// Begins to add the workspace of `source` as `root`, in the place of one that has no events.
    /// `None` if this store has a workspace with that id, or one at `root` that has been used.
    pub async fn adopt(&self, source: &mut Tx, root: &str) -> Result<Option<Tx>> {
        let mut tx = self.write(&source.workspace).await?;
        tx.execute(Query::new("DELETE FROM workspaces WHERE root = $1 AND head_seq = 0").bind(root)).await?;
        let taken = tx.query("SELECT COUNT(*) FROM workspaces WHERE id = $1 OR root = $2").bind(root);
        if taken.value::<i64>(&mut tx.sql).await? > 0 {
            return Ok(None);
        }
        copy(source, &mut tx, "workspaces", "id = $1").await?;
        tx.execute(tx.query("UPDATE workspaces SET root = $2 WHERE id = $1").bind(root)).await?;
        for table in TABLES {
            copy(source, &mut tx, table, "workspace_id = $1").await?;
        }
        for table in COMMON_TABLES {
            copy(source, &mut tx, table, "$1 = $1").await?;
        }
        Ok(Some(tx))
    }
}

async fn copy(source: &mut Tx, target: &mut Tx, table: &str, which: &str) -> Result<()> {
    let Sql::Sqlite(sqlite) = &mut source.sql else { return Err(sqlx::Error::InvalidArgument(table.into()).into()) };
    // An artifact may be large.
    let (batch, mut after) = (if table == "contents" { 4 } else { 200 }, 0_i64);
    let tail = if COMMON_TABLES.contains(&table) { "ON CONFLICT DO NOTHING" } else { "" };
    loop {
        // `+` keeps SQLite from an index, by which it would sort the whole table for each batch.
        let text = format!("SELECT rowid, * FROM {table} WHERE +{which} AND rowid > $2 ORDER BY rowid LIMIT {batch}");
        let query = sqlx::query(AssertSqlSafe(text)).bind(source.workspace.as_str()).bind(after);
        let rows = query.fetch_all(&mut **sqlite).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        after = last.try_get(0)?;
        let columns: Vec<&str> = last.columns()[1..].iter().map(Column::name).collect();
        let values = rows.iter().map(|row| (1..row.len()).map(|column| value(row, column)).collect());
        target.sql.insert(&format!("{table} ({})", columns.join(", ")), values.collect::<Result<_>>()?, tail).await?;
    }
}

fn value(row: &SqliteRow, column: usize) -> Result<Value> {
    let raw = row.try_get_raw(column)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Text(None),
        "INTEGER" => Value::Number(row.try_get(column)?),
        "BLOB" => Value::Bytes(row.try_get(column)?),
        _ => Value::Text(row.try_get(column)?),
    })
}

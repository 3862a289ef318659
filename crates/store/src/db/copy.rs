//! Copies a workspace from SQLite into another store, row for row, so that its ids and its audit
//! chain are unchanged.

use rusqlite::Row;
use rusqlite::types::Type;

use crate::db::sql::{Query, Sql, Value};
use crate::{Result, Store, Tx};

/// Each table comes after the tables that it refers to. `holds` and `workers` are omitted: they
/// describe live processes, and are empty.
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
    "totals",
    "queue",
    "waits",
    "evidence",
    "lessons",
    "schedules",
    "unfinished",
    "conversations",
    "looks",
    "sources",
    "attachments",
];
/// Tables that all workspaces share. If both stores have a row with the same name, the target's row
/// is kept.
const COMMON_TABLES: &[&str] = &["tokens", "pauses"];

impl Store {
    /// Copies the workspace of `source` into this store under the name `root`, replacing a
    /// workspace of that name that has no events. Returns the uncommitted transaction, or `None` if
    /// this store has a workspace with the same id, or a used one named `root`.
    pub async fn adopt(&self, source: &mut Tx, root: &str) -> Result<Option<Tx>> {
        let mut tx = self.write(&source.workspace).await?;
        tx.execute(
            Query::new("DELETE FROM workspaces WHERE known_as = $1 AND head_seq = 0").bind(root),
        )
        .await?;
        let taken = tx
            .query("SELECT COUNT(*) FROM workspaces WHERE id = $1 OR known_as = $2")
            .bind(root);
        if taken.value::<i64>(&mut tx.sql).await? > 0 {
            return Ok(None);
        }
        copy(source, &mut tx, "workspaces", "id = $1").await?;
        // `place` and `predecessor` describe folders on one machine, so clear them.
        let rename = tx.query(
            "UPDATE workspaces SET known_as = $2, place = NULL, predecessor = NULL WHERE id = $1",
        );
        tx.execute(rename.bind(root)).await?;
        for table in TABLES {
            copy(source, &mut tx, table, "workspace_id = $1").await?;
        }
        for table in COMMON_TABLES {
            copy(source, &mut tx, table, "$1 = $1").await?;
        }
        Ok(Some(tx))
    }
}

async fn copy(source: &mut Tx, target: &mut Tx, table: &str, condition: &str) -> Result<()> {
    let Sql::Sqlite(sqlite) = &mut source.sql else {
        return Err(sqlx::Error::InvalidArgument(table.into()).into());
    };
    let columns: Vec<String> = sqlite.rows(
        "SELECT name FROM pragma_table_info($1)",
        &[table.into()],
        |row| row.get(0),
    )?;
    let names = columns.join(", ");
    // These rows may be large, so copy only a few at a time.
    let batch = if ["attachments", "contents", "conversations"].contains(&table) {
        4
    } else {
        200
    };
    let mut after = 0_i64;
    let tail = if COMMON_TABLES.contains(&table) {
        "ON CONFLICT DO NOTHING"
    } else {
        ""
    };
    loop {
        // `+` stops SQLite from using an index, which would make it sort the whole table for each
        // batch.
        let text = format!(
            "SELECT rowid, {names} FROM {table} WHERE +{condition} AND rowid > $2 ORDER BY rowid LIMIT {batch}"
        );
        let rows = sqlite.rows(
            &text,
            &[source.workspace.as_str().into(), after.into()],
            |row| {
                let rowid: i64 = row.get(0)?;
                let values = (1..=columns.len()).map(|column| value(row, column));
                Ok((rowid, values.collect::<rusqlite::Result<Vec<_>>>()?))
            },
        )?;
        let (ids, values): (Vec<i64>, Vec<Vec<Value>>) = rows.into_iter().unzip();
        let Some(last) = ids.last() else {
            return Ok(());
        };
        after = *last;
        target
            .sql
            .insert(&format!("{table} ({names})"), values, tail)
            .await?;
    }
}

fn value(row: &Row<'_>, column: usize) -> rusqlite::Result<Value> {
    Ok(match row.get_ref(column)?.data_type() {
        Type::Integer => Value::Number(row.get(column)?),
        Type::Blob => Value::Bytes(row.get(column)?),
        _ => Value::Text(row.get(column)?),
    })
}

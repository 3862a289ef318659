//! One way to write a query for both databases. Its values are bound, and never part of its text.

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Arguments, AssertSqlSafe, FromRow, Postgres, Sqlite, Transaction};

use crate::Result;
use crate::postgres::Pools;

/// An open transaction.
pub enum Sql {
    Sqlite(Transaction<'static, Sqlite>),
    Postgres(Transaction<'static, Postgres>, Pools),
}

/// Only text is ever null.
#[derive(Debug, Clone)]
pub enum Value {
    Text(Option<String>),
    Number(i64),
    Bytes(Vec<u8>),
}

macro_rules! values_from {
    ($($kind:ty => $make:expr,)*) => {
        $(impl From<$kind> for Value {
            fn from(value: $kind) -> Self {
                $make(value)
            }
        })*
    };
}

values_from! {
    String => |text| Self::Text(Some(text)),
    &String => |text: &String| Self::from(text.clone()),
    &str => |text: &str| Self::from(text.to_owned()),
    Option<&str> => |text: Option<&str>| Self::Text(text.map(str::to_owned)),
    i64 => Self::Number,
    u32 => |number: u32| Self::Number(number.into()),
    &[u8] => |bytes: &[u8]| Self::Bytes(bytes.to_vec()),
}

pub trait Row: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin {}
impl<R: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin> Row for R {}

pub struct Query {
    text: String,
    values: Vec<Value>,
}

/// Awaits `$body`, which has the query's text, its arguments and the connection, for whichever database it is.
/// PostgreSQL's future is large, and unboxed it would be part of every caller's.
macro_rules! on_either {
    ($query:expr, $sql:expr, |$text:ident, $arguments:ident, $connection:ident| $body:expr) => {{
        let ($text, values) = (AssertSqlSafe($query.text), $query.values);
        match $sql {
            Sql::Sqlite(tx) => {
                let ($arguments, $connection) = (arguments!(Sqlite, values, |text| text), &mut **tx);
                Ok($body.await?)
            }
            Sql::Postgres(tx, pools) => {
                let ($arguments, $connection) = (arguments!(Postgres, values, without_nul), &mut **tx);
                Box::pin(pools.answer($body)).await
            }
        }
    }};
}

macro_rules! arguments {
    ($database:ty, $values:expr, $fit:expr) => {{
        let mut arguments = <$database as sqlx::Database>::Arguments::default();
        for value in $values {
            let added = match value {
                Value::Text(text) => arguments.add(text.map($fit)),
                Value::Number(number) => arguments.add(number),
                Value::Bytes(bytes) => arguments.add(bytes),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        arguments
    }};
}

/// PostgreSQL's text cannot hold one. Records are JSON, where it is an escape, and so lose nothing.
fn without_nul(text: String) -> String {
    if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text }
}

impl Query {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    /// The value of the next `$N` that the text already has.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn push(&mut self, text: &str) -> &mut Self {
        self.text.push_str(text);
        self
    }

    pub fn push_bind(&mut self, value: impl Into<Value>) -> &mut Self {
        self.values.push(value.into());
        self.push(&format!("${}", self.values.len()))
    }

    /// Returns how many rows it changed.
    pub async fn execute(self, sql: &mut Sql) -> Result<u64> {
        on_either!(self, sql, |text, arguments, connection| {
            async { Ok::<_, sqlx::Error>(sqlx::query_with(text, arguments).execute(connection).await?.rows_affected()) }
        })
    }

    pub async fn rows<R: Row>(self, sql: &mut Sql) -> Result<Vec<R>> {
        on_either!(self, sql, |text, arguments, connection| {
            sqlx::query_as_with(text, arguments).fetch_all(connection)
        })
    }

    pub async fn row<R: Row>(self, sql: &mut Sql) -> Result<R> {
        Ok(self.rows(sql).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    pub async fn column<T>(self, sql: &mut Sql) -> Result<Vec<T>>
    where
        (T,): Row,
    {
        Ok(self.rows::<(T,)>(sql).await?.into_iter().map(|(value,)| value).collect())
    }

    pub async fn value<T>(self, sql: &mut Sql) -> Result<T>
    where
        (T,): Row,
    {
        Ok(self.row::<(T,)>(sql).await?.0)
    }
}

impl Sql {
    /// Adds rows with one statement, which holds at most 32,766 values. `into` is a table and its columns.
    pub async fn insert(&mut self, into: &str, rows: Vec<Vec<Value>>, tail: &str) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut query = Query::new(format!("INSERT INTO {into} VALUES "));
        for (place, row) in rows.into_iter().enumerate() {
            query.push(if place == 0 { "(" } else { "), (" });
            for (place, value) in row.into_iter().enumerate() {
                query.push(if place == 0 { "" } else { ", " });
                match self {
                    // It looks each numbered one up in a list of all the others.
                    Self::Sqlite(_) => query.push("?").values.push(value),
                    Self::Postgres(..) => _ = query.push_bind(value),
                }
            }
        }
        query.push(") ").push(tail);
        query.execute(self).await.map(drop)
    }

    /// Runs several statements, which take no values.
    pub async fn script(&mut self, script: &str) -> Result<()> {
        let script = sqlx::raw_sql(AssertSqlSafe(script.to_owned()));
        match self {
            Self::Sqlite(tx) => _ = script.execute(&mut **tx).await?,
            Self::Postgres(tx, pools) => _ = pools.answer(script.execute(&mut **tx)).await?,
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(tx) => Ok(tx.commit().await?),
            Self::Postgres(tx, pools) => pools.answer(tx.commit()).await,
        }
    }
}

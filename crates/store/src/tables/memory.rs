//! Full-text search over what a workspace has asked for, made and decided.

use reeve_core::id::TaskId;
use reeve_core::task::TaskStatus;

use crate::{Result, Sql, Tx, from_name};

/// Words of a query beyond this many are ignored.
const MAX_WORDS: usize = 32;
/// A shorter word of a search matches only whole words.
const SHORTEST_PREFIX: usize = 3;

/// Whether `letter` is of a script with no spaces between its words, which the index so cannot tell apart.
fn is_unspaced(letter: char) -> bool {
    // Thai and Lao; kana; Han.
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// The words of `query`. None can act as a search operator.
fn words_of(query: &str) -> impl Iterator<Item = &str> {
    query
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(MAX_WORDS)
}

/// One search result.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Memory {
    /// `task`, `artifact` or `decision`.
    pub kind: String,
    pub id: String,
    pub task_id: String,
    pub title: String,
    pub excerpt: String,
}

impl Tx {
    pub async fn remember(
        &mut self,
        kind: &str,
        id: &str,
        task: &TaskId,
        title: &str,
        text: &str,
    ) -> Result<()> {
        let query = self
            .query("INSERT INTO memory (workspace_id, kind, id, task_id, title, text) VALUES ($1, $2, $3, $4, $5, $6)");
        self.execute(
            query
                .bind(kind)
                .bind(id)
                .bind(task.as_str())
                .bind(title)
                .bind(text),
        )
        .await
    }

    /// Indexes a result that nobody has accepted yet. A person's search finds it, and no agent recalls it.
    pub async fn remember_result(
        &mut self,
        id: &str,
        task: &TaskId,
        title: &str,
        text: &str,
    ) -> Result<()> {
        self.remember("result", id, task, title, text).await
    }

    /// The entries before the position `before` that have every word of `query`, or a longer word
    /// that begins with it. Each is given as its position and its task, newest first.
    pub async fn entries_with(
        &mut self,
        query: &str,
        status: Option<TaskStatus>,
        before: i64,
        limit: u32,
    ) -> Result<Vec<(i64, TaskId)>> {
        let is_sqlite = matches!(self.sql, Sql::Sqlite(_));
        let term = |word: &str| match (is_sqlite, word.chars().count() >= SHORTEST_PREFIX) {
            (true, true) => format!("\"{word}\"*"),
            (true, false) => format!("\"{word}\""),
            (false, true) => format!("'{word}':*"),
            (false, false) => format!("'{word}'"),
        };
        let query = query.to_lowercase();
        let (unspaced, words): (Vec<&str>, Vec<&str>) =
            words_of(&query).partition(|word| word.chars().any(is_unspaced));
        if unspaced.is_empty() && words.is_empty() {
            return Ok(Vec::new());
        }
        let mut query = self
            .query("SELECT rowid, task_id FROM memory WHERE workspace_id = $1 AND rowid < $2")
            .bind(before);
        if !words.is_empty() {
            let (condition, and) = if is_sqlite {
                (" AND memory MATCH (", " AND ")
            } else {
                (" AND words @@ to_tsquery('english', ", " & ")
            };
            let terms: Vec<String> = words.into_iter().map(term).collect();
            query.push(condition).push_bind(terms.join(and)).push(")");
        }
        for word in unspaced {
            query
                .push(" AND title || ' ' || text LIKE ")
                .push_bind(format!("%{word}%"));
        }
        if let Some(status) = status {
            query.push(" AND EXISTS (SELECT 1 FROM tasks WHERE workspace_id = $1 AND id = memory.task_id AND status = ").push_bind(status.as_str()).push(")");
        }
        query.push(" ORDER BY rowid DESC LIMIT ").push_bind(limit);
        let rows: Vec<(i64, String)> = query.rows(&mut self.sql).await?;
        rows.into_iter()
            .map(|(position, task)| Ok((position, from_name(task)?)))
            .collect()
    }

    /// The entries that contain any word of `query`, best match first.
    pub async fn recall(&mut self, query: &str, limit: u32) -> Result<Vec<Memory>> {
        let words: Vec<String> = words_of(query).map(|word| format!("\"{word}\"")).collect();
        if words.is_empty() {
            return Ok(Vec::new());
        }
        let query = self.query(match self.sql {
            Sql::Sqlite(_) => {
                "SELECT kind, id, task_id, title, snippet(memory, 5, '', '', '…', 64) FROM memory
                 WHERE memory MATCH $2 AND workspace_id = $1 AND kind <> 'result' ORDER BY rank LIMIT $3"
            }
            Sql::Postgres(..) => {
                "SELECT kind, id, task_id, title,
                        ts_headline('english', left(text, 100000), wanted, 'StartSel=\"\", StopSel=\"\", MinWords=48, MaxWords=64')
                 FROM memory, websearch_to_tsquery('english', $2) wanted
                 WHERE words @@ wanted AND workspace_id = $1 AND kind <> 'result' ORDER BY ts_rank(words, wanted, 1) DESC LIMIT $3"
            }
        });
        let rows = query
            .bind(words.join(" OR "))
            .bind(limit)
            .rows(&mut self.sql)
            .await?;
        Ok(rows
            .into_iter()
            .map(|(kind, id, task_id, title, excerpt)| Memory {
                kind,
                id,
                task_id,
                title,
                excerpt,
            })
            .collect())
    }
}

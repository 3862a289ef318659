//! Which task was made from which issue or imported row.

use std::collections::HashMap;

use reeve_core::audit::sha256;
use reeve_core::id::TaskId;

use crate::{Result, Tx, from_name};

const BATCH: usize = 1000;

/// A key can be longer than an index of PostgreSQL takes.
fn stored(key: &str) -> String {
    sha256(key)[..32].to_owned()
}

impl Tx {
    /// The latest task that was made from each of `keys` that has one.
    pub async fn tasks_from<'a>(&mut self, keys: &[&'a str]) -> Result<HashMap<&'a str, TaskId>> {
        let mut tasks = HashMap::new();
        for batch in keys.chunks(BATCH) {
            let keys: HashMap<String, &str> = batch.iter().map(|key| (stored(key), *key)).collect();
            let query = self.query(
                "SELECT source, task_id FROM json_each($2) wanted CROSS JOIN sources
                 WHERE sources.workspace_id = $1 AND sources.source = wanted.value",
            );
            let wanted = serde_json::to_string(&keys.keys().collect::<Vec<_>>())?;
            let rows: Vec<(String, String)> = query.bind(wanted).rows(&mut self.sql).await?;
            for (source, task) in rows {
                tasks.insert(keys[&source], from_name(task)?);
            }
        }
        Ok(tasks)
    }

    /// No key may be given twice.
    pub async fn save_sources(&mut self, sources: &[(&str, &TaskId)]) -> Result<()> {
        // Sorted rows fill the index page by page.
        let mut sources: Vec<(String, &TaskId)> = sources
            .iter()
            .map(|(key, task)| (stored(key), *task))
            .collect();
        sources.sort_unstable();
        for batch in sources.chunks(BATCH) {
            let row = |(key, task): &(String, &TaskId)| {
                vec![
                    self.workspace.as_str().into(),
                    key.into(),
                    task.as_str().into(),
                ]
            };
            let rows = batch.iter().map(row).collect();
            let replace =
                "ON CONFLICT (workspace_id, source) DO UPDATE SET task_id = excluded.task_id";
            self.sql
                .insert("sources (workspace_id, source, task_id)", rows, replace)
                .await?;
        }
        Ok(())
    }
}

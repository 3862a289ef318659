//! Steps that have begun but whose result is not recorded yet. If the process that began a step
//! dies, another process finishes it.

use reeve_core::task::Task;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Result, Tx};

/// The saved state of an unfinished step. A task has at most one step of each kind.
pub trait Unfinished: Serialize + DeserializeOwned + Sync {
    const STEP: &str;
}

impl Tx {
    pub async fn begin_step<U: Unfinished>(&mut self, task: &str, step: &U) -> Result<()> {
        let query = self.query(
            "INSERT INTO unfinished (workspace_id, step, task_id, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (workspace_id, step, task_id) DO UPDATE SET body = $4",
        );
        self.execute(
            query
                .bind(U::STEP)
                .bind(task)
                .bind(serde_json::to_string(step)?),
        )
        .await
    }

    pub async fn end_step<U: Unfinished>(&mut self, task: &str) -> Result<()> {
        let query = self
            .query("DELETE FROM unfinished WHERE workspace_id = $1 AND step = $2 AND task_id = $3");
        self.execute(query.bind(U::STEP).bind(task)).await
    }

    pub async fn step<U: Unfinished>(&mut self, task: &str) -> Result<Option<U>> {
        let query = self.query(
            "SELECT body FROM unfinished WHERE workspace_id = $1 AND step = $2 AND task_id = $3",
        );
        Ok(self.parsed(query.bind(U::STEP).bind(task)).await?.pop())
    }

    /// The tasks that have an unfinished step of kind `U`, oldest first.
    pub async fn tasks_with_step<U: Unfinished>(&mut self) -> Result<Vec<Task>> {
        let query = self.query(
            "SELECT tasks.body FROM unfinished CROSS JOIN tasks WHERE unfinished.workspace_id = $1 AND step = $2
             AND tasks.workspace_id = $1 AND tasks.id = unfinished.task_id ORDER BY tasks.seq",
        );
        self.parsed(query.bind(U::STEP)).await
    }

    /// The ids of the tasks that have an unfinished step of kind `U`.
    pub async fn tasks_in_step<U: Unfinished>(&mut self) -> Result<Vec<String>> {
        let query =
            self.query("SELECT task_id FROM unfinished WHERE workspace_id = $1 AND step = $2");
        query.bind(U::STEP).column(&mut self.sql).await
    }
}

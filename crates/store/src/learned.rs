//! What a workspace has learnt of its agents: their levels, the evidence for trust, and routing corrections.

use reeve_core::autonomy::{Evidence, Levels, Outcome, WINDOW};
use reeve_core::id::TaskId;
use reeve_core::receipt::Receipt;
use reeve_core::router::Lesson;

use crate::{Result, Tx, from_name, parse_all};

/// How many of the latest corrections the router is given.
const LESSONS: u32 = 500;

impl Tx {
    pub async fn levels(&mut self) -> Result<Levels> {
        let query = sqlx::query_scalar("SELECT autonomy FROM workspaces WHERE id = $1").bind(self.workspace.as_str());
        let levels: String = query.fetch_one(&mut *self.sql).await?;
        Ok(serde_json::from_str(&levels)?)
    }

    pub async fn save_levels(&mut self, levels: &Levels) -> Result<()> {
        let query = sqlx::query("UPDATE workspaces SET autonomy = $2 WHERE id = $1").bind(self.workspace.as_str());
        query.bind(serde_json::to_string(levels)?).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// A run has each outcome at most once.
    pub async fn save_evidence(&mut self, run: &Receipt, outcome: Outcome) -> Result<()> {
        sqlx::query(
            "INSERT INTO evidence (workspace_id, run_id, outcome, agent, capability, level, seq)
             SELECT id, $2, $3, $4, $5, $6, head_seq FROM workspaces WHERE id = $1 ON CONFLICT DO NOTHING",
        )
        .bind(self.workspace.as_str())
        .bind(run.run_id.as_str())
        .bind(outcome.as_str())
        .bind(&run.agent)
        .bind(&run.capability)
        .bind(run.autonomy.as_str())
        .execute(&mut *self.sql)
        .await?;
        Ok(())
    }

    /// A capability's latest outcomes, newest first.
    pub async fn evidence(&mut self, agent: &str, capability: &str) -> Result<Vec<Evidence>> {
        let query = sqlx::query_as(
            "SELECT run_id, outcome, level FROM evidence WHERE workspace_id = $1 AND agent = $2 AND capability = $3
             ORDER BY seq DESC LIMIT $4",
        );
        let query = query.bind(self.workspace.as_str()).bind(agent).bind(capability).bind(WINDOW);
        let evidence = |(run, outcome, level)| {
            Ok(Evidence { run_id: from_name(run)?, outcome: from_name(outcome)?, level: from_name(level)? })
        };
        query.fetch_all(&mut *self.sql).await?.into_iter().map(evidence).collect()
    }

    /// A later lesson from the same task replaces the earlier.
    pub async fn save_lesson(&mut self, task: &TaskId, lesson: &Lesson) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO lessons (workspace_id, task_id, seq, body) SELECT id, $2, head_seq, $3 FROM workspaces WHERE id = $1
             ON CONFLICT (workspace_id, task_id) DO UPDATE SET seq = excluded.seq, body = $3",
        );
        let query = query.bind(self.workspace.as_str()).bind(task.as_str());
        query.bind(serde_json::to_string(lesson)?).execute(&mut *self.sql).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn lessons(&mut self) -> Result<Vec<Lesson>> {
        let query = sqlx::query_scalar("SELECT body FROM lessons WHERE workspace_id = $1 ORDER BY seq DESC LIMIT $2");
        let mut lessons =
            parse_all(query.bind(self.workspace.as_str()).bind(LESSONS).fetch_all(&mut *self.sql).await?)?;
        lessons.reverse();
        Ok(lessons)
    }
}

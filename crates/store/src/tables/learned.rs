//! What a workspace has learnt about its agents: their autonomy levels, the evidence for trusting
//! them, and routing corrections.

use reeve_core::autonomy::{Evidence, Levels, Outcome, WINDOW};
use reeve_core::id::TaskId;
use reeve_core::receipt::Receipt;
use reeve_core::router::Lesson;

use crate::tables::record::totals::micros_in;
use crate::tables::workspace::MAIN;
use crate::{Result, Tx, from_name};

/// How many of the latest corrections the router is given.
const LESSONS: u32 = 500;

/// How many of the latest runs models are compared by.
const COMPARED_RUNS: u32 = 5000;

impl Tx {
    pub async fn levels(&mut self) -> Result<Levels> {
        self.parsed_one(self.query(format!("SELECT autonomy FROM workspaces WHERE id = {MAIN}")))
            .await
    }

    pub async fn save_levels(&mut self, levels: &Levels) -> Result<()> {
        self.set_in(MAIN, "autonomy", levels).await
    }

    /// Records an outcome of a run. A repeat of the same outcome is ignored.
    pub async fn save_evidence(&mut self, run: &Receipt, outcome: Outcome) -> Result<()> {
        let query = self.query(
            "INSERT INTO evidence (workspace_id, run_id, outcome, agent, capability, level, seq)
             SELECT id, $2, $3, $4, $5, $6, head_seq FROM workspaces WHERE id = $1 ON CONFLICT DO NOTHING",
        );
        let query = query.bind(run.run_id.as_str()).bind(outcome.as_str());
        self.execute(
            query
                .bind(&run.agent)
                .bind(&run.capability)
                .bind(run.autonomy.as_str()),
        )
        .await
    }

    /// Replaces the credit that a run had for its result with a revert.
    pub async fn save_revert(&mut self, run: &Receipt) -> Result<()> {
        let query = self.query(
            "DELETE FROM evidence WHERE workspace_id = $1 AND run_id = $2 AND outcome IN ('accepted', 'applied')",
        );
        self.execute(query.bind(run.run_id.as_str())).await?;
        self.save_evidence(run, Outcome::Reverted).await
    }

    /// For each capability and model: its runs of work, what they cost in micro-dollars, how many were
    /// judged, and how many of those were accepted.
    pub async fn results_by_model(&mut self) -> Result<Vec<(String, String, i64, i64, i64, i64)>> {
        let with_outcome = |condition: &str| {
            format!(
                "COUNT(CASE WHEN EXISTS (SELECT 1 FROM evidence WHERE evidence.workspace_id = $1
                 AND evidence.run_id = run.id AND outcome {condition}) THEN 1 END)"
            )
        };
        let query = self.query(format!(
            "SELECT body ->> 'capability', body ->> 'model', COUNT(*), CAST(SUM({}) AS BIGINT), {}, {}
             FROM (SELECT * FROM receipts WHERE workspace_id = $1 ORDER BY seq DESC LIMIT {COMPARED_RUNS}) run
             WHERE COALESCE(body ->> 'purpose', 'work') = 'work'
             AND body ->> 'provider' IS NOT NULL AND status NOT IN ('running', 'refused')
             GROUP BY 1, 2 ORDER BY 1, 2",
            micros_in("cost_usd"),
            with_outcome("<> 'declined'"),
            with_outcome("IN ('accepted', 'applied')"),
        ));
        query.rows(&mut self.sql).await
    }

    /// A capability's latest outcomes, newest first.
    pub async fn evidence(&mut self, agent: &str, capability: &str) -> Result<Vec<Evidence>> {
        let query = self.query(
            "SELECT run_id, outcome, level FROM evidence WHERE workspace_id = $1 AND agent = $2 AND capability = $3
             ORDER BY seq DESC LIMIT $4",
        );
        let evidence = |(run, outcome, level)| {
            Ok(Evidence {
                run_id: from_name(run)?,
                outcome: from_name(outcome)?,
                level: from_name(level)?,
            })
        };
        query
            .bind(agent)
            .bind(capability)
            .bind(WINDOW)
            .rows(&mut self.sql)
            .await?
            .into_iter()
            .map(evidence)
            .collect()
    }

    /// A later lesson from the same task replaces the earlier.
    pub async fn save_lesson(&mut self, task: &TaskId, lesson: &Lesson) -> Result<()> {
        let query = self.query(
            "INSERT INTO lessons (workspace_id, task_id, seq, body) SELECT id, $2, head_seq, $3 FROM workspaces WHERE id = $1
             ON CONFLICT (workspace_id, task_id) DO UPDATE SET seq = excluded.seq, body = $3",
        );
        self.execute(
            query
                .bind(task.as_str())
                .bind(serde_json::to_string(lesson)?),
        )
        .await
    }

    /// The latest routing corrections, oldest first.
    pub async fn lessons(&mut self) -> Result<Vec<Lesson>> {
        let query = self
            .query("SELECT body FROM lessons WHERE workspace_id = $1 ORDER BY seq DESC LIMIT $2");
        let mut lessons = self.parsed(query.bind(LESSONS)).await?;
        lessons.reverse();
        Ok(lessons)
    }
}

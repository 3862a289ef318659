//! What an overview of the workspace needs: the first few of each list, and counts of the rest.

use std::collections::BTreeMap;

use jiff::Timestamp;
use reeve_core::audit::event::EventKind;
use reeve_core::decision::{Decision, DecisionKind};
use reeve_core::id::TaskId;
use reeve_core::money::Cost;
use reeve_core::task::{Kind, Task, TaskStatus};

use super::totals::micros_in;
use crate::tables::Overview;
use crate::tables::ledger::cost_of;
use crate::{Result, from_name};

/// An SQL condition that leaves out the tasks that only answer `reeve route` or `reeve doctor`.
pub(super) const IS_WORK: &str =
    "COALESCE(task.body ->> 'next', 'work') NOT IN ('route_query', 'live_check')";

impl Overview<'_> {
    /// The oldest tasks that have `status`, without the nodes that hold them.
    pub async fn oldest_tasks(&mut self, status: TaskStatus, limit: u32) -> Result<Vec<Task>> {
        let query = self.tx.query(format!(
            "SELECT body FROM tasks task WHERE workspace_id = $1 AND status = $2 AND body ->> 'kind' = 'task' AND {IS_WORK}
             ORDER BY seq LIMIT $3"
        ));
        self.tx
            .parsed(query.bind(status.as_str()).bind(limit))
            .await
    }

    /// The newest of an agent's tasks that have the open `status`, and how many have it.
    pub async fn open_tasks_of(
        &mut self,
        agent: &str,
        status: TaskStatus,
        limit: u32,
    ) -> Result<(Vec<Task>, usize)> {
        // The last condition is there so that the partial index applies.
        let from = "FROM tasks WHERE workspace_id = $1 AND status = $2 AND body ->> 'agent' = $3
                    AND status NOT IN ('done', 'cancelled')";
        let count = self
            .tx
            .query(format!("SELECT COUNT(*) {from}"))
            .bind(status.as_str())
            .bind(agent);
        let count: i64 = count.value(&mut self.tx.sql).await?;
        let newest = self
            .tx
            .query(format!("SELECT body {from} ORDER BY seq DESC LIMIT $4"));
        let newest = newest.bind(status.as_str()).bind(agent).bind(limit);
        let tasks = self.tx.parsed(newest).await?;
        Ok((tasks, count as usize))
    }

    /// The ids of the open initiatives, oldest first.
    pub async fn open_initiatives(&mut self) -> Result<Vec<TaskId>> {
        let query = self.tx.query(
            "SELECT id FROM tasks WHERE workspace_id = $1 AND task_id IS NULL AND body ->> 'kind' <> 'task'
             AND status NOT IN ('done', 'cancelled') AND body ->> 'kind' = 'initiative' ORDER BY seq",
        );
        query
            .column(&mut self.tx.sql)
            .await?
            .into_iter()
            .map(from_name)
            .collect()
    }

    /// The pending decisions of one kind, newest first.
    pub async fn pending_of_kind(&mut self, kind: DecisionKind) -> Result<Vec<Decision>> {
        let query = self.tx.query(
            "SELECT body FROM decisions WHERE workspace_id = $1 AND status = 'pending' AND body ->> 'kind' = $2
             ORDER BY seq DESC",
        );
        self.tx.parsed(query.bind(kind.as_str())).await
    }

    /// The sequence number of the first audit event at or after `since`, found by binary search.
    pub async fn first_seq_since(&mut self, since: Timestamp) -> Result<i64> {
        let mut low = 1;
        let mut high = self.tx.head().await?.seq + 1;
        while low < high {
            let middle = low + (high - low) / 2;
            let query = self
                .tx
                .query("SELECT body ->> 'at' FROM events WHERE workspace_id = $1 AND seq = $2");
            let at: Option<Option<String>> =
                query.bind(middle).column(&mut self.tx.sql).await?.pop();
            match at.flatten().and_then(|at| at.parse::<Timestamp>().ok()) {
                Some(at) if at < since => low = middle + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }

    /// For the runs that ended at or after `seq`: the number with each status, and their total
    /// cost.
    pub async fn runs_since(&mut self, seq: i64) -> Result<(BTreeMap<String, usize>, Cost)> {
        let [total, unconfirmed] = ["cost_usd", "unconfirmed_usd"].map(micros_in);
        let query = self.tx.query(format!(
            "SELECT run.status, COUNT(*), CAST(SUM({total}) AS BIGINT), CAST(SUM({unconfirmed}) AS BIGINT)
             FROM events CROSS JOIN receipts run WHERE run.workspace_id = $1 AND run.id = events.run_id
             AND events.workspace_id = $1 AND events.kind = 'run.finished' AND events.seq >= $2 GROUP BY 1"
        ));
        let rows: Vec<(String, i64, i64, i64)> = query.bind(seq).rows(&mut self.tx.sql).await?;
        let cost = rows
            .iter()
            .map(|(.., total, unconfirmed)| cost_of(*total, *unconfirmed))
            .sum();
        Ok((
            rows.into_iter()
                .map(|(status, runs, ..)| (status, runs as usize))
                .collect(),
            cost,
        ))
    }

    /// The tasks and nodes that became done at or after `seq` and are still done, in order of
    /// completion.
    pub async fn done_since(&mut self, seq: i64) -> Result<Vec<(TaskId, Kind)>> {
        let query = self.tx.query(format!(
            "SELECT task.id, task.body ->> 'kind' FROM (
               SELECT body -> 'data' ->> 'task_id' AS id, MAX(seq) AS seq FROM events
               WHERE workspace_id = $1 AND kind = 'task.done' AND seq >= $2 GROUP BY 1
             ) done CROSS JOIN tasks task
             WHERE task.workspace_id = $1 AND task.id = done.id AND task.status = 'done' AND {IS_WORK} ORDER BY done.seq"
        ));
        let rows: Vec<(String, String)> = query.bind(seq).rows(&mut self.tx.sql).await?;
        rows.into_iter()
            .map(|(id, kind)| Ok((from_name(id)?, from_name(kind)?)))
            .collect()
    }

    /// The sequence numbers, from `seq` on, of the events of type `kind`. With `about`, only events
    /// about that kind of decision.
    pub async fn seqs_since(
        &mut self,
        seq: i64,
        kind: EventKind,
        about: Option<DecisionKind>,
    ) -> Result<Vec<i64>> {
        let query = self
            .tx
            .query("SELECT seq FROM events WHERE workspace_id = $1 AND kind = $2 AND seq >= $3");
        let mut query = query.bind(kind.as_str()).bind(seq);
        if let Some(about) = about {
            query
                .push(" AND body -> 'data' ->> 'kind' = ")
                .push_bind(about.as_str());
        }
        query.column(&mut self.tx.sql).await
    }
}

//! Closes the runs and sessions whose process died: their work is kept, their spend booked, and
//! their holds released.

use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::session::Session;
use reeve_core::task::Purpose;
use reeve_core::transcript::Step;
use reeve_store::Filter;

use crate::run::Product;
use crate::{Engine, Result};

impl Engine {
    /// Returns whether any run or session was on record as running.
    pub(crate) async fn recover(&self) -> Result<bool> {
        self.finish_landings().await?;
        let running = Filter { task: None, status: Some(RunStatus::Running.as_str()) };
        let receipts: Vec<Receipt> = self.read().await?.all(running).await?;
        let has_runs = !receipts.is_empty();
        for receipt in receipts {
            // A live run holds its task's lock.
            let Some(_lock) = self.try_lock(receipt.task_id.as_str())? else { continue };
            let mut receipt: Receipt = self.read().await?.get(receipt.run_id.as_str()).await?;
            if receipt.status != RunStatus::Running {
                continue;
            }
            let product = self.salvage(&receipt).await.unwrap_or_else(|problem| {
                receipt.warnings.push(problem.message);
                None
            });
            receipt.error = Some(Problem::new(Code::Interrupted, "reeve ended before the run did"));
            self.close(receipt, product).await?;
        }
        let sessions: Vec<Session> = self.read().await?.all(running).await?;
        for session in &sessions {
            if let Some(_lock) = self.try_lock(session.id.as_str())? {
                self.end_session(&session.id, Some("reeve ended before the session did".to_owned())).await?;
            }
        }
        Ok(has_runs || !sessions.is_empty())
    }

    /// The longest thing that the writer of a document said, unless the task has more already.
    async fn last_draft(&self, receipt: &Receipt) -> Result<Option<Product>> {
        let earlier = match self.task(receipt.task_id.as_str()).await?.artifact_id {
            Some(id) => self.artifact(id.as_str()).await?.0.bytes,
            None => 0,
        };
        let said = self.transcript(&receipt.run_id, u64::MAX)?.filter_map(|entry| match entry.step {
            Step::Message { text } if text.len() as u64 > earlier && receipt.purpose == Purpose::Work => Some(text),
            _ => None,
        });
        Ok(said.max_by_key(String::len).map(Product::Document))
    }

    async fn salvage(&self, receipt: &Receipt) -> Result<Option<Product>> {
        // What kept it from being collected, such as a full disk, may have kept its run from being closed.
        let _ = std::fs::rename(self.uncollected(&receipt.run_id), self.checkout_of(receipt).work());
        if !self.checkout_of(receipt).has_baseline() {
            return self.last_draft(receipt).await;
        }
        let profile = self.catalog().await.and_then(|catalog| catalog.policies.profile(&receipt.profile));
        let profile = profile.map_err(|problem| self.put_aside(receipt, problem))?;
        let collected = self.collect(receipt, &self.host(), &profile).await?;
        Ok((!collected.paths.is_empty()).then(|| Product::Diff { collected, reason: String::new() }))
    }
}

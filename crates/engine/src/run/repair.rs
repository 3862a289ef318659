//! Has the agent mend its change until that passes, and picks the attempt to offer.

use std::time::Instant;

use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::proof::Finding;
use reeve_core::text::count;
use reeve_core::transcript::Step;

use super::diff::{Change, Prepared, Start};
use super::prompt;
use super::work::Work;
use crate::Result;
use crate::closing::product::Product;
use crate::workdir::collect;
use crate::workdir::examine::{Examined, Examiner};

/// A change whose hooks and check have run.
#[derive(Clone)]
struct Attempt {
    /// As the agent left it, before any hook.
    change: Change,
    examined: Examined,
    contract_misses: Vec<String>,
    messages_read: usize,
}

impl Attempt {
    /// Whether `change` differs in nothing that could make it fare better.
    fn is_repeated_by(&self, change: &Change) -> bool {
        let is_about_message = self.examined.has_passed()
            || self
                .examined
                .failed_hooks()
                .any(|hook| hook.name == "commit-msg");
        self.change.collected.patch == change.collected.patch
            && (!is_about_message || self.change.message == change.message)
    }
}

/// The attempts of one run.
#[derive(Default)]
struct Attempts {
    latest: Option<Attempt>,
    latest_that_passed: Option<Attempt>,
    at_base: Option<Finding>,
    is_out_of_money: bool,
}

/// Whether a turn that ends so leaves the run's earlier attempts fit to offer. After a stop or an
/// outage the work goes on later, and a guard's refusal must be seen.
fn ends_only_the_turn(problem: &Problem) -> bool {
    let codes = [
        Code::CapReached,
        Code::AgentFailed,
        Code::MaxIterations,
        Code::TimedOut,
        Code::Stalled,
        Code::ProviderError,
    ];
    (codes.contains(&problem.code) && problem.outage().is_none())
        || problem.cause == Some(Cause::ResourceLimit)
}

impl Work<'_> {
    /// Gives the agent turns until its change passes, or it may have no more.
    pub(super) async fn make_change(
        &mut self,
        prepared: &Prepared<'_>,
        mut start: Start,
    ) -> Result<()> {
        let examiner = Examiner {
            shop: prepared.shop,
            history: &prepared.history,
            tip: &prepared.tip,
            environment: &prepared.environment,
            folder: self.cx.task_folder(&self.task.id).join("check"),
            timeout: self.dispatch.timeout,
            check: self.check.clone(),
            choice: &self.dispatch.check,
        };
        let mut attempts = Attempts::default();
        loop {
            let made = match &self.dispatch.destination {
                Some(destination) => {
                    Box::pin(self.write_and_save(prepared, &mut start, destination)).await
                }
                None => self.execute_and_collect(prepared, &mut start).await,
            };
            let change = match made {
                Ok(Some(change)) => change,
                Ok(None) => return Ok(()),
                Err(problem) if attempts.latest.is_some() && ends_only_the_turn(&problem) => {
                    attempts.is_out_of_money = problem.code == Code::CapReached;
                    self.warn(vec![format!("the agent's last turn was cut short, so an earlier attempt stands: {problem}")]);
                    break;
                }
                Err(problem) => return Err(problem),
            };
            let began = Instant::now();
            let failures = self.judge(&examiner, &mut attempts, change).await?;
            // The run's time limit is on the agent's work. Each check has its own.
            self.supervision.deadline += began.elapsed();

            let wants_repair = !failures.is_empty() && self.receipt.repairs < self.dispatch.repairs;
            if !wants_repair && !self.has_unread_message().await? {
                break;
            }
            if !self.may_repair().await? {
                self.warn(vec![
                    "a cap is used up, so the agent gets no further turn".to_owned(),
                ]);
                break;
            }
            if wants_repair {
                self.receipt.repairs += 1;
                let text = format!(
                    "repair {} of {}",
                    self.receipt.repairs, self.dispatch.repairs
                );
                self.supervision.tell(Step::Notice { text }).await;
            }
            start.earlier.failures = failures;
        }
        self.offer(&examiner, attempts).await
    }

    /// Examines `change`. Returns what to tell the agent, if another turn could mend it.
    async fn judge(
        &mut self,
        examiner: &Examiner<'_>,
        attempts: &mut Attempts,
        change: Change,
    ) -> Result<Vec<String>> {
        let messages_read = self.receipt.messages_read;
        if let Some(same) = attempts
            .latest
            .as_mut()
            .filter(|latest| latest.is_repeated_by(&change))
        {
            same.messages_read = messages_read;
            let text = "the turn has changed nothing".to_owned();
            self.supervision.tell(Step::Notice { text }).await;
            return Ok(Vec::new());
        }
        let examined = examiner
            .examine(change.collected.clone(), change.message.clone())
            .await?;
        if examined.failed_check().is_some() && attempts.at_base.is_none() {
            attempts.at_base = examiner.check_at_base(&examined.collected).await?;
        }
        let failures = if change.collected.paths.is_empty() {
            Vec::new()
        } else {
            prompt::failures(examined.check.as_ref(), &examined.hooks, attempts.at_base)
        };
        let attempt = Attempt {
            change,
            examined,
            contract_misses: self.receipt.contract_misses.clone(),
            messages_read,
        };
        if let Some(passed) = attempts
            .latest
            .replace(attempt)
            .filter(|earlier| earlier.examined.has_passed())
        {
            attempts.latest_that_passed = Some(passed);
        }
        Ok(failures)
    }

    /// Makes the latest attempt that passed the run's result, or else the latest.
    async fn offer(&mut self, examiner: &Examiner<'_>, attempts: Attempts) -> Result<()> {
        let Attempts {
            latest,
            latest_that_passed,
            at_base,
            is_out_of_money,
        } = attempts;
        let Attempt {
            change,
            examined,
            contract_misses,
            messages_read,
        } = match (latest, latest_that_passed) {
            (Some(latest), Some(earlier)) if !latest.examined.has_passed() => {
                self.warn(vec![
                    "a later attempt failed, so this is the last one that passed".to_owned(),
                ]);
                earlier
            }
            (Some(latest), _) => latest,
            (None, _) => return Ok(()),
        };
        let result = &examined.collected.commits.result;
        if self.product.as_ref().and_then(Product::commit) != Some(result) {
            collect::keep_through_outage(self.cx, &self.receipt, result, &self.supervision.cancel)
                .await?;
        }
        let offered = Change {
            collected: examined.collected.clone(),
            message: examined.commit_message.clone(),
            ..change
        };
        self.product = Some(offered.into_product());
        self.receipt.contract_misses = contract_misses;
        self.receipt.messages_read = messages_read;
        examined.record_on(&mut self.receipt);
        self.note_fault(examined.fault.clone());
        self.warn(examined.warnings.clone());
        self.receipt.proof = examiner.prove(&examined, at_base).await?;

        if !examined.has_passed() && !is_out_of_money && self.may_repair().await? {
            let repairs = count(self.receipt.repairs as usize, "repair");
            let reason = format!(
                "the change by {} still failed after {repairs}",
                self.receipt.model
            );
            self.receipt.handed_to = self.dispatch.successors.after_failure(reason);
        }
        Ok(())
    }
}

//! A run that makes a diff: the agent works in a checkout, and what it changed is gated and checked.

use std::convert::Infallible;

use reeve_core::contract::diff_misses;
use reeve_core::decision::{Decision, DecisionKind};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::text::some_of;
use reeve_core::transcript::Step;
use reeve_repo::{Base, Collected, Collector, Repository};
use reeve_runtime::Supervision;
use reeve_sandbox::Host;
use reeve_store::Filter;

use super::Product;
use super::prompt::Earlier;
use super::work::{UNDER_WAY, Work};
use crate::{Progress, Result};

/// Gets ready to collect the change while a CLI starts.
async fn prepare_meanwhile(collector: &mut Collector, repository: &Repository) -> Infallible {
    tokio::time::sleep(2 * UNDER_WAY).await;
    collector.prepare(repository).await;
    std::future::pending().await
}

impl Work<'_> {
    pub(super) async fn make_diff(&mut self, host: &Host) -> Result<()> {
        let (repository, supervision) = (self.engine.repository()?, self.supervision.clone());
        let bench = self.bench("bench", repository, host, &supervision);
        let base = self.base(repository).await?;
        let (start, mut earlier) = self.earlier_work(repository, &base).await?;
        let (engine, receipt) = (self.engine, self.receipt.clone());
        let kept = async { if engine.is_shared() { Ok(()) } else { engine.keep_commit(&receipt, &start).await } };
        // Neither is dropped half way, which would leave its git running.
        let (exported, kept) = tokio::join!(self.lay_out(&bench, &start), kept);
        let exported = kept.and(exported)?;
        bench.set_up().await?;
        bench.checkout().mark_baseline(host, base, start, exported, !bench.settings.setup.is_empty()).await?;

        let mut result = String::new();
        for _attempt_then_repair in 0..2 {
            let (mut collector, mut draft) = (Collector::of(&bench.checkout(), host), String::new());
            let has_cli = self.dispatch.access.runner.program().is_some();
            let answer = tokio::select! {
                answer = self.turn(bench.agent_plan()?, &earlier, &mut draft) => answer,
                never = prepare_meanwhile(&mut collector, repository), if has_cli => match never {},
            };
            self.blame_sandbox(host, &answer).await?;
            // Whatever ended the turn, what the agent did is kept.
            self.watcher.tell(Progress::Phase("collecting the change".to_owned()));
            let collected =
                self.engine.collect(&self.receipt, collector, &self.dispatch.profile, &supervision.cancel).await?;
            // A repair that the cap has no room for leaves the first answer standing.
            let is_capped = answer.as_ref().is_err_and(|problem| problem.code == Code::CapReached);
            if is_capped
                && !result.is_empty()
                && repository.changed_paths(&result, &collected.commits.result).await?.is_empty()
            {
                break;
            }
            let reason = answer.clone().ok().filter(|answer| !answer.trim().is_empty()).unwrap_or(earlier.answer);
            // An activity that is run by itself owes no change. Without one, its answer is its artifact.
            let only_answers = self.task.activity.is_some() && collected.paths.is_empty();
            let mut misses = if only_answers { Vec::new() } else { diff_misses(&collected.patch, &reason) };
            misses.extend(self.output(&reason).and_then(|output| output.err()).unwrap_or_default());
            result.clone_from(&collected.commits.result);
            earlier = Earlier { answer: reason.clone(), has_changes: !collected.paths.is_empty(), misses, ..earlier };
            let gated = self.gate(&collected).await;
            if (answer.is_ok() && !self.has_escalated()) || earlier.has_changes || !collected.in_submodules.is_empty() {
                self.product =
                    Some(if only_answers { Product::Document(reason) } else { Product::Diff { collected, reason } });
            }
            answer.and(gated)?;
            if self.has_escalated() {
                return Ok(());
            }
            self.receipt.contract_misses.clone_from(&earlier.misses);
            if earlier.misses.is_empty() || !self.may_repair().await? {
                break;
            }
        }

        if let Some(command) = &self.dispatch.check {
            // The check has its own time: a slow agent must not make it fail.
            let deadline = tokio::time::Instant::now() + self.dispatch.timeout;
            let supervision = Supervision { deadline, ..supervision.clone() };
            let bench = self.bench("check", repository, host, &supervision);
            self.receipt.check = Some(bench.check(&result, command).await?);
        }
        Ok(())
    }

    /// The commit to check out: `base`, with what earlier runs of the task did.
    async fn earlier_work(&self, repository: &Repository, base: &Base) -> Result<(String, Earlier)> {
        let Some(id) = &self.task.artifact_id else { return Ok((base.commit.clone(), Earlier::default())) };
        let (artifact, content) = self.engine.artifact(id.as_str()).await?;
        let Some(commits) = artifact.commits.clone() else {
            let said = format!(
                "# What you wrote earlier\n\nNone of it is in the files.\n\n{}",
                String::from_utf8_lossy(&content)
            );
            return Ok((base.commit.clone(), Earlier { setbacks: vec![said], ..Earlier::default() }));
        };
        repository.obtain(&commits.result).await?;
        let replay = repository.replay(&commits, &base.commit).await?;
        let has_changes = replay.tree != repository.tree_of(&base.commit).await?;
        let start = repository.private_commit(&replay.tree, Some(&base.commit), "Earlier work on this task").await?;

        let mut tx = self.engine.read().await?;
        let check = tx.get::<Receipt>(artifact.run_id.as_str()).await?.check.filter(|check| !check.passed);
        let check = check.map(|check| format!("It failed `{}`:\n\n{}", check.command, check.output));
        let decisions: Vec<Decision> = tx.all(Filter::of(&self.task.id)).await?;
        let unlanded = decisions
            .iter()
            .find(|one| one.kind == DecisionKind::MergeConflict && one.run_id.as_ref() == Some(&artifact.run_id));
        let unlanded = unlanded.map(|conflict| format!("It could not land: {}.", conflict.summary));
        let earlier = Earlier {
            answer: artifact.reason.unwrap_or_default(),
            has_changes,
            conflicts: replay.conflicts,
            setbacks: check.into_iter().chain(unlanded).collect(),
            misses: Vec::new(),
        };
        Ok((start, earlier))
    }

    /// Records what the profile refused, which ends the run.
    async fn gate(&self, collected: &Collected) -> Result<()> {
        let Some(first) = collected.refused.first() else { return Ok(()) };
        for denial in &collected.refused {
            self.supervision.tell(Step::Denied(denial.clone())).await;
        }
        let paths: Vec<&str> = collected.refused.iter().map(|denial| denial.subject.as_str()).collect();
        let message = format!("the agent changed {}, which is not allowed: {}", some_of(&paths), first.reason);
        Err(Problem::new(Code::ProfileViolation, message).hint("those changes were dropped, and the rest is kept"))
    }
}

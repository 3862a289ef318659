//! The work of a run: admit it, lay out its files, let the agent work, and collect the result.

use std::sync::Arc;

use reeve_core::artifact::ArtifactKind;
use reeve_core::contract::{diff_misses, document_misses};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Receipt, SandboxLevel};
use reeve_core::task::Task;
use reeve_core::text::some_of;
use reeve_core::transcript::Step;
use reeve_repo::{Base, Collected, Repository};
use reeve_runtime::{Supervision, Turn, Upstream, facts, run_turn};
use reeve_sandbox::{HOME, Host, Plan, Tree, TreeKind, WORK};

use super::Product;
use super::meter::RunMeter;
use super::prompt::{self, Earlier};
use crate::bench::Bench;
use crate::dispatch::Dispatch;
use crate::{Engine, Progress, Result, Watcher, sandbox};

pub struct Work<'a> {
    pub engine: &'a Engine,
    pub task: &'a Task,
    pub dispatch: &'a Dispatch,
    pub watcher: &'a Watcher,
    pub supervision: Supervision,
    pub receipt: Receipt,
    /// What there is to keep, however the run ends.
    pub product: Option<Product>,
}

impl<'a> Work<'a> {
    /// Does the run. If it ends badly, the receipt's `error` says why.
    pub async fn carry_out(mut self) -> (Receipt, Option<Product>) {
        self.warn(self.dispatch.warnings.clone());
        let mut host = self.engine.host();
        host.show_program(&self.dispatch.access.program);
        let ended = match (self.admit(&host).await, self.dispatch.capability.produces) {
            (Err(refusal), _) => Err(refusal),
            (Ok(()), ArtifactKind::Diff) => self.make_diff(&host).await,
            (Ok(()), ArtifactKind::Document) => self.write_document(&host).await,
        };
        self.receipt.error = ended.err();
        (self.receipt, self.product)
    }

    /// Refuses, before any request, a run that could not be confined, priced or afforded.
    async fn admit(&mut self, host: &Host) -> Result<()> {
        sandbox::probe(host).await.inspect_err(|_| self.receipt.enforcement.sandbox = SandboxLevel::None)?;
        self.dispatch.access.prices.quote(&self.receipt.model, 1, 1)?;
        let Receipt { estimate_usd, max_cost_usd, task_id, .. } = &self.receipt;
        if estimate_usd > max_cost_usd {
            let message = format!("this run is estimated at {estimate_usd}, but its cap is {max_cost_usd}");
            return Err(Problem::new(Code::OverBudget, message).hint(format!(
                "run `reeve task start {task_id}` with a higher `--max-cost-usd` or a lower `--estimate-usd`"
            )));
        }
        Ok(())
    }

    async fn write_document(&mut self, host: &Host) -> Result<()> {
        let (engine, dispatch) = (self.engine, self.dispatch);
        let supervision = self.supervision.clone();
        let has_tools = dispatch.capability.activity.tools.tools().next().is_some()
            && !facts(self.receipt.provider).tools.is_empty();
        let plan = match engine.repository.as_ref().filter(|_| self.task.origin.is_some()) {
            _ if !has_tools => host.plan().scratch(HOME).scratch(WORK).cwd(WORK),
            Some(repository) => {
                let bench = self.bench("bench", repository, host, &supervision);
                let base = self.base(repository).await?;
                self.warn(bench.lay_out(&base.commit).await?);
                bench.agent_plan()?
            }
            None => {
                let profile = &dispatch.profile;
                let folder = Tree { source: engine.root(), at: WORK.as_ref(), profile, kind: TreeKind::Live };
                host.plan().scratch(HOME).tree(folder)?
            }
        };
        let mut earlier = Earlier::default();
        if let Some(id) = &self.task.artifact_id {
            earlier.answer = String::from_utf8_lossy(&engine.artifact(id.as_str()).await?.1).into_owned();
        }
        for _attempt_then_repair in 0..2 {
            let answer = self.turn(plan.clone(), &earlier).await?;
            let misses = document_misses(&dispatch.capability.sections, &answer);
            // A repair that makes things worse is dropped.
            let worse = answer.trim().is_empty() || misses.len() > self.receipt.contract_misses.len();
            if self.product.is_none() || !worse {
                self.product = Some(Product::Document(answer.clone()));
                self.receipt.contract_misses.clone_from(&misses);
            }
            if misses.is_empty() {
                break;
            }
            earlier = Earlier { answer, misses, ..earlier };
        }
        Ok(())
    }

    async fn make_diff(&mut self, host: &Host) -> Result<()> {
        let (repository, supervision) = (self.engine.repository()?, self.supervision.clone());
        let bench = self.bench("bench", repository, host, &supervision);
        let base = self.base(repository).await?;
        let (start, mut earlier) = self.earlier_work(repository, &base).await?;
        self.engine.keep_commit(&self.receipt, &start).await?;
        self.warn(bench.lay_out(&start).await?);
        bench.set_up().await?;
        bench.checkout().mark_baseline(host, base, start).await?;

        let mut result = String::new();
        for _attempt_then_repair in 0..2 {
            let answer = self.turn(bench.agent_plan()?, &earlier).await;
            // Whatever ended the turn, what the agent did is kept.
            self.watcher.tell(Progress::Phase("collecting the change".to_owned()));
            let collected = self.engine.collect(&self.receipt, host, &self.dispatch.profile).await?;
            let reason = answer.clone().ok().filter(|answer| !answer.trim().is_empty()).unwrap_or(earlier.answer);
            let misses = diff_misses(!collected.paths.is_empty(), &reason);
            result.clone_from(&collected.commits.result);
            earlier = Earlier { answer: reason.clone(), has_changes: !collected.paths.is_empty(), misses, ..earlier };
            let gated = self.gate(&collected).await;
            if answer.is_ok() || earlier.has_changes {
                self.product = Some(Product::Diff { collected, reason });
            }
            answer.and(gated)?;
            self.receipt.contract_misses.clone_from(&earlier.misses);
            if earlier.misses.is_empty() {
                break;
            }
        }

        if let Some(command) = &self.dispatch.check {
            // The check has its own time: a slow agent must not make it fail.
            let deadline = tokio::time::Instant::now() + self.dispatch.timeout;
            let supervision = Supervision { deadline, ..supervision.clone() };
            self.receipt.check =
                Some(self.bench("check", repository, host, &supervision).check(&result, command).await?);
        }
        Ok(())
    }

    fn bench<'b>(
        &self,
        name: &str,
        repository: &'b Repository,
        host: &'b Host,
        supervision: &'b Supervision,
    ) -> Bench<'b>
    where
        'a: 'b,
    {
        let folder = self.engine.task_folder(&self.task.id).join(name);
        let Dispatch { profile, settings, .. } = self.dispatch;
        Bench { folder, repository, host, profile, settings, supervision, watcher: self.watcher }
    }

    /// The commit to work from: the target's tip, or the user's own files if they asked for that.
    async fn base(&mut self, repository: &Repository) -> Result<Base> {
        self.watcher.tell(Progress::Phase("making a private checkout".to_owned()));
        let profile = &self.dispatch.profile;
        let tip = self.engine.tip_for(self.task).await?;
        if repository.resolve("HEAD").await?.as_ref() != Some(&tip) {
            if self.task.options.include_dirty {
                self.warn(vec!["uncommitted changes are left out: the task's branch is not checked out".to_owned()]);
            }
        } else if self.task.options.include_dirty {
            return repository.with_uncommitted(&tip, profile).await;
        } else {
            let mut unseen = repository.uncommitted().await?;
            unseen.retain(|path| profile.can_read(path) && !path.starts_with(".reeve/"));
            if !unseen.is_empty() {
                let paths = some_of(&unseen);
                self.warn(vec![format!(
                    "the agent does not see your uncommitted changes ({paths}); `--include-dirty` shows them"
                )]);
            }
        }
        Ok(Base { commit: tip, dirty: false })
    }

    /// The commit to check out: `base`, with what earlier runs of the task did.
    async fn earlier_work(&self, repository: &Repository, base: &Base) -> Result<(String, Earlier)> {
        let artifact = match &self.task.artifact_id {
            Some(id) => Some(self.engine.artifact(id.as_str()).await?.0),
            None => None,
        };
        let Some((commits, reason)) = artifact.and_then(|artifact| Some((artifact.commits?, artifact.reason))) else {
            return Ok((base.commit.clone(), Earlier::default()));
        };
        let replay = repository.replay(&commits, &base.commit).await?;
        let has_changes = replay.tree != repository.tree_of(&base.commit).await?;
        let start = repository.private_commit(&replay.tree, Some(&base.commit), "Earlier work on this task").await?;
        Ok((
            start,
            Earlier {
                answer: reason.unwrap_or_default(),
                has_changes,
                conflicts: replay.conflicts,
                misses: Vec::new(),
            },
        ))
    }

    async fn turn(&self, plan: Plan, earlier: &Earlier) -> Result<String> {
        let Dispatch { access, capability, .. } = self.dispatch;
        let phase = if earlier.misses.is_empty() { "thinking" } else { "repairing its answer" };
        self.watcher.tell(Progress::Phase(phase.to_owned()));
        let meter = RunMeter {
            engine: self.engine.clone(),
            run: self.receipt.run_id.clone(),
            cap: self.dispatch.max_cost,
            watcher: self.watcher.clone(),
        };
        let upstream =
            Upstream::new(access.base_url.clone(), access.key.clone(), access.prices.clone(), Arc::new(meter))?;
        let turn = Turn {
            plan,
            program: &access.program,
            model: &access.model,
            upstream: Arc::new(upstream),
            prompt: &prompt::compose(self.task, self.dispatch, self.engine.root(), earlier),
            tools: &capability.activity.tools,
            on_denial: capability.activity.on_denial,
            stall: self.dispatch.stall,
        };
        run_turn(turn, &self.supervision).await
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

    fn warn(&mut self, warnings: Vec<String>) {
        warnings.iter().for_each(|warning| self.watcher.tell(Progress::Warning(warning.clone())));
        self.receipt.warnings.extend(warnings);
    }
}

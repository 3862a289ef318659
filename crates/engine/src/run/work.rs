//! What every run does: its files are laid out, and its agent takes turns.

use std::path::Path;
use std::sync::Arc;

use reeve_core::artifact::ArtifactKind;

use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Receipt, SandboxLevel};
use reeve_core::task::Task;
use reeve_core::text::some_of;
use reeve_repo::{Base, Graph, Repository};
use reeve_runtime::{Supervision, Toolbox, Turn, Upstream, run_turn};
use reeve_sandbox::{Host, Plan};
use serde_json::Value;

use super::Product;
use super::meter::RunMeter;
use super::prompt::{self, Earlier};
use crate::bench::Bench;
use crate::dispatch::Dispatch;
use crate::{Engine, Progress, Result, Watcher, ledger, sandbox, schema};

pub struct Work<'a> {
    pub engine: &'a Engine,
    pub task: &'a Task,
    pub dispatch: &'a Dispatch,
    pub watcher: &'a Watcher,
    pub supervision: Supervision,
    pub receipt: Receipt,
    /// What there is to keep, however the run ends.
    pub product: Option<Product>,
    /// What the project tells every agent.
    pub guides: Vec<String>,
    /// Opened for the first turn, when there is a checkout for the code graph to read.
    pub toolbox: Option<Arc<dyn Toolbox>>,
}

impl<'a> Work<'a> {
    /// Does the run. If it ends badly, the receipt's `error` says why.
    pub async fn carry_out(mut self) -> (Receipt, Option<Product>) {
        self.warn(self.dispatch.warnings.clone());
        let mut host = self.engine.host();
        self.dispatch.access.runner.program().inspect(|program| host.show_program(program));
        let ended = match (self.ensure_sandbox(&host).await, self.dispatch.capability.produces) {
            (Err(refusal), _) => Err(refusal),
            (Ok(()), ArtifactKind::Diff) => self.make_diff(&host).await,
            (Ok(()), ArtifactKind::Document) => self.write_document(&host).await,
        };
        self.receipt.error = ended.and_then(|()| self.take_output()).err();
        (self.receipt, self.product)
    }

    /// The JSON of `answer`, or what is wrong with it; `None` if the activity has no output schema.
    pub(super) fn output(&self, answer: &str) -> Option<std::result::Result<Value, Vec<String>>> {
        Some(schema::conforming(&self.dispatch.capability.activity.output_schema_json.clone()?.into(), answer))
    }

    fn take_output(&mut self) -> Result<()> {
        let (Some(Product::Document(answer)) | Some(Product::Diff { reason: answer, .. })) = &self.product else {
            return Ok(());
        };
        self.receipt.output = self.output(answer).transpose().map_err(|faults| unfit_output(&faults))?;
        Ok(())
    }

    async fn toolbox(&mut self) -> Result<Arc<dyn Toolbox>> {
        if let Some(toolbox) = &self.toolbox {
            return Ok(toolbox.clone());
        }
        let (engine, checkout) = (self.engine, self.engine.checkout_of(&self.receipt).work());
        let graph = Graph {
            root: if checkout.is_dir() { checkout } else { engine.root().to_owned() },
            profile: self.dispatch.profile.clone(),
            cache: engine.data_folder().join("graph"),
            manifest: engine.task_folder(&self.task.id).join("manifest"),
        };
        let (registry, warnings) =
            engine.run_tools(&self.receipt, &self.dispatch.capability.activity.tools, graph).await?;
        self.warn(warnings);
        Ok(self.toolbox.insert(Arc::new(registry)).clone())
    }

    async fn ensure_sandbox(&mut self, host: &Host) -> Result<()> {
        sandbox::probe(host).await.inspect_err(|_| self.receipt.enforcement.sandbox = SandboxLevel::None)
    }

    /// Whether to give the agent a turn to repair its answer. A cap that is used up says no.
    pub(super) async fn may_repair(&self) -> Result<bool> {
        let mut tx = self.engine.read().await?;
        Ok(!ledger::position(&mut tx, &self.receipt.run_id, jiff::Timestamp::now()).await?.is_spent())
    }

    pub(super) fn bench<'b>(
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
    pub(super) async fn base(&mut self, repository: &Repository) -> Result<Base> {
        self.watcher.tell(Progress::Phase("making a private checkout".to_owned()));
        let profile = &self.dispatch.profile;
        let tip = self.engine.tip_for(self.task).await?;
        if let Some(branch) = &self.task.target_branch
            && repository.branch_tip(branch).await?.is_none()
        {
            self.warn(vec![format!(
                "the branch {branch} is gone, so the agent starts from where it was when the task was made"
            )]);
        }
        if repository.resolve("HEAD").await?.as_ref() != Some(&tip) {
            if self.task.options.include_dirty {
                self.warn(vec!["uncommitted changes are left out: the task's branch is not checked out".to_owned()]);
            }
        } else if self.task.options.include_dirty {
            return repository.with_uncommitted(&tip, profile).await;
        } else {
            let mut unseen = repository.uncommitted().await?;
            let copied = |path: &str| {
                self.dispatch
                    .settings
                    .copy
                    .iter()
                    .any(|copy| Path::new(path).starts_with(copy.trim_start_matches("./")))
            };
            unseen.retain(|path| profile.can_read(path) && !path.starts_with(".reeve/") && !copied(path));
            if !unseen.is_empty() {
                let paths = some_of(&unseen);
                self.warn(vec![format!(
                    "the agent does not see your uncommitted changes ({paths}); `--include-dirty` shows them"
                )]);
            }
        }
        Ok(Base { commit: tip, dirty: false })
    }

    pub(super) async fn lay_out(&mut self, bench: &Bench<'_>, commit: &str) -> Result<()> {
        self.warn(bench.lay_out(commit).await?);
        // The user's own files are better, as they may keep a guide out of git; but not another branch's.
        if bench.repository.current_branch().await? != self.task.target_branch {
            self.guides = prompt::guides(&bench.checkout().work(), &self.dispatch.profile);
        }
        Ok(())
    }

    pub(super) async fn turn(&mut self, plan: Plan, earlier: &Earlier, draft: &mut String) -> Result<String> {
        let Dispatch { access, capability, .. } = self.dispatch;
        let phase = if earlier.misses.is_empty() { "thinking" } else { "repairing its answer" };
        self.watcher.tell(Progress::Phase(phase.to_owned()));
        let meter = RunMeter {
            engine: self.engine.clone().into(),
            run: self.receipt.run_id.clone(),
            watcher: self.watcher.clone(),
        };
        let upstream = |url| Upstream::new(url, access.key.clone(), access.prices.clone(), Arc::new(meter));
        let turn = Turn {
            plan,
            runner: &access.runner,
            provider: access.prices.provider,
            model: &access.model,
            context_tokens: access.context_tokens,
            prompt: &prompt::compose(self.task, self.dispatch, &self.guides, earlier),
            activity: &capability.activity,
            toolbox: self.toolbox().await?,
            stall: self.dispatch.stall,
        };
        run_turn(turn, access.base_url.clone().map(upstream).transpose()?, &self.supervision, draft).await
    }

    fn warn(&mut self, warnings: Vec<String>) {
        warnings.iter().for_each(|warning| self.watcher.tell(Progress::Warning(warning.clone())));
        self.receipt.warnings.extend(warnings);
    }
}

pub fn unfit_output(faults: &[String]) -> Problem {
    Problem::new(Code::InvalidOutput, format!("the output does not fit the activity's schema: {}", faults.join("; ")))
}

//! One attempt at a task: claim it, do the work, and close it with a receipt.

mod close;
mod diff;
mod document;
mod journal;
mod meter;
mod prompt;
mod work;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use reeve_core::id::RunId;
use reeve_core::money::{Usage, Usd};
use reeve_core::provider::Auth;
use reeve_core::receipt::{
    Autonomy, CapKind, CostBasis, Enforcement, Receipt, RunStatus, SandboxLevel, ToolEnforcement,
};
use reeve_core::task::{RunOptions, Task, TaskStatus};
use reeve_core::transcript::Step;
use reeve_runtime::Supervision;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub(crate) use self::close::Product;
use self::journal::Journal;
use self::work::Work;
use crate::decide::supersede;
use crate::dispatch::Dispatch;
use crate::{Engine, NewTask, OPERATOR, REEVE, Result, new_id};

/// What a person who is waiting would like to know.
#[derive(Debug, Clone)]
pub enum Progress {
    Started {
        task: Box<Task>,
        receipt: Box<Receipt>,
    },
    Phase(String),
    Step(Step),
    /// The run's cost so far.
    Spent(Usd),
    Warning(String),
}

/// Whoever waits for long work: they are told how it goes, and can stop it.
#[derive(Clone)]
pub struct Watcher {
    pub on_progress: Arc<dyn Fn(Progress) + Send + Sync>,
    pub cancel: CancellationToken,
}

impl Watcher {
    pub(crate) fn tell(&self, progress: Progress) {
        (self.on_progress)(progress);
    }
}

impl Engine {
    /// Makes a task and runs it. If it could not even be dispatched, no task is left behind.
    pub async fn run(&self, new: NewTask, watcher: &Watcher) -> Result<Receipt> {
        let catalog = self.catalog().await?;
        let task = self.draft(new, &catalog).await?;
        let dispatch = self.dispatch(&task, &catalog).await?;
        self.save_new(&task).await?;
        self.attempt(task, dispatch, watcher).await
    }

    /// Runs a task, going on from its earlier work. `options` are kept for its later runs.
    pub async fn start(&self, mut task: Task, options: RunOptions, watcher: &Watcher) -> Result<Receipt> {
        task.ensure_startable()?;
        task.options = options.over(task.options);
        let dispatch = self.dispatch(&task, &self.catalog().await?).await?;
        self.attempt(task, dispatch, watcher).await
    }

    async fn attempt(&self, task: Task, dispatch: Dispatch, watcher: &Watcher) -> Result<Receipt> {
        let startable = || async { self.task(task.id.as_str()).await?.ensure_startable() };
        let _lock = self.lock(task.id.as_str(), startable).await?;
        let run: RunId = new_id()?;
        let journal = Journal::open(self, &run)?;
        let (task, receipt) = self.claim(task, run, &dispatch).await?;
        watcher.tell(Progress::Started { task: task.clone().into(), receipt: receipt.clone().into() });

        let (supervision, steps) = self.supervision(dispatch.timeout, watcher);
        let recording = journal.keep(&task.agent, steps, supervision.cancel.clone(), watcher);
        let guides = prompt::guides(self.root(), &dispatch.profile);
        let work = Work {
            engine: self,
            task: &task,
            dispatch: &dispatch,
            watcher,
            supervision,
            receipt,
            product: None,
            guides,
        };
        let ((mut receipt, product), denials) = tokio::join!(work.carry_out(), recording);
        match denials {
            Ok(denials) => receipt.denials = denials,
            Err(problem) => receipt.error = Some(problem),
        }
        self.close(receipt, product).await
    }

    pub(crate) fn supervision(&self, timeout: Duration, watcher: &Watcher) -> (Supervision, mpsc::Receiver<Step>) {
        let (steps, receiver) = mpsc::channel(256);
        let (egress, cancel) = (self.config.egress.rules().into(), watcher.cancel.child_token());
        (Supervision { egress, deadline: tokio::time::Instant::now() + timeout, cancel, steps }, receiver)
    }

    /// Marks the task as running, with a receipt that says under which guards.
    async fn claim(&self, wanted: Task, run: RunId, dispatch: &Dispatch) -> Result<(Task, Receipt)> {
        let Dispatch { access, capability, .. } = dispatch;
        let tokens = capability.estimate;
        let quoted = || access.prices.quote(&access.model, tokens.input_tokens, tokens.output_tokens).ok();
        let receipt = Receipt {
            run_id: run.clone(),
            status: RunStatus::Running,
            task_id: wanted.id.clone(),
            task_status: TaskStatus::Running,
            agent: wanted.agent.clone(),
            capability: wanted.capability.clone(),
            provider: access.prices.provider,
            backend: dispatch.backend,
            model: access.model.clone(),
            auth: if access.key.is_some() { Auth::ApiKey } else { Auth::None },
            autonomy: Autonomy::Supervised,
            profile: dispatch.profile.name.clone(),
            enforcement: Enforcement {
                sandbox: SandboxLevel::Namespaces,
                tools: ToolEnforcement::HarnessDelegated,
                cap: CapKind::Soft,
            },
            usage: Usage::default(),
            requests: 0,
            cost_usd: Usd::ZERO,
            cost_basis: CostBasis::Metered,
            estimate_usd: wanted.options.estimate_usd.or_else(quoted).unwrap_or_default(),
            max_cost_usd: dispatch.max_cost,
            changed_files: Vec::new(),
            check: None,
            contract_misses: Vec::new(),
            denials: Vec::new(),
            warnings: Vec::new(),
            artifact_id: None,
            decision_id: None,
            error: None,
            started_at: Timestamp::now(),
            ended_at: None,
            transcript_sha256: None,
        };

        let mut tx = self.write().await?;
        let stored: Task = tx.get(wanted.id.as_str()).await?;
        stored.ensure_startable()?;
        let task = Task { status: TaskStatus::Running, run_id: Some(run.clone()), options: wanted.options, ..stored };
        supersede(&mut tx, &task.id).await?;
        let started = json!({
            "task_id": task.id, "agent": task.agent, "capability": task.capability, "provider": receipt.provider,
            "backend": receipt.backend, "model": receipt.model, "auth": receipt.auth, "profile": receipt.profile,
            "estimate_usd": receipt.estimate_usd, "max_cost_usd": receipt.max_cost_usd,
        });
        tx.record("run.started", OPERATOR, Some(&run), started).await?;
        tx.save(&receipt).await?;
        tx.save(&task).await?;
        let delegated = json!({ "provider": receipt.provider, "tools": capability.activity.tools });
        tx.record("tool_allowlist.harness_delegated", REEVE, Some(&run), delegated).await?;
        tx.commit().await?;
        Ok((task, receipt))
    }
}

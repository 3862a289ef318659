//! Progress reports and cancellation for long-running work.

use std::sync::Arc;
use std::time::Duration;

use reeve_core::audit::event::WorkerChanged;
use reeve_core::id::TaskId;
use reeve_core::money::Cost;
use reeve_core::receipt::Receipt;
use reeve_core::session::SkippedTask;
use reeve_core::task::Task;
use reeve_core::transcript::Step;
use reeve_gateway::Supervision;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::Context;

/// The most steps that may wait to be recorded. The limit is low because a step can be large.
pub(crate) const STEP_BACKLOG: usize = 64;

/// A progress update for the person who is waiting.
#[derive(Debug, Clone)]
pub enum Progress {
    Started {
        task: Box<Task>,
        receipt: Box<Receipt>,
    },
    Phase(String),
    Step(Step),
    /// The run's cost so far.
    Spent(Cost),
    Warning(String),
    Finished(Box<Receipt>),
    /// From a scheduler: the progress of one of its tasks.
    Of(TaskId, Box<Progress>),
    /// From a scheduler: a task that it cannot start.
    Skipped(SkippedTask),
    /// From a worker: the event that it has just recorded.
    Worker(WorkerChanged),
}

/// The caller's side of long-running work: a progress callback and a cancellation token.
#[derive(Clone)]
pub struct Watcher {
    pub on_progress: Arc<dyn Fn(Progress) + Send + Sync>,
    pub cancel: CancellationToken,
}

/// A watcher that ignores progress.
impl Default for Watcher {
    fn default() -> Self {
        Self {
            on_progress: Arc::new(|_| ()),
            cancel: CancellationToken::new(),
        }
    }
}

impl Watcher {
    pub(crate) fn tell(&self, progress: Progress) {
        (self.on_progress)(progress);
    }
}

impl Context {
    pub(crate) fn supervision(
        &self,
        timeout: Duration,
        watcher: &Watcher,
    ) -> (Supervision, mpsc::Receiver<Step>) {
        let (steps, receiver) = mpsc::channel(STEP_BACKLOG);
        let supervision = Supervision {
            egress: self.config.egress.rules().into(),
            web: Default::default(),
            cancel: watcher.cancel.child_token(),
            deadline: tokio::time::Instant::now() + timeout,
            steps,
        };
        (supervision, receiver)
    }
}

//! Works through a session's ready tasks, so many at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_core::id::SessionId;
use reeve_core::problem::{Class, Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::session::Session;
use reeve_core::task::{Task, TaskStatus};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{ready, skip};
use crate::{Engine, Progress, Result, Watcher, tree};

/// How often to look for a request to stop, and for tasks that another process has made ready.
const STOP_POLL: Duration = Duration::from_millis(200);
const READY_POLL: Duration = Duration::from_secs(2);

/// So many failed tasks in a row point to a cause such as a bad key, which would fail the whole queue.
const FAILURES_IN_A_ROW: usize = 3;

struct Shift<'a> {
    engine: &'a Engine,
    id: &'a SessionId,
    watcher: &'a Watcher,
    /// Pauses the runs.
    halt: CancellationToken,
    running: JoinSet<Result<Receipt>>,
    queue: VecDeque<Task>,
    /// When the queue was filled, unless a run has ended since.
    filled: Option<Instant>,
    /// Why the latest tasks failed, if nothing has succeeded since.
    failures: Vec<String>,
}

impl Engine {
    /// Works until the session ends. The caller holds its lock.
    pub async fn work_session(&self, id: &SessionId, watcher: &Watcher) -> Result<Session> {
        let (halt, running, queue) = (watcher.cancel.child_token(), JoinSet::new(), VecDeque::new());
        let mut shift = Shift { engine: self, id, watcher, halt, running, queue, filled: None, failures: Vec::new() };
        let worked = shift.work().await;
        shift.halt.cancel();
        shift.running.join_all().await;
        let gave_up = shift
            .failures
            .get(FAILURES_IN_A_ROW - 1)
            .map(|why| format!("{FAILURES_IN_A_ROW} tasks in a row failed: {why}"));
        let ended = self.end_session(id, worked.clone().err().map(|problem| problem.message).or(gave_up)).await;
        worked.and(ended)
    }
}

impl Shift<'_> {
    async fn work(&mut self) -> Result<()> {
        loop {
            if self.watcher.cancel.is_cancelled() {
                self.engine.ask_to_stop(self.id).await?;
            }
            let session: Session = self.engine.read().await?.get(self.id.as_str()).await?;
            if session.stop_requested {
                self.halt.cancel();
            }
            let has_room = session.closed_because().is_none()
                && session.ended_at.is_none()
                && self.failures.len() < FAILURES_IN_A_ROW;
            if has_room
                && self.running.len() < session.terms.jobs as usize
                && let Some(task) = self.next().await?
            {
                self.start(task, &session).await?;
                continue;
            }
            match tokio::time::timeout(STOP_POLL, self.running.join_next()).await {
                Ok(None) => return Ok(()),
                Ok(Some(ended)) => {
                    let receipt = ended
                        .map_err(|error| Problem::new(Code::Interrupted, format!("a run broke off: {error}")))??;
                    self.filled = None;
                    match receipt.error {
                        None if self.failures.len() < FAILURES_IN_A_ROW => self.failures.clear(),
                        Some(error) if receipt.task_status == TaskStatus::Failed => self.failures.push(error.message),
                        _ => {}
                    }
                }
                Err(_) => {}
            }
        }
    }

    async fn next(&mut self) -> Result<Option<Task>> {
        if self.queue.is_empty() && self.filled.is_none_or(|at| !self.running.is_empty() && at.elapsed() > READY_POLL) {
            self.engine.recover().await?;
            // Both in one view: a run that ends now may queue its task again and mark it as skipped.
            let mut tx = self.engine.read().await?;
            let (tree, session): (_, Session) = (tree::whole(&mut tx).await?, tx.get(self.id.as_str()).await?);
            let is_new = |task: &&Task| session.skipped.iter().all(|skipped| skipped.task_id != task.id);
            self.queue = ready(&tree, &session.terms.scope).into_iter().filter(is_new).cloned().collect();
            self.filled = Some(Instant::now());
        }
        Ok(self.queue.pop_front())
    }

    async fn start(&mut self, mut task: Task, session: &Session) -> Result<()> {
        let engine = self.engine;
        task.options = session.terms.apply(task.options);
        let begun = async {
            engine.begin(task.clone(), engine.dispatch(&task, &engine.catalog().await?).await?, Some(self.id)).await
        };
        match begun.await {
            Ok(claimed) => {
                let (engine, outer) = (engine.clone(), self.watcher.clone());
                let on_progress =
                    Arc::new(move |progress| outer.tell(Progress::Of(task.id.clone(), Box::new(progress))));
                let watcher = Watcher { on_progress, cancel: self.halt.child_token() };
                self.running.spawn(async move { engine.finish(claimed, &watcher).await });
                Ok(())
            }
            // Someone else has moved the task on, or the session has closed.
            Err(problem) if problem.code == Code::WrongState => Ok(()),
            // A run that ends gives back what it did not spend, and this task is then tried again.
            Err(problem) if problem.code == Code::OverBudget && !self.running.is_empty() => Ok(()),
            Err(problem) if problem.code.class() == Class::Failed => Err(problem),
            Err(problem) => self.skip(&task, problem).await,
        }
    }

    async fn skip(&self, task: &Task, problem: Problem) -> Result<()> {
        // The hints about a cap say to resume the task, which here was never started.
        let hint = problem.hint.filter(|_| problem.code != Code::OverBudget);
        let reason = problem.message + &hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        let mut tx = self.engine.write().await?;
        let skipped = skip(&mut tx, self.id, task, reason).await?;
        tx.commit().await?;
        self.watcher.tell(Progress::Skipped(skipped));
        Ok(())
    }
}

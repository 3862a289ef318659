//! What a long-lived process does for a workspace: it runs the started tasks, fires the schedules,
//! delivers the webhook and closes dead runs. Each of these sleeps until something changes.

use std::time::Duration;

use reeve_core::id::WorkspaceId;
use reeve_core::problem::Code;
use reeve_core::task::{RunOptions, Task};
use reeve_store::Need;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::dispatch::Starter;
use crate::scheduler::WAKE_FOR_THE_DEAD;
use crate::{Catalog, Engine, NewTask, Progress, Result, Watcher};

const AFTER_AN_ERROR: Duration = Duration::from_secs(5);
/// How often to look for a workspace's folder that is missing.
const FOR_A_FOLDER: Duration = Duration::from_secs(60);
/// A busy workspace changes hundreds of times a second.
const BETWEEN_CHORES: Duration = Duration::from_millis(100);

/// A server, which itself does the work that a command would hand to a process of its own.
#[derive(Clone)]
pub struct Serving {
    /// What must end before the process does.
    pub work: TaskTracker,
    pub watcher: Watcher,
}

impl std::fmt::Debug for Serving {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Serving").finish_non_exhaustive()
    }
}

impl Engine {
    pub fn within(self, serving: Serving) -> Self {
        Self { serving: Some(serving), ..self }
    }

    /// The workspaces that this process can enter, and that have `need` of a server.
    pub async fn workspaces_with(&self, need: Need) -> Result<Vec<WorkspaceId>> {
        let is_moot = self.is_shared() || (need == Need::Delivery && self.config.webhook.is_none());
        if is_moot {
            return Ok(Vec::new());
        }
        Ok(self.store.workspaces_with(need).await?.into_iter().map(|workspace| workspace.id).collect())
    }

    /// Delivers the webhook until `watcher` is cancelled.
    pub async fn keep_delivering(&self, watcher: &Watcher) {
        self.repeat(watcher, || self.deliver()).await;
    }

    /// Works until `watcher` is cancelled. Errors are told, and outlived. The running tasks are then
    /// paused; with a shared store it is one worker among others, and hands them back.
    pub async fn serve(&self, jobs: u32, watcher: &Watcher) {
        if self.is_shared() {
            return self.work_in_stints(jobs, &watcher.cancel, watcher).await;
        }
        tokio::join!(self.keep_delivering(watcher), self.follow_and_work(jobs, watcher));
    }

    /// Works wherever the workspace's folder is, and waits while that is unknown.
    async fn follow_and_work(&self, jobs: u32, watcher: &Watcher) {
        let mut changes = self.store.changes();
        let mut told = None;
        while !watcher.cancel.is_cancelled() {
            let entered = Box::pin(self.enter(&self.workspace.id)).await;
            match entered.and_then(|engine| engine.ensure_in_place().map(|()| engine)) {
                Ok(engine) => {
                    told = None;
                    Box::pin(engine.work_while_in_place(jobs, watcher)).await;
                }
                Err(problem) => {
                    if told.as_ref() != Some(&problem) {
                        watcher.tell(Progress::Warning(format!("a workspace's work cannot go on: {problem}")));
                    }
                    told = Some(problem);
                    // The first command in its new place is a change. A disk that is mounted again is none.
                    watcher.cancel.run_until_cancelled(tokio::time::timeout(FOR_A_FOLDER, changes.next())).await;
                    watcher.cancel.run_until_cancelled(tokio::time::sleep(WAKE_FOR_THE_DEAD)).await;
                }
            }
        }
    }

    async fn work_while_in_place(&self, jobs: u32, watcher: &Watcher) {
        let in_place = Watcher { cancel: watcher.cancel.child_token(), ..watcher.clone() };
        // Live runs are left to end by themselves.
        let drain = CancellationToken::new();
        let notice_a_move = async || {
            if !self.is_in_place() {
                drain.cancel();
                in_place.cancel.cancel();
            }
            Ok(None)
        };
        tokio::join!(
            self.repeat(&in_place, || async { self.work_queue(jobs, &drain, watcher).await.map(|()| None) }),
            self.repeat(&in_place, notice_a_move),
            self.do_chores(&in_place),
        );
    }

    pub(crate) async fn do_chores(&self, watcher: &Watcher) {
        tokio::join!(
            self.repeat(watcher, || self.fire_schedules()),
            self.repeat(watcher, || self.look_for_the_dead(watcher)),
            self.repeat(watcher, || self.look_for_the_unapplied(watcher)),
        );
    }

    /// Apart from the dead, who must not wait for a landing and its check.
    async fn look_for_the_unapplied(&self, watcher: &Watcher) -> Result<Option<Duration>> {
        let landings = async || watcher.cancel.run_until_cancelled(self.finish_landings()).await.unwrap_or(Ok(false));
        while (landings().await? | self.finish_applying(watcher).await?) && !watcher.cancel.is_cancelled() {
            watcher.cancel.run_until_cancelled(tokio::time::sleep(WAKE_FOR_THE_DEAD)).await;
        }
        Ok(None)
    }

    async fn look_for_the_dead(&self, watcher: &Watcher) -> Result<Option<Duration>> {
        while self.recover().await? && !watcher.cancel.is_cancelled() {
            watcher.cancel.run_until_cancelled(tokio::time::sleep(WAKE_FOR_THE_DEAD)).await;
        }
        Ok(None)
    }

    /// Does `chore` now, after each change, and after the time that it asks for.
    pub(crate) async fn repeat<F: Future<Output = Result<Option<Duration>>>>(
        &self,
        watcher: &Watcher,
        chore: impl Fn() -> F,
    ) {
        let mut changes = self.store.changes();
        while !watcher.cancel.is_cancelled() {
            let (wait, has_failed) = match Box::pin(chore()).await {
                Ok(wait) => (wait, false),
                Err(problem) => {
                    watcher.tell(Progress::Warning(problem.message));
                    (Some(AFTER_AN_ERROR), true)
                }
            };
            tokio::select! {
                () = async { changes.next().await; tokio::time::sleep(BETWEEN_CHORES).await }, if !has_failed => {}
                () = tokio::time::sleep(wait.unwrap_or_default()), if wait.is_some() => {}
                () = watcher.cancel.cancelled() => {}
            }
        }
    }

    /// Adds a task that a worker runs as soon as it is ready.
    pub async fn add_started(&self, new: NewTask) -> Result<Task> {
        let (task, catalog) = self.draft(new).await?;
        self.save_started(task, &catalog).await
    }

    /// Adds an initiative that a worker has the orchestrator plan.
    pub async fn request_plan(&self, goal: String, options: RunOptions) -> Result<Task> {
        let catalog = self.catalog().await?;
        self.save_started(self.unplanned(goal, options, &catalog).await?, &catalog).await
    }

    /// If it could not even be dispatched, no task is left behind.
    async fn save_started(&self, task: Task, catalog: &Catalog) -> Result<Task> {
        match self.dispatch(&task, catalog, Starter::Operator).await {
            // The keys are on the workers.
            Err(problem) if problem.code == Code::ProviderUnavailable && self.is_shared() => {}
            dispatched => drop(dispatched?),
        }
        self.save_new(&Task { started: task.is_runnable(), ..task }, false).await
    }
}

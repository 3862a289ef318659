//! A scheduler's loop: start what is ready, sleep until something happens, and know when to end.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use reeve_core::id::{SessionId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::session::Session;
use reeve_core::task::{Task, TaskStatus};
use reeve_store::{Changes, Skipped};
use tokio::sync::Semaphore;
use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::TaskScope;
use super::fitness::{CHECK_INTERVAL, CanRunHere};
use super::outages::Outages;
use super::pass::Pass;
use crate::closing::outcome;
use crate::context::progress::{Progress, Watcher};
use crate::schedule::housekeeping::{self, RECOVERY_INTERVAL};
use crate::schedule::ready::ReadyTasks;
use crate::schedule::{recovery, sessions};
use crate::spend::cap_card;
use crate::{Context, Result};

/// The scheduler gives up after this many failed tasks in a row. They point to a common cause, such
/// as a mistyped model, which would fail the whole queue.
const FAILURES_IN_A_ROW: usize = 3;

/// How long a server starts nothing after an error of its own.
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Which tasks a scheduler may run.
#[derive(Debug, Clone, Copy)]
pub(crate) enum WorkSource<'a> {
    Session(&'a SessionId),
    Started(&'a TaskScope),
}

/// How many runs a process may have at once.
#[derive(Clone)]
pub(crate) struct Jobs {
    count: usize,
    slots: Arc<Semaphore>,
}

impl Jobs {
    pub fn new(count: u32) -> Self {
        let count = count as usize;
        Self {
            count,
            slots: Semaphore::new(count).into(),
        }
    }
}

/// How a scheduler ended.
#[derive(Default)]
pub(crate) struct Ending {
    /// An error of the scheduler itself, not of a run.
    pub error: Option<Problem>,
    /// Why the scheduler gave up, if too many tasks failed or a provider never recovered.
    pub gave_up: Option<String>,
    pub skipped: Skipped,
    /// Whether started tasks remain that wait for a cap's next period.
    pub waits_for_cap: bool,
}

pub(crate) struct Scheduler<'a> {
    pub(super) cx: &'a Context,
    pub(super) source: WorkSource<'a>,
    pub(super) watcher: &'a Watcher,
    pub(super) jobs: usize,
    /// One permit for each run. All the schedulers of a worker share them.
    pub(super) slots: Arc<Semaphore>,
    /// Whether another scheduler of this process has the slot that this one wants.
    pub(super) lacks_slot: bool,
    /// When cancelled, pauses the running tasks.
    pub(super) halt: CancellationToken,
    /// When cancelled, lets the running tasks finish and starts no more.
    drain: &'a CancellationToken,
    pub(super) running: JoinSet<Result<Receipt>>,
    pub(super) running_tasks: HashMap<task::Id, TaskId>,
    pub(super) ready: ReadyTasks,
    pub(super) pass: Pass,
    pub(super) skipped: Skipped,
    /// How many of `skipped` the stored session has yet to count.
    pub(super) unlisted_skips: usize,
    /// The messages that were already reported, so that they are not repeated.
    pub(super) told: HashSet<String>,
    /// The latest tasks to fail, each with why, if nothing has succeeded since.
    failures: Vec<(TaskId, String)>,
    /// Whether a run has ended without being closed.
    has_unclosed_run: bool,
    /// When to poll for the events that change no record: a process's death, or a period's end.
    next_poll: Instant,
    /// The scheduler's own error, which it returns once its runs have ended.
    error: Option<Problem>,
    /// When a server tries again after an error of its own.
    retry_at: Option<Instant>,
    pub(super) fitness: CanRunHere,
    pub(super) outages: Outages,
    /// The error message of a provider that the scheduler has stopped waiting for.
    pub(super) abandoned: Option<String>,
}

impl<'a> Scheduler<'a> {
    pub fn new(
        cx: &'a Context,
        source: WorkSource<'a>,
        ready: ReadyTasks,
        Jobs { count, slots }: Jobs,
        drain: &'a CancellationToken,
        watcher: &'a Watcher,
    ) -> Self {
        Self {
            cx,
            source,
            watcher,
            jobs: count,
            slots,
            lacks_slot: false,
            halt: watcher.cancel.child_token(),
            drain,
            running: JoinSet::new(),
            running_tasks: HashMap::new(),
            ready,
            pass: Pass::new(),
            skipped: Skipped::default(),
            unlisted_skips: 0,
            told: HashSet::new(),
            failures: Vec::new(),
            has_unclosed_run: false,
            next_poll: Instant::now() + RECOVERY_INTERVAL,
            error: None,
            retry_at: None,
            fitness: CanRunHere::of(cx),
            outages: Outages::default(),
            abandoned: None,
        }
    }

    /// Returns when the scheduler has nothing more to do, and its runs have ended.
    pub async fn work(mut self) -> Ending {
        // Webhook delivery gets its own watcher, so that a stop does not cut off a message in
        // flight. That message would be sent twice.
        let delivery = Watcher::default();
        let cx = self.cx;
        let work = async {
            let _ends_delivery = delivery.cancel.drop_guard_ref();
            self.work_until_done().await;
        };
        tokio::join!(work, housekeeping::keep_delivering(cx, &delivery));
        let last_failure = self.failures.get(FAILURES_IN_A_ROW - 1);
        let gave_up = last_failure
            .map(|(_, why)| format!("{FAILURES_IN_A_ROW} tasks in a row failed: {why}"));
        // Other machines may still reach a provider that a worker has stopped waiting for.
        let is_helper = self.is_helper();
        let gave_up = gave_up.or(self.abandoned.filter(|_| !is_helper));
        Ending {
            error: self.error,
            gave_up,
            skipped: self.skipped,
            waits_for_cap: self.pass.waits_for_cap(),
        }
    }

    async fn work_until_done(&mut self) {
        let mut changes = self.cx.store.changes();
        self.pass.expire();
        loop {
            match self.step().await {
                Ok(true) => return,
                Ok(false) => {}
                Err(problem) => self.note_own_error(problem),
            }
            if self.running.is_empty() && (self.error.is_some() || self.is_closing()) {
                return;
            }
            self.sleep(&mut changes).await;
        }
    }

    /// Does what is due. Returns whether the scheduler has nothing more to do.
    async fn step(&mut self) -> Result<bool> {
        if self.retry_at.is_some_and(|at| Instant::now() < at) {
            return Ok(false);
        }
        self.retry_at = None;
        if self.polls() && self.next_poll <= Instant::now() {
            self.poll().await?;
        }
        self.halt
            .run_until_cancelled(self.fitness.check(self.cx, self.watcher))
            .await;
        if self.pass.next_due().is_some_and(|at| at <= Instant::now()) {
            self.begin_pass().await?;
        }
        self.start_ready().await?;
        if self.running.is_empty() && self.pass.is_outdated() && !self.is_server() {
            // The pass predates the latest change, so do another one before deciding to end.
            if !self.has_reason_to_wait().await? {
                self.begin_pass().await?;
                self.start_ready().await?;
            }
        }
        Ok(self.running.is_empty()
            && !self.has_reason_to_wait().await?
            && !self.needs_another_pass().await?)
    }

    async fn begin_pass(&mut self) -> Result<()> {
        self.ready.restart();
        self.pass = Pass::new();
        if self.has_work_elsewhere().await? {
            self.pass.wait_for_other_run();
        }
        cap_card::withdraw_all_stale(self.cx).await
    }

    async fn poll(&mut self) -> Result<()> {
        self.next_poll = Instant::now() + RECOVERY_INTERVAL;
        self.has_unclosed_run = false;
        // A server runs recovery as a housekeeping chore instead.
        if !self.is_server()
            && let Err(problem) = recovery::recover(self.cx).await
        {
            self.warn_once(problem.message);
        }
        cap_card::withdraw_all_stale(self.cx).await
    }

    fn polls(&self) -> bool {
        !self.is_server() || self.pass.waits_for_cap()
    }

    async fn sleep(&mut self, changes: &mut Changes) {
        let next_pass = self.retry_at.or(self.pass.next_due());
        let polls = self.polls() && self.retry_at.is_none();
        let slots = self.slots.clone();
        tokio::select! {
            Some(ended) = self.running.join_next_with_id() => self.note_end(ended),
            () = changes.next(), if !self.is_full() => {
                self.pass.expire();
                self.ready.expect_more();
            }
            () = sleep_until(next_pass.unwrap_or(self.next_poll).into()), if next_pass.is_some() => {}
            () = sleep_until(self.next_poll.into()), if polls => {}
            _ = slots.acquire(), if self.lacks_slot => self.lacks_slot = false,
            () = sleep(CHECK_INTERVAL), if !self.fitness.is_healthy() => self.pass.expire(),
            () = self.drain.cancelled(), if !self.drain.is_cancelled() => {}
            () = self.halt.cancelled(), if !self.halt.is_cancelled() => {}
        }
    }

    /// Handles an error of the scheduler itself. Its runs continue, except on a worker: the worker
    /// may have lost its lease, and other workers can take the runs over.
    fn note_own_error(&mut self, problem: Problem) {
        if self.cx.worker.is_some() {
            self.halt.cancel();
        } else if self.is_server() {
            self.watcher.tell(Progress::Warning(problem.message));
            self.retry_at = Some(Instant::now() + RETRY_DELAY);
            self.pass.expire();
            return;
        }
        self.error.get_or_insert(problem);
    }

    fn note_end(&mut self, ended: std::result::Result<(task::Id, Result<Receipt>), JoinError>) {
        let (handle, run) = ended.unwrap_or_else(|error| {
            (
                error.id(),
                Err(Problem::new(
                    Code::Interrupted,
                    format!("it broke off: {error}"),
                )),
            )
        });
        self.pass.expire();
        // Tasks that waited for this run's money come before those that the pass has yet to reach.
        if self.pass.has_held_tasks() {
            self.pass.skip_rest();
        }
        let Some(task) = self.running_tasks.remove(&handle) else {
            return;
        };
        match run {
            Ok(run) => self.note_receipt(run),
            Err(problem) => {
                // The task's lock is free, so recovery will close the run like any dead run.
                self.has_unclosed_run = true;
                self.next_poll = Instant::now() + RECOVERY_INTERVAL;
                let warning = format!("the run of task {task} could not be closed: {problem}");
                self.watcher.tell(Progress::Warning(warning.clone()));
                if self.failures.iter().all(|(failed, _)| *failed != task) {
                    self.note_failure(task, warning);
                }
            }
        }
    }

    fn note_receipt(&mut self, run: Receipt) {
        self.fitness.note(&run);
        self.outages.note_end(&run);
        if outcome::is_skipped(&run) {
            self.skipped.tasks.insert(run.task_id.clone());
        }
        match run.error {
            None if self.failures.len() < FAILURES_IN_A_ROW => self.failures.clear(),
            Some(error) if run.task_status == TaskStatus::Failed => {
                self.note_failure(run.task_id, error.message);
            }
            _ => {}
        }
    }

    /// A server never gives up.
    fn note_failure(&mut self, task: TaskId, why: String) {
        if !self.is_server() {
            self.failures.push((task, why));
        }
    }

    /// The current state of the scheduler's session, if it has one. Also records a cancellation as
    /// a stop request, and halts the runs if a stop was requested.
    pub(super) async fn session(&self) -> Result<Option<Session>> {
        let WorkSource::Session(id) = self.source else {
            return Ok(None);
        };
        if self.watcher.cancel.is_cancelled() && !self.is_helper() {
            sessions::ask_to_stop(self.cx, id).await?;
        }
        let session: Session = self.cx.read().await?.get(id.as_str()).await?;
        if session.stop_requested {
            self.halt.cancel();
        }
        Ok(Some(session))
    }

    /// Whether the scheduler would start a run now, if it had room for one.
    pub(super) fn may_start(&self, session: Option<&Session>) -> bool {
        self.may_start_more(session) && self.fitness.may_start()
    }

    fn may_start_more(&self, session: Option<&Session>) -> bool {
        let has_given_up = self.error.is_some() || self.failures.len() >= FAILURES_IN_A_ROW;
        !self.is_closing() && !has_given_up && session.is_none_or(Session::is_open)
    }

    /// Whether the scheduler should keep waiting while it has no running tasks.
    async fn has_reason_to_wait(&self) -> Result<bool> {
        if !self.may_start_more(self.session().await?.as_ref()) {
            return Ok(self.has_unclosed_run);
        }
        if self.has_unclosed_run || self.pass.has_waiting_tasks() {
            return Ok(true);
        }
        let WorkSource::Started(TaskScope { node, stays, .. }) = self.source else {
            return Ok(self.is_helper() || self.has_work_elsewhere().await?);
        };
        let Some(node) = node else { return Ok(true) };
        // Wait for running tasks too, since a server may have claimed some of this node's tasks.
        let awaited: &[TaskStatus] = if *stays {
            &[
                TaskStatus::Running,
                TaskStatus::Queued,
                TaskStatus::Review,
                TaskStatus::Blocked,
            ]
        } else {
            &[TaskStatus::Running]
        };
        Ok(self
            .cx
            .read()
            .await?
            .queue()
            .has_started_task(node, awaited)
            .await?)
    }

    /// Whether a task has changed since the pass began, and the scheduler may still start tasks.
    async fn needs_another_pass(&self) -> Result<bool> {
        Ok(self.pass.is_outdated() && self.may_start_more(self.session().await?.as_ref()))
    }

    fn is_closing(&self) -> bool {
        self.halt.is_cancelled() || self.drain.is_cancelled()
    }

    /// Whether every job slot is taken, so that changes can be ignored. Never true for a session,
    /// which must notice a request to stop.
    fn is_full(&self) -> bool {
        matches!(self.source, WorkSource::Started(_)) && self.running.len() >= self.jobs
    }

    /// Whether other workers may run `task`, if this process cannot.
    pub(super) async fn has_other_workers(
        &self,
        task: &Task,
        session: Option<&Session>,
    ) -> Result<bool> {
        match session {
            // Once the list is full, the session cannot tell which tasks the workers have skipped.
            Some(session) if !self.is_helper() => Ok(session.skipped.len() < Session::MAX_LISTED
                && sessions::has_worker_for(self.cx, task).await?),
            _ => Ok(self.cx.is_shared() || self.cx.worker.is_some()),
        }
    }

    /// Whether this is a worker's scheduler for a session that another process has opened.
    pub(super) fn is_helper(&self) -> bool {
        matches!(self.source, WorkSource::Session(_)) && self.cx.worker.is_some()
    }

    /// Whether this scheduler runs nothing, while another process runs a task of its session.
    pub(super) async fn has_work_elsewhere(&self) -> Result<bool> {
        match self.source {
            WorkSource::Session(id) if self.running.is_empty() => {
                sessions::has_shared_work(self.cx, id).await
            }
            _ => Ok(false),
        }
    }

    pub(super) fn is_server(&self) -> bool {
        matches!(
            self.source,
            WorkSource::Started(TaskScope { node: None, .. })
        )
    }
}

//! Works through ready tasks, so many at a time: those of a session, or those that were started.
//!
//! It wakes when a run ends or a record changes, in any process. While nothing is ready it does nothing.

use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reeve_core::decision::DecisionKind;
use reeve_core::id::{SessionId, TaskId};
use reeve_core::problem::{Class, Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::receipt::Receipt;
use reeve_core::session::Session;
use reeve_core::task::{Move, Task, TaskStatus};
use reeve_sandbox::os;
use reeve_store::Ready;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::decide::docket;
use crate::dispatch::Starter;
use crate::fitness::{BETWEEN_CHECKS, Fitness};
use crate::pause::Hindrance;
use crate::session::{passed, skip};
use crate::{Engine, Progress, Result, Watcher, tree};

/// So many failed tasks in a row point to a cause such as a bad key, which would fail the whole queue.
const FAILURES_IN_A_ROW: usize = 3;
/// How often to look for a process that has died: that changes no record.
pub const WAKE_FOR_THE_DEAD: Duration = Duration::from_secs(2);

/// A lock that is freed changes no record either.
const WAKE_FOR_A_LOCK: Duration = Duration::from_millis(50);
const LONGEST_REST: Duration = Duration::from_secs(60);

/// The started tasks at or below a node, as the work of one scheduler.
#[derive(Debug, Clone)]
pub struct Shift {
    /// `None` is the whole workspace, for as long as the process lives.
    pub node: Option<TaskId>,
    pub jobs: u32,
    /// Whether to stay while they wait for a person, and go on when they are free.
    pub stays: bool,
}

/// Which tasks a scheduler may run.
#[derive(Debug, Clone, Copy)]
enum Mandate<'a> {
    Session(&'a SessionId),
    Started(&'a Shift),
}

struct Scheduler<'a> {
    engine: &'a Engine,
    mandate: Mandate<'a>,
    watcher: &'a Watcher,
    /// Pauses the runs.
    halt: CancellationToken,
    /// Lets the runs end, and starts no more.
    drain: &'a CancellationToken,
    running: JoinSet<Result<Receipt>>,
    /// Ready tasks that could not start. Each is tried again when a run ends.
    put_off: HashSet<TaskId>,
    /// Ready tasks whose lock another process has, most likely to claim them.
    contested: HashSet<TaskId>,
    /// Ready tasks that need a provider that only other machines have, each with when that was found.
    foreign: HashMap<TaskId, Instant>,
    /// Ready tasks whose provider is rate limited, and when the first such limit resets.
    resting: (HashSet<TaskId>, Option<Timestamp>),
    /// Why the latest tasks failed, if nothing has succeeded since.
    failures: Vec<String>,
    fitness: Fitness,
}

impl Engine {
    /// Works until the session ends. The caller holds its lock.
    pub async fn work_session(&self, id: &SessionId, watcher: &Watcher) -> Result<Session> {
        let worked = self.schedule(Mandate::Session(id), &CancellationToken::new(), watcher).await;
        let ended = self.end_session(id, worked.clone().unwrap_or_else(|problem| Some(problem.message))).await;
        worked.and(ended)
    }

    /// Hands the started tasks at or below `node` to a process that outlives this one and its terminal.
    /// A server is such a process, and with a shared store the workers are.
    pub fn detach_shift(&self, node: &TaskId, jobs: u32) -> Result<()> {
        if self.is_shared() || self.serving.is_some() {
            return Ok(());
        }
        self.detach(&["task", "work", node.as_str(), "--jobs", &jobs.to_string()], Stdio::null())
    }

    /// Starts reeve again with these arguments, in a session of its own.
    pub(crate) fn detach(&self, args: &[&str], stdin: Stdio) -> Result<()> {
        let started = os::this_program().and_then(|mut worker| {
            worker.args(args).current_dir(&self.folder).env("REEVE_HOME", &self.home.path);
            os::detach(worker.stdin(stdin).stdout(Stdio::null()).stderr(Stdio::null()));
            worker.spawn().map(drop)
        });
        started.map_err(|error| Problem::new(Code::Io, format!("cannot start a background process: {error}")))
    }

    pub async fn work_shift(&self, shift: &Shift, watcher: &Watcher) -> Result<()> {
        let gave_up = self.schedule(Mandate::Started(shift), &CancellationToken::new(), watcher).await?;
        gave_up.map_or(Ok(()), |why| Err(Problem::new(Code::AgentFailed, why)))
    }

    /// A worker's scheduler.
    pub(crate) async fn work_queue(&self, jobs: u32, drain: &CancellationToken, watcher: &Watcher) -> Result<()> {
        self.schedule(Mandate::Started(&Shift { node: None, jobs, stays: true }), drain, watcher).await.map(drop)
    }

    /// Returns why it gave up, if it did.
    async fn schedule(
        &self,
        mandate: Mandate<'_>,
        drain: &CancellationToken,
        watcher: &Watcher,
    ) -> Result<Option<String>> {
        let (halt, running, put_off) = (watcher.cancel.child_token(), JoinSet::new(), HashSet::new());
        let mut scheduler = Scheduler {
            engine: self,
            mandate,
            watcher,
            halt,
            drain,
            running,
            put_off,
            contested: HashSet::new(),
            foreign: HashMap::new(),
            resting: Default::default(),
            failures: Vec::new(),
            fitness: Fitness::of(self),
        };
        // A message that is on its way is not cut off, or it would be sent twice.
        let courier = Watcher::default();
        let work = async {
            let _ends_delivery = courier.cancel.drop_guard_ref();
            scheduler.work().await
        };
        let (worked, ()) = tokio::join!(work, self.keep_delivering(&courier));
        scheduler.halt.cancel();
        scheduler.running.join_all().await;
        let last = scheduler.failures.get(FAILURES_IN_A_ROW - 1);
        worked.map(|()| last.map(|why| format!("{FAILURES_IN_A_ROW} tasks in a row failed: {why}")))
    }
}

impl Scheduler<'_> {
    async fn work(&mut self) -> Result<()> {
        let mut changes = self.engine.store.changes();
        loop {
            if let (Mandate::Session(id), true) = (self.mandate, self.watcher.cancel.is_cancelled()) {
                self.engine.ask_to_stop(id).await?;
            }
            if self.is_closing() || self.has_rested().await? {
                self.resting = Default::default();
            }
            if self.running.is_empty() {
                self.put_off.clear();
            }
            self.contested.clear();
            // A task may have been handed to another agent since.
            self.foreign.retain(|_, since| since.elapsed() < LONGEST_REST);
            self.halt.run_until_cancelled(self.fitness.check(self.engine, self.watcher)).await;
            while self.fitness.may_start() && self.start_next().await? {}
            let rest =
                self.resting.1.map(|reset| reset.duration_since(Timestamp::now()).try_into().unwrap_or_default());
            if self.running.is_empty()
                && rest.is_none()
                && self.contested.is_empty()
                && !self.has_more_to_come().await?
            {
                return Ok(());
            }
            tokio::select! {
                Some(ended) = self.running.join_next() => {
                    let broke_off = |error| Problem::new(Code::Interrupted, format!("a run broke off: {error}"));
                    match ended.map_err(broke_off).flatten() {
                        // Its lock is free, so it will be closed as any dead run is.
                        Err(problem) if self.engine.worker.is_some() => self.watcher.tell(Progress::Warning(problem.message)),
                        run => self.note(run?),
                    }
                }
                () = changes.next(), if !self.is_full() => {}
                () = tokio::time::sleep(WAKE_FOR_A_LOCK), if !self.contested.is_empty() => {}
                () = tokio::time::sleep(LONGEST_REST), if !self.foreign.is_empty() => {}
                () = tokio::time::sleep(BETWEEN_CHECKS), if !self.fitness.is_well() => {}
                () = self.drain.cancelled(), if !self.drain.is_cancelled() => {}
                // A timer stands still while the machine sleeps.
                () = tokio::time::sleep(LONGEST_REST.min(rest.unwrap_or_default())), if rest.is_some() => {}
                () = self.halt.cancelled(), if !self.halt.is_cancelled() => {}
                () = tokio::time::sleep(WAKE_FOR_THE_DEAD), if !self.is_server() => drop(self.engine.recover().await?),
            }
        }
    }

    fn is_closing(&self) -> bool {
        self.halt.is_cancelled() || self.drain.is_cancelled()
    }

    /// Then no change matters to it, unless it is a session's, which may be asked to stop.
    fn is_full(&self) -> bool {
        matches!(self.mandate, Mandate::Started(shift) if self.running.len() >= shift.jobs as usize)
    }

    /// Whether other workers may run what this one cannot.
    fn has_colleagues(&self) -> bool {
        matches!(self.mandate, Mandate::Started(_)) && (self.engine.is_shared() || self.engine.worker.is_some())
    }

    /// Whether the limit that it waits for has reset, or been put at another time.
    async fn has_rested(&self) -> Result<bool> {
        let Some(reset) = self.resting.1 else { return Ok(false) };
        Ok(reset <= Timestamp::now()
            || self.engine.read().await?.pauses().await?.iter().all(|pause| pause.until != reset))
    }

    async fn has_more_to_come(&self) -> Result<bool> {
        let Mandate::Started(Shift { node, stays, .. }) = self.mandate else { return Ok(false) };
        let is_willing = !self.is_closing() && self.failures.len() < FAILURES_IN_A_ROW;
        let Some(node) = node.as_ref().filter(|_| is_willing) else { return Ok(is_willing) };
        let mut tx = self.engine.read().await?;
        let node = tx.get(node.as_str()).await?;
        // A server may have taken some of its tasks.
        let is_awaited = |status| status == TaskStatus::Running || (*stays && status != TaskStatus::Failed);
        let is_for_others = |task: &Task| task.status == TaskStatus::Queued && self.foreign.contains_key(&task.id);
        let tasks = tree::subtree(&mut tx, node).await?;
        Ok(tasks.iter().any(|(_, task)| task.started && (is_awaited(task.status) || is_for_others(task))))
    }

    fn is_server(&self) -> bool {
        matches!(self.mandate, Mandate::Started(Shift { node: None, .. }))
    }

    fn note(&mut self, run: Receipt) {
        self.put_off.clear();
        self.fitness.note(&run);
        match run.error {
            _ if self.is_server() => {}
            None if self.failures.len() < FAILURES_IN_A_ROW => self.failures.clear(),
            Some(error) if run.task_status == TaskStatus::Failed || error.code == Code::ProviderError => {
                self.failures.push(error.message);
            }
            _ => {}
        }
    }

    /// Tries the first ready task, if there is room for one. Returns whether there was one to try.
    async fn start_next(&mut self) -> Result<bool> {
        if self.is_full() {
            return Ok(false);
        }
        // Both in one view: a run that ends now may queue its task again and mark it as skipped.
        let mut tx = self.engine.read().await?;
        let session: Option<Session> = match self.mandate {
            Mandate::Session(id) => Some(tx.get(id.as_str()).await?),
            Mandate::Started(_) => None,
        };
        let (scope, jobs) = match (&session, self.mandate) {
            (Some(session), _) if session.stop_requested => {
                self.halt.cancel();
                return Ok(false);
            }
            (Some(session), _) if session.closed_because().is_none() && session.ended_at.is_none() => {
                (&session.terms.scope[..], session.terms.jobs)
            }
            (_, Mandate::Started(shift)) => (shift.node.as_slice(), shift.jobs),
            _ => {
                self.resting = Default::default();
                return Ok(false);
            }
        };
        if self.running.len() >= jobs as usize || self.failures.len() >= FAILURES_IN_A_ROW || self.is_closing() {
            return Ok(false);
        }
        let skipped = session.iter().flat_map(|session| &session.skipped).map(|skipped| &skipped.task_id);
        let except: Vec<&TaskId> = skipped
            .chain(&self.put_off)
            .chain(&self.contested)
            .chain(self.foreign.keys())
            .chain(&self.resting.0)
            .collect();
        let Some(task) = tx.first_ready(Ready { scope, only_started: session.is_none(), except: &except }).await?
        else {
            return Ok(false);
        };
        // What other workers' runs hold comes back as that of its own does.
        let can_wait = !self.running.is_empty() || (self.has_colleagues() && tx.count::<Receipt>("running").await? > 0);
        drop(tx);
        Box::pin(self.start(task, session.as_ref(), can_wait)).await
    }

    /// Returns whether to try the next.
    async fn start(&mut self, mut task: Task, session: Option<&Session>, can_wait: bool) -> Result<bool> {
        let engine = self.engine;
        let Some(lock) = engine.try_lock(task.id.as_str()).await? else {
            self.contested.insert(task.id);
            return Ok(true);
        };
        let starter = session.map_or(Starter::Worker { can_wait }, Starter::Session);
        if let Some(session) = session {
            task.options = session.terms.apply(task.options);
        }
        let dispatch = async { engine.dispatch(&task, &engine.catalog().await?, starter).await }.await;
        let refusal = dispatch.as_ref().ok().and_then(|dispatch| self.fitness.lack(dispatch.access.prices.provider));
        if let Some(lack) = engine.lack(&task, &dispatch).or(refusal).filter(|_| self.has_colleagues()) {
            self.watcher.tell(Progress::Skipped(passed(&task, format!("it is left to other workers: {lack}"))));
            self.foreign.insert(task.id, Instant::now());
            return Ok(true);
        }
        if let Ok(dispatch) = &dispatch
            && let Some(hindrance) = engine.hindrance(&dispatch.access).await?
        {
            return self.hold_back(task, dispatch.access.prices.provider, hindrance).await.map(|()| true);
        }
        let begun = async { engine.begin(task.clone(), dispatch?, starter, lock).await };
        let problem = match begun.await {
            Ok(claimed) => {
                let (engine, outer) = (engine.clone(), self.watcher.clone());
                let on_progress =
                    Arc::new(move |progress| outer.tell(Progress::Of(task.id.clone(), Box::new(progress))));
                let watcher = Watcher { on_progress, cancel: self.halt.child_token() };
                self.running.spawn(async move { engine.finish(claimed, &watcher).await });
                return Ok(true);
            }
            Err(problem) => problem,
        };
        // Someone else has moved the task on, and it is tried again as it is now, if it is still ready.
        let stored = engine.task(task.id.as_str()).await?;
        let has_moved = (stored.status, &stored.run_id, &stored.routing) != (task.status, &task.run_id, &task.routing);
        match problem.code {
            Code::WrongState if has_moved => {}
            // The session has closed; or a run that ends gives back what it did not spend.
            Code::WrongState if session.is_some() => _ = self.put_off.insert(task.id),
            Code::OverBudget if can_wait => {
                self.put_off.insert(task.id);
                // Each try takes the lock that all workers share, so they do not all go through the whole queue.
                return Ok(!self.has_colleagues());
            }
            code if code.class() == Class::Failed && (code == Code::Store || !self.is_server()) => return Err(problem),
            _ => self.pass_over(&task, problem).await?,
        }
        Ok(true)
    }

    async fn hold_back(&mut self, task: Task, provider: Provider, hindrance: Hindrance) -> Result<()> {
        match (hindrance, self.mandate) {
            (Hindrance::Until(reset), _) => {
                if self.resting.1.is_none_or(|earlier| reset < earlier) {
                    self.watcher.tell(Progress::Warning(format!(
                        "{provider} is rate limited; its tasks wait until {reset:.0}"
                    )));
                    self.resting.1 = Some(reset);
                }
                self.resting.0.insert(task.id);
            }
            (Hindrance::Login, Mandate::Started(_)) => _ = self.put_off.insert(task.id),
            (Hindrance::Login, Mandate::Session(_)) => {
                self.pass_over(
                    &task,
                    Problem::new(Code::LoginExpired, format!("it waits for a new login to {provider}")),
                )
                .await?;
            }
        }
        Ok(())
    }

    /// A session skips a task that cannot start. Outside one nobody would be told, so it is blocked.
    async fn pass_over(&self, task: &Task, problem: Problem) -> Result<()> {
        // The hints about a cap say to resume the task, which here was never started.
        let hint = problem.hint.filter(|_| problem.code != Code::OverBudget);
        let reason = problem.message + &hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        let mut tx = self.engine.write().await?;
        let mut task: Task = tx.get(task.id.as_str()).await?;
        match self.mandate {
            Mandate::Session(id) => skip(&mut tx, id, &task, reason.clone()).await?,
            Mandate::Started(_) if task.status == TaskStatus::Queued => {
                task.apply(Move::Block)?;
                docket::raise(&mut tx, &docket::about(&task.id, DecisionKind::Blocker, reason.clone())?).await?;
                tx.save(&task).await?;
            }
            Mandate::Started(_) => {}
        }
        tx.commit().await?;
        self.watcher.tell(Progress::Skipped(passed(&task, reason)));
        Ok(())
    }
}

//! Starts ready tasks while there is room, and deals with those that cannot start.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use reeve_core::budget::Shortfall;
use reeve_core::decision::Subject;
use reeve_core::outage::Pause;
use reeve_core::problem::{Class, Code, Problem};
use reeve_core::session::{Session, SkippedTask};
use reeve_core::task::{Move, RunShape, Task, TaskStatus};
use tokio::sync::OwnedSemaphorePermit;

use super::pass::Obstacle;
use super::work::{Scheduler, WorkSource};
use crate::Result;
use crate::closing::outcome;
use crate::context::progress::{Progress, Watcher};
use crate::dispatch::{self, Dispatch, Starter};
use crate::landing::queue;
use crate::run::admit::{self, Admitted};
use crate::run::{resolve, stages};
use crate::site::lock;
use crate::spend::ledger::Refusal;
use crate::spend::{cap_card, pauses};
use crate::work::{ahead, decisions};

/// How many tasks to pass over before checking again whether the session was asked to stop.
const BATCH: usize = 1000;

/// Limited because every query of the queue lists all the skipped shapes.
const MAX_SKIPPED_SHAPES: usize = 100;

/// How many reported messages are remembered, to avoid repeating them.
const MAX_TOLD: usize = 1000;

/// The outcome of an attempt to start a task.
enum Attempt {
    Started,
    /// Someone else has changed the task or has its lock, or a person has been asked about it.
    LeftAlone,
    Obstructed(Obstacle),
}

impl Scheduler<'_> {
    /// Goes on with the pass, until there is no room for a run or no task to try.
    pub(super) async fn start_ready(&mut self) -> Result<()> {
        loop {
            let session = self.session().await?;
            if !self.may_start(session.as_ref()) || self.running.len() >= self.jobs {
                return Ok(());
            }
            let Ok(slot) = self.slots.clone().try_acquire_owned() else {
                self.lacks_slot = true;
                return Ok(());
            };
            let began = Instant::now();
            let found = self.next_to_try().await;
            self.count_unlisted_skips().await?;
            self.pass.charge(began.elapsed(), self.ready.entries_read());
            match found? {
                Next::Try(task) => self.try_and_note(*task, session.as_ref(), slot).await?,
                Next::Later => {}
                Next::Nothing => return Ok(()),
            }
        }
    }

    /// Passes over the tasks whose obstacle is known already.
    async fn next_to_try(&mut self) -> Result<Next> {
        for _ in 0..BATCH {
            if self.pass.is_stalled() {
                return Ok(Next::Nothing);
            }
            let Some(task) = self.ready.next(self.cx, &self.skipped).await? else {
                return Ok(Next::Nothing);
            };
            if self
                .running_tasks
                .values()
                .any(|running| *running == task.id)
            {
                continue;
            }
            match self.pass.recall(&RunShape::of(&task)) {
                Some(Obstacle::Refused(reason)) => self.skip(&task, reason).await?,
                Some(_) => {}
                None => return Ok(Next::Try(task.into())),
            }
        }
        Ok(Next::Later)
    }

    async fn try_and_note(
        &mut self,
        task: Task,
        session: Option<&Session>,
        slot: OwnedSemaphorePermit,
    ) -> Result<()> {
        let began = Instant::now();
        match Box::pin(self.try_to_start(&task, session, slot)).await? {
            Attempt::Started => return Ok(()),
            Attempt::LeftAlone => {}
            Attempt::Obstructed(obstacle) => {
                if let Obstacle::Refused(reason) = &obstacle {
                    self.skip(&task, reason.clone()).await?;
                }
                self.pass.remember(RunShape::of(&task), obstacle);
            }
        }
        self.pass.charge(began.elapsed(), self.ready.entries_read());
        Ok(())
    }

    async fn try_to_start(
        &mut self,
        listed: &Task,
        session: Option<&Session>,
        slot: OwnedSemaphorePermit,
    ) -> Result<Attempt> {
        let cx = self.cx;
        if session.is_some_and(|session| session.terms.ahead) {
            match ahead::foundation(&mut cx.read().await?, listed, true).await {
                Err(problem) if problem.code == Code::WrongState => return Ok(Attempt::LeftAlone),
                found => found?,
            };
        }
        let head_of_queue = match listed.unlanded {
            Some(_) => match queue::try_take(cx).await? {
                None => return Ok(Attempt::Obstructed(Obstacle::LandingQueue)),
                taken => taken,
            },
            None => None,
        };
        let Some(guard) = lock::try_task(cx, listed.id.as_str()).await? else {
            self.pass.note_lock_contention();
            return Ok(Attempt::LeftAlone);
        };
        if self.has_changed(listed).await? {
            return Ok(Attempt::LeftAlone);
        }
        let mut task = listed.clone();
        if let Some(session) = session {
            task.options = session.terms.apply(task.options);
        }
        let starter = session.map_or(Starter::Worker, Starter::Session);
        let dispatch =
            async { resolve::resolve(cx, &task, &cx.catalog().await?, starter).await }.await;
        let provider = dispatch
            .as_ref()
            .ok()
            .map(|dispatch| dispatch.access.provider());
        if let Some(lack) =
            dispatch::lacking_here(cx, &task, &dispatch).or_else(|| self.fitness.lack(provider?))
            && self.has_other_workers(&task, session).await?
        {
            return Ok(self.leave_to_others(&task, session, &lack));
        }
        let dispatch = match dispatch {
            Ok(dispatch) => dispatch,
            Err(problem) => return self.after_refusal(listed, problem.into()).await,
        };
        let provider = dispatch.access.provider();
        let pause = cx.read().await?.pause_of(provider).await?;
        if let Some(obstacle) = self.obstacle_at(&dispatch, pause.as_ref()).await? {
            return Ok(Attempt::Obstructed(obstacle));
        }
        match admit::admit(guard, task, dispatch, starter, head_of_queue).await {
            Ok(admitted) => {
                self.spawn(listed, admitted, slot);
                self.outages.note_start(provider);
                // This run is the probe, and the provider's other tasks wait for it.
                if pause.is_some() {
                    pauses::probe_turn(cx, provider).await?;
                }
                Ok(Attempt::Started)
            }
            Err(refusal) => self.after_refusal(listed, refusal).await,
        }
    }

    fn leave_to_others(&mut self, task: &Task, session: Option<&Session>, lack: &str) -> Attempt {
        let mut skipped = session.iter().flat_map(|session| &session.skipped);
        // A worker has tried it already.
        if skipped.any(|skipped| skipped.task_id == task.id) {
            self.skipped.tasks.insert(task.id.clone());
            return Attempt::LeftAlone;
        }
        let reason = format!("it is left to other workers: {lack}");
        if self.is_new_message(format!("{} {reason}", task.id)) {
            self.watcher
                .tell(Progress::Skipped(SkippedTask::new(task, &reason)));
        }
        Attempt::Obstructed(Obstacle::OtherMachine)
    }

    /// Why no new run may start on the provider, if that is so.
    async fn obstacle_at(
        &mut self,
        Dispatch {
            access, successors, ..
        }: &Dispatch,
        pause: Option<&Pause>,
    ) -> Result<Option<Obstacle>> {
        let provider = access.provider();
        let lasting = |reason| match self.source {
            WorkSource::Session(_) => Obstacle::Refused(reason),
            WorkSource::Started(_) => Obstacle::Provider,
        };
        // An expired login blocks one task, and that task's card stands for all the others.
        if access.login.is_some()
            && !self
                .cx
                .read()
                .await?
                .awaiting_login(provider)
                .await?
                .is_empty()
        {
            return Ok(Some(lasting(format!(
                "it waits for a new login to {provider}"
            ))));
        }
        // The run probes the provider, and hands the task on at once if that fails.
        if successors.has_other_provider()
            && pause.is_none_or(|pause| pause.is_due(Timestamp::now()))
        {
            return Ok(None);
        }
        let backoff = pauses::backoff(self.cx, provider);
        if let Some(error) = self.outages.reason_to_give_up(provider, backoff)
            && !self.is_server()
        {
            self.abandoned = Some(error.message.clone());
            return Ok(Some(lasting(error.message.clone())));
        }
        let Some(pause) = pause else { return Ok(None) };
        let Some(next_probe) = self.outages.next_probe(pause, &access.model, backoff) else {
            return Ok(None);
        };
        if self.is_new_message(format!("{provider} {:?} {}", pause.since, pause.cause)) {
            let warning = format!("{}; its tasks wait", pause.describe(Timestamp::now()));
            self.watcher.tell(Progress::Warning(warning));
        }
        Ok(Some(Obstacle::Paused(next_probe)))
    }

    /// Whether the task has changed since it was listed. If so, the next pass tries its new state.
    async fn has_changed(&mut self, listed: &Task) -> Result<bool> {
        let stored: Task = self.cx.read().await?.get(listed.id.as_str()).await?;
        let is_due = stored.started || matches!(self.source, WorkSource::Session(_));
        let has_changed = stored != *listed || !is_due;
        if has_changed {
            self.pass.expire();
        }
        Ok(has_changed)
    }

    fn spawn(&mut self, task: &Task, admitted: Admitted, slot: OwnedSemaphorePermit) {
        let outer = self.watcher.clone();
        let id = task.id.clone();
        let on_progress =
            Arc::new(move |progress| outer.tell(Progress::Of(id.clone(), Box::new(progress))));
        let watcher = Watcher {
            on_progress,
            cancel: self.halt.child_token(),
        };
        let handle = self.running.spawn(async move {
            let _slot = slot;
            Box::pin(stages::run_admitted(admitted, &watcher)).await
        });
        self.running_tasks.insert(handle.id(), task.id.clone());
    }

    async fn after_refusal(
        &mut self,
        task: &Task,
        Refusal { problem, shortfall }: Refusal,
    ) -> Result<Attempt> {
        if self.has_changed(task).await? {
            return Ok(Attempt::LeftAlone);
        }
        let code = problem.code;
        if code.class() == Class::Failed && (code == Code::Store || !self.is_server()) {
            return Err(problem);
        }
        let obstacle = match (self.source, shortfall) {
            // The session has closed.
            (WorkSource::Session(_), _) if code == Code::WrongState && !self.is_open().await? => {
                return Ok(Attempt::LeftAlone);
            }
            // A run that ends gives back what it did not spend, and can lower the estimates of
            // others.
            (WorkSource::Session(_), _)
                if code == Code::OverBudget
                    && (!self.running.is_empty() || self.has_work_elsewhere().await?) =>
            {
                Obstacle::Held
            }
            (WorkSource::Session(_), _) => Obstacle::Refused(self::reason(problem)),
            (WorkSource::Started(_), Some(Shortfall::Held)) => Obstacle::Held,
            (WorkSource::Started(_), Some(Shortfall::Spent(spent))) => {
                let summary = cap_card::raise(self.cx, &task.id, &spent).await?;
                self.warn_once(summary);
                Obstacle::Cap(spent.until)
            }
            (WorkSource::Started(_), None) => {
                self.block(task, self::reason(problem)).await?;
                return Ok(Attempt::LeftAlone);
            }
        };
        Ok(Attempt::Obstructed(obstacle))
    }

    async fn is_open(&self) -> Result<bool> {
        Ok(self.may_start(self.session().await?.as_ref()))
    }

    /// Blocks a task that cannot start, and raises a card for it. Outside a session, no summary
    /// would report it.
    async fn block(&self, task: &Task, reason: String) -> Result<()> {
        let mut tx = self.cx.write().await?;
        let mut task: Task = tx.get(task.id.as_str()).await?;
        if task.status == TaskStatus::Queued {
            task.apply(Move::Block)?;
            decisions::supersede(&mut tx, &mut task).await?;
            decisions::raise(
                &mut tx,
                &decisions::about(&task.id, Subject::Blocker, reason.clone())?,
            )
            .await?;
            tx.save(&task).await?;
        }
        tx.commit().await?;
        self.watcher
            .tell(Progress::Skipped(SkippedTask::new(&task, &reason)));
        Ok(())
    }

    /// Notes that the session will not try `task` again. Once the session's list of skipped tasks
    /// is full, all tasks of the same shape are skipped too.
    async fn skip(&mut self, task: &Task, reason: String) -> Result<()> {
        let WorkSource::Session(id) = self.source else {
            return Ok(());
        };
        if self.skipped.tasks.len() < Session::MAX_LISTED {
            let mut tx = self.cx.write().await?;
            outcome::skip_in_session(&mut tx, id, task, &reason).await?;
            tx.commit().await?;
        } else {
            self.unlisted_skips += usize::from(!self.is_helper());
            let shape = RunShape::of(task);
            if self.skipped.shapes.len() < MAX_SKIPPED_SHAPES
                && !self.skipped.shapes.contains(&shape)
            {
                self.skipped.shapes.push(shape);
            }
        }
        self.skipped.tasks.insert(task.id.clone());
        self.watcher
            .tell(Progress::Skipped(SkippedTask::new(task, &reason)));
        Ok(())
    }

    /// Stores the number of skipped tasks that the session has no room to list, a batch at a time.
    async fn count_unlisted_skips(&mut self) -> Result<()> {
        let WorkSource::Session(id) = self.source else {
            return Ok(());
        };
        if self.unlisted_skips == 0 {
            return Ok(());
        }
        let mut tx = self.cx.write().await?;
        let mut session: Session = tx.get(id.as_str()).await?;
        session.skipped_count += self.unlisted_skips;
        tx.save(&session).await?;
        tx.commit().await?;
        self.unlisted_skips = 0;
        Ok(())
    }

    /// Reports a warning only the first time, since every pass meets the same obstacles again.
    pub(super) fn warn_once(&mut self, warning: String) {
        if self.is_new_message(warning.clone()) {
            self.watcher.tell(Progress::Warning(warning));
        }
    }

    fn is_new_message(&mut self, message: String) -> bool {
        if self.told.len() >= MAX_TOLD {
            self.told.clear();
        }
        self.told.insert(message)
    }
}

enum Next {
    Try(Box<Task>),
    /// A whole batch was passed over.
    Later,
    Nothing,
}

fn reason(problem: Problem) -> String {
    match problem.hint {
        // The hints about a cap say to resume the task, which here was never started.
        Some(hint) if problem.code != Code::OverBudget => format!("{}; {hint}", problem.message),
        _ => problem.message,
    }
}

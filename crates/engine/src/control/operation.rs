//! Carries out one action on a task, or on all the tasks below a node.
//!
//! One transaction moves every task that is free. A task that is running or being landed is busy,
//! and is moved as soon as it is free. If it stays busy, the action fails and can be repeated.

pub(crate) mod handoff;

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

use reeve_core::audit::event::TaskUpdated;
use reeve_core::id::{RunId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, Move, Task, TaskStatus};
use reeve_core::text::count;
use reeve_store::Tx;

use self::handoff::Reassigner;
use super::{Control, add_note, check, move_tasks, reaches};
use crate::closing::dead;
use crate::landing::target;
use crate::site;
use crate::site::lock::{self, Lock};
use crate::work::tree::{self, settle};
use crate::work::{lookup, routing};
use crate::{Context, Result};

/// How many tasks are locked at once. Each lock is an open file.
const LOCKS_AT_ONCE: usize = 200;
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// How long to wait while no busy task becomes free.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// A run that was asked to stop for this action.
struct Stopped {
    run: RunId,
    /// The task's `started` flag, saved here because stopping the run clears it.
    was_started: bool,
}

pub(crate) struct MoveInProgress<'a> {
    cx: &'a Context,
    control: &'a Control,
    /// The task or node that the action names, as it was at first.
    root: &'a Task,
    /// The run that asked for the action, if no person has approved it. Its own task is not moved.
    agent: Option<&'a Receipt>,
    reassigner: Option<Reassigner<'a>>,
    stopped: HashMap<TaskId, Stopped>,
    handled: HashSet<TaskId>,
    changed: Vec<TaskId>,
}

impl<'a> MoveInProgress<'a> {
    pub fn new(
        cx: &'a Context,
        control: &'a Control,
        root: &'a Task,
        agent: Option<&'a Receipt>,
        reassigner: Option<Reassigner<'a>>,
    ) -> Self {
        let handled = agent.iter().map(|run| run.task_id.clone()).collect();
        Self {
            cx,
            control,
            root,
            agent,
            reassigner,
            stopped: HashMap::new(),
            handled,
            changed: Vec::new(),
        }
    }

    /// Returns the tasks that it moved.
    pub async fn carry_out(mut self) -> Result<Vec<TaskId>> {
        // Stop the run before any write, so that its agent stops even while the database is locked.
        if self.is_target(self.root) {
            self.stop_if_running(self.root).await?;
        }
        // The whole node is read again after each wait: a run may have added tasks to it.
        loop {
            let mut tx = self.cx.write().await?;
            let tasks = tree::at_or_below(&mut tx, &self.root.id).await?;
            let busy = self.move_free(tx, tasks).await?;
            if busy.is_empty() {
                return Ok(self.changed);
            }
            self.move_when_free(busy.into()).await?;
        }
    }

    fn is_target(&self, task: &Task) -> bool {
        !self.handled.contains(&task.id) && reaches(self.control.action, self.root, task)
    }

    /// Asks the task's run to stop, unless it was asked already. Returns whether `task` is running.
    async fn stop_if_running(&mut self, task: &Task) -> Result<bool> {
        let (TaskStatus::Running, Some(run)) = (task.status, &task.run_id) else {
            return Ok(false);
        };
        let was_asked = self
            .stopped
            .get(&task.id)
            .is_some_and(|stopped| stopped.run == *run);
        if !was_asked {
            site::of(self.cx)
                .ask_to_stop(self.cx, &task.id, run)
                .await?;
            self.stopped.insert(
                task.id.clone(),
                Stopped {
                    run: run.clone(),
                    was_started: task.started,
                },
            );
        }
        Ok(true)
    }

    /// Whether `task` can be moved now. If it could be landed, its lock is added to `locks`.
    async fn try_lock_for_move(
        &mut self,
        tx: &mut Tx,
        task: &Task,
        locks: &mut Vec<Lock>,
    ) -> Result<bool> {
        if self.stop_if_running(task).await? {
            return Ok(false);
        }
        let has_card = matches!(task.status, TaskStatus::Review | TaskStatus::Blocked)
            || task.unlanded.is_some();
        let may_be_landing = has_card && task.blocked_by.is_none();
        if !may_be_landing {
            return Ok(true);
        }
        if locks.len() == LOCKS_AT_ONCE {
            return Ok(false);
        }
        let Some(lock) = lock::try_take(self.cx, task.id.as_str()).await? else {
            return Ok(false);
        };
        // An interrupted landing must be resolved first, since its push may still arrive.
        if target::has_unfinished_push(tx, &task.id).await? {
            return Ok(false);
        }
        locks.push(lock);
        Ok(true)
    }

    /// Moves those of `tasks` that the action reaches and that are free, and commits. Returns those
    /// that are busy.
    async fn move_free(&mut self, mut tx: Tx, mut tasks: Vec<Task>) -> Result<Vec<TaskId>> {
        let mut locks = Vec::new();
        let mut moved = Vec::new();
        let mut unmoved = Vec::new();
        let mut busy = Vec::new();
        // Tasks come before their nodes, since a node is resolved only once all its parts are.
        tasks.sort_by_key(|task| std::cmp::Reverse(task.kind));
        for task in tasks {
            let awaits_parts =
                self.control.action == Action::Resolve && !task.is_runnable() && !busy.is_empty();
            if !self.is_target(&task) || awaits_parts {
                unmoved.push(task);
            } else if self.try_lock_for_move(&mut tx, &task, &mut locks).await? {
                moved.push(self.prepare(task)?);
            } else {
                busy.push(task.id.clone());
                unmoved.push(task);
            }
        }
        self.mark_unmoved(&mut tx, unmoved).await?;
        move_tasks(self.cx, &mut tx, &mut moved, self.control).await?;
        if self.control.action == Action::Handoff
            && self.agent.is_none()
            && let Some(root) = moved.iter().find(|task| task.id == self.root.id)
        {
            routing::teach(&mut tx, root).await?;
        }

        settle::settle(&mut tx, &moved).await?;
        tx.commit().await?;
        self.handled
            .extend(moved.iter().map(|task| task.id.clone()));
        self.changed.extend(
            moved
                .into_iter()
                .filter(Task::is_runnable)
                .map(|task| task.id),
        );
        Ok(busy)
    }

    fn prepare(&mut self, mut task: Task) -> Result<Task> {
        // The task is paused only because this action stopped its run, so undo the pause.
        if let (TaskStatus::Paused, Some(stopped)) = (task.status, self.stopped.get(&task.id)) {
            task.apply(Move::Resume)?;
            task.started = stopped.was_started;
        }
        if let Some(reassigner) = &mut self.reassigner {
            reassigner.reassign(&mut task)?;
        }
        task.agent_moves += u32::from(self.agent.is_some());
        Ok(task)
    }

    /// Applies a start, a pause or a note to the open tasks that the action does not move. It
    /// matters later, for example when a task in review is sent back.
    async fn mark_unmoved(&mut self, tx: &mut Tx, tasks: Vec<Task>) -> Result<()> {
        let Control {
            action,
            note,
            starts,
            ..
        } = self.control;
        let sets_start = *starts || *action == Action::Pause;
        let mut events = Vec::new();
        let mut marked = Vec::new();
        for mut task in tasks
            .into_iter()
            .filter(|task| task.is_runnable() && !task.status.is_over())
        {
            let start_differs =
                sets_start && task.started != *starts && task.status != TaskStatus::Paused;
            if start_differs {
                task.started = *starts;
            }
            let is_passed_over = !self.handled.contains(&task.id) && !self.is_target(&task);
            let is_noted = if is_passed_over {
                add_note(&mut task, note.as_ref())
            } else {
                false
            };
            if is_noted {
                events.push(TaskUpdated {
                    task_id: task.id.clone(),
                    note: note.clone(),
                    options: None,
                });
            }
            if start_differs || is_noted {
                marked.push(task);
            }
        }
        tx.record_all(&self.cx.actor, events).await?;
        Ok(tx.update_tasks(&marked).await?)
    }

    async fn move_when_free(&mut self, mut busy: VecDeque<TaskId>) -> Result<()> {
        let mut last_progress = Instant::now();
        while let Some(first) = busy.front() {
            if last_progress.elapsed() > BUSY_TIMEOUT {
                let task = lookup::task(self.cx, first.as_str()).await?;
                return Err(self.timeout_error(&task));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
            dead::close_all(self.cx).await?;
            let batch: Vec<TaskId> = busy.drain(..busy.len().min(LOCKS_AT_ONCE)).collect();
            check::judge_cut_off_landings(self.cx, &batch.iter().collect::<Vec<_>>()).await?;

            let mut tx = self.cx.write().await?;
            let tasks = tree::load(&mut tx, &batch).await?;
            let still_busy = self.move_free(tx, tasks).await?;
            if still_busy.len() < batch.len() {
                last_progress = Instant::now();
            }
            busy.extend(still_busy);
        }
        Ok(())
    }

    fn timeout_error(&self, task: &Task) -> Problem {
        let state = match task.status {
            TaskStatus::Running => "was asked to stop, and is still running",
            _ => "is still held by another process, which may be landing it",
        };
        let mut message = format!(
            "task {} {state} after {} seconds",
            task.id,
            BUSY_TIMEOUT.as_secs()
        );
        if !self.changed.is_empty() {
            message += &format!(
                "; the {} has reached {}",
                self.control.action,
                count(self.changed.len(), "other task")
            );
        }
        Problem::new(Code::TimedOut, message).hint(format!(
            "repeat the {} when that process has finished, or after you end it",
            self.control.action
        ))
    }
}

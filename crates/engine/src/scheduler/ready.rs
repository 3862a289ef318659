//! Walks the ready tasks: the most urgent first, and of those the oldest.

use std::collections::VecDeque;

use reeve_core::id::TaskId;
use reeve_core::task::Task;
use reeve_store::Ready;

use crate::{Engine, Result};

/// Most walks end at their first task, so each read is only as long as the walk so far, within these bounds.
const FEWEST_ENTRIES: usize = 8;
const MOST_ENTRIES: usize = 2000;
const MOST_TASKS: usize = 100;

/// One walk. It reads each entry of the queue once, and so misses a task that becomes ready behind it.
pub struct ReadyTasks {
    scope: Vec<TaskId>,
    only_started: bool,
    /// The position of the last entry that was read.
    after: Option<(i64, i64)>,
    is_at_end: bool,
    ids: VecDeque<TaskId>,
    /// The next tasks, as they were when they were read.
    tasks: VecDeque<Task>,
    entries_read: usize,
    tasks_read: usize,
}

impl ReadyTasks {
    /// An empty `scope` is the whole workspace.
    pub fn new(scope: &[TaskId], only_started: bool) -> Self {
        Self {
            scope: scope.to_vec(),
            only_started,
            after: None,
            is_at_end: false,
            ids: VecDeque::new(),
            tasks: VecDeque::new(),
            entries_read: 0,
            tasks_read: 0,
        }
    }

    pub fn restart(&mut self) {
        *self = Self::new(&self.scope, self.only_started);
    }

    /// Has a walk that has ended look for tasks that were added behind its end. Within a scope, that would cost as
    /// much as a new walk.
    pub fn expect_more(&mut self) {
        if self.scope.is_empty() {
            self.is_at_end = false;
        }
    }

    pub fn entries_read(&self) -> usize {
        self.entries_read
    }

    /// The next task that `is_wanted`. It may have changed since it was read.
    pub async fn next(&mut self, engine: &Engine, is_wanted: impl Fn(&TaskId) -> bool) -> Result<Option<Task>> {
        loop {
            if let Some(task) = self.tasks.pop_front() {
                return Ok(Some(task));
            }
            if !self.ids.is_empty() {
                self.read_tasks(engine).await?;
            } else if self.is_at_end {
                return Ok(None);
            } else {
                self.read_entries(engine, &is_wanted).await?;
            }
        }
    }

    async fn read_entries(&mut self, engine: &Engine, is_wanted: impl Fn(&TaskId) -> bool) -> Result<()> {
        // A scope's tasks are sorted anew by each query, so one query reads them all.
        let limit =
            if self.scope.is_empty() { self.entries_read.clamp(FEWEST_ENTRIES, MOST_ENTRIES) as u32 } else { u32::MAX };
        let which = Ready { scope: &self.scope, only_started: self.only_started, after: self.after, limit };
        let entries = engine.read().await?.queue_entries(which).await?;
        self.entries_read += entries.len();
        self.is_at_end = entries.len() < limit as usize;
        for entry in entries {
            self.after = Some(entry.position);
            if entry.is_ready && is_wanted(&entry.task_id) {
                self.ids.push_back(entry.task_id);
            }
        }
        Ok(())
    }

    async fn read_tasks(&mut self, engine: &Engine) -> Result<()> {
        let count = self.tasks_read.clamp(1, MOST_TASKS).min(self.ids.len());
        let ids: Vec<&TaskId> = self.ids.iter().take(count).collect();
        self.tasks = engine.read().await?.queued_tasks(&ids).await?.into();
        self.ids.drain(..count);
        self.tasks_read += count;
        Ok(())
    }
}

/// All that decides how a task's next run is dispatched and priced. What keeps one task from starting keeps every
/// task of its shape from starting.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RunShape(String);

impl RunShape {
    pub fn of(task: &Task) -> Self {
        let Task { agent, capability, activity, next, options, room_needed_usd, .. } = task;
        Self(format!("{:?}", (agent, capability, activity, next, options, room_needed_usd)))
    }
}

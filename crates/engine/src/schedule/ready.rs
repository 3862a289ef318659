//! Walks the ready tasks: the most urgent first, and of those the oldest.

use std::collections::VecDeque;

use reeve_core::id::TaskId;
use reeve_core::task::{RunShape, Task};
use reeve_store::{QueueEntry, Ready, Skipped};

use crate::{Context, Result};

/// Bounds on the size of one read. Most walks end at their first task, so each read fetches only as
/// many rows as the walk has read so far.
const MIN_ENTRIES: usize = 8;
const MAX_ENTRIES: usize = 2000;
const MAX_TASKS: usize = 100;

/// One walk over the queue. It reads each entry once, so it misses a task that becomes ready at a
/// position that it has passed.
pub(crate) struct ReadyTasks {
    scope: Vec<TaskId>,
    only_started: bool,
    /// Also the tasks that may wait only for reviews.
    ahead: bool,
    /// The position of the last entry that was read.
    after: Option<(i64, i64)>,
    is_at_end: bool,
    entries: VecDeque<QueueEntry>,
    /// The next tasks, as they were when they were read.
    tasks: VecDeque<Task>,
    entries_read: usize,
    tasks_read: usize,
}

impl ReadyTasks {
    /// An empty `scope` is the whole workspace.
    pub fn new(scope: &[TaskId], only_started: bool, ahead: bool) -> Self {
        Self {
            scope: scope.to_vec(),
            only_started,
            ahead,
            after: None,
            is_at_end: false,
            entries: VecDeque::new(),
            tasks: VecDeque::new(),
            entries_read: 0,
            tasks_read: 0,
        }
    }

    pub fn restart(&mut self) {
        *self = Self::new(&self.scope, self.only_started, self.ahead);
    }

    /// Lets a finished walk look for tasks that were added after its last entry. A walk within a
    /// scope does not, since that would cost as much as a new walk.
    pub fn expect_more(&mut self) {
        if self.scope.is_empty() {
            self.is_at_end = false;
        }
    }

    pub fn entries_read(&self) -> usize {
        self.entries_read
    }

    /// The next task that is not `skipped`. It may have changed since it was read.
    pub async fn next(&mut self, cx: &Context, skipped: &Skipped) -> Result<Option<Task>> {
        loop {
            if let Some(task) = self.tasks.pop_front() {
                return Ok(Some(task));
            }
            if !self.entries.is_empty() {
                self.read_tasks(cx, skipped).await?;
            } else if self.is_at_end {
                return Ok(None);
            } else {
                self.read_entries(cx, &skipped.shapes).await?;
            }
        }
    }

    async fn read_entries(&mut self, cx: &Context, without: &[RunShape]) -> Result<()> {
        // A scope's tasks are sorted anew by each query, so one query reads them all.
        let limit = if self.scope.is_empty() {
            self.entries_read.clamp(MIN_ENTRIES, MAX_ENTRIES) as u32
        } else {
            u32::MAX
        };
        let which = Ready {
            scope: &self.scope,
            only_started: self.only_started,
            ahead: self.ahead,
            without,
            after: self.after,
            limit,
        };
        self.entries = cx.read().await?.queue().ready_entries(which).await?.into();
        self.entries_read += self.entries.len();
        self.is_at_end = self.entries.len() < limit as usize;
        self.after = self.entries.back().map(|last| last.position).or(self.after);
        Ok(())
    }

    async fn read_tasks(&mut self, cx: &Context, skipped: &Skipped) -> Result<()> {
        let is_wanted = |entry: &QueueEntry| {
            !skipped.tasks.contains(&entry.task_id) && !skipped.shapes.contains(&entry.shape)
        };
        let wanted = std::iter::from_fn(|| self.entries.pop_front()).filter(is_wanted);
        let ids: Vec<TaskId> = wanted
            .take(self.tasks_read.clamp(1, MAX_TASKS))
            .map(|entry| entry.task_id)
            .collect();
        self.tasks = cx
            .read()
            .await?
            .queue()
            .queued_tasks(&ids.iter().collect::<Vec<_>>())
            .await?
            .into();
        self.tasks_read += ids.len();
        Ok(())
    }
}

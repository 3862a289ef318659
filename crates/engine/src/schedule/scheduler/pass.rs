//! What a scheduler has found in one pass over the ready tasks, and when it may begin the next.
//!
//! Any change can make any task ready, and only a new pass finds out which. A long pass is followed
//! by a rest, so that a scheduler spends a fixed share of its time on tasks that cannot start,
//! however many there are.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reeve_core::task::RunShape;

/// A pass over no more entries than this needs no rest, so in a short queue the order is exact.
const SHORT_PASS: usize = 50;

/// How many times longer than a pass its rest is.
const REST_FACTOR: u32 = 5;

/// Timers stop while the machine is suspended, so the wall clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// A lock must be polled, since releasing it changes no record and so wakes nobody.
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(50);
const RUN_RETRY_DELAY: Duration = Duration::from_millis(500);

/// While running tasks hold the budget, a pass looks at up to `MAX_HELD` more tasks for one that
/// fits, and tries to claim up to `MAX_HELD_TRIES` of them. Each try takes the write lock.
const MAX_HELD: usize = 1000;
const MAX_HELD_TRIES: usize = 20;
const MAX_SHAPES: usize = 1000;

/// Why a ready task cannot start.
#[derive(Debug, Clone)]
pub(crate) enum Obstacle {
    /// Running tasks hold the money that it needs.
    Held,
    /// A cap is used up until this time.
    Cap(Timestamp),
    /// The task's provider is paused, and is next probed at this time.
    Paused(Timestamp),
    /// The task's provider needs a new login or key, or the scheduler has given up waiting for it.
    Provider,
    /// It needs a provider that only other machines have.
    OtherMachine,
    /// It has a conflict to resolve, and another task has the head of the landing queue.
    LandingQueue,
    /// A session skips it, for this reason.
    Refused(String),
}

fn sleep_towards(time: Timestamp) -> Duration {
    Duration::try_from(time.duration_since(Timestamp::now()))
        .unwrap_or_default()
        .min(LONGEST_SLEEP)
}

pub(crate) struct Pass {
    obstacles: HashMap<RunShape, Obstacle>,
    held: usize,
    held_tries: usize,
    waits_for_cap: bool,
    /// Whether a task waits for something that will happen without a person's help.
    has_waiting_tasks: bool,
    /// When the pass's findings become outdated, even if no record changes.
    expires_at: Option<Instant>,
    began: Instant,
    /// The time that went into tasks that did not start.
    cost: Duration,
    needs_rest: bool,
}

impl Pass {
    pub fn new() -> Self {
        Self {
            obstacles: HashMap::new(),
            held: 0,
            held_tries: 0,
            waits_for_cap: false,
            has_waiting_tasks: false,
            expires_at: None,
            began: Instant::now(),
            cost: Duration::ZERO,
            needs_rest: false,
        }
    }

    /// What has kept an earlier task of this shape from starting.
    pub fn recall(&mut self, shape: &RunShape) -> Option<Obstacle> {
        let obstacle = self.obstacles.get(shape)?;
        if matches!(obstacle, Obstacle::Held) {
            self.held += 1;
        }
        Some(obstacle.clone())
    }

    pub fn remember(&mut self, shape: RunShape, obstacle: Obstacle) {
        match obstacle {
            Obstacle::Held => {
                self.held_tries += 1;
                self.has_waiting_tasks = true;
            }
            // The cap may not reset for a month, so this alone does not keep the scheduler running.
            Obstacle::Cap(until) => {
                self.waits_for_cap = true;
                self.expire_at(Instant::now() + sleep_towards(until));
            }
            Obstacle::Paused(until) => self.wait_for(sleep_towards(until)),
            Obstacle::OtherMachine => self.wait_for(LONGEST_SLEEP),
            Obstacle::LandingQueue => self.wait_for_other_run(),
            Obstacle::Provider | Obstacle::Refused(_) => {}
        }
        if self.obstacles.len() < MAX_SHAPES {
            self.obstacles.insert(shape, obstacle);
        }
    }

    /// Notes that another process holds a task's lock, most likely to claim the task.
    pub fn note_lock_contention(&mut self) {
        self.wait_for(LOCK_RETRY_DELAY);
    }

    /// Notes that a run, perhaps of another process, must end first.
    pub fn wait_for_other_run(&mut self) {
        self.wait_for(RUN_RETRY_DELAY);
    }

    fn wait_for(&mut self, wait: Duration) {
        self.has_waiting_tasks = true;
        self.expire_at(Instant::now() + wait);
    }

    /// Marks the pass as outdated, typically because a record has changed.
    pub fn expire(&mut self) {
        self.expire_at(Instant::now());
    }

    fn expire_at(&mut self, at: Instant) {
        self.expires_at = Some(self.expires_at.map_or(at, |earlier| earlier.min(at)));
    }

    /// Adds time spent on finding or passing over a task. `entries` is how many entries of the
    /// queue the pass has read so far.
    pub fn charge(&mut self, time: Duration, entries: usize) {
        self.cost += time;
        self.needs_rest = entries > SHORT_PASS;
    }

    pub fn skip_rest(&mut self) {
        self.needs_rest = false;
    }

    /// When the next pass is due. `None` while nothing has changed and nothing is awaited.
    pub fn next_due(&self) -> Option<Instant> {
        let rested_at = if self.needs_rest {
            self.began + self.cost * (1 + REST_FACTOR)
        } else {
            self.began
        };
        self.expires_at.map(|at| at.max(rested_at))
    }

    pub fn is_outdated(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= Instant::now())
    }

    pub fn has_held_tasks(&self) -> bool {
        self.held_tries > 0
    }

    /// Whether to look no further until a run gives money back.
    pub fn is_stalled(&self) -> bool {
        self.held >= MAX_HELD || self.held_tries >= MAX_HELD_TRIES
    }

    pub fn waits_for_cap(&self) -> bool {
        self.waits_for_cap
    }

    pub fn has_waiting_tasks(&self) -> bool {
        self.has_waiting_tasks
    }
}

//! An autonomous session: ready tasks, worked through under one cap.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{DecisionId, RunId, SessionId, TaskId};
use crate::moment::Moment;
use crate::money::{Cost, Usd};
use crate::provider::Provider;
use crate::receipt::CapKind;
use crate::task::{RunOptions, Task, TaskStatus};
use crate::text::head;

/// The most bytes of a reason that a session keeps.
const REASON_BYTES: usize = 2000;

named_enum! {
    pub enum SessionStatus as "session status" {
        Running = "running",
        Completed = "completed",
        /// It did what it could, and some of its scope waits for a person.
        AwaitingReview = "awaiting_review",
        Stopped = "stopped",
        /// One of its runs took a cap past its limit.
        BudgetExceeded = "budget_exceeded",
    }
}

/// What the operator grants a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Terms {
    pub max_cost_usd: Usd,
    pub max_receipts: Option<u32>,
    /// Nodes of the work tree. An empty list means the whole workspace.
    pub scope: Vec<TaskId>,
    pub cap: CapKind,
    pub jobs: u32,
    /// `provider` and `model` are defaults for the tasks that name none.
    pub provider: Option<Provider>,
    pub model: Option<String>,
    /// Whether tasks may build on results that still wait for review.
    #[serde(default)]
    pub ahead: bool,
}

/// A task that a session did not finish, or that it resumed, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SkippedTask {
    pub task_id: TaskId,
    pub title: String,
    pub status: TaskStatus,
    pub reason: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub id: SessionId,
    pub status: SessionStatus,
    #[serde(flatten)]
    pub terms: Terms,
    pub cost_usd: Usd,
    /// The part of `cost_usd` that no provider has confirmed.
    #[serde(default)]
    pub unconfirmed_usd: Usd,
    // While the session runs, only `run_count` is stored. Otherwise each run would rewrite the ids
    // of all the earlier ones.
    pub receipts: Vec<RunId>,
    #[serde(default)]
    pub run_count: usize,
    /// How many of the runs a provider's outage ended. They do not count against `max_receipts`.
    #[serde(default)]
    pub outage_count: usize,
    /// The first 100 tasks that a stop had paused and that the session queued again when it began.
    #[serde(default)]
    pub resumed: Vec<SkippedTask>,
    #[serde(default)]
    pub resumed_count: usize,
    /// The first 100 of the ready tasks that it could not start.
    pub skipped: Vec<SkippedTask>,
    #[serde(default)]
    pub skipped_count: usize,
    /// Up to 100 of the other tasks in the scope that were open when the session ended. Tasks that
    /// need a person are kept first.
    pub waiting: Vec<SkippedTask>,
    #[serde(default)]
    pub waiting_count: usize,
    /// How many of the waiting tasks need a person.
    #[serde(default)]
    pub needs_person_count: usize,
    /// The `budget_breach` decisions of its runs.
    pub breaches: Vec<DecisionId>,
    pub stop_requested: bool,
    /// Why it ended.
    pub reason: Option<String>,
    #[schemars(with = "Moment")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<Moment>")]
    pub ended_at: Option<Timestamp>,
}

/// Whether a task that a session leaves with this status waits for a person.
pub fn needs_person(status: TaskStatus) -> bool {
    !matches!(status, TaskStatus::Queued | TaskStatus::Running)
}

impl SkippedTask {
    pub fn new(task: &Task, reason: &str) -> Self {
        let reason = head(reason, REASON_BYTES);
        Self {
            task_id: task.id.clone(),
            title: task.title.clone(),
            status: task.status,
            reason,
        }
    }

    pub fn needs_person(&self) -> bool {
        needs_person(self.status)
    }
}

impl Terms {
    /// The options that a task runs with in the session, given the task's `own` options.
    pub fn apply(&self, own: RunOptions) -> RunOptions {
        let defaults = RunOptions {
            provider: self.provider,
            model: self.model.clone(),
            ..RunOptions::default()
        };
        // A task can make its own cap hard, but cannot make the session's soft.
        let cap = own
            .cap
            .filter(|cap| *cap == CapKind::Hard)
            .unwrap_or(self.cap);
        RunOptions {
            cap: Some(cap),
            ..own.over(defaults)
        }
    }
}

impl Session {
    /// How many tasks each of its lists holds.
    pub const MAX_LISTED: usize = 100;

    pub fn new(id: SessionId, terms: Terms, started_at: Timestamp) -> Self {
        Self {
            id,
            status: SessionStatus::Running,
            terms,
            cost_usd: Usd::ZERO,
            unconfirmed_usd: Usd::ZERO,
            receipts: Vec::new(),
            run_count: 0,
            outage_count: 0,
            resumed: Vec::new(),
            resumed_count: 0,
            skipped: Vec::new(),
            skipped_count: 0,
            waiting: Vec::new(),
            waiting_count: 0,
            needs_person_count: 0,
            breaches: Vec::new(),
            stop_requested: false,
            reason: None,
            started_at,
            ended_at: None,
        }
    }

    pub fn cost(&self) -> Cost {
        Cost::new(self.cost_usd, self.unconfirmed_usd)
    }

    /// Derives the counts from the lists, because earlier releases stored whole lists and no
    /// counts.
    pub fn fill_in_counts(&mut self) {
        self.run_count = self.run_count.max(self.receipts.len());
        self.skipped_count = self.skipped_count.max(self.skipped.len());
        self.waiting_count = self.waiting_count.max(self.waiting.len());
        let listed = self
            .waiting
            .iter()
            .filter(|task| task.needs_person())
            .count();
        self.needs_person_count = self.needs_person_count.max(listed);
    }

    /// Cuts the whole lists that earlier releases stored to [`Self::MAX_LISTED`].
    pub fn shorten_lists(&mut self) {
        if self.waiting.len() > Self::MAX_LISTED {
            self.waiting.sort_by_key(|task| !task.needs_person());
        }
        for list in [&mut self.skipped, &mut self.waiting] {
            list.truncate(Self::MAX_LISTED);
            list.shrink_to_fit();
        }
    }

    /// Whether it may start another run.
    pub fn is_open(&self) -> bool {
        self.closed_because().is_none() && self.ended_at.is_none()
    }

    /// Why it may start no more runs, if so.
    pub fn closed_because(&self) -> Option<String> {
        if !self.breaches.is_empty() {
            return Some("a cap was exceeded".to_owned());
        }
        if self.stop_requested {
            return Some("the operator stopped it".to_owned());
        }
        let max = self.terms.max_receipts? as usize;
        (self.run_count >= max + self.outage_count)
            .then(|| format!("it reached its limit of {}", crate::text::count(max, "run")))
    }

    /// Ends the session. `interruption` is what cut it short, unless the operator did.
    pub fn end(&mut self, interruption: Option<String>, at: Timestamp) {
        self.status = if !self.breaches.is_empty() {
            SessionStatus::BudgetExceeded
        } else if self.stop_requested || interruption.is_some() {
            SessionStatus::Stopped
        } else if self.needs_person_count > 0 {
            SessionStatus::AwaitingReview
        } else {
            SessionStatus::Completed
        };
        let idle = if self.skipped_count == 0 {
            "nothing more is ready"
        } else {
            "it could start nothing more"
        };
        self.reason = Some(
            interruption
                .or_else(|| self.closed_because())
                .unwrap_or_else(|| idle.to_owned()),
        );
        self.ended_at = Some(at);
    }
}

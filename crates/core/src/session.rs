//! An autonomous session: ready tasks, worked through under one cap.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{DecisionId, RunId, SessionId, TaskId};
use crate::moment::Moment;
use crate::money::Usd;
use crate::provider::Provider;
use crate::receipt::CapKind;
use crate::task::{RunOptions, TaskStatus};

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
    /// Nodes of the work tree. None means the whole workspace.
    pub scope: Vec<TaskId>,
    pub cap: CapKind,
    pub jobs: u32,
    /// For the tasks that name none, as is `model`.
    pub provider: Option<Provider>,
    pub model: Option<String>,
}

/// A task that a session did not finish, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Passed {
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
    pub receipts: Vec<RunId>,
    /// Ready tasks that it could not start.
    pub skipped: Vec<Passed>,
    /// The rest of its scope that was still open when it ended.
    pub waiting: Vec<Passed>,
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

impl Passed {
    pub fn needs_person(&self) -> bool {
        !matches!(self.status, TaskStatus::Queued | TaskStatus::Running)
    }
}

impl Terms {
    /// How a task with these options of its own runs in the session.
    pub fn apply(&self, own: RunOptions) -> RunOptions {
        let defaults = RunOptions { provider: self.provider, model: self.model.clone(), ..RunOptions::default() };
        // A task can make its own cap hard, but cannot make the session's soft.
        let cap = own.cap.filter(|cap| *cap == CapKind::Hard).unwrap_or(self.cap);
        RunOptions { cap: Some(cap), ..own.over(defaults) }
    }
}

impl Session {
    /// Why it may start no more runs, if so.
    pub fn closed_because(&self) -> Option<String> {
        let at_limit = self.terms.max_receipts.filter(|max| self.receipts.len() >= *max as usize);
        match at_limit {
            _ if !self.breaches.is_empty() => Some("a cap was exceeded".to_owned()),
            _ if self.stop_requested => Some("the operator stopped it".to_owned()),
            Some(max) => Some(format!("it reached its limit of {}", crate::text::count(max as usize, "run"))),
            None => None,
        }
    }

    /// Ends it. `mishap` is what cut it short, if anything but the operator did.
    pub fn end(&mut self, mishap: Option<String>, at: Timestamp) {
        self.status = if !self.breaches.is_empty() {
            SessionStatus::BudgetExceeded
        } else if self.stop_requested || mishap.is_some() {
            SessionStatus::Stopped
        } else if self.waiting.iter().any(Passed::needs_person) {
            SessionStatus::AwaitingReview
        } else {
            SessionStatus::Completed
        };
        let idle = if self.skipped.is_empty() { "nothing more is ready" } else { "it could start nothing more" };
        self.reason = Some(mishap.or_else(|| self.closed_because()).unwrap_or_else(|| idle.to_owned()));
        self.ended_at = Some(at);
    }
}

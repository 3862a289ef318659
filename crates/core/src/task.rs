//! Tasks, and what each outcome of a run makes of them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::{ArtifactId, RunId, TaskId};
use crate::money::Usd;
use crate::problem::{Code, Problem};
use crate::provider::{BackendChoice, Provider};
use crate::receipt::{CapKind, RunStatus};

/// The longest text that a task or a note may have.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// How many times in a row a task is queued again after a passing failure.
pub const RETRY_LIMIT: u32 = 2;

named_enum! {
    pub enum TaskStatus as "task status" {
        Queued = "queued",
        Running = "running",
        Review = "review",
        Blocked = "blocked",
        Paused = "paused",
        Done = "done",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl TaskStatus {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

named_enum! {
    /// The levels of the work tree, from the top. Only a task runs; the others are done when their parts are.
    #[derive(Default)]
    pub enum Kind as "kind of work" {
        Initiative = "initiative",
        Workstream = "workstream",
        Milestone = "milestone",
        #[default]
        Task = "task",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub kind: Kind,
    pub parent_id: Option<TaskId>,
    pub title: String,
    pub status: TaskStatus,
    pub agent: String,
    pub capability: String,
    /// For a task of `reeve activity run`: the activity's file, which stands in for the capability.
    pub activity: Option<String>,
    pub depends_on: Vec<TaskId>,
    /// The whole request, as it was typed.
    pub description: String,
    /// Why this agent.
    pub routing: String,
    /// The branch that was checked out when the task was made.
    pub target_branch: Option<String>,
    /// The commit that was checked out then. It stands in for a branch that is missing.
    pub origin: Option<String>,
    /// The folder that the task was made in, if that is below the root.
    pub folder: Option<String>,
    pub options: RunOptions,
    /// What reviewers asked for, oldest first.
    pub notes: Vec<String>,
    /// The latest run. While the task is `running`, only this run may change it.
    pub run_id: Option<RunId>,
    /// The latest result.
    pub artifact_id: Option<ArtifactId>,
    pub landed: Option<Landed>,
    /// Passing failures since the last run that ended otherwise.
    pub retries: u32,
    pub created_at: Timestamp,
}

/// Where an approved diff went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landed {
    pub branch: String,
    pub commit: String,
}

/// The operator's word on how a task runs. It is kept for the task's later runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub provider: Option<Provider>,
    pub model: Option<String>,
    pub backend: Option<BackendChoice>,
    pub executor: Option<String>,
    pub profile: Option<String>,
    pub check: Option<String>,
    pub include_dirty: bool,
    pub max_cost_usd: Option<Usd>,
    pub max_tokens: Option<u64>,
    pub cap: Option<CapKind>,
    pub estimate_usd: Option<Usd>,
    pub timeout_seconds: Option<u64>,
}

impl RunOptions {
    /// These options, with `earlier` filling what they leave unsaid.
    pub fn over(self, earlier: Self) -> Self {
        // A model belongs to its provider.
        let same_provider = self.provider.is_none() || self.provider == earlier.provider;
        Self {
            provider: self.provider.or(earlier.provider),
            model: self.model.or(earlier.model.filter(|_| same_provider)),
            backend: self.backend.or(earlier.backend),
            executor: self
                .executor
                .or(earlier.executor.filter(|_| same_provider && self.backend != Some(BackendChoice::Http))),
            profile: self.profile.or(earlier.profile),
            check: self.check.or(earlier.check),
            include_dirty: self.include_dirty || earlier.include_dirty,
            max_cost_usd: self.max_cost_usd.or(earlier.max_cost_usd),
            max_tokens: self.max_tokens.or(earlier.max_tokens),
            cap: self.cap.or(earlier.cap),
            estimate_usd: self.estimate_usd.or(earlier.estimate_usd),
            timeout_seconds: self.timeout_seconds.or(earlier.timeout_seconds),
        }
    }
}

impl Task {
    /// Refuses a run for a task that has a live one, awaits a verdict, or is over.
    pub fn ensure_startable(&self) -> Result<(), Problem> {
        let id = &self.id;
        let refuse = |state: &str| Problem::new(Code::WrongState, format!("task {id} {state}"));
        match self.status {
            TaskStatus::Queued if self.kind != Kind::Task => {
                Err(Problem::new(Code::WrongState, format!("{} {id} cannot run by itself", self.kind))
                    .hint(format!("run its tasks with `reeve session start --scope {id} --max-cost-usd USD`")))
            }
            TaskStatus::Queued | TaskStatus::Blocked | TaskStatus::Paused | TaskStatus::Failed => Ok(()),
            TaskStatus::Running => {
                let run = self.run_id.as_ref().map_or("", RunId::as_str);
                Err(refuse(&format!("is already running, as run {run}"))
                    .hint(format!("see what it is doing with `reeve task logs {id}`")))
            }
            TaskStatus::Review => {
                Err(refuse("is waiting for review").hint(format!("see its card with `reeve decision show {id}`")))
            }
            TaskStatus::Done | TaskStatus::Cancelled => {
                Err(refuse(&format!("is {}", self.status)).hint("make a new task with `reeve run`"))
            }
        }
    }

    /// Moves the task on after a run that ended as `run`, for the reason `cause`.
    pub fn conclude(&mut self, run: RunStatus, cause: Option<Code>) {
        let retry = cause.is_some_and(Code::is_passing) && self.retries < RETRY_LIMIT;
        self.retries = if retry { self.retries + 1 } else { 0 };
        self.status = match run {
            RunStatus::Running => TaskStatus::Running,
            RunStatus::Succeeded => TaskStatus::Review,
            RunStatus::Refused | RunStatus::CapReached | RunStatus::Denied => TaskStatus::Blocked,
            RunStatus::Failed | RunStatus::TimedOut | RunStatus::Interrupted if retry => TaskStatus::Queued,
            RunStatus::Failed | RunStatus::TimedOut | RunStatus::Interrupted => TaskStatus::Failed,
            RunStatus::Cancelled => TaskStatus::Paused,
        };
    }
}

/// Checks the text of a task or a note; `what` names it in the message.
pub fn validate_text(what: &str, text: &str) -> Result<(), Problem> {
    let invalid = |why: &str| Problem::new(Code::InvalidInput, format!("the {what} {why}"));
    if text.len() > MAX_TEXT_BYTES {
        Err(invalid("is longer than 1 MiB").hint("put the material in a file in the workspace, and name that file"))
    } else if text.contains('\0') {
        Err(invalid("has a NUL byte").hint("give it as UTF-8 text"))
    } else if text.trim_matches(|c: char| c.is_whitespace() || c.is_control()).is_empty() {
        Err(invalid("is empty").hint("say what you want done"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::id::Entropy;

    pub fn running() -> Task {
        Task {
            id: Entropy(1).into(),
            kind: Kind::Task,
            parent_id: None,
            title: "t".into(),
            status: TaskStatus::Running,
            agent: "a".into(),
            capability: "c".into(),
            activity: None,
            depends_on: vec![],
            description: "t".into(),
            routing: String::new(),
            target_branch: None,
            origin: None,
            folder: None,
            options: RunOptions::default(),
            notes: vec![],
            run_id: None,
            artifact_id: None,
            landed: None,
            retries: 0,
            created_at: Timestamp::UNIX_EPOCH,
        }
    }

    #[test]
    fn each_outcome_leads_where_the_table_says() {
        for (run, cause, expected) in [
            (RunStatus::Succeeded, None, TaskStatus::Review),
            (RunStatus::Refused, Some(Code::UnpricedModel), TaskStatus::Blocked),
            (RunStatus::CapReached, Some(Code::CapReached), TaskStatus::Blocked),
            (RunStatus::Denied, Some(Code::ToolDenied), TaskStatus::Blocked),
            (RunStatus::Failed, Some(Code::ProviderBusy), TaskStatus::Queued),
            (RunStatus::Failed, Some(Code::AgentFailed), TaskStatus::Failed),
            (RunStatus::TimedOut, Some(Code::Stalled), TaskStatus::Queued),
            (RunStatus::TimedOut, Some(Code::TimedOut), TaskStatus::Failed),
            (RunStatus::Interrupted, Some(Code::Interrupted), TaskStatus::Queued),
            (RunStatus::Cancelled, Some(Code::Cancelled), TaskStatus::Paused),
        ] {
            let mut task = running();
            task.conclude(run, cause);
            assert_eq!(task.status, expected, "{run} because of {cause:?}");
        }
    }

    #[test]
    fn passing_failures_run_out() {
        let mut task = running();
        let statuses = [(); 3].map(|()| {
            task.conclude(RunStatus::Failed, Some(Code::ProviderBusy));
            task.status
        });
        assert_eq!(statuses, [TaskStatus::Queued, TaskStatus::Queued, TaskStatus::Failed]);
    }

    #[test]
    fn another_provider_does_not_inherit_the_model() {
        let earlier = RunOptions {
            provider: Some(Provider::Claude),
            model: Some("m".into()),
            check: Some("make".into()),
            ..RunOptions::default()
        };
        let codex = RunOptions { provider: Some(Provider::Codex), ..RunOptions::default() };
        assert_eq!(codex.clone().over(earlier.clone()), RunOptions { check: Some("make".into()), ..codex });
        assert_eq!(RunOptions::default().over(earlier.clone()), earlier);
    }
}

//! Tasks, and the nodes that hold them.

mod lifecycle;
mod options;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::lifecycle::{Action, Move};
pub use self::options::RunOptions;
use crate::attachment::Attachment;
use crate::destination;
use crate::forge::{IssueLink, PullRequest, PullState, SourceRow};
use crate::id::{ArtifactId, RunId, TaskId};
use crate::knowledge;
use crate::moment::Moment;
use crate::money::Usd;
use crate::problem::{Code, Problem};
use crate::text::headline;

/// How a note starts if an agent wrote it.
pub const AGENTS_NOTE: &str = "From the agent";
/// The longest text that a task or a note may have.
pub const MAX_TEXT_BYTES: usize = 1 << 20;

/// The longest title. A title becomes a commit's subject, and git advises this length for those.
pub(crate) const TITLE_CHARS: usize = 72;

named_enum! {
    pub enum TaskStatus as "task status" {
        Queued = "queued",
        Running = "running",
        Review = "review",
        /// Its pull request is open, and waits for a review or a merge.
        Submitted = "submitted",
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

    /// Whether the tasks that come after one with this status may run.
    pub fn frees_dependents(self) -> bool {
        matches!(self, Self::Done | Self::Submitted)
    }
}

named_enum! {
    /// The levels of the work tree, from the top. Only a task runs; the others are done when their
    /// parts are.
    #[derive(Default)]
    pub enum Kind as "kind of work" {
        Initiative = "initiative",
        Workstream = "workstream",
        Milestone = "milestone",
        #[default]
        Task = "task",
    }
}

named_enum! {
    /// Decides which ready task runs first. On a tie, the oldest does.
    #[derive(Default)]
    pub enum Priority as "priority" {
        Low = "low",
        #[default]
        Normal = "normal",
        High = "high",
        Urgent = "urgent",
    }
}

named_enum! {
    /// What a run is for.
    #[derive(Default)]
    pub enum Purpose as "purpose" {
        #[default]
        Work = "work",
        /// The orchestrator turns an initiative's goal into a plan.
        Planning = "planning",
        /// The orchestrator picks an agent where the offline router is unsure.
        Routing = "routing",
        /// The same for `reeve route`, where no work follows.
        RouteQuery = "route_query",
        /// `reeve doctor --live` tries a provider.
        LiveCheck = "live_check",
        /// reeve checks a person's own edits to a result. No model takes part.
        Amendment = "amendment",
    }
}

impl Purpose {
    /// Whether the run only answers the command that started it, so that it is never reviewed or
    /// retried.
    pub fn is_query(self) -> bool {
        matches!(self, Self::RouteQuery | Self::LiveCheck)
    }
}

named_enum! {
    /// A stop of all of a scheduler's runs, as opposed to the pause of one task.
    pub enum Stop as "kind of stop" {
        /// Their session was stopped.
        Session = "session",
        /// Their server was shut down.
        Server = "server",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    #[serde(rename = "origin")]
    pub base_commit: Option<String>,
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
    /// The number of consecutive runs that ended in a temporary failure.
    pub retries: u32,
    #[schemars(with = "Moment")]
    pub created_at: Timestamp,
    #[serde(default)]
    pub priority: Priority,
    /// What its next run is for. While that is `routing`, `agent` is only the router's best guess.
    #[serde(default)]
    pub next: Purpose,
    /// Whether it runs as soon as it is ready, with no session.
    #[serde(default)]
    pub started: bool,
    /// The failed or cancelled work that it waits for.
    pub blocked_by: Option<TaskId>,
    /// The run that proposed it.
    pub proposed_by: Option<RunId>,
    /// How many agents' proposals lie between it and a person's request.
    #[serde(default)]
    pub depth: u32,
    /// How often an agent has moved it with no person's approval.
    #[serde(default)]
    pub agent_moves: u32,
    /// Whether an agent paused the task. Only a person can resume a task that a person paused.
    #[serde(default)]
    pub paused_by_agent: bool,
    /// The stop that paused the task, if it was not paused individually. The next session resumes
    /// it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused_by_stop: Option<Stop>,
    /// If a daily, weekly or monthly cap stopped its last run: what the caps must have free for it
    /// to go on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub room_needed_usd: Option<Usd>,
    /// The questions that its agents asked, oldest first.
    #[serde(default)]
    pub answers: Vec<Answer>,
    #[serde(default)]
    pub handoffs: Vec<Handoff>,
    /// The note given when the task was resolved. A resolved task has no accepted artifact.
    pub resolution: Option<String>,
    /// The initiative that its document was imported as.
    pub imported_as: Option<TaskId>,
    /// What all its runs that have ended cost together.
    #[serde(default)]
    pub cost_usd: Usd,
    /// The part of `cost_usd` that was spent since a person last gave the task its cap.
    #[serde(default)]
    pub cap_used_usd: Usd,
    /// What people have said with `reeve task tell`, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
    /// Set once a fallback model has taken the work over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub takeover: Option<Takeover>,
    /// Set while the agent has yet to mend a result that could not land.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlanded: Option<Unlanded>,
    /// A result that a person approved, and that could not land. The next one needs a person too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_artifact_id: Option<ArtifactId>,
    /// The commit message that the person gave with that approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_message: Option<String>,
    /// The results that still waited for review when its latest run built on them, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub built_on: Vec<Unreviewed>,
    /// The tasks that have built on its result while that waited for review.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub built_on_by: Vec<TaskId>,
    /// The commit that has undone its landing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted: Option<Landed>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<IssueLink>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<Box<PullRequest>>,
    /// The id and the URL that its row had in an imported file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
}

/// A fallback model's turn at a task.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Takeover {
    /// Its place in the list of fallbacks, from 1.
    pub position: usize,
    pub reason: String,
}

/// Why a result could not land.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unlanded {
    pub reason: String,
    /// How many of the task's results in a row could not.
    pub count: u32,
}

/// A result that had not been reviewed when other work was built on it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Unreviewed {
    pub task_id: TaskId,
    pub artifact_id: ArtifactId,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    pub question: String,
    /// `None` if the task was resumed without one.
    pub answer: Option<String>,
}

/// A digest of everything that decides how a task's next run is dispatched and priced. If one task
/// cannot start, no task with the same shape can.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunShape(String);

impl RunShape {
    pub fn of(task: &Task) -> Self {
        let Task {
            agent,
            capability,
            activity,
            next,
            options,
            room_needed_usd,
            cap_used_usd,
            takeover,
            unlanded,
            ..
        } = task;
        let own = task.has_own_settings().then_some(&task.id);
        let so_far = (room_needed_usd, cap_used_usd, takeover, unlanded.is_some());
        let digest = Sha256::digest(format!(
            "{:?}",
            (agent, capability, activity, next, options, so_far, own)
        ));
        Self(hex::encode(&digest[..8]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A change of agent, and what the previous agent left.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Handoff {
    pub from: String,
    pub note: Option<String>,
    pub artifact_id: Option<ArtifactId>,
}

/// Where an approved diff went.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Landed {
    pub branch: String,
    pub commit: String,
}

impl Task {
    /// A queued task with no agent and no place in the work tree yet.
    pub fn new(id: TaskId, text: String, created_at: Timestamp) -> Self {
        Self {
            id,
            kind: Kind::Task,
            parent_id: None,
            title: headline(&text, TITLE_CHARS),
            status: TaskStatus::Queued,
            agent: String::new(),
            capability: String::new(),
            activity: None,
            depends_on: Vec::new(),
            description: text,
            routing: String::new(),
            target_branch: None,
            base_commit: None,
            folder: None,
            options: RunOptions::default(),
            notes: Vec::new(),
            run_id: None,
            artifact_id: None,
            landed: None,
            retries: 0,
            created_at,
            priority: Priority::Normal,
            next: Purpose::Work,
            started: false,
            blocked_by: None,
            proposed_by: None,
            depth: 0,
            agent_moves: 0,
            paused_by_agent: false,
            paused_by_stop: None,
            room_needed_usd: None,
            answers: Vec::new(),
            handoffs: Vec::new(),
            resolution: None,
            imported_as: None,
            cost_usd: Usd::ZERO,
            cap_used_usd: Usd::ZERO,
            messages: Vec::new(),
            takeover: None,
            unlanded: None,
            approved_artifact_id: None,
            approved_message: None,
            built_on: Vec::new(),
            built_on_by: Vec::new(),
            reverted: None,
            issue: None,
            pull_request: None,
            source: None,
            attachments: Vec::new(),
        }
    }

    /// Gives the task its whole cap and all its rounds again, as the operator's start, resume, revision or answer does.
    pub fn renew_cap(&mut self) {
        self.cap_used_usd = Usd::ZERO;
        if let Some(pull) = &mut self.pull_request {
            pull.rounds = 0;
        }
    }

    /// Whether its attachments or its text can decide how it runs, or keep it from starting.
    pub fn has_own_settings(&self) -> bool {
        !self.attachments.is_empty()
            || knowledge::invocation(&self.description).is_some()
            || !destination::paths_asked_for(self, "").is_empty()
    }

    pub fn open_pull_request(&self) -> Option<&PullRequest> {
        let pull = self.pull_request.as_deref();
        pull.filter(|pull| pull.state == PullState::Open)
    }

    /// Whether a result of its has been accepted, or is in an open pull request.
    pub fn has_delivered(&self) -> bool {
        match self.status {
            TaskStatus::Done => true,
            TaskStatus::Cancelled => false,
            _ => self.open_pull_request().is_some(),
        }
    }

    /// Whether `reeve task revert` can undo its landing. A merged pull request is reverted on its forge.
    pub fn is_revertible(&self) -> bool {
        let is_merged = self
            .pull_request
            .as_ref()
            .is_some_and(|pull| pull.state == PullState::Merged);
        self.landed.is_some() && self.reverted.is_none() && !is_merged
    }

    /// Keeps `options` for the task's later runs. A model that is chosen so ends a takeover.
    pub fn set_options(&mut self, options: RunOptions) {
        if options.runner() != RunOptions::default() || options.fallback.is_some() {
            self.takeover = None;
        }
        self.options = options.over(std::mem::take(&mut self.options));
    }

    /// Whether it has runs of its own: a task, or an initiative that has yet to be planned.
    pub fn is_runnable(&self) -> bool {
        self.kind == Kind::Task || self.next == Purpose::Planning
    }

    /// The accepted artifact, if the task is done and was not simply resolved.
    pub fn accepted(&self) -> Option<&ArtifactId> {
        if self.status == TaskStatus::Done && self.resolution.is_none() {
            self.artifact_id.as_ref()
        } else {
            None
        }
    }
}

/// Checks the text of a task or a note; `what` names it in the message.
pub fn validate_text(what: &str, text: &str) -> Result<(), Problem> {
    let invalid = |why: &str| Problem::new(Code::InvalidInput, format!("the {what} {why}"));
    if text.len() > MAX_TEXT_BYTES {
        Err(invalid("is longer than 1 MiB")
            .hint("put the material in a file in the workspace, and name that file"))
    } else if text.contains('\0') {
        Err(invalid("has a NUL byte").hint("give it as UTF-8 text"))
    } else if text
        .trim_matches(|c: char| c.is_whitespace() || c.is_control())
        .is_empty()
    {
        Err(invalid("is empty").hint("say what you want done"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::id::Entropy;
    use crate::provider::Provider;

    pub fn running() -> Task {
        Task {
            status: TaskStatus::Running,
            ..Task::new(Entropy(1).into(), "t".into(), Timestamp::UNIX_EPOCH)
        }
    }

    #[test]
    fn another_provider_does_not_inherit_the_model() {
        let earlier = RunOptions {
            provider: Some(Provider::Claude),
            model: Some("m".into()),
            check: Some("make".into()),
            ..RunOptions::default()
        };
        let codex = RunOptions {
            provider: Some(Provider::Codex),
            ..RunOptions::default()
        };
        assert_eq!(
            codex.clone().over(earlier.clone()),
            RunOptions {
                check: Some("make".into()),
                ..codex
            }
        );
        assert_eq!(RunOptions::default().over(earlier.clone()), earlier);
    }
}

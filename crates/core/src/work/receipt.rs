//! The receipt: the record of one run.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::actor::Actor;
use crate::artifact::ArtifactKind;
use crate::autonomy::{Autonomy, AutonomyBasis, Explanation};
use crate::budget::EstimateBasis;
use crate::destination::Destination;
use crate::failing_lines::failing_lines;
use crate::id::{ArtifactId, DecisionId, RunId, SessionId, TaskId, WorkerId};
use crate::moment::Moment;
use crate::money::{Charge, Cost, Usage, Usd};
use crate::open_web::Sight;
use crate::problem::{Code, Problem};
use crate::profile::HiddenFile;
use crate::proof::Proof;
use crate::provider::{Auth, Backend, Provider};
use crate::task::{Purpose, Takeover, Task, TaskStatus};

/// What a receipt says of a change that is broken or leaks, whatever its check says.
pub const ADDS_MARKERS: &str = "the change adds conflict markers to";
pub const HOLDS_SECRET: &str = "the change has one of your secrets in it";

named_enum! {
    pub enum RunStatus as "run status" {
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Refused = "refused",
        Denied = "denied",
        CapReached = "cap_reached",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
        Interrupted = "interrupted",
    }
}

impl RunStatus {
    /// The status of a run that ended with the error `code` after making `requests` requests.
    pub fn ended_by(code: Code, requests: u32) -> Self {
        match code {
            // The CLI switched to an unpriced model in mid-run.
            Code::UnpricedModel if requests > 0 => Self::CapReached,
            Code::SandboxUnavailable | Code::UnpricedModel | Code::OverBudget => Self::Refused,
            Code::CapReached => Self::CapReached,
            Code::ToolDenied | Code::ProfileViolation => Self::Denied,
            Code::TimedOut | Code::Stalled => Self::TimedOut,
            Code::Cancelled => Self::Cancelled,
            Code::Interrupted => Self::Interrupted,
            _ => Self::Failed,
        }
    }
}

named_enum! {
    /// Where a receipt's cost comes from.
    pub enum CostBasis as "cost basis" {
        /// The provider's usage, read on the wire.
        Metered = "metered",
        /// The usage of at least one request never arrived.
        Estimated = "estimated",
        /// The operator has said what those requests cost.
        Corrected = "corrected",
        /// What a run under a login would have cost with an API key. Nobody is billed for it.
        Notional = "notional",
    }
}

named_enum! {
    pub enum SandboxLevel as "sandbox level" {
        /// Namespaces, Landlock and seccomp.
        Namespaces = "namespaces",
        /// Landlock and seccomp alone, by the operator's opt-in.
        Landlock = "landlock",
        /// macOS's `sandbox-exec`.
        Seatbelt = "seatbelt",
        /// No sandbox: the run was a shell activity, the operator opted out, or none was available
        /// and so nothing ran.
        None = "none",
    }
}

/// The platform's native sandbox. Windows has none, and refuses this level.
impl Default for SandboxLevel {
    fn default() -> Self {
        if cfg!(target_os = "macos") {
            Self::Seatbelt
        } else {
            Self::Namespaces
        }
    }
}

named_enum! {
    pub enum ToolEnforcement as "tool enforcement" {
        /// reeve saw every call before the CLI did.
        Enforced = "enforced",
        /// Some calls are restricted by the CLI's own settings alone.
        HarnessDelegated = "harness_delegated",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum CapKind as "kind of cap" {
        /// A ceiling: no request is sent whose worst case would cross a cap.
        #[default]
        Hard = "hard",
        /// A stop signal: a run that has started goes to its end, and no more start.
        Soft = "soft",
    }
}

/// The guards that were in force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Enforcement {
    pub sandbox: SandboxLevel,
    pub tools: ToolEnforcement,
    pub cap: CapKind,
}

/// A check that has yet to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckCommand {
    pub command: String,
    /// Where it runs, if that is below the repository's top.
    pub folder: Option<String>,
}

impl std::fmt::Display for CheckCommand {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "`{}`", self.command)?;
        self.folder
            .iter()
            .try_for_each(|folder| write!(formatter, " in `{folder}`"))
    }
}

impl Check {
    /// At most `lines` lines that explain its failure.
    pub fn failing_lines(&self, lines: usize) -> String {
        failing_lines(self.failure.as_ref().unwrap_or(&self.output), lines)
    }

    pub fn to_command(&self) -> CheckCommand {
        CheckCommand {
            command: self.command.clone(),
            folder: self.folder.clone(),
        }
    }
}

/// The result of the workspace's check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub command: String,
    /// Where it ran, if that was below the repository's top.
    pub folder: Option<String>,
    pub passed: bool,
    /// `None` when it was stopped.
    pub exit_code: Option<i32>,
    /// The end of what it printed.
    pub output: String,
    /// The part of all that it printed which explains its failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
}

/// How one of the user's git hooks ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HookRun {
    /// `pre-commit` or `commit-msg`.
    pub name: String,
    pub status: HookStatus,
    /// Why it failed, or could not run.
    pub output: String,
    /// The files of the change that it edited.
    pub edited: Vec<String>,
}

named_enum! {
    pub enum HookStatus as "status of a hook" {
        Passed = "passed",
        Failed = "failed",
        /// It needs something that the sandbox does not have.
        CannotRun = "cannot_run",
    }
}

named_enum! {
    pub enum ConversationStart as "start of a conversation" {
        New = "new",
        /// The agent remembered the task's earlier runs.
        Continued = "continued",
    }
}

named_enum! {
    /// Where a run's dependencies came from. If several apply, the last of these is named.
    #[derive(Default)]
    pub enum EnvironmentSource as "source of an environment" {
        /// It needed none, or the set-up ran in each checkout.
        #[default]
        None = "none",
        /// The user's own install.
        Reused = "reused",
        /// What an earlier run built.
        Cached = "cached",
        /// This run built it.
        Built = "built",
    }
}

/// What a run's checkouts were given so that the project's tests could run.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "Environment")]
pub struct EnvironmentRecord {
    pub source: EnvironmentSource,
    /// The projects that were detected, such as `npm` or `uv in api`.
    pub projects: Vec<String>,
    /// What was reused of the user's.
    pub reused: Vec<String>,
    /// The user's dependency folders that were not reused, because they do not match the commit.
    pub stale: Vec<String>,
    /// The set-up commands, whether they ran now or their result was cached.
    pub setup: Vec<String>,
    /// Whether the check was detected. Otherwise it was set, or there is none.
    pub is_check_detected: bool,
    /// Why a detected set-up failed, or a detected check could not start.
    pub fault: Option<String>,
}

/// Such as "npm; reused node_modules". Empty if there is nothing to say.
impl std::fmt::Display for EnvironmentRecord {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut parts = Vec::new();
        if !self.projects.is_empty() {
            parts.push(self.projects.join(", "));
        }
        if !self.reused.is_empty() {
            parts.push(format!("reused {}", self.reused.join(", ")));
        }
        if !self.stale.is_empty() {
            parts.push(format!(
                "your {} does not match the commit",
                self.stale.join(", ")
            ));
        }
        if !self.setup.is_empty() {
            let how = match self.source {
                EnvironmentSource::Cached => "cached from",
                _ => "set up with",
            };
            parts.push(format!("{how} `{}`", self.setup.join("`, `")));
        }
        formatter.write_str(&parts.join("; "))
    }
}

named_enum! {
    pub enum DenialKind as "kind of denial" {
        Tool = "tool",
        Host = "host",
        Path = "path",
        /// A request to the provider.
        Request = "request",
    }
}

/// Something that the agent tried and a guard refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Denial {
    pub kind: DenialKind,
    pub subject: String,
    pub reason: String,
}

impl Denial {
    /// Whether the denial counts against the agent's trust. Hosts and requests do not, since a CLI
    /// or a build tool causes those denials as often as the agent does.
    pub fn is_violation(&self) -> bool {
        matches!(self.kind, DenialKind::Tool | DenialKind::Path)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub run_id: RunId,
    pub status: RunStatus,
    pub task_id: TaskId,
    /// The status that this run left the task in.
    pub task_status: TaskStatus,
    pub session_id: Option<SessionId>,
    pub agent: String,
    pub capability: String,
    /// `None` for a shell activity.
    pub provider: Option<Provider>,
    /// The declared executor, or `local-shell`.
    pub executor: Option<String>,
    /// The program that drove the agent, or `reeve` for its own loop.
    pub harness: Option<String>,
    pub backend: Backend,
    pub model: String,
    pub auth: Auth,
    pub autonomy: Autonomy,
    pub profile: String,
    pub enforcement: Enforcement,
    pub usage: Usage,
    pub requests: u32,
    pub cost_usd: Usd,
    /// The part of `cost_usd` that is reeve's upper bound, because the provider's count never
    /// arrived.
    #[serde(default)]
    pub unconfirmed_usd: Usd,
    pub cost_basis: CostBasis,
    pub estimate_usd: Usd,
    pub estimate_basis: EstimateBasis,
    /// What was left of the task's cap when the run began.
    pub max_cost_usd: Usd,
    /// What the task's earlier runs had used of that cap.
    #[serde(default)]
    pub cap_used_usd: Usd,
    pub max_tokens: Option<u64>,
    /// The `budget_breach` decision, if the run took a cap past its limit.
    pub breach_id: Option<DecisionId>,
    pub changed_files: Vec<String>,
    /// An activity's output, checked against its schema.
    pub output: Option<serde_json::Value>,
    pub check: Option<Check>,
    #[serde(default)]
    pub environment: EnvironmentRecord,
    /// How often the agent tried again after its check or a hook had failed.
    #[serde(default)]
    pub repairs: u32,
    #[serde(default)]
    pub proof: Proof,
    #[serde(default)]
    pub hooks: Vec<HookRun>,
    /// `None` if no agent worked on the task.
    pub conversation: Option<ConversationStart>,
    /// How many of the task's `messages` the agent has read.
    #[serde(default)]
    pub messages_read: usize,
    /// Set if the task goes on with a fallback model after this run.
    pub handed_to: Option<Takeover>,
    /// What the artifact still lacked after the repair turn.
    pub contract_misses: Vec<String>,
    pub denials: Vec<Denial>,
    pub warnings: Vec<String>,
    pub artifact_id: Option<ArtifactId>,
    pub decision_id: Option<DecisionId>,
    pub error: Option<Problem>,
    #[schemars(with = "Moment")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<Moment>")]
    pub ended_at: Option<Timestamp>,
    pub transcript_sha256: Option<String>,
    #[serde(default)]
    pub purpose: Purpose,
    #[serde(default)]
    pub autonomy_basis: AutonomyBasis,
    /// At `shadow` or `tutor`: what the run would have made. Its artifact is a document about that.
    pub suggests: Option<ArtifactKind>,
    pub explanation: Option<Explanation>,
    /// Whether its result took effect with no review.
    #[serde(default)]
    pub applied: bool,
    /// Why the result was not applied without review, at a level that allows it.
    #[serde(default)]
    pub held_back: Vec<String>,
    /// Other tasks' artifacts that were in its prompt.
    #[serde(default)]
    pub handed_over: Vec<ArtifactId>,
    /// Where its document was to be saved.
    pub destination: Option<Destination>,
    /// Set if it could fetch any public page: what it was shown beside its task.
    pub open_web_sees: Option<Sight>,
    /// The first 100 pages that it fetched.
    #[serde(default)]
    pub fetched: Vec<String>,
    /// The links in its document that neither it nor a run that it builds on has fetched.
    #[serde(default)]
    pub unfetched_links: Vec<String>,
    /// For a review of a branch: which, against what, and the size of its change.
    pub reviewed: Option<String>,
    /// What the agent asked a person, if it escalated.
    pub question: Option<String>,
    /// The worker that ran it, if one did.
    pub worker_id: Option<WorkerId>,
    /// The first 50 files that were kept from the agent, as credentials or by a deny.
    #[serde(default)]
    pub hidden_files: Vec<HiddenFile>,
    /// How many such files there were in all.
    #[serde(default)]
    pub hidden_count: usize,
    /// Whether `reeve gc --older-than` has removed its transcript.
    #[serde(default)]
    pub pruned: bool,
}

impl Receipt {
    /// The receipt of a run that has just begun, with no model and no sandbox yet.
    pub fn open(run_id: RunId, task: &Task, started_at: Timestamp) -> Self {
        Self {
            run_id,
            status: RunStatus::Running,
            task_id: task.id.clone(),
            task_status: TaskStatus::Running,
            session_id: None,
            worker_id: None,
            hidden_files: Vec::new(),
            hidden_count: 0,
            agent: task.agent.clone(),
            capability: task.capability.clone(),
            provider: None,
            executor: None,
            harness: None,
            destination: None,
            open_web_sees: None,
            fetched: Vec::new(),
            unfetched_links: Vec::new(),
            reviewed: None,
            backend: Backend::Cli,
            model: String::new(),
            auth: Auth::None,
            autonomy: Autonomy::Supervised,
            profile: String::new(),
            enforcement: Enforcement {
                sandbox: SandboxLevel::None,
                tools: ToolEnforcement::Enforced,
                cap: CapKind::Hard,
            },
            usage: Usage::default(),
            requests: 0,
            cost_usd: Usd::ZERO,
            unconfirmed_usd: Usd::ZERO,
            cost_basis: CostBasis::Metered,
            estimate_usd: Usd::ZERO,
            estimate_basis: EstimateBasis::Capability,
            max_cost_usd: Usd::ZERO,
            max_tokens: None,
            breach_id: None,
            changed_files: Vec::new(),
            output: None,
            check: None,
            environment: EnvironmentRecord::default(),
            cap_used_usd: Usd::ZERO,
            repairs: 0,
            proof: Proof::default(),
            hooks: Vec::new(),
            conversation: None,
            messages_read: 0,
            handed_to: None,
            contract_misses: Vec::new(),
            denials: Vec::new(),
            warnings: Vec::new(),
            artifact_id: None,
            decision_id: None,
            error: None,
            started_at,
            ended_at: None,
            transcript_sha256: None,
            purpose: task.next,
            autonomy_basis: AutonomyBasis::Setting,
            suggests: None,
            explanation: None,
            applied: false,
            held_back: Vec::new(),
            handed_over: Vec::new(),
            question: None,
            pruned: false,
        }
    }

    /// The hook that has refused the result, if one has.
    pub fn failed_hook(&self) -> Option<&HookRun> {
        let mut hooks = self.hooks.iter();
        hooks.find(|hook| hook.status == HookStatus::Failed)
    }

    /// Whether its check and its hooks have passed. `None` if none failed and no check was run.
    pub fn check_passed(&self) -> Option<bool> {
        if self.has_failing_result() {
            Some(false)
        } else {
            self.check.as_ref().map(|_| true)
        }
    }

    /// Why nobody should approve its result by one press: its failures, conflict markers, or a secret.
    pub fn alarms(&self) -> Vec<String> {
        [self.failures(), self.hazards()].concat()
    }

    /// The conflict markers and secrets in its result.
    pub fn hazards(&self) -> Vec<String> {
        let remarks = self.held_back.iter().chain(&self.warnings);
        remarks
            .filter(|remark| remark.starts_with(ADDS_MARKERS) || *remark == HOLDS_SECRET)
            .cloned()
            .collect()
    }

    /// What its result has failed, as in "the check `make test` failed".
    pub fn failures(&self) -> Vec<String> {
        let check = self.check.iter().filter(|check| !check.passed);
        let check = check.map(|check| format!("the check `{}` failed", check.command));
        check
            .chain(
                self.failed_hook()
                    .map(|hook| format!("the {} hook failed", hook.name)),
            )
            .collect()
    }

    /// Whether its check or a hook has failed.
    pub fn has_failing_result(&self) -> bool {
        self.check.as_ref().is_some_and(|check| !check.passed) || self.failed_hook().is_some()
    }

    /// Its agent, as the audit log names it.
    pub fn actor(&self) -> Actor {
        Actor::Agent(self.agent.clone())
    }

    pub fn cost(&self) -> Cost {
        Cost::new(self.cost_usd, self.unconfirmed_usd)
    }

    /// Sets the usage and cost from all of the run's charges.
    pub fn total(&mut self, charges: &[Charge]) {
        self.usage = Usage::default();
        for charge in charges {
            self.usage += charge.usage;
        }
        self.requests = charges.len().try_into().unwrap_or(u32::MAX);
        let cost: Cost = charges.iter().map(Charge::cost).sum();
        self.cost_usd = cost.total;
        self.unconfirmed_usd = cost.unconfirmed;
        self.cost_basis = match self.auth {
            Auth::Login => CostBasis::Notional,
            _ if self.unconfirmed_usd > Usd::ZERO => CostBasis::Estimated,
            _ => CostBasis::Metered,
        };
    }
}

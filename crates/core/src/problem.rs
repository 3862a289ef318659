//! Errors, as they are reported to people and scripts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::outage::FailureKind;
use crate::task::Stop;

named_enum! {
    /// The stable name of a kind of failure.
    pub enum Code as "error code" {
        Usage = "usage",
        InvalidInput = "invalid_input",
        InvalidFile = "invalid_file",
        NotFound = "not_found",
        AmbiguousId = "ambiguous_id",
        WrongState = "wrong_state",
        AlreadyDecided = "already_decided",
        BadWorkspace = "bad_workspace",
        Unauthorized = "unauthorized",
        Forbidden = "forbidden",
        UnsupportedBackend = "unsupported_backend",
        ProviderUnavailable = "provider_unavailable",

        SandboxUnavailable = "sandbox_unavailable",
        UnpricedModel = "unpriced_model",
        OverBudget = "over_budget",
        CapReached = "cap_reached",
        ToolDenied = "tool_denied",
        ProfileViolation = "profile_violation",
        LimitReached = "limit_reached",

        AgentFailed = "agent_failed",
        MaxIterations = "max_iterations",
        InvalidOutput = "invalid_output",
        ToolFailed = "tool_failed",
        ProviderError = "provider_error",
        ProviderBusy = "provider_busy",
        LoginExpired = "login_expired",
        TimedOut = "timed_out",
        Stalled = "stalled",
        Interrupted = "interrupted",
        Cancelled = "cancelled",
        SetupFailed = "setup_failed",
        TooLarge = "too_large",
        MergeConflict = "merge_conflict",
        RepositoryBusy = "repository_busy",
        ChainBroken = "chain_broken",
        Git = "git",
        OriginUnreachable = "origin_unreachable",
        ForgeUnavailable = "forge_unavailable",
        ForgeRefused = "forge_refused",
        Store = "store",
        Io = "io",
    }
}

/// Who or what must change for the command to succeed. It decides the exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Failed,
    BadInput,
    /// Stopped by policy or budget.
    Stopped,
}

impl Code {
    pub fn class(self) -> Class {
        use Code::*;
        match self {
            Usage | InvalidInput | InvalidFile | NotFound | AmbiguousId | WrongState
            | AlreadyDecided | BadWorkspace | UnsupportedBackend | ProviderUnavailable => {
                Class::BadInput
            }
            SandboxUnavailable | UnpricedModel | OverBudget | CapReached | ToolDenied
            | ProfileViolation | LimitReached | Unauthorized | Forbidden => Class::Stopped,
            AgentFailed | MaxIterations | InvalidOutput | ToolFailed | ProviderError
            | ProviderBusy | TimedOut | Stalled | Interrupted | Cancelled | SetupFailed
            | TooLarge | MergeConflict | RepositoryBusy | LoginExpired | ChainBroken | Git
            | OriginUnreachable | ForgeUnavailable | ForgeRefused | Store | Io => Class::Failed,
        }
    }

    /// Whether the failure is temporary, so that the same run could well succeed if retried
    /// unchanged.
    pub fn is_temporary(self) -> bool {
        matches!(self, Self::ProviderBusy | Self::Stalled | Self::Interrupted)
    }
}

/// Why something failed, for cases where reeve must act on a difference that [`Code`] does not
/// capture.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The run's whole scheduler was stopped.
    Stopped(Stop),
    /// The run's worker was shut down, and gave the task back.
    HandedBack,
    /// A name is nearly right, and the hint has the right one.
    Misspelled,
    /// A sandbox went past its limit on memory, processes or disk.
    ResourceLimit,
    /// The task's own cap has no room, as opposed to a session's or a period's.
    TaskCap,
    /// A change cannot land as it is, and its agent can mend that.
    Mendable,
    /// A connected server wants `reeve tool login`.
    NeedsLogin,
}

/// What happened, and what to do next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct Problem {
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// How the provider failed, if that is the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_failure: Option<FailureKind>,
    /// Not stored, so only the process that met the problem knows it.
    #[serde(skip)]
    pub cause: Option<Cause>,
}

impl Problem {
    /// Set if the provider would have failed any other task too.
    pub fn outage(&self) -> Option<FailureKind> {
        self.provider_failure.filter(|kind| kind.is_outage())
    }

    pub fn is_refused_key(&self) -> bool {
        self.provider_failure == Some(FailureKind::RefusedCredentials)
    }

    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            hint: None,
            provider_failure: None,
            cause: None,
        }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub fn caused_by(mut self, cause: Cause) -> Self {
        self.cause = Some(cause);
        self
    }

    /// A failed file operation: `cannot {action} {path}: {cause}`.
    pub fn io(action: &str, path: &std::path::Path, cause: impl std::fmt::Display) -> Self {
        Self::new(
            Code::Io,
            format!("cannot {action} {}: {cause}", path.display()),
        )
    }
}

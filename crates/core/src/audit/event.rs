//! The types of event on the audit log, and the data of each.
//!
//! Stored events are never rewritten. So a field that is added to one of these types must be
//! optional if the type is also deserialised.

/// Declares the data struct of one type of event. The struct has the same name as its [`EventKind`]
/// variant.
macro_rules! event_data {
    ($($(#[$meta:meta])* pub struct $name:ident $fields:tt)+) => {$(
        #[derive(Debug, Clone, serde::Serialize)]
        $(#[$meta])*
        pub struct $name $fields

        impl $crate::audit::event::EventData for $name {
            fn kind(&self) -> $crate::audit::event::EventKind {
                $crate::audit::event::EventKind::$name
            }
        }
    )+};
}

mod decisions;
mod runs;
mod scheduling;
mod tasks;
mod workspace;

pub use self::decisions::*;
pub use self::runs::*;
pub use self::scheduling::*;
pub use self::tasks::*;
pub use self::workspace::*;

/// What goes under an event's `data`.
pub trait EventData: serde::Serialize + Send {
    fn kind(&self) -> EventKind;
}

named_enum! {
    pub enum EventKind as "type of event" {
        AccessDenied = "access.denied",
        ArtifactCreated = "artifact.created",
        AutonomyDemoted = "autonomy.demoted",
        AutonomySet = "autonomy.set",
        BudgetSet = "budget.set",
        CheckRerun = "check.rerun",
        DecisionApproved = "decision.approved",
        DecisionOpened = "decision.opened",
        DecisionRaised = "decision.raised",
        DecisionRejected = "decision.rejected",
        DecisionRevised = "decision.revised",
        DecisionSuperseded = "decision.superseded",
        DecisionUpdated = "decision.updated",
        EgressDenied = "egress.denied",
        ForgeCommented = "forge.commented",
        ForgeFeedback = "forge.feedback",
        PathDenied = "path.denied",
        PlanAdded = "plan.added",
        ProviderPaused = "provider.paused",
        ProviderResumed = "provider.resumed",
        ProviderStillPaused = "provider.still_paused",
        ReceiptCorrected = "receipt.corrected",
        RequestDenied = "request.denied",
        RunApplied = "run.applied",
        RunFinished = "run.finished",
        RunHeldBack = "run.held_back",
        RunStarted = "run.started",
        SandboxOptedOut = "sandbox.opted_out",
        SandboxStarted = "sandbox.started",
        ScheduleAdded = "schedule.added",
        ScheduleCorrected = "schedule.corrected",
        ScheduleFired = "schedule.fired",
        ScheduleRemoved = "schedule.removed",
        SessionFinished = "session.finished",
        SessionSkipped = "session.skipped",
        SessionStarted = "session.started",
        SessionStopping = "session.stopping",
        SpendBooked = "spend.booked",
        StoreMoved = "store.moved",
        TaskBlocked = "task.blocked",
        TaskCancelled = "task.cancelled",
        TaskCreated = "task.created",
        TaskDone = "task.done",
        TaskFailed = "task.failed",
        TaskHandedOff = "task.handed_off",
        TaskPaused = "task.paused",
        TaskPruned = "task.pruned",
        TaskQueued = "task.queued",
        TaskReverted = "task.reverted",
        TaskReview = "task.review",
        TaskRunning = "task.running",
        TaskStartCancelled = "task.stood_down",
        TaskSubmitted = "task.submitted",
        TaskUpdated = "task.updated",
        TokenCreated = "token.created",
        TokenRevoked = "token.revoked",
        ToolCalled = "tool.called",
        ToolConnected = "tool.connected",
        ToolDenied = "tool.denied",
        ToolDisconnected = "tool.disconnected",
        ToolExecuted = "tool.executed",
        ToolFailed = "tool.failed",
        ToolGranted = "tool.granted",
        ToolQueued = "tool.queued",
        ToolRevoked = "tool.revoked",
        ToolAllowlistHarnessDelegated = "tool_allowlist.harness_delegated",
        WebhookDropped = "webhook.dropped",
        WorkerDraining = "worker.draining",
        WorkerLost = "worker.lost",
        WorkerStarted = "worker.started",
        WorkerStopped = "worker.stopped",
        WorkspaceAdopted = "workspace.adopted",
        WorkspaceJoined = "workspace.joined",
        WorkspaceMoved = "workspace.moved",
        WorkspaceTrusted = "workspace.trusted",
    }
}

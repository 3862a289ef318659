//! Events about tasks and plans.

use serde::{Deserialize, Serialize};

use super::{EventData, EventKind};
use crate::autonomy::Autonomy;
use crate::id::{ArtifactId, RunId, SessionId, TaskId};
use crate::task::{Action, Kind, Landed, Priority, RunOptions, Stop, Task, TaskStatus};

event_data! {
    pub struct TaskCreated {
        pub task_id: TaskId,
        pub kind: Kind,
        pub title: String,
        pub agent: String,
        pub capability: String,
        pub parent_id: Option<TaskId>,
        pub depends_on: Vec<TaskId>,
        pub priority: Priority,
        pub autonomy: Option<Autonomy>,
    }

    /// A note was added to the task, or its options were changed.
    pub struct TaskUpdated {
        pub task_id: TaskId,
        pub note: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub options: Option<RunOptions>,
    }

    /// A new commit has undone the task's landing.
    #[derive(Deserialize)]
    pub struct TaskReverted {
        pub task_id: TaskId,
        pub landed: Landed,
        pub note: Option<String>,
    }

    /// Tasks at or below this node are no longer marked as started.
    #[derive(Deserialize)]
    pub struct TaskStartCancelled {
        pub task_id: TaskId,
        pub reason: String,
    }

    /// Tells `audit verify` that these runs' transcripts were deleted on purpose.
    #[derive(Deserialize)]
    pub struct TaskPruned {
        pub task_id: TaskId,
        pub runs: Vec<RunId>,
        pub artifacts: Vec<ArtifactId>,
    }

    /// reeve has posted `text` on the issue or the pull request at `url`.
    pub struct ForgeCommented {
        pub task_id: TaskId,
        pub url: String,
        pub text: String,
    }

    /// The task's pull request has come back with a failed job, a review or a conflict.
    #[derive(Deserialize)]
    pub struct ForgeFeedback {
        pub task_id: TaskId,
        pub summary: String,
        /// The summary and the detail.
        pub note: String,
    }

    #[derive(Deserialize)]
    pub struct PlanAdded {
        pub task_id: TaskId,
        /// How many of the plan's nodes are runnable tasks.
        pub tasks: usize,
    }
}

impl TaskCreated {
    pub fn of(task: &Task) -> Self {
        Self {
            task_id: task.id.clone(),
            kind: task.kind,
            title: task.title.clone(),
            agent: task.agent.clone(),
            capability: task.capability.clone(),
            parent_id: task.parent_id.clone(),
            depends_on: task.depends_on.clone(),
            priority: task.priority,
            autonomy: task.options.autonomy,
        }
    }
}

/// A task has a new status, which names the event, as in `task.queued`. A handoff is
/// `task.handed_off`.
#[derive(Debug, Clone, Serialize)]
pub struct TaskMoved {
    #[serde(skip)]
    status: TaskStatus,
    task_id: TaskId,
    #[serde(flatten)]
    cause: MoveCause,
}

/// Why a task's status changed.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum MoveCause {
    /// An [`Action`], such as pause or cancel.
    Control(ByControl),
    /// A verdict on the task's decision.
    Verdict(ByVerdict),
    /// A session or a server resumed a task that an earlier stop had paused.
    TakenUp {
        started: bool,
        paused_by_stop: Option<Stop>,
        session_id: Option<SessionId>,
    },
    /// A dependency of the task failed or was cancelled, or is under way again.
    Dependency { blocked_by: Option<TaskId> },
    /// reeve has queued the task again, for this reason.
    Requeued { reason: String },
    /// Its pull request was opened, pushed to, merged or closed.
    PullRequest(ByPullRequest),
    /// The node's children have all ended, or one of them is open again.
    Parts {},
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ByControl {
    pub action: Action,
    pub note: Option<String>,
    pub agent: String,
    pub capability: String,
    #[serde(default)]
    pub started: bool,
    pub autonomy: Option<Autonomy>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ByVerdict {
    pub landed: Option<Landed>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ByPullRequest {
    pub pull_request: String,
    /// The commit that was pushed, if one was.
    pub pushed: Option<String>,
    pub landed: Option<Landed>,
}

impl TaskMoved {
    /// `task` must already have its new status.
    pub fn of(task: &Task, cause: MoveCause) -> Self {
        Self {
            status: task.status,
            task_id: task.id.clone(),
            cause,
        }
    }
}

impl EventData for TaskMoved {
    fn kind(&self) -> EventKind {
        if matches!(
            self.cause,
            MoveCause::Control(ByControl {
                action: Action::Handoff,
                ..
            })
        ) {
            return EventKind::TaskHandedOff;
        }
        match self.status {
            TaskStatus::Queued => EventKind::TaskQueued,
            TaskStatus::Running => EventKind::TaskRunning,
            TaskStatus::Review => EventKind::TaskReview,
            TaskStatus::Submitted => EventKind::TaskSubmitted,
            TaskStatus::Blocked => EventKind::TaskBlocked,
            TaskStatus::Paused => EventKind::TaskPaused,
            TaskStatus::Failed => EventKind::TaskFailed,
            TaskStatus::Done => EventKind::TaskDone,
            TaskStatus::Cancelled => EventKind::TaskCancelled,
        }
    }
}

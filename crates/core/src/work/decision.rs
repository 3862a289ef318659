//! Decisions: the cards that wait for a person's verdict. Each is decided once.

mod json;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::json::DecisionJson;
use crate::actor::Actor;
use crate::autonomy::Promotion;
use crate::id::{ArtifactId, DecisionId, RunId, TaskId};
use crate::plan::Proposal;
use crate::problem::{Code, Problem};
use crate::router::Route;

named_enum! {
    pub enum DecisionKind as "kind of decision" {
        /// A result waits for review.
        Approval = "approval",
        /// A call to a tool that writes is waiting for approval.
        ToolApproval = "tool_approval",
        /// An agent has a question.
        Escalation = "escalation",
        /// A guard stopped the run, or other work waits for a task that failed or was cancelled.
        Blocker = "blocker",
        /// Neither the router nor the orchestrator could pick an agent.
        Routing = "routing",
        /// An approved diff could not land.
        MergeConflict = "merge_conflict",
        /// A capability has earned its next level.
        TrustPromotion = "trust_promotion",
        /// A run took a cap past its limit. A verdict acknowledges it, and leaves the task alone.
        BudgetBreach = "budget_breach",
        /// An agent's question waits to be posted on the forge.
        ForgeComment = "forge_comment",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum DecisionStatus as "decision status" {
        #[default]
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        Revised = "revised",
        /// The task moved on before anyone decided.
        Superseded = "superseded",
    }
}

/// What a decision is about.
#[derive(Debug, Clone, PartialEq)]
pub enum Subject {
    /// A diff or a document waits for review. The decision names the artifact.
    Result,
    /// A plan, whose tasks are added if the decision is approved.
    Plan(Proposal),
    ToolCall(GatedCall),
    /// An agent has asked a question, which is the decision's summary.
    Question,
    /// A guard has stopped the task.
    Blocker,
    /// These tasks wait for the decision's task, which failed or was cancelled.
    Dependents(Vec<TaskId>),
    /// No agent could be picked. Holds the offline router's guess.
    Routing(Option<Route>),
    MergeConflict,
    Promotion(Promotion),
    BudgetBreach,
    /// The decision's summary is an agent's question, which an approval posts on the forge.
    ForgeComment,
}

impl Subject {
    pub fn kind(&self) -> DecisionKind {
        match self {
            Self::Result | Self::Plan(_) => DecisionKind::Approval,
            Self::ToolCall(_) => DecisionKind::ToolApproval,
            Self::Question => DecisionKind::Escalation,
            Self::Blocker | Self::Dependents(_) => DecisionKind::Blocker,
            Self::Routing(_) => DecisionKind::Routing,
            Self::MergeConflict => DecisionKind::MergeConflict,
            Self::Promotion(_) => DecisionKind::TrustPromotion,
            Self::BudgetBreach => DecisionKind::BudgetBreach,
            Self::ForgeComment => DecisionKind::ForgeComment,
        }
    }

    /// Whether an approval accepts the decision's artifact.
    pub fn is_result(&self) -> bool {
        matches!(self, Self::Result | Self::MergeConflict)
    }

    /// Whether a verdict changes the task's status. The other subjects are independent of the
    /// task's status, and have nothing to revise.
    pub fn moves_task(&self) -> bool {
        match self {
            Self::Result
            | Self::Plan(_)
            | Self::Question
            | Self::Blocker
            | Self::Dependents(_)
            | Self::Routing(_)
            | Self::MergeConflict => true,
            Self::ToolCall(_) | Self::Promotion(_) | Self::BudgetBreach | Self::ForgeComment => {
                false
            }
        }
    }
}

/// A tool call that an agent asked for, and its outcome once it was approved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GatedCall {
    pub tool: String,
    pub arguments: serde_json::Value,
    /// For a connected tool, a hash of its server's address or command. The call goes to no other server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    pub result: Option<serde_json::Value>,
    pub error: Option<Problem>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "DecisionJson", try_from = "DecisionJson")]
#[schemars(with = "DecisionJson")]
pub struct Decision {
    pub id: DecisionId,
    pub subject: Subject,
    pub status: DecisionStatus,
    pub task_id: TaskId,
    pub run_id: Option<RunId>,
    pub artifact_id: Option<ArtifactId>,
    pub summary: String,
    pub note: Option<String>,
    pub decided_by: Option<Actor>,
    pub created_at: Timestamp,
    pub decided_at: Option<Timestamp>,
}

impl Decision {
    pub fn new(
        id: DecisionId,
        subject: Subject,
        task_id: TaskId,
        summary: String,
        created_at: Timestamp,
    ) -> Self {
        Self {
            id,
            subject,
            status: DecisionStatus::Pending,
            task_id,
            run_id: None,
            artifact_id: None,
            summary,
            note: None,
            decided_by: None,
            created_at,
            decided_at: None,
        }
    }

    pub fn kind(&self) -> DecisionKind {
        self.subject.kind()
    }

    pub fn plan(&self) -> Option<&Proposal> {
        if let Subject::Plan(plan) = &self.subject {
            Some(plan)
        } else {
            None
        }
    }

    pub fn call(&self) -> Option<&GatedCall> {
        if let Subject::ToolCall(call) = &self.subject {
            Some(call)
        } else {
            None
        }
    }

    pub fn promotion(&self) -> Option<&Promotion> {
        if let Subject::Promotion(promotion) = &self.subject {
            Some(promotion)
        } else {
            None
        }
    }

    pub fn dependents(&self) -> &[TaskId] {
        if let Subject::Dependents(dependents) = &self.subject {
            dependents
        } else {
            &[]
        }
    }

    /// Removes and returns the plan, which is too long for a list of decisions. The decision must
    /// not be stored after this.
    pub fn take_plan(&mut self) -> Option<Proposal> {
        match std::mem::replace(&mut self.subject, Subject::Result) {
            Subject::Plan(plan) => Some(plan),
            other => {
                self.subject = other;
                None
            }
        }
    }

    pub fn ensure_pending(&self) -> Result<(), Problem> {
        if self.status == DecisionStatus::Pending {
            return Ok(());
        }
        Err(Problem::new(
            Code::AlreadyDecided,
            format!("decision {} is already {}", self.id, self.status),
        )
        .hint(format!(
            "see where the task stands with `reeve task show {}`",
            self.task_id
        )))
    }

    /// Records the verdict, unless there is one already.
    pub fn decide(
        &mut self,
        status: DecisionStatus,
        note: Option<String>,
        by: &Actor,
        at: Timestamp,
    ) -> Result<(), Problem> {
        self.ensure_pending()?;
        self.status = status;
        self.note = note;
        self.decided_by = Some(by.clone());
        self.decided_at = Some(at);
        Ok(())
    }
}

//! Cards for a person. Each is decided once.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::autonomy::Promotion;
use crate::id::{ArtifactId, DecisionId, RunId, TaskId};
use crate::moment::Moment;
use crate::plan::Proposal;
use crate::problem::{Code, Problem};
use crate::router::Route;

named_enum! {
    pub enum DecisionKind as "kind of decision" {
        /// A result waits for review.
        Approval = "approval",
        /// A call of a tool that writes waits to be made.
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
    }
}

named_enum! {
    pub enum DecisionStatus as "decision status" {
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        Revised = "revised",
        /// The task moved on before anyone decided.
        Superseded = "superseded",
    }
}

impl DecisionKind {
    /// Whether its verdict moves the task on. The other kinds stand by themselves.
    pub fn moves_task(self) -> bool {
        !matches!(self, Self::BudgetBreach | Self::ToolApproval | Self::TrustPromotion)
    }
}

/// A call that an agent asked for, and what came of it once it was approved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GatedCall {
    pub tool: String,
    pub arguments: serde_json::Value,
    pub result: Option<serde_json::Value>,
    pub error: Option<Problem>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub id: DecisionId,
    pub kind: DecisionKind,
    pub status: DecisionStatus,
    pub task_id: TaskId,
    /// `None` where no run led to it.
    pub run_id: Option<RunId>,
    /// The exact patch or document that an approval applies to.
    pub artifact_id: Option<ArtifactId>,
    pub call: Option<GatedCall>,
    pub summary: String,
    /// What the person said with their verdict.
    pub note: Option<String>,
    pub decided_by: Option<String>,
    #[schemars(with = "Moment")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<Moment>")]
    pub decided_at: Option<Timestamp>,
    /// The exact tasks that an approval adds.
    pub plan: Option<Proposal>,
    /// For a blocker: the tasks that wait for its task.
    #[serde(default)]
    pub dependents: Vec<TaskId>,
    pub promotion: Option<Promotion>,
    /// For `routing`: what the offline router made of the task.
    pub route: Option<Route>,
}

impl Decision {
    pub fn new(id: DecisionId, kind: DecisionKind, task_id: TaskId, summary: String, created_at: Timestamp) -> Self {
        Self {
            id,
            kind,
            status: DecisionStatus::Pending,
            task_id,
            run_id: None,
            artifact_id: None,
            call: None,
            summary,
            note: None,
            decided_by: None,
            created_at,
            decided_at: None,
            plan: None,
            dependents: Vec::new(),
            promotion: None,
            route: None,
        }
    }

    pub fn ensure_pending(&self) -> Result<(), Problem> {
        if self.status == DecisionStatus::Pending {
            return Ok(());
        }
        Err(Problem::new(Code::AlreadyDecided, format!("decision {} is already {}", self.id, self.status))
            .hint(format!("see where the task stands with `reeve task show {}`", self.task_id)))
    }

    /// Records the verdict, unless there is one already.
    pub fn decide(
        &mut self,
        status: DecisionStatus,
        note: Option<String>,
        by: &str,
        at: Timestamp,
    ) -> Result<(), Problem> {
        self.ensure_pending()?;
        self.status = status;
        self.note = note;
        self.decided_by = Some(by.to_owned());
        self.decided_at = Some(at);
        Ok(())
    }
}

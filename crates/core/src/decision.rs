//! Cards for a person. Each is decided once.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::{ArtifactId, DecisionId, RunId, TaskId};
use crate::problem::{Code, Problem};

named_enum! {
    pub enum DecisionKind as "kind of decision" {
        /// A result waits for review.
        Approval = "approval",
        /// A call of a tool that writes waits to be made.
        ToolApproval = "tool_approval",
        /// A guard stopped the run.
        Blocker = "blocker",
        /// An approved diff could not land.
        MergeConflict = "merge_conflict",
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
        !matches!(self, Self::BudgetBreach | Self::ToolApproval)
    }
}

/// A call that an agent asked for, and what came of it once it was approved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GatedCall {
    pub tool: String,
    pub arguments: serde_json::Value,
    pub result: Option<serde_json::Value>,
    pub error: Option<Problem>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub id: DecisionId,
    pub kind: DecisionKind,
    pub status: DecisionStatus,
    pub task_id: TaskId,
    pub run_id: RunId,
    /// The exact patch or document that an approval applies to.
    pub artifact_id: Option<ArtifactId>,
    pub call: Option<GatedCall>,
    pub summary: String,
    /// What the person said with their verdict.
    pub note: Option<String>,
    pub decided_by: Option<String>,
    pub created_at: Timestamp,
    pub decided_at: Option<Timestamp>,
}

impl Decision {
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

//! The JSON form of a decision, in the store and in every interface: a `kind`, and an optional
//! field for each kind's data.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DecisionKind, DecisionStatus, GatedCall, Subject};
use crate::actor::Actor;
use crate::autonomy::Promotion;
use crate::id::{ArtifactId, DecisionId, RunId, TaskId};
use crate::moment::Moment;
use crate::plan::Proposal;
use crate::router::Route;

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Decision")]
pub struct DecisionJson {
    id: DecisionId,
    kind: DecisionKind,
    status: DecisionStatus,
    task_id: TaskId,
    /// `None` where no run led to it.
    run_id: Option<RunId>,
    /// The exact patch or document that an approval applies to.
    artifact_id: Option<ArtifactId>,
    call: Option<GatedCall>,
    summary: String,
    /// What the person said with their verdict.
    note: Option<String>,
    #[schemars(with = "Option<String>")]
    decided_by: Option<Actor>,
    #[schemars(with = "Moment")]
    created_at: Timestamp,
    #[schemars(with = "Option<Moment>")]
    decided_at: Option<Timestamp>,
    /// The exact tasks that an approval adds.
    plan: Option<Proposal>,
    /// For a blocker: the tasks that wait for its task.
    #[serde(default)]
    dependents: Vec<TaskId>,
    promotion: Option<Promotion>,
    /// For `routing`: what the offline router made of the task.
    route: Option<Route>,
}

impl From<super::Decision> for DecisionJson {
    fn from(decision: super::Decision) -> Self {
        let mut json = Self {
            kind: decision.kind(),
            id: decision.id,
            status: decision.status,
            task_id: decision.task_id,
            run_id: decision.run_id,
            artifact_id: decision.artifact_id,
            call: None,
            summary: decision.summary,
            note: decision.note,
            decided_by: decision.decided_by,
            created_at: decision.created_at,
            decided_at: decision.decided_at,
            plan: None,
            dependents: Vec::new(),
            promotion: None,
            route: None,
        };
        match decision.subject {
            Subject::Plan(plan) => json.plan = Some(plan),
            Subject::ToolCall(call) => json.call = Some(call),
            Subject::Dependents(dependents) => json.dependents = dependents,
            Subject::Routing(route) => json.route = route,
            Subject::Promotion(promotion) => json.promotion = Some(promotion),
            Subject::Result
            | Subject::Question
            | Subject::Blocker
            | Subject::MergeConflict
            | Subject::BudgetBreach
            | Subject::ForgeComment => {}
        }
        json
    }
}

impl TryFrom<DecisionJson> for super::Decision {
    type Error = &'static str;

    fn try_from(json: DecisionJson) -> Result<Self, Self::Error> {
        let subject = match json.kind {
            DecisionKind::Approval => json.plan.map_or(Subject::Result, Subject::Plan),
            DecisionKind::ToolApproval => {
                Subject::ToolCall(json.call.ok_or("a tool_approval has no call")?)
            }
            DecisionKind::Escalation => Subject::Question,
            DecisionKind::Blocker if json.dependents.is_empty() => Subject::Blocker,
            DecisionKind::Blocker => Subject::Dependents(json.dependents),
            DecisionKind::Routing => Subject::Routing(json.route),
            DecisionKind::MergeConflict => Subject::MergeConflict,
            DecisionKind::TrustPromotion => {
                Subject::Promotion(json.promotion.ok_or("a trust_promotion has no promotion")?)
            }
            DecisionKind::BudgetBreach => Subject::BudgetBreach,
            DecisionKind::ForgeComment => Subject::ForgeComment,
        };
        Ok(Self {
            id: json.id,
            subject,
            status: json.status,
            task_id: json.task_id,
            run_id: json.run_id,
            artifact_id: json.artifact_id,
            summary: json.summary,
            note: json.note,
            decided_by: json.decided_by,
            created_at: json.created_at,
            decided_at: json.decided_at,
        })
    }
}

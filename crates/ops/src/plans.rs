//! Make plans, and follow them.

use reeve_core::id::{DecisionId, TaskId};
use reeve_core::page::Page;
use reeve_core::receipt::Receipt;
use reeve_core::task::{RunOptions, Task};
use reeve_engine::plan::offer;
use reeve_engine::report::pulse::{self, Pulse};
use reeve_engine::run::queries;
use reeve_engine::schedule::started;
use reeve_engine::work::lookup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Call, Operation, Result, invalid, options};

/// Waits for the plan, which may take a run of the orchestrator.
#[derive(Deserialize, JsonSchema)]
pub struct MakePlan {
    /// What it is for; needed unless there is a plan.
    pub goal: Option<String>,
    /// plan-then-build, spec-then-build, go-to-market, unblock, or one of the workspace's. No model is called.
    pub pattern: Option<String>,
    /// A whole plan, as YAML: goal, and tasks with id, title, capability and after.
    pub plan: Option<String>,
    #[serde(default)]
    pub options: RunOptions,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct OfferedPlan {
    #[serde(flatten)]
    pub pulse: Pulse,
    /// The card that offers it. There is none if the orchestrator's run failed.
    pub decision_id: Option<DecisionId>,
    pub task_id: TaskId,
    /// The orchestrator's run, if one was needed.
    pub receipt: Option<Receipt>,
}

impl Operation for MakePlan {
    type Response = OfferedPlan;

    async fn run(self, call: &Call) -> Result<OfferedPlan> {
        let Self {
            goal,
            pattern,
            plan,
            options,
        } = self;
        let cx = &call.cx;
        options::check_for_plan(call, &options).await?;
        let card = match (plan, goal, pattern) {
            (Some(_), ..) if options != RunOptions::default() => {
                return Err(invalid("a whole `plan` takes no `options`"));
            }
            (Some(plan), ..) => offer::from_yaml(cx, &plan).await?,
            (None, Some(goal), Some(pattern)) => {
                offer::from_pattern(cx, goal, &pattern, options).await?
            }
            (None, Some(goal), None) => {
                let run = queries::plan_goal(cx, goal, options, &call.watcher).await?;
                let pulse = pulse::pulse(cx, run.task_id.as_str()).await?;
                let decision_id = run.decision_id.clone();
                return Ok(OfferedPlan {
                    pulse,
                    decision_id,
                    task_id: run.task_id.clone(),
                    receipt: Some(run),
                });
            }
            (None, None, _) => return Err(invalid("give a `goal` or a `plan`")),
        };
        let pulse = pulse::pulse(cx, card.task_id.as_str()).await?;
        Ok(OfferedPlan {
            pulse,
            decision_id: Some(card.id),
            task_id: card.task_id,
            receipt: None,
        })
    }
}

/// Leaves the orchestrator's run to a worker, and returns the new initiative at once.
#[derive(Deserialize, JsonSchema)]
pub struct RequestPlan {
    pub goal: String,
    /// Make the plan from this pattern, with no model.
    pub pattern: Option<String>,
    #[serde(default)]
    pub options: RunOptions,
}

impl Operation for RequestPlan {
    type Response = Task;

    async fn run(self, call: &Call) -> Result<Task> {
        let Self {
            goal,
            pattern,
            options,
        } = self;
        options::check_for_plan(call, &options).await?;
        let Some(pattern) = pattern else {
            return started::request_plan(&call.cx, goal, options).await;
        };
        let card = offer::from_pattern(&call.cx, goal, &pattern, options).await?;
        lookup::task(&call.cx, card.task_id.as_str()).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListPlans {}

impl Operation for ListPlans {
    type Response = Page<Task>;

    async fn run(self, call: &Call) -> Result<Page<Task>> {
        lookup::plans(&call.cx, call.page).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowPlan {
    /// The id of an initiative, or of any node in it.
    pub id: String,
}

impl Operation for ShowPlan {
    type Response = Pulse;

    async fn run(self, call: &Call) -> Result<Pulse> {
        pulse::pulse(&call.cx, &self.id).await
    }
}

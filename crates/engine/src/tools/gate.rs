//! An agent's write waits for a person. It is kept with its exact arguments, and made at most once.

use reeve_core::decision::{Decision, DecisionKind, DecisionStatus, GatedCall};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_runtime::Toolbox;
use reeve_store::Filter;
use serde_json::{Value, json};

use crate::decide::{raise, settle};
use crate::{Engine, OPERATOR, REEVE, Result};

/// More than a person would read.
const MAX_PENDING: usize = 50;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

impl Engine {
    pub(super) async fn queue_call(&self, run: &Receipt, tool: &str, mut arguments: Value) -> Result<Value> {
        if tool == "reeve.task.update" && arguments["id"].is_null() {
            arguments["id"] = json!(run.task_id);
        }
        let call = Some(GatedCall { tool: tool.to_owned(), arguments, result: None, error: None });
        let mut tx = self.write().await?;
        let pending: Vec<Decision> =
            tx.all(Filter { task: Some(&run.task_id), status: Some(DecisionStatus::Pending.as_str()) }).await?;
        // An agent that is told "pending" often tries again.
        let id = match pending.iter().find(|earlier| earlier.call == call) {
            Some(same) => same.id.clone(),
            None if pending.len() >= MAX_PENDING || json!(call).to_string().len() > MAX_ARGUMENT_BYTES => {
                return Err(Problem::new(
                    Code::TooLarge,
                    format!("a task may queue {MAX_PENDING} calls, of 1 MiB each"),
                ));
            }
            None => {
                let raised = raise(&mut tx, DecisionKind::ToolApproval, run, format!("call {tool}")).await?;
                tx.record(
                    "tool.queued",
                    &run.agent,
                    Some(&run.run_id),
                    json!({ "decision_id": raised.id, "call": call }),
                )
                .await?;
                tx.save(&Decision { call, ..raised.clone() }).await?;
                raised.id
            }
        };
        tx.commit().await?;
        Ok(
            json!({ "status": "pending", "decision_id": id, "message": "The call waits for a person's approval. Do not repeat it; go on." }),
        )
    }

    /// Approves a queued call, and makes it. The approval commits first, so a crash cannot repeat the call.
    pub(crate) async fn approve_call(
        &self,
        queued: Decision,
        mut call: GatedCall,
        note: Option<String>,
    ) -> Result<Decision> {
        queued.ensure_pending()?;
        // A server that cannot be reached leaves the decision pending.
        let registry = self.registry_for(&call.tool).await?;
        if !registry.specs.iter().any(|spec| spec.name == call.tool) {
            return Err(Problem::new(Code::NotFound, format!("the tool `{}` is no longer connected", call.tool)));
        }
        let mut tx = self.write().await?;
        let mut decision: Decision = tx.get(queued.id.as_str()).await?;
        settle(&mut tx, &mut decision, DecisionStatus::Approved, note, OPERATOR).await?;
        tx.commit().await?;

        let made = registry.call(&call.tool, call.arguments.clone()).await;
        (call.result, call.error) = (made.clone().ok(), made.clone().err());
        let mut tx = self.write().await?;
        let data = json!({ "decision_id": decision.id, "tool": call.tool, "error": call.error });
        tx.record("tool.executed", REEVE, Some(&decision.run_id), data).await?;
        decision.call = Some(call);
        tx.save(&decision).await?;
        tx.commit().await?;
        made.map(|_| decision)
            .map_err(|problem| problem.hint("the approval is used up, and the call is not made again"))
    }
}

//! An agent's call of a tool that writes becomes a decision. The call is stored with its exact
//! arguments, and made at most once: when a person approves it, or the run's autonomy level allows
//! it.

use reeve_core::actor::Actor;
use reeve_core::audit::event::{ToolExecuted, ToolQueued};
use reeve_core::autonomy::Autonomy;
use reeve_core::decision::{Decision, DecisionStatus, GatedCall, Subject};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_gateway::Toolbox;
use reeve_store::Filter;
use serde_json::{Value, json};

use super::steer::{self, ADD};
use super::{Caller, Registry, registry_for};
use crate::work::{autonomy, decisions, lookup};
use crate::{Context, Result};

/// The most pending calls of one task. A person would not read more.
const MAX_PENDING: usize = 50;
const MAX_ARGUMENT_BYTES: usize = 1 << 20;

pub(crate) async fn queue_call(
    cx: &Context,
    run: &Receipt,
    tool: &str,
    server: Option<String>,
    mut arguments: Value,
) -> Result<Value> {
    cx.secrets().redact_json(&mut arguments);
    let summary = steer::validate_call(cx, run, tool, &mut arguments).await?;
    let needs_person = steer::needs_person(cx, run, tool, &arguments).await?;
    let call = GatedCall {
        tool: tool.to_owned(),
        arguments,
        server,
        result: None,
        error: None,
    };
    let mut tx = cx.write().await?;
    let earlier: Vec<Decision> = tx.all(Filter::of(&run.task_id)).await?;
    let pending = || {
        earlier
            .iter()
            .filter(|one| one.status == DecisionStatus::Pending)
    };
    // An agent that is told "pending" often tries again.
    if let Some(same) = pending().find(|one| one.call() == Some(&call)) {
        return Ok(still_pending(same));
    }
    if pending().count() >= MAX_PENDING || json!(call).to_string().len() > MAX_ARGUMENT_BYTES {
        return Err(Problem::new(
            Code::TooLarge,
            format!("a task may queue {MAX_PENDING} calls, of 1 MiB each"),
        ));
    }
    let is_own_add = |one: &&Decision| {
        one.run_id.as_ref() == Some(&run.run_id) && one.call().is_some_and(|call| call.tool == ADD)
    };
    let limit = cx.config.limits.tasks_per_run;
    if tool == ADD && earlier.iter().filter(is_own_add).count() >= limit {
        return Err(Problem::new(
            Code::LimitReached,
            format!("one run may add {limit} tasks"),
        ));
    }
    let decision = decisions::after(run, Subject::ToolCall(call.clone()), summary)?;
    let at_once = !needs_person && autonomy::level_now(&mut tx, run).await? == Autonomy::FullAuto;
    if at_once {
        decisions::raise_for_reeve(&mut tx, &decision).await?;
    } else {
        decisions::raise(&mut tx, &decision).await?;
    }
    let data = ToolQueued {
        decision_id: decision.id.clone(),
        call,
    };
    tx.record(&run.actor(), Some(&run.run_id), data).await?;
    tx.commit().await?;
    if !at_once {
        return Ok(still_pending(&decision));
    }
    let made = approve_call(
        &cx.acting_as(Actor::Reeve),
        decision,
        Some("made at full_auto".to_owned()),
    )
    .await?;
    Ok(made
        .call()
        .and_then(|call| call.result.clone())
        .unwrap_or_default())
}

/// Makes the calls of a run whose result has passed its gate, oldest first. Returns why any failed.
pub(crate) async fn make_queued_calls(cx: &Context, run: &Receipt) -> Result<Vec<String>> {
    let pending = decisions::pending(&mut cx.read().await?, Some(&run.task_id)).await?;
    let mut failures = Vec::new();
    for decision in pending
        .into_iter()
        .rev()
        .filter(|one| one.run_id.as_ref() == Some(&run.run_id))
    {
        let Some(GatedCall {
            tool, arguments, ..
        }) = decision.call().cloned()
        else {
            continue;
        };
        if !steer::needs_person(cx, run, &tool, &arguments).await? {
            let made = approve_call(cx, decision, Some(format!("made at {}", run.autonomy))).await;
            if let Err(problem) = made {
                failures.push(format!("the call of {tool} failed: {problem}"));
            }
        }
    }
    Ok(failures)
}

/// Approves a queued call, and makes it. The approval commits first, so a crash cannot repeat the
/// call.
pub(crate) async fn approve_call(
    cx: &Context,
    queued: Decision,
    note: Option<String>,
) -> Result<Decision> {
    let (Some(mut call), Some(run)) = (queued.call().cloned(), &queued.run_id) else {
        return Ok(queued);
    };
    queued.ensure_pending()?;
    // A server that cannot be reached leaves the decision pending.
    let caller = Caller::Approved(lookup::receipt(cx, run.as_str()).await?);
    let registry = Registry {
        caller,
        ..registry_for(cx, &call.tool).await?
    };
    if !registry.specs.iter().any(|spec| spec.name == call.tool) {
        return Err(Problem::new(
            Code::NotFound,
            format!("the tool `{}` is no longer connected", call.tool),
        ));
    }
    if call.server.is_some() && call.server != registry.server_of(&call.tool) {
        let message = format!(
            "`{}` belongs to another server than when the agent called it",
            call.tool
        );
        return Err(Problem::new(Code::WrongState, message)
            .hint("reject the call, or connect the earlier server again"));
    }
    let mut tx = cx.write().await?;
    let mut decision: Decision = tx.get(queued.id.as_str()).await?;
    decisions::settle(
        &mut tx,
        &mut decision,
        DecisionStatus::Approved,
        note,
        &cx.actor,
    )
    .await?;
    tx.commit().await?;

    let made = registry.call(&call.tool, call.arguments.clone()).await;
    call.result = made.clone().ok();
    call.error = made.clone().err();
    let mut tx = cx.write().await?;
    let data = ToolExecuted {
        decision_id: decision.id.clone(),
        tool: call.tool.clone(),
        summary: Some(decision.summary.clone()),
        error: call.error.clone(),
    };
    tx.record(&Actor::Reeve, Some(run), data).await?;
    decision.subject = Subject::ToolCall(call);
    tx.save(&decision).await?;
    tx.commit().await?;
    made.map(|_| decision)
        .map_err(|problem| problem.hint("the approval is used up, and the call is not made again"))
}

fn still_pending(decision: &Decision) -> Value {
    json!({ "status": "pending", "decision_id": decision.id, "message": "The call waits for approval. Do not repeat it; go on." })
}

//! The tools that add and move tasks, and the limits on using them without a person's approval.

use reeve_core::actor::Actor;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::session::Session;
use reeve_core::task::AGENTS_NOTE;
use reeve_core::task::{Action, Task, TaskStatus};
use reeve_core::text::count;
use serde_json::{Value, json};

use crate::control::{self, Control, MoveResult};
use crate::report::{NodeSummary, pulse};
use crate::site::background;
use crate::work::tasks::{self, NewTask};
use crate::work::{decisions, lookup, tree};
use crate::{Context, Result};

pub(crate) const ADD: &str = "reeve.task.add";
const UPDATE: &str = "reeve.task.update";

pub(crate) fn action_of(tool: &str) -> Option<Action> {
    tool.strip_prefix("reeve.task.")?.parse().ok()
}

/// Prefixes a note with its agent's name, so that the next run cannot mistake it for a person's.
pub(crate) fn signed(run: &Receipt, note: &str) -> String {
    format!("{AGENTS_NOTE} {}, not from a person: {note}", run.agent)
}

fn given(arguments: &Value, key: &str) -> Option<String> {
    arguments[key]
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .map(str::to_owned)
}

/// Makes a move that `run` has asked for, once it is approved.
pub(crate) async fn steer(
    cx: &Context,
    run: &Receipt,
    action: Action,
    prefix: &str,
    arguments: &Value,
) -> Result<MoveResult> {
    let node = lookup::task(cx, prefix).await?.id;
    let agent = (cx.actor == Actor::Reeve).then_some(run);
    // A task that an agent starts without a person is left for the session to run, so that the
    // session's cap applies.
    let starts = action == Action::Start && agent.is_none();
    let [note, to, capability] = ["note", "agent", "capability"].map(|key| given(arguments, key));
    let control = Control {
        note: note.map(|note| signed(run, &note)),
        agent: to,
        capability,
        starts,
        ..action.into()
    };
    let moved = control::act_for(cx, agent, &node, &control).await?;
    if starts {
        background::work_on_started(cx, &node, 1)?;
    }
    Ok(moved)
}

/// The task that `run` proposes, as a sibling of the run's own task.
pub(crate) async fn proposed(cx: &Context, run: &Receipt, new: NewTask) -> Result<Task> {
    let own = lookup::task(cx, run.task_id.as_str()).await?;
    let limit = cx.config.limits.delegation_depth;
    if own.depth >= limit {
        let message = format!(
            "work may be delegated {limit} deep, and this task is that deep; do it, or escalate"
        );
        return Err(Problem::new(Code::LimitReached, message));
    }
    let near = tree::around(&mut cx.read().await?, &own).await?;
    let has_cancelled_ancestor = near
        .lineage(&own)
        .skip(1)
        .any(|node| node.status == TaskStatus::Cancelled);
    let parent = if has_cancelled_ancestor {
        None
    } else {
        own.parent_id.as_ref().map(ToString::to_string)
    };
    let (task, _) = tasks::draft(
        cx,
        NewTask {
            parent,
            options: own.options.runner(),
            ..new
        },
    )
    .await?;
    let Task {
        target_branch,
        base_commit,
        folder,
        depth,
        ..
    } = own;
    Ok(Task {
        target_branch,
        base_commit,
        folder,
        proposed_by: Some(run.run_id.clone()),
        depth: depth + 1,
        ..task
    })
}

/// Refuses a call that could not be made, and expands the task id in `arguments`, so that the card
/// says exactly what the call will do. Returns the card's summary.
pub(crate) async fn validate_call(
    cx: &Context,
    run: &Receipt,
    tool: &str,
    arguments: &mut Value,
) -> Result<String> {
    let agent = given(arguments, "agent");
    let capability = given(arguments, "capability");
    let action = action_of(tool);
    if tool == ADD {
        let text = given(arguments, "text").unwrap_or_default();
        let task = proposed(
            cx,
            run,
            NewTask {
                text,
                agent,
                capability,
                ..NewTask::default()
            },
        )
        .await?;
        return Ok(format!("add a task for {}: {}", task.agent, task.title));
    } else if action.is_none() && tool != UPDATE {
        return Ok(format!("call {tool}"));
    }
    let node = lookup::task(
        cx,
        &given(arguments, "id").unwrap_or(run.task_id.to_string()),
    )
    .await?;
    arguments["id"] = json!(node.id);
    match action {
        Some(_) if node.id == run.task_id => {
            return Err(Problem::new(
                Code::WrongState,
                "that is your own task; finish it, or escalate",
            ));
        }
        Some(Action::Handoff) => {
            cx.catalog()
                .await?
                .scope(agent.as_deref(), capability.as_deref())?;
        }
        _ => {}
    }
    if let Some(action) = action {
        control::ensure_reachable(action, &node)?;
    }
    let verb = match action {
        None => "add a note to",
        Some(Action::Handoff) => "hand off",
        Some(action) => action.as_str(),
    };
    let cost = match action {
        Some(Action::Start) => {
            let NodeSummary {
                estimate_usd,
                tasks,
                done,
                ..
            } = pulse::pulse(cx, node.id.as_str()).await?.root;
            format!(
                " ({} at about {estimate_usd}, outside any session's cap if you approve)",
                count(tasks - done, "task")
            )
        }
        _ => String::new(),
    };
    Ok(format!(
        "{verb} {} {}{cost}: {}",
        node.kind, node.id, node.title
    ))
}

/// Whether a validated call needs a person's approval at every autonomy level.
pub(crate) async fn needs_person(
    cx: &Context,
    run: &Receipt,
    tool: &str,
    arguments: &Value,
) -> Result<bool> {
    let action = action_of(tool);
    if action.is_none() && tool != UPDATE {
        return Ok(false);
    }
    let node = lookup::task(cx, arguments["id"].as_str().unwrap_or_default()).await?;
    let assignees = if action == Some(Action::Handoff) {
        self::assignees(cx, arguments).await?
    } else {
        Vec::new()
    };
    let mut tx = cx.read().await?;
    let own: Task = tx.get(run.task_id.as_str()).await?;
    let scope = match (&run.session_id, action) {
        (Some(id), _) => tx.get::<Session>(id.as_str()).await?.terms.scope,
        (None, Some(Action::Start)) => return Ok(true),
        (None, Some(Action::Cancel)) => tree::around(&mut tx, &own)
            .await?
            .lineage(&own)
            .map(|above| above.id.clone())
            .collect(),
        (None, _) => Vec::new(),
    };
    let near = tree::around(&mut tx, &node).await?;
    if !scope.is_empty() && !near.lineage(&node).any(|above| scope.contains(&above.id)) {
        return Ok(true);
    }
    let Some(action) = action else {
        return Ok(false);
    };
    let levels = tx.levels().await?;
    for (_, task) in tree::subtree(&mut tx, node.clone()).await? {
        let has_card = decisions::pending(&mut tx, Some(&task.id))
            .await?
            .iter()
            .any(|one| one.subject.moves_task());
        let overrules_person = match task.status {
            // Retrying a failed task settles the blocker of its dependents, but overrules_person
            // nobody.
            TaskStatus::Failed if action != Action::Cancel => false,
            TaskStatus::Cancelled => true,
            TaskStatus::Paused if !task.paused_by_agent => action != Action::Pause,
            _ => has_card || (action == Action::Restart && task.artifact_id.is_some()),
        };
        let raises_autonomy = assignees.iter().any(|(agent, capability)| {
            levels.level(agent, capability) > levels.level(&task.agent, &task.capability)
        });
        let is_looping = task.agent_moves >= cx.config.limits.agent_moves;
        if control::reaches(action, &node, &task)
            && (overrules_person || raises_autonomy || is_looping)
        {
            return Ok(true);
        }
    }
    Ok(action == Action::Resolve)
}

/// Each agent and capability that a handoff could end with.
async fn assignees(cx: &Context, arguments: &Value) -> Result<Vec<(String, String)>> {
    let catalog = cx.catalog().await?;
    let scope = catalog.scope(
        given(arguments, "agent").as_deref(),
        given(arguments, "capability").as_deref(),
    )?;
    let all = catalog.agents.iter().flat_map(|agent| {
        agent
            .spec
            .capabilities
            .iter()
            .map(|one| (agent.name.clone(), one.name.clone()))
    });
    Ok(all
        .filter(|(agent, capability)| scope.includes(agent, capability))
        .collect())
}

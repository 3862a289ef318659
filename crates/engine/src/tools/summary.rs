//! Short forms of records, as tools return them to a model.

use reeve_core::page::Listed;
use reeve_core::receipt::Receipt;
use reeve_core::task::Task;
use serde_json::{Value, json};

use crate::control::MoveResult;
use crate::report::workload::Workload;

pub fn task(task: &Task) -> Value {
    let mut shown = json!({
        "id": task.id,
        "kind": task.kind,
        "title": task.title,
        "status": task.status,
        "agent": task.agent,
        "capability": task.capability,
        "parent_id": task.parent_id,
        "depends_on": task.depends_on,
        "cost_usd": task.cost_usd,
    });
    if let Some(issue) = &task.issue {
        shown["issue"] = json!({ "url": issue.url, "number": issue.number });
    }
    if let Some(pull) = &task.pull_request {
        shown["pull_request"] =
            json!({ "url": pull.url, "number": pull.number, "state": pull.state, "ci": pull.ci });
    }
    shown
}

pub fn listed_task(listed: &Listed<Task>) -> Value {
    let mut shown = task(listed);
    shown["held_back"] = json!(listed.held_back);
    shown["check_passed"] = json!(listed.check_passed);
    shown
}

/// The short form of a task, plus its description and notes.
pub fn whole_task(whole: &Task, held_back: &[String]) -> Value {
    let mut shown = task(whole);
    shown["held_back"] = json!(held_back);
    shown["description"] = json!(whole.description);
    shown["notes"] = json!(whole.notes);
    shown
}

pub fn moved(moved: &MoveResult) -> Value {
    let mut shown = task(&moved.task);
    shown["changed"] = json!(moved.changed);
    shown
}

pub fn workload(
    Workload {
        agent,
        tasks,
        counts,
    }: &Workload,
) -> Value {
    json!({ "agent": agent, "tasks": tasks.iter().map(listed_task).collect::<Vec<_>>(), "counts": counts })
}

/// A check's output is left out: it may quote files that the reader's profile hides.
pub fn run(run: &Receipt) -> Value {
    json!({
        "run_id": run.run_id,
        "task_id": run.task_id,
        "status": run.status,
        "agent": run.agent,
        "capability": run.capability,
        "model": run.model,
        "cost_usd": run.cost_usd,
        "unconfirmed_usd": run.unconfirmed_usd,
        "started_at": run.started_at,
        "ended_at": run.ended_at,
        "check_passed": run.check.as_ref().map(|check| check.passed),
        "denials": run.denials.len(),
        "error": run.error.as_ref().map(|error| &error.message),
    })
}

//! Tasks.

use console::style;
use reeve_core::id::TaskId;
use reeve_core::page::Page;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Task, TaskStatus};
use reeve_core::text::head;

use super::{Fields, ago, clean, next, receipt, status, time};

pub fn added(task: &Task) -> String {
    let heading = format!("Added task {} for {} {}", style(&task.id).bold(), task.agent, task.capability);
    format!("{heading}: {}\n{}", clean(&task.routing), ways_on(&task.id, task.status))
}

pub fn details(task: &Task, runs: &Page<Receipt>) -> String {
    let mut fields = Fields::default();
    fields.add("id", &task.id);
    fields.add("status", status(task.status.as_str()));
    fields.add("agent", format!("{} {}: {}", task.agent, task.capability, clean(&task.routing)));
    fields.add("added", time(task.created_at));
    fields.add("target", clean(task.target_branch.as_deref().unwrap_or_default()));
    if let Some(landed) = &task.landed {
        fields.add("landed", format!("{} on {}", landed.commit, clean(&landed.branch)));
    }
    if task.description.trim() != task.title {
        fields.add("text", clean(&head(task.description.trim(), 4 << 10)));
    }
    task.notes.iter().for_each(|note| fields.add("note", clean(note)));
    if let Some(problem) = runs.items.first().and_then(|run| run.error.as_ref()) {
        fields.add("last error", style(clean(&problem.message)).red());
    }
    let runs = if runs.items.is_empty() { String::new() } else { format!("\n{}", receipt::list(runs)) };
    format!("{}\n{fields}{runs}{}", style(clean(&task.title)).bold(), ways_on(&task.id, task.status))
}

pub fn ways_on(id: &TaskId, status: TaskStatus) -> String {
    let logs = (format!("task logs {id}"), "see what the agent did");
    next(&match status {
        TaskStatus::Queued => vec![(format!("task start {id}"), "run it")],
        TaskStatus::Running => vec![logs],
        TaskStatus::Review => vec![(format!("decision show {id}"), "review it")],
        TaskStatus::Blocked | TaskStatus::Paused | TaskStatus::Failed => {
            vec![(format!("task resume {id}"), "go on from the work so far"), logs]
        }
        TaskStatus::Done | TaskStatus::Cancelled => Vec::new(),
    })
}

pub fn list(page: &Page<Task>) -> String {
    super::page(
        page,
        "No tasks. Make one with `reeve run \"TEXT\"`.",
        ["ID", "STATUS", "AGENT", "ADDED", "TITLE"],
        |task| {
            [task.id.to_string(), task.status.to_string(), task.agent.clone(), ago(task.created_at), clean(&task.title)]
        },
    )
}

//! Tasks.

use console::style;
use reeve_core::id::TaskId;
use reeve_core::money::Usd;
use reeve_core::page::{Listed, Page};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, Kind, Landed, Priority, Task, TaskStatus};
use reeve_core::text::{count, head, headline};
use reeve_engine::control::MoveResult;
use reeve_engine::report::thread::Remark;
use reeve_ops::tasks::TaskDetails;

use super::{Fields, ago, card, clean, next, plan, receipt, status, time};
use crate::present::links::{self, Link};
use crate::present::moves::{self, Offer};

use crate::present::words::why_this_agent;

fn next_steps(details: &TaskDetails) -> String {
    let Task { id, status, .. } = &details.task;
    match &details.waits_for {
        _ if status.is_over() => String::new(),
        _ if !details.task.is_runnable() => {
            let mut commands = vec![(format!("task add \"TEXT\" --parent {id}"), "add to it")];
            commands.extend(plan::commands_to_run(id));
            next(&commands)
        }
        Some(waits) => format!("\nIt {waits}.\n"),
        None if details.task.started && *status == TaskStatus::Queued => {
            let commands = [
                ("worker list".to_owned(), "see who will take it"),
                (format!("task start {id}"), "run it here"),
            ];
            next(&commands)
        }
        None => next_commands(id, *status),
    }
}

fn who(task: &Task) -> String {
    format!(
        "{} {}: {}",
        task.agent,
        task.capability,
        why_this_agent(task)
    )
}

/// What a move did.
pub fn moved(MoveResult { task, changed }: &MoveResult, action: Action) -> String {
    let Task {
        id, kind, status, ..
    } = task;
    let show = next(&[(format!("plan show {id}"), "see where it stands")]);
    match status {
        _ if !task.is_runnable() => {
            format!(
                "The {action} reached {} of {kind} {id}.\n{show}",
                count(changed.len(), "task")
            )
        }
        _ if task.started => format!("Task {id} runs as soon as it is ready.\n{show}"),
        TaskStatus::Queued => {
            format!(
                "Task {id} is queued for {} {}.\n{}",
                task.agent,
                task.capability,
                next_commands(id, *status)
            )
        }
        _ => format!("Task {id} is {status}.\n{}", next_commands(id, *status)),
    }
}

pub fn options_set(MoveResult { task, changed }: &MoveResult) -> String {
    let id = &task.id;
    if task.is_runnable() {
        return format!(
            "The next run of task {id} has these options.\n{}",
            next_commands(id, task.status)
        );
    }
    format!(
        "{} of {} {id} have these options now.",
        count(changed.len(), "task"),
        task.kind
    )
}

pub fn told(task: &Task) -> String {
    let id = &task.id;
    if task.status == TaskStatus::Running {
        let watch = next(&[(format!("task logs {id} --follow"), "watch it")]);
        return format!("The message is on its way to the agent of task {id}.\n{watch}");
    }
    format!(
        "The agent of task {id} gets the message with its next run.\n{}",
        next_commands(id, task.status)
    )
}

pub fn reverted(task: &Task) -> String {
    let by = task
        .reverted
        .as_ref()
        .map(commit_on_branch)
        .unwrap_or_default();
    format!(
        "{} task {} with {by}.",
        style("Reverted").green().bold(),
        task.id
    )
}

fn commit_on_branch(Landed { commit, branch }: &Landed) -> String {
    format!("{commit} on {}", clean(branch))
}

pub fn added(details: &TaskDetails) -> String {
    let task = &details.task;
    let who = if task.kind == Kind::Task {
        format!(" for {}", who(task))
    } else {
        String::new()
    };
    let cost = details.estimate.map(|one| {
        format!(
            "A run is estimated at {}.\n",
            receipt::estimate(one.estimate_usd, one.estimate_basis)
        )
    });
    format!(
        "Added {} {}{who}\n{}{}",
        task.kind,
        style(&task.id).bold(),
        cost.unwrap_or_default(),
        next_steps(details)
    )
}

pub fn details(
    details: &TaskDetails,
    below: &[(usize, Task)],
    runs: &Page<Receipt>,
    thread: &[Remark],
) -> String {
    let task = &details.task;
    let mut fields = Fields::default();
    fields.add(task.kind.as_str(), &task.id);
    fields.add("status", status(task.status.as_str()));
    for reason in &details.held_back {
        fields.add("held back", style(clean(reason)).yellow());
    }
    fields.add("agent", who(task));
    if task.priority != Priority::Normal {
        fields.add("priority", task.priority);
    }
    if let Some(level) = &task.options.autonomy {
        fields.add("autonomy", level);
    }
    if let Some(run) = &task.proposed_by {
        fields.add("proposed by", format!("run {run}"));
    }
    if let Some(parent) = &task.parent_id {
        fields.add("part of", parent);
    }
    for dependency in &task.depends_on {
        fields.add("after", dependency);
    }
    if let Some(one) = &details.estimate {
        let estimate = receipt::estimate(one.estimate_usd, one.estimate_basis);
        fields.add("estimate", estimate);
    }
    for one in &task.attachments {
        fields.add("attached", clean(&one.name));
    }
    fields.add("added", time(task.created_at));
    fields.add(
        "target",
        clean(task.target_branch.as_deref().unwrap_or_default()),
    );
    add_links(task, &mut fields);
    if let Some(landed) = &task.landed {
        fields.add("landed", commit_on_branch(landed));
    }
    if let Some(reverted) = &task.reverted {
        fields.add("reverted", commit_on_branch(reverted));
    }
    if let Some(unlanded) = &task.unlanded {
        fields.add("conflict", style(clean(&unlanded.reason)).yellow());
    }
    if task.run_id.is_some() {
        fields.add("cost", task.cost_usd);
    }
    if task.description.trim() != task.title {
        fields.add("text", clean(&head(task.description.trim(), 4 << 10)));
    }
    card::add_thread(thread, &mut fields);
    if let Some(problem) = runs.items.first().and_then(|run| run.error.as_ref()) {
        fields.add("last error", style(clean(&problem.message)).red());
    }
    let runs = if runs.items.is_empty() {
        String::new()
    } else {
        format!("\n{}", receipt::list(runs))
    };
    let part = |(depth, part): &(usize, Task)| {
        format!(
            "{}{} {} {}: {}\n",
            "  ".repeat(*depth),
            part.kind,
            part.id,
            status(part.status.as_str()),
            clean(&part.title)
        )
    };
    let parts: String = below.iter().map(part).collect();
    let gap = if parts.is_empty() { "" } else { "\n" };
    format!(
        "{}\n{fields}{gap}{parts}{runs}{}",
        style(clean(&task.title)).bold(),
        next_steps(details)
    )
}

pub fn add_links(task: &Task, fields: &mut Fields) {
    for link in links::of(task) {
        fields.add(link.noun, clean(&link.in_words()));
    }
}

/// The lines under a table: one for each row that has an issue or a pull request. `rows` are (id, links).
pub fn linked<'a>(rows: impl Iterator<Item = (&'a str, Vec<Link<'a>>)>) -> String {
    let line = |(id, links): (&str, Vec<Link<'_>>)| {
        let links: Vec<String> = links
            .iter()
            .map(|link| format!("{} {}", link.noun, link.in_words()))
            .collect();
        (!links.is_empty()).then(|| format!("{}: {}\n", style(id).dim(), clean(&links.join(", "))))
    };
    rows.filter_map(line).collect()
}

pub fn next_commands(id: &TaskId, status: TaskStatus) -> String {
    let mut commands = Vec::new();
    if let Some(action) = moves::next_for(status) {
        commands.push((format!("task {action} {id}"), Offer::from(action).effect));
    }
    match status {
        TaskStatus::Review => commands.push((format!("decision show {id}"), "review it")),
        TaskStatus::Running | TaskStatus::Blocked | TaskStatus::Paused | TaskStatus::Failed => {
            commands.push((format!("task logs {id}"), "see what the agent did"));
        }
        TaskStatus::Submitted => commands.push((
            "forge sync".to_owned(),
            "see what has become of its pull request",
        )),
        TaskStatus::Queued | TaskStatus::Done | TaskStatus::Cancelled => {}
    }
    next(&commands)
}

pub fn list(page: &Page<Listed<Task>>, is_filtered: bool) -> String {
    let if_empty = if is_filtered {
        "No task matches."
    } else {
        "No tasks. Make one with `reeve run \"TEXT\"`."
    };
    let table = super::page(
        page,
        if_empty,
        ["ID", "STATUS", "AGENT", "COST", "ADDED", "TITLE"],
        |task| {
            let who = if task.kind == Kind::Task {
                task.agent.clone()
            } else {
                format!("({})", task.kind)
            };
            [
                task.id.to_string(),
                if task.check_passed == Some(false) {
                    format!("{} (check failed)", task.status)
                } else {
                    task.status.to_string()
                },
                who,
                cost_cell(task.cost_usd),
                ago(task.created_at),
                clean(&task.title),
            ]
        },
    );
    table
        + &held_back(
            page.items
                .iter()
                .map(|task| (task.id.as_str(), &task.held_back)),
        )
        + &linked(page.items.iter().map(|task| {
            (
                task.id.as_str(),
                links::to(task.issue.as_ref(), task.pull_request.as_deref()),
            )
        }))
}

/// A waiting result's check in a table.
pub fn check_cell(has_passed: Option<bool>) -> String {
    has_passed
        .map_or(
            "",
            |has_passed| if has_passed { "passed" } else { "FAILED" },
        )
        .to_owned()
}

/// A cost in a table, where it is left out until something is spent.
pub fn cost_cell(cost: Usd) -> String {
    if cost > Usd::ZERO {
        cost.to_string()
    } else {
        String::new()
    }
}

/// The lines under a table: one for each row whose result was held back. `rows` are (id, reasons).
pub fn held_back<'a>(rows: impl Iterator<Item = (&'a str, &'a Vec<String>)>) -> String {
    let mut text = String::new();
    for (id, reasons) in rows.filter(|(_, reasons)| !reasons.is_empty()) {
        text += &format!(
            "{} {id}: {}\n",
            style("held back").yellow(),
            clean(&headline(&reasons.join("; "), 300))
        );
    }
    text
}

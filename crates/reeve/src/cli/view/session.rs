//! Autonomous sessions.

use console::style;
use reeve_core::id::TaskId;
use reeve_core::page::Page;
use reeve_core::receipt::Receipt;
use reeve_core::session::{Session, SessionStatus, SkippedTask};
use reeve_core::task::{Task, TaskStatus};
use reeve_core::text::{count, headline};

use super::{ago, clean, next, receipt, status, table};

use crate::present::words::elapsed;

/// How many tasks are listed under one heading. The JSON has more.
const MAX_LISTED: usize = 20;

pub fn detached(session: &Session) -> String {
    let Session { id, terms, .. } = session;
    let heading = format!(
        "Session {} runs in the background, with a {} cap of {}.",
        style(id).bold(),
        terms.cap,
        terms.max_cost_usd
    );
    format!("{heading}\n{}{}", resumed(session), next_commands(session))
}

pub fn summary(session: &Session, runs: &[(Receipt, Task)], landing_order: &[TaskId]) -> String {
    let terms = &session.terms;
    let reason = session
        .reason
        .as_ref()
        .map(|reason| format!(" ({})", clean(reason)))
        .unwrap_or_default();
    let mut text = format!(
        "Session {}: {}{reason}\n",
        style(&session.id).bold(),
        status(session.status.as_str())
    );

    let spent = style(session.cost()).bold();
    let took = elapsed(session.started_at, session.ended_at);
    text += &format!(
        "Spent {spent} of a {} {} cap, in {} and {took}.\n",
        terms.max_cost_usd,
        terms.cap,
        count(session.run_count, "run")
    );
    text += &resumed(session);
    if runs.len() < session.run_count {
        text += &format!(
            "\nThese are the latest {}; `reeve receipt list` has them all.\n",
            runs.len()
        );
    }
    if !runs.is_empty() {
        let row = |(run, task): &(Receipt, Task)| {
            let check = run
                .check
                .as_ref()
                .map_or("-", |check| if check.passed { "passed" } else { "failed" });
            [
                task.id.to_string(),
                receipt::outcome(run).to_owned(),
                check.to_owned(),
                receipt::amount(run),
                clean(&task.title),
            ]
        };
        text += &format!(
            "\n{}",
            table(
                ["TASK", "RUN", "CHECK", "COST", "TITLE"],
                runs.iter().map(row)
            )
        );
    }
    let (for_you, rest): (Vec<_>, Vec<_>) =
        session.waiting.iter().partition(|task| task.needs_person());
    text += &held_back(session, runs);
    text += &section(
        "Skipped",
        &Vec::from_iter(&session.skipped),
        session.skipped_count,
    );
    text += &section("Waiting for you", &for_you, session.needs_person_count);
    text += &section(
        "Not started",
        &rest,
        session.waiting_count - session.needs_person_count,
    );
    text + &next_commands(session) + &approval_in_order(landing_order)
}

fn approval_in_order(tasks: &[TaskId]) -> String {
    if tasks.is_empty() {
        return String::new();
    }
    let ids: Vec<&str> = tasks.iter().map(TaskId::as_str).collect();
    let command = style(format!("reeve decision approve {}", ids.join(" "))).cyan();
    format!("\nOnce you have reviewed them, this approves the results in order:\n  {command}\n")
}

/// The results that were held back for review despite their autonomy level. Those already in
/// `session.waiting`, which is filled when the session ends, are left out.
fn held_back(session: &Session, runs: &[(Receipt, Task)]) -> String {
    let is_in_waiting = |task: &Task| {
        session
            .waiting
            .iter()
            .any(|waiting| waiting.task_id == task.id)
    };
    let held: Vec<SkippedTask> = runs
        .iter()
        .filter(|(run, task)| {
            !run.held_back.is_empty() && !task.status.is_over() && !is_in_waiting(task)
        })
        .map(|(run, task)| SkippedTask::new(task, &run.held_back.join("; ")))
        .collect();
    section("Held back", &Vec::from_iter(&held), held.len())
}

fn resumed(session: &Session) -> String {
    section(
        "Taken up again",
        &Vec::from_iter(&session.resumed),
        session.resumed_count,
    )
}

/// A section that lists `tasks`, which may be only some of the `total`.
fn section(heading: &str, tasks: &[&SkippedTask], total: usize) -> String {
    if total == 0 {
        return String::new();
    }
    let line = |task: &&SkippedTask| {
        format!(
            "  {} {}: {}\n",
            task.task_id,
            clean(&headline(&task.title, 40)),
            clean(&headline(&task.reason, 300))
        )
    };
    let mut lines: String = tasks.iter().take(MAX_LISTED).map(line).collect();
    let shown = tasks.len().min(MAX_LISTED);
    if shown == 0 {
        lines += &format!("  {}\n", count(total, "task"));
    } else if total > shown {
        lines += &format!("  and {} more\n", total - shown);
    }
    format!("\n{}\n{lines}", style(heading).bold())
}

fn next_commands(session: &Session) -> String {
    let id = &session.id;
    let breaches = session
        .breaches
        .iter()
        .map(|breach| (format!("decision show {breach}"), "see the budget breach"));
    let mut commands: Vec<(String, &str)> = breaches.collect();
    if session.status == SessionStatus::Running {
        commands.extend([
            (format!("session show {id}"), "see how it is going"),
            (format!("session stop {id}"), "end it"),
        ]);
    } else if session.waiting.iter().any(|task| {
        task.needs_person() && !matches!(task.status, TaskStatus::Paused | TaskStatus::Failed)
    }) {
        commands.push(("decision list".to_owned(), "review what waits for you"));
    }
    if session.status != SessionStatus::Running && !session.receipts.is_empty() {
        commands.push(("brief".to_owned(), "read where things stand"));
    }
    next(&commands)
}

pub fn list(page: &Page<Session>) -> String {
    super::page(
        page,
        "No sessions yet.",
        ["ID", "STATUS", "RUNS", "SPENT", "CAP", "STARTED"],
        |one| {
            [
                one.id.to_string(),
                one.status.to_string(),
                one.run_count.to_string(),
                one.cost().to_string(),
                one.terms.max_cost_usd.to_string(),
                ago(one.started_at),
            ]
        },
    )
}

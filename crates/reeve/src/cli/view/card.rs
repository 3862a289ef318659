//! A decision's card: what reeve itself observed, beside what the agent said.

use console::style;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::autonomy::Promotion;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::TaskId;
use reeve_core::patch;
use reeve_core::task::Action;
use reeve_core::task::TaskStatus;
use reeve_core::text::{count, head, headline, some_of};
use reeve_engine::report::review::Review;
use reeve_engine::report::stalled::{Stalled, StalledWork};
use reeve_engine::report::thread::Remark;
use reeve_engine::review::decide::Decided;
use reeve_engine::work::lookup::Card;
use reeve_ops::decisions::{Inbox, VerdictKind};

use super::task::{add_links, check_cell, cost_cell, held_back, linked};
use super::toned;
use super::{Fields, ago, clean, content, next, plan, receipt, status};
use crate::present::card::{CardModel, Fact, Step, has_not_landed, shown};
use crate::present::links;
use crate::present::verdict::Mark;
use crate::present::words::in_local_time;

/// How much of an artifact is shown at the end of a run.
const BRIEF_LINES: usize = 200;
const BRIEF_REQUEST_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Brief,
    Whole,
}

/// An artifact, with a blank line after it.
pub fn excerpt(artifact: &Artifact, content: &[u8], length: Length) -> String {
    excerpt_as(artifact.kind, artifact, content, length)
}

fn excerpt_as(kind: ArtifactKind, artifact: &Artifact, content: &[u8], length: Length) -> String {
    let mut lines = content::render(kind, content);
    if length == Length::Brief && lines.len() > BRIEF_LINES {
        let rest = count(lines.split_off(BRIEF_LINES).len(), "more line");
        lines.push(
            style(format!("… {rest}: `reeve artifact show {}`", artifact.id))
                .yellow()
                .to_string(),
        );
    }
    if lines.is_empty() {
        String::new()
    } else {
        lines.join("\n") + "\n\n"
    }
}

/// The artifact comes first, so that the facts stay on the screen, next to the question.
pub fn render(review: &Review, length: Length) -> String {
    let card = &review.card;
    let Card {
        decision,
        task,
        artifact,
        ..
    } = card;
    let model = CardModel::of(review);
    let difference = review
        .revision
        .as_ref()
        .and_then(|revision| revision.patch.as_ref());
    let mut text = match (artifact, difference) {
        (Some(artifact), Some(patch)) => {
            excerpt_as(ArtifactKind::Diff, artifact, patch.as_bytes(), length)
        }
        (Some(artifact), None) => excerpt(artifact, &card.content, length),
        (None, _) => String::new(),
    };
    if let Some(proposal) = decision.plan() {
        text += &plan::proposal(proposal);
        text += "\n";
    }
    let title = style(clean(model.own_title.as_ref().unwrap_or(&task.title))).bold();
    text += &format!(
        "{title} ({} {}, {})\n",
        decision.kind(),
        decision.id,
        status(decision.status.as_str())
    );

    let mut fields = Fields::default();
    let mark = |mark: &Mark| format!("{}: {}", mark.label, toned(&mark.text, mark.tone));
    fields.add(
        "verdict",
        model.marks.iter().map(mark).collect::<Vec<_>>().join("; "),
    );
    if has_not_landed(card) {
        fields.add(
            "landing",
            style("it was approved, and could not land").red(),
        );
    }
    for risk in review.risks.iter().filter(|_| !model.marks.is_empty()) {
        fields.add("risk", style(clean(risk)).yellow());
    }
    if let Some(label) = model.heading.summary_label {
        fields.add(
            label,
            toned(clean(&in_local_time(&decision.summary)), model.heading.tone),
        );
    }
    if model.own_title.is_none() && task.description.trim() != task.title {
        let max_bytes = if length == Length::Brief {
            BRIEF_REQUEST_BYTES
        } else {
            usize::MAX
        };
        fields.add("request", clean(&head(task.description.trim(), max_bytes)));
    }
    add_thread(&review.thread, &mut fields);
    if let Some(revision) = &review.revision {
        fields.add("shown", shown(revision));
    }
    for (label, fact) in &model.facts {
        match fact {
            Fact::Text(text) | Fact::Code(text) => fields.add(label, clean(text)),
            Fact::Warning(text) => fields.add(label, style(clean(text)).yellow()),
            Fact::Tasks(tasks, total) => {
                let mut lines: Vec<String> = tasks
                    .iter()
                    .map(|task| format!("{} {}", task.id, clean(&task.title)))
                    .collect();
                lines.extend(
                    (*total > tasks.len()).then(|| format!("and {} more", total - tasks.len())),
                );
                fields.add(label, lines.join("\n"));
            }
        }
    }
    if model.own_title.is_none() {
        fields.add(task.kind.as_str(), &task.id);
        add_links(task, &mut fields);
    }
    if let Some(run) = model.run {
        fields.add("agent", receipt::who(run));
        if let Some(artifact) = artifact
            && artifact.kind == ArtifactKind::Diff
        {
            fields.add(
                "reason",
                clean(artifact.reason.as_deref().unwrap_or_default().trim()),
            );
            fields.add(
                "size",
                patch::size(&patch::parse(&String::from_utf8_lossy(&card.content))),
            );
        }
        if let Some(error) = model.error {
            fields.add("error", style(clean(&error.message)).red());
        }
        receipt::observations(run, &mut fields);
    }
    if !decision.subject.moves_task() {
        fields.add("note", clean(decision.note.as_deref().unwrap_or_default()));
    }
    format!("{text}{fields}")
}

pub fn add_thread(thread: &[Remark], fields: &mut Fields) {
    let line = |Remark { by, act, text, .. }: &Remark| match text {
        Some(text) => clean(&format!("{by} {act}: {}", text.trim())),
        None => clean(&format!("{by} {act}")),
    };
    fields.add(
        "thread",
        thread.iter().map(line).collect::<Vec<_>>().join("\n"),
    );
}

/// The commands that decide a pending card.
pub fn next_commands(review: &Review) -> String {
    let Decision { id, task_id, .. } = &review.card.decision;
    let command = |step| match step {
        Step::Decide(VerdictKind::Revise) => format!("decision revise {id} \"NOTE\""),
        Step::Decide(verdict) => format!("decision {} {id}", verdict.as_str()),
        Step::Answer => format!("decision answer {id} \"ANSWER\""),
        Step::Move(Action::Handoff) => format!("task handoff {task_id} --agent AGENT"),
        Step::Move(action) => format!("task {action} {task_id}"),
        Step::ShowBudget => "budget show".to_owned(),
        Step::CheckOut => format!("task checkout {task_id}"),
        Step::ShowWhole => format!("artifact show {task_id}"),
        Step::SetOptions => format!("task set {task_id} --max-cost-usd X"),
    };
    let choices = CardModel::of(review).choices;
    next(
        &choices
            .iter()
            .map(|choice| (command(choice.step), choice.effect))
            .collect::<Vec<_>>(),
    )
}

/// What a verdict did.
pub fn outcome(decided: &Decided) -> String {
    let Decided { decision, task, .. } = decided;
    let is_dropped = matches!(
        decision.status,
        DecisionStatus::Revised | DecisionStatus::Rejected
    );
    let above: Vec<&str> = task.built_on_by.iter().map(TaskId::as_str).collect();
    if is_dropped && decision.subject.is_result() && !above.is_empty() {
        return format!(
            "What was built on this result is withdrawn: {}.\n{}",
            some_of(&above),
            effect(decided)
        );
    }
    effect(decided)
}

fn effect(Decided { decision, task, .. }: &Decided) -> String {
    let id = &task.id;
    let is_approved = decision.status == DecisionStatus::Approved;
    if let Some(Promotion {
        scope, from, to, ..
    }) = decision.promotion()
    {
        return format!(
            "{} is at {}.",
            scope.name().unwrap_or_default(),
            if is_approved { to } else { from }
        );
    }
    if is_approved && let Some(added) = decision.plan() {
        let next_steps = next(&plan::commands_to_run(id));
        return format!(
            "{} {} of plan {id}.\n{next_steps}",
            style("Queued").green().bold(),
            count(added.runs(), "task")
        );
    }
    match (&task.landed, task.status) {
        _ if decision.kind() == DecisionKind::ToolApproval => {
            match decision.call().and_then(|call| call.result.as_ref()) {
                Some(result) => format!(
                    "The call was made: {}",
                    clean(&headline(&result.to_string(), 300))
                ),
                None => "The call is dropped.".to_owned(),
            }
        }
        _ if decision.kind() == DecisionKind::BudgetBreach => {
            format!("The breach {} is acknowledged.", decision.id)
        }
        _ if decision.kind() == DecisionKind::ForgeComment => {
            let fate = if is_approved {
                "goes to the forge"
            } else {
                "stays here"
            };
            format!(
                "The question {fate}.\n{}",
                next(&[(
                    format!("decision answer {id} \"ANSWER\""),
                    "answer it yourself"
                )])
            )
        }
        (_, TaskStatus::Submitted) => {
            let url = clean(task.pull_request.as_ref().map_or("", |pull| &pull.url));
            let next_steps = super::task::next_commands(id, task.status);
            if is_approved {
                format!(
                    "{} {url}: {}\n{next_steps}",
                    style("Submitted").green().bold(),
                    clean(&task.title)
                )
            } else {
                format!("Nothing was pushed, and {url} stays open.\n{next_steps}")
            }
        }
        (_, TaskStatus::Cancelled) if !decision.dependents().is_empty() => {
            format!(
                "Task {id} is cancelled, with the {} that waited for it.",
                count(decision.dependents().len(), "task")
            )
        }
        (Some(landed), _) => {
            let commit = landed.commit.get(..10).unwrap_or(&landed.commit);
            let branch = clean(&landed.branch);
            let title = clean(&task.title);
            let is_new_branch = task.target_branch.as_ref() != Some(&landed.branch);
            let merge = if is_new_branch {
                format!("That is a new branch. Take it in with `git merge {branch}`.")
            } else {
                String::new()
            };
            format!(
                "{} {commit} on {branch}, for \"{title}\"\n{merge}",
                style("Landed").green().bold()
            )
        }
        (None, TaskStatus::Done) => {
            let mut commands = vec![(format!("artifact save {id}"), "write it to a file")];
            if task.capability == "plan_decomposition" {
                commands.push((format!("plan import {id}"), "queue its tasks"));
            }
            format!(
                "{} task {id}.\n{}",
                style("Accepted").green().bold(),
                next(&commands)
            )
        }
        (None, TaskStatus::Queued) => {
            format!(
                "Task {id} is queued again.\n{}",
                next(&[(format!("task start {id}"), "run it")])
            )
        }
        (None, TaskStatus::Paused) => {
            let commands = [(
                format!("task resume {id} --autonomy supervised"),
                "have the change made",
            )];
            format!(
                "Nothing has landed, and task {id} is paused.\n{}",
                next(&commands)
            )
        }
        (None, status) => format!("Task {id} is {status}."),
    }
}

pub fn list(Inbox { cards, stalled }: &Inbox) -> String {
    let if_empty = if stalled.stalled_count == 0 {
        "Nothing waits for you."
    } else {
        "No card waits for you."
    };
    let table = super::page(
        cards,
        if_empty,
        [
            "ID", "KIND", "STATUS", "CHECK", "TASK", "COST", "RAISED", "SUMMARY",
        ],
        |one| {
            let title = one.task_title.as_deref().unwrap_or_default();
            let summary = headline(&one.summary, 72);
            [
                one.id.to_string(),
                one.kind().to_string(),
                one.status.to_string(),
                check_cell(one.check_passed),
                one.task_id.to_string(),
                cost_cell(one.task_cost_usd.unwrap_or_default()),
                ago(one.created_at),
                clean(&if one.summary.contains(title) {
                    summary
                } else {
                    format!("{}: {summary}", headline(title, 40))
                }),
            ]
        },
    );
    table
        + &held_back(
            cards
                .items
                .iter()
                .map(|one| (one.id.as_str(), &one.held_back)),
        )
        + &linked(cards.items.iter().map(|one| {
            (
                one.id.as_str(),
                links::to(one.task_issue.as_ref(), one.task_pull_request.as_deref()),
            )
        }))
        + &stalled_work(stalled)
}

fn stalled_work(
    StalledWork {
        stalled,
        stalled_count,
    }: &StalledWork,
) -> String {
    let entry = |one: &Stalled| {
        let command = style(format!("reeve task {} {}", one.action, one.task_id)).cyan();
        format!(
            "  {} ({}): {}\n    {command}\n",
            clean(&one.title),
            status(one.state),
            clean(&one.reason)
        )
    };
    let entries: String = stalled.iter().map(entry).collect();
    match stalled_count - stalled.len() {
        _ if stalled.is_empty() => String::new(),
        0 => format!("\nStalled:\n{entries}"),
        more => format!("\nStalled:\n{entries}  and {more} more\n"),
    }
}

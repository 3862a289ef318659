//! A decision's card: what reeve itself observed, beside what the agent said.

use console::style;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::autonomy::Promotion;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::TaskId;
use reeve_core::page::Listed;
use reeve_core::page::Page;
use reeve_core::task::Action;
use reeve_core::task::TaskStatus;
use reeve_core::text::{count, headline, some_of};
use reeve_engine::review::decide::Decided;
use reeve_engine::work::lookup::Card;
use reeve_ops::decisions::VerdictKind;

use super::task::{cost_cell, held_back};
use super::toned;
use super::{Fields, ago, clean, content, next, plan, receipt, status};
use crate::present::card::{CardModel, Fact, Step};

/// How much of an artifact is shown at the end of a run.
const BRIEF_LINES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Brief,
    Whole,
}

/// An artifact, with a blank line after it.
pub fn excerpt(artifact: &Artifact, content: &[u8], length: Length) -> String {
    let mut lines = content::render(artifact.kind, content);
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
pub fn render(card: &Card, length: Length) -> String {
    let Card {
        decision,
        task,
        artifact,
        ..
    } = card;
    let model = CardModel::of(card);
    let mut text = match (artifact, model.since_approval) {
        (Some(artifact), Some(difference)) => excerpt(artifact, difference.as_bytes(), length),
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
    if let Some(label) = model.heading.summary_label {
        fields.add(label, toned(clean(&decision.summary), model.heading.tone));
    }
    for (label, fact) in &model.facts {
        match fact {
            Fact::Text(text) | Fact::Code(text) => fields.add(label, clean(text)),
            Fact::Warning(text) => fields.add(label, style(clean(text)).yellow()),
            Fact::Tasks(ids) => fields.add(
                label,
                some_of(&ids.iter().map(TaskId::as_str).collect::<Vec<_>>()),
            ),
        }
    }
    if model.own_title.is_none() {
        fields.add(task.kind.as_str(), &task.id);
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
            if run.check.is_none() {
                fields.add("check", "none was run");
            }
        }
        if let Some(error) = model.error {
            fields.add("error", style(clean(&error.message)).red());
        }
        receipt::observations(run, &mut fields);
    }
    fields.add("note", clean(decision.note.as_deref().unwrap_or_default()));
    format!("{text}{fields}")
}

/// The commands that decide a pending card.
pub fn next_commands(card: &Card) -> String {
    let Decision { id, task_id, .. } = &card.decision;
    let command = |step| match step {
        Step::Decide(VerdictKind::Revise) => format!("decision revise {id} \"NOTE\""),
        Step::Decide(verdict) => format!("decision {} {id}", verdict.as_str()),
        Step::Answer => format!("decision answer {id} \"ANSWER\""),
        Step::Move(Action::Handoff) => format!("task handoff {task_id} --agent AGENT"),
        Step::Move(action) => format!("task {action} {task_id}"),
        Step::ShowBudget => "budget show".to_owned(),
        Step::CheckOut => format!("task checkout {task_id}"),
        Step::ShowWholeDiff => format!("task diff {task_id}"),
    };
    let choices = CardModel::of(card).choices;
    next(
        &choices
            .iter()
            .map(|choice| (command(choice.step), choice.effect))
            .collect::<Vec<_>>(),
    )
}

/// What a verdict did.
pub fn outcome(Decided { decision, task, .. }: &Decided) -> String {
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
                "{} {commit} on {branch}: {title}\n{merge}",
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

pub fn list(page: &Page<Listed<Decision>>) -> String {
    let table = super::page(
        page,
        "Nothing waits for you.",
        ["ID", "KIND", "STATUS", "TASK", "COST", "RAISED", "SUMMARY"],
        |one| {
            [
                one.id.to_string(),
                one.kind().to_string(),
                one.status.to_string(),
                one.task_id.to_string(),
                cost_cell(one.task_cost_usd.unwrap_or_default()),
                ago(one.created_at),
                clean(&headline(&one.summary, 72)),
            ]
        },
    );
    table
        + &held_back(
            page.items
                .iter()
                .map(|one| (one.id.as_str(), &one.held_back)),
        )
}

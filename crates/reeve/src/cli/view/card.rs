//! A decision's card: what reeve itself observed, beside what the agent said.

use console::style;
use reeve_core::artifact::ArtifactKind;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::page::Page;
use reeve_core::task::TaskStatus;
use reeve_core::text::{count, headline};
use reeve_engine::{Card, Decided};

use super::{Fields, ago, clean, content, next, receipt, status};

/// How much of an artifact is shown at the end of a run.
const BRIEF_LINES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Brief,
    Whole,
}

/// The artifact comes first, so that the facts stay on the screen, next to the question.
pub fn render(card: &Card, length: Length) -> String {
    let Card { decision, task, receipt: run, artifact, .. } = card;
    let mut lines = artifact.as_ref().map(|made| content::render(made.kind, &card.content)).unwrap_or_default();
    if length == Length::Brief && lines.len() > BRIEF_LINES {
        let rest = count(lines.split_off(BRIEF_LINES).len(), "more line");
        lines.push(style(format!("… {rest}: `reeve decision show {}`", decision.id)).yellow().to_string());
    }
    if !lines.is_empty() {
        lines.push(String::new());
    }
    let state = status(decision.status.as_str());
    lines.push(format!("{} ({} {}, {state})", style(clean(&task.title)).bold(), decision.kind, decision.id));

    let mut fields = Fields::default();
    if let Some(call) = &decision.call {
        fields.add("tool", clean(&call.tool));
        fields.add("arguments", clean(&format!("{:#}", call.arguments)));
        call.result.iter().for_each(|result| fields.add("result", clean(&format!("{result:#}"))));
        call.error.iter().for_each(|error| fields.add("error", clean(&error.message)));
    } else if decision.kind != DecisionKind::Approval {
        fields.add("cause", style(clean(&decision.summary)).red());
    }
    fields.add("task", &task.id);
    fields.add("agent", receipt::who(run));
    if let Some(made) = artifact.as_ref().filter(|made| made.kind == ArtifactKind::Diff) {
        fields.add("reason", clean(made.reason.as_deref().unwrap_or_default().trim()));
        if run.check.is_none() {
            fields.add("check", "none was run");
        }
    }
    receipt::observations(run, &mut fields);
    fields.add("note", clean(decision.note.as_deref().unwrap_or_default()));
    format!("{}\n{fields}", lines.join("\n"))
}

/// The commands that decide a pending card.
pub fn ways_on(card: &Card) -> String {
    let Card { decision: Decision { id, kind, status, task_id, .. }, artifact, .. } = card;
    if *status != DecisionStatus::Pending {
        return String::new();
    }
    let is_diff = artifact.as_ref().is_some_and(|made| made.kind == ArtifactKind::Diff);
    let resume = (format!("task resume {task_id}"), "have the agent go on");
    let mut ways = match kind {
        DecisionKind::ToolApproval => {
            return next(&[
                (format!("decision approve {id}"), "make the call"),
                (format!("decision reject {id}"), "drop it"),
            ]);
        }
        DecisionKind::BudgetBreach => {
            return next(&[
                (format!("decision approve {id}"), "acknowledge it"),
                ("budget show".to_owned(), "see the caps"),
            ]);
        }
        DecisionKind::Approval => vec![
            (format!("decision approve {id}"), if is_diff { "land it" } else { "accept it" }),
            (format!("decision revise {id} \"NOTE\""), "ask for changes"),
        ],
        DecisionKind::MergeConflict => vec![(format!("decision approve {id}"), "try to land it again"), resume],
        DecisionKind::Blocker => vec![resume],
    };
    ways.push((format!("decision reject {id}"), "cancel the task"));
    if is_diff {
        ways.push((format!("task checkout {task_id}"), "try it in a new folder"));
    }
    next(&ways)
}

/// What a verdict did.
pub fn outcome(Decided { decision, task }: &Decided) -> String {
    let id = &task.id;
    match (&task.landed, task.status) {
        _ if decision.kind == DecisionKind::ToolApproval => {
            match decision.call.as_ref().and_then(|call| call.result.as_ref()) {
                Some(result) => format!("The call was made: {}", clean(&headline(&result.to_string(), 300))),
                None => "The call is dropped.".to_owned(),
            }
        }
        _ if decision.kind == DecisionKind::BudgetBreach => format!("The breach {} is acknowledged.", decision.id),
        (Some(landed), _) => {
            let commit = landed.commit.get(..10).unwrap_or(&landed.commit);
            let (branch, title) = (clean(&landed.branch), clean(&task.title));
            let is_own = task.target_branch.as_ref() != Some(&landed.branch);
            let merge = if is_own {
                format!("That is a new branch. Take it in with `git merge {branch}`.")
            } else {
                String::new()
            };
            format!("{} {commit} on {branch}: {title}\n{merge}", style("Landed").green().bold())
        }
        (None, TaskStatus::Done) => {
            let save = [(format!("artifact save {id}"), "write it to a file")];
            format!("{} task {id}.\n{}", style("Accepted").green().bold(), next(&save))
        }
        (None, TaskStatus::Queued) => {
            format!("Task {id} is queued again.\n{}", next(&[(format!("task start {id}"), "run it")]))
        }
        (None, status) => format!("Task {id} is {status}."),
    }
}

pub fn list(page: &Page<Decision>) -> String {
    super::page(page, "Nothing waits for you.", ["ID", "KIND", "STATUS", "TASK", "RAISED", "SUMMARY"], |one| {
        let (id, task, summary) = (one.id.to_string(), one.task_id.to_string(), clean(&headline(&one.summary, 72)));
        [id, one.kind.to_string(), one.status.to_string(), task, ago(one.created_at), summary]
    })
}

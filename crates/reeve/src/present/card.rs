//! A decision's card: what it is about, and what a person can do with it.

use reeve_core::artifact::ArtifactKind;
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::id::TaskId;
use reeve_core::money::Usd;
use reeve_core::problem::Problem;
use reeve_core::receipt::Receipt;
use reeve_core::router::Route;
use reeve_core::task::Action;
use reeve_core::text::count;
use reeve_engine::work::lookup::Card;
use reeve_ops::decisions::VerdictKind;

use super::words::{Tone, tally};

/// How a decision is labelled, in lists and on its card.
pub struct Heading {
    pub name: &'static str,
    pub tone: Tone,
    /// The label for the decision's summary. A result's summary is only its title, and has no
    /// label.
    pub summary_label: Option<&'static str>,
}

impl Heading {
    pub fn of(decision: &Decision) -> Self {
        let (name, tone, summary_label) = match decision.subject {
            Subject::Result => ("Review", Tone::Busy, None),
            Subject::Plan(_) => ("Plan", Tone::Busy, None),
            Subject::ToolCall(_) => ("Tool call", Tone::Waiting, Some("asks")),
            Subject::Question => ("Question", Tone::Waiting, Some("question")),
            Subject::Blocker | Subject::Dependents(_) => ("Blocked", Tone::Bad, Some("cause")),
            Subject::Routing(_) => ("Who takes it", Tone::Waiting, Some("asks")),
            Subject::MergeConflict => ("Conflict", Tone::Bad, Some("cause")),
            Subject::Promotion(_) => ("Promotion", Tone::Good, Some("asks")),
            Subject::BudgetBreach => ("Budget breach", Tone::Bad, Some("cause")),
        };
        Self {
            name,
            tone,
            summary_label,
        }
    }
}

/// The value of one labelled line on a card.
pub enum Fact {
    Text(String),
    Warning(String),
    /// A name or some JSON.
    Code(String),
    Tasks(Vec<TaskId>),
}

/// What a choice does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Decide(VerdictKind),
    /// A revision whose note is the answer to a question.
    Answer,
    Move(Action),
    ShowBudget,
    CheckOut,
    ShowWholeDiff,
}

/// One thing that a person can do with a card.
pub struct Choice {
    pub step: Step,
    /// A description to print after the command, such as "land it".
    pub effect: &'static str,
    /// The label of its button on the card's page. `None` for a step that is not a verdict, whose
    /// button is on another page.
    pub button: Option<&'static str>,
}

/// What a card shows, independent of how it is rendered.
pub struct CardModel<'a> {
    pub heading: Heading,
    /// The card's title, if the card is about something other than its task.
    pub own_title: Option<String>,
    /// The run that the card is about.
    pub run: Option<&'a Receipt>,
    /// Why that run failed, unless the summary says so.
    pub error: Option<&'a Problem>,
    /// What to show in place of the whole patch: what differs from the one that was approved.
    pub since_approval: Option<&'a str>,
    /// Labels and their values.
    pub facts: Vec<(&'static str, Fact)>,
    /// The likeliest choice comes first. Empty once the card is decided.
    pub choices: Vec<Choice>,
}

impl<'a> CardModel<'a> {
    pub fn of(card: &'a Card) -> Self {
        let decision = &card.decision;
        let own_title = decision
            .promotion()
            .and_then(|promotion| promotion.scope.name());
        let run = if decision.promotion().is_some() {
            None
        } else {
            card.receipt.as_ref()
        };
        let error = run
            .and_then(|run| run.error.as_ref())
            .filter(|error| error.message != decision.summary);
        let choices = if decision.status == DecisionStatus::Pending {
            choices(card)
        } else {
            Vec::new()
        };
        Self {
            heading: Heading::of(decision),
            own_title,
            run,
            error,
            since_approval: since_approval(card),
            facts: facts(&decision.subject)
                .into_iter()
                .chain(facts_of_result(card))
                .collect(),
            choices,
        }
    }
}

fn since_approval(card: &Card) -> Option<&str> {
    card.artifact.as_ref()?.since_approval.as_deref()
}

fn facts_of_result(card: &Card) -> Vec<(&'static str, Fact)> {
    let Card {
        decision,
        task,
        receipt,
        ..
    } = card;
    let mut facts = Vec::new();
    if !decision.subject.moves_task() {
        return facts;
    }
    if let Some(difference) = since_approval(card) {
        let text = if difference.is_empty() {
            "nothing differs from what you approved, beside what others have landed"
        } else {
            "only what differs from the result that you approved, once that is put on the branch as it is now"
        };
        facts.push(("shown", Fact::Text(text.to_owned())));
    }
    let message = card
        .artifact
        .as_ref()
        .and_then(|artifact| artifact.commit_message.as_ref());
    if let Some(subject) = message.and_then(|message| message.lines().next()) {
        facts.push(("commit", Fact::Code(subject.to_owned())));
    }
    if decision.status == DecisionStatus::Pending && !task.built_on.is_empty() {
        facts.push((
            "lands after",
            Fact::Tasks(
                task.built_on
                    .iter()
                    .map(|below| below.task_id.clone())
                    .collect(),
            ),
        ));
    }
    if task.cost_usd > receipt.as_ref().map_or(Usd::ZERO, |run| run.cost_usd) {
        facts.push((
            "task's cost",
            Fact::Text(format!("{} in all its runs", task.cost_usd)),
        ));
    }
    facts
}

fn facts(subject: &Subject) -> Vec<(&'static str, Fact)> {
    match subject {
        Subject::ToolCall(call) => {
            let mut facts = vec![
                ("tool", Fact::Code(call.tool.clone())),
                ("arguments", Fact::Code(format!("{:#}", call.arguments))),
            ];
            if let Some(result) = &call.result {
                facts.push(("result", Fact::Code(format!("{result:#}"))));
            }
            if let Some(error) = &call.error {
                facts.push(("error", Fact::Text(error.message.clone())));
            }
            facts
        }
        Subject::Plan(plan) => {
            let size = format!(
                "{}, estimated at {}",
                count(plan.runs(), "task"),
                plan.estimate()
            );
            let mut facts = vec![("plan", Fact::Text(size))];
            for warning in &plan.warnings {
                facts.push(("warning", Fact::Warning(warning.clone())));
            }
            facts
        }
        Subject::Routing(Some(route)) => vec![
            (
                "router",
                Fact::Text(format!(
                    "{:.0}% sure: {}",
                    100.0 * route.confidence,
                    route.reason
                )),
            ),
            ("or else", Fact::Text(alternatives(route))),
        ],
        Subject::Promotion(promotion) => vec![("record", Fact::Text(tally(promotion.counted)))],
        Subject::Dependents(tasks) => vec![("blocks", Fact::Tasks(tasks.clone()))],
        Subject::Result
        | Subject::Question
        | Subject::Blocker
        | Subject::Routing(None)
        | Subject::MergeConflict
        | Subject::BudgetBreach => Vec::new(),
    }
}

/// A line for each other agent that the router considered.
pub fn alternatives(route: &Route) -> String {
    let likely = route
        .alternatives
        .iter()
        .filter(|other| other.confidence > 0.0);
    likely
        .map(|other| {
            format!(
                "{} {} ({:.0}%)\n",
                other.agent,
                other.capability,
                100.0 * other.confidence
            )
        })
        .collect()
}

fn choices(card: &Card) -> Vec<Choice> {
    let Card {
        decision,
        artifact,
        receipt,
        ..
    } = card;
    let is_diff = artifact
        .as_ref()
        .is_some_and(|artifact| artifact.kind == ArtifactKind::Diff);
    let suggests_diff = receipt
        .as_ref()
        .is_some_and(|run| run.suggests == Some(ArtifactKind::Diff));
    let verdict = |kind, button, effect| Choice {
        step: Step::Decide(kind),
        effect,
        button: Some(button),
    };
    let approve = |button, effect| verdict(VerdictKind::Approve, button, effect);
    let revise = |button, effect| verdict(VerdictKind::Revise, button, effect);
    let reject = |button, effect| verdict(VerdictKind::Reject, button, effect);
    let other = |step, effect| Choice {
        step,
        effect,
        button: None,
    };
    let ask_for_changes = revise("Revise", "ask for changes");
    let cancel = reject("Cancel the task", "cancel the task");

    let mut choices = match decision.subject {
        Subject::Result => {
            let accept = if suggests_diff {
                approve("Acknowledge", "acknowledge it; nothing lands")
            } else if is_diff {
                approve("Approve and land", "land it")
            } else {
                approve("Approve", "accept it")
            };
            vec![accept, ask_for_changes, reject("Reject", "cancel the task")]
        }
        Subject::Plan(_) => {
            vec![
                approve("Approve the plan", "queue its tasks"),
                ask_for_changes,
                reject("Reject", "drop the plan"),
            ]
        }
        Subject::ToolCall(_) => vec![
            approve("Make the call", "make the call"),
            reject("Drop it", "drop it"),
        ],
        Subject::Question => vec![
            Choice {
                step: Step::Answer,
                effect: "answer it",
                button: Some("Answer"),
            },
            approve("Say yes", "say yes"),
            cancel,
        ],
        Subject::Blocker => vec![
            other(Step::Move(Action::Resume), "have the agent go on"),
            approve("Try again", "queue it again"),
            ask_for_changes,
            cancel,
        ],
        Subject::Dependents(_) => vec![
            approve("Try again", "queue it again"),
            other(
                Step::Move(Action::Resolve),
                "let the others go on without it",
            ),
            reject(
                "Cancel it and all that waits",
                "cancel it and all that waits for it",
            ),
        ],
        Subject::Routing(_) => vec![
            approve("Take the best guess", "take the best guess"),
            other(Step::Move(Action::Handoff), "choose another"),
            cancel,
        ],
        Subject::MergeConflict => vec![
            approve("Land it again", "try to land it again"),
            other(
                Step::Move(Action::Resume),
                "ask the agent to resolve the conflict",
            ),
            revise("Have the agent mend it", "queue that, with a note"),
            cancel,
        ],
        Subject::Promotion(_) => {
            vec![
                approve("Promote", "raise its level"),
                reject("Keep its level", "keep its level, and count anew"),
            ]
        }
        Subject::BudgetBreach => {
            vec![
                approve("Acknowledge", "acknowledge it"),
                other(Step::ShowBudget, "see the caps"),
            ]
        }
    };
    if is_diff && decision.subject.moves_task() {
        choices.push(other(Step::CheckOut, "try it in a new folder"));
    }
    if since_approval(card).is_some() {
        choices.push(other(Step::ShowWholeDiff, "see the whole change"));
    }
    choices
}

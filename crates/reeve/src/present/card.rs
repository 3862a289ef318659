//! A decision's card: what it is about, and what a person can do with it.

use reeve_core::artifact::ArtifactKind;
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::forge::FeedbackKind;
use reeve_core::money::Usd;
use reeve_core::page::Listed;
use reeve_core::problem::Problem;
use reeve_core::receipt::Receipt;
use reeve_core::router::Route;
use reeve_core::task::{Action, Task};
use reeve_core::text::count;
use reeve_engine::report::review::{Review, Revision};
use reeve_engine::work::lookup::Card;
use reeve_ops::decisions::VerdictKind;

use super::labels;
use super::verdict::{self, Mark};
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
    pub fn in_list(decision: &Listed<Decision>) -> Self {
        let heading = Self::of(decision);
        if decision.is_plan && decision.subject == Subject::Result {
            Self {
                name: "Plan",
                ..heading
            }
        } else {
            heading
        }
    }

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
            Subject::ForgeComment => ("Post it?", Tone::Waiting, Some("to post")),
        };
        Self {
            name,
            tone,
            summary_label,
        }
    }
}

/// The value of one labelled line on a card.
pub enum Fact<'a> {
    Text(String),
    Warning(String),
    /// A name or some JSON.
    Code(String),
    /// The first few of this many tasks.
    Tasks(&'a [Task], usize),
}

/// What a choice does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Decide(VerdictKind),
    /// A revision whose note is the answer to a question.
    Answer,
    Move(Action),
    SetOptions,
    ShowBudget,
    CheckOut,
    ShowWhole,
}

/// One thing that a person can do with a card.
pub struct Choice {
    pub step: Step,
    /// A description to print after the command, such as "land it".
    pub effect: &'static str,
    /// Its button on the card's page. `None` for a step that only the terminal offers so.
    pub button: Option<Button>,
}

#[derive(Clone, Copy)]
pub struct Button {
    pub label: &'static str,
    /// The message to show once it has worked.
    pub done: &'static str,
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
    pub marks: Vec<Mark>,
    /// What is gravely wrong with the result. Unless this is empty, an approval takes a second step.
    pub failures: Vec<String>,
    /// Labels and their values.
    pub facts: Vec<(&'static str, Fact<'a>)>,
    /// The likeliest choice comes first. Empty once the card is decided.
    pub choices: Vec<Choice>,
}

impl<'a> CardModel<'a> {
    pub fn of(review: &'a Review) -> Self {
        let card = &review.card;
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
        let failures = run
            .filter(|_| decision.subject.is_result())
            .map(Receipt::alarms)
            .unwrap_or_default();
        let choices = if decision.status == DecisionStatus::Pending {
            choices(review, !failures.is_empty())
        } else {
            Vec::new()
        };
        Self {
            heading: Heading::of(decision),
            own_title,
            run,
            error,
            marks: verdict::marks(card, &review.risks, review.cost),
            failures,
            facts: facts(review)
                .into_iter()
                .chain(facts_of_result(review))
                .collect(),
            choices,
        }
    }
}

/// Says what a revised result's card shows first.
pub fn shown(Revision { judged, patch }: &Revision) -> String {
    let version = match judged.status {
        DecisionStatus::Approved => {
            "the version that you approved, once that is put on the branch as it is now"
        }
        _ => "the version that you last saw",
    };
    match patch.as_deref() {
        None => format!("the whole result, since it cannot be compared with {version}"),
        Some("") => format!("nothing differs from {version}"),
        Some(_) => format!("only what differs from {version}"),
    }
}

/// Whether the card was approved, and its change did not land by that approval.
pub fn has_not_landed(
    Card {
        decision,
        task,
        artifact,
        ..
    }: &Card,
) -> bool {
    decision.status == DecisionStatus::Approved
        && decision.subject.is_result()
        && artifact
            .as_ref()
            .is_some_and(|artifact| artifact.commits.is_some())
        && task.accepted() != decision.artifact_id.as_ref()
        && task.pull_request.is_none()
}

fn facts_of_result(review: &Review) -> Vec<(&'static str, Fact<'_>)> {
    let Card {
        decision, artifact, ..
    } = &review.card;
    let mut facts = Vec::new();
    if !decision.subject.moves_task() {
        return facts;
    }
    let message = artifact
        .as_ref()
        .and_then(|artifact| artifact.commit_message.as_ref());
    if let Some(subject) = message.and_then(|message| message.lines().next()) {
        facts.push(("commit", Fact::Code(subject.to_owned())));
    }
    if review.is_for_pull_request && message.is_some() && decision.status == DecisionStatus::Pending
    {
        let effect = match review.card.task.open_pull_request() {
            None => {
                "pushes a branch, which runs CI, and opens a pull request with the agent's words"
            }
            Some(pull) if pull.has_feedback(FeedbackKind::Review) => {
                "pushes this on top of the pull request, and answers the review with the agent's words"
            }
            Some(_) => "pushes this on top of the pull request",
        };
        facts.push(("approval", Fact::Text(effect.to_owned())));
    }
    if !review.lands_after.is_empty() {
        facts.push((
            "lands after",
            Fact::Tasks(&review.lands_after, review.lands_after.len()),
        ));
    }
    // A result has that among its marks.
    if !decision.subject.is_result() && review.cost.total > Usd::ZERO {
        facts.push(("task's cost", Fact::Text(review.cost.to_string())));
    }
    facts
}

fn facts(review: &Review) -> Vec<(&'static str, Fact<'_>)> {
    match &review.card.decision.subject {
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
                "best guess",
                Fact::Text(labelled(&route.agent, &route.capability)),
            ),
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
        Subject::Dependents(tasks) => vec![("blocks", Fact::Tasks(&review.blocks, tasks.len()))],
        Subject::Result
        | Subject::Question
        | Subject::Blocker
        | Subject::Routing(None)
        | Subject::MergeConflict
        | Subject::BudgetBreach
        | Subject::ForgeComment => Vec::new(),
    }
}

fn labelled(agent: &str, capability: &str) -> String {
    format!(
        "{agent} {capability}: {}",
        labels::capability(capability).to_lowercase()
    )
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
                "{} ({:.0}%)\n",
                labelled(&other.agent, &other.capability),
                100.0 * other.confidence
            )
        })
        .collect()
}

fn choices(review: &Review, has_failed: bool) -> Vec<Choice> {
    let Card {
        decision,
        artifact,
        receipt,
        ..
    } = &review.card;
    let is_diff = artifact
        .as_ref()
        .is_some_and(|artifact| artifact.kind == ArtifactKind::Diff);
    let suggests_diff = receipt
        .as_ref()
        .is_some_and(|run| run.suggests == Some(ArtifactKind::Diff));

    let choice = |step, label, done, effect| Choice {
        step,
        effect,
        button: Some(Button { label, done }),
    };
    let approve =
        |label, done, effect| choice(Step::Decide(VerdictKind::Approve), label, done, effect);
    let reject =
        |label, done, effect| choice(Step::Decide(VerdictKind::Reject), label, done, effect);
    let other = |step, effect| Choice {
        step,
        effect,
        button: None,
    };
    let revise = choice(
        Step::Decide(VerdictKind::Revise),
        "Revise",
        "Sent back",
        "ask for changes",
    );
    let has_pull_request = review.card.task.open_pull_request().is_some();
    let give_up = |label, done| {
        if has_pull_request {
            reject(
                "Drop this round",
                "Dropped",
                "leave the pull request as it is",
            )
        } else {
            reject(label, done, "cancel the task")
        }
    };
    let cancel = give_up("Cancel the task", "Cancelled");
    let try_again = approve("Try again", "Queued again", "queue it again");
    let land = |label, effect| {
        if has_failed {
            approve("Land it as it is", "Approved", "land it anyway")
        } else {
            approve(label, "Approved", effect)
        }
    };

    let mut choices = match decision.subject {
        Subject::Result => {
            let accept = if suggests_diff {
                approve(
                    "Acknowledge",
                    "Acknowledged",
                    "acknowledge it; nothing lands",
                )
            } else if is_diff && has_pull_request {
                land("Approve and push", "push it to its pull request")
            } else if is_diff && !review.card.content.is_empty() && review.is_for_pull_request {
                land(
                    "Approve and open a pull request",
                    "open a pull request for it",
                )
            } else if is_diff && !review.card.content.is_empty() {
                land("Approve and land", "land it")
            } else {
                approve("Approve", "Approved", "accept it")
            };
            let turn_down = give_up("Reject", "Rejected");
            if has_failed {
                vec![revise, turn_down, accept]
            } else {
                vec![accept, revise, turn_down]
            }
        }
        Subject::Plan(_) => vec![
            approve(
                "Approve the plan",
                "The plan is approved",
                "queue its tasks",
            ),
            revise,
            reject("Reject", "Rejected", "drop the plan"),
        ],
        Subject::ToolCall(_) => vec![
            approve("Make the call", "The call is made", "make the call"),
            reject("Drop it", "Dropped", "drop it"),
        ],
        Subject::Question => vec![
            choice(Step::Answer, "Answer", "Answered", "answer it"),
            approve("Say yes", "Answered", "say yes"),
            cancel,
        ],
        Subject::Blocker => vec![
            other(Step::Move(Action::Resume), "have the agent go on"),
            other(Step::SetOptions, "change its cap, model or check"),
            try_again,
            revise,
            cancel,
        ],
        Subject::Dependents(_) => vec![
            try_again,
            choice(
                Step::Move(Action::Resolve),
                "Go on without it",
                "The others go on",
                "let the others go on without it",
            ),
            reject(
                "Cancel it and all that waits",
                "Cancelled",
                "cancel it and all that waits for it",
            ),
        ],
        Subject::Routing(_) => vec![
            approve("Take the best guess", "Queued", "take the best guess"),
            other(Step::Move(Action::Handoff), "choose another"),
            cancel,
        ],
        Subject::MergeConflict => vec![
            land("Land it again", "try to land it again"),
            choice(
                Step::Move(Action::Resume),
                "Have the agent mend it",
                "Sent to its agent",
                "ask the agent to resolve the conflict",
            ),
            other(Step::Decide(VerdictKind::Revise), "queue that, with a note"),
            cancel,
        ],
        Subject::Promotion(_) => vec![
            approve("Promote", "Promoted", "raise its level"),
            reject(
                "Keep its level",
                "Its level stays",
                "keep its level, and count anew",
            ),
        ],
        Subject::ForgeComment => vec![
            approve("Post the question", "Posted", "post it on the forge"),
            reject("Keep it here", "Not posted", "keep it off the forge"),
        ],
        Subject::BudgetBreach => vec![
            approve("Acknowledge", "Acknowledged", "acknowledge it"),
            other(Step::ShowBudget, "see the caps"),
        ],
    };
    if is_diff && decision.subject.moves_task() {
        choices.push(other(Step::CheckOut, "try it in a new folder"));
    }
    if review
        .revision
        .as_ref()
        .is_some_and(|revision| revision.patch.is_some())
    {
        choices.push(other(Step::ShowWhole, "see the whole result"));
    }
    choices
}

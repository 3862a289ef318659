//! A decision's card: the verdicts, what reeve itself observed, and the thing to judge.

use maud::{Markup, html};
use reeve_core::actor::Actor;
use reeve_core::decision::{DecisionStatus, Subject};
use reeve_core::task::Action;
use reeve_engine::work::lookup::Card;
use reeve_ops::decisions::VerdictKind;

use super::forms::{checkbox, form};
use super::parts::{ago, badge, capitalised, fact, prose, spaced, task_link};
use super::{outline, run};
use crate::Result;
use crate::present::card::{CardModel, Choice, Fact, Step};
use crate::web::request::RequestContext;

/// The form that decides a card. `next` is the page to open afterwards.
fn verdicts(
    request: &RequestContext,
    Card {
        decision,
        task,
        artifact,
        ..
    }: &Card,
    choices: &[Choice],
    next: &str,
) -> Markup {
    let route = |verdict: VerdictKind| format!("decisions/{}/{}", decision.id, verdict.as_str());
    let button = |step| {
        choices
            .iter()
            .find(|choice| choice.step == step)
            .and_then(|choice| choice.button)
    };
    let answer = button(Step::Answer);
    let revise = button(Step::Decide(VerdictKind::Revise));
    let placeholder = match (answer, revise) {
        (Some(_), _) => "Your answer",
        (None, Some(_)) => "A note, or what should change",
        (None, None) => "A note for the record",
    };
    let confirm_reject =
        (!decision.dependents().is_empty()).then_some("Cancel it, and all that waits for it?");
    let lands_commit = matches!(decision.subject, Subject::Result | Subject::MergeConflict)
        && artifact
            .as_ref()
            .is_some_and(|artifact| artifact.commits.is_some());
    let fields = html! {
        textarea name="note" rows="1" aria-label="Note" placeholder=(placeholder) {}
        .actions {
            @if let Some(label) = button(Step::Decide(VerdictKind::Approve)) {
                button.primary aria-keyshortcuts="a" { (label) kbd aria-hidden="true" { "A" } }
            }
            @if let Some(label) = answer.or(revise) {
                button formaction=(request.api(route(VerdictKind::Revise))) data-done="Sent back"
                    data-needs="note" aria-keyshortcuts="r"
                {
                    (label) kbd aria-hidden="true" { "R" }
                }
            }
            @if let Some(label) = button(Step::Decide(VerdictKind::Reject)) {
                button.danger formaction=(request.api(route(VerdictKind::Reject)))
                    data-done="Rejected" aria-keyshortcuts="x" data-confirm=[confirm_reject]
                {
                    (label) kbd aria-hidden="true" { "X" }
                }
            }
            @match decision.subject {
                Subject::Plan(_) => (checkbox("start", "Start the work at once", false)),
                _ if task.started || !decision.subject.moves_task() => {}
                Subject::Result => (checkbox("start", "Run a revision at once", true)),
                _ => (checkbox("start", "Go on at once", true)),
            }
        }
        @if lands_commit {
            details {
                summary { "Write the commit message yourself" }
                textarea name="message" rows="2" aria-label="Commit message"
                    placeholder="One line replaces only the subject" {}
            }
        }
    };
    form(
        request,
        &route(VerdictKind::Approve),
        "Approved",
        Some(next),
        fields,
    )
}

pub async fn render(request: &RequestContext, card: &Card, next: &str) -> Result<Markup> {
    let Card {
        decision,
        task,
        artifact,
        content,
        ..
    } = card;
    let CardModel {
        heading,
        own_title,
        run,
        error,
        facts,
        choices,
        ..
    } = CardModel::of(card);
    let may_hand_off = choices
        .iter()
        .any(|choice| choice.step == Step::Move(Action::Handoff));
    Ok(html! {
        article.card data-key=(decision.id)
            data-address=(request.link(format!("inbox/{}", decision.id)))
        {
            header {
                p.eyebrow {
                    span class={ "badge " (heading.tone.class()) } { (heading.name) }
                    (ago(decision.created_at))
                }
                h2 {
                    @if let Some(title) = own_title {
                        (spaced(&title))
                    } @else {
                        (task_link(request, &task.id, &task.title))
                    }
                }
            }
            @if heading.summary_label.is_some() {
                p class={ "notice text sentence " (heading.tone.class()) } {
                    (prose(&decision.summary))
                }
            }
            @if let Some(error) = error { (run::failure(error)) }
            dl.facts {
                @for (label, value) in &facts { (render_fact(request, label, value)) }
                @if may_hand_off {
                    (fact("To choose", task_link(request, &task.id, "Hand it to another agent")))
                }
                @if let Some(run) = run { (run::observations(request, run).await?) }
            }
            @if decision.status == DecisionStatus::Pending {
                @if request.may_write() { .verdicts { (verdicts(request, card, &choices, next)) } }
            } @else {
                p.notice.quiet {
                    (badge(decision.status.as_str())) " by "
                    (decision.decided_by.as_ref().unwrap_or(&Actor::Reeve))
                    @if let Some(at) = decision.decided_at { ", " (ago(at)) }
                    @if let Some(note) = &decision.note { ": " (note) }
                }
            }
            @if let Some(plan) = decision.plan() { (outline::offered(plan)) }
            @else if let Some(artifact) = artifact { (run::product(request, artifact, content)) }
        }
    })
}

fn render_fact(request: &RequestContext, label: &str, value: &Fact) -> Markup {
    let value = html! {
        @match value {
            Fact::Text(text) | Fact::Warning(text) => {
                @for line in text.lines() { p { (prose(line)) } }
            }
            Fact::Code(text) if text.contains('\n') => pre { (text) },
            Fact::Code(text) => code { (text) },
            Fact::Tasks(ids) => {
                @for id in ids.iter().take(20) { (task_link(request, id, id.as_str())) " " }
            }
        }
    };
    fact(&capitalised(label), value)
}

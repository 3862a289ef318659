//! The form that decides a card.

use maud::{Markup, html};
use reeve_core::commit_message::without_trailers;
use reeve_core::decision::Subject;
use reeve_core::task::TaskStatus;
use reeve_engine::report::review::Review;
use reeve_engine::work::lookup::Card;
use reeve_ops::decisions::VerdictKind;

use super::forms::{checkbox, form};
use super::prose::prose;
use crate::present::card::{Button, CardModel, Step};
use crate::web::request::RequestContext;

const APPROVE: Step = Step::Decide(VerdictKind::Approve);
const REVISE: Step = Step::Decide(VerdictKind::Revise);

/// Whether the card is about a run that was stopped or has failed, and that other options might free.
pub fn has_remedy_form(Card { decision, task, .. }: &Card) -> bool {
    matches!(decision.subject, Subject::Blocker | Subject::Dependents(_))
        && task.is_runnable()
        && matches!(task.status, TaskStatus::Blocked | TaskStatus::Failed)
}

/// `next` is the page to open afterwards.
pub fn render(
    request: &RequestContext,
    review: &Review,
    model: &CardModel<'_>,
    next: &str,
) -> Markup {
    let Card {
        decision,
        task,
        artifact,
        ..
    } = &review.card;
    let mut buttons: Vec<(Step, Button)> = model
        .choices
        .iter()
        .filter_map(|choice| Some((choice.step, choice.button?)))
        .collect();
    // The form above has the way to try again, so that nothing which is typed there is passed over.
    if has_remedy_form(&review.card) {
        buttons.retain(|(step, _)| *step != APPROVE);
    }
    let leads = !matches!(decision.subject, Subject::Blocker) && !has_remedy_form(&review.card);
    let offers = |wanted| buttons.iter().any(|(step, _)| *step == wanted);
    let placeholder = match (offers(Step::Answer), offers(REVISE)) {
        (true, _) => "Your answer",
        (false, true) => "A note, or what should change",
        (false, false) => "A note, if you like",
    };
    let message = artifact
        .as_ref()
        .and_then(|artifact| artifact.commit_message.as_deref())
        .filter(|_| decision.subject.is_result());
    let fields = html! {
        .verdicts {
            textarea name="note" rows="1" aria-label="Note" placeholder=(placeholder) {}
            .actions {
                @for (index, (step, button)) in buttons.iter().enumerate() {
                    @if *step == APPROVE && !model.failures.is_empty() {
                        details.override {
                            summary.button { "Land it anyway…" }
                            .notice.bad.call {
                                span.sentence { (prose(&model.failures.join(", and "))) "." }
                                button.danger data-done=(button.done) { (button.label) }
                            }
                        }
                    } @else if *step == APPROVE && !review.lands_after.is_empty() {
                        (stack_link(request, review))
                    } @else { (verdict_button(request, &review.card, *step, *button, leads && index == 0)) }
                }
                span.aside.comment-count data-keep role="status" {}
            }
        }
        .actions.choices {
            @match decision.subject {
                Subject::Plan(_) => (checkbox("start", "Start the work at once", false)),
                Subject::MergeConflict => (checkbox("skip_check", "Land it without running the check again", false)),
                _ if task.started || !decision.subject.moves_task() => {}
                Subject::Result => (checkbox("start", "Run a revision at once", true)),
                _ => (checkbox("start", "Go on at once", true)),
            }
            @if let Some(message) = message {
                details.message {
                    summary { "Edit the commit message" }
                    textarea name="message" rows="5" aria-label="Commit message" data-changed data-whole { (without_trailers(message)) }
                }
            }
            .elsewhere data-keep {}
        }
    };
    form(
        request,
        &format!("decisions/{}/approve", decision.id),
        "Approved",
        Some(next),
        fields,
    )
}

/// A result that is built on others is approved together with them.
fn stack_link(request: &RequestContext, review: &Review) -> Markup {
    let ids: Vec<&str> = review
        .lands_after
        .iter()
        .map(|task| task.id.as_str())
        .chain([review.card.decision.id.as_str()])
        .collect();
    html! { a.button.primary href=(super::approve::link(request, &ids)) { "Approve it with those below…" } }
}

fn verdict_button(
    request: &RequestContext,
    Card { decision, task, .. }: &Card,
    step: Step,
    button: Button,
    is_first: bool,
) -> Markup {
    let verdict = |kind: VerdictKind| format!("decisions/{}/{}", decision.id, kind.as_str());
    let (route, key) = match step {
        APPROVE => (verdict(VerdictKind::Approve), Some("a")),
        REVISE | Step::Answer => (verdict(VerdictKind::Revise), Some("r")),
        Step::Move(action) => (format!("tasks/{}/{action}", task.id), None),
        _ => (verdict(VerdictKind::Reject), Some("x")),
    };
    let is_rejection = key == Some("x");
    let question = (is_rejection && !decision.dependents().is_empty())
        .then_some("Cancel it, and all that waits for it?");
    // An approved plan does nothing until it is started, and its own page says so.
    let then = (step == APPROVE && decision.plan().is_some())
        .then(|| request.link(format!("tasks/{}", task.id)));
    html! {
        button.primary[is_first].danger[is_rejection] formaction=(request.api(route)) aria-keyshortcuts=[key]
            data-done=(button.done) data-confirm=[question] data-then=[then]
            data-needs=[(key == Some("r")).then_some("note")] data-only=[key.is_none().then_some("note")] {
            (button.label)
            @if let Some(key) = key { kbd aria-hidden="true" { (key.to_uppercase()) } }
        }
    }
}

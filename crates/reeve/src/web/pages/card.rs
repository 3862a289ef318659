//! A decision's card: reeve's verdict, the person's choices, the request, and the thing to judge.

use maud::{Markup, html};
use reeve_core::actor::Actor;
use reeve_core::budget::SETS_A_CAP;
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::task::Action;
use reeve_engine::report::review::Review;
use reeve_engine::work::lookup::{self, Card};

use super::parts::{ago, badge, fact, spaced, task_link};
use super::product::Product;
use super::prose::prose;
use super::{document, forge, outline, run, steer, thread, verdicts};
use crate::Result;
use crate::present::card::{CardModel, Fact, Step, has_not_landed};
use crate::present::labels::capitalised;
use crate::present::links;
use crate::present::verdict::Mark;
use crate::web::request::RequestContext;

/// `next` is the page to open after a verdict.
pub async fn render(request: &RequestContext, review: &Review, next: &str) -> Result<Markup> {
    let Card {
        decision,
        task,
        artifact,
        content,
        ..
    } = &review.card;
    let model = CardModel::of(review);
    let heading = &model.heading;
    let can_decide = decision.status == DecisionStatus::Pending && request.may_write();
    let offers = |step| model.choices.iter().any(|choice| choice.step == step);
    let risks = if model.marks.is_empty() {
        &[]
    } else {
        &review.risks[..]
    };
    let said = [
        risks,
        &model.failures,
        std::slice::from_ref(&decision.summary),
    ]
    .concat();
    let product = artifact.as_ref().map(|artifact| Product {
        artifact,
        content,
        revision: review.revision.as_ref(),
        takes_comments: can_decide && decision.subject == Subject::Result,
    });
    Ok(html! {
        article.card data-key=(decision.id) data-address=(request.link(format!("inbox/{}", decision.id))) {
            header {
                p.eyebrow { span class={ "badge " (heading.tone.class()) } { (heading.name) }
                    (ago(decision.created_at))
                    @if review.revision.is_some() { a.badge.busy href="#revised" { "Revised: see what changed" } }
                }
                h2 {
                    @if let Some(title) = &model.own_title { (spaced(title)) }
                    @else { (task_link(request, &task.id, &task.title)) }
                }
            }
            (marks(&model.marks, risks))
            @if decision.subject == Subject::ForgeComment { .notice.waiting { p.text { (decision.summary) } } }
            @else if decision.subject == Subject::Question { .notice.waiting { (document::render(&decision.summary)) } }
            @else if heading.summary_label.is_some() {
                p class={ "notice text sentence " (heading.tone.class()) } { (prose(&decision.summary)) }
            }
            @if let Some(error) = model.error { (run::failure(error)) }
            @if decision.status != DecisionStatus::Pending { (outcome(request, &review.card).await?) }
            @if can_decide {
                (remedies(request, &review.card, next))
                @if offers(Step::Move(Action::Handoff)) { (steer::handoff(request, task, Some(next)).await?) }
                (verdicts::render(request, review, &model, next))
            }
            @if model.own_title.is_none() { (thread::render(request, task, &review.thread)) }
            dl.facts {
                @for (label, value) in &model.facts { (render_fact(request, label, value)) }
                @if model.own_title.is_none() { (forge::facts(&links::of(task))) }
                @if offers(Step::ShowBudget) { (fact("Caps", html! { a href=(request.link("spend")) { "See the caps" } })) }
                @if let Some(run) = model.run { (run::observations(request, run, &said).await?) }
            }
            @if let Some(plan) = decision.plan() { (outline::offered(plan)) }
            @else if let Some(product) = product { (product.render(request)) }
        }
    })
}

pub fn marks(marks: &[Mark], risks: &[String]) -> Markup {
    html! {
        @if !marks.is_empty() {
            dl.marks {
                @for Mark { label, text, tone } in marks {
                    div class={ "mark " (tone.class()) } { dt { (capitalised(label)) } dd { (capitalised(text)) } }
                }
            }
        }
        @if !risks.is_empty() { ul.risks { @for risk in risks { li { span.sentence { (prose(risk)) } } } } }
    }
}

/// What can free a task that is stuck, since trying again as it is would meet the same obstacle.
fn remedies(request: &RequestContext, card: &Card, next: &str) -> Markup {
    let hint = card
        .receipt
        .as_ref()
        .and_then(|run| run.error.as_ref()?.hint.as_ref());
    let has_form = verdicts::has_remedy_form(card);
    // A task that has a blocker's card and is still queued waits for a period's cap.
    let is_queued = card.decision.subject == Subject::Blocker && !has_form;
    html! {
        @if is_queued || hint.is_some_and(|hint| hint.contains(SETS_A_CAP)) {
            p { a.button.primary href=(request.link("spend#caps")) { "Change the caps" } }
        }
        @if has_form { (steer::options(request, &card.task, Some(next))) }
    }
}

/// What became of a card that is decided.
async fn outcome(request: &RequestContext, card: &Card) -> Result<Markup> {
    let Decision {
        status,
        decided_by,
        decided_at,
        note,
        subject,
        task_id,
        ..
    } = &card.decision;
    let newest = lookup::decision(&request.cx, task_id.as_str()).await?;
    let is_unlanded = has_not_landed(card);
    Ok(html! {
        p.notice.call.bad[is_unlanded].quiet[!is_unlanded] {
            span {
                @if is_unlanded { strong { "It could not land. " } "It was approved" } @else { (badge(status.as_str())) }
                " by " (decided_by.as_ref().unwrap_or(&Actor::Reeve))
                @if let Some(at) = decided_at { ", " (ago(*at)) }
                // The thread has the other notes.
                @if let Some(note) = note.as_ref().filter(|_| !subject.moves_task()) { ": " (note) }
            }
            @if newest.status == DecisionStatus::Pending && newest.subject.moves_task() {
                a.button.primary href=(request.link(format!("inbox/{}", newest.id))) { "Open its new card" }
            } @else { a.button href=(request.link(format!("tasks/{task_id}"))) { "See where it stands" } }
        }
    })
}

fn render_fact(request: &RequestContext, label: &str, value: &Fact<'_>) -> Markup {
    let value = html! {
        @match value {
            Fact::Text(text) | Fact::Warning(text) => { @for line in text.lines() { p { (prose(line)) } } }
            Fact::Code(text) if text.contains('\n') => pre { (text) },
            Fact::Code(text) => code { (text) },
            Fact::Tasks(tasks, total) => {
                @for task in *tasks { p { (task_link(request, &task.id, &task.title)) } }
                @if *total > tasks.len() { p { "and " (total - tasks.len()) " more" } }
            }
        }
    };
    fact(&capitalised(label), value)
}

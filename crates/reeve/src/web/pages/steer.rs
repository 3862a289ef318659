//! The forms that move a task, or change how it runs. With `then`, a form opens that page afterwards.

use maud::{Markup, html};
use reeve_core::money::Usd;
use reeve_core::provider::Provider;
use reeve_core::task::{Action, Kind, Move, RunOptions, Task, TaskStatus};
use reeve_engine::report::pulse::Pulse;

use super::forms::{LEAST_CAP, field, form, whom};
use crate::Result;
use crate::present::moves::Offer;
use crate::web::request::RequestContext;

/// The buttons for all moves except a handoff, which needs an agent's name and has its own form.
pub fn buttons(
    request: &RequestContext,
    task: &Task,
    pulse: &Pulse,
    offers: &[Offer],
    then: Option<&str>,
) -> Markup {
    let route = |action: Action| request.api(format!("tasks/{}/{action}", task.id));
    let is_stopped = |status| matches!(status, TaskStatus::Paused | TaskStatus::Failed);
    let can_queue = is_stopped(task.status)
        || (!task.status.is_over() && pulse.items.iter().any(|line| is_stopped(line.status)));
    let row = html! {
        .actions {
            @for Offer { action, is_primary, done, question, .. } in offers.iter().filter(|offer| offer.action != Action::Handoff) {
                button.primary[*is_primary].danger[*action == Action::Cancel] data-key=(action)
                    formaction=(route(*action)) data-done=(done) data-confirm=[question] { span.sentence { (action) } }
            }
            @if can_queue {
                button data-key="queue" formaction=(route(Action::Resume)) data-with=r#"{"queue":true}"#
                    data-done="Queued for the next session" { "Queue for a session" }
            }
            @if !task.is_runnable() && !task.status.is_over() {
                a.button href=(request.link(format!("sessions?scope={}", task.id))) { "Run under one cap" }
                a.button href=(request.link(format!("new-task?parent={}", task.id))) { "Add a task" }
            }
            }
    };
    form(request, &format!("tasks/{}", task.id), "", then, row)
}

/// The form for the cap, the provider, the model and the check. It starts unfolded where it is the likely remedy.
pub fn options(request: &RequestContext, task: &Task, then: Option<&str>) -> Markup {
    if task.status.is_over() || !request.may_write() {
        return Markup::default();
    }
    let (options, unset) = if task.is_runnable() {
        (&task.options, "The usual")
    } else {
        (&RunOptions::default(), "As it is")
    };
    let is_stuck = matches!(task.status, TaskStatus::Blocked | TaskStatus::Failed)
        && task.blocked_by.is_none();
    let can_run = task.status.after(Move::Resume).is_some() && task.blocked_by.is_none();
    let text = |name: &str, value: &Option<String>| html! { input name=(name) value=[value] placeholder=(unset) data-null data-changed; };
    let fields = html! {
        .fields {
            (field("Cap, in dollars", html! {
                input name="max_cost_usd" type="number" min=(LEAST_CAP) step="any" inputmode="decimal"
                    value=[options.max_cost_usd.map(Usd::dollars)] placeholder=(unset) data-null data-changed;
            }))
            (field("Provider", html! {
                select name="provider" data-null data-changed {
                    option value="" selected[options.provider.is_none()] { (unset) }
                    @for provider in Provider::ALL { option selected[options.provider == Some(*provider)] { (provider) } }
                }
            }))
            (field("Model", text("model", &options.model)))
            (field("Check", text("check", &options.check)))
        }
        .actions {
            @if can_run { button.primary[is_stuck && then.is_some()] data-with=r#"{"start":true}"# data-done="Started" {
                    @if is_stuck { "Save and try again" } @else { "Save and run" }
                } }
            button data-then="" { "Save for its next run" }
        }
    };
    html! {
        details data-key={ "options-" (is_stuck) } open[is_stuck && (then.is_some() || task.status == TaskStatus::Failed)] {
            summary { @if task.is_runnable() { "Change its" } @else { "Change its tasks'" } " cap, model or check" }
            (form(request, &format!("tasks/{}/options", task.id), "Saved", then, fields))
        }
    }
}

pub fn tell(request: &RequestContext, task: &Task) -> Markup {
    let can_listen =
        task.is_runnable() && !task.status.is_over() && task.status != TaskStatus::Review;
    let fields = html! {
        (field("Message", html! { textarea name="note" rows="2" required {} }))
        .actions { button { "Send the message" } }
    };
    html! {
        @if can_listen && request.may_write() {
            details data-key="tell" {
                summary { "Tell its agent something" }
                (form(request, &format!("tasks/{}/tell", task.id), "The message is sent", None, fields))
            }
        }
    }
}

/// A link to the form for a task that waits for this one, in the same part of the plan.
pub fn follow_up(request: &RequestContext, task: &Task) -> Markup {
    let parent = task.parent_id.as_ref().map(|id| format!("&parent={id}"));
    let address = format!("new-task?after={}{}", task.id, parent.unwrap_or_default());
    html! {
        @if task.kind == Kind::Task && !task.status.is_over() && request.may_write() {
            p { a href=(request.link(address)) { "Add a task after it" } }
        }
    }
}

pub fn revert(request: &RequestContext, task: &Task) -> Markup {
    let fields = html! {
        (field("Why, for the commit's message", html! { input name="note"; }))
        .actions { button.danger { "Revert it" } }
    };
    html! {
        @if task.is_revertible() && request.may_write() {
            details data-key="revert" {
                summary { "Undo it with a new commit" }
                (form(request, &format!("tasks/{}/revert", task.id), "Reverted", None, fields))
            }
        }
    }
}

pub async fn handoff(request: &RequestContext, task: &Task, then: Option<&str>) -> Result<Markup> {
    if !request.may_write() {
        return Ok(Markup::default());
    }
    let fields = html! {
        .fields {
            (field("To", whom(&request.cx.catalog().await?, "Choose", "its best fit")))
            (field("Note for them", html! { input name="note"; }))
        }
        .actions { button data-needs="whom" { "Hand it off" } }
    };
    Ok(html! {
        details data-key="handoff" {
            summary { "Hand it to another agent" }
            (form(request, &format!("tasks/{}/handoff", task.id), "Handed off", then, fields))
        }
    })
}

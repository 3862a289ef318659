//! The inbox's entry for a failed task or a stalled plan, with what gets it going.

use maud::{Markup, html};
use reeve_core::task::Action;
use reeve_engine::report::stalled::{self, Stalled};
use reeve_engine::report::{pulse, thread};
use reeve_engine::work::lookup;

use super::parts::{badge, task_link};
use super::prose::prose;
use super::{outline, run, steer};
use crate::Result;
use crate::present::moves;
use crate::web::request::RequestContext;

/// `next` is the page to open once it is dealt with.
pub async fn render(request: &RequestContext, entry: &Stalled, next: &str) -> Result<Markup> {
    let cx = &request.cx;
    let task = lookup::task(cx, entry.task_id.as_str()).await?;
    let pulse = pulse::pulse(cx, task.id.as_str()).await?;
    let state = stalled::plan_states(cx, [&task].into_iter())
        .await?
        .remove(&task.id);
    let mut offers = moves::offered(&task, &pulse, state);
    // A failed task is resumed by the form that has its options.
    offers.retain(|offer| matches!(offer.action, Action::Start | Action::Cancel));
    let last_run = match &task.run_id {
        Some(run) if task.is_runnable() => Some(lookup::receipt(cx, run.as_str()).await?),
        _ => None,
    };
    Ok(html! {
        article.card data-key=(task.id) data-address=(request.link(format!("inbox/{}", task.id))) {
            header {
                p.eyebrow { span.sentence { (badge(entry.state)) } (pulse.root.cost()) " so far" }
                h2 { (task_link(request, &task.id, &task.title)) }
            }
            @match last_run.as_ref().and_then(|run| run.error.as_ref()) {
                Some(error) => (run::failure(error)),
                None => p.notice.waiting.sentence { (prose(&entry.reason)) },
            }
            (steer::buttons(request, &task, &pulse, &offers, Some(next)))
            (steer::options(request, &task, Some(next)))
            (super::thread::render(request, &task, &thread::of(cx, &task).await?))
            @if let Some(run) = &last_run { dl.facts { (run::observations(request, run, &[]).await?) } }
            @if !pulse.items.is_empty() { (outline::on_record(request, &pulse.items)) }
        }
    })
}

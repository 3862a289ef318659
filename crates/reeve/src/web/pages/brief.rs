//! The brief: what needs the reader, and then what has happened since they last looked.

use maud::{Markup, html};
use reeve_core::task::TaskStatus;
use reeve_core::text::count;
use reeve_engine::report::NodeSummary;
use reeve_ops::Operation;
use reeve_ops::history::ShowBrief;
use serde::Deserialize;

use super::parts::{clock, cost, table, task_link};
use super::prose::prose;
use super::{View, forge, history, inbox};
use crate::Result;
use crate::present::links;
use crate::web::request::RequestContext;

/// How many lines each list has at most.
const LISTED: usize = 20;
const SPANS: [(u32, &str); 3] = [(24, "A day"), (7 * 24, "A week"), (30 * 24, "30 days")];

#[derive(Deserialize)]
struct SpanQuery {
    hours: Option<u32>,
}

pub async fn show(request: RequestContext) -> Result<View> {
    let SpanQuery { hours } = request.query()?;
    let brief = ShowBrief {
        hours,
        since_last_look: hours.is_none(),
    }
    .run(&request.call())
    .await?;
    let waiting = inbox::entries(&brief.decisions, &brief.stalled.stalled);
    let waiting_count = brief.counts.decisions + brief.stalled.stalled_count;
    let with_status = |status| brief.open.iter().filter(move |task| task.status == status);
    let surprises: Vec<_> = brief.surprises().take(LISTED).cloned().collect();
    let limits: Vec<String> = brief.limits().collect();
    let queued = brief.count_open(TaskStatus::Queued);
    let standing = |task: &NodeSummary| html! { span.sentence { (prose(&task.standing)) } };
    let open = |heading, status| {
        tasks(
            &request,
            heading,
            with_status(status),
            brief.count_open(status),
            standing,
        )
    };
    let body = html! {
        (history::top(&request, "brief"))
        section data-key="waiting" {
            h2 { (brief.needs()) }
            ul.waiting-list {
                @for entry in waiting.iter().take(LISTED) {
                    li { a href=(request.link(format!("inbox/{}", entry.id))) { (entry.line) } }
                }
            }
            @if waiting_count > LISTED { p { a href=(request.link("inbox")) { "See all " (waiting_count) " in the inbox" } } }
        }
        (forge::trouble(&brief.forge_problems))
        (open("Open pull requests", TaskStatus::Submitted))
        (open("Paused", TaskStatus::Paused))
        section data-key="span" {
            h2 { "Since " (clock(brief.since)) }
            nav.chips aria-label="How far back" {
                a href=(request.link("brief")) aria-current=[hours.is_none().then_some("true")] { "Since you last looked" }
                @for (span, label) in SPANS {
                    a href=(request.with("hours", &span.to_string())) aria-current=[(hours == Some(span)).then_some("true")] { (label) }
                }
            }
            p {
                (brief.outcome()) "."
                @if queued > 0 { " Still to do: " a href=(request.link("tasks?status=queued")) { (count(queued, "task")) } "." }
            }
            @for limit in &limits { p.aside.sentence { (limit) } }
        }
        @if !surprises.is_empty() { section data-key="events" { h2 { "Worth knowing" } (history::entries(&request, &surprises)) } }
        (tasks(&request, "Done", brief.done.iter().rev(), brief.counts.done, standing))
        (open("Under way", TaskStatus::Running))
        (tasks(&request, "Plans", brief.initiatives.iter(), brief.counts.initiatives, |plan| html! { (plan.summary()) }))
    };
    Ok(View::new("Brief", body))
}

/// A section with the first few of `total` tasks.
fn tasks<'a>(
    request: &RequestContext,
    heading: &str,
    tasks: impl Iterator<Item = &'a NodeSummary>,
    total: usize,
    remark: impl Fn(&NodeSummary) -> Markup,
) -> Markup {
    let rows = html! {
        @for task in tasks.take(LISTED) {
            tr {
                td.lead {
                    (task_link(request, &task.id, &task.title)) small { (remark(task)) }
                    (forge::line(&links::to(task.issue.as_ref(), task.pull_request.as_deref())))
                }
                td.figure { (cost(task.cost())) }
            }
        }
    };
    html! {
        @if total > 0 {
            section data-key=(heading) {
                h2 { (heading) }
                (table(&["Task", "Cost"], rows))
                @if total > LISTED { p.aside { "And " (total - LISTED) " more." } }
            }
        }
    }
}

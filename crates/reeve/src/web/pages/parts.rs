//! The small pieces that pages share.

use jiff::Timestamp;
use maud::{Markup, Render, html};
use reeve_core::id::TaskId;
use reeve_core::money::{Cost, Usd};
use reeve_core::page::Page;
use reeve_core::task::Task;
use reeve_core::text::headline;
use reeve_engine::report::stalled::PlanState;

use super::prose::unlinked;
use crate::present::labels;
use crate::present::words::{self, Tone};
use crate::web::request::RequestContext;

pub fn icon(outline: &str) -> Markup {
    html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(outline) {} } }
}

/// A name such as `full_auto`, as words.
pub fn spaced(name: &str) -> String {
    name.replace('_', " ")
}

/// A capability's label, with its id beside it.
pub fn capability(id: &str) -> Markup {
    html! { span.sentence { (labels::capability(id)) } " " code.id { (id) } }
}

/// The class that colours a status.
pub fn colour(status: &str) -> &'static str {
    if status == "queued" {
        Tone::Quiet.class()
    } else {
        words::tone(status).class()
    }
}

pub fn badge(status: &str) -> Markup {
    html! { span class={ "badge " (colour(status)) } data-status=(status) { (spaced(status)) } }
}

/// The status to show. A parent node is stored as `queued` until it is over, and shows its `state` instead.
pub fn status_of(task: &Task, state: Option<&PlanState>) -> &'static str {
    state.map_or(task.status.as_str(), |state| state.as_str())
}

/// An instant, which the script shows in the reader's zone.
pub fn clock(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) data-clock="date" { (words::time(at)) } }
}

/// Marks a waiting result that has failed its check.
pub fn check_failed(has_passed: Option<bool>) -> Markup {
    html! { @if has_passed == Some(false) { span.badge.bad { "check failed" } } }
}

pub fn ago(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) title=(words::time(at)) { (words::ago(at)) } }
}

pub fn task_link(request: &RequestContext, id: &TaskId, label: impl Render) -> Markup {
    html! { a href=(request.link(format!("tasks/{id}"))) { (label) } }
}

pub fn amount(usd: Usd) -> Markup {
    html! { @if usd > Usd::ZERO { (usd) } }
}

pub fn cost(cost: Cost) -> Markup {
    html! { @if cost.total > Usd::ZERO { (cost) } }
}

/// A progress bar that shows `part` of `whole`.
pub fn bar(label: &str, part: u64, whole: u64) -> Markup {
    html! { progress aria-label=(label) value=(part.min(whole)) max=(whole.max(1)) {} }
}

/// A page's heading, with its tabs and its main action.
pub fn masthead(
    request: &RequestContext,
    title: &str,
    tabs: &[(&str, &str)],
    current: &str,
    action: Markup,
) -> Markup {
    html! {
        .masthead { h1 { (title) } @if request.may_write() { .actions { (action) } } }
        @if !tabs.is_empty() {
            nav.tabs aria-label=(title) {
                @for (page, label) in tabs {
                    a href=(request.link(page))
                        aria-current=[(*page == current).then_some("page")]
                    {
                        (label)
                    }
                }
            }
        }
    }
}

pub fn empty(heading: &str, advice: Markup) -> Markup {
    html! { section.empty { h2 { (heading) } p { (advice) } } }
}

/// One line of a `dl.facts`. It is left out if it has no value.
pub fn fact(label: &str, value: impl Render) -> Markup {
    let value = value.render();
    html! { @if !value.0.is_empty() { div { dt { (label) } dd { (value) } } } }
}

/// A table. On a phone, each row becomes a block, and its cells flow.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    let is_figure = |heading: &str| {
        matches!(
            heading,
            "Cost" | "Spent" | "Cap" | "Tokens" | "Runs" | "Estimate" | "Each accepted"
        )
    };
    html! {
        table.rows {
            thead {
                tr {
                    @for heading in headings {
                        th.figure[is_figure(heading)] scope="col" { (heading) }
                    }
                }
            }
            tbody { (rows) }
        }
    }
}

/// The link to the next page of a list, if there is one.
pub fn older<T>(request: &RequestContext, page: &Page<T>) -> Markup {
    html! {
        @if let Some(cursor) = &page.next {
            p.more { a.button href=(request.with("cursor", cursor)) { "Older" } }
        }
    }
}

/// The reasons why a result was held back for review, if there are any.
pub fn held_back(reasons: &[String]) -> Markup {
    html! {
        @if !reasons.is_empty() {
            small { "Held back: " (unlinked(&headline(&reasons.join("; "), 300))) }
        }
    }
}

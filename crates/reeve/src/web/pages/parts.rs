//! The small pieces that pages share.

use jiff::Timestamp;
use maud::{Markup, Render, html};
use reeve_core::id::TaskId;
use reeve_core::money::{Cost, Usd};
use reeve_core::page::Page;
use reeve_core::task::{Task, TaskStatus};
use reeve_core::text::headline;

use crate::present::words::{self, Tone};
use crate::web::request::RequestContext;

pub fn icon(outline: &str) -> Markup {
    html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(outline) {} } }
}

/// One of reeve's own messages, with its commands set as code.
pub fn prose(text: &str) -> Markup {
    // The style sheet capitalises the first letter of a sentence. An empty span in front prevents
    // that when the text starts with a path or a name.
    let first_word = text.split([' ', ',']).next().unwrap_or_default();
    let starts_with_name = !first_word.chars().all(char::is_alphabetic);
    html! {
        @if starts_with_name { span.sentence {} }
        @for (index, piece) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
    }
}

/// A name such as `code_remediation`, as words.
pub fn spaced(name: &str) -> String {
    let word = |word: &str| {
        if ["pr", "prd", "ux"].contains(&word) {
            word.to_uppercase()
        } else {
            word.to_owned()
        }
    };
    name.split('_').map(word).collect::<Vec<_>>().join(" ")
}

/// A label of the command line's, as a page shows it.
pub fn capitalised(label: &str) -> String {
    label[..1].to_uppercase() + &label[1..]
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

/// The status to show. A parent node is stored as `queued` until it is over, and is shown as
/// `open`.
pub fn status_of(task: &Task) -> &'static str {
    if !task.is_runnable() && task.status == TaskStatus::Queued {
        "open"
    } else {
        task.status.as_str()
    }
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
            small { "Held back: " (prose(&headline(&reasons.join("; "), 300))) }
        }
    }
}

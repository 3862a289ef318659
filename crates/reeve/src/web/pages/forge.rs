//! What pages show of a forge: links, trouble, and the button that polls it.

use maud::{Markup, html};
use reeve_core::problem::Problem;

use super::forms::form;
use super::parts::fact;
use super::prose::{prose, shown_hint};
use crate::present::labels::capitalised;
use crate::present::links::Link;
use crate::web::request::RequestContext;

fn anchor(link: &Link<'_>, label: &str) -> Markup {
    html! {
        @match link.url { Some(url) => a href=(url) rel="noreferrer" { (label) }, None => (label) }
        @if let Some((words, tone)) = &link.state { " " span class={ "badge " (tone.class()) } { (words) } }
    }
}

/// Lines for a `dl.facts`.
pub fn facts(links: &[Link<'_>]) -> Markup {
    html! { @for link in links { (fact(&capitalised(link.noun), anchor(link, &link.name))) } }
}

/// A line under a task's title in a list.
pub fn line(links: &[Link<'_>]) -> Markup {
    html! {
        @if !links.is_empty() {
            small.links {
                @for link in links { span { (anchor(link, &format!("{} {}", capitalised(link.noun), link.name))) } }
            }
        }
    }
}

pub fn trouble(problems: &[Problem]) -> Markup {
    html! {
        @for problem in problems {
            p.notice.waiting {
                "In the last poll of the forge, " (prose(&problem.message)) "."
                @if let Some(hint) = shown_hint(problem.hint.as_deref()) { " " span.sentence { (prose(&hint)) "." } }
            }
        }
    }
}

pub fn sync_button(request: &RequestContext) -> Markup {
    form(
        request,
        "forge/sync",
        "The forge is checked",
        None,
        html! { button { "Check the forge now" } },
    )
}

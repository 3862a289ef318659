//! The inbox: all that waits for a person, with one entry open.
//!
//! The script puts the open entry's id in the address, so that a redraw never swaps it just
//! before a key press decides it.

use maud::{Markup, html};
use reeve_core::decision::{Decision, Subject};
use reeve_core::id::WorkspaceId;
use reeve_core::page::Listed;
use reeve_core::problem::Code;
use reeve_core::text::{count, headline};
use reeve_core::workspace::WorkspaceState;
use reeve_engine::admin::workspaces;
use reeve_engine::report::stalled::Stalled;
use reeve_engine::report::{forge_trouble, review};
use reeve_engine::work::lookup;
use reeve_ops::Operation;
use reeve_ops::decisions::{Inbox, ListDecisions};

use super::parts::{
    ago, amount, badge, check_failed, empty, held_back, masthead, older, task_link,
};
use super::prose::{prose, unlinked};
use super::{View, approve, card, document, stalled};
use crate::Result;
use crate::present::card::Heading;
use crate::present::links;
use crate::web::request::RequestContext;

/// One line of the inbox.
pub struct Entry<'a> {
    /// That of a card, or of a stalled task.
    pub id: &'a str,
    pub line: Markup,
}

pub fn entries<'a>(cards: &'a [Listed<Decision>], stalled: &'a [Stalled]) -> Vec<Entry<'a>> {
    let cards = cards.iter().map(|one| Entry {
        id: one.id.as_str(),
        line: card_line(one),
    });
    let stalled = stalled.iter().map(|one| Entry {
        id: one.task_id.as_str(),
        line: stalled_line(one),
    });
    cards.chain(stalled).collect()
}

fn card_line(one: &Listed<Decision>) -> Markup {
    let heading = Heading::in_list(one);
    let title = one.task_title.as_deref().unwrap_or_default();
    html! {
        span.eyebrow {
            @if one.check_passed == Some(false) { (check_failed(one.check_passed)) }
            @else { span class={ "badge " (heading.tone.class()) } { (heading.name) } }
            (ago(one.created_at))
            span { (amount(one.task_cost_usd.unwrap_or_default())) }
            @if let Some(link) = links::to(one.task_issue.as_ref(), one.task_pull_request.as_deref()).last() { span { (link.noun) " " (link.name) } }
        }
        @match one.subject {
            Subject::Promotion(_) => span.sentence { (headline(&one.summary, 90)) },
            Subject::Result | Subject::Plan(_) => { span { (title) } (held_back(&one.held_back)) }
            Subject::Question | Subject::ForgeComment => { span { (title) } small { (headline(&document::plain(&one.summary), 400)) } }
            _ => { span { (title) } small.sentence { (unlinked(&headline(&one.summary, 400))) } }
        }
    }
}

fn stalled_line(one: &Stalled) -> Markup {
    html! {
        span.eyebrow { span.sentence { (badge(one.state)) } span { (amount(one.cost_usd)) } }
        span { (one.title) }
        small.sentence { (unlinked(&headline(&one.reason, 400))) }
    }
}

pub async fn show(request: RequestContext) -> Result<View> {
    let Inbox { cards, stalled } = ListDecisions { all: false }.run(&request.call()).await?;
    let entries = entries(&cards.items, &stalled.stalled);
    let top = top(&request, &cards.items).await?;
    let wanted = Some(request.id.as_str()).filter(|id| !id.is_empty());
    let Some(wanted) = wanted.or(entries.first().map(|entry| entry.id)) else {
        let advice = html! {
            "Results, questions, plans and failures arrive here. "
            @if request.may_write() {
                a href=(request.link("new-task")) { "Give the team a task" } ", or "
                a href=(request.link("new-plan")) { "have a goal planned" } "."
            }
        };
        return Ok(View::new(
            "Inbox",
            html! { (top) (empty("Nothing waits for you", advice)) },
        ));
    };

    let open_stalled = stalled
        .stalled
        .iter()
        .find(|one| one.task_id.as_str() == wanted);
    let review = match open_stalled {
        Some(_) => None,
        None => match review::of(&request.cx, wanted).await {
            // A task that was stalled, and has moved on, may have no card.
            Err(problem) if problem.code == Code::NotFound => lookup::task(&request.cx, wanted)
                .await
                .map(|_| None)
                .map_err(|_| problem)?,
            found => Some(found?),
        },
    };
    let open_id = review
        .as_ref()
        .map_or(wanted, |review| review.card.decision.id.as_str());
    let index = entries.iter().position(|entry| entry.id == open_id);
    let after = entries
        .get(index.map_or(0, |index| index + 1))
        .map(|entry| entry.id);
    let before = index
        .and_then(|index| entries[..index].last())
        .map(|entry| entry.id);
    let cursor = request
        .page
        .cursor
        .map(|cursor| format!("?cursor={cursor}"))
        .unwrap_or_default();
    let page = |id: &str| format!("inbox/{id}{cursor}");
    let shortcut = |id| {
        [(after, "j"), (before, "k")]
            .into_iter()
            .find(|(near, _)| *near == Some(id))
            .map(|(_, key)| key)
    };
    let next = after.or(before).map_or("inbox".to_owned(), page);
    let unlisted = stalled.stalled_count - stalled.stalled.len();

    let body = html! {
        (top)
        .inbox {
            nav.queue aria-label="Waiting for you" {
                ul {
                    @for Entry { id, line } in &entries {
                        li data-key=(id) {
                            a href=(request.link(page(id))) aria-keyshortcuts=[shortcut(id)]
                                aria-current=[(*id == open_id).then_some("true")] { (line) }
                        }
                    }
                }
                @if entries.is_empty() { p.aside { "Nothing else waits for you." } }
                @if unlisted > 0 { p.aside { a href=(request.link("tasks")) { (unlisted) " more have stalled" } } }
                (older(&request, &cards))
                label.check.keys { input #keys type="checkbox" checked; "One-key shortcuts; " kbd { "J" } kbd { "K" } " move" }
            }
            @match (&review, open_stalled) {
                (Some(review), _) => (card::render(&request, review, &next).await?),
                (None, Some(entry)) => (stalled::render(&request, entry, &next).await?),
                (None, None) => {
                    @let task = lookup::task(&request.cx, wanted).await?;
                    (empty("It does not wait for you", task_link(&request, &task.id, &task.title)))
                }
            }
        }
    };
    Ok(View::new("Inbox", body))
}

/// The heading, and what a person should know of the workspace itself.
async fn top(request: &RequestContext, cards: &[Listed<Decision>]) -> Result<Markup> {
    let results = cards.iter().filter(|one| one.subject == Subject::Result);
    let results: Vec<&str> = results.map(|one| one.id.as_str()).collect();
    let actions = html! {
        @if results.len() > 1 { a.button href=(approve::link(request, &results)) { "Approve several…" } }
        a.button href=(request.link("new-task")) { "New task" }
    };
    let status = workspaces::status(&request.cx).await?;
    let may_open = |id: &WorkspaceId| request.workspaces.iter().any(|one| one.id == *id);
    let joined_with_cards = status
        .joined
        .iter()
        .filter(|other| other.pending_decisions > 0 && may_open(&other.id));
    Ok(html! {
        (masthead(request, "Inbox", &[], "", actions))
        @if let Some(warning) = request.cx.settings_warning().await? { p.notice.waiting.sentence { (prose(&warning)) } }
        (super::forge::trouble(&forge_trouble::of(&request.cx).await?))
        @if status.workspace.state == WorkspaceState::Missing {
            p.notice.waiting { "This workspace's folder has been moved, replaced or deleted, so nothing runs or lands." }
        }
        @for other in joined_with_cards {
            p.notice.waiting {
                a href={ "/w/" (other.id) "/inbox" } { (count(other.pending_decisions as usize, "card")) }
                " from " (other.root) " also waiting."
            }
        }
    })
}

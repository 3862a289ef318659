//! The inbox: what waits for a person, with one card open.
//!
//! The script puts the open card's id in the address, so that a redraw never swaps the card just
//! before a key press decides it.

use maud::html;
use reeve_core::decision::{Decision, DecisionStatus};
use reeve_core::id::WorkspaceId;
use reeve_core::page::Listed;
use reeve_core::text::{count, headline};
use reeve_core::workspace::WorkspaceState;
use reeve_engine::admin::workspaces;
use reeve_engine::report::listed;
use reeve_engine::work::lookup;

use super::parts::{ago, amount, empty, held_back, masthead, older, prose};
use super::{View, card};
use crate::Result;
use crate::present::card::Heading;
use crate::web::request::RequestContext;

pub async fn show(request: RequestContext) -> Result<View> {
    let pending =
        lookup::decisions(&request.cx, Some(DecisionStatus::Pending), request.page).await?;
    let pending = listed::page(&request.cx, pending).await?;
    let wanted = Some(request.id.as_str())
        .filter(|id| !id.is_empty())
        .or(pending.items.first().map(|one| one.id.as_str()));
    let new = html! { a.button href=(request.link("new-task")) { "New task" } };
    let status = workspaces::status(&request.cx).await?;
    let may_open = |id: &WorkspaceId| request.workspaces.iter().any(|one| one.id == *id);
    let joined_with_cards = status
        .joined
        .iter()
        .filter(|other| other.pending_decisions > 0 && may_open(&other.id));
    let top = html! {
        (masthead(&request, "Inbox", &[], "", new))
        @if let Some(warning) = request.cx.settings_warning().await? {
            p.notice.waiting.sentence { (prose(&warning)) }
        }
        @if status.workspace.state == WorkspaceState::Missing {
            p.notice.waiting {
                "This workspace's folder has been moved, replaced or deleted, "
                "so nothing runs or lands."
            }
        }
        @for other in joined_with_cards {
            p.notice.waiting {
                a href={ "/w/" (other.id) "/inbox" } {
                    (count(other.pending_decisions as usize, "card"))
                }
                " from " (other.root) " also waiting."
            }
        }
    };
    let Some(wanted) = wanted else {
        let advice = html! {
            "Results, questions and plans arrive here for your verdict. "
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
    let open = lookup::card(&request.cx, wanted).await?;
    let index = pending
        .items
        .iter()
        .position(|one| one.id == open.decision.id);
    let after = pending.items.get(index.map_or(0, |index| index + 1));
    let before = index.and_then(|index| pending.items[..index].last());
    let cursor = request
        .page
        .cursor
        .map(|cursor| format!("?cursor={cursor}"))
        .unwrap_or_default();
    let page = |one: &Listed<Decision>| format!("inbox/{}{cursor}", one.id);
    let shortcut = |one| {
        [(after, "j"), (before, "k")]
            .into_iter()
            .find(|(near, _)| *near == Some(one))
            .map(|(_, shortcut)| shortcut)
    };
    let next = after.or(before).map_or("inbox".to_owned(), page);
    let body = html! {
        (top)
        .inbox {
            nav.queue aria-label="Waiting for you" {
                ul {
                    @for one in &pending.items {
                        li data-key=(one.id) {
                            a href=(request.link(page(one))) aria-keyshortcuts=[shortcut(one)]
                                aria-current=[(one.id == open.decision.id).then_some("true")]
                            {
                                span.eyebrow {
                                    span class={ "badge " (Heading::of(one).tone.class()) } {
                                        (Heading::of(one).name)
                                    }
                                    (ago(one.created_at))
                                    span { (amount(one.task_cost_usd.unwrap_or_default())) }
                                }
                                span.sentence { (headline(&one.summary, 90)) }
                                (held_back(&one.held_back))
                            }
                        }
                    }
                }
                @if pending.items.is_empty() { p.aside { "Nothing else waits for you." } }
                (older(&request, &pending))
                label.check.keys {
                    input #keys type="checkbox" checked;
                    "One-key shortcuts; " kbd { "J" } kbd { "K" } " move"
                }
            }
            (card::render(&request, &open, &next).await?)
        }
    };
    Ok(View::new("Inbox", body))
}

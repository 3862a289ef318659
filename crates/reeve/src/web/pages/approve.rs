//! Approves several results at once, after showing what each one is.
//!
//! The address names the cards, so that no result can join them unseen.

use std::collections::HashSet;

use maud::{Markup, html};
use reeve_core::decision::{DecisionStatus, Subject};
use reeve_core::money::Cost;
use reeve_core::patch;
use reeve_core::text::{count, some_of};
use reeve_engine::report::review;
use reeve_engine::work::lookup::{self, Card};
use serde::Deserialize;

use super::forms::form;
use super::parts::{badge, empty};
use super::{View, card};
use crate::Result;
use crate::present::{verdict, words};
use crate::web::refusal::invalid;
use crate::web::request::RequestContext;

pub const MAX_CARDS: usize = 100;

/// The page for the first of `ids`, each that of a card or of its task.
pub fn link(request: &RequestContext, ids: &[&str]) -> String {
    request.link(format!(
        "approve?ids={}",
        ids[..ids.len().min(MAX_CARDS)].join(",")
    ))
}

#[derive(Deserialize)]
struct CardsQuery {
    #[serde(default)]
    ids: String,
}

pub async fn show(request: RequestContext) -> Result<View> {
    let CardsQuery { ids } = request.query()?;
    let ids: Vec<&str> = ids.split_terminator(',').collect();
    if ids.len() > MAX_CARDS {
        return Err(invalid(format!(
            "at most {MAX_CARDS} cards can be approved at once"
        )));
    }
    let mut cards = Vec::new();
    for id in ids {
        cards.push(lookup::card(&request.cx, id).await?);
    }
    // A result lists all that it is built on, so the fewer of those are here, the earlier it lands.
    let here: HashSet<_> = cards.iter().map(|card| card.task.id.clone()).collect();
    let depth = |card: &Card| {
        card.task
            .built_on
            .iter()
            .filter(|below| here.contains(&below.task_id))
            .count()
    };
    cards.sort_by_key(|card| (depth(card), card.decision.created_at));
    cards.dedup_by_key(|card| card.decision.id.clone());

    let tasks: Vec<_> = cards.iter().map(|card| card.task.clone()).collect();
    let costs = lookup::costs(&request.cx, &tasks).await?;
    let mut entries = Vec::new();
    for card in &cards {
        entries.push(
            entry(
                &request,
                card,
                costs.get(&card.task.id).copied().unwrap_or_default(),
            )
            .await,
        );
    }
    let list = html! { ol.several { @for entry in entries { (entry) } } };
    let fields = html! {
        (list)
        .actions {
            button.primary { "Approve those that are ticked" }
            span.aside { "They land in this order, up to the first that cannot." }
        }
    };
    let body = html! {
        .masthead { h1 { "Approve " (count(cards.len(), "result")) } }
        @if cards.is_empty() { (empty("No result is named", html! { a href=(request.link("inbox")) { "Go to the inbox" } })) }
        @else if request.may_write() && cards.iter().any(can_be_ticked) {
            (form(&request, "decisions/approve", "Approved", Some("inbox"), fields))
        } @else { (list) }
    };
    Ok(View::new("Approve several", body))
}

/// A result that has raised an alarm can be approved only on its own card, where that takes a second step.
fn can_be_ticked(
    Card {
        decision, receipt, ..
    }: &Card,
) -> bool {
    decision.status == DecisionStatus::Pending
        && decision.subject == Subject::Result
        && receipt.as_ref().is_none_or(|run| run.alarms().is_empty())
}

async fn entry(request: &RequestContext, card: &Card, cost: Cost) -> Markup {
    let Card {
        decision,
        task,
        artifact,
        receipt,
        content,
    } = card;
    let risks = review::risks_of(&request.cx, card).await;
    let covers = match (artifact, receipt) {
        (Some(_), _) if content.is_empty() => "It changes nothing".to_owned(),
        (Some(artifact), Some(run)) if artifact.commits.is_some() => {
            let size = patch::size(&patch::parse(&String::from_utf8_lossy(content)));
            let branch = match task.open_pull_request() {
                Some(pull) => &pull.branch,
                None => task.target_branch.as_deref().unwrap_or("a new branch"),
            };
            format!("{size}, for {branch}: {}", some_of(&run.changed_files))
        }
        (Some(artifact), _) => format!("A document, {}", words::file_name(artifact)),
        (None, _) => String::new(),
    };
    html! {
        li.panel data-key=(decision.id) {
            .heading {
                h2 {
                    @if can_be_ticked(card) && request.may_write() {
                        label.check { input type="checkbox" name="ids" value=(decision.id) data-many checked; (task.title) }
                    } @else { (task.title) }
                }
                a href=(request.link(format!("inbox/{}", decision.id))) { "Open its card" }
            }
            @if decision.status != DecisionStatus::Pending { p { (badge(decision.status.as_str())) } }
            @else if !can_be_ticked(card) { p.notice.bad { "This one is left out. Decide it on its own card." } }
            p.notice.waiting.has-draft data-keep hidden {
                "You have written on its card, and that would be lost here. Approve the others, and then decide it there."
            }
            p.aside { (covers) }
            (card::marks(&verdict::marks(card, &risks, cost), &risks))
        }
    }
}

//! A task's page: its status, buttons, result, runs and transcript. For a parent node, its tree.

use maud::{Markup, html};
use reeve_core::decision::DecisionStatus;
use reeve_core::money::Usd;
use reeve_core::page::PageRequest;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, Kind, Priority, Task, TaskStatus};
use reeve_core::text::headline;
use reeve_engine::report::pulse::{self, Pulse};
use reeve_engine::work::lookup;
use serde::Deserialize;

use super::forms::{field, form, whom};
use super::parts::{ago, badge, bar, empty, fact, prose, spaced, status_of, table, task_link};
use super::{View, outline, run};
use crate::Result;
use crate::present::card::Heading;
use crate::present::moves::{self, Offer};
use crate::present::words;
use crate::web::request::RequestContext;

#[derive(Deserialize)]
struct RunQuery {
    run: Option<String>,
}

pub async fn show(request: RequestContext) -> Result<View> {
    let cx = &request.cx;
    let RunQuery { run: chosen } = request.query()?;
    let task = lookup::task(cx, &request.id).await?;
    let pulse = pulse::pulse(cx, task.id.as_str()).await?;
    let runs = lookup::receipts(cx, Some(&task.id), PageRequest::first(1000))
        .await?
        .items;
    let shown = runs
        .iter()
        .find(|run| Some(run.run_id.as_str()) == chosen.as_deref())
        .or(runs.first());
    let product = match shown.and_then(|run| run.artifact_id.as_ref()) {
        Some(id) if task.kind == Kind::Task => {
            Some(lookup::artifact_even_if_pruned(cx, id.as_str()).await?)
        }
        _ => None,
    };
    let plan_decision = pulse
        .decisions
        .iter()
        .find(|one| pulse.proposed && one.task_id == task.id && one.subject.moves_task());
    let proposal = match plan_decision {
        Some(decision) => lookup::decision(cx, decision.id.as_str())
            .await?
            .take_plan(),
        None => None,
    };
    let offers = moves::offered(&task, &pulse);
    let is_stuck = matches!(task.status, TaskStatus::Failed | TaskStatus::Blocked)
        && task.blocked_by.is_none();
    let error = match runs.first() {
        Some(latest) if is_stuck => latest.error.as_ref(),
        _ => None,
    };
    let pending = pulse
        .decisions
        .iter()
        .filter(|one| one.status == DecisionStatus::Pending);
    let body = html! {
        .masthead {
            div {
                p.eyebrow { (badge(status_of(&task))) span { (task.kind) " " code { (task.id) } } }
                h1 { (task.title) }
            }
            (buttons(&request, &task, &offers))
        }
        @if let Some(error) = error { (run::failure(error)) }
        @for one in pending.take(5) {
            p class={ "notice call " (Heading::of(one).tone.class()) } {
                span {
                    strong { (Heading::of(one).name) ": " } (prose(&headline(&one.summary, 300)))
                }
                a.button href=(request.link(format!("inbox/{}", one.id))) { "Open the card" }
            }
        }
        .panel {
            dl.facts { (facts(&request, &task, &pulse, &runs).await?) }
            (tell(&request, &task))
            (revert(&request, &task))
            (handoff(&request, &task, &offers).await?)
        }
        @if let Some(plan) = &proposal {
            section { h2 { "The plan, as offered" } (outline::offered(plan)) }
        } @else if !pulse.items.is_empty() {
            section { h2 { "The plan" } (outline::on_record(&request, &pulse.items)) }
        } @else if !task.is_runnable() {
            (empty("It holds no work yet", html! { "Add a task to it, with the button above." }))
        }
        @if let Some((artifact, content)) = &product {
            section data-key="result" {
                h2 { "Result" } (run::product(&request, artifact, content))
            }
        }
        @if let Some(shown) = shown {
            section data-key="runs" {
                h2 { "Runs" }
                (run_table(&request, &runs, shown))
                @if let Some(older) = shown.error.as_ref().filter(|older| Some(*older) != error) {
                    (run::failure(older))
                }
                .panel { dl.facts { (run::observations(&request, shown).await?) } }
            }
            section data-key=(shown.run_id) {
                h2 { "Transcript" } (run::transcript(&request, shown).await)
            }
        }
    };
    let follows = shown
        .filter(|run| run.ended_at.is_none())
        .map(|run| run.run_id.clone());
    Ok(View {
        title: task.title,
        body,
        follows,
    })
}

async fn facts(
    request: &RequestContext,
    task: &Task,
    Pulse { root, .. }: &Pulse,
    runs: &[Receipt],
) -> Result<Markup> {
    let mut related = Vec::new();
    let after = task.depends_on.iter().take(20).map(|id| ("After", id));
    for (label, id) in task.parent_id.iter().map(|id| ("Part of", id)).chain(after) {
        let other = lookup::task(&request.cx, id.as_str()).await?;
        related.push(fact(
            label,
            html! { (task_link(request, id, &other.title)) " " (badge(status_of(&other))) },
        ));
    }
    let is_task = task.kind == Kind::Task;
    let cost = if is_task {
        runs.iter().map(Receipt::cost).sum()
    } else {
        root.cost()
    };
    Ok(html! {
        @if task.is_runnable() && task.status != TaskStatus::Failed {
            (fact("Now", html! {
                @if task.status == TaskStatus::Queued && task.started {
                    "Started, and runs when its turn comes. "
                }
                @if task.status == TaskStatus::Paused && task.run_id.is_some() {
                    "It is paused, and its work is kept"
                } @else {
                    "It " (prose(&root.standing))
                }
            }))
        }
        @if is_task {
            (fact("Agent", html! {
                a href=(request.link(format!("team/{}", task.agent))) { (task.agent) }
                " · " (spaced(&task.capability))
                small { (words::why_this_agent(task)) }
            }))
        } @else if root.tasks > 0 {
            (fact("Done", html! {
                (bar("Done", root.done as u64, root.tasks as u64))
                " " (root.done) " of " (root.tasks)
            }))
        }
        (fact("Cost", html! {
            strong { (cost) } " so far"
            @if root.estimate_usd > Usd::ZERO {
                "; what has yet to run is estimated at " (root.estimate_usd)
            }
        }))
        @if let Some(landed) = &task.landed {
            (fact("Landed", html! {
                code { (landed.commit.get(..10).unwrap_or(&landed.commit)) } " on " (landed.branch)
            }))
        }
        @if let Some(reverted) = &task.reverted {
            (fact("Reverted", html! {
                "By " code { (reverted.commit.get(..10).unwrap_or(&reverted.commit)) }
            }))
        }
        @for line in related { (line) }
        @if task.priority != Priority::Normal { (fact("Priority", task.priority.as_str())) }
        (fact("Added", ago(task.created_at)))
        @if task.description.trim() != task.title {
            (fact("Request", html! { p.text { (task.description.trim()) } }))
        }
        (fact("Notes", html! { @for note in &task.notes { p.text { (note) } } }))
        (fact("Messages", html! { @for message in &task.messages { p.text { (message) } } }))
        @for one in &task.answers {
            (fact("Asked", html! {
                p.text { (one.question) }
                p.text { strong { (one.answer.as_deref().unwrap_or("No answer")) } }
            }))
        }
    })
}

/// The buttons for all moves except a handoff, which needs an agent's name and has its own form.
fn buttons(request: &RequestContext, task: &Task, offers: &[Offer]) -> Markup {
    let button = |offer: &Offer| {
        let Offer {
            action,
            is_primary,
            done,
            question,
            ..
        } = offer;
        html! {
            button.primary[*is_primary].danger[*action == Action::Cancel] data-key=(action)
                formaction=(request.api(format!("tasks/{}/{action}", task.id))) data-done=(done)
                data-confirm=[question]
            {
                span.sentence { (action) }
            }
        }
    };
    let row = html! {
        .actions {
            @if !task.is_runnable() && !task.status.is_over() {
                a.button href=(request.link(format!("new-task?parent={}", task.id))) {
                    "Add a task"
                }
                a.button href=(request.link(format!("sessions?scope={}", task.id))) {
                    "Run under one cap"
                }
            }
            @for offer in offers.iter().filter(|offer| offer.action != Action::Handoff) {
                (button(offer))
            }
        }
    };
    form(request, &format!("tasks/{}", task.id), "", None, row)
}

fn tell(request: &RequestContext, task: &Task) -> Markup {
    let can_listen =
        task.is_runnable() && !task.status.is_over() && task.status != TaskStatus::Review;
    let fields = html! {
        (field("Message", html! { textarea name="note" rows="2" required {} }))
        .actions { button { "Send the message" } }
    };
    let route = format!("tasks/{}/tell", task.id);
    html! {
        @if can_listen && request.may_write() {
            details data-key="tell" {
                summary { "Tell its agent something" }
                (form(request, &route, "The message is sent", None, fields))
            }
        }
    }
}

fn revert(request: &RequestContext, task: &Task) -> Markup {
    let fields = html! {
        (field("Why, for the commit's message", html! { input name="note"; }))
        .actions { button.danger { "Revert it" } }
    };
    let route = format!("tasks/{}/revert", task.id);
    html! {
        @if task.landed.is_some() && task.reverted.is_none() && request.may_write() {
            details data-key="revert" {
                summary { "Undo it with a new commit" }
                (form(request, &route, "Reverted", None, fields))
            }
        }
    }
}

async fn handoff(request: &RequestContext, task: &Task, offers: &[Offer]) -> Result<Markup> {
    if !offers.iter().any(|offer| offer.action == Action::Handoff) || !request.may_write() {
        return Ok(Markup::default());
    }
    let fields = html! {
        .fields {
            (field("To", whom(&request.cx.catalog().await?, "Choose", "its best fit")))
            (field("Note for them", html! { input name="note"; }))
        }
        .actions { button data-needs="whom" { "Hand it off" } }
    };
    let route = format!("tasks/{}/handoff", task.id);
    Ok(html! {
        details {
            summary { "Hand it to another agent" }
            (form(request, &route, "Handed off", None, fields))
        }
    })
}

fn run_table(request: &RequestContext, runs: &[Receipt], shown: &Receipt) -> Markup {
    let rows = html! {
        @for (index, run) in runs.iter().enumerate() {
            tr data-key=(run.run_id) {
                td.lead {
                    a href=(request.with("run", run.run_id.as_str()))
                        aria-current=[(run == shown).then_some("true")]
                    {
                        "Run " (runs.len() - index) " · " (spaced(&run.capability))
                    }
                }
                td { (badge(words::outcome(run))) }
                td { (run.model) }
                td.figure { (words::amount(run)) }
                td { (ago(run.started_at)) }
            }
        }
    };
    table(&["Run", "Outcome", "Model", "Cost", "Started"], rows)
}

//! A task's page: its status, buttons, result, runs and transcript. For a parent node, its tree.

use maud::{Markup, html};
use reeve_core::decision::{Decision, Subject};
use reeve_core::money::Usd;
use reeve_core::page::{Listed, PageRequest};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, Kind, Priority, Task, TaskStatus};
use reeve_core::text::{count, headline};
use reeve_engine::report::pulse::{self, Pulse};
use reeve_engine::report::stalled::{self, PlanState};
use reeve_engine::report::thread;
use reeve_engine::work::lookup;
use serde::Deserialize;

use super::parts::{
    ago, badge, bar, capability, check_failed, empty, fact, status_of, table, task_link,
};
use super::product::Product;
use super::prose::prose;
use super::{View, approve, document, outline, run, steer};
use crate::Result;
use crate::present::card::Heading;
use crate::present::links;
use crate::present::{labels, moves, words};
use crate::web::request::RequestContext;

/// How many of the cards at or below a task its page names.
const MAX_CARDS: usize = 5;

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
    let state = stalled::plan_states(cx, [&task].into_iter())
        .await?
        .remove(&task.id);
    let offers = moves::offered(&task, &pulse, state);
    let is_stuck = matches!(task.status, TaskStatus::Failed | TaskStatus::Blocked)
        && task.blocked_by.is_none();
    let error = match runs.first() {
        Some(latest) if is_stuck => latest.error.as_ref(),
        _ => None,
    };
    // A card that has the same words says them for the page.
    let is_on_card = error.is_some_and(|error| {
        pulse
            .decisions
            .iter()
            .any(|one| one.summary == error.message)
    });

    let body = html! {
        .masthead {
            div {
                p.eyebrow { (badge(status_of(&task, state.as_ref()))) span { (task.kind) " " code { (task.id) } } }
                h1 { (task.title) }
            }
            (steer::buttons(&request, &task, &pulse, &offers, None))
        }
        @if let Some(error) = error.filter(|_| !is_on_card) { (run::failure(error)) }
        @if state == Some(PlanState::NotStarted) {
            p.notice.waiting { "This plan has not started. Start it, or run it under one cap." }
        }
        (cards(&request, &task, &pulse.decisions))
        .panel {
            dl.facts { (facts(&request, &task, &pulse, &runs).await?) }
            (super::thread::render(&request, &task, &thread::of(cx, &task).await?))
            (steer::options(&request, &task, None))
            (steer::tell(&request, &task))
            (steer::revert(&request, &task))
            @if offers.iter().any(|offer| offer.action == Action::Handoff) { (steer::handoff(&request, &task, None).await?) }
            (steer::follow_up(&request, &task))
            @if task.open_pull_request().is_some() || (task.issue.is_some() && task.status == TaskStatus::Blocked) { (super::forge::sync_button(&request)) }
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
                h2 { "Result" } (Product { artifact, content, revision: None, takes_comments: false }.render(&request))
            }
        }
        @if let Some(shown) = shown {
            section data-key="runs" {
                h2 { "Runs" }
                (run_table(&request, &runs, shown))
                @if let Some(older) = shown.error.as_ref().filter(|older| Some(*older) != error) {
                    (run::failure(older))
                }
                .panel { dl.facts { (run::observations(&request, shown, &[]).await?) } }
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

/// The cards that wait at or below `task`.
fn cards(request: &RequestContext, task: &Task, pending: &[Listed<Decision>]) -> Markup {
    let results: Vec<&str> = pending
        .iter()
        .filter(|one| one.subject == Subject::Result)
        .map(|one| one.id.as_str())
        .collect();
    html! {
        @if results.len() > 1 && request.may_write() {
            p.notice.call.busy {
                span { (count(results.len(), "result")) " wait for your review." }
                a.button.primary href=(approve::link(request, &results)) { "Approve several…" }
            }
        }
        @for one in pending.iter().rev().take(MAX_CARDS) {
            @let heading = Heading::in_list(one);
            @let is_question = one.subject == Subject::Question;
            p class={ "notice call " (heading.tone.class()) } {
                span {
                    strong { (heading.name) ": " }
                    @if one.task_id != task.id && heading.summary_label.is_some() { (one.task_title.as_deref().unwrap_or_default()) ". " }
                    @match one.subject {
                        Subject::Result => (one.summary),
                        Subject::Plan(_) => (one.summary.trim_start_matches("plan of ")),
                        Subject::Question | Subject::ForgeComment => (headline(&document::plain(&one.summary), 300)),
                        _ => (prose(&headline(&one.summary, 300))),
                    }
                    " " (check_failed(one.check_passed))
                }
                a.button.primary[one.task_id == task.id] href=(request.link(format!("inbox/{}", one.id))) {
                    @if is_question { "Answer it" } @else { "Open the card" }
                }
            }
        }
        @if pending.len() > MAX_CARDS {
            p.aside { a href=(request.link("inbox")) { (count(pending.len() - MAX_CARDS, "more card")) " in the inbox" } }
        }
    }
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
        let state = stalled::plan_states(&request.cx, [&other].into_iter())
            .await?
            .remove(id);
        related.push(fact(label, html! { (task_link(request, id, &other.title)) " " (badge(status_of(&other, state.as_ref()))) }));
    }
    let is_said_above = matches!(
        task.status,
        TaskStatus::Failed | TaskStatus::Blocked | TaskStatus::Review
    ) && task.blocked_by.is_none();
    let is_task = task.kind == Kind::Task;
    let cost = if is_task {
        runs.iter().map(Receipt::cost).sum()
    } else {
        root.cost()
    };
    Ok(html! {
    @if task.is_runnable() && !is_said_above {
        (fact("Now", html! {
            @match task.status {
                TaskStatus::Paused if task.run_id.is_some() => "It is paused, and its work is kept",
                TaskStatus::Paused => "It is paused",
                _ => { "It " (prose(&root.standing)) }
            }
            @if task.status == TaskStatus::Queued && task.started { small { "It is started, and runs when its turn comes." } }
        }))
    }
    @if is_task {
        (fact("Agent", html! {
            a href=(request.link(format!("team/{}", task.agent))) { (task.agent) }
            " · " (capability(&task.capability))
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
    (super::forge::facts(&links::of(task)))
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
                        "Run " (runs.len() - index) " · " (labels::capability(&run.capability))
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

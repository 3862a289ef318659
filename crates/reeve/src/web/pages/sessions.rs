//! Autonomous sessions: the list, the form that starts one, and what one did.

use maud::{Markup, html};
use reeve_core::page::PageRequest;
use reeve_core::receipt::CapKind;
use reeve_core::session::{Session, SessionStatus, SkippedTask};
use reeve_core::text::headline;
use reeve_engine::schedule::sessions;
use reeve_engine::work::lookup;
use serde::Deserialize;

use super::forms::{checkbox, choice, dollars, field, form, runner};
use super::parts::{ago, badge, bar, clock, empty, fact, older, table, task_link};
use super::prose::{prose, title_of, unlinked};
use super::{View, spend};
use crate::Result;
use crate::present::words;
use crate::web::request::RequestContext;

#[derive(Deserialize)]
struct ScopeQuery {
    scope: Option<String>,
}

fn name(session: &Session) -> Markup {
    html! {
        @match &session.terms.scope[..] {
            [] => "Session on the whole workspace",
            [node] => (unlinked(&format!("Session on {node}"))),
            [node, others @ ..] => (unlinked(&format!("Session on {node} and {} more", others.len()))),
        }
    }
}

fn stop_form(request: &RequestContext, session: &Session) -> Markup {
    html! {
        @if session.status == SessionStatus::Running {
            (form(request, &format!("sessions/{}/stop", session.id), "Stopped", None, html! {
                button.danger { "Stop" }
            }))
        }
    }
}

pub async fn all(request: RequestContext) -> Result<View> {
    let page = sessions::list(&request.cx, request.page).await?;
    let ScopeQuery { scope } = request.query()?;
    let mut nodes = lookup::plans(&request.cx, PageRequest::first(50))
        .await?
        .items;
    nodes.retain(|plan| !plan.status.is_over() && Some(plan.id.as_str()) != scope.as_deref());
    if let Some(scope) = &scope {
        nodes.insert(0, lookup::task(&request.cx, scope).await?);
    }
    let fields = html! {
        .fields {
            (field("Cap for all its runs, in dollars", dollars("max_cost_usd", "", true)))
            (field("Within", html! {
                select name="scope" data-json {
                    option value="" { "The whole workspace" }
                    @for (index, node) in nodes.iter().enumerate() {
                        option value=(serde_json::json!({ "scope": [node.id] }))
                            selected[index == 0 && scope.is_some()]
                        {
                            (node.title)
                        }
                    }
                }
            }))
            (field("Runs at a time", html! {
                input name="jobs" type="number" min="1" max="64" placeholder="1";
            }))
        }
        details {
            summary { "More options" }
            .fields {
                (field("Most runs", html! {
                    input name="max_receipts" type="number" min="1" placeholder="No limit";
                }))
                (field("Kind of cap", choice("cap", "The usual", CapKind::ALL)))
                (runner(""))
            }
        }
        .actions {
            button.primary { "Start a session" }
            (checkbox("ahead", "Build on results that still wait for review", false))
        }
    };
    let rows = html! {
        @for one in &page.items {
            tr data-key=(one.id) {
                td.lead {
                    a href=(request.link(format!("sessions/{}", one.id))) { (name(one)) }
                }
                td { (badge(one.status.as_str())) }
                td.figure { (one.cost()) " of " (one.terms.max_cost_usd) }
                td { (ago(one.started_at)) }
                td { (stop_form(&request, one)) }
            }
        }
    };
    let body = html! {
        (spend::top(&request, "sessions"))
        @if request.may_write() {
            .panel {
                (form(
                    &request,
                    "sessions",
                    "The session has started",
                    Some("sessions/{id}"),
                    fields,
                ))
            }
        }
        @if page.items.is_empty() {
            (empty("No sessions yet", html! {
                "A session works through the ready tasks under one cap, "
                "and raises nobody's autonomy."
            }))
        } @else {
            (table(&["Session", "Status", "Spent", "Started", "Action"], rows))
            (older(&request, &page))
        }
    };
    Ok(View::new("Sessions", body))
}

pub async fn one(request: RequestContext) -> Result<View> {
    let session = sessions::find(&request.cx, &request.id).await?;
    let runs = sessions::runs_of(&request.cx, &session).await?;
    let terms = &session.terms;
    let rows = html! {
        @for (run, task) in &runs {
            tr data-key=(run.run_id) {
                td.lead {
                    a href=(request.link(format!("runs/{}", run.run_id))) { (task.title) }
                    @if !run.held_back.is_empty() {
                        small { "Held back: " (prose(&headline(&run.held_back.join("; "), 300))) }
                    }
                }
                td { (badge(words::outcome(run))) }
                td.figure { (words::amount(run)) }
            }
        }
    };
    let body = html! {
        .masthead {
            div {
                p.eyebrow { (badge(session.status.as_str())) (clock(session.started_at)) code { (session.id) } }
                h1 { (name(&session)) }
            }
            (stop_form(&request, &session))
        }
        .panel {
            dl.facts {
                (fact("Spent", html! {
                    (bar("Spent", session.cost_usd.micros(), terms.max_cost_usd.micros())) " "
                    strong { (session.cost()) } " of a " (terms.max_cost_usd) " " (terms.cap) " cap"
                }))
                (fact("Time", words::elapsed(session.started_at, session.ended_at)))
                (fact("Within", html! {
                    @for node in &terms.scope { (title_of(node.as_str())) " " }
                }))
                @if let Some(reason) = &session.reason { (fact("Why it ended", prose(reason))) }
                (fact("Breaches", html! {
                    @for id in &session.breaches {
                        p { (title_of(id.as_str())) }
                    }
                }))
            }
        }
        (task_section(&request, "Taken up again", &session.resumed, session.resumed_count))
        @if !runs.is_empty() {
            section { h2 { "Runs" } (table(&["Task", "Outcome", "Cost"], rows)) }
        }
        @if runs.len() < session.run_count {
            p.aside { "These are the latest " (runs.len()) " of " (session.run_count) " runs." }
        }
        (task_section(&request, "Skipped", &session.skipped, session.skipped_count))
        (task_section(
            &request,
            "Still open when it ended",
            &session.waiting,
            session.waiting_count,
        ))
    };
    Ok(View::new("Session", body))
}

/// A section that lists `tasks`, which may be only some of the `total`.
fn task_section(
    request: &RequestContext,
    heading: &str,
    tasks: &[SkippedTask],
    total: usize,
) -> Markup {
    let tasks = &tasks[..tasks.len().min(Session::MAX_LISTED)];
    let rows = html! {
        @for one in tasks {
            tr {
                td.lead {
                    (task_link(request, &one.task_id, &one.title))
                    small { (prose(&headline(&one.reason, 300))) }
                }
                td { (badge(one.status.as_str())) }
            }
        }
    };
    html! {
        @if !tasks.is_empty() { section { h2 { (heading) } (table(&["Task", "Status"], rows)) } }
        @if total > tasks.len() { p.aside { "And " (total - tasks.len()) " more." } }
    }
}

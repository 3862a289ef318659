//! The chronicle, and the audit log with the state of its chain.

use maud::{Markup, html};
use reeve_core::audit::Event;
use reeve_core::text::{count, head, headline};
use reeve_engine::report::chronicle::{self, ChronicleEntry};
use reeve_engine::report::{audit, search, titles};
use reeve_ops::history::ChronicleQuery;
use serde::Deserialize;

use super::forms::field;
use super::parts::{ago, clock, cost, empty, masthead, older, spaced, table};
use super::prose::{recorded, title_of};
use super::{View, run};
use crate::Result;
use crate::web::request::RequestContext;

/// A longer chain is verified only on request, because the page is redrawn on each change.
const MAX_AUTO_VERIFIED_EVENTS: i64 = 2000;
const CHRONICLE_FAMILIES: &[&str] = &[
    "run", "decision", "task", "plan", "session", "budget", "autonomy", "tool", "schedule",
    "provider", "receipt", "webhook",
];
const AUDIT_ONLY_FAMILIES: &[&str] = &[
    "access",
    "spend",
    "check",
    "egress",
    "path",
    "request",
    "sandbox",
    "token",
    "workspace",
];

pub fn top(request: &RequestContext, current: &str) -> Markup {
    masthead(
        request,
        "History",
        &[
            ("chronicle", "Chronicle"),
            ("brief", "Brief"),
            ("audit", "Audit log"),
        ],
        current,
        Markup::default(),
    )
}

fn filters(query: &ChronicleQuery, families: &[&str]) -> Markup {
    html! {
        form.inline method="get" role="search" {
            (field("Search", html! {
                input type="search" name="q" value=(query.q) placeholder="Words, or an id";
            }))
            (field("About", html! {
                select name="type" {
                    option value="" { "anything" }
                    @for family in families {
                        option selected[query.family == *family] { (family) }
                    }
                }
            }))
            (field("By", html! { input name="actor" value=(query.actor) placeholder="Anyone"; }))
            button { "Filter" }
        }
    }
}

fn no_results(query: &ChronicleQuery) -> Markup {
    if query.q.is_empty() && query.family.is_empty() && query.actor.is_empty() {
        empty(
            "Nothing has happened yet",
            html! { "Add a task, and all that becomes of it is kept here." },
        )
    } else {
        empty(
            "Nothing matches",
            html! { "Try fewer words, or clear a filter." },
        )
    }
}

/// The page that an event is about.
fn subject_link(request: &RequestContext, Event { data, .. }: &Event) -> Option<String> {
    let page =
        |(key, page): (&str, &str)| Some(request.link(format!("{page}/{}", data[key].as_str()?)));
    [
        ("decision_id", "inbox"),
        ("task_id", "tasks"),
        ("session_id", "sessions"),
    ]
    .into_iter()
    .find_map(page)
}

/// The entry's summary without ids. The line is a link, so it need not name what it leads to.
fn without_ids(ChronicleEntry { summary, event, .. }: &ChronicleEntry) -> String {
    let ids = ["task_id", "decision_id", "session_id"]
        .into_iter()
        .filter_map(|key| event.data[key].as_str());
    let names = ["status", "kind"]
        .into_iter()
        .filter_map(|key| event.data[key].as_str());
    let summary = names.fold(summary.clone(), |line, name| {
        line.replacen(name, &spaced(name), 1)
    });
    ids.fold(summary, |line, id| line.replace(&format!(" {id}"), ""))
}

/// A few words from an event's data that say what it is about.
fn caption(event: &Event) -> &str {
    ["title", "summary", "tool", "status", "name"]
        .into_iter()
        .find_map(|key| event.data[key].as_str())
        .unwrap_or_default()
}

pub fn entries(request: &RequestContext, entries: &[ChronicleEntry]) -> Markup {
    let rows = html! {
        @for entry in entries {
            @let summary = recorded(&headline(&without_ids(entry), 300));
            @let event = &entry.event;
            @let is_failure = event.is_budget_breach() || event.data["error"].is_object() || event.data["check_passed"] == false;
            tr.failed[is_failure] data-key=(event.seq) {
                td.lead.plain {
                    @if let Some(page) = subject_link(request, event) { a.sentence href=(page) { (summary) }
                    } @else {
                        span.sentence { (summary) }
                    }
                }
                td.figure { (cost(entry.cost().unwrap_or_default())) }
                td { (ago(event.at)) }
            }
        }
    };
    table(&["What", "Cost", "When"], rows)
}

pub async fn chronicle(request: RequestContext) -> Result<View> {
    let query: ChronicleQuery = request.query()?;
    let page = chronicle::page(&request.cx, query.search(), &query.q, request.page).await?;
    let body = html! {
        (top(&request, "chronicle")) (filters(&query, CHRONICLE_FAMILIES))
        @if page.items.is_empty() {
            (no_results(&query))
        } @else {
            (entries(&request, &page.items)) (older(&request, &page))
        }
    };
    Ok(View::new("Chronicle", body))
}

#[derive(Deserialize)]
struct QueryParams {
    #[serde(default)]
    verify: bool,
}

pub async fn audit(request: RequestContext) -> Result<View> {
    let query: ChronicleQuery = request.query()?;
    let QueryParams { verify } = request.query()?;
    let page = search::audit_log(&request.cx, query.search(), &query.q, request.page).await;
    let end = audit::head(&request.cx).await?;
    let chain = html! {
        @if verify || (1..=MAX_AUTO_VERIFIED_EVENTS).contains(&end.seq) {
            @match audit::verify(&request.cx, None).await {
                Ok(whole) => p.notice.good {
                    strong { "The chain is whole: " }
                    (count(whole.events as usize, "event")) " and "
                    (count(whole.transcripts, "transcript")) " verified."
                    small { "Head " code { (whole.head) } }
                },
                Err(problem) => (run::failure(&problem)),
            }
        } @else if end.seq > 0 {
            p.notice.call.quiet {
                span { "The chain has " (end.seq) " events." small { "Head " code { (end.hash) } } }
                a.button href=(request.with("verify", "true")) { "Verify it" }
            }
        }
    };
    let page = page?;
    let rows = html! {
        @for event in &page.items {
            tr data-key=(event.seq) {
                td.lead.plain {
                    details {
                        summary {
                            (event.seq) " " code { (event.kind) } " " (headline(caption(event), 70))
                        }
                        pre { (head(&format!("{:#}", event.data), 16 << 10)) }
                        @if let Some(page) = subject_link(&request, event) {
                            a href=(page) { "Open what it is about" }
                        }
                    }
                    @if let Some(id) = titles::subject_of(event) { small { (title_of(id)) } }
                }
                td { (event.actor) }
                td { (clock(event.at)) }
            }
        }
    };
    let body = html! {
        (top(&request, "audit"))
        (chain)
        (filters(&query, &[CHRONICLE_FAMILIES, AUDIT_ONLY_FAMILIES].concat()))
        @if page.items.is_empty() {
            (no_results(&query))
        } @else {
            (table(&["Event", "By", "When"], rows)) (older(&request, &page))
        }
    };
    Ok(View::new("Audit log", body))
}

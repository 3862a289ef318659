//! The frame around every page: the head, the navigation and the workspace switcher.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use reeve_core::id::RunId;
use reeve_core::text::clean;
use reeve_core::workspace::{Workspace, WorkspaceState};
use reeve_engine::report::stalled;
use reeve_engine::schedule::webhook;
use reeve_engine::spend::pauses;
use reeve_engine::work::lookup;
use sha2::{Digest, Sha256};

use super::parts::icon;
use super::prose::{prose, shown_hint, with_titles};
use crate::Result;
use crate::web::refusal::Refusal;
use crate::web::request::RequestContext;
use crate::web::sign_in::SIGN_OUT;

pub const STYLE: &str = concat!(
    include_str!("../../../assets/theme.css"),
    include_str!("../../../assets/layout.css"),
    include_str!("../../../assets/content.css"),
    include_str!("../../../assets/review.css"),
);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Inbox,
    Work,
    Team,
    Spend,
    History,
}

/// Each section, with its label, its first page and the SVG path of its icon.
const SECTIONS: [(Section, &str, &str, &str); 5] = [
    (
        Section::Inbox,
        "Inbox",
        "inbox",
        "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
    ),
    (
        Section::Work,
        "Work",
        "tasks",
        "M3 5l1.5 1.5L7 4M10 5.5h7M3 11l1.5 1.5L7 10M10 11.5h7M10 16h7",
    ),
    (
        Section::Team,
        "Team",
        "team",
        "M8 4a2.5 2.5 0 100 5 2.5 2.5 0 000-5M3 16a5 4.5 0 0110 0M13 4.5a2.3 2.3 0 010 4.3M15 12a4.5 4.5 0 012.5 4",
    ),
    (
        Section::Spend,
        "Spend",
        "spend",
        "M3 17h14M5.5 14V9M10 14V4M14.5 14V7",
    ),
    (
        Section::History,
        "History",
        "chronicle",
        "M10 3a7 7 0 100 14 7 7 0 000-14M10 6v4l3 2",
    ),
];

/// A page's own content, without the frame.
pub struct View {
    pub title: String,
    pub body: Markup,
    /// The live run whose transcript the page shows.
    pub follows: Option<RunId>,
}

impl View {
    pub fn new(title: impl Into<String>, body: Markup) -> Self {
        Self {
            title: title.into(),
            body,
            follows: None,
        }
    }

    pub fn of(Refusal { error, status }: &Refusal) -> Self {
        let title = status.canonical_reason().unwrap_or("Error");
        let hint = shown_hint(error.hint.as_deref());
        let body = html! {
            section.empty {
                h1 { (title) }
                p.sentence { (prose(&error.message)) "." }
                @if *status == StatusCode::NOT_FOUND { p { a href="/" { "Go to the inbox" } } }
                @else if let Some(hint) = hint { p.sentence { (prose(&hint)) "." } }
            }
        };
        Self::new(title, body)
    }
}

/// A whole HTML document. maud escapes markup, and `clean` then spells out control characters and
/// the marks that reorder bidirectional text.
fn html_document(title: &str, head: Markup, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · reeve" }
                (head)
            }
            (body)
        }
    };
    Html(clean(&page.into_string()))
}

pub fn refused(refusal: &Refusal) -> Response {
    let View { title, body, .. } = View::of(refusal);
    bare(refusal.status, &title, body)
}

/// A page without the frame. Its style is inline, because the reader may have no token to fetch the
/// style sheet with.
pub fn bare(status: StatusCode, title: &str, body: Markup) -> Response {
    let page = html_document(
        title,
        html! { style { (PreEscaped(STYLE)) } },
        html! { body.bare { main { (body) } } },
    );
    let digest = BASE64.encode(Sha256::digest(STYLE));
    let policy = format!("default-src 'none'; style-src 'sha256-{digest}'; frame-ancestors 'none'");
    (status, [(header::CONTENT_SECURITY_POLICY, policy)], page).into_response()
}

/// Puts the frame around `view`.
pub async fn around(
    request: &RequestContext,
    current: Section,
    view: View,
    version: i64,
) -> Result<Html<String>> {
    let stalled = stalled::list(&request.cx, 0).await?.stalled_count;
    let pending = lookup::count_pending(&request.cx).await? as usize + stalled;
    let trouble = webhook::trouble(&request.cx).await?;
    let pauses = pauses::list(&request.cx).await?;
    let live = request.link(
        view.follows
            .map_or("live".to_owned(), |run| format!("live?run={run}")),
    );
    let head = html! {
        link rel="icon" href="/assets/icon.svg";
        link rel="stylesheet" href="/assets/app.css";
        script type="module" src="/assets/app.js" {}
    };
    let body = html! {
        body {
            a.skip href="#main" { "Skip to the page" }
            #app data-live=(live) data-version=(version) data-base=(request.link("")) {
                header.side {
                    a.brand href=(request.link("inbox")) {
                        img src="/assets/icon.svg" alt="" width="24" height="24"; "reeve"
                    }
                    (switcher(request))
                    nav aria-label="Sections" {
                        @for (section, label, page, outline) in SECTIONS {
                            a href=(request.link(page))
                                aria-current=[(section == current).then_some("page")]
                            {
                                (icon(outline)) span { (label) }
                                @if section == Section::Inbox && pending > 0 {
                                    span.count { (pending) }
                                }
                            }
                        }
                    }
                    form.find action=(request.link("tasks")) role="search" aria-label="All tasks" {
                        input type="search" name="q" aria-label="Find a task" placeholder="Find a task";
                    }
                    p.whoami { "Signed in as " (request.caller.actor) @if !request.may_write() { ", who can only look" } }
                }
                main #main {
                    @if let Some(trouble) = trouble {
                        p.notice.waiting.sentence { (prose(&trouble)) }
                    }
                    @for pause in &pauses { (super::providers::notice(request, pause)) }
                    (view.body)
                }
            }
            #toast role="status" {}
            noscript { p.notice.waiting { "Buttons and live updates need JavaScript." } }
        }
    };
    let title = if pending > 0 {
        format!("({pending}) {}", view.title)
    } else {
        view.title
    };
    Ok(html_document(
        &title,
        head,
        with_titles(request, body).await?,
    ))
}

fn switcher(request: &RequestContext) -> Markup {
    let name = |one: &Workspace| {
        let others = request.workspaces.iter().filter(|other| other.id != one.id);
        distinct_ending(
            &one.root,
            &others.map(|other| other.root.as_str()).collect::<Vec<_>>(),
        )
        .to_owned()
    };
    let here = request.cx.workspace();
    html! {
        details.switcher {
            summary { span.unseen { "Workspace: " } span { (name(here)) } }
            ul {
                @for one in &request.workspaces {
                    li {
                        a href={ "/w/" (one.id) "/inbox" }
                            aria-current=[(one.id == here.id).then_some("true")]
                        {
                            (name(one))
                            small {
                                (one.root)
                                @if one.state != WorkspaceState::Active { " (" (one.state) ")" }
                            }
                        }
                    }
                }
                li { form method="post" action=(SIGN_OUT) { button { "Sign out" } } }
            }
        }
    }
}

/// The fewest folders at the end of `path` that none of `others` ends with.
fn distinct_ending<'a>(path: &'a str, others: &[&str]) -> &'a str {
    let mut endings = path.rmatch_indices('/').map(|(slash, _)| &path[slash..]);
    let distinct = endings.find(|ending| !others.iter().any(|other| other.ends_with(ending)));
    distinct.map_or(path, |ending| &ending[1..])
}

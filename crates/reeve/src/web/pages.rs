//! The dashboard. Pages only read: a script sends their forms to the API, and redraws them on each
//! change.

mod approve;
mod brief;
mod card;
mod chart;
mod diff;
mod document;
mod forge;
mod forms;
mod frame;
mod grants;
mod graph;
mod history;
mod inbox;
mod outline;
mod parts;
mod product;
mod prose;
mod providers;
mod run;
mod schedules;
mod sessions;
mod spend;
mod stalled;
mod steer;
mod task;
mod team;
mod thread;
mod verdicts;
mod work;
mod workers;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use reeve_engine::report::audit;
use reeve_engine::site::transcripts;
use reeve_engine::work::lookup;

use self::frame::{Section, View};
pub use self::frame::{bare, refused};
pub use self::prose::shown_hint;
use super::refusal::Refusal;
use super::request::RequestContext;
use super::{App, live};
use crate::Result;
use crate::present::words::file_name;

macro_rules! script {
    ($name:literal) => {
        (
            concat!("/assets/", $name),
            "text/javascript; charset=utf-8",
            include_str!(concat!("../../assets/", $name)),
        )
    };
}

const ASSETS: [(&str, &str, &str); 9] = [
    ("/assets/app.css", "text/css; charset=utf-8", frame::STYLE),
    (
        "/assets/icon.svg",
        "image/svg+xml",
        include_str!("../../assets/icon.svg"),
    ),
    script!("app.js"),
    script!("attachments.js"),
    script!("changes.js"),
    script!("comments.js"),
    script!("forms.js"),
    script!("page.js"),
    script!("presses.js"),
];

pub fn routes() -> Router<App> {
    let pages = Router::new()
        .route("/inbox", page(Section::Inbox, inbox::show))
        .route("/inbox/{id}", page(Section::Inbox, inbox::show))
        .route("/approve", page(Section::Inbox, approve::show))
        .route("/tasks", page(Section::Work, work::tasks))
        .route("/tasks/{id}", page(Section::Work, task::show))
        .route("/tasks/{id}/attachments/{name}", get(download_attachment))
        .route("/plans", page(Section::Work, work::plans))
        .route("/new-task", page(Section::Work, work::new_task))
        .route("/new-plan", page(Section::Work, work::new_plan))
        .route("/schedules", page(Section::Work, schedules::show))
        .route("/workers", page(Section::Work, workers::show))
        .route("/team", page(Section::Team, team::all))
        .route("/team/{id}", page(Section::Team, team::one))
        .route("/spend", page(Section::Spend, spend::show))
        .route("/providers", page(Section::Spend, providers::show))
        .route("/sessions", page(Section::Spend, sessions::all))
        .route("/sessions/{id}", page(Section::Spend, sessions::one))
        .route("/chronicle", page(Section::History, history::chronicle))
        .route("/brief", page(Section::History, brief::show))
        .route("/audit", page(Section::History, history::audit))
        .route("/runs/{id}", get(redirect_to_task))
        .route("/artifacts/{id}", get(download))
        .route("/artifacts/{id}/lines", get(diff::parts::lines))
        .route("/artifacts/{id}/context", get(diff::parts::context))
        .route("/artifacts/{id}/image", get(diff::parts::image))
        .route("/runs/{id}/transcript", get(download_transcript))
        .route("/live", get(live::versions));
    let home = get(|request: RequestContext| async move { Redirect::to(&request.link("inbox")) });
    let mut routes = Router::new()
        .route("/", home.clone())
        .route("/w/{workspace}", home)
        .nest("/w/{workspace}", pages);
    for (path, content_type, text) in ASSETS {
        let asset = move || async move { ([(header::CONTENT_TYPE, content_type)], text) };
        routes = routes.route(path, get(asset));
    }
    routes
}

fn page<F: Future<Output = Result<View>> + Send + 'static>(
    section: Section,
    view: fn(RequestContext) -> F,
) -> MethodRouter<App> {
    get(move |request: RequestContext| async move {
        // Read the version first, so that a change during rendering makes the page redraw.
        let version = audit::head(&request.cx).await?.seq;
        let (status, view) = match view(request.clone()).await.map_err(Refusal::from) {
            Ok(view) => (StatusCode::OK, view),
            Err(refusal) => (refusal.status, View::of(&refusal)),
        };
        let page = frame::around(&request, section, view, version).await?;
        Ok::<_, Refusal>((status, page))
    })
}

async fn redirect_to_task(request: RequestContext) -> std::result::Result<Redirect, Refusal> {
    let run = lookup::receipt(&request.cx, &request.id).await?;
    Ok(Redirect::to(
        &request.link(format!("tasks/{}?run={}", run.task_id, run.run_id)),
    ))
}

async fn download(request: RequestContext) -> std::result::Result<Response, Refusal> {
    let (artifact, content) = lookup::artifact(&request.cx, &request.id).await?;
    Ok(attachment(&file_name(&artifact), content))
}

async fn download_attachment(
    request: RequestContext,
    Path((_workspace, _task, name)): Path<(String, String, String)>,
) -> std::result::Result<Response, Refusal> {
    let task = lookup::task(&request.cx, &request.id).await?;
    Ok(attachment(
        &name,
        lookup::attachment(&request.cx, &task.id, &name).await?,
    ))
}

async fn download_transcript(request: RequestContext) -> std::result::Result<Response, Refusal> {
    let run = lookup::receipt(&request.cx, &request.id).await?.run_id;
    let entries = transcripts::read(&request.cx, &run, u64::MAX).await?;
    let lines: String = entries
        .map(|entry| format!("{}\n", serde_json::json!(entry)))
        .collect();
    Ok(attachment(&format!("run-{run}.jsonl"), lines.into_bytes()))
}

fn attachment(name: &str, content: Vec<u8>) -> Response {
    let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    let disposition = (
        header::CONTENT_DISPOSITION,
        format!("attachment; filename*=UTF-8''{name}"),
    );
    ([disposition], content).into_response()
}

//! Server-sent events: new audit events for programs, and a signal to redraw for pages.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use reeve_core::page::PageRequest;
use reeve_core::receipt::RunStatus;
use reeve_engine::report::audit;
use reeve_engine::site::transcripts;
use reeve_engine::work::lookup;
use serde::Deserialize;

use super::refusal::{Refusal, invalid};
use super::request::RequestContext;
use crate::Result;

/// A page is redrawn at most this often. A write to a transcript sends no notification, so a live
/// transcript is also polled this often.
const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

fn send(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    // The comment goes out at once, so that a client knows that it is connected.
    let events = stream::iter([Event::default().comment("open")])
        .chain(events)
        .map(Ok::<_, Infallible>);
    let stream = Sse::new(events).keep_alive(KeepAlive::new().interval(Duration::from_secs(30)));
    // nginx would hold the events back.
    ([("x-accel-buffering", "no")], stream).into_response()
}

/// Streams the events after `Last-Event-ID` or the cursor. With neither, it streams only new
/// events.
pub async fn events(
    request: RequestContext,
    headers: HeaderMap,
) -> std::result::Result<Response, Refusal> {
    let resumed = headers
        .get("last-event-id")
        .map(|id| id.to_str().unwrap_or_default().parse());
    let resumed = resumed
        .transpose()
        .map_err(|_| invalid("Last-Event-ID must be the `seq` of an event"))?;
    let changes = request.cx.changes();
    let after = resumed
        .or(request.page.cursor)
        .unwrap_or(audit::head(&request.cx).await?.seq);
    let start = (request, changes, after, VecDeque::new());
    Ok(send(stream::unfold(
        start,
        |(request, mut changes, after, mut ready)| async move {
            while ready.is_empty() {
                let page = PageRequest {
                    limit: 200,
                    cursor: Some(after),
                };
                ready = audit::events(&request.cx, None, page)
                    .await
                    .ok()?
                    .items
                    .into();
                if !request.caller.is_still_authorized(&request.app).await {
                    return None;
                }
                if ready.is_empty() {
                    changes.next().await;
                }
            }
            let event = ready.pop_front()?;
            let sent = Event::default()
                .id(event.seq.to_string())
                .json_data(&event)
                .ok()?;
            Some((sent, (request, changes, event.seq, ready)))
        },
    )))
}

#[derive(Deserialize)]
struct LiveQuery {
    /// The run whose transcript the page shows.
    run: Option<String>,
}

/// Tells a page the version of what it shows, now and after each change.
pub async fn versions(request: RequestContext) -> std::result::Result<Response, Refusal> {
    let LiveQuery { run } = request.query()?;
    let changes = request.cx.changes();
    Ok(send(stream::unfold(
        (request, changes, run, String::new()),
        |(request, mut changes, run, last_sent)| async move {
            if !last_sent.is_empty() {
                tokio::time::sleep(REDRAW_INTERVAL).await;
            }
            loop {
                if !request.caller.is_still_authorized(&request.app).await {
                    return None;
                }
                let (version, is_live) = version(&request, run.as_deref()).await.ok()?;
                if version != last_sent {
                    return Some((
                        Event::default().data(&version),
                        (request, changes, run, version),
                    ));
                }
                tokio::select! {
                    () = changes.next() => {}
                    () = tokio::time::sleep(REDRAW_INTERVAL), if is_live => {}
                }
            }
        },
    )))
}

/// Returns a version that changes whenever a page might, and whether `run` is still running.
async fn version(request: &RequestContext, run: Option<&str>) -> Result<(String, bool)> {
    let head = audit::head(&request.cx).await?.seq;
    let Some(run) = run else {
        return Ok((head.to_string(), false));
    };
    let run = lookup::receipt(&request.cx, run).await?;
    let transcript_bytes = transcripts::bytes(&request.cx, &run.run_id).await?;
    let is_live = run.status == RunStatus::Running;
    Ok((format!("{head}.{transcript_bytes}"), is_live))
}

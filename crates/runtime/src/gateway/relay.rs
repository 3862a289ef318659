//! Relays requests to the provider: once one is admitted, it is sent, and its usage is read as it passes.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::Frame;

use reeve_core::allowlist::OnDenial;
use reeve_core::money::Charge;
use reeve_core::problem::Problem;
use reeve_core::receipt::DenialKind;
use reeve_core::transcript::Step;

use tokio::sync::{mpsc, oneshot};

use super::admit::{Checked, Refusal, admit};
use super::guard::{Screening, termination};
use super::{Body, Door, Upstream, plain, strip_hop_by_hop};

use crate::wire::{Billed, Event, Format, Reading, Route};

/// Anthropic's own limit, and the largest of the providers'.
const MAX_REQUEST_BYTES: usize = 32 << 20;

pub async fn relay<B>(door: Arc<Door>, request: Request<B>) -> Response<Body>
where
    B: hyper::body::Body<Data = Bytes, Error: std::error::Error + Send + Sync + 'static>,
{
    let Some(upstream) = door.upstream.clone() else {
        return plain(StatusCode::NOT_FOUND, "this sandbox has no model");
    };
    let (request, body) = request.into_parts();
    if request.headers.contains_key(header::UPGRADE) {
        // A WebSocket could not be metered. Codex falls back to HTTP on this status.
        return plain(StatusCode::UPGRADE_REQUIRED, "use plain HTTP");
    }
    let name = format!("{} {}", request.method, request.uri.path());
    let format = match upstream.api().route(&request.method, request.uri.path()) {
        Route::Model(format) => Some(format),
        Route::Free => None,
        Route::Unknown if [Method::GET, Method::HEAD].contains(&request.method) => {
            return plain(StatusCode::NOT_FOUND, "the gateway has no such path");
        }
        Route::Unknown => {
            door.deny(DenialKind::Request, &name, "the gateway cannot meter it").await;
            return upstream.refuse(&format!("{name} is refused, because the gateway cannot meter it"));
        }
    };
    let Ok(body) = Limited::new(body, MAX_REQUEST_BYTES).collect().await.map(|body| body.to_bytes()) else {
        return plain(StatusCode::PAYLOAD_TOO_LARGE, "the request is cut short, or larger than 32 MiB");
    };
    let (answer, answered) = oneshot::channel();
    let exchange = Exchange { door: door.clone(), upstream, answer };
    // In a task of its own, a call is settled even if the client hangs up.
    door.calls.spawn(async move {
        match format {
            Some(format) => exchange.metered(format, request, body).await,
            None => drop(exchange.pass(None, request, body).await),
        }
    });
    answered.await.unwrap_or_else(|_| plain(StatusCode::SERVICE_UNAVAILABLE, "the run is over"))
}

/// One request on its way to the provider.
struct Exchange {
    door: Arc<Door>,
    upstream: Arc<Upstream>,
    answer: oneshot::Sender<Response<Body>>,
}

impl Exchange {
    async fn metered(mut self, format: &'static dyn Format, request: Parts, body: Bytes) {
        let (door, upstream) = (self.door.clone(), self.upstream.clone());
        let admitted = admit(&door, &upstream, format, request.uri.path().to_owned(), body, self.answer.closed()).await;
        let (Checked { model, outline, mut body, .. }, ticket) = match admitted {
            Ok(admitted) => admitted,
            Err(Refusal::Unmetered(reason)) => return self.decline(&request, &reason).await,
            Err(Refusal::Halt(reason)) => return self.halt(reason),
            Err(Refusal::Abandoned) => return,
        };
        let imposed = ticket.limit.filter(|(limit, _)| format.output_limit(&body.settings) != Some(*limit));
        imposed.iter().for_each(|(limit, _)| format.set_output_limit(&mut body.settings, *limit));

        let passed = match body.finish().await {
            Some(body) => self.pass(Some(format), request, body).await,
            None => None,
        };
        let mut conversations = upstream.conversations.lock().await;
        let charge = match passed {
            None => Charge { model, ..Charge::default() },
            Some(Billed { tally, at_limit, .. }) => {
                // Left to itself, a CLI would ask for more, or call half an answer a success.
                imposed.into_iter().filter(|_| at_limit).for_each(|(_, reason)| door.halt(reason));
                match tally {
                    Some(tally) => {
                        conversations.remember(outline, tally.usage().input_tokens);
                        upstream.prices.charge(&model, &tally).unwrap_or(ticket.reserved)
                    }
                    None => ticket.reserved,
                }
            }
        };
        if let Err(reason) = upstream.meter.settle(ticket.id, charge).await {
            door.halt(reason);
        }
    }

    async fn decline(self, request: &Parts, reason: &str) {
        self.door.deny(DenialKind::Request, &format!("{} {}", request.method, request.uri.path()), reason).await;
        let _ = self.answer.send(self.upstream.refuse(&format!("the request is refused, because {reason}")));
    }

    fn halt(self, reason: Problem) {
        let _ = self.answer.send(self.upstream.refuse(&reason.message));
        self.door.halt(reason);
    }

    /// Sends the request, and streams the response to the client as it comes. `None` if the provider did no work.
    async fn pass(self, format: Option<&'static dyn Format>, request: Parts, body: Bytes) -> Option<Billed> {
        let Self { door, upstream, answer } = self;
        let mut response = match door.shut.run_until_cancelled(upstream.send(request, body)).await {
            None => return Some(Billed::default()),
            Some(Ok(response)) => response,
            Some(Err(error)) => {
                let billed = (!error.is_connect() && !error.is_builder()).then(Billed::default);
                let trouble = upstream.unreachable(error);
                let _ = answer.send(plain(StatusCode::BAD_GATEWAY, &trouble.message));
                door.set_trouble(Some(trouble));
                return billed;
            }
        };
        if !response.status().is_success() {
            let _ =
                door.shut.run_until_cancelled(upstream.failure(&door, response)).await.map(|error| answer.send(error));
            return None;
        }
        door.set_trouble(None);
        let content_type = response.headers().get(header::CONTENT_TYPE).map(HeaderValue::to_str);
        let content_type = content_type.and_then(Result::ok).unwrap_or_default();
        let mut reading = format.map(|format| Reading::new(format, content_type));

        let (client, mut chunks) = mpsc::channel::<io::Result<Bytes>>(4);
        let frames = futures_util::stream::poll_fn(move |cx| chunks.poll_recv(cx)).map(|chunk| chunk.map(Frame::data));
        let mut relayed = Response::new(StreamBody::new(frames).boxed_unsync());
        *relayed.status_mut() = response.status();
        *relayed.headers_mut() = std::mem::take(response.headers_mut());
        strip_hop_by_hop(relayed.headers_mut());
        relayed.headers_mut().remove(header::CONTENT_LENGTH);
        let _ = answer.send(relayed);

        // A client that has left does not end this: the usage comes last.
        let mut outlet = Outlet { door: &door, client: Some(client), screening: Screening::default() };
        let pump = async {
            loop {
                let chunk = response.chunk().await;
                door.touch();
                match (chunk, reading.as_mut().zip(format)) {
                    (Ok(Some(chunk)), Some((reading, format))) => outlet.pass(format, reading.feed(chunk)).await,
                    (Ok(Some(chunk)), None) => outlet.send(Ok(chunk)).await,
                    (Ok(None), Some((reading, format))) => {
                        return outlet.pass(format, Vec::from_iter(reading.end())).await;
                    }
                    (Ok(None), None) => return,
                    (Err(error), _) => {
                        door.set_trouble(Some(upstream.unreachable(error)));
                        return outlet.cut().await;
                    }
                }
            }
        };
        door.shut.run_until_cancelled(pump).await;
        let billed = reading?.finish();
        if let Some(error) = &billed.rejection {
            door.set_trouble(Some(upstream.rejected(error)));
        }
        Some(billed).filter(|billed| billed.rejection.is_none())
    }
}

/// The client's end of one response.
struct Outlet<'a> {
    door: &'a Door,

    /// `None` once the response is cut off.
    client: Option<mpsc::Sender<io::Result<Bytes>>>,
    screening: Screening,
}

impl Outlet<'_> {
    /// Sends `events` on, as far as the guard lets them.
    async fn pass(&mut self, format: &dyn Format, events: Vec<Event>) {
        let mut text = String::new();
        for mut event in events {
            let screened = self.door.guard.as_ref().zip(event.json.as_mut());
            let ends_run = screened.is_some_and(|(guard, json)| {
                guard.screen(format, json, &mut self.screening) && guard.on_denial == OnDenial::Terminate
            });
            for denial in std::mem::take(&mut self.screening.fresh) {
                self.door.supervision.tell(Step::Denied(denial.clone())).await;
                if ends_run {
                    self.door.halt(termination(&denial));
                }
            }
            if ends_run {
                self.cut().await;
            }
            text += &event.to_string();
        }
        if !text.is_empty() {
            self.send(Ok(text.into())).await;
        }
    }

    async fn send(&self, chunk: io::Result<Bytes>) {
        if let Some(client) = &self.client {
            let _ = client.send(chunk).await;
        }
    }

    async fn cut(&mut self) {
        self.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
        self.client = None;
    }
}

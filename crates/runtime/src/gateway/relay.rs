//! Relays requests to the provider: books each, adds the key, and reads the usage as it passes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Limited, StreamBody};
use hyper::body::{Frame, Incoming};
use reeve_core::money::Charge;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::DenialKind;
use reeve_core::text::headline;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::{Body, Door, plain, respond, strip_hop_by_hop};
use crate::prices::Tally;
use crate::wire::{self, Api, Format, Reading, Route};
use crate::{Meter, Prices};

/// Anthropic's own limit, and the largest of the providers'.
const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

/// The output that is booked for a request whose usage never arrives.
const ASSUMED_OUTPUT_TOKENS: u64 = 4_000;

/// A secret, which is never printed.
#[derive(Clone)]
pub struct ApiKey(pub String);

/// The provider that a run's requests go to.
pub struct Upstream {
    base_url: Url,
    key: Option<ApiKey>,
    pub(crate) prices: Prices,
    meter: Arc<dyn Meter>,
    client: reqwest::Client,
}

impl Upstream {
    pub fn new(base_url: Url, key: Option<ApiKey>, prices: Prices, meter: Arc<dyn Meter>) -> Result<Self, Problem> {
        // A redirect would take the key to another host.
        let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if base_url.scheme() == "http" {
            // Neither may a proxy see it in the clear; and plain HTTP needs no certificates.
            client = client.no_proxy().tls_certs_only([]);
        }
        let client = client.connect_timeout(Duration::from_secs(30)).build();
        let client =
            client.map_err(|error| Problem::new(Code::Io, format!("cannot set up HTTPS: {}", causes(&error))))?;
        Ok(Self { base_url, key, prices, meter, client })
    }

    fn api(&self) -> &'static dyn Api {
        wire::api(self.prices.provider)
    }

    async fn send(&self, request: Parts, body: Bytes) -> reqwest::Result<reqwest::Response> {
        let target = request.uri.path_and_query().map_or("/", |target| target.as_str());
        let target = target.strip_prefix(self.api().path_prefix()).unwrap_or(target);
        let url = format!("{}{target}", self.base_url.as_str().trim_end_matches('/'));
        let mut headers = request.headers;
        strip_hop_by_hop(&mut headers);
        // Without `accept-encoding` the response is plain, and its usage can be read.
        for name in ["host", "content-length", "accept-encoding", "authorization", "x-api-key", "x-goog-api-key"] {
            headers.remove(name);
        }
        let mut request = self.client.request(request.method, url).headers(headers).body(body);
        if let Some(ApiKey(key)) = &self.key {
            let (name, prefix) = self.api().key_header();
            request = request.header(name, format!("{prefix}{key}"));
        }
        request.send().await
    }

    fn refuse(&self, message: &str) -> Response<Body> {
        let (status, body) = self.api().refusal(&format!("reeve: {message}"));
        respond(status, "application/json", body.to_string())
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        let (provider, origin) = (self.prices.provider, self.base_url.origin().ascii_serialization());
        Problem::new(Code::ProviderBusy, format!("cannot reach {origin}: {}", causes(&error.without_url())))
            .hint(format!("check that it is up, and `base_url` under [providers.{provider}] in config.toml"))
    }

    /// Passes an error on, without the key, which some providers quote.
    async fn failure(&self, door: &Door, mut response: reqwest::Response) -> Response<Body> {
        let (status, mut headers) = (response.status(), std::mem::take(response.headers_mut()));
        let body = Limited::new(reqwest::Body::from(response), MAX_ERROR_BYTES).collect().await;
        let mut text = String::from_utf8_lossy(&body.map(|body| body.to_bytes()).unwrap_or_default()).into_owned();
        if let Some(ApiKey(key)) = &self.key {
            text = text.replace(key, "[key]");
        }
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let said = json["error"]["message"].as_str().or(json["error"].as_str()).unwrap_or(&text);
        let message = format!("{} answered {status}: {}", self.prices.provider, headline(said, 300));
        door.set_trouble(Some(match status.as_u16() {
            408 | 429 | 500.. => Problem::new(Code::ProviderBusy, message),
            401 | 403 => Problem::new(Code::ProviderError, message).hint("check the API key; `reeve doctor` names it"),
            404 => {
                Problem::new(Code::ProviderError, message).hint("check the model's name, and that the provider has it")
            }
            _ => Problem::new(Code::ProviderError, message),
        }));
        strip_hop_by_hop(&mut headers);
        headers.remove(header::CONTENT_LENGTH);
        let mut response = respond(status, "application/json", text);
        response.headers_mut().extend(headers);
        response
    }
}

pub async fn relay(door: Arc<Door>, request: Request<Incoming>) -> Response<Body> {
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

/// What an exchange showed of its cost.
enum Billed {
    /// The provider did no work.
    Nothing,
    Counted(Tally),
    Unknown,
}

impl Exchange {
    async fn metered(self, format: &'static dyn Format, request: Parts, body: Bytes) {
        let (door, upstream) = (self.door.clone(), self.upstream.clone());
        let bytes = body.len();
        let parsed = serde_json::from_slice(&body).ok().filter(Value::is_object);
        let Some((model, mut body)) = parsed.and_then(|body| Some((format.model(request.uri.path(), &body)?, body)))
        else {
            return self.decline(&request, "its body is not plain JSON that names a model").await;
        };
        if let Some(hosted) = format.hosted(&body) {
            return self.decline(&request, &format!("it uses {hosted}")).await;
        }
        format.prepare(&mut body, bytes);

        let opened = async {
            let guess = upstream.prices.charge(&model, &Tally::plain(bytes as u64 / 3, ASSUMED_OUTPUT_TOKENS))?;
            let guess = Charge { estimated: true, ..guess };
            Ok((upstream.meter.open(guess.clone()).await?, guess))
        };
        let (id, guess) = match opened.await {
            Ok(opened) => opened,
            Err(reason) => return self.halt(reason),
        };
        // What goes out is what was checked: a key given twice could be read two ways.
        let charge = match self.pass(Some(format), request, body.to_string().into()).await {
            Billed::Nothing => Charge { model, ..Charge::default() },
            Billed::Counted(tally) => upstream.prices.charge(&model, &tally).unwrap_or(guess),
            Billed::Unknown => guess,
        };
        if let Err(reason) = upstream.meter.settle(id, charge).await {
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

    /// Sends the request, and streams the response to the client as it comes.
    async fn pass(self, format: Option<&'static dyn Format>, request: Parts, body: Bytes) -> Billed {
        let Self { door, upstream, answer } = self;
        let mut response = match door.shut.run_until_cancelled(upstream.send(request, body)).await {
            None => return Billed::Unknown,
            Some(Ok(response)) => response,
            Some(Err(error)) => {
                let billed = if error.is_connect() || error.is_builder() { Billed::Nothing } else { Billed::Unknown };
                let trouble = upstream.unreachable(error);
                let _ = answer.send(plain(StatusCode::BAD_GATEWAY, &trouble.message));
                door.set_trouble(Some(trouble));
                return billed;
            }
        };
        if !response.status().is_success() {
            let _ =
                door.shut.run_until_cancelled(upstream.failure(&door, response)).await.map(|error| answer.send(error));
            return Billed::Nothing;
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
        let _ = answer.send(relayed);

        // A client that has left does not end this: the usage comes last.
        let pump = async {
            while let Some(chunk) = response.chunk().await.transpose() {
                door.touch();
                match chunk {
                    Ok(chunk) => {
                        reading.iter_mut().for_each(|reading| reading.feed(chunk.clone()));
                        let _ = client.send(Ok(chunk)).await;
                    }
                    Err(error) => {
                        door.set_trouble(Some(upstream.unreachable(error)));
                        let _ = client.send(Err(io::ErrorKind::ConnectionAborted.into())).await;
                        break;
                    }
                }
            }
        };
        door.shut.run_until_cancelled(pump).await;
        reading.and_then(Reading::finish).map_or(Billed::Unknown, Billed::Counted)
    }
}

/// An error with its causes, which is where reqwest keeps what went wrong.
fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

//! The provider's side of the gateway: its address, its key and its errors.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response, header};
use http_body_util::{BodyExt, Limited};

use reeve_core::problem::{CHECK_THE_KEY, Code, Problem};
use reeve_core::text::headline;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::{Body, Door, respond, strip_hop_by_hop};

use crate::providers::items;
use crate::wire::{self, Api, Conversations};
use crate::{Meter, Prices};

const MAX_ERROR_BYTES: usize = 64 << 10;

/// A secret, which is never printed.
#[derive(Clone)]
pub struct ApiKey(pub String);

/// The provider that a run's requests go to.
pub struct Upstream {
    base_url: Url,
    key: Option<ApiKey>,
    pub(crate) prices: Prices,
    pub(super) meter: Arc<dyn Meter>,
    /// Held while a request is admitted or settled, so that each is bounded by all that is known.
    pub(super) conversations: Arc<Mutex<Conversations>>,

    client: reqwest::Client,
}

impl Upstream {
    pub fn new(base_url: Url, key: Option<ApiKey>, prices: Prices, meter: Arc<dyn Meter>) -> Result<Self, Problem> {
        let client = client_for(&base_url)?;
        Ok(Self { base_url, key, prices, meter, conversations: Arc::default(), client })
    }

    pub(super) fn api(&self) -> &'static dyn Api {
        wire::api(self.prices.provider)
    }

    pub(super) async fn send(&self, request: Parts, body: Bytes) -> reqwest::Result<reqwest::Response> {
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

    pub(super) fn refuse(&self, message: &str) -> Response<Body> {
        let (status, body) = self.api().refusal(&format!("reeve: {message}"));
        respond(status, "application/json", body.to_string())
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> Problem {
        let (provider, origin) = (self.prices.provider, self.base_url.origin().ascii_serialization());
        Problem::new(Code::ProviderBusy, format!("cannot reach {origin}: {}", causes(&error.without_url())))
            .hint(format!("check that it is up, and `base_url` under [providers.{provider}] in config.toml"))
    }

    /// An error that came in the place of an answer, under a status of success.
    pub(super) fn rejected(&self, error: &Value) -> Problem {
        let said = error["message"].as_str().or(error.as_str()).unwrap_or_default();
        let said = self.key.as_ref().map_or(said.to_owned(), |ApiKey(key)| said.replace(key, "[key]"));
        let kind = format!("{} {}", error["type"], error["code"]);
        let is_passing =
            ["overloaded", "rate_limit", "server_error", "api_error"].iter().any(|word| kind.contains(word));
        let code = if is_passing { Code::ProviderBusy } else { Code::ProviderError };
        Problem::new(code, format!("{} answered with an error: {}", self.prices.provider, headline(&said, 300)))
    }

    /// Passes an error on, without the key, which some providers quote.
    pub(super) async fn failure(&self, door: &Door, mut response: reqwest::Response) -> Response<Body> {
        let (status, mut headers) = (response.status(), std::mem::take(response.headers_mut()));
        let body = Limited::new(reqwest::Body::from(response), MAX_ERROR_BYTES).collect().await;
        let mut text = String::from_utf8_lossy(&body.map(|body| body.to_bytes()).unwrap_or_default()).into_owned();
        if let Some(ApiKey(key)) = &self.key {
            text = text.replace(key, "[key]");
        }
        let json: Value = serde_json::from_str(&text).unwrap_or_default();
        let said = json["error"]["message"].as_str().or(json["error"].as_str()).unwrap_or(&text);
        let message = format!("{} answered {status}: {}", self.prices.provider, headline(said, 300));
        if let Some(wait) = reset_after(&headers, &json).filter(|_| status == 429)
            && let Err(problem) = self.meter.pause(wait).await
        {
            door.halt(problem);
        }
        door.set_trouble(Some(match status.as_u16() {
            408 | 429 | 500.. => Problem::new(Code::ProviderBusy, message),
            401 | 403 => Problem::new(Code::ProviderError, message).hint(CHECK_THE_KEY),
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

/// A client for requests that carry a secret. There is one for each scheme, as certificates are slow to load.
pub(crate) fn client_for(url: &Url) -> Result<reqwest::Client, Problem> {
    static CLIENTS: [OnceLock<reqwest::Client>; 2] = [const { OnceLock::new() }; 2];
    let is_plain = url.scheme() == "http";
    let shared = &CLIENTS[usize::from(is_plain)];
    if let Some(client) = shared.get() {
        return Ok(client.clone());
    }
    // A redirect would take the secret to another host.
    let mut client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if is_plain {
        // Neither may a proxy see it in the clear; and plain HTTP needs no certificates.
        client = client.no_proxy().tls_certs_only([]);
    }
    let client = client.connect_timeout(Duration::from_secs(30)).build();
    let client = client.map_err(|error| Problem::new(Code::Io, format!("cannot set up HTTPS: {}", causes(&error))))?;
    Ok(shared.get_or_init(|| client).clone())
}

/// An error with its causes, which is where reqwest keeps what went wrong.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds = |name: &str, scale: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? / scale).ok();
    let until =
        || httpdate::parse_http_date(text("retry-after")?).ok()?.duration_since(std::time::SystemTime::now()).ok();
    seconds("retry-after-ms", 1000.0).or_else(|| seconds("retry-after", 1.0)).or_else(until)
}

/// How long a provider that has answered 429 wants to be left alone. Google says so in the body.
fn reset_after(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    let delay = |detail: &Value| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok();
    let in_body = || Duration::try_from_secs_f64(items(&body["error"]["details"]).iter().find_map(delay)?).ok();
    retry_after(headers).or_else(in_body)
}

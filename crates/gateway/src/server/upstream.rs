//! The provider's side of the gateway: its address, its key, and what it has been found to accept.

use std::sync::{Arc, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Response};
use jiff::Timestamp;
use reeve_core::attachment::Attachment;
use reeve_core::outage::{Failure, FailureKind};
use reeve_core::problem::{Code, Problem};
use reeve_core::secrets::secrets_in_header;
use reeve_core::text::headline;
use tokio::sync::Mutex;
use url::Url;

use super::{Body, respond, strip_hop_by_hop};
use crate::api::{self, Api, Conversations, Dialect};
use crate::failure::ProviderError;
use crate::{Meter, Prices};

/// A secret, which is never printed.
#[derive(Clone)]
pub struct ApiKey(pub String);

/// Where a provider's requests go, and how.
#[derive(Clone)]
pub struct Endpoint {
    pub base_url: Url,
    pub key: Option<ApiKey>,
    /// Sent with every request, replacing any headers of the same names.
    pub headers: HeaderMap,
    pub context_tokens: u64,
    pub max_output_tokens: Option<u64>,
    /// How long a request waits for the provider to recover.
    pub patience: Duration,
    /// A request counts as lost once the provider has sent nothing for this long.
    pub silence: Duration,
}

/// The provider that a run's requests go to. Clones share what they learn about it.
#[derive(Clone)]
pub struct Upstream {
    pub endpoint: Endpoint,
    pub(crate) prices: Prices,
    /// Whether the client gets an answer only once it is whole.
    pub holds_whole_answers: bool,
    pub(super) meter: Arc<dyn Meter>,
    /// Locked while a request is admitted or settled, so that each bound uses the latest counts.
    pub(super) conversations: Arc<Mutex<Conversations>>,
    dialect: Arc<std::sync::Mutex<Dialect>>,
    client: reqwest::Client,
}

impl Upstream {
    pub fn new(endpoint: Endpoint, prices: Prices, meter: Arc<dyn Meter>) -> Result<Self, Problem> {
        let client = client_for(&endpoint.base_url)?;
        let dialect = Dialect::new(
            prices.provider,
            endpoint.context_tokens,
            endpoint.max_output_tokens,
        );
        Ok(Self {
            endpoint,
            prices,
            holds_whole_answers: false,
            meter,
            conversations: Arc::default(),
            dialect: Arc::new(dialect.into()),
            client,
        })
    }

    /// Has the PDFs among `attachments` held by their pages, and not by their bytes.
    pub fn with_attachments(self, attachments: &[Attachment]) -> Self {
        let conversations = Conversations::with_attachments(attachments);
        Self {
            conversations: Arc::new(conversations.into()),
            ..self
        }
    }

    pub(super) fn api(&self) -> &'static dyn Api {
        api::of(self.prices.provider)
    }

    pub(super) fn dialect(&self) -> MutexGuard<'_, Dialect> {
        self.dialect.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn send(
        &self,
        request: &Parts,
        body: Bytes,
    ) -> reqwest::Result<reqwest::Response> {
        let target = request
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let target = target
            .strip_prefix(self.api().path_prefix())
            .unwrap_or(target);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut url = self.endpoint.base_url.clone();
        url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
        // The base URL may have a query of its own, such as Azure's `api-version`.
        let queries: Vec<&str> = [url.query().unwrap_or_default(), query]
            .into_iter()
            .filter(|it| !it.is_empty())
            .collect();
        let query = queries.join("&");
        url.set_query((!query.is_empty()).then_some(&query));

        let mut headers = request.headers.clone();
        strip_hop_by_hop(&mut headers);
        // Without `accept-encoding` the response is plain, and its usage can be read.
        for name in [
            "host",
            "content-length",
            "accept-encoding",
            "authorization",
            "x-api-key",
            "x-goog-api-key",
        ] {
            headers.remove(name);
        }
        let mut request = self
            .client
            .request(request.method.clone(), url)
            .headers(headers)
            .body(body);
        if let Some(ApiKey(key)) = &self.endpoint.key {
            let (name, prefix) = self.api().key_header();
            request = request.header(name, format!("{prefix}{key}"));
        }
        // The rest of the base URL may hold a secret.
        let origin = self.endpoint.base_url.origin().ascii_serialization();
        tracing::debug!(target: "provider", origin, path, "sending");
        let started = Instant::now();
        let response = request.headers(self.endpoint.headers.clone()).send().await;
        let status = response
            .as_ref()
            .ok()
            .map(|response| response.status().as_u16());
        tracing::debug!(target: "provider", origin, path, status, to_headers = ?started.elapsed());
        response
    }

    pub(super) fn refuse(&self, message: &str) -> Response<Body> {
        let (status, body) = self.api().refusal(&format!("reeve: {message}"));
        respond(status, "application/json", body.to_string())
    }

    /// `text` without the key, which some providers quote.
    pub(super) fn without_key(&self, text: &str) -> String {
        let in_headers = self
            .endpoint
            .headers
            .values()
            .filter(|value| value.is_sensitive());
        let in_headers = in_headers
            .filter_map(|value| value.to_str().ok())
            .flat_map(secrets_in_header);
        let keys = self
            .endpoint
            .key
            .iter()
            .map(|ApiKey(key)| key.as_str())
            .chain(in_headers);
        keys.filter(|key| !key.is_empty())
            .fold(text.to_owned(), |text, key| text.replace(key, "[key]"))
    }

    fn origin(&self) -> String {
        self.endpoint.base_url.origin().ascii_serialization()
    }

    pub(super) fn unreachable(&self, error: reqwest::Error) -> Failure {
        let verb = if error.is_connect() {
            "cannot reach"
        } else {
            "lost the connection to"
        };
        let mut why = causes(&error.without_url());
        // It stays temporary, since a captive portal shows a wrong certificate too.
        if why.contains("UnknownIssuer") {
            why += "; if its certificate authority is private, name that in NODE_EXTRA_CA_CERTS";
        }
        Failure::new(
            FailureKind::Temporary,
            format!("{verb} {}: {why}", self.origin()),
        )
    }

    /// The failure for a response with a success status but no complete answer. In the message,
    /// `how` follows the provider's address.
    pub(super) fn unanswered(&self, how: &str) -> Failure {
        Failure::new(FailureKind::Temporary, format!("{} {how}", self.origin()))
    }

    pub(super) fn failure(&self, stated: &ProviderError) -> Failure {
        let status = stated
            .status
            .map_or("with an error".to_owned(), |status| status.to_string());
        let words = self
            .without_key(&stated.words)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        stated.failure(
            format!(
                "{} answered {status}: {}",
                self.prices.provider,
                headline(&words, 300)
            ),
            Timestamp::now(),
        )
    }
}

/// A client for requests that carry a secret. There is one for each scheme, as certificates are
/// slow to load.
pub fn client_for(url: &Url) -> Result<reqwest::Client, Problem> {
    static CLIENTS: [OnceLock<reqwest::Client>; 2] = [const { OnceLock::new() }; 2];
    let is_plain = url.scheme() == "http";
    let shared = &CLIENTS[usize::from(is_plain)];
    if let Some(client) = shared.get() {
        return Ok(client.clone());
    }
    // A redirect would take the secret to another host.
    let builder = || {
        reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(30))
    };
    let client = if is_plain {
        // A proxy must not see the secret unencrypted, and plain HTTP needs no certificates.
        builder().no_proxy().tls_certs_only([]).build()
    } else {
        build_trusting_extra_roots(|| Ok(builder()))
    };
    let client = client.map_err(|error| {
        Problem::new(Code::Io, format!("cannot set up HTTPS: {}", causes(&error)))
    })?;
    Ok(shared.get_or_init(|| client).clone())
}

/// Builds a client that also trusts the authorities that the agent CLIs are told to. Like Node, it
/// does without them if their file is unusable.
pub(super) fn build_trusting_extra_roots(
    builder: impl Fn() -> reqwest::Result<reqwest::ClientBuilder>,
) -> reqwest::Result<reqwest::Client> {
    let roots_in = |variable| {
        let pem = std::fs::read(std::env::var_os(variable)?).ok()?;
        reqwest::Certificate::from_pem_bundle(&pem).ok()
    };
    let roots = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"]
        .into_iter()
        .filter_map(roots_in)
        .flatten();
    builder()?
        .tls_certs_merge(roots)
        .build()
        .or_else(|_| builder()?.build())
}

/// An error with its causes, which is where reqwest keeps what went wrong.
pub fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}

//! Requests to a forge's API: paging, ETags, rate limits and redirects. The token goes to the API's
//! own origin and to no other.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use reeve_core::audit::sha256;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::headline;
use reqwest::header::{ACCEPT, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LINK, LOCATION, USER_AGENT};
use reqwest::{Method, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::cache::{Answer, Cache};
use crate::{Result, Token};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 3;
const MAX_PAGES: u32 = 200;
const MAX_ANSWER_BYTES: usize = 32 << 20;
/// How much of a log's end is kept.
const MAX_LOG_BYTES: usize = 2 << 20;
/// The wait after a rate limit that names none, and the longest that is obeyed.
const USUAL_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// Gives the HTTP client for an address. That client must follow no redirect.
pub type Connector = fn(&Url) -> Result<reqwest::Client>;

pub struct Client {
    connector: Connector,
    /// The API's root, with a slash at its end.
    root: Url,
    token: Token,
    cache: Cache,
}

/// Why a request has no answer.
pub(crate) enum Failure {
    /// The forge has answered with this status from 400 to 499.
    Refused(StatusCode, Problem),
    Other(Problem),
}

pub(crate) type Outcome<T> = std::result::Result<T, Failure>;

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Other(problem)
    }
}

impl From<Failure> for Problem {
    fn from((Failure::Refused(_, problem) | Failure::Other(problem)): Failure) -> Self {
        problem
    }
}

impl Failure {
    /// The error of a request for the issue `number`.
    pub fn missing_issue(self, number: u64) -> Problem {
        match self {
            Self::Refused(StatusCode::NOT_FOUND | StatusCode::GONE, problem) => Problem {
                code: Code::NotFound,
                message: format!("there is no issue {number}: {problem}"),
                ..problem
            },
            failure => failure.into(),
        }
    }
}

/// `None` if the thing is missing or hidden from the token.
pub(crate) fn if_readable<T>(outcome: Outcome<T>) -> Result<Option<T>> {
    match outcome {
        Err(Failure::Refused(
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND | StatusCode::GONE,
            _,
        )) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

/// `text` as one segment of a path, or as a value in a query.
pub(crate) fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

impl Client {
    /// Answers are cached below `cache`, apart for each token.
    pub fn new(connector: Connector, api: &Url, token: Token, cache: PathBuf) -> Self {
        let mut root = api.clone();
        root.set_path(&format!("{}/", api.path().trim_end_matches('/')));
        let cache = Cache(cache.join(&sha256(token.secret())[..12]));
        Self {
            connector,
            root,
            token,
            cache,
        }
    }

    pub(crate) fn root(&self) -> &Url {
        &self.root
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Outcome<T> {
        let url = self.url(path)?;
        self.parse(&url, &self.read(&url).await?.body)
    }

    /// Every page of a list.
    pub(crate) async fn list<T: DeserializeOwned>(&self, path: &str) -> Outcome<Vec<T>> {
        self.list_in(path, |page: Vec<T>| page).await
    }

    /// The same, where each page is an object from which `items` takes the list.
    pub(crate) async fn list_in<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items: fn(P) -> Vec<T>,
    ) -> Outcome<Vec<T>> {
        let mut all = Vec::new();
        let first = self.url(path)?;
        for page in 1..=MAX_PAGES {
            // The address in `Link` is not followed: behind a proxy it may name another host.
            let mut url = first.clone();
            if page > 1 {
                url.query_pairs_mut().append_pair("page", &page.to_string());
            }
            let answer = self.read(&url).await?;
            let found = items(self.parse(&url, &answer.body)?);
            // An ETag covers only the body, so a full page that has not changed may have gained a successor.
            let size = first.query_pairs().find(|(name, _)| name == "per_page");
            let is_full = size.is_some_and(|(_, size)| size == found.len().to_string());
            let is_last = found.is_empty() || !(answer.has_next_page || is_full);
            all.extend(found);
            if is_last {
                return Ok(all);
            }
        }
        Err(self
            .problem(
                Code::TooLarge,
                format!("has over {MAX_PAGES} pages at {}", first.path()),
            )
            .into())
    }

    pub(crate) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Value,
    ) -> Outcome<T> {
        let url = self.url(path)?;
        let response = self.send(method, &url, None, Some(body)).await?;
        self.parse(&url, &self.text(response).await?)
    }

    /// The end of a text of any length.
    pub(crate) async fn tail(&self, path: &str) -> Outcome<String> {
        let mut response = self.send(Method::GET, &self.url(path)?, None, None).await?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.unreachable(error))?
        {
            bytes.extend(chunk);
            if bytes.len() > 2 * MAX_LOG_BYTES {
                // A line that is cut in two could hold half a secret, which no screen would know.
                let cut = bytes.len() - MAX_LOG_BYTES;
                let rest_of_line = bytes[cut..].iter().position(|byte| *byte == b'\n');
                bytes.drain(..cut + rest_of_line.unwrap_or(0));
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn url(&self, path: &str) -> Result<Url> {
        self.root
            .join(path)
            .map_err(|error| self.problem(Code::InvalidInput, format!("has no {path}: {error}")))
    }

    async fn read(&self, url: &Url) -> Outcome<Answer> {
        let cached = self.cache.answer(url);
        let etag = cached.as_ref().and_then(|answer| answer.etag.as_deref());
        let response = self.send(Method::GET, url, etag, None).await?;
        if let (StatusCode::NOT_MODIFIED, Some(answer)) = (response.status(), cached) {
            return Ok(answer);
        }
        let answer = Answer {
            etag: header(&response, ETAG.as_str()).map(str::to_owned),
            has_next_page: header(&response, LINK.as_str())
                .is_some_and(|links| links.contains("rel=\"next\"")),
            body: self.text(response).await?,
        };
        if answer.etag.is_some() {
            self.cache.save_answer(url, &answer);
        }
        Ok(answer)
    }

    /// Returns a response that is a success, or says that nothing has changed.
    async fn send(
        &self,
        method: Method,
        url: &Url,
        etag: Option<&str>,
        body: Option<Value>,
    ) -> Outcome<Response> {
        let now = Timestamp::now();
        // A pause that ends later than any can was saved by a clock that was ahead.
        if let Some(until) = self
            .cache
            .paused_until()
            .filter(|until| (now..=now + LONGEST_PAUSE).contains(until))
        {
            return Err(self.limited(until).into());
        }
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_api = url.origin() == self.root.origin();
            let mut request = (self.connector)(&url)?
                .request(method.clone(), url.clone())
                .timeout(TIMEOUT)
                .header(USER_AGENT, concat!("reeve/", env!("CARGO_PKG_VERSION")));
            if is_api {
                request = request
                    .bearer_auth(self.token.secret())
                    .header(ACCEPT, "application/json");
            }
            if let Some(etag) = etag {
                request = request.header(IF_NONE_MATCH, etag);
            }
            if let Some(body) = &body {
                request = request
                    .header(CONTENT_TYPE, "application/json")
                    .body(body.to_string());
            }
            let started = Instant::now();
            let response = request
                .send()
                .await
                .map_err(|error| self.unreachable(error))?;
            let status = response.status();
            // The address of a log is itself a secret.
            let path = if is_api { url.path() } else { "elsewhere" };
            tracing::debug!(target: "forge", %method, path, status = status.as_u16(), took = ?started.elapsed());

            let next =
                header(&response, LOCATION.as_str()).and_then(|location| url.join(location).ok());
            let may_follow = |next: &Url| match method {
                Method::GET => next.scheme() == "https" || next.scheme() == self.root.scheme(),
                _ => next.origin() == self.root.origin() && matches!(status.as_u16(), 307 | 308),
            };
            match next.filter(|next| status.is_redirection() && may_follow(next)) {
                Some(next) => url = next,
                None if status.is_success() || status == StatusCode::NOT_MODIFIED => {
                    return Ok(response);
                }
                None => return Err(self.failure(&method, path, response).await),
            }
        }
        Err(self
            .problem(Code::ForgeRefused, "keeps redirecting".to_owned())
            .into())
    }

    async fn failure(&self, method: &Method, path: &str, response: Response) -> Failure {
        let status = response.status();
        let wait = wait_in(&response);
        let text = self.text(response).await.unwrap_or_default();
        let said = match serde_json::from_str::<Value>(&text) {
            Ok(error) => words_of(&error),
            Err(_) if text.trim_start().starts_with('<') => String::new(),
            Err(_) => text,
        };
        let said = headline(&said.replace(self.token.secret(), "[secret]"), 300);
        let is_limit = status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::FORBIDDEN
                && (wait.is_some() || said.to_lowercase().contains("rate limit")));
        if is_limit {
            let until = Timestamp::now() + wait.unwrap_or(USUAL_PAUSE).min(LONGEST_PAUSE);
            self.cache.pause_until(until);
            return self.limited(until).into();
        }
        let what = format!("answered {method} {path} with {status}: {said}");
        let what = what.trim_end_matches([':', ' ']).to_owned();
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            return self.problem(Code::ForgeUnavailable, what).into();
        }
        let problem = self.problem(Code::ForgeRefused, what);
        let source = &self.token.source;
        let problem = match status.as_u16() {
            401 => problem.hint(format!("the token from {source} is wrong, or has expired")),
            403 | 404 => problem.hint(format!(
                "the token from {source} may lack a right; `reeve doctor` checks it"
            )),
            _ => problem,
        };
        Failure::Refused(status, problem)
    }

    async fn text(&self, mut response: Response) -> Result<String> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| self.unreachable(error))?
        {
            bytes.extend(chunk);
            if bytes.len() > MAX_ANSWER_BYTES {
                return Err(self.problem(
                    Code::TooLarge,
                    "has sent an answer of over 32 MiB".to_owned(),
                ));
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn parse<T: DeserializeOwned>(&self, url: &Url, body: &str) -> Outcome<T> {
        serde_json::from_str(body).map_err(|error| {
            let what = format!(
                "has an answer at {} that reeve cannot read: {}",
                url.path(),
                headline(&error.to_string(), 200)
            );
            self.problem(Code::ForgeRefused, what)
                .hint("check `kind` and `api_url` under [forges] in config.toml")
                .into()
        })
    }

    fn unreachable(&self, error: reqwest::Error) -> Problem {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
            error.source()
        });
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        self.problem(
            Code::ForgeUnavailable,
            format!("cannot be reached: {cause}"),
        )
    }

    fn limited(&self, until: Timestamp) -> Problem {
        self.problem(
            Code::ForgeUnavailable,
            format!("limits reeve's requests until {until:.0}"),
        )
    }

    fn problem(&self, code: Code, what: String) -> Problem {
        Problem::new(
            code,
            format!("{} {what}", self.root.host_str().unwrap_or("the forge")),
        )
    }
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// How long the forge asks a client to wait, if it does.
fn wait_in(response: &Response) -> Option<Duration> {
    let number = |name: &str| header(response, name)?.trim().parse::<u64>().ok();
    let date = |name: &str| httpdate::parse_http_date(header(response, name)?).ok();
    let reset = ["x-ratelimit", "ratelimit"].into_iter().find_map(|prefix| {
        let is_used_up = number(&format!("{prefix}-remaining")) == Some(0);
        let seconds = number(&format!("{prefix}-reset")).filter(|_| is_used_up)?;
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
    });
    // The forge's times go by its own clock.
    let now = date("date").unwrap_or_else(SystemTime::now);
    let until = date("retry-after")
        .or(reset)
        .map(|time| time.duration_since(now).unwrap_or_default());
    number("retry-after").map(Duration::from_secs).or(until)
}

/// The messages in an error's JSON. GitHub has more under `errors`, and GitLab's can be a list.
fn words_of(error: &Value) -> String {
    let parts: Vec<String> = match error {
        Value::String(text) => return text.clone(),
        Value::Array(items) => items.iter().map(words_of).collect(),
        _ => ["message", "error", "errors", "error_description"]
            .iter()
            .filter_map(|key| error.get(key))
            .map(words_of)
            .collect(),
    };
    parts.join("; ")
}

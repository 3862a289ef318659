//! What every request passes first: its host, its origin, its token, its role and its size.

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use reeve_core::audit::sha256;
use reeve_core::id::WorkspaceId;
use reeve_core::problem::{Code, Problem};
use reeve_core::token::Role;
use reeve_engine::OPERATOR;
use url::{Host, Url};

use super::refusal::Refusal;
use super::{App, Shared, pages};
use crate::Result;

/// Room for the longest text of a task, with its escapes.
const MAX_BODY_BYTES: usize = 4 << 20;
const COOKIE_SECONDS: u32 = 30 * 24 * 3600;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// Each is set unless the response has its own.
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Counts the refused writes of this hour, so that whoever can reach the port cannot fill the audit log.
#[derive(Default)]
pub struct Refusals(std::sync::Mutex<(i64, u32)>);

impl Refusals {
    const NOTED_AN_HOUR: u32 = 60;

    fn may_note(&self) -> bool {
        let hour = jiff::Timestamp::now().as_second() / 3600;
        let mut counted = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        *counted = (hour, if counted.0 == hour { counted.1.saturating_add(1) } else { 1 });
        counted.1 <= Self::NOTED_AN_HOUR
    }
}

/// Whose token came with a request.
#[derive(Clone)]
pub struct Caller {
    pub actor: String,
    pub role: Role,
    /// `None` is all of them.
    workspaces: Option<Vec<WorkspaceId>>,
    secret: String,
}

impl Caller {
    async fn holding(app: &Shared, secret: &str) -> Result<Self> {
        let secret = secret.to_owned();
        // How long it takes to compare two digests says nothing of the secret.
        if sha256(&secret) == sha256(&app.secret) {
            return Ok(Self { actor: OPERATOR.to_owned(), role: Role::Operator, workspaces: None, secret });
        }
        let token = app.engine.token(&secret).await?.ok_or_else(|| unauthorized("that token is unknown or revoked"))?;
        Ok(Self { actor: token.actor(), role: token.role, workspaces: Some(token.workspaces), secret })
    }

    pub fn may_open(&self, workspace: &WorkspaceId) -> bool {
        self.workspaces.as_ref().is_none_or(|allowed| allowed.contains(workspace))
    }

    /// For a stream, which outlasts the check at its start.
    pub(super) async fn is_still_welcome(&self, app: &Shared) -> bool {
        Self::holding(app, &self.secret).await.is_ok()
    }
}

fn unauthorized(message: &str) -> Problem {
    Problem::new(Code::Unauthorized, message)
        .hint("open the link that `reeve serve` printed, or `/?token=` with a token from `reeve token create NAME`")
}

fn forbidden(message: impl Into<String>) -> Problem {
    Problem::new(Code::Forbidden, message)
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub async fn admit(State(app): State<App>, request: Request, next: Next) -> Response {
    let is_page = !request.uri().path().starts_with("/api/") && !["/mcp", "/metrics"].contains(&request.uri().path());
    let write = (!request.method().is_safe()).then(|| format!("{} {}", request.method(), request.uri().path()));
    let passed = pass(app.clone(), request, next).await;
    let refused = passed.as_ref().err().filter(|problem| matches!(problem.code, Code::Unauthorized | Code::Forbidden));
    if let Some((write, refused)) = write.zip(refused).filter(|_| app.refusals.may_note())
        && let Err(problem) = app.engine.note_refusal(&write, &refused.message).await
    {
        app.warn(problem.message);
    }
    let mut response = passed.unwrap_or_else(|problem| Refusal::from(problem).into_response());
    if let Some(refusal) = response.extensions_mut().remove::<Refusal>() {
        if is_page {
            response = pages::refused(&refusal);
        }
        if refusal.error.code == Code::Unauthorized {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
    }
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn pass(app: App, mut request: Request, next: Next) -> Result<Response> {
    let (headers, is_read) = (request.headers(), matches!(*request.method(), Method::GET | Method::HEAD));
    let site = site(&app, headers)?;
    let origin = text(headers, header::ORIGIN);
    if let Some(foreign) = origin.filter(|origin| *origin != site.origin().ascii_serialization()) {
        return Err(forbidden(format!("a page from {foreign} may not call this server")));
    }
    // A browser sends a host's cookies to each of its ports, so servers on one host need names of their own.
    let cookie = format!("reeve_{}", site.port_or_known_default().unwrap_or_default());
    if let Some(secret) = linked_token(request.uri()).filter(|_| is_read) {
        Caller::holding(&app, &secret).await?;
        let secure = if site.scheme() == "https" { "; Secure" } else { "" };
        let set = format!("{cookie}={secret}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax{secure}");
        return Ok(([(header::SET_COOKIE, set)], Redirect::to("/")).into_response());
    }
    let secret = match text(headers, header::AUTHORIZATION) {
        Some(given) => given.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer")).map(|it| it.1),
        None => match cookie_value(headers, &cookie) {
            Some(_) if !is_read && origin.is_none() => return Err(forbidden("a write by cookie needs an Origin")),
            secret => secret,
        },
    };
    let caller = Caller::holding(&app, secret.ok_or_else(|| unauthorized("this needs a token"))?.trim()).await?;
    // Over MCP a viewer is given only the tools that read.
    if !is_read && caller.role == Role::Viewer && request.uri().path() != "/mcp" {
        return Err(forbidden(format!("{} is a viewer, and changes nothing", caller.actor)));
    }
    request.extensions_mut().insert(caller);
    if is_read {
        return Ok(next.run(request).await);
    }
    let request = buffered(request).await?;
    // A write goes on to its end even if the client hangs up.
    let answered = app.work.spawn(next.run(request)).await;
    answered.map_err(|error| Problem::new(Code::Io, format!("the request broke off: {error}")))
}

/// The address that the client typed. A foreign name that resolves to this machine is an attack.
fn site(app: &Shared, headers: &HeaderMap) -> Result<Url> {
    let host = text(headers, header::HOST).unwrap_or_default();
    let typed =
        |scheme| Url::parse(&format!("{scheme}://{host}")).ok().filter(|_| !host.contains(['@', '/', '?', '#', '\\']));
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let public = app.settings.public_url.as_ref();
    let public = public.and_then(|public| typed(public.scheme()).filter(|url| url.origin() == public.origin()));
    public.or_else(|| typed("http").filter(is_loopback)).ok_or_else(|| {
        forbidden(format!("this server does not answer to `{host}`")).hint("start it with `--public-url` for that name")
    })
}

fn linked_token(uri: &Uri) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(uri.query().filter(|_| uri.path() == "/")?.as_bytes());
    pairs.find(|(name, _)| name == "token").map(|(_, secret)| secret.trim().to_owned())
}

/// Other programs' cookies for this host may hold any bytes.
fn cookie_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(name)?.strip_prefix('=')).next()
}

async fn buffered(request: Request) -> Result<Request> {
    let too_large = || Problem::new(Code::TooLarge, "a request may have at most 4 MiB");
    let (parts, body) = request.into_parts();
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let bytes = to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())?;
    Ok(Request::from_parts(parts, Body::from(bytes)))
}

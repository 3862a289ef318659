//! Middleware that checks every request's host, origin, token, role and size.

use std::collections::HashMap;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::{Method, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use reeve_core::actor::Actor;
use reeve_core::audit::sha256;
use reeve_core::id::WorkspaceId;
use reeve_core::problem::{Code, Problem};
use reeve_core::token::Role;
use reeve_core::workspace::Workspace;
use reeve_engine::admin::{tokens, workspaces};
use url::{Host, Url};

use super::refusal::Refusal;
use super::request::default_workspace;
use super::{App, Shared, pages, sign_in};
use crate::Result;

/// Large enough for the longest task text, with its JSON escapes.
const MAX_BODY_MIB: usize = 4;
/// A new task may have attachments, in base64.
const MAX_TASK_MIB: usize = 16;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";
/// Each header is set unless the response already has it.
const DEFAULT_HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_SECURITY_POLICY),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Counts each workspace's refused writes in the current hour. Only so many are logged, so that
/// someone who can reach the port cannot fill an audit log.
#[derive(Default)]
pub struct Refusals(std::sync::Mutex<HashMap<WorkspaceId, HourlyCount>>);

#[derive(Default)]
struct HourlyCount {
    /// Hours since the Unix epoch.
    hour: i64,
    count: u32,
}

impl Refusals {
    const MAX_LOGGED_PER_HOUR: u32 = 60;

    /// Counts one refusal, and returns whether it may still be logged.
    fn count_and_check(&self, workspace: &WorkspaceId) -> bool {
        let hour = jiff::Timestamp::now().as_second() / 3600;
        let mut all = self
            .0
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        let counted = all.entry(workspace.clone()).or_default();
        if counted.hour != hour {
            *counted = HourlyCount { hour, count: 0 };
        }
        counted.count = counted.count.saturating_add(1);
        counted.count <= Self::MAX_LOGGED_PER_HOUR
    }
}

/// The parts of a write request that are needed to log it if it is refused.
struct WriteAttempt {
    method: Method,
    uri: Uri,
    secret: Option<String>,
}

impl WriteAttempt {
    /// Records the refusal in the audit log of the workspace that the write was for. With a valid
    /// token, only a workspace that the token may open is considered.
    async fn note_refusal(self, app: &App, why: &str) -> Result<()> {
        let caller = match &self.secret {
            Some(secret) => Caller::authenticate(app, secret).await.ok(),
            None => None,
        };
        let allowed = match &caller {
            Some(caller) => caller.workspaces(app).await?,
            None => workspaces::list(&app.cx).await?,
        };
        let mut query =
            url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        let named = query
            .find(|(key, id)| key == "workspace" && !id.is_empty())
            .map(|(_, id)| id);
        let found = allowed
            .iter()
            .find(|one| Some(one.id.as_str()) == named.as_deref());
        let Some(workspace) = found.or(default_workspace(app, &allowed)) else {
            return Ok(());
        };
        // Unless the request or its token identifies the workspace, an id in the path may belong to
        // another one, so the id is not logged.
        let has_one_workspace = caller.is_some() && named.is_none() && allowed.len() == 1;
        let path = if found.is_some() || has_one_workspace {
            self.uri.path().to_owned()
        } else {
            without_ids(self.uri.path())
        };
        let may_log = app.refusals.count_and_check(&workspace.id);
        if may_log {
            let request = format!("{} {path}", self.method);
            tokens::note_refusal(&app.cx, &workspace.id, &request, why).await?;
        }
        Ok(())
    }
}

/// Replaces the id in a path with a placeholder, as in `/api/v1/tasks/{id}/cancel`.
fn without_ids(path: &str) -> String {
    let mut parts: Vec<&str> = path.split('/').collect();
    // Outside the API only MCP takes writes, and its path has one segment and no id.
    if !path.starts_with("/api/") {
        parts.truncate(2);
    }
    if let Some(id) = parts.get_mut(4) {
        *id = "{id}";
    }
    parts.join("/")
}

/// The holder of the token that came with a request.
#[derive(Clone)]
pub struct Caller {
    pub actor: Actor,
    pub role: Role,
    /// The workspaces that the token may open. `None` means all of them.
    workspaces: Option<Vec<WorkspaceId>>,
    secret: String,
}

impl Caller {
    pub(super) async fn authenticate(app: &Shared, secret: &str) -> Result<Self> {
        let secret = secret.to_owned();
        // Compare digests, so that the time taken reveals nothing about the secret.
        if sha256(&secret) == sha256(&app.secret) {
            return Ok(Self {
                actor: Actor::Operator,
                role: Role::Operator,
                workspaces: None,
                secret,
            });
        }
        let token = tokens::find(&app.cx, &secret)
            .await?
            .ok_or_else(|| unauthorized("that token is unknown or revoked"))?;
        Ok(Self {
            actor: token.actor(),
            role: token.role,
            workspaces: Some(token.workspaces),
            secret,
        })
    }

    pub fn opens_all(&self) -> bool {
        self.workspaces.is_none()
    }

    /// The workspaces that the caller may open.
    pub(super) async fn workspaces(&self, app: &Shared) -> Result<Vec<Workspace>> {
        let mut all = workspaces::list(&app.cx).await?;
        all.retain(|one| {
            self.workspaces
                .as_ref()
                .is_none_or(|allowed| allowed.contains(&one.id))
        });
        Ok(all)
    }

    /// Checks the token again. A stream needs this, because its token may be revoked while it is
    /// open.
    pub(super) async fn is_still_authorized(&self, app: &Shared) -> bool {
        Self::authenticate(app, &self.secret).await.is_ok()
    }
}

fn unauthorized(message: &str) -> Problem {
    Problem::new(Code::Unauthorized, message).hint(
        "open the link that `reeve serve` printed, or `/?token=` with a token from \
         `reeve token create NAME`",
    )
}

fn forbidden(message: impl Into<String>) -> Problem {
    Problem::new(Code::Forbidden, message)
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

pub async fn admit(State(app): State<App>, request: Request, next: Next) -> Response {
    let is_page = !request.uri().path().starts_with("/api/")
        && !["/mcp", "/metrics"].contains(&request.uri().path());
    let write = if request.method().is_safe() {
        None
    } else {
        Some(WriteAttempt {
            method: request.method().clone(),
            uri: request.uri().clone(),
            secret: secret_in(&app, request.headers()).map(str::to_owned),
        })
    };
    let is_from_a_form = write.is_some() && !request.headers().contains_key(header::AUTHORIZATION);
    let outcome = check_and_run(app.clone(), request, next).await;
    if let Some(write) = write
        && let Err(refused) = &outcome
        && matches!(refused.code, Code::Unauthorized | Code::Forbidden)
    {
        let logged = write.note_refusal(&app, &refused.message).await;
        if let Err(problem) = logged {
            app.warn(problem.message);
        }
    }
    let mut response = outcome.unwrap_or_else(|problem| Refusal::from(problem).into_response());
    if let Some(refusal) = response.extensions_mut().remove::<Refusal>() {
        if is_page {
            response = pages::refused(&refusal);
        } else if is_from_a_form && refusal.error.hint.is_some() {
            let hint = pages::shown_hint(refusal.error.hint.as_deref());
            let error = Problem {
                hint,
                ..refusal.error.clone()
            };
            response = Refusal {
                error,
                status: refusal.status,
            }
            .into_response();
        }
        if refusal.error.code == Code::Unauthorized {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
    }
    for (name, value) in DEFAULT_HEADERS {
        response
            .headers_mut()
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn check_and_run(app: App, mut request: Request, next: Next) -> Result<Response> {
    let headers = request.headers();
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let site = site(&app, headers)?;
    let origin = header_text(headers, header::ORIGIN);
    if let Some(foreign) = origin.filter(|origin| *origin != site.origin().ascii_serialization()) {
        return Err(forbidden(format!(
            "a page from {foreign} may not call this server"
        )));
    }
    if is_read && let Some(link) = sign_in::Link::of(request.uri()) {
        return link.follow(&app, &site, headers).await;
    }
    if request.method() == Method::POST
        && request.uri().path() == sign_in::SIGN_OUT
        && origin.is_some()
    {
        return Ok(sign_in::sign_out(&site));
    }
    let secret = secret_in(&app, headers).ok_or_else(|| unauthorized("this needs a token"))?;
    if !is_read && origin.is_none() && !headers.contains_key(header::AUTHORIZATION) {
        return Err(forbidden("a write by cookie needs an Origin"));
    }
    let caller = Caller::authenticate(&app, secret).await?;
    // A viewer may POST to `/mcp`, where it is offered only the read-only tools.
    if !is_read && caller.role == Role::Viewer && request.uri().path() != "/mcp" {
        return Err(forbidden(format!(
            "{} is a viewer, and changes nothing",
            caller.actor
        )));
    }
    request.extensions_mut().insert(caller);
    if is_read {
        return Ok(next.run(request).await);
    }
    let request = buffered(request).await?;
    // Spawned, so that a write finishes even if the client disconnects.
    let answered = app.work.spawn(next.run(request)).await;
    answered.map_err(|error| Problem::new(Code::Io, format!("the request broke off: {error}")))
}

/// A browser sends a host's cookies to all of its ports, so each server on a host needs its own
/// cookie name.
pub(super) fn cookie_name(site: &Url) -> String {
    format!("reeve_{}", site.port_or_known_default().unwrap_or_default())
}

/// The bearer token or, if there is no `Authorization` header, the token in the cookie.
fn secret_in<'a>(app: &Shared, headers: &'a HeaderMap) -> Option<&'a str> {
    let secret = match header_text(headers, header::AUTHORIZATION) {
        Some(given) => {
            let (scheme, secret) = given.split_once(' ')?;
            if !scheme.eq_ignore_ascii_case("bearer") {
                return None;
            }
            secret
        }
        None => cookie_value(headers, &cookie_name(&site(app, headers).ok()?))?,
    };
    Some(secret.trim())
}

/// The address in the `Host` header, if it is the public URL or loopback. Any other name that
/// resolves to this machine is a DNS rebinding attack.
fn site(app: &Shared, headers: &HeaderMap) -> Result<Url> {
    let host = header_text(headers, header::HOST).unwrap_or_default();
    let typed = |scheme| {
        if host.contains(['@', '/', '?', '#', '\\']) {
            return None;
        }
        Url::parse(&format!("{scheme}://{host}")).ok()
    };
    let is_loopback = |url: &Url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let public = app.settings.public_url.as_ref();
    let public = public
        .and_then(|public| typed(public.scheme()).filter(|url| url.origin() == public.origin()));
    public
        .or_else(|| typed("http").filter(is_loopback))
        .ok_or_else(|| {
            forbidden(format!("this server does not answer to `{host}`"))
                .hint("start it with `--public-url` for that name")
        })
}

/// Splits the header as bytes, because other programs' cookies for this host may not be UTF-8.
pub(super) fn cookie_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs = headers
        .get_all(header::COOKIE)
        .iter()
        .flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs
        .filter_map(|pair| {
            str::from_utf8(pair)
                .ok()?
                .trim()
                .strip_prefix(name)?
                .strip_prefix('=')
        })
        .next()
}

async fn buffered(request: Request) -> Result<Request> {
    let mib = if request.uri().path() == "/api/v1/tasks" {
        MAX_TASK_MIB
    } else {
        MAX_BODY_MIB
    };
    let too_large = || {
        Problem::new(
            Code::TooLarge,
            format!("a request may have at most {mib} MiB"),
        )
    };
    let (parts, body) = request.into_parts();
    if body.size_hint().lower() > (mib as u64) << 20 {
        return Err(too_large());
    }
    let bytes = to_bytes(body, mib << 20).await.map_err(|_| too_large())?;
    Ok(Request::from_parts(parts, Body::from(bytes)))
}

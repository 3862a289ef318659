//! The extractor that gives a handler a context for the request's workspace, acting as its caller.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use axum::http::HeaderMap;
use axum::http::request::Parts;
use reeve_core::page::PageRequest;
use reeve_core::problem::{Code, Problem};
use reeve_core::token::Role;
use reeve_core::workspace::Workspace;
use reeve_engine::Context;
use reeve_ops::Call;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::App;
use super::guard::{Caller, cookie_value};
use super::refusal::{Refusal, invalid};
use crate::Result;

pub const DEFAULT_LIMIT: u32 = 50;
pub const MAX_LIMIT: u32 = 1000;

#[derive(Clone)]
pub struct RequestContext {
    pub(super) app: App,
    pub caller: Caller,
    pub cx: Context,
    /// The workspaces that the caller may open.
    pub workspaces: Vec<Workspace>,
    /// The `{id}` of the route, if it has one.
    pub id: String,
    pub page: PageRequest,
    /// The query's pairs, without those that have an empty value, as blank form fields do.
    pairs: Vec<(String, String)>,
    headers: HeaderMap,
}

#[derive(Deserialize)]
struct QueryParams {
    workspace: Option<String>,
    limit: Option<u32>,
    cursor: Option<i64>,
}

impl FromRequestParts<App> for RequestContext {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        app: &App,
    ) -> std::result::Result<Self, Refusal> {
        let caller: Caller = parts
            .extensions
            .remove()
            .ok_or_else(|| Problem::new(Code::Unauthorized, "no token"))?;
        let Path(mut path) = Path::<HashMap<String, String>>::from_request_parts(parts, app)
            .await
            .map_err(invalid)?;
        let pairs =
            form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned();
        let pairs: Vec<_> = pairs.filter(|(_, value)| !value.is_empty()).collect();
        let QueryParams {
            workspace,
            limit,
            cursor,
        } = parse(&pairs)?;
        let page = PageRequest {
            limit: limit.unwrap_or(DEFAULT_LIMIT),
            cursor,
        };
        if !(1..=MAX_LIMIT).contains(&page.limit) {
            return Err(invalid(format!("`limit` must be from 1 to {MAX_LIMIT}")).into());
        }
        let workspaces = caller.workspaces(app).await?;
        let found = match path.remove("workspace").or(workspace) {
            Some(id) => workspaces.iter().find(|one| one.id.as_str() == id),
            None => default_workspace(app, &workspaces),
        };
        let found = found
            .ok_or_else(|| Problem::new(Code::NotFound, "this token opens no such workspace"))?;
        let cx = app.enter(&found.id).await?.acting_as(caller.actor.clone());
        let id = path.remove("id").unwrap_or_default();
        Ok(Self {
            app: app.clone(),
            caller,
            cx,
            workspaces,
            id,
            page,
            pairs,
            headers: parts.headers.clone(),
        })
    }
}

/// The workspace that a request is for if it names none.
pub(super) fn default_workspace<'a>(app: &App, allowed: &'a [Workspace]) -> Option<&'a Workspace> {
    allowed
        .iter()
        .find(|one| one.id == app.cx.workspace().id)
        .or(allowed.first())
}

fn parse<Q: DeserializeOwned>(pairs: &[(String, String)]) -> Result<Q> {
    let query = serde_urlencoded::to_string(pairs).map_err(invalid)?;
    serde_urlencoded::from_str(&query)
        .map_err(|error| invalid(format!("the query is wrong: {error}")))
}

impl RequestContext {
    pub fn query<Q: DeserializeOwned>(&self) -> Result<Q> {
        parse(&self.pairs)
    }

    /// The query, without the keys that every route takes.
    pub fn own_query(&self) -> Vec<(String, String)> {
        let is_own = |key: &str| !["workspace", "limit", "cursor"].contains(&key);
        self.pairs
            .iter()
            .filter(|(key, _)| is_own(key))
            .cloned()
            .collect()
    }

    /// The `Call` to run an operation with.
    pub fn call(&self) -> Call {
        let workspace_ids = self.workspaces.iter().map(|workspace| workspace.id.clone());
        Call {
            cx: self.cx.clone(),
            page: self.page,
            watcher: self.app.watcher.clone(),
            may_decide: self.may_write(),
            opens: (!self.caller.opens_all()).then(|| workspace_ids.collect()),
        }
    }

    /// A link to this page, with one part of its query changed.
    pub fn with(&self, name: &str, value: &str) -> String {
        let kept = self
            .pairs
            .iter()
            .filter(|(other, _)| other != name && other != "cursor");
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(kept)
            .append_pair(name, value)
            .finish();
        format!("?{query}")
    }

    /// The address of a page of this workspace.
    pub fn link(&self, page: impl std::fmt::Display) -> String {
        format!("/w/{}/{page}", self.cx.workspace().id)
    }

    /// The address of a route of the API, for this workspace.
    pub fn api(&self, route: impl std::fmt::Display) -> String {
        format!("/api/v1/{route}?workspace={}", self.cx.workspace().id)
    }

    /// Whether the page that asks to be redrawn has the part `key` already, which never changes.
    pub fn has_part(&self, key: &str) -> bool {
        let keys = self
            .headers
            .get("reeve-has")
            .and_then(|keys| keys.to_str().ok());
        keys.is_some_and(|keys| keys.split(' ').any(|one| one == key))
    }

    /// Whether the reader has chosen to see diffs side by side.
    pub fn wants_split_diffs(&self) -> bool {
        cookie_value(&self.headers, "reeve_diffs") == Some("split")
    }

    pub fn may_write(&self) -> bool {
        self.caller.role == Role::Operator
    }

    /// Starts a worker for this workspace, unless the server has one already.
    pub async fn ensure_worker(&self) -> Result<()> {
        let cx = self.app.enter(&self.cx.workspace().id).await?;
        self.app.ensure_worker(&cx).await;
        Ok(())
    }
}

//! Adds an outside MCP server to the operator's config, signs in to it, and removes it.

use std::collections::HashSet;

use reeve_core::allowlist::entries_for;
use reeve_core::audit::event::{ToolConnected, ToolDisconnected};
use reeve_core::problem::{Cause, Code, Problem};
use reeve_gateway::ToolSpec;
use reeve_harness::{Connection, Server, SignIn, TokenFile};
use serde::Serialize;

use super::config_file::{edit, section, set_list};
use super::grant;
use crate::context::grants;
use crate::{Context, Result};

/// The prefixes of reeve's own tools, which no server may take as its name.
const RESERVED: &[&str] = &[
    "fs", "proc", "web", "reeve", "orbit", "get", "start", "spawn", "query", "approve", "reject",
    "handoff", "scaffold", "mcp",
];

/// What a server offers.
#[derive(Debug, Default, Serialize)]
pub struct Connected {
    pub items: Vec<ToolSpec>,
    /// Always null, as in the last page of any list.
    next: Option<String>,
    /// The tools that the server says only read, and that count as writes until the operator confirms that.
    pub proposed_read_only: Vec<String>,
    /// Whether its tools are unknown until the operator has signed in.
    pub needs_login: bool,
}

fn invalid(why: String) -> Problem {
    Problem::new(Code::InvalidInput, why)
}

/// Starts the server to see its tools, and only then adds it, and grants it to `agents`.
pub async fn connect(
    cx: &Context,
    name: &str,
    server: Server,
    agents: &[String],
) -> Result<Connected> {
    // With no `_` or `.` in a server's name, no two servers' tools can share a name on the wire.
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if name.is_empty() || !name.chars().all(is_allowed) {
        return Err(
            invalid(format!("`{name}` could collide with another tool's name"))
                .hint("use lower-case letters, digits and `-`"),
        );
    }
    if RESERVED.contains(&name) || cx.config.current()?.tools.contains_key(name) {
        return Err(invalid(format!("the name `{name}` is taken"))
            .hint("choose another, or `reeve tool disconnect` it first"));
    }
    let catalog = cx.catalog().await?;
    for agent in agents {
        catalog.agent(agent)?;
    }
    let connected = match look_at(cx, name, &server).await {
        Err(problem) if problem.cause == Some(Cause::NeedsLogin) => Connected {
            needs_login: true,
            ..Connected::default()
        },
        connected => connected?,
    };
    edit(cx, |file| {
        let table = section(section(file, "tools", |_| false)?, name, |_| false)?;
        for (key, values) in [
            ("command", &server.command),
            ("env", &server.env),
            ("read_only", &server.read_only),
        ] {
            set_list(table, key, values);
        }
        for (key, value) in [
            ("url", &server.url),
            ("bearer_token_env", &server.bearer_token_env),
        ] {
            if let Some(value) = value {
                table.insert(key, toml_edit::value(value));
            }
        }
        Ok(())
    })?;
    record_connection(cx, name, server.read_only).await?;
    for agent in agents {
        grant::grant(cx, Some(agent), None, &[name.to_owned()]).await?;
    }
    Ok(connected)
}

async fn look_at(cx: &Context, name: &str, server: &Server) -> Result<Connected> {
    let Connection {
        specs,
        mut hinted_read_only,
        ..
    } = Connection::open(name, server, &cx.home.path).await?;
    let mut seen = HashSet::new();
    for spec in &specs {
        if !seen.insert(spec.wire_name()) {
            return Err(invalid(format!(
                "two of its tools would both be `{}` to a model",
                spec.wire_name()
            )));
        }
    }
    if let Some(marked) = server.read_only.iter().find(|marked| {
        !specs
            .iter()
            .any(|spec| spec.name == format!("{name}.{marked}"))
    }) {
        return Err(invalid(format!(
            "the server has no tool `{marked}` to mark as read-only"
        )));
    }

    hinted_read_only.retain(|tool| !server.read_only.contains(tool));
    Ok(Connected {
        items: specs,
        proposed_read_only: hinted_read_only,
        ..Connected::default()
    })
}

async fn record_connection(cx: &Context, name: &str, read_only: Vec<String>) -> Result<()> {
    let mut tx = cx.write().await?;
    tx.record(
        &cx.actor,
        None,
        ToolConnected {
            server: name.to_owned(),
            read_only,
        },
    )
    .await?;
    Ok(tx.commit().await?)
}

/// Starts a connected server to see its tools.
pub async fn inspect(cx: &Context, name: &str) -> Result<Connected> {
    look_at(cx, name, &grants::server(cx, name)?).await
}

/// Lets agents call the tools that `connected` proposes without approval.
pub async fn confirm(cx: &Context, name: &str, connected: &mut Connected) -> Result<()> {
    let mut read_only = grants::server(cx, name)?.read_only;
    read_only.append(&mut connected.proposed_read_only);
    edit(cx, |file| {
        set_list(
            section(section(file, "tools", |_| false)?, name, |_| false)?,
            "read_only",
            &read_only,
        );
        Ok(())
    })?;
    for spec in &mut connected.items {
        spec.read_only = read_only
            .iter()
            .any(|tool| spec.name == format!("{name}.{tool}"));
    }
    record_connection(cx, name, read_only).await
}

pub async fn begin_login(
    cx: &Context,
    name: &str,
    port: u16,
    client_id: Option<&str>,
) -> Result<SignIn> {
    match grants::server(cx, name)? {
        Server {
            url: Some(url),
            bearer_token_env: None,
            ..
        } => SignIn::begin(&TokenFile::of(&cx.home.path, name, &url), port, client_id).await,
        Server { url: None, .. } => Err(invalid(format!(
            "`{name}` is a program on this machine, and only a server on HTTP has a sign-in"
        ))),
        Server { .. } => Err(invalid(format!(
            "`{name}` gets its token from the environment, and has no sign-in"
        ))),
    }
}

/// Removes the server with its tokens and its grants, so that none passes to another of the same name.
pub async fn disconnect(cx: &Context, name: &str) -> Result<()> {
    let url = grants::server(cx, name)?.url.unwrap_or_default();
    let tools = entries_for(&[name.to_owned()]).map_err(invalid)?;
    TokenFile::of(&cx.home.path, name, &url)
        .remove()
        .map_err(|error| Problem::io("remove a token in", &cx.home.path, error))?;
    edit(cx, |file| {
        section(file, "tools", |_| false)?.remove(name);
        grant::take_back(file, None, None, &tools);
        Ok(())
    })?;
    let mut tx = cx.write().await?;
    tx.record(
        &cx.actor,
        None,
        ToolDisconnected {
            server: name.to_owned(),
        },
    )
    .await?;
    Ok(tx.commit().await?)
}

//! Gives connected tools and `web.fetch` to an agent or a capability, and takes them back.

use reeve_core::allowlist::{Allowlist, covers, entries_for, server_of};
use reeve_core::asset::Agent;
use reeve_core::audit::event::{ToolGranted, ToolRevoked};
use reeve_core::budget::Scope;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::{fold_name, nearest};
use schemars::JsonSchema;
use serde::Serialize;
use toml_edit::{Table, TableLike};

use super::config_file::{edit, list, section, sections, set_list};
use crate::context::config::grants::grantable;
use crate::context::grants;
use crate::tools::connect_to;
use crate::{Context, Result};

/// What one agent or capability is granted.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Grant {
    pub agent: String,
    /// Null for all the agent's work.
    pub capability: Option<String>,
    pub tools: Vec<String>,
}

fn invalid(why: String) -> Problem {
    Problem::new(Code::InvalidInput, why)
}

async fn checked(
    cx: &Context,
    agent: Option<&str>,
    capability: Option<&str>,
    tools: &[String],
) -> Result<(String, Scope, Allowlist)> {
    let catalog = cx.catalog().await?;
    let scope = catalog.scope(agent, capability)?;
    if let (None, Some(name)) = (agent, capability)
        && catalog
            .agents
            .iter()
            .filter(|one| catalog.capability(Some(&one.name), name).is_ok())
            .count()
            > 1
    {
        return Err(invalid(format!("several agents have `{name}`")).hint("name the agent too"));
    }
    match scope.agent.clone() {
        Some(agent) if !tools.is_empty() => Ok((agent, scope, grantable(tools).map_err(invalid)?)),
        _ => Err(invalid(
            "name at least one tool, and an agent or a capability".to_owned(),
        )),
    }
}

fn in_force(cx: &Context, agent: String, capability: Option<String>) -> Result<Grant> {
    let tools = grants::current(cx)?
        .granted(&agent, capability.as_deref())
        .entries()
        .to_vec();
    Ok(Grant {
        agent,
        capability,
        tools,
    })
}

pub async fn grant(
    cx: &Context,
    agent: Option<&str>,
    capability: Option<&str>,
    tools: &[String],
) -> Result<Grant> {
    let (agent, scope, tools) = checked(cx, agent, capability, tools).await?;
    ensure_connected(cx, &tools)?;
    ensure_offered(cx, &tools).await?;
    let mut tx = cx.write().await?;
    let granted = ToolGranted {
        scope: scope.clone(),
        tools: tools.entries().to_vec(),
    };
    tx.record(&cx.actor, None, granted).await?;
    edit(cx, |file| {
        let agents = section(file, "agents", |_| false)?;
        let mut table = section(agents, agent.trim_end_matches("-agent"), |key| {
            Agent::same_name(key, &agent)
        })?;
        if let Some(name) = &scope.capability {
            let capabilities = section(table, "capabilities", |_| false)?;
            table = section(capabilities, name, |key| fold_name(key) == fold_name(name))?;
        }
        let earlier = entries_for(&list(table, "tools")).map_err(invalid)?;
        set_list(table, "tools", earlier.with(&tools).entries());
        Ok(())
    })?;
    tx.commit().await?;
    in_force(cx, agent, scope.capability)
}

/// Without a capability, it also takes the tools from each of the agent's capabilities.
pub async fn revoke(
    cx: &Context,
    agent: Option<&str>,
    capability: Option<&str>,
    tools: &[String],
) -> Result<Grant> {
    let (agent, scope, tools) = checked(cx, agent, capability, tools).await?;
    // What config.toml grants of a server that is gone can still be revoked.
    let earlier =
        grants::current(cx)?.added_to(&agent, scope.capability.as_deref().unwrap_or_default());
    if earlier.within(&tools).is_empty() {
        ensure_connected(cx, &tools)?;
    }
    let mut tx = cx.write().await?;
    let revoked = ToolRevoked {
        scope: scope.clone(),
        tools: tools.entries().to_vec(),
    };
    tx.record(&cx.actor, None, revoked).await?;
    let capability = scope.capability.as_deref();
    edit(cx, |file| {
        match take_back(file, Some(&agent), capability, &tools).first() {
            Some(wider) => Err(invalid(format!(
                "{agent} would keep it, by the wider grant of `{wider}`"
            ))
            .hint("revoke that one, and grant what is to stay")),
            None => Ok(()),
        }
    })?;
    tx.commit().await?;
    in_force(cx, agent, scope.capability)
}

/// Removes `tools` from the grants of one agent, or of all. Returns the entries that still give any of them.
pub(super) fn take_back(
    file: &mut Table,
    agent: Option<&str>,
    capability: Option<&str>,
    tools: &Allowlist,
) -> Vec<String> {
    let mut wider = Vec::new();
    let mut take_from = |table: &mut dyn TableLike, key: &str, is_in_scope: bool| {
        let mut names = list(table, key);
        let entry = |name: &String| {
            entries_for(std::slice::from_ref(name))
                .unwrap_or_default()
                .entries()
                .concat()
        };
        names.retain(|name| !is_in_scope || !tools.names(&entry(name)));
        let gives_any = |entry: &String| {
            tools
                .entries()
                .iter()
                .any(|tool| covers(entry, tool) || covers(tool, entry))
        };
        wider.extend(names.iter().map(entry).filter(gives_any));
        set_list(table, key, &names);
    };
    for (name, table) in sections(file.get_mut("agents")) {
        if agent.is_some_and(|agent| !Agent::same_name(&name, agent)) {
            continue;
        }
        take_from(table, "tools", capability.is_none());
        if agent.is_none() {
            take_from(table, "open_web_sees", true);
        }
        for (name, table) in sections(table.get_mut("capabilities")) {
            if capability.is_none_or(|wanted| fold_name(wanted) == fold_name(&name)) {
                take_from(table, "tools", true);
            }
        }
    }
    wider
}

fn ensure_connected(cx: &Context, tools: &Allowlist) -> Result<()> {
    let servers = grants::servers(cx)?;
    let mut named = tools.entries().iter().filter_map(|entry| server_of(entry));
    if let Some(unknown) = named.find(|name| !servers.iter().any(|server| server == name)) {
        return Err(grants::not_connected(unknown).hint("connect it with `reeve tool connect`"));
    }
    Ok(())
}

/// Refuses a single tool that its server does not have. A server that cannot be asked now may have it.
async fn ensure_offered(cx: &Context, tools: &Allowlist) -> Result<()> {
    for server in grants::servers(cx)? {
        let is_single =
            |entry: &&String| server_of(entry) == Some(&server) && !entry.ends_with('*');
        let singles: Vec<&String> = tools.entries().iter().filter(is_single).collect();
        if singles.is_empty() {
            continue;
        }
        let Some(Ok(connection)) = connect_to(cx, |name| name == server).await.pop() else {
            continue;
        };
        let offered: Vec<&str> = connection
            .specs
            .iter()
            .map(|spec| spec.name.as_str())
            .collect();
        if let Some(unknown) = singles
            .iter()
            .find(|tool| !offered.contains(&tool.as_str()))
        {
            let hint = nearest(unknown, offered)
                .map_or("`reeve tool list` shows its tools".to_owned(), |near| {
                    format!("did you mean `{near}`?")
                });
            return Err(
                Problem::new(Code::NotFound, format!("{server} has no tool `{unknown}`"))
                    .hint(hint),
            );
        }
    }
    Ok(())
}

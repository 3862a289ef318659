//! The tools that reeve serves to agents: its own, and those of connected servers.

pub(crate) mod approval;
pub(crate) mod own;
pub(crate) mod specs;
mod steer;
pub mod summary;

use std::sync::{Arc, OnceLock};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use reeve_core::allowlist::{Allowlist, covers, wire_name};
use reeve_core::audit::event::{ToolCalled, ToolFailed};
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::UNRESTRICTED;
use reeve_core::receipt::Receipt;
use reeve_core::text::headline;
use reeve_gateway::{ToolSpec, Toolbox};
use reeve_harness::Connection;
use reeve_repo::Graph;
use serde_json::Value;

use crate::context::grants;
use crate::context::schema::violations;
use crate::dispatch::capability::PING;
use crate::{Context, Result};

/// The tools that are available to one caller: the operator or a run.
pub(crate) struct Registry {
    pub(crate) cx: Context,
    caller: Caller,
    pub(crate) graph: Graph,
    pub(crate) specs: Vec<ToolSpec>,
    connections: Vec<Connection>,
}

enum Caller {
    Operator,
    /// A live run, and the slot for the question that its agent may escalate.
    Run(Receipt, Arc<OnceLock<String>>),
    /// A run whose write was approved, by a person or by the run's autonomy level.
    Approved(Receipt),
}

/// The tools that `allowed` gives a run, and a warning for each entry that its server lacks. Only
/// the servers that `allowed` names are started.
pub(crate) async fn run_tools(
    cx: &Context,
    run: &Receipt,
    question: Arc<OnceLock<String>>,
    allowed: &Allowlist,
    graph: Graph,
) -> Result<(Registry, Vec<String>)> {
    let connections = connect_to(cx, |server| allowed.reaches(server))
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    let mut specs = specs::for_agents().to_vec();
    specs.extend(
        connections
            .iter()
            .flat_map(|connection| connection.specs.clone()),
    );
    specs.retain(|spec| allowed.names(&spec.name));
    let is_missing =
        |entry: &&str| knows_tool(cx, entry) && !specs.iter().any(|spec| covers(entry, &spec.name));
    let warnings = allowed
        .unknown()
        .filter(is_missing)
        .map(|entry| format!("the connected server has no tool `{entry}`"))
        .collect();
    specs.retain(|spec| spec.read_only || !run.autonomy.only_suggests());
    Ok((
        Registry {
            cx: cx.clone(),
            caller: Caller::Run(run.clone(), question),
            graph,
            specs,
            connections,
        },
        warnings,
    ))
}

pub(crate) async fn operator_tools(cx: &Context, connections: Vec<Connection>) -> Result<Registry> {
    let mut specs = specs::for_agents().to_vec();
    specs.extend(
        connections
            .iter()
            .flat_map(|connection| connection.specs.clone()),
    );
    let cache = cx.data_folder().join("graph");
    let profile = cx.policies().await?.profile(UNRESTRICTED)?;
    let graph = Graph {
        root: cx.root().to_owned(),
        profile,
        manifest: cache.join("manifest"),
        cache,
    };
    Ok(Registry {
        cx: cx.clone(),
        caller: Caller::Operator,
        graph,
        specs,
        connections,
    })
}

pub(crate) async fn connect_to(
    cx: &Context,
    wanted: impl Fn(&str) -> bool,
) -> Vec<Result<Connection>> {
    let config = match cx.config.current() {
        Ok(config) => config,
        Err(problem) => return vec![Err(problem)],
    };
    let servers = config.tools.iter().filter(|(name, _)| wanted(name));
    let opening: Vec<_> = servers
        .map(|(name, server)| Connection::open(name, server, &config.home))
        .collect();
    join_all(opening).await
}

/// Whether an entry of an allowlist names a tool of reeve's own, or a connected server.
pub(crate) fn knows_tool(cx: &Context, entry: &str) -> bool {
    entry == PING
        || specs::for_agents()
            .iter()
            .any(|spec| covers(entry, &spec.name))
        || entry.split_once('.').is_some_and(|(server, _)| {
            grants::servers(cx).is_ok_and(|all| all.iter().any(|one| one == server))
        })
}

/// The registry that has the tool `name`, with its server started if it is a connected one.
pub(crate) async fn registry_for(cx: &Context, name: &str) -> Result<Registry> {
    let owns_tool = |server: &str| {
        name.strip_prefix(server)
            .is_some_and(|rest| rest.starts_with(['.', '_']))
    };
    operator_tools(
        cx,
        connect_to(cx, owns_tool)
            .await
            .into_iter()
            .collect::<Result<_>>()?,
    )
    .await
}

/// Records in the audit log that the operator is about to call a tool that writes.
pub async fn record_call(cx: &Context, tool: &str) -> Result<()> {
    let mut tx = cx.write().await?;
    tx.record(
        &cx.actor,
        None,
        ToolCalled {
            tool: tool.to_owned(),
            by_agent: None,
        },
    )
    .await?;
    Ok(tx.commit().await?)
}

impl Toolbox for Registry {
    fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    /// A server that the run may not use is never started, so its tools are unknown. Any name with
    /// a configured server's prefix therefore counts as existing.
    fn exists(&self, name: &str) -> bool {
        let name = wire_name(name);
        let mut prefixes = grants::servers(&self.cx)
            .unwrap_or_default()
            .into_iter()
            .map(|server| wire_name(&format!("{server}.")));
        specs::for_agents()
            .iter()
            .any(|spec| spec.wire_name() == name)
            || prefixes.any(|prefix| name.starts_with(&prefix))
    }

    fn call<'a>(&'a self, name: &'a str, arguments: Value) -> BoxFuture<'a, Result<Value>> {
        async move {
            let Some(spec) = self.specs.iter().find(|spec| spec.name == name) else {
                return Err(self.refuse(name).await);
            };
            let result = self.call_or_queue(spec, arguments).await;
            if let (Err(problem), Caller::Run(run, _)) = (&result, &self.caller) {
                let mut tx = self.cx.write().await?;
                let data = ToolFailed {
                    tool: name.to_owned(),
                    code: problem.code,
                    reason: headline(&problem.message, 200),
                };
                tx.record(&run.actor(), Some(&run.run_id), data).await?;
                tx.commit().await?;
            }
            result
        }
        .boxed()
    }
}

impl Registry {
    fn connection_for(&self, name: &str) -> Option<&Connection> {
        self.connections
            .iter()
            .find(|one| one.specs.iter().any(|spec| spec.name == name))
    }

    fn server_of(&self, tool: &str) -> Option<String> {
        self.connection_for(tool).map(|one| one.fingerprint.clone())
    }

    /// Refuses bad arguments, and records a write that is about to be made in the audit log.
    async fn accept(&self, spec: &ToolSpec, arguments: &Value) -> Result<()> {
        let name = spec.name.as_str();
        // A connected server validates its own arguments: reeve has only a simplified copy of its
        // schema.
        let faults = if self.connection_for(name).is_none() {
            violations(&spec.input_schema, arguments)
        } else {
            Vec::new()
        };
        if !faults.is_empty() {
            return Err(Problem::new(
                Code::InvalidInput,
                format!("bad arguments for {name}: {}", faults.join("; ")),
            ));
        }
        if !spec.read_only && !matches!(self.caller, Caller::Run(..)) {
            record_call(&self.cx, name).await?;
        }
        Ok(())
    }

    async fn call_or_queue(&self, spec: &ToolSpec, arguments: Value) -> Result<Value> {
        let name = spec.name.as_str();
        self.accept(spec, &arguments).await?;
        if let Caller::Run(run, _) = &self.caller
            && !spec.read_only
        {
            return approval::queue_call(&self.cx, run, name, self.server_of(name), arguments)
                .await;
        }
        match self.connection_for(name) {
            Some(connection) => connection.call(name, &arguments).await,
            None => self.own(name, &arguments).await,
        }
    }
}

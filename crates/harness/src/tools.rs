//! The tools that reeve itself serves to an agent, on either backend.

mod connected;
mod file_tools;
mod sign_in;
mod web;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reeve_core::allowlist::{Tool, wire_name};
use reeve_core::problem::Problem;
use reeve_core::text::{head, nearest};
use reeve_core::transcript::Step;
use reeve_gateway::{Supervision, ToolSpec, Toolbox, denial, is_a_name, termination};
use reeve_sandbox::SandboxSpec;
use serde_json::Value;

pub use self::connected::{Connection, Server};
pub use self::file_tools::file_tool_spec;
pub use self::sign_in::{SignIn, TokenFile};
use crate::Turn;

const RENAMED_FETCH: &str = "web.get";

/// All that one run may call through reeve: file and process tools in its sandbox, and the
/// engine's.
pub struct ToolSet {
    specs: Vec<ToolSpec>,
    sandbox: SandboxSpec,
    others: Arc<dyn Toolbox>,
    supervision: Supervision,
}

impl ToolSet {
    pub fn new(
        file_tools: impl IntoIterator<Item = Tool>,
        sandbox: SandboxSpec,
        others: Arc<dyn Toolbox>,
        supervision: Supervision,
    ) -> Self {
        let specs = file_tools
            .into_iter()
            .map(file_tool_spec)
            .chain(others.specs().iter().cloned())
            .collect();
        Self {
            specs,
            sandbox,
            others,
            supervision,
        }
    }

    pub(crate) fn for_turn(file_tools: impl IntoIterator<Item = Tool>, turn: &Turn<'_>) -> Self {
        Self::new(
            file_tools,
            turn.sandbox.clone(),
            turn.toolbox.clone(),
            turn.supervision.clone(),
        )
    }

    /// For a CLI that hides a served tool if it has the name of a built-in that is switched off.
    pub(crate) fn with_fetch_renamed(mut self) -> Self {
        for spec in self
            .specs
            .iter_mut()
            .filter(|spec| spec.name == Tool::WebFetch.as_str())
        {
            RENAMED_FETCH.clone_into(&mut spec.name);
        }
        self
    }

    /// Whether a call of `name`, which is not offered, is a mistake by the model or its server
    /// rather than an attempt to use a forbidden tool. That is so if `name` is not a valid name, or
    /// resembles an offered one.
    pub(crate) fn is_garbled(&self, name: &str) -> bool {
        let offered: Vec<String> = self.specs.iter().map(ToolSpec::wire_name).collect();
        let is_like_one = offered.iter().any(|own| wire_name(name).contains(own))
            || nearest(name, offered.iter().map(String::as_str)).is_some();
        !self.exists(name) && (is_like_one || !is_a_name(name))
    }
}

impl Toolbox for ToolSet {
    fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    fn call<'a>(
        &'a self,
        name: &'a str,
        arguments: Value,
    ) -> BoxFuture<'a, Result<Value, Problem>> {
        async move {
            let name = if name == RENAMED_FETCH {
                Tool::WebFetch.as_str()
            } else {
                name
            };
            let main_argument = ["command", "path", "pattern", "url", "query"]
                .iter()
                .find_map(|key| arguments[key].as_str());
            let detail = head(
                &main_argument.map_or_else(|| arguments.to_string(), str::to_owned),
                16 << 10,
            );
            self.supervision
                .tell(Step::ToolCall {
                    tool: name.to_owned(),
                    native: wire_name(name),
                    detail,
                })
                .await;
            match name.parse() {
                Ok(tool) => file_tools::call(tool, &arguments, &self.sandbox, &self.supervision)
                    .await
                    .map(Value::String),
                Err(_) => self.others.call(name, arguments).await,
            }
        }
        .boxed()
    }

    fn exists(&self, name: &str) -> bool {
        Tool::ALL
            .iter()
            .any(|tool| wire_name(tool.as_str()) == wire_name(name))
            || self.others.exists(name)
    }

    fn refuse<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Problem> {
        async move {
            let denial = denial(name);
            self.supervision.tell(Step::Denied(denial.clone())).await;
            Problem {
                hint: None,
                ..termination(&denial)
            }
        }
        .boxed()
    }
}

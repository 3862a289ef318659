//! Checks each tool call in a model's answer against the allowlist, before the CLI sees it.
//!
//! Under `terminate` a forbidden call is withheld. Under `continue` it is *disarmed*: passed on
//! under a name that no tool has, so that the CLI cannot run it whatever its own settings. In later
//! requests the name is restored, and reeve's refusal replaces the CLI's error message.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};

use reeve_core::allowlist::{Allowlist, OnDenial, Tool};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Denial, DenialKind};
use reeve_core::text::headline;
use serde_json::{Value, json};

use crate::api::{DISARMED, Format};
use crate::{ToolSpec, is_a_name};

/// A CLI's built-in tools, each with reeve's name for it.
pub type BuiltIns = &'static [(&'static str, Tool)];

/// The names under which a CLI offers tools to its model.
#[derive(Debug)]
pub struct ToolNames {
    /// Each built-in, once for each of reeve's tools that it is.
    pub built_ins: Vec<(String, Tool)>,
    /// The names that may always be called, such as those of the tools that reeve serves.
    pub allowed: Vec<String>,
    /// The prefixes that the CLI may add to the name of a tool that reeve serves.
    pub served_prefixes: Vec<String>,
}

impl ToolNames {
    pub fn new(
        built_ins: Vec<(String, Tool)>,
        served_prefixes: Vec<String>,
        served: &[ToolSpec],
    ) -> Self {
        let prefixes = served_prefixes.iter().map(String::as_str).chain([""]);
        let allowed = prefixes
            .flat_map(|prefix| {
                served
                    .iter()
                    .map(move |spec| format!("{prefix}{}", spec.wire_name()))
            })
            .collect();
        Self {
            built_ins,
            allowed,
            served_prefixes,
        }
    }
}

/// Enforces an activity's allowlist on the tool calls that a model sends to a CLI.
#[derive(Debug)]
pub struct ToolGuard {
    names: ToolNames,
    tools: Allowlist,
    pub on_denial: OnDenial,
    has_disarmed: AtomicBool,
}

/// The denied calls in one response. The same call can appear in several events.
#[derive(Debug, Default)]
pub struct Screening {
    denied: HashSet<String>,
    /// The denials that have not been reported yet.
    pub fresh: Vec<Denial>,
}

impl ToolGuard {
    pub fn new(names: ToolNames, tools: Allowlist, on_denial: OnDenial) -> Self {
        Self {
            names,
            tools,
            on_denial,
            has_disarmed: AtomicBool::new(false),
        }
    }

    /// reeve's name for the CLI's tool `native`, if it may not be called. One built-in can be
    /// several tools.
    fn forbidden(&self, native: &str) -> Option<String> {
        let tools: Vec<Tool> = self
            .names
            .built_ins
            .iter()
            .filter(|(name, _)| name == native)
            .map(|(_, tool)| *tool)
            .collect();
        if tools.is_empty() && !self.names.allowed.iter().any(|name| name == native) {
            let unprefixed = self
                .names
                .served_prefixes
                .iter()
                .find_map(|prefix| native.strip_prefix(prefix));
            return Some(unprefixed.unwrap_or(native).to_owned());
        }
        tools
            .into_iter()
            .find(|tool| !self.tools.allows(*tool))
            .map(|tool| tool.to_string())
    }

    /// Disarms the forbidden and the malformed calls in `event`. Returns whether any was forbidden.
    pub fn screen(
        &self,
        format: &dyn Format,
        event: &mut Value,
        screening: &mut Screening,
    ) -> bool {
        let mut found = false;
        format.each_call(event, &mut |call| {
            // A call of the provider's own kind, such as `local_shell_call`, has no name.
            let name = call["name"]
                .as_str()
                .or(call["type"].as_str())
                .unwrap_or_default()
                .to_owned();
            let family = call["namespace"]
                .as_str()
                .filter(|family| *family != "functions");
            let native = family.map_or(name.clone(), |family| format!("{family}.{name}"));
            let Some(tool) = self.forbidden(&native) else {
                return;
            };
            let id = call["call_id"].as_str().or(call["id"].as_str());
            // An invalid name is a mistake by the model, not an attempt to use a forbidden tool.
            let is_attempt = is_a_name(&name);
            if is_attempt {
                let is_new = id.is_none_or(|id| screening.denied.insert(id.to_owned()));
                if is_new {
                    screening.fresh.push(denial(&tool));
                }
            }
            if call["name"].is_null() && call["type"].is_string() {
                *call = json!({ "type": "function_call", "call_id": id, "arguments": "{}" });
            }
            call["name"] = format!("{DISARMED}{name}").into();
            found |= is_attempt;
            self.has_disarmed.store(true, Ordering::Relaxed);
        });
        found
    }

    /// Rewrites the conversation in `request`, so that each disarmed call has its original name and
    /// a refusal as its result.
    pub fn explain(&self, format: &dyn Format, request: &mut Value) {
        if self.has_disarmed.load(Ordering::Relaxed) {
            let allowed: Vec<&str> = self
                .names
                .built_ins
                .iter()
                .map(|(name, _)| name.as_str())
                .filter(|name| self.forbidden(name).is_none())
                .collect();
            let message = "This tool is not allowed for this task, and the call was not run. Go on without it.";
            format.answer_denied(
                request,
                &json!({ "error": { "code": Code::ToolDenied, "message": message, "allowed": allowed } }),
            );
        }
    }
}

pub const DENIAL_HINT: &str = "add it to the activity's `tools`, or set `on_denial: continue`";

/// The denial of `tool`. One of reeve's own tools is shown by its dotted name.
pub fn denial(tool: &str) -> Denial {
    let is_own = ["fs_", "proc_", "web_", "reeve_"]
        .iter()
        .any(|family| tool.starts_with(family));
    let name = if is_own {
        tool.replace('_', ".")
    } else {
        tool.to_owned()
    };
    Denial {
        kind: DenialKind::Tool,
        subject: headline(&name, 100),
        reason: "it is not among the activity's tools".to_owned(),
    }
}

/// Why a run ends under `terminate`.
pub fn termination(denial: &Denial) -> Problem {
    Problem::new(
        Code::ToolDenied,
        format!(
            "the agent called `{}`, which its activity does not allow",
            denial.subject
        ),
    )
    .hint(DENIAL_HINT)
}

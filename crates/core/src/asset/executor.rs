//! An executor: a program that takes a prompt on stdin or speaks the Agent Client Protocol, and so can be
//! an agent.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::Spec;
use crate::allowlist::{Allowlist, Tool};
use crate::attachment::AttachmentKind;
use crate::provider::Provider;

named_enum! {
    pub enum ExecutorType as "executor type" {
        DirectAgent = "direct_agent",
        CliCommand = "cli_command",
    }
}

named_enum! {
    #[derive(Default)]
    pub enum StdoutFormat as "stdout format" {
        /// The events of the provider's own CLI.
        Envelope = "envelope",
        /// The answer itself.
        #[default]
        Text = "text",
    }
}

named_enum! {
    pub enum SandboxChoice as "sandbox" {
        Native = "native",
        MacosSandboxExec = "macos_sandbox_exec",
        LinuxBwrap = "linux_bwrap",
    }
}

named_enum! {
    /// What reeve fills in for `${name}` in the file of a program that speaks the Agent Client Protocol.
    pub enum Placeholder as "placeholder" {
        Model = "model",
        BaseUrl = "base_url",
        ApiKey = "api_key",
        State = "state",
        Secret = "secret",
        ServedTools = "served_tools",
        ContextTokens = "context_tokens",
        MaxOutputTokens = "max_output_tokens",
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Executor {
    pub executor_type: ExecutorType,
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub stdout_format: StdoutFormat,
    #[serde(default)]
    pub models: ModelPair,
    #[serde(default)]
    pub model_pair_override: ModelPair,
    /// The flag that comes before the model's name.
    pub model_flag: Option<String>,
    /// Accepted, and never acted on: nothing falls back to running without its sandbox.
    #[serde(default)]
    pub allow_fallback: bool,
    pub sandbox: Option<SandboxChoice>,
    pub acp: Option<Acp>,
}

/// How to drive a program that speaks the Agent Client Protocol.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Acp {
    /// The providers whose API it can use. The first is its default.
    pub providers: Vec<Provider>,
    /// Its own tools, each with all the tools of reeve's that must be allowed for it.
    pub tools: BTreeMap<String, Vec<Tool>>,
    /// What it puts before the name of a tool that reeve serves.
    pub served_prefix: String,
    /// Files to write below `${state}`, by path.
    pub files: BTreeMap<String, String>,
    /// Files and folders at the workspace's top from which it would load plugins or settings.
    pub hide: Vec<String>,
    /// The files below `${state}` that hold its conversation.
    pub keep: Vec<String>,
    /// What it can send to a model, beside text.
    pub attachments: Vec<AttachmentKind>,
    /// The command that installs it.
    pub install: Option<String>,
}

impl Acp {
    /// Whether the program's own tool `name` may be offered under `allowed`.
    pub fn offers(&self, name: &str, allowed: &Allowlist) -> bool {
        self.tools
            .get(name)
            .is_some_and(|needed| needed.iter().all(|tool| allowed.allows(*tool)))
    }

    fn knows_placeholder(&self, name: &str) -> bool {
        match name.strip_prefix("allow:") {
            Some(tool) => self.tools.contains_key(tool),
            None => Placeholder::ALL.iter().any(|one| one.as_str() == name),
        }
    }

    fn validate(&self, executor: &Executor) -> Result<(), String> {
        let texts = executor
            .args
            .iter()
            .chain(executor.env.values())
            .chain(self.files.values());
        let names = texts
            .flat_map(|text| text.split("${").skip(1))
            .filter_map(|rest| Some(rest.split_once('}')?.0));
        // A name in capitals is for the program, as in a script's `${HOME}`.
        let mut own = names.filter(|name| name.starts_with(|c: char| c.is_ascii_lowercase()));
        if let Some(name) = own.find(|name| !self.knows_placeholder(name)) {
            return Err(format!("there is no placeholder `${{{name}}}`"));
        }
        let leaves_its_folder =
            |path: &&String| path.split('/').any(|name| ["", ".", ".."].contains(&name));
        if let Some(path) = self
            .files
            .keys()
            .chain(&self.hide)
            .chain(&self.keep)
            .find(leaves_its_folder)
        {
            return Err(format!(
                "{path:?} under `acp` must be a plain relative path"
            ));
        }
        if let Some((name, _)) = self.tools.iter().find(|(_, needed)| needed.is_empty()) {
            return Err(format!(
                "the tool `{name}` under `acp` must name what it does, such as `fs.read`"
            ));
        }
        if self.providers.is_empty() {
            return Err("`acp` needs `providers`".to_owned());
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModelPair {
    pub strong: Option<String>,
    pub weak: Option<String>,
}

impl Executor {
    /// The executor's strong model, or its weak model if it names no strong one.
    pub fn model(&self) -> Option<String> {
        let overrides = &self.model_pair_override;
        let models = &self.models;
        [
            &overrides.strong,
            &models.strong,
            &overrides.weak,
            &models.weak,
        ]
        .into_iter()
        .find_map(Clone::clone)
    }
}

impl Spec for Executor {
    const KIND: &str = "Executor";

    fn validate(&self) -> Result<(), String> {
        match (self.executor_type, &self.command) {
            (ExecutorType::DirectAgent, None) => {
                Err("a `direct_agent` needs a `command`".to_owned())
            }
            _ => self.acp.as_ref().map_or(Ok(()), |acp| acp.validate(self)),
        }
    }
}

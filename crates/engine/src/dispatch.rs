//! Settles everything about a run before it starts: the flags, then the activity, then the config.

use std::time::Duration;

use reeve_core::allowlist::Tool;
use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Activity, ActivityType, Asset, Capability};
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::provider::{Backend, BackendChoice, Provider};
use reeve_core::receipt::CapKind;
use reeve_core::task::{RunOptions, Task};
use reeve_runtime::Runner;

use crate::access::{Access, variable};
use crate::config::WorkspaceConfig;
use crate::{Catalog, Engine, Result};

const TIMEOUT_SECONDS: u64 = 60 * 60;
/// Longer than the ten minutes that the CLIs let one shell command take.
const STALL_SECONDS: u64 = 15 * 60;

/// A run, ready to start.
pub struct Dispatch {
    /// The agent's own instruction.
    pub role: String,
    pub capability: Capability,
    pub profile: Profile,
    pub backend: Backend,
    pub access: Access,
    pub settings: WorkspaceConfig,
    pub check: Option<String>,
    pub cap: CapKind,
    pub timeout: Duration,
    pub stall: Duration,
    pub warnings: Vec<String>,
}

impl Dispatch {
    /// Whether the agent can call tools at all. Ollama's CLI cannot.
    pub fn can_call_tools(&self) -> bool {
        !matches!((&self.access.runner, self.access.prices.provider), (Runner::Cli(_), Provider::Ollama))
    }
}

impl Engine {
    pub(crate) async fn dispatch(&self, task: &Task, catalog: &Catalog) -> Result<Dispatch> {
        let (role, mut capability) = match &task.activity {
            Some(source) => (String::new(), lone_capability(task, source)?),
            None => catalog
                .capability(Some(&task.agent), &task.capability)
                .map(|(agent, one)| (agent.spec.instruction.clone(), one.clone()))?,
        };
        let (options, activity) = (&task.options, &capability.activity);
        let (backend, access) = self.access_for(options, activity, catalog)?;
        let mut profile = catalog.policies.profile(options.profile.as_deref().unwrap_or(activity.profile()))?;
        if self.repository.is_some() {
            reeve_repo::git_version().await?;
        }
        let mut warnings = Vec::from_iter(catalog.warning());
        warnings.extend(activity.warnings(|entry| self.knows_tool(entry)));
        let timeout = self.timeout_for(task, activity.wall_clock_timeout_seconds);
        if task.activity.is_some() && profile.grants.modify.is_empty() {
            capability.produces = ArtifactKind::Document;
        }
        if capability.produces == ArtifactKind::Document {
            profile = profile.read_only();
        }
        let mut dispatch = Dispatch {
            role,
            capability,
            profile,
            backend,
            access,
            check: catalog.settings.check_for(task),
            settings: catalog.settings.clone(),
            cap: options.cap.unwrap_or(self.config.budget.cap),
            timeout,
            stall: Duration::from_secs(
                self.config.runtime.stall_seconds.map_or(STALL_SECONDS, |seconds| seconds.get().into()),
            ),
            warnings,
        };
        if !dispatch.can_call_tools() && dispatch.capability.produces == ArtifactKind::Diff {
            let message = format!("ollama's CLI has no tools, so it cannot do `{}`", dispatch.capability.name);
            return Err(Problem::new(Code::UnsupportedBackend, message)
                .hint("use `--backend http`, or ask for a document with `--capability`"));
        }
        if !dispatch.can_call_tools() && !dispatch.capability.activity.tools.is_empty() {
            dispatch.warnings.push("on ollama's CLI the agent works without tools".to_owned());
        }
        Ok(dispatch)
    }

    /// Makes `auto` concrete, once.
    fn access_for(&self, options: &RunOptions, activity: &Activity, catalog: &Catalog) -> Result<(Backend, Access)> {
        let from_environment = variable("REEVE_BACKEND").map(|name| name.parse()).transpose();
        let from_environment =
            from_environment.map_err(|why| Problem::new(Code::InvalidInput, format!("REEVE_BACKEND: {why}")))?;
        let named = options.executor.as_deref().map(|name| catalog.executor(name)).transpose()?;
        let choices = [
            options.backend,
            named.map(|_| BackendChoice::Cli),
            activity.backend,
            from_environment,
            self.config.runtime.backend,
        ];
        let provider = match (options.provider.or(activity.provider), named) {
            (Some(provider), _) => provider,
            (None, Some(executor)) => executor.name.parse().unwrap_or(Provider::OpenaiCompat),
            (None, None) => self
                .config
                .runtime
                .provider
                .map_or_else(|| self.config.first_provider(|one| Backend::resolve(one, choices)), Ok)?,
        };
        let backend = Backend::resolve(provider, choices);
        if named.is_some() && backend == Backend::Http {
            return Err(Problem::new(Code::UnsupportedBackend, "an executor is not wired to the http backend")
                .hint("leave out `--backend`"));
        }
        let for_compat = catalog.executor(provider.as_str()).ok().filter(|_| provider == Provider::OpenaiCompat);
        let runner = self.config.runner(provider, backend, named.or(for_compat))?;
        let own_model = activity.model.clone().filter(|_| activity.provider.is_none_or(|own| own == provider));
        Ok((backend, self.config.access(provider, runner, options.model.clone().or(own_model))?))
    }

    /// The task's own time limit, else its activity's, else the operator's.
    pub(crate) fn timeout_for(&self, task: &Task, activity: Option<u64>) -> Duration {
        let configured = self.config.runtime.timeout_seconds.map(|seconds| seconds.get().into());
        let seconds = task.options.timeout_seconds.or(activity).or(configured).unwrap_or(TIMEOUT_SECONDS);
        Duration::from_secs(seconds.min(u32::MAX.into()))
    }
}

impl WorkspaceConfig {
    /// The task's own check, else the workspace's. An empty one is none.
    pub fn check_for(&self, task: &Task) -> Option<String> {
        let grouped = |command: &String| if self.check.len() > 1 { format!("({command})") } else { command.clone() };
        let workspace = || self.check.iter().map(grouped).collect::<Vec<_>>().join(" && ");
        Some(task.options.check.clone().unwrap_or_else(workspace)).filter(|command| !command.trim().is_empty())
    }
}

/// The capability of a task that carries its own activity. It makes a diff if it could change a file.
fn lone_capability(task: &Task, source: &str) -> Result<Capability> {
    let Asset { name, spec: activity } = Asset::<Activity>::parse(&task.capability, source)?;
    if activity.kind == ActivityType::Shell {
        return Err(Problem::new(
            Code::WrongState,
            "a shell activity has no sandbox, so it is never run again by itself",
        )
        .hint("start it anew with `reeve activity run`"));
    }
    let writes =
        [Tool::FsWrite, Tool::FsEdit, Tool::FsDelete, Tool::ProcSpawn].iter().any(|tool| activity.tools.allows(*tool));
    let produces = if writes && task.origin.is_some() { ArtifactKind::Diff } else { ArtifactKind::Document };
    Ok(Capability {
        name,
        produces,
        sections: Vec::new(),
        rules: Vec::new(),
        keywords: Vec::new(),
        examples: Vec::new(),
        reads_record: false,
        proposes_plan: false,
        estimate: Default::default(),
        activity,
    })
}

//! Settles everything about a run before it starts: the flags, then the activity, then the config.

use std::path::PathBuf;
use std::time::Duration;

use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Capability, Tokens};
use reeve_core::money::Usd;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::provider::{Auth, Backend, Provider};
use reeve_core::receipt::CapKind;
use reeve_core::task::Task;
use reeve_core::text::some_of;
use reeve_runtime::{ApiKey, Prices, facts, unserved_tools};
use url::Url;

use crate::config::{Config, WorkspaceConfig, expand_home};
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

/// How to reach one provider's model.
pub struct Access {
    pub program: PathBuf,
    pub model: String,
    pub base_url: Url,
    pub key: Option<ApiKey>,
    pub prices: Prices,
}

impl Access {
    /// What the tokens that `capability` expects cost on this model.
    pub fn quote(&self, capability: &Capability) -> Result<Usd> {
        // At least one of each, so that only a free model is quoted at nothing.
        let Tokens { input_tokens, output_tokens } = capability.estimate;
        self.prices.quote(&self.model, input_tokens.max(1), output_tokens.max(1))
    }
}

impl Engine {
    pub(crate) async fn dispatch(&self, task: &Task, catalog: &Catalog) -> Result<Dispatch> {
        let (agent, capability) = catalog.capability(Some(&task.agent), &task.capability)?;
        let (options, activity, runtime) = (&task.options, &capability.activity, &self.config.runtime);
        let from_environment = variable("REEVE_BACKEND").map(|name| name.parse()).transpose();
        let from_environment =
            from_environment.map_err(|why| Problem::new(Code::InvalidInput, format!("REEVE_BACKEND: {why}")))?;
        let backend = Backend::resolve([options.backend, activity.backend, from_environment, runtime.backend]);
        let provider = match options.provider.or(activity.provider).or(runtime.provider) {
            Some(provider) => provider,
            None => self.config.first_provider()?,
        };
        if backend != Backend::Cli || facts(provider).program.is_none() {
            return Err(Problem::new(
                Code::UnsupportedBackend,
                format!("{provider} is not wired to the {backend} backend"),
            )
            .hint("use `--backend cli` with claude, codex, gemini or ollama"));
        }
        let own_model = activity.model.clone().filter(|_| activity.provider.is_none_or(|own| own == provider));
        let access = self.config.access(provider, options.model.clone().or(own_model))?;

        let mut profile = catalog.policies.profile(options.profile.as_deref().unwrap_or(activity.profile()))?;
        if self.repository.is_some() {
            reeve_repo::git_version().await?;
        }
        match capability.produces {
            ArtifactKind::Document => profile = profile.read_only(),
            ArtifactKind::Diff if facts(provider).tools.is_empty() => {
                let message = format!("{provider}'s CLI has no tools, so it cannot do `{}`", capability.name);
                return Err(Problem::new(Code::UnsupportedBackend, message)
                    .hint("use `--provider claude`, codex or gemini, or ask for a document with `--capability`"));
            }
            ArtifactKind::Diff => {}
        }

        let mut warnings = Vec::from_iter(catalog.warning());
        let unserved = unserved_tools(provider, &activity.tools).into_iter().map(|tool| -> &str { tool.as_str() });
        let missing: Vec<&str> = unserved.chain(activity.tools.unknown()).collect();
        if !missing.is_empty() {
            warnings.push(format!("on {provider}'s CLI the agent works without {}", some_of(&missing)));
        }
        Ok(Dispatch {
            role: agent.spec.instruction.clone(),
            capability: capability.clone(),
            profile,
            backend,
            access,
            check: catalog.settings.check_for(task),
            settings: catalog.settings.clone(),
            cap: options.cap.unwrap_or(self.config.budget.cap),
            timeout: self.timeout_for(task, activity.wall_clock_timeout_seconds),
            stall: Duration::from_secs(runtime.stall_seconds.map_or(STALL_SECONDS, |seconds| seconds.get().into())),
            warnings,
        })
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

impl Config {
    /// The first provider that is ready; else the first that is installed, to say what it lacks.
    fn first_provider(&self) -> Result<Provider> {
        let installed = || Provider::ALL.iter().copied().filter(|provider| self.program(*provider).is_ok());
        let ready = installed().find(|provider| self.access(*provider, None).is_ok());
        ready.or(installed().next()).or(self.providers.keys().next().copied()).ok_or_else(|| {
            unavailable("no agent CLI was found on PATH".to_owned())
                .hint(format!("install one, as with `{}`; `reeve doctor` lists them", facts(Provider::Claude).install))
        })
    }

    pub fn program(&self, provider: Provider) -> Result<PathBuf> {
        let facts = facts(provider);
        let configured = self.provider(provider).command.map(|command| expand_home(&command));
        let name = configured.clone().unwrap_or_else(|| facts.program.unwrap_or_default().into());
        // A relative name would mean a different program in each workspace.
        let found = which::which_all_global(&name).into_iter().flatten().find(|program| program.is_absolute());
        found.or_else(|| which::which(&name).ok().filter(|_| name.is_absolute())).ok_or_else(|| match configured {
            Some(_) => unavailable(format!("{} is not a program", name.display()))
                .hint(format!("correct `command` under [providers.{provider}] in config.toml")),
            None => unavailable(format!("`{}` is not on PATH", name.display()))
                .hint(format!("install it with `{}`", facts.install)),
        })
    }

    pub fn access(&self, provider: Provider, model: Option<String>) -> Result<Access> {
        let (facts, own) = (facts(provider), self.provider(provider));
        let program = self.program(provider)?;
        let section = format!("under [providers.{provider}] in config.toml");
        let model = model.or(own.model).or(facts.model.map(str::to_owned)).ok_or_else(|| {
            unavailable(format!("{provider} has no default model"))
                .hint(format!("pass `--model`, or set `model` {section}"))
        })?;
        if model.is_empty() || model.starts_with('-') || model.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Problem::new(Code::InvalidInput, format!("{model:?} is not the name of a model")));
        }
        let base_url = Url::parse(own.base_url.as_deref().unwrap_or(facts.base_url)).ok();
        let base_url = base_url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
            Problem::new(Code::InvalidFile, format!("`base_url` {section} must start with http:// or https://"))
        })?;
        let key = match (own.auth, own.api_key_env.as_deref().or(facts.api_key_env)) {
            (Some(Auth::Login), _) => {
                return Err(unavailable(format!("{provider} is set to use its own login, which reeve cannot do"))
                    .hint(format!("set `auth = \"api_key\"` {section}")));
            }
            (Some(Auth::None), _) | (_, None) => None,
            (_, Some(name)) => Some(ApiKey(variable(name).ok_or_else(|| {
                unavailable(format!("{provider} needs an API key, and {name} is not set"))
                    .hint(format!("run `export {name}=...`; the key stays outside the sandbox"))
            })?)),
        };
        Ok(Access { program, model, base_url, key, prices: Prices { provider, overrides: self.prices.clone() } })
    }
}

fn unavailable(message: String) -> Problem {
    Problem::new(Code::ProviderUnavailable, message)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

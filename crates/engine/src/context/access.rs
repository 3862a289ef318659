//! How a provider is reached: by which program or by reeve's own loop, at which address, with which
//! key.

mod endpoint;

use std::path::{Path, PathBuf};

use reeve_core::asset::{Asset, Executor, SandboxChoice};
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::{Auth, Backend, Provider};
use reeve_core::receipt::SandboxLevel;
use reeve_gateway::{ApiKey, Endpoint, PriceLine, Prices, vendor};
use reeve_harness::CliInfo;
use reeve_harness::{AcpAgent, Declared, Harness, OfficialCli, OwnLoop, about_cli, login_of};

use super::config::{Config, expand_home, variable};
use super::credential::Credential;
use crate::Result;

/// Everything that a run needs to call one model of one provider.
pub(crate) struct Access {
    pub harness: Box<dyn Harness>,
    /// May be empty for a declared executor, which needs neither a model nor an address.
    pub model: String,
    /// `None` under a login, or for a declared executor that has no address.
    pub endpoint: Option<Endpoint>,
    /// Set if the CLI uses its own login instead of an API key.
    pub login: Option<Credential>,
    pub prices: Prices,
    pub max_output_tokens: Option<u64>,
}

impl Access {
    pub fn provider(&self) -> Provider {
        self.prices.provider
    }

    /// Lowers the limit on one answer to `tokens`, if it is higher.
    pub fn limit_output(&mut self, tokens: u64) {
        self.max_output_tokens = Some(
            self.max_output_tokens
                .map_or(tokens, |configured| configured.min(tokens)),
        );
        if let Some(endpoint) = &mut self.endpoint {
            endpoint.max_output_tokens = self.max_output_tokens;
        }
    }

    pub fn auth(&self) -> Auth {
        let has_key = self
            .endpoint
            .as_ref()
            .is_some_and(|endpoint| endpoint.key.is_some());
        if self.login.is_some() {
            Auth::Login
        } else if has_key {
            Auth::ApiKey
        } else {
            Auth::None
        }
    }
}

impl Config {
    /// The first provider that is ready. Failing that, the first that is installed, so that the
    /// error later says what it lacks.
    pub fn first_provider(&self, backend_of: impl Fn(Provider) -> Backend) -> Result<Provider> {
        let all = || Provider::ALL.iter().copied();
        let is_ready = |provider: &Provider| {
            let harness = self.harness(*provider, backend_of(*provider), None);
            // A provider with invalid settings counts as ready: the user meant to use it, so the
            // task must fail rather than go to another vendor.
            harness
                .and_then(|harness| self.access(*provider, harness, None))
                .err()
                .is_none_or(|problem| problem.code == Code::InvalidFile)
        };
        let installed = || all().find(|provider| self.program(*provider).is_ok());
        all()
            .find(is_ready)
            .or_else(installed)
            .or(self.providers.keys().next().copied())
            .ok_or_else(|| {
                unavailable("no agent CLI was found on PATH".to_owned()).hint(format!(
                    "install one, as with `{}`; or set an API key, and pass `--backend http`",
                    about_cli(Provider::Claude).map_or("", |cli| cli.install)
                ))
            })
    }

    /// The harness for `provider` on `backend`. An unsupported pair is an error, and never falls
    /// back to another backend.
    pub fn harness(
        &self,
        provider: Provider,
        backend: Backend,
        executor: Option<&Asset<Executor>>,
    ) -> Result<Box<dyn Harness>> {
        match (backend, executor) {
            (Backend::Http, _) => Ok(Box::new(OwnLoop)),
            (Backend::Cli, Some(executor)) => self.declared(provider, executor),
            (Backend::Cli, None) => {
                let not_wired = || {
                    Problem::new(Code::UnsupportedBackend, format!("{provider} is not wired to the cli backend")).hint(
                        format!(
                            "use `--backend http` or `--harness opencode`, or declare an executor called {provider} in $REEVE_HOME/executors/"
                        ),
                    )
                };
                self.cli_harness(about_cli(provider).ok_or_else(not_wired)?)
            }
        }
    }

    /// Finds `cli` on this machine. `command` in a provider's settings is for its own CLI alone.
    pub fn cli_harness(&self, cli: CliInfo) -> Result<Box<dyn Harness>> {
        let missing = || {
            unavailable(format!("`{}` is not on PATH", cli.program))
                .hint(format!("install it with `{}`", cli.install))
        };
        let is_providers_own = about_cli(cli.api).is_some_and(|own| own.program == cli.program);
        let program = if is_providers_own {
            self.program(cli.api)?
        } else {
            find(cli.program.as_ref()).ok_or_else(missing)?
        };
        Ok(Box::new(OfficialCli::of(cli, program).ok_or_else(missing)?))
    }

    fn declared(&self, provider: Provider, executor: &Asset<Executor>) -> Result<Box<dyn Harness>> {
        let name = &executor.name;
        let refuse = |why: &str| {
            Err(Problem::new(
                Code::SandboxUnavailable,
                format!("the executor `{name}` {why}"),
            )
            .hint("set `sandbox: native` in its file"))
        };
        let refuse_wrong_os = |system: &str| {
            refuse(&format!(
                "asks for {system}'s sandbox, and this is {}",
                std::env::consts::OS
            ))
        };
        match executor.spec.sandbox {
            None if self.sandbox.level != SandboxLevel::None => {
                return refuse("asks for no sandbox, which you have not opted into");
            }
            Some(SandboxChoice::MacosSandboxExec) if !cfg!(target_os = "macos") => {
                return refuse_wrong_os("macOS");
            }
            Some(SandboxChoice::LinuxBwrap) if !cfg!(target_os = "linux") => {
                return refuse_wrong_os("Linux");
            }
            _ => {}
        }
        let program = match &executor.spec.command {
            Some(command) => find(&expand_home(command.as_ref())).ok_or_else(|| {
                let install = executor
                    .spec
                    .acp
                    .as_ref()
                    .and_then(|acp| acp.install.as_ref());
                Problem {
                    hint: install.map(|install| format!("install it with `{install}`")),
                    ..unavailable(format!(
                        "`{command}`, the command of the executor `{name}`, is not a program"
                    ))
                }
            })?,
            None => self.program(provider)?,
        };
        let executor = executor.clone();
        match executor.spec.acp.clone() {
            None => Ok(Box::new(Declared { program, executor })),
            Some(acp) if acp.providers.contains(&provider) => Ok(Box::new(AcpAgent {
                program,
                executor,
                acp,
            })),
            Some(acp) => {
                let providers: Vec<&str> = acp.providers.iter().map(|one| one.as_str()).collect();
                Err(Problem::new(
                    Code::UnsupportedBackend,
                    format!("{name} cannot use the provider {provider}"),
                )
                .hint(format!("it can use {}", providers.join(" or "))))
            }
        }
    }

    pub fn program(&self, provider: Provider) -> Result<PathBuf> {
        let cli = about_cli(provider);
        let configured = self
            .provider(provider)
            .command
            .map(|command| expand_home(&command));
        let name = configured
            .clone()
            .unwrap_or_else(|| cli.map_or("", |cli| cli.program).into());
        find(&name).ok_or_else(|| match configured {
            Some(_) => unavailable(format!("{} is not a program", name.display())).hint(format!(
                "correct `command` under [providers.{provider}] in config.toml"
            )),
            None => unavailable(format!("`{}` is not on PATH", name.display())).hint(format!(
                "install it with `{}`",
                cli.map_or("", |cli| cli.install)
            )),
        })
    }

    pub fn access(
        &self,
        provider: Provider,
        harness: Box<dyn Harness>,
        model: Option<String>,
    ) -> Result<Access> {
        let vendor = vendor(provider);
        let configured = self.provider(provider);
        let section = format!("under [providers.{provider}] in config.toml");
        let executor = harness.executor().map(|executor| &executor.spec);
        let may_lack_model = executor.is_some_and(|executor| executor.acp.is_none());
        let prices = self.prices_of(provider);
        let model = model
            .or(executor.and_then(Executor::model))
            .or(configured.model.clone());
        let model = match model.or(vendor.model.map(str::to_owned)) {
            Some(model)
                if model.is_empty()
                    || model.starts_with('-')
                    || model.contains(|c: char| c.is_whitespace() || c.is_control()) =>
            {
                return Err(Problem::new(
                    Code::InvalidInput,
                    format!("{model:?} is not the name of a model"),
                ));
            }
            Some(model) => prices.resolve(&model)?,
            None if may_lack_model => String::new(),
            None => {
                return Err(unavailable(format!("{provider} has no default model"))
                    .hint(format!("pass `--model`, or set `model` {section}")));
            }
        };
        let address = configured.base_url.as_deref().unwrap_or(vendor.base_url);
        if address.is_empty() && !may_lack_model {
            return Err(unavailable(format!("{provider} has no address"))
                .hint(format!("set `base_url` {section}")));
        }
        let key_name = configured.api_key_env.as_deref().or(vendor.api_key_env);
        let can_log_in = harness.login().is_some();
        // A login is preferred to a key that merely happens to be in the environment, but not to
        // one that the settings point to.
        let key_is_configured = configured.api_key_env.is_some() || configured.base_url.is_some();
        // Google accepts a login only with a company's project. Without a project the login is a
        // leftover, so a key is used if there is one.
        let project_env = login_of(provider)
            .map(|login| login.project_env)
            .unwrap_or_default();
        let lacks_project =
            !project_env.is_empty() && project_env.iter().all(|name| variable(name).is_none());
        let login_is_unusable = lacks_project && key_name.and_then(variable).is_some();
        let wants_login = configured
            .auth
            .map_or(!key_is_configured && !login_is_unusable, |auth| {
                auth == Auth::Login
            });
        let login = if can_log_in && wants_login {
            Credential::find(provider, &self.home)
        } else {
            None
        };
        let key = match (configured.auth, key_name) {
            _ if login.is_some() => None,
            (Some(Auth::Login), _) if can_log_in => {
                return Err(unavailable(format!(
                    "{provider} is set to use its login, and has none that reeve can share"
                ))
                .hint(format!("run `reeve login {provider}`")));
            }
            (Some(Auth::Login), _) => {
                return Err(unavailable(format!(
                    "{provider} is set to use a login, which only an official CLI can"
                ))
                .hint(format!(
                    "use `--backend cli`, or set `auth = \"api_key\"` {section}"
                )));
            }
            (Some(Auth::None), _) | (_, None) => None,
            (_, Some(name)) if variable(name).is_none() && looks_like_a_key(name) => {
                return Err(Problem::new(
                    Code::InvalidFile,
                    format!("`api_key_env` {section} must name a variable"),
                )
                .hint(
                    "put the key in a variable of your environment, and that variable's name there",
                ));
            }
            (_, Some(name)) => Some(ApiKey(variable(name).ok_or_else(|| {
                let or_login = format!("; or, with a subscription, `reeve login {provider}`");
                let or_login = if can_log_in && wants_login {
                    &or_login
                } else {
                    ""
                };
                unavailable(format!(
                    "{provider} needs an API key, and {name} is not set"
                ))
                .hint(format!(
                    "run `export {name}=...`, which stays outside the sandbox{or_login}"
                ))
            })?)),
        };
        let endpoint = if login.is_some() {
            None
        } else {
            endpoint::of(provider, &configured, key, self.stall())?
        };
        let max_output_tokens = configured
            .max_output_tokens
            .map(|tokens| tokens.get().into());
        Ok(Access {
            harness,
            model,
            endpoint,
            login,
            prices,
            max_output_tokens,
        })
    }
}

fn looks_like_a_key(name: &str) -> bool {
    name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        || (name.len() > 30 && name.contains(char::is_lowercase))
}

/// Finds a program by name or absolute path. A relative path is never accepted, since it would mean
/// a different program in each workspace.
fn find(name: &Path) -> Option<PathBuf> {
    let found = which::which_all_global(name)
        .into_iter()
        .flatten()
        .find(|program| program.is_absolute());
    if found.is_none() && name.is_absolute() {
        return which::which(name).ok();
    }
    found
}

fn unavailable(message: String) -> Problem {
    Problem::new(Code::ProviderUnavailable, message)
}

impl Config {
    pub(crate) fn default_backend(&self, provider: Provider) -> Backend {
        Backend::resolve(
            provider,
            [
                variable("REEVE_BACKEND").and_then(|name| name.parse().ok()),
                self.runtime.backend,
            ],
        )
    }

    /// How a task that chooses nothing but its provider would reach it.
    pub(crate) fn default_access(&self, provider: Provider) -> Result<Access> {
        self.access(
            provider,
            self.harness(provider, self.default_backend(provider), None)?,
            None,
        )
    }
}

impl Config {
    /// Whether this machine has a key or a login for `provider`, or was set up for one that needs
    /// none.
    pub(crate) fn has(&self, provider: Provider) -> bool {
        let is_set_up = self.providers.contains_key(&provider) || self.program(provider).is_ok();
        [Backend::Cli, Backend::Http].into_iter().any(|backend| {
            let access = self
                .harness(provider, backend, None)
                .and_then(|it| self.access(provider, it, Some("any".into())));
            access.is_ok_and(|access| access.auth() != Auth::None || is_set_up)
        })
    }

    pub(crate) fn providers_here(&self) -> Vec<Provider> {
        Provider::ALL
            .iter()
            .copied()
            .filter(|provider| self.has(*provider))
            .collect()
    }
}

impl Config {
    pub(crate) fn prices_of(&self, provider: Provider) -> Prices {
        Prices::new(provider, self.prices.clone(), &self.home)
    }

    /// The price list. A price that the operator has configured applies to every provider, but is
    /// listed under the provider that is set to use that model.
    pub(crate) fn price_lines(&self) -> Result<Vec<PriceLine>> {
        let mut lines = Vec::new();
        for provider in Provider::ALL {
            lines.extend(self.prices_of(*provider).lines()?);
        }
        for model in self.prices.keys() {
            if lines.iter().all(|line| line.model != *model) {
                let provider = self
                    .providers
                    .iter()
                    .find(|(_, configured)| configured.model.as_ref() == Some(model))
                    .map_or(Provider::OpenaiCompat, |(provider, _)| *provider);
                lines.push(self.prices_of(provider).line(model)?);
            }
        }
        Ok(lines)
    }
}

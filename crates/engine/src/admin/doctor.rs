//! Tries what a run needs, for real, and says how to fix what fails.

mod forge;
mod live;

use std::path::Path;

use jiff::Timestamp;
use reeve_core::id::RunId;
use reeve_core::money::Usd;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::{Auth, Backend, Provider};
use reeve_core::receipt::SandboxLevel;
use reeve_gateway::vendor;
use reeve_harness::{OwnLoop, about_cli, cli_called, version_of};
use reeve_sandbox::{HOME, Host};
use serde::Serialize;

use super::{open, project};
use crate::context::config::Config;
use crate::context::home::Home;
use crate::context::host;
use crate::context::progress::Watcher;
use crate::schedule::webhook;
use crate::spend::pauses;
use crate::{Context, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// reeve works without it.
    Warning,
    Failed,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub name: String,
    pub status: Health,
    pub detail: String,
    pub fix: Option<String>,
    /// For a live check: its run, and what that cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<Usd>,
    /// The part of `cost_usd` that the provider has not confirmed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unconfirmed_usd: Option<Usd>,
}

impl Finding {
    fn new(name: &str, outcome: Result<String>, status_on_error: Health) -> Self {
        let (status, detail, fix) = match outcome {
            Ok(detail) => (Health::Ok, detail, None),
            Err(problem) => (status_on_error, problem.message, problem.hint),
        };
        Self {
            name: name.to_owned(),
            status,
            detail,
            fix,
            run_id: None,
            cost_usd: None,
            unconfirmed_usd: None,
        }
    }
}

/// Runs every check. With `live`, each ready provider also gets a real run, in which its model must
/// call a tool.
pub async fn doctor(live: Option<&Watcher>) -> Result<Vec<Finding>> {
    let home = Home::locate()?;
    let config = Config::load(&home);
    let place = home.config().display().to_string();
    let place = if home.config().exists() {
        place
    } else {
        format!("{place} (absent, so the defaults apply)")
    };
    let mut findings = vec![Finding::new(
        "config",
        config.as_ref().map(|_| place).map_err(Clone::clone),
        Health::Failed,
    )];
    let cx = if config.is_ok() {
        Some(open::current().await)
    } else {
        None
    };
    if let Some(cx) = &cx {
        let workspace = async { describe(cx.as_ref().map_err(Clone::clone)?).await }.await;
        let status_on_error = match &workspace {
            Err(problem) if problem.code == Code::BadWorkspace => Health::Warning,
            _ => Health::Failed,
        };
        findings.push(Finding::new("workspace", workspace, status_on_error));
        if let Ok(cx) = cx
            && cx.is_shared()
            && let Some(repository) = &cx.repository
        {
            let tried = repository
                .try_origin()
                .await
                .map(|()| "takes pushes from this machine".to_owned());
            findings.push(Finding::new("origin", tried, Health::Failed));
        }
        if let Ok(cx) = cx {
            findings.extend(Box::pin(forge::findings(cx)).await);
            if let Some(trouble) = webhook::trouble(cx).await? {
                let trouble = Problem::new(Code::InvalidInput, trouble);
                findings.push(Finding::new("webhook", Err(trouble), Health::Warning));
            }
        }
    }
    findings.push(Finding::new(
        "git",
        reeve_repo::git_version().await,
        Health::Warning,
    ));

    // Without a valid config, further checks would test the defaults, not this machine's settings.
    let (Ok(config), Some(cx)) = (config, cx) else {
        return Ok(findings);
    };
    let host = host::host(&config, &home, host::current_shell(), &[]);
    let launched = host::probe(&host)
        .await
        .map(|()| match config.sandbox.level {
            SandboxLevel::Namespaces => "namespaces, Landlock and seccomp".to_owned(),
            level => level.to_string(),
        });
    let can_launch = launched.is_ok();
    findings.push(match config.sandbox.warning() {
        Some(lost) if can_launch => Finding::new(
            "sandbox",
            Err(Problem::new(Code::SandboxUnavailable, lost)),
            Health::Warning,
        ),
        _ => Finding::new("sandbox", launched, Health::Failed),
    });
    if let Ok(cx) = &cx
        && can_launch
        && cx.repository.is_some()
    {
        let project = Box::pin(project::describe(cx)).await;
        findings.push(Finding::new("project", project, Health::Warning));
    }
    if can_launch {
        let providers = Provider::ALL
            .iter()
            .copied()
            .filter(|provider| can_be_tried(&config, *provider));
        let (config, host, cx) = (&config, &host, &cx);
        let tried = providers.map(|provider| async move {
            let outcome = match (config.provider(provider).harness, cx) {
                (Some(name), Ok(cx)) => try_harness(cx, host.clone(), provider, &name).await,
                _ => try_provider(config, host.clone(), provider).await,
            };
            (provider, outcome)
        });
        let tried = futures_util::future::join_all(tried).await;
        let any_works = tried.iter().any(|(_, outcome)| outcome.is_ok());
        for (provider, outcome) in tried {
            // With a shared store, the workers may have the keys.
            let needed = (!any_works && config.store.url.is_none())
                || config.runtime.provider == Some(provider);
            findings.push(Finding::new(
                provider.as_str(),
                outcome,
                if needed {
                    Health::Failed
                } else {
                    Health::Warning
                },
            ));
        }
    }
    match (&cx, live) {
        (Ok(cx), Some(watcher)) if can_launch => {
            findings.extend(live::try_providers_live(cx, watcher).await)
        }
        (Err(problem), Some(_)) => {
            let problem = problem
                .clone()
                .hint("run it in a project's folder, so that its cost is on record there");
            findings.push(Finding::new("live", Err(problem), Health::Failed));
        }
        _ => {}
    }
    if let Ok(cx) = &cx {
        for pause in pauses::list(cx).await? {
            let paused =
                Problem::new(Code::ProviderBusy, pause.describe(Timestamp::now())).hint(format!(
                    "if the cause is gone, run `reeve provider resume {}`",
                    pause.provider
                ));
            findings.push(Finding::new("paused", Err(paused), Health::Warning));
        }
    }
    Ok(findings)
}

async fn describe(cx: &Context) -> Result<String> {
    cx.ensure_in_place()?;
    match cx.catalog().await?.warning().or(cx.caps_warning().await?) {
        Some(warning) => Err(Problem::new(Code::BadWorkspace, warning)),
        None => Ok(cx.workspace.root.clone()),
    }
}

/// A provider without a CLI has no defaults, so it can be tried only if its URL and model are set.
fn can_be_tried(config: &Config, provider: Provider) -> bool {
    let own = config.provider(provider);
    about_cli(provider).is_some() || (own.base_url.is_some() && own.model.is_some())
}

/// Starts `program` in a sandbox, and returns its version.
async fn try_program(mut host: Host, program: &Path, install: Option<&str>) -> Result<String> {
    host.show_program(program);
    version_of(host.spec().scratch(HOME), program)
        .await?
        .map_err(|said| {
            let message = format!(
                "{} does not start in the sandbox: {said}",
                program.display()
            );
            let again = install.map(|install| format!(", or install it again with `{install}`"));
            Problem::new(Code::ProviderUnavailable, message).hint(format!(
                "add what it misses to `read` under [sandbox] in config.toml{}",
                again.unwrap_or_default()
            ))
        })
}

/// Starts the harness called `name`, which the provider's settings choose.
async fn try_harness(cx: &Context, host: Host, provider: Provider, name: &str) -> Result<String> {
    let catalog = cx.catalog().await?;
    let executor = match catalog.executor(name) {
        Err(_) if cli_called(name).is_some() => {
            return try_provider(&cx.config, host, provider).await;
        }
        executor => executor?,
    };
    let harness = cx.config.harness(provider, Backend::Cli, Some(executor))?;
    let access = cx.config.access(provider, harness, None)?;
    access.prices.plain_rates(&access.model)?;
    // Any other executor might take `--version` for a task.
    let (Some(acp), Some(program)) = (&executor.spec.acp, access.harness.program()) else {
        return Ok(format!(
            "{name} is set up for {}; it was not started",
            access.model
        ));
    };
    let version = try_program(host, program, acp.install.as_deref()).await?;
    Ok(format!(
        "{name} {version} starts in the sandbox; {}",
        access.model
    ))
}

/// Starts the provider's CLI in a sandbox, if it has one, and looks for its key and its model's
/// price.
async fn try_provider(config: &Config, host: Host, provider: Provider) -> Result<String> {
    let uses_own_loop =
        config.default_backend(provider) == Backend::Http && config.program(provider).is_err();
    let cli = if uses_own_loop {
        None
    } else {
        about_cli(provider)
    };
    let Some(cli) = cli else {
        let access = config.access(provider, Box::new(OwnLoop), None)?;
        access.prices.plain_rates(&access.model)?;
        return Ok(format!(
            "{} is set up for the http backend; its server was not called",
            access.model
        ));
    };
    let program = config.program(provider)?;
    let version = try_program(host, &program, Some(cli.install)).await?;
    let starts = format!("version {version} starts in the sandbox");
    let access = config.access(
        provider,
        config.harness(provider, Backend::Cli, None)?,
        None,
    );
    let access = access.map_err(|problem| Problem {
        message: format!("{starts}, but {}", problem.message),
        ..problem
    })?;
    if access.login.is_none() {
        access.prices.plain_rates(&access.model)?;
    }
    if let Some(login) = &access.login
        && login.token().is_none()
    {
        return Err(login.expired_error());
    }
    let key = config
        .provider(provider)
        .api_key_env
        .or(vendor(provider).api_key_env.map(str::to_owned));
    let origin = access
        .endpoint
        .as_ref()
        .map(|endpoint| endpoint.base_url.origin().ascii_serialization());
    let key = match (key, origin) {
        (Some(name), Some(origin)) if access.auth() == Auth::ApiKey => {
            format!(", key from {name}, sent to {origin}")
        }
        _ => String::new(),
    };
    let place = |file: Option<std::path::PathBuf>| {
        file.map_or("the environment".to_owned(), |file| {
            file.display().to_string()
        })
    };
    let login = access
        .login
        .map(|login| format!(", login from {}", place(login.file)))
        .unwrap_or_default();
    let caution = cli
        .version_warning(&version)
        .map(|warning| format!("; {warning}"))
        .unwrap_or_default();
    Ok(format!("{starts}; {}{key}{login}{caution}", access.model))
}

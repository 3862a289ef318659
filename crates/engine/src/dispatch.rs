//! Resolves all of a run's settings before it starts. In order of precedence, they come from the
//! flags, the agent's settings, the activity and the config.

pub(crate) mod capability;
mod fallback;
mod level;
mod reach;
mod saving;

use std::time::Duration;

use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Activity, Capability};
use reeve_core::destination::Destination;
use reeve_core::money::Usd;
use reeve_core::open_web::{Material, Sight};
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::provider::{Auth, Backend, BackendChoice, Effort, Provider};
use reeve_core::receipt::{CapKind, SandboxLevel};
use reeve_core::session::Session;
use reeve_core::task::{Purpose, RunOptions, Takeover, Task};
use reeve_gateway::vendor;
use reeve_harness::cli_called;

use self::fallback::{Choice, Successors};
use self::level::Grant;
use crate::context::access::Access;
use crate::context::catalog::Catalog;
use crate::context::config::{CheckChoice, WorkspaceConfig, variable};
use crate::context::knowledge::Knowledge;
use crate::{Context, Result};

const TIMEOUT_SECONDS: u64 = 60 * 60;

/// Enough for the worst case of one request through a CLI.
const QUERY_CAP: Usd = Usd::from_micros(500_000);
/// The output limit of a live check. It leaves room for a model that reasons before its one-word
/// answer.
const LIVE_CHECK_TOKENS: u64 = 4096;

/// Who starts a run.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Starter<'a> {
    Operator,
    Session(&'a Session),
    /// A scheduler of started tasks.
    Worker,
}

/// A run, ready to start.
pub(crate) struct Dispatch {
    pub agent: String,
    /// The agent's own instruction.
    pub role: String,
    pub capability: Capability,
    /// What the task asks for: the text of the command that it calls, or else its description.
    pub request: String,
    pub profile: Profile,
    pub grant: Grant,
    /// Set if the run may fetch any public page.
    pub open_web: Option<Sight>,
    /// Set if its document is to be saved in the repository.
    pub destination: Option<Destination>,
    pub backend: Backend,
    pub access: Access,
    /// Set if the model is a fallback.
    pub takeover: Option<Takeover>,
    pub successors: Successors,
    pub effort: Option<Effort>,
    /// How often the agent may try again after its check or a hook has failed.
    pub repairs: u32,
    pub settings: WorkspaceConfig,
    pub check: CheckChoice,
    pub cap: CapKind,
    pub sandbox: SandboxLevel,
    /// An upper limit on the run's cap, however that cap is set.
    pub ceiling: Option<Usd>,
    pub timeout: Duration,
    pub stall: Duration,
    pub warnings: Vec<String>,
}

impl Dispatch {
    pub fn sees(&self, material: Material) -> bool {
        self.open_web
            .as_ref()
            .is_none_or(|sight| sight.has(material))
    }
}

/// Resolves the settings of the task's next run without starting it, so it can also be used to
/// price a run.
pub(crate) async fn resolve_settings(
    cx: &Context,
    task: &Task,
    catalog: &Catalog,
    starter: Starter<'_>,
) -> Result<Dispatch> {
    cx.ensure_in_place()?;
    let branch_catalog = cx.catalog_of_branch(task).await?;
    let catalog = branch_catalog.as_ref().unwrap_or(catalog);
    let (agent, role, mut capability) = capability::for_next_run(task, catalog)?;
    let reach::Reach {
        open_web,
        warnings: reach_warnings,
    } = reach::extend(cx, task, &agent, &mut capability)?;
    let activity = &capability.activity;
    let chosen = catalog
        .settings
        .agents
        .of(&agent)
        .over(cx.config.agents.of(&agent));
    let options = task.options.clone().over(chosen);
    let access_with = |options: &RunOptions| {
        let (backend, access) = access_for(cx, options, activity, catalog)?;
        if open_web
            .as_ref()
            .is_none_or(|sight| sight.has(Material::Attachments))
        {
            reach::ensure_takes_attachments(task, &access, &activity.tools)?;
        }
        Ok((backend, access))
    };
    let Choice {
        backend,
        mut access,
        takeover,
        successors,
        mut warnings,
    } = fallback::choose(cx, task, &options, access_with).await?;
    if task.next == Purpose::LiveCheck {
        access.limit_output(LIVE_CHECK_TOKENS);
    }
    let profile = catalog
        .policies
        .profile(options.profile.as_deref().unwrap_or(activity.profile()))?;
    let provider = access.provider();
    let effort = options.effort.filter(|_| access.harness.takes_effort());
    if effort != options.effort {
        warnings.push("`--effort` has no effect on this agent's program".to_owned());
    }
    let requested_cap = options.cap.unwrap_or(cx.config.budget.cap);
    let cap = if access.login.is_some() {
        CapKind::Soft
    } else {
        requested_cap
    };
    if cap != requested_cap {
        let has_key = vendor(provider).api_key_env.and_then(variable).is_some();
        let cause = if has_key {
            "your login is used, not your API key"
        } else {
            "your login is used"
        };
        if has_key || options.cap.is_some() {
            warnings.push(format!(
                "{cause}, so caps are soft; for hard ones, set `auth = \"api_key\"` under [providers.{provider}]"
            ));
        }
    }
    let timeout = timeout_for(cx, task, activity.wall_clock_timeout_seconds);
    if task.activity.is_some() && profile.grants.modify.is_empty() {
        capability.produces = ArtifactKind::Document;
    }
    let mut dispatch = Dispatch {
        agent,
        role,
        capability,
        request: Knowledge::new(cx.files_root(), &profile).request_of(task)?,
        profile,
        grant: Grant::default(),
        open_web,
        destination: None,
        backend,
        access,
        takeover,
        successors,
        effort: effort.map(|effort| effort.within(provider)),
        repairs: options.repairs.unwrap_or(cx.config.limits.repairs),
        check: catalog.settings.check_for(task),
        settings: catalog.settings.clone(),
        cap,
        sandbox: cx.config.sandbox.level,
        ceiling: (task.next == Purpose::Routing || task.next.is_query()).then_some(QUERY_CAP),
        timeout,
        stall: cx.config.stall(),
        warnings,
    };
    dispatch.warnings.extend(reach_warnings);
    dispatch.warnings.extend(cx.caps_warning().await?);
    if let Some(catalog) = &branch_catalog {
        dispatch.warnings.extend(cx.branch_warnings(catalog).await?);
    }
    level::grant(cx, task, starter, &mut dispatch).await?;
    if dispatch.capability.produces == ArtifactKind::Document {
        dispatch.profile = dispatch.profile.read_only();
    }
    if !dispatch.sees(Material::Context) {
        reach::hide_context(&mut dispatch.profile);
    }
    saving::resolve(task, &mut dispatch)?;
    if !dispatch.access.harness.can_call_tools()
        && dispatch.capability.produces == ArtifactKind::Diff
    {
        let message = format!(
            "ollama's CLI has no tools, so it cannot do `{}`",
            dispatch.capability.name
        );
        return Err(Problem::new(Code::UnsupportedBackend, message)
            .hint("use `--backend http`, or ask for a document with `--capability`"));
    }
    if !dispatch.access.harness.can_call_tools() && !dispatch.capability.activity.tools.is_empty() {
        dispatch
            .warnings
            .push("on ollama's CLI the agent works without tools".to_owned());
    }
    Ok(dispatch)
}

/// What this machine lacks to run the task, if it is something that another machine may have.
pub(crate) fn lacking_here(
    cx: &Context,
    task: &Task,
    dispatch: &Result<Dispatch>,
) -> Option<String> {
    match dispatch {
        Ok(Dispatch { access, .. }) if access.harness.executor().is_some() => None,
        Ok(Dispatch { access, .. }) => {
            let provider = access.provider();
            let is_here = access.auth() != Auth::None || cx.config.has(provider);
            (!is_here).then(|| format!("this machine is not set up for {provider}"))
        }
        Err(problem) => {
            let lacks_executor = problem.code == Code::NotFound && task.options.executor.is_some();
            (problem.code == Code::ProviderUnavailable || lacks_executor)
                .then(|| problem.message.clone())
        }
    }
}

/// Chooses the provider and backend. This is the one place where `auto` is resolved for a run.
fn access_for(
    cx: &Context,
    options: &RunOptions,
    activity: &Activity,
    catalog: &Catalog,
) -> Result<(Backend, Access)> {
    let from_environment = variable("REEVE_BACKEND")
        .map(|name| name.parse())
        .transpose();
    let from_environment = from_environment
        .map_err(|why| Problem::new(Code::InvalidInput, format!("REEVE_BACKEND: {why}")))?;
    let find =
        |name: Option<&str>| match name.map(|name| (catalog.executor(name), cli_called(name))) {
            None => Ok((None, None)),
            Some((Ok(declared), _)) => Ok((Some(declared), None)),
            // With a warning, the operator's own executor of that name may be the file that is broken.
            Some((Err(_), Some(cli))) if catalog.warning().is_none() => Ok((None, Some(cli))),
            Some((Err(missing), _)) => Err(missing),
        };
    let (mut named, mut built_in) = find(options.executor.as_deref())?;
    let choices = [
        options.backend,
        options.executor.as_ref().map(|_| BackendChoice::Cli),
        activity.backend,
        from_environment,
        cx.config.runtime.backend,
    ];
    let wanted = options
        .provider
        .or(built_in.map(|cli| cli.api))
        .or(activity.provider);
    let provider = match (wanted, named) {
        (Some(provider), _) => provider,
        (None, Some(executor)) => match &executor.spec.acp {
            Some(acp) => {
                let usual = cx
                    .config
                    .runtime
                    .provider
                    .into_iter()
                    .chain(cx.config.providers.keys().copied());
                let mut usable = usual.filter(|one| acp.providers.contains(one));
                let has_model = |one: &Provider| cx.config.provider(*one).model.is_some();
                usable
                    .clone()
                    .find(has_model)
                    .or_else(|| usable.find(|one| Some(*one) == cx.config.runtime.provider))
                    .unwrap_or(acp.providers[0])
            }
            None => executor.name.parse().unwrap_or(Provider::OpenaiCompat),
        },
        (None, None) => match cx.config.runtime.provider {
            Some(provider) => provider,
            None => cx
                .config
                .first_provider(|one| Backend::resolve(one, choices))?,
        },
    };
    let mut backend = Backend::resolve(provider, choices);
    let asks_for_http = choices.into_iter().flatten().next() == Some(BackendChoice::Http);
    if let Some(name) = cx.config.provider(provider).harness
        && options.executor.is_none()
        && !asks_for_http
    {
        (named, built_in) = find(Some(&name))?;
        backend = Backend::Cli;
    }
    if options.executor.is_some() && backend == Backend::Http {
        return Err(Problem::new(
            Code::UnsupportedBackend,
            "an executor is not wired to the http backend",
        )
        .hint("leave out `--backend`"));
    }
    let default_executor = if provider == Provider::OpenaiCompat {
        catalog.executor(provider.as_str()).ok()
    } else {
        None
    };
    let harness = match built_in {
        Some(cli) if cli.api == provider => cx.config.cli_harness(cli)?,
        Some(cli) => {
            let message = format!("{} cannot use the provider {provider}", cli.program);
            return Err(
                Problem::new(Code::UnsupportedBackend, message).hint("leave out `--provider`")
            );
        }
        None => cx
            .config
            .harness(provider, backend, named.or(default_executor))?,
    };
    // The activity's model does not apply if the activity names a different provider.
    let activity_model = if activity.provider.is_none_or(|own| own == provider) {
        activity.model.clone()
    } else {
        None
    };
    let model = options.model.clone().or(activity_model);
    Ok((backend, cx.config.access(provider, harness, model)?))
}

/// The task's own time limit, else its activity's, else the operator's.
pub(crate) fn timeout_for(cx: &Context, task: &Task, activity: Option<u64>) -> Duration {
    match task.options.timeout_seconds.or(activity) {
        Some(seconds) => Duration::from_secs(seconds.min(u32::MAX.into())),
        None => default_timeout(cx),
    }
}

pub(crate) fn default_timeout(cx: &Context) -> Duration {
    let configured = cx.config.runtime.timeout_seconds;
    Duration::from_secs(configured.map_or(TIMEOUT_SECONDS, |seconds| seconds.get().into()))
}

/// Tasks with equal keys run with the same settings.
pub(crate) fn dispatch_key(task: &Task) -> String {
    serde_json::to_string(&(
        &task.agent,
        &task.capability,
        &task.options,
        &task.activity,
        &task.target_branch,
        &task.takeover,
        task.has_own_settings().then_some(&task.id),
    ))
    .unwrap_or_default()
}

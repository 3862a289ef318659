//! A run's first stage: resolves its settings, and collects warnings about them.

use reeve_core::task::Task;

use crate::context::catalog::Catalog;
use crate::dispatch::{self, Dispatch, Starter, capability};
use crate::spend::estimates;
use crate::{Context, Result, tools};

pub(crate) async fn resolve(
    cx: &Context,
    task: &Task,
    catalog: &Catalog,
    starter: Starter<'_>,
) -> Result<Dispatch> {
    if cx.repository.is_some() {
        reeve_repo::git_version().await?;
    }
    let mut dispatch = dispatch::resolve_settings(cx, task, catalog, starter).await?;
    dispatch
        .warnings
        .splice(..0, warnings(cx, task, catalog, &dispatch)?);
    Ok(dispatch)
}

/// Warnings about the configuration files and the programs that a run depends on.
fn warnings(
    cx: &Context,
    task: &Task,
    catalog: &Catalog,
    dispatch: &Dispatch,
) -> Result<Vec<String>> {
    let access = &dispatch.access;
    let (.., mut capability) = capability::for_next_run(task, catalog)?;
    let tools = &mut capability.activity.tools;
    *tools = tools.with(&dispatch.capability.activity.tools);
    let mut warnings = Vec::from_iter(
        catalog
            .warning()
            .into_iter()
            .chain(cx.config.sandbox.warning()),
    );
    warnings.extend(
        capability
            .activity
            .warnings(|entry| tools::knows_tool(cx, entry)),
    );
    warnings.extend(catalog.settings.agents.unknown_agent_warnings(catalog));
    // The operator's file is for every workspace, so it may name an agent that only another one has.
    warnings.extend(
        cx.config
            .agents
            .unknown_capability_warnings(catalog, &dispatch.agent),
    );
    if access.login.is_some() && estimates::is_unpriced(access) {
        warnings.push(format!(
            "the model `{}` has no known price, so it is booked at its vendor's dearest; try `reeve price update`",
            access.model
        ));
    }
    warnings.extend(access.harness.version_warning());
    Ok(warnings)
}

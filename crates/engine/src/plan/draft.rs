//! Makes the tasks of a plan without storing them, and prices them.

use reeve_core::asset::Plan;
use reeve_core::autonomy::Autonomy;
use reeve_core::budget::Period;
use reeve_core::money::Usd;
use reeve_core::plan::{Proposal, outline};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Kind, Purpose, RunOptions, Task, validate_text};
use reeve_core::text::count;

use crate::context::catalog::Catalog;
use crate::context::new_id;
use crate::spend::{budget, estimates};
use crate::work::routing::Selector;
use crate::work::{autonomy, tasks};
use crate::{Context, Result};

/// A node's title and description, as one text.
pub(crate) fn text_of(written: &Plan) -> String {
    let description = written.description.as_deref().unwrap_or_default().trim();
    format!("{}\n\n{description}", written.heading())
        .trim_end()
        .to_owned()
}

/// The tasks below `root`, parents first. `author` is who chose the agents, for each task's routing
/// reason.
pub(crate) async fn tasks_of(
    cx: &Context,
    root: &Task,
    plan: &Plan,
    author: &str,
) -> Result<Vec<Task>> {
    let nodes = outline(plan).map_err(|why| Problem::new(Code::InvalidInput, why))?;
    let catalog = cx.catalog().await?;
    let lessons = cx.read().await?.lessons().await?;
    let selector = Selector::new(&catalog, &lessons);
    let mut ids = vec![root.id.clone()];
    for _ in &nodes[1..] {
        ids.push(new_id()?);
    }
    // The other limits and the profile that are given with a goal apply only to the planning run.
    let RunOptions {
        check,
        check_folder,
        cap,
        autonomy,
        repairs,
        fallback,
        effort,
        task_cap_usd,
        ..
    } = root.options.clone();
    let options = RunOptions {
        check,
        check_folder,
        cap,
        autonomy,
        repairs,
        fallback,
        effort,
        max_cost_usd: task_cap_usd,
        ..root.options.runner()
    };

    let secrets = cx.secrets();
    let mut tasks = Vec::new();
    for (node, id) in nodes.iter().zip(&ids).skip(1) {
        let lineage = || {
            std::iter::successors(Some(node), |node| Some(&nodes[node.parent?]))
                .map(|node| node.written)
        };
        let mut task = Task {
            kind: node.kind,
            parent_id: node.parent.map(|index| ids[index].clone()),
            depends_on: node.after.iter().map(|index| ids[*index].clone()).collect(),
            priority: lineage()
                .find_map(|written| written.priority)
                .unwrap_or(root.priority),
            target_branch: root.target_branch.clone(),
            base_commit: root.base_commit.clone(),
            folder: root.folder.clone(),
            options: options.clone(),
            ..Task::new(
                id.clone(),
                secrets.redacted(&text_of(node.written)),
                root.created_at,
            )
        };
        let named =
            lineage().find(|written| written.agent.is_some() || written.capability.is_some());
        let (agent, capability) = named.map_or((None, None), |one| {
            (one.agent.as_deref(), one.capability.as_deref())
        });
        validate_text("text", &task.description)
            .and_then(|()| selector.assign(&mut task, agent, capability))
            .and_then(|()| tasks::ensure_possible(cx, &task, &catalog))
            .map_err(|problem| Problem {
                message: format!("{}: {problem}", node.name()),
                ..problem
            })?;
        if named.is_some() {
            task.routing = format!("{author} chose it");
        }
        tasks.push(task);
    }
    Ok(tasks)
}

/// The tasks of `plan`, with their price and what the operator should know before approving.
pub(crate) async fn propose(
    cx: &Context,
    root: &Task,
    plan: &Plan,
    author: &str,
) -> Result<Proposal> {
    let tasks = tasks_of(cx, root, plan, author).await?;
    let (estimates, obstacles) = estimates::of_each(cx, &tasks).await?;
    let mut warnings: Vec<String> = obstacles
        .iter()
        .map(|(why, tasks)| format!("no estimate for {}: {why}", count(*tasks, "task")))
        .collect();
    let total: Usd = estimates.values().copied().sum();
    if let Some(left) = budget::report(cx, Period::Day)
        .await?
        .left_usd
        .filter(|left| *left < total)
    {
        warnings.push(format!(
            "it is estimated at {total}, but {left} is left under the workspace's caps"
        ));
    }
    if let Some(level) = root.options.autonomy {
        warnings.push(format!("its tasks will run at {level}, as you asked"));
    }
    let levels = autonomy::levels(cx).await?;
    let level = |task: &Task| {
        task.options
            .autonomy
            .unwrap_or(levels.level(&task.agent, &task.capability))
    };
    let is_reviewed = |task: &Task| task.kind == Kind::Task && level(task) < Autonomy::Autonomous;
    if tasks.iter().any(|task| !task.depends_on.is_empty()) && tasks.iter().any(is_reviewed) {
        let advice = "to have them all ready when you come back, run a session that builds ahead, with `reeve session start --ahead`";
        warnings.push(format!(
            "later tasks will wait for your review of earlier ones; {advice}"
        ));
    }
    Ok(Proposal {
        tasks,
        estimates,
        warnings,
    })
}

pub(crate) async fn unplanned(
    cx: &Context,
    goal: String,
    options: RunOptions,
    catalog: &Catalog,
) -> Result<Task> {
    Ok(Task {
        next: Purpose::Planning,
        ..initiative(cx, goal, options, catalog).await?
    })
}

pub(crate) async fn initiative(
    cx: &Context,
    goal: String,
    options: RunOptions,
    catalog: &Catalog,
) -> Result<Task> {
    validate_text("goal", &goal)?;
    cx.ensure_no_secret_in(&options)?;
    let mut root = Task {
        kind: Kind::Initiative,
        options: RunOptions {
            max_cost_usd: options.max_cost_usd.or(options.task_cap_usd),
            ..options
        },
        ..tasks::blank(cx, goal).await?
    };
    Selector::new(catalog, &[]).assign(&mut root, None, None)?;
    Ok(root)
}

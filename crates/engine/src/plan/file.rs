//! Imports a plan that the operator has written or accepted, without raising a decision.

use std::path::Path;

use reeve_core::asset::Plan;
use reeve_core::plan::{Proposal, in_document, parse};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{RunOptions, Task};
use reeve_core::tree::WorkTree;

use super::draft;
use super::patterns;
use crate::context::config::read_text;
use crate::work::{lookup, plans, tasks};
use crate::{Context, Result};

/// `which` is a file, a plan in `.reeve/plans/`, or a task whose accepted document holds a plan.
pub async fn import(cx: &Context, which: &str, options: RunOptions) -> Result<Task> {
    let file = cx.folder.join(which);
    if file.is_file() {
        return add_plan(cx, &parse(which, &read_text(&file)?)?, options, None).await;
    }
    if let Some(own) = patterns::own(cx, which).await? {
        return add_plan(cx, &own.spec, options, None).await;
    }
    let is_path = Path::new(which).extension().is_some() || which.contains('/');
    let (artifact, content) = lookup::artifact(cx, which)
        .await
        .map_err(|problem| match problem.code {
            Code::NotFound if is_path => {
                Problem::new(Code::NotFound, format!("there is no file {which}"))
            }
            _ => problem,
        })?;
    let source = lookup::task(cx, artifact.task_id.as_str()).await?;
    if source.accepted() != Some(&artifact.id) {
        return Err(Problem::new(
            Code::WrongState,
            format!("that document of task {} is not accepted", source.id),
        )
        .hint(format!(
            "review it with `reeve decision show {}`",
            source.id
        )));
    }
    let plan = in_document(&String::from_utf8_lossy(&content)).map_err(|why| {
        Problem::new(
            Code::InvalidInput,
            format!("the document of task {}: {why}", source.id),
        )
    })?;
    add_plan(
        cx,
        &plan,
        options.over(source.options.runner()),
        Some(&source),
    )
    .await
}

/// Adds the whole of `plan`, or none of it. `source` is the task that wrote it.
async fn add_plan(
    cx: &Context,
    plan: &Plan,
    options: RunOptions,
    source: Option<&Task>,
) -> Result<Task> {
    let root = draft::initiative(cx, draft::text_of(plan), options, &cx.catalog().await?).await?;
    let root = Task {
        priority: plan.priority.unwrap_or_default(),
        ..root
    };
    let tasks = draft::tasks_of(cx, &root, plan, "the plan").await?;
    let mut tx = cx.write().await?;
    tasks::insert(cx, &mut tx, &root, &WorkTree::default()).await?;
    plans::insert(
        cx,
        &mut tx,
        &root,
        &Proposal {
            tasks,
            ..Proposal::default()
        },
    )
    .await?;
    if let Some(source) = source {
        let mut source: Task = tx.get(source.id.as_str()).await?;
        if let Some(earlier) = source.imported_as.replace(root.id.clone()) {
            return Err(Problem::new(
                Code::WrongState,
                format!("that plan was imported already, as {earlier}"),
            )
            .hint(format!("see it with `reeve plan show {earlier}`")));
        }
        tx.save(&source).await?;
    }
    tx.commit().await?;
    Ok(root)
}

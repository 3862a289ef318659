//! `gc --older-than`: frees the work and the transcripts of tasks that ended long ago. Their
//! records stay, and so does a document that was accepted, of which there is no other copy.

use std::collections::HashSet;

use jiff::Timestamp;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::audit::event::{EventKind, TaskPruned};
use reeve_core::id::TaskId;
use reeve_core::page::PageRequest;
use reeve_core::problem::Problem;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Task, TaskStatus};
use reeve_repo::PrivateCommits;
use reeve_store::{Filter, Search, Tx};

use super::{GcReport, live_runs, release, tasks_with_refs};
use crate::report::audit;
use crate::site::lock;
use crate::{Context, Result};

const BATCH: u32 = 500;

/// The runs and artifacts of one task that can still be pruned.
struct Prunable {
    runs: Vec<Receipt>,
    artifacts: Vec<Artifact>,
}

impl Prunable {
    async fn of(tx: &mut Tx, task: &Task) -> Result<Option<Self>> {
        if !task.status.is_over() {
            return Ok(None);
        }
        let mut runs: Vec<Receipt> = tx.all(Filter::of(&task.id)).await?;
        runs.retain(|run| !run.pruned);
        let mut artifacts: Vec<Artifact> = tx.all(Filter::of(&task.id)).await?;
        let is_the_result = |artifact: &Artifact| {
            artifact.kind == ArtifactKind::Document && task.accepted() == Some(&artifact.id)
        };
        artifacts.retain(|artifact| !artifact.pruned && !is_the_result(artifact));
        Ok((!runs.is_empty() || !artifacts.is_empty()).then_some(Self { runs, artifacts }))
    }
}

/// Prunes the tasks that were done or cancelled before `cutoff`.
pub(crate) async fn prune(cx: &Context, cutoff: Timestamp, report: &mut GcReport) -> Result<()> {
    let with_refs = tasks_with_refs(cx).await?;
    let mut commits = Vec::new();
    for id in ended_before(cx, cutoff).await? {
        // Hold the task's lock, so that nobody restarts the task while it is pruned.
        let Some(_lock) = lock::try_take(cx, id.as_str()).await? else {
            continue;
        };
        let mut tx = if report.is_dry {
            cx.read().await?
        } else {
            cx.write().await?
        };
        let task: Task = tx.get(id.as_str()).await?;
        let Some(prunable) = Prunable::of(&mut tx, &task).await? else {
            continue;
        };
        if cx.is_shared() {
            for run in &prunable.runs {
                report.bytes += tx.transcript_bytes(&run.run_id).await?;
            }
        }
        if report.is_dry {
            drop(tx);
        } else {
            mark_pruned(cx, &mut tx, &id, &prunable).await?;
            tx.commit().await?;
        }

        for run in &prunable.runs {
            report.remove(&cx.run_folder(&run.run_id))?;
        }
        for artifact in prunable.artifacts {
            report.bytes += artifact.bytes;
            commits.extend(artifact.commits.map(|commits| commits.result));
        }
        if with_refs.contains(id.as_str()) {
            release(cx, &id, report).await?;
        }
        report.remove(&cx.private_commits(&id))?;
        report.pruned.push(id);
    }
    if !report.is_dry {
        cx.store.remove_unused_contents(&cx.workspace.id).await?;
        cx.store.shrink().await?;
        remove_objects(cx, &commits, cutoff, report).await?;
    }
    Ok(())
}

/// The tasks that have run, and are over, and whose end is not after `cutoff`.
async fn ended_before(cx: &Context, cutoff: Timestamp) -> Result<Vec<TaskId>> {
    let mut tx = cx.read().await?;
    let mut recent = HashSet::new();
    let ends = Search {
        kinds: &[
            EventKind::TaskDone,
            EventKind::TaskCancelled,
            EventKind::RunFinished,
        ],
        ..Search::default()
    };
    let mut cursor = None;
    loop {
        let events = tx
            .latest_events(
                ends,
                PageRequest {
                    limit: BATCH,
                    cursor,
                },
            )
            .await?;
        cursor = events.items.last().map(|event| event.seq);
        let parsed = events
            .items
            .iter()
            .map(audit::parse)
            .collect::<Result<Vec<_>>>()?;
        let has_reached_cutoff = parsed.last().is_none_or(|oldest| oldest.at <= cutoff);
        let later = parsed.iter().filter(|event| event.at > cutoff);
        recent.extend(later.filter_map(|event| event.task_id().map(str::to_owned)));
        if has_reached_cutoff {
            break;
        }
    }

    let mut ended = Vec::new();
    for status in [TaskStatus::Done, TaskStatus::Cancelled] {
        let mut page = Some(PageRequest::first(BATCH));
        while let Some(request) = page {
            let tasks = tx
                .list::<Task>(Filter::status(status.as_str()), request)
                .await?;
            let cursor = tasks.next.and_then(|cursor| cursor.parse().ok());
            page = cursor.map(|cursor| PageRequest {
                cursor: Some(cursor),
                ..request
            });
            let is_old = |task: &Task| task.run_id.is_some() && !recent.contains(task.id.as_str());
            ended.extend(tasks.items.into_iter().filter(is_old).map(|task| task.id));
        }
    }
    Ok(ended)
}

/// Records the pruning. The caller commits this before it removes any file.
async fn mark_pruned(cx: &Context, tx: &mut Tx, task: &TaskId, prunable: &Prunable) -> Result<()> {
    let runs: Vec<_> = prunable.runs.iter().map(|run| run.run_id.clone()).collect();
    let artifacts: Vec<_> = prunable
        .artifacts
        .iter()
        .map(|artifact| artifact.id.clone())
        .collect();
    tx.record(
        &cx.actor,
        None,
        TaskPruned {
            task_id: task.clone(),
            runs,
            artifacts,
        },
    )
    .await?;
    for run in &prunable.runs {
        tx.save(&Receipt {
            pruned: true,
            ..run.clone()
        })
        .await?;
        tx.remove_transcript(&run.run_id).await?;
    }
    tx.attachments().remove(task).await?;
    for artifact in &prunable.artifacts {
        tx.save(&Artifact {
            pruned: true,
            ..artifact.clone()
        })
        .await?;
    }
    Ok(())
}

/// Removes the objects that only `commits` referred to from the user's `.git`.
async fn remove_objects(
    cx: &Context,
    commits: &[String],
    cutoff: Timestamp,
    report: &mut GcReport,
) -> Result<()> {
    let Some(repository) = &cx.repository else {
        return Ok(());
    };
    // A live run or landing may rely on an existing object that no ref points to yet, so remove
    // nothing while there is one.
    let Some(_no_landing) = lock::try_take(cx, "landing").await? else {
        return Ok(());
    };
    if !live_runs(cx).await?.is_empty() {
        return Ok(());
    }
    for object in PrivateCommits(repository)
        .unreachable_objects(commits, &cutoff.strftime("%F %T +0000").to_string())
        .await?
    {
        report.bytes += object.metadata().map_or(0, |file| file.len());
        std::fs::remove_file(&object).map_err(|error| Problem::io("remove", &object, error))?;
    }
    Ok(())
}

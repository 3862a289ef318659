//! Adds a list of tasks, all of them or none.

use std::path::Path;

use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::sheet::{self, SheetRow};
use reeve_core::task::Task;
use serde::Serialize;

use super::routing::Selector;
use super::tasks;
use crate::context::config::read_up_to;
use crate::context::new_id;
use crate::{Context, Result};

const MAX_FILE_MIB: u64 = 256;
const BATCH: usize = 1000;

#[derive(Debug, Clone, Serialize)]
pub struct Imported {
    pub imported: usize,
    pub ids: Vec<TaskId>,
    /// The columns that were not read.
    pub ignored: Vec<String>,
    /// How many rows were left out because they are closed.
    pub closed: usize,
    pub duplicates: Vec<Duplicate>,
}

/// A row that has a task already.
#[derive(Debug, Clone, Serialize)]
pub struct Duplicate {
    /// Where in the file it is, as in "line 7".
    pub place: String,
    pub title: String,
    pub task_id: TaskId,
}

/// `-` is stdin.
pub async fn from_file(cx: &Context, file: &Path) -> Result<Imported> {
    let invalid =
        |why: String| Problem::new(Code::InvalidFile, format!("{}: {why}", file.display()));
    let sheet = sheet::read(&read_up_to(file, MAX_FILE_MIB)?)
        .map_err(|why| invalid(why).hint("nothing was imported"))?;
    let catalog = cx.catalog().await?;
    // Supplies the branch, commit, folder and time that all the tasks share.
    let template = tasks::blank(cx, "here".to_owned()).await?;
    let lessons = cx.read().await?.lessons().await?;
    let secrets = cx.secrets();
    // Sorted ids fill each index page by page, which cuts the database's time by a quarter.
    let mut ids = sheet
        .rows
        .iter()
        .map(|_| new_id())
        .collect::<Result<Vec<TaskId>>>()?;
    ids.sort_unstable();
    let draft = |selector: &Selector<'_>, row: &SheetRow, id: &TaskId| {
        let SheetRow {
            place,
            text,
            agent,
            capability,
            priority,
            source,
        } = row;
        let mut task = Task {
            target_branch: template.target_branch.clone(),
            base_commit: template.base_commit.clone(),
            folder: template.folder.clone(),
            priority: *priority,
            source: source.clone(),
            ..Task::new(id.clone(), secrets.redacted(text), template.created_at)
        };
        let assigned = selector.assign(&mut task, agent.as_deref(), capability.as_deref());
        let possible = assigned.and_then(|()| tasks::ensure_possible(cx, &task, &catalog));
        possible.map_err(|problem| Problem {
            hint: problem.hint,
            ..invalid(format!("{place}: {}", problem.message))
        })?;
        Ok(task)
    };
    // Route in parallel, before the write transaction makes other writers wait.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let chunk_size = sheet.rows.len().div_ceil(cores).max(BATCH);
    let chunks: Vec<Result<Vec<Task>>> = std::thread::scope(|threads| {
        let draft_all = |(rows, ids): (&[SheetRow], &[TaskId])| {
            let selector = Selector::new(&catalog, &lessons);
            rows.iter()
                .zip(ids)
                .map(|(row, id)| draft(&selector, row, id))
                .collect()
        };
        let parts = sheet.rows.chunks(chunk_size).zip(ids.chunks(chunk_size));
        let started: Vec<_> = parts
            .map(|part| threads.spawn(move || draft_all(part)))
            .collect();
        started
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    let chunks = chunks.into_iter().collect::<Result<_>>()?;
    cx.store.trim().await;
    let added = add_new(cx, chunks, &sheet.rows).await;
    cx.store.trim().await;
    let (ids, duplicates) = added?;
    Ok(Imported {
        imported: ids.len(),
        ids,
        ignored: sheet.ignored,
        closed: sheet.closed,
        duplicates,
    })
}

/// Stores the tasks whose rows are new, and returns their ids. `rows` has the row of each task.
async fn add_new(
    cx: &Context,
    mut chunks: Vec<Vec<Task>>,
    rows: &[SheetRow],
) -> Result<(Vec<TaskId>, Vec<Duplicate>)> {
    let keys_of = |task: &Task| {
        task.source
            .iter()
            .flat_map(|source| source.keys(&task.title))
            .collect()
    };
    let keys: Vec<Vec<String>> = chunks.iter().flatten().map(keys_of).collect();
    let mut tx = cx.write().await?;
    let mut owners = tx
        .tasks_from(
            &keys
                .iter()
                .flatten()
                .map(String::as_str)
                .collect::<Vec<_>>(),
        )
        .await?;
    let mut ids = Vec::new();
    let mut duplicates = Vec::new();
    let mut new_keys = Vec::new();
    let mut rows = rows.iter().zip(&keys);
    for chunk in &mut chunks {
        chunk.retain(|task| {
            let Some((row, keys)) = rows.next() else {
                return true;
            };
            if let Some(owner) = keys.iter().find_map(|key| owners.get(key.as_str())) {
                duplicates.push(Duplicate {
                    place: row.place.to_string(),
                    title: task.title.clone(),
                    task_id: owner.clone(),
                });
                return false;
            }
            owners.extend(keys.iter().map(|key| (key.as_str(), task.id.clone())));
            new_keys.extend(keys.iter().map(String::as_str));
            ids.push(task.id.clone());
            true
        });
        for batch in chunk.chunks(BATCH) {
            tx.add_queued(batch, &cx.actor).await?;
        }
    }
    tx.save_sources(
        &new_keys
            .iter()
            .map(|key| (*key, &owners[key]))
            .collect::<Vec<_>>(),
    )
    .await?;
    // Free the tasks on another thread: that takes a tenth as long as the rest of the import.
    tokio::task::spawn_blocking(|| drop(chunks));
    tx.commit().await?;
    Ok((ids, duplicates))
}

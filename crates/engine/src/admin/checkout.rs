//! Checks a task's result out for a person to try.

use std::path::{Path, PathBuf};

use reeve_core::problem::{Code, Problem};
use reeve_core::task::Task;

use crate::context::forge;
use crate::site::commits;
use crate::work::lookup;
use crate::{Context, Result};

/// Checks a task's result out in a new folder, for a person to try.
pub async fn check_out(cx: &Context, task: &Task, folder: Option<PathBuf>) -> Result<PathBuf> {
    let (artifact, _) = lookup::artifact(cx, task.id.as_str()).await?;
    let commits = artifact.commits.ok_or_else(|| {
        Problem::new(
            Code::WrongState,
            format!("task {} made a document, not a diff", task.id),
        )
        .hint(format!("read it with `reeve artifact show {}`", task.id))
    })?;
    let is_occupied = |folder: &Path| {
        folder
            .read_dir()
            .map_or(folder.exists(), |mut entries| entries.next().is_some())
    };
    let folder = match folder {
        Some(folder) if is_occupied(&folder) => {
            return Err(Problem::new(
                Code::InvalidInput,
                format!("{} exists already", folder.display()),
            )
            .hint("name a new or empty folder"));
        }
        Some(folder) => cx.folder.join(folder),
        None => {
            let made = tempfile::Builder::new()
                .prefix(&format!("reeve-{}-", task.id))
                .tempdir();
            made.map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?
                .keep()
        }
    };
    let commit = task
        .landed
        .as_ref()
        .map_or(&commits.result, |landed| &landed.commit);
    commits::restore(cx, &task.id).await?;
    // The forge has made the commit of a merge.
    if task.landed.is_some() && task.pull_request.is_some() {
        forge::connect(cx).await?.remote.obtain(commit).await?;
    }
    cx.repository()?.check_out(commit, &folder).await?;
    Ok(folder)
}

//! Keeps a task's commits until it is done, under `refs/reeve/tasks/` in the repository or on
//! origin. If the task was given uncommitted files, its commits are kept in reeve's home instead,
//! so that no push can publish them.

use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::Task;
use reeve_repo::PrivateCommits;
use reeve_repo::remove_folder;

use crate::{Context, Result};

/// Makes sure that the repository has `commit`, which is one of the task's.
pub(crate) async fn obtain(cx: &Context, task: &TaskId, commit: &str) -> Result<()> {
    restore(cx, task).await?;
    let repository = cx.repository()?;
    repository.obtain(commit).await?;
    if repository.resolve(commit).await?.is_some() {
        return Ok(());
    }
    let message =
        format!("this repository lacks the commits of task {task}, which was run in another clone");
    Err(Problem::new(Code::Git, message).hint(format!(
        "nothing has landed; apply its patch with `reeve task diff {task} | git apply`, \
             or have it done again with `reeve task restart {task}`"
    )))
}

/// Brings back the task's private commits, which the user's `git gc` may prune at any time.
pub(crate) async fn restore(cx: &Context, task: &TaskId) -> Result<()> {
    PrivateCommits(cx.repository()?)
        .restore_private(&cx.private_commits(task))
        .await
}

pub(crate) async fn release(cx: &Context, task: &TaskId) -> Result<()> {
    cx.repository()?.release(&format!("tasks/{task}")).await?;
    remove_folder(&cx.private_commits(task))
}

/// Moves commits that contain uncommitted files from `refs/reeve/`, where store format 4 kept them,
/// to reeve's home.
pub(crate) async fn make_uncommitted_files_private(cx: &Context) -> Result<()> {
    if cx.is_shared() {
        return Ok(());
    }
    let Some(repository) = &cx.repository else {
        return Ok(());
    };
    for name in repository.kept_under("tasks").await? {
        let id = name.split('/').next().unwrap_or_default();
        let task = cx.read().await?.starting_with::<Task>(id).await?.pop();
        let Some(task) = task.filter(|task| task.options.include_dirty) else {
            continue;
        };
        let name = format!("tasks/{name}");
        if let Some(commit) = repository.kept(&name).await? {
            PrivateCommits(repository)
                .keep_privately(&name, &commit, &cx.private_commits(&task.id))
                .await?;
        }
    }
    Ok(())
}

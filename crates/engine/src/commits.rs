//! Where a task's commits are kept until it is done: under `refs/reeve/tasks/`, in the repository or on origin.
//! Those of a task that was given uncommitted files are kept in reeve's home, where no push can reach them.

use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::Task;
use reeve_repo::remove_folder;

use crate::{Engine, Result};

impl Engine {
    pub(crate) async fn keep_commit(&self, receipt: &Receipt, commit: &str) -> Result<()> {
        let (repository, task) = (self.repository()?, &receipt.task_id);
        if self.is_shared() {
            return repository.keep(&format!("tasks/{task}/{commit}"), commit).await;
        }
        let name = format!("tasks/{task}/{}", receipt.run_id);
        if self.task(task.as_str()).await?.options.include_dirty {
            repository.keep_privately(&name, commit, &self.private_commits(task)).await
        } else {
            repository.keep(&name, commit).await
        }
    }

    /// Makes sure that the repository has `commit`, which is one of the task's.
    pub(crate) async fn obtain_commit(&self, task: &TaskId, commit: &str) -> Result<()> {
        self.restore_commits(task).await?;
        let repository = self.repository()?;
        repository.obtain(commit).await?;
        if repository.resolve(commit).await?.is_some() {
            return Ok(());
        }
        let message = format!("this repository lacks the commits of task {task}, which was run in another clone");
        Err(Problem::new(Code::Git, message).hint(format!(
            "nothing has landed; apply its patch with `reeve task diff {task} | git apply`, \
             or have it done again with `reeve task restart {task}`"
        )))
    }

    /// Brings back the task's private commits, which the user's `git gc` may prune at any time.
    pub(crate) async fn restore_commits(&self, task: &TaskId) -> Result<()> {
        self.repository()?.restore_private(&self.private_commits(task)).await
    }

    pub(crate) async fn release_commits(&self, task: &TaskId) -> Result<()> {
        self.repository()?.release(&format!("tasks/{task}")).await?;
        remove_folder(&self.private_commits(task))
    }

    /// Takes out of `refs/reeve/` the commits with uncommitted files that a store of format 4 has there.
    pub(crate) async fn make_uncommitted_files_private(&self) -> Result<()> {
        let Some(repository) = self.repository.as_ref().filter(|_| !self.is_shared()) else { return Ok(()) };
        for name in repository.kept_under("tasks").await? {
            let id = name.split('/').next().unwrap_or_default();
            let task = self.read().await?.starting_with::<Task>(id).await?.pop();
            let Some(task) = task.filter(|task| task.options.include_dirty) else { continue };
            let name = format!("tasks/{name}");
            if let Some(commit) = repository.kept(&name).await? {
                repository.keep_privately(&name, &commit, &self.private_commits(&task.id)).await?;
            }
        }
        Ok(())
    }
}

//! Where a landing goes: a local branch, a branch on origin, or a pull request's branch.
//!
//! Before it moves a branch, a target saves its [`Intent`]. The intent is removed once the
//! landing is recorded. If the process dies in between, the next command uses the intent to finish
//! the landing.

mod local;
mod origin;
mod pull_request;

use async_trait::async_trait;
use reeve_core::actor::Actor;
use reeve_core::id::{DecisionId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Landed, Task};
use reeve_forge::NewPull;
use reeve_repo::{Obstacle, Repository};
use reeve_store::Tx;
use serde::{Deserialize, Serialize};

use self::local::LocalBranch;
use self::origin::Origin;
pub(crate) use self::pull_request::PullRequestBranch;
use crate::site::lock::TaskGuard;
use crate::work::verdict::Delivery;
use crate::{Context, Result};

#[async_trait]
pub(crate) trait Target: Sync {
    /// Saves the intent, then moves or creates the branch. Returns the obstacle, if there was one.
    async fn land(&self, guard: &TaskGuard, update: BranchUpdate<'_>) -> Result<Option<Obstacle>>;

    /// The tasks whose intent is still saved.
    async fn unfinished(&self, cx: &Context) -> Result<Vec<String>>;

    /// Makes sure that the task's interrupted landing can make no more progress, so that its
    /// outcome is final. Returns its intent.
    async fn halt(&self, guard: &TaskGuard) -> Result<Option<Intent>>;

    /// What `intent` has delivered. `None` if its branch has not moved.
    async fn delivery(&self, guard: &TaskGuard, intent: &Intent) -> Result<Option<Delivery>> {
        let has_arrived = has_arrived(guard.repository()?, &intent.landed).await?;
        Ok(has_arrived.then(|| Delivery::Landed(intent.landed.clone())))
    }

    /// Removes the task's intent, if it has one.
    async fn forget(&self, guard: &TaskGuard) -> Result<()>;

    /// Whether it is reached over a network, and so may not answer.
    fn is_remote(&self) -> bool;
}

/// The targets that may have an unfinished landing.
pub(crate) fn all(cx: &Context) -> [&'static dyn Target; 2] {
    [of(cx), &PullRequestBranch]
}

/// Whether a push for the task was cut off, and so may still arrive.
pub(crate) async fn has_unfinished_push(tx: &mut Tx, task: &TaskId) -> Result<bool> {
    Ok(tx.step::<Intent>(task.as_str()).await?.is_some()
        || tx
            .step::<pull_request::Push>(task.as_str())
            .await?
            .is_some())
}

/// The target for a landing that is no pull request.
pub(crate) fn of(cx: &Context) -> &'static dyn Target {
    if cx.is_shared() {
        &Origin
    } else {
        &LocalBranch
    }
}

pub(crate) struct BranchUpdate<'a> {
    pub repository: &'a Repository,
    pub intent: &'a Intent,
    /// Where the branch must still be. `None` for a new branch.
    pub tip: Option<&'a str>,
    /// The name under which to keep the commit, so that a later attempt can tell whether this one
    /// succeeded.
    pub mark: &'a str,
}

/// What is needed to record a landing if its process dies after the branch has moved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub decision: DecisionId,
    pub actor: Actor,
    pub note: Option<String>,
    pub landed: Landed,
    /// Whether the commit undoes the task's earlier landing.
    #[serde(default)]
    pub is_revert: bool,
    /// The pull request to open for the branch, and the task that it is stacked on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opens: Option<(NewPull, Option<TaskId>)>,
}

pub(crate) async fn has_arrived(
    repository: &Repository,
    Landed { branch, commit }: &Landed,
) -> Result<bool> {
    let Some(tip) = repository.branch_tip(branch).await? else {
        return Ok(false);
    };
    repository.contains(&tip, commit).await
}

/// The tip of the task's target branch, or the task's base commit if there is no such branch.
pub(crate) async fn tip_for(cx: &Context, task: &Task) -> Result<String> {
    let repository = cx.repository()?;
    if let Some(branch) = &task.target_branch {
        match repository.branch_tip(branch).await? {
            Some(tip) => return Ok(tip),
            None if cx.is_shared() => {
                return Err(Problem::new(
                    Code::Git,
                    format!(
                        "origin has no branch {branch}, which task {} is for",
                        task.id
                    ),
                )
                .hint(format!(
                    "run `git push origin {branch}`, and then `reeve task resume {} --detach`",
                    task.id
                )));
            }
            None => {}
        }
    }
    if let Some(commit) = &task.base_commit {
        repository.obtain(commit).await?;
        if let Some(tip) = repository.resolve(commit).await? {
            return Ok(tip);
        }
    }
    Err(Problem::new(
        Code::Git,
        format!(
            "the branch and the commit that task {} was made on are gone",
            task.id
        ),
    )
    .hint("make a new task with `reeve run`"))
}

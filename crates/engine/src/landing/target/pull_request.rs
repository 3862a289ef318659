//! Pushes to a pull request's branch, and opens the pull request. A push that was cut off cannot be
//! called back, so recovery makes the same push again: whichever arrives first, the branch ends up
//! at the same commit.

use async_trait::async_trait;
use reeve_core::forge::{PullRequest, PullState};
use reeve_core::problem::Code;
use reeve_core::task::Landed;
use reeve_forge::{NewPull, Pull};
use reeve_repo::Obstacle;
use reeve_store::Unfinished;
use serde::{Deserialize, Serialize};

use super::{BranchUpdate, Intent, Target, has_arrived};
use crate::context::forge::{self, Connection};
use crate::site::lock::TaskGuard;
use crate::work::lookup;
use crate::work::pulls::Submission;
use crate::work::verdict::Delivery;
use crate::{Context, Result};

pub(crate) struct PullRequestBranch;

#[derive(Serialize, Deserialize)]
pub(super) struct Push {
    intent: Intent,
    tip: Option<String>,
}

impl Unfinished for Push {
    const STEP: &str = "pushing";
}

#[async_trait]
impl Target for PullRequestBranch {
    async fn land(&self, guard: &TaskGuard, update: BranchUpdate<'_>) -> Result<Option<Obstacle>> {
        let BranchUpdate {
            repository: remote,
            intent,
            tip,
            mark,
        } = update;
        let Landed { branch, commit } = &intent.landed;
        guard.repository()?.keep(mark, commit).await?;
        let mut tx = guard.write().await?;
        let push = Push {
            intent: intent.clone(),
            tip: tip.map(str::to_owned),
        };
        tx.begin_step(guard.task_id(), &push).await?;
        tx.commit().await?;
        remote.push_branch(branch, tip, commit).await
    }

    async fn unfinished(&self, cx: &Context) -> Result<Vec<String>> {
        Ok(cx.read().await?.tasks_in_step::<Push>().await?)
    }

    async fn halt(&self, guard: &TaskGuard) -> Result<Option<Intent>> {
        let Some(Push { intent, tip }) = guard.read().await?.step(guard.task_id()).await? else {
            return Ok(None);
        };
        let forge = forge::connect(guard).await?;
        let Landed { branch, commit } = &intent.landed;
        let pushed = async {
            let pull = forge.api.pull_from(branch).await?;
            if pull.is_some_and(|pull| pull.state != PullState::Open) {
                return Ok(None);
            }
            guard.repository()?.obtain(commit).await?;
            forge
                .remote
                .push_branch(branch, tip.as_deref(), commit)
                .await
        };
        Ok(unless_refused(pushed.await)?.map(|_| intent))
    }

    async fn delivery(&self, guard: &TaskGuard, intent: &Intent) -> Result<Option<Delivery>> {
        let forge = forge::connect(guard).await?;
        let delivered = async {
            if !has_arrived(&forge.remote, &intent.landed).await? {
                return Ok(None);
            }
            Self::submission(guard, &forge, intent).await.map(Some)
        };
        Ok(unless_refused(delivered.await)?
            .flatten()
            .map(Delivery::Submitted))
    }

    async fn forget(&self, guard: &TaskGuard) -> Result<()> {
        if guard
            .read()
            .await?
            .step::<Push>(guard.task_id())
            .await?
            .is_none()
        {
            return Ok(());
        }
        let mut tx = guard.write().await?;
        tx.end_step::<Push>(guard.task_id()).await?;
        Ok(tx.commit().await?)
    }

    fn is_remote(&self) -> bool {
        true
    }
}

/// After a refusal the intent is given up, and the card waits. Approving it again finds whatever did arrive.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(problem) if problem.code == Code::ForgeRefused => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl PullRequestBranch {
    /// Completes an intent whose commit is on its branch.
    pub async fn submission(
        cx: &Context,
        forge: &Connection,
        intent: &Intent,
    ) -> Result<Submission> {
        let head = intent.landed.commit.clone();
        let mut opened = None;
        let artifact_id = lookup::decision(cx, intent.decision.as_str())
            .await?
            .artifact_id;
        if let (Some((new, stacked_on)), Some(artifact_id)) = (&intent.opens, artifact_id) {
            let Pull {
                url, number, base, ..
            } = find_or_open(forge, new).await?;
            opened = Some(Box::new(PullRequest {
                url,
                number,
                // If it has ended already, the next poll finds that.
                state: PullState::Open,
                repository: forge.name(),
                branch: new.branch.clone(),
                base,
                stacked_on: stacked_on.clone(),
                head: head.clone(),
                ci: None,
                artifact_id,
                rounds: 0,
                feedback: Vec::new(),
            }));
        }
        Ok(Submission {
            opened,
            pushed: Some(head),
        })
    }
}

async fn find_or_open(forge: &Connection, new: &NewPull) -> Result<Pull> {
    if let Some(pull) = forge.api.pull_from(&new.branch).await? {
        return Ok(pull);
    }
    match forge.api.create_pull(new).await {
        // A killed process's request may have got there first.
        Err(problem) if problem.code == Code::ForgeRefused => {
            forge.api.pull_from(&new.branch).await?.ok_or(problem)
        }
        created => created,
    }
}

//! The commit that a run starts from, if its change goes to a pull request.

use std::time::{Duration, Instant};

use reeve_core::forge::FeedbackKind;
use reeve_core::problem::Code;
use reeve_repo::BaseMerges;
use reeve_repo::{Base, Repository};

use super::Origin;
use crate::Result;
use crate::context::forge::{self, Connection};
use crate::context::progress::Progress;
use crate::run::work::Work;
use crate::work::stack;

const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Work<'_> {
    /// A run that nobody watches waits for a forge that is down, for as long as the run may last.
    pub(super) async fn origin_on_forge(&mut self, repository: &Repository) -> Result<Origin> {
        let forge = forge::connect(self.cx).await?;
        let is_unattended = self.task.started || self.receipt.session_id.is_some();
        let cancel = self.supervision.cancel.clone();
        let began = Instant::now();
        loop {
            let found = cancel
                .run_until_cancelled(self.fetch_origin(&forge, repository))
                .await;
            let wait = (began.elapsed() / 4).clamp(FIRST_WAIT, LONGEST_WAIT);
            let may_wait = is_unattended && began.elapsed() + wait < self.dispatch.timeout;
            match found.ok_or_else(reeve_gateway::cancelled)? {
                Err(problem) if problem.code == Code::ForgeUnavailable && may_wait => {
                    self.watcher
                        .tell(Progress::Phase(format!("waiting for {}", forge.host)));
                    cancel.run_until_cancelled(tokio::time::sleep(wait)).await;
                }
                found => return found,
            }
        }
    }

    async fn fetch_origin(
        &mut self,
        forge: &Connection,
        repository: &Repository,
    ) -> Result<Origin> {
        let task = self.task;
        let clean = |commit| Base {
            commit,
            dirty: false,
        };
        let Some(pull) = task.open_pull_request() else {
            let stack = stack::of(self.cx, forge, task).await?;
            for (branch, why) in &stack.left_out {
                self.go_without(branch, why);
            }
            self.warn_of_local_work(repository, &stack.target_tip)
                .await?;
            let commit = self.with_unreviewed(repository, stack.commit).await?;
            return Ok(Origin {
                base: clean(commit),
                tip: stack.target_tip,
                merge: None,
            });
        };
        forge.ensure_is(&pull.repository)?;
        let tip = forge
            .tip_of(&stack::target_branch(forge, task).await?)
            .await?;
        let head = forge.tip_of(&pull.branch).await?;
        if pull.has_feedback(FeedbackKind::Conflict) {
            let base = forge.tip_of(&pull.base).await?;
            if !repository.contains(&head, &base).await? {
                let (commit, merge) = BaseMerges(repository).begin_merge(&head, &base).await?;
                return Ok(Origin {
                    base: clean(commit),
                    tip,
                    merge: Some(merge),
                });
            }
        }
        Ok(Origin {
            base: clean(head),
            tip,
            merge: None,
        })
    }

    async fn warn_of_local_work(&mut self, repository: &Repository, tip: &str) -> Result<()> {
        let mut left_out = Vec::new();
        if let Some(branch) = &self.task.target_branch
            && let Some(local) = repository.resolve(&format!("refs/heads/{branch}")).await?
            && !repository.contains(tip, &local).await?
        {
            left_out.push(format!("your commits on {branch} that are not pushed"));
        }
        if self.task.options.include_dirty {
            left_out.push("uncommitted changes".to_owned());
        }
        let warning = |what| format!("{what} are left out: a pull request starts from the forge");
        self.warn(left_out.iter().map(warning).collect());
        Ok(())
    }
}

//! Lands a change on a pull request's branch. A push only ever adds a commit to what the branch has.

use reeve_core::commit_message::without_trailers;
use reeve_core::forge::{Description, PullRequest, PullState, TEMPLATE_FILES, branch_name, inert};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::Landed;
use reeve_core::text::{head, headline, some_of};
use reeve_forge::NewPull;
use reeve_repo::BaseMerges;

use super::target::{BranchUpdate, Intent, PullRequestBranch, Target};
use super::{ATTEMPTS, Landing, keeps_moving};
use crate::Result;
use crate::context::forge::{self, Connection};
use crate::context::progress::Progress;
use crate::work::pulls::{self, Submission};
use crate::work::stack::{self, Stack};
use crate::work::verdict::Delivery;

const MAX_TEMPLATE_BYTES: usize = 32 << 10;
/// The forges cut a title at about 255 characters.
const TITLE_CHARS: usize = 200;

/// A commit that is ready to be pushed, and where its branch must still be.
struct Prepared {
    intent: Intent,
    tip: Option<String>,
}

impl Landing<'_> {
    /// `None` if the base has the change already, so that there is nothing to open a pull request for.
    pub(super) async fn submit(mut self) -> Result<Option<Delivery>> {
        let forge = forge::connect(self.guard).await?;
        self.watcher
            .tell(Progress::Phase(format!("pushing to {}", forge.host)));
        let card = self.card;
        let open = card.task.open_pull_request();
        for _ in 0..ATTEMPTS {
            let prepared = match open {
                Some(pull) => self.further_commit(&forge, pull).await?,
                None => self.first_commit(&forge).await?,
            };
            let Some(prepared) = prepared else {
                return Ok(open.map(|_| Delivery::Submitted(Submission::default())));
            };
            match self.push(&forge, &prepared).await {
                Ok(Some(submission)) => return Ok(Some(Delivery::Submitted(submission))),
                Ok(None) => PullRequestBranch.forget(self.guard).await?,
                Err(problem) if problem.code == Code::ForgeUnavailable => {
                    return Err(problem.hint("the approval is kept: a server, a worker or `reeve forge sync` finishes it once the forge answers"));
                }
                Err(problem) => {
                    PullRequestBranch.forget(self.guard).await?;
                    return Err(problem);
                }
            }
        }
        Err(keeps_moving())
    }

    /// `None` if the branch has moved meanwhile.
    async fn push(
        &self,
        forge: &Connection,
        Prepared { intent, tip }: &Prepared,
    ) -> Result<Option<Submission>> {
        let update = BranchUpdate {
            repository: &forge.remote,
            intent,
            tip: tip.as_deref(),
            mark: &format!("tasks/{}/push-{}", self.card.task.id, intent.landed.commit),
        };
        if PullRequestBranch.land(self.guard, update).await?.is_some() {
            return Ok(None);
        }
        PullRequestBranch::submission(self.guard, forge, intent)
            .await
            .map(Some)
    }

    async fn first_commit(&mut self, forge: &Connection) -> Result<Option<Prepared>> {
        let task = &self.card.task;
        let branch = branch_name(task, self.receipt);
        let (stack, tip) = tokio::join!(
            stack::of(self.guard, forge, task),
            forge.remote.branch_tip(&branch)
        );
        let (stack, tip) = (stack?, tip?);
        self.forge_tip = Some(stack.target_tip.clone());
        // The branch is there if an earlier approval of this result was pushed, and got no further.
        let commit = match &tip {
            Some(tip) => tip.clone(),
            None => {
                let tree = self.reapply(&stack.commit, &stack.base).await?;
                if tree == self.repository.tree_of(&stack.commit).await? {
                    return Ok(None);
                }
                self.checked_commit(forge, &stack.commit, &tree, &[&stack.commit], &stack.base)
                    .await?
            }
        };
        let opens = Some((
            self.describe(forge, &branch, &stack).await?,
            stack.stacked_on,
        ));
        let intent = Intent {
            opens,
            ..self.intent(Landed { branch, commit })
        };
        Ok(Some(Prepared { intent, tip }))
    }

    async fn further_commit(
        &mut self,
        forge: &Connection,
        pull: &PullRequest,
    ) -> Result<Option<Prepared>> {
        let repository = self.repository;
        forge.ensure_is(&pull.repository)?;
        // A forge takes a push to the branch of a merged pull request, where nobody would see it.
        let now = forge.api.pull(pull.number).await?;
        if now.state != PullState::Open {
            pulls::conclude(self.guard, &now, forge).await?;
            let message = format!("nothing was pushed, since {} is {}", pull.url, now.state);
            return Err(Problem::new(Code::WrongState, message).hint(format!(
                "this change is still in `reeve artifact show {}`",
                self.card
                    .decision
                    .artifact_id
                    .as_ref()
                    .map_or("", |id| id.as_str())
            )));
        }
        let branch = &pull.branch;
        let head = forge.tip_of(branch).await?;
        self.forge_tip = Some(
            forge
                .tip_of(&stack::target_branch(forge, &self.card.task).await?)
                .await?,
        );
        let mut merged = BaseMerges(repository).merged_in(&self.change.base).await?;
        if let Some(base) = &merged
            && repository.contains(&head, base).await?
        {
            merged = None;
        }
        let commit = match &merged {
            Some(base) => {
                let (onto, merge) = BaseMerges(repository)
                    .continue_merge(&self.change.base, &head, base)
                    .await?;
                let tree = self.reapply(&onto, branch).await?;
                let unresolved = BaseMerges(repository)
                    .unresolved(&merge, &tree, [&head, base])
                    .await?;
                if !unresolved.is_empty() {
                    let message = format!(
                        "the merge of {} has left conflict markers in {}",
                        pull.base,
                        some_of(&unresolved)
                    );
                    return Err(self.for_the_agent(message, ""));
                }
                self.checked_commit(forge, &onto, &tree, &[&head, base], branch)
                    .await?
            }
            None => {
                let tree = self.reapply(&head, branch).await?;
                if tree == repository.tree_of(&head).await? {
                    return Ok(None);
                }
                self.checked_commit(forge, &head, &tree, &[&head], branch)
                    .await?
            }
        };
        let intent = self.intent(Landed {
            branch: branch.clone(),
            commit,
        });
        Ok(Some(Prepared {
            intent,
            tip: Some(head),
        }))
    }

    /// Checks `tree`, which is the change on top of `onto`, and commits it.
    async fn checked_commit(
        &self,
        forge: &Connection,
        onto: &str,
        tree: &str,
        parents: &[&str],
        branch: &str,
    ) -> Result<String> {
        self.check_if_changed(onto, tree, branch).await?;
        let tree = self.repository.filtered(onto, tree).await?;
        self.repository
            .commit_on(&tree, parents, &inert(&forge.screened(&self.message())))
            .await
    }

    async fn describe(&self, forge: &Connection, branch: &str, stack: &Stack) -> Result<NewPull> {
        // The template counts as the project's own words, so it never comes from a pull request.
        let mut template = Vec::new();
        if let Some(path) = self
            .repository
            .find_file(&stack.target_tip, TEMPLATE_FILES)
            .await?
        {
            template = self
                .repository
                .file_at(&stack.target_tip, &path, 1 << 20)
                .await?
                .unwrap_or_default();
        }
        let template = head(
            String::from_utf8_lossy(&template).trim_start_matches('\u{feff}'),
            MAX_TEMPLATE_BYTES,
        );
        let message = forge.screened(&self.message());
        let words = without_trailers(&message);
        let description = Description {
            task: &self.card.task,
            run: self.receipt,
            reason: words.split_once("\n\n").map_or("", |(_, body)| body),
            cost: self.card.task.cost_usd,
        };
        Ok(NewPull {
            branch: branch.to_owned(),
            base: stack.base.clone(),
            title: inert(&headline(words, TITLE_CHARS)),
            body: forge.screened(&description.in_template(&template)),
        })
    }
}

//! The commit that a run starts from.

mod on_forge;

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use reeve_core::artifact::{Commits, Concern, ConcernKind};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Task, Unreviewed};
use reeve_core::text::some_of;
use reeve_repo::{Base, Replay, Repository, hiding_among};

use super::work::Work;
use crate::Result;
use crate::context::progress::Progress;
use crate::landing::target;
use crate::site::commits;
use crate::work::{ahead, lookup, stack};

/// The commit that a run works from, and the tip of the target branch that it is built on.
pub(super) struct Origin {
    pub base: Base,
    pub tip: String,
    /// Set if `base` is a merge that the agent has to finish.
    pub merge: Option<Replay>,
}

impl Origin {
    /// The newest commit that is on a branch.
    pub fn committed(&self) -> &str {
        if self.base.dirty {
            &self.tip
        } else {
            &self.base.commit
        }
    }
}

impl Work<'_> {
    /// The commit to work from: the target's tip, or the user's own files if they asked for that.
    pub(super) async fn origin(&mut self, repository: &Repository) -> Result<Origin> {
        self.watcher
            .tell(Progress::Phase("making a private checkout".to_owned()));
        if stack::goes_to_pull_request(self.task, &self.dispatch.settings) {
            return Box::pin(self.origin_on_forge(repository)).await;
        }
        if self.cx.is_shared() {
            let tip = self
                .supervision
                .cancel
                .run_until_cancelled(target::tip_for(self.cx, self.task))
                .await;
            let tip = tip.ok_or_else(reeve_gateway::cancelled)??;
            if self.task.options.include_dirty {
                let left_out =
                    "uncommitted changes are left out: with PostgreSQL, work starts from origin";
                self.warn(vec![left_out.to_owned()]);
            }
            let base = Base {
                commit: self.stack(repository, tip.clone()).await?,
                dirty: false,
            };
            return Ok(Origin {
                base,
                tip,
                merge: None,
            });
        }
        let head = repository.head().await?;
        self.is_on_users_branch = head.branch == self.task.target_branch;
        let is_checked_out = self.is_on_users_branch && head.branch.is_some();
        let tip = match &head.commit {
            Some(tip) if is_checked_out => tip.clone(),
            _ => self.tip_elsewhere(repository).await?,
        };
        let stacked = self.stack(repository, tip.clone()).await?;
        let is_users_commit = head.commit.as_ref() == Some(&tip);
        let left_out = |why: &str| vec![format!("uncommitted changes are left out: {why}")];
        if !self.task.options.include_dirty {
            if is_users_commit {
                let repository = repository.clone();
                let listing = async move { repository.uncommitted().await };
                self.unseen_edits = Some(tokio::spawn(listing));
            }
        } else if !is_users_commit {
            self.warn(left_out("the task's branch is not checked out"));
        } else if stacked != tip {
            self.warn(left_out("the task starts from work that is not merged yet"));
        } else {
            let uncommitted = repository.uncommitted().await?;
            let profile = &hiding_among(repository.root(), uncommitted, &self.dispatch.profile);
            self.note_hidden(profile.hidden_credentials());
            let base = repository.with_uncommitted(&tip, profile).await?;
            return Ok(Origin {
                base,
                tip,
                merge: None,
            });
        }
        let base = Base {
            commit: stacked,
            dirty: false,
        };
        Ok(Origin {
            base,
            tip,
            merge: None,
        })
    }

    /// Warns if the user has edits that the base leaves out. Looking for them takes as long as a
    /// checkout, so [`Self::origin`] only starts that.
    pub(super) async fn warn_of_unseen_edits(&mut self, repository: &Repository) {
        let Some(listing) = self.unseen_edits.take() else {
            return;
        };
        let listed = listing
            .await
            .map_err(|error| Problem::new(Code::Git, error.to_string()));
        let mut unseen = match listed.flatten() {
            Ok(paths) => paths,
            Err(problem) => {
                let warning = format!(
                    "cannot tell whether you have uncommitted changes: {}",
                    problem.message
                );
                return self.warn(vec![warning]);
            }
        };
        let profile = hiding_among(repository.root(), unseen.clone(), &self.dispatch.profile);
        let copies = &self.dispatch.settings.copy;
        let is_copied = |path: &str| copies.iter().any(|copy| Path::new(path).starts_with(copy));
        unseen.retain(|path| {
            profile.can_read(path) && !path.starts_with(".reeve/") && !is_copied(path)
        });
        if !unseen.is_empty() {
            let files = some_of(&unseen);
            self.warn(vec![format!(
                "the agent does not see your uncommitted changes ({files}); `--include-dirty` shows them"
            )]);
        }
    }

    /// The tip of a target that is not checked out.
    async fn tip_elsewhere(&mut self, repository: &Repository) -> Result<String> {
        let tip = target::tip_for(self.cx, self.task).await?;
        if let Some(branch) = &self.task.target_branch
            && repository.branch_tip(branch).await?.is_none()
        {
            self.warn(vec![format!(
                "the branch {branch} is gone, so the agent starts from where it was when the task was made"
            )]);
        }
        Ok(tip)
    }

    /// The nearest prerequisites that have landed a diff: direct ones, or those reached through
    /// prerequisites that landed none.
    async fn nearest_diffs(&self) -> Result<Vec<Task>> {
        let mut tx = self.cx.read().await?;
        let mut queue = VecDeque::from(ahead::prerequisites(&mut tx, self.task).await?);
        let mut seen = HashSet::new();
        let mut diffs = Vec::new();
        let lands_on_branches =
            !self.dispatch.settings.land.moves_target_branch() || self.task.target_branch.is_none();
        while let Some(prerequisite) = queue.pop_front() {
            let is_new = seen.insert(prerequisite.id.clone());
            if !is_new {
                continue;
            }
            if prerequisite.landed.is_some() {
                diffs.push(prerequisite);
            } else if lands_on_branches {
                queue.extend(ahead::prerequisites(&mut tx, &prerequisite).await?);
            }
        }
        Ok(diffs)
    }

    /// `base`, plus the work of prerequisites that landed on branches which are not merged yet, plus
    /// the results that the task builds on before their review.
    async fn stack(&mut self, repository: &Repository, mut base: String) -> Result<String> {
        let prerequisites = self.nearest_diffs().await?;
        let landed = prerequisites
            .iter()
            .filter_map(|prerequisite| Some((prerequisite, prerequisite.landed.as_ref()?)));
        for (prerequisite, landed) in
            landed.filter(|(_, landed)| Some(&landed.branch) != self.task.target_branch.as_ref())
        {
            let Some(result) = repository.branch_tip(&landed.branch).await? else {
                continue;
            };
            let Some(fork) = repository
                .fork_point(&base, &result)
                .await?
                .filter(|fork| *fork != result)
            else {
                continue;
            };
            if fork == base {
                base = result;
                continue;
            }
            let change = Commits {
                base: fork,
                result,
                dirty_base: false,
            };
            if let Some(tree) = self.add(repository, &change, &base, &landed.branch).await? {
                let title = self.cx.secrets().redacted(&prerequisite.title);
                base = repository.commit(&tree, &base, &title).await?;
            }
        }
        self.with_unreviewed(repository, base).await
    }

    /// `base`, plus the results that the task builds on before their review.
    async fn with_unreviewed(
        &mut self,
        repository: &Repository,
        mut base: String,
    ) -> Result<String> {
        for Unreviewed {
            task_id,
            artifact_id,
        } in &self.task.built_on
        {
            let (artifact, _) =
                lookup::artifact_even_if_pruned(self.cx, artifact_id.as_str()).await?;
            let Some(change) = &artifact.commits else {
                continue;
            };
            // It may have landed since this run began.
            let below = lookup::task(self.cx, task_id.as_str()).await?;
            if let Some(landed) = &below.landed
                && repository.contains(&base, &landed.commit).await?
            {
                continue;
            }
            if below.pull_request.is_some() && below.has_delivered() {
                continue;
            }
            commits::obtain(self.cx, task_id, &change.result).await?;
            let name = format!("the result of task {task_id}");
            if let Some(tree) = self.add(repository, change, &base, &name).await? {
                let message = artifact.commit_message.as_ref().unwrap_or(&artifact.title);
                base = repository
                    .private_commit(&tree, Some(&base), message)
                    .await?;
            }
        }
        Ok(base)
    }

    /// The tree of `base` with `change`, which is called `name`. `None` if it adds nothing, or
    /// conflicts.
    async fn add(
        &mut self,
        repository: &Repository,
        change: &Commits,
        base: &str,
        name: &str,
    ) -> Result<Option<String>> {
        let replay = repository.replay(change, base).await?;
        if replay.conflicts.is_empty() {
            return Ok((replay.tree != repository.tree_of(base).await?).then_some(replay.tree));
        }
        let files = some_of(&replay.conflicting_paths());
        self.go_without(name, &format!("conflicts in {files}"));
        Ok(None)
    }

    /// Notes that the base lacks the work called `name`. `why` follows "which".
    fn go_without(&mut self, name: &str, why: &str) {
        let message = format!("the agent starts without {name}, which {why}");
        self.warn(vec![message.clone()]);
        self.concerns.push(Concern {
            kind: ConcernKind::MissingPrerequisite,
            path: name.to_owned(),
            message,
        });
    }
}

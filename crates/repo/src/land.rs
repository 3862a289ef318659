//! Moves a branch to an approved commit, or changes nothing.

mod filters;
mod ref_update;
mod swap;
mod worktree;

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use reeve_core::problem::{Code, Problem};

use self::worktree::{Staging, remove_lock_of};
use crate::git;
use crate::{Repository, Result};

/// The files that git keeps while an operation is half done.
const UNFINISHED: &[(&str, &str)] = &[
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
];

/// Why a branch did not move.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Obstacle {
    /// The user has uncommitted work at these paths.
    Uncommitted(Vec<String>),
    /// The branch points at another commit now, or is no longer checked out in the same worktree.
    Moved,
}

impl Repository {
    /// Creates the commit to land, under the user's name, and signed if they sign their commits.
    pub async fn commit(&self, tree: &str, parent: &str, message: &str) -> Result<String> {
        self.commit_on(tree, &[parent], message).await
    }

    /// Like [`Self::commit`], with several parents.
    pub async fn commit_on(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let mut args = vec!["commit-tree", tree];
        args.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        let mut commit = self.git(&args).input(message);
        let signs = self
            .git(&["config", "--type=bool", "commit.gpgSign"])
            .answer()
            .await?;
        if signs.as_deref() == Some("true") {
            commit = commit.arg("--gpg-sign").in_foreground();
        }
        let committer = self.git(&["var", "GIT_COMMITTER_IDENT"]).answer().await?;
        if committer.is_none() {
            commit = commit.by_reeve();
        }
        commit.line().await
    }

    /// Whether `commit` is in the history of `tip`.
    pub async fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        let output = self
            .git(&["merge-base", "--is-ancestor", commit, tip])
            .output()
            .await?;
        // A commit that never landed may have been pruned.
        if matches!(output.status.code(), Some(0 | 1)) || self.resolve(commit).await?.is_none() {
            return Ok(output.status.success());
        }
        Err(git::failed("merge-base", &output))
    }

    /// The latest commit that is in the history of both.
    pub async fn fork_point(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.git(&["merge-base", one, other]).answer().await
    }

    /// Creates a branch, which must not exist. git keeps the lock file `held` open while it works,
    /// even if reeve dies.
    pub async fn create_branch(&self, branch: &str, commit: &str, held: File) -> Result<()> {
        self.git(&["branch", "--no-track", "--", branch, commit])
            .holding(held)
            .bytes()
            .await
            .map(drop)
    }

    /// Moves `branch` from exactly `tip` to its child `commit`, and updates the files if the branch
    /// is checked out. git keeps the lock file `held` open while it works.
    pub async fn advance(
        &self,
        branch: &str,
        tip: &str,
        commit: &str,
        held: File,
    ) -> Result<Option<Obstacle>> {
        let name = format!("refs/heads/{branch}");
        let worktree = self.worktree_of(&name).await?;
        if self.branch_tip(branch).await?.as_deref() != Some(tip) {
            return Ok(Some(Obstacle::Moved));
        }
        let outcome = match worktree {
            Some(worktree) => {
                let staging = Staging::of(&worktree, branch, commit).await?;
                let outcome = staging.land(tip, &held).await;
                staging.settle().await?;
                outcome
            }
            None => {
                let moving = self.git(&["update-ref", "-m", "reeve: land", &name, commit, tip]);
                moving.holding(held).bytes().await.map(|_| None)
            }
        };
        let Err(problem) = outcome else {
            return outcome;
        };
        match self.branch_tip(branch).await? {
            // git was killed after it had moved the branch.
            Some(now) if now == commit => Ok(None),
            Some(now) if now == tip => Err(Problem { code: Code::RepositoryBusy, ..problem }
                .hint("nothing has landed, and your files are as they were; fix that error, and approve again")),
            _ => Ok(Some(Obstacle::Moved)),
        }
    }

    /// Finishes or undoes a landing of `commit` whose process died. The git processes that it
    /// started must have ended.
    pub async fn settle_landing(&self, branch: &str, commit: &str) -> Result<()> {
        self.ensure_git_works().await?;
        let roots = self.worktree_roots().await?;
        for root in roots.into_iter().filter(|root| root.join(".git").exists()) {
            let worktree = Self::at(root);
            // This fails for a worktree that has moved, where no landing can have begun.
            if let Ok(staging) = Staging::of(&worktree, branch, commit).await {
                staging.settle().await?;
            }
        }
        let branch_lock = self.git_path(&format!("refs/heads/{branch}.lock")).await?;
        remove_lock_of(commit, &branch_lock);
        Ok(())
    }

    /// The working tree that has the branch `name` checked out. Fails if any working tree is in the
    /// middle of rewriting that branch.
    async fn worktree_of(&self, name: &str) -> Result<Option<Self>> {
        let listing = self
            .git(&["worktree", "list", "--porcelain", "-z"])
            .bytes()
            .await?;
        for record in listing.split_str("\0\0") {
            let value = |key: &str| {
                git::fields(record).find_map(|field| field.strip_prefix(key.as_bytes()))
            };
            let checked_out = value("branch ") == Some(name.as_bytes());
            if !checked_out && value("detached").is_none() {
                continue;
            }
            let Some(root) = value("worktree ") else {
                continue;
            };
            // In a submodule, git lists the git folder in place of the working tree.
            let is_this_worktree = checked_out && self.is_on(name).await?;
            let worktree = if is_this_worktree {
                self.clone()
            } else {
                Self::at(root.to_path_lossy().into())
            };
            // If the worktree has moved, its next commit would undo the landing, and its old path
            // may now belong to another worktree.
            if checked_out && !is_this_worktree && !worktree.is_on(name).await? {
                return Err(missing_worktree(
                    "the branch is checked out",
                    &worktree.root,
                ));
            }
            for (file, operation) in UNFINISHED {
                let Ok(path) = worktree.git_path(file).await else {
                    break;
                };
                if path.exists() && (checked_out || is_rebase_of(&path, name)) {
                    let message = format!(
                        "a {operation} is in progress in {}",
                        worktree.root.display()
                    );
                    return Err(Problem::new(Code::RepositoryBusy, message).hint(format!(
                        "finish it or run `git {operation} --abort`, and approve again"
                    )));
                }
            }
            if checked_out {
                return Ok(Some(worktree));
            }
        }
        // git cannot run in a worktree that has moved, so read that worktree's state directly.
        let mut linked = std::fs::read_dir(self.git_path("worktrees").await?)
            .into_iter()
            .flatten()
            .flatten();
        let rebasing = linked.find(|tree| {
            UNFINISHED
                .iter()
                .any(|(file, _)| is_rebase_of(&tree.path().join(file), name))
        });
        let Some(tree) = rebasing else {
            return Ok(None);
        };
        let link = std::fs::read(tree.path().join("gitdir")).unwrap_or_default();
        Err(missing_worktree(
            "a rebase is in progress",
            link.trim_end()
                .to_path_lossy()
                .parent()
                .unwrap_or(&tree.path()),
        ))
    }

    /// The roots of all the repository's working trees. Some may no longer exist.
    pub(crate) async fn worktree_roots(&self) -> Result<BTreeSet<PathBuf>> {
        let listing = self
            .git(&["worktree", "list", "--porcelain", "-z"])
            .bytes()
            .await?;
        let roots = git::fields(&listing).filter_map(|field| field.strip_prefix(b"worktree "));
        // In a submodule, git lists the git folder in place of this working tree, so add it.
        Ok(roots
            .map(|root| root.to_path_lossy().into())
            .chain([self.root.clone()])
            .collect())
    }

    async fn is_on(&self, branch: &str) -> Result<bool> {
        if !self.root.is_dir() {
            return Ok(false);
        }
        let head = self.git(&["symbolic-ref", "HEAD"]).answer().await?;
        Ok(head.as_deref() == Some(branch))
    }
}

fn missing_worktree(what: &str, worktree: &Path) -> Problem {
    let message = format!(
        "{what} in the worktree {}, which git cannot find",
        worktree.display()
    );
    Problem::new(Code::RepositoryBusy, message).hint(
        "if it has moved, run `git worktree repair` in it; if it is gone, unlock it and run `git worktree prune`; \
         then approve again",
    )
}

fn is_rebase_of(state: &Path, branch: &str) -> bool {
    std::fs::read_to_string(state.join("head-name")).is_ok_and(|head| head.trim() == branch)
}

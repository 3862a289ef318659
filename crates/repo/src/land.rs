//! Moves a branch to an approved commit, or changes nothing.

use std::fs::File;
use std::path::Path;

use bstr::ByteSlice;
use reeve_core::problem::{Code, Problem};

use crate::change::nested;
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
    /// Someone committed to it meanwhile.
    Moved,
}

impl Repository {
    /// The commit that lands, under the user's name and signed if they sign.
    pub async fn commit(&self, tree: &str, parent: &str, message: &str) -> Result<String> {
        let mut commit = self.git(&["commit-tree", "-p", parent, tree]).input(message);
        if self.git(&["config", "--type=bool", "commit.gpgSign"]).answer().await?.as_deref() == Some("true") {
            commit = commit.arg("--gpg-sign").in_foreground();
        }
        if self.git(&["var", "GIT_COMMITTER_IDENT"]).answer().await?.is_none() {
            commit = commit.by_reeve();
        }
        commit.line().await
    }

    /// `tree`, with the files that differ from `parent` stored as `git add` would store them. No
    /// filter runs in the agent's checkout, and git-crypt or LFS must not be passed by.
    pub async fn filtered(&self, parent: &str, tree: &str) -> Result<String> {
        let mut entries = self.entries(parent, tree).await?;
        entries.retain(|entry| entry.mode.starts_with("100"));
        let paths = git::terminated(entries.iter().map(|entry| &entry.path));
        let answers = self.git(&["check-attr", "-z", "--stdin", "filter"]).input(paths).bytes().await?;
        let mut filters = answers.split(|byte| *byte == 0).skip(2).step_by(3);
        entries.retain(|_| filters.next().is_some_and(|filter| !matches!(filter, b"unspecified" | b"unset")));
        if entries.is_empty() {
            return Ok(tree.to_owned());
        }
        // A file that was only moved is in its stored form already.
        let stored = self.entries(tree, parent).await?;
        entries.retain(|entry| stored.iter().all(|old| old.object != entry.object));
        for entry in &mut entries {
            let content = self.git(&["cat-file", "blob", &entry.object]).bytes().await?;
            let storing = self.git(&["hash-object", "-w", "--stdin", "--path"]).arg(entry.path.to_os_str_lossy());
            entry.object = storing.input(content).line().await?;
        }
        self.apply(tree, &entries).await
    }

    /// Whether `commit` is in the history of `tip`.
    pub async fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        let output = self.git(&["merge-base", "--is-ancestor", commit, tip]).output().await?;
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

    /// Makes a branch, which must not exist. git keeps `held` open while it works, even if reeve dies.
    pub async fn create_branch(&self, branch: &str, commit: &str, held: File) -> Result<()> {
        self.git(&["branch", "--no-track", "--", branch, commit]).stdin(held).bytes().await.map(drop)
    }

    /// Moves `branch` from `tip` to its child `commit`, with the files if it is checked out. `held` is as above.
    pub async fn advance(&self, branch: &str, tip: &str, commit: &str, held: File) -> Result<Option<Obstacle>> {
        let name = format!("refs/heads/{branch}");
        let moving = match self.worktree_of(&name).await? {
            Some(worktree) => {
                let overlap = worktree.overlap(tip, commit).await?;
                if !overlap.is_empty() {
                    return Ok(Some(Obstacle::Uncommitted(overlap)));
                }
                let careful = ["--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-verify-signatures"];
                worktree.git(&[&["merge", "--quiet", "--no-squash", commit], &careful[..]].concat())
            }
            None => self.git(&["update-ref", "-m", "reeve: land", &name, commit, tip]),
        };
        match moving.stdin(held).bytes().await {
            Ok(_) => Ok(None),
            Err(_) if self.branch_tip(branch).await?.as_deref() != Some(tip) => Ok(Some(Obstacle::Moved)),
            Err(problem) => Err(Problem { code: Code::RepositoryBusy, ..problem }
                .hint("nothing has landed; put right what git says, and approve again")),
        }
    }

    /// The paths that the change would write over work that git has no copy of.
    async fn overlap(&self, tip: &str, commit: &str) -> Result<Vec<String>> {
        let uncommitted = self.uncommitted().await?;
        let added = ["diff-tree", "-r", "-z", "--name-only", "--no-renames", "--diff-filter=A", tip, commit];
        let added: Vec<String> = git::fields(&self.git(&added).bytes().await?).map(git::text).collect();
        let mut paths = self.changed_paths(tip, commit).await?;
        paths.retain(|path| {
            // A new path that is already taken is an ignored file, which `status` does not list.
            let taken = || self.root.join(path).symlink_metadata().is_ok_and(|file| !file.is_dir());
            uncommitted.iter().any(|other| nested(path, other)) || (added.contains(path) && taken())
        });
        Ok(paths)
    }

    /// The working tree that has the branch `name` checked out. It is an error if one is in the
    /// middle of rewriting that branch.
    async fn worktree_of(&self, name: &str) -> Result<Option<Self>> {
        let listing = self.git(&["worktree", "list", "--porcelain", "-z"]).bytes().await?;
        for record in listing.split_str("\0\0") {
            let value = |key: &str| git::fields(record).find_map(|field| field.strip_prefix(key.as_bytes()));
            let checked_out = value("branch ") == Some(name.as_bytes());
            let Some(root) = value("worktree ").filter(|_| checked_out || value("detached").is_some()) else {
                continue;
            };
            // In a submodule, git names the git folder for the working tree.
            let own = checked_out && self.is_on(name).await?;
            let worktree = if own { self.clone() } else { Self::at(root.to_path_lossy().into()) };
            // If it has moved, its next commit would undo the landing, and its old place may be another tree's.
            if checked_out && !own && !worktree.is_on(name).await? {
                return Err(missing("the branch is checked out", &worktree.root));
            }
            for (file, operation) in UNFINISHED {
                let Ok(path) = worktree.git_path(file).await else { break };
                if path.exists() && (checked_out || is_rebase_of(&path, name)) {
                    let message = format!("a {operation} is in progress in {}", worktree.root.display());
                    return Err(Problem::new(Code::RepositoryBusy, message)
                        .hint(format!("finish it or run `git {operation} --abort`, and approve again")));
                }
            }
            if checked_out {
                return Ok(Some(worktree));
            }
        }
        // git cannot be asked in a tree that has moved, but keeps its state here.
        let mut linked = std::fs::read_dir(self.git_path("worktrees").await?).into_iter().flatten().flatten();
        let rebasing =
            linked.find(|tree| UNFINISHED.iter().any(|(file, _)| is_rebase_of(&tree.path().join(file), name)));
        let Some(tree) = rebasing else { return Ok(None) };
        let link = std::fs::read(tree.path().join("gitdir")).unwrap_or_default();
        Err(missing("a rebase is in progress", link.trim_end().to_path_lossy().parent().unwrap_or(&tree.path())))
    }

    async fn is_on(&self, branch: &str) -> Result<bool> {
        Ok(self.root.is_dir() && self.git(&["symbolic-ref", "HEAD"]).answer().await?.as_deref() == Some(branch))
    }
}

fn missing(what: &str, worktree: &Path) -> Problem {
    let message = format!("{what} in the worktree {}, which git cannot find", worktree.display());
    Problem::new(Code::RepositoryBusy, message).hint(
        "if it has moved, run `git worktree repair` in it; if it is gone, unlock it and run `git worktree prune`; \
         then approve again",
    )
}

fn is_rebase_of(state: &Path, branch: &str) -> bool {
    std::fs::read_to_string(state.join("head-name")).is_ok_and(|head| head.trim() == branch)
}

//! A merge of a pull request's base into its branch, which an agent has to finish.
//!
//! The agent starts from a private commit that has the conflict markers. So its change is only the
//! resolution, and whatever people have put on either branch stays outside that change.

use bstr::ByteSlice;
use reeve_core::artifact::Commits;
use reeve_core::conflict::{ConflictKind, is_marker};

use crate::{Replay, Repository, Result};

const UNFINISHED_MERGE: &str = "Merge of the base branch, with its conflicts";

/// The merges of a base that are begun in one repository.
pub struct BaseMerges<'a>(pub &'a Repository);

impl BaseMerges<'_> {
    /// Merges `base` into `head`. Returns the private commit, and its conflicts.
    pub async fn begin_merge(&self, head: &str, base: &str) -> Result<(String, Replay)> {
        let merge = self.0.merge(base, head).await?;
        Ok((self.unfinished_merge(&merge.tree, head, base).await?, merge))
    }

    /// Like [`Self::begin_merge`], but with the markers of the `earlier` such commit wherever they
    /// still fit. A marker names its commit, so a resolution would otherwise conflict with any new `head`.
    pub async fn continue_merge(
        &self,
        earlier: &str,
        head: &str,
        base: &str,
    ) -> Result<(String, Replay)> {
        let mut merge = self.0.merge(base, head).await?;
        if let Some(old_head) = self.0.resolve(&format!("{earlier}^1")).await? {
            let tree = self.0.tree_of(earlier).await?;
            let change = Commits {
                result: self
                    .0
                    .private_commit(&tree, Some(&old_head), UNFINISHED_MERGE)
                    .await?,
                base: old_head,
                dirty_base: false,
            };
            let carried = self.0.replay(&change, head).await?;
            if carried.conflicts.is_empty() {
                merge.tree = carried.tree;
            }
        }
        Ok((self.unfinished_merge(&merge.tree, head, base).await?, merge))
    }

    async fn unfinished_merge(&self, tree: &str, head: &str, base: &str) -> Result<String> {
        let commit = [
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            UNFINISHED_MERGE,
            "-p",
            head,
            "-p",
            base,
            tree,
        ];
        self.0.git(&commit).by_reeve().line().await
    }

    /// The base that `commit` merges, if [`Self::begin_merge`] has made it.
    pub async fn merged_in(&self, commit: &str) -> Result<Option<String>> {
        if self.0.message_of(commit).await?.trim() != UNFINISHED_MERGE {
            return Ok(None);
        }
        self.0.resolve(&format!("{commit}^2")).await
    }

    /// The files that conflict in `merge`, and in which `tree` has a marker that neither of `sides` has.
    pub async fn unresolved(
        &self,
        merge: &Replay,
        tree: &str,
        sides: [&str; 2],
    ) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for conflict in merge
            .conflicts
            .iter()
            .filter(|one| one.kind == ConflictKind::Lines)
        {
            let markers_in = async |tree: &str| -> Result<Vec<Vec<u8>>> {
                let content = self
                    .0
                    .file_at(tree, &conflict.path, u64::MAX)
                    .await?
                    .unwrap_or_default();
                Ok(content
                    .lines()
                    .filter(|line| is_marker(line))
                    .map(<[u8]>::to_vec)
                    .collect())
            };
            let known = [markers_in(sides[0]).await?, markers_in(sides[1]).await?].concat();
            if markers_in(tree)
                .await?
                .iter()
                .any(|marker| !known.contains(marker))
            {
                files.push(conflict.path.clone());
            }
        }
        Ok(files)
    }
}

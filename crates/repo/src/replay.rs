//! Applies a change to another commit, by a three-way merge that touches no file.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use bstr::ByteSlice;
use reeve_core::artifact::Commits;
use reeve_core::conflict::{Conflict, ConflictKind, is_marker};

use crate::checkout::write;
use crate::{Repository, Result, git};

/// A change applied to another commit.
#[derive(Debug, Clone)]
pub struct Replay {
    /// The merged tree, with conflict markers in the files whose lines conflict.
    pub tree: String,
    pub conflicts: Vec<Conflict>,
    /// The change's own blob for each unmergeable path, which `tree` lacks.
    displaced: Vec<(String, String)>,
}

/// The blobs of a path that conflicts.
#[derive(Default)]
struct Versions {
    ancestor: Option<String>,
    branch: Option<String>,
    change: Option<String>,
}

impl Replay {
    pub fn conflicting_paths(&self) -> Vec<&str> {
        self.conflicts
            .iter()
            .map(|conflict| conflict.path.as_str())
            .collect()
    }
}

impl Repository {
    pub async fn replay(&self, change: &Commits, onto: &str) -> Result<Replay> {
        if change.base == onto {
            let tree = self.tree_of(&change.result).await?;
            return Ok(Replay {
                tree,
                conflicts: Vec::new(),
                displaced: Vec::new(),
            });
        }
        // git 2.39 cannot be given a merge base. So merge with a commit that has the tree of `onto`
        // and the change's base as its parent.
        let ours = self
            .private_commit(&self.tree_of(onto).await?, Some(&change.base), "Target")
            .await?;
        self.merge(&ours, &change.result).await
    }

    /// Merges the commit `change` into the commit `branch`, by their common history.
    pub async fn merge(&self, branch: &str, change: &str) -> Result<Replay> {
        let merge = [
            "merge-tree",
            "--write-tree",
            "-z",
            "--no-messages",
            branch,
            change,
        ];
        let output = self.git(&merge).output().await?;
        let mut fields = git::fields(&output.stdout).map(git::text);
        let (Some(status @ (0 | 1)), Some(tree)) = (output.status.code(), fields.next()) else {
            return Err(git::failed("merge-tree", &output));
        };
        let mut replay = Replay {
            tree,
            conflicts: Vec::new(),
            displaced: Vec::new(),
        };
        for (path, versions) in versions_by_path(fields) {
            let kind = match versions {
                Versions {
                    branch: Some(branch),
                    change: Some(change),
                    ..
                } => {
                    if self.has_new_markers(&replay.tree, &path, &branch).await? {
                        ConflictKind::Lines
                    } else {
                        replay.displaced.push((path.clone(), change));
                        ConflictKind::Unmergeable
                    }
                }
                Versions {
                    ancestor: Some(_),
                    change: Some(_),
                    ..
                } => ConflictKind::DeletedOnBranch,
                Versions {
                    ancestor: Some(_),
                    branch: Some(_),
                    ..
                } => ConflictKind::DeletedByAgent,
                _ => ConflictKind::Place,
            };
            replay.conflicts.push(Conflict { path, kind });
        }
        // git lists no path for the conflict in which a folder was split in two, and a new file
        // could belong in either half.
        if status == 1 && replay.conflicts.is_empty() {
            replay.conflicts.push(Conflict {
                path: "a renamed folder".to_owned(),
                kind: ConflictKind::Place,
            });
        }
        Ok(replay)
    }

    /// Whether the merge wrote markers in `path`. Where git cannot merge a file, it keeps the
    /// `branch`'s blob.
    async fn has_new_markers(&self, tree: &str, path: &str, branch: &str) -> Result<bool> {
        let merged = self
            .git(&[
                "rev-parse",
                "--quiet",
                "--verify",
                &format!("{tree}:{path}"),
            ])
            .answer()
            .await?;
        let Some(merged) = merged.filter(|merged| merged != branch) else {
            return Ok(false);
        };
        Ok(self
            .git(&["cat-file", "blob", &merged])
            .bytes()
            .await?
            .lines()
            .any(is_marker))
    }

    /// Writes the change's own version of each unmergeable file under `folder`.
    pub async fn save_displaced(&self, replay: &Replay, folder: &Path) -> Result<()> {
        let stays_inside = |path: &str| {
            Path::new(path)
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
        };
        for (path, blob) in replay
            .displaced
            .iter()
            .filter(|(path, _)| stays_inside(path))
        {
            write(
                &folder.join(path),
                &self.git(&["cat-file", "blob", blob]).bytes().await?,
            )?;
        }
        Ok(())
    }
}

/// Each line is `MODE BLOB STAGE\tPATH`, as in `git ls-files --stage`.
fn versions_by_path(lines: impl Iterator<Item = String>) -> BTreeMap<String, Versions> {
    let mut paths = BTreeMap::<String, Versions>::new();
    for line in lines {
        let Some((metadata, path)) = line.split_once('\t') else {
            continue;
        };
        let versions = paths.entry(path.to_owned()).or_default();
        match metadata.split(' ').collect::<Vec<_>>()[..] {
            [_, blob, "1"] => versions.ancestor = Some(blob.to_owned()),
            [_, blob, "2"] => versions.branch = Some(blob.to_owned()),
            [_, blob, _] => versions.change = Some(blob.to_owned()),
            _ => {}
        }
    }
    paths
}

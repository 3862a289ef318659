//! The latest commits of a branch, and how far back an agent may see them.

use std::collections::{BTreeSet, HashMap, HashSet};

use reeve_core::profile::Profile;

use crate::change::{Entry, RAW_DIFF};
use crate::credentials::Blob;
use crate::{Repository, Result, git};

/// History is cut at a commit with more hidden files than this, since each one must be removed from
/// every commit.
pub const MAX_HIDDEN_WITH_HISTORY: usize = 500;

/// The latest commits, the newest first.
pub struct Recent {
    commits: Vec<Commit>,
    /// Whether a commit with no parents may have some that this clone lacks.
    is_shallow: bool,
}

struct Commit {
    id: String,
    parents: Vec<Parent>,
}

struct Parent {
    id: String,
    /// What the child changes.
    changes: Vec<Entry>,
}

/// A commit that the agent gets.
#[derive(Debug, Clone)]
pub struct Kept {
    pub id: String,
    /// Empty where the history is cut.
    pub parents: Vec<String>,
    pub is_cut: bool,
    /// The paths in this commit that must be hidden from the agent.
    pub hidden: BTreeSet<Vec<u8>>,
    /// Whether the commit changes a hidden file, which its message may then describe.
    pub changes_hidden: bool,
}

impl Repository {
    pub(super) async fn recent(&self, head: &str, depth: usize) -> Result<Recent> {
        let listing = self
            .git(&[
                "rev-list",
                "--parents",
                &format!("--max-count={depth}"),
                head,
                "--",
            ])
            .line()
            .await?;
        let lines: Vec<Vec<&str>> = listing
            .lines()
            .map(|line| line.split(' ').collect())
            .collect();
        let mut pairs = String::new();
        for ids in &lines {
            pairs.extend(
                ids[1..]
                    .iter()
                    .map(|parent| format!("{} {parent}\n", ids[0])),
            );
        }
        let printed = self
            .git(&[RAW_DIFF, &["--stdin", "--always"]].concat())
            .input(pairs)
            .bytes()
            .await?;
        let mut diffs = split_diffs(&printed).into_iter();
        let mut commits = Vec::new();
        for ids in &lines {
            let mut parents = Vec::new();
            for parent in &ids[1..] {
                let changes = diffs
                    .next()
                    .ok_or_else(|| git::failure("diff-tree", b"it left a commit out"))?;
                parents.push(Parent {
                    id: parent.to_string(),
                    changes,
                });
            }
            commits.push(Commit {
                id: ids[0].to_owned(),
                parents,
            });
        }
        Ok(Recent {
            commits,
            is_shallow: self.git_path("shallow").await?.exists(),
        })
    }
}

/// The diffs that `diff-tree --stdin` prints, each after the id of its commit.
fn split_diffs(printed: &[u8]) -> Vec<Vec<Entry>> {
    let mut diffs: Vec<Vec<Entry>> = Vec::new();
    let mut fields = git::fields(printed);
    while let Some(field) = fields.next() {
        if !field.starts_with(b":") {
            diffs.push(Vec::new());
        } else if let (Some(diff), Some(path)) = (diffs.last_mut(), fields.next()) {
            diff.extend(Entry::parse(&git::terminated([field, path])));
        }
    }
    diffs
}

impl Recent {
    /// Only `head`, with no ancestors.
    pub fn only(head: &str) -> Self {
        Self {
            commits: vec![Commit {
                id: head.to_owned(),
                parents: Vec::new(),
            }],
            is_shallow: true,
        }
    }

    /// The versions of files that these commits replace or delete.
    pub fn earlier_blobs(&self) -> impl Iterator<Item = Blob> {
        let parents = self.commits.iter().flat_map(|commit| &commit.parents);
        parents
            .flat_map(|parent| &parent.changes)
            .filter_map(Entry::replaced_blob)
    }

    /// The commits to copy, each after its parents. `hidden_now` are the paths to remove from the
    /// latest commit.
    pub fn keep(
        &self,
        hidden_now: BTreeSet<Vec<u8>>,
        profile: &Profile,
        credentials: &HashSet<Blob>,
    ) -> Vec<Kept> {
        let by_id: HashMap<&str, &Commit> = self
            .commits
            .iter()
            .map(|commit| (commit.id.as_str(), commit))
            .collect();
        let mut walk = Walk {
            by_id,
            profile,
            credentials,
            is_shallow: self.is_shallow,
            kept: Vec::new(),
        };
        if let Some(head) = self.commits.first() {
            walk.visit(head, hidden_now);
        }
        walk.kept
    }
}

struct Walk<'a> {
    by_id: HashMap<&'a str, &'a Commit>,
    profile: &'a Profile,
    credentials: &'a HashSet<Blob>,
    is_shallow: bool,
    kept: Vec<Kept>,
}

impl Walk<'_> {
    fn visit(&mut self, commit: &Commit, hidden: BTreeSet<Vec<u8>>) {
        if self.kept.iter().any(|kept| kept.id == commit.id) {
            return;
        }
        let is_root = commit.parents.is_empty();
        let mut changes_hidden = is_root && !hidden.is_empty();
        let mut is_cut = (is_root && self.is_shallow) || hidden.len() > MAX_HIDDEN_WITH_HISTORY;
        for parent in &commit.parents {
            let is_hidden =
                |change: &&Entry| hidden.contains(&change.path) || self.was_hidden(change);
            let (hidden_changes, visible_changes): (Vec<&Entry>, Vec<&Entry>) =
                parent.changes.iter().partition(is_hidden);
            changes_hidden |= !hidden_changes.is_empty();
            // This commit may have moved a secret from a visible file to a hidden one. Earlier
            // versions of the visible file would still contain it.
            let writes_hidden = hidden_changes
                .iter()
                .any(|change| hidden.contains(&change.path));
            let may_move_secret =
                writes_hidden && visible_changes.iter().any(|change| !change.is_new);
            is_cut |= may_move_secret || !self.by_id.contains_key(parent.id.as_str());
        }
        let parents = if is_cut { &[] } else { &commit.parents[..] };
        for parent in parents {
            let mut hidden_before = hidden.clone();
            for change in &parent.changes {
                if self.was_hidden(change) {
                    hidden_before.insert(change.path.clone());
                } else {
                    hidden_before.remove(&change.path);
                }
            }
            self.visit(self.by_id[parent.id.as_str()], hidden_before);
        }
        let parents = parents.iter().map(|parent| parent.id.clone()).collect();
        self.kept.push(Kept {
            id: commit.id.clone(),
            parents,
            is_cut,
            hidden,
            changes_hidden,
        });
    }

    /// Whether the path was there before `change`, and hidden.
    fn was_hidden(&self, change: &Entry) -> bool {
        let held_credential = change
            .replaced_blob()
            .is_some_and(|blob| self.credentials.contains(&blob));
        held_credential || (!change.is_new && !self.profile.can_read(&git::text(&change.path)))
    }
}

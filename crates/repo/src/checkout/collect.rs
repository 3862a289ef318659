//! Reads an agent's changes out of its checkout, and brings them into the user's repository.
//!
//! git reads the files in a sandbox, and only their contents leave it. The trees and the commit are
//! rebuilt on the host, and the profile is enforced on those.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use reeve_core::artifact::{Commits, Concern, ConcernKind};
use reeve_core::profile::Profile;
use reeve_core::receipt::Denial;
use reeve_core::runs_unasked::runs_unasked;
use reeve_sandbox::Host;
use walkdir::WalkDir;

use super::Checkout;
use super::baseline::Baseline;
use super::inside::Inside;
use super::select::{LeftOut, Selection, select};
use crate::change::{DELETED, Entry, RAW_DIFF, SUBMODULE, ScratchIndex, nested};
use crate::{Repository, Result, git};

/// An agent's work, as the user's repository now holds it.
#[derive(Debug, Clone)]
pub struct Collected {
    pub commits: Commits,
    pub paths: Vec<String>,
    pub patch: Vec<u8>,
    /// The paths that git, an editor or CI may run once they have landed.
    pub run_unasked: Vec<String>,
    /// The edits that the profile forbade. The commits do not include them.
    pub refused: Vec<Denial>,
    /// The files that the agent wrote inside submodules, which no commit can include.
    pub in_submodules: Vec<PathBuf>,
    pub left_out: LeftOut,
    pub concerns: Vec<Concern>,
}

impl Collected {
    /// Whether there is a change or a concern to report.
    pub fn has_work(&self) -> bool {
        !self.paths.is_empty() || !self.concerns.is_empty()
    }
}

/// Collects the change from one checkout, once.
pub struct Collector {
    inside: Inside,
}

impl Collector {
    pub fn of(checkout: &Checkout, host: &Host) -> Self {
        Self {
            inside: Inside::of(checkout, host),
        }
    }

    /// A collector for a run that was killed, perhaps during an earlier collection.
    pub fn after_crash(checkout: &Checkout, host: &Host) -> Self {
        Self {
            inside: Inside::after_crash(checkout, host),
        }
    }

    /// Imports the agent's change. Calls `keep` with the change's commit once it has passed the
    /// profile check.
    pub async fn collect<K: Future<Output = Result<()>>>(
        self,
        repository: &Repository,
        profile: &Profile,
        keep: impl FnOnce(String) -> K,
    ) -> Result<Collected> {
        let mut inside = self.inside;
        let checkout = inside.checkout.clone();
        let baseline = checkout.baseline()?;

        let index = ScratchIndex::of(repository, &baseline.start);
        let (selection, index) = tokio::try_join!(select(&mut inside, &baseline, profile), index)?;
        let Selection {
            entries,
            left_out,
            mut concerns,
        } = selection;
        let Baseline {
            base,
            start,
            fresh,
            prepared,
            ..
        } = baseline;
        let import = async {
            let pack = pack_of(&mut inside, &entries).await?;
            let changed_by_setup = if fresh == prepared {
                Vec::new()
            } else {
                also_changed(&mut inside, &fresh, &prepared, &entries).await?
            };
            inside.end().await?;
            if !pack.is_empty() {
                repository
                    .git(&["unpack-objects", "--strict", "-q"])
                    .input(pack)
                    .bytes()
                    .await?;
            }
            Ok(changed_by_setup)
        };
        let (mut changed_by_setup, ()) = tokio::try_join!(import, index.apply(&entries))?;

        let (mut tree, hooks) = tokio::try_join!(index.tree(), repository.hook_paths())?;
        let mut refused = Vec::new();
        // Removing one path can make another a violation, so repeat until there is none.
        let (entries, result) = loop {
            let (mut entries, result) = tokio::try_join!(
                repository.entries(&base.commit, &tree),
                repository.private_commit(&tree, Some(&base.commit), crate::private::WORK_SO_FAR),
            )?;
            let violations = repository.violations_in(&entries, profile).await?;
            if violations.is_empty() {
                break (entries, result);
            }
            entries.retain(|entry| {
                !violations
                    .iter()
                    .any(|denial| nested(&git::text(&entry.path), &denial.subject))
            });
            tree = repository.apply(&base.commit, &entries).await?;
            refused.extend(violations);
        };
        let (kept, patch) =
            tokio::join!(keep(result.clone()), repository.patch(&base.commit, &tree));
        let patch = kept.and(patch)?;
        let paths: Vec<String> = entries.iter().map(|entry| git::text(&entry.path)).collect();
        changed_by_setup.retain(|path| paths.contains(path));
        let run_unasked = paths
            .iter()
            .filter(|path| runs_unasked(path, &hooks))
            .cloned()
            .collect();
        let in_submodules = checkout.written_in_submodules(repository, &start).await?;
        concerns.extend(changed_by_setup.into_iter().map(|path| Concern {
            kind: ConcernKind::FromSetUp,
            message: format!("the change includes what `setup` or `copy` put in {path}"),
            path,
        }));
        concerns.extend(in_submodules.iter().map(|path| Concern {
            kind: ConcernKind::LeftOut,
            path: path.display().to_string(),
            message: format!(
                "{} is left out, because edits in a submodule cannot land",
                path.display()
            ),
        }));
        concerns.sort();
        concerns.dedup();
        let commits = Commits {
            base: base.commit,
            result,
            dirty_base: base.dirty,
        };
        Ok(Collected {
            commits,
            paths,
            patch,
            run_unasked,
            refused,
            in_submodules,
            left_out,
            concerns,
        })
    }
}

impl Repository {
    /// `tree` as a change to the base of `earlier`, for edits by a person or a hook. The caller
    /// must refuse it if the profile does.
    pub async fn collect_tree(
        &self,
        earlier: &Commits,
        tree: &str,
        profile: &Profile,
    ) -> Result<Collected> {
        let base = &earlier.base;
        let result = self
            .private_commit(tree, Some(base), crate::private::WORK_SO_FAR)
            .await?;
        let paths = self.changed_paths(base, tree).await?;
        let hooks = self.hook_paths().await?;
        Ok(Collected {
            commits: Commits {
                result,
                ..earlier.clone()
            },
            run_unasked: paths
                .iter()
                .filter(|path| runs_unasked(path, &hooks))
                .cloned()
                .collect(),
            paths,
            patch: self.patch(base, tree).await?,
            refused: self.violations(base, tree, profile).await?,
            in_submodules: Vec::new(),
            left_out: LeftOut::default(),
            concerns: Vec::new(),
        })
    }
}

/// A git pack with the new contents of `entries`. Empty if there are none.
async fn pack_of(inside: &mut Inside, entries: &[Entry]) -> Result<Vec<u8>> {
    let blobs = entries
        .iter()
        .filter(|entry| ![DELETED, SUBMODULE].contains(&entry.mode.as_str()));
    let wanted: String = blobs.map(|entry| format!("{}\n", entry.object)).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    inside
        .git(&["pack-objects", "--stdout", "--quiet"], wanted.as_bytes())
        .await
}

/// The paths of `entries` that also differ between two trees.
async fn also_changed(
    inside: &mut Inside,
    from: &str,
    to: &str,
    entries: &[Entry],
) -> Result<Vec<String>> {
    let changed = Entry::parse(&inside.git(&[RAW_DIFF, &[from, to]].concat(), &[]).await?);
    let changed: HashSet<Vec<u8>> = changed.into_iter().map(|entry| entry.path).collect();
    Ok(entries
        .iter()
        .filter(|entry| changed.contains(&entry.path))
        .map(|entry| git::text(&entry.path))
        .collect())
}

impl Checkout {
    /// The plain files in the submodules of `commit` that are newer than the baseline. Symlinks are
    /// not followed.
    async fn written_in_submodules(
        &self,
        repository: &Repository,
        commit: &str,
    ) -> Result<Vec<PathBuf>> {
        let work = self.work();
        if !work.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listing = repository
            .git(&["ls-tree", "-r", "-z", "--full-tree", commit])
            .bytes()
            .await?;
        let links = git::fields(&listing).filter(|line| line.starts_with(SUBMODULE.as_bytes()));
        let roots: Vec<_> = links
            .filter_map(|line| Some(work.join(line.split_once_str("\t")?.1.to_path_lossy())))
            .collect();
        let modified_at = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_on_the_way = |path: &Path| {
            roots
                .iter()
                .any(|root| root.starts_with(path) || path.starts_with(root))
        };
        let walk = WalkDir::new(&work)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git" && is_on_the_way(entry.path()));
        let since = modified_at(&self.baseline_file());
        let files = walk
            .flatten()
            .filter(|entry| entry.file_type().is_file() && modified_at(entry.path()) > since);
        Ok(files
            .filter_map(|file| Some(file.path().strip_prefix(&work).ok()?.to_owned()))
            .collect())
    }
}

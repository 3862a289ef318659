//! Reads an agent's changes out of its checkout, and brings them into the user's repository.
//!
//! The files are read by git in a sandbox. Only file contents cross over: the trees and the commit
//! are built again on the host, and the gate judges those.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use reeve_core::artifact::Commits;
use reeve_core::gate::runs_unasked;
use reeve_core::problem::Problem;
use reeve_core::profile::Profile;
use reeve_core::receipt::Denial;
use reeve_sandbox::Host;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::inside::Inside;
use super::{Checkout, write};
use crate::change::{DELETED, Entry, RAW_DIFF, SUBMODULE, ScratchIndex, nested};
use crate::git::{self, Git};
use crate::{Base, Exported, Repository, Result};

/// Written before an agent starts, so that its work can be collected even after a crash.
#[derive(Debug, Serialize, Deserialize)]
struct Baseline {
    base: Base,
    /// The commit that was checked out: `base`, with the work of earlier runs.
    start: String,
    /// The files as they were checked out, as a tree or a commit.
    fresh: String,
    /// The files as set-up left them. What set-up changed is no part of the agent's change.
    prepared: String,
}

/// What git in the sandbox says that the agent changed.
#[derive(Default)]
struct Changes {
    entries: Vec<Entry>,
    /// The new contents. Empty if there are none.
    pack: Vec<u8>,
    mixed: Vec<String>,
}

/// An agent's work, as the user's repository now holds it.
#[derive(Debug, Clone)]
pub struct Collected {
    pub commits: Commits,
    pub paths: Vec<String>,
    pub patch: Vec<u8>,
    /// The paths that git, an editor or CI may run once they have landed.
    pub run_unasked: Vec<String>,
    /// What the profile forbade. The commits are without it.
    pub refused: Vec<Denial>,
    /// The paths whose change is partly the work of set-up.
    pub mixed: Vec<String>,
    /// The files that it wrote inside submodules, which no commit can carry.
    pub in_submodules: Vec<PathBuf>,
}

impl Checkout {
    /// Notes how the files stand before the agent starts. `exported` is what [`Checkout::create`] gave, and
    /// `was_set_up` says whether any command has run on them since.
    pub async fn mark_baseline(
        &self,
        host: &Host,
        base: Base,
        start: String,
        exported: Exported,
        was_set_up: bool,
    ) -> Result<()> {
        let fresh = exported.head;
        let prepared = if was_set_up {
            let mut inside = Inside::of(self, host);
            inside.stage(&fresh).await?;
            git::text(&inside.git(&["write-tree"], &[]).await?).trim().to_owned()
        } else if exported.is_exact {
            fresh.clone()
        } else {
            // Only reeve has written here so far, so git needs no sandbox.
            let git = |args: &[&str]| {
                Git::new(&self.work(), &[&["--git-dir=../git", "--work-tree=."], args].concat()).unconfigured()
            };
            let changed = git(&["add", "--all", "--verbose"]).bytes().await?;
            if changed.is_empty() { fresh.clone() } else { git(&["write-tree"]).line().await? }
        };
        let baseline = Baseline { base, start, fresh, prepared };
        let (draft, file) = (self.folder.join("baseline.new"), self.folder.join("baseline.json"));
        write(&draft, &serde_json::to_vec(&baseline).map_err(|error| Problem::io("write", &file, error))?)?;
        std::fs::rename(draft, &file).map_err(|error| Problem::io("write", &file, error))
    }

    /// Whether an agent may have left work here.
    pub fn has_baseline(&self) -> bool {
        self.folder.join("baseline.json").exists() && self.work().exists()
    }

    pub async fn collect(&self, mut inside: Inside, repository: &Repository, profile: &Profile) -> Result<Collected> {
        let file = self.folder.join("baseline.json");
        let read = || -> std::io::Result<Baseline> { Ok(serde_json::from_slice(&std::fs::read(&file)?)?) };
        let Baseline { base, start, fresh, prepared } = read().map_err(|error| Problem::io("read", &file, error))?;

        inside.stage(&prepared).await?;
        let read = self.read_changes(inside, &fresh, &prepared);
        let (Changes { entries, pack, mut mixed }, index) =
            tokio::try_join!(read, ScratchIndex::of(repository, &start))?;
        let unpack = async {
            if !pack.is_empty() {
                repository.git(&["unpack-objects", "--strict", "-q"]).input(pack).bytes().await?;
            }
            Ok(())
        };
        tokio::try_join!(unpack, index.apply(&entries))?;

        let ((mut tree, hooks), mut refused) = (tokio::try_join!(index.tree(), repository.hooks_folder())?, Vec::new());
        // Leaving one path out can put another in the wrong, so this goes on until none is.
        let (entries, patch, result) = loop {
            let (mut entries, patch, result) = tokio::try_join!(
                repository.entries(&base.commit, &tree),
                repository.patch(&base.commit, &tree),
                repository.private_commit(&tree, Some(&base.commit), "Work on this task so far"),
            )?;
            let violations = repository.violations_in(&entries, profile).await?;
            if violations.is_empty() {
                break (entries, patch, result);
            }
            entries.retain(|entry| !violations.iter().any(|denial| nested(&git::text(&entry.path), &denial.subject)));
            tree = repository.apply(&base.commit, &entries).await?;
            refused.extend(violations);
        };
        let paths: Vec<String> = entries.iter().map(|entry| git::text(&entry.path)).collect();
        mixed.retain(|path| paths.contains(path));
        let run_unasked = paths.iter().filter(|path| runs_unasked(path, hooks.as_deref())).cloned().collect();
        let in_submodules = self.written_in_submodules(repository, &start, &file).await?;
        let commits = Commits { base: base.commit, result, dirty_base: base.dirty };
        Ok(Collected { commits, paths, patch, run_unasked, refused, mixed, in_submodules })
    }

    async fn read_changes(&self, mut inside: Inside, fresh: &str, prepared: &str) -> Result<Changes> {
        let staged = [&["diff-index", "--cached"], &RAW_DIFF[1..], &[prepared, "--"]].concat();
        let mut changes = Changes { entries: Entry::parse(&inside.git(&staged, &[]).await?), ..Changes::default() };
        let blobs = changes.entries.iter().filter(|entry| ![DELETED, SUBMODULE].contains(&entry.mode.as_str()));
        let wanted: String = blobs.map(|entry| format!("{}\n", entry.object)).collect();
        if !wanted.is_empty() {
            changes.pack = inside.git(&["pack-objects", "--stdout", "--quiet"], wanted.as_bytes()).await?;
        }
        if fresh != prepared {
            let set_up = Entry::parse(&inside.git(&[RAW_DIFF, &[fresh, prepared]].concat(), &[]).await?);
            let set_up: HashSet<Vec<u8>> = set_up.into_iter().map(|entry| entry.path).collect();
            let mixed = changes.entries.iter().filter(|entry| set_up.contains(&entry.path));
            changes.mixed = mixed.map(|entry| git::text(&entry.path)).collect();
        }
        Ok(changes)
    }

    /// The plain files in the submodules of `commit` that are newer than `mark`. No symlink leads to them.
    async fn written_in_submodules(&self, repository: &Repository, commit: &str, mark: &Path) -> Result<Vec<PathBuf>> {
        let work = self.work();
        if !work.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listing = repository.git(&["ls-tree", "-r", "-z", "--full-tree", commit]).bytes().await?;
        let links = git::fields(&listing).filter(|line| line.starts_with(SUBMODULE.as_bytes()));
        let roots: Vec<_> =
            links.filter_map(|line| Some(work.join(line.split_once_str("\t")?.1.to_path_lossy()))).collect();
        let written = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_on_the_way = |path: &Path| roots.iter().any(|root| root.starts_with(path) || path.starts_with(root));
        let walk =
            WalkDir::new(&work).into_iter().filter_entry(|it| it.file_name() != ".git" && is_on_the_way(it.path()));
        let since = written(mark);
        let files = walk.flatten().filter(|it| it.file_type().is_file() && written(it.path()) > since);
        Ok(files.filter_map(|file| Some(file.path().strip_prefix(&work).ok()?.to_owned())).collect())
    }
}

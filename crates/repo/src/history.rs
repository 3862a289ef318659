//! Copies recent history into a repository that an agent may read.
//!
//! Borrowing the user's objects would be faster, but would show every branch, every stash and
//! every secret that was ever committed. So a commit's history is copied once, and its checkouts
//! share the copy.

mod pack;
mod recent;
mod rewrite;
mod select;
mod tags;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;
use reeve_core::profile::{HiddenFile, Profile};
use serde::{Deserialize, Serialize};

use self::recent::Kept;
use self::select::Selected;
use self::tags::Tag;
use crate::checkout::write;
use crate::git::{self, Git};
use crate::{Cached, FolderCache, Repository, Result};

/// The file beside the objects that lists the commit's visible files: an id, a space and a path.
const FILES: &str = "reeve-files";

/// A history may take over the packs of an earlier one, until it has this many.
const MAX_PACKS: usize = 20;

/// What a profile shows of one commit and those before it.
#[derive(Debug)]
pub struct History(Cached<About>);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct About {
    /// The commit in the user's repository.
    pub commit: String,
    /// The id here of each commit that was copied. It is the same unless files were removed.
    pub ids: BTreeMap<String, String>,
    /// The commits whose parents were left out, one per line.
    pub shallow: String,
    /// The lines of `packed-refs` for its tags.
    pub tags: String,
    pub hidden_paths: BTreeSet<Vec<u8>>,
    pub hidden: Vec<HiddenFile>,
    /// The path and the commit of each.
    pub submodules: Vec<(String, String)>,
    /// A digest of the `.gitattributes` files, if there are any.
    pub attributes: Option<String>,
    pub uses_lfs: bool,
    pub file_count: usize,
    pub warnings: Vec<String>,
    pub reading_rules: Vec<Vec<String>>,
}

/// Makes an empty repository that can hold `commit`.
pub(crate) async fn init(folder: &Path, commit: &str, options: &[&str]) -> Result<()> {
    let format = if commit.len() == 64 { "sha256" } else { "sha1" };
    let init = ["init", "--quiet", "--template=", "--object-format", format];
    Git::new(Path::new("/"), &[&init, options].concat())
        .arg(folder)
        .unconfigured()
        .bytes()
        .await
        .map(drop)
}

impl History {
    pub(crate) fn about(&self) -> &About {
        &self.0.about
    }

    /// The commit in the user's repository.
    pub fn commit(&self) -> &str {
        &self.about().commit
    }

    /// The commit's id in this copy.
    pub(crate) fn head(&self) -> &str {
        &self.about().ids[self.commit()]
    }

    /// The commit's files that are left out as credentials or by a deny.
    pub fn hidden(&self) -> &[HiddenFile] {
        &self.about().hidden
    }

    /// Whether the profile hides any of the commit's files below `folder`.
    pub fn hides_any_in(&self, folder: &str) -> bool {
        let mut paths = self.about().hidden_paths.iter();
        paths.any(|path| Path::new(&git::text(path)).starts_with(folder))
    }

    /// The path and the blob of each plain file that the profile shows.
    pub fn files(&self) -> Result<Vec<(String, String)>> {
        let file = self.0.folder.join(FILES);
        let listing = fs::read(&file).map_err(|error| Problem::io("read", &file, error))?;
        let listing = git::text(&listing);
        let entries = listing.split('\0').filter_map(|line| line.split_once(' '));
        Ok(entries
            .map(|(blob, path)| (path.to_owned(), blob.to_owned()))
            .collect())
    }

    /// Gives the objects to the new repository `bare`.
    pub(crate) fn link_into(&self, bare: &Path) -> Result<()> {
        pack::link(&self.0.folder, bare)?;
        self.mark_cuts(bare)
    }

    pub(crate) fn mark_cuts(&self, git_folder: &Path) -> Result<()> {
        self.about().mark_cuts(git_folder)
    }

    /// The subjects of its latest commits, without merges.
    pub async fn recent_subjects(&self, count: usize) -> Result<Vec<String>> {
        let limit = format!("--max-count={count}");
        let options = [
            "rev-list",
            "--no-merges",
            "--no-commit-header",
            "--format=%s",
            &limit,
            self.head(),
            "--",
        ];
        let subjects = Git::new(&self.0.folder, &options)
            .unconfigured()
            .line()
            .await?;
        Ok(subjects.lines().map(str::to_owned).collect())
    }
}

impl About {
    fn mark_cuts(&self, git_folder: &Path) -> Result<()> {
        match self.shallow.as_bytes() {
            [] => Ok(()),
            cuts => write(&git_folder.join("shallow"), cuts),
        }
    }
}

impl Repository {
    /// What `profile` shows of `commit` and its history.
    pub async fn history(
        &self,
        commit: &str,
        profile: &Profile,
        cache: &FolderCache,
    ) -> Result<History> {
        let tags = self.tags().await?;
        self.history_with(&tags, commit, profile, cache).await
    }

    pub(crate) async fn history_with(
        &self,
        tags: &[Tag],
        commit: &str,
        profile: &Profile,
        cache: &FolderCache,
    ) -> Result<History> {
        let key = (commit, profile.reading_rules(), tags);
        let make = |folder| self.copy_history(commit, profile, tags, cache, folder);
        cache.take(&key, || Ok(()), make).await.map(History)
    }

    async fn copy_history(
        &self,
        commit: &str,
        profile: &Profile,
        tags: &[Tag],
        cache: &FolderCache,
        bare: PathBuf,
    ) -> Result<About> {
        let (selected, ()) = tokio::try_join!(
            self.select(commit, profile, !tags.is_empty()),
            init(&bare, commit, &["--bare"])
        )?;
        let Selected {
            mut about,
            commits,
            files,
        } = selected;
        write(&bare.join(FILES), &files)?;

        // What an earlier history holds may be shown if that commit is among this one's. Otherwise
        // it may be another branch's, or hold a secret that has since moved to a hidden file.
        let is_ancestor = |earlier: &Cached<About>| {
            earlier.about.reading_rules == about.reading_rules
                && commits.iter().any(|kept| kept.id == earlier.about.commit)
        };
        if let Some(earlier) = cache.all().find(is_ancestor)
            && pack::names(&earlier.folder).len() < MAX_PACKS
        {
            pack::link(&earlier.folder, &bare)?;
        }

        let tags: Vec<&Tag> = tags
            .iter()
            .filter(|tag| commits.iter().any(|kept| kept.id == tag.commit))
            .collect();
        let mut wanted = String::new();
        if commits.iter().all(|commit| commit.hidden.is_empty()) {
            let same_id = |kept: &Kept| (kept.id.clone(), kept.id.clone());
            about.ids = commits.iter().map(same_id).collect();
            for cut in commits.iter().filter(|kept| kept.is_cut) {
                about.shallow += &format!("{}\n", cut.id);
                wanted += &format!("--shallow {}\n", cut.id);
            }
            for tag in tags {
                about.tags += &format!("{} {}\n", tag.object, tag.name);
                wanted += &format!("{}\n", tag.object);
            }
        } else {
            about.ids = self.rewrite(&commits, None, &tags, &bare).await?;
            about.tags = tags::packed_refs(&bare).await?;
        }
        wanted += &format!("{}\n", about.ids[commit]);
        self.pack(&wanted, &bare).await?;
        about.mark_cuts(&bare)?;
        Ok(about)
    }

    /// Copies the commits from `history` up to `commit` into `bare`, which has that history. Returns
    /// the id there of `commit`.
    ///
    /// These are reeve's own commits of an agent's work or of the user's uncommitted edits. Both
    /// have been checked for credentials, and a key that an agent wrote is not hidden from it.
    pub(crate) async fn extend(
        &self,
        history: &History,
        commit: &str,
        changed_paths: &[Vec<u8>],
        profile: &Profile,
        bare: &Path,
    ) -> Result<String> {
        let base = history.head();
        if commit == history.commit() {
            return Ok(base.to_owned());
        }
        let mut hidden = history.about().hidden_paths.clone();
        let is_hidden = |path: &&Vec<u8>| !profile.can_read(&git::text(path));
        hidden.extend(changed_paths.iter().filter(is_hidden).cloned());
        let head = if hidden.is_empty() && base == history.commit() {
            commit.to_owned()
        } else {
            let kept = Kept {
                id: commit.to_owned(),
                parents: Vec::new(),
                is_cut: false,
                hidden,
                changes_hidden: false,
            };
            let mut ids = self.rewrite(&[kept], Some(base), &[], bare).await?;
            ids.remove(commit).unwrap_or_default()
        };
        self.pack(&format!("{head}\n^{base}\n"), bare).await?;
        Ok(head)
    }
}

//! Changes between trees of the user's repository: listing, gating and building them.

use std::path::{Path, PathBuf};

use reeve_core::artifact::Commits;
use reeve_core::changes::{self, Becomes, Change};
use reeve_core::problem::Problem;
use reeve_core::profile::Profile;
use reeve_core::receipt::Denial;
use tempfile::TempDir;

use crate::credentials::Blob;
use crate::git::{self, Git};
use crate::{Repository, Result};

pub(crate) const SUBMODULE: &str = "160000";
pub(crate) const DELETED: &str = "000000";
const SYMLINK: &str = "120000";

/// The arguments that make `diff-tree` print what [`Entry::parse`] reads.
pub(crate) const RAW_DIFF: &[&str] = &[
    "diff-tree",
    "-r",
    "-z",
    "--no-renames",
    "--ignore-submodules=none",
];

/// What one path becomes.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub mode: String,
    pub object: String,
    pub path: Vec<u8>,
    /// Whether the change adds the path.
    pub is_new: bool,
    pub old_mode: String,
    pub old_object: String,
}

impl Entry {
    pub fn parse(raw_diff: &[u8]) -> Vec<Self> {
        let fields: Vec<&[u8]> = git::fields(raw_diff).collect();
        let entry = |pair: &[&[u8]]| match git::text(pair[0]).split(' ').collect::<Vec<_>>()[..] {
            [old_mode, mode, old_object, object, status] => Some(Self {
                mode: mode.into(),
                object: object.into(),
                path: pair[1].into(),
                is_new: status == "A",
                old_mode: old_mode.trim_start_matches(':').into(),
                old_object: old_object.into(),
            }),
            _ => None,
        };
        fields.chunks_exact(2).filter_map(entry).collect()
    }

    /// The entry as an input line for `update-index --index-info`.
    pub fn index_line(&self) -> Vec<u8> {
        [
            format!("{} {}\t", self.mode, self.object).as_bytes(),
            &self.path,
        ]
        .concat()
    }

    /// The blob that the change replaces or deletes, if the path was a plain file.
    pub fn replaced_blob(&self) -> Option<Blob> {
        is_plain_file(&self.old_mode).then(|| Blob {
            path: self.path.clone(),
            object: self.old_object.clone(),
        })
    }
}

pub(crate) fn is_attributes(path: &[u8]) -> bool {
    path.rsplit(|byte| *byte == b'/').next() == Some(b".gitattributes")
}

pub(crate) fn is_plain_file(mode: &str) -> bool {
    mode.starts_with("100")
}

/// Whether one path is the other, or lies inside it.
pub(crate) fn nested(a: &str, b: &str) -> bool {
    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
}

/// A temporary index for building a tree.
pub(crate) struct ScratchIndex {
    repository: Repository,
    file: PathBuf,
    _folder: TempDir,
}

impl ScratchIndex {
    pub async fn of(repository: &Repository, tree: &str) -> Result<Self> {
        let folder = tempfile::tempdir()
            .map_err(|error| Problem::io("write in", &std::env::temp_dir(), error))?;
        let file = folder.path().join("index");
        let index = Self {
            repository: repository.clone(),
            file,
            _folder: folder,
        };
        index
            .git(&["read-tree", "--no-sparse-checkout", tree])
            .ended_on_drop()
            .bytes()
            .await?;
        Ok(index)
    }

    /// A path for a file that is removed with the index.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.file.with_file_name(name)
    }

    pub fn git(&self, args: &[&str]) -> Git {
        self.repository.git_on(&self.file, args)
    }

    pub async fn update(&self, args: &[&str], lines: Vec<Vec<u8>>) -> Result<()> {
        let update = self.git(&[&["update-index", "-z"], args].concat());
        update.input(git::terminated(lines)).bytes().await.map(drop)
    }

    /// Adds `entries` to the index. Their objects need not exist yet.
    pub async fn apply(&self, entries: &[Entry]) -> Result<()> {
        self.update(
            &["--index-info"],
            entries.iter().map(Entry::index_line).collect(),
        )
        .await
    }

    pub async fn tree(&self) -> Result<String> {
        self.git(&["write-tree"]).line().await
    }
}

impl Repository {
    /// A git command that uses the scratch `index`.
    pub(crate) fn git_on(&self, index: &Path, args: &[&str]) -> Git {
        // A split index keeps a shared part in the user's git folder, and writing a new one may
        // remove the part that their own index needs.
        // A checksum of a large index takes as long as writing it.
        let settings = ["-c", "core.splitIndex=false", "-c", "index.skipHash=true"];
        self.git(&[&settings, args].concat()).index(index)
    }

    pub(crate) async fn entries(&self, from: &str, to: &str) -> Result<Vec<Entry>> {
        Ok(Entry::parse(
            &self.git(&[RAW_DIFF, &[from, to]].concat()).bytes().await?,
        ))
    }

    pub async fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<String>> {
        Ok(self
            .entries(from, to)
            .await?
            .iter()
            .map(|entry| git::text(&entry.path))
            .collect())
    }

    /// The change as a patch that `git apply` takes.
    pub async fn patch(&self, from: &str, to: &str) -> Result<Vec<u8>> {
        let args = [
            "diff-tree",
            "--patch",
            "--binary",
            "--find-renames",
            "--no-ext-diff",
            "--no-textconv",
            from,
            to,
        ];
        self.git(&args).bytes().await
    }

    /// The file `path` of `commit`. `None` if there is none, or if it is longer than `max_bytes`.
    pub async fn file_at(
        &self,
        commit: &str,
        path: &str,
        max_bytes: u64,
    ) -> Result<Option<Vec<u8>>> {
        let file = format!("{commit}:{path}");
        let size = self.git(&["cat-file", "-s", &file]).line().await;
        if size
            .ok()
            .and_then(|size| size.parse::<u64>().ok())
            .is_none_or(|size| size > max_bytes)
        {
            return Ok(None);
        }
        self.git(&["cat-file", "blob", &file])
            .bytes()
            .await
            .map(Some)
    }

    /// The change as a diff that shows the raw bytes of binary files, which a patch would encode.
    pub async fn raw_text(&self, change: &Commits) -> Result<Vec<u8>> {
        let args = [
            "diff-tree",
            "--patch",
            "--text",
            "--find-renames",
            "--no-ext-diff",
            "--no-textconv",
        ];
        self.git(&args)
            .arg(&change.base)
            .arg(&change.result)
            .bytes()
            .await
    }

    /// The tree `start` with `entries` applied.
    pub(crate) async fn apply(&self, start: &str, entries: &[Entry]) -> Result<String> {
        let index = ScratchIndex::of(self, start).await?;
        index.apply(entries).await?;
        index.tree().await
    }

    /// The tree of `commit`, with those paths as `other` has them that `is_wanted` accepts.
    pub async fn with_files_of(
        &self,
        commit: &str,
        other: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<String> {
        let mut entries = self.entries(commit, other).await?;
        entries.retain(|entry| is_wanted(&git::text(&entry.path)));
        self.apply(commit, &entries).await
    }

    /// What `profile` forbids among the differences between two trees.
    pub async fn violations(&self, from: &str, to: &str, profile: &Profile) -> Result<Vec<Denial>> {
        self.violations_in(&self.entries(from, to).await?, profile)
            .await
    }

    pub(crate) async fn violations_in(
        &self,
        entries: &[Entry],
        profile: &Profile,
    ) -> Result<Vec<Denial>> {
        let mut changes = Vec::new();
        for entry in entries {
            let becomes = match entry.mode.as_str() {
                DELETED => Becomes::Deleted,
                SUBMODULE => Becomes::Submodule,
                SYMLINK => Becomes::Symlink {
                    target: git::text(
                        &self
                            .git(&["cat-file", "blob", &entry.object])
                            .bytes()
                            .await?,
                    ),
                },
                _ => Becomes::File,
            };
            changes.push(Change {
                path: git::text(&entry.path),
                becomes,
            });
        }
        let profile = self.hiding_changed_credentials(entries, profile).await?;
        let refusals = changes::refusals(&profile, &changes);
        Ok(refusals.into_iter().flatten().collect())
    }
}

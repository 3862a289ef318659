//! Adds to a checkout what git does not write: the user's submodules, LFS files, and the paths
//! that the `copy` setting names. Nothing is fetched.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use reeve_core::credentials::Credential;
use reeve_core::problem::Problem;
use reeve_core::profile::Profile;
use reeve_core::text::some_of;
use walkdir::WalkDir;

use super::{Checkout, Exported};
use crate::git::{self, Git};
use crate::{Repository, Result, credential_in};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/";

/// Copies files from the user's folder into a checkout, as far as the profile shows them.
pub(super) struct Copier<'a> {
    pub repository: &'a Repository,
    pub checkout: &'a Checkout,
    pub profile: &'a Profile,
    pub exported: &'a mut Exported,
}

impl Copier<'_> {
    /// Copies one entry of the `copy` setting.
    pub fn named(&mut self, path: &str) -> Result<()> {
        let left_out = self
            .copy(path, true)
            .map_err(|error| Problem::io("copy", path.as_ref(), error))?;
        let warning = left_out.map(|why| format!("`copy` of {path}: {why}"));
        self.exported.warnings.extend(warning);
        Ok(())
    }

    /// Copies a file that an install has generated. It keeps its time, so that make does not take
    /// it for newer than an edited source.
    pub fn generated(&mut self, path: &str) -> Result<()> {
        let count = self.exported.copied.len();
        self.found(path)?;
        let copy = self.checkout.work().join(path);
        if self.exported.copied.len() == count || !copy.is_file() || copy.is_symlink() {
            return Ok(());
        }
        let original = self.repository.root().join(path).metadata();
        original
            .and_then(|original| fs::File::open(&copy)?.set_modified(original.modified()?))
            .map_err(|error| Problem::io("write", &copy, error))
    }

    /// Copies a file that the user did not name. If the profile hides it, it is left out.
    fn found(&mut self, path: &str) -> Result<()> {
        self.copy(path, false)
            .map(drop)
            .map_err(|error| Problem::io("copy", path.as_ref(), error))
    }

    /// Copies each submodule that the user has checked out, unchanged, at its commit.
    pub async fn submodules(&mut self, submodules: &[(String, String)]) -> Result<()> {
        let mut empty = Vec::new();
        for (path, commit) in submodules {
            let place = fs::read_dir(self.checkout.work().join(path));
            if place.is_ok_and(|mut entries| entries.next().is_some()) {
                continue;
            }
            match self.files_of_submodule(path, commit).await? {
                Some(files) => {
                    for file in git::fields(&files) {
                        self.found(&format!("{path}/{}", git::text(file)))?;
                    }
                }
                None => empty.push(path),
            }
        }
        if !empty.is_empty() {
            self.exported.warnings.push(format!(
                "submodules are empty in the agent's checkout: {}; run `git submodule update --init \
                 --recursive`, or name them under `copy` in .reeve/config.toml to use them as they are",
                some_of(&empty)
            ));
        }
        Ok(())
    }

    async fn files_of_submodule(&self, path: &str, commit: &str) -> Result<Option<Vec<u8>>> {
        let folder = self.repository.root().join(path);
        if !folder.join(".git").exists() {
            return Ok(None);
        }
        let git = |args: &[&str]| Git::new(&folder, args).output();
        let (head, edits, files) = tokio::try_join!(
            git(&["rev-parse", "HEAD"]),
            git(&["status", "--porcelain", "--untracked-files=no"]),
            git(&["ls-files", "-z", "--recurse-submodules"])
        )?;
        let is_as_committed = head.stdout.trim_ascii() == commit.as_bytes()
            && edits.status.success()
            && edits.stdout.is_empty();
        Ok((is_as_committed && files.status.success()).then_some(files.stdout))
    }

    /// Replaces each LFS pointer with its content, if the user has fetched that.
    pub async fn lfs_files(&mut self) -> Result<()> {
        let listing = self
            .checkout
            .host_git(&["ls-files", "-z", ":(attr:filter=lfs)"]);
        let listing = listing.with_pathspec_magic().bytes().await?;
        let store = self.repository.git_path("objects").await?;
        let store = store.with_file_name("lfs/objects");
        let mut missing = Vec::new();
        for path in git::fields(&listing).map(git::text) {
            let file = self.checkout.work().join(&path);
            let Some(id) = lfs_object(&file) else {
                continue;
            };
            let content = store.join(&id[..2]).join(&id[2..4]).join(&id);
            let Ok(mut content) = fs::File::open(content) else {
                missing.push(path);
                continue;
            };
            fs::File::create(&file)
                .and_then(|mut file| io::copy(&mut content, &mut file))
                .map_err(|error| Problem::io("write", &file, error))?;
            // Until now only the pointer has been checked for credentials.
            if let Some(credential) = credential_in(&self.checkout.work(), &path, self.profile) {
                fs::remove_file(&file).map_err(|error| Problem::io("remove", &file, error))?;
                self.note_hidden(&path, credential);
            }
            self.exported.copied.push(path);
        }
        if !missing.is_empty() {
            self.exported.warnings.push(format!(
                "Git LFS files are pointers in the agent's checkout: {}; run `git lfs fetch`",
                some_of(&missing)
            ));
        }
        Ok(())
    }

    fn note_hidden(&mut self, path: &str, credential: Credential) {
        let profile = self.profile.clone().hiding([(path.to_owned(), credential)]);
        self.exported.hidden.retain(|file| file.path != path);
        self.exported.hidden.extend(profile.hidden_file(path));
    }

    /// Copies a file or a folder. Returns what was left out, and why.
    fn copy(&mut self, path: &str, is_named: bool) -> io::Result<Option<String>> {
        let root = self.repository.root();
        let work = self.checkout.work();
        let relative: PathBuf = Path::new(path)
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect();
        if !is_plain_way(root, &relative) || !is_plain_way(&work, &relative) {
            let why = "it leaves the workspace, or passes a symlink";
            return Ok(Some(why.to_owned()));
        }
        if root.join(&relative).symlink_metadata().is_err() {
            return Ok(Some("the workspace has no such path".to_owned()));
        }
        let mut hidden = Vec::new();
        let walk = WalkDir::new(root.join(&relative))
            .follow_root_links(false)
            .into_iter();
        let destination = |source: &Path| work.join(source.strip_prefix(root).unwrap_or(source));
        for entry in walk.filter_entry(|entry| {
            entry.file_name() != ".git" && !destination(entry.path()).is_symlink()
        }) {
            let entry = entry?;
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path());
            let name = name.to_string_lossy();
            let to = destination(entry.path());
            let kind = entry.file_type();
            if kind.is_dir() {
                continue;
            }
            // A file that is already checked out is replaced only if it is an LFS pointer.
            if to.exists() && !(kind.is_file() && lfs_object(&to).is_some()) {
                continue;
            }
            if !self.profile.can_read(&name) {
                hidden.push(name.into_owned());
                continue;
            }
            let credential = if kind.is_file() {
                credential_in(root, &name, self.profile)
            } else {
                None
            };
            // If `copy` names a file such as `secrets.json` directly, the project needs it.
            let is_asked_for =
                is_named && entry.depth() == 0 && credential == Some(Credential::Secrets);
            if !is_asked_for && let Some(credential) = credential {
                self.note_hidden(&name, credential);
                continue;
            }
            if let Some(parent) = to.parent() {
                fs::create_dir_all(parent)?;
            }
            if kind.is_symlink() {
                reeve_sandbox::os::symlink(entry.path().read_link()?, to)?;
            } else if kind.is_file() {
                fs::copy(entry.path(), to)?;
            }
            self.exported.copied.push(name.into_owned());
        }
        Ok((!hidden.is_empty()).then(|| format!("the profile hides {}", some_of(&hidden))))
    }
}

/// Whether `path` stays below `top`, with no symlink among its ancestors that could lead elsewhere.
pub fn is_plain_way(top: &Path, path: &Path) -> bool {
    let is_name = |part| matches!(part, Component::Normal(_));
    let mut ancestors = path.ancestors().skip(1);
    path.components().all(is_name) && ancestors.all(|above| !top.join(above).is_symlink())
}

/// The id in `file`, if that is a Git LFS pointer. A pointer is always smaller than 1 KiB.
fn lfs_object(file: &Path) -> Option<String> {
    let metadata = file.symlink_metadata().ok()?;
    if !metadata.is_file() || metadata.len() >= 1024 {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    let mut lines = text.strip_prefix(LFS_POINTER)?.lines();
    let id = lines.find_map(|line| line.strip_prefix("oid sha256:"))?;
    let is_digest = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_digest.then(|| id.to_owned())
}

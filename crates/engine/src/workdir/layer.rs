//! A folder that each workdir gets a private view of: one of the user's, or one from the cache.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use reeve_core::credentials::Format;
use reeve_core::profile::Profile;
use reeve_repo::judge_file;
use walkdir::{DirEntry, WalkDir};

/// A folder with fewer entries than this is copied. That is as quick as a mount, and unlike a mount
/// it can be deleted.
const SMALL_ENTRIES: usize = 64;
const SMALL_BYTES: u64 = 1 << 20;

/// An install or a build changes a folder no deeper than this, such as `lib/python3/site-packages`.
const WATCHED_DEPTH: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Place {
    /// A path in the checkout.
    Checkout(String),
    /// A path in the user's home or elsewhere, and the variable that names it, if it is a cache.
    Outside(PathBuf, Option<&'static str>),
    /// The sandbox's own home folder.
    Home,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Dependencies,
    BuildOutput,
    Cache,
}

#[derive(Debug, Clone)]
pub(crate) struct Layer {
    /// Its canonical path.
    pub source: PathBuf,
    pub place: Place,
    pub role: Role,
    /// The paths in it that no sandbox may see.
    pub hidden: Vec<PathBuf>,
    pub is_small: bool,
    /// The repository's path when it was made. Scripts in it may name that.
    pub made_in: PathBuf,
    /// Its upper folders, and when each was last modified.
    stamps: Vec<(PathBuf, SystemTime)>,
}

impl Layer {
    /// A folder that reeve has built, and that holds nothing private.
    pub fn cached(source: PathBuf, place: Place, role: Role, made_in: &Path) -> Self {
        Self {
            source,
            place,
            role,
            hidden: Vec::new(),
            is_small: false,
            made_in: made_in.to_owned(),
            stamps: Vec::new(),
        }
    }

    /// One of the user's folders, without the paths in `never`, what `profile` denies, and
    /// credential files.
    pub fn of_user(
        folder: &Path,
        root: &Path,
        role: Role,
        never: &[&str],
        profile: &Profile,
    ) -> io::Result<Self> {
        let in_repository = folder.strip_prefix(root).ok();
        let place = match in_repository {
            Some(path) => Place::Checkout(path.to_string_lossy().into_owned()),
            None => Place::Outside(folder.to_owned(), None),
        };
        let source = dunce::canonicalize(folder)?;
        let mut layer = Self::cached(source.clone(), place, role, root);
        // The rules for a folder outside the repository are those for a `.venv` in it.
        let top = in_repository.unwrap_or(Path::new(".venv"));
        let mut walk = WalkDir::new(&source).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry?;
            let inside = entry.path().strip_prefix(&source).unwrap_or(entry.path());
            let is_folder = entry.file_type().is_dir();
            let is_listed = entry.depth() <= 2 && never.iter().any(|one| inside == Path::new(one));
            if entry.depth() > 0 && (is_listed || is_private(&entry, &top.join(inside), profile)) {
                layer.hidden.push(inside.to_owned());
                if is_folder {
                    walk.skip_current_dir();
                }
            } else if is_folder
                && entry.depth() <= WATCHED_DEPTH
                && !inside.ends_with("__pycache__")
            {
                let modified = entry.metadata()?.modified()?;
                layer.stamps.push((entry.into_path(), modified));
            }
        }
        // The user may make these at any time, as by starting a development server.
        for path in never.iter().map(PathBuf::from) {
            let has_parent = source.join(&path).parent().is_some_and(Path::is_dir);
            if has_parent && !layer.hidden.iter().any(|hidden| path.starts_with(hidden)) {
                layer.hidden.push(path);
            }
        }
        layer.is_small = role == Role::Dependencies && is_small(&source);
        Ok(layer)
    }

    pub fn has_changed(&self) -> bool {
        let is_same = |(folder, then): &(PathBuf, SystemTime)| {
            let now = folder.metadata().and_then(|folder| folder.modified());
            now.is_ok_and(|now| now == *then)
        };
        !self.stamps.iter().all(is_same)
    }

    /// Copies it to `to`. Scripts and links that name the first path of a pair in `moves` are
    /// changed to name the second.
    pub fn copy_to(&self, to: &Path, moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
        let is_shown = |entry: &DirEntry| {
            let inside = entry.path().strip_prefix(&self.source);
            inside.is_ok_and(|inside| !self.hidden.iter().any(|hidden| hidden == inside))
        };
        copy_tree(&self.source, to, is_shown, moves)
    }
}

/// Whether an entry of a reused folder must be hidden. `path` is its path in the repository.
fn is_private(entry: &DirEntry, path: &Path, profile: &Profile) -> bool {
    let name = entry.file_name().to_string_lossy();
    let text = path.to_string_lossy();
    if entry.file_type().is_dir() {
        return !profile.can_list(&text);
    }
    if !profile.can_read(&text) {
        return true;
    }
    let parent = path.parent().and_then(Path::file_name).unwrap_or_default();
    let parent = parent.to_string_lossy();
    let format = match (entry.depth(), Format::of(&name)) {
        // People add their own variables to a virtual environment's scripts.
        (2, _) if parent == "bin" && name.to_lowercase().starts_with("activate") => {
            Some(Format::ToolSettings)
        }
        (1, format) => format,
        (2, Some(format)) if format.is_for_logins() => Some(format),
        (2, _) => profile.format_to_judge(&text),
        // Deeper down is what others have published, with the keys that its tests and examples use.
        _ if parent.starts_with('.') => {
            Format::of(&format!("{parent}/{name}")).filter(|format| format.is_for_logins())
        }
        (_, format) => format.filter(|format| format.is_for_logins()),
    };
    entry.file_type().is_file() && format.is_some_and(|one| judge_file(one, entry.path()).is_some())
}

pub(super) fn is_small(path: &Path) -> bool {
    let entries = WalkDir::new(path).into_iter().take(SMALL_ENTRIES).flatten();
    let sizes: Vec<u64> = entries
        .map(|entry| entry.metadata().map_or(0, |file| file.len()))
        .collect();
    sizes.len() < SMALL_ENTRIES && sizes.iter().sum::<u64>() < SMALL_BYTES
}

/// Copies a file or a folder with its times, and follows no symlink. Where the file system can clone
/// a file, `fs::copy` does that.
pub(super) fn copy_tree(
    from: &Path,
    to: &Path,
    is_wanted: impl FnMut(&DirEntry) -> bool,
    moves: &[(PathBuf, PathBuf)],
) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    let walk = WalkDir::new(from).follow_root_links(false).into_iter();
    for entry in walk.filter_entry(is_wanted) {
        let entry = entry?;
        let inside = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let copy: PathBuf = to.components().chain(inside.components()).collect();
        if entry.file_type().is_dir() {
            fs::create_dir_all(&copy)?;
        } else if entry.file_type().is_symlink() {
            let target = entry.path().read_link()?;
            let mut moved = moves
                .iter()
                .filter_map(|(old, new)| Some(new.join(target.strip_prefix(old).ok()?)));
            reeve_sandbox::os::symlink(moved.next().unwrap_or(target.clone()), &copy)?;
        } else if entry.file_type().is_file() {
            fs::copy(entry.path(), &copy)?;
            if !moves.is_empty() && may_name_paths(entry.path()) {
                relocate(&copy, moves)?;
            }
            // It is only an aid to caches, and Windows refuses it on a file that is open to read.
            let _ = File::open(&copy)?.set_modified(entry.metadata()?.modified()?);
        }
    }
    Ok(())
}

/// A script, or a file through which Python finds an editable install.
fn may_name_paths(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let folder = file.parent().unwrap_or(file);
    folder.ends_with("bin")
        || folder.ends_with(".bin")
        || name.ends_with(".pth")
        || name.ends_with(".egg-link")
        || (name.contains("editable") && name.ends_with(".py"))
}

fn relocate(file: &Path, moves: &[(PathBuf, PathBuf)]) -> io::Result<()> {
    // A program that is not text has no such path.
    let Ok(original) = fs::read_to_string(file) else {
        return Ok(());
    };
    let mut text = original.clone();
    for (old, new) in moves {
        let (old, new) = (old.to_string_lossy(), new.to_string_lossy());
        // A `#!` line cannot hold a space, as macOS's "Application Support" has.
        if new.contains(' ')
            && let Some((line, rest)) = text.split_once('\n')
            && line.starts_with(&format!("#!{old}/"))
        {
            text = format!("#!/usr/bin/env python3\n{rest}");
        }
        text = text.replace(&*old, &new);
    }
    if text == original {
        return Ok(());
    }
    let permissions = file.metadata()?.permissions();
    fs::remove_file(file)?;
    fs::write(file, text)?;
    fs::set_permissions(file, permissions)
}

//! Keeps the files of a finished checkout for the next one, so that a large repository is not
//! written out for every task.
//!
//! A checkout is sealed once git has written it: reeve notes each entry's inode, and the time. No
//! process can set a file's ctime back. So afterwards, whatever has another inode or a later ctime
//! is removed, and only what git wrote is left. git then writes the rest again.

use std::collections::HashMap;
use std::fs::{self, DirEntry, Metadata};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use bstr::ByteSlice;
use rayon::prelude::*;
use reeve_sandbox::os;

use super::{Checkout, remove_folder};
use crate::git;

/// Enough for the agents and the checks of several tasks at once.
const MAX_SPARES: usize = 8;

/// A line that says which checkouts the files suit, then an inode and a path for each entry.
const SEAL: &str = "seal";
/// git's index, as it was when the checkout was sealed.
const SEALED_INDEX: &str = "sealed-index";

impl Checkout {
    /// Takes over the files and the index of a spare of this `kind`, if there is one.
    pub(super) fn take_spare(&self, spares: &Path, kind: &str) {
        let taken = self.folder.join("spare");
        let mut suitable = by_age(spares).into_iter().rev().filter(|spare| {
            let name = spare.file_name().unwrap_or_default();
            name.as_bytes().starts_with(kind.as_bytes())
        });
        // Only one process can succeed in this rename.
        if suitable.any(|spare| fs::rename(spare, &taken).is_ok()) {
            let index = self.git().join("index");
            let moved = fs::copy(taken.join(SEALED_INDEX), &index)
                .and_then(|_| fs::rename(taken.join("work"), self.work()));
            if moved.is_err() {
                let _ = fs::remove_file(index);
            }
            let _ = remove_folder(&taken);
        }
    }

    /// Records the files as git has written them, before anything else is put there.
    pub(super) fn seal(&self, kind: &str) -> io::Result<()> {
        let seal = Mutex::new(format!("{kind}\0").into_bytes());
        let note = |path: &[u8], entry: &DirEntry| {
            let mut seal = seal.lock().unwrap_or_else(PoisonError::into_inner);
            write!(seal, "{} ", entry.ino())?;
            seal.extend_from_slice(path);
            seal.push(0);
            Ok(entry.file_type()?.is_dir())
        };
        walk(&self.work(), &[], &note)?;
        let seal = seal.into_inner().unwrap_or_else(PoisonError::into_inner);
        fs::copy(self.git().join("index"), self.folder.join(SEALED_INDEX))?;
        fs::write(self.folder.join(SEAL), seal)
    }

    /// Cleans the files of a sealed checkout, and moves them to `spares`. Every process that could
    /// write to them must have ended.
    pub(super) fn leave_spare(&self, spares: &Path) -> io::Result<()> {
        let seal_file = self.folder.join(SEAL);
        let seal = fs::read(&seal_file)?;
        let mut lines = git::fields(&seal);
        let kind = git::text(lines.next().unwrap_or_default());
        let inodes: HashMap<&[u8], u64> = lines.filter_map(parse_entry).collect();
        let sealed_at = os::changed_at(&seal_file.metadata()?);
        let is_untouched = |file: &Metadata| os::changed_at(file) < sealed_at;
        let fresh_folder = self.git().metadata()?;

        let clean = |path: &[u8], entry: &DirEntry| {
            let file = entry.metadata()?;
            let is_gits = inodes.get(path) == Some(&entry.ino());
            if is_gits && is_untouched(&file) {
                return Ok(file.is_dir());
            }
            if is_gits && file.is_dir() {
                reset_folder(&entry.path(), &fresh_folder)?;
                return Ok(true);
            }
            remove_folder(&entry.path()).map_err(io::Error::other)?;
            Ok(false)
        };
        reset_folder(&self.work(), &fresh_folder)?;
        walk(&self.work(), &[], &clean)?;

        os::make_private_folder(spares)?;
        let spare = tempfile::Builder::new()
            .prefix(&kind)
            .tempdir_in(&self.folder)?;
        fs::rename(self.work(), spare.path().join("work"))?;
        fs::rename(
            self.folder.join(SEALED_INDEX),
            spare.path().join(SEALED_INDEX),
        )?;
        fs::rename(
            spare.path(),
            spares.join(spare.path().file_name().unwrap_or_default()),
        )?;
        for oldest in by_age(spares).iter().rev().skip(MAX_SPARES) {
            // The caller removes this folder, and no process can take the spare from there.
            let _ = fs::rename(
                oldest,
                self.folder.join(oldest.file_name().unwrap_or_default()),
            );
        }
        Ok(())
    }
}

/// The oldest first.
fn by_age(spares: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(spares).into_iter().flatten().flatten();
    let mut all: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    all.sort_by_cached_key(|spare| spare.metadata().and_then(|one| one.modified()).ok());
    all
}

fn parse_entry(line: &[u8]) -> Option<(&[u8], u64)> {
    let (inode, path) = line.split_once_str(" ")?;
    Some((path, inode.to_str().ok()?.parse().ok()?))
}

/// Calls `visit` with each entry and its path, and enters the entry if that returns true. Folders
/// are entered on several threads.
fn walk(
    folder: &Path,
    path: &[u8],
    visit: &(impl Fn(&[u8], &DirEntry) -> io::Result<bool> + Sync),
) -> io::Result<()> {
    let mut below = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = [path, b"/", entry.file_name().as_bytes()].concat();
        if visit(&path, &entry)? {
            below.push((entry.path(), path));
        }
    }
    below
        .par_iter()
        .try_for_each(|(folder, path)| walk(folder, path, visit))
}

/// Undoes what a command can do to a folder itself: its mode, its ACLs and other attributes, and
/// its time.
fn reset_folder(folder: &Path, fresh: &Metadata) -> io::Result<()> {
    fs::set_permissions(folder, fresh.permissions())?;
    let mut names = vec![0; 64 << 10];
    let length = match rustix::fs::llistxattr(folder, &mut names[..]) {
        Err(rustix::io::Errno::NOTSUP) => 0,
        length => length?,
    };
    for name in git::fields(&names[..length]).filter(|name| !name.starts_with(b"security.")) {
        rustix::fs::lremovexattr(folder, name)?;
    }
    fs::File::open(folder)?.set_modified(SystemTime::now())
}

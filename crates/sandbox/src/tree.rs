//! Compiles a profile against a folder as it is now. The kernel cannot match names, so each file
//! that the profile hides or protects gets a mount of its own.

use std::collections::HashSet;
use std::fs::{self, FileType};

use std::path::{Path, PathBuf};

use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::receipt::SandboxLevel;

use crate::os::identity;
use crate::seatbelt::ProfiledFolder;
use crate::spec::{Holds, Mount, SandboxSpec};

/// Past this, a launch takes seconds and nears the kernel's limit.
const MAX_MOUNTS: usize = 20_000;

/// Folders that tools fill. In a private checkout they hold nothing of the user's.
const GENERATED: &[&str] = &["node_modules", "target", ".venv", "venv", "__pycache__"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TreeKind {
    /// A task's own checkout, with its own `.git`. Its changes pass the gate afterwards.
    Private,
    /// The user's folder, where the mounts are the only guard.
    Live,
}

/// A folder to show under a profile.
#[derive(Debug, Clone, Copy)]
pub struct Tree<'a> {
    /// Its canonical path on the host.
    pub source: &'a Path,
    /// Where it appears.
    pub at: &'a Path,
    pub profile: &'a Profile,
    pub kind: TreeKind,
}

impl SandboxSpec {
    /// Shows `tree` under its profile, and starts the command there.
    pub fn tree(mut self, tree: Tree<'_>) -> Result<Self, Problem> {
        let mut scan = Scan {
            tree,
            aliased: HashSet::new(),
        };
        let mut root = scan.folder(Path::new(""))?;
        if !scan.aliased.is_empty() {
            // Scan again: the first pass found hidden files that also have other names.
            root = scan.folder(Path::new(""))?;
        }
        if root.mounts.len() > MAX_MOUNTS {
            let name = &tree.profile.name;
            let count = root.mounts.len();
            let message = format!(
                "the profile `{name}` singles out {count} files, and the limit is {MAX_MOUNTS}"
            );
            return Err(Problem::new(Code::SandboxUnavailable, message)
                .hint("write its rules for whole folders, such as `src/**`, instead of patterns of file names"));
        }
        let restricts = |mount: &&Mount| {
            matches!(
                mount.holds,
                Holds::Mask
                    | Holds::Rebound {
                        writable: false,
                        ..
                    }
            )
        };
        // A private checkout has none of the hidden files, and the gate judges its changes.
        if tree.kind == TreeKind::Live
            && self.level == SandboxLevel::Landlock
            && let Some(Mount { at, .. }) = root.mounts.iter().find(restricts)
        {
            let name = Path::new(at)
                .strip_prefix(tree.at)
                .unwrap_or(at.as_ref())
                .display();
            return Err(Problem::new(
                Code::SandboxUnavailable,
                format!("Landlock alone cannot protect {name} in your own folder"),
            )
            .hint("at this level, use `reeve run` in a git repository, where agents get a checkout of their own"));
        }
        self.ruled.push(ProfiledFolder {
            source: tree.source.into(),
            profile: tree.profile.clone(),
            is_private: tree.kind == TreeKind::Private,
        });
        self = match tree.kind {
            TreeKind::Live => self.share(tree.source, tree.at, root.writable).cwd(tree.at),
            TreeKind::Private => self.checkout(tree.source, tree.at, root.writable),
        };
        self.mounts.extend(root.mounts);
        Ok(self)
    }

    /// Shows the private checkout `source` at `at`, and starts the command there.
    ///
    /// If `at` is the workspace's own path, the operator may have shown some of the user's folders
    /// below it. Those stay in view unless they would cover the checkout's files.
    pub fn checkout(mut self, source: &Path, at: &Path, writable: bool) -> Self {
        self.mounts.retain(|mount| {
            let Ok(path) = Path::new(&mount.at).strip_prefix(at) else {
                return true;
            };
            let is_folder =
                matches!(&mount.holds, Holds::Host { source, .. } if Path::new(source).is_dir());
            let place = source.join(path);
            let is_free = place.symlink_metadata().is_err()
                || fs::read_dir(&place).is_ok_and(|mut entries| entries.next().is_none());
            is_folder && is_free && mount.at != at
        });
        let holds = Holds::Host {
            source: source.into(),
            writable,
        };
        self.beneath_others(Mount::new(at, holds)).cwd(at)
    }
}

struct Scan<'a> {
    tree: Tree<'a>,
    /// The device and inode of hidden files that have another name, by hard link or symlink.
    aliased: HashSet<(u64, u64)>,
}

struct Folder {
    writable: bool,
    /// Whether anything in it may be seen.
    visible: bool,
    /// The mounts for its contents.
    mounts: Vec<Mount>,
}

impl Scan<'_> {
    fn folder(&mut self, path: &Path) -> Result<Folder, Problem> {
        let Tree {
            source,
            profile,
            kind,
            ..
        } = self.tree;
        let name = path.to_string_lossy();
        let generated =
            kind == TreeKind::Private && GENERATED.iter().any(|folder| path.ends_with(folder));
        let skipped = generated && profile.may_create_in(&name, &|_| false);
        let entries = if skipped {
            Vec::new()
        } else {
            list(source, path)?
        };
        let exists = |child: &str| entries.iter().any(|(entry, _)| entry.ends_with(child));
        // Editors save by renaming over a file, which takes a writable folder.
        let has_editable = || {
            entries
                .iter()
                .any(|(entry, kind)| kind.is_file() && profile.can_modify(&entry.to_string_lossy()))
        };
        let writable =
            profile.may_create_in(&name, &exists) || (kind == TreeKind::Private && has_editable());
        let mut folder = Folder {
            writable,
            visible: writable || profile.can_list(&name),
            mounts: Vec::new(),
        };
        for (entry, file_type) in &entries {
            if entry.ends_with(".git") {
                match kind {
                    TreeKind::Live if !file_type.is_symlink() => {
                        folder.mounts.push(self.mask(entry))
                    }
                    TreeKind::Private
                        if file_type.is_dir() && !writable && !profile.grants.modify.is_empty() =>
                    {
                        folder.mounts.push(self.rebind(entry, true));
                    }
                    _ => {}
                }
            } else if file_type.is_dir() {
                self.subfolder(entry, &mut folder)?;
            } else {
                self.file(entry, *file_type, &mut folder);
            }
        }
        Ok(folder)
    }

    fn subfolder(&mut self, path: &Path, parent: &mut Folder) -> Result<(), Problem> {
        // Mask a folder that cannot be listed: its contents cannot be checked, and as its owner the
        // agent could make it readable again.
        let listable = fs::read_dir(self.tree.source.join(path)).is_ok();
        let folder = if listable {
            Some(self.folder(path)?)
        } else {
            None
        };
        let Some(folder) = folder.filter(|folder| folder.visible) else {
            parent.mounts.push(self.mask(path));
            return Ok(());
        };
        // A mount point cannot be renamed, so a protected path cannot be moved away and made anew.
        let pinned =
            self.tree.kind == TreeKind::Live && parent.writable && !folder.mounts.is_empty();
        if pinned || folder.writable != parent.writable {
            parent.mounts.push(self.rebind(path, folder.writable));
        }
        parent.visible = true;
        parent.mounts.extend(folder.mounts);
        Ok(())
    }

    fn file(&mut self, path: &Path, file_type: FileType, folder: &mut Folder) {
        let Tree {
            source, profile, ..
        } = self.tree;
        let name = path.to_string_lossy();
        let metadata = || source.join(path).metadata().ok();
        let mut hidden = !profile.can_read(&name);
        if hidden {
            let file = metadata()
                .filter(fs::Metadata::is_file)
                .as_ref()
                .and_then(identity);
            if let Some((id, hard_links)) = file
                && (file_type.is_symlink() || hard_links > 1)
            {
                self.aliased.insert(id);
            }
        } else if !self.aliased.is_empty() {
            hidden = metadata()
                .as_ref()
                .and_then(identity)
                .is_some_and(|(id, _)| self.aliased.contains(&id));
        }
        folder.visible |= !hidden;
        if file_type.is_symlink() {
            return;
        }
        // A socket or a pipe leads to a process outside, even through a read-only mount.
        if hidden || !file_type.is_file() {
            folder.mounts.push(self.mask(path));
        } else if profile.can_modify(&name) != folder.writable {
            folder.mounts.push(self.rebind(path, !folder.writable));
        }
    }

    fn mask(&self, path: &Path) -> Mount {
        Mount::new(self.tree.at.join(path), Holds::Mask)
    }

    fn rebind(&self, path: &Path, writable: bool) -> Mount {
        Mount::new(
            self.tree.at.join(path),
            Holds::Rebound {
                source: self.tree.source.join(path).into(),
                writable,
            },
        )
    }
}

fn list(root: &Path, path: &Path) -> Result<Vec<(PathBuf, FileType)>, Problem> {
    let folder = root.join(path);
    let read = || -> std::io::Result<Vec<(PathBuf, FileType)>> {
        let described =
            |entry: fs::DirEntry| Ok((path.join(entry.file_name()), entry.file_type()?));
        fs::read_dir(&folder)?
            .map(|entry| described(entry?))
            .collect()
    };
    read().map_err(|error| Problem::io("list", &folder, error))
}

//! A private, writable view of a folder. What a command writes goes elsewhere, and the folder
//! itself is never changed.

use std::io;
use std::path::{Path, PathBuf};

use crate::spec::{Holds, Mount, SandboxSpec};

#[derive(Debug, Clone)]
pub struct Overlay {
    /// The folder to show. Its path has no symlink in it.
    pub lower: PathBuf,
    /// A folder of reeve's own for what the command writes. No sandbox may see it.
    pub state: PathBuf,
}

impl Overlay {
    /// What has been written so far. A file that is put here before the first mount is shown too.
    pub fn upper(&self) -> PathBuf {
        self.state.join("upper")
    }

    /// Makes its folders, and hides each of the paths `hidden`, which are relative to `lower`.
    pub fn create(&self, hidden: &[PathBuf]) -> io::Result<()> {
        let upper = self.upper();
        std::fs::create_dir_all(&upper)?;
        for path in hidden.iter().map(|path| upper.join(path)) {
            std::fs::create_dir_all(path.parent().unwrap_or(&upper))?;
            white_out(&path)?;
        }
        Ok(())
    }
}

/// overlayfs reads a character device numbered 0, 0 as "this name is deleted". Any user may make one.
#[cfg(target_os = "linux")]
fn white_out(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, FileType, Mode, mknodat};
    Ok(mknodat(
        CWD,
        path,
        FileType::CharacterDevice,
        Mode::empty(),
        0,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn white_out(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

impl SandboxSpec {
    /// Shows `overlay` at `at`. Only one sandbox at a time may have it `writable`.
    pub fn overlay(self, overlay: &Overlay, at: impl AsRef<Path>, writable: bool) -> Self {
        let holds = Holds::Overlay {
            lower: overlay.lower.clone().into(),
            upper: overlay.upper().into(),
            work: writable.then(|| overlay.state.clone().into()),
        };
        self.beneath_others(Mount::new(at, holds))
    }
}

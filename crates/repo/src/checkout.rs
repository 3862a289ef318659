//! A private checkout: made on the host, and from then on touched by git only in a sandbox.

mod baseline;
mod build_output;
mod collect;
mod copy;
mod create;
mod ignored_source;
mod inside;
mod new_files;
mod select;
// Only on Linux is it certain that a sandbox has left no process that could still write.
#[cfg(target_os = "linux")]
mod spare;
mod times;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;
use reeve_sandbox::SandboxSpec;
use walkdir::WalkDir;

pub use self::baseline::Preparation;
pub use self::collect::{Collected, Collector};
pub use self::copy::is_plain_way;
pub(crate) use self::create::LITTER;
pub use self::create::{Contents, Exported};
pub use self::select::LeftOut;
pub use self::times::FileTimes;
use crate::Result;
use crate::git::Git;

/// Where reeve's own git folder appears in a sandbox: beside the checkout, as on the host.
const GIT_INSIDE: &str = "/sandbox/git";

/// A folder with two parts. `work/` has the files, and a `.git` that the agent may use freely.
/// `git/` has the objects that this `.git` borrows, and the index through which reeve reads the
/// files.
#[derive(Debug, Clone)]
pub struct Checkout {
    folder: PathBuf,
}

impl Checkout {
    /// The checkout in `folder`, which may not exist yet.
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn work(&self) -> PathBuf {
        self.folder.join("work")
    }

    fn git(&self) -> PathBuf {
        self.folder.join("git")
    }

    /// git on the checkout's files, with no sandbox. Only for a checkout in which no command has run.
    fn host_git(&self, args: &[&str]) -> Git {
        let folders = ["--git-dir=../git", "--work-tree=."];
        Git::new(&self.work(), &[&folders, args].concat()).unconfigured()
    }

    /// Removes the checkout. The files of a large one are cleaned, and left in `spares`.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn remove(&self, spares: &Path) -> Result<()> {
        #[cfg(target_os = "linux")]
        if let Err(error) = self.leave_spare(spares) {
            tracing::debug!(target: "git", %error, "no spare checkout is kept");
        }
        remove_folder(&self.folder)
    }

    /// Adds the objects that the checkout's `.git` needs to a sandbox spec that shows
    /// [`Checkout::work`].
    pub fn lend_objects(&self, sandbox: SandboxSpec) -> SandboxSpec {
        sandbox.share(
            &self.git().join("objects"),
            format!("{GIT_INSIDE}/objects"),
            false,
        )
    }
}

/// Appends to the config of a newly created git folder.
pub(crate) fn configure(git_folder: &Path, settings: &str) -> Result<()> {
    let path = git_folder.join("config");
    let added = fs::File::options()
        .append(true)
        .open(&path)
        .and_then(|mut file| file.write_all(settings.as_bytes()));
    added.map_err(|error| Problem::io("write", &path, error))
}

pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    let made = path
        .parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(path, content));
    made.map_err(|error| Problem::io("write", path, error))
}

/// Removes a folder that an agent wrote, including read-only parts such as Go's module cache.
pub fn remove_folder(folder: &Path) -> Result<()> {
    if !folder.is_dir() || folder.is_symlink() {
        return fs::remove_file(folder).or_else(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Ok(()),
            _ => Err(Problem::io("remove", folder, error)),
        });
    }
    if fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }

    let mut locked = vec![folder.to_owned()];
    while let Some(folder) = locked.pop() {
        reeve_sandbox::os::open_to_owner(&folder)
            .map_err(|error| Problem::io("remove", &folder, error))?;
        let children = WalkDir::new(&folder)
            .min_depth(1)
            .max_depth(1)
            .into_iter()
            .flatten();
        locked.extend(
            children
                .filter(|child| child.file_type().is_dir())
                .map(|child| child.into_path()),
        );
    }
    fs::remove_dir_all(folder).map_err(|error| Problem::io("remove", folder, error))
}

//! The few calls that differ between Unix and Windows.

use std::fs::DirBuilder;
use std::io;
use std::path::Path;
use std::process::ExitStatus;

use tempfile::TempDir;
use tokio::process::{Child, Command};

pub use self::own::*;

/// A command that starts this program again. On Linux it works even after an upgrade has replaced
/// the program's file.
pub fn this_program() -> io::Result<Command> {
    Ok(if cfg!(target_os = "linux") {
        Command::new("/proc/self/exe")
    } else {
        Command::new(std::env::current_exe()?)
    })
}

#[cfg(unix)]
mod own {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    pub use std::os::unix::fs::{symlink, symlink as link_folder};
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal};
    use tokio::signal::unix::{self, SignalKind};

    use super::*;

    /// An exit status, as a shell gives it.
    pub fn status_code(status: ExitStatus) -> i32 {
        status
            .code()
            .unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
    }

    /// Keeps the terminal's Ctrl-C from reaching the child.
    pub fn in_own_process_group(command: &mut Command) {
        command.process_group(0);
    }

    /// Lets the child outlive this process and its terminal.
    pub fn detach(command: &mut Command) {
        // SAFETY: setsid is async-signal-safe, and the closure touches nothing else.
        unsafe {
            command
                .arg0("reeve")
                .pre_exec(|| Ok(rustix::process::setsid().map(drop)?))
        };
    }

    /// Leaves `file` open in the child, and in no other.
    pub fn pass_on(command: &mut Command, file: std::fs::File) {
        // SAFETY: fcntl is async-signal-safe, and the closure owns the file that it names.
        unsafe {
            command.pre_exec(move || {
                Ok(rustix::io::fcntl_setfd(
                    &file,
                    rustix::io::FdFlags::empty(),
                )?)
            })
        };
    }

    /// Kills the process group of a child that was started with [`in_own_process_group`]. `id` is
    /// the pid that the child had.
    pub fn kill_group(_: &mut Child, id: Option<u32>) {
        let group = id.and_then(|id| Pid::from_raw(id.cast_signed()));
        if let Some(group) = group {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    }

    pub fn interrupts() -> io::Result<unix::Signal> {
        unix::signal(SignalKind::interrupt())
    }

    pub fn terminations() -> io::Result<unix::Signal> {
        unix::signal(SignalKind::terminate())
    }

    /// Makes a folder that only its owner can enter.
    pub fn make_private_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    pub fn private_temporary_folder() -> io::Result<TempDir> {
        tempfile::Builder::new()
            .prefix("reeve-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir()
    }

    pub fn open_to_owner(folder: &Path) -> io::Result<()> {
        std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700))
    }

    pub fn make_read_only(file: &Path) -> io::Result<()> {
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o444))
    }

    /// A file's device and inode, and its number of hard links.
    pub fn identity(file: &std::fs::Metadata) -> Option<((u64, u64), u64)> {
        Some(((file.dev(), file.ino()), file.nlink()))
    }

    /// When the file last changed in any way (its ctime), in nanoseconds since 1970.
    pub fn changed_at(file: &std::fs::Metadata) -> i128 {
        i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec())
    }
}

#[cfg(windows)]
mod own {
    pub use std::os::windows::fs::symlink_file as symlink;

    pub use junction::create as link_folder;
    pub use tokio::signal::windows::{ctrl_break as terminations, ctrl_c as interrupts};

    use super::*;

    const DETACHED_PROCESS: u32 = 0x8;
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

    pub fn status_code(status: ExitStatus) -> i32 {
        status.code().unwrap_or(1)
    }

    pub fn in_own_process_group(command: &mut Command) {
        command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    }

    pub fn detach(command: &mut Command) {
        command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP);
    }

    /// On Windows a lock ends with the process that took it, so a child has no use for the file.
    pub fn pass_on(_: &mut Command, _: std::fs::File) {}

    pub fn kill_group(child: &mut Child, _: Option<u32>) {
        let _ = child.start_kill();
    }

    /// The folder inherits its permissions from the user's profile.
    pub fn make_private_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).create(path)
    }

    pub fn private_temporary_folder() -> io::Result<TempDir> {
        TempDir::with_prefix("reeve-")
    }

    /// On Windows a read-only folder does not prevent removing its contents.
    pub fn open_to_owner(_: &Path) -> io::Result<()> {
        Ok(())
    }

    /// On Windows a read-only file could not be removed.
    pub fn make_read_only(_: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn identity(_: &std::fs::Metadata) -> Option<((u64, u64), u64)> {
        None
    }

    pub fn changed_at(file: &std::fs::Metadata) -> i128 {
        let since = file
            .modified()
            .ok()
            .and_then(|at| at.duration_since(std::time::UNIX_EPOCH).ok());
        since.map_or(0, |since| since.as_nanos() as i128)
    }
}

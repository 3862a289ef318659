//! A launcher that is forked from this process, which spares the time to load the program again.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, exit};

use rustix::process::{Pid, PidfdFlags, WaitOptions};
use tokio::io::unix::AsyncFd;

use crate::launcher;

/// A child that no [`tokio::process::Child`] stands for.
#[derive(Debug)]
pub struct Forked {
    id: Pid,
    /// Once it is reaped, its id may be another's.
    status: Option<ExitStatus>,
}

impl Forked {
    /// The launcher does nothing until it is sent a byte on the socket that is returned.
    ///
    /// # Safety
    /// This process must have one thread.
    pub unsafe fn start() -> io::Result<(Self, UnixStream)> {
        let (control, theirs) = UnixStream::pair()?;
        // SAFETY: with one thread, the child inherits no lock that another holds.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(control);
                // SAFETY: the child has one thread too.
                unsafe { wipe_environment() };
                if stand_apart(theirs).is_err() {
                    exit(1);
                }
                launcher::run(true)
            }
            child => Ok((Self { id: Pid::from_raw(child).ok_or(io::ErrorKind::InvalidData)?, status: None }, control)),
        }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.status {
            return Ok(status);
        }
        let process = rustix::process::pidfd_open(self.id, PidfdFlags::empty())?;
        // SAFETY: the descriptor is owned, and so stays open and the same for as long as it is registered.
        let process = unsafe { AsyncFd::register(process) }?;
        drop(process.readable().await?);
        let (_, status) =
            rustix::process::waitpid(Some(self.id), WaitOptions::empty())?.ok_or(io::ErrorKind::WouldBlock)?;
        Ok(*self.status.insert(ExitStatus::from_raw(status.as_raw())))
    }
}

/// Whether this is the machine's own pid namespace, whose first process is a real init. A container's may be anything.
pub fn are_orphans_reaped() -> bool {
    // `PID_NS_INIT_INO`, of linux/nsfs.h.
    rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|namespace| namespace.st_ino == 0xEFFF_FFFC)
}

/// Leaves it as a launcher that was started anew is, and waits for its byte.
fn stand_apart(mut control: UnixStream) -> io::Result<()> {
    let nothing = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&control)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    rustix::stdio::dup2_stderr(&nothing)?;
    rustix::process::setpgid(None, None)?;
    std::env::set_current_dir("/")?;
    control.read_exact(&mut [0])
}

/// The sandbox's first process must not hold the user's keys, even though nothing inside may read its memory.
///
/// # Safety
/// No other thread may use the environment.
unsafe fn wipe_environment() {
    unsafe extern "C" {
        static mut environ: *mut *mut libc::c_char;
    }
    // SAFETY: `environ` is a null-ended list of the C strings that the kernel put on the stack, which is writable.
    unsafe {
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() {
            (*entry).write_bytes(0, libc::strlen(*entry));
            entry = entry.add(1);
        }
        libc::clearenv();
    }
}

//! Ends all that runs in a pid namespace, without the wait for the kernel to clear it away. That takes 20 ms or
//! more for a process that has much memory, or has watched files.

use std::fs::{self, DirEntry};
use std::io;
use std::path::Path;
use std::time::Duration;

/// `PF_EXITING`. A thread that has it makes no more calls, and is in the middle of none. A write that it queued with
/// `io_submit` may still change a file's contents; the gate judges only the contents that were imported.
const EXITING: u64 = 0x4;
const PAUSE: Duration = Duration::from_micros(200);
const TRIES: usize = 50;

/// For the first process. Returns whether it has seen that no other can act again.
pub fn all_others() -> bool {
    // SAFETY: it touches no memory. From the first process, -1 is the rest of its namespace, and no fork gets past it.
    let are_killed = std::process::id() == 1 && unsafe { libc::kill(-1, libc::SIGKILL) } == 0;
    are_killed
        && (0..TRIES).any(|_| {
            std::thread::sleep(PAUSE);
            are_exiting().unwrap_or(false)
        })
}

/// It fails if a thread goes while it looks.
fn are_exiting() -> io::Result<bool> {
    for process in numbered(Path::new("/proc"))?.iter().filter(|process| process.file_name() != "1") {
        for thread in numbered(&process.path().join("task"))? {
            if flags(&fs::read(thread.path().join("stat"))?).is_none_or(|flags| flags & EXITING == 0) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

fn numbered(folder: &Path) -> io::Result<Vec<DirEntry>> {
    let mut entries = fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()?;
    entries.retain(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit));
    Ok(entries)
}

fn flags(stat: &[u8]) -> Option<u64> {
    // The name, in brackets, may hold anything.
    str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?.split_whitespace().nth(6)?.parse().ok()
}

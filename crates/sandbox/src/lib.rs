//! The kernel sandbox. A [`Host`] and a profile become a [`Plan`], which is plain data; a
//! platform's driver then runs it and supervises the process.

#[cfg(unix)]
mod ending;
mod host;
#[cfg(unix)]
mod launcher;
#[cfg(target_os = "linux")]
mod linux;
pub mod os;
mod plan;
#[cfg_attr(windows, path = "windows.rs")]
mod process;
mod seatbelt;
mod series;
#[cfg(unix)]
mod spare;
mod stage;
mod tree;

pub use self::host::{Host, Surroundings};
pub use self::plan::{GATEWAY, HOME, Plan, Streams, WORK, has_launched};
pub use self::process::Sandboxed;
#[cfg(windows)]
pub use self::process::{all_gone, launch_soon};
pub use self::series::Series;
#[cfg(unix)]
pub use self::spare::{all_gone, fork_launcher, launch_soon};
pub use self::tree::{Tree, TreeKind};

/// If this process was started as a launcher, does that job and exits. Call it first in `main`:
/// a process with threads cannot enter a user namespace.
pub fn serve_launch() {
    #[cfg(unix)]
    launcher::serve();
}

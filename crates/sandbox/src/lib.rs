//! The kernel sandbox. A [`Host`] and a profile become a [`SandboxSpec`], which is plain data; a
//! platform's driver then runs it and supervises the process.

mod host;
#[cfg(unix)]
mod launcher;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
pub mod os;
mod overlay;
#[cfg_attr(windows, path = "windows.rs")]
mod process;
mod seatbelt;
mod series;
mod spec;
mod stage;
mod tree;

pub use self::host::{Host, HostFacts, Shell};
pub use self::limits::Limits;
pub use self::overlay::Overlay;
pub use self::process::Sandboxed;
pub use self::series::Series;
pub use self::spec::{ATTACHMENTS, GATEWAY, HOME, SandboxSpec, Streams, WORK, has_mounts};
pub use self::tree::{Tree, TreeKind};

/// If this process was started as a launcher, does that job and exits. Call it first in `main`:
/// a process with threads cannot enter a user namespace.
pub fn serve_launch() {
    #[cfg(unix)]
    launcher::serve();
}

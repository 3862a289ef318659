//! The kernel sandbox. A [`Host`] and a profile become a [`Plan`], which is plain data; a
//! platform's driver then runs it and supervises the process.

mod host;
mod linux;
mod plan;
mod process;
mod tree;

pub use self::host::{Host, Surroundings};
pub use self::linux::serve_launch;
pub use self::plan::{GATEWAY, HOME, Plan, WORK};
pub use self::process::{Sandboxed, Streams};
pub use self::tree::{Tree, TreeKind};

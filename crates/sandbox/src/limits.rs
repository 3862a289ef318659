//! Ends a sandbox that uses too much memory or disk, or starts too many processes.
//!
//! The supervisor measures the sandbox twice a second. A cgroup would be exact, but most users may
//! not create one. `RLIMIT_AS` is no use: Node and the JVM reserve far more than they touch.

#[cfg(unix)]
mod usage;

use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

#[cfg(unix)]
pub(crate) use self::usage::{Watch, watch};
use crate::SandboxSpec;

const GIB: u64 = 1 << 30;

/// What one sandbox may use. A limit that is `None` scales with the machine.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Limits {
    /// In bytes, with the files in `/tmp`, which are in memory.
    pub memory: Option<u64>,
    pub processes: Option<u64>,
    /// How many bytes it may write to its folders.
    pub disk: Option<u64>,
}

impl Limits {
    /// Half of the machine's memory, or of the container's.
    pub fn memory(&self) -> u64 {
        self.memory.unwrap_or_else(|| {
            let mut system = sysinfo::System::new();
            system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
            let of_container = system.cgroup_limits().map(|limits| limits.total_memory);
            let total = system.total_memory().min(of_container.unwrap_or(u64::MAX));
            (total / 2).max(GIB)
        })
    }

    pub fn processes(&self) -> u64 {
        self.processes.unwrap_or_else(|| {
            let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
            (256 * cores).max(1024)
        })
    }

    /// Half of what was `free` when the sandbox started.
    pub fn disk(&self, free: u64) -> u64 {
        self.disk.unwrap_or((free / 2).max(GIB))
    }
}

/// The limits of a spec, and what counts toward them.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Limited {
    pub limits: Limits,
    /// Files that changed after this count as written. By default it is the sandbox's start.
    #[serde(skip)]
    pub since: Option<SystemTime>,
}

impl SandboxSpec {
    /// Also counts what earlier sandboxes have written to this one's folders after `since`.
    pub fn counting_writes_since(mut self, since: SystemTime) -> Self {
        if let Some(limited) = &mut self.limited {
            limited.since = Some(since);
        }
        self
    }

    /// For reeve's own commands, which must be able to save the work of a run that was ended.
    pub fn without_limits(mut self) -> Self {
        self.limited = None;
        self
    }

    /// The host folders that take what the command writes.
    #[cfg_attr(windows, expect(dead_code))]
    pub(crate) fn written_folders(&self) -> Vec<PathBuf> {
        use crate::spec::Holds;
        let written = self.mounts.iter().filter_map(|mount| match &mount.holds {
            Holds::Host { source, writable } | Holds::Rebound { source, writable } => {
                writable.then_some(source)
            }
            Holds::Overlay { upper, .. } => Some(upper),
            _ => None,
        });
        let mut folders: Vec<PathBuf> = written.map(PathBuf::from).collect();
        folders.sort();
        folders.dedup_by(|inner, outer| inner.starts_with(outer));
        folders
    }
}

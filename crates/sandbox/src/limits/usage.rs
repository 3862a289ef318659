//! Measures what a running sandbox uses.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bytesize::ByteSize;
use reeve_core::problem::{Cause, Code, Problem};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio_util::task::AbortOnDropHandle;
use walkdir::WalkDir;

use super::{Limited, Limits};
use crate::os;
use crate::spec::{Holds, SandboxSpec, has_mounts};

const INTERVAL: Duration = Duration::from_millis(500);

/// The folders are added up this often even if the disk does not fill, since another program may
/// free space as fast as the sandbox takes it.
const WALK_INTERVAL: Duration = Duration::from_secs(60);

/// Watches one sandbox until it is dropped.
#[derive(Debug)]
pub struct Watch {
    exceeded: Arc<OnceLock<Problem>>,
    _task: AbortOnDropHandle<()>,
}

impl Watch {
    pub fn exceeded(&self) -> Option<Problem> {
        self.exceeded.get().cloned()
    }
}

/// Starts to watch the descendants of `launcher`. Past a limit it closes `control`, which ends
/// them. `folders` are those that they can write to.
pub fn watch(
    spec: &SandboxSpec,
    folders: Vec<PathBuf>,
    launcher: u32,
    control: UnixStream,
) -> Option<Watch> {
    let Limited { limits, since } = spec.limited.clone()?;
    let mut meter = Meter {
        limits,
        launcher: Pid::from_u32(launcher),
        in_memory: folders_in_memory(spec),
        disk: Disk::new(folders, since.unwrap_or_else(SystemTime::now), limits),
        system: System::new(),
    };
    let exceeded = Arc::new(OnceLock::new());
    let verdict = exceeded.clone();
    let task = tokio::spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let measuring = tokio::task::spawn_blocking(move || (meter.excess(), meter));
            let problem = match measuring.await {
                Ok((None, returned)) => {
                    meter = returned;
                    continue;
                }
                Ok((Some(problem), _)) => problem,
                Err(error) => Problem::new(
                    Code::SandboxUnavailable,
                    format!("cannot measure the sandbox: {error}"),
                ),
            };
            let _ = verdict.set(problem);
            let _ = control.shutdown(std::net::Shutdown::Write);
            return;
        }
    });
    Some(Watch {
        exceeded,
        _task: AbortOnDropHandle::new(task),
    })
}

/// The sandbox's own paths of its file systems in memory.
fn folders_in_memory(spec: &SandboxSpec) -> Vec<PathBuf> {
    if !has_mounts(spec.level) {
        return Vec::new();
    }
    let scratch = spec
        .mounts
        .iter()
        .filter(|mount| mount.holds == Holds::Scratch);
    scratch
        .map(|mount| PathBuf::from(&mount.at))
        .chain(["/tmp", "/dev/shm"].map(PathBuf::from))
        .collect()
}

struct Meter {
    limits: Limits,
    launcher: Pid,
    in_memory: Vec<PathBuf>,
    disk: Disk,
    system: System,
}

impl Meter {
    /// The limit that the sandbox is past, if any.
    fn excess(&mut self) -> Option<Problem> {
        let processes = self.processes();
        let allowed = self.limits.processes();
        if processes.len() as u64 > allowed {
            let used = format!("had {} processes", processes.len());
            return Some(exceeded(&used, allowed, "processes"));
        }

        let allowed = *self.limits.memory.insert(self.limits.memory());
        let temporary = self.bytes_in_memory(&processes);
        let mut memory = temporary + processes.iter().map(|(_, resident)| resident).sum::<u64>();
        if memory > allowed {
            // Resident sizes count a shared page once for each process. This is exact, but slow.
            let shares = processes
                .iter()
                .map(|(id, resident)| proportional_size(*id).unwrap_or(*resident));
            memory = temporary + shares.sum::<u64>();
        }
        if memory > allowed {
            let used = format!("used {} of memory", ByteSize(memory));
            return Some(exceeded(&used, ByteSize(allowed), "memory"));
        }

        let written = temporary + self.disk.written();
        if written > self.disk.allowed {
            let used = format!("wrote {} of files", ByteSize(written));
            return Some(exceeded(&used, ByteSize(self.disk.allowed), "disk"));
        }
        None
    }

    /// Each descendant of the launcher, with its resident size.
    fn processes(&mut self) -> Vec<(Pid, u64)> {
        // Otherwise a file stays open for every process of the machine.
        sysinfo::set_open_files_limit(0);
        let wanted = ProcessRefreshKind::nothing().without_tasks().with_memory();
        self.system
            .refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
        let mut children: HashMap<Pid, Vec<(Pid, u64)>> = HashMap::new();
        for (id, process) in self.system.processes() {
            if let Some(parent) = process.parent() {
                children
                    .entry(parent)
                    .or_default()
                    .push((*id, process.memory()));
            }
        }
        let mut found = children.remove(&self.launcher).unwrap_or_default();
        let mut next = 0;
        while let Some((id, _)) = found.get(next) {
            found.extend(children.remove(id).unwrap_or_default());
            next += 1;
        }
        found
    }

    fn bytes_in_memory(&self, processes: &[(Pid, u64)]) -> u64 {
        let mut roots = processes
            .iter()
            .map(|(id, _)| PathBuf::from(format!("/proc/{id}/root")));
        let Some(root) = roots.find(|root| !self.in_memory.is_empty() && root.is_dir()) else {
            return 0;
        };
        let used = |folder: &PathBuf| {
            let state = rustix::fs::statvfs(root.join(folder.strip_prefix("/").ok()?)).ok()?;
            Some((state.f_blocks - state.f_bfree) * state.f_frsize)
        };
        self.in_memory.iter().filter_map(used).sum()
    }
}

/// A process's share of the memory that it has mapped. `None` except on Linux.
fn proportional_size(process: Pid) -> Option<u64> {
    let totals = std::fs::read_to_string(format!("/proc/{process}/smaps_rollup")).ok()?;
    let line = totals.lines().find_map(|line| line.strip_prefix("Pss:"))?;
    let kib: u64 = line.split_whitespace().next()?.parse().ok()?;
    Some(kib << 10)
}

/// What a sandbox has written to the host's folders.
struct Disk {
    folders: Vec<PathBuf>,
    /// In nanoseconds since 1970.
    since: i128,
    allowed: u64,
    /// The sum at the last walk, and the free space at that time.
    written: u64,
    free: u64,
    next_walk: Instant,
}

impl Disk {
    fn new(folders: Vec<PathBuf>, since: SystemTime, limits: Limits) -> Self {
        let free = free_space(&folders);
        let since = since.duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            folders,
            since: since.as_nanos() as i128,
            allowed: limits.disk(free),
            written: 0,
            free,
            next_walk: Instant::now() + INTERVAL,
        }
    }

    /// A walk is slow, so it is repeated only when the disk has filled enough for the limit to have
    /// been passed.
    fn written(&mut self) -> u64 {
        let free = free_space(&self.folders);
        let at_most = self.written + self.free.saturating_sub(free);
        if at_most > self.allowed || Instant::now() >= self.next_walk {
            self.free = free;
            self.written = self.folders.iter().map(|one| self.add_up(one)).sum();
            self.next_walk = Instant::now() + WALK_INTERVAL;
        }
        self.written
    }

    fn add_up(&self, folder: &Path) -> u64 {
        let files = WalkDir::new(folder).into_iter().flatten();
        files
            .filter_map(|entry| entry.metadata().ok())
            .filter(|file| os::changed_at(file) >= self.since)
            .map(|file| {
                file.blocks() * 512
                    / if file.is_file() {
                        file.nlink().max(1)
                    } else {
                        1
                    }
            })
            .sum()
    }
}

/// The least that is free on the file systems of `folders`.
fn free_space(folders: &[PathBuf]) -> u64 {
    let states = folders.iter().flat_map(rustix::fs::statvfs);
    let free = states.map(|state| state.f_bavail.saturating_mul(state.f_frsize));
    free.min().unwrap_or(u64::MAX)
}

fn exceeded(used: &str, limit: impl std::fmt::Display, setting: &str) -> Problem {
    let message = format!("the sandbox was ended because it {used}, and the limit is {limit}");
    Problem::new(Code::LimitReached, message)
        .hint(format!(
            "if the work needs more, raise `{setting}` under [sandbox] in $REEVE_HOME/config.toml"
        ))
        .caused_by(Cause::ResourceLimit)
}

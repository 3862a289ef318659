//! Starts launchers, and keeps one that has done what it can before its plan is whole.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reeve_core::receipt::SandboxLevel;

use crate::ending::{Ending, Process};
use crate::launcher::{IN_NAMESPACES, LAUNCHER, wire};
use crate::os;
use crate::plan::{Mount, Plan, has_mounts};

/// A spare sees the host's mounts as they were when it started, so it is not kept for long.
const SPARE_LIFE: Duration = Duration::from_secs(1);

/// A launcher that has had no order yet.
pub struct Fresh {
    pub process: Ending,
    pub control: UnixStream,
    /// What it has been told to mount.
    pub laid: Vec<Mount>,
    started: Instant,
}

fn spare() -> MutexGuard<'static, Option<Fresh>> {
    static SPARE: Mutex<Option<Fresh>> = Mutex::new(None);
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The launcher of [`fork_launcher`], until it is told to begin.
static FORKED: Mutex<Option<(Ending, UnixStream)>> = Mutex::new(None);

fn take_forked() -> Option<(Ending, UnixStream)> {
    FORKED.lock().unwrap_or_else(PoisonError::into_inner).take()
}

/// Makes the first launch quicker. Its first process has this one's arguments, and a copy of what this has read so far.
///
/// # Safety
/// This process must have one thread.
pub unsafe fn fork_launcher() {
    #[cfg(target_os = "linux")]
    // SAFETY: the caller has promised it.
    if let Ok((process, control)) = unsafe { crate::linux::forked::Forked::start() } {
        *FORKED.lock().unwrap_or_else(PoisonError::into_inner) = Some((Ending::of(Process::Forked(process)), control));
    }
}

/// Begins the part of the next launch that needs no plan, so that it is done while the plan is made.
pub fn launch_soon(level: SandboxLevel) {
    let mut slot = spare();
    if has_mounts(level) && slot.is_none() {
        *slot = Fresh::start(level).ok();
        tokio::spawn(async {
            tokio::time::sleep(SPARE_LIFE).await;
            spare().take_if(|spare| spare.started.elapsed() >= SPARE_LIFE);
        });
    }
}

/// Waits for the launchers of the sandboxes that have ended. One that outlived reeve would stay as a zombie in a
/// container that has no init.
pub async fn all_gone() {
    drop((spare().take(), take_forked()));
    Ending::all_dropped().await;
}

impl Plan {
    /// Has the launcher of [`launch_soon`] make these mounts, with which the next plan is expected to begin.
    pub fn mount_soon(&self) {
        if let Some(spare) = spare().as_mut().filter(|spare| spare.laid.is_empty()) {
            // If it has failed, it says why when it is given its order.
            if wire::encode(&self.mounts)
                .and_then(|text| spare.control.write_all(&[&[wire::MOUNTS], &text[..]].concat()))
                .is_ok()
            {
                spare.laid.clone_from(&self.mounts);
            }
        }
    }
}

impl Fresh {
    pub fn for_plan(plan: &Plan) -> io::Result<Self> {
        let fitting = spare().take_if(|spare| has_mounts(plan.level) && plan.mounts.starts_with(&spare.laid));
        fitting.map_or_else(|| Self::start(plan.level), Ok)
    }

    fn start(level: SandboxLevel) -> io::Result<Self> {
        if let Some((process, mut control)) = take_forked().filter(|_| has_mounts(level)) {
            control.write_all(&[0])?;
            return Ok(Self { process, control, laid: Vec::new(), started: Instant::now() });
        }
        let (control, theirs) = UnixStream::pair()?;
        let mut command = os::this_program()?;
        command.arg0(LAUNCHER).env_clear().current_dir("/");
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // Either way it misses Ctrl-C, which is the supervisor's to handle, and the command can type nothing.
        if has_mounts(level) {
            // Its first process leaves the terminal. With no `pre_exec`, this process's memory is not copied.
            os::set_apart(command.arg(IN_NAMESPACES));
        } else {
            // SAFETY: setsid is async-signal-safe, and the closure touches nothing else.
            unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        }
        Ok(Self {
            process: Ending::of(Process::Spawned(command.spawn()?)),
            control,
            laid: Vec::new(),
            started: Instant::now(),
        })
    }
}

//! A launcher's process. The kernel takes a while to clear a sandbox away, and only reeve's own exit waits for that.

use std::io;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::process::Child;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

/// Drop it with its control socket, which is what ends it.
#[derive(Debug)]
pub struct Ending {
    process: Option<Process>,
    /// Whether reeve's exit waits for it.
    is_awaited: bool,
}

#[derive(Debug)]
pub enum Process {
    Spawned(Child),
    #[cfg(target_os = "linux")]
    Forked(crate::linux::forked::Forked),
}

impl Process {
    async fn wait(&mut self) -> io::Result<ExitStatus> {
        match self {
            Self::Spawned(child) => child.wait().await,
            #[cfg(target_os = "linux")]
            Self::Forked(child) => child.wait().await,
        }
    }
}

fn dropped() -> MutexGuard<'static, Vec<JoinHandle<()>>> {
    static DROPPED: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
    DROPPED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ending {
    pub fn of(child: Process) -> Self {
        Self { process: Some(child), is_awaited: true }
    }

    /// Notes that nothing of its command can act any more. The one command of a forked launcher was all that reeve had
    /// to do, so only a zombie is left to fear.
    pub fn note_end(&mut self) {
        #[cfg(target_os = "linux")]
        if matches!(self.process, Some(Process::Forked(_))) {
            self.is_awaited = !crate::linux::forked::are_orphans_reaped();
        }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.as_mut().expect("only `drop` takes it").wait().await
    }

    pub async fn all_dropped() {
        let all = std::mem::take(&mut *dropped());
        for exit in all {
            let _ = exit.await;
        }
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        if let (Some(mut child), Ok(runtime)) = (self.process.take(), Handle::try_current()) {
            let exit = runtime.spawn(async move { drop(child.wait().await) });
            let mut dropped = dropped();
            dropped.retain(|exit| !exit.is_finished());
            dropped.extend(self.is_awaited.then_some(exit));
        }
    }
}

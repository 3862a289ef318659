//! Locks that are free again when their holder dies, which is how a dead run is known.
//!
//! Each is a file lock, which guards what is in reeve's home. With a shared store it is also held there, by a lease.

use std::fs::{File, Metadata, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use reeve_core::problem::{Code, Problem};
use reeve_sandbox::os;
use reeve_store::Held;

use crate::home::make_folder;
use crate::{Engine, Result};

const POLL: Duration = Duration::from_millis(25);
const TO_HAND_OVER: Duration = Duration::from_secs(30);

/// Held until it is dropped.
pub struct Lock {
    /// First, so that it is on its way to being free when the file is.
    held: Option<Held>,
    file: Option<LockFile>,
}

/// A locked file, which is removed when it is let go.
struct LockFile {
    /// `None` once it is handed to another process.
    file: Option<File>,
    path: PathBuf,
}

impl LockFile {
    fn try_take(path: PathBuf) -> Result<Option<Self>> {
        loop {
            let file = File::create(&path).map_err(|error| Problem::io("lock", &path, error))?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(Problem::io("lock", &path, error)),
            }
            // Its last holder may have removed it after it was opened here. A lock on that file guards nothing.
            let identity = |found: std::io::Result<Metadata>| found.ok().map(|found| os::identity(&found));
            if identity(file.metadata()) == identity(path.metadata()) {
                return Ok(Some(Self { file: Some(file), path }));
            }
        }
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        if self.file.is_some() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

impl Engine {
    /// Removes the files of the locks whose holders have died.
    pub(crate) fn remove_free_locks(&self) {
        for lock in std::fs::read_dir(self.data_folder().join("locks")).into_iter().flatten().flatten() {
            drop(LockFile::try_take(lock.path()));
        }
    }

    /// The lock called `name`, unless another process has it. A task's, a session's or a worker's is called by its id.
    pub(crate) async fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let folder = self.data_folder().join("locks");
        make_folder(&folder)?;
        let Some(file) = LockFile::try_take(folder.join(name))? else { return Ok(None) };
        let held = self.store.try_hold(&self.workspace.id, name, false).await?;
        Ok((held.is_some() || !self.is_shared()).then_some(Lock { held, file: Some(file) }))
    }

    /// Waits for the lock called `name`, for as long as `still_wanted` agrees.
    pub(crate) async fn lock<F: Future<Output = Result<()>>>(
        &self,
        name: &str,
        still_wanted: impl Fn() -> F,
    ) -> Result<Lock> {
        loop {
            still_wanted().await?;
            if let Some(lock) = self.try_lock(name).await? {
                return still_wanted().await.map(|()| lock);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The engine for what `lock` guards. Once the lock's lease is lost, it can write nothing.
    pub(crate) fn under(&self, lock: &Lock) -> Self {
        let store = lock.held.as_ref().map_or_else(|| self.store.clone(), |held| self.store.fenced_by(held));
        Self { store, ..self.clone() }
    }

    /// Starts reeve again with these arguments and with `lock`, which is never free in between.
    pub(crate) async fn hand_over(&self, Lock { held, file }: Lock, args: &[&str]) -> Result<()> {
        // A child that is given the file as a stream holds its lock for as long as it lives.
        let file = file.and_then(|mut lock| lock.file.take());
        self.detach(args, file.map_or_else(std::process::Stdio::null, Into::into))?;
        let Some(held) = held else { return Ok(()) };
        let taken = async {
            while self.store.still_holds(&held).await? {
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        let late = |_| Problem::new(Code::Io, "the background process did not start");
        tokio::time::timeout(TO_HAND_OVER, taken).await.map_err(late)?
    }

    /// The other half of [`Engine::hand_over`].
    pub async fn take_over(&self, name: &str) -> Result<Lock> {
        Ok(Lock { held: self.store.try_hold(&self.workspace.id, name, true).await?, file: None })
    }
}

//! File locks. The kernel frees one when its holder dies, which is how a dead run is known.

use std::fs::{File, TryLockError};
use std::process::Stdio;
use std::time::Duration;

use reeve_core::problem::Problem;

use crate::home::make_folder;
use crate::{Engine, Result};

/// Held until it is dropped.
pub struct Lock {
    file: File,
}

/// A child that is given the lock as a stream holds it for as long as it lives.
impl From<Lock> for Stdio {
    fn from(lock: Lock) -> Self {
        lock.file.into()
    }
}

impl Engine {
    /// The lock called `name`, unless another process has it. A task's or a session's is called by its id.
    pub(crate) fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let folder = self.data_folder().join("locks");
        make_folder(&folder)?;
        let path = folder.join(name);
        let file = File::create(&path).map_err(|error| Problem::io("lock", &path, error))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Problem::io("lock", &path, error)),
        }
    }

    /// Waits for the lock called `name`, for as long as `still_wanted` agrees.
    pub(crate) async fn lock<F: Future<Output = Result<()>>>(
        &self,
        name: &str,
        still_wanted: impl Fn() -> F,
    ) -> Result<Lock> {
        loop {
            still_wanted().await?;
            if let Some(lock) = self.try_lock(name)? {
                return still_wanted().await.map(|()| lock);
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }
}

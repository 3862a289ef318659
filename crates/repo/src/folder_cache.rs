//! A cache of folders that are slow to make, and that sandboxes only read. All processes share a
//! folder for as long as its inputs stay the same.

use std::fmt::Debug;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use reeve_core::audit::sha256;
use reeve_core::problem::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use crate::checkout::write;
use crate::{Result, remove_folder};

/// The file in each cached folder that describes it. Every user of the folder holds a shared lock
/// on this file, and its time says when the folder was last used.
const ABOUT_FILE: &str = "reeve-about.json";
const SIZE_FILE: &str = "reeve-size";

/// Whoever holds the lock on this file may make and remove folders.
const LOCK_FILE: &str = ".lock";
const DRAFT: &str = ".draft";
const TRASH: &str = ".trash";
const LOCK_POLL: Duration = Duration::from_millis(20);

/// Past either limit, the folders that were used longest ago are removed. One that is in use stays.
#[derive(Debug, Clone)]
pub struct FolderCache {
    pub folder: PathBuf,
    pub max_folders: usize,
    pub max_bytes: u64,
}

/// A cached folder, which is not removed while this value lives. Share it read-only.
#[derive(Debug)]
pub struct Cached<T> {
    pub folder: PathBuf,
    /// What its maker said of it.
    pub about: T,
    /// Whether this process has just made it.
    pub is_new: bool,
    _in_use: File,
}

impl<T: DeserializeOwned> Cached<T> {
    fn at(folder: &Path) -> Option<Self> {
        let file = folder.join(ABOUT_FILE);
        let in_use = File::options().append(true).read(true).open(&file).ok()?;
        in_use.lock_shared().ok()?;
        // Read by its path, since the folder may have been removed while this waited for the lock.
        let about = serde_json::from_slice(&fs::read(&file).ok()?).ok()?;
        Some(Self {
            folder: folder.to_owned(),
            about,
            is_new: false,
            _in_use: in_use,
        })
    }

    /// Makes it the last to be removed.
    pub fn used_now(self) -> Self {
        // At worst the folder is removed sooner than it need be.
        let _ = self._in_use.set_modified(SystemTime::now());
        self
    }
}

impl FolderCache {
    fn folder_for(&self, key: &impl Debug) -> PathBuf {
        let key = format!("{} {key:?}", env!("CARGO_PKG_VERSION"));
        self.folder.join(&sha256(key)[..32])
    }

    /// The folder for `key`, if there is one.
    fn find<T: DeserializeOwned>(&self, key: &impl Debug) -> Option<Cached<T>> {
        Cached::at(&self.folder_for(key)).map(Cached::used_now)
    }

    /// The folder for `key`. If there is none, `make` fills an empty one. One process makes at a
    /// time, and the others wait for as long as `may_wait` succeeds.
    pub async fn take<T, F>(
        &self,
        key: &impl Debug,
        may_wait: impl Fn() -> Result<()>,
        make: impl FnOnce(PathBuf) -> F,
    ) -> Result<Cached<T>>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T>>,
    {
        let failed = |error| Problem::io("write in", &self.folder, error);
        let _lock = loop {
            if let Some(found) = self.find(key) {
                return Ok(found);
            }
            if let Some(lock) = self.try_lock().map_err(failed)? {
                break lock;
            }
            may_wait()?;
            tokio::time::sleep(LOCK_POLL).await;
        };
        if let Some(found) = self.find(key) {
            return Ok(found);
        }

        let draft = self.folder.join(DRAFT);
        remove_folder(&draft)?;
        fs::create_dir(&draft).map_err(failed)?;
        let about = make(draft.clone()).await.inspect_err(|_| {
            let _ = remove_folder(&draft);
        })?;
        write(
            &draft.join(SIZE_FILE),
            size_of(&draft).to_string().as_bytes(),
        )?;
        let about = serde_json::to_vec(&about).map_err(|error| failed(error.into()))?;
        write(&draft.join(ABOUT_FILE), &about)?;
        let folder = self.folder_for(key);
        self.discard(&folder);
        fs::rename(&draft, &folder).map_err(failed)?;

        let made = Cached::at(&folder).ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        self.trim();
        Ok(Cached {
            is_new: true,
            ..made
        })
    }

    /// Every folder, the one that was used last first.
    pub fn all<T: DeserializeOwned>(&self) -> impl Iterator<Item = Cached<T>> + use<T> {
        self.folders()
            .into_iter()
            .filter_map(|one| Cached::at(&one))
    }

    /// Removes each unused folder for which `should_remove` returns true. It does nothing while a
    /// folder is being made.
    pub fn clear(&self, mut should_remove: impl FnMut(&Path) -> bool) {
        if !self.folder.exists() {
            return;
        }
        let Ok(Some(_lock)) = self.try_lock() else {
            return;
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            self.remove_if_unused(folder, &mut should_remove);
        }
    }

    fn try_lock(&self) -> io::Result<Option<File>> {
        reeve_sandbox::os::make_private_folder(&self.folder)?;
        let lock = File::create(self.folder.join(LOCK_FILE))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn folders(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut folders: Vec<PathBuf> = entries
            .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
            .map(|entry| entry.path())
            .collect();
        let last_use = |folder: &Path| folder.join(ABOUT_FILE).metadata().ok()?.modified().ok();
        folders.sort_by_cached_key(|folder| std::cmp::Reverse(last_use(folder)));
        folders
    }

    fn trim(&self) {
        let mut total: u64 = 0;
        for (position, folder) in self.folders().iter().enumerate() {
            let size = fs::read_to_string(folder.join(SIZE_FILE)).unwrap_or_default();
            total = total.saturating_add(size.parse().unwrap_or(0));
            if position >= self.max_folders || total > self.max_bytes {
                self.remove_if_unused(folder, &mut |_| true);
            }
        }
    }

    fn remove_if_unused(&self, folder: &Path, should_remove: &mut impl FnMut(&Path) -> bool) {
        // A folder without this file is damaged, and nothing uses it.
        let about = File::open(folder.join(ABOUT_FILE)).ok();
        let is_unused = about.as_ref().is_none_or(|file| file.try_lock().is_ok());
        if is_unused && should_remove(folder) {
            self.discard(folder);
        }
    }

    /// Renames the folder before it removes it, so that no process finds it half removed.
    fn discard(&self, folder: &Path) {
        let trash = self.folder.join(TRASH);
        // What cannot be removed now is tried again next time.
        let _ = remove_folder(&trash);
        if fs::rename(folder, &trash).is_ok() {
            let _ = remove_folder(&trash);
        }
    }
}

/// The total length of the files in `folder`. Of a file with several names, each counts its share.
pub fn size_of(folder: &Path) -> u64 {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .filter_map(|entry| entry.metadata().ok())
        .map(|file| {
            file.len() / reeve_sandbox::os::identity(&file).map_or(1, |(_, links)| links.max(1))
        })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn take(cache: &FolderCache, key: u8) -> Cached<u8> {
        let make = |folder: PathBuf| async move {
            tokio::task::yield_now().await;
            write(&folder.join("content"), &[0; 100]).map(|()| key)
        };
        cache.take(&key, || Ok(()), make).await.unwrap()
    }

    #[tokio::test]
    async fn one_caller_makes_and_only_unused_folders_go_past_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let cache = FolderCache {
            folder: folder.path().to_owned(),
            max_folders: 10,
            max_bytes: 150,
        };
        let (first, second) = tokio::join!(take(&cache, 1), take(&cache, 1));
        assert_eq!((first.is_new, second.is_new), (true, false));
        drop(take(&cache, 2).await);
        let _third = take(&cache, 3).await;
        let kept = [1, 2, 3].map(|key: u8| cache.find::<u8>(&key).is_some());
        assert_eq!(kept, [true, false, true]);
    }
}

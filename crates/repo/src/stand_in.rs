//! A git folder that stands in for the real one in a sandbox, with the history that a profile shows.
//!
//! Making one takes some twenty runs of git, so it is kept for as long as it would come out the same.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;
use reeve_core::profile::Profile;

use crate::checkout::{configure, write};
use crate::git::Git;
use crate::{Repository, Result, remove_folder};

/// It is not removed while this lives. Show it read-only.
pub struct StandIn {
    pub folder: PathBuf,
    _in_use: File,
}

impl Repository {
    /// The stand-in for what is checked out, from `cache` or made there. `None` before the first commit.
    pub async fn stand_in(&self, profile: &Profile, cache: &Path) -> Result<Option<StandIn>> {
        let head = self.git(&["rev-parse", "HEAD", "--symbolic-full-name", "HEAD", "--"]).answer();
        let (head, excludes) = tokio::try_join!(head, self.excludes())?;
        let mut lines = head.iter().flat_map(|head| head.lines());
        let (Some(commit), Some(branch)) = (lines.next(), lines.next()) else { return Ok(None) };
        let mut key = DefaultHasher::new();
        (commit, branch, &excludes, profile.reading_rules()).hash(&mut key);
        let folder = cache.join(format!("{:016x}", key.finish()));
        loop {
            if let Ok(_in_use) = File::open(folder.join("HEAD")).and_then(|file| file.lock_shared().map(|()| file))
                && folder.exists()
            {
                return Ok(Some(StandIn { folder, _in_use }));
            }
            let failed = |error| Problem::io("write in", cache, error);
            fs::create_dir_all(cache).map_err(failed)?;
            let draft = tempfile::tempdir_in(cache).map_err(failed)?;
            self.make_stand_in(commit, branch, profile, draft.path()).await?;
            write(&draft.path().join("info/exclude"), &excludes)?;
            remove_unused(cache, &folder);
            // Another process may have made the same one meanwhile.
            if let Err(error) = fs::rename(draft.path(), &folder)
                && !folder.join("HEAD").exists()
            {
                return Err(failed(error));
            }
        }
    }

    async fn make_stand_in(&self, commit: &str, branch: &str, profile: &Profile, folder: &Path) -> Result<()> {
        let exported = self.export(commit, profile, folder).await?;
        if !exported.shallow.is_empty() {
            write(&folder.join("shallow"), exported.shallow.as_bytes())?;
        }
        let branch = if branch == "HEAD" { "refs/heads/detached" } else { branch };
        let steps: [&[&str]; 3] =
            [&["symbolic-ref", "HEAD", branch], &["update-ref", "HEAD", &exported.head], &["read-tree", "HEAD"]];
        for step in steps {
            Git::new(folder, &[&["--git-dir=."], step].concat()).unconfigured().bytes().await?;
        }
        configure(folder, "[core]\nbare = false\n")
    }
}

fn remove_unused(cache: &Path, wanted: &Path) {
    let whole = fs::read_dir(cache).into_iter().flatten().flatten();
    for folder in whole.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|one| one.path()) {
        let unused = File::open(folder.join("HEAD")).ok().filter(|head| folder != wanted && head.try_lock().is_ok());
        // It loses its name at once, so that nobody finds half of it.
        if let (Some(_unused), Ok(bin)) = (unused, tempfile::tempdir_in(cache)) {
            let _ = fs::rename(folder, bin.path().join("old")).map(|()| remove_folder(bin.path()));
        }
    }
}

//! A git folder that stands in for the real one in a sandbox, with the history that a profile
//! shows.

use std::path::PathBuf;

use reeve_core::profile::Profile;

use crate::checkout::{configure, write};
use crate::git::Git;
use crate::history::init;
use crate::{Cached, FolderCache, Head, History, Repository, Result};

impl Repository {
    /// The stand-in git folder for the current HEAD, and its history. `None` before the first commit.
    pub async fn stand_in(
        &self,
        profile: &Profile,
        histories: &FolderCache,
        stand_ins: &FolderCache,
    ) -> Result<Option<(Cached<()>, History)>> {
        let (Head { commit, branch }, excludes, tags) =
            &tokio::try_join!(self.head(), self.excludes(), self.tags())?;
        let Some(commit) = commit else {
            return Ok(None);
        };
        let branch = &format!("refs/heads/{}", branch.as_deref().unwrap_or("detached"));
        let shown = self.history_with(tags, commit, profile, histories).await?;
        let history = &shown;
        let make = |folder: PathBuf| async move {
            init(&folder, commit, &["--bare"]).await?;
            history.link_into(&folder)?;
            let refs = format!("{} {branch}\n{}", history.head(), history.about().tags);
            write(&folder.join("packed-refs"), refs.as_bytes())?;
            write(&folder.join("HEAD"), format!("ref: {branch}\n").as_bytes())?;
            Git::new(&folder, &["--git-dir=.", "read-tree", "HEAD"])
                .unconfigured()
                .bytes()
                .await?;
            configure(&folder, "[core]\nbare = false\n")?;
            write(&folder.join("info/exclude"), excludes)
        };
        let key = (commit, branch, excludes, tags, profile.reading_rules());
        let stand_in = stand_ins.take(&key, || Ok(()), make).await?;
        Ok(Some((stand_in, shown)))
    }
}

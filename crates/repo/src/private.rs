//! Keeps commits that hold the user's uncommitted files. `git push --mirror` would publish a ref to
//! such a commit, and without a ref `git gc` would remove it. So each is stored as a pack in one of
//! reeve's folders, and unpacked on demand.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use reeve_core::problem::Problem;

use crate::{Repository, Result, git};

/// The subjects of the commits that reeve puts on top of the user's, for its own use.
pub const UNCOMMITTED: &str = "Uncommitted changes";
pub const EARLIER_WORK: &str = "Earlier work on this task";
pub const WORK_SO_FAR: &str = "Work on this task so far";

/// The commits of one repository that no ref may lead to.
pub struct PrivateCommits<'a>(pub &'a Repository);

impl PrivateCommits<'_> {
    /// Stores `commit` as a pack in `folder`. The ref `name` points only at the user's commit that
    /// it builds on.
    pub async fn keep_privately(&self, name: &str, commit: &str, folder: &Path) -> Result<()> {
        let user_commit = self.last_commit_of_the_user(commit).await?;
        if user_commit != commit {
            let cannot_write = |error| Problem::io("write in", folder, error);
            reeve_sandbox::os::make_private_folder(folder).map_err(cannot_write)?;
            let draft = tempfile::NamedTempFile::new_in(folder).map_err(cannot_write)?;
            let packing = self
                .0
                .git(&["pack-objects", "--revs", "--stdout", "--quiet"])
                .input(format!("{commit}\n^{user_commit}\n"));
            packing
                .stdout(draft.reopen().map_err(cannot_write)?)
                .bytes()
                .await?;
            draft.as_file().sync_all().map_err(cannot_write)?;
            draft
                .persist(folder.join(format!("{commit}.pack")))
                .map_err(|failed| cannot_write(failed.error))?;
        }
        self.0.keep(name, &user_commit).await
    }

    /// Brings back whatever git has pruned of the commits in `folder`.
    pub async fn restore_private(&self, folder: &Path) -> Result<()> {
        let packs = fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        for path in packs.filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "pack")
        }) {
            let pack = File::open(&path).map_err(|error| Problem::io("read", &path, error))?;
            self.0
                .git(&["unpack-objects", "-q"])
                .stdin(pack)
                .bytes()
                .await?;
        }
        Ok(())
    }

    /// `commit` or its nearest ancestor that is not one of reeve's private commits.
    async fn last_commit_of_the_user(&self, commit: &str) -> Result<String> {
        let listing = [
            "rev-list",
            "--first-parent",
            "--max-count=3",
            "--no-commit-header",
            "--format=%H %ce %s",
            commit,
            "--",
        ];
        let listing = self.0.git(&listing).line().await?;
        let private = [UNCOMMITTED, EARLIER_WORK, WORK_SO_FAR]
            .map(|subject| format!("{} {subject}", git::EMAIL));
        let mut commits = listing.lines().filter_map(|line| line.split_once(' '));
        let user_commit = commits.find(|(_, email_and_subject)| {
            !private.iter().any(|private| private == email_and_subject)
        });
        Ok(user_commit.map_or(commit, |(id, _)| id).to_owned())
    }

    /// The loose objects of these private commits that `git prune` would remove: unreachable, and
    /// older than `expiry`. The prune is only a dry run, since other dangling objects are the
    /// user's.
    pub async fn unreachable_objects(
        &self,
        commits: &[String],
        expiry: &str,
    ) -> Result<Vec<std::path::PathBuf>> {
        let mut private_objects = HashSet::new();
        for commit in commits {
            if self.0.resolve(commit).await?.is_none() {
                continue;
            }
            let exclusion = format!("^{}", self.last_commit_of_the_user(commit).await?);
            // Some of them may be pruned already.
            let listing = self.0.git(&[
                "rev-list",
                "--objects",
                "--no-object-names",
                "--missing=allow-any",
                commit,
                &exclusion,
            ]);
            let ids = listing.answer().await?.unwrap_or_default();
            private_objects.extend(ids.lines().map(str::to_owned));
        }
        if private_objects.is_empty() {
            return Ok(Vec::new());
        }
        let prunable = self
            .0
            .git(&["prune", "--dry-run", "--expire", expiry])
            .line()
            .await?;
        let prunable = prunable
            .lines()
            .filter_map(|line| line.split(' ').next())
            .filter(|id| private_objects.contains(*id));
        let objects = self.0.git_path("objects").await?;
        Ok(prunable
            .map(|id| objects.join(&id[..2]).join(&id[2..]))
            .collect())
    }
}

//! Copies objects from the user's repository as packs, and shares packs between copies.

use std::fs;
use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;

use crate::git::Git;
use crate::{Repository, Result};

const PACK: &[&str] = &[
    "-c",
    "core.fsync=none",
    "pack-objects",
    "--revs",
    "--quiet",
    "--delta-base-offset",
    "--window=0",
];

fn files_in(bare: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(bare.join("objects/pack"));
    let entries = entries.into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// The names of the packs in the repository `bare`.
pub fn names(bare: &Path) -> Vec<String> {
    files_in(bare)
        .filter(|name| name.ends_with(".pack"))
        .collect()
}

/// Gives the repository `to` every pack of `from`. A pack is never written again, so both can have
/// the same file.
pub fn link(from: &Path, to: &Path) -> Result<()> {
    for name in files_in(from) {
        let [source, link] = [from, to].map(|bare| bare.join("objects/pack").join(&name));
        // Under Landlock alone, an agent can change the mode of a file that it may only read.
        reeve_sandbox::os::make_read_only(&source)
            .and_then(|()| fs::hard_link(&source, &link))
            .or_else(|_| fs::copy(&source, &link).map(drop))
            .map_err(|error| Problem::io("write", &link, error))?;
    }
    Ok(())
}

impl Repository {
    /// Copies objects into the repository `bare`, unless it has them. `wanted` is the input of
    /// `git pack-objects --revs`.
    pub(super) async fn pack(&self, wanted: &str, bare: &Path) -> Result<()> {
        let objects = bare.join("objects");
        if let Some(user_objects) = self.lendable_objects().await? {
            let mut packing = self.git(PACK).arg("--non-empty");
            for name in names(bare) {
                packing = packing.arg(format!("--keep-pack={name}"));
            }
            // Write the pack in place: indexing it from a pipe takes longer than creating it.
            return packing
                .arg(objects.join("pack/pack"))
                .input(wanted)
                .writing_to(&objects)
                .borrowing(&user_objects)
                .bytes()
                .await
                .map(drop);
        }
        let (pack, sink) = std::io::pipe().map_err(|error| Problem::io("write in", bare, error))?;
        let packing = self
            .git(PACK)
            .arg("--stdout")
            .borrowing(&objects)
            .input(wanted)
            .stdout(sink);
        let index = [
            "-c",
            "core.fsync=none",
            "--git-dir=.",
            "index-pack",
            "--stdin",
        ];
        let indexing = Git::new(bare, &index).unconfigured().stdin(pack);
        tokio::try_join!(packing.bytes(), indexing.bytes()).map(drop)
    }

    /// The user's object directory, if another repository can read objects from it in place.
    ///
    /// A partial clone's cannot: what it fetches must be stored in it, so that it is fetched only
    /// once. Nor can that of a repository with alternates, since git limits how deeply they nest.
    async fn lendable_objects(&self) -> Result<Option<PathBuf>> {
        let objects = self.git_path("objects").await?;
        let can_lend = !objects.join("info/alternates").exists() && !self.is_partial().await?;
        Ok(can_lend.then_some(objects))
    }

    pub(super) async fn is_partial(&self) -> Result<bool> {
        let promisor = r"^(extensions\.partialclone|remote\..*\.promisor)$";
        Ok(self.setting(&["--get-regexp", promisor]).await?.is_some())
    }
}

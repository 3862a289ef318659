//! Checks a result out for a person, and takes their edits back.

use std::fs;
use std::path::Path;

use reeve_core::problem::{Code, Problem};

use crate::change::ScratchIndex;
use crate::checkout::{LITTER, write};
use crate::git::Git;
use crate::history::init;
use crate::{Repository, Result};

/// The file in such a checkout that names the commit which it began with.
const ORIGIN_FILE: &str = ".git/reeve-checkout";

/// Whether [`Repository::check_out`] has made `folder`.
pub fn is_task_checkout(folder: &Path) -> bool {
    folder.join(ORIGIN_FILE).exists()
}

impl Repository {
    /// Checks `commit` out in the new `folder` for a person. No agent has touched its `.git`.
    pub async fn check_out(&self, commit: &str, folder: &Path) -> Result<()> {
        self.obtain(commit).await?;
        init(folder, commit, &[]).await?;
        let objects = self.git_path("objects").await?;
        write(
            &folder.join(".git/objects/info/alternates"),
            objects.as_os_str().as_encoded_bytes(),
        )?;
        if let Ok(shallow) = fs::read(self.git_path("shallow").await?) {
            write(&folder.join(".git/shallow"), &shallow)?;
        }
        Self::mark_checkout(folder, commit)?;
        Git::new(folder, &["checkout", "--quiet", "--detach", commit])
            .unconfigured()
            .bytes()
            .await
            .map(drop)
    }

    /// Notes in such a checkout which result it now stands for.
    pub fn mark_checkout(folder: &Path, commit: &str) -> Result<()> {
        let file = folder.join(ORIGIN_FILE);
        // An agent's code may have run there, and left a link in its place.
        crate::remove_folder(&file)?;
        write(&file, commit.as_bytes())
    }

    /// The tree of the files in `folder`, where [`Self::check_out`] has put `commit`. The folder's own
    /// git settings are not read, since an agent's code may have run there.
    pub async fn edited_tree(&self, commit: &str, folder: &Path) -> Result<String> {
        let why = match fs::read_to_string(folder.join(ORIGIN_FILE)) {
            Ok(origin) if origin == commit => None,
            Ok(_) => Some("is a checkout of another result"),
            Err(_) => Some("was not made by `reeve task checkout`"),
        };
        if let Some(why) = why {
            let message = format!("{} {why}", folder.display());
            return Err(Problem::new(Code::InvalidInput, message)
                .hint("check the task's latest result out, and make your edits there"));
        }
        let index = ScratchIndex::of(self, commit).await?;
        let rules = index.beside("excludes");
        write(
            &rules,
            &[LITTER.as_bytes(), &self.excludes().await?].concat(),
        )?;
        let excludes = format!("core.excludesFile={}", rules.display());
        let tree = format!("--work-tree={}", folder.display());
        let add = [
            "-c",
            &excludes,
            "-c",
            "core.sparseCheckout=false",
            &tree,
            "add",
            "--all",
        ];
        index.git(&add).bytes().await?;
        index.tree().await
    }
}

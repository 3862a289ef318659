//! The state of a checkout's files before its agent started.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use reeve_core::artifact::Concern;
use reeve_core::audit::sha256;
use reeve_core::problem::Problem;
use reeve_sandbox::Host;
use serde::{Deserialize, Serialize};

use super::build_output::LARGEST_SOURCE;
use super::inside::{Inside, WITHOUT_OUTPUT};
use super::new_files::NewFiles;
use super::{Checkout, write};
use crate::git;
use crate::graph::read_plain_file;
use crate::{Base, Exported, Result};

/// Files shorter than this, such as `{}`, may be identical by chance.
const SHORTEST_COPY: u64 = 16;

/// Written before an agent starts, so that its work can be collected even after a crash.
#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub base: Base,
    /// The commit that was checked out: `base`, with the work of earlier runs.
    pub start: String,
    /// The files as they were checked out, as a tree or a commit.
    pub fresh: String,
    /// The files as set-up left them. Changes made by set-up are not part of the agent's change.
    pub prepared: String,
    /// The untracked files, and the folders of build output, that were there before the agent.
    #[serde(default)]
    pub provided: HashSet<String>,
    /// The paths in `provided` that were copied from the user's folder.
    #[serde(default)]
    pub copied: HashSet<String>,
    /// The [`content_digest`] of each file in `copied`.
    #[serde(default)]
    pub copied_contents: HashSet<String>,
    /// What a person must review, unless the agent resolves it.
    #[serde(default)]
    pub concerns: Vec<Concern>,
}

/// How a checkout was made ready for its agent.
pub struct Preparation {
    pub base: Base,
    pub start: String,
    /// The result of [`Checkout::create`].
    pub exported: Exported,
    /// Whether any command has run in the checkout.
    pub was_set_up: bool,
    pub concerns: Vec<Concern>,
}

/// A digest that recognises a copied file under another name. `None` if the file is too short or
/// too long to be recognised this way.
pub(super) fn content_digest(work: &Path, path: &str) -> Option<String> {
    let size = work.join(path).symlink_metadata().ok()?.len();
    if !(SHORTEST_COPY..=LARGEST_SOURCE).contains(&size) {
        return None;
    }
    read_plain_file(work, path).map(sha256)
}

impl Checkout {
    /// Records the state of the files before the agent starts.
    pub async fn mark_baseline(&self, host: &Host, preparation: Preparation) -> Result<()> {
        let Preparation {
            base,
            start,
            exported,
            was_set_up,
            concerns,
        } = preparation;
        let fresh = exported.head;
        let is_as_written = exported.is_exact && exported.copied.is_empty();
        let (prepared, new_files) = if was_set_up || (exported.is_indexed_inside && !is_as_written)
        {
            let mut inside = Inside::of(self, host);
            let new_files = inside.stage(&fresh).await?;
            let tree = git::text(&inside.git(&["write-tree"], &[]).await?)
                .trim()
                .to_owned();
            inside.end().await?;
            (tree, new_files)
        } else if is_as_written {
            (fresh.clone(), NewFiles::default())
        } else {
            self.stage_unsandboxed(&fresh).await?
        };

        // A folder such as `node_modules` stands for all that is in it.
        let copied: HashSet<&Path> = exported
            .copied
            .iter()
            .flat_map(|path| Path::new(path).ancestors())
            .collect();
        let was_copied = |path: &&String| copied.contains(Path::new(path));
        let copied_files = new_files.others.iter().filter(was_copied);
        let copied_contents = copied_files
            .filter_map(|path| content_digest(&self.work(), path))
            .collect();
        let provided: HashSet<String> = new_files
            .output
            .iter()
            .chain(&new_files.others)
            .cloned()
            .collect();
        let copied = provided.iter().filter(was_copied).cloned().collect();

        let baseline = Baseline {
            base,
            start,
            fresh,
            prepared,
            provided,
            copied,
            copied_contents,
            concerns,
        };
        let draft = self.folder.join("baseline.new");
        let file = self.baseline_file();
        let json =
            serde_json::to_vec(&baseline).map_err(|error| Problem::io("write", &file, error))?;
        write(&draft, &json)?;
        std::fs::rename(draft, &file).map_err(|error| Problem::io("write", &file, error))
    }

    /// Stages the files, and returns their tree. Only reeve has written here so far, so git needs
    /// no sandbox.
    async fn stage_unsandboxed(&self, fresh: &str) -> Result<(String, NewFiles)> {
        let git = |args: &[&str]| self.host_git(&[WITHOUT_OUTPUT, args].concat());
        let new_files = NewFiles::among(self.work(), &git(NewFiles::LISTING).bytes().await?);
        self.exclude_output(&new_files)?;
        let changed = git(&["add", "--all", "--verbose"]).bytes().await?;
        let tree = if changed.is_empty() {
            fresh.to_owned()
        } else {
            git(&["write-tree"]).line().await?
        };
        Ok((tree, new_files))
    }

    /// Whether an agent may have left work here.
    pub fn has_baseline(&self) -> bool {
        self.baseline_file().exists() && self.work().exists()
    }

    pub(super) fn baseline(&self) -> Result<Baseline> {
        let file = self.baseline_file();
        let read =
            || -> std::io::Result<Baseline> { Ok(serde_json::from_slice(&std::fs::read(&file)?)?) };
        read().map_err(|error| Problem::io("read", &file, error))
    }

    pub(super) fn baseline_file(&self) -> PathBuf {
        self.folder.join("baseline.json")
    }
}

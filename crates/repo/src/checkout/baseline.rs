//! How a checkout's files stood before its agent started.

use std::path::PathBuf;

use reeve_core::problem::Problem;
use reeve_sandbox::Host;
use serde::{Deserialize, Serialize};

use super::inside::Inside;
use super::{Checkout, write};
use crate::git::{self, Git};
use crate::{Base, Exported, Result};

/// Written before an agent starts, so that its work can be collected even after a crash.
#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub base: Base,
    /// The commit that was checked out: `base`, with the work of earlier runs.
    pub start: String,
    /// The files as they were checked out, as a tree or a commit.
    pub fresh: String,
    /// The files as set-up left them. What set-up changed is no part of the agent's change.
    pub prepared: String,
}

impl Checkout {
    /// Notes how the files stand before the agent starts. `exported` is what [`Checkout::create`] gave, and
    /// `was_set_up` says whether any command has run on them since.
    pub async fn mark_baseline(
        &self,
        host: &Host,
        base: Base,
        start: String,
        exported: Exported,
        was_set_up: bool,
    ) -> Result<()> {
        let fresh = exported.head;
        let prepared = if was_set_up {
            let mut inside = Inside::of(self, host);
            inside.stage(&fresh).await?;
            git::text(&inside.git(&["write-tree"], &[]).await?).trim().to_owned()
        } else if exported.is_exact {
            fresh.clone()
        } else {
            // Only reeve has written here so far, so git needs no sandbox.
            let git = |args: &[&str]| {
                Git::new(&self.work(), &[&["--git-dir=../git", "--work-tree=."], args].concat()).unconfigured()
            };
            let changed = git(&["add", "--all", "--verbose"]).bytes().await?;
            if changed.is_empty() { fresh.clone() } else { git(&["write-tree"]).line().await? }
        };
        let baseline = Baseline { base, start, fresh, prepared };
        let (draft, file) = (self.folder.join("baseline.new"), self.baseline_file());
        write(&draft, &serde_json::to_vec(&baseline).map_err(|error| Problem::io("write", &file, error))?)?;
        std::fs::rename(draft, &file).map_err(|error| Problem::io("write", &file, error))
    }

    /// Whether an agent may have left work here.
    pub fn has_baseline(&self) -> bool {
        self.baseline_file().exists() && self.work().exists()
    }

    pub(super) fn baseline(&self) -> Result<Baseline> {
        let file = self.baseline_file();
        let read = || -> std::io::Result<Baseline> { Ok(serde_json::from_slice(&std::fs::read(&file)?)?) };
        read().map_err(|error| Problem::io("read", &file, error))
    }

    pub(super) fn baseline_file(&self) -> PathBuf {
        self.folder.join("baseline.json")
    }
}

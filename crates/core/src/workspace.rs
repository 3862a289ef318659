//! The folder or git repository that work belongs to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::audit::sha256;
use crate::id::WorkspaceId;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub root: String,
}

/// The files of a workspace's `.reeve/` folder, by their path inside it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkspaceFiles(pub BTreeMap<String, String>);

impl WorkspaceFiles {
    /// Changes with any name or content.
    pub fn digest(&self) -> String {
        let lines = self.0.iter().map(|(name, text)| format!("{} {name:?}\n", sha256(text)));
        sha256(lines.collect::<String>())
    }

    /// The files under `folder`, which ends in a slash.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a String, &'a String)> {
        self.0.iter().filter(move |(name, _)| name.starts_with(folder))
    }
}

named_enum! {
    /// Whether a workspace's `.reeve/` folder is in force.
    pub enum Trust as "trust" {
        /// There is nothing to load.
        Empty = "empty",
        Untrusted = "untrusted",
        Trusted = "trusted",
        /// It differs from what was trusted.
        Changed = "changed",
    }
}

named_enum! {
    /// Where an approved diff goes.
    #[derive(Default)]
    pub enum Land as "way to land" {
        /// Onto the task's target branch.
        #[default]
        Merge = "merge",
        /// Onto a new branch of its own.
        Branch = "branch",
    }
}

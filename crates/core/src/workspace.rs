//! The folder or git repository that work belongs to.

mod stricter;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::audit::sha256;
use crate::id::WorkspaceId;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Workspace {
    pub id: WorkspaceId,
    pub root: String,
    pub state: WorkspaceState,
    /// The workspace whose caps and levels apply to this one, if it has joined another.
    pub joined_to: Option<WorkspaceId>,
}

named_enum! {
    pub enum WorkspaceState as "state of a workspace" {
        Active = "active",
        /// Its repository has another workspace, which new work goes to.
        Joined = "joined",
        /// Its folder is not where it was last seen.
        Missing = "missing",
    }
}

/// Where a workspace was last seen on this machine.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub root: String,
    /// The git folder that all the repository's worktrees share. `None` for a folder outside any
    /// repository.
    pub git_folder: Option<String>,
    /// The inode and the creation time of the [anchor](Self::anchor), if its file system keeps
    /// them.
    pub stamp: Option<String>,
    /// The stamp before a move that changed it. If that folder turns up again, the move was a copy.
    pub earlier_stamp: Option<String>,
    /// Whether the git folder has a marker with the workspace's id.
    pub is_marked: bool,
    /// The commit that was checked out. It identifies the project even if no task names a commit.
    pub commit: Option<String>,
}

impl Place {
    /// The folder that the workspace belongs to.
    pub fn anchor(&self) -> &str {
        self.git_folder.as_ref().unwrap_or(&self.root)
    }
}

/// The workspace that a new one could be mistaken for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Predecessor {
    pub id: WorkspaceId,
    pub how: Succession,
}

named_enum! {
    /// How a new workspace's folder is related to its predecessor's.
    pub enum Succession as "succession" {
        Copied = "copied",
        /// It is at the same path.
        Replaced = "replaced",
        /// It is the same clone, with another `origin`.
        OriginChanged = "origin_changed",
    }
}

/// The files of a workspace's `.reeve/` folder, by their path inside it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct WorkspaceFiles(pub BTreeMap<String, String>);

impl WorkspaceFiles {
    /// A hash that changes if any file's name or content does.
    pub fn digest(&self) -> String {
        let lines = self
            .0
            .iter()
            .map(|(name, text)| format!("{} {name:?}\n", sha256(text)));
        sha256(lines.collect::<String>())
    }

    /// The files under `folder`, which ends in a slash.
    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a String, &'a String)> {
        self.0
            .iter()
            .filter(move |(name, _)| name.starts_with(folder))
    }
}

named_enum! {
    /// How a workspace's `.reeve/` folder compares with the copy that the operator has trusted.
    pub enum Trust as "trust" {
        /// There is nothing to load.
        Empty = "empty",
        /// No copy was ever trusted.
        Untrusted = "untrusted",
        Trusted = "trusted",
        /// It differs from the trusted copy, which stays in force.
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
        /// Onto a new branch on the forge, with a pull request for it.
        PullRequest = "pull_request",
    }
}

impl Land {
    /// Whether a landing changes the task's target branch, with no merge by a person.
    pub fn moves_target_branch(self) -> bool {
        match self {
            Self::Merge => true,
            Self::Branch | Self::PullRequest => false,
        }
    }
}

named_enum! {
    pub enum ChangeKind as "kind of change" {
        Added = "added",
        Changed = "changed",
        Removed = "removed",
    }
}

/// How one file of `.reeve/` differs from the trusted copy.
#[derive(Debug, Clone, Serialize)]
pub struct FileChange {
    pub path: String,
    pub change: ChangeKind,
}

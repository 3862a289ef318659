//! What a run produces. Its content is stored beside it, and never changes.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{ArtifactId, RunId, TaskId};
use crate::moment::Moment;

named_enum! {
    pub enum ArtifactKind as "kind of artifact" {
        /// A patch to the repository.
        Diff = "diff",
        /// The agent's final answer, in Markdown.
        Document = "document",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Artifact {
    pub id: ArtifactId,
    pub kind: ArtifactKind,
    pub task_id: TaskId,
    pub run_id: RunId,
    pub title: String,
    pub bytes: u64,
    pub sha256: String,
    /// For a diff, the agent's stated reason.
    pub reason: Option<String>,
    /// For a diff, the message of the commit that would land, with its trailers.
    pub commit_message: Option<String>,
    /// For a diff, the commits that it lies between.
    pub commits: Option<Commits>,
    #[schemars(with = "Moment")]
    pub created_at: Timestamp,
    /// What a person must look at before a diff lands, at every level of autonomy.
    #[serde(default)]
    pub concerns: Vec<Concern>,
    /// Whether `reeve gc --older-than` has removed its content.
    #[serde(default)]
    pub pruned: bool,
}

named_enum! {
    pub enum ConcernKind as "kind of concern" {
        /// The file conflicted with the branch, and the agent did not touch it.
        UntouchedConflict = "untouched_conflict",
        /// git ignores the file, but it looks like source, and is in the change.
        IgnoredSource = "ignored_source",
        /// The agent wrote the file, and it could not be in the change.
        LeftOut = "left_out",
        /// Part of the file's change is the work of `setup` or `copy`.
        FromSetUp = "from_set_up",
        /// The agent had to start without the work of a prerequisite task. The path is that work's
        /// branch.
        MissingPrerequisite = "missing_prerequisite",
        /// A document takes the place of the file, and only the task's text has asked for that.
        ReplacedFile = "replaced_file",
    }
}

/// A warning about one file of a change. It carries over from run to run until the agent deals with
/// that file.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Concern {
    pub kind: ConcernKind,
    pub path: String,
    pub message: String,
}

/// A change as git holds it: `result` is a child of `base`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Commits {
    pub base: String,
    pub result: String,
    /// Whether `base` holds the user's uncommitted edits, and so belongs on no branch.
    pub dirty_base: bool,
}

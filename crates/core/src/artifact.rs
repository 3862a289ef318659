//! What a run produces. An artifact never changes; its content is stored beside it.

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
    /// For a diff, the commits that it lies between.
    pub commits: Option<Commits>,
    #[schemars(with = "Moment")]
    pub created_at: Timestamp,
}

/// A change as git holds it: `result` is a child of `base`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Commits {
    pub base: String,
    pub result: String,
    /// Whether `base` holds the user's uncommitted edits, and so belongs on no branch.
    pub dirty_base: bool,
}

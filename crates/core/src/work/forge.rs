//! A task's issue and pull request, on GitHub, GitLab or Gitea.

mod description;
mod feedback;
mod text;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::description::{Description, TEMPLATE_FILES, branch_name};
pub use self::feedback::{Feedback, FeedbackKind};
pub use self::text::{fenced, inert, without_hidden_text};
use crate::id::{ArtifactId, TaskId};

named_enum! {
    pub enum ForgeKind as "kind of forge" {
        GitHub = "github",
        GitLab = "gitlab",
        /// Also Forgejo, which has the same API.
        Gitea = "gitea",
    }
}

/// The issue that a task was made from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct IssueLink {
    pub url: String,
    pub number: u64,
    /// The host and the path of the repository that has it.
    pub repository: String,
}

named_enum! {
    pub enum PullState as "state of a pull request" {
        Open = "open",
        Merged = "merged",
        Closed = "closed",
    }
}

named_enum! {
    /// Of two states, the later one here stands for both.
    pub enum CiState as "state of CI" {
        Passed = "passed",
        Pending = "pending",
        Failed = "failed",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PullRequest {
    pub url: String,
    pub number: u64,
    pub state: PullState,
    /// The host and the path of the repository that has it.
    pub repository: String,
    pub branch: String,
    /// The branch that it is to be merged into.
    pub base: String,
    /// The task whose pull request has `base` as its branch, if it is stacked on one.
    pub stacked_on: Option<TaskId>,
    /// The tip of its branch, as reeve last saw it.
    pub head: String,
    /// Null while no CI has reported on `head`.
    pub ci: Option<CiState>,
    /// The latest result that it holds.
    pub artifact_id: ArtifactId,
    /// How often the forge has sent the task back since a person last gave the task its cap.
    pub rounds: u32,
    /// What has come back from the forge, and has yet to be answered by a push.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feedback: Vec<Feedback>,
}

impl PullRequest {
    pub fn has_feedback(&self, kind: FeedbackKind) -> bool {
        self.feedback.iter().any(|one| one.kind == kind)
    }

    /// As in "open, CI failed".
    pub fn standing(&self) -> String {
        match self.ci {
            Some(ci) if self.state == PullState::Open => format!("open, CI {ci}"),
            _ => self.state.to_string(),
        }
    }
}

/// The row of a tracker's export that a task was imported from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SourceRow {
    pub id: Option<String>,
    pub url: Option<String>,
}

impl SourceRow {
    /// Two rows are the same if they share one of these. An id alone is not enough, since every
    /// sheet counts from 1.
    pub fn keys(&self, title: &str) -> impl Iterator<Item = String> {
        let by_id = self.id.as_ref().map(|id| format!("row {id:?} {title}"));
        self.url.as_deref().map(url_key).into_iter().chain(by_id)
    }
}

impl IssueLink {
    /// Its number holds when the repository is renamed, and its URL is what an export has.
    pub fn keys(&self) -> [String; 2] {
        let by_number = format!("issue {} {}", self.repository, self.number);
        [by_number, url_key(&self.url)]
    }
}

fn url_key(url: &str) -> String {
    format!("url {}", url.trim_end_matches('/'))
}

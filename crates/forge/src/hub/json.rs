//! The records that GitHub and Gitea both send. Fields that reeve does not use are ignored.

use jiff::Timestamp;
use reeve_core::forge::{CiState, PullState};
use serde::Deserialize;
use serde_json::Value;

use crate::{Comment, Issue, Job, Pull, User};

#[derive(Deserialize)]
pub(crate) struct Account {
    id: i64,
    login: String,
}

pub(crate) fn user(account: Option<Account>) -> User {
    account
        .map(|Account { id, login }| User { id, login })
        .unwrap_or_default()
}

#[derive(Deserialize)]
pub(crate) struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub(crate) struct IssueJson {
    number: u64,
    html_url: String,
    title: String,
    body: Option<String>,
    user: Option<Account>,
    /// GitHub's schema allows a name, or an object that has one.
    labels: Option<Vec<Value>>,
    state: String,
    updated_at: Timestamp,
    pub pull_request: Option<Value>,
}

impl From<IssueJson> for Issue {
    fn from(json: IssueJson) -> Self {
        let name = |label: &Value| label.as_str().or(label["name"].as_str()).map(str::to_owned);
        Self {
            number: json.number,
            url: json.html_url,
            title: json.title,
            body: json.body.unwrap_or_default(),
            author: user(json.user),
            labels: json.labels.iter().flatten().filter_map(name).collect(),
            is_open: json.state == "open",
            updated_at: json.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct CommentJson {
    id: u64,
    user: Option<Account>,
    body: Option<String>,
}

impl From<CommentJson> for Comment {
    fn from(json: CommentJson) -> Self {
        Self {
            id: json.id,
            author: user(json.user),
            body: json.body.unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct PullJson {
    pub number: u64,
    html_url: String,
    state: String,
    merged_at: Option<Timestamp>,
    merged_by: Option<Account>,
    merge_commit_sha: Option<String>,
    pub head: Side,
    pub base: Side,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
pub(crate) struct Side {
    #[serde(rename = "ref")]
    reference: String,
    label: String,
    sha: String,
    pub repo: Option<RepositoryId>,
}

#[derive(Deserialize, PartialEq)]
pub(crate) struct RepositoryId {
    id: u64,
}

impl Side {
    /// Once the branch is deleted, Gitea has `refs/pull/N/head` as its `ref`.
    pub fn branch(&self) -> &str {
        if self.reference.starts_with("refs/pull/") {
            &self.label
        } else {
            &self.reference
        }
    }
}

impl From<PullJson> for Pull {
    fn from(json: PullJson) -> Self {
        let state = match (json.merged_at, json.state.as_str()) {
            (Some(_), _) => PullState::Merged,
            (None, "open") => PullState::Open,
            (None, _) => PullState::Closed,
        };
        Self {
            number: json.number,
            url: json.html_url,
            state,
            branch: json.head.branch().to_owned(),
            head: json.head.sha,
            base: json.base.reference,
            // Until the merge, GitHub names the commit of a trial merge.
            merge_commit: json.merge_commit_sha.filter(|_| state == PullState::Merged),
            ended_by: json.merged_by.map(Some).map(user),
            updated_at: json.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct ReviewJson {
    pub id: u64,
    pub user: Option<Account>,
    pub body: Option<String>,
    pub state: String,
    /// GitHub has a state for this.
    #[serde(default)]
    pub dismissed: bool,
}

#[derive(Deserialize)]
pub(crate) struct CombinedStatus {
    pub statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
pub(crate) struct Status {
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    pub target_url: Option<String>,
}

impl Status {
    pub fn into_job(self) -> Job {
        let state = match self.state.as_str() {
            "failure" | "error" => CiState::Failed,
            "pending" => CiState::Pending,
            _ => CiState::Passed,
        };
        Job {
            name: self.context,
            state,
            report: self.description.unwrap_or_default(),
            log: None,
        }
    }
}

/// The last line of a review comment's hunk is the line that the comment is on.
pub(crate) fn commented_line(hunk: Option<&str>) -> Option<String> {
    let line = hunk?.lines().rfind(|line| !line.starts_with(['\\', '@']))?;
    line.get(1..).map(str::to_owned)
}

//! The records that GitLab sends. Fields that reeve does not use are ignored.

use jiff::Timestamp;
use reeve_core::forge::{CiState, PullState};
use serde::Deserialize;
use serde_json::Value;

use crate::{Comment, Issue, LineComment, Pull, User};

#[derive(Deserialize)]
pub(super) struct Account {
    id: i64,
    username: String,
}

pub(super) fn user(account: Option<Account>) -> User {
    account
        .map(|account| User {
            id: account.id,
            login: account.username,
        })
        .unwrap_or_default()
}

#[derive(Deserialize)]
pub(super) struct IssueJson {
    iid: u64,
    web_url: String,
    title: String,
    description: Option<String>,
    author: Option<Account>,
    labels: Vec<String>,
    state: String,
    updated_at: Timestamp,
}

impl From<IssueJson> for Issue {
    fn from(json: IssueJson) -> Self {
        Self {
            number: json.iid,
            url: json.web_url,
            title: json.title,
            body: json.description.unwrap_or_default(),
            author: user(json.author),
            labels: json.labels,
            is_open: json.state == "opened",
            updated_at: json.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct LabelEvent {
    pub action: String,
    pub user: Option<Account>,
    /// Null once the label is deleted.
    pub label: Value,
    pub created_at: Timestamp,
}

#[derive(Deserialize)]
pub(super) struct Note {
    pub id: u64,
    pub body: String,
    author: Option<Account>,
    pub system: bool,
    #[serde(default)]
    internal: bool,
    pub resolved: Option<bool>,
    position: Option<Position>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Deserialize, Default)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u32>,
    old_line: Option<u32>,
}

impl Note {
    pub fn is_by(&self, user: &User) -> bool {
        self.author
            .as_ref()
            .is_some_and(|author| author.id == user.id)
    }

    pub fn is_public_comment(&self) -> bool {
        !self.system && !self.internal
    }
}

impl From<Note> for Comment {
    fn from(note: Note) -> Self {
        Self {
            id: note.id,
            author: user(note.author),
            body: note.body,
        }
    }
}

impl From<Note> for LineComment {
    fn from(note: Note) -> Self {
        let Position {
            new_path,
            new_line,
            old_line,
        } = note.position.unwrap_or_default();
        let comment = reeve_core::comments::Comment {
            path: new_path,
            line: new_line.or(old_line),
            removed: new_line.is_none() && old_line.is_some(),
            quote: None,
            text: note.body,
        };
        Self {
            id: note.id,
            comment,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Discussion {
    pub notes: Vec<Note>,
}

#[derive(Deserialize)]
pub(super) struct Reviewer {
    pub user: Account,
    pub state: String,
}

#[derive(Deserialize)]
pub(super) struct MergeRequest {
    iid: u64,
    web_url: String,
    state: String,
    source_branch: String,
    target_branch: String,
    pub source_project_id: Option<u64>,
    pub target_project_id: u64,
    /// Null until GitLab has worked out the diff.
    sha: Option<String>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    merge_user: Option<Account>,
    closed_by: Option<Account>,
    updated_at: Timestamp,
    /// A list leaves it out.
    pub head_pipeline: Option<Pipeline>,
}

impl From<MergeRequest> for Pull {
    fn from(json: MergeRequest) -> Self {
        // One is `locked` while it is being merged. A fast-forward leaves no commit of its own.
        let (state, ended_by, merge_commit) = match json.state.as_str() {
            "merged" => (
                PullState::Merged,
                json.merge_user,
                json.merge_commit_sha.or(json.squash_commit_sha),
            ),
            "closed" => (PullState::Closed, json.closed_by, None),
            _ => (PullState::Open, None, None),
        };
        Self {
            number: json.iid,
            url: json.web_url,
            state,
            branch: json.source_branch,
            head: json.sha.unwrap_or_default(),
            base: json.target_branch,
            merge_commit,
            ended_by: ended_by.map(Some).map(user),
            updated_at: json.updated_at,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Pipeline {
    pub id: u64,
    pub sha: String,
    status: String,
    pub yaml_errors: Option<String>,
}

impl Pipeline {
    pub fn state(&self) -> CiState {
        match self.status.as_str() {
            "failed" => CiState::Failed,
            "success" | "skipped" => CiState::Passed,
            _ => CiState::Pending,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct JobJson {
    pub id: u64,
    pub name: String,
    #[serde(default)]
    pub allow_failure: bool,
    pub failure_reason: Option<String>,
}

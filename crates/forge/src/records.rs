//! What the three forges have in common, in reeve's words.

use jiff::Timestamp;
use reeve_core::forge::{CiState, PullState};
use serde::{Deserialize, Serialize};

/// The default is a deleted user, who has no rights.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct User {
    pub id: i64,
    pub login: String,
}

#[derive(Debug, Clone)]
pub struct Project {
    pub default_branch: Option<String>,
    /// Whether the token's user may push. `None` if the forge does not say.
    pub may_push: Option<bool>,
}

#[derive(Debug, Clone)]
pub struct Issue {
    pub number: u64,
    pub url: String,
    pub title: String,
    pub body: String,
    pub author: User,
    pub labels: Vec<String>,
    pub is_open: bool,
    pub updated_at: Timestamp,
}

impl Issue {
    pub fn has_label(&self, label: &str) -> bool {
        self.labels.iter().any(|name| is_same_label(name, label))
    }
}

pub(crate) fn is_same_label(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

#[derive(Debug, Clone)]
pub struct Labelling {
    pub by: User,
    pub at: Timestamp,
}

/// Where comments go. GitLab numbers issues and merge requests apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Thread {
    Issue(u64),
    Pull(u64),
}

#[derive(Debug, Clone)]
pub struct Comment {
    /// A later comment has a higher id.
    pub id: u64,
    pub author: User,
    pub body: String,
}

#[derive(Debug, Clone)]
pub struct Pull {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub branch: String,
    pub head: String,
    pub base: String,
    /// Once it is merged: the commit that brought it into its base.
    pub merge_commit: Option<String>,
    /// Who merged or closed it, if the forge says.
    pub ended_by: Option<User>,
    pub updated_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewPull {
    pub branch: String,
    pub base: String,
    pub title: String,
    pub body: String,
}

#[derive(Debug, Clone, Copy)]
pub enum PullChange<'a> {
    Base(&'a str),
    Close,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub state: CiState,
    /// What it says of itself, beside its log.
    pub report: String,
    /// What the forge finds its log by.
    pub(crate) log: Option<LogSource>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum LogSource {
    Job(u64),
    /// Gitea links to a job by its run's number and its place in that run.
    InRun {
        run: u64,
        job: u64,
    },
}

#[derive(Debug, Clone)]
pub struct Review {
    pub id: u64,
    pub author: User,
    pub body: String,
}

#[derive(Debug, Clone)]
pub struct LineComment {
    pub id: u64,
    pub comment: reeve_core::comments::Comment,
}

//! GitHub, GitLab and Gitea behind one trait. It has no way to merge.

mod cache;
mod client;
mod gitea;
mod github;
mod gitlab;
mod hub;
mod records;
mod token;

use async_trait::async_trait;
use jiff::Timestamp;
use reeve_core::forge::ForgeKind;

pub use self::client::Client;
pub use self::records::*;
pub use self::token::{TOKEN_VARIABLES, Token};

type Result<T> = std::result::Result<T, reeve_core::problem::Problem>;

/// One repository on a forge.
#[async_trait]
pub trait Forge: Send + Sync {
    /// The user whose token it is. `None` for an app's token, which may not ask.
    async fn viewer(&self) -> Result<Option<User>>;

    async fn project(&self) -> Result<Project>;

    /// `None` if the token may not ask.
    async fn may_write(&self, user: &User) -> Result<Option<bool>>;

    /// The open issues that have `label`.
    async fn issues_with(&self, label: &str) -> Result<Vec<Issue>>;

    async fn issue(&self, number: u64) -> Result<Issue>;

    /// Who last gave the issue `label`, and when.
    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>>;

    /// Whether the title or the text of `issue` may have changed since `time`.
    async fn was_edited(&self, issue: &Issue, time: Timestamp) -> Result<bool>;

    /// What people have written, oldest first.
    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>>;

    async fn comment(&self, thread: Thread, body: &str) -> Result<Comment>;

    async fn open_pulls(&self) -> Result<Vec<Pull>>;

    async fn pull(&self, number: u64) -> Result<Pull>;

    /// The newest pull request from the repository's own `branch`, in any state.
    async fn pull_from(&self, branch: &str) -> Result<Option<Pull>>;

    async fn create_pull(&self, new: &NewPull) -> Result<Pull>;

    async fn change_pull(&self, number: u64, change: PullChange<'_>) -> Result<()>;

    /// The jobs that have run, or still run, on the pull request's head.
    async fn jobs(&self, pull: &Pull) -> Result<Vec<Job>>;

    /// The end of a job's log. `None` if the forge has none that the token may read.
    async fn log(&self, job: &Job) -> Result<Option<String>>;

    /// The reviews that ask for changes, and still stand, oldest first.
    async fn change_requests(&self, number: u64) -> Result<Vec<Review>>;

    /// The comments that the review's own author has made with it.
    async fn line_comments(&self, number: u64, review: &Review) -> Result<Vec<LineComment>>;
}

/// `path` is the repository's, such as `owner/name`.
pub fn connect(kind: ForgeKind, client: Client, path: &str) -> Box<dyn Forge> {
    match kind {
        ForgeKind::GitHub => Box::new(hub::Hub::new(client, path, &github::GitHub)),
        ForgeKind::Gitea => Box::new(hub::Hub::new(client, path, &gitea::Gitea)),
        ForgeKind::GitLab => Box::new(gitlab::GitLab::new(client, path)),
    }
}

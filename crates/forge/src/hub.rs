//! GitHub and Gitea, whose API is modelled on GitHub's. A [`Dialect`] has what differs.

pub(crate) mod json;

use async_trait::async_trait;
use jiff::Timestamp;
use reeve_core::problem::{Code, Problem};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use self::json::{CombinedStatus, CommentJson, IssueJson, PullJson, ReviewJson, Status, user};
use crate::client::{Failure, Outcome, escaped, if_readable};
use crate::{
    Client, Comment, Forge, Issue, Job, Labelling, LineComment, NewPull, Project, Pull, PullChange,
    Result, Review, Thread, User,
};

pub(crate) struct Hub {
    pub client: Client,
    pub owner: String,
    pub name: String,
    dialect: &'static dyn Dialect,
}

/// Its methods that take a [`Hub`] do what those of [`Forge`] with the same names do.
#[async_trait]
pub(crate) trait Dialect: Sync {
    /// The query for the largest page.
    fn paging(&self) -> &'static str;

    fn issues_query(&self) -> &'static str;

    /// With its `?`, unless it is empty.
    fn comments_query(&self) -> &'static str;

    /// Pull requests among which are those from `branch`.
    async fn pulls_from(&self, hub: &Hub, branch: &str) -> Result<Vec<PullJson>>;

    async fn labelling(&self, hub: &Hub, number: u64, label: &str) -> Result<Option<Labelling>>;

    async fn was_edited(&self, hub: &Hub, issue: &Issue, time: Timestamp) -> Result<bool>;

    async fn jobs(&self, hub: &Hub, commit: &str) -> Result<Vec<Job>>;

    /// The id under which Actions has the job's log.
    async fn log_id(&self, hub: &Hub, job: &Job) -> Result<Option<u64>>;

    async fn line_comments(
        &self,
        hub: &Hub,
        number: u64,
        review: &Review,
    ) -> Result<Vec<LineComment>>;
}

impl Hub {
    pub fn new(client: Client, path: &str, dialect: &'static dyn Dialect) -> Self {
        // A forge that is served from a folder has that before the owner.
        let mut segments = path.rsplit('/').map(str::to_owned);
        let name = segments.next().unwrap_or_default();
        Self {
            client,
            owner: segments.next().unwrap_or_default(),
            name,
            dialect,
        }
    }

    pub fn path(&self, rest: &str) -> String {
        format!(
            "repos/{}/{}{rest}",
            escaped(&self.owner),
            escaped(&self.name)
        )
    }

    fn comments_path(&self, (Thread::Issue(number) | Thread::Pull(number)): Thread) -> String {
        self.path(&format!("/issues/{number}/comments"))
    }

    pub async fn pulls(&self, query: &str) -> Result<Vec<PullJson>> {
        Ok(self
            .client
            .list(&self.path(&format!("/pulls?{query}&{}", self.dialect.paging())))
            .await?)
    }

    /// The latest status of each context.
    pub async fn statuses(&self, commit: &str) -> Outcome<Vec<Status>> {
        let path = self.path(&format!(
            "/commits/{}/status?{}",
            escaped(commit),
            self.dialect.paging()
        ));
        self.client
            .list_in(&path, |page: CombinedStatus| {
                page.statuses.unwrap_or_default()
            })
            .await
    }
}

#[async_trait]
impl Forge for Hub {
    async fn viewer(&self) -> Result<Option<User>> {
        Ok(if_readable(self.client.get("user").await)?.map(user))
    }

    async fn project(&self) -> Result<Project> {
        let json: Value = self.client.get(&self.path("")).await?;
        Ok(Project {
            default_branch: json["default_branch"].as_str().map(str::to_owned),
            may_push: json["permissions"]["push"].as_bool(),
        })
    }

    async fn may_write(&self, user: &User) -> Result<Option<bool>> {
        let path = self.path(&format!(
            "/collaborators/{}/permission",
            escaped(&user.login)
        ));
        match self.client.get::<Value>(&path).await {
            Ok(json) => Ok(Some(matches!(
                json["permission"].as_str(),
                Some("write" | "admin" | "owner")
            ))),
            Err(Failure::Refused(StatusCode::NOT_FOUND, _)) => Ok(Some(false)),
            Err(Failure::Refused(StatusCode::FORBIDDEN, _)) => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    // Gitea ignores a label that it does not know, and GitHub lists pull requests too.
    async fn issues_with(&self, label: &str) -> Result<Vec<Issue>> {
        let path = self.path(&format!(
            "/issues?state=open&labels={}&{}",
            escaped(label),
            self.dialect.issues_query()
        ));
        let all: Vec<IssueJson> = self.client.list(&path).await?;
        let issues = all.into_iter().filter(|json| json.pull_request.is_none());
        Ok(issues
            .map(Issue::from)
            .filter(|issue| issue.has_label(label))
            .collect())
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        let json: IssueJson = self
            .client
            .get(&self.path(&format!("/issues/{number}")))
            .await
            .map_err(|failure| failure.missing_issue(number))?;
        if json.pull_request.is_some() {
            return Err(Problem::new(
                Code::InvalidInput,
                format!("#{number} is a pull request, and not an issue"),
            ));
        }
        Ok(json.into())
    }

    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>> {
        let all: Vec<CommentJson> = self
            .client
            .list(&(self.comments_path(thread) + self.dialect.comments_query()))
            .await?;
        Ok(all.into_iter().map(Comment::from).collect())
    }

    async fn comment(&self, thread: Thread, body: &str) -> Result<Comment> {
        let path = self.comments_path(thread);
        let json: CommentJson = self
            .client
            .write(Method::POST, &path, json!({ "body": body }))
            .await?;
        Ok(json.into())
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        let json: PullJson = self
            .client
            .get(&self.path(&format!("/pulls/{number}")))
            .await?;
        Ok(json.into())
    }

    async fn create_pull(&self, new: &NewPull) -> Result<Pull> {
        let body =
            json!({ "head": new.branch, "base": new.base, "title": new.title, "body": new.body });
        let json: PullJson = self
            .client
            .write(Method::POST, &self.path("/pulls"), body)
            .await?;
        Ok(json.into())
    }

    async fn change_pull(&self, number: u64, change: PullChange<'_>) -> Result<()> {
        let body = match change {
            PullChange::Base(base) => json!({ "base": base }),
            PullChange::Close => json!({ "state": "closed" }),
        };
        let path = self.path(&format!("/pulls/{number}"));
        self.client
            .write::<Value>(Method::PATCH, &path, body)
            .await?;
        Ok(())
    }

    async fn change_requests(&self, number: u64) -> Result<Vec<Review>> {
        let path = self.path(&format!(
            "/pulls/{number}/reviews?{}",
            self.dialect.paging()
        ));
        let mut standing: Vec<Review> = Vec::new();
        for json in self.client.list::<ReviewJson>(&path).await? {
            let author = user(json.user);
            match json.state.as_str() {
                "APPROVED" => standing.retain(|review| review.author != author),
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" if !json.dismissed => {
                    standing.push(Review {
                        id: json.id,
                        author,
                        body: json.body.unwrap_or_default(),
                    });
                }
                _ => {}
            }
        }
        Ok(standing)
    }

    async fn open_pulls(&self) -> Result<Vec<Pull>> {
        Ok(self
            .pulls("state=open")
            .await?
            .into_iter()
            .map(Pull::from)
            .collect())
    }

    async fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let mut candidates = self.dialect.pulls_from(self, branch).await?;
        candidates.retain(|json| json.head.branch() == branch && json.head.repo == json.base.repo);
        Ok(candidates
            .into_iter()
            .max_by_key(|json| json.number)
            .map(Pull::from))
    }

    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>> {
        self.dialect.labelling(self, number, label).await
    }

    async fn was_edited(&self, issue: &Issue, time: Timestamp) -> Result<bool> {
        Ok(issue.updated_at >= time && self.dialect.was_edited(self, issue, time).await?)
    }

    async fn jobs(&self, pull: &Pull) -> Result<Vec<Job>> {
        self.dialect.jobs(self, &pull.head).await
    }

    async fn log(&self, job: &Job) -> Result<Option<String>> {
        let Some(id) = self.dialect.log_id(self, job).await? else {
            return Ok(None);
        };
        if_readable(
            self.client
                .tail(&self.path(&format!("/actions/jobs/{id}/logs")))
                .await,
        )
    }

    async fn line_comments(&self, number: u64, review: &Review) -> Result<Vec<LineComment>> {
        self.dialect.line_comments(self, number, review).await
    }
}

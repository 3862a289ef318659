//! GitLab, where a pull request is a merge request and a comment is a note.

mod json;

use async_trait::async_trait;
use jiff::Timestamp;
use reeve_core::forge::CiState;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use self::json::{
    Discussion, IssueJson, JobJson, LabelEvent, MergeRequest, Note, Pipeline, Reviewer, user,
};
use crate::client::{Failure, escaped, if_readable};
use crate::{
    Client, Comment, Forge, Issue, Job, Labelling, LineComment, LogSource, NewPull, Project, Pull,
    PullChange, Result, Review, Thread, User, is_same_label,
};

/// The lowest access level that may push.
const DEVELOPER: u64 = 30;

pub(crate) struct GitLab {
    client: Client,
    project: String,
}

impl GitLab {
    pub fn new(client: Client, path: &str) -> Self {
        // A GitLab that is served from a folder has that before the group, unless git uses SSH.
        let folder = client
            .root()
            .path()
            .trim_start_matches('/')
            .trim_end_matches("api/v4/");
        let project = escaped(path.strip_prefix(folder).unwrap_or(path));
        Self { client, project }
    }

    fn path(&self, rest: &str) -> String {
        format!("projects/{}{rest}", self.project)
    }

    fn notes_path(&self, thread: Thread) -> String {
        self.path(&match thread {
            Thread::Issue(number) => format!("/issues/{number}/notes"),
            Thread::Pull(number) => format!("/merge_requests/{number}/notes"),
        })
    }

    async fn notes(&self, thread: Thread) -> Result<Vec<Note>> {
        Ok(self
            .client
            .list(&(self.notes_path(thread) + "?sort=asc&per_page=100"))
            .await?)
    }

    async fn merge_requests(&self, query: &str) -> Result<Vec<MergeRequest>> {
        Ok(self
            .client
            .list(&self.path(&format!("/merge_requests?{query}&per_page=100")))
            .await?)
    }

    async fn merge_request(&self, number: u64) -> Result<MergeRequest> {
        Ok(self
            .client
            .get(&self.path(&format!("/merge_requests/{number}")))
            .await?)
    }

    /// After a push, a merge request keeps its earlier pipeline for a while. A pipeline may also
    /// run on a trial merge, which has the head as a parent.
    async fn is_for(&self, pipeline: &Pipeline, head: &str) -> Result<bool> {
        if pipeline.sha == head {
            return Ok(true);
        }
        let path = self.path(&format!("/repository/commits/{}", escaped(&pipeline.sha)));
        let commit: Value = if_readable(self.client.get(&path).await)?.unwrap_or_default();
        Ok(commit["parent_ids"][1] == head)
    }
}

#[async_trait]
impl Forge for GitLab {
    async fn viewer(&self) -> Result<Option<User>> {
        Ok(if_readable(self.client.get("user").await)?.map(user))
    }

    async fn project(&self) -> Result<Project> {
        let json: Value = self.client.get(&self.path("")).await?;
        Ok(Project {
            default_branch: json["default_branch"].as_str().map(str::to_owned),
            may_push: match self.viewer().await? {
                Some(viewer) => self.may_write(&viewer).await?,
                None => None,
            },
        })
    }

    async fn may_write(&self, user: &User) -> Result<Option<bool>> {
        match self
            .client
            .get::<Value>(&self.path(&format!("/members/all/{}", user.id)))
            .await
        {
            Ok(member) => Ok(Some(member["access_level"].as_u64() >= Some(DEVELOPER))),
            Err(Failure::Refused(StatusCode::NOT_FOUND, _)) => Ok(Some(false)),
            Err(Failure::Refused(StatusCode::FORBIDDEN, _)) => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    // The labels `None` and `Any` are filters to GitLab, so each issue's own labels are checked.
    async fn issues_with(&self, label: &str) -> Result<Vec<Issue>> {
        let path = self.path(&format!(
            "/issues?state=opened&labels={}&per_page=100",
            escaped(label)
        ));
        let all: Vec<IssueJson> = self.client.list(&path).await?;
        Ok(all
            .into_iter()
            .map(Issue::from)
            .filter(|issue| issue.has_label(label))
            .collect())
    }

    async fn issue(&self, number: u64) -> Result<Issue> {
        let found = self
            .client
            .get::<IssueJson>(&self.path(&format!("/issues/{number}")))
            .await;
        found
            .map(Issue::from)
            .map_err(|failure| failure.missing_issue(number))
    }

    async fn labelling(&self, number: u64, label: &str) -> Result<Option<Labelling>> {
        let path = self.path(&format!(
            "/issues/{number}/resource_label_events?per_page=100"
        ));
        let mut events: Vec<LabelEvent> = self.client.list(&path).await?;
        events.retain(|event| {
            event.action == "add"
                && event.label["name"]
                    .as_str()
                    .is_some_and(|name| is_same_label(name, label))
        });
        let latest = events.into_iter().max_by_key(|event| event.created_at);
        Ok(latest.map(|event| Labelling {
            by: user(event.user),
            at: event.created_at,
        }))
    }

    async fn was_edited(&self, issue: &Issue, time: Timestamp) -> Result<bool> {
        // GitLab folds edits that follow each other into one note, and updates that.
        let is_later_edit = |note: &Note| {
            let is_edit = note.body.contains("changed the description")
                || note.body.contains("changed title");
            note.system && is_edit && note.created_at.max(note.updated_at) >= time
        };
        Ok(issue.updated_at >= time
            && self
                .notes(Thread::Issue(issue.number))
                .await?
                .iter()
                .any(is_later_edit))
    }

    // An internal note is not for a pull request or a public comment to repeat.
    async fn comments(&self, thread: Thread) -> Result<Vec<Comment>> {
        let notes = self.notes(thread).await?.into_iter();
        Ok(notes
            .filter(Note::is_public_comment)
            .map(Comment::from)
            .collect())
    }

    async fn comment(&self, thread: Thread, body: &str) -> Result<Comment> {
        let note: Note = self
            .client
            .write(
                Method::POST,
                &self.notes_path(thread),
                json!({ "body": body }),
            )
            .await?;
        Ok(note.into())
    }

    async fn open_pulls(&self) -> Result<Vec<Pull>> {
        Ok(self
            .merge_requests("state=opened")
            .await?
            .into_iter()
            .map(Pull::from)
            .collect())
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        self.merge_request(number).await.map(Pull::from)
    }

    async fn pull_from(&self, branch: &str) -> Result<Option<Pull>> {
        let mut found = self
            .merge_requests(&format!("source_branch={}", escaped(branch)))
            .await?;
        found.retain(|one| one.source_project_id == Some(one.target_project_id));
        Ok(found
            .into_iter()
            .map(Pull::from)
            .max_by_key(|pull| pull.number))
    }

    async fn create_pull(&self, new: &NewPull) -> Result<Pull> {
        let body = json!({ "source_branch": new.branch, "target_branch": new.base, "title": new.title, "description": new.body });
        let created: MergeRequest = self
            .client
            .write(Method::POST, &self.path("/merge_requests"), body)
            .await?;
        Ok(created.into())
    }

    async fn change_pull(&self, number: u64, change: PullChange<'_>) -> Result<()> {
        let body = match change {
            PullChange::Base(base) => json!({ "target_branch": base }),
            PullChange::Close => json!({ "state_event": "close" }),
        };
        let path = self.path(&format!("/merge_requests/{number}"));
        self.client.write::<Value>(Method::PUT, &path, body).await?;
        Ok(())
    }

    async fn jobs(&self, pull: &Pull) -> Result<Vec<Job>> {
        let Some(pipeline) = self.merge_request(pull.number).await?.head_pipeline else {
            return Ok(Vec::new());
        };
        if !self.is_for(&pipeline, &pull.head).await? {
            return Ok(Vec::new());
        }
        let state = pipeline.state();
        let mut failed = Vec::new();
        if state == CiState::Failed {
            // A bridge starts another pipeline, and has no log.
            for (kind, has_log) in [("jobs", true), ("bridges", false)] {
                let path = self.path(&format!(
                    "/pipelines/{}/{kind}?scope%5B%5D=failed&per_page=100",
                    pipeline.id
                ));
                let jobs: Vec<JobJson> =
                    if_readable(self.client.list(&path).await)?.unwrap_or_default();
                failed.extend(
                    jobs.into_iter()
                        .filter(|job| !job.allow_failure)
                        .map(|job| Job {
                            name: job.name,
                            state,
                            report: job.failure_reason.unwrap_or_default(),
                            log: has_log.then_some(LogSource::Job(job.id)),
                        }),
                );
            }
        }
        if failed.is_empty() {
            let report = pipeline.yaml_errors.unwrap_or_default();
            return Ok(vec![Job {
                name: "pipeline".to_owned(),
                state,
                report,
                log: None,
            }]);
        }
        Ok(failed)
    }

    async fn log(&self, job: &Job) -> Result<Option<String>> {
        let Some(LogSource::Job(id)) = job.log else {
            return Ok(None);
        };
        if_readable(
            self.client
                .tail(&self.path(&format!("/jobs/{id}/trace")))
                .await,
        )
    }

    // A review has no id, so the reviewer's latest note stands for it. GitLab adds one to a bare request.
    async fn change_requests(&self, number: u64) -> Result<Vec<Review>> {
        let mut reviewers: Vec<Reviewer> = self
            .client
            .list(&self.path(&format!("/merge_requests/{number}/reviewers")))
            .await?;
        reviewers.retain(|reviewer| reviewer.state == "requested_changes");
        if reviewers.is_empty() {
            return Ok(Vec::new());
        }
        let notes = self.notes(Thread::Pull(number)).await?;
        let review = |reviewer: Reviewer| {
            let author = user(Some(reviewer.user));
            let is_review = |note: &&Note| {
                note.is_public_comment() || note.body.starts_with("requested changes")
            };
            let latest = notes
                .iter()
                .filter(is_review)
                .rfind(|note| note.is_by(&author))?;
            Some(Review {
                id: latest.id,
                author,
                body: String::new(),
            })
        };
        Ok(reviewers.into_iter().filter_map(review).collect())
    }

    // A review's summary is a note like its others.
    async fn line_comments(&self, number: u64, review: &Review) -> Result<Vec<LineComment>> {
        let path = self.path(&format!(
            "/merge_requests/{number}/discussions?per_page=100"
        ));
        let discussions: Vec<Discussion> = self.client.list(&path).await?;
        let notes = discussions
            .into_iter()
            .flat_map(|discussion| discussion.notes);
        let own = notes.filter(|note| {
            note.is_public_comment() && note.resolved != Some(true) && note.is_by(&review.author)
        });
        Ok(own.map(LineComment::from).collect())
    }
}

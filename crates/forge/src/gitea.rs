//! What Gitea does its own way.

use async_trait::async_trait;
use jiff::Timestamp;
use reeve_core::comments::Comment;
use serde::Deserialize;

use crate::client::if_readable;
use crate::hub::json::{Account, Label, PullJson, Status, commented_line, user};
use crate::hub::{Dialect, Hub};
use crate::{Issue, Job, Labelling, LineComment, LogSource, Result, Review, is_same_label};

pub(crate) struct Gitea;

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    /// For a label, `1` if it was added.
    body: String,
    user: Option<Account>,
    label: Option<Label>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct ReviewComment {
    id: u64,
    user: Option<Account>,
    path: String,
    /// The line in the new file, or 0 if it was removed.
    position: u32,
    original_position: u32,
    diff_hunk: Option<String>,
    body: String,
}

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Linked>,
}

#[derive(Deserialize)]
struct Runs {
    workflow_runs: Vec<Linked>,
}

/// A run or a job of Actions.
#[derive(Deserialize)]
struct Linked {
    id: u64,
    html_url: String,
}

/// Reads a link that ends in `/actions/runs/RUN/jobs/JOB`.
fn job_at(link: &str) -> Option<LogSource> {
    let (run, job) = link.split_once("/actions/runs/")?.1.split_once("/jobs/")?;
    Some(LogSource::InRun {
        run: run.parse().ok()?,
        job: job.parse().ok()?,
    })
}

#[async_trait]
impl Dialect for Gitea {
    fn paging(&self) -> &'static str {
        "limit=50"
    }

    fn issues_query(&self) -> &'static str {
        "type=issues&limit=50"
    }

    /// Comments come all at once.
    fn comments_query(&self) -> &'static str {
        ""
    }

    /// The list cannot be narrowed to a branch. A pull request that is asked for is a recent one.
    async fn pulls_from(&self, hub: &Hub, _: &str) -> Result<Vec<PullJson>> {
        let mut pulls = hub.pulls("state=open").await?;
        let ended: Vec<PullJson> = hub
            .client
            .get(&hub.path("/pulls?state=closed&sort=recentupdate&limit=50"))
            .await?;
        pulls.extend(ended);
        Ok(pulls)
    }

    async fn labelling(&self, hub: &Hub, number: u64, label: &str) -> Result<Option<Labelling>> {
        let events: Option<Vec<Event>> = hub
            .client
            .get(&hub.path(&format!("/issues/{number}/timeline")))
            .await?;
        let adds_label = |event: &Event| {
            let is_added = event.kind == "label" && event.body == "1";
            is_added
                && event
                    .label
                    .as_ref()
                    .is_some_and(|added| is_same_label(&added.name, label))
        };
        let latest = events.into_iter().flatten().rfind(adds_label);
        Ok(latest.map(|event| Labelling {
            by: user(event.user),
            at: event.created_at,
        }))
    }

    /// An edit leaves no trace but the time of the last update, so any update counts.
    async fn was_edited(&self, _: &Hub, issue: &Issue, time: Timestamp) -> Result<bool> {
        // The labelling is itself an update.
        Ok(issue.updated_at > time)
    }

    async fn jobs(&self, hub: &Hub, commit: &str) -> Result<Vec<Job>> {
        let job = |status: Status| Job {
            log: status.target_url.as_deref().and_then(job_at),
            ..status.into_job()
        };
        Ok(hub.statuses(commit).await?.into_iter().map(job).collect())
    }

    async fn log_id(&self, hub: &Hub, job: &Job) -> Result<Option<u64>> {
        let Some(LogSource::InRun { run, job }) = job.log else {
            return Ok(None);
        };
        // The link has the run's number, and the API wants its id. Only an administrator of the
        // repository may look that up. Where the two are the same, no look-up is needed.
        let runs: Option<Runs> =
            if_readable(hub.client.get(&hub.path("/actions/runs?limit=50")).await)?;
        let mut runs = runs.into_iter().flat_map(|page| page.workflow_runs);
        let id = runs
            .find(|one| one.html_url.ends_with(&format!("/actions/runs/{run}")))
            .map_or(run, |one| one.id);
        let path = hub.path(&format!("/actions/runs/{id}/jobs?limit=50"));
        let jobs = if_readable(hub.client.list_in(&path, |page: Jobs| page.jobs).await)?;
        let link = format!("/actions/runs/{run}/jobs/{job}");
        Ok(jobs
            .into_iter()
            .flatten()
            .find(|one| one.html_url.ends_with(&link))
            .map(|one| one.id))
    }

    async fn line_comments(
        &self,
        hub: &Hub,
        number: u64,
        review: &Review,
    ) -> Result<Vec<LineComment>> {
        let path = hub.path(&format!("/pulls/{number}/reviews/{}/comments", review.id));
        let all: Vec<ReviewComment> = hub.client.get(&path).await?;
        // Anyone's reply to a comment is filed under the same review.
        let read = |json: ReviewComment| {
            let comment = Comment {
                path: Some(json.path),
                line: Some(json.position.max(json.original_position)),
                removed: json.position == 0,
                quote: commented_line(json.diff_hunk.as_deref()),
                text: json.body,
            };
            (user(json.user) == review.author).then_some(LineComment {
                id: json.id,
                comment,
            })
        };
        Ok(all.into_iter().filter_map(read).collect())
    }
}

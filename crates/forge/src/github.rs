//! What GitHub does its own way.

use async_trait::async_trait;
use jiff::Timestamp;
use reeve_core::comments::Comment;
use reeve_core::forge::CiState;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{escaped, if_readable};
use crate::hub::json::{Account, Label, PullJson, Status, commented_line, user};
use crate::hub::{Dialect, Hub};
use crate::{Issue, Job, Labelling, LineComment, LogSource, Result, Review, is_same_label};

const LAST_EDIT: &str = "query($owner: String!, $name: String!, $number: Int!) \
    { repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } } }";

pub(crate) struct GitHub;

#[derive(Deserialize)]
struct Event {
    event: String,
    actor: Option<Account>,
    label: Option<Label>,
    created_at: Timestamp,
}

/// A check run, a workflow run, or one job of that.
#[derive(Deserialize)]
struct Run {
    id: u64,
    name: Option<String>,
    conclusion: Option<String>,
    #[serde(default)]
    output: Value,
    #[serde(default)]
    app: Value,
}

#[derive(Deserialize)]
struct Runs {
    #[serde(alias = "workflow_runs", alias = "jobs")]
    check_runs: Vec<Run>,
}

impl Run {
    /// A cancelled job, or one that waits for a person, is not the agent's to mend.
    fn state(&self) -> CiState {
        match self.conclusion.as_deref() {
            Some("failure" | "timed_out" | "startup_failure") => CiState::Failed,
            Some("success" | "neutral" | "skipped") => CiState::Passed,
            _ => CiState::Pending,
        }
    }

    fn into_job(self, has_log: bool) -> Job {
        let report: Vec<&str> = ["title", "summary", "text"]
            .iter()
            .filter_map(|part| self.output[part].as_str())
            .collect();
        Job {
            state: self.state(),
            report: report.join("\n\n"),
            log: has_log.then_some(LogSource::Job(self.id)),
            name: self.name.unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
struct ReviewComment {
    id: u64,
    pull_request_review_id: Option<u64>,
    path: String,
    line: Option<u32>,
    original_line: Option<u32>,
    side: Option<String>,
    diff_hunk: Option<String>,
    body: String,
}

async fn events(hub: &Hub, number: u64) -> Result<Vec<Event>> {
    Ok(hub
        .client
        .list(&hub.path(&format!("/issues/{number}/events?per_page=100")))
        .await?)
}

/// `None` if the token may not read them.
async fn runs(hub: &Hub, path: String) -> Result<Option<Vec<Run>>> {
    if_readable(
        hub.client
            .list_in(&hub.path(&path), |page: Runs| page.check_runs)
            .await,
    )
}

/// The jobs of Actions alone, for a fine-grained token, which cannot read check runs.
async fn workflow_jobs(hub: &Hub, commit: &str) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for run in runs(hub, format!("/actions/runs?head_sha={commit}&per_page=100"))
        .await?
        .unwrap_or_default()
    {
        let mut failed = Vec::new();
        if run.state() == CiState::Failed {
            failed = runs(hub, format!("/actions/runs/{}/jobs?per_page=100", run.id))
                .await?
                .unwrap_or_default();
            failed.retain(|job| job.state() == CiState::Failed);
        }
        if failed.is_empty() {
            jobs.push(run.into_job(false));
        }
        jobs.extend(failed.into_iter().map(|job| job.into_job(true)));
    }
    Ok(jobs)
}

#[async_trait]
impl Dialect for GitHub {
    fn paging(&self) -> &'static str {
        "per_page=100"
    }

    fn issues_query(&self) -> &'static str {
        "per_page=100"
    }

    fn comments_query(&self) -> &'static str {
        "?per_page=100"
    }

    async fn pulls_from(&self, hub: &Hub, branch: &str) -> Result<Vec<PullJson>> {
        hub.pulls(&format!(
            "state=all&head={}",
            escaped(&format!("{}:{branch}", hub.owner))
        ))
        .await
    }

    async fn labelling(&self, hub: &Hub, number: u64, label: &str) -> Result<Option<Labelling>> {
        let adds_label = |event: &Event| {
            event.event == "labeled"
                && event
                    .label
                    .as_ref()
                    .is_some_and(|added| is_same_label(&added.name, label))
        };
        let latest = events(hub, number).await?.into_iter().rfind(adds_label);
        Ok(latest.map(|event| Labelling {
            by: user(event.actor),
            at: event.created_at,
        }))
    }

    async fn was_edited(&self, hub: &Hub, issue: &Issue, time: Timestamp) -> Result<bool> {
        let events = events(hub, issue.number).await?;
        if events
            .iter()
            .any(|event| event.event == "renamed" && event.created_at >= time)
        {
            return Ok(true);
        }
        // Enterprise Server has `/api/graphql` beside `/api/v3`.
        let path = if hub.client.root().path().ends_with("/v3/") {
            "../graphql"
        } else {
            "graphql"
        };
        let query = json!({ "query": LAST_EDIT, "variables": { "owner": hub.owner, "name": hub.name, "number": issue.number } });
        let answer: Option<Value> = if_readable(hub.client.write(Method::POST, path, query).await)?;
        Ok(
            match answer
                .as_ref()
                .and_then(|answer| answer.pointer("/data/repository/issue/lastEditedAt"))
            {
                Some(Value::Null) => false,
                Some(Value::String(edited)) => edited
                    .parse()
                    .ok()
                    .is_none_or(|edited: Timestamp| edited >= time),
                _ => true,
            },
        )
    }

    async fn jobs(&self, hub: &Hub, commit: &str) -> Result<Vec<Job>> {
        let statuses = if_readable(hub.statuses(commit).await)?.unwrap_or_default();
        let mut jobs: Vec<Job> = statuses.into_iter().map(Status::into_job).collect();
        let commit = escaped(commit);
        match runs(hub, format!("/commits/{commit}/check-runs?per_page=100")).await? {
            // The check run of a job of Actions has that job's id.
            Some(checks) => jobs.extend(checks.into_iter().map(|check| {
                let is_of_actions = check.app["slug"] == "github-actions";
                check.into_job(is_of_actions)
            })),
            None => jobs.extend(workflow_jobs(hub, &commit).await?),
        }
        Ok(jobs)
    }

    async fn log_id(&self, _: &Hub, job: &Job) -> Result<Option<u64>> {
        Ok(match job.log {
            Some(LogSource::Job(id)) => Some(id),
            _ => None,
        })
    }

    async fn line_comments(
        &self,
        hub: &Hub,
        number: u64,
        review: &Review,
    ) -> Result<Vec<LineComment>> {
        let all: Vec<ReviewComment> = hub
            .client
            .list(&hub.path(&format!("/pulls/{number}/comments?per_page=100")))
            .await?;
        let own = all
            .into_iter()
            .filter(|json| json.pull_request_review_id == Some(review.id));
        let read = |json: ReviewComment| LineComment {
            id: json.id,
            comment: Comment {
                path: Some(json.path),
                line: json.line.or(json.original_line),
                removed: json.side.as_deref() == Some("LEFT"),
                quote: commented_line(json.diff_hunk.as_deref()),
                text: json.body,
            },
        };
        Ok(own.map(read).collect())
    }
}

//! Reports on work, from stored records alone. No model is called.

pub mod audit;
pub mod brief;
pub mod chronicle;
pub mod forge_trouble;
pub mod listed;
pub mod pulse;
pub mod review;
pub mod search;
pub mod stalled;
pub mod stats;
pub mod thread;
pub mod titles;
pub mod totals;
pub mod workers;
pub mod workload;

use std::collections::HashMap;

use reeve_core::decision::Decision;
use reeve_core::forge::{IssueLink, PullRequest};
use reeve_core::id::{ArtifactId, TaskId};
use reeve_core::money::{Cost, Usd};
use reeve_core::page::Listed;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_core::text::headline;
use reeve_core::tree::WorkTree;
use reeve_store::Tx;
use schemars::JsonSchema;
use serde::Serialize;

use self::listed::Waiting;
use crate::Result;
use crate::work::tree;

/// How many items a narrative lists under one heading.
const LISTED: usize = 20;

/// One node of the work tree, as a report shows it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct NodeSummary {
    pub id: TaskId,
    pub kind: Kind,
    pub parent_id: Option<TaskId>,
    pub title: String,
    pub status: TaskStatus,
    pub agent: String,
    pub capability: String,
    pub depends_on: Vec<TaskId>,
    /// The status in words, with its cause.
    pub standing: String,
    /// Why the result was held back for review instead of being applied automatically.
    pub held_back: Vec<String>,
    /// The result that was accepted.
    pub artifact_id: Option<ArtifactId>,
    /// The cost of all the node's runs. In a pulse, this and `estimate_usd` include the nodes below
    /// it.
    pub cost_usd: Usd,
    /// The part of `cost_usd` that no provider has confirmed.
    pub unconfirmed_usd: Usd,
    /// The estimated cost of what has yet to run.
    pub estimate_usd: Usd,
    /// How many tasks at or below the node are not cancelled. `done` is how many of those are done.
    pub tasks: usize,
    pub done: usize,
    pub cancelled: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issue: Option<IssueLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_request: Option<Box<PullRequest>>,
}

/// A summary of each of `tasks`.
async fn summaries_of(tx: &mut Tx, tasks: &[Task]) -> Result<Vec<NodeSummary>> {
    let near = tree::around_all(tx, tasks).await?;
    summaries_in(tx, &near, tasks).await
}

/// Like [`summaries_of`], where `tree` already holds the tasks' prerequisites.
async fn summaries_in(tx: &mut Tx, tree: &WorkTree, tasks: &[Task]) -> Result<Vec<NodeSummary>> {
    let mut runs = HashMap::<TaskId, Vec<Receipt>>::new();
    for run in tx
        .runs_of(&tree::ids_of(
            tasks.iter().filter(|task| task.run_id.is_some()),
        ))
        .await?
    {
        runs.entry(run.task_id.clone()).or_default().push(run);
    }
    Ok(tasks
        .iter()
        .map(|task| NodeSummary::of(tree, task, runs.get(&task.id).map_or(&[], Vec::as_slice)))
        .collect())
}

impl NodeSummary {
    fn of(tree: &WorkTree, task: &Task, runs: &[Receipt]) -> Self {
        let latest = runs
            .iter()
            .find(|run| task.run_id.as_ref() == Some(&run.run_id));
        let cost: Cost = runs.iter().map(Receipt::cost).sum();
        let is_counted = task.kind == Kind::Task && task.status != TaskStatus::Cancelled;
        Self {
            id: task.id.clone(),
            kind: task.kind,
            parent_id: task.parent_id.clone(),
            title: task.title.clone(),
            status: task.status,
            agent: task.agent.clone(),
            capability: task.capability.clone(),
            depends_on: task.depends_on.clone(),
            standing: standing_after(tree, task, latest),
            held_back: latest.map(|run| task.held_back(run)).unwrap_or_default(),
            artifact_id: task.accepted().cloned(),
            cost_usd: cost.total,
            unconfirmed_usd: cost.unconfirmed,
            estimate_usd: Usd::ZERO,
            tasks: is_counted.into(),
            cancelled: (task.kind == Kind::Task && !is_counted).into(),
            done: (is_counted && task.status == TaskStatus::Done).into(),
            issue: task.issue.clone(),
            pull_request: task.pull_request.clone(),
        }
    }

    pub fn cost(&self) -> Cost {
        Cost::new(self.cost_usd, self.unconfirmed_usd)
    }

    fn add_cost(&mut self, cost: Cost) {
        let sum = self.cost() + cost;
        self.cost_usd = sum.total;
        self.unconfirmed_usd = sum.unconfirmed;
    }

    fn describe(&self) -> String {
        let pull_request = self.pull_request.iter().map(|pull| &pull.url);
        let urls = pull_request.chain(self.issue.iter().map(|issue| &issue.url));
        let links: String = urls.map(|url| format!(" <{url}>")).collect();
        format!(
            "{} ({} {}, {}): {}{links}",
            self.title,
            self.kind,
            self.id,
            self.capability,
            headline(&self.standing, 300)
        )
    }
}

/// A task's status, as a phrase to follow its name. `tree` must hold its prerequisites.
pub(crate) async fn standing(tx: &mut Tx, tree: &WorkTree, task: &Task) -> Result<String> {
    let run: Option<Receipt> = match &task.run_id {
        Some(run) => Some(tx.get(run.as_str()).await?),
        None => None,
    };
    Ok(standing_after(tree, task, run.as_ref()))
}

/// Like [`standing`], given the task's latest run.
fn standing_after(tree: &WorkTree, task: &Task, run: Option<&Receipt>) -> String {
    let held_back = run.map(|run| task.held_back(run)).unwrap_or_default();
    let review_note = if run.is_some_and(|run| run.applied) && task.pull_request.is_none() {
        " with no review"
    } else {
        ""
    };
    match (task.status, tree.waits_for(task)) {
        _ if !held_back.is_empty() => {
            format!("waits for your review{}", held_back_suffix(&held_back))
        }
        (TaskStatus::Queued | TaskStatus::Blocked, Some(waits)) => waits,
        (TaskStatus::Queued, None) => {
            let unlanded = task.unlanded.as_ref().map(|unlanded| &unlanded.reason);
            let feedback = task
                .open_pull_request()
                .and_then(|pull| pull.feedback.first());
            match unlanded.or(feedback.map(|first| &first.summary)) {
                Some(reason) => format!("goes back to its agent, since {reason}"),
                None => "is ready".to_owned(),
            }
        }
        (TaskStatus::Submitted, _) => match task.open_pull_request().and_then(|pull| pull.ci) {
            Some(ci) => format!("waits for a merge, with CI {ci}"),
            None => "waits for a merge".to_owned(),
        },
        (TaskStatus::Running, _) => "is running".to_owned(),
        (TaskStatus::Review, _) => "waits for your review".to_owned(),
        (TaskStatus::Cancelled, _) => "was cancelled".to_owned(),
        (TaskStatus::Done, _) => match (&task.resolution, &task.landed) {
            (Some(note), _) => format!("was resolved by hand. {note}")
                .trim_end()
                .to_owned(),
            (None, Some(landed)) if task.reverted.is_some() => {
                format!("landed on {}, and was reverted", landed.branch)
            }
            (None, Some(landed)) => format!("landed on {}{review_note}", landed.branch),
            (None, None) => format!("was accepted{review_note}"),
        },
        (status, _) => match (
            run.and_then(|run| run.error.as_ref()),
            run.and_then(|run| run.question.as_ref()),
        ) {
            (Some(error), _) => error.message.clone(),
            (None, _) if status == TaskStatus::Paused => "is paused".to_owned(),
            (None, Some(question)) => format!("asks: {question}"),
            (None, None) => "waits for your decision".to_owned(),
        },
    }
}

/// Why a result was held back, as a suffix for a sentence. Empty if it was not.
fn held_back_suffix(held_back: &[String]) -> String {
    if held_back.is_empty() {
        String::new()
    } else {
        format!(" (held back: {})", held_back.join("; "))
    }
}

/// A Markdown heading and its first items. Empty if there are no items.
fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: Vec<String> = items.into_iter().collect();
    section_of(heading, items.len(), items)
}

/// Like [`section`], where `items` are only the first of `total`.
fn section_of(heading: &str, total: usize, items: impl IntoIterator<Item = String>) -> String {
    let listed: Vec<String> = items
        .into_iter()
        .take(LISTED)
        .map(|item| format!("- {item}\n"))
        .collect();
    match total.saturating_sub(listed.len()) {
        _ if listed.is_empty() => String::new(),
        0 => format!("\n## {heading}\n\n{}", listed.concat()),
        more => format!("\n## {heading}\n\n{}- and {more} more\n", listed.concat()),
    }
}

fn with_status<'a>(
    summaries: &'a [NodeSummary],
    statuses: &'a [TaskStatus],
) -> impl Iterator<Item = String> {
    summaries
        .iter()
        .filter(|node| node.kind == Kind::Task && statuses.contains(&node.status))
        .map(NodeSummary::describe)
}

const STUCK: &[TaskStatus] = &[TaskStatus::Blocked, TaskStatus::Failed, TaskStatus::Paused];

fn describe_decision(decision: &Listed<Decision>) -> String {
    let Decision {
        id,
        task_id,
        summary,
        ..
    } = &decision.item;
    let title = decision.task_title.as_deref().unwrap_or_default();
    let summary = if summary.contains(title) {
        headline(summary, 200)
    } else {
        format!("{title}: {}", headline(summary, 200))
    };
    let check = if decision.check_passed == Some(false) && decision.held_back.is_empty() {
        " (its check failed)"
    } else {
        ""
    };
    let reasons: Vec<String> = decision
        .held_back
        .iter()
        .map(|reason| headline(reason, 200))
        .collect();
    format!(
        "{} {id} on task {task_id}: {summary}{check}{}",
        decision.kind(),
        held_back_suffix(&reasons)
    )
}

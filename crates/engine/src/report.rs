//! Says where work stands, from the record alone. No model is called.

mod brief;
mod pulse;

use reeve_core::decision::Decision;
use reeve_core::id::{ArtifactId, TaskId};
use reeve_core::money::Usd;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_core::text::headline;
use reeve_core::tree::WorkTree;
use reeve_store::{Filter, Tx};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::brief::Brief;
pub use self::pulse::Pulse;
use crate::Result;

/// How many items a narrative lists under one heading.
const LISTED: usize = 20;

/// One node of the work tree, as a report shows it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Line {
    pub id: TaskId,
    pub kind: Kind,
    pub parent_id: Option<TaskId>,
    pub title: String,
    pub status: TaskStatus,
    pub agent: String,
    pub capability: String,
    pub depends_on: Vec<TaskId>,
    /// Its status in words, with the cause.
    pub standing: String,
    /// The result that was accepted.
    pub artifact_id: Option<ArtifactId>,
    /// Of all its runs, and in a pulse those below it. So too the estimate, which is for what has yet to run.
    pub cost_usd: Usd,
    pub estimate_usd: Usd,
    /// The tasks at or below it that are not cancelled, and those of them that are done.
    pub tasks: usize,
    pub done: usize,
    pub cancelled: usize,
}

impl Line {
    async fn of(tx: &mut Tx, tree: &WorkTree, task: &Task) -> Result<Self> {
        let runs: Vec<Receipt> = if task.run_id.is_some() { tx.all(Filter::of(&task.id)).await? } else { Vec::new() };
        let counts = task.kind == Kind::Task && task.status != TaskStatus::Cancelled;
        Ok(Self {
            id: task.id.clone(),
            kind: task.kind,
            parent_id: task.parent_id.clone(),
            title: task.title.clone(),
            status: task.status,
            agent: task.agent.clone(),
            capability: task.capability.clone(),
            depends_on: task.depends_on.clone(),
            standing: standing(tx, tree, task).await?,
            artifact_id: task.accepted().cloned(),
            cost_usd: runs.iter().map(|run| run.cost_usd).sum(),
            estimate_usd: Usd::ZERO,
            tasks: counts.into(),
            cancelled: (task.kind == Kind::Task && !counts).into(),
            done: (counts && task.status == TaskStatus::Done).into(),
        })
    }

    fn told(&self) -> String {
        format!("{} ({} {}, {}): {}", self.title, self.kind, self.id, self.capability, headline(&self.standing, 300))
    }
}

/// Where a task stands, in words that follow its name. `tree` holds what it waits for.
pub async fn standing(tx: &mut Tx, tree: &WorkTree, task: &Task) -> Result<String> {
    let run: Option<Receipt> = match &task.run_id {
        Some(run) => Some(tx.get(run.as_str()).await?),
        None => None,
    };
    let (error, question, applied) = run.map_or((None, None, false), |run| (run.error, run.question, run.applied));
    let by = if applied { " with no review" } else { "" };
    Ok(match (task.status, tree.waits_for(task)) {
        (TaskStatus::Queued | TaskStatus::Blocked, Some(waits)) => waits,
        (TaskStatus::Queued, None) => "is ready".to_owned(),
        (TaskStatus::Running, _) => "is running".to_owned(),
        (TaskStatus::Review, _) => "waits for your review".to_owned(),
        (TaskStatus::Cancelled, _) => "was cancelled".to_owned(),
        (TaskStatus::Done, _) => match (&task.resolution, &task.landed) {
            (Some(note), _) => format!("was resolved by hand. {note}").trim_end().to_owned(),
            (None, Some(landed)) => format!("landed on {}{by}", landed.branch),
            (None, None) => format!("was accepted{by}"),
        },
        (status, _) => match (error, question) {
            (Some(error), _) => error.message,
            (None, _) if status == TaskStatus::Paused => "is paused".to_owned(),
            (None, Some(question)) => format!("asks: {question}"),
            (None, None) => "waits for your decision".to_owned(),
        },
    })
}

/// A heading and its first items, in Markdown; nothing if there are none.
fn section(heading: &str, items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let listed: String = items.by_ref().take(LISTED).map(|item| format!("- {item}\n")).collect();
    match items.count() {
        _ if listed.is_empty() => listed,
        0 => format!("\n## {heading}\n\n{listed}"),
        more => format!("\n## {heading}\n\n{listed}- and {more} more\n"),
    }
}

fn with_status<'a>(lines: &'a [Line], statuses: &'a [TaskStatus]) -> impl Iterator<Item = String> {
    lines.iter().filter(|line| line.kind == Kind::Task && statuses.contains(&line.status)).map(Line::told)
}

const STUCK: &[TaskStatus] = &[TaskStatus::Blocked, TaskStatus::Failed, TaskStatus::Paused];

fn told(decision: &Decision) -> String {
    format!("{} {} on task {}: {}", decision.kind, decision.id, decision.task_id, headline(&decision.summary, 200))
}

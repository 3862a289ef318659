//! Annotates lists of tasks or decisions with what a reader must know before they open one.

use std::collections::HashMap;

use reeve_core::decision::{Decision, DecisionStatus};
use reeve_core::id::{RunId, TaskId};
use reeve_core::page::{Listed, Page};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Purpose, Task, TaskStatus};
use reeve_store::Tx;

use crate::work::tree;
use crate::{Context, Result};

/// A task or decision whose result may be waiting for a person.
pub trait Waiting {
    /// The run that produced the waiting result.
    fn waiting_run(&self) -> Option<&RunId>;

    /// The task that the record is about, unless it is that task itself.
    fn other_task(&self) -> Option<&TaskId> {
        None
    }

    /// Whether approving the record would accept the result of its waiting run.
    fn offers_result(&self) -> bool;

    /// Whether the record is still in the state that `run` left it in.
    fn is_as_left_by(&self, run: &Receipt) -> bool;

    /// Why the result of `run` was held back for review. Empty unless this record still waits for
    /// that reason.
    fn held_back(&self, run: &Receipt) -> Vec<String> {
        if self.waiting_run() == Some(&run.run_id) && self.is_as_left_by(run) {
            run.held_back.clone()
        } else {
            Vec::new()
        }
    }
}

impl Waiting for Task {
    fn offers_result(&self) -> bool {
        self.status == TaskStatus::Review
    }

    fn waiting_run(&self) -> Option<&RunId> {
        let waits = matches!(self.status, TaskStatus::Review | TaskStatus::Blocked)
            && self.blocked_by.is_none();
        if waits { self.run_id.as_ref() } else { None }
    }

    fn is_as_left_by(&self, run: &Receipt) -> bool {
        self.status == run.task_status
    }
}

impl Waiting for Decision {
    fn offers_result(&self) -> bool {
        self.subject.is_result()
    }

    fn other_task(&self) -> Option<&TaskId> {
        Some(&self.task_id)
    }

    fn waiting_run(&self) -> Option<&RunId> {
        if self.status == DecisionStatus::Pending {
            self.run_id.as_ref()
        } else {
            None
        }
    }

    fn is_as_left_by(&self, run: &Receipt) -> bool {
        run.decision_id.as_ref() == Some(&self.id)
    }
}

pub(crate) async fn with_reasons<T: Waiting>(tx: &mut Tx, items: Vec<T>) -> Result<Vec<Listed<T>>> {
    let wanted: Vec<&RunId> = items.iter().filter_map(Waiting::waiting_run).collect();
    let runs: HashMap<RunId, Receipt> = tx
        .runs_with_ids(&wanted)
        .await?
        .into_iter()
        .map(|run| (run.run_id.clone(), run))
        .collect();
    let tasks = tree::load(tx, items.iter().filter_map(Waiting::other_task)).await?;
    let tasks: HashMap<&TaskId, &Task> = tasks.iter().map(|task| (&task.id, task)).collect();
    let listed = |item: T| {
        let run = item.waiting_run().and_then(|id| runs.get(id));
        let task = item.other_task().and_then(|id| tasks.get(id));
        Listed {
            held_back: run.map(|run| item.held_back(run)).unwrap_or_default(),
            task_cost_usd: task.map(|task| task.cost_usd),
            task_title: task.map(|task| task.title.clone()),
            task_issue: task.and_then(|task| task.issue.clone()),
            task_pull_request: task.and_then(|task| task.pull_request.clone()),
            is_plan: task.is_some_and(|task| {
                task.next == Purpose::Planning && task.status == TaskStatus::Review
            }),
            check_passed: run
                .filter(|_| item.offers_result())
                .and_then(Receipt::check_passed),
            item,
        }
    };
    Ok(items.into_iter().map(listed).collect())
}

/// A page of tasks or decisions, as a list shows it.
pub async fn page<T: Waiting>(cx: &Context, page: Page<T>) -> Result<Page<Listed<T>>> {
    Ok(Page {
        items: with_reasons(&mut cx.read().await?, page.items).await?,
        next: page.next,
    })
}

pub(crate) async fn one_task(cx: &Context, task: Task) -> Result<Listed<Task>> {
    Ok(with_reasons(&mut cx.read().await?, vec![task])
        .await?
        .swap_remove(0))
}

/// Why a task has not moved on.
#[derive(Debug, Clone, Default)]
pub struct WaitReasons {
    pub waits_for: Option<String>,
    /// Why the result was held back for review instead of being applied automatically.
    pub held_back: Vec<String>,
}

pub async fn wait_reasons(cx: &Context, node: &Task) -> Result<WaitReasons> {
    let held_back = one_task(cx, node.clone()).await?.held_back;
    let waits_for = tree::around(&mut cx.read().await?, node)
        .await?
        .waits_for(node);
    Ok(WaitReasons {
        waits_for,
        held_back,
    })
}

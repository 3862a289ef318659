//! Changes the options that a task's next run has.

use reeve_core::audit::event::TaskUpdated;
use reeve_core::id::TaskId;
use reeve_core::money::Usd;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::task::{Action, RunOptions, Task};

use super::{Control, MoveResult, check};
use crate::work::{lookup, tree};
use crate::{Context, Result};

/// `None` leaves an option as it is, and `Some(None)` takes it back to the usual.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OptionChanges {
    pub max_cost_usd: Option<Option<Usd>>,
    pub provider: Option<Option<Provider>>,
    pub model: Option<Option<String>>,
    pub check: Option<Option<String>>,
    /// Where a new check runs.
    pub check_folder: Option<String>,
}

impl OptionChanges {
    /// The options that are given a value.
    pub fn given(&self) -> RunOptions {
        RunOptions {
            max_cost_usd: self.max_cost_usd.flatten(),
            provider: self.provider.flatten(),
            model: self.model.clone().flatten(),
            check: self.check.clone().flatten(),
            check_folder: self.check_folder.clone(),
            ..RunOptions::default()
        }
    }

    fn clear(&self, task: &mut Task) {
        let options = &mut task.options;
        if self.max_cost_usd == Some(None) {
            options.max_cost_usd = None;
        }
        // A model belongs to its provider.
        let loses_provider = self.provider == Some(None) && options.provider.take().is_some();
        if loses_provider || self.model == Some(None) {
            options.model = None;
            task.takeover = None;
        }

        if self.check == Some(None) {
            options.check = None;
            options.check_folder = None;
        }
    }
}

/// Changes the options of `node`, or of the open tasks below it. A run that is under way keeps its own.
pub async fn change(cx: &Context, node: &TaskId, changes: &OptionChanges) -> Result<MoveResult> {
    let options = changes.given();
    cx.ensure_no_secret_in(&options)?;
    let cleared = |mut tasks: Vec<Task>| {
        tasks.retain(|task| task.is_runnable() && !task.status.is_over());
        tasks.iter_mut().for_each(|task| changes.clear(task));
        tasks
    };
    let control = Control {
        options,
        ..Action::Start.into()
    };
    let trials = cleared(tree::at_or_below(&mut cx.read().await?, node).await?);
    check::check_options(cx, &trials, &control).await?;

    let mut tx = cx.write().await?;
    let mut tasks = cleared(tree::at_or_below(&mut tx, node).await?);
    if tasks.is_empty() {
        return Err(Problem::new(
            Code::WrongState,
            format!("task {node} has nothing left to run"),
        ));
    }
    let mut events = Vec::new();
    for task in &mut tasks {
        task.set_options(control.options.clone());
        events.push(TaskUpdated {
            task_id: task.id.clone(),
            note: None,
            options: Some(task.options.clone()),
        });
    }
    tx.record_all(&cx.actor, events).await?;
    tx.update_tasks(&tasks).await?;
    tx.commit().await?;
    Ok(MoveResult {
        task: lookup::task(cx, node.as_str()).await?,
        changed: tasks.into_iter().map(|task| task.id).collect(),
    })
}

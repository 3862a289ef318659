//! Starts, pauses, resumes, restarts, resolves, cancels or hands off a task, or all that is below a node.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use reeve_core::artifact::ArtifactKind;
use reeve_core::autonomy::Autonomy;
use reeve_core::id::TaskId;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, Handoff, Kind, Move, Purpose, RunOptions, Task, TaskStatus, validate_text};
use reeve_store::Tx;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::decide::docket;
use crate::land::Intent;
use crate::route::{Selector, teach};
use crate::{Catalog, Engine, REEVE, Result, tree};

/// How many tasks are locked at once. Each lock is an open file.
const LOCKS_AT_ONCE: usize = 200;

#[derive(Debug, Clone)]
pub struct Control {
    pub action: Action,
    /// For the task's next run, or for the record.
    pub note: Option<String>,
    /// Whom to hand off to. One of the two will do.
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub options: RunOptions,
    /// Whether what it queues then runs as soon as it is ready, with no session.
    pub starts: bool,
}

impl From<Action> for Control {
    fn from(action: Action) -> Self {
        Self { action, note: None, agent: None, capability: None, options: RunOptions::default(), starts: false }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Controlled {
    #[serde(flatten)]
    pub task: Task,
    /// The tasks that were moved.
    pub changed: Vec<TaskId>,
}

/// Whether an action on `root` reaches `task`, which is `root` or lies below it.
pub fn reaches(action: Action, root: &Task, task: &Task) -> bool {
    let is_dropped = task.status == TaskStatus::Cancelled && root.status != TaskStatus::Cancelled;
    match action {
        _ if is_dropped => false,
        Action::Cancel | Action::Resolve => {
            !task.status.is_over() || task.status == TaskStatus::Cancelled && action == Action::Resolve
        }
        Action::Restart if !task.is_runnable() => task.status == TaskStatus::Cancelled,
        _ if !task.is_runnable() => false,
        Action::Start if task.id != root.id => {
            matches!(task.status, TaskStatus::Queued | TaskStatus::Paused) || task.blocked_by.is_some()
        }
        Action::Start | Action::Resume => task.status.after(Move::Resume).is_some(),
        _ => task.status == TaskStatus::Running || task.status.after(action.to_move()).is_some(),
    }
}

/// Refuses an action that `root` itself is in no state for.
pub fn ensure_reachable(action: Action, root: &Task) -> Result<()> {
    let holds_open_work = !root.is_runnable() && !root.status.is_over();
    if holds_open_work || reaches(action, root, root) { Ok(()) } else { root.clone().apply(action.to_move()) }
}

/// A start or a pause also holds for the tasks that it could not move, such as one in review that is later sent back.
async fn mark_started(tx: &mut Tx, node: &TaskId, started: bool) -> Result<()> {
    let root = tx.get(node.as_str()).await?;
    for (_, task) in tree::subtree(tx, root).await? {
        if task.is_runnable() && task.started != started && !task.status.is_over() && task.status != TaskStatus::Paused
        {
            tx.save(&Task { started, ..task }).await?;
        }
    }
    Ok(())
}

impl Engine {
    /// A running task is stopped first, in whichever process it runs, and its work is kept.
    pub async fn control(&self, node: &TaskId, control: &Control) -> Result<Controlled> {
        self.control_for(None, node, control).await
    }

    /// `agent` is the run that asks, if no person has approved.
    pub(crate) async fn control_for(
        &self,
        agent: Option<&Receipt>,
        node: &TaskId,
        control: &Control,
    ) -> Result<Controlled> {
        control.note.iter().try_for_each(|note| validate_text("note", note))?;
        let catalog = if control.action == Action::Handoff { Some(self.catalog().await?) } else { None };
        self.finish_landings().await?;
        let root = self.task(node.as_str()).await?;
        ensure_reachable(control.action, &root)?;
        let (mut changed, mut stopped) = (Vec::new(), HashMap::new());
        let mut handled: HashSet<TaskId> = agent.iter().map(|run| run.task_id.clone()).collect();
        // Before any write, so that an agent stops at once even while the database is locked.
        if root.status == TaskStatus::Running
            && !handled.contains(&root.id)
            && control.action != Action::Handoff
            && let Some(run) = &root.run_id
        {
            self.ask_run_to_stop(&root.id, run).await?;
            stopped.insert(root.id.clone(), (run.clone(), root.started));
        }
        loop {
            let mut tx = self.write().await?;
            let (mut locks, mut moved, mut is_busy) = (Vec::new(), Vec::new(), false);
            let now = tx.get(node.as_str()).await?;
            let (lessons, outline) = (tx.lessons().await?, tree::subtree(&mut tx, now).await?);
            let mut targets: Vec<Task> = outline.into_iter().map(|(_, task)| task).collect();
            targets.retain(|task| !handled.contains(&task.id) && reaches(control.action, &root, task));
            // A node is resolved only once all its parts are.
            targets.sort_by_key(|task| std::cmp::Reverse(task.kind));
            for mut task in targets {
                let may_be_landing =
                    matches!(task.status, TaskStatus::Review | TaskStatus::Blocked) && task.blocked_by.is_none();
                if let Some(run) = task.run_id.as_ref().filter(|_| task.status == TaskStatus::Running) {
                    if stopped
                        .insert(task.id.clone(), (run.clone(), task.started))
                        .is_none_or(|(asked, _)| asked != *run)
                    {
                        self.ask_run_to_stop(&task.id, run).await?;
                    }
                    is_busy = true;
                    continue;
                } else if may_be_landing {
                    let lock = if locks.len() < LOCKS_AT_ONCE { self.try_lock(task.id.as_str()).await? } else { None };
                    // A landing that was cut off is judged first: its push may still arrive.
                    let is_amid = tx.step::<Intent>(task.id.as_str()).await?.is_some();
                    let Some(lock) = lock.filter(|_| !is_amid) else {
                        is_busy = true;
                        continue;
                    };
                    locks.push(lock);
                } else if is_busy && !task.is_runnable() && control.action == Action::Resolve {
                    continue;
                }
                // It is paused only because it was stopped for this move.
                if let Some((_, started)) = stopped.get(&task.id).filter(|_| task.status == TaskStatus::Paused) {
                    task.apply(Move::Resume)?;
                    task.started = *started;
                }
                if let Some(catalog) = &catalog {
                    self.reassign(&mut task, catalog, &Selector::new(catalog, &lessons), control)?;
                }
                task.agent_moves += u32::from(agent.is_some());
                self.move_task(&mut tx, &mut task, control).await?;
                if control.action == Action::Handoff && task.id == root.id && agent.is_none() {
                    teach(&mut tx, &task).await?;
                }
                handled.insert(task.id.clone());
                moved.push(task);
            }
            if control.starts || control.action == Action::Pause {
                mark_started(&mut tx, node, control.starts).await?;
            }
            tree::settle(&mut tx, &moved).await?;
            tx.commit().await?;
            changed.extend(moved.into_iter().filter(Task::is_runnable).map(|task| task.id));
            if !is_busy {
                return Ok(Controlled { task: self.task(node.as_str()).await?, changed });
            }
            drop(locks);
            tokio::time::sleep(Duration::from_millis(25)).await;
            self.recover().await?;
        }
    }

    /// Takes back the start of the tasks at or below `node`, and any raised level that came with it.
    pub async fn stand_down(&self, node: &TaskId, reason: &str) -> Result<()> {
        let mut tx = self.write().await?;
        let root = tx.get(node.as_str()).await?;
        tx.record("task.stood_down", &self.actor, None, json!({ "task_id": node, "reason": reason })).await?;
        for (_, mut task) in tree::subtree(&mut tx, root).await? {
            let was_raised = task.options.autonomy.take_if(|level| *level > Autonomy::Supervised).is_some();
            if task.started || was_raised {
                tx.save(&Task { started: false, ..task }).await?;
            }
        }
        Ok(tx.commit().await?)
    }

    /// Moves one task that is not running, and withdraws what was being asked about it.
    pub(crate) async fn move_task(&self, tx: &mut Tx, task: &mut Task, control: &Control) -> Result<()> {
        let Control { action, note, .. } = control;
        let is_free = task.status == TaskStatus::Queued || task.paused_by_agent;
        task.apply(action.to_move())?;
        task.paused_by_agent = *action == Action::Pause && self.actor == REEVE && is_free;
        docket::supersede(tx, task).await?;
        match action {
            Action::Resolve => task.resolution = Some(note.clone().unwrap_or_default()),
            Action::Start | Action::Resume | Action::Restart if task.is_runnable() => {
                task.notes.extend(note.clone());
                task.options = control.options.clone().over(task.options.clone());
                task.started |= control.starts;
            }
            _ => {}
        }
        if *action == Action::Restart {
            task.artifact_id = None;
            self.reopen_above(tx, task).await?;
        }
        let data = json!({
            "task_id": task.id, "action": action, "note": note, "agent": task.agent, "capability": task.capability,
            "started": task.started, "autonomy": control.options.autonomy,
        });
        let event = if *action == Action::Handoff { "handed_off" } else { task.status.as_str() };
        tx.record(&format!("task.{event}"), &self.actor, None, data).await?;
        Ok(tx.save(task).await?)
    }

    pub(crate) async fn reopen_above(&self, tx: &mut Tx, task: &Task) -> Result<()> {
        let near = tree::around(tx, task).await?;
        let over: Vec<Task> = near.lineage(task).skip(1).filter(|node| node.status.is_over()).cloned().collect();
        for mut node in over {
            node.apply(Move::Reopen)?;
            tx.record("task.queued", &self.actor, None, json!({ "task_id": node.id })).await?;
            tx.save(&node).await?;
        }
        Ok(())
    }

    /// Gives `task` to another agent, with what the last one left.
    fn reassign(&self, task: &mut Task, catalog: &Catalog, selector: &Selector<'_>, control: &Control) -> Result<()> {
        if control.agent.is_none() && control.capability.is_none() {
            return Err(Problem::new(Code::InvalidInput, "a handoff needs an agent or a capability"));
        }
        if task.activity.is_some() || task.kind != Kind::Task || task.next == Purpose::RouteQuery {
            return Err(Problem::new(
                Code::WrongState,
                format!("{} {} has no specialist to change", task.kind, task.id),
            ));
        }
        let makes_diff = |task: &Task| {
            let found = catalog.capability(Some(&task.agent), &task.capability);
            found.is_ok_and(|(_, capability)| capability.produces == ArtifactKind::Diff)
        };
        let before = task.clone();
        selector.assign(task, control.agent.as_deref(), control.capability.as_deref())?;
        self.ensure_possible(task, catalog)?;
        task.routing = format!("{} handed it off from {}", self.actor, before.agent);
        // A change goes on in the files. Anything else is material for the new agent, and not its own draft.
        let artifact_id = task.artifact_id.clone().filter(|_| !(makes_diff(&before) && makes_diff(task)));
        task.artifact_id = task.artifact_id.take().filter(|_| artifact_id.is_none());
        task.handoffs.push(Handoff { from: before.agent, note: control.note.clone(), artifact_id });
        Ok(())
    }
}

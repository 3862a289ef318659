//! Starts, pauses, resumes, restarts, resolves, cancels or hands off a task, or all that is below a
//! node.

pub mod check;
mod operation;
pub mod options;

use std::collections::HashSet;

use reeve_core::actor::Actor;
use reeve_core::audit::event::{ByControl, MoveCause, TaskMoved, TaskStartCancelled};
use reeve_core::autonomy::Autonomy;
use reeve_core::id::TaskId;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, Move, RunOptions, Task, TaskStatus};
use reeve_store::Tx;
use schemars::JsonSchema;
use serde::Serialize;

use self::operation::MoveInProgress;
use self::operation::handoff::Reassigner;
use crate::landing::interrupted;
use crate::work::{ahead, decisions, lookup, tasks, tree};
use crate::{Context, Result};

/// A request to move tasks: the action and its arguments.
#[derive(Debug, Clone)]
pub struct Control {
    pub action: Action,
    /// For whoever works on the task next.
    pub note: Option<String>,
    /// The target of a handoff. Either `agent` or `capability` is enough.
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub options: RunOptions,
    /// Whether the tasks that the action queues run as soon as they are ready, without a session.
    pub starts: bool,
}

impl From<Action> for Control {
    fn from(action: Action) -> Self {
        Self {
            action,
            note: None,
            agent: None,
            capability: None,
            options: RunOptions::default(),
            starts: false,
        }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct MoveResult {
    #[serde(flatten)]
    pub task: Task,
    /// The tasks that were moved.
    pub changed: Vec<TaskId>,
}

/// Whether an action on `root` reaches `task`, which is `root` or lies below it.
pub(crate) fn reaches(action: Action, root: &Task, task: &Task) -> bool {
    let is_dropped = task.status == TaskStatus::Cancelled && root.status != TaskStatus::Cancelled;
    match action {
        _ if is_dropped => false,
        Action::Cancel | Action::Resolve => {
            !task.status.is_over()
                || task.status == TaskStatus::Cancelled && action == Action::Resolve
        }
        Action::Restart if !task.is_runnable() => task.status == TaskStatus::Cancelled,
        _ if !task.is_runnable() => false,
        Action::Start if task.id != root.id => {
            matches!(task.status, TaskStatus::Queued | TaskStatus::Paused)
                || task.blocked_by.is_some()
        }
        Action::Start | Action::Resume => task.status.after(Move::Resume).is_some(),
        _ => task.status == TaskStatus::Running || task.status.after(action.to_move()).is_some(),
    }
}

/// Refuses an action that the state of `root` itself does not allow.
pub(crate) fn ensure_reachable(action: Action, root: &Task) -> Result<()> {
    let holds_open_work = !root.is_runnable() && !root.status.is_over();
    if holds_open_work || reaches(action, root, root) {
        Ok(())
    } else {
        root.clone().apply(action.to_move())
    }
}

/// Returns whether the note is new. An action that is repeated does not repeat its note.
fn add_note(task: &mut Task, note: Option<&String>) -> bool {
    let is_new = note.is_some() && task.notes.last() != note;
    if is_new {
        task.notes.extend(note.cloned());
    }
    is_new
}

/// Applies `control` to `node` and the tasks below it. A running task is stopped first, whichever
/// process runs it, and its work is kept.
pub async fn act(cx: &Context, node: &TaskId, control: &Control) -> Result<MoveResult> {
    act_for(cx, None, node, control).await
}

/// Like [`act`]. `agent` is the run that asked for the action, if no person has approved it.
pub(crate) async fn act_for(
    cx: &Context,
    agent: Option<&Receipt>,
    node: &TaskId,
    control: &Control,
) -> Result<MoveResult> {
    cx.ensure_no_secret_in(&control.options)?;
    let note = control
        .note
        .as_ref()
        .map(|note| cx.secrets().redacted(note));
    let control = &Control {
        note,
        ..control.clone()
    };
    interrupted::finish_all(cx).await?;
    let root = lookup::task(cx, node.as_str()).await?;
    let mut targets = check::check_control(cx, &root, control).await?;
    targets.retain(|task| agent.is_none_or(|run| run.task_id != task.id));
    let (catalog, lessons);
    let mut reassigner = None;
    if control.action == Action::Handoff {
        catalog = cx.catalog().await?;
        lessons = cx.read().await?.lessons().await?;
        reassigner = Some(Reassigner::checked(
            cx, &catalog, &lessons, control, &targets,
        )?);
    }
    check::judge_cut_off_landings(cx, &tree::ids_of(&targets)).await?;
    drop(targets);

    let changed = MoveInProgress::new(cx, control, &root, agent, reassigner)
        .carry_out()
        .await?;
    Ok(MoveResult {
        task: lookup::task(cx, node.as_str()).await?,
        changed,
    })
}

/// Undoes the start of the tasks at or below `node`, and any raised autonomy level that came with
/// it.
pub async fn cancel_start(cx: &Context, node: &TaskId, reason: &str) -> Result<()> {
    let mut tx = cx.write().await?;
    tx.record(
        &cx.actor,
        None,
        TaskStartCancelled {
            task_id: node.clone(),
            reason: reason.to_owned(),
        },
    )
    .await?;
    let mut changed = Vec::new();
    for mut task in tree::at_or_below(&mut tx, node).await? {
        let was_raised = task
            .options
            .autonomy
            .take_if(|level| *level > Autonomy::Supervised)
            .is_some();
        if task.started || was_raised {
            changed.push(Task {
                started: false,
                ..task
            });
        }
    }
    tx.update_tasks(&changed).await?;
    Ok(tx.commit().await?)
}

/// Moves tasks that are not running, and withdraws their pending decisions.
pub(crate) async fn move_tasks(
    cx: &Context,
    tx: &mut Tx,
    tasks: &mut [Task],
    control: &Control,
) -> Result<()> {
    let Control { action, note, .. } = control;
    let pending = tx.tree().pending_about(&tree::ids_of(&*tasks)).await?;
    let with_card: HashSet<TaskId> = pending
        .into_iter()
        .map(|decision| decision.task_id)
        .collect();
    let mut events = Vec::new();
    for task in tasks.iter_mut() {
        if with_card.contains(&task.id) {
            decisions::supersede(tx, task).await?;
        }
        apply_control(cx, task, control)?;
        let by = ByControl {
            action: *action,
            note: note.clone(),
            agent: task.agent.clone(),
            capability: task.capability.clone(),
            started: task.started,
            autonomy: control.options.autonomy,
        };
        events.push(TaskMoved::of(task, MoveCause::Control(by)));
    }
    tx.record_all(&cx.actor, events).await?;
    tx.update_tasks(tasks).await?;
    if *action == Action::Restart {
        tx.forget_conversations(&tree::ids_of(&*tasks)).await?;
        tasks::reopen_ancestors(cx, tx, tasks).await?;
    }
    if !matches!(action, Action::Start | Action::Pause | Action::Resume) {
        for task in tasks.iter().filter(|task| !task.built_on_by.is_empty()) {
            ahead::withdraw_built_on(tx, task).await?;
        }
    }
    Ok(())
}

fn apply_control(cx: &Context, task: &mut Task, control: &Control) -> Result<()> {
    let Control { action, note, .. } = control;
    let is_queued_or_agent_paused = task.status == TaskStatus::Queued || task.paused_by_agent;
    task.apply(action.to_move())?;
    task.paused_by_agent =
        *action == Action::Pause && cx.actor == Actor::Reeve && is_queued_or_agent_paused;
    match action {
        // The resolution goes into the prompts of the tasks that depend on this one.
        Action::Resolve => task.resolution = Some(note.clone().unwrap_or_default()),
        // The note is stored in the task's `Handoff` record.
        Action::Handoff => {}
        _ if !task.is_runnable() => {}
        Action::Pause | Action::Cancel => {
            add_note(task, note.as_ref());
        }
        Action::Start | Action::Resume | Action::Restart => {
            add_note(task, note.as_ref());
            task.set_options(control.options.clone());
            task.started |= control.starts;
        }
    }
    let gives_work = matches!(
        action,
        Action::Start | Action::Resume | Action::Restart | Action::Handoff
    );
    if gives_work && cx.actor != Actor::Reeve {
        task.renew_cap();
    }
    if *action == Action::Restart {
        task.artifact_id = None;
    }
    Ok(())
}

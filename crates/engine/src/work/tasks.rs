//! Creates tasks. Adding a task never spends money.

use jiff::Timestamp;
use reeve_core::artifact::ArtifactKind;
use reeve_core::attachment::{self, Upload};
use reeve_core::audit::event::TaskUpdated;
use reeve_core::audit::event::{MoveCause, TaskCreated, TaskMoved};
use reeve_core::forge::IssueLink;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::UNRESTRICTED;
use reeve_core::router::Route;
use reeve_core::task::{Kind, Move, Priority, RunOptions, Task, TaskStatus, validate_text};
use reeve_core::tree::WorkTree;
use reeve_core::workspace::Land;
use reeve_store::Tx;

use super::routing::{self, Selector};
use super::tree::{self, settle};
use super::{lookup, pulls};
use crate::context::catalog::Catalog;
use crate::context::{forge, new_id};
use crate::{Context, Result};

#[derive(Debug, Clone, Default)]
pub struct NewTask {
    pub text: String,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub options: RunOptions,
    /// The branch to start from and to land on, in place of the one that is checked out.
    pub base: Option<String>,
    pub kind: Kind,
    /// A task id or a prefix of one, like the entries of `after`.
    pub parent: Option<String>,
    pub after: Vec<String>,
    /// Defaults to the parent's priority.
    pub priority: Option<Priority>,
    /// Whether a person chose `agent` because the router was unsure. If so, the router learns from
    /// the choice.
    pub teaches: bool,
    pub issue: Option<IssueLink>,
    pub attachments: Vec<Upload>,
}

pub async fn add(cx: &Context, new: NewTask) -> Result<Task> {
    let teaches = new.teaches;
    let (task, _) = draft(cx, new).await?;
    save_new(cx, &task, teaches).await
}

/// A new task for the current folder, branch and commit, with no agent yet.
pub(crate) async fn blank(cx: &Context, text: String) -> Result<Task> {
    validate_text("task", &text)?;
    let mut task = Task::new(new_id()?, cx.secrets().redacted(&text), Timestamp::now());
    if let Some(repository) = &cx.repository {
        let head = repository.head().await?;
        task.target_branch = head.branch;
        task.base_commit = head.commit;
    }
    let below_root = cx
        .folder
        .strip_prefix(cx.root())
        .ok()
        .map(|folder| folder.display().to_string());
    Ok(Task {
        folder: below_root.filter(|folder| !folder.is_empty()),
        ..task
    })
}

/// Builds the task for `new` without storing it. Also returns the catalog that was used.
pub(crate) async fn draft(cx: &Context, new: NewTask) -> Result<(Task, Catalog)> {
    cx.ensure_no_secret_in(&new.options)?;
    let catalog = cx.catalog().await?;
    let profile = catalog.policies.profile(UNRESTRICTED)?;
    let mut task = Task {
        kind: new.kind,
        options: new.options,
        issue: new.issue,
        attachments: attachment::accept(new.attachments, &profile, |text| {
            cx.secrets().redacted(text)
        })?,
        ..blank(cx, new.text).await?
    };
    if let Some(branch) = new.base {
        task.base_commit = Some(tip_of(cx, &branch, catalog.settings.land).await?);
        task.target_branch = Some(branch);
    }
    let lessons = cx.read().await?.lessons().await?;
    let text = routing::text_of(cx, &catalog, &task)?;
    let typed = std::mem::replace(&mut task.description, text);
    Selector::new(&catalog, &lessons).assign(
        &mut task,
        new.agent.as_deref(),
        new.capability.as_deref(),
    )?;
    task.description = typed;
    ensure_possible(cx, &task, &catalog)?;
    for prefix in &new.after {
        let prerequisite = lookup::task(cx, prefix).await?.id;
        if !task.depends_on.contains(&prerequisite) {
            task.depends_on.push(prerequisite);
        }
    }
    if let Some(parent) = &new.parent {
        let parent = lookup::task(cx, parent).await?;
        task.parent_id = Some(parent.id);
        task.priority = parent.priority;
    }
    if let Some(priority) = new.priority {
        task.priority = priority;
    }
    Ok((task, catalog))
}

async fn tip_of(cx: &Context, branch: &str, land: Land) -> Result<String> {
    let repository = cx.repository()?;
    if !branch.contains('\0') && repository.is_branch_name(branch).await? {
        if land == Land::PullRequest {
            return forge::connect(cx).await?.tip_of(branch).await;
        }
        if let Some(tip) = repository.branch_tip(branch).await? {
            return Ok(tip);
        }
    }
    let (place, hint) = if cx.is_shared() {
        ("origin", "push the branch first")
    } else {
        (
            "this repository",
            "name a local branch, as `git branch` lists it",
        )
    };
    Err(Problem::new(Code::NotFound, format!("{place} has no branch {branch:?}")).hint(hint))
}

/// Refuses a task that must produce a diff but has no commit to start from.
pub(crate) fn ensure_possible(cx: &Context, task: &Task, catalog: &Catalog) -> Result<()> {
    let produces = catalog
        .capability(Some(&task.agent), &task.capability)?
        .1
        .produces;
    if task.kind != Kind::Task || produces != ArtifactKind::Diff || task.base_commit.is_some() {
        return Ok(());
    }
    cx.repository()?;
    Err(Problem::new(
        Code::BadWorkspace,
        "a diff needs a commit to start from, and this branch has none",
    )
    .hint("make a first commit: `git add -A && git commit --allow-empty -m init`"))
}

/// Stores a task and returns its stored state, which is blocked if a prerequisite has already
/// failed.
pub(crate) async fn save_new(cx: &Context, task: &Task, teaches: bool) -> Result<Task> {
    let mut tx = cx.write().await?;
    if task.proposed_by.is_some() {
        // The parent may be done already, if the proposing task was its last part.
        reopen_ancestors(cx, &mut tx, std::slice::from_ref(task)).await?;
    }
    let near = tree::fitting(&mut tx, task).await?;
    insert(cx, &mut tx, task, &near).await?;
    if teaches {
        routing::teach(&mut tx, task).await?;
    }
    settle::settle(&mut tx, std::slice::from_ref(task)).await?;
    let task = tx.get(task.id.as_str()).await?;
    tx.commit().await?;
    Ok(task)
}

/// Stores `task` with its event and dependencies. `near` must contain its ancestors.
pub(crate) async fn insert(cx: &Context, tx: &mut Tx, task: &Task, near: &WorkTree) -> Result<()> {
    tx.record(&cx.actor, task.proposed_by.as_ref(), TaskCreated::of(task))
        .await?;
    tx.save(task).await?;
    tx.attachments().save(task).await?;
    if let Some(issue) = &task.issue {
        claim_issue(tx, task, issue).await?;
    }
    if task.is_runnable() {
        let waits: Vec<_> = near
            .lineage(task)
            .flat_map(|node| &node.depends_on)
            .map(|prerequisite| (&task.id, prerequisite))
            .collect();
        tx.add_waits(&waits).await?;
    }
    Ok(tx
        .remember(
            "task",
            task.id.as_str(),
            &task.id,
            &task.title,
            &task.description,
        )
        .await?)
}

pub(crate) async fn reopen_ancestors(cx: &Context, tx: &mut Tx, tasks: &[Task]) -> Result<()> {
    let mut nodes = tree::ancestors(tx, tasks).await?;
    nodes.retain(|node| node.status.is_over());
    for node in &mut nodes {
        node.apply(Move::Reopen)?;
    }
    let events = nodes
        .iter()
        .map(|node| TaskMoved::of(node, MoveCause::Parts {}));
    tx.record_all(&cx.actor, events.collect()).await?;
    Ok(tx.update_tasks(&nodes).await?)
}

/// The offline router's suggestion for a task that is about to be added, for a person to choose
/// from.
pub async fn suggest_route(cx: &Context, text: &str) -> Result<Route> {
    routing::route_of(cx, &blank(cx, text.to_owned()).await?).await
}

/// Adds a note for the task's next run.
pub async fn add_note(cx: &Context, prefix: &str, note: &str) -> Result<Task> {
    add_words(cx, prefix, note, |task| Ok(&mut task.notes)).await
}

/// Sends a message to the task's agent: at once if it is at work, and otherwise with its next run. A
/// submitted task is started for that, since the author of a pull request cannot review it.
pub async fn tell(cx: &Context, prefix: &str, note: &str) -> Result<Task> {
    add_words(cx, prefix, note, |task| {
        if task.status == TaskStatus::Submitted {
            task.apply(Move::Revise)?;
            task.renew_cap();
            task.started = true;
        }
        let id = &task.id;
        let (state, hint) = match task.status {
            _ if !task.is_runnable() => (
                "has no agent of its own".to_owned(),
                "name one of its tasks".to_owned(),
            ),
            TaskStatus::Review => (
                "waits for review".to_owned(),
                format!("send it back with `reeve decision revise {id} NOTE`"),
            ),
            status if status.is_over() => (
                format!("is {status}"),
                "make a new task with `reeve run`".to_owned(),
            ),
            _ => return Ok(&mut task.messages),
        };
        Err(Problem::new(Code::WrongState, format!("{} {id} {state}", task.kind)).hint(hint))
    })
    .await
}

/// Adds `note` to the list that `list_of` picks.
async fn add_words(
    cx: &Context,
    prefix: &str,
    note: &str,
    list_of: impl FnOnce(&mut Task) -> Result<&mut Vec<String>>,
) -> Result<Task> {
    validate_text("note", note)?;
    let note = cx.secrets().redacted(note);
    let id = lookup::task(cx, prefix).await?.id;
    let mut tx = cx.write().await?;
    let mut task: Task = tx.get(id.as_str()).await?;
    let was_submitted = task.status == TaskStatus::Submitted;
    list_of(&mut task)?.push(note.clone());
    let updated = TaskUpdated {
        task_id: id,
        note: Some(note),
        options: None,
    };
    tx.record(&cx.actor, None, updated).await?;
    if was_submitted && task.status == TaskStatus::Queued {
        let reason = "its agent was told something".to_owned();
        tx.record(
            &cx.actor,
            None,
            TaskMoved::of(&task, MoveCause::Requeued { reason }),
        )
        .await?;
    }
    tx.save(&task).await?;
    tx.commit().await?;
    Ok(task)
}

/// Notes that `task` is the one for `issue`. Fails if another is still at work on it.
async fn claim_issue(tx: &mut Tx, task: &Task, issue: &IssueLink) -> Result<()> {
    let keys = issue.keys();
    let keys = keys.each_ref().map(String::as_str);
    for id in tx.tasks_from(&keys).await?.into_values() {
        let other: Task = tx.get(id.as_str()).await?;
        if !other.status.is_over() {
            let message = format!(
                "issue {} has the task {id} already, which is {}",
                issue.number, other.status
            );
            return Err(Problem::new(Code::WrongState, message)
                .hint(format!("see it with `reeve task show {id}`")));
        }
    }
    tx.save_sources(&keys.map(|key| (key, &task.id))).await?;
    pulls::note(tx, &task.id, |_| ()).await
}

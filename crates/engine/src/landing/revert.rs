//! Undoes a landing with a new commit.

use reeve_core::artifact::Commits;
use reeve_core::commit_message::TASK_TRAILER;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Landed, Task, validate_text};
use reeve_core::text::some_of;
use reeve_repo::{Obstacle, Repository};

use super::target::{self, BranchUpdate, Intent};
use super::{ATTEMPTS, ensure_wanted, interrupted, keeps_moving, lock_branches};
use crate::context::progress::Watcher;
use crate::site::lock::{self, TaskGuard};
use crate::work::{lookup, verdict};
use crate::{Context, Result};

/// Reverts the commit that a task has landed, on the branch where it landed. `note` says why.
pub async fn revert(
    cx: &Context,
    prefix: &str,
    note: Option<String>,
    watcher: &Watcher,
) -> Result<Task> {
    let note = note.filter(|note| !note.trim().is_empty());
    if let Some(note) = &note {
        validate_text("note", note)?;
    }
    let note = note.map(|note| cx.secrets().redacted(&note));
    let task = lookup::task(cx, prefix).await?;
    landing_of(&task)?;
    let guard = lock::task(cx, task.id.as_str(), || async { ensure_wanted(watcher) }).await?;
    let guard = guard.in_worktree_of(&task);
    interrupted::finish(&guard).await?;
    let task = lookup::task(cx, task.id.as_str()).await?;
    let _landing_lock = lock_branches(&guard, watcher).await?;
    for _ in 0..ATTEMPTS {
        if let Some(landed) = attempt(&guard, &task, note.as_ref()).await? {
            let task = verdict::record_revert(&guard, &task.id, landed, note).await?;
            // If the intent cannot be removed now, the next command removes it.
            let _ = target::of(&guard).forget(&guard).await;
            return Ok(task);
        }
    }
    Err(keeps_moving())
}

fn landing_of(task: &Task) -> Result<&Landed> {
    let state = match (&task.landed, &task.reverted) {
        (Some(landed), None) if task.is_revertible() => return Ok(landed),
        (Some(_), None) => "was merged on the forge, so revert its pull request there".to_owned(),
        (_, Some(Landed { commit, .. })) => format!("is reverted already, by commit {commit}"),
        (None, None) => "has landed no commit".to_owned(),
    };
    Err(
        Problem::new(Code::WrongState, format!("task {} {state}", task.id)).hint(format!(
            "see where it stands with `reeve task show {}`",
            task.id
        )),
    )
}

/// Tries once. Returns `None` if the branch moved meanwhile.
async fn attempt(guard: &TaskGuard, task: &Task, note: Option<&String>) -> Result<Option<Landed>> {
    let repository = guard.repository()?;
    let Landed { branch, commit } = landing_of(task)?;
    let (tip, message) = find(repository, task).await?;
    let by_hand = format!("nothing has changed; revert it yourself with `git revert {commit}`");

    let tree_before = repository.tree_of(&format!("{commit}^")).await?;
    let inverse = Commits {
        base: commit.clone(),
        result: repository
            .private_commit(&tree_before, Some(commit), "Revert")
            .await?,
        dirty_base: false,
    };
    let replay = repository.replay(&inverse, &tip).await?;
    if !replay.conflicts.is_empty() {
        let files = some_of(&replay.conflicting_paths());
        let message = format!("later commits on {branch} have changed the same lines of {files}");
        return Err(Problem::new(Code::MergeConflict, message).hint(by_hand));
    }
    let on_branch = |commit| Landed {
        branch: branch.clone(),
        commit,
    };
    // Someone has undone it already.
    if replay.tree == repository.tree_of(&tip).await? {
        return Ok(Some(on_branch(tip)));
    }

    let subject = message.lines().next().unwrap_or_default();
    let reason = note
        .map(|note| format!("{}\n\n", note.trim()))
        .unwrap_or_default();
    let message = format!(
        "Revert \"{subject}\"\n\nThis reverts commit {commit}.\n\n{reason}Reeve-Reverts: {}\n",
        task.id
    );
    let intent = Intent {
        decision: lookup::decision(guard, task.id.as_str()).await?.id,
        actor: guard.actor.clone(),
        note: note.cloned(),
        landed: on_branch(repository.commit(&replay.tree, &tip, &message).await?),
        is_revert: true,
        opens: None,
    };
    let update = BranchUpdate {
        repository,
        intent: &intent,
        tip: Some(&tip),
        mark: &format!("tasks/{}/revert", task.id),
    };
    match target::of(guard).land(guard, update).await? {
        None => Ok(Some(intent.landed)),
        Some(Obstacle::Moved) => Ok(None),
        Some(Obstacle::Uncommitted(paths)) => {
            let message = format!(
                "the revert would write over your uncommitted work in {}",
                some_of(&paths)
            );
            Err(Problem::new(Code::MergeConflict, message)
                .hint("nothing has changed; commit, stash or move it, and try again"))
        }
    }
}

/// The tip of the branch that the task landed on, and the message of the task's commit there.
async fn find(repository: &Repository, task: &Task) -> Result<(String, String)> {
    let Landed { branch, commit } = landing_of(task)?;
    let refusal = |message: String| {
        Problem::new(Code::WrongState, message)
            .hint("find the change with `git log`, and revert it yourself")
    };
    let tip = match repository.branch_tip(branch).await? {
        Some(tip) if repository.contains(&tip, commit).await? => tip,
        _ => {
            return Err(refusal(format!(
                "the branch {branch} no longer has commit {commit}"
            )));
        }
    };
    let message = repository.message_of(commit).await?;
    if !message.contains(&format!("{TASK_TRAILER}: {}", task.id)) {
        return Err(refusal(format!(
            "task {} made no commit, since {branch} had its change already",
            task.id
        )));
    }
    Ok((tip, message))
}

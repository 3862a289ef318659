//! Applies a result with no review, where the run's level of autonomy allows.

use reeve_core::actor::Actor;
use reeve_core::audit::event::ApplyingEnded;
use reeve_core::autonomy::Autonomy;
use reeve_core::decision::DecisionStatus;
use reeve_core::problem::Code;
use reeve_core::receipt::Receipt;
use reeve_core::task::TaskStatus;

use super::decide;
use crate::closing::gate::Applying;
use crate::context::progress::{Progress, Watcher};
use crate::landing::{interrupted, queue};
use crate::site::lock::{self, Lock, TaskGuard};
use crate::tools::approval;
use crate::work::verdict::Verdict;
use crate::work::{autonomy, decisions, lookup};
use crate::{Context, Result};

/// Approves the result and the calls of a closed run that has passed its gate. A run that has
/// resolved a conflict has the head of the landing queue already.
pub(crate) async fn apply(
    guard: &TaskGuard,
    mut run: Receipt,
    head_of_queue: Option<Lock>,
    watcher: &Watcher,
) -> Result<Receipt> {
    let passed = run.autonomy >= Autonomy::Autonomous
        && run.task_status == TaskStatus::Review
        && run.held_back.is_empty();
    if !passed {
        return Ok(run);
    }
    let Some(id) = run.decision_id.clone() else {
        return Ok(run);
    };
    watcher.tell(Progress::Phase("applying the result".to_owned()));
    let reeve = guard.acting_as(Actor::Reeve);
    let note = Some(format!("applied at {}", run.autonomy));
    let card = lookup::card(guard, id.as_str()).await?;
    let approved = match card.decision.status {
        DecisionStatus::Approved => Ok(card.decision),
        _ => {
            async {
                let _head_of_queue = match head_of_queue {
                    None => queue::wait_to_land(guard, &run, watcher).await?,
                    held => held,
                };
                decide::carry_out(&reeve, card, Verdict::APPROVE, note, None, watcher).await
            }
            .await
        }
    };
    match approved {
        Err(problem) if problem.code == Code::Store => return Err(problem),
        // The step stays unfinished, so the result is applied once the forge answers.
        Err(problem) if problem.code == Code::ForgeUnavailable => {
            run.warnings.push(format!("{problem}; a server, a worker or `reeve forge sync` pushes the result once it answers"));
            return Ok(run);
        }
        Ok(_) => {
            run.applied = true;
            run.decision_id = None;
            let failures = approval::make_queued_calls(&reeve, &run).await?;
            run.warnings.extend(failures);
        }
        Err(problem) => {
            run.held_back.push(problem.message);
            let card = lookup::decision(guard, run.task_id.as_str()).await?;
            run.decision_id = (card.status == DecisionStatus::Pending).then_some(card.id);
        }
    }
    run.task_status = lookup::task(guard, run.task_id.as_str()).await?.status;
    let mut tx = guard.write().await?;
    run.warnings
        .extend(decisions::waiting_calls(&mut tx, &run.task_id).await?);
    let ended = ApplyingEnded {
        task_id: run.task_id.clone(),
        decision_id: run.decision_id.clone(),
        held_back: run.held_back.clone(),
    };
    tx.record(&Actor::Reeve, Some(&run.run_id), ended).await?;
    tx.save(&run).await?;
    tx.end_step::<Applying>(run.task_id.as_str()).await?;
    tx.commit().await?;
    Ok(run)
}

/// Applies the results that a process left unapplied when it died. Returns whether there were any.
pub(crate) async fn finish_applying(cx: &Context, watcher: &Watcher) -> Result<bool> {
    let tasks = cx.read().await?.tasks_in_step::<Applying>().await?;
    for task in &tasks {
        if let Some(guard) = lock::try_task(cx, task).await? {
            finish_applying_to(&guard, watcher).await?;
        }
    }
    Ok(!tasks.is_empty())
}

async fn finish_applying_to(guard: &TaskGuard, watcher: &Watcher) -> Result<()> {
    let task = guard.task_id();
    let Some(Applying { run }) = guard.read().await?.step(task).await? else {
        return Ok(());
    };
    let Some(finished) = watcher
        .cancel
        .run_until_cancelled(interrupted::finish(guard))
        .await
    else {
        return Ok(());
    };
    match finished {
        Err(problem) if problem.code == Code::ForgeUnavailable => return Ok(()),
        finished => finished?,
    }
    let run = lookup::receipt(guard, run.as_str()).await?;
    let decision = lookup::decision(
        guard,
        run.decision_id.as_ref().map_or(task, |id| id.as_str()),
    )
    .await?;
    // Since the run ended, a person may have decided the card or lowered the autonomy level.
    let is_still_due = match decision.status {
        DecisionStatus::Pending => {
            autonomy::level_now(&mut guard.read().await?, &run).await? >= run.autonomy
        }
        status => {
            let is_done = lookup::task(guard, task).await?.status != TaskStatus::Blocked;
            status == DecisionStatus::Approved
                && decision.decided_by == Some(Actor::Reeve)
                && is_done
        }
    };
    if is_still_due {
        return apply(guard, run, None, watcher).await.map(drop);
    }
    let mut tx = guard.write().await?;
    tx.end_step::<Applying>(task).await?;
    Ok(tx.commit().await?)
}

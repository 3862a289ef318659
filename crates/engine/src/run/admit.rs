//! Admits a run. The task's claim, the receipt and the hold on every cap commit together.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::{RunStarted, SandboxOptedOut, ToolAllowlistHarnessDelegated};
use reeve_core::budget::{Account, Estimate, Hold, Shortfall};
use reeve_core::id::{RunId, SessionId, TaskId};
use reeve_core::money::Usd;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Backend;
use reeve_core::receipt::{Enforcement, Receipt, SandboxLevel, ToolEnforcement};
use reeve_core::session::Session;
use reeve_core::task::{Move, Task, TaskStatus};
use reeve_store::Tx;

use super::journal::Journal;
use crate::Result;
use crate::context::new_id;
use crate::dispatch::{Dispatch, Starter};
use crate::site::lock::{Lock, TaskGuard};
use crate::spend::estimates;
use crate::spend::ledger::{self, Refusal};
use crate::work::tree::settle;
use crate::work::{ahead, decisions};

/// A run that has claimed its task, and has not begun the work yet.
pub(crate) struct Admitted {
    pub guard: TaskGuard,
    pub task: Task,
    pub receipt: Receipt,
    pub dispatch: Dispatch,
    pub journal: Journal,
    /// Whether a scheduler began the run for a started task, outside any session.
    pub is_background_run: bool,
    /// Held by a run that resolves a conflict, until its result has landed.
    pub head_of_queue: Option<Lock>,
}

pub(crate) async fn admit(
    guard: TaskGuard,
    task: Task,
    dispatch: Dispatch,
    starter: Starter<'_>,
    head_of_queue: Option<Lock>,
) -> std::result::Result<Admitted, Refusal> {
    let run: RunId = new_id()?;
    let journal = Journal::open(&guard, &run)?;
    let claimed = claim(&guard, task, &run, &dispatch, starter).await;
    if claimed.is_err() {
        let _ = reeve_repo::remove_folder(&guard.run_folder(&run));
    }
    let (task, receipt) = claimed?;
    Ok(Admitted {
        guard,
        task,
        receipt,
        dispatch,
        journal,
        is_background_run: matches!(starter, Starter::Worker),
        head_of_queue,
    })
}

/// Marks the task as running. If the run may not spend, its receipt's `error` says why. But if the
/// starter is a scheduler that can skip the task or wait for room, the refusal is returned as an
/// error, and the task stays as it was.
async fn claim(
    guard: &TaskGuard,
    wanted: Task,
    run: &RunId,
    dispatch: &Dispatch,
    starter: Starter<'_>,
) -> std::result::Result<(Task, Receipt), Refusal> {
    let quoted = estimates::quote(dispatch);
    let session_cap = if let Starter::Session(session) = starter {
        Some(session.terms.max_cost_usd)
    } else {
        None
    };
    let quote = quoted.clone().unwrap_or_default();
    let estimate =
        estimates::from_quote(guard, &wanted, &dispatch.access.model, quote, session_cap).await?;

    let mut tx = guard.write().await?;
    let mut task: Task = tx.get(wanted.id.as_str()).await?;
    task.ensure_startable()?;
    let may_go_ahead = match starter {
        Starter::Session(session) => session.terms.ahead,
        Starter::Operator => !task.built_on.is_empty(),
        Starter::Worker => false,
    };
    task.built_on = ahead::foundation(&mut tx, &task, may_go_ahead).await?;
    let is_scheduled = !matches!(starter, Starter::Operator);
    let has_moved = (&task.agent, &task.capability, task.next)
        != (&wanted.agent, &wanted.capability, wanted.next);
    if has_moved || (is_scheduled && task.status != TaskStatus::Queued) {
        return Err(Problem::new(
            Code::WrongState,
            format!("task {} was changed just now", task.id),
        )
        .into());
    }
    let session = if let Starter::Session(session) = starter {
        Some(&session.id)
    } else {
        None
    };
    let account = Account {
        agent: dispatch.agent.clone(),
        capability: dispatch.capability.name.clone(),
        session_id: session.cloned(),
    };
    if !is_scheduled {
        task.cap_used_usd = wanted.cap_used_usd;
    }
    let cap = wanted
        .options
        .max_cost_usd
        .unwrap_or(tx.ledger().budget().await?.per_run(&account));
    let max_cost = cap.saturating_sub(task.cap_used_usd);
    let is_partly_used = task.cap_used_usd > Usd::ZERO;
    // An estimate is for the whole task, and such a run only finishes it.
    let expected = if is_partly_used {
        estimate.estimate_usd.min(max_cost)
    } else {
        estimate.estimate_usd
    };
    // Require at least the room that the task's last run lacked. Otherwise a scheduler would start
    // the task again and again.
    let room_needed = if is_scheduled {
        task.room_needed_usd.unwrap_or(Usd::ZERO)
    } else {
        Usd::ZERO
    };
    let mut hold = Hold {
        run_id: run.clone(),
        task_id: wanted.id.clone(),
        model: dispatch.access.model.clone(),
        kind: dispatch.cap,
        max_cost: dispatch
            .ceiling
            .map_or(max_cost, |ceiling| ceiling.min(max_cost)),
        max_tokens: wanted.options.max_tokens,
        session_cap: None,
        account,
        estimate: expected.max(room_needed),
        spent: Usd::ZERO,
        tokens: 0,
        requests_in_flight: Vec::new(),
        room_needed: None,
    };
    if let Some(id) = session {
        hold.session_cap = Some(count_run_in_session(&mut tx, id, &task.id).await?);
    }
    let is_used_up = is_partly_used && max_cost == Usd::ZERO;
    let refusal = match quoted {
        _ if is_used_up => Some(used_up(&task, cap).into()),
        Ok(quoted) => ledger::place(&mut tx, &hold, quoted == Usd::ZERO, Timestamp::now()).await?,
        Err(unpriced) => Some(unpriced.into()),
    };
    let refusal = match (refusal, starter) {
        (Some(refusal), Starter::Session(_)) if !is_used_up => return Err(refusal),
        (Some(refusal), Starter::Worker) if stays_queued(&task, &refusal) => return Err(refusal),
        (refusal, _) => refusal.map(|refusal| refusal.problem),
    };

    let receipt = Receipt {
        error: refusal,
        worker_id: guard.worker.clone(),
        cap_used_usd: task.cap_used_usd,
        ..opening_receipt(&task, hold, estimate, dispatch)
    };
    let had_failed = task.status == TaskStatus::Failed;
    task.apply(Move::Claim)?;
    task.run_id = Some(run.clone());
    task.takeover.clone_from(&dispatch.takeover);
    // A session's terms apply to this run only, so a scheduled run's options are not stored.
    if !is_scheduled {
        task.options = wanted.options;
    }
    decisions::supersede(&mut tx, &mut task).await?;
    let actor = if is_scheduled {
        &Actor::Reeve
    } else {
        &guard.actor
    };
    tx.record(actor, Some(run), RunStarted::of(&receipt))
        .await?;
    tx.save(&receipt).await?;
    tx.save(&task).await?;
    ahead::register(&mut tx, &task).await?;
    if had_failed {
        settle::settle(&mut tx, std::slice::from_ref(&task)).await?;
    }
    if receipt.error.is_none() && dispatch.sandbox != SandboxLevel::default() {
        tx.record(
            &Actor::Reeve,
            Some(run),
            SandboxOptedOut {
                level: dispatch.sandbox,
            },
        )
        .await?;
    }
    if receipt.error.is_none() && dispatch.backend == Backend::Cli {
        let delegated = ToolAllowlistHarnessDelegated {
            provider: receipt.provider,
            tools: dispatch.capability.activity.tools.clone(),
        };
        tx.record(&Actor::Reeve, Some(run), delegated).await?;
    }
    tx.commit().await?;
    Ok((task, receipt))
}

fn used_up(task: &Task, cap: Usd) -> Problem {
    let message = format!(
        "the task has spent {} of its cap ({cap}), so reeve starts nothing more for it",
        task.cap_used_usd
    );
    Problem::new(Code::OverBudget, message).hint(format!(
        "give it its cap again with `reeve task resume {}`",
        task.id
    ))
}

/// Counts one more run among the session's, if that is still open, and returns the session's cap.
async fn count_run_in_session(tx: &mut Tx, id: &SessionId, task: &TaskId) -> Result<Usd> {
    let mut session: Session = tx.get(id.as_str()).await?;
    if !session.is_open() {
        return Err(Problem::new(
            Code::WrongState,
            format!("session {id} may start nothing more"),
        ));
    }
    session.run_count += 1;
    // Another process may have had to skip it.
    if let Some(index) = session
        .skipped
        .iter()
        .position(|skipped| skipped.task_id == *task)
    {
        session.skipped.remove(index);
        session.skipped_count -= 1;
    }
    tx.save(&session).await?;
    Ok(session.terms.max_cost_usd)
}

/// Whether a started task stays queued after a cap has refused it. A task that needs more than the
/// whole cap needs a person: a plan's tasks stay queued and share one card, and a standalone task
/// is blocked with a card of its own.
fn stays_queued(task: &Task, refusal: &Refusal) -> bool {
    match &refusal.shortfall {
        Some(Shortfall::Spent(spent)) => {
            spent.needed <= spent.cap.cap_usd || task.parent_id.is_some()
        }
        Some(Shortfall::Held) => true,
        None => false,
    }
}

fn opening_receipt(task: &Task, hold: Hold, estimate: Estimate, dispatch: &Dispatch) -> Receipt {
    let access = &dispatch.access;
    let provider = access.provider();
    let tools = match access.login {
        Some(_) => ToolEnforcement::HarnessDelegated,
        None => access
            .harness
            .tool_enforcement(&dispatch.capability.activity.tools),
    };
    Receipt {
        agent: hold.account.agent,
        capability: hold.account.capability,
        session_id: hold.account.session_id,
        autonomy: dispatch.grant.level,
        autonomy_basis: dispatch.grant.basis,
        suggests: dispatch.grant.suggests,
        explanation: dispatch.grant.explanation.clone(),
        provider: Some(provider),
        executor: access
            .harness
            .executor()
            .map(|executor| executor.name.clone()),
        harness: Some(access.harness.name().to_owned()),
        destination: dispatch.destination.clone(),
        open_web_sees: dispatch.open_web.clone(),
        backend: dispatch.backend,
        model: hold.model,
        auth: access.auth(),
        profile: dispatch.profile.name.clone(),
        enforcement: Enforcement {
            sandbox: dispatch.sandbox,
            tools,
            cap: hold.kind,
        },
        estimate_usd: estimate.estimate_usd,
        estimate_basis: estimate.estimate_basis,
        max_cost_usd: hold.max_cost,
        max_tokens: hold.max_tokens,
        ..Receipt::open(hold.run_id, task, Timestamp::now())
    }
}

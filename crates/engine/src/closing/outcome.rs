//! The effects of a run's end: its task's next state, the decision that a person is asked for, and
//! the evidence that is kept for later runs.

use reeve_core::actor::Actor;
use reeve_core::audit::event::SessionSkipped;
use reeve_core::autonomy::{Autonomy, Outcome};
use reeve_core::decision::{Decision, Subject};
use reeve_core::id::{RunId, SessionId, TaskId};
use reeve_core::money::Usd;
use reeve_core::plan::Proposal;
use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::provider::Auth;
use reeve_core::receipt::{CostBasis, Receipt, RunStatus};
use reeve_core::router::Route;
use reeve_core::session::{Session, SkippedTask};
use reeve_core::task::{Move, Purpose, Stop, Task, TaskStatus};
use reeve_store::Tx;

use crate::work::routing::{self, ORCHESTRATOR_REASON, Pick, picks_of};
use crate::work::tree::settle;
use crate::work::{ahead, decisions, lookup, plans};
use crate::{Context, Result};

/// A lost worker is seldom the task's fault, so the task gets more retries. They are limited, or a
/// task that crashes its machine would crash every worker in turn.
const EXTRA_RETRIES_FOR_LOST_WORKERS: u32 = 3;

/// The error of a run whose worker was told to stop at once.
pub(crate) fn handed_back() -> Problem {
    Problem::new(Code::Interrupted, "its worker was shut down").caused_by(Cause::HandedBack)
}

/// The error of a run that `stop` has ended.
pub(crate) fn stopped_by(stop: Stop) -> Problem {
    let message = match stop {
        Stop::Session => "its session was stopped; the next session takes it up",
        Stop::Server => "its server was shut down; the next server or session takes it up",
    };
    Problem::new(Code::Cancelled, message).caused_by(Cause::Stopped(stop))
}

/// Whether a session's run was admitted on its estimate, but reached the cap before its first
/// request. The session counts such a task as skipped.
pub(crate) fn is_skipped(run: &Receipt) -> bool {
    // No later session would have more room for a task that has used up its own cap.
    let is_used_up = run.cap_used_usd > Usd::ZERO
        && run
            .error
            .as_ref()
            .is_some_and(|error| error.cause == Some(Cause::TaskCap));
    run.session_id.is_some()
        && run.status == RunStatus::CapReached
        && run.requests == 0
        && !is_used_up
}

/// Whether `run` has spent all that was left of its task's cap.
fn has_spent_its_own_cap(run: &Receipt) -> bool {
    run.cost_usd >= run.max_cost_usd
}

/// Notes on a started task how much room it needs, if a period's cap stopped its run. Call this
/// before the run is closed.
pub(crate) async fn note_room_needed(cx: &Context, task: &TaskId, run: &RunId) -> Result<()> {
    let mut tx = cx.write().await?;
    let mut task: Task = tx.get(task.as_str()).await?;
    task.room_needed_usd = tx
        .ledger()
        .hold(run)
        .await?
        .and_then(|hold| hold.room_needed);
    tx.save(&task).await?;
    Ok(tx.commit().await?)
}

/// The router's own guess, if `run` was to pick its task's agent and did not.
pub(crate) async fn route_if_unanswered(cx: &Context, run: &Receipt) -> Option<Route> {
    if run.purpose != Purpose::Routing || run.error.is_none() {
        return None;
    }
    let task = lookup::task(cx, run.task_id.as_str()).await.ok()?;
    routing::route_of(cx, &task).await.ok()
}

/// Moves `task` to the state that follows from how `run` ended.
pub(crate) async fn move_on(
    cx: &Context,
    tx: &mut Tx,
    task: &mut Task,
    run: &Receipt,
) -> Result<()> {
    let code = run.error.as_ref().map(|error| error.code);
    let retries = cx.config.limits.retries;
    if run.purpose == Purpose::Amendment {
        return task.apply(if code.is_none() {
            Move::Offer
        } else {
            Move::Block
        });
    }
    if run.handed_to.is_some() {
        task.takeover.clone_from(&run.handed_to);
        if run.error.as_ref().and_then(Problem::outage).is_none() {
            return task.apply(Move::Requeue);
        }
    }
    if let (Some(session), Some(error)) = (&run.session_id, &run.error)
        && is_skipped(run)
    {
        task.apply(Move::Requeue)?;
        return skip_in_session(tx, session, task, &error.message).await;
    }
    let cause = run.error.as_ref().and_then(|error| error.cause);
    if let Some(Cause::Stopped(stop)) = cause {
        task.apply(Move::Pause)?;
        task.paused_by_stop = Some(stop);
        return Ok(());
    }
    if let Some(needed) = task.room_needed_usd
        && run.status == RunStatus::CapReached
        && task.started
        && !has_spent_its_own_cap(run)
    {
        task.apply(Move::Requeue)?;
        task.room_needed_usd = Some(needed);
        return Ok(());
    }
    if let Some(provider) = run.provider
        && code == Some(Code::LoginExpired)
        && !run.purpose.is_query()
    {
        // Only the first task is blocked with a decision. The others wait in the queue.
        let is_first = tx.awaiting_login(provider).await?.is_empty();
        return task.apply(if is_first { Move::Block } else { Move::Requeue });
    }
    // An outage is not the task's fault, so it uses up no retry. If each attempt costs money, the
    // attempts stop once they have together spent the task's cap.
    let is_outage =
        run.error.as_ref().and_then(Problem::outage).is_some() && !run.purpose.is_query();
    let is_billed = run.auth != Auth::Login && run.cost_usd > Usd::ZERO;
    if is_outage && !(is_billed && has_spent_its_own_cap(run)) {
        if let Some(id) = &run.session_id {
            let mut session: Session = tx.get(id.as_str()).await?;
            session.outage_count += 1;
            tx.save(&session).await?;
        }
        return task.apply(Move::Requeue);
    }
    let is_workers_fault =
        run.worker_id.is_some() && run.error.as_ref().is_some_and(is_machine_fault);
    if cause == Some(Cause::HandedBack) || (is_workers_fault && run.cost_usd == Usd::ZERO) {
        return task.apply(Move::Requeue);
    }
    let has_lost_worker =
        is_workers_fault || (code == Some(Code::Interrupted) && run.worker_id.is_some());
    match (run.purpose, code) {
        // A shell activity takes effect at once, so there is nothing to review, retry or resume.
        _ if run.provider.is_none() => task.apply(if code.is_none() {
            Move::Finish
        } else {
            Move::Fail
        }),
        (Purpose::RouteQuery | Purpose::LiveCheck, None) => task.apply(Move::Finish),
        // The caller receives the error directly, so nothing is left to do for the task.
        (Purpose::RouteQuery | Purpose::LiveCheck, Some(_)) => task
            .apply(Move::Fail)
            .and_then(|()| task.apply(Move::Cancel)),
        (Purpose::Routing, None) => {
            if let Some(Pick { agent, capability }) = picks_of(run).pop().flatten() {
                task.agent = agent;
                task.capability = capability;
                task.routing = ORCHESTRATOR_REASON.to_owned();
            }
            task.next = Purpose::Work;
            task.apply(Move::Requeue)
        }
        (Purpose::Routing, Some(code)) if code != Code::Cancelled && !has_lost_worker => {
            task.apply(Move::Block)
        }
        (_, None) if run.question.is_some() => task.apply(Move::Block),
        _ if has_lost_worker => task.conclude(
            run.status,
            Some(Code::Interrupted),
            retries.saturating_add(EXTRA_RETRIES_FOR_LOST_WORKERS),
        ),
        _ => task.conclude(run.status, code, retries),
    }
}

/// Queues the task again if its new result is built on one that has been sent back meanwhile.
pub(crate) async fn requeue_if_undermined(
    tx: &mut Tx,
    task: &mut Task,
    run: &mut Receipt,
) -> Result<()> {
    if task.status == TaskStatus::Review
        && let Some(foundation) = ahead::lost_foundation(tx, task).await?
    {
        task.apply(Move::Revise)?;
        task.built_on.clear();
        run.warnings.push(ahead::why_withdrawn(&foundation));
        // The foundation may have been cancelled, which strands the task.
        tx.save(task).await?;
        settle::settle(tx, std::slice::from_ref(task)).await?;
        *task = tx.get(task.id.as_str()).await?;
    }
    Ok(())
}

/// Clears the task's `--autonomy`, which applies to one run and its retries. An override that
/// lowers the level is kept.
pub(crate) async fn use_up_level(tx: &mut Tx, task: &mut Task, run: &Receipt) -> Result<()> {
    if run.purpose == Purpose::Work && task.status != TaskStatus::Queued {
        let setting = tx
            .levels()
            .await?
            .level(&run.agent, &run.capability)
            .max(Autonomy::Supervised);
        task.options.autonomy.take_if(|level| *level >= setting);
    }
    Ok(())
}

/// The decision to put to a person, if any, now that `run` has moved `task` to its next state.
pub(crate) fn decision_after(
    task: &Task,
    run: &Receipt,
    plan: Option<Proposal>,
    route: Option<Route>,
) -> Result<Option<Decision>> {
    let (subject, summary) = match (task.status, &run.error, plan) {
        (TaskStatus::Review, _, Some(plan)) => {
            let summary = plans::summary(task, &plan);
            (Subject::Plan(plan), summary)
        }
        (TaskStatus::Review, _, None) => (Subject::Result, task.title.clone()),
        (TaskStatus::Blocked, ..) if task.blocked_by.is_some() => return Ok(None),
        (TaskStatus::Blocked, None, _) => {
            (Subject::Question, run.question.clone().unwrap_or_default())
        }
        (TaskStatus::Blocked, Some(error), _)
            if run.purpose == Purpose::Routing && error.code != Code::LoginExpired =>
        {
            (
                Subject::Routing(route),
                format!(
                    "which agent? The best guess is {} {}",
                    task.agent, task.capability
                ),
            )
        }
        (TaskStatus::Blocked, Some(error), _) => (Subject::Blocker, error.message.clone()),
        _ => return Ok(None),
    };
    decisions::after(run, subject, summary).map(Some)
}

/// Saves a typical run as a sample for cost estimates, or a failed run as evidence for autonomy.
pub(crate) async fn learn(tx: &mut Tx, run: &Receipt) -> Result<()> {
    let is_typical =
        run.cost_basis != CostBasis::Estimated && run.requests > 0 && run.question.is_none();
    match run.error.as_ref().map(|error| error.code) {
        _ if run.purpose != Purpose::Work || run.provider.is_none() => {}
        None if run.handed_to.is_some() => tx.save_evidence(run, Outcome::Failed).await?,
        None if is_typical => tx.ledger().save_sample(run).await?,
        Some(Code::AgentFailed | Code::MaxIterations | Code::InvalidOutput | Code::TimedOut) => {
            tx.save_evidence(run, Outcome::Failed).await?;
        }
        _ => {}
    }
    Ok(())
}

/// Whether `error` is specific to this machine, so that another machine might succeed.
fn is_machine_fault(error: &Problem) -> bool {
    error.code == Code::OriginUnreachable || error.is_refused_key()
}

/// Counts a task that the session will not try again, and lists it if there is room.
pub(crate) async fn skip_in_session(
    tx: &mut Tx,
    id: &SessionId,
    task: &Task,
    reason: &str,
) -> Result<()> {
    let mut session: Session = tx.get(id.as_str()).await?;
    // Several processes may try the same task.
    if session.skipped.iter().any(|other| other.task_id == task.id) {
        return Ok(());
    }
    session.skipped_count += 1;
    if session.skipped.len() < Session::MAX_LISTED {
        let skipped = SkippedTask::new(task, reason);
        let data = SessionSkipped {
            session_id: id.clone(),
            task_id: task.id.clone(),
            reason: skipped.reason.clone(),
        };
        tx.record(&Actor::Reeve, None, data).await?;
        session.skipped.push(skipped);
    }
    Ok(tx.save(&session).await?)
}

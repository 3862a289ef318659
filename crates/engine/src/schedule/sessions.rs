//! Opens, shows, stops and ends autonomous sessions.

pub(crate) mod end;

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::{MoveCause, SessionStarted, SessionStopping, TaskMoved};
use reeve_core::id::{SessionId, TaskId};
use reeve_core::money::Cost;
use reeve_core::page::{Page, PageRequest};
use reeve_core::receipt::Receipt;
use reeve_core::session::{Session, SessionStatus, SkippedTask, Terms};
use reeve_core::task::{Move, RunShape, Stop, Task, TaskStatus};
use reeve_core::worker::{Worker, WorkerStatus};
use reeve_store::{Skipped, Tx};

use super::ready::ReadyTasks;
use crate::closing::gate::Applying;
use crate::context::{host, new_id};
use crate::dispatch::{Starter, lacking_here};
use crate::run::resolve;
use crate::site::lock::{self, Lock};
use crate::spend::estimates;
use crate::work::{ahead, lookup};
use crate::{Context, Result};

/// How many of its runs a session's summary shows.
const LATEST_RUNS: usize = 200;

/// Makes a session, and queues the tasks in its scope that a stop has paused. The session counts as
/// alive for as long as any process holds the returned lock.
pub async fn open(cx: &Context, terms: Terms) -> Result<(Session, Lock)> {
    ensure_workable(cx, &terms).await?;
    let id: SessionId = new_id()?;
    let lock = lock::take(cx, id.as_str(), || async { Ok(()) }).await?;
    let mut session = Session::new(id, terms, Timestamp::now());
    let mut tx = cx.write().await?;
    tx.record(
        &cx.actor,
        None,
        SessionStarted {
            session_id: session.id.clone(),
            terms: session.terms.clone(),
        },
    )
    .await?;
    // Save now: the session's position in the list of sessions is that of the latest event.
    tx.save(&session).await?;
    for mut task in tx
        .queue()
        .tasks_paused_by_a_stop(&session.terms.scope)
        .await?
    {
        let reason = match task.paused_by_stop {
            Some(Stop::Server) => "was paused when a server was shut down",
            _ => "was paused when an earlier session was stopped",
        };
        requeue_paused(&mut tx, &mut task, Some(&session.id)).await?;
        session.resumed_count += 1;
        if session.resumed.len() < Session::MAX_LISTED {
            session.resumed.push(SkippedTask::new(&task, reason));
        }
    }
    tx.save(&session).await?;
    tx.commit().await?;
    Ok((session, lock))
}

/// Fails if none of the ready tasks could run, so that the operator learns of it before leaving.
async fn ensure_workable(cx: &Context, terms: &Terms) -> Result<()> {
    let catalog = cx.catalog().await?;
    let mut paused = cx
        .read()
        .await?
        .queue()
        .tasks_paused_by_a_stop(&terms.scope)
        .await?;
    let mut ready = ReadyTasks::new(&terms.scope, false, terms.ahead);
    let mut tried = Skipped::default();
    let mut obstacle = None;
    while let Some(task) = ready.next(cx, &tried).await?.or_else(|| paused.pop()) {
        let shape = RunShape::of(&task);
        if tried.shapes.contains(&shape) {
            continue;
        }
        tried.shapes.push(shape);
        let task = Task {
            options: terms.apply(task.options.clone()),
            ..task
        };
        let dispatch = resolve::resolve(cx, &task, &catalog, Starter::Worker).await;
        if lacking_here(cx, &task, &dispatch).is_some() && has_worker_for(cx, &task).await? {
            return Ok(());
        }
        match dispatch.and_then(|dispatch| estimates::quote(&dispatch)) {
            Ok(_) => return host::probe(&cx.host()).await,
            Err(problem) => obstacle = obstacle.or(Some(problem)),
        }
    }
    obstacle.map_or(Ok(()), Err)
}

/// Whether a worker that takes sessions' tasks may have the provider for `task`.
pub(crate) async fn has_worker_for(cx: &Context, task: &Task) -> Result<bool> {
    if !cx.is_shared() {
        return Ok(false);
    }
    let wanted = task.options.provider;
    let has_provider = |worker: &Worker| {
        worker
            .providers
            .iter()
            .any(|one| wanted.is_none_or(|wanted| wanted == *one))
    };
    let workers = cx.read().await?.workers().await?;
    Ok(workers
        .iter()
        .any(|worker| worker.status == WorkerStatus::Working && has_provider(worker)))
}

/// Whether any process has a run of the session under way, or is applying the result of one. Only
/// with a shared store can that be another than the session's own, so otherwise this is false.
pub(crate) async fn has_shared_work(cx: &Context, id: &SessionId) -> Result<bool> {
    if !cx.is_shared() {
        return Ok(false);
    }
    let mut tx = cx.read().await?;
    let holds = tx.ledger().holds().await?;
    if holds
        .iter()
        .any(|hold| hold.account.session_id.as_ref() == Some(id))
    {
        return Ok(true);
    }
    let mut applying = Vec::new();
    for task in tx.tasks_in_step::<Applying>().await? {
        if let Some(Applying { run }) = tx.step(&task).await?
            && tx.get::<Receipt>(run.as_str()).await?.session_id.as_ref() == Some(id)
        {
            applying.push(task);
        }
    }
    drop(tx);
    if applying.is_empty() {
        return Ok(false);
    }
    let held = cx.store.held(&cx.workspace.id).await?;
    Ok(applying.iter().any(|task| held.contains(task)))
}

pub async fn find(cx: &Context, prefix: &str) -> Result<Session> {
    let mut tx = cx.read().await?;
    let mut session: Session = lookup::find(&mut tx, prefix).await?;
    bring_up_to_date(&mut tx, &mut session).await?;
    Ok(session)
}

pub async fn list(cx: &Context, page: PageRequest) -> Result<Page<Session>> {
    let mut tx = cx.read().await?;
    let Page { items: ids, next } = tx.queue().session_ids(page).await?;
    let mut items = Vec::new();
    for id in ids {
        let mut session: Session = tx.get(id.as_str()).await?;
        bring_up_to_date(&mut tx, &mut session).await?;
        session.shorten_lists();
        items.push(session);
    }
    Ok(Page { items, next })
}

/// The session's latest runs, oldest first, each with its task.
pub async fn runs_of(cx: &Context, session: &Session) -> Result<Vec<(Receipt, Task)>> {
    let mut runs = Vec::new();
    for run in &session.receipts[session.receipts.len().saturating_sub(LATEST_RUNS)..] {
        let receipt = lookup::receipt(cx, run.as_str()).await?;
        let task = lookup::task(cx, receipt.task_id.as_str()).await?;
        runs.push((receipt, task));
    }
    Ok(runs)
}

/// The tasks of `runs` whose results have passed and wait for review, each after those that it is
/// built on. Empty unless some are built on others.
pub async fn landing_order(cx: &Context, runs: &[(Receipt, Task)]) -> Result<Vec<TaskId>> {
    let mut tx = cx.read().await?;
    let mut order = Vec::new();
    let mut is_stacked = false;
    for (run, task) in runs {
        if task.run_id.as_ref() == Some(&run.run_id) {
            ahead::add_result(&mut tx, task, &mut order).await?;
            is_stacked |= task.status == TaskStatus::Review && !task.built_on.is_empty();
        }
    }
    order.retain(|_| is_stacked);
    Ok(order.into_iter().map(|one| one.task_id).collect())
}

pub(crate) async fn ask_to_stop(cx: &Context, id: &SessionId) -> Result<()> {
    let mut tx = cx.write().await?;
    let session: Session = tx.get(id.as_str()).await?;
    if session.status == SessionStatus::Running && !session.stop_requested {
        tx.record(
            &cx.actor,
            None,
            SessionStopping {
                session_id: id.clone(),
            },
        )
        .await?;
        tx.save(&Session {
            stop_requested: true,
            ..session
        })
        .await?;
    }
    Ok(tx.commit().await?)
}

/// Fills in the fields that are not stored while a session runs.
async fn bring_up_to_date(tx: &mut Tx, session: &mut Session) -> Result<()> {
    session.fill_in_counts();
    let Cost { total, unconfirmed } = tx.ledger().cost_of_session(&session.id).await?;
    session.cost_usd = total;
    session.unconfirmed_usd = unconfirmed;
    if session.receipts.len() < session.run_count {
        session.receipts = tx.queue().runs_in(session).await?;
    }
    Ok(())
}

/// Queues a task that a stop has paused, for `session` or for a server.
pub(crate) async fn requeue_paused(
    tx: &mut Tx,
    task: &mut Task,
    session: Option<&SessionId>,
) -> Result<()> {
    let stop = task.paused_by_stop;
    task.apply(Move::Resume)?;
    // A server runs only started tasks.
    task.started = stop == Some(Stop::Server);
    let cause = MoveCause::TakenUp {
        started: task.started,
        paused_by_stop: stop,
        session_id: session.cloned(),
    };
    let data = TaskMoved::of(task, cause);
    tx.record(&Actor::Reeve, None, data).await?;
    Ok(tx.save(task).await?)
}

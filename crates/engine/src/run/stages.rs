//! The stages of a run, in order: resolve, admit, prepare, execute, collect, check, close, apply.
//! Execute, collect and check repeat while the agent repairs its change.

use reeve_core::artifact::ArtifactKind;
use reeve_core::problem::Code;
use reeve_core::receipt::Receipt;
use reeve_core::session::Session;
use reeve_core::task::{Purpose, Stop, Task};

use super::admit::{self, Admitted};
use super::prompt::Earlier;
use super::resolve;
use super::work::Work;
use crate::closing::{close, outcome};
use crate::context::catalog::Catalog;
use crate::context::progress::{Progress, Watcher};
use crate::dispatch::Starter;
use crate::forge::comments;
use crate::landing::queue;
use crate::review::apply;
use crate::site::lock;
use crate::work::{lookup, tasks};
use crate::{Context, Result};

/// Whether the task of a run is in the store yet.
pub(crate) enum TaskIs {
    Stored,
    /// The task is stored only after its run is resolved, so that a task which cannot start is not
    /// left behind.
    New {
        teaches: bool,
    },
}

/// Does one run that a person has asked for. A scheduler handles refusals differently, so it
/// resolves and admits its runs itself, and then calls [`run_admitted`].
pub(crate) async fn run_once(
    cx: &Context,
    task: Task,
    task_is: TaskIs,
    catalog: &Catalog,
    watcher: &Watcher,
) -> Result<Receipt> {
    // Resolve: which agent, harness, model, profile, caps and level.
    let dispatch = resolve::resolve(cx, &task, catalog, Starter::Operator).await?;
    let task = match task_is {
        TaskIs::New { teaches } => tasks::save_new(cx, &task, teaches).await?,
        TaskIs::Stored => task,
    };

    // Admit: take the task's lock, claim the task, and hold the estimate under every cap.
    let startable = || async { lookup::task(cx, task.id.as_str()).await?.ensure_startable() };
    let guard = lock::task(cx, task.id.as_str(), startable).await?;
    let head_of_queue = match task.unlanded {
        Some(_) => Some(queue::take(cx, watcher).await?),
        None => None,
    };
    let admitted = admit::admit(guard, task, dispatch, Starter::Operator, head_of_queue)
        .await
        .map_err(|refusal| refusal.problem)?;

    // Boxed, as each caller's future would otherwise hold a whole run, and overflow a thread's
    // stack.
    Box::pin(run_admitted(admitted, watcher)).await
}

/// Takes an admitted run through its other stages. However the work ends, the run is closed with a
/// receipt.
pub(crate) async fn run_admitted(admitted: Admitted, watcher: &Watcher) -> Result<Receipt> {
    let Admitted {
        guard,
        task,
        receipt,
        dispatch,
        journal,
        is_background_run,
        head_of_queue,
    } = admitted;
    let guard = guard.in_worktree_of(&task);
    if receipt.error.is_some() {
        let receipt = close::close(&guard, receipt, None).await?;
        comments::post_or_warn(&guard, &task, watcher).await;
        return Ok(receipt);
    }
    tracing::debug!(target: "run", task = %task.id, run = %receipt.run_id, "admitted");
    watcher.tell(Progress::Started {
        task: task.clone().into(),
        receipt: receipt.clone().into(),
    });
    let (mut supervision, steps) = guard.supervision(dispatch.timeout, watcher);
    supervision.web.is_open = dispatch.open_web.is_some();
    let recording = journal.keep(
        &guard,
        receipt.clone(),
        steps,
        supervision.cancel.clone(),
        watcher,
    );
    let mut work = Work::new(&guard, &task, &dispatch, watcher, supervision, receipt);

    let stages = async |work: &mut Work<'_>| {
        let host = work.open_sandbox().await?;
        match (task.next, dispatch.capability.produces) {
            (Purpose::LiveCheck, _) => return work.check_live(&host).await,
            (Purpose::Routing | Purpose::RouteQuery, _) => return work.pick_agents(&host).await,
            (_, ArtifactKind::Document) if dispatch.destination.is_none() => {
                // Prepare: the briefing, and the workspace's files to read.
                work.gather_briefing().await?;
                let sandbox = work.sandbox_for_reading(&host).await?;
                // Execute: the agent's answer is the document.
                let earlier = Earlier {
                    answer: work.earlier_answer().await?,
                    ..Earlier::default()
                };
                work.write_document(sandbox, earlier).await?;
            }
            // A document that is saved becomes a diff too.
            (_, ArtifactKind::Diff | ArtifactKind::Document) => {
                // Prepare: the briefing, and a private checkout in the project's environment.
                work.gather_briefing().await?;
                let supervision = work.supervision.clone();
                let shop = work.workshop(guard.repository()?, &host, &supervision);
                let (prepared, start) = Box::pin(work.prepare_checkout(shop)).await?;
                // Execute and collect: the agent works, and its change is imported if the profile
                // allows it. Check: in a fresh checkout of exactly that commit.
                Box::pin(work.make_change(&prepared, start)).await?;
            }
        }
        work.take_output()
    };
    let working = async {
        let outcome = stages(&mut work).await;
        let cited = work.check_citations().await;
        work.end(outcome.and(cited))
    };
    let telling = comments::post_or_warn(&guard, &task, watcher);
    let ((mut receipt, product), denials, ()) = tokio::join!(working, recording, telling);
    match denials {
        Ok(denials) => receipt.denials = denials,
        Err(problem) => {
            receipt.error = Some(problem);
            receipt.handed_to = None;
        }
    }

    // Close: book the spend, keep the artifact, move the task, and raise its decision.
    attribute_error(&guard, &mut receipt, is_background_run, watcher).await?;
    let receipt = close::close(&guard, receipt, product).await?;

    // Apply: approve that decision, if the run's level of autonomy allows it.
    let receipt = apply::apply(&guard, receipt, head_of_queue, watcher).await?;
    comments::post_or_warn(&guard, &task, watcher).await;
    tracing::debug!(target: "run", run = %receipt.run_id, status = %receipt.status, "closed");
    watcher.tell(Progress::Finished(receipt.clone().into()));
    Ok(receipt)
}

/// Refines the run's error with what only the caller knows, such as who stopped the run. The task's
/// next state depends on that.
async fn attribute_error(
    cx: &Context,
    receipt: &mut Receipt,
    is_background_run: bool,
    watcher: &Watcher,
) -> Result<()> {
    let Some(error) = &mut receipt.error else {
        return Ok(());
    };
    let is_stopped = error.code == Code::Cancelled && watcher.cancel.is_cancelled();
    // A worker's run in a session may also be stopped by the worker's own shutdown.
    let is_stopped_by_session = match &receipt.session_id {
        Some(id) if is_stopped && cx.worker.is_some() => {
            cx.read()
                .await?
                .get::<Session>(id.as_str())
                .await?
                .stop_requested
        }
        session => session.is_some(),
    };
    match error.code {
        Code::Store if cx.worker.is_some() => error.code = Code::Interrupted,
        _ if is_stopped && is_stopped_by_session => *error = outcome::stopped_by(Stop::Session),
        _ if is_stopped && cx.worker.is_some() => *error = outcome::handed_back(),
        _ if is_stopped && is_background_run && cx.serving.is_some() => {
            *error = outcome::stopped_by(Stop::Server)
        }
        Code::CapReached if is_background_run => {
            outcome::note_room_needed(cx, &receipt.task_id, &receipt.run_id).await?
        }
        _ => {}
    }
    Ok(())
}

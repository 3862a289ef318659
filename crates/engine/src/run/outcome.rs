//! What the end of a run means: for its task, for the person who must be asked, and for later runs.

use jiff::Timestamp;
use reeve_core::autonomy::{Autonomy, Outcome};
use reeve_core::decision::{Decision, DecisionKind};
use reeve_core::money::Usd;
use reeve_core::plan::Proposal;
use reeve_core::problem::Code;
use reeve_core::receipt::{CostBasis, Receipt, RunStatus};
use reeve_core::router::Route;
use reeve_core::task::{Move, Purpose, Task, TaskStatus};
use reeve_store::Tx;

use crate::decide::docket;
use crate::fitness::is_the_machines;
use crate::pause::paused_until;
use crate::route::{ORCHESTRATORS_WORD, Pick, picks_of};
use crate::{Engine, Result, plan, session};

/// More retries, as it is seldom the task's fault. Without a limit, one that kills its machine would kill them all.
const FOR_LOST_WORKERS: u32 = 3;
pub const HANDED_BACK: &str = "its worker was shut down";

impl Engine {
    /// The router's own guess, if `run` was to pick its task's agent and did not.
    pub(super) async fn route_if_unanswered(&self, run: &Receipt) -> Option<Route> {
        (run.purpose == Purpose::Routing && run.error.is_some()).then_some(())?;
        self.route_of(&self.task(run.task_id.as_str()).await.ok()?).await.ok()
    }

    pub(super) async fn move_on(&self, tx: &mut Tx, task: &mut Task, run: &Receipt) -> Result<()> {
        let (cause, retries) = (run.error.as_ref().map(|error| error.code), self.config.limits.retries);
        // Its estimate fitted and its first request did not. To a session that is one more item skipped.
        if let (Some(session), Some(error), RunStatus::CapReached, 0) =
            (&run.session_id, &run.error, run.status, run.requests)
        {
            task.apply(Move::Requeue)?;
            return session::skip(tx, session, task, error.message.clone()).await;
        }
        if let (Some(provider), Some(Code::LoginExpired | Code::ProviderBusy), false) =
            (run.provider, cause, run.purpose == Purpose::RouteQuery)
        {
            if cause == Some(Code::LoginExpired) {
                // One task takes the decision, and the rest wait behind it.
                return task.apply(if tx.awaiting_login(provider).await?.is_empty() {
                    Move::Block
                } else {
                    Move::Requeue
                });
            }
            // To wait out a long limit uses up no retry.
            if paused_until(tx, provider)
                .await?
                .is_some_and(|until| until.duration_since(Timestamp::now()).as_mins() > 0)
            {
                return task.apply(Move::Requeue);
            }
        }
        let is_workers_fault = run.worker_id.is_some() && run.error.as_ref().is_some_and(is_the_machines);
        let is_handed_back = run.error.as_ref().is_some_and(|error| error.message == HANDED_BACK);
        if is_handed_back || (is_workers_fault && run.cost_usd == Usd::ZERO) {
            return task.apply(Move::Requeue);
        }
        let has_lost_worker = is_workers_fault || (cause == Some(Code::Interrupted) && run.worker_id.is_some());
        match (run.purpose, cause) {
            // What a shell activity does is done at once, so there is nothing to review, retry or resume.
            _ if run.provider.is_none() => task.apply(if cause.is_none() { Move::Finish } else { Move::Fail }),
            (Purpose::RouteQuery, None) => task.apply(Move::Finish),
            // Whoever asked has the offline answer, so nothing is left to do.
            (Purpose::RouteQuery, Some(_)) => task.apply(Move::Fail).and_then(|()| task.apply(Move::Cancel)),
            (Purpose::Routing, None) => {
                if let Some(Pick { agent, capability }) = picks_of(run).pop().flatten() {
                    (task.agent, task.capability, task.routing) = (agent, capability, ORCHESTRATORS_WORD.to_owned());
                }
                task.next = Purpose::Work;
                task.apply(Move::Requeue)
            }
            (Purpose::Routing, Some(cause)) if cause != Code::Cancelled && !has_lost_worker => task.apply(Move::Block),
            (_, None) if run.question.is_some() => task.apply(Move::Block),
            _ if has_lost_worker => {
                task.conclude(run.status, Some(Code::Interrupted), retries.saturating_add(FOR_LOST_WORKERS))
            }
            _ => task.conclude(run.status, cause, retries),
        }
    }
}

/// `--autonomy` is for one run and its retries. Only a level below the setting outlasts them.
pub async fn use_up_level(tx: &mut Tx, task: &mut Task, run: &Receipt) -> Result<()> {
    if run.purpose == Purpose::Work && task.status != TaskStatus::Queued {
        let setting = tx.levels().await?.level(&run.agent, &run.capability).max(Autonomy::Supervised);
        task.options.autonomy.take_if(|level| *level >= setting);
    }
    Ok(())
}

/// What a person is asked, now that `run` has moved `task` on.
pub fn decision_after(
    task: &Task,
    run: &Receipt,
    plan: Option<Proposal>,
    route: Option<Route>,
) -> Result<Option<Decision>> {
    let (kind, summary) = match (task.status, &run.error, &plan) {
        (TaskStatus::Review, _, Some(plan)) => (DecisionKind::Approval, plan::summary(task, plan)),
        (TaskStatus::Review, _, None) => (DecisionKind::Approval, task.title.clone()),
        (TaskStatus::Blocked, None, _) => (DecisionKind::Escalation, run.question.clone().unwrap_or_default()),
        (TaskStatus::Blocked, Some(error), _)
            if run.purpose == Purpose::Routing && error.code != Code::LoginExpired =>
        {
            (DecisionKind::Routing, format!("which agent? The best guess is {} {}", task.agent, task.capability))
        }
        (TaskStatus::Blocked, Some(error), _) => (DecisionKind::Blocker, error.message.clone()),
        _ => return Ok(None),
    };
    let plan = plan.filter(|_| kind == DecisionKind::Approval);
    Ok(Some(Decision { plan, route, ..docket::after(run, kind, summary)? }))
}

/// Keeps what estimates and trust learn from a run.
pub async fn learn(tx: &mut Tx, run: &Receipt) -> Result<()> {
    let is_typical = run.cost_basis != CostBasis::Estimated && run.requests > 0 && run.question.is_none();
    match run.error.as_ref().map(|error| error.code) {
        _ if run.purpose != Purpose::Work || run.provider.is_none() => {}
        None if is_typical => tx.save_sample(run).await?,
        Some(Code::AgentFailed | Code::MaxIterations | Code::InvalidOutput | Code::TimedOut) => {
            tx.save_evidence(run, Outcome::Failed).await?;
        }
        _ => {}
    }
    Ok(())
}

//! Admits a run. The task's claim, the receipt and the hold on every cap commit together.

use jiff::Timestamp;
use reeve_core::budget::{Account, Estimate, Hold};
use reeve_core::id::{RunId, SessionId};
use reeve_core::money::Usd;
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::{Auth, Backend};
use reeve_core::receipt::{Enforcement, Receipt, SandboxLevel};
use reeve_core::session::Session;
use reeve_core::task::{Task, TaskStatus};
use reeve_runtime::{Runner, tool_enforcement};
use serde_json::json;

use crate::decide::supersede;
use crate::dispatch::Dispatch;
use crate::{Engine, OPERATOR, REEVE, Result, ledger, tree};

impl Engine {
    /// Marks the task as running. If the run may not spend, its receipt's `error` says why; in a
    /// session that is the error of this call instead, and the task is left as it was.
    pub(super) async fn claim(
        &self,
        wanted: Task,
        run: &RunId,
        dispatch: &Dispatch,
        session: Option<&SessionId>,
    ) -> Result<(Task, Receipt)> {
        let quoted = dispatch.access.quote(&dispatch.capability);
        let estimate = self.estimate_for(&wanted, &dispatch.access.model, quoted.clone().unwrap_or_default()).await?;

        let mut tx = self.write().await?;
        let stored: Task = tx.get(wanted.id.as_str()).await?;
        stored.ensure_startable()?;
        tree::ensure_ready(&mut tx, &stored).await?;
        let account = Account {
            agent: wanted.agent.clone(),
            capability: wanted.capability.clone(),
            session_id: session.cloned(),
        };
        let mut hold = Hold {
            run_id: run.clone(),
            task_id: wanted.id.clone(),
            model: dispatch.access.model.clone(),
            kind: dispatch.cap,
            max_cost: wanted.options.max_cost_usd.unwrap_or(tx.budget().await?.per_run(&account)),
            max_tokens: wanted.options.max_tokens,
            session_cap: None,
            account,
            estimate: estimate.estimate_usd,
            spent: Usd::ZERO,
            tokens: 0,
            flights: Vec::new(),
        };
        let mut options = wanted.options;
        if let Some(id) = session {
            let mut session: Session = tx.get(id.as_str()).await?;
            if session.closed_because().is_some() || session.ended_at.is_some() || stored.status != TaskStatus::Queued {
                return Err(Problem::new(
                    Code::WrongState,
                    format!("session {id} may no longer start task {}", stored.id),
                ));
            }
            hold.session_cap = Some(session.terms.max_cost_usd);
            session.receipts.push(run.clone());
            tx.save(&session).await?;
            // The session's terms are for this run alone.
            options = stored.options.clone();
        }
        let refusal = match quoted {
            Ok(quoted) => ledger::place(&mut tx, &hold, quoted == Usd::ZERO, Timestamp::now()).await?,
            Err(unpriced) => Some(unpriced),
        };
        if let (Some(refusal), Some(_)) = (&refusal, session) {
            return Err(refusal.clone());
        }

        let receipt = Receipt { error: refusal, ..opening_receipt(&stored, hold, estimate, dispatch) };
        let task = Task { status: TaskStatus::Running, run_id: Some(run.clone()), options, ..stored };
        supersede(&mut tx, &task.id).await?;
        let started = json!({
            "task_id": task.id, "session_id": session, "agent": task.agent, "capability": task.capability,
            "provider": receipt.provider, "backend": receipt.backend, "model": receipt.model, "auth": receipt.auth,
            "profile": receipt.profile, "estimate_usd": receipt.estimate_usd, "max_cost_usd": receipt.max_cost_usd,
            "max_tokens": receipt.max_tokens, "cap": dispatch.cap, "executor": receipt.executor,
        });
        tx.record("run.started", if session.is_some() { REEVE } else { OPERATOR }, Some(run), started).await?;
        tx.save(&receipt).await?;
        tx.save(&task).await?;
        if receipt.error.is_none() && dispatch.backend == Backend::Cli {
            let delegated = json!({ "provider": receipt.provider, "tools": dispatch.capability.activity.tools });
            tx.record("tool_allowlist.harness_delegated", REEVE, Some(run), delegated).await?;
        }
        tx.commit().await?;
        Ok((task, receipt))
    }
}

fn opening_receipt(task: &Task, hold: Hold, estimate: Estimate, dispatch: &Dispatch) -> Receipt {
    let (access, provider) = (&dispatch.access, dispatch.access.prices.provider);
    let tools = tool_enforcement(&access.runner, provider, &dispatch.capability.activity.tools);
    Receipt {
        session_id: hold.account.session_id,
        provider: Some(provider),
        executor: if let Runner::Declared(_, executor) = &access.runner { Some(executor.name.clone()) } else { None },
        backend: dispatch.backend,
        model: hold.model,
        auth: if access.key.is_some() { Auth::ApiKey } else { Auth::None },
        profile: dispatch.profile.name.clone(),
        enforcement: Enforcement { sandbox: SandboxLevel::Namespaces, tools, cap: hold.kind },
        estimate_usd: estimate.estimate_usd,
        estimate_basis: estimate.estimate_basis,
        max_cost_usd: hold.max_cost,
        max_tokens: hold.max_tokens,
        ..Receipt::open(hold.run_id, task, Timestamp::now())
    }
}

//! Sets autonomy levels, records outcomes as evidence, proposes promotions, and demotes.

use reeve_core::actor::Actor;
use reeve_core::audit::event::{AutonomyChanged, NewLevel};
use reeve_core::autonomy::{Autonomy, Evidence, Levels, Outcome, Promotion, Tally};
use reeve_core::budget::Scope;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus, Subject};
use reeve_core::id::{DecisionId, WorkspaceId};
use reeve_core::receipt::{Denial, Receipt};
use reeve_core::task::{Purpose, Task};
use reeve_store::Tx;
use schemars::JsonSchema;
use serde::Serialize;

use super::decisions;
use crate::{Context, Result};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct AgentTrust {
    pub workspace_id: WorkspaceId,
    pub agent: String,
    pub capabilities: Vec<CapabilityTrust>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CapabilityTrust {
    pub capability: String,
    pub autonomy: Autonomy,
    /// How the level came about.
    pub reason: String,
    /// The sum of `evidence`.
    #[serde(flatten)]
    pub tally: Tally,
    /// The latest outcomes, newest first.
    pub evidence: Vec<Evidence>,
    pub promotion: Option<Promotion>,
    /// The promotion that waits for a person.
    pub decision_id: Option<DecisionId>,
}

pub async fn levels(cx: &Context) -> Result<Levels> {
    Ok(cx.read().await?.levels().await?)
}

/// Sets a level, or removes the setting if `level` is `None`. This can lower the level of a live
/// run, but never raises it.
pub async fn set(
    cx: &Context,
    agent: Option<&str>,
    capability: Option<&str>,
    level: Option<Autonomy>,
) -> Result<Scope> {
    let scope = cx.catalog().await?.scope(agent, capability)?;
    let mut tx = cx.write().await?;
    change(
        &mut tx,
        &scope,
        level,
        &cx.actor,
        &format!("set by {}", cx.actor),
    )
    .await?;
    tx.commit().await?;
    Ok(scope)
}

/// The trust of the agent called `name`, or of all.
pub async fn trust(cx: &Context, name: Option<&str>) -> Result<Vec<AgentTrust>> {
    let catalog = cx.catalog().await?;
    let agents = match name {
        Some(name) => std::slice::from_ref(catalog.agent(name)?),
        None => &catalog.agents[..],
    };
    let mut tx = cx.read().await?;
    let levels = tx.levels().await?;
    let proposed = promotions(&mut tx).await?;
    let mut all = Vec::new();
    for agent in agents {
        let mut capabilities = Vec::new();
        for capability in &agent.spec.capabilities {
            let agent = &agent.name;
            let name = &capability.name;
            let scope = Scope::of(agent, name);
            let autonomy = levels.level(agent, name);
            let evidence = tx.evidence(agent, name).await?;
            capabilities.push(CapabilityTrust {
                capability: name.clone(),
                autonomy,
                reason: levels
                    .setting(agent, name)
                    .map_or("the default".to_owned(), |set| set.reason.clone()),
                tally: Tally::of(&evidence),
                decision_id: proposed
                    .iter()
                    .find(|(_, one)| one.scope == scope)
                    .map(|(card, _)| card.id.clone()),
                promotion: Promotion::assess(scope, autonomy, &evidence),
                evidence,
            });
        }
        all.push(AgentTrust {
            workspace_id: cx.workspace.id.clone(),
            agent: agent.name.clone(),
            capabilities,
        });
    }
    Ok(all)
}

/// Counts a verdict on the result of `run`, and proposes the next level if that is now earned.
pub(crate) async fn credit(
    cx: &Context,
    tx: &mut Tx,
    run: &Receipt,
    verdict: DecisionStatus,
) -> Result<()> {
    if run.purpose != Purpose::Work || run.denials.iter().any(Denial::is_violation) {
        return Ok(());
    }
    let outcome = match verdict {
        DecisionStatus::Approved if cx.actor == Actor::Reeve => Outcome::Applied,
        DecisionStatus::Approved => Outcome::Accepted,
        DecisionStatus::Revised => Outcome::Revised,
        _ => Outcome::Rejected,
    };
    tx.save_evidence(run, outcome).await?;
    let scope = Scope::of(&run.agent, &run.capability);
    let level = tx.levels().await?.level(&run.agent, &run.capability);
    let evidence = tx.evidence(&run.agent, &run.capability).await?;
    let earned =
        Promotion::assess(scope, level, &evidence).filter(|promotion| promotion.needs.is_empty());
    if verdict != DecisionStatus::Approved {
        return Ok(());
    }
    let Some(promotion) = earned else {
        return Ok(());
    };
    if promotions(tx)
        .await?
        .iter()
        .any(|(_, pending)| pending.scope == promotion.scope)
    {
        return Ok(());
    }
    let Promotion { to, counted, .. } = promotion;
    let summary = format!(
        "raise {} {} from {level} to {to}: of its last {} results, you accepted {} and {} took effect with no review",
        run.agent,
        run.capability,
        counted.judged(),
        counted.accepted,
        counted.applied
    );
    let decision = decisions::after(run, Subject::Promotion(promotion), summary)?;
    decisions::raise(
        tx,
        &Decision {
            artifact_id: None,
            ..decision
        },
    )
    .await
}

/// Counts against `run` that its result was reverted.
pub(crate) async fn count_revert(tx: &mut Tx, run: &Receipt) -> Result<()> {
    if run.purpose != Purpose::Work {
        return Ok(());
    }
    tx.save_revert(run).await?;
    let scope = Scope::of(&run.agent, &run.capability);
    withdraw_promotions(tx, |promotion| promotion.scope == scope).await
}

/// Applies the verdict on `decision`, if it is a promotion.
pub(crate) async fn conclude_promotion(
    cx: &Context,
    tx: &mut Tx,
    decision: &Decision,
) -> Result<()> {
    let (Some(promotion), Some(run)) = (decision.promotion(), &decision.run_id) else {
        return Ok(());
    };
    if decision.status == DecisionStatus::Approved {
        let reason = format!("promoted by decision {}", decision.id);
        return change(tx, &promotion.scope, Some(promotion.to), &cx.actor, &reason).await;
    }
    let run: Receipt = tx.get(run.as_str()).await?;
    Ok(tx.save_evidence(&run, Outcome::Declined).await?)
}

/// A live run's current level: the one it started with, or less if the task's option or the setting
/// has been lowered since.
pub(crate) async fn level_now(tx: &mut Tx, run: &Receipt) -> Result<Autonomy> {
    let task: Task = tx.get(run.task_id.as_str()).await?;
    let setting = tx.levels().await?.level(&run.agent, &run.capability);
    Ok(run.autonomy.min(task.options.autonomy.unwrap_or(setting)))
}

/// Clears `--autonomy` on the tasks and schedules in `scope` where it is higher than `max_level`.
async fn withdraw_grants(
    tx: &mut Tx,
    scope: &Scope,
    max_level: impl Fn(&Task) -> Autonomy,
) -> Result<()> {
    let is_too_high = |task: &Task| {
        scope.includes(&task.agent, &task.capability)
            && task
                .options
                .autonomy
                .is_some_and(|level| level > max_level(task))
    };
    // Workspaces that have joined share their levels.
    for workspace in tx.family().await? {
        let previous = tx.switch_to(workspace);
        let mut tasks = tx.queue().tasks_with_a_level().await?;
        tasks.retain(is_too_high);
        for task in &mut tasks {
            task.options.autonomy = None;
        }
        tx.update_tasks(&tasks).await?;
        for mut schedule in tx.schedules().await? {
            if is_too_high(&schedule.template) {
                schedule.template.options.autonomy = None;
                tx.save_schedule(&schedule).await?;
            }
        }
        tx.switch_to(previous);
    }
    Ok(())
}

/// After a violation, lowers the capability to `supervised` and resets its progress towards
/// promotion.
pub(crate) async fn demote(tx: &mut Tx, run: &Receipt, denial: &Denial) -> Result<()> {
    tx.save_evidence(run, Outcome::Violation).await?;
    let scope = Scope::of(&run.agent, &run.capability);
    withdraw_promotions(tx, |promotion| promotion.scope == scope).await?;
    withdraw_grants(tx, &scope, |_| Autonomy::Supervised).await?;
    if tx.levels().await?.level(&run.agent, &run.capability) > Autonomy::Supervised {
        let reason = format!(
            "demoted: run {} tried the forbidden {} {}",
            run.run_id, denial.kind, denial.subject
        );
        change(
            tx,
            &scope,
            Some(Autonomy::Supervised),
            &Actor::Reeve,
            &reason,
        )
        .await?;
    }
    Ok(())
}

async fn change(
    tx: &mut Tx,
    scope: &Scope,
    level: Option<Autonomy>,
    by: &Actor,
    reason: &str,
) -> Result<()> {
    let mut levels = tx.levels().await?;
    levels.set(scope, level, reason);
    let new = NewLevel {
        scope: scope.clone(),
        level,
        reason: reason.to_owned(),
    };
    let event = if *by == Actor::Reeve {
        AutonomyChanged::Demoted(new)
    } else {
        AutonomyChanged::Set(new)
    };
    tx.record(by, None, event).await?;
    tx.save_levels(&levels).await?;
    withdraw_grants(tx, scope, |task| {
        levels.level(&task.agent, &task.capability)
    })
    .await?;
    let level_of =
        |scope: &Scope| Some(levels.level(scope.agent.as_ref()?, scope.capability.as_ref()?));
    withdraw_promotions(tx, |promotion| {
        level_of(&promotion.scope) != Some(promotion.from)
    })
    .await
}

async fn promotions(tx: &mut Tx) -> Result<Vec<(Decision, Promotion)>> {
    let with_promotion = |decision: Decision| {
        decision
            .promotion()
            .cloned()
            .map(|promotion| (decision, promotion))
    };
    Ok(tx
        .overview()
        .pending_of_kind(DecisionKind::TrustPromotion)
        .await?
        .into_iter()
        .filter_map(with_promotion)
        .collect())
}

async fn withdraw_promotions(tx: &mut Tx, is_stale: impl Fn(&Promotion) -> bool) -> Result<()> {
    for (mut decision, promotion) in promotions(tx).await? {
        if is_stale(&promotion) {
            decisions::settle(
                tx,
                &mut decision,
                DecisionStatus::Superseded,
                None,
                &Actor::Reeve,
            )
            .await?;
        }
    }
    Ok(())
}

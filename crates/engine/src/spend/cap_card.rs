//! Raises one card when started tasks must wait for a daily, weekly or monthly cap.
//!
//! The card is attached to the first task that the cap kept from starting. That task stays queued
//! like the others, so anything that moves or starts it also withdraws the card.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::budget::SpentCap;
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::id::{DecisionId, TaskId};
use reeve_core::task::{Task, TaskStatus};
use reeve_store::{Tx, Unfinished};
use serde::{Deserialize, Serialize};

use super::ledger::zone_of;
use crate::work::decisions;
use crate::{Context, Result};

/// A card that has been raised, and that some process must withdraw.
#[derive(Serialize, Deserialize)]
struct CapCard {
    decision_id: DecisionId,
    task_id: TaskId,
    spent: SpentCap,
}

impl Unfinished for CapCard {
    const STEP: &str = "cap_card";
}

/// Raises the card for `spent` on `task`, unless the cap already has one. Returns the card's
/// summary.
pub(crate) async fn raise(cx: &Context, task: &TaskId, spent: &SpentCap) -> Result<String> {
    let mut tx = cx.write().await?;
    let until = spent
        .until
        .to_zoned_datetime(zone_of(&tx.ledger().budget().await?)?);
    let cap = &spent.cap;
    let command = cap.command();
    let summary = if spent.needed > cap.cap_usd {
        format!(
            "{cap} is less than the {:#} that the next run needs; started tasks go on by themselves once you raise \
                 it with `{command}`",
            spent.needed
        )
    } else {
        format!(
            "{cap} has too little left for the next run; started tasks wait until {}, and then go on by \
                 themselves; to go on now, raise it with `{command}`",
            until.strftime("%F %R %Q")
        )
    };
    withdraw_stale(&mut tx).await?;
    let has_card = cards(&mut tx)
        .await?
        .iter()
        .any(|card| card.spent.cap == spent.cap || card.task_id == *task);
    if !has_card && still_waits(&mut tx, task, spent).await? {
        let decision = decisions::about(task, Subject::Blocker, summary.clone())?;
        decisions::raise(&mut tx, &decision).await?;
        let card = CapCard {
            decision_id: decision.id,
            task_id: task.clone(),
            spent: spent.clone(),
        };
        tx.begin_step(task.as_str(), &card).await?;
    }
    tx.commit().await?;
    Ok(summary)
}

/// Withdraws the cards of caps that no longer keep a started task waiting.
pub async fn withdraw_all_stale(cx: &Context) -> Result<()> {
    if stale(&mut cx.read().await?).await?.is_empty() {
        return Ok(());
    }
    let mut tx = cx.write().await?;
    withdraw_stale(&mut tx).await?;
    Ok(tx.commit().await?)
}

async fn withdraw_stale(tx: &mut Tx) -> Result<()> {
    for (card, mut decision) in stale(tx).await? {
        if decision.status == DecisionStatus::Pending {
            decisions::settle(
                tx,
                &mut decision,
                DecisionStatus::Superseded,
                None,
                &Actor::Reeve,
            )
            .await?;
        }
        tx.end_step::<CapCard>(card.task_id.as_str()).await?;
    }
    Ok(())
}

async fn cards(tx: &mut Tx) -> Result<Vec<CapCard>> {
    let mut cards = Vec::new();
    for task in tx.tasks_in_step::<CapCard>().await? {
        cards.extend(tx.step(&task).await?);
    }
    Ok(cards)
}

async fn stale(tx: &mut Tx) -> Result<Vec<(CapCard, Decision)>> {
    let mut stale = Vec::new();
    for card in cards(tx).await? {
        let decision: Decision = tx.get(card.decision_id.as_str()).await?;
        if decision.status != DecisionStatus::Pending
            || !still_waits(tx, &card.task_id, &card.spent).await?
        {
            stale.push((card, decision));
        }
    }
    Ok(stale)
}

/// Whether the task is still started and queued, and the same cap still lacks room for it in the
/// same period.
async fn still_waits(
    tx: &mut Tx,
    task: &TaskId,
    SpentCap { cap, needed, until }: &SpentCap,
) -> Result<bool> {
    let task: Task = tx.get(task.as_str()).await?;
    let budget = tx.ledger().budget().await?;
    if task.status != TaskStatus::Queued || !task.started || !budget.caps.contains(cap) {
        return Ok(false);
    }
    let Some(period) = cap.period.around(Timestamp::now(), &zone_of(&budget)?) else {
        return Ok(false);
    };
    if period.end != *until {
        return Ok(false);
    }
    let spent = tx.ledger().spent(&[(&cap.scope, period)]).await?[0];
    Ok(*needed > cap.cap_usd.saturating_sub(spent))
}

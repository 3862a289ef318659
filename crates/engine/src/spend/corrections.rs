//! Lets the operator record what a run's unconfirmed requests really cost.

use reeve_core::audit::event::ReceiptCorrected;
use reeve_core::money::{Charge, Usage, Usd};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{CostBasis, Receipt, RunStatus};
use reeve_core::task::Task;

use super::cap_card;
use crate::work::lookup;
use crate::{Context, Result};

/// Replaces a run's unconfirmed amount with `cost`, under every cap. The confirmed amount does not
/// change.
pub async fn correct(
    cx: &Context,
    id: &str,
    cost: Usd,
    note: Option<&str>,
    may_raise: bool,
) -> Result<Receipt> {
    if let Some(note) = note {
        reeve_core::task::validate_text("note", note)?;
    }
    let id = lookup::receipt(cx, id).await?.run_id;
    let mut tx = cx.write().await?;
    let mut run: Receipt = tx.get(id.as_str()).await?;
    if run.status == RunStatus::Running {
        return Err(Problem::new(
            Code::WrongState,
            format!("run {id} has not ended, so its cost is not final"),
        ));
    }
    let before = run.cost();
    if before.unconfirmed == Usd::ZERO {
        return Err(Problem::new(
            Code::WrongState,
            format!("run {id} has no unconfirmed amount"),
        )
        .hint(format!(
            "`reeve receipt list --task {}` shows which of its task's runs have one",
            run.task_id
        )));
    }
    // A correction is final, so a misplaced decimal point would stay in every total.
    if cost > before.unconfirmed && !may_raise {
        let message = format!(
            "{cost} is more than the {} that was booked as unconfirmed",
            before.unconfirmed
        );
        return Err(Problem::new(Code::InvalidInput, message)
            .hint("if that is right, repeat it with `--allow-increase`"));
    }

    // Spread the cost over the requests in proportion, since they may fall in different periods.
    let mut cost_left = cost;
    let mut unconfirmed_left = before.unconfirmed;
    for booking in tx
        .ledger()
        .bookings(&id)
        .await?
        .iter()
        .filter(|booking| booking.charge.estimated)
    {
        let booked = booking.charge.cost_usd;
        let share = u128::from(cost_left.micros()) * u128::from(booked.micros())
            / u128::from(unconfirmed_left.micros().max(1));
        let share = Usd::from_micros(share as u64);
        cost_left = cost_left.saturating_sub(share);
        unconfirmed_left = unconfirmed_left.saturating_sub(booked);
        // With an API key, the booked token counts were only an upper bound, so they are cleared.
        // With a login they were reported, so they are kept.
        let usage = if run.cost_basis == CostBasis::Notional {
            booking.charge.usage
        } else {
            Usage::default()
        };
        let charge = Charge {
            model: booking.charge.model.clone(),
            usage,
            cost_usd: share,
            estimated: false,
        };
        tx.ledger().rebook(&run, booking, &charge).await?;
    }
    run.total(&tx.ledger().charges(&id).await?);
    if run.cost_basis == CostBasis::Metered {
        run.cost_basis = CostBasis::Corrected;
    }
    let data = ReceiptCorrected {
        task_id: run.task_id.clone(),
        unconfirmed_usd: before.unconfirmed,
        corrected_usd: cost,
        note: note.map(|note| cx.secrets().redacted(note)),
    };
    tx.record(&cx.actor, Some(&id), data).await?;
    tx.save(&run).await?;
    let mut task: Task = tx.get(run.task_id.as_str()).await?;
    task.cost_usd = (task.cost_usd + run.cost_usd).saturating_sub(before.total);
    if task.run_id.as_ref() == Some(&id) {
        task.cap_used_usd = (task.cap_used_usd + run.cost_usd)
            .saturating_sub(before.total)
            .min(task.cap_used_usd);
    }
    tx.save(&task).await?;
    tx.commit().await?;
    cap_card::withdraw_all_stale(cx).await?;
    Ok(run)
}

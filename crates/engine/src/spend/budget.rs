//! Sets the workspace's caps, and reports spend against them.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use reeve_core::audit::event::{BudgetSet, EventKind};
use reeve_core::audit::{Event, Stored};
use reeve_core::budget::{Account, Hold, Period, Scope};
use reeve_core::moment::Moment;
use reeve_core::money::{Cost, Usd};
use reeve_core::page::PageRequest;
use reeve_core::receipt::CapKind;
use reeve_store::{Search, Spending, Tx};
use schemars::JsonSchema;
use serde::Serialize;

use super::cap_card;
use super::ledger::zone_of;
use crate::{Context, Result};

#[derive(Debug, Clone, Default)]
pub struct BudgetChange {
    pub agent: Option<String>,
    pub capability: Option<String>,
    /// `None` removes a cap.
    pub caps: Vec<(Period, Option<Usd>)>,
    pub time_zone: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct BudgetReport {
    pub time_zone: String,
    /// `cap` and `max_cost_usd` are the defaults for a run that sets neither.
    pub cap: CapKind,
    pub max_cost_usd: Usd,
    /// What `spent_usd` and the two breakdowns cover.
    pub period: Period,
    pub spent_usd: Usd,
    /// The part of `spent_usd` that was booked for requests whose usage never arrived.
    pub unconfirmed_usd: Usd,
    /// The same as `unconfirmed_usd`.
    pub estimated_usd: Usd,
    pub held_usd: Usd,
    /// What is left under the tightest cap on the whole workspace.
    pub left_usd: Option<Usd>,
    /// The workspace's day, week and month, capped or not, and then every other cap.
    pub caps: Vec<Standing>,
    pub by_agent: Vec<Share>,
    pub by_model: Vec<Share>,
}

/// Spend against the cap of one scope and period.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Standing {
    #[serde(flatten)]
    pub scope: Scope,
    pub period: Period,
    pub cap_usd: Option<Usd>,
    pub spent_usd: Usd,
    pub unconfirmed_usd: Usd,
    pub held_usd: Usd,
    pub left_usd: Option<Usd>,
    #[schemars(with = "Option<Moment>")]
    pub resets_at: Option<Timestamp>,
}

/// The spend of one agent or one model.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Share {
    pub name: String,
    pub spent_usd: Usd,
    pub unconfirmed_usd: Usd,
    pub held_usd: Usd,
    pub tokens: u64,
}

impl Standing {
    pub fn cost(&self) -> Cost {
        Cost::new(self.spent_usd, self.unconfirmed_usd)
    }
}

impl Share {
    pub fn cost(&self) -> Cost {
        Cost::new(self.spent_usd, self.unconfirmed_usd)
    }
}

/// Changes caps. The new ones apply to live runs from their next request.
pub async fn set(cx: &Context, change: BudgetChange) -> Result<()> {
    let scope = cx
        .catalog()
        .await?
        .scope(change.agent.as_deref(), change.capability.as_deref())?;
    let mut tx = cx.write().await?;
    let mut budget = tx.ledger().budget().await?;
    budget.time_zone = change.time_zone.or(budget.time_zone);
    budget.time_zone = Some(zone_of(&budget)?.iana_name().unwrap_or("UTC").to_owned());
    for (period, cap) in &change.caps {
        budget.set(&scope, *period, *cap);
    }
    let caps: BTreeMap<_, _> = change.caps.into_iter().collect();
    let data = BudgetSet {
        scope,
        caps,
        time_zone: budget.time_zone.clone(),
    };
    tx.record(&cx.actor, None, data).await?;
    tx.ledger().save_budget(&budget).await?;
    tx.commit().await?;
    cap_card::withdraw_all_stale(cx).await
}

pub async fn report(cx: &Context, period: Period) -> Result<BudgetReport> {
    let mut tx = cx.read().await?;
    let now = Timestamp::now();
    let budget = tx.ledger().budget().await?;
    let holds = tx.ledger().holds().await?;
    let zone = zone_of(&budget)?;
    let held = |scope: &Scope| {
        holds
            .iter()
            .filter(|hold| scope.covers(&hold.account))
            .map(Hold::held)
            .sum::<Usd>()
    };

    let calendar =
        [Period::Day, Period::Week, Period::Month].map(|period| ((Scope::default(), period), None));
    let set = budget
        .caps
        .iter()
        .map(|cap| ((cap.scope.clone(), cap.period), Some(cap.cap_usd)));
    let mut caps = Vec::new();
    for ((scope, period), cap_usd) in calendar.into_iter().chain(set).collect::<BTreeMap<_, _>>() {
        let mut standing = Standing {
            scope,
            period,
            cap_usd,
            spent_usd: Usd::ZERO,
            unconfirmed_usd: Usd::ZERO,
            held_usd: Usd::ZERO,
            left_usd: None,
            resets_at: None,
        };
        if let Some(span) = period.around(now, &zone) {
            let cost = tx
                .ledger()
                .costs(&[(&standing.scope, span.clone())])
                .await?[0];
            standing.spent_usd = cost.total;
            standing.unconfirmed_usd = cost.unconfirmed;
            standing.held_usd = held(&standing.scope);
            standing.resets_at = Some(span.end);
        }
        if period != Period::Run {
            let used = standing.spent_usd + standing.held_usd;
            standing.left_usd = cap_usd.map(|cap| cap.saturating_sub(used));
        }
        caps.push(standing);
    }

    let spending = tx
        .ledger()
        .spending(&period.around(now, &zone).unwrap_or(now..now))
        .await?;
    let cost: Cost = spending.iter().map(|row| row.cost).sum();
    let nobody = Account {
        agent: String::new(),
        capability: String::new(),
        session_id: None,
    };
    Ok(BudgetReport {
        time_zone: zone.iana_name().unwrap_or("local").to_owned(),
        cap: cx.config.budget.cap,
        max_cost_usd: budget.per_run(&nobody),
        period,
        spent_usd: cost.total,
        unconfirmed_usd: cost.unconfirmed,
        estimated_usd: cost.unconfirmed,
        held_usd: held(&Scope::default()),
        left_usd: caps
            .iter()
            .filter(|cap| cap.scope.agent.is_none())
            .filter_map(|cap| cap.left_usd)
            .min(),
        caps,
        by_agent: shares(&spending, &holds, |agent, _| agent),
        by_model: shares(&spending, &holds, |_, model| model),
    })
}

pub struct Day {
    pub date: Date,
    pub cost: Cost,
    /// The workspace's daily cap when the day ended.
    pub cap: Option<Usd>,
}

/// The workspace's spend on each of the last `days` days, oldest first.
pub async fn spend_by_day(cx: &Context, days: usize) -> Result<Vec<Day>> {
    let mut tx = cx.read().await?;
    let whole_workspace = Scope::default();
    let zone = zone_of(&tx.ledger().budget().await?)?;
    let before = |day: &Range<Timestamp>| {
        Period::Day.around(day.start - SignedDuration::from_secs(1), &zone)
    };
    let mut periods: Vec<_> =
        std::iter::successors(Period::Day.around(Timestamp::now(), &zone), before)
            .take(days)
            .map(|day| (&whole_workspace, day))
            .collect();
    periods.reverse();
    let costs = tx.ledger().costs(&periods).await?;
    let changes = daily_cap_changes(&mut tx).await?;
    let day = |((_, day), cost): (&(_, Range<Timestamp>), Cost)| Day {
        date: zone.to_datetime(day.start).date(),
        cost,
        cap: changes
            .iter()
            .find(|(at, _)| *at < day.end)
            .and_then(|(_, cap)| *cap),
    };
    let mut days: Vec<Day> = periods.iter().zip(costs).map(day).collect();
    // A workspace that has joined another has that one's caps, and no event of them.
    if let Some(today) = days.last_mut() {
        let caps = tx.ledger().budget().await?.caps;
        let daily = caps
            .iter()
            .find(|cap| cap.scope == whole_workspace && cap.period == Period::Day);
        today.cap = daily.map(|cap| cap.cap_usd);
    }
    Ok(days)
}

/// When the workspace's daily cap was set or removed, newest first.
async fn daily_cap_changes(tx: &mut Tx) -> Result<Vec<(Timestamp, Option<Usd>)>> {
    let search = Search {
        kinds: &[EventKind::BudgetSet],
        ..Search::default()
    };
    let change = |stored: &Stored| {
        let event: Event = serde_json::from_str(&stored.body).ok()?;
        let set = event
            .read()
            .filter(|set: &BudgetSet| set.scope == Scope::default())?;
        Some((event.at, *set.caps.get(&Period::Day)?))
    };
    let events = tx
        .latest_events(search, PageRequest::first(u32::MAX))
        .await?;
    Ok(events.items.iter().filter_map(change).collect())
}

/// Spend and holds, largest spend first. `by` is given the agent and the model, and returns the one
/// to group by.
fn shares(
    spending: &[Spending],
    holds: &[Hold],
    by: for<'a> fn(&'a str, &'a str) -> &'a str,
) -> Vec<Share> {
    let spent = spending
        .iter()
        .map(|row| (by(&row.agent, &row.model), row.cost, Usd::ZERO, row.tokens));
    let held = holds.iter().map(|hold| {
        (
            by(&hold.account.agent, &hold.model),
            Cost::default(),
            hold.held(),
            0,
        )
    });
    let mut shares = BTreeMap::new();
    for (name, spent, held, tokens) in spent.chain(held) {
        let share = shares.entry(name).or_insert_with(|| Share {
            name: name.to_owned(),
            ..Share::default()
        });
        let cost = share.cost() + spent;
        share.spent_usd = cost.total;
        share.unconfirmed_usd = cost.unconfirmed;
        share.held_usd = share.held_usd + held;
        share.tokens += tokens;
    }
    let mut shares: Vec<Share> = shares.into_values().collect();
    shares.sort_by_key(|share| std::cmp::Reverse(share.spent_usd));
    shares
}

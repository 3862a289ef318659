//! The morning brief: what happened in the workspace lately, and what needs a person now.

mod narrative;

use std::collections::BTreeMap;

use futures_util::FutureExt;
use jiff::{SignedDuration, Timestamp};
use reeve_core::audit::event::EventKind;
use reeve_core::budget::Period;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::id::TaskId;
use reeve_core::moment::Moment;
use reeve_core::money::Usd;
use reeve_core::outage::Pause;
use reeve_core::page::{Listed, PageRequest};
use reeve_core::problem::Problem;
use reeve_core::task::{Kind, Task, TaskStatus};
use reeve_core::text::count;
use reeve_store::{Filter, Look, Tx};
use schemars::JsonSchema;
use serde::Serialize;

use self::narrative::Reader;
use super::chronicle::{self, ChronicleEntry};
use super::stalled::{self, StalledWork};
use super::{LISTED, NodeSummary, forge_trouble, listed, pulse, summaries_of, totals};
use crate::spend::budget::{self, Standing};
use crate::spend::pauses;
use crate::work::tree;
use crate::{Context, Result};

/// The most items in each list of a brief, and of each status in `open`.
const MAX_ITEMS: usize = 100;

/// How many hours the brief for an agent covers.
const DIGEST_HOURS: u32 = 7 * 24;
/// Looks that are closer together count as one, so that a reload does not empty the brief.
const ONE_SITTING: SignedDuration = SignedDuration::from_mins(30);
const NOTABLE: &[EventKind] = &[
    EventKind::AutonomyDemoted,
    EventKind::SessionFinished,
    EventKind::TaskStartCancelled,
    EventKind::ToolExecuted,
    EventKind::WebhookDropped,
];

/// The morning brief. Each list has at most 100 items, and `open` has that many of each status.
/// `counts` gives the full totals.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Brief {
    #[schemars(with = "Moment")]
    pub since: Timestamp,
    /// The runs that ended since then, by their status, and what they cost.
    pub runs: BTreeMap<String, usize>,
    pub cost_usd: Usd,
    /// The part of `cost_usd` that no provider has confirmed.
    pub unconfirmed_usd: Usd,
    /// The latest tasks that were done since then, in order of completion.
    pub done: Vec<NodeSummary>,
    /// Breaches, demotions, agents' calls and the ends of sessions since then.
    pub events: Vec<ChronicleEntry>,
    /// The pending decisions. This field and the following ones describe the present.
    pub decisions: Vec<Listed<Decision>>,
    #[serde(flatten)]
    pub stalled: StalledWork,
    pub open: Vec<NodeSummary>,
    /// If an initiative has more than 200 tasks to run, its estimate is scaled up from a sample.
    pub initiatives: Vec<NodeSummary>,
    pub caps: Vec<Standing>,
    /// The providers that are paused.
    pub pauses: Vec<Pause>,
    /// What went wrong in the latest poll of the forge.
    pub forge_problems: Vec<Problem>,
    pub counts: BriefCounts,
    /// The same information as Markdown prose.
    pub narrative: String,
}

/// How long each list of a brief would be without the limit.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct BriefCounts {
    pub done: usize,
    pub events: usize,
    pub decisions: usize,
    /// By status.
    pub open: BTreeMap<String, usize>,
    pub initiatives: usize,
}

/// The time that a brief covers.
#[derive(Debug, Clone, Copy)]
pub enum Span {
    Hours(u32),
    /// Since the caller last read a brief with this span, which then counts as read. The first covers a day.
    SinceLastLook,
}

pub async fn brief(cx: &Context, span: Span) -> Result<Brief> {
    let (since, opening) = match span {
        Span::Hours(hours) => (since(hours), in_the_last(hours)),
        Span::SinceLastLook => {
            let since = note_look(cx).await?;
            (since, format!("Since {since:.0}"))
        }
    };
    let brief = brief_of(cx, since, MAX_ITEMS, None).await?;
    let narrative = format!(
        "# Morning brief\n\n{}",
        brief.narrate(&opening, Reader::Person)
    );
    Ok(Brief { narrative, ..brief })
}

fn in_the_last(hours: u32) -> String {
    format!("In the last {}", count(hours as usize, "hour"))
}

/// Notes that the caller reads the brief now. Returns when they read it last, before this sitting.
async fn note_look(cx: &Context) -> Result<Timestamp> {
    let now = Timestamp::now();
    let mut tx = cx.write().await?;
    let since = match tx.last_look(&cx.actor).await? {
        Some(look) if now.duration_since(look.at) < ONE_SITTING => look.since.min(now),
        Some(look) => look.at,
        None => since(24),
    };
    tx.save_look(&cx.actor, Look { at: now, since }).await?;
    tx.commit().await?;
    Ok(since)
}

/// The brief that is given to the agent that works on `task`.
pub(crate) async fn digest(cx: &Context, task: &Task) -> Result<String> {
    // Boxed, because otherwise the type of a run's future exceeds the compiler's recursion limit.
    let brief = brief_of(cx, since(DIGEST_HOURS), LISTED, Some(task))
        .boxed()
        .await?;
    let now = Timestamp::now().strftime("%F %H:%M UTC");
    Ok(format!(
        "It is {now}. This is reeve's own account; \"you\" in it is the operator.\n\n{}",
        brief
            .narrate(&in_the_last(DIGEST_HOURS), Reader::Agent)
            .trim_end()
    ))
}

/// `limit` is the maximum length of each list. `own` is the running task that the brief is for,
/// which is left out of it.
async fn brief_of(
    cx: &Context,
    since: Timestamp,
    limit: usize,
    own: Option<&Task>,
) -> Result<Brief> {
    let mut tx = cx.read().await?;
    let first_seq = tx.overview().first_seq_since(since).await?;
    let (runs, cost) = tx.overview().runs_since(first_seq).await?;
    let (events, event_count) = notable_events(&mut tx, first_seq, limit).await?;
    let (decisions, decision_count) = pending_decisions(&mut tx, limit).await?;
    let stalled = stalled::within(&mut tx, limit as u32).await?;
    let forge_problems = forge_trouble::within(&mut tx).await?;

    let ended = tx.overview().done_since(first_seq).await?;
    let ended_of = |wanted: Kind| {
        ended
            .iter()
            .filter(move |(_, kind)| *kind == wanted)
            .map(|(id, _)| id)
    };
    let done_ids: Vec<&TaskId> = ended_of(Kind::Task).collect();
    let latest = &done_ids[done_ids.len().saturating_sub(limit)..];
    let mut done_tasks = tree::load(&mut tx, latest.iter().copied()).await?;
    done_tasks.sort_by_key(|task| latest.iter().position(|id| **id == task.id));
    let done = summaries_of(&mut tx, &done_tasks).await?;

    let mut open = Vec::new();
    let mut open_counts = BTreeMap::new();
    for status in TaskStatus::ALL.iter().filter(|status| !status.is_over()) {
        let (mut tasks, mut total) = open_tasks(&mut tx, *status, limit).await?;
        if let Some(own) = own
            && own.kind == Kind::Task
            && *status == TaskStatus::Running
        {
            tasks.retain(|task| task.id != own.id);
            total = total.saturating_sub(1);
        }
        open.extend(summaries_of(&mut tx, &tasks).await?);
        open_counts.insert(status.to_string(), total);
    }

    let open_initiatives = tx.overview().open_initiatives().await?;
    let mut initiative_ids: Vec<&TaskId> = open_initiatives
        .iter()
        .chain(ended_of(Kind::Initiative))
        .collect();
    initiative_ids.retain(|id| own.is_none_or(|own| own.id != **id));
    let roots = tree::load(&mut tx, initiative_ids.iter().take(limit).copied()).await?;
    drop(tx);
    let planned: Vec<&Task> = roots.iter().filter(|root| !root.is_runnable()).collect();
    let mut initiatives = totals::totalled(cx, &planned).await?;
    // An initiative that is still to be planned may have a proposed plan, which only `pulse`
    // counts.
    for (index, root) in roots
        .iter()
        .enumerate()
        .filter(|(_, root)| root.is_runnable())
    {
        initiatives.insert(index, pulse::pulse(cx, root.id.as_str()).await?.root);
    }

    let counts = BriefCounts {
        done: done_ids.len(),
        events: event_count,
        decisions: decision_count,
        open: open_counts,
        initiatives: initiative_ids.len(),
    };
    let caps = budget::report(cx, Period::Day).await?.caps;
    let pauses = pauses::list(cx).await?;
    Ok(Brief {
        since,
        stalled,
        runs,
        cost_usd: cost.total,
        unconfirmed_usd: cost.unconfirmed,
        done,
        events,
        decisions,
        open,
        initiatives,
        caps,
        forge_problems,
        pauses,
        counts,
        narrative: String::new(),
    })
}

/// The oldest tasks that have `status`, and how many have it.
async fn open_tasks(tx: &mut Tx, status: TaskStatus, limit: usize) -> Result<(Vec<Task>, usize)> {
    let tasks = tx.overview().oldest_tasks(status, limit as u32).await?;
    let total = if tasks.len() < limit {
        tasks.len()
    } else {
        tx.tree().count_tasks(status).await?
    };
    Ok((tasks, total))
}

/// The newest pending decisions, without their plans, and how many are pending.
async fn pending_decisions(tx: &mut Tx, limit: usize) -> Result<(Vec<Listed<Decision>>, usize)> {
    let pending = DecisionStatus::Pending.as_str();
    let mut decisions: Vec<Decision> = tx
        .list(Filter::status(pending), PageRequest::first(limit as u32))
        .await?
        .items;
    for decision in &mut decisions {
        decision.take_plan();
    }
    Ok((
        listed::with_reasons(tx, decisions).await?,
        tx.count::<Decision>(pending).await? as usize,
    ))
}

/// The latest events worth knowing from `first_seq` on, newest first, and how many there are.
async fn notable_events(
    tx: &mut Tx,
    first_seq: i64,
    limit: usize,
) -> Result<(Vec<ChronicleEntry>, usize)> {
    let mut seqs = tx
        .overview()
        .seqs_since(
            first_seq,
            EventKind::DecisionRaised,
            Some(DecisionKind::BudgetBreach),
        )
        .await?;
    for kind in NOTABLE {
        seqs.extend(tx.overview().seqs_since(first_seq, *kind, None).await?);
    }
    seqs.sort_unstable();
    let mut entries = Vec::new();
    for seq in seqs.iter().rev().take(limit) {
        let event = tx.event(*seq).await?;
        entries.push(chronicle::entry_for(tx, &event).await?);
    }
    Ok((entries, seqs.len()))
}

pub(crate) fn since(hours: u32) -> Timestamp {
    Timestamp::now()
        .checked_sub(SignedDuration::from_hours(hours.into()))
        .unwrap_or(Timestamp::UNIX_EPOCH)
}

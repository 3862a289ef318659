//! The operator's history, built from the audit log: outcomes, spend, decisions and breaches.

use reeve_core::actor::Actor;
use reeve_core::audit::event::{
    ApplyingEnded, Asked, BudgetSet, ByControl, ByPullRequest, ByVerdict, DecisionSettled,
    EventKind, ForgeFeedback, NewLevel, PlanAdded, ProviderResumed, ReceiptCorrected, RunFinished,
    ScheduleFired, SessionFinished, SessionSkipped, SessionStarted, TaskReverted,
    TaskStartCancelled, ToolExecuted, WebhookDropped,
};
use reeve_core::audit::{Event, Stored};
use reeve_core::budget::Scope;
use reeve_core::decision::{DecisionKind, DecisionStatus};
use reeve_core::id::RunId;
use reeve_core::money::{Cost, Usd};
use reeve_core::outage::Pause;
use reeve_core::page::{Page, PageRequest};
use reeve_core::receipt::CostBasis;
use reeve_core::session::SessionStatus;
use reeve_core::task::Purpose;
use reeve_core::text::count;
use reeve_store::{Search, Tx};
use schemars::JsonSchema;
use serde::Serialize;

use super::audit;
use super::titles::{self, Named};
use crate::{Context, Result};

const INCLUDED_KINDS: &[EventKind] = &[
    EventKind::AutonomyDemoted,
    EventKind::AutonomySet,
    EventKind::BudgetSet,
    EventKind::DecisionApproved,
    EventKind::DecisionRaised,
    EventKind::DecisionRejected,
    EventKind::DecisionRevised,
    EventKind::ForgeFeedback,
    EventKind::PlanAdded,
    EventKind::ProviderPaused,
    EventKind::ProviderResumed,
    EventKind::ReceiptCorrected,
    EventKind::RunApplied,
    EventKind::RunFinished,
    EventKind::RunHeldBack,
    EventKind::ScheduleFired,
    EventKind::SessionFinished,
    EventKind::SessionSkipped,
    EventKind::SessionStarted,
    EventKind::TaskCancelled,
    EventKind::TaskDone,
    EventKind::TaskHandedOff,
    EventKind::TaskReverted,
    EventKind::TaskStartCancelled,
    EventKind::TaskSubmitted,
    EventKind::ToolExecuted,
    EventKind::WebhookDropped,
];

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ChronicleEntry {
    /// `run`, `decision`, `budget_breach`, `task`, `tool`, `plan`, `session`, `budget`, `autonomy`,
    /// `schedule`, `forge`, `provider`, `receipt` or `webhook`.
    pub kind: String,
    pub summary: String,
    pub cost_usd: Option<Usd>,
    #[serde(flatten)]
    pub event: Event,
}

impl ChronicleEntry {
    /// What the event adds to the spend, as it was booked then. A session adds nothing to its runs.
    pub fn cost(&self) -> Option<Cost> {
        cost_of(&self.event).filter(|_| self.kind != "session")
    }

    /// Whether it only says that something went as planned.
    pub fn is_routine(&self) -> bool {
        match self.event.known_kind() {
            Some(EventKind::SessionFinished) => {
                self.event.read().is_some_and(|end: SessionFinished| {
                    matches!(
                        end.status,
                        SessionStatus::Completed | SessionStatus::AwaitingReview
                    )
                })
            }
            Some(EventKind::ToolExecuted) => self.event.data["error"].is_null(),
            _ => false,
        }
    }
}

fn cost_of(event: &Event) -> Option<Cost> {
    match event.known_kind()? {
        EventKind::RunFinished => {
            let run: RunFinished = event.read()?;
            // An event from store format 4 says only that some of the cost is unconfirmed, so count
            // all of it.
            let at_most = if run.cost_basis == CostBasis::Estimated {
                run.cost_usd
            } else {
                Usd::ZERO
            };
            Some(Cost::new(
                run.cost_usd,
                run.unconfirmed_usd.unwrap_or(at_most),
            ))
        }
        EventKind::SessionFinished => {
            let session: SessionFinished = event.read()?;
            Some(Cost::new(
                session.cost_usd,
                session.unconfirmed_usd.unwrap_or_default(),
            ))
        }
        _ => None,
    }
}

/// Newest first, and only the entries that have every word of `words` in their summary or in their ids.
pub async fn page(
    cx: &Context,
    search: Search<'_>,
    words: &str,
    page: PageRequest,
) -> Result<Page<ChronicleEntry>> {
    let search = Search {
        kinds: INCLUDED_KINDS,
        ..search
    };
    let show = |event, task: Option<&Named>| {
        let entry = entry(event, task);
        let run = entry.event.run_id.as_ref().map_or("", RunId::as_str);
        let card = entry.event.data["decision_id"].as_str().unwrap_or_default();
        let line = format!("{} {run} {card}", entry.summary);
        (entry, line)
    };
    super::search::events(&mut cx.read().await?, search, words, page, show).await
}

pub(crate) async fn entry_for(tx: &mut Tx, stored: &Stored) -> Result<ChronicleEntry> {
    let event = audit::parse(stored)?;
    let tasks = titles::within(tx, event.task_id().into_iter().collect()).await?;
    Ok(entry(event, tasks.values().next()))
}

fn entry(event: Event, task: Option<&Named>) -> ChronicleEntry {
    let task = task.filter(|_| event.task_id().is_some());
    let task = task
        .map(|task| format!("{} {} \"{}\"", task.kind, task.task_id, task.title))
        .unwrap_or_default();
    let kind = if event.is_budget_breach() {
        "budget_breach"
    } else {
        event.kind.split('.').next().unwrap_or_default()
    };
    ChronicleEntry {
        kind: kind.to_owned(),
        summary: summarize(&event, &task)
            .unwrap_or_else(|| format!("{} {task}", event.kind).trim_end().to_owned()),
        cost_usd: cost_of(&event).map(|cost| cost.total),
        event,
    }
}

/// A colon and `text`, if there is any.
fn colon_suffix(text: Option<String>) -> String {
    text.map(|text| format!(": {text}")).unwrap_or_default()
}

fn owner(scope: Scope) -> String {
    scope
        .capability
        .or(scope.agent)
        .unwrap_or_else(|| "the workspace".to_owned())
}

/// The event as a sentence, in which `task` names its task. `None` if the chronicle has no wording
/// for the event.
fn summarize(event: &Event, task: &str) -> Option<String> {
    let actor = &event.actor;
    let verdict = |status: DecisionStatus| {
        let DecisionSettled {
            decision_id,
            kind,
            note,
            ..
        } = event.read()?;
        let noun = if kind == DecisionKind::Approval {
            "decision"
        } else {
            kind.as_str()
        };
        Some(format!(
            "{actor} {status} {noun} {decision_id} on {task}{}",
            colon_suffix(note)
        ))
    };
    Some(match event.known_kind()? {
        EventKind::RunFinished => {
            let RunFinished {
                status,
                purpose,
                error,
                check_passed,
                ..
            } = event.read()?;
            let cause = colon_suffix(error.map(|error| error.message));
            match purpose {
                Purpose::Routing => format!("the orchestrator was asked who takes {task}{cause}"),
                _ if check_passed == Some(false) && cause.is_empty() => {
                    format!("{task} ran, and its check failed")
                }
                _ => format!("{task} ran, and ended as {status}{cause}"),
            }
        }
        EventKind::RunApplied => format!("the result of {task} was applied with no review"),
        EventKind::RunHeldBack => {
            let ApplyingEnded { held_back, .. } = event.read()?;
            format!(
                "the result of {task} could not be applied{}",
                colon_suffix(held_back.into_iter().next())
            )
        }
        EventKind::DecisionRaised => {
            let Asked {
                decision_id,
                kind,
                summary,
                ..
            } = event.read()?;
            match kind {
                DecisionKind::Approval => format!("{task} awaits review"),
                _ => format!("{kind} {decision_id} on {task}: {summary}"),
            }
        }
        EventKind::DecisionApproved => verdict(DecisionStatus::Approved)?,
        EventKind::DecisionRevised => verdict(DecisionStatus::Revised)?,
        EventKind::DecisionRejected => verdict(DecisionStatus::Rejected)?,
        EventKind::TaskDone => match event.read::<ByVerdict>()?.landed {
            Some(landed) => format!("{task} landed on {}", landed.branch),
            None => format!("{task} is done"),
        },
        EventKind::TaskReverted => format!(
            "{task} is reverted on {}",
            event.read::<TaskReverted>()?.landed.branch
        ),
        EventKind::TaskSubmitted => {
            let ByPullRequest {
                pull_request,
                pushed,
                ..
            } = event.read()?;
            match pushed {
                Some(commit) => format!("{task} was pushed to {pull_request}, as {commit:.10}"),
                None => format!("{task} leaves {pull_request} as it is"),
            }
        }
        EventKind::ForgeFeedback => format!(
            "{task} is back from the forge: {}",
            event.read::<ForgeFeedback>()?.summary
        ),
        EventKind::TaskCancelled => format!("{task} is cancelled"),
        EventKind::TaskHandedOff => {
            let ByControl {
                agent,
                capability,
                note,
                ..
            } = event.read()?;
            format!(
                "{actor} handed {task} to {agent} {capability}{}",
                colon_suffix(note)
            )
        }
        EventKind::TaskStartCancelled => format!(
            "the work on {task} stopped: {}",
            event.read::<TaskStartCancelled>()?.reason
        ),
        EventKind::PlanAdded => format!(
            "{task} has its plan, of {}",
            count(event.read::<PlanAdded>()?.tasks, "task")
        ),
        EventKind::ToolExecuted => {
            let ToolExecuted {
                tool,
                summary,
                error,
                ..
            } = event.read()?;
            let cause = colon_suffix(error.map(|error| error.message));
            format!(
                "an agent's call was made ({}){cause}",
                summary.unwrap_or(tool)
            )
        }
        EventKind::SessionStarted => {
            let SessionStarted { session_id, terms } = event.read()?;
            format!(
                "session {session_id} started, with a {} cap of {}",
                terms.cap, terms.max_cost_usd
            )
        }
        EventKind::SessionSkipped => {
            let SessionSkipped {
                session_id, reason, ..
            } = event.read()?;
            format!("session {session_id} skipped {task}: {reason}")
        }
        EventKind::SessionFinished => {
            let SessionFinished {
                session_id,
                status,
                reason,
                cost_usd,
                ..
            } = event.read()?;
            format!(
                "session {session_id} ended as {status}, after {cost_usd}{}",
                colon_suffix(reason)
            )
        }
        EventKind::ScheduleFired => format!(
            "the schedule {} made {task}",
            event.read::<ScheduleFired>()?.name
        ),
        EventKind::ProviderPaused => event.read::<Pause>()?.describe(event.at),
        EventKind::ProviderResumed => {
            let ProviderResumed { provider, .. } = event.read()?;
            match actor {
                Actor::Reeve => format!("{provider} answers again"),
                _ => format!("{actor} ended the pause of {provider}"),
            }
        }
        EventKind::ReceiptCorrected => {
            let ReceiptCorrected {
                unconfirmed_usd,
                corrected_usd,
                note,
                ..
            } = event.read()?;
            format!(
                "{actor} corrected an unconfirmed {unconfirmed_usd} of {task} to {corrected_usd}{}",
                colon_suffix(note)
            )
        }
        EventKind::BudgetSet => {
            let BudgetSet {
                scope,
                caps,
                time_zone,
            } = event.read()?;
            let mut parts = Vec::new();
            for (period, cap) in caps {
                parts.push(cap.map_or(format!("no cap a {period}"), |cap| {
                    format!("{cap} a {period}")
                }));
            }
            parts.push(format!("time zone {}", time_zone.unwrap_or_default()));
            format!(
                "{actor} set the budget of {}: {}",
                owner(scope),
                parts.join(", ")
            )
        }
        EventKind::AutonomySet | EventKind::AutonomyDemoted => {
            let NewLevel {
                scope,
                level,
                reason,
            } = event.read()?;
            let level = level.map_or("the wider setting", |level| level.as_str());
            format!("{} is now at {level}: {reason}", owner(scope))
        }
        EventKind::WebhookDropped => {
            format!(
                "a message to the webhook was given up: {}",
                event.read::<WebhookDropped>()?.error
            )
        }
        _ => return None,
    })
}

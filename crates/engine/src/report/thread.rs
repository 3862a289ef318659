//! What has been said about a task since its request: results, notes, questions and answers.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::audit::event::EventKind;
use reeve_core::decision::{Decision, DecisionStatus, Subject};
use reeve_core::id::DecisionId;
use reeve_core::moment::Moment;
use reeve_core::task::Task;
use reeve_store::Filter;
use schemars::JsonSchema;
use serde::Serialize;

use super::audit;
use crate::{Context, Result};

/// The events that can have a note which no decision has, and what each means.
const NOTED: [(EventKind, &str); 8] = [
    (EventKind::ForgeFeedback, "sent it back"),
    (EventKind::TaskUpdated, "wrote"),
    (EventKind::TaskQueued, "queued it"),
    (EventKind::TaskPaused, "paused it"),
    (EventKind::TaskHandedOff, "handed it off"),
    (EventKind::TaskCancelled, "cancelled it"),
    (EventKind::TaskDone, "called it done"),
    (EventKind::TaskReverted, "reverted it"),
];

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Remark {
    #[schemars(with = "Moment")]
    pub at: Timestamp,
    #[schemars(with = "String")]
    pub by: Actor,
    /// What they did, as in "asked" or "asked for changes".
    pub act: &'static str,
    pub text: Option<String>,
    /// The card that it was said on.
    pub decision_id: Option<DecisionId>,
}

/// Oldest first. A pending decision is not in it.
pub async fn of(cx: &Context, task: &Task) -> Result<Vec<Remark>> {
    let mut tx = cx.read().await?;
    let decisions: Vec<Decision> = tx.all(Filter::of(&task.id)).await?;
    let mut thread: Vec<Remark> = decisions
        .iter()
        .rev()
        .flat_map(|one| said_on(one, task))
        .collect();

    // Reading events is slow in a long history, and most tasks have no note among them.
    let is_on_a_card = |note: &String| decisions.iter().any(|one| one.note.as_ref() == Some(note));
    let has_other_notes = !task.notes.iter().all(is_on_a_card)
        || !task.messages.is_empty()
        || !task.handoffs.is_empty()
        || task.resolution.is_some()
        || task.reverted.is_some()
        || task.pull_request.is_some();
    if has_other_notes {
        for stored in tx.notes_on(&task.id, &NOTED.map(|(kind, _)| kind)).await? {
            let event = audit::parse(&stored)?;
            let act = NOTED
                .iter()
                .find(|(kind, _)| kind.as_str() == event.kind)
                .map_or("wrote", |(_, act)| act);
            let text = event.data["note"].as_str().map(str::to_owned);
            thread.push(Remark {
                at: event.at,
                by: event.actor,
                act,
                text,
                decision_id: None,
            });
        }
    }
    thread.sort_by_key(|remark| remark.at);
    Ok(thread)
}

fn said_on(decision: &Decision, task: &Task) -> Vec<Remark> {
    let Decision {
        subject,
        status,
        note,
        ..
    } = decision;
    let (Some(at), Some(by)) = (decision.decided_at, &decision.decided_by) else {
        return Vec::new();
    };
    let remark = |at, by, act, text| Remark {
        at,
        by,
        act,
        text,
        decision_id: Some(decision.id.clone()),
    };
    let mut remarks = Vec::new();
    if *subject == Subject::Question {
        let question = Some(decision.summary.clone());
        remarks.push(remark(
            decision.created_at,
            Actor::Agent(task.agent.clone()),
            "asked",
            question,
        ));
    }
    let act = match (status, subject) {
        (DecisionStatus::Pending | DecisionStatus::Superseded, _) => return remarks,
        _ if !subject.moves_task() => return remarks,
        (DecisionStatus::Rejected, _) => "rejected it",
        (DecisionStatus::Approved, Subject::Question) if note.is_none() => "said yes",
        (_, Subject::Question) => "answered",
        (DecisionStatus::Revised, _) => "asked for changes",
        (DecisionStatus::Approved, Subject::Result | Subject::MergeConflict | Subject::Plan(_)) => {
            "approved it"
        }
        (DecisionStatus::Approved, Subject::Routing(_)) => "took the best guess",
        (DecisionStatus::Approved, _) => "had it tried again",
    };
    remarks.push(remark(at, by.clone(), act, note.clone()));
    remarks
}

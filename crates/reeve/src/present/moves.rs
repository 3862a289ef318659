//! The moves that are worth offering for a task or a node. `reeve_core::task` decides which are
//! allowed.

use reeve_core::decision::Subject;
use reeve_core::task::{Action, Kind, Move, Task, TaskStatus};
use reeve_engine::report::pulse::Pulse;
use reeve_engine::report::stalled::PlanState;

/// How a move is presented to a person.
pub struct Offer {
    pub action: Action,
    /// Whether it is the usual next step.
    pub is_primary: bool,
    /// A description to print after the command, such as "run it".
    pub effect: &'static str,
    /// The message to show once the move is made.
    pub done: &'static str,
    /// The confirmation to ask for first, if the move sets work aside.
    pub question: Option<&'static str>,
}

impl From<Action> for Offer {
    fn from(action: Action) -> Self {
        let (effect, done, question) = match action {
            Action::Start => ("run it", "Started", None),
            Action::Resume => ("go on from the work so far", "Started", None),
            Action::Pause => ("stop it, and keep its work", "Paused", None),
            Action::Handoff => ("give it to another agent", "Handed off", None),
            Action::Restart => (
                "run it from the start",
                "Restarted",
                Some("Set its work aside, and run it from the start?"),
            ),
            Action::Resolve => (
                "call it done",
                "Resolved",
                Some("Call it done, with no result applied?"),
            ),
            Action::Cancel => (
                "give it up",
                "Cancelled",
                Some("Cancel it, with all that is below it?"),
            ),
        };
        Self {
            action,
            is_primary: matches!(action, Action::Start | Action::Resume),
            effect,
            done,
            question,
        }
    }
}

/// The usual next step for a runnable task that has not been handed to a worker.
pub fn next_for(status: TaskStatus) -> Option<Action> {
    match status {
        TaskStatus::Queued => Some(Action::Start),
        _ if status.after(Move::Resume).is_some() => Some(Action::Resume),
        _ => None,
    }
}

/// `state` is that of a node which holds other work.
pub fn offered(task: &Task, pulse: &Pulse, state: Option<PlanState>) -> Vec<Offer> {
    let is_under_way = matches!(state, Some(PlanState::Running | PlanState::Queued));
    let has_below = |statuses: &[TaskStatus]| {
        !pulse.proposed
            && pulse
                .items
                .iter()
                .any(|line| line.kind == Kind::Task && statuses.contains(&line.status))
    };
    let is_offered = |action: &Action| match (*action, task.is_runnable()) {
        (Action::Start, true) => next_for(task.status) == Some(Action::Start) && !task.started,
        (Action::Start, false) => {
            has_below(&[TaskStatus::Paused]) || (has_below(&[TaskStatus::Queued]) && !is_under_way)
        }
        (Action::Resume, true) => {
            next_for(task.status) == Some(Action::Resume) && task.blocked_by.is_none()
        }
        (Action::Resume, false) => has_below(&[TaskStatus::Failed, TaskStatus::Blocked]),
        (Action::Pause, true) => matches!(task.status, TaskStatus::Queued | TaskStatus::Running),
        (Action::Pause, false) => has_below(&[TaskStatus::Queued, TaskStatus::Running]),
        (Action::Restart | Action::Handoff, _) if task.status == TaskStatus::Submitted => false,
        (Action::Restart, _) if task.status == TaskStatus::Cancelled => true,
        (Action::Restart, is_runnable) => {
            is_runnable && task.run_id.is_some() && !task.status.is_over()
        }
        (Action::Resolve | Action::Cancel, _) => !task.status.is_over(),
        (Action::Handoff, _) => task.kind == Kind::Task && !task.status.is_over(),
    };
    // A task's own card has the next step.
    let card = pulse
        .decisions
        .iter()
        .find(|one| one.task_id == task.id && one.subject.moves_task());
    let offer = |action| {
        let mut offer = Offer::from(action);
        offer.is_primary &=
            card.is_none() && (action != Action::Start || state.is_none_or(PlanState::is_stalled));
        if action == Action::Resume && card.is_some_and(|card| card.subject == Subject::Question) {
            offer.question = Some("Have the agent go on without an answer?");
        }
        if action == Action::Cancel && task.open_pull_request().is_some() {
            offer.question = Some("Cancel it, and close its pull request?");
        }
        offer
    };
    Action::ALL
        .iter()
        .copied()
        .filter(is_offered)
        .map(offer)
        .collect()
}

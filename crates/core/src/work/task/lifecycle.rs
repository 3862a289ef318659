//! The one state machine of a task. Nothing else sets its status.

use super::{Task, TaskStatus};
use crate::problem::{Code, Problem};
use crate::receipt::RunStatus;

named_enum! {
    /// A transition of a task's state machine.
    pub enum Move as "move" {
        /// A run takes the task.
        Claim = "start",

        /// The task's run produced a result for review, or reeve made a plan without a run.
        Offer = "offer",
        /// The task's run left nothing to review.
        Finish = "finish",
        /// A guard stopped it, its agent has a question, or its diff could not land.
        Block = "block",
        /// The task's run ended, and another will follow.
        Requeue = "requeue",
        Fail = "fail",

        /// Its diff has landed, or its document is accepted.
        Accept = "accept",
        /// Its pull request is open, and nothing more is to be pushed to it for now.
        Submit = "submit",
        /// Its pull request was merged.
        Merge = "merge",
        /// Its suggested diff has been read. Nothing was applied.
        Acknowledge = "acknowledge",
        /// A person sent it back with a note or an answer, or approved its plan.
        Revise = "revise",

        /// A dependency of the task has failed or was cancelled.
        Strand = "strand",
        Pause = "pause",
        Resume = "resume",
        Restart = "restart",
        /// A person marks the task as done, without the result of a run.
        Resolve = "resolve",
        Cancel = "cancel",
        Handoff = "hand off",
        /// A node that had ended has an open child again.
        Reopen = "reopen",
    }
}

named_enum! {
    /// What a person, or the orchestrator, can do to a task or to all that is below a node.
    pub enum Action as "action" {
        Start = "start",
        Pause = "pause",
        Resume = "resume",
        Restart = "restart",
        Resolve = "resolve",
        Cancel = "cancel",
        Handoff = "handoff",
    }
}

impl Action {
    pub fn to_move(self) -> Move {
        match self {
            Self::Start | Self::Resume => Move::Resume,
            Self::Pause => Move::Pause,
            Self::Restart => Move::Restart,
            Self::Resolve => Move::Resolve,
            Self::Cancel => Move::Cancel,
            Self::Handoff => Move::Handoff,
        }
    }
}

impl TaskStatus {
    /// The status that `what` leads to. `None` if the move is not allowed from this status.
    pub fn after(self, what: Move) -> Option<Self> {
        use TaskStatus::*;
        Some(match (what, self) {
            (Move::Claim, Queued | Blocked | Paused | Failed) => Running,
            (Move::Offer, Queued | Running) => Review,
            (Move::Finish, Running) => Done,
            (Move::Block, Queued | Running | Review | Submitted) | (Move::Strand, Queued) => {
                Blocked
            }
            (Move::Requeue, Running) => Queued,
            (Move::Fail, Running) => Failed,
            // A task that is queued to resolve a conflict may still land as it is.
            (Move::Accept, Queued | Review | Blocked) => Done,
            (Move::Submit, Queued | Review | Blocked) => Submitted,
            (Move::Merge, Queued | Review | Submitted | Blocked | Paused | Failed | Cancelled) => {
                Done
            }
            (Move::Acknowledge, Review) => Paused,
            (Move::Revise, Queued | Review | Submitted | Blocked) => Queued,
            (Move::Pause, Queued | Running | Paused) | (Move::Handoff, Paused) => Paused,
            (Move::Resume, Queued | Blocked | Paused | Failed) => Queued,
            (Move::Restart, Queued | Review | Blocked | Paused | Failed | Cancelled) => Queued,
            (Move::Handoff, Queued | Review | Blocked | Failed) => Queued,
            (
                Move::Resolve,
                Queued | Review | Submitted | Blocked | Paused | Failed | Cancelled,
            ) => Done,
            (Move::Cancel, Queued | Review | Submitted | Blocked | Paused | Failed) => Cancelled,
            (Move::Reopen, Done | Cancelled) => Queued,
            _ => return None,
        })
    }
}

impl Task {
    /// Makes the move, or says why it cannot be made.
    pub fn apply(&mut self, what: Move) -> Result<(), Problem> {
        self.status = self.status.after(what).ok_or_else(|| self.refusal(what))?;
        self.blocked_by = None;
        self.paused_by_agent = false;
        self.room_needed_usd = None;
        if what != Move::Handoff {
            self.paused_by_stop = None;
        }
        if !matches!(what, Move::Claim | Move::Requeue) {
            self.retries = 0;
        }
        if matches!(
            self.status,
            TaskStatus::Paused | TaskStatus::Submitted | TaskStatus::Done | TaskStatus::Cancelled
        ) {
            self.started = false;
        }
        if self.status.is_over() || matches!(what, Move::Submit | Move::Restart | Move::Handoff) {
            self.unlanded = None;
            self.approved_artifact_id = None;
            self.approved_message = None;
        }
        if matches!(what, Move::Restart | Move::Handoff) {
            self.takeover = None;
        }
        Ok(())
    }

    /// Moves the task on after a run that ended as `run`, for the reason `cause`.
    pub fn conclude(
        &mut self,
        run: RunStatus,
        cause: Option<Code>,
        retry_limit: u32,
    ) -> Result<(), Problem> {
        let retry = cause.is_some_and(Code::is_temporary) && self.retries < retry_limit;
        if retry {
            self.retries += 1;
        }
        self.apply(match run {
            RunStatus::Succeeded => Move::Offer,
            RunStatus::Refused | RunStatus::CapReached | RunStatus::Denied => Move::Block,
            RunStatus::Running
            | RunStatus::Failed
            | RunStatus::TimedOut
            | RunStatus::Interrupted => {
                if retry {
                    Move::Requeue
                } else {
                    Move::Fail
                }
            }
            RunStatus::Cancelled => Move::Pause,
        })
    }

    /// Refuses a run for a task that has a live one, awaits a verdict, or is over.
    pub fn ensure_startable(&self) -> Result<(), Problem> {
        let id = &self.id;
        match self.status.after(Move::Claim) {
            None => Err(self.refusal(Move::Claim)),
            Some(_) if self.is_runnable() => Ok(()),
            Some(_) => Err(Problem::new(
                Code::WrongState,
                format!("{} {id} cannot run by itself", self.kind),
            )
            .hint(format!("run its tasks with `reeve task start {id}`"))),
        }
    }

    fn refusal(&self, what: Move) -> Problem {
        let id = &self.id;
        let (state, hint) = match self.status {
            TaskStatus::Running => (
                format!(
                    "already running, as run {}",
                    self.run_id.as_ref().map_or("", |run| run.as_str())
                ),
                format!("see what it is doing with `reeve task logs {id}`"),
            ),
            TaskStatus::Review => (
                "waiting for review".to_owned(),
                format!("see its card with `reeve decision show {id}`"),
            ),
            TaskStatus::Submitted => (
                "submitted, and its pull request is open".to_owned(),
                format!("ask for changes in a review there, or with `reeve task tell {id} NOTE`"),
            ),
            TaskStatus::Done => (
                "done".to_owned(),
                "make a new task with `reeve run`".to_owned(),
            ),
            TaskStatus::Cancelled => (
                "cancelled".to_owned(),
                format!("bring it back with `reeve task restart {id}`"),
            ),
            other => (
                format!("{other}, so there is nothing to {what}"),
                format!("see it with `reeve task show {id}`"),
            ),
        };
        Problem::new(Code::WrongState, format!("{} {id} is {state}", self.kind)).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::tests::running;

    #[test]
    fn every_move_from_every_status() {
        let row = |what: &Move| {
            let cells = TaskStatus::ALL
                .iter()
                .map(|from| from.after(*what).map_or("-", TaskStatus::as_str));
            format!(
                "{what:12}{}",
                cells.map(|cell| format!("{cell:10}")).collect::<String>()
            )
            .trim_end()
            .to_owned()
        };
        //           queued    running   review    submitted blocked   paused    done      failed    cancelled
        let expected = "\
start       running   -         -         -         running   running   -         running   -
offer       review    review    -         -         -         -         -         -         -
finish      -         done      -         -         -         -         -         -         -
block       blocked   blocked   blocked   blocked   -         -         -         -         -
requeue     -         queued    -         -         -         -         -         -         -
fail        -         failed    -         -         -         -         -         -         -
accept      done      -         done      -         done      -         -         -         -
submit      submitted -         submitted -         submitted -         -         -         -
merge       done      -         done      done      done      done      -         done      done
acknowledge -         -         paused    -         -         -         -         -         -
revise      queued    -         queued    queued    queued    -         -         -         -
strand      blocked   -         -         -         -         -         -         -         -
pause       paused    paused    -         -         -         paused    -         -         -
resume      queued    -         -         -         queued    queued    -         queued    -
restart     queued    -         queued    -         queued    queued    -         queued    queued
resolve     done      -         done      done      done      done      -         done      done
cancel      cancelled -         cancelled cancelled cancelled cancelled -         cancelled -
hand off    queued    -         queued    -         queued    paused    -         queued    -
reopen      -         -         -         -         -         -         queued    -         queued";
        assert_eq!(
            Move::ALL.iter().map(row).collect::<Vec<_>>().join("\n"),
            expected
        );
    }

    #[test]
    fn each_outcome_leads_where_the_table_says() {
        for (run, cause, expected) in [
            (RunStatus::Succeeded, None, TaskStatus::Review),
            (
                RunStatus::Refused,
                Some(Code::UnpricedModel),
                TaskStatus::Blocked,
            ),
            (
                RunStatus::CapReached,
                Some(Code::CapReached),
                TaskStatus::Blocked,
            ),
            (
                RunStatus::Denied,
                Some(Code::ToolDenied),
                TaskStatus::Blocked,
            ),
            (
                RunStatus::Failed,
                Some(Code::ProviderBusy),
                TaskStatus::Queued,
            ),
            (
                RunStatus::Failed,
                Some(Code::AgentFailed),
                TaskStatus::Failed,
            ),
            (RunStatus::TimedOut, Some(Code::Stalled), TaskStatus::Queued),
            (
                RunStatus::TimedOut,
                Some(Code::TimedOut),
                TaskStatus::Failed,
            ),
            (
                RunStatus::Interrupted,
                Some(Code::Interrupted),
                TaskStatus::Queued,
            ),
            (
                RunStatus::Cancelled,
                Some(Code::Cancelled),
                TaskStatus::Paused,
            ),
        ] {
            let mut task = running();
            task.conclude(run, cause, 2).unwrap();
            assert_eq!(task.status, expected, "{run} because of {cause:?}");
        }
    }

    #[test]
    fn passing_failures_run_out() {
        let mut task = running();
        let statuses = [(); 3].map(|()| {
            task.conclude(RunStatus::Failed, Some(Code::ProviderBusy), 2)
                .unwrap();
            let status = task.status;
            task.apply(Move::Claim).unwrap();
            status
        });
        assert_eq!(
            statuses,
            [TaskStatus::Queued, TaskStatus::Queued, TaskStatus::Failed]
        );
    }
}

//! The brief in words.

use jiff::Timestamp;
use reeve_core::budget::Period;
use reeve_core::money::Cost;
use reeve_core::task::TaskStatus;
use reeve_core::text::count;

use super::Brief;
use crate::report::chronicle::ChronicleEntry;
use crate::report::stalled::Stalled;
use crate::report::{LISTED, NodeSummary, describe_decision, section, section_of, with_status};
use crate::spend::budget::Standing;

/// A person is spared the routine lines. An agent that reports on the work needs them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reader {
    Person,
    Agent,
}

impl Brief {
    /// What waits for a person, in a sentence.
    pub fn needs(&self) -> String {
        let decisions = count(self.counts.decisions, "decision");
        let stalled = match self.stalled.stalled_count {
            1 => "1 task or plan has stalled.".to_owned(),
            several => format!("{several} tasks or plans have stalled."),
        };
        match (self.counts.decisions, self.stalled.stalled_count) {
            (0, 0) => "Nothing waits for you.".to_owned(),
            (0, _) => stalled,
            (_, 0) => format!("You have {decisions} to make."),
            _ => format!("You have {decisions} to make, and {stalled}"),
        }
    }

    /// What was done in its time, as in "2 tasks done, in 3 runs (3 succeeded), for $0.40".
    pub fn outcome(&self) -> String {
        let statuses: Vec<String> = self
            .runs
            .iter()
            .map(|(status, runs)| format!("{runs} {}", status.replace('_', " ")))
            .collect();
        let statuses = if statuses.is_empty() {
            String::new()
        } else {
            format!(" ({})", statuses.join(", "))
        };
        format!(
            "{} done, in {}{statuses}, for {}",
            count(self.counts.done, "task"),
            count(self.runs.values().sum(), "run"),
            Cost::new(self.cost_usd, self.unconfirmed_usd)
        )
    }

    pub fn count_open(&self, status: TaskStatus) -> usize {
        self.counts.open.get(status.as_str()).copied().unwrap_or(0)
    }

    /// The events that a person should hear of.
    pub fn surprises(&self) -> impl Iterator<Item = &ChronicleEntry> {
        self.events.iter().filter(|entry| !entry.is_routine())
    }

    /// A line for each limit on a period's spend.
    pub fn limits(&self) -> impl Iterator<Item = String> {
        self.caps
            .iter()
            .filter(|cap| cap.cap_usd.is_some() && cap.period != Period::Run)
            .map(describe_cap)
    }

    /// `opening` names its time, as in "In the last 24 hours".
    pub(super) fn narrate(&self, opening: &str, reader: Reader) -> String {
        let initiative =
            |line: &NodeSummary| format!("{} ({}): {}", line.title, line.id, line.summary());
        let open = |heading: &str, statuses: &[TaskStatus]| {
            let total = statuses.iter().map(|status| self.count_open(*status)).sum();
            section_of(heading, total, with_status(&self.open, statuses))
        };
        let summary = |entry: &ChronicleEntry| entry.summary.clone();
        let (events, rest) = match reader {
            Reader::Person => {
                let queued = match self.count_open(TaskStatus::Queued) {
                    0 => String::new(),
                    queued => format!("\nStill to do: {}.\n", count(queued, "task")),
                };
                (
                    section("Worth knowing", self.surprises().map(summary)),
                    queued + &section("Spend", self.limits()),
                )
            }
            Reader::Agent => (
                section_of(
                    "Worth knowing",
                    self.counts.events,
                    self.events.iter().map(summary),
                ),
                open("Still to do", &[TaskStatus::Queued])
                    + &section("Spend", self.caps.iter().map(describe_cap)),
            ),
        };
        let latest_done = &self.done[self.done.len().saturating_sub(LISTED)..];
        [
            format!("{} {opening}: {}.\n", self.needs(), self.outcome()),
            section_of(
                "Waiting for you",
                self.counts.decisions,
                self.decisions.iter().map(describe_decision),
            ),
            section_of(
                "Stalled",
                self.stalled.stalled_count,
                self.stalled.stalled.iter().map(Stalled::describe),
            ),
            section(
                "Paused providers",
                self.pauses
                    .iter()
                    .map(|pause| pause.describe(Timestamp::now())),
            ),
            section(
                "The forge",
                self.forge_problems
                    .iter()
                    .map(|problem| problem.message.clone()),
            ),
            open("Open pull requests", &[TaskStatus::Submitted]),
            match reader {
                // A blocked task has a card, or waits for one that has.
                Reader::Person => open("Paused", &[TaskStatus::Paused]),
                Reader::Agent => open("Stuck", &[TaskStatus::Blocked, TaskStatus::Paused]),
            },
            events,
            section_of(
                "Initiatives",
                self.counts.initiatives,
                self.initiatives.iter().map(initiative),
            ),
            section_of(
                "Done",
                self.counts.done,
                latest_done.iter().map(NodeSummary::describe),
            ),
            open("Under way", &[TaskStatus::Running]),
            rest,
        ]
        .concat()
    }
}

fn describe_cap(cap: &Standing) -> String {
    let whose = cap.scope.name().unwrap_or("the workspace".to_owned());
    match (cap.period, cap.cap_usd) {
        (Period::Run, limit) => format!("{whose}: {} a run", limit.unwrap_or_default()),
        (period, Some(limit)) => format!("{whose}: {} of {limit} {}", cap.cost(), period.current()),
        (period, None) => format!("{whose}: {} {}, with no cap", cap.cost(), period.current()),
    }
}

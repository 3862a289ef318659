//! The morning brief: what happened in the workspace lately, and what needs a person now.

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use reeve_core::budget::Period;
use reeve_core::decision::Decision;
use reeve_core::moment::Moment;
use reeve_core::money::Usd;
use reeve_core::page::PageRequest;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Kind, Purpose, RunOptions, Task, TaskStatus};
use reeve_core::text::count;
use reeve_store::{Filter, Search};
use schemars::JsonSchema;
use serde::Serialize;

use super::{Line, STUCK, section, told, with_status};
use crate::decide::docket;
use crate::{ChronicleEntry, Engine, NewTask, Result, Standing, Watcher, tree};

/// How far back an agent's view of the record goes.
const DIGEST_HOURS: u32 = 7 * 24;
const NOTABLE: &[&str] =
    &["autonomy.demoted", "session.finished", "task.stood_down", "tool.executed", "webhook.dropped"];

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Brief {
    #[schemars(with = "Moment")]
    pub since: Timestamp,
    /// The runs that ended since then, by their status, and what they cost.
    pub runs: BTreeMap<String, usize>,
    pub cost_usd: Usd,
    /// The tasks that were done since then.
    pub done: Vec<Line>,
    /// Breaches, demotions, agents' calls and the ends of sessions since then.
    pub events: Vec<ChronicleEntry>,
    /// The rest is as of now.
    pub decisions: Vec<Decision>,
    pub open: Vec<Line>,
    pub initiatives: Vec<Line>,
    pub caps: Vec<Standing>,
    /// The same as an account, in Markdown.
    pub narrative: String,
}

impl Engine {
    pub async fn brief(&self, hours: u32) -> Result<Brief> {
        self.brief_without(hours, None).await
    }

    /// Has the orchestrator tell the brief, in a run of its own.
    pub async fn narrate_brief(&self, hours: u32, options: RunOptions, watcher: &Watcher) -> Result<Receipt> {
        let since = since(hours).strftime("%F %H:%M UTC");
        let text =
            format!("Write the morning brief\n\nCover what happened since {since}, and what needs a person now.");
        self.run(
            NewTask { text, capability: Some("cross_domain_synthesis".to_owned()), options, ..NewTask::default() },
            watcher,
        )
        .await
    }

    /// The record, as the agent that works on `task` is told it.
    pub(crate) async fn digest(&self, task: &Task) -> Result<String> {
        let brief = self.brief_without(DIGEST_HOURS, Some(task)).await?;
        let body = brief.narrative.split_once("\n\n").unwrap_or_default().1;
        let now = Timestamp::now().strftime("%F %H:%M UTC");
        Ok(format!("It is {now}. This is reeve's own account; \"you\" in it is the operator.\n\n{}", body.trim_end()))
    }

    async fn brief_without(&self, hours: u32, own: Option<&Task>) -> Result<Brief> {
        let (since, mut entries, mut page) = (since(hours), Vec::new(), Some(PageRequest::first(500)));
        while let Some(request) = page {
            let told = self.chronicle(Search::default(), request).await?;
            let next = told.next.filter(|_| told.items.last().is_some_and(|oldest| oldest.event.at >= since));
            page = next
                .and_then(|cursor| cursor.parse().ok())
                .map(|cursor| PageRequest { cursor: Some(cursor), ..request });
            entries.extend(told.items.into_iter().filter(|entry| entry.event.at >= since));
        }
        let of_kind = |kind: &'static str| entries.iter().rev().filter(move |entry| entry.event.kind == kind);
        let mut runs = BTreeMap::new();
        for status in of_kind("run.finished").filter_map(|entry| entry.event.data["status"].as_str()) {
            *runs.entry(status.to_owned()).or_default() += 1;
        }
        let cost_usd = of_kind("run.finished").filter_map(|entry| entry.cost_usd).sum();

        let (mut tx, mut tasks, mut seen) = (self.read().await?, Vec::<Task>::new(), HashSet::new());
        for id in of_kind("task.done").filter_map(|entry| entry.event.data["task_id"].as_str()) {
            tasks.push(tx.get(id).await?);
        }
        for status in TaskStatus::ALL.iter().filter(|status| !status.is_over()) {
            tasks.extend(tx.all(Filter::status(status.as_str())).await?.into_iter().rev());
        }
        tasks.retain(|task| seen.insert(task.id.clone()) && own.is_none_or(|own| own.id != task.id));
        let mut lines = Vec::new();
        for task in tasks.iter().filter(|task| task.kind == Kind::Task && task.next != Purpose::RouteQuery) {
            let near = tree::around(&mut tx, task).await?;
            lines.push(Line::of(&mut tx, &near, task).await?);
        }
        let mut decisions = docket::pending(&mut tx, None).await?;
        decisions.iter_mut().for_each(|decision| decision.plan = None);
        drop(tx);

        let mut initiatives = Vec::new();
        for initiative in tasks.iter().filter(|task| task.kind == Kind::Initiative) {
            initiatives.push(self.pulse(initiative.id.as_str()).await?.root);
        }
        let (done, open) = lines.into_iter().partition(|line| line.status == TaskStatus::Done);
        let is_notable =
            |entry: &ChronicleEntry| entry.kind == "budget_breach" || NOTABLE.contains(&entry.event.kind.as_str());
        let events = entries.into_iter().filter(is_notable).collect();
        let (caps, narrative) = (self.budget(Period::Day).await?.caps, String::new());
        let brief = Brief { since, runs, cost_usd, done, events, decisions, open, initiatives, caps, narrative };
        Ok(Brief { narrative: brief.narrate(hours), ..brief })
    }
}

fn since(hours: u32) -> Timestamp {
    Timestamp::now().checked_sub(SignedDuration::from_hours(hours.into())).unwrap_or(Timestamp::UNIX_EPOCH)
}

impl Brief {
    fn narrate(&self, hours: u32) -> String {
        let statuses: Vec<String> = self.runs.iter().map(|(status, runs)| format!("{runs} {status}")).collect();
        let statuses = if statuses.is_empty() { String::new() } else { format!(" ({})", statuses.join(", ")) };
        let (runs, done) = (count(self.runs.values().sum(), "run"), count(self.done.len(), "task"));
        let waiting = match self.decisions.len() {
            0 => "Nothing waits for you.".to_owned(),
            pending => format!("You have {} to make.", count(pending, "decision")),
        };
        let (hours, cost) = (count(hours as usize, "hour"), self.cost_usd);
        let initiative = |line: &Line| format!("{} ({}): {}", line.title, line.id, line.summary());
        let cap = |cap: &Standing| {
            let whose = cap.scope.name().unwrap_or("the workspace".to_owned());
            match (cap.period, cap.cap_usd) {
                (Period::Run, limit) => format!("{whose}: {} a run", limit.unwrap_or_default()),
                (period, Some(limit)) => format!("{whose}: {} of {limit} {}", cap.spent_usd, period.current()),
                (period, None) => format!("{whose}: {} {}, with no cap", cap.spent_usd, period.current()),
            }
        };
        [
            format!(
                "# Morning brief\n\nIn the last {hours}: {done} done, in {runs}{statuses}, for {cost}. {waiting}\n"
            ),
            section("Waiting for you", self.decisions.iter().map(told)),
            section("Stuck", with_status(&self.open, STUCK)),
            section("Worth knowing", self.events.iter().map(|entry| entry.summary.clone())),
            section("Initiatives", self.initiatives.iter().map(initiative)),
            section("Done", self.done.iter().map(Line::told)),
            section("Under way", with_status(&self.open, &[TaskStatus::Running])),
            section("Still to do", with_status(&self.open, &[TaskStatus::Queued])),
            section("Spend", self.caps.iter().map(cap)),
        ]
        .concat()
    }
}

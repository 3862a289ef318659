//! Read the record: the audit log, the chronicle, the brief and the memory.

use reeve_core::audit::Event;
use reeve_core::page::Page;
use reeve_engine::Search;
use reeve_engine::report::audit::{self, Verified};
use reeve_engine::report::brief::{self, Brief, Span};
use reeve_engine::report::chronicle::{self, ChronicleEntry};
use reeve_engine::work::lookup;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Call, Operation, Result, invalid};

#[derive(Deserialize, JsonSchema)]
pub struct ListEvents {
    /// Only this run's, or those of a task's latest run.
    pub run: Option<String>,
}

impl Operation for ListEvents {
    type Response = Page<Event>;

    async fn run(self, call: &Call) -> Result<Page<Event>> {
        let run = match &self.run {
            Some(id) => Some(lookup::receipt(&call.cx, id).await?.run_id),
            None => None,
        };
        audit::events(&call.cx, run.as_ref(), call.page).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct VerifyAudit {
    /// A head that was noted earlier, which must be on the chain.
    pub head: Option<String>,
}

impl Operation for VerifyAudit {
    type Response = Verified;

    async fn run(self, call: &Call) -> Result<Verified> {
        audit::verify(&call.cx, self.head.as_deref()).await
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChronicleQuery {
    /// Words that must all be in the entry's summary, in any letter case.
    pub q: String,
    /// What the event's type starts with.
    #[serde(rename = "type")]
    pub family: String,
    pub actor: String,
}

impl ChronicleQuery {
    pub fn search(&self) -> Search<'_> {
        Search {
            kinds: &[],
            family: &self.family,
            actor: self.actor.trim(),
        }
    }
}

impl Operation for ChronicleQuery {
    type Response = Page<ChronicleEntry>;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        chronicle::page(&call.cx, self.search(), &self.q, call.page).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowBrief {
    /// How far back to look; 24 unless set.
    #[schemars(range(min = 1, max = ShowBrief::MAX_HOURS))]
    pub hours: Option<u32>,
    /// In place of `hours`: cover the time since the caller last asked for that, or opened the brief's page.
    #[serde(default)]
    pub since_last_look: bool,
}

impl ShowBrief {
    pub const DEFAULT_HOURS: u32 = 24;
    /// Ten years.
    pub const MAX_HOURS: u32 = 87_600;
}

impl Operation for ShowBrief {
    type Response = Brief;

    async fn run(self, call: &Call) -> Result<Brief> {
        let hours = self.hours.unwrap_or(Self::DEFAULT_HOURS);
        if !(1..=Self::MAX_HOURS).contains(&hours) {
            return Err(invalid(format!(
                "`hours` must be from 1 to {}",
                Self::MAX_HOURS
            )));
        }
        let span = match (self.since_last_look, self.hours) {
            (true, Some(_)) => return Err(invalid("give `hours` or `since_last_look`, not both")),
            (true, None) => Span::SinceLastLook,
            (false, _) => Span::Hours(hours),
        };
        brief::brief(&call.cx, span).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SearchMemory {
    /// Words to look for.
    pub query: String,
}

impl Operation for SearchMemory {
    type Response = Page<Value>;

    async fn run(self, call: &Call) -> Result<Page<Value>> {
        let found = lookup::memories(&call.cx, &self.query, call.page.limit).await?;
        Ok(Page {
            items: found.iter().map(|memory| json!(memory)).collect(),
            next: None,
        })
    }
}

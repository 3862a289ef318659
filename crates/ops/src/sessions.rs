//! Start, read and stop sessions.

use std::num::NonZeroU32;

use reeve_core::money::Usd;
use reeve_core::page::Page;
use reeve_core::provider::Provider;
use reeve_core::receipt::CapKind;
use reeve_core::session::{Session, Terms};
use reeve_engine::schedule::{scheduler, sessions};
use reeve_engine::site::lock::Lock;
use reeve_engine::work::lookup;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::{self, Jobs};
use crate::{Call, Operation, Result};

#[derive(Deserialize, JsonSchema)]
pub struct StartSession {
    /// The cap for all its runs together.
    pub max_cost_usd: Usd,
    /// Start at most this many runs.
    pub max_receipts: Option<NonZeroU32>,
    /// The ids of nodes in the work tree to stay within; the whole workspace unless set.
    #[serde(default)]
    pub scope: Vec<String>,
    pub cap: Option<CapKind>,
    /// How many runs at a time, beside those that workers take; 1 unless set.
    pub jobs: Option<Jobs>,
    /// For the tasks that name none.
    pub provider: Option<Provider>,
    /// For the tasks that name none.
    pub model: Option<String>,
    /// Let tasks build on results that still wait for review.
    #[serde(default)]
    pub ahead: bool,
}

impl StartSession {
    /// Puts the session on record, for a caller that runs it in its own process. It lives while the lock is held.
    pub async fn open(self, call: &Call) -> Result<(Session, Lock)> {
        if !call.may_decide && options::softens(call, self.cap) {
            return Err(options::needs_decisions("cap"));
        }

        let terms = Terms {
            max_cost_usd: self.max_cost_usd,
            max_receipts: self.max_receipts.map(NonZeroU32::get),
            scope: lookup::nodes(&call.cx, &self.scope).await?,
            cap: self.cap.unwrap_or(call.cx.default_cap()),
            jobs: self.jobs.unwrap_or(Jobs::ONE).get(),
            provider: self.provider,
            model: self.model,
            ahead: self.ahead,
        };
        sessions::open(&call.cx, terms).await
    }
}

impl Operation for StartSession {
    type Response = Session;

    async fn run(self, call: &Call) -> Result<Session> {
        let (session, lock) = self.open(call).await?;
        scheduler::detach_session(&call.cx, &session, lock).await?;
        Ok(session)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListSessions {}

impl Operation for ListSessions {
    type Response = Page<Session>;

    async fn run(self, call: &Call) -> Result<Page<Session>> {
        sessions::list(&call.cx, call.page).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowSession {
    pub id: String,
}

impl Operation for ShowSession {
    type Response = Session;

    async fn run(self, call: &Call) -> Result<Session> {
        sessions::find(&call.cx, &self.id).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct StopSession {
    pub id: String,
}

impl Operation for StopSession {
    type Response = Session;

    async fn run(self, call: &Call) -> Result<Session> {
        scheduler::stop_session(&call.cx, &self.id).await
    }
}

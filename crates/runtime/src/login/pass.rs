//! One turn's use of a login: the token that it is lent, and what the CLI reports in return.

use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use reeve_core::egress::HostRule;
use reeve_core::money::{Charge, Usage, Usd};
use reeve_sandbox::Plan;
use serde_json::Value;

use super::{Login, on_https};
use crate::Prices;
use crate::prices::Tally;

/// Why the vendor would not serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    /// The plan is used up, until then if it says.
    Limit(Option<Timestamp>),
    Token,
}

#[derive(Debug, Default)]
pub struct Report {
    pub usage: Option<Usage>,
    pub cost: Option<Usd>,
    pub refusal: Option<Refusal>,
    /// Whether a model has answered at all.
    pub has_worked: bool,
}

pub struct Pass {
    login: &'static Login,
    credential: Value,
    pub token: String,
    report: Mutex<Report>,
}

impl Pass {
    pub fn new(login: &'static Login, token: String, credential: Value) -> Self {
        Self { login, credential, token, report: Mutex::default() }
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn lend(&self, plan: Plan) -> Plan {
        (self.login.lend)(plan, &self.credential, &self.token)
    }

    pub(crate) fn host(&self) -> Option<HostRule> {
        on_https(self.login.model_host)
    }

    /// Reads a line of the CLI's output, and returns it without the token.
    pub(crate) fn hear(&self, line: &str) -> String {
        (self.login.hear)(&serde_json::from_str(line).unwrap_or_default(), &mut self.report());
        self.redact(line)
    }

    /// The same for the cause of its failure.
    pub(crate) fn hear_failure(&self, cause: &str) -> String {
        let mut report = self.report();
        report.refusal = report.refusal.or_else(|| (self.login.explain)(cause, Timestamp::now()));
        self.redact(cause)
    }

    fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        [self.token.clone()].into_iter().collect::<reeve_core::secrets::Secrets>().redact(&mut text);
        text
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.report().refusal
    }

    /// What the turn would have cost with an API key, if that is known.
    pub fn charge(&self, prices: &Prices, model: &str) -> Option<Charge> {
        let report = self.report();
        let usage = report.usage.or_else(|| (report.refusal.is_some() && !report.has_worked).then(Usage::default))?;
        let priced = prices.charge(model, &Tally::of(usage)).ok()?;
        Some(Charge { cost_usd: report.cost.unwrap_or(priced.cost_usd), ..priced })
    }
}

/// A count in a CLI's report. One that no run could reach is cut down, so that no sum overflows.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(1 << 40)
}

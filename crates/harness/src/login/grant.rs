//! One turn's use of a login: the token that the CLI is given, and what it reports in return.

use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use reeve_core::egress::HostRule;
use reeve_core::money::{Charge, Usage, Usd};
use reeve_core::outage::{Failure, FailureKind};
use reeve_core::text::headline;
use reeve_gateway::{Prices, ProviderError};
use reeve_sandbox::SandboxSpec;
use serde_json::Value;

use super::{Login, on_https};
use crate::cli::transcript::Transcript;

/// A CLI's own count of what it has used.
#[derive(Debug, Clone, Copy, Default)]
pub struct Totals {
    pub usage: Usage,
    pub cost: Option<Usd>,
}

impl Totals {
    /// What was added to `earlier`. Totals that are lower than `earlier` did not start from it.
    fn since(self, earlier: Self) -> Self {
        let added = || {
            let part =
                |count: fn(Usage) -> u64| count(self.usage).checked_sub(count(earlier.usage));
            let usage = Usage {
                input_tokens: part(|usage| usage.input_tokens)?,
                cache_read_tokens: part(|usage| usage.cache_read_tokens)?,
                cache_write_tokens: part(|usage| usage.cache_write_tokens)?,
                output_tokens: part(|usage| usage.output_tokens)?,
                reasoning_tokens: part(|usage| usage.reasoning_tokens)?,
            };
            let earlier_cost = earlier.cost.unwrap_or(Usd::ZERO);
            let cost = self.cost.map(|cost| cost.saturating_sub(earlier_cost));
            Some(Self { usage, cost })
        };
        added().unwrap_or(self)
    }
}

/// What a CLI's output has shown of one launch under a login.
#[derive(Debug, Default)]
pub struct LoginReport {
    pub totals: Option<Totals>,
    /// The part of `totals` that the CLI took over from the transcript that it resumed.
    resumed_totals: Totals,
    /// Whether the CLI was stopped for a message.
    is_interrupted: bool,
    /// The HTTP status of the CLI's failure, if it reports one in a structured field.
    pub status: Option<u16>,
    /// When the subscription's limit resets, if the CLI reports that in a structured field.
    pub reset: Option<Timestamp>,
    /// Why the vendor would not serve.
    pub failure: Option<Failure>,
    /// Whether a model has answered at all.
    pub has_worked: bool,
}

impl LoginReport {
    fn charge(&self, prices: &Prices, model: &str) -> Option<Charge> {
        let used = match self.totals {
            Some(totals) => totals.since(self.resumed_totals),
            None if self.failure.is_some() && !self.has_worked => Totals::default(),
            None => return None,
        };
        // A CLI does not count the request that it was stopped in.
        if self.is_interrupted && used.usage.total() == 0 {
            return None;
        }
        let priced = prices.notional(model, used.usage).ok()?;
        // If reeve has no price for the model, the CLI's own figure may be a guess too.
        let own = if priced.estimated { None } else { used.cost };
        Some(Charge {
            cost_usd: own.unwrap_or(priced.cost_usd),
            ..priced
        })
    }
}

/// The access token of a login, granted to one turn.
pub struct LoginGrant {
    login: &'static Login,
    credential: Value,
    pub token: String,
    /// One for each launch of the CLI.
    reports: Mutex<Vec<LoginReport>>,
}

impl LoginGrant {
    pub fn new(login: &'static Login, token: String, credential: Value) -> Self {
        Self {
            login,
            credential,
            token,
            reports: Mutex::default(),
        }
    }

    fn reports(&self) -> MutexGuard<'_, Vec<LoginReport>> {
        self.reports.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the report of a launch, which may resume a transcript.
    pub(crate) fn begin_launch(&self, resumed: Option<&Transcript>) {
        let records = resumed.into_iter().flat_map(Transcript::records);
        let saved = records.filter_map(|record| (self.login.saved_totals)(&record));
        let report = LoginReport {
            resumed_totals: saved.last().unwrap_or_default(),
            ..LoginReport::default()
        };
        self.reports().push(report);
    }

    /// Records that the latest launch was stopped for a message.
    pub(crate) fn note_interruption(&self) {
        if let Some(report) = self.reports().last_mut() {
            report.is_interrupted = true;
        }
    }

    pub(crate) fn lend(&self, sandbox: SandboxSpec) -> SandboxSpec {
        let project = self
            .login
            .project_env
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        (self.login.lend)(sandbox.envs(project), &self.credential, &self.token)
    }

    pub(crate) fn host(&self) -> Option<HostRule> {
        on_https(self.login.model_host)
    }

    /// Reads a line of the CLI's output, and returns it without the token.
    pub(crate) fn read_output(&self, line: &str) -> String {
        if let Some(report) = self.reports().last_mut() {
            (self.login.read_output)(&serde_json::from_str(line).unwrap_or_default(), report);
        }
        self.redact(line)
    }

    /// Records why the CLI failed, and returns `cause` without the token.
    pub(crate) fn read_failure(&self, cause: &str, stderr: &str) -> String {
        let cause = self.redact(cause);
        let mut reports = self.reports();
        let Some(report) = reports.last_mut() else {
            return cause;
        };
        let mut stated = ProviderError::of_prose(&cause, stderr);
        stated.status = report.status.or(stated.status);
        // If `cause` only quotes the CLI's stderr, the actual error is on its last line.
        let quotes_stderr = cause.contains(stderr.trim()) && !stderr.trim().is_empty();
        let words = if quotes_stderr {
            cause.lines().last()
        } else {
            None
        };
        let message = headline(words.unwrap_or(&cause), 300);
        report.failure = match report.reset {
            Some(reset) if stated.status == Some(429) => Some(Failure {
                kind: FailureKind::Limited,
                until: Some(reset),
                message,
            }),
            _ => stated
                .kind()
                .map(|_| stated.failure(message, Timestamp::now())),
        };
        report.status = stated.status;
        cause
    }

    fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        [self.token.clone()]
            .into_iter()
            .collect::<reeve_core::secrets::Secrets>()
            .redact(&mut text);
        text
    }

    /// Why the vendor would not serve, if that is why the CLI failed.
    pub fn failure(&self) -> Option<Failure> {
        self.reports().last()?.failure.clone()
    }

    /// Whether a new token may help, where the vendor has refused this one.
    pub fn may_have_expired(&self) -> bool {
        self.reports().last().is_some_and(|report| {
            report.status == Some(401)
                || report
                    .failure
                    .as_ref()
                    .is_some_and(|it| it.message.contains("UNAUTHENTICATED"))
        })
    }

    /// What each launch of the CLI would have cost with an API key, where that is known. A turn has
    /// one launch, and one more for each time that it is continued with a message.
    pub fn charges(&self, prices: &Prices, model: &str) -> Vec<Option<Charge>> {
        self.reports()
            .iter()
            .map(|report| report.charge(prices, model))
            .collect()
    }
}

/// A count in a CLI's report, clamped far above any real value so that no sum overflows.
pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0).min(1 << 40)
}

#[cfg(test)]
mod tests {
    use reeve_core::provider::Provider;

    use super::*;

    #[test]
    fn a_stopped_launch_that_reports_nothing_used_has_an_unknown_cost() {
        let login = crate::login_of(Provider::Claude).unwrap();
        let grant = LoginGrant::new(login, "dummy-token".to_owned(), Value::Null);
        let prices = Prices::new(Provider::Claude, Default::default(), "nowhere".as_ref());
        let cost = || Some(grant.charges(&prices, "m").pop()??.cost_usd);
        grant.begin_launch(None);
        grant.read_output(r#"{"type":"result","total_cost_usd":0,"modelUsage":{}}"#);
        assert_eq!(cost(), Some(Usd::ZERO));
        grant.note_interruption();
        assert_eq!(cost(), None);
    }
}

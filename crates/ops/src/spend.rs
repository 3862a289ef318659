//! Caps, costs, providers and prices.

use reeve_core::budget::Period;
use reeve_core::money::Usd;
use reeve_core::page::Page;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_engine::PriceLine;
use reeve_engine::spend::budget::{self, BudgetChange, BudgetReport};
use reeve_engine::spend::providers::{self, ProviderStatus};
use reeve_engine::spend::{corrections, prices};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::options::given;
use crate::{Call, Operation, Result, invalid};

#[derive(Deserialize, JsonSchema)]
pub struct ShowBudget {
    /// The period to break down by agent and model: a day, a week or, unless set, a month.
    pub period: Option<Period>,
}

impl Operation for ShowBudget {
    type Response = BudgetReport;

    async fn run(self, call: &Call) -> Result<BudgetReport> {
        match self.period.unwrap_or(Period::Month) {
            Period::Run => Err(invalid("`period` must be day, week or month")),
            period => budget::report(&call.cx, period).await,
        }
    }
}

/// A cap that is left out stays as it is, and `null` removes one.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SetBudget {
    #[serde(deserialize_with = "given")]
    pub daily: Option<Option<Usd>>,
    #[serde(deserialize_with = "given")]
    pub weekly: Option<Option<Usd>>,
    #[serde(deserialize_with = "given")]
    pub monthly: Option<Option<Usd>>,
    #[serde(deserialize_with = "given")]
    pub per_run: Option<Option<Usd>>,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub time_zone: Option<String>,
}

impl Operation for SetBudget {
    type Response = BudgetReport;

    async fn run(self, call: &Call) -> Result<BudgetReport> {
        let Self {
            daily,
            weekly,
            monthly,
            per_run,
            agent,
            capability,
            time_zone,
        } = self;
        let caps = [
            (Period::Day, daily),
            (Period::Week, weekly),
            (Period::Month, monthly),
            (Period::Run, per_run),
        ];
        let caps: Vec<_> = caps
            .into_iter()
            .filter_map(|(period, cap)| Some((period, cap?)))
            .collect();
        // People who type 0 here often mean no cap, and would block all work.
        if caps.iter().any(|(_, cap)| *cap == Some(Usd::ZERO)) {
            return Err(invalid("a cap must be more than $0")
                .hint("remove the cap to have none; one of $0.01 allows only free models"));
        }
        if caps.is_empty() && time_zone.is_none() {
            return Err(invalid("give at least one cap, or a time zone"));
        }
        budget::set(
            &call.cx,
            BudgetChange {
                agent,
                capability,
                caps,
                time_zone,
            },
        )
        .await?;
        budget::report(&call.cx, Period::Month).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct CorrectReceipt {
    pub id: String,
    /// What the unconfirmed requests cost together. What the provider has confirmed stays as it is.
    pub cost_usd: Usd,
    /// Take a figure that is higher than what was booked.
    #[serde(default)]
    pub allow_increase: bool,
    /// Where the figure comes from.
    pub note: Option<String>,
}

impl Operation for CorrectReceipt {
    type Response = Receipt;

    async fn run(self, call: &Call) -> Result<Receipt> {
        corrections::correct(
            &call.cx,
            &self.id,
            self.cost_usd,
            self.note.as_deref(),
            self.allow_increase,
        )
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListProviders {}

impl Operation for ListProviders {
    type Response = Page<ProviderStatus>;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        Ok(Page::slice(providers::list(&call.cx).await?, call.page))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ResumeProvider {
    /// The provider's name.
    pub id: String,
}

impl Operation for ResumeProvider {
    type Response = ProviderStatus;

    async fn run(self, call: &Call) -> Result<ProviderStatus> {
        let provider = self
            .id
            .parse()
            .map_err(|why: String| Problem::new(Code::NotFound, why))?;
        providers::resume(&call.cx, provider).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListPrices {}

impl Operation for ListPrices {
    type Response = Page<PriceLine>;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        Ok(Page::slice(prices::list(&call.cx)?, call.page))
    }
}

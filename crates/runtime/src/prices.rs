//! What tokens cost: the operator's rates, else the table of the `genai-prices` crate.

use std::collections::BTreeMap;

use genai_prices::{PriceRequest, UsageKey};
use reeve_core::money::{Charge, Usage, Usd};
use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use serde::Deserialize;

use crate::providers::facts;

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    pub input: Usd,
    pub output: Usd,
    /// The input rate unless set, as are the next two.
    pub cache_read: Option<Usd>,
    pub cache_write: Option<Usd>,
    /// For Anthropic's one-hour cache; `cache_write` unless set.
    pub cache_write_1h: Option<Usd>,
}

/// A provider's own count for one request, in all its detail.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tally {
    pub tokens: genai_prices::Usage,
    pub service_tier: Option<String>,
}

impl Tally {
    pub fn plain(input: u64, output: u64) -> Self {
        Self::default().with(UsageKey::INPUT_TOKENS, input).with(UsageKey::OUTPUT_TOKENS, output)
    }

    pub fn with(mut self, key: UsageKey, tokens: u64) -> Self {
        self.tokens.insert(key, tokens as f64);
        self
    }

    fn count(&self, key: UsageKey) -> u64 {
        self.tokens.get(key).unwrap_or(0.0) as u64
    }

    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.count(UsageKey::INPUT_TOKENS),
            cache_read_tokens: self.count(UsageKey::CACHE_READ_TOKENS),
            cache_write_tokens: self.count(UsageKey::CACHE_WRITE_TOKENS),
            output_tokens: self.count(UsageKey::OUTPUT_TOKENS),
            reasoning_tokens: self.count(UsageKey::OUTPUT_REASONING_TOKENS),
        }
    }
}

/// The prices of one provider's models.
#[derive(Debug, Clone)]
pub struct Prices {
    pub provider: Provider,
    /// The operator's rates, by model.
    pub overrides: BTreeMap<String, Rates>,
}

impl Prices {
    /// What so many uncached tokens of `model` cost.
    pub fn quote(&self, model: &str, input: u64, output: u64) -> Result<Usd, Problem> {
        Ok(self.charge(model, &Tally::plain(input, output))?.cost_usd)
    }

    pub(crate) fn charge(&self, model: &str, tally: &Tally) -> Result<Charge, Problem> {
        let cost = match (self.overrides.get(model), facts(self.provider).price_list) {
            (Some(rates), _) => Some(rates.cost(tally)),
            // Ollama's cloud models are not run on this machine.
            (None, None) if self.provider == Provider::Ollama && !model.ends_with("cloud") => Some(Usd::ZERO),
            (None, None) => None,
            (None, Some(list)) => {
                let mut request = PriceRequest::new(model, &tally.tokens).with_provider_id(list);
                if let Some(tier) = &tally.service_tier {
                    request = request.with_price_context("service_tier", tier);
                }
                genai_prices::calculate(&request).ok().and_then(|price| Usd::from_dollars(price.total_price))
            }
        };
        let cost_usd = cost.ok_or_else(|| {
            Problem::new(Code::UnpricedModel, format!("the model `{model}` has no known price, so no cap can hold it"))
                .hint(format!(
                    "add [prices.{model:?}] to config.toml, with `input` and `output` in dollars per million tokens"
                ))
        })?;
        Ok(Charge { model: model.to_owned(), usage: tally.usage(), cost_usd, estimated: false })
    }
}

impl Rates {
    fn cost(&self, tally: &Tally) -> Usd {
        let usage = tally.usage();
        let hour_writes = tally.count(UsageKey::CACHE_WRITE_1H_TOKENS);
        let write_rate = self.cache_write.unwrap_or(self.input);
        let fresh = usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
        let parts = [
            (fresh, self.input),
            (usage.cache_read_tokens, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write_tokens.saturating_sub(hour_writes), write_rate),
            (hour_writes, self.cache_write_1h.unwrap_or(write_rate)),
            (usage.output_tokens, self.output),
        ];
        let total: u128 = parts.iter().map(|(tokens, rate)| u128::from(*tokens) * u128::from(rate.micros())).sum();
        u64::try_from(total.div_ceil(1_000_000)).map_or(Usd::MAX, Usd::from_micros).min(Usd::MAX)
    }
}

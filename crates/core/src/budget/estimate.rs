//! What a run is expected to cost.

use schemars::JsonSchema;
use serde::Serialize;

use crate::money::Usd;

/// How many of the latest runs an estimate learns from, and how many it needs.
pub const SAMPLES: u32 = 50;
const ENOUGH: usize = 5;

named_enum! {
    pub enum EstimateBasis as "estimate basis" {
        /// `--estimate-usd`.
        Operator = "operator",
        /// The capability's tokens, at the model's prices.
        Capability = "capability",
        /// The 90th percentile of the workspace's own runs.
        Receipts = "receipts",
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Estimate {
    pub estimate_usd: Usd,
    pub estimate_basis: EstimateBasis,
}

impl Estimate {
    /// `quoted` is the capability's tokens at today's prices, and `costs` are those of earlier runs.
    pub fn new(given: Option<Usd>, quoted: Usd, mut costs: Vec<Usd>) -> Self {
        costs.sort_unstable();
        let (estimate_usd, estimate_basis) = match given {
            Some(given) => (given, EstimateBasis::Operator),
            // A model that has become free owes nothing to its past.
            None if costs.len() < ENOUGH || quoted == Usd::ZERO => (quoted, EstimateBasis::Capability),
            None => (costs[(costs.len() * 9).div_ceil(10) - 1], EstimateBasis::Receipts),
        };
        Self { estimate_usd, estimate_basis }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn enough_receipts_replace_the_quote_with_a_high_percentile() {
        let estimate = |given: Option<u64>, quoted, runs: u64| {
            let costs = (1..=runs).rev().map(Usd::from_micros).collect();
            Estimate::new(given.map(Usd::from_micros), Usd::from_micros(quoted), costs).estimate_usd.micros()
        };
        assert_eq!([4, 5, 10, 50].map(|runs| estimate(None, 99, runs)), [99, 5, 9, 45]);
        assert_eq!([estimate(Some(7), 99, 50), estimate(None, 0, 50)], [7, 0]);
    }
}

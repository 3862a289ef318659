//! Money and the tokens that it buys.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An amount in whole micro-dollars. In JSON and TOML it is a number of dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usd(u64);

impl Usd {
    pub const ZERO: Self = Self(0);
    /// A billion dollars: sums of such amounts still fit a database integer.
    pub const MAX: Self = Self(1_000_000_000_000_000);

    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    pub const fn micros(self) -> u64 {
        self.0
    }

    /// Rounds up to a micro-dollar. `None` for what is negative, not a number, or above
    /// [`Usd::MAX`].
    pub fn from_dollars(dollars: f64) -> Option<Self> {
        let micros = dollars * 1e6;
        if !(0.0..=Self::MAX.0 as f64).contains(&micros) {
            return None;
        }
        // The binary error of a sum such as 0.1 + 0.2 must not round up to a further micro-dollar.
        let nearest = micros.round();
        let exact = (micros - nearest).abs() <= nearest * 1e-13;
        Some(Self(if exact { nearest } else { micros.ceil() } as u64))
    }

    pub fn dollars(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// The cost of `tokens`, rounded up, if `self` is the price of a million tokens.
    pub fn for_tokens(self, tokens: u64) -> Self {
        let micros = (u128::from(self.0) * u128::from(tokens)).div_ceil(1_000_000);
        Self(micros.try_into().unwrap_or(u64::MAX))
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// Shows whole cents, unless the amount is less than one. `{:#}` keeps up to four decimals below ten
/// dollars, for a message that compares amounts.
impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = match self.0 {
            0..100 => 6,
            100..10_000 => 4,
            10_000..10_000_000 if f.alternate() => 4,
            _ => 2,
        };
        let figure = format!("{:.places$}", self.dollars());
        let cents = figure.len() - (places - 2);
        f.pad(&format!(
            "${}{}",
            &figure[..cents],
            figure[cents..].trim_end_matches('0')
        ))
    }
}

impl FromStr for Usd {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let figure = text.trim().trim_start_matches('$');
        figure
            .parse()
            .ok()
            .and_then(Self::from_dollars)
            .ok_or_else(|| {
                format!(
                    "`{text}` is not an amount of dollars; write it like 5 or 0.25, up to a billion"
                )
            })
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.dollars())
    }
}

impl JsonSchema for Usd {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Usd".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "number", "minimum": 0, "maximum": 1_000_000_000, "description": "Dollars" })
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let dollars = f64::deserialize(deserializer)?;
        Self::from_dollars(dollars).ok_or_else(|| {
            serde::de::Error::custom(format!(
                "{dollars} is not an amount of dollars from 0 to a billion"
            ))
        })
    }
}

/// Tokens, counted the same way for every provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: u64,
    /// The part of the input that was read from the cache.
    pub cache_read_tokens: u64,
    /// The part of the input that was written to the cache.
    pub cache_write_tokens: u64,
    /// All output, reasoning included.
    pub output_tokens: u64,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: u64,
}

impl Usage {
    /// Usage with no cache and no reasoning.
    pub fn plain(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }

    pub fn total(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cache_read_tokens = self
            .cache_read_tokens
            .saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
    }
}

/// What one request to a model cost.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub model: String,
    pub usage: Usage,
    pub cost_usd: Usd,
    /// The provider's own count never arrived, so this is reeve's figure.
    pub estimated: bool,
}

impl Charge {
    pub fn cost(&self) -> Cost {
        let unconfirmed = if self.estimated {
            self.cost_usd
        } else {
            Usd::ZERO
        };
        Cost::new(self.cost_usd, unconfirmed)
    }
}

/// What is booked, and how much of that no provider has confirmed. Caps count all of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cost {
    pub total: Usd,
    pub unconfirmed: Usd,
}

impl Cost {
    pub fn new(total: Usd, unconfirmed: Usd) -> Self {
        Self { total, unconfirmed }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(
            self.total + other.total,
            self.unconfirmed + other.unconfirmed,
        )
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

impl std::fmt::Display for Cost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.unconfirmed {
            Usd::ZERO => write!(f, "{}", self.total),
            part if part == self.total => write!(f, "{} (unconfirmed)", self.total),
            part => write!(f, "{} ({part} unconfirmed)", self.total),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn fractions_round_up_but_float_noise_does_not() {
        assert_eq!(Usd::from_dollars(0.000_000_01), Some(Usd(1)));
        assert_eq!(Usd::from_dollars(0.1 + 0.2), Some(Usd(300_000)));
        assert_eq!(Usd::from_dollars(0.0), Some(Usd::ZERO));
    }

    #[test]
    fn what_is_no_amount_is_refused() {
        for text in ["-1", "NaN", "inf", "1e12", "1,50", ""] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
        assert_eq!("$0.25".parse(), Ok(Usd(250_000)));
    }

    #[test]
    fn small_costs_keep_their_digits() {
        let shown = [0, 3, 2_145, 841_200, 10_000_000].map(|micros| Usd(micros).to_string());
        assert_eq!(shown, ["$0.00", "$0.000003", "$0.0021", "$0.84", "$10.00"]);
        assert_eq!(format!("{:#}", Usd(841_200)), "$0.8412");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]
        #[test]
        fn json_keeps_every_micro_dollar(micros in 0..=Usd::MAX.0) {
            let json = serde_json::to_string(&Usd(micros)).unwrap();
            prop_assert_eq!(serde_json::from_str::<Usd>(&json).unwrap(), Usd(micros));
        }
    }
}

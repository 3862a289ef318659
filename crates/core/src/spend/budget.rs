//! Caps on spend: the workspace's settings, and the arithmetic that checks runs and requests
//! against them.

mod estimate;
mod hold;
mod period;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::estimate::{Estimate, EstimateBasis, SAMPLES};
pub use self::hold::{
    Admission, Bound, CapBalance, Hold, InFlightRequest, Payer, Shortfall, SpentCap,
};
pub use self::period::{Period, SLOT_SECONDS, slot};
use crate::id::SessionId;
use crate::money::Usd;

/// How advice to change one of the workspace's caps begins.
pub const SETS_A_CAP: &str = "reeve budget set";

/// The default per-run cap.
pub const DEFAULT_MAX_COST: Usd = Usd::from_micros(5_000_000);

/// Whom a cap or a level of autonomy is for. With neither field it is the whole workspace's.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Scope {
    pub agent: Option<String>,
    /// Set only together with `agent`.
    pub capability: Option<String>,
}

/// Who a run's spend is booked to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Account {
    pub agent: String,
    pub capability: String,
    pub session_id: Option<SessionId>,
}

impl Scope {
    pub fn of(agent: &str, capability: &str) -> Self {
        Self {
            agent: Some(agent.to_owned()),
            capability: Some(capability.to_owned()),
        }
    }

    pub fn covers(&self, account: &Account) -> bool {
        self.includes(&account.agent, &account.capability)
    }

    pub fn includes(&self, agent: &str, capability: &str) -> bool {
        self.agent.as_ref().is_none_or(|own| own == agent)
            && self.capability.as_ref().is_none_or(|own| own == capability)
    }

    /// The agent and capability, in words; `None` for the workspace.
    pub fn name(&self) -> Option<String> {
        let names: Vec<&str> = self
            .agent
            .iter()
            .chain(&self.capability)
            .map(String::as_str)
            .collect();
        (!names.is_empty()).then(|| names.join(" "))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cap {
    #[serde(flatten)]
    pub scope: Scope,
    pub period: Period,
    pub cap_usd: Usd,
}

/// What `reeve budget set` keeps for a workspace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Budget {
    /// An IANA name. It is stored so that every process agrees on when a day begins.
    pub time_zone: Option<String>,
    /// From the widest scope to the narrowest.
    pub caps: Vec<Cap>,
}

impl Budget {
    /// Sets one cap, or removes it.
    pub fn set(&mut self, scope: &Scope, period: Period, cap_usd: Option<Usd>) {
        self.caps
            .retain(|cap| (&cap.scope, cap.period) != (scope, period));
        self.caps.extend(cap_usd.map(|cap_usd| Cap {
            scope: scope.clone(),
            period,
            cap_usd,
        }));
        self.caps
            .sort_by(|a, b| (&a.scope, a.period).cmp(&(&b.scope, b.period)));
    }

    /// The cap of a run that names none: the most specific that is set.
    pub fn per_run(&self, account: &Account) -> Usd {
        let set = self
            .caps
            .iter()
            .rfind(|cap| cap.period == Period::Run && cap.scope.covers(account));
        set.map_or(DEFAULT_MAX_COST, |cap| cap.cap_usd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_cap_of_a_run_wins() {
        let scope = |agent: Option<&str>, capability: Option<&str>| Scope {
            agent: agent.map(Into::into),
            capability: capability.map(Into::into),
        };
        let mut budget = Budget::default();
        let per_run = |budget: &Budget, agent: &str, capability: &str| {
            budget
                .per_run(&Account {
                    agent: agent.into(),
                    capability: capability.into(),
                    session_id: None,
                })
                .micros()
        };
        budget.set(
            &scope(Some("a"), Some("c")),
            Period::Run,
            Some(Usd::from_micros(3)),
        );
        budget.set(
            &scope(Some("a"), None),
            Period::Run,
            Some(Usd::from_micros(2)),
        );
        budget.set(&scope(None, None), Period::Run, Some(Usd::from_micros(1)));
        assert_eq!(
            [("a", "c"), ("a", "d"), ("b", "c")].map(|(a, c)| per_run(&budget, a, c)),
            [3, 2, 1]
        );
        budget.set(&scope(None, None), Period::Run, None);
        assert_eq!(per_run(&budget, "b", "c"), DEFAULT_MAX_COST.micros());
    }
}

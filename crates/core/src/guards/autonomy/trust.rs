//! Trust, which each capability earns from the outcomes of its runs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Autonomy;
use crate::budget::Scope;
use crate::id::RunId;
use crate::text::count;

/// How many of a capability's latest outcomes count.
pub const WINDOW: u32 = 50;

named_enum! {
    pub enum Outcome as "outcome" {
        /// A person approved the result.
        Accepted = "accepted",
        /// reeve applied it, as its level allowed.
        Applied = "applied",
        Revised = "revised",
        Rejected = "rejected",
        /// It landed, and a person undid that.
        Reverted = "reverted",
        /// The agent itself failed, as opposed to its provider or its budget.
        Failed = "failed",
        /// The agent tried to use a forbidden tool or path.
        Violation = "violation",
        /// A person turned a promotion down.
        Declined = "declined",
    }
}

/// The outcome of one run, as evidence for or against a promotion.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub run_id: RunId,
    pub outcome: Outcome,
    /// The level that the run had.
    pub level: Autonomy,
}

/// How many runs had each outcome.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub accepted: usize,
    pub applied: usize,
    pub revised: usize,
    pub rejected: usize,
    #[serde(default)]
    pub reverted: usize,
    pub failed: usize,
    pub violations: usize,
}

impl Tally {
    pub fn of<'a>(evidence: impl IntoIterator<Item = &'a Evidence>) -> Self {
        let mut tally = Self::default();
        for entry in evidence {
            let counter = match entry.outcome {
                Outcome::Accepted => &mut tally.accepted,
                Outcome::Applied => &mut tally.applied,
                Outcome::Revised => &mut tally.revised,
                Outcome::Rejected => &mut tally.rejected,
                Outcome::Reverted => &mut tally.reverted,
                Outcome::Failed => &mut tally.failed,
                Outcome::Violation => &mut tally.violations,
                Outcome::Declined => continue,
            };
            *counter += 1;
        }
        tally
    }

    pub fn good(self) -> usize {
        self.accepted + self.applied
    }

    pub fn judged(self) -> usize {
        self.good() + self.revised + self.rejected + self.reverted + self.failed
    }
}

/// A capability's progress towards its next level.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Promotion {
    #[serde(flatten)]
    pub scope: Scope,
    pub from: Autonomy,
    pub to: Autonomy,
    /// The runs at `from` or above, since the last violation or declined promotion.
    pub counted: Tally,
    /// The requirements that are not met yet. Empty once the promotion is earned.
    pub needs: Vec<String>,
}

impl Promotion {
    /// `evidence` is newest first. Returns `None` at the highest level.
    pub fn assess(scope: Scope, from: Autonomy, evidence: &[Evidence]) -> Option<Self> {
        let (to, results, percent) = match from {
            Autonomy::Shadow => (Autonomy::Tutor, 3, 60),
            Autonomy::Tutor => (Autonomy::Supervised, 5, 80),
            Autonomy::Supervised => (Autonomy::Autonomous, 10, 90),
            Autonomy::Autonomous => (Autonomy::FullAuto, 25, 95),
            Autonomy::FullAuto => return None,
        };
        let clean = evidence
            .iter()
            .take_while(|entry| !matches!(entry.outcome, Outcome::Violation | Outcome::Declined));
        let counted = Tally::of(clean.filter(|entry| entry.level >= from));
        let mut needs = Vec::new();
        if counted.good() < results {
            needs.push(format!(
                "{} at {from}",
                count(results - counted.good(), "more accepted result")
            ));
        }
        if 100 * counted.good() < percent * counted.judged() {
            let rate = 100 * counted.good() / counted.judged();
            needs.push(format!(
                "{percent}% of its results accepted; it has {rate}%"
            ));
        }
        Some(Self {
            scope,
            from,
            to,
            counted,
            needs,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::Entropy;

    /// What a supervised capability still needs after these outcomes, newest first.
    fn needs(runs: &[(usize, Outcome, Autonomy)]) -> Vec<String> {
        let evidence = runs.iter().flat_map(|(times, outcome, level)| {
            vec![
                Evidence {
                    run_id: Entropy(1).into(),
                    outcome: *outcome,
                    level: *level
                };
                *times
            ]
        });
        Promotion::assess(
            Scope::of("a", "x"),
            Autonomy::Supervised,
            &evidence.collect::<Vec<_>>(),
        )
        .unwrap()
        .needs
    }

    #[test]
    fn promotion_takes_enough_results_and_few_bad_ones() {
        let at = |times, outcome| (times, outcome, Autonomy::Supervised);
        assert_eq!(
            needs(&[at(9, Outcome::Accepted)]),
            ["1 more accepted result at supervised"]
        );
        assert!(needs(&[at(10, Outcome::Accepted), at(1, Outcome::Revised)]).is_empty());
        assert_eq!(
            needs(&[at(10, Outcome::Accepted), at(2, Outcome::Rejected)]),
            ["90% of its results accepted; it has 83%"]
        );
    }

    #[test]
    fn a_violation_a_refusal_or_a_lower_level_does_not_count_towards_it() {
        let good = (10, Outcome::Accepted, Autonomy::Supervised);
        for newer in [Outcome::Violation, Outcome::Declined] {
            assert_eq!(
                needs(&[(1, newer, Autonomy::Supervised), good]),
                ["10 more accepted results at supervised"]
            );
            assert!(needs(&[good, (1, newer, Autonomy::Supervised)]).is_empty());
        }
        assert!(!needs(&[(10, Outcome::Accepted, Autonomy::Shadow)]).is_empty());
    }
}

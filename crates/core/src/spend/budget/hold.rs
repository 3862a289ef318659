//! A live run's hold on its caps, and whether it may start, or send a request.

use std::fmt;

use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::{Account, Cap, Period, SETS_A_CAP, Scope};
use crate::id::{RequestId, RunId, SessionId, TaskId};
use crate::money::{Charge, Usage, Usd};
use crate::problem::{Cause, Code, Problem};
use crate::receipt::CapKind;

/// Few answers are longer. With this much room, a request does not wait for another run to end.
const AMPLE_TOKENS: u64 = 16_000;

/// The most that a request can cost, given a limit on its output.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bound {
    pub input_tokens: u64,
    pub input_cost: Usd,
    /// The price of a million output tokens.
    pub output_rate: Usd,
    /// The output limit that the request asks for.
    pub wanted: u64,
    /// The smallest output limit that is still useful.
    pub floor: u64,
    /// The request's likely cost. Under a soft cap, this is booked if the usage never arrives.
    pub likely: Charge,
}

impl Bound {
    pub fn cost(&self, output: u64) -> Usd {
        self.input_cost + self.output_rate.for_tokens(output)
    }

    /// The highest output limit that keeps the request within `money` and `tokens`. `None` if no
    /// useful limit does.
    fn fit(&self, money: Usd, tokens: Option<u64>) -> Option<u64> {
        let spare = u128::from(money.micros().checked_sub(self.input_cost.micros())?);
        let affordable = (spare * 1_000_000).checked_div(self.output_rate.micros().into());
        let limit_by_money = affordable
            .and_then(|tokens| tokens.try_into().ok())
            .unwrap_or(u64::MAX);
        let limit_by_tokens = match tokens {
            Some(tokens) => tokens.checked_sub(self.input_tokens)?,
            None => u64::MAX,
        };
        let limit = self.wanted.min(limit_by_money).min(limit_by_tokens);
        (limit >= self.least()).then_some(limit)
    }

    fn least(&self) -> u64 {
        self.floor.min(self.wanted)
    }

    /// What is reserved for the request when its output is limited to `output`.
    pub fn charge(&self, output: u64) -> Charge {
        Charge {
            model: self.likely.model.clone(),
            usage: Usage::plain(self.input_tokens, output),
            cost_usd: self.cost(output),
            estimated: true,
        }
    }
}

/// A request that has been admitted and is not settled yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InFlightRequest {
    pub id: RequestId,
    /// When the request was admitted. Its cost belongs to that period, even if it ends in a later
    /// one.
    pub at: Timestamp,
    pub reserved: Charge,
}

/// The money that a live run holds against its caps: the greater of its estimate, and its spend
/// plus its in-flight requests.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub run_id: RunId,
    pub task_id: TaskId,
    pub account: Account,
    /// The model that the run began with.
    pub model: String,
    pub kind: CapKind,
    pub max_cost: Usd,
    pub max_tokens: Option<u64>,
    pub session_cap: Option<Usd>,
    pub estimate: Usd,
    pub spent: Usd,
    pub tokens: u64,
    #[serde(rename = "flights")]
    pub requests_in_flight: Vec<InFlightRequest>,
    /// What the run's latest request needed, if a daily, weekly or monthly cap refused or shortened
    /// it.
    pub room_needed: Option<Usd>,
}

/// Why a run that does not fit now will fit later, with no help from a person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Shortfall {
    /// Other runs hold the money, and give back what they do not spend.
    Held,
    Spent(SpentCap),
}

/// A daily, weekly or monthly cap that has too little left for a run until its period ends.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpentCap {
    #[serde(flatten)]
    pub cap: Cap,
    pub needed: Usd,
    pub until: Timestamp,
}

/// Whose cap a [`CapBalance`] is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Payer {
    Run,
    Session(SessionId),
    Period {
        scope: Scope,
        period: Period,
        ends: ZonedDateTime,
    },
}

/// The balance of one cap, as one run sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CapBalance {
    pub payer: Payer,
    pub cap: Usd,
    pub spent: Usd,
    /// The worst-case cost of all in-flight requests under the cap, including the run's own.
    pub in_flight: Usd,
    /// What other runs' estimates hold beyond their in-flight requests.
    pub promised: Usd,
}

/// Whether a request may be sent now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Admission {
    /// Send the request with this output limit, or unchanged if `None`.
    Go(Option<u64>),
    /// In-flight requests hold the money that this request needs, and will soon release most of it.
    Wait,
    /// Only other runs' estimates block the request. Its run must release its own estimate while it
    /// waits, or two runs could deadlock.
    Yield,
    /// The request does not fit in what is left of a cap, so the run ends.
    Reached(Problem),
}

impl Hold {
    pub fn in_flight(&self) -> Usd {
        self.requests_in_flight
            .iter()
            .map(|request| request.reserved.cost_usd)
            .sum()
    }

    /// What the run holds beyond what it has spent.
    pub fn held(&self) -> Usd {
        self.estimate
            .saturating_sub(self.spent)
            .max(self.in_flight())
    }

    /// The balance of a cap that `holds` fall under. `self` need not be among `holds`.
    pub fn line<'a>(
        &self,
        payer: Payer,
        cap: Usd,
        spent: Usd,
        holds: impl Iterator<Item = &'a Self>,
    ) -> CapBalance {
        let mut balance = CapBalance {
            payer,
            cap,
            spent,
            in_flight: self.in_flight(),
            promised: Usd::ZERO,
        };
        for other in holds.filter(|other| other.run_id != self.run_id) {
            balance.in_flight = balance.in_flight + other.in_flight();
            balance.promised = balance.promised + other.held().saturating_sub(other.in_flight());
        }
        balance
    }

    /// What must be free under every cap for the run to start.
    pub fn needed_to_start(&self, is_free: bool) -> Usd {
        // Even with an estimate of zero, a paid model must not start under a cap that is used up.
        if is_free {
            self.estimate
        } else {
            self.estimate.max(Usd::from_micros(1))
        }
    }

    /// Checks the run's estimate against every cap. The error names the cap that would block the
    /// run for longest.
    pub fn admit_run(&self, balances: &[CapBalance], is_free: bool) -> Result<(), Problem> {
        let Some(balance) = worst_balance(balances, self.needed_to_start(is_free)) else {
            return Ok(());
        };
        let problem = balance.refusal(
            Code::OverBudget,
            &format!("this run is estimated at {:#}", self.estimate),
            self,
        );
        let hint = match &balance.payer {
            Payer::Period { scope, period, .. } if self.estimate > balance.cap => {
                let command = balance.period_cap(scope, *period).command();
                format!(
                    "raise it with `{command}`; then run `reeve task resume {}`",
                    self.task_id
                )
            }
            _ => balance.remedy(self),
        };
        Err(if balance.left() > Usd::ZERO {
            problem.hint(hint + "; `--estimate-usd` replaces the estimate")
        } else {
            problem.hint(hint)
        })
    }

    pub fn admit_request(&self, balances: &[CapBalance], bound: &Bound) -> Admission {
        let is_free = bound.cost(bound.wanted) == Usd::ZERO;
        if self.kind == CapKind::Soft || (is_free && self.max_tokens.is_none()) {
            return Admission::Go(None);
        }
        let least =
            |room: fn(&CapBalance) -> Usd| balances.iter().map(room).min().unwrap_or(Usd::MAX);
        let tokens_left = self.max_tokens.map(|max| max.saturating_sub(self.tokens));
        let tokens_in_flight: u64 = self
            .requests_in_flight
            .iter()
            .map(|request| request.reserved.usage.total())
            .sum();
        let tokens_free = tokens_left.map(|left| left.saturating_sub(tokens_in_flight));

        let Some(best) = bound.fit(least(CapBalance::left), tokens_left) else {
            // The run ends only after its in-flight requests finish, so that none is cut off.
            return if self.requests_in_flight.is_empty() {
                Admission::Reached(self.reached(balances, bound))
            } else {
                Admission::Wait
            };
        };
        let waits_for_requests = balances
            .iter()
            .any(|balance| balance.in_flight > Usd::ZERO && bound.cost(best) > balance.free())
            || bound.fit(Usd::MAX, tokens_free) < Some(best);
        match bound.fit(least(CapBalance::free), tokens_free) {
            _ if waits_for_requests => Admission::Wait,
            Some(limit) if limit >= best.min(AMPLE_TOKENS) => Admission::Go(Some(limit)),
            _ => Admission::Yield,
        }
    }

    fn reached(&self, balances: &[CapBalance], bound: &Bound) -> Problem {
        let least = bound.charge(bound.least());
        match balances
            .iter()
            .find(|balance| least.cost_usd > balance.left())
        {
            Some(balance) => balance.refusal(
                Code::CapReached,
                &format!("the next request could cost {:#}", least.cost_usd),
                self,
            ),
            None => self.out_of_tokens(&format!(
                "the next request could take {} tokens",
                least.usage.total()
            )),
        }
    }

    /// The money that a request needs for more output than `limit`, or to be admitted at all if
    /// `limit` is `None`. Returns `None` unless a later run would have that much.
    pub fn room_to_go_on(
        &self,
        balances: &[CapBalance],
        bound: &Bound,
        limit: Option<u64>,
    ) -> Option<Usd> {
        if limit == Some(bound.wanted) {
            return None;
        }
        let output = limit.map_or(bound.least(), |limit| limit.saturating_add(1));
        let tokens = self
            .tokens
            .saturating_add(bound.input_tokens)
            .saturating_add(output);
        if self.max_tokens.is_some_and(|max| tokens > max) {
            return None;
        }
        let needed = bound.cost(output);
        Shortfall::of(balances, needed).map(|_| needed)
    }

    /// Why the run ends if the `limit` that was put on a request stops its answer.
    pub fn stopped_at(&self, balances: &[CapBalance], bound: &Bound, limit: u64) -> Problem {
        let what = format!("the answer was stopped at {limit} tokens");
        match balances.iter().find(|balance| bound.cost(limit.saturating_add(1)) > balance.free()) {
            _ if limit == bound.wanted => Problem::new(
                Code::CapReached,
                format!("{what}, the most that one request gets under a hard cap"),
            )
            .hint(format!(
                "raise the provider's `max_output_tokens` in config.toml, and go on with `reeve task resume {}`",
                self.task_id
            )),
            Some(balance) if bound.cost(limit.saturating_add(1)) <= balance.left() => {
                Problem::new(Code::CapReached, format!("{what}, because other runs held the rest of {balance}"))
                    .hint(format!("when they have ended, run `reeve task resume {}`", self.task_id))
            }
            Some(balance) => {
                Problem::new(Code::CapReached, format!("{what}, all that {balance} had room for")).hint(balance.remedy(self))
            }
            None => self.out_of_tokens(&what),
        }
    }

    fn out_of_tokens(&self, what: &str) -> Problem {
        let max = self.max_tokens.unwrap_or_default();
        Problem::new(
            Code::CapReached,
            format!(
                "{what}, and the run had used {} of its {max} tokens",
                self.tokens
            ),
        )
        .hint(format!(
            "run `reeve task resume {}` with a higher `--max-tokens`",
            self.task_id
        ))
    }

    /// Describes each cap that the run has exceeded.
    pub fn overages(&self, balances: &[CapBalance]) -> Vec<String> {
        let crossed = balances
            .iter()
            .filter(|balance| balance.spent > balance.cap && self.spent > Usd::ZERO);
        let dollars = crossed.map(|balance| {
            format!(
                "{:#} is spent, {:#} over {balance}",
                balance.spent,
                balance.spent.saturating_sub(balance.cap)
            )
        });
        let tokens = self.max_tokens.filter(|max| self.tokens > *max);
        dollars
            .chain(tokens.map(|max| {
                format!(
                    "{} tokens are used, and the run's cap is {max}",
                    self.tokens
                )
            }))
            .collect()
    }

    /// Whether a cap is used up, which under a soft cap is the signal to start nothing more.
    pub fn is_spent(&self, balances: &[CapBalance]) -> bool {
        (self.spent > Usd::ZERO && balances.iter().any(|balance| balance.left() == Usd::ZERO))
            || self.max_tokens.is_some_and(|max| self.tokens >= max)
    }
}

/// Of the caps that have less than `needed` free, the one that will block the run for longest.
fn worst_balance(balances: &[CapBalance], needed: Usd) -> Option<&CapBalance> {
    let short = balances.iter().filter(|balance| needed > balance.free());
    let lasting = short
        .clone()
        .find(|balance| balance.shortfall(needed).is_none());
    let resets_at = |balance: &&CapBalance| match balance.shortfall(needed) {
        Some(Shortfall::Spent(spent)) => Some(spent.until),
        _ => None,
    };
    // On a tie `max_by_key` returns the last item, so reverse the order to get the first.
    lasting.or_else(|| short.rev().max_by_key(resets_at))
}

impl Shortfall {
    /// `None` if `needed` fits now, or if it can never fit under the run's or the session's own
    /// cap.
    pub fn of(balances: &[CapBalance], needed: Usd) -> Option<Self> {
        worst_balance(balances, needed)?.shortfall(needed)
    }
}

impl Cap {
    /// The command that changes this cap.
    pub fn command(&self) -> String {
        let agent = self
            .scope
            .agent
            .iter()
            .map(|agent| format!(" --agent {agent}"));
        let capability = self
            .scope
            .capability
            .iter()
            .map(|capability| format!(" --capability {capability}"));
        format!(
            "{SETS_A_CAP} --{} USD{}",
            self.period.adjective(),
            agent.chain(capability).collect::<String>()
        )
    }
}

impl fmt::Display for Cap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self
            .scope
            .name()
            .unwrap_or_else(|| "the workspace".to_owned());
        write!(
            f,
            "{owner}'s {} cap ({:#})",
            self.period.adjective(),
            self.cap_usd
        )
    }
}

impl CapBalance {
    /// Why `needed`, which exceeds what is free now, will fit later with no change to the task.
    /// `None` if it never will.
    fn shortfall(&self, needed: Usd) -> Option<Shortfall> {
        if needed <= self.left() {
            return Some(Shortfall::Held);
        }
        match &self.payer {
            Payer::Period {
                scope,
                period,
                ends,
            } => {
                let cap = self.period_cap(scope, *period);
                Some(Shortfall::Spent(SpentCap {
                    cap,
                    needed,
                    until: ends.timestamp(),
                }))
            }
            Payer::Run | Payer::Session(_) => None,
        }
    }

    fn period_cap(&self, scope: &Scope, period: Period) -> Cap {
        Cap {
            scope: scope.clone(),
            period,
            cap_usd: self.cap,
        }
    }

    /// What is not spent.
    pub fn left(&self) -> Usd {
        self.cap.saturating_sub(self.spent)
    }

    /// What is neither spent nor held.
    pub fn free(&self) -> Usd {
        self.left().saturating_sub(self.in_flight + self.promised)
    }

    fn refusal(&self, code: Code, what: &str, hold: &Hold) -> Problem {
        let held = self.in_flight + self.promised;
        let others = if held > Usd::ZERO {
            format!(", of which other runs hold {held:#}")
        } else {
            String::new()
        };
        let message = format!("{what}, but {:#} is left of {self}{others}", self.left());
        Problem {
            cause: (self.payer == Payer::Run).then_some(Cause::TaskCap),
            ..Problem::new(code, message).hint(self.remedy(hold))
        }
    }

    fn remedy(&self, hold: &Hold) -> String {
        let resume = format!("`reeve task resume {}`", hold.task_id);
        match &self.payer {
            Payer::Run => format!("run {resume} with a higher `--max-cost-usd`"),
            Payer::Session(_) => format!("run it outside the session, with {resume}"),
            Payer::Period {
                scope,
                period,
                ends,
            } => {
                let command = self.period_cap(scope, *period).command();
                format!(
                    "wait until {}, or raise it with `{command}`; then run {resume}",
                    ends.strftime("%F %R %Q")
                )
            }
        }
    }
}

impl fmt::Display for CapBalance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.payer {
            Payer::Run => write!(f, "the run's cap ({:#})", self.cap),
            Payer::Session(_) => write!(f, "the session's cap ({:#})", self.cap),
            Payer::Period { scope, period, .. } => self.period_cap(scope, *period).fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::id::Entropy;

    fn hold() -> Hold {
        Hold {
            run_id: Entropy(1).into(),
            task_id: Entropy(2).into(),
            account: Account {
                agent: "a".into(),
                capability: "c".into(),
                session_id: None,
            },
            model: "m".into(),
            kind: CapKind::Hard,
            max_cost: Usd::MAX,
            max_tokens: None,
            session_cap: None,
            estimate: Usd::ZERO,
            spent: Usd::ZERO,
            tokens: 0,
            requests_in_flight: vec![],
            room_needed: None,
        }
    }

    /// 100 for the input, and 1 for each of 10 to 500 tokens of output.
    fn bound() -> Bound {
        let (input_cost, output_rate) = (Usd::from_micros(100), Usd::from_micros(1_000_000));
        Bound {
            input_tokens: 50,
            input_cost,
            output_rate,
            wanted: 500,
            floor: 10,
            likely: Charge::default(),
        }
    }

    fn line([left, in_flight, promised]: [u64; 3]) -> CapBalance {
        let [cap, in_flight, promised] = [left + 1000, in_flight, promised].map(Usd::from_micros);
        CapBalance {
            payer: Payer::Run,
            cap,
            spent: Usd::from_micros(1000),
            in_flight,
            promised,
        }
    }

    #[test]
    fn a_request_goes_is_lowered_waits_or_ends_the_run() {
        use Admission::*;
        let admit = |figures| hold().admit_request(&[line(figures)], &bound());
        assert_eq!(admit([900, 200, 100]), Go(Some(500)));
        assert_eq!(admit([300, 0, 0]), Go(Some(200)));
        assert_eq!(admit([110, 0, 0]), Go(Some(10)));
        assert!(matches!(admit([109, 0, 0]), Reached(_)));
        assert_eq!(admit([900, 400, 0]), Wait);
        assert_eq!(admit([900, 0, 400]), Yield);
        let long = Bound {
            wanted: 32_000,
            ..bound()
        };
        assert_eq!(
            hold().admit_request(&[line([50_000, 0, 30_000])], &long),
            Go(Some(19_900))
        );
    }

    #[test]
    fn tokens_cap_even_a_free_model() {
        let free = Bound {
            input_cost: Usd::ZERO,
            output_rate: Usd::ZERO,
            ..bound()
        };
        let admit = |max_tokens| {
            Hold {
                max_tokens,
                tokens: 1000,
                ..hold()
            }
            .admit_request(&[line([0, 7, 7])], &free)
        };
        assert_eq!(
            [admit(None), admit(Some(1100))],
            [Admission::Go(None), Admission::Go(Some(50))]
        );
        assert!(matches!(admit(Some(1059)), Admission::Reached(_)));
    }

    fn period_line(period: Period, left: u64) -> CapBalance {
        let zone = jiff::tz::TimeZone::UTC;
        let ends = period
            .around(Timestamp::UNIX_EPOCH, &zone)
            .unwrap()
            .end
            .to_zoned_datetime(zone);
        CapBalance {
            payer: Payer::Period {
                scope: Scope::default(),
                period,
                ends,
            },
            ..line([left, 0, 0])
        }
    }

    #[test]
    fn a_run_waits_for_the_cap_that_resets_last() {
        let lines = [
            line([5000, 0, 0]),
            period_line(Period::Day, 100),
            period_line(Period::Month, 300),
        ];
        let awaited = |needed| match Shortfall::of(&lines, Usd::from_micros(needed)) {
            Some(Shortfall::Spent(spent)) => Some(spent.cap.period),
            _ => None,
        };
        assert_eq!(
            [100, 200, 400, 5001].map(awaited),
            [None, Some(Period::Day), Some(Period::Month), None]
        );
        // More than the whole cap: it waits for that to be raised.
        assert_eq!(awaited(1101), Some(Period::Month));
        assert_eq!(
            Shortfall::of(&[line([500, 0, 400])], Usd::from_micros(200)),
            Some(Shortfall::Held)
        );
    }

    #[test]
    fn only_a_periods_cap_leaves_a_request_room_to_go_on() {
        let day = || period_line(Period::Day, 50);
        let room = |hold: Hold, lines: &[CapBalance]| {
            hold.room_to_go_on(lines, &bound(), None).map(Usd::micros)
        };
        assert_eq!(room(hold(), &[line([900, 0, 0]), day()]), Some(110));
        assert_eq!(room(hold(), &[line([50, 0, 0]), day()]), None);
        assert_eq!(
            room(
                Hold {
                    max_tokens: Some(59),
                    ..hold()
                },
                &[day()]
            ),
            None
        );
    }

    #[test]
    fn a_used_up_cap_admits_only_what_is_free() {
        assert!(hold().admit_run(&[line([0, 0, 0])], true).is_ok());
        assert!(hold().admit_run(&[line([0, 0, 0])], false).is_err());
    }
}

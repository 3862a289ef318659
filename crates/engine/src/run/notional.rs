//! A turn under a CLI's own login. reeve sees no request, so each launch of the CLI is booked as
//! one, at a notional cost.

use std::path::Path;

use jiff::Timestamp;
use reeve_core::budget::Bound;
use reeve_core::money::{Charge, Usd};
use reeve_core::outage::{Failure, FailureKind};
use reeve_core::page::PageRequest;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_gateway::Meter;
use reeve_harness::{Session, Turn};
use reeve_sandbox::HOME;
use reeve_store::Filter;

use super::meter::RunMeter;
use super::work::Work;
use crate::Result;
use crate::context::credential::Credential;
use crate::spend::pauses;

impl Work<'_> {
    pub(super) async fn ask_under_login(
        &self,
        login: &Credential,
        turn: Turn<'_>,
        meter: RunMeter,
        session: &mut Session,
    ) -> Result<String> {
        let access = &self.dispatch.access;
        let program = access.harness.program().unwrap_or(Path::new(""));
        let fetch_grant = async |refused: Option<&str>| {
            let mut host = self.cx.host();
            host.show_program(program);
            login
                .grant(host.spec().scratch(HOME), program, refused)
                .await
        };
        let grant = fetch_grant(None).await?;
        // This charge is booked if the CLI never reports its usage.
        let likely = Charge {
            model: access.model.clone(),
            cost_usd: self.receipt.estimate_usd,
            estimated: true,
            ..Charge::default()
        };
        let bound = Bound {
            input_tokens: 0,
            input_cost: Usd::ZERO,
            output_rate: Usd::ZERO,
            wanted: 0,
            floor: 0,
            likely,
        };
        let mut reserved = meter.lock_ledger().await?.open(bound.clone()).await?;
        let began = Timestamp::now();
        let answer = access
            .harness
            .run(
                Turn {
                    grant: Some(&grant),
                    ..turn
                },
                session,
            )
            .await;
        let mut charges = grant.charges(&access.prices, &access.model);
        for charge in &charges {
            // Only the first launch was reserved in advance. A login's cap is soft, and so admits
            // the others.
            let reservation = match reserved.take() {
                Some(first) => Some(first),
                None => meter.lock_ledger().await?.open(bound.clone()).await?,
            };
            if let Some(reservation) = reservation {
                let charge = charge.clone().unwrap_or(reservation.reserved);
                meter.settle(reservation.id, charge).await?;
            }
        }
        if let Some(unused) = reserved {
            meter.settle(unused.id, unused.reserved).await?;
        }
        let provider = access.provider();
        let run = &self.receipt.run_id;
        let failure = match &answer {
            Ok(_) => {
                return pauses::note_answer(self.cx, provider, run, Some(began))
                    .await
                    .and(answer);
            }
            Err(problem) if problem.code == Code::AgentFailed => grant.failure(),
            Err(_) => None,
        };
        let Some(mut failure) = failure.filter(|failure| failure.kind.is_outage()) else {
            return answer;
        };
        if failure.kind == FailureKind::RefusedCredentials {
            if !grant.may_have_expired() {
                let message = format!("{provider} refuses your login: {}", failure.message);
                return Err(Problem::new(Code::LoginExpired, message).hint(format!(
                    "sign in with another account, or set `auth = \"api_key\"` under [providers.{provider}]"
                )));
            }
            fetch_grant(Some(&grant.token)).await?;
            return Err(Problem::new(
                Code::ProviderBusy,
                format!("the token for {provider} ran out, and has been renewed"),
            ));
        }
        failure.until = failure.until.filter(|reset| *reset > Timestamp::now());
        failure.message = match (failure.kind, failure.until) {
            (FailureKind::Limited, Some(reset)) => {
                format!("your {provider} plan is limited until {reset:.0}")
            }
            _ => format!("{provider} failed: {}", failure.message),
        };
        pauses::pause(self.cx, provider, &failure, 0, run).await?;
        self.after_outage(&failure, charges.pop().flatten()).await
    }

    /// Returns the error for a turn that seems to have met an outage.
    ///
    /// A probe cannot tell an outage from a task that makes the provider fail every time. But only
    /// such a task fails twice in a row after the provider has done billable work for it. The
    /// second failure therefore counts as the task's own, and uses up a retry.
    async fn after_outage(&self, failure: &Failure, charge: Option<Charge>) -> Result<String> {
        let runs = self
            .cx
            .read()
            .await?
            .list::<Receipt>(Filter::of(&self.task.id), PageRequest::first(2))
            .await?;
        let failed_alike = |run: &Receipt| {
            run.cost_usd > Usd::ZERO
                && run
                    .error
                    .as_ref()
                    .is_some_and(|error| error.code == Code::ProviderBusy)
        };
        let has_worked = charge.is_none_or(|charge| charge.cost_usd > Usd::ZERO);
        let problem = failure.problem();
        if failure.kind == FailureKind::Temporary
            && has_worked
            && runs.items.get(1).is_some_and(failed_alike)
        {
            return Err(Problem {
                provider_failure: None,
                ..problem
            });
        }
        Err(problem)
    }
}

//! A turn under a CLI's own login. reeve sees no request, so the whole turn is booked as one, at a notional cost.

use std::path::Path;

use jiff::Timestamp;
use reeve_core::budget::Bound;
use reeve_core::money::{Charge, Usd};
use reeve_core::problem::{Code, Problem};
use reeve_runtime::{Meter, Refusal, Turn, run_turn};
use reeve_sandbox::HOME;

use super::meter::RunMeter;
use super::work::Work;
use crate::Result;
use crate::login::Credential;

impl Work<'_> {
    pub(super) async fn ask_under(
        &self,
        login: &Credential,
        turn: Turn<'_>,
        meter: RunMeter,
        draft: &mut String,
    ) -> Result<String> {
        let (access, program) = (&self.dispatch.access, turn.runner.program().unwrap_or(Path::new("")));
        let fetch = async |refused: Option<&str>| {
            let mut host = self.engine.host();
            host.show_program(program);
            login.pass(host.plan().scratch(HOME), program, refused).await
        };
        let pass = fetch(None).await?;
        // What is booked if the CLI never reports.
        let likely = Charge {
            model: access.model.clone(),
            cost_usd: self.receipt.estimate_usd,
            estimated: true,
            ..Charge::default()
        };
        let bound =
            Bound { input_tokens: 0, input_cost: Usd::ZERO, output_rate: Usd::ZERO, wanted: 0, floor: 0, likely };
        let ticket = meter.desk().await?.open(bound).await?;
        let answer = run_turn(Turn { pass: Some(&pass), ..turn }, None, &self.supervision, draft).await;
        if let Some(ticket) = ticket {
            meter.settle(ticket.id, pass.charge(&access.prices, &access.model).unwrap_or(ticket.reserved)).await?;
        }
        let provider = access.prices.provider;
        match pass.refusal().filter(|_| answer.as_ref().is_err_and(|problem| problem.code == Code::AgentFailed)) {
            None => answer,
            Some(Refusal::Limit(reset)) => {
                let reset = reset.filter(|reset| *reset > Timestamp::now());
                self.engine.pause_provider(provider, reset, &self.receipt.run_id).await?;
                let until = reset.map(|reset| format!(" until {reset:.0}")).unwrap_or_default();
                Err(Problem::new(Code::ProviderBusy, format!("your {provider} plan is used up{until}")))
            }
            Some(Refusal::Token) => {
                fetch(Some(&pass.token)).await?;
                Err(Problem::new(Code::ProviderBusy, format!("the token for {provider} ran out, and has been renewed")))
            }
        }
    }
}

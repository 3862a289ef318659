//! Each provider's status, and the current prices.

use jiff::Timestamp;
use maud::{Markup, html};
use reeve_core::outage::Pause;
use reeve_engine::PriceLine;
use reeve_engine::spend::prices;
use reeve_engine::spend::providers::{self, ProviderStatus};

use super::forms::form;
use super::parts::{badge, table};
use super::prose::prose;
use super::{View, spend};
use crate::Result;
use crate::present::words::{price_source, rates};
use crate::web::request::RequestContext;

/// The notice that every page shows while a provider is paused.
pub fn notice(request: &RequestContext, pause: &Pause) -> Markup {
    html! {
        p.notice.waiting.sentence data-key={ "paused-" (pause.provider) } {
            (prose(&pause.describe(Timestamp::now()))) ". "
            a href=(request.link("providers")) { "See the providers" }
        }
    }
}

pub async fn show(request: RequestContext) -> Result<View> {
    let providers = providers::list(&request.cx).await?;
    let prices = prices::list(&request.cx);
    let rows = html! { @for one in &providers { (row(&request, one)) } };
    let body = html! {
        (spend::top(&request, "providers"))
        (table(&["Provider", "Status", "Runs on", "Action"], rows))
        section data-key="prices" {
            h2 { "Prices" }
            @match &prices {
                Err(problem) => (super::run::failure(problem)),
                Ok(lines) => details {
                    summary { "Dollars for a million tokens, for " (lines.len()) " models" }
                    (price_table(lines))
                },
            }
        }
    };
    Ok(View::new("Providers", body))
}

fn price_table(lines: &[PriceLine]) -> Markup {
    let rows = html! {
        @for line in lines {
            tr {
                td.lead {
                    (line.model)
                    small { (line.provider) @for alias in &line.aliases { " · " (alias) } }
                }
                @for rate in rates(line) { td { (rate) } }
                td { (price_source(line.source)) }
            }
        }
    };
    table(
        &[
            "Model",
            "Input",
            "Output",
            "Cache read",
            "Cache write",
            "Source",
        ],
        rows,
    )
}

fn row(request: &RequestContext, one: &ProviderStatus) -> Markup {
    let resume = format!("providers/{}/resume", one.provider);
    html! {
        tr data-key=(one.provider) {
            td.lead {
                strong { (one.provider) }
                @if let Some(detail) = &one.detail { small { (prose(detail)) } }
            }
            td { (badge(one.status.as_str())) }
            td {
                @if let (Some(model), Some(auth)) = (&one.model, one.auth) {
                    (model) " by " (one.backend) " (auth: " (auth) ")"
                }
            }
            td {
                @if one.pause.is_some() {
                    (form(request, &resume, "The pause is over", None, html! {
                        button { "Try it now" }
                    }))
                }
            }
        }
    }
}

//! What is spent against the caps, by day, agent and model, and the forms that set the caps.

use maud::{Markup, html};
use reeve_core::budget::{Period, Scope};
use reeve_core::money::Usd;
use reeve_engine::spend::budget::{self, BudgetReport, Share, Standing};
use serde::Deserialize;

use super::forms::{LEAST_CAP, dollars, field, form, whom};
use super::parts::{bar, capability, empty, masthead, table};
use super::{View, chart};
use crate::Result;
use crate::web::request::RequestContext;

const DAYS: usize = 30;

pub fn top(request: &RequestContext, current: &str) -> Markup {
    masthead(
        request,
        "Spend",
        &[
            ("spend", "Budget"),
            ("sessions", "Sessions"),
            ("providers", "Providers"),
        ],
        current,
        Markup::default(),
    )
}

#[derive(Deserialize)]
struct PeriodQuery {
    period: Option<Period>,
}

/// A period's key in the API.
fn key(period: Period) -> String {
    period.adjective().replace('-', "_")
}

fn workspace_cap(report: &BudgetReport, period: Period) -> Option<Usd> {
    report
        .caps
        .iter()
        .find(|cap| cap.scope == Scope::default() && cap.period == period)?
        .cap_usd
}

pub async fn show(request: RequestContext) -> Result<View> {
    let period = request
        .query::<PeriodQuery>()?
        .period
        .filter(|period| *period != Period::Run)
        .unwrap_or(Period::Month);
    let report = budget::report(&request.cx, period).await?;
    let days = budget::spend_by_day(&request.cx, DAYS).await?;
    let (workspace_caps, scoped_caps): (Vec<&Standing>, Vec<_>) = report
        .caps
        .iter()
        .partition(|cap| cap.scope == Scope::default());
    let body = html! {
        (top(&request, "spend"))
        .grid.tiles {
            @for cap in workspace_caps.iter().filter(|cap| cap.period != Period::Run) {
                (tile(cap))
            }
        }
        @if days.iter().all(|day| day.cost.total == Usd::ZERO) && report.by_agent.is_empty() {
            (empty("Nothing spent lately", html! {
                @if report.left_usd.is_none() { "Set a cap below before you walk away. " }
                "Each run's cost shows up here."
            }))
        } @else {
            section {
                h2 { "By day" }
                .panel { (chart::by_day(&days)) }
            }
            nav.chips aria-label="Period" {
                @for one in &Period::ALL[1..] {
                    a href=(request.with("period", one.as_str()))
                        aria-current=[(*one == period).then_some("true")]
                    {
                        (one.current())
                    }
                }
            }
            .grid {
                (shares("By agent", &report.by_agent, &report))
                (shares("By model", &report.by_model, &report))
            }
        }
        section #caps data-key="caps" {
            h2 { "Caps" }
            p.aside {
                "Caps are " (report.cap) ". A run's is " (report.max_cost_usd)
                " unless set. Days are in " (report.time_zone) " time."
                @if report.unconfirmed_usd > Usd::ZERO {
                    " " (report.unconfirmed_usd) " of the spend is unconfirmed: "
                    "reeve booked it for requests whose usage never arrived. "
                    "You can correct it on the page of each such run."
                }
            }
            @if !scoped_caps.is_empty() {
                (table(&["For", "Each", "Spent", "Cap", "Action"], html! {
                    @for cap in scoped_caps { (row(&request, cap)) }
                }))
            }
            @if request.may_write() { .panel { (cap_forms(&request, &report).await?) } }
        }
    };
    Ok(View::new("Spend", body))
}

fn tile(cap: &Standing) -> Markup {
    html! {
        .panel.tile.full[cap.left_usd == Some(Usd::ZERO)] {
            h2.sentence { (cap.period.current()) }
            p.large { (cap.spent_usd) }
            @if cap.unconfirmed_usd > Usd::ZERO {
                p.aside { (cap.unconfirmed_usd) " of it is unconfirmed" }
            }
            @if let (Some(limit), Some(left)) = (cap.cap_usd, cap.left_usd) {
                (bar("Spent and held", (cap.spent_usd + cap.held_usd).micros(), limit.micros()))
                small {
                    (left) " left of " (limit)
                    @if cap.held_usd > Usd::ZERO { ", with " (cap.held_usd) " held" }
                }
            } @else {
                small { "No " (cap.period.adjective()) " cap" }
            }
        }
    }
}

/// An agent with a cap for this period is drawn against that cap. The others are drawn against the
/// total spend.
fn shares(heading: &str, shares: &[Share], report: &BudgetReport) -> Markup {
    let cap_of = |share: &Share| {
        let scope = Scope {
            agent: Some(share.name.clone()),
            capability: None,
        };
        report
            .caps
            .iter()
            .find(|cap| cap.scope == scope && cap.period == report.period)?
            .cap_usd
    };
    html! {
        section.panel {
            h2 { (heading) }
            @if shares.is_empty() { p.aside { "Nothing " (report.period.current()) "." } }
            @for share in shares {
                .share {
                    span { (share.name) }
                    span.figure {
                        (share.cost()) @if let Some(cap) = cap_of(share) { " of " (cap) }
                    }
                    @let whole = cap_of(share).unwrap_or(report.spent_usd);
                    (bar(&share.name, share.spent_usd.micros(), whole.micros()))
                }
            }
        }
    }
}

fn row(request: &RequestContext, cap: &Standing) -> Markup {
    let remove = html! {
        input type="hidden" name="agent" value=[&cap.scope.agent];
        input type="hidden" name="capability" value=[&cap.scope.capability];
        input type="hidden" name=(key(cap.period)) data-null;
        button.danger { "Remove" }
    };
    let name = cap.scope.name().unwrap_or_default();
    html! {
        tr data-key={ (name) (cap.period) } {
            td.lead {
                (cap.scope.agent.as_deref().unwrap_or_default())
                @if let Some(id) = &cap.scope.capability { " · " (capability(id)) }
            }
            td { (cap.period) }
            td.figure { @if cap.period != Period::Run { (cap.cost()) } }
            td.figure { (cap.cap_usd.unwrap_or_default()) }
            td { (form(request, "budget", "The cap is removed", None, remove)) }
        }
    }
}

async fn cap_forms(request: &RequestContext, report: &BudgetReport) -> Result<Markup> {
    let label = |period: &Period| format!("Dollars a {period}");
    let workspace_caps = html! {
        .fields {
            @for period in Period::ALL {
                (field(&label(period), html! {
                    input name=(key(*period)) type="number" min=(LEAST_CAP) step="any" inputmode="decimal"
                        data-null
                        placeholder=(if *period == Period::Run { "The usual" } else { "No cap" })
                        value=[workspace_cap(report, *period).map(Usd::dollars)];
                }))
            }
        }
        .actions { button.primary { "Save the workspace's caps" } }
    };
    let scoped_caps = html! {
        .fields {
            (field("For", whom(&request.cx.catalog().await?, "Choose", "all its work")))
            @for period in Period::ALL {
                (field(&label(period), dollars(&key(*period), "As it is", false)))
            }
        }
        .actions { button data-needs="whom" { "Set its caps" } }
    };
    Ok(html! {
        (form(request, "budget", "The caps are saved", None, workspace_caps))
        details {
            summary { "Cap one agent or capability" }
            (form(request, "budget", "The caps are saved", None, scoped_caps))
        }
    })
}

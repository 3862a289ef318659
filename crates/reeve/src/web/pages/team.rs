//! The agents and their capabilities, each with its autonomy level, its trust and the evidence.

use maud::{Markup, html};
use reeve_core::autonomy::Autonomy;
use reeve_core::text::count;
use reeve_engine::report::stats::{self, ModelRecord};
use reeve_engine::work::autonomy::{self, CapabilityTrust};

use super::View;
use super::forms::{field, form};
use super::parts::{colour, fact, masthead, prose, spaced, table};
use crate::Result;
use crate::present::words::{model_record, tally};
use crate::web::request::RequestContext;

fn meaning(level: Autonomy) -> &'static str {
    match level {
        Autonomy::Shadow => "only suggests",
        Autonomy::Tutor => "suggests and explains",
        Autonomy::Supervised => "waits for your approval",
        Autonomy::Autonomous => "applies what passes the guardrails",
        Autonomy::FullAuto => "needs no review, under a cap and a scope",
    }
}

fn level(level: Autonomy) -> Markup {
    html! {
        span.badge.busy[level > Autonomy::Supervised].quiet[level <= Autonomy::Supervised] {
            (spaced(level.as_str()))
        }
    }
}

pub async fn all(request: RequestContext) -> Result<View> {
    let catalog = request.cx.catalog().await?;
    let trust = autonomy::trust(&request.cx, None).await?;
    let body = html! {
        (masthead(&request, "Team", &[], "", Markup::default()))
        @if let Some(warning) = catalog.warning() {
            p.notice.waiting.sentence { (prose(&warning)) }
        }
        .grid {
            @for (agent, trust) in catalog.agents.iter().zip(&trust) {
                @let page = request.link(format!("team/{}", agent.name));
                section.panel {
                    h2 { a href=(page) { (agent.name) } }
                    p.aside { (agent.spec.description) }
                    ul.skills {
                        @for one in &trust.capabilities {
                            li {
                                .what {
                                    a.sentence href={ (page) "#" (one.capability) } {
                                        (spaced(&one.capability))
                                    }
                                    @if !one.evidence.is_empty() { small { (tally(one.tally)) } }
                                }
                                (level(one.autonomy))
                            }
                        }
                    }
                }
            }
        }
        (results(&stats::by_model(&request.cx).await?))
    };
    Ok(View::new("Team", body))
}

fn results(records: &[ModelRecord]) -> Markup {
    let rows = html! {
        @for [capability, model, runs, accepted, cost, each] in records.iter().map(model_record) {
            tr {
                td.lead.sentence { (spaced(&capability)) }
                td { (model) }
                td.figure { (runs) }
                td { (accepted) }
                td.figure { (cost) }
                td.figure { (each) }
            }
        }
    };
    let headings = [
        "Capability",
        "Model",
        "Runs",
        "Accepted",
        "Cost",
        "Each accepted",
    ];
    html! { @if !records.is_empty() { section { h2 { "Results, by model" } (table(&headings, rows)) } } }
}

pub async fn one(request: RequestContext) -> Result<View> {
    let catalog = request.cx.catalog().await?;
    let agent = catalog.agent(&request.id)?;
    let trust = autonomy::trust(&request.cx, Some(&agent.name)).await?;
    let capability_trust = trust.iter().flat_map(|all| &all.capabilities);
    let body = html! {
        .masthead { div { h1 { (agent.name) } p.aside { (agent.spec.description) } } }
        @for (capability, trust) in agent.spec.capabilities.iter().zip(capability_trust) {
            section.panel id=(capability.name) {
                .heading { h2.sentence { (spaced(&capability.name)) } (level(trust.autonomy)) }
                p.aside { (capability.activity.description) }
                dl.facts {
                    (fact("Makes", html! { "A " (capability.produces) }))
                    (fact("Tools", html! { (capability.activity.tools.entries().join(", ")) }))
                    (fact("Level", html! {
                        "It " (meaning(trust.autonomy)) small { (trust.reason) }
                    }))
                    (record(&request, trust))
                }
                (level_form(&request, &agent.name, trust))
            }
        }
    };
    Ok(View::new(&agent.name, body))
}

fn record(request: &RequestContext, trust: &CapabilityTrust) -> Markup {
    let evidence = html! {
        span.sentence { (tally(trust.tally)) }
        @if !trust.evidence.is_empty() {
            details {
                summary { "The evidence: " (count(trust.evidence.len(), "run")) ", newest first" }
                .chips {
                    @for one in &trust.evidence {
                        a class={ "badge " (colour(one.outcome.as_str())) }
                            href=(request.link(format!("runs/{}", one.run_id)))
                        {
                            (one.outcome) " at " (spaced(one.level.as_str()))
                        }
                    }
                }
            }
        }
    };
    html! {
        (fact("Record", evidence))
        @if let Some(next) = &trust.promotion {
            (fact("Next", html! {
                span.sentence {
                    (spaced(next.to.as_str()))
                    @match &trust.decision_id {
                        Some(id) => {
                            " is earned: "
                            a href=(request.link(format!("inbox/{id}"))) { "decide on it" }
                        }
                        None if next.needs.is_empty() =>
                            " is proposed after its next accepted result",
                        None => { " needs " (next.needs.join(", and ")) }
                    }
                }
            }))
        }
    }
}

fn level_form(request: &RequestContext, agent: &str, trust: &CapabilityTrust) -> Markup {
    let fields = html! {
        input type="hidden" name="agent" value=(agent);
        input type="hidden" name="capability" value=(trust.capability);
        .inline {
            (field("Autonomy", html! {
                select name="level" data-null data-key=(trust.autonomy) {
                    @for level in Autonomy::ALL {
                        option value=(level) selected[*level == trust.autonomy] {
                            (spaced(level.as_str())) ": " (meaning(*level))
                        }
                    }
                    option value="" { "follow the wider setting" }
                }
            }))
            button { "Set" }
        }
    };
    form(request, "autonomy", "The level is set", None, fields)
}

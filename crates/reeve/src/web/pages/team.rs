//! The agents and their capabilities, each with its autonomy level, its trust and the evidence.

use maud::{Markup, html};
use reeve_core::autonomy::{Autonomy, Levels};
use reeve_core::budget::Scope;
use reeve_core::text::count;
use reeve_engine::report::stats::{self, ModelRecord};
use reeve_engine::work::autonomy::{self, CapabilityTrust};

use super::View;
use super::forms::{field, form};
use super::grants::Grants;
use super::parts::{self, colour, fact, masthead, spaced, table};
use super::prose::prose;
use crate::Result;
use crate::present::words::{model_record, open_web, tally};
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
    let levels = autonomy::levels(&request.cx).await?;
    let body = html! {
        (masthead(&request, "Team", &[], "", Markup::default()))
        @if let Some(warning) = catalog.warning() {
            p.notice.waiting.sentence { (prose(&warning)) }
        }
        .panel { (wide_level(&request, &levels, &Scope::default(), "The level of the whole workspace")) }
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
                                    a href={ (page) "#" (one.capability) } { (parts::capability(&one.capability)) }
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
                td.lead { (parts::capability(&capability)) }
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
    let levels = autonomy::levels(&request.cx).await?;
    let grants = Grants::load(&request)?;
    let all_its_work = Scope {
        agent: Some(agent.name.clone()),
        capability: None,
    };
    let body = html! {
        .masthead { div { h1 { (agent.name) } p.aside { (agent.spec.description) } } }
        .panel #all { (wide_level(&request, &levels, &all_its_work, "The level of all its work")) }
        .panel #grants {
            h2 { "Connected tools and the web" }
            @if let Some(sight) = grants.agents.open_web(&agent.name) { p.aside { (open_web(sight)) } }
            (grants.suggestions())
            (grants.render(&request, &all_its_work))
        }
        @for (capability, trust) in agent.spec.capabilities.iter().zip(capability_trust) {
            section.panel id=(capability.name) {
                .heading { h2 { (parts::capability(&capability.name)) } (level(trust.autonomy)) }
                p.aside { (capability.activity.description) }
                dl.facts {
                    (fact("Makes", html! { "A " (capability.produces) }))
                    (fact("Tools", html! { (capability.activity.tools.with(&grants.agents.added_to(&agent.name, &capability.name)).entries().join(", ")) }))
                    (fact("Level", html! {
                        "It " (meaning(trust.autonomy)) small { (trust.reason) }
                    }))
                    (record(&request, trust))
                }
                (level_form(&request, &levels, &Scope::of(&agent.name, &trust.capability)))
                (grants.render(&request, &Scope::of(&agent.name, &trust.capability)))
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

/// The level of the workspace or of one agent, which applies wherever no narrower one is set.
fn wide_level(request: &RequestContext, levels: &Levels, scope: &Scope, heading: &str) -> Markup {
    html! {
        .heading { h2 { (heading) } (level(levels.level(scope.agent.as_deref().unwrap_or_default(), ""))) }
        (level_form(request, levels, scope))
    }
}

fn level_form(request: &RequestContext, levels: &Levels, scope: &Scope) -> Markup {
    let own = levels
        .0
        .iter()
        .find(|setting| setting.scope == *scope)
        .map(|setting| setting.level);
    let unset = if scope.agent.is_some() {
        "follow the wider setting"
    } else {
        "the default, supervised"
    };
    let fields = html! {
        input type="hidden" name="agent" value=[&scope.agent];
        input type="hidden" name="capability" value=[&scope.capability];
        .inline {
            (field("Autonomy", html! {
                select name="level" data-null data-key=[own] {
                    option value="" { (unset) }
                    @for level in Autonomy::ALL {
                        option value=(level) selected[Some(*level) == own] { (spaced(level.as_str())) ": " (meaning(*level)) }
                    }
                }
            }))
            button { "Set" }
        }
    };
    form(request, "autonomy", "The level is set", None, fields)
}

use console::style;
use reeve_core::asset::{Agent, Asset, Capability};
use reeve_core::contract::demands;
use reeve_core::page::Page;
use reeve_engine::Engine;
use serde_json::{Value, json};

use super::args::Paging;
use super::view::{self, Fields, clean};
use super::{Exit, Result, Ui};

/// See the specialists, and what each can do
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the agents
    List(Paging),
    /// Show an agent's capabilities, with their contracts, tools and profiles
    Show { name: String },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let catalog = Engine::open().await?.catalog().await?;
    catalog.warning().inspect(|warning| ui.warn(warning));
    match command {
        Command::List(paging) => {
            let page = Page::slice(&catalog.agents, paging.request());
            let items: Vec<Value> = page.items.iter().copied().map(describe).collect();
            ui.show(&json!({ "items": items, "next": page.next }), |_| {
                view::page(&page, "No agents.", ["AGENT", "CAPABILITIES"], |agent| {
                    let names: Vec<&str> = agent.spec.capabilities.iter().map(|one| one.name.as_str()).collect();
                    [agent.name.clone(), names.join(", ")]
                })
            })
        }
        Command::Show { name } => {
            let agent = catalog.agent(&name)?;
            ui.show(&describe(agent), |_| {
                let heading = format!("{}: {}\n", style(&agent.name).bold(), clean(&agent.spec.description));
                heading + &agent.spec.capabilities.iter().map(capability).collect::<String>()
            })
        }
    }
}

fn describe(agent: &Asset<Agent>) -> Value {
    let capability = |one: &Capability| {
        json!({
            "name": one.name, "produces": one.produces, "description": one.activity.description,
            "sections": one.sections, "tools": one.activity.tools, "profile": one.activity.profile(),
            "rules": demands(one), "examples": one.examples, "estimate": one.estimate,
        })
    };
    let capabilities: Vec<Value> = agent.spec.capabilities.iter().map(capability).collect();
    json!({ "name": agent.name, "description": agent.spec.description, "capabilities": capabilities })
}

fn capability(one: &Capability) -> String {
    let tools = one.activity.tools.entries();
    let mut fields = Fields::default();
    fields.add("produces", one.produces);
    fields.add("sections", clean(&one.sections.join(", ")));
    fields.add("rules", clean(&demands(one).join("\n")));
    fields.add("tools", if tools.is_empty() { "none".to_owned() } else { clean(&tools.join(", ")) });
    fields.add("profile", clean(one.activity.profile()));
    format!("\n{}: {}\n{fields}", style(&one.name).cyan(), clean(&one.activity.description))
}

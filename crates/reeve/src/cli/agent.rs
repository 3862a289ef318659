use console::style;
use reeve_engine::context::catalog::export_agent;
use reeve_ops::Operation;
use reeve_ops::agents::{CapabilityDetails, ListAgents, ShowAgent};

use super::args::Paging;
use super::open_call;
use super::view::{self, Fields, clean};
use super::{Exit, Result, Ui};
use crate::present::{labels, words};

/// See the specialists, and what each can do
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the agents
    List(Paging),
    /// Show an agent's capabilities, with their contracts, tools and profiles
    Show { name: String },
    /// Print a built-in agent's file, to start your own from
    Export { name: String },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    if let Some(warning) = call.cx.catalog().await?.warning() {
        ui.warn(&warning);
    }
    match command {
        Command::List(paging) => {
            let page = ListAgents {}.run(&call.paged(paging.request())).await?;
            ui.show(&page, |page| {
                view::page(page, "No agents.", ["AGENT", "CAPABILITIES"], |agent| {
                    let names: Vec<&str> = agent
                        .capabilities
                        .iter()
                        .map(|one| one.name.as_str())
                        .collect();
                    [agent.name.clone(), names.join(", ")]
                })
            })
        }
        Command::Export { name } => {
            let text = export_agent(&name)?;
            ui.show(&serde_json::json!({ "text": text }), |_| text.to_owned())
        }
        Command::Show { name } => ui.show(&ShowAgent { id: name }.run(&call).await?, |agent| {
            let capabilities: String = agent.capabilities.iter().map(capability).collect();
            let web = agent
                .open_web_sees
                .as_ref()
                .map(|sight| format!("{}\n", clean(&words::open_web(sight))));
            format!(
                "{}: {}\n{}{capabilities}",
                style(&agent.name).bold(),
                clean(&agent.description),
                web.unwrap_or_default()
            )
        }),
    }
}

fn capability(one: &CapabilityDetails) -> String {
    let mut fields = Fields::default();
    fields.add("produces", one.produces);
    fields.add("sections", clean(&one.sections.join(", ")));
    fields.add("rules", clean(&one.rules.join("\n")));
    let tools = if one.tools.is_empty() {
        "none".to_owned()
    } else {
        clean(&one.tools.join(", "))
    };
    fields.add("tools", tools);
    fields.add("granted", clean(&one.granted.join(", ")));
    fields.add("profile", clean(&one.profile));
    format!(
        "\n{} ({}): {}\n{fields}",
        labels::capability(&one.name),
        style(&one.name).cyan(),
        clean(&one.description)
    )
}

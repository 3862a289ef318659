use std::sync::Arc;

use reeve_core::page::Page;
use reeve_core::text::headline;
use reeve_core::token::Role;
use reeve_engine::admin::connect::{self, Connected};
use reeve_engine::{Context, Server, ToolSpec};
use reeve_ops::agents::ChangeGrant;
use reeve_ops::mcp::{self, OperatorTools};
use reeve_ops::{Call, Operation};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::args::json_value;
use super::open_call;
use super::review::{InteractiveReview, read_line};
use super::view::{self, clean};
use super::{Exit, Result, Ui};

/// List, call, connect and grant tools
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List reeve's tools, and those of the connected servers
    List {
        /// Show at most this many
        #[arg(long, value_name = "N", default_value_t = 500)]
        #[arg(value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
        /// Go on from where an earlier page ended
        #[arg(long)]
        cursor: Option<i64>,
    },
    /// Call a tool yourself; a write is made at once
    Call {
        name: String,
        /// Its arguments, as a JSON object
        #[arg(value_name = "JSON", default_value = "{}", value_parser = json_value)]
        arguments: Value,
    },
    /// Add an outside MCP server, whose tools are then called NAME.TOOL
    Connect {
        name: String,
        /// The address of a server on HTTP
        #[arg(long, required_unless_present = "command", conflicts_with = "command")]
        url: Option<String>,
        /// The variable that holds its bearer token
        #[arg(long, value_name = "VAR", requires = "url")]
        bearer_token_env: Option<String>,
        /// A variable to pass to a server on stdio; may be repeated
        #[arg(long, value_name = "VAR", conflicts_with = "url")]
        env: Vec<String>,
        /// A tool that agents may call without your approval; may be repeated
        #[arg(long, value_name = "TOOL", value_delimiter = ',')]
        read_only: Vec<String>,
        /// An agent to grant all its tools to; may be repeated
        #[arg(long)]
        agent: Vec<String>,
        /// Take the server's word for which of its tools only read
        #[arg(long, short)]
        yes: bool,
        /// The program of a server on stdio, and its arguments; give paths in full
        #[arg(last = true, value_name = "CMD")]
        command: Vec<String>,
    },
    /// Take a connected server's word for which of its tools only read
    Confirm { name: String },
    /// Sign in to a connected server in your browser
    Login {
        name: String,
        /// The port of this machine that the browser comes back to [default: a free one]
        #[arg(long)]
        port: Option<u16>,
        /// The client that you have registered there, if the server registers none by itself
        #[arg(long, value_name = "ID")]
        client_id: Option<String>,
    },
    /// Remove a connected server, with its sign-in and its grants
    Disconnect { name: String },
    /// Give connected tools or `web.fetch` to an agent or a capability
    Grant(GrantArgs),
    /// Take granted tools back
    Revoke(GrantArgs),
}

#[derive(Debug, clap::Args)]
pub struct GrantArgs {
    /// `web.fetch`, a server's name for all its tools, or one of those as SERVER.TOOL
    #[arg(required = true, value_name = "TOOL", value_delimiter = ',')]
    tools: Vec<String>,
    /// The agent, for all its capabilities
    #[arg(long, required_unless_present = "capability")]
    agent: Option<String>,
    /// One capability
    #[arg(long)]
    capability: Option<String>,
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    match command {
        Command::List { limit, cursor } => {
            let (tools, problems) = mcp::list_all(&call.cx).await?;
            for problem in &problems {
                ui.warn(&problem.message);
            }
            ui.show(
                &Page::slice(tools, reeve_core::page::PageRequest { limit, cursor }),
                list,
            )
        }
        Command::Call { name, arguments } => {
            let review = InteractiveReview::new(&call.cx, ui)?;
            let result = review
                .watching(async |watcher| {
                    mcp::call_any(&call.watched(watcher), &name, arguments).await
                })
                .await?;
            match result {
                Value::String(text) => ui.show(&json!({ "text": text }), |_| clean(&text)),
                result => ui.show(&result, |result| clean(&format!("{result:#}"))),
            }
        }
        Command::Connect {
            name,
            url,
            bearer_token_env,
            env,
            read_only,
            agent,
            yes,
            command,
        } => {
            let server = Server {
                command,
                env,
                url,
                bearer_token_env,
                read_only,
            };
            let connected = connect::connect(&call.cx, &name, server, &agent).await?;
            settle_hints(&call.cx, &name, connected, yes, ui).await
        }
        Command::Confirm { name } => {
            settle_hints(
                &call.cx,
                &name,
                connect::inspect(&call.cx, &name).await?,
                true,
                ui,
            )
            .await
        }
        Command::Login {
            name,
            port,
            client_id,
        } => {
            let sign_in =
                connect::begin_login(&call.cx, &name, port.unwrap_or(0), client_id.as_deref())
                    .await?;
            ui.remark(&format!(
                "Open this page to sign in:\n{}",
                clean(sign_in.url())
            ));
            sign_in.finish().await?;
            settle_hints(
                &call.cx,
                &name,
                connect::inspect(&call.cx, &name).await?,
                false,
                ui,
            )
            .await
        }
        Command::Disconnect { name } => {
            connect::disconnect(&call.cx, &name).await?;
            ui.show(&json!({ "disconnected": name }), |_| {
                format!("Disconnected {}.", clean(&name))
            })
        }
        Command::Grant(args) => change_grant(&call, args, false, ui).await,
        Command::Revoke(args) => change_grant(&call, args, true, ui).await,
    }
}

async fn change_grant(
    call: &Call,
    GrantArgs {
        tools,
        agent,
        capability,
    }: GrantArgs,
    revokes: bool,
    ui: Ui,
) -> Result<Exit> {
    let grant = ChangeGrant {
        tools,
        agent,
        capability,
        revokes,
    }
    .run(call)
    .await?;
    ui.show(&grant, |grant| {
        let tools = if grant.tools.is_empty() {
            "nothing".to_owned()
        } else {
            grant.tools.join(", ")
        };
        let scope = grant.capability.as_ref().map(|name| format!(" for {name}"));
        clean(&format!(
            "{} is granted {tools}{}.",
            grant.agent,
            scope.unwrap_or_default()
        ))
    })
}

/// Shows a server's tools, once the operator has had the chance to confirm which of them only read.
async fn settle_hints(
    cx: &Context,
    name: &str,
    mut connected: Connected,
    mut is_confirmed: bool,
    ui: Ui,
) -> Result<Exit> {
    let proposal = |connected: &Connected| {
        clean(&format!(
            "{name} says that these only read: {}.",
            connected.proposed_read_only.join(", ")
        ))
    };
    if !connected.proposed_read_only.is_empty() {
        if !is_confirmed && ui.is_attended() {
            ui.remark(&proposal(&connected));
            let answer = read_line(
                "Let agents call them without your approval? [y/N]",
                &CancellationToken::new(),
            )
            .await;
            is_confirmed =
                answer.is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes"));
        }
        if is_confirmed {
            connect::confirm(cx, name, &mut connected).await?;
        }
    }
    ui.show(&connected, |connected| {
        if connected.needs_login {
            return format!("Connected {name}. It wants you to sign in: run `reeve tool login {name}`, which then shows its tools for you to confirm.");
        }
        let tools = list(&Page { items: connected.items.clone(), next: None });
        if connected.proposed_read_only.is_empty() {
            return tools;
        }
        format!("{tools}\n{}\nEach call of them waits for your approval, until you run `reeve tool confirm {name}`.", proposal(connected))
    })
}

/// Serves the operator's tools over MCP, on stdin and stdout.
pub async fn serve_mcp(allow_decisions: bool) -> Result<Exit> {
    let tools = OperatorTools::new(open_call().await?.cx, Role::Operator, allow_decisions).await?;
    reeve_engine::serve_stdio(Arc::new(tools)).await?;
    Ok(Exit::DONE)
}

fn list(page: &Page<ToolSpec>) -> String {
    view::page(page, "No tools.", ["TOOL", "KIND", "DOES"], |spec| {
        [
            clean(&spec.name),
            if spec.read_only { "read" } else { "write" }.to_owned(),
            clean(&headline(&spec.description, 70)),
        ]
    })
}

//! The commands, one file each. A command's help is the doc comment on its variant, because clap
//! defines its arguments only when the command is used (`defer`). Defining them all takes longer
//! than most commands run.

mod activity;
mod agent;
mod args;
mod artifact;
mod audit;
mod autonomy;
mod brief;
mod budget;
mod chronicle;
mod control;
mod decision;
mod doctor;
mod follow;
mod forge;
mod gc;
mod init;
mod log;
mod login;
mod plan;
mod policy;
mod price;
mod provider;
mod receipt;
mod review;
mod route;
mod run;
mod sandbox;
mod schedule;
mod serve;
mod session;
mod stats;
mod store;
mod task;
mod token;
mod tool;
mod transfer;
mod trust;
mod ui;
mod validate;
mod view;
mod worker;
mod workspace;

use clap::{CommandFactory, Parser, Subcommand};
use reeve_core::problem::{Code, Problem};
use reeve_engine::admin::open;
use reeve_ops::Call;
use tokio::runtime::Builder;

use self::ui::{Exit, Ui};
use crate::Result;

/// Hand work to sandboxed AI agents, and review what comes back
#[derive(Debug, Parser)]
#[command(name = "reeve", version, max_term_width = 100)]
#[command(
    after_help = "Start with `reeve doctor` and `reeve init`, then `reeve run \"fix the failing date test\"`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document, and nothing else
    #[arg(long, global = true, display_order = 900)]
    json: bool,
    /// Work on this workspace, and not on the current folder's
    #[arg(long, global = true, value_name = "ID", display_order = 901)]
    workspace: Vec<String>,
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
enum Command {
    /// Detect how this project is set up and tested, try that, and save it
    ///
    /// It writes and trusts .reeve/config.toml. A run detects the same without it.
    Init(init::Args),
    /// Give a task to an agent, and review the result
    ///
    /// The agent works on a private checkout, in a sandbox. Unless you raise its autonomy, nothing
    /// changes in your repository until you approve. Ctrl-C pauses the task, and keeps its work.
    Run(run::Args),
    #[command(subcommand)]
    Plan(plan::Command),
    #[command(subcommand)]
    Task(task::Command),
    #[command(subcommand)]
    Decision(decision::Command),
    #[command(subcommand)]
    Session(session::Command),
    #[command(subcommand)]
    Forge(forge::Command),
    #[command(subcommand)]
    Budget(budget::Command),
    #[command(subcommand)]
    Provider(provider::Command),
    #[command(subcommand)]
    Price(price::Command),
    /// Serve the dashboard, the HTTP API and MCP; run started tasks and schedules
    ///
    /// It prints a link that signs your browser in. Ctrl-C pauses its running tasks, and ends it.
    Serve(serve::Args),
    /// Run this workspace's started tasks and schedules, beside other workers
    ///
    /// It takes only the tasks that this machine has a provider for. SIGTERM or Ctrl-C lets its
    /// runs end, and starts no more. A second one hands them back to the queue at once.
    Worker(worker::Args),
    #[command(subcommand)]
    Store(store::Command),
    #[command(subcommand)]
    Token(token::Command),
    #[command(subcommand)]
    Schedule(schedule::Command),
    /// Read the morning brief: what was done and spent, what is stuck, and what waits for you
    Brief(brief::Args),
    /// Read the workspace's history, newest first: outcomes, spend, decisions and breaches
    Chronicle(chronicle::Args),
    #[command(subcommand)]
    Receipt(receipt::Command),
    #[command(subcommand)]
    Artifact(artifact::Command),
    #[command(subcommand)]
    Agent(agent::Command),
    /// Say which specialist would take a task, and why
    ///
    /// Where the offline router is unsure, the orchestrator is asked in a small run with its own
    /// receipt.
    Route(route::Args),
    #[command(subcommand)]
    Autonomy(autonomy::Command),
    /// Show the trust that agents have earned: the evidence, and what a promotion needs
    Trust(trust::Args),
    /// Show the share of accepted results, and the cost of each, by capability and model
    Stats,
    #[command(subcommand)]
    Audit(audit::Command),
    #[command(subcommand)]
    Workspace(workspace::Command),
    #[command(subcommand)]
    Policy(policy::Command),
    /// Run a command on this workspace in an agent's sandbox
    ///
    /// The command's output and exit status are passed on. Unlike an agent, it works on your own
    /// files, so what the profile lets it change is changed at once.
    Sandbox(sandbox::Args),
    #[command(subcommand)]
    Activity(activity::Command),
    #[command(subcommand)]
    Tool(tool::Command),
    /// Check Activity, Agent, Executor, Plan and Policy files, and config.toml
    Validate(validate::Args),
    /// Free the disk space that this workspace no longer needs
    ///
    /// It never removes work that has not landed, a transcript, or anything on record.
    Gc(gc::Args),
    /// Sign in to a subscription, by the official CLI's own login
    ///
    /// reeve already uses a login that the CLI keeps in a file. This one is reeve's alone, and
    /// comes first.
    Login(login::Args),
    /// Print the JSON Schema of a kind of file, for editors
    Schema {
        #[arg(value_parser = ["activity", "agent", "agentoverride", "executor", "plan", "policy"])]
        #[arg(ignore_case = true)]
        kind: String,
    },
    /// Serve the operator's tools to an MCP client, on stdin and stdout
    Mcp {
        /// Also let the client approve and reject decisions
        #[arg(long)]
        allow_decisions: bool,
    },
    /// Try the sandbox, the project and each agent CLI, and say how to fix what fails
    Doctor {
        /// Also have each provider that is ready call a tool. That is billed, and the cost is shown
        #[arg(long)]
        live: bool,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the licences of the syntax grammars that are built in
    #[command(hide = true)]
    GrammarLicences,
}

/// The stack size of a main thread. An unoptimised build needs more than tokio's default, and only
/// the part that is used takes memory.
const THREAD_STACK_BYTES: usize = 8 << 20;

/// Runs the command line, and returns the exit status.
pub fn main() -> i32 {
    let Cli {
        command,
        json,
        workspace,
    } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return report_usage_error(&error),
    };
    let ui = Ui::new(json);
    if let Err(problem) = crate::diagnostics::init() {
        return ui.fail(&problem).0;
    }
    reeve_engine::context::identity::on_workspace_notice(move |notice| ui.warn(notice));
    match chosen_workspace(&command, &workspace) {
        // SAFETY: no thread starts before the runtime does.
        Ok(Some(id)) => unsafe {
            std::env::set_var(reeve_engine::admin::open::WORKSPACE_VARIABLE, id)
        },
        Ok(None) => {}
        Err(problem) => return ui.fail(&problem).0,
    }
    let runtime = Builder::new_multi_thread()
        .thread_stack_size(THREAD_STACK_BYTES)
        .enable_all()
        .build();
    let result = match runtime {
        Ok(runtime) => {
            let result = runtime.block_on(execute(command, ui));
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(Problem::new(Code::Io, format!("cannot start: {error}"))),
    };
    result.unwrap_or_else(|problem| ui.fail(&problem)).0
}

/// The workspace that `--workspace` tells the command to open, if any.
fn chosen_workspace<'a>(command: &Command, given: &'a [String]) -> Result<Option<&'a str>> {
    let usage = |message| Err(Problem::new(Code::Usage, message));
    match (command, given) {
        // For `token create`, the flag lists the workspaces that the new token may open.
        (Command::Token(token::Command::Create { .. }), _) | (_, []) => Ok(None),
        (Command::Sandbox(_) | Command::Store(_), _) => {
            usage("this command does not take `--workspace`")
        }
        (_, [id]) if !id.trim().is_empty() => Ok(Some(id)),
        _ => usage("`--workspace` takes the id of one workspace"),
    }
}

/// Opens the current workspace, for the operator to run operations on.
async fn open_call() -> Result<Call> {
    Ok(Call::new(open::current().await?))
}

async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    match command {
        Command::Init(args) => init::execute(args, ui).await,
        Command::Run(args) => run::execute(args, ui).await,
        Command::Plan(command) => plan::execute(command, ui).await,
        Command::Serve(args) => serve::execute(args, ui).await,
        Command::Worker(args) => worker::execute(args, ui).await,
        Command::Store(command) => store::execute(command, ui).await,
        Command::Token(command) => token::execute(command, ui).await,
        Command::Schedule(command) => schedule::execute(command, ui).await,
        Command::Brief(args) => brief::execute(args, ui).await,
        Command::Route(args) => route::execute(args, ui).await,
        Command::Autonomy(command) => autonomy::execute(command, ui).await,
        Command::Trust(args) => trust::execute(args, ui).await,
        Command::Stats => stats::execute(ui).await,
        Command::Task(command) => task::execute(command, ui).await,
        Command::Decision(command) => decision::execute(command, ui).await,
        Command::Session(command) => session::execute(command, ui).await,
        Command::Forge(command) => forge::execute(command, ui).await,
        Command::Budget(command) => budget::execute(command, ui).await,
        Command::Provider(command) => provider::execute(command, ui).await,
        Command::Price(command) => price::execute(command, ui).await,
        Command::Chronicle(args) => chronicle::execute(args, ui).await,
        Command::Receipt(command) => receipt::execute(command, ui).await,
        Command::Artifact(command) => artifact::execute(command, ui).await,
        Command::Agent(command) => agent::execute(command, ui).await,
        Command::Audit(command) => audit::execute(command, ui).await,
        Command::Workspace(command) => workspace::execute(command, ui).await,
        Command::Policy(command) => policy::execute(command, ui).await,
        Command::Sandbox(args) => sandbox::execute(args, ui).await,
        Command::Activity(command) => activity::execute(command, ui).await,
        Command::Tool(command) => tool::execute(command, ui).await,
        Command::Validate(args) => validate::execute(args, ui).await,
        Command::GrammarLicences => {
            let licences = two_face::acknowledgement::listing().to_md();
            ui.show(&serde_json::json!({ "text": licences }), |_| {
                licences.clone()
            })
        }
        Command::Schema { kind } => {
            let schema = reeve_engine::context::schema::file_schema(&kind.to_lowercase());
            ui.show(&schema.unwrap_or_default(), |schema| format!("{schema:#}"))
        }
        Command::Mcp { allow_decisions } => tool::serve_mcp(allow_decisions).await,
        Command::Gc(args) => gc::execute(args, ui).await,
        Command::Login(args) => login::execute(args, ui).await,
        Command::Doctor { live } => doctor::execute(live, ui).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reeve", &mut script);
            let script = String::from_utf8_lossy(&script);
            ui.show(&serde_json::json!({ "script": script }), |_| {
                script.to_string()
            })
        }
    }
}

fn report_usage_error(error: &clap::Error) -> i32 {
    let wants_json = std::env::args_os()
        .take_while(|arg| arg != "--")
        .any(|arg| arg == "--json");
    if !wants_json || !error.use_stderr() {
        error.exit();
    }
    let text = error.render().to_string();
    let message = text
        .trim_start_matches("error: ")
        .split("\n\nFor more information")
        .next()
        .unwrap_or_default();
    Ui::new(true)
        .fail(&Problem::new(Code::Usage, message.trim()))
        .0
}

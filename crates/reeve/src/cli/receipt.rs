use reeve_engine::Engine;

use super::args::Paging;
use super::{Exit, Result, Ui, view};

/// See what each run did and cost
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List receipts, newest first
    List {
        /// Only this task's
        #[arg(long, value_name = "ID")]
        task: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a run's receipt, or a task's latest
    Show { id: String },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let engine = Engine::open().await?;
    match command {
        Command::List { task, paging } => {
            let task = engine.task_filter(task.as_deref()).await?;
            ui.show(&engine.receipts(task.as_ref(), paging.request()).await?, view::receipt::list)
        }
        Command::Show { id } => ui.show(&engine.receipt(&id).await?, view::receipt::details),
    }
}

use std::path::PathBuf;

use reeve_core::artifact::ArtifactKind;
use reeve_core::page::Page;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::TaskStatus;
use reeve_engine::Engine;
use serde_json::json;

use super::args::{OneOf, Paging, RunArgs, TaskArgs};
use super::review::Sitting;
use super::{Exit, Result, Ui, artifact, view};

/// Add, start and inspect tasks
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Queue a task without running it
    Add(TaskArgs),
    /// List tasks, newest first
    List {
        /// Only those with this status
        #[arg(long, value_parser = OneOf(TaskStatus::ALL, TaskStatus::as_str))]
        status: Option<TaskStatus>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a task, and what to do with it next
    Show { id: String },
    /// Run a task, going on from its earlier work
    #[command(visible_alias = "resume")]
    Start {
        id: String,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Give up a task; its results stay on record
    Cancel { id: String },
    /// Print a task's latest patch
    Diff { id: String },
    /// Print what the agent did in a task's latest run, or in the run with this id
    Logs {
        id: String,
        /// Include the prompt, and all of each tool's output
        #[arg(long)]
        full: bool,
    },
    /// Check a task's result out in a new folder, to try it
    Checkout {
        id: String,
        /// Where to put it [default: a new temporary folder]
        folder: Option<PathBuf>,
    },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let engine = Engine::open().await?;
    match command {
        Command::Add(args) => ui.show(&engine.add_task(args.read()?).await?, view::task::added),
        Command::List { status, paging } => ui.show(&engine.tasks(status, paging.request()).await?, view::task::list),
        Command::Show { id } => {
            let task = engine.task(&id).await?;
            let runs = engine.receipts(Some(&task.id), reeve_core::page::PageRequest::first(10)).await?;
            ui.show(&task, |task| view::task::details(task, &runs))
        }
        Command::Start { id, run } => {
            let (task, sitting) = (engine.task(&id).await?, Sitting::new(&engine, ui)?);
            let receipt = sitting.watching(async |watcher| engine.start(task, run.into(), watcher).await).await?;
            sitting.present(receipt).await
        }
        Command::Cancel { id } => {
            let task = engine.cancel(&engine.task(&id).await?.id).await?;
            ui.show(&task, |task| format!("Task {} is cancelled.", task.id))
        }
        Command::Diff { id } => {
            let task = engine.task(&id).await?;
            let (made, content) = engine.artifact(task.id.as_str()).await?;
            if made.kind != ArtifactKind::Diff {
                return Err(Problem::new(Code::WrongState, format!("task {} made a document, not a diff", task.id))
                    .hint(format!("read it with `reeve artifact show {}`", task.id)));
            }
            artifact::show(&made, &content, ui)
        }
        Command::Logs { id, full } => {
            let items = engine.transcript(&engine.receipt(&id).await?.run_id)?.collect();
            ui.show(&Page { items, next: None }, |page| view::transcript::render(&page.items, full))
        }
        Command::Checkout { id, folder } => {
            let task = engine.task(&id).await?;
            let path = engine.check_out(&task, folder).await?.display().to_string();
            ui.show(&json!({ "task_id": task.id, "path": path }), |_| path.clone())
        }
    }
}

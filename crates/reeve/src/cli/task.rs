use std::path::PathBuf;

use clap::ArgGroup;
use reeve_core::artifact::ArtifactKind;
use reeve_core::page::PageRequest;
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Action, Kind, TaskStatus};
use reeve_engine::admin::checkout;
use reeve_engine::report::thread;
use reeve_engine::run::amend;
use reeve_engine::work::tasks::NewTask;
use reeve_engine::work::{lookup, tree};
use reeve_ops::Operation;
use reeve_ops::runs::{ReadTranscript, ShowArtifact};
use reeve_ops::tasks::{AddTask, ListTasks, MoveTask, RevertTask, ShowTask, TellAgent};
use serde_json::json;

use super::args::{Jobs, OneOf, Paging, TaskArgs, prose, text_or_stdin};
use super::control::{self, MoveArgs, SetArgs, StartArgs};
use super::open_call;
use super::review::{InteractiveReview, cancel_on_signal};
use super::{Exit, Result, Ui, artifact, follow, transfer, view};

/// Add, start, steer and inspect tasks
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Queue a task without running it
    Add {
        #[command(flatten)]
        task: TaskArgs,
        /// Its level in the work tree; only a task runs
        #[arg(long, default_value_t, value_parser = OneOf(Kind::ALL, Kind::as_str))]
        kind: Kind,
        /// The initiative, workstream or milestone that it is part of
        #[arg(long, value_name = "ID")]
        parent: Option<String>,
        /// Work that must be done first; may be repeated
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        after: Vec<String>,
        /// Have a worker or `reeve serve` run it as soon as it is ready
        #[arg(long)]
        start: bool,
    },
    /// List tasks, newest first
    List {
        /// Only those with this status
        #[arg(long, value_parser = OneOf(TaskStatus::ALL, TaskStatus::as_str))]
        status: Option<TaskStatus>,
        /// Only those that have all these words in their request, a result or a verdict
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        search: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a task, and what to do with it next
    Show { id: String },
    /// Run a task, going on from its earlier work; or run the tasks below a node, in their order
    Start(StartArgs),
    /// The same, and below a node also the tasks that are blocked or have failed
    Resume(StartArgs),
    /// Run a task again, without its earlier work
    Restart(StartArgs),
    /// Change the cap, provider, model or check of a task's next run, or of all the tasks below a node
    Set(SetArgs),
    /// Send a message to a task's agent: at once if it is at work, or else with its next run
    Tell {
        id: String,
        /// What to tell it; `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        note: String,
    },
    /// Stop a task, or keep it from starting; its work is kept
    Pause(MoveArgs),
    /// Call a task done yourself, so that what comes after it can go on; nothing lands
    Resolve(MoveArgs),
    /// Give up a task; its results stay on record
    Cancel(MoveArgs),
    /// Give a task to another specialist, with the work so far; the router learns from it
    #[command(group(ArgGroup::new("whom").required(true).multiple(true)))]
    Handoff {
        #[command(flatten)]
        target: MoveArgs,
        /// The specialist that takes it
        #[arg(long, visible_alias = "to", group = "whom")]
        agent: Option<String>,
        /// The capability to use [default: chosen from the text]
        #[arg(long, group = "whom")]
        capability: Option<String>,
    },
    /// The background half of `start --detach`
    #[command(hide = true)]
    Work {
        id: String,
        #[command(flatten)]
        jobs: Jobs,
    },
    /// Queue the tasks in a file of CSV or JSON lines, all or none
    ///
    /// It reads `title`, and `description`, `agent`, `capability`, `priority`, `id` and `url` where
    /// they are given. A row that has been imported before is skipped.
    Import {
        /// `-` reads stdin
        file: PathBuf,
    },
    /// Print the tasks as CSV
    Export {
        #[arg(long, value_parser = OneOf(TaskStatus::ALL, TaskStatus::as_str))]
        status: Option<TaskStatus>,
    },
    /// Print a task's latest patch
    Diff { id: String },
    /// Print what the agent did in a task's latest run, or in the run with this id
    Logs {
        id: String,
        /// Include the prompt, and all of each tool's output
        #[arg(long)]
        full: bool,
        /// Keep printing until the agent has finished
        #[arg(long, short)]
        follow: bool,
    },
    /// Check a task's result out in a new folder, to try it
    Checkout {
        id: String,
        /// Where to put it [default: a new temporary folder]
        folder: Option<PathBuf>,
    },
    /// Take your own edits from a `task checkout` into the result, which is checked and gets a new card
    Amend {
        id: String,
        /// The folder that `task checkout` made
        folder: PathBuf,
    },
    /// Undo a task's landing with a new commit; that counts against its agent's trust
    Revert {
        id: String,
        /// Why, for the commit's message
        #[arg(long, visible_alias = "reason", allow_hyphen_values = true)]
        note: Option<String>,
    },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    let cx = &call.cx;
    match command {
        Command::Add {
            task,
            kind,
            parent,
            after,
            start,
        } => {
            let issue = task.issue.clone();
            let mut new = NewTask {
                kind,
                parent,
                after,
                ..task.read()?
            };
            if ui.is_attended() && issue.is_none() {
                new = InteractiveReview::new(cx, ui)?.choose_agent(new).await?;
            }
            ui.show(
                &AddTask::new(new, issue, start).run(&call).await?,
                view::task::added,
            )
        }
        Command::List {
            status,
            search,
            paging,
        } => {
            let call = call.paged(paging.request());
            let is_filtered = status.is_some() || search.is_some();
            ui.show(&ListTasks { status, q: search }.run(&call).await?, |page| {
                view::task::list(page, is_filtered)
            })
        }
        Command::Set(args) => ui.show(&args.request().run(&call).await?, view::task::options_set),
        Command::Show { id } => {
            let details = ShowTask { id }.run(&call).await?;
            let runs = lookup::receipts(cx, Some(&details.task.id), PageRequest::first(10)).await?;
            // The JSON does not list a node's children.
            let below = if ui.json {
                Vec::new()
            } else {
                tree::below(cx, &details.task).await?
            };
            let thread = if ui.json {
                Vec::new()
            } else {
                thread::of(cx, &details.task).await?
            };
            ui.show(&details, |details| {
                view::task::details(details, &below, &runs, &thread)
            })
        }
        Command::Start(start) => control::start(&call, Action::Start, start, ui).await,
        Command::Resume(start) => control::start(&call, Action::Resume, start, ui).await,
        Command::Restart(start) => control::start(&call, Action::Restart, start, ui).await,
        Command::Pause(target) => control::apply(&call, target.request(Action::Pause), ui).await,
        Command::Resolve(target) => {
            control::apply(&call, target.request(Action::Resolve), ui).await
        }
        Command::Cancel(target) => control::apply(&call, target.request(Action::Cancel), ui).await,
        Command::Handoff {
            target,
            agent,
            capability,
        } => {
            let request = MoveTask {
                agent,
                capability,
                ..target.request(Action::Handoff)
            };
            control::apply(&call, request, ui).await
        }
        Command::Work {
            id,
            jobs: Jobs { jobs },
        } => {
            let node = lookup::task(cx, &id).await?.id;
            control::work(cx, node, jobs.get(), true, ui).await
        }
        Command::Import { file } => transfer::import(cx, &file, ui).await,
        Command::Export { status } => transfer::export(cx, status, ui).await,
        Command::Diff { id } => {
            let task = lookup::task(cx, &id).await?;
            let id = task.id.to_string();
            let latest = ShowArtifact { id }.run(&call).await?;
            if latest.artifact.kind != ArtifactKind::Diff {
                return Err(Problem::new(
                    Code::WrongState,
                    format!("task {} made a document, not a diff", task.id),
                )
                .hint(format!("read it with `reeve artifact show {}`", task.id)));
            }
            artifact::show(&latest, ui)
        }
        Command::Tell { id, note } => {
            let note = text_or_stdin(note)?;
            ui.show(&TellAgent { id, note }.run(&call).await?, view::task::told)
        }
        Command::Amend { id, folder } => {
            let review = InteractiveReview::new(cx, ui)?;
            let receipt = review
                .watching(async |watcher| amend::amend(cx, &id, &folder, watcher).await)
                .await?;
            review.present(receipt).await
        }
        Command::Revert { id, note } => {
            let call = call.watched(&ui.watcher(cancel_on_signal()?));
            ui.show(
                &RevertTask { id, note }.run(&call).await?,
                view::task::reverted,
            )
        }
        Command::Logs {
            id,
            full,
            follow: true,
        } => follow::logs(cx, &id, full, ui).await,
        Command::Logs { id, full, .. } => ui
            .show(&ReadTranscript { id }.run(&call).await?, |page| {
                view::transcript::render(&page.items, full)
            }),
        Command::Checkout { id, folder } => {
            let task = lookup::task(cx, &id).await?;
            let path = checkout::check_out(cx, &task, folder)
                .await?
                .display()
                .to_string();
            ui.show(&json!({ "task_id": task.id, "path": path }), |_| {
                path.clone()
            })
        }
    }
}

use std::collections::HashMap;

use reeve_core::id::TaskId;
use reeve_core::page::Page;
use reeve_core::schedule::Schedule;
use reeve_core::task::TaskStatus;
use reeve_engine::schedule::cron;
use reeve_engine::work::tasks::NewTask;
use reeve_ops::Operation;
use reeve_ops::schedules::{AddSchedule, ListSchedules, RemoveSchedule};

use super::args::{AssignmentArgs, Paging, prose};
use super::open_call;
use super::view::{self, clean};
use super::{Exit, Result, Ui};

/// Have `reeve serve` or a worker make and run a task by the calendar
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Add a schedule; it makes no task while its last one is still open
    Add {
        name: String,
        /// When, as in "0 9 * * mon" or @daily
        #[arg(long)]
        cron: String,
        /// Whose clock that is [default: the budget's]
        #[arg(long, value_name = "ZONE")]
        time_zone: Option<String>,
        /// What you want done, in quotes; `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        text: String,
        #[command(flatten)]
        assignment: Box<AssignmentArgs>,
    },
    /// List the schedules
    List(Paging),
    /// Remove a schedule; the tasks that it made stay
    Remove { name: String },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    match command {
        Command::Add {
            name,
            cron,
            time_zone,
            text,
            assignment,
        } => {
            let NewTask {
                text,
                agent,
                capability,
                priority,
                base,
                options,
                ..
            } = assignment.with_text(text)?;
            let request = AddSchedule {
                name,
                cron,
                time_zone,
                text,
                agent,
                capability,
                priority,
                base,
                options,
            };
            ui.show(&request.run(&call).await?, |added| {
                let task = &added.template;
                let first = view::time(added.next_at);
                format!(
                    "{} goes to {} {}, first at {first}. \
                     It fires while `reeve serve` or a worker runs.",
                    added.name, task.agent, task.capability
                )
            })
        }
        Command::List(paging) => {
            let page = ListSchedules {}.run(&call.paged(paging.request())).await?;
            let last_tasks = cron::last_statuses(&call.cx, &page.items).await?;
            ui.show(&page, |page| list(page, &last_tasks))
        }
        Command::Remove { name } => {
            let removed = RemoveSchedule { id: name }.run(&call).await?;
            ui.show(&removed, |removed| {
                format!("The schedule {} is removed.", removed.name)
            })
        }
    }
}

fn list(page: &Page<Schedule>, statuses: &HashMap<TaskId, TaskStatus>) -> String {
    let headings = ["NAME", "CRON", "NEXT", "LAST TASK", "TITLE"];
    view::page(page, "No schedules.", headings, |one| {
        let last = one
            .last_task_id
            .as_ref()
            .and_then(|id| Some(format!("{id} ({})", statuses.get(id)?)));
        [
            one.name.clone(),
            clean(&format!("{} ({})", one.cron, one.time_zone)),
            crate::present::words::slot(one),
            last.unwrap_or_default(),
            clean(&one.template.title),
        ]
    })
}

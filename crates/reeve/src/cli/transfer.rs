//! `reeve task import` and `reeve task export`.

use std::path::Path;

use reeve_core::page::{Page, PageRequest};
use reeve_core::problem::{Code, Problem};
use reeve_core::sheet;
use reeve_core::task::TaskStatus;
use reeve_core::text::{count, some_of};
use reeve_engine::Context;
use reeve_engine::work::import::{self, Duplicate};
use reeve_engine::work::lookup;

use super::{Exit, Result, Ui, view};

const MAX_NAMED: usize = 50;

pub async fn import(cx: &Context, file: &Path, ui: Ui) -> Result<Exit> {
    ui.show(&import::from_file(cx, file).await?, |done| {
        let mut text = format!("Queued {}.", count(done.imported, "task"));
        if done.closed > 0 {
            text += &format!(" Skipped {}.", count(done.closed, "closed row"));
        }
        if !done.duplicates.is_empty() {
            text += &format!(
                " Skipped {} already imported.",
                count(done.duplicates.len(), "row")
            );
        }
        if !done.ignored.is_empty() {
            text += &format!(
                " These columns were not read: {}.",
                view::clean(&some_of(&done.ignored))
            );
        }
        for Duplicate {
            place,
            title,
            task_id,
        } in done.duplicates.iter().take(MAX_NAMED)
        {
            text += &format!("\n  {place} is task {task_id}: {}", view::clean(title));
        }
        if done.duplicates.len() > MAX_NAMED {
            text += &format!(
                "\n  and {} more, which `--json` lists",
                done.duplicates.len() - MAX_NAMED
            );
        }
        let commands = [
            ("task list".to_owned(), "see them"),
            ("session start --max-cost-usd USD".to_owned(), "run them"),
        ];
        format!(
            "{text}\n{}",
            view::next(if done.imported > 0 { &commands } else { &[] })
        )
    })
}

/// Prints the tasks oldest first, so that an import keeps their order.
pub async fn export(cx: &Context, status: Option<TaskStatus>, ui: Ui) -> Result<Exit> {
    let mut tasks = lookup::tasks(cx, status, PageRequest::first(u32::MAX))
        .await?
        .items;
    tasks.reverse();
    if ui.json {
        let page = Page {
            items: tasks,
            next: None,
        };
        return ui.show(&page, |_| String::new());
    }
    let write = || -> std::io::Result<Vec<u8>> {
        let mut file = csv::Writer::from_writer(Vec::new());
        file.write_record(sheet::COLUMNS)?;
        for task in &tasks {
            file.write_record(sheet::cells(task))?;
        }
        file.into_inner().map_err(|error| error.into_error())
    };
    let file =
        write().map_err(|error| Problem::new(Code::Io, format!("cannot write CSV: {error}")))?;
    // Without a byte order mark, Excel does not read the file as UTF-8.
    let byte_order_mark = if file.is_ascii() { "" } else { "\u{feff}" };
    ui.write(byte_order_mark.as_bytes())?;
    ui.write(&file)
}

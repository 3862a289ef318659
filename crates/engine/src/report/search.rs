//! Finds tasks by their words, and events by the lines that show them.

use std::collections::HashSet;

use reeve_core::audit::Event;
use reeve_core::id::{RunId, TaskId};
use reeve_core::page::{Page, PageRequest};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::{Task, TaskStatus};
use reeve_store::{Search, Tx};

use super::audit;
use super::titles::{self, Named};
use crate::work::tree;
use crate::{Context, Result};

const MAX_QUERY_BYTES: usize = 1000;
/// A shorter query is not tried as the start of an id.
const SHORTEST_ID: usize = 4;
/// How many entries or events are read at a time.
const BATCH: u32 = 500;

fn check_length(query: &str) -> Result<()> {
    if query.len() > MAX_QUERY_BYTES {
        return Err(Problem::new(
            Code::InvalidInput,
            format!("a search may have at most {MAX_QUERY_BYTES} bytes"),
        ));
    }
    Ok(())
}

/// The tasks whose id starts with `query`, and then those that have all its words in their request,
/// in a result or in a verdict. The latest match comes first.
pub async fn tasks(
    cx: &Context,
    query: &str,
    status: Option<TaskStatus>,
    page: PageRequest,
) -> Result<Page<Task>> {
    check_length(query)?;
    let mut tx = cx.read().await?;
    let query = query.trim().to_lowercase();
    let mut ids: Vec<TaskId> = Vec::new();
    if query.len() >= SHORTEST_ID && query.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        let named = tx.starting_with::<Task>(&query).await?.into_iter();
        ids.extend(
            named
                .filter(|task| status.is_none_or(|status| task.status == status))
                .map(|task| task.id),
        );
    }

    // A task has several entries, so a page is counted in tasks from the top.
    let wanted = (page.cursor.unwrap_or(0).max(0) as usize).saturating_add(page.limit as usize);
    let mut seen: HashSet<TaskId> = ids.iter().cloned().collect();
    let mut before = i64::MAX;
    while ids.len() <= wanted {
        let entries = tx.entries_with(&query, status, before, BATCH).await?;
        let is_last = entries.len() < BATCH as usize;
        for (position, task) in entries {
            before = position;
            if seen.insert(task.clone()) {
                ids.push(task);
            }
        }
        if is_last {
            break;
        }
    }
    let Page { items: ids, next } = Page::slice(ids, page);
    let mut items = tree::load(&mut tx, &ids).await?;
    items.sort_by_cached_key(|task| ids.iter().position(|id| *id == task.id));
    Ok(Page { items, next })
}

/// Events, newest first, that have every word of `words` in them or in their task's title.
pub async fn audit_log(
    cx: &Context,
    search: Search<'_>,
    words: &str,
    page: PageRequest,
) -> Result<Page<Event>> {
    let show = |event: Event, task: Option<&Named>| {
        let title = task.map_or("", |task| &task.title);
        let run = event.run_id.as_ref().map_or("", RunId::as_str);
        let line = format!(
            "{} {} {run} {} {title}",
            event.kind, event.actor, event.data
        );
        (event, line)
    };
    events(&mut cx.read().await?, search, words, page, show).await
}

/// The events of `search`, newest first, whose line has every word of `words` in any letter case.
/// `show` turns an event and its task into an item and that item's line.
pub(super) async fn events<T>(
    tx: &mut Tx,
    search: Search<'_>,
    words: &str,
    page: PageRequest,
    show: impl Fn(Event, Option<&Named>) -> (T, String),
) -> Result<Page<T>> {
    check_length(words)?;
    let words = words.to_lowercase();
    let words: Vec<&str> = words.split_whitespace().collect();
    let mut batch = PageRequest {
        limit: page.limit.saturating_add(1),
        ..page
    };
    let mut selection = search;
    if !words.is_empty() {
        batch.limit = BATCH;
        // A long search is quicker through all events in order than through each type by itself.
        selection.kinds = &[];
    }
    let is_wanted =
        |kind: &str| search.kinds.is_empty() || search.kinds.iter().any(|one| one.as_str() == kind);

    let mut rows = Vec::new();
    loop {
        let stored = tx.latest_events(selection, batch).await?;
        let wanted = stored.items.iter().filter(|event| is_wanted(&event.kind));
        let events = wanted.map(audit::parse).collect::<Result<Vec<Event>>>()?;
        let tasks =
            titles::within(tx, events.iter().filter_map(titles::subject_of).collect()).await?;
        for event in events {
            let seq = event.seq;
            let task = titles::subject_of(&event).and_then(|id| tasks.get(id));
            let (item, line) = show(event, task);
            let line = line.to_lowercase();
            if words.iter().all(|word| line.contains(word)) {
                rows.push((seq, item));
            }
        }
        if rows.len() > page.limit as usize || stored.next.is_none() {
            return Ok(Page::from_rows(rows, page));
        }
        batch.cursor = stored.items.last().map(|event| event.seq);
    }
}

//! Reads the audit log and verifies its integrity.

use std::collections::BTreeMap;

use reeve_core::audit::event::{EventKind, TaskPruned};
use reeve_core::audit::{Event, Head, Stored};
use reeve_core::id::RunId;
use reeve_core::page::{Page, PageRequest};
use reeve_core::problem::{Code, Problem};
use schemars::JsonSchema;
use serde::Serialize;

use crate::site::transcripts;
use crate::{Context, Result};

/// How many events are held in memory at once.
const BATCH: u32 = 1000;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Verified {
    pub ok: bool,
    pub events: i64,
    /// The last event's hash. If it is saved elsewhere, it can later prove that no earlier event
    /// was rewritten.
    pub head: String,
    pub transcripts: usize,
}

/// Events, oldest first.
pub async fn events(cx: &Context, run: Option<&RunId>, page: PageRequest) -> Result<Page<Event>> {
    let stored = cx.read().await?.events(run, page).await?;
    Ok(Page {
        items: stored.items.iter().map(parse).collect::<Result<_>>()?,
        next: stored.next,
    })
}

/// Where the chain ends. It moves with every change.
pub async fn head(cx: &Context) -> Result<Head> {
    Ok(cx.read().await?.head().await?)
}

/// Passes each event to `visit` in its stored form. Returns the stored head, where the chain should
/// end.
pub async fn each_event(
    cx: &Context,
    mut visit: impl FnMut(&Stored) -> Result<()>,
) -> Result<Head> {
    let mut tx = cx.read().await?;
    let mut cursor = None;
    loop {
        let page = tx
            .events(
                None,
                PageRequest {
                    limit: BATCH,
                    cursor,
                },
            )
            .await?;
        for event in &page.items {
            visit(event)?;
        }
        cursor = page.items.last().map(|event| event.seq);
        if page.next.is_none() {
            return Ok(tx.head().await?);
        }
    }
}

/// Checks every link and transcript, and that `known`, a head noted earlier, is on the chain.
pub async fn verify(cx: &Context, known: Option<&str>) -> Result<Verified> {
    let known = known.map(|hash| hash.trim().to_lowercase());
    if known.as_ref().is_some_and(|hash| {
        hash.len() != 64 || !hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    }) {
        return Err(Problem::new(
            Code::InvalidInput,
            "a head is 64 hex digits, as `reeve audit verify` prints it",
        ));
    }
    let mut head = Head::genesis();
    let mut transcripts = BTreeMap::new();
    let mut passed_known = known.as_ref().is_none_or(|known| *known == head.hash);
    let visit = |stored: &Stored| {
        let event = head
            .advance(&cx.workspace.id, stored)
            .map_err(|flaw| broken(&flaw.to_string()))?;
        passed_known |= known.as_ref() == Some(&head.hash);
        if let (Some(run), Some(digest)) = (&event.run_id, event.data["transcript_sha256"].as_str())
        {
            transcripts.insert(run.clone(), digest.to_owned());
        }
        if event.known_kind() == Some(EventKind::TaskPruned) {
            for run in event
                .read::<TaskPruned>()
                .iter()
                .flat_map(|pruned| &pruned.runs)
            {
                transcripts.remove(run);
            }
        }
        Ok(())
    };
    let end = each_event(cx, visit).await?;
    for (run, digest) in &transcripts {
        if transcripts::digest(cx, run).await?.as_ref() != Some(digest) {
            return Err(broken(&format!(
                "the transcript of run {run} was altered or removed"
            )));
        }
    }
    if end != head {
        return Err(broken(&format!(
            "it has {} events, and its head does not match: that is at {}",
            head.seq, end.seq
        )));
    }
    if !passed_known {
        return Err(broken(
            "no event has the hash that you gave, so the log was cut or rewritten since",
        ));
    }
    Ok(Verified {
        ok: true,
        events: head.seq,
        head: head.hash,
        transcripts: transcripts.len(),
    })
}

pub(crate) fn parse(stored: &Stored) -> Result<Event> {
    serde_json::from_str(&stored.body)
        .map_err(|_| broken(&format!("event {} cannot be read", stored.seq)))
}

fn broken(how: &str) -> Problem {
    Problem::new(Code::ChainBroken, format!("the audit log is broken: {how}"))
}

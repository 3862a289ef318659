//! Reads transcripts, from files in reeve's home or from a shared store.

use std::io::{BufRead, BufReader, Read};

use reeve_core::id::RunId;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::transcript::Entry;
use sha2::{Digest, Sha256};

use super::of;
use crate::{Context, Result};

fn ensure_kept(run: &Receipt) -> Result<()> {
    if run.pruned {
        let message = format!(
            "`reeve gc --older-than` has removed the transcript of run {}",
            run.run_id
        );
        return Err(Problem::new(Code::NotFound, message));
    }
    Ok(())
}

/// The run's transcript so far, limited to the entries in its last `last_bytes` bytes.
pub async fn read(
    cx: &Context,
    run: &RunId,
    last_bytes: u64,
) -> Result<impl Iterator<Item = Entry> + use<>> {
    ensure_kept(&cx.read().await?.get(run.as_str()).await?)?;
    let start = bytes(cx, run).await?.saturating_sub(last_bytes);
    // Lines that do not parse are skipped: `start` may fall in the middle of one, and a live or
    // killed run may end in a partial one.
    let lines = BufReader::new(of(cx).read_transcript(cx, run, start).await?).split(b'\n');
    Ok(lines
        .map_while(std::result::Result::ok)
        .filter_map(|line| serde_json::from_slice(&line).ok()))
}

/// The whole entries from the byte `offset` on, which is moved past them.
pub async fn read_on(cx: &Context, receipt: &Receipt, offset: &mut u64) -> Result<Vec<Entry>> {
    ensure_kept(receipt)?;
    let run = &receipt.run_id;
    let mut text = Vec::new();
    let read = of(cx)
        .read_transcript(cx, run, *offset)
        .await?
        .read_to_end(&mut text);
    read.map_err(|error| {
        Problem::new(
            Code::Io,
            format!("cannot read the transcript of run {run}: {error}"),
        )
    })?;
    let whole = text
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    let counted = whole.inspect(|line| *offset += line.len() as u64);
    Ok(counted
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect())
}

/// The transcript's SHA-256, or `None` if its file cannot be read.
pub(crate) async fn digest(cx: &Context, run: &RunId) -> Result<Option<String>> {
    let mut transcript = match of(cx).read_transcript(cx, run, 0).await {
        Err(problem) if problem.code == Code::Io => return Ok(None),
        opened => opened?,
    };
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 14];
    loop {
        match transcript.read(&mut buffer) {
            Ok(0) => return Ok(Some(hex::encode(hasher.finalize()))),
            Ok(read) => hasher.update(&buffer[..read]),
            Err(_) => return Ok(None),
        }
    }
}

pub async fn bytes(cx: &Context, run: &RunId) -> Result<u64> {
    of(cx).transcript_bytes(cx, run).await
}

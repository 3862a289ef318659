//! Reads transcripts. They are files in reeve's home, or in the store where that is shared.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use reeve_core::id::RunId;
use reeve_core::problem::{Code, Problem};
use reeve_core::transcript::Entry;
use sha2::{Digest, Sha256};

use crate::{Engine, Result};

impl Engine {
    /// What a run did, as far as it has got; of a long transcript, what is in its `last_bytes`.
    pub async fn transcript(&self, run: &RunId, last_bytes: u64) -> Result<impl Iterator<Item = Entry> + use<>> {
        if self.receipt(run.as_str()).await?.pruned {
            return Err(Problem::new(
                Code::NotFound,
                format!("`reeve gc --older-than` has removed the transcript of run {run}"),
            ));
        }
        let start = self.transcript_bytes(run).await?.saturating_sub(last_bytes);
        // It may begin in half a line, and a live or killed run may end in one.
        let lines = BufReader::new(self.transcript_from(run, start).await?).split(b'\n');
        Ok(lines.map_while(std::result::Result::ok).filter_map(|line| serde_json::from_slice(&line).ok()))
    }

    pub async fn transcript_bytes(&self, run: &RunId) -> Result<u64> {
        if self.is_shared() {
            return Ok(self.read().await?.transcript_bytes(run).await?);
        }
        Ok(self.transcript_file(run).metadata().map_or(0, |file| file.len()))
    }

    /// Its SHA-256, unless its file cannot be read.
    pub(crate) async fn transcript_digest(&self, run: &RunId) -> Result<Option<String>> {
        let mut transcript = match self.transcript_from(run, 0).await {
            Err(_) if !self.is_shared() => return Ok(None),
            opened => opened?,
        };
        let (mut hasher, mut piece) = (Sha256::new(), vec![0; 1 << 14]);
        loop {
            match transcript.read(&mut piece) {
                Ok(0) => return Ok(Some(hex::encode(hasher.finalize()))),
                Ok(read) => hasher.update(&piece[..read]),
                Err(_) => return Ok(None),
            }
        }
    }

    async fn transcript_from(&self, run: &RunId, start: u64) -> Result<Box<dyn Read + Send>> {
        if !self.is_shared() {
            let path = self.transcript_file(run);
            let opened = File::open(&path).and_then(|mut file| file.seek(SeekFrom::Start(start)).map(|_| file));
            return Ok(Box::new(opened.map_err(|error| Problem::io("read", &path, error))?));
        }
        let (mut tx, mut bytes) = (self.read().await?, Vec::new());
        loop {
            match tx.transcript_after(run, start + bytes.len() as u64).await? {
                more if more.is_empty() => return Ok(Box::new(std::io::Cursor::new(bytes))),
                more => bytes.extend(more),
            }
        }
    }
}

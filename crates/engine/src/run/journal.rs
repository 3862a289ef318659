//! Writes a run's transcript, and puts its tool calls and denials on the audit chain.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use reeve_core::id::RunId;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::{Denial, DenialKind, Receipt};
use reeve_core::text::headline;
use reeve_core::transcript::{Entry, Step};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::autonomy::punish;
use crate::home::make_folder;
use crate::{Engine, Progress, Result, Watcher};

/// How many different denials a receipt lists. The audit log has them all.
const LISTED_DENIALS: usize = 100;

/// A run that is refused this often is going nowhere, and would flood the audit log.
const MAX_DENIALS: usize = 1000;
const MAX_TRANSCRIPT_BYTES: usize = 64 << 20;
/// How many steps wait to be recorded at most. Each may be large.
pub const BATCH: usize = 64;

pub struct Journal {
    written: usize,
    denied: usize,
    path: PathBuf,
    /// `None` where the store holds transcripts.
    file: Option<File>,
    denials: Vec<Denial>,
}

impl Journal {
    pub fn open(engine: &Engine, run: &RunId) -> Result<Self> {
        make_folder(&engine.run_folder(run))?;
        let path = engine.transcript_file(run);
        let file = (!engine.is_shared())
            .then(|| File::create(&path))
            .transpose()
            .map_err(|error| Problem::io("write", &path, error))?;
        Ok(Self { written: 0, denied: 0, path, file, denials: Vec::new() })
    }

    /// Records steps until there are no more, and returns the denials among them. It stops a run that
    /// cannot be recorded, or that was asked to stop.
    pub async fn keep(
        mut self,
        engine: &Engine,
        run: Receipt,
        mut steps: mpsc::Receiver<Step>,
        cancel: CancellationToken,
        watcher: &Watcher,
    ) -> Result<Vec<Denial>> {
        let (mut batch, secrets) = (Vec::new(), engine.secrets());
        // Beside the recording, which may have to wait for the database.
        let listen = async {
            engine.told_to_stop(&run.run_id).await;
            cancel.cancel();
            std::future::pending().await
        };
        let record = async {
            while steps.recv_many(&mut batch, BATCH).await > 0 {
                batch.iter_mut().for_each(|step| secrets.redact_step(step));
                self.record(engine, &run, &batch).await.inspect_err(|_| cancel.cancel())?;
                batch.drain(..).for_each(|step| watcher.tell(Progress::Step(step)));
            }
            Ok::<_, Problem>(())
        };
        tokio::select! {
            biased;
            () = listen => {}
            recorded = record => recorded?,
        }
        self.file.iter().try_for_each(File::sync_all).map_err(|error| Problem::io("write", &self.path, error))?;
        Ok(self.denials)
    }

    async fn record(&mut self, engine: &Engine, run: &Receipt, steps: &[Step]) -> Result<()> {
        let (mut events, mut violation) = (Vec::new(), None);
        let lines: String = steps.iter().filter_map(|step| self.line(step)).collect();
        match &mut self.file {
            Some(file) => file.write_all(lines.as_bytes()).map_err(|error| Problem::io("write", &self.path, error))?,
            None if lines.is_empty() => {}
            None => engine.store.append_transcript(&engine.workspace.id, &run.run_id, lines.as_bytes()).await?,
        }
        for step in steps {
            match step {
                Step::ToolCall { tool, native, detail } => {
                    events.push((
                        "tool.called",
                        json!({ "tool": tool, "native": native, "detail": headline(detail, 200) }),
                    ));
                }
                Step::Denied(denial) => {
                    if self.denials.len() < LISTED_DENIALS && !self.denials.contains(denial) {
                        self.denials.push(denial.clone());
                    }
                    self.denied += 1;
                    violation = violation.or(Some(denial).filter(|denial| denial.is_violation()));
                    let kind = match denial.kind {
                        DenialKind::Tool => "tool.denied",
                        DenialKind::Host => "egress.denied",
                        DenialKind::Path => "path.denied",
                        DenialKind::Request => "request.denied",
                    };
                    events.push((kind, json!({ denial.kind.as_str(): denial.subject, "reason": denial.reason })));
                }
                _ => {}
            }
        }
        if !events.is_empty() {
            let mut tx = engine.write().await?;
            for (kind, data) in events {
                tx.record(kind, &run.agent, Some(&run.run_id), data).await?;
            }
            if let Some(denial) = violation {
                punish(&mut tx, run, denial).await?;
            }
            tx.commit().await?;
        }
        if self.denied >= MAX_DENIALS {
            return Err(Problem::new(Code::LimitReached, format!("the agent was refused {MAX_DENIALS} times")));
        }
        Ok(())
    }

    /// `None` once the transcript is full.
    fn line(&mut self, step: &Step) -> Option<String> {
        if self.written > MAX_TRANSCRIPT_BYTES {
            return None;
        }
        let line = |step| json!(Entry { at: Timestamp::now(), step }).to_string() + "\n";
        let mut text = line(step.clone());
        self.written += text.len();
        if self.written > MAX_TRANSCRIPT_BYTES {
            text =
                line(Step::Notice { text: "the transcript is cut at 64 MiB; the audit log has every call".to_owned() });
        }
        Some(text)
    }
}

//! Writes a run's transcript, and puts its tool calls and denials on the audit chain.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use reeve_core::id::RunId;
use reeve_core::problem::Problem;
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

pub struct Journal {
    path: PathBuf,
    file: File,
    denials: Vec<Denial>,
}

impl Journal {
    pub fn open(engine: &Engine, run: &RunId) -> Result<Self> {
        make_folder(&engine.run_folder(run))?;
        let path = engine.transcript_file(run);
        let file = File::create(&path).map_err(|error| Problem::io("write", &path, error))?;
        Ok(Self { path, file, denials: Vec::new() })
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
        let (mut batch, mut changes) = (Vec::new(), engine.store.changes());
        loop {
            if engine.stop_file(&run.run_id).exists() {
                cancel.cancel();
            }
            tokio::select! {
                received = steps.recv_many(&mut batch, 256) => if received == 0 { break },
                () = changes.next() => continue,
            }
            self.record(engine, &run, &batch).await.inspect_err(|_| cancel.cancel())?;
            batch.drain(..).for_each(|step| watcher.tell(Progress::Step(step)));
        }
        self.file.sync_all().map_err(|error| Problem::io("write", &self.path, error))?;
        Ok(self.denials)
    }

    async fn record(&mut self, engine: &Engine, run: &Receipt, steps: &[Step]) -> Result<()> {
        let (mut events, mut violation) = (Vec::new(), None);
        for step in steps {
            let line = json!(Entry { at: Timestamp::now(), step: step.clone() }).to_string() + "\n";
            self.file.write_all(line.as_bytes()).map_err(|error| Problem::io("write", &self.path, error))?;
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
        Ok(())
    }
}

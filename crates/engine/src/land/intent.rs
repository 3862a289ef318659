//! A note, made before a branch moves and removed once the landing is on record, from which the next
//! command finishes a landing that was cut off in between.
//!
//! The git that moves the branch holds the note's lock, so nobody judges the outcome while git is still at it.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use reeve_core::decision::DecisionStatus;
use reeve_core::id::{DecisionId, TaskId};
use reeve_core::problem::{Code, Problem};
use reeve_core::task::Landed;
use serde::{Deserialize, Serialize};

use crate::home::make_folder;
use crate::{Engine, Result, Verdict};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, Deserialize)]
pub struct Intent {
    pub decision: DecisionId,
    pub actor: String,
    pub note: Option<String>,
    pub landed: Landed,
}

impl Engine {
    fn intents(&self) -> PathBuf {
        self.data_folder().join("landings")
    }

    /// Returns the note, locked.
    pub(super) fn note_intent(&self, task: &TaskId, intent: &Intent) -> Result<File> {
        make_folder(&self.intents())?;
        let path = self.intents().join(task.as_str());
        // A new file: the lock on an earlier attempt's may still be held.
        self.drop_intent(task.as_str());
        let write = || {
            let mut file = File::create(&path)?;
            file.lock().and_then(|()| file.write_all(&serde_json::to_vec(intent)?))?;
            file.sync_all().map(|()| file)
        };
        write().map_err(|error| Problem::io("write", &path, error))
    }

    pub(crate) fn drop_intent(&self, task: &str) {
        let _ = fs::remove_file(self.intents().join(task));
    }

    /// Puts each landing whose process died on record, if its branch did move. If not, its card still waits.
    pub(crate) async fn finish_landings(&self) -> Result<()> {
        for entry in fs::read_dir(self.intents()).into_iter().flatten().flatten() {
            let task = entry.file_name().to_string_lossy().into_owned();
            if let Some(_lock) = self.try_lock(&task)? {
                self.finish_landing(&task).await?;
            }
        }
        Ok(())
    }

    /// The caller holds the task's lock.
    pub(crate) async fn finish_landing(&self, task: &str) -> Result<()> {
        let Ok(file) = File::open(self.intents().join(task)) else { return Ok(()) };
        let free = async {
            while file.try_lock().is_err() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        let busy = || Problem::new(Code::RepositoryBusy, format!("git is still landing task {task}")).hint("try again");
        tokio::time::timeout(PATIENCE, free).await.map_err(|_| busy())?;
        // One that is not whole was cut off before git began.
        if let Ok(Intent { decision, actor, note, landed }) = serde_json::from_reader(&file) {
            let (card, repository) = (self.card(decision.as_str()).await?, self.repository()?);
            if card.decision.status == DecisionStatus::Pending
                && let Some(tip) = repository.branch_tip(&landed.branch).await?
                && repository.contains(&tip, &landed.commit).await?
            {
                self.acting_as(&actor).record_verdict(&card, Verdict::APPROVE, note, Some(landed)).await?;
            }
        }
        drop(file);
        self.drop_intent(task);
        Ok(())
    }
}

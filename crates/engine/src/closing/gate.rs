//! Decides whether a result may be applied with no review.

use reeve_core::autonomy::{Autonomy, Guardrails};
use reeve_core::id::RunId;
use reeve_core::receipt::Receipt;
use reeve_core::task::Task;
use reeve_store::{Tx, Unfinished};
use serde::{Deserialize, Serialize};

use crate::work::{ahead, autonomy, lookup};
use crate::{Context, Result};

/// A run that has passed its gate, and whose result is not yet on record as applied.
#[derive(Serialize, Deserialize)]
pub(crate) struct Applying {
    pub run: RunId,
}

impl Unfinished for Applying {
    const STEP: &str = "applying";
}

/// All that is needed to judge a result, read before the transaction that closes its run.
pub(crate) struct Gate {
    guardrails: Guardrails,
    hooks: Vec<String>,
    /// Whether part of `.reeve/` is not in force. That part may hold the check or a protected path.
    is_incomplete: bool,
    /// Why nothing lands unreviewed in this workspace, at any level.
    needs_review: Option<String>,
}

impl Gate {
    /// Why the result of `run` must wait for a person after all.
    pub async fn objections(
        &self,
        tx: &mut Tx,
        task: &Task,
        run: &Receipt,
        patch: &[u8],
    ) -> Result<Vec<String>> {
        if let Some(reason) = &self.needs_review {
            return Ok(vec![reason.clone()]);
        }
        if task.approved_artifact_id.is_some() {
            return Ok(vec![
                "it differs from the result that you approved".to_owned(),
            ]);
        }
        if let Some(below) = ahead::awaited_by(tx, task).await?.first() {
            return Ok(vec![format!(
                "it is built on task {}, which waits for you",
                below.id
            )]);
        }
        Ok(match autonomy::level_now(tx, run).await? {
            Autonomy::FullAuto => Vec::new(),
            Autonomy::Autonomous => {
                let mut broken = self.guardrails.broken(run, patch, &self.hooks);
                if self.is_incomplete {
                    broken.push("some of .reeve/ is not in force".to_owned());
                }
                broken
            }
            lower => vec![format!(
                "{} went down to {lower} during the run",
                run.capability
            )],
        })
    }
}

/// The gate for the result of `run`, or `None` if a person must review that result anyway.
pub(crate) async fn autonomy_gate_for(cx: &Context, run: &Receipt) -> Result<Option<Gate>> {
    if run.autonomy < Autonomy::Autonomous || run.error.is_some() {
        return Ok(None);
    }
    let catalog = cx
        .catalog_for(&lookup::task(cx, run.task_id.as_str()).await?)
        .await;
    let needs_review = match &catalog {
        Ok(catalog) => catalog
            .is_untrusted()
            .then(|| ".reeve/ has never been trusted".to_owned()),
        Err(problem) => Some(problem.message.clone()),
    };
    let protected = catalog
        .as_ref()
        .map(|catalog| &catalog.settings.protected[..]);
    let guardrails = cx
        .config
        .guardrails
        .with_protected(protected.unwrap_or_default());
    let hooks = match &cx.repository {
        Some(repository) if !run.changed_files.is_empty() => repository.hook_paths().await?,
        _ => Vec::new(),
    };
    let is_incomplete = !catalog.is_ok_and(|catalog| catalog.is_complete());
    Ok(Some(Gate {
        guardrails,
        hooks,
        is_incomplete,
        needs_review,
    }))
}

//! Records the pages that a run has fetched, and the links in its document that nobody has.

use reeve_core::allowlist::Tool;
use reeve_core::artifact::Artifact;
use reeve_core::citations::{MAX_LISTED, unfetched};
use reeve_core::patch::{self, LineKind};
use reeve_core::receipt::Receipt;
use reeve_store::Filter;

use super::work::Work;
use crate::Result;
use crate::closing::product::Product;

fn added_lines(patch: &[u8]) -> String {
    let patch = String::from_utf8_lossy(patch);
    let files = patch::parse(&patch);
    let added: Vec<&str> = files
        .iter()
        .flat_map(|file| file.texts(LineKind::Added))
        .collect();
    added.join("\n")
}

impl Work<'_> {
    pub(super) async fn check_citations(&mut self) -> Result<()> {
        let mut known = self.supervision.web.fetched();
        self.receipt.fetched = known.iter().take(MAX_LISTED).cloned().collect();
        let document = match &self.product {
            Some(Product::Document(text)) => text.clone(),
            // The files of earlier answers are in the change too.
            Some(Product::Diff { collected, .. }) if self.dispatch.destination.is_some() => {
                added_lines(&collected.patch)
            }
            _ => return Ok(()),
        };
        if self.task.artifact_id.is_some() || !self.receipt.handed_over.is_empty() {
            let mut tx = self.cx.read().await?;
            let mut runs: Vec<Receipt> = tx.all(Filter::of(&self.task.id)).await?;
            for id in &self.receipt.handed_over {
                let artifact: Artifact = tx.get(id.as_str()).await?;
                runs.extend(tx.all(Filter::of(&artifact.task_id)).await?);
            }
            known.extend(runs.into_iter().flat_map(|run| run.fetched));
        }
        // Without any research, a link makes no claim to have been read.
        if !known.is_empty()
            || self
                .dispatch
                .capability
                .activity
                .tools
                .allows(Tool::WebFetch)
        {
            self.receipt.unfetched_links = unfetched(&document, &known);
        }
        Ok(())
    }
}

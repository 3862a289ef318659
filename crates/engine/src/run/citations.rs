//! Records the pages that a run has fetched, and the links in its document that nobody has.

use reeve_core::allowlist::Tool;
use reeve_core::artifact::Artifact;
use reeve_core::citations::{MAX_LISTED, unfetched};
use reeve_core::receipt::Receipt;

use super::work::Work;
use crate::Result;
use crate::closing::product::Product;

impl Work<'_> {
    pub(super) async fn check_citations(&mut self) -> Result<()> {
        let mut known = self.supervision.web.fetched();
        self.receipt.fetched = known.iter().take(MAX_LISTED).cloned().collect();
        let document = match &self.product {
            Some(Product::Document(text)) => text,
            Some(Product::Diff { .. }) if self.dispatch.destination.is_some() => &self.saved_text,
            _ => return Ok(()),
        };
        let earlier: Vec<_> = self
            .task
            .artifact_id
            .iter()
            .chain(&self.receipt.handed_over)
            .collect();
        if !earlier.is_empty() {
            let mut tx = self.cx.read().await?;
            for id in earlier {
                let artifact: Artifact = tx.get(id.as_str()).await?;
                known.extend(tx.get::<Receipt>(artifact.run_id.as_str()).await?.fetched);
            }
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
            self.receipt.unfetched_links = unfetched(document, &known);
        }
        Ok(())
    }
}

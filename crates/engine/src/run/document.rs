//! A run that writes a document. The agent may read the workspace, and its answer is the artifact.

use reeve_core::contract::document_misses;
use reeve_core::problem::Code;

use reeve_sandbox::{HOME, Host, Plan, Tree, TreeKind, WORK};

use super::Product;
use super::prompt::Earlier;
use super::work::Work;
use crate::Result;

impl Work<'_> {
    pub(super) async fn write_document(&mut self, host: &Host) -> Result<()> {
        let plan = self.reading_room(host).await?;
        let capability = &self.dispatch.capability;
        let mut earlier = Earlier::default();
        if let Some(id) = &self.task.artifact_id {
            earlier.answer = String::from_utf8_lossy(&self.engine.artifact(id.as_str()).await?.1).into_owned();
        }
        for _attempt_then_repair in 0..2 {
            let mut draft = String::new();
            let answer = match self.turn(plan.clone(), &earlier, &mut draft).await {
                // A repair that the cap has no room for leaves the first answer standing.
                Err(problem) if problem.code == Code::CapReached && self.product.is_some() => break,
                Err(problem) => {
                    // What was paid for is kept for the next run, unless there is more already.
                    if draft.trim().len() > earlier.answer.len() {
                        self.product = Some(Product::Document(draft));
                    }
                    return Err(problem);
                }
                Ok(answer) => answer,
            };
            let misses = self
                .output(&answer)
                .map_or_else(|| document_misses(capability, &answer), |output| output.err().unwrap_or_default());
            // A repair that makes things worse is dropped.
            let worse = answer.trim().is_empty() || misses.len() > self.receipt.contract_misses.len();
            if self.product.is_none() || !worse {
                self.product = Some(Product::Document(answer.clone()));
                self.receipt.contract_misses.clone_from(&misses);
            }
            if misses.is_empty() || !self.may_repair().await? {
                break;
            }
            earlier = Earlier { answer, misses, ..earlier };
        }
        Ok(())
    }

    /// A sandbox with the workspace's files in it, if the agent has a tool to read them with.
    async fn reading_room(&mut self, host: &Host) -> Result<Plan> {
        let (engine, dispatch, supervision) = (self.engine, self.dispatch, self.supervision.clone());
        let has_tools = dispatch.can_call_tools() && !dispatch.capability.activity.tools.is_empty();
        match engine.repository.as_ref().filter(|_| self.task.origin.is_some()) {
            _ if !has_tools => Ok(host.plan().scratch(HOME).scratch(WORK).cwd(WORK)),
            Some(repository) => {
                let bench = self.bench("bench", repository, host, &supervision);
                let base = self.base(repository).await?;
                self.lay_out(&bench, &base.commit).await?;
                bench.agent_plan()
            }
            None => {
                let profile = &dispatch.profile;
                let folder = Tree { source: engine.root(), at: WORK.as_ref(), profile, kind: TreeKind::Live };
                host.plan().scratch(HOME).tree(folder)
            }
        }
    }
}

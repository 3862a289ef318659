//! A run that writes a document. The agent may read the workspace, and its answer is the artifact.

use reeve_core::allowlist::Tool;
use reeve_core::artifact::Artifact;
use reeve_core::contract::document_misses;
use reeve_core::open_web::{Material, may_follow};
use reeve_core::patch::{self, FileDiff, LineKind};
use reeve_core::plan::{Proposal, in_document};
use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::receipt::{Receipt, SandboxLevel};
use reeve_core::task::Purpose;
use reeve_sandbox::{HOME, Host, SandboxSpec, Tree, TreeKind, WORK};

use super::prompt::Earlier;
use super::work::Work;
use crate::Result;
use crate::closing::product::Product;
use crate::plan::draft;
use crate::work::artifacts;
use crate::workdir::Source;
use crate::workdir::environment::Environment;

/// The sandbox of an agent that sees no file of the workspace.
pub(super) fn empty_sandbox(host: &Host) -> SandboxSpec {
    host.spec().scratch(HOME).scratch(WORK).cwd(WORK)
}

impl Work<'_> {
    /// The task's latest result, unless it could hold what this run may not see.
    pub(super) async fn earlier_answer(&self) -> Result<String> {
        let Some(id) = &self.task.artifact_id else {
            return Ok(String::new());
        };
        let mut tx = self.cx.read().await?;
        let artifact: Artifact = tx.get(id.as_str()).await?;
        let maker: Receipt = tx.get(artifact.run_id.as_str()).await?;
        if !may_follow(
            self.dispatch.open_web.as_ref(),
            maker.open_web_sees.as_ref(),
        ) {
            return Ok(String::new());
        }
        let text = artifacts::readable(&mut tx, &artifact, &self.dispatch.profile).await?;
        if artifact.commits.is_none() || self.dispatch.sees(Material::Repository) {
            return Ok(text);
        }
        // The rest of a diff is from the files that it replaces.
        let added = |file: FileDiff<'_>| {
            let lines: Vec<&str> = file.texts(LineKind::Added).collect();
            format!("In {}:\n\n{}\n\n", file.path, lines.join("\n"))
        };
        Ok(patch::parse(&text).into_iter().map(added).collect())
    }

    pub(super) async fn write_document(
        &mut self,
        sandbox: SandboxSpec,
        mut earlier: Earlier,
    ) -> Result<()> {
        let capability = &self.dispatch.capability;
        let mut may_repair = true;
        loop {
            let answer = match self.turn(sandbox.clone(), &earlier).await {
                // If the cap leaves no room for the repair, the first answer stands.
                Err(problem) if problem.code == Code::CapReached && self.product.is_some() => break,
                Ok(answer) if !self.has_escalated() => answer,
                cut_short => {
                    // Keep the paid-for draft for the next run, if it is longer than the earlier
                    // answer.
                    let draft = cut_short
                        .clone()
                        .unwrap_or_else(|_| self.conversation.session.draft.clone());
                    if draft.trim().len() > earlier.answer.len() {
                        self.product = Some(Product::Document(draft));
                    }
                    return cut_short.map(drop);
                }
            };
            let mut misses = self.output(&answer).map_or_else(
                || document_misses(capability, &answer),
                |output| output.err().unwrap_or_default(),
            );
            let destination = self
                .dispatch
                .destination
                .as_ref()
                .filter(|one| one.is_folder());
            misses.extend(destination.and_then(|folder| folder.files(&answer).err()));
            let proposal = if capability.proposes_plan {
                Some(self.proposal_in(&answer).await)
            } else {
                None
            };
            misses.extend(proposal.clone().and_then(std::result::Result::err));
            // A repair that makes things worse is dropped. An answer to a message is not.
            let worse =
                answer.trim().is_empty() || misses.len() > self.receipt.contract_misses.len();
            if self.product.is_none()
                || !worse
                || (earlier.misses.is_empty() && !answer.trim().is_empty())
            {
                self.product = Some(match proposal {
                    Some(Ok(proposal)) if self.task.next == Purpose::Planning => Product::Plan {
                        text: answer.clone(),
                        proposal,
                    },
                    _ => Product::Document(answer.clone()),
                });
                self.receipt.contract_misses.clone_from(&misses);
            }
            if !may_repair {
                misses.clear();
            }
            may_repair &= misses.is_empty();
            if (misses.is_empty() && !self.has_unread_message().await?)
                || !self.may_repair().await?
            {
                break;
            }
            earlier = Earlier {
                answer,
                misses,
                ..earlier
            };
        }
        if self.task.next == Purpose::Planning
            && !matches!(self.product, Some(Product::Plan { .. }))
        {
            let message = format!(
                "the orchestrator made no plan that can run: {}",
                self.receipt.contract_misses.join("; ")
            );
            return Err(Problem::new(Code::InvalidOutput, message));
        }
        Ok(())
    }

    /// The tasks that the plan in `answer` proposes, or what is wrong with the plan.
    async fn proposal_in(&self, answer: &str) -> std::result::Result<Proposal, String> {
        let mut answer = answer.to_owned();
        self.cx.secrets().redact(&mut answer);
        let proposal = draft::propose(
            self.cx,
            self.task,
            &in_document(&answer)?,
            "the orchestrator",
        )
        .await;
        proposal.map_err(|problem| {
            // Only a spelling hint helps the agent. Other hints are meant for the operator.
            match (problem.cause, problem.hint) {
                (Some(Cause::Misspelled), Some(hint)) => {
                    format!("the plan: {}; {hint}", problem.message)
                }
                _ => format!("the plan: {}", problem.message),
            }
        })
    }

    /// A sandbox with the workspace's files in it, if the agent has a tool to read them with.
    pub(super) async fn sandbox_for_reading(&mut self, host: &Host) -> Result<SandboxSpec> {
        let cx = self.cx;
        let dispatch = self.dispatch;
        let supervision = self.supervision.clone();
        let tools = &dispatch.capability.activity.tools;
        let has_tools = dispatch.access.harness.can_call_tools()
            && dispatch.sees(Material::Repository)
            && (tools.tools().any(|tool| tool != Tool::WebFetch) || tools.reads_graph());
        if !has_tools {
            self.learn_project(None, None)?;
            return Ok(empty_sandbox(host));
        }
        match &cx.repository {
            Some(repository) if self.task.base_commit.is_some() => {
                let mut origin = self.origin(repository).await?;
                if dispatch.capability.reviews_change {
                    origin = Box::pin(self.change_under_review(repository, origin)).await?;
                }
                let shop = self.workshop(repository, host, &supervision);
                let source = Source {
                    history: &shop.history(origin.committed()).await?,
                    commit: &origin.base.commit,
                    tip: &origin.tip,
                };
                // Only these sandbox levels can share a checkout: the weaker ones let an agent at
                // least change a file's mode.
                let only_reads = dispatch.profile.grants.modify.is_empty()
                    && matches!(
                        cx.config.sandbox.level,
                        SandboxLevel::Namespaces | SandboxLevel::Seatbelt
                    );
                if only_reads && dispatch.settings.copy.is_empty() {
                    let checkout = self.borrow_files(shop, source).await?;
                    let files = Tree {
                        source: &checkout.work(),
                        at: WORK.as_ref(),
                        profile: &dispatch.profile,
                        kind: TreeKind::Private,
                    };
                    return checkout.lend_objects(host.spec().scratch(HOME)).tree(files);
                }
                let workdir = self.lay_out(shop, source, &Environment::bare(host)).await?;
                workdir.agent_sandbox(self.has_shell())
            }
            _ => {
                let profile = &cx.for_live_files(&dispatch.profile);
                self.note_hidden(profile.hidden_credentials());
                self.learn_project(Some(cx.root()), None)?;
                let folder = Tree {
                    source: cx.root(),
                    at: WORK.as_ref(),
                    profile,
                    kind: TreeKind::Live,
                };
                host.spec().scratch(HOME).tree(folder)
            }
        }
    }
}

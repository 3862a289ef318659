//! Ends a run. Its artifact, its decision, its receipt and the task's new state commit together.

use jiff::Timestamp;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::audit::sha256;
use reeve_core::decision::{Decision, DecisionKind, DecisionStatus};
use reeve_core::gate::runs_unasked;
use reeve_core::problem::Problem;
use reeve_core::profile::Profile;
use reeve_core::receipt::{CostBasis, Receipt, RunStatus};
use reeve_core::session::Session;
use reeve_core::task::{Task, TaskStatus};
use reeve_core::text::some_of;
use reeve_repo::{Checkout, Collected, remove_folder};
use reeve_sandbox::Host;
use reeve_store::{Filter, Tx};
use serde_json::json;

use crate::audit::digest_of;
use crate::decide::raise;
use crate::{Engine, REEVE, Result, ledger, new_id, session};

/// What a run made.
#[derive(Debug, Clone)]
pub enum Product {
    Document(String),
    Diff { collected: Collected, reason: String },
}

impl Engine {
    pub(crate) fn checkout_of(&self, receipt: &Receipt) -> Checkout {
        Checkout::at(self.task_folder(&receipt.task_id).join("bench"))
    }

    pub(crate) async fn keep_commit(&self, receipt: &Receipt, commit: &str) -> Result<()> {
        self.repository()?.keep(&format!("tasks/{}/{}", receipt.task_id, receipt.run_id), commit).await
    }

    /// Imports what the agent left in its checkout. If that fails, the files are put aside.
    pub(crate) async fn collect(&self, receipt: &Receipt, host: &Host, profile: &Profile) -> Result<Collected> {
        let checkout = self.checkout_of(receipt);
        let imported = async {
            let collected = checkout.collect(host, self.repository()?, profile).await?;
            self.keep_commit(receipt, &collected.commits.result).await.map(|()| collected)
        };
        imported.await.map_err(|problem| self.put_aside(receipt, problem))
    }

    /// Moves the checkout's files to where nothing removes them, and adds the place to `problem`.
    pub(crate) fn put_aside(&self, receipt: &Receipt, problem: Problem) -> Problem {
        let aside = self.run_folder(&receipt.run_id).join("uncollected");
        // The agent's `.git` could run its commands for whoever looks there.
        let moved = std::fs::rename(self.checkout_of(receipt).work(), &aside).is_ok();
        if !moved || remove_folder(&aside.join(".git")).is_err() {
            return problem;
        }
        Problem { message: format!("{}; the agent's files are in {}", problem.message, aside.display()), ..problem }
    }

    /// Closes the run of `receipt`, whose `error` says how it ended. The caller holds the task's lock.
    pub(crate) async fn close(&self, mut receipt: Receipt, product: Option<Product>) -> Result<Receipt> {
        let made = match product {
            Some(product) => Some(self.artifact_of(&mut receipt, product).await?),
            None => None,
        };
        let cause = receipt.error.as_ref().map(|error| error.code);

        receipt.ended_at = Some(Timestamp::now());
        receipt.transcript_sha256 = digest_of(&self.transcript_file(&receipt.run_id)).ok();

        let run = receipt.run_id.clone();
        let mut tx = self.write().await?;
        let mut task: Task = tx.get(receipt.task_id.as_str()).await?;
        let overages = ledger::release(&mut tx, &run).await?;
        receipt.total(&tx.charges(&run).await?);
        receipt.status = cause.map_or(RunStatus::Succeeded, |cause| RunStatus::ended_by(cause, receipt.requests));
        task.conclude(receipt.status, cause);
        // What a shell activity does is done at once, so there is nothing to review, retry or resume.
        if receipt.provider.is_none() {
            task.status = if cause.is_none() { TaskStatus::Done } else { TaskStatus::Failed };
        }
        // Its estimate fitted and its first request did not. To a session that is one more item skipped.
        if let (Some(session), Some(error), RunStatus::CapReached, 0) =
            (&receipt.session_id, &receipt.error, receipt.status, receipt.requests)
        {
            task.status = TaskStatus::Queued;
            session::skip(&mut tx, session, &task, error.message.clone()).await?;
        }
        receipt.task_status = task.status;
        // This comes before the run's other decision, which the task's id must go on standing for.
        if !overages.is_empty() {
            raise_breach(&mut tx, &mut receipt, overages.join("; ")).await?;
        }
        if let Some((artifact, content)) = made {
            let artifact = Artifact { title: task.title.clone(), ..artifact };
            let data = json!({ "artifact_id": artifact.id, "kind": artifact.kind, "sha256": artifact.sha256 });
            tx.record("artifact.created", &receipt.agent, Some(&run), data).await?;
            tx.save(&artifact).await?;
            tx.save_content(&artifact, &content).await?;
            receipt.artifact_id = Some(artifact.id.clone());
            task.artifact_id = Some(artifact.id);
        }
        let waiting: Vec<Decision> =
            tx.all(Filter { task: Some(&task.id), status: Some(DecisionStatus::Pending.as_str()) }).await?;
        let calls: Vec<String> =
            waiting.iter().filter_map(|one| Some(format!("{} ({})", one.call.as_ref()?.tool, one.id))).collect();
        if !calls.is_empty() {
            receipt.warnings.push(format!("these calls wait for your approval: {}", some_of(&calls)));
        }
        let question = match (&receipt.error, task.status) {
            (None, TaskStatus::Review) => Some((DecisionKind::Approval, task.title.clone())),
            (Some(error), TaskStatus::Blocked) => Some((DecisionKind::Blocker, error.message.clone())),
            _ => None,
        };
        if let Some((kind, summary)) = question {
            receipt.decision_id = Some(raise(&mut tx, kind, &receipt, summary).await?.id);
        }
        let finished = json!({
            "task_id": task.id, "status": receipt.status, "task_status": task.status, "cost_usd": receipt.cost_usd,
            "cost_basis": receipt.cost_basis, "enforcement": receipt.enforcement, "error": receipt.error,
            "check_passed": receipt.check.as_ref().map(|check| check.passed),
            "transcript_sha256": receipt.transcript_sha256,
        });
        tx.record("run.finished", REEVE, Some(&run), finished).await?;
        if receipt.status == RunStatus::Succeeded && receipt.cost_basis == CostBasis::Metered && receipt.requests > 0 {
            tx.save_sample(&receipt).await?;
        }
        tx.save(&receipt).await?;
        tx.save(&task).await?;
        tx.commit().await?;
        // The work is in the repository now. A folder that stays is removed by the next run.
        let _ = remove_folder(&self.task_folder(&task.id));
        Ok(receipt)
    }

    async fn artifact_of(&self, receipt: &mut Receipt, product: Product) -> Result<(Artifact, Vec<u8>)> {
        let (kind, content, reason, commits) = match product {
            Product::Document(text) => {
                (ArtifactKind::Document, format!("{}\n", text.trim_end()).into_bytes(), None, None)
            }
            Product::Diff { collected: Collected { commits, paths, mixed, .. }, reason } => {
                let repository = self.repository()?;
                let hooks = repository.hooks_folder().await?;
                let risky: Vec<&String> = paths.iter().filter(|path| runs_unasked(path, hooks.as_deref())).collect();
                if !risky.is_empty() {
                    let files = some_of(&risky);
                    receipt.warnings.push(format!("once landed, git, an editor or CI may run what is in {files}"));
                }
                if !mixed.is_empty() {
                    receipt
                        .warnings
                        .push(format!("the change includes what `setup` or `copy` put in {}", some_of(&mixed)));
                }
                receipt.changed_files = paths;
                (ArtifactKind::Diff, repository.patch(&commits).await?, Some(reason), Some(commits))
            }
        };
        let artifact = Artifact {
            id: new_id()?,
            kind,
            task_id: receipt.task_id.clone(),
            run_id: receipt.run_id.clone(),
            title: String::new(),
            bytes: content.len() as u64,
            sha256: sha256(&content),
            reason,
            commits,
            created_at: Timestamp::now(),
        };
        Ok((artifact, content))
    }
}

/// An overage is never silent: it gets a decision, and ends the run's session.
async fn raise_breach(tx: &mut Tx, receipt: &mut Receipt, overage: String) -> Result<()> {
    let breach = raise(tx, DecisionKind::BudgetBreach, receipt, overage.clone()).await?.id;
    if let Some(id) = &receipt.session_id {
        let mut session: Session = tx.get(id.as_str()).await?;
        session.breaches.push(breach.clone());
        tx.save(&session).await?;
    }
    receipt.warnings.push(format!("budget breach {breach}: {overage}"));
    receipt.breach_id = Some(breach);
    Ok(())
}

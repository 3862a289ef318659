//! Ends a run. Its artifact, its decision, its receipt and the task's new state commit together.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::audit::event::{ArtifactCreated, RunFinished};
use reeve_core::audit::sha256;
use reeve_core::conflict::files_with_markers;
use reeve_core::decision::Subject;
use reeve_core::id::RunId;
use reeve_core::plan::Proposal;
use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::secrets::Secrets;
use reeve_core::session::Session;
use reeve_core::task::{Task, TaskStatus};
use reeve_core::text::some_of;
use reeve_repo::{Collected, remove_folder};
use reeve_store::Tx;

use super::gate::{self, Applying};
use super::outcome;
use crate::context::new_id;
use crate::site::lock::TaskGuard;
use crate::site::transcripts;
use crate::spend::ledger;
use crate::work::decisions;
use crate::work::tree::settle;
use crate::workdir::collect;
use crate::{Context, Result};

/// How many of an artifact's concerns its card shows.
const LISTED_CONCERNS: usize = 20;

/// What a run made.
#[derive(Debug, Clone)]
pub(crate) enum Product {
    Document(String),
    Diff {
        collected: Box<Collected>,
        reason: String,
    },
    /// A planning run's document, and the tasks that it proposes.
    Plan {
        text: String,
        proposal: Proposal,
    },
}

/// Closes the run of `receipt`. If the run failed, the caller has set `receipt.error`.
pub(crate) async fn close(
    guard: &TaskGuard,
    mut receipt: Receipt,
    mut product: Option<Product>,
) -> Result<Receipt> {
    let secrets = guard.secrets();
    redact(&secrets, &mut receipt, product.as_mut());
    let proposal = if let Some(Product::Plan { proposal, .. }) = &product {
        Some(proposal.clone())
    } else {
        None
    };
    let made = match product {
        Some(product) => Some(artifact_of(guard, &mut receipt, product)?),
        None => None,
    };
    let concerns = match &made {
        Some((artifact, patch)) => concerns_about(guard, artifact, patch, &secrets).await?,
        None => Vec::new(),
    };
    let gate = gate::autonomy_gate_for(guard, &receipt).await?;
    let route = outcome::route_if_unanswered(guard, &receipt).await;
    receipt.ended_at = Some(Timestamp::now());
    receipt.transcript_sha256 = transcripts::digest(guard, &receipt.run_id).await?;

    let run = receipt.run_id.clone();
    let mut tx = guard.write().await?;
    let mut task: Task = tx.get(receipt.task_id.as_str()).await?;
    let overages = ledger::release(&mut tx, &run).await?;
    receipt.total(&tx.ledger().charges(&run).await?);
    let cause = receipt.error.as_ref().map(|error| error.code);
    receipt.status = cause.map_or(RunStatus::Succeeded, |cause| {
        RunStatus::ended_by(cause, receipt.requests)
    });
    outcome::move_on(guard, &mut tx, &mut task, &receipt).await?;
    receipt.task_status = task.status;
    if !overages.is_empty() {
        raise_breach(&mut tx, &mut receipt, overages.join("; ")).await?;
    }
    let mut patch = Vec::new();
    if let Some((artifact, content)) = made {
        let artifact = Artifact {
            title: task.title.clone(),
            ..artifact
        };
        save_artifact(&mut tx, &mut task, &mut receipt, &artifact, &content).await?;
        if artifact.kind == ArtifactKind::Diff {
            patch = content;
        }
    }
    if let Some(gate) = &gate
        && task.status == TaskStatus::Review
    {
        receipt.held_back = gate.objections(&mut tx, &receipt, &patch).await?;
    }
    if gate.is_some() {
        receipt.held_back.extend(concerns);
    } else {
        receipt
            .warnings
            .retain(|warning| !concerns.contains(warning));
        receipt.warnings.extend(concerns);
    }
    outcome::use_up_level(&mut tx, &mut task, &receipt).await?;
    let will_apply =
        gate.is_some() && task.status == TaskStatus::Review && receipt.held_back.is_empty();
    if let Some(decision) = outcome::decision_after(&task, &receipt, proposal, route)? {
        if will_apply {
            decisions::raise_for_reeve(&mut tx, &decision).await?;
        } else {
            decisions::raise(&mut tx, &decision).await?;
        }
        receipt.decision_id = Some(decision.id);
    }
    if will_apply {
        tx.begin_step(task.id.as_str(), &Applying { run: run.clone() })
            .await?;
    } else {
        receipt
            .warnings
            .extend(decisions::waiting_calls(&mut tx, &task.id).await?);
    }
    tx.record(&Actor::Reeve, Some(&run), RunFinished::of(&receipt))
        .await?;
    outcome::learn(&mut tx, &receipt).await?;
    tx.save(&receipt).await?;
    tx.save(&task).await?;
    if task.status == TaskStatus::Failed {
        settle::settle(&mut tx, std::slice::from_ref(&task)).await?;
    }
    tx.commit().await?;
    // The work is in the repository now. If a folder cannot be removed, the next run removes it.
    let _ = collect::checkout_of(guard, &receipt).remove(&guard.spare_checkouts());
    let _ = remove_folder(&guard.task_folder(&task.id));
    // The run's folder is empty, and so is removed, if the transcript is in the store.
    let _ = std::fs::remove_dir(guard.run_folder(&run));
    Ok(receipt)
}

/// Why a person must see a diff before it lands, at every level of autonomy.
async fn concerns_about(
    cx: &Context,
    artifact: &Artifact,
    patch: &[u8],
    secrets: &Secrets,
) -> Result<Vec<String>> {
    let Some(commits) = &artifact.commits else {
        return Ok(Vec::new());
    };
    let messages = artifact
        .concerns
        .iter()
        .map(|concern| concern.message.clone());
    let mut concerns: Vec<String> = messages.take(LISTED_CONCERNS).collect();
    if artifact.concerns.len() > LISTED_CONCERNS {
        concerns.push(format!(
            "the artifact lists {} more concerns",
            artifact.concerns.len() - LISTED_CONCERNS
        ));
    }
    // A patch encodes the files that git treats as binary, and git attributes can mark any file as
    // binary. The checks below need the raw text.
    let mut text = String::from_utf8_lossy(patch);
    if text.contains("\nGIT binary patch\n") {
        text = String::from_utf8_lossy(&cx.repository()?.raw_text(commits).await?)
            .into_owned()
            .into();
    }
    let with_markers = files_with_markers(text.as_bytes());
    if !with_markers.is_empty() {
        concerns.push(format!(
            "the change adds conflict markers to {}",
            some_of(&with_markers)
        ));
    }
    if secrets.are_in(&text) {
        concerns.push("the change has one of your secrets in it".to_owned());
    }
    Ok(concerns)
}

/// What a reviewer should know of a change, beyond its patch.
fn warnings_about(cx: &Context, collected: &Collected, run: &RunId) -> Vec<String> {
    let Collected {
        run_unasked,
        in_submodules,
        left_out,
        ..
    } = collected;
    let mut warnings = Vec::new();
    if !in_submodules.is_empty() {
        warnings.push(format!(
            "the agent's edits in submodules are in {}",
            cx.submodule_edits(run).display()
        ));
    }
    if !run_unasked.is_empty() {
        warnings.push(format!(
            "once landed, git, CI, an editor or an agent may act on {}",
            some_of(run_unasked)
        ));
    }
    if !left_out.build_output.is_empty() {
        warnings.push(format!(
            "build output is left out of the change: {}",
            some_of(&left_out.build_output)
        ));
    }
    if !left_out.ignored_code.is_empty() {
        warnings.push(format!(
            "ignored code is left out, as build output: {}",
            some_of(&left_out.ignored_code)
        ));
    }
    if !left_out.copied.is_empty() {
        warnings.push(format!(
            "what `copy` brought is left out of the change: {}",
            some_of(&left_out.copied)
        ));
    }
    if !left_out.too_large.is_empty() {
        warnings.push(format!(
            "the files that were too large are in {}",
            cx.left_out_files(run).display()
        ));
    }
    warnings
}

fn artifact_of(
    cx: &Context,
    receipt: &mut Receipt,
    product: Product,
) -> Result<(Artifact, Vec<u8>)> {
    let (kind, content, reason, commits, concerns) = match product {
        Product::Document(text) | Product::Plan { text, .. } => (
            ArtifactKind::Document,
            format!("{}\n", text.trim_end()).into_bytes(),
            None,
            None,
            Vec::new(),
        ),
        Product::Diff { collected, reason } => {
            receipt
                .warnings
                .extend(warnings_about(cx, &collected, &receipt.run_id));
            receipt.changed_files = collected.paths;
            (
                ArtifactKind::Diff,
                collected.patch,
                Some(reason),
                Some(collected.commits),
                collected.concerns,
            )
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
        concerns,
        pruned: false,
    };
    Ok((artifact, content))
}

async fn save_artifact(
    tx: &mut Tx,
    task: &mut Task,
    run: &mut Receipt,
    artifact: &Artifact,
    content: &[u8],
) -> Result<()> {
    let data = ArtifactCreated {
        artifact_id: artifact.id.clone(),
        kind: artifact.kind,
        sha256: artifact.sha256.clone(),
    };
    tx.record(&run.actor(), Some(&run.run_id), data).await?;
    tx.save(artifact).await?;
    tx.save_content(artifact, content).await?;
    run.artifact_id = Some(artifact.id.clone());
    // A suggested diff does not replace the task's real diff, which a later run can continue from.
    let only_suggests = run.suggests == Some(ArtifactKind::Diff);
    let keeps_changes = match &task.artifact_id {
        Some(earlier) if only_suggests => {
            tx.get::<Artifact>(earlier.as_str()).await?.kind == ArtifactKind::Diff
        }
        _ => false,
    };
    if !keeps_changes {
        task.artifact_id = Some(artifact.id.clone());
    }
    Ok(())
}

/// Raises a decision about spend beyond a cap, and records the breach on the run's session, which
/// ends that session.
async fn raise_breach(tx: &mut Tx, receipt: &mut Receipt, overage: String) -> Result<()> {
    let decision = decisions::after(receipt, Subject::BudgetBreach, overage.clone())?;
    decisions::raise(tx, &decision).await?;
    let breach = decision.id;
    if let Some(id) = &receipt.session_id {
        let mut session: Session = tx.get(id.as_str()).await?;
        session.breaches.push(breach.clone());
        tx.save(&session).await?;
    }
    receipt
        .warnings
        .push(format!("budget breach {breach}: {overage}"));
    receipt.breach_id = Some(breach);
    Ok(())
}

/// Removes secrets from the run's texts. A patch is left alone, since it must land as it was made:
/// [`concerns_about`] flags a secret in it instead.
fn redact(secrets: &Secrets, run: &mut Receipt, product: Option<&mut Product>) {
    let made = product.map(
        |(Product::Document(text)
         | Product::Plan { text, .. }
         | Product::Diff { reason: text, .. })| text,
    );
    let error = run.error.as_mut().map(|error| &mut error.message);
    let check = run.check.as_mut().map(|check| &mut check.output);
    let texts = [
        made,
        error,
        check,
        run.question.as_mut(),
        run.environment.fault.as_mut(),
    ]
    .into_iter()
    .flatten()
    .chain(&mut run.warnings)
    .chain(&mut run.environment.setup);
    for text in texts {
        secrets.redact(text);
    }
    if let Some(output) = &mut run.output {
        secrets.redact_json(output);
    }
}

//! Ends a run. Its artifact, its decision, its receipt and the task's new state commit together.

use jiff::Timestamp;
use reeve_core::actor::Actor;
use reeve_core::artifact::{Artifact, ArtifactKind};
use reeve_core::audit::event::{ArtifactCreated, RunFinished};
use reeve_core::decision::Subject;
use reeve_core::receipt::{Receipt, RunStatus};
use reeve_core::secrets::Secrets;
use reeve_core::session::Session;
use reeve_core::task::{Purpose, Task, TaskStatus};
use reeve_repo::remove_folder;
use reeve_store::Tx;

use super::gate::{self, Applying};
use super::outcome;
use super::product::{Product, artifact_of, concerns_about};
use crate::Result;
use crate::site::lock::TaskGuard;
use crate::site::transcripts;
use crate::spend::ledger;
use crate::work::decisions;
use crate::work::tree::settle;
use crate::workdir::collect;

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
        Some(product) => Some(artifact_of(guard, &mut receipt, product).await?),
        None => None,
    };
    let mut concerns = match &made {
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
    task.cost_usd = task.cost_usd + receipt.cost_usd;
    task.cap_used_usd = task.cap_used_usd + receipt.cost_usd;
    outcome::move_on(guard, &mut tx, &mut task, &receipt).await?;
    outcome::requeue_if_undermined(&mut tx, &mut task, &mut receipt).await?;
    if task.status == TaskStatus::Review
        && receipt.purpose != Purpose::Amendment
        && task.messages.len() > receipt.messages_read
    {
        concerns.push("this result does not take your latest message into account".to_owned());
    }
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
        receipt.held_back = gate.objections(&mut tx, &task, &receipt, &patch).await?;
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
    if task.status == TaskStatus::Review && !will_apply {
        task.unlanded = None;
    }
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
    let text = match &artifact.reason {
        Some(reason) if run.destination.is_none() => {
            format!("{reason}\n{}", run.changed_files.join("\n"))
        }
        _ => String::from_utf8_lossy(content).into_owned(),
    };
    tx.remember_result(artifact.id.as_str(), &task.id, &task.title, &text)
        .await?;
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
    let check = run
        .check
        .iter_mut()
        .flat_map(|check| std::iter::once(&mut check.output).chain(&mut check.failure));
    let texts = [
        made,
        error,
        run.question.as_mut(),
        run.environment.fault.as_mut(),
    ]
    .into_iter()
    .flatten()
    .chain(check)
    .chain(run.hooks.iter_mut().map(|hook| &mut hook.output))
    .chain(&mut run.warnings)
    .chain(&mut run.environment.setup);
    for text in texts {
        secrets.redact(text);
    }
    if let Some(output) = &mut run.output {
        secrets.redact_json(output);
    }
}

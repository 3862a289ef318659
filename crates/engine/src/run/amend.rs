//! Takes a person's edits to a result into a new one. That is a run with no agent: the hooks, the
//! check and the proof see the edited change, and it gets its own card.

use std::path::Path;

use jiff::Timestamp;
use reeve_core::artifact::Artifact;
use reeve_core::audit::event::RunStarted;
use reeve_core::autonomy::Autonomy;
use reeve_core::commit_message;
use reeve_core::decision::{DecisionStatus, Subject};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Move, Purpose, Task, TaskStatus};
use reeve_core::text::some_of;
use reeve_gateway::Supervision;
use reeve_repo::{Collected, Repository, is_task_checkout};

use super::journal::Journal;
use crate::closing::close;
use crate::closing::product::Product;
use crate::context::catalog::Catalog;
use crate::context::new_id;
use crate::context::progress::{Progress, Watcher};
use crate::landing::{interrupted, target};
use crate::site::commits;
use crate::site::lock::{self, TaskGuard};
use crate::work::{ahead, decisions, lookup, verdict};
use crate::workdir::examine::Examiner;
use crate::workdir::prepare::{self, Goal};
use crate::workdir::{Workshop, collect};
use crate::{Context, Result, dispatch};

/// Makes the files in `folder`, which `reeve task checkout` has made, the task's result.
pub async fn amend(
    cx: &Context,
    prefix: &str,
    folder: &Path,
    watcher: &Watcher,
) -> Result<Receipt> {
    if is_task_checkout(cx.root()) {
        return Err(Problem::new(
            Code::Usage,
            "this folder is the task's checkout, and not its workspace",
        )
        .hint(format!(
            "in your project's own folder, run `reeve task amend {prefix} {}`",
            cx.root().display()
        )));
    }
    let id = lookup::task(cx, prefix).await?.id;
    let amendable = || async { ensure_amendable(&lookup::task(cx, id.as_str()).await?) };
    let guard = lock::task(cx, id.as_str(), amendable).await?;
    interrupted::finish(&guard).await?;
    amendable().await?;
    let task = lookup::task(cx, id.as_str()).await?;
    let guard = guard.in_worktree_of(&task);
    let folder = cx.folder.join(folder);
    let amendment = Amendment::read(&guard, task, &folder).await?;

    let mut receipt = amendment.receipt()?;
    let journal = Journal::open(&guard, &receipt.run_id)?;
    amendment.claim(&receipt).await?;
    let timeout = dispatch::timeout_for(&guard, &amendment.task, None);
    let (supervision, steps) = guard.supervision(timeout, watcher);
    let recording = journal.keep(
        &guard,
        receipt.clone(),
        steps,
        supervision.cancel.clone(),
        watcher,
    );
    let (examined, recorded) = tokio::join!(
        Box::pin(amendment.examine(&mut receipt, supervision, watcher)),
        recording
    );
    let product = match recorded.and(examined) {
        Ok(product) => Some(product),
        Err(problem) => {
            let hint = format!(
                "your edits are still in {}; amend the task again",
                folder.display()
            );
            receipt.error = Some(problem.hint(hint));
            None
        }
    };
    let commit = product.as_ref().and_then(Product::commit).cloned();
    let receipt = close::close(&guard, receipt, product).await?;
    if let Some(commit) = commit {
        Repository::mark_checkout(&folder, &commit)?;
    }
    watcher.tell(Progress::Finished(receipt.clone().into()));
    Ok(receipt)
}

fn ensure_amendable(task: &Task) -> Result<()> {
    match task.status {
        TaskStatus::Review => Ok(()),
        _ => task.ensure_startable(),
    }
}

struct Amendment<'a> {
    guard: &'a TaskGuard,
    task: Task,
    catalog: Catalog,
    /// The result that was edited, and the run that made it.
    artifact: Artifact,
    maker: Receipt,
    edited: Collected,
}

impl<'a> Amendment<'a> {
    /// Reads the edits, or refuses them. Nothing has changed so far.
    async fn read(guard: &'a TaskGuard, task: Task, folder: &Path) -> Result<Self> {
        let no_diff = || {
            Problem::new(
                Code::WrongState,
                format!("task {} has no diff to amend", task.id),
            )
        };
        let id = task.artifact_id.as_ref().ok_or_else(no_diff)?;
        let (artifact, _) = lookup::artifact(guard, id.as_str()).await?;
        let earlier = artifact.commits.as_ref().ok_or_else(no_diff)?;
        let maker = lookup::receipt(guard, artifact.run_id.as_str()).await?;
        let catalog = guard.catalog_for(&task).await?;
        let repository = guard.repository()?;
        commits::obtain(guard, &task.id, &earlier.result).await?;
        let tree = repository.edited_tree(&earlier.result, folder).await?;
        let touched = repository.changed_paths(&earlier.result, &tree).await?;
        if touched.is_empty() {
            return Err(Problem::new(
                Code::InvalidInput,
                format!("{} has no edits", folder.display()),
            ));
        }
        let profile = catalog.policies.profile_of(&maker)?;
        let mut edited = repository.collect_tree(earlier, &tree, &profile).await?;
        if let Some(first) = edited.refused.first() {
            let paths: Vec<&str> = edited
                .refused
                .iter()
                .map(|denial| denial.subject.as_str())
                .collect();
            let message = format!(
                "a task's change may not touch {}: {}",
                some_of(&paths),
                first.reason
            );
            return Err(Problem::new(Code::ProfileViolation, message)
                .hint("nothing has changed; commit such an edit yourself"));
        }
        let concerns = artifact
            .concerns
            .iter()
            .filter(|concern| !touched.contains(&concern.path));
        edited.concerns = concerns.cloned().collect();
        Ok(Self {
            guard,
            task,
            catalog,
            artifact,
            maker,
            edited,
        })
    }

    fn receipt(&self) -> Result<Receipt> {
        Ok(Receipt {
            purpose: Purpose::Amendment,
            autonomy: Autonomy::Supervised,
            profile: self.maker.profile.clone(),
            enforcement: self.maker.enforcement,
            ..Receipt::open(new_id()?, &self.task, Timestamp::now())
        })
    }

    /// Marks the task as running. The agent's own result counts as sent back.
    async fn claim(&self, receipt: &Receipt) -> Result<()> {
        let guard = self.guard;
        let card = lookup::card(guard, self.task.id.as_str()).await.ok();
        let mut tx = guard.write().await?;
        let mut task: Task = tx.get(self.task.id.as_str()).await?;
        if let Some(card) = card.filter(|card| {
            card.decision.status == DecisionStatus::Pending
                && card.decision.subject == Subject::Result
        }) {
            verdict::settle_card(
                guard,
                &mut tx,
                &card,
                DecisionStatus::Revised,
                Some("amended by hand".to_owned()),
            )
            .await?;
        }
        decisions::supersede(&mut tx, &mut task).await?;
        if task.status == TaskStatus::Review {
            task.apply(Move::Revise)?;
        }
        task.apply(Move::Claim)?;
        task.run_id = Some(receipt.run_id.clone());
        tx.record(&guard.actor, Some(&receipt.run_id), RunStarted::of(receipt))
            .await?;
        tx.save(receipt).await?;
        tx.save(&task).await?;
        ahead::withdraw_built_on(&mut tx, &task).await?;
        Ok(tx.commit().await?)
    }

    async fn examine(
        &self,
        receipt: &mut Receipt,
        supervision: Supervision,
        watcher: &Watcher,
    ) -> Result<Product> {
        let Self {
            guard,
            task,
            catalog,
            artifact,
            maker,
            edited,
        } = self;
        let repository = guard.repository()?;
        let shop = Workshop {
            cx: guard,
            repository,
            host: &guard.host_as_for(&maker.run_id, repository),
            profile: &catalog.policies.profile_of(maker)?,
            settings: &catalog.settings,
            branch: task.target_branch.as_deref(),
            supervision: &supervision,
            watcher,
        };
        guard.save_shell(&receipt.run_id, shop.host)?;
        let choice = catalog.settings.check_for(task);
        let tip = target::tip_for(guard, task).await?;
        let environment =
            prepare::environment(shop, &shop.history(&tip).await?, &choice, Goal::Ready).await?;
        receipt.environment = environment.record.clone();
        let base = if edited.commits.dirty_base {
            &tip
        } else {
            &edited.commits.base
        };
        let examiner = Examiner {
            shop,
            history: &shop.history(base).await?,
            tip: &tip,
            environment: &environment,
            folder: guard.task_folder(&task.id).join("check"),
            timeout: dispatch::timeout_for(guard, task, None),
            check: choice.or_detected(environment.detected_check.as_ref()),
            choice: &choice,
        };
        let reason = artifact.reason.clone().unwrap_or_default();
        let plain = || commit_message::compose(&task.title, &reason, maker);
        let message = artifact.commit_message.clone().unwrap_or_else(plain);
        let examined = examiner.examine(edited.clone(), message).await?;
        let result = &examined.collected.commits.result;
        collect::keep_through_outage(guard, receipt, result, &supervision.cancel).await?;
        receipt.proof = examiner.prove(&examined, None).await?;
        examined.record_on(receipt);
        receipt
            .warnings
            .extend(examined.fault.into_iter().chain(examined.warnings));
        Ok(Product::Diff {
            collected: examined.collected.into(),
            reason,
            message: Some(examined.commit_message),
        })
    }
}

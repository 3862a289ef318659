//! Lands an approved diff. Whatever goes wrong, the user's branch and files stay as they were.

pub(crate) mod interrupted;
pub(crate) mod queue;
pub mod revert;
mod submit;
pub(crate) mod target;

use reeve_core::actor::Actor;
use reeve_core::artifact::Commits;
use reeve_core::audit::event::CheckRerun;
use reeve_core::commit_message;
use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::receipt::{Check, Receipt};
use reeve_core::task::Landed;
use reeve_core::text::some_of;
use reeve_core::workspace::Land;
use reeve_repo::{Obstacle, Repository};

use self::target::{BranchUpdate, Intent};
use crate::context::catalog::Catalog;
use crate::context::config::CheckChoice;
use crate::context::progress::Watcher;
use crate::site::commits;
use crate::site::lock::{self, Lock, TaskGuard};
use crate::work::lookup::{self, Card};
use crate::work::pulls::Submission;
use crate::work::stack;
use crate::work::verdict::Delivery;
use crate::workdir::check::{self, Request};
use crate::workdir::prepare::Goal;
use crate::workdir::{Source, Workshop};
use crate::{Context, Result, dispatch};

/// How often to start over when the target moves during a landing.
const ATTEMPTS: usize = 3;

struct Landing<'a> {
    guard: &'a TaskGuard,
    repository: &'a Repository,
    catalog: Catalog,
    card: &'a Card,
    /// The run that made the change.
    receipt: &'a Receipt,
    change: &'a Commits,
    skip_check: bool,
    note: Option<&'a String>,
    watcher: &'a Watcher,
    /// The tip of the task's target branch on the forge, if the change goes there.
    forge_tip: Option<String>,
}

/// Lands the card's diff, if it has one that changes anything.
pub(crate) async fn land(
    guard: &TaskGuard,
    card: &Card,
    skip_check: bool,
    note: Option<&String>,
    watcher: &Watcher,
) -> Result<Option<Delivery>> {
    let change = card
        .artifact
        .as_ref()
        .and_then(|artifact| artifact.commits.as_ref());
    // With an open pull request, even an empty change can finish a merge.
    let has_pull_request = card.task.open_pull_request().is_some();
    let change = change.filter(|_| has_pull_request || !card.content.is_empty());
    let (Some(change), Some(receipt)) = (change, &card.receipt) else {
        return Ok(has_pull_request.then(|| Delivery::Submitted(Submission::default())));
    };
    let task_repository = guard.repository_of(&card.task);
    let repository = match &task_repository {
        Some(repository) => repository,
        None => guard.repository()?,
    };
    let catalog = guard.catalog_for(&card.task).await?;
    guard.announce_settings(&catalog, watcher);
    let _landing_lock = lock_branches(guard, watcher).await?;
    commits::obtain(guard, &card.task.id, &change.result).await?;
    let landing = Landing {
        guard,
        repository,
        catalog,
        card,
        receipt,
        change,
        skip_check,
        note,
        watcher,
        forge_tip: None,
    };
    if stack::goes_to_pull_request(&card.task, &landing.catalog.settings) {
        return Box::pin(landing.submit()).await;
    }
    for _ in 0..ATTEMPTS {
        if let Some(landed) = landing.attempt().await? {
            return Ok(Some(Delivery::Landed(landed)));
        }
    }
    Err(keeps_moving())
}

fn keeps_moving() -> Problem {
    Problem::new(Code::RepositoryBusy, "the target branch keeps moving").hint("try again")
}

/// Waits until no other landing is under way.
async fn lock_branches(cx: &Context, watcher: &Watcher) -> Result<Lock> {
    lock::take(cx, "landing", || async { ensure_wanted(watcher) }).await
}

fn ensure_wanted(watcher: &Watcher) -> Result<()> {
    if watcher.cancel.is_cancelled() {
        return Err(Problem::new(Code::Cancelled, "nothing has landed"));
    }
    Ok(())
}

/// The message of the commit that would land the card's diff.
pub fn message_of(card: &Card) -> Option<String> {
    let (artifact, receipt) = (card.artifact.as_ref()?, card.receipt.as_ref()?);
    artifact.commits.as_ref()?;
    let reason = artifact.reason.as_deref().unwrap_or_default();
    let plain = || commit_message::compose(&card.task.title, reason, receipt);
    Some(artifact.commit_message.clone().unwrap_or_else(plain))
}

struct Destination {
    branch: String,
    /// `None` if the landing creates the branch.
    tip: Option<String>,
}

impl Landing<'_> {
    async fn destination(&self) -> Result<Destination> {
        let task = &self.card.task;
        let wanted = match self.catalog.settings.land {
            Land::Merge => task.target_branch.clone(),
            Land::Branch | Land::PullRequest => None,
        };
        if let Some(branch) = wanted
            && let Some(tip) = self.repository.branch_tip(&branch).await?
        {
            return Ok(Destination {
                branch,
                tip: Some(tip),
            });
        }
        Ok(Destination {
            branch: format!("reeve/{}", task.id),
            tip: None,
        })
    }

    /// Tries to land once. Returns `None` if the target branch moved meanwhile.
    async fn attempt(&self) -> Result<Option<Landed>> {
        let repository = self.repository;
        let task = &self.card.task;
        let Destination { branch, tip } = self.destination().await?;
        // If an earlier attempt moved the branch but died before recording that, do not land the
        // change again.
        let mark = format!("tasks/{}/landing-{}", task.id, self.receipt.run_id);
        if let Some(commit) = repository.kept(&mark).await?
            && let Some(tip) = repository.branch_tip(&branch).await?
            && repository.contains(&tip, &commit).await?
        {
            return Ok(Some(Landed { branch, commit }));
        }

        let parent = match &tip {
            Some(tip) => tip.clone(),
            None if self.change.dirty_base => target::tip_for(self.guard, task).await?,
            None => self.own_base().await?,
        };
        let tree = self.reapply(&parent, &branch).await?;
        if tree == repository.tree_of(&parent).await? && tip.is_some() {
            return Ok(Some(Landed {
                branch,
                commit: parent,
            }));
        }
        self.check_if_changed(&parent, &tree, &branch).await?;
        let filtered_tree = repository.filtered(&parent, &tree).await?;
        let commit = repository
            .commit(&filtered_tree, &parent, &self.message())
            .await?;
        let intent = self.intent(Landed { branch, commit });
        let update = BranchUpdate {
            repository,
            intent: &intent,
            tip: tip.as_deref(),
            mark: &mark,
        };
        match target::of(self.guard).land(self.guard, update).await? {
            None => Ok(Some(intent.landed)),
            Some(Obstacle::Moved) => Ok(None),
            Some(Obstacle::Uncommitted(paths)) => Err(self.overlap(&paths)),
        }
    }

    fn intent(&self, landed: Landed) -> Intent {
        Intent {
            decision: self.card.decision.id.clone(),
            actor: self.guard.actor.clone(),
            note: self.note.cloned(),
            landed,
            is_revert: false,
            opens: None,
        }
    }

    /// The change's base. If that was a stand-in for an unreviewed result, the commit that has landed
    /// that result.
    async fn own_base(&self) -> Result<String> {
        let base = &self.change.base;
        if let Some(below) = self.card.task.built_on.last()
            && let Some(Landed { commit, .. }) = lookup::task(self.guard, below.task_id.as_str())
                .await?
                .landed
            && self.repository.tree_of(&commit).await.ok()
                == Some(self.repository.tree_of(base).await?)
        {
            return Ok(commit);
        }
        Ok(base.clone())
    }

    /// Applies the change to `parent`, checks the result against the profile again, and returns its
    /// tree.
    async fn reapply(&self, parent: &str, branch: &str) -> Result<String> {
        let replay = self.repository.replay(self.change, parent).await?;
        let conflicts = replay.conflicting_paths();
        if !conflicts.is_empty() {
            let mut uncommitted = self.repository.uncommitted().await?;
            uncommitted.retain(|path| self.change.dirty_base && conflicts.contains(&path.as_str()));
            if !uncommitted.is_empty() {
                return Err(self.overlap(&uncommitted));
            }
            let message = format!(
                "the change conflicts with {branch} in {}",
                some_of(&conflicts)
            );
            return Err(self.for_the_agent(message, ""));
        }
        // If a folder was renamed meanwhile, a new file in it can end up at a forbidden path.
        let profile = self.catalog.policies.profile_of(self.receipt)?;
        if let Some(denial) = self
            .repository
            .violations(parent, &replay.tree, &profile)
            .await?
            .first()
        {
            let message = format!(
                "on {branch} the change may not touch {}: {}",
                denial.subject, denial.reason
            );
            return Err(self.for_the_agent(message, ""));
        }
        Ok(replay.tree)
    }

    /// Runs the check on `commit`, which is the change on top of `parent`. `None` if there is none.
    async fn run_check(&self, parent: &str, commit: &str) -> Result<Option<Check>> {
        let Self { guard, receipt, .. } = *self;
        let task = &self.card.task;
        let choice = match &receipt.check {
            Some(earlier) => CheckChoice::Given(earlier.to_command()),
            None => self.catalog.settings.check_for(task),
        };
        if choice == CheckChoice::None {
            return Ok(None);
        }
        let (supervision, _) =
            guard.supervision(dispatch::timeout_for(guard, task, None), self.watcher);
        let shop = Workshop {
            cx: guard,
            repository: self.repository,
            host: &guard.host_as_for(&receipt.run_id, self.repository),
            profile: &self.catalog.policies.profile_of(receipt)?,
            settings: &self.catalog.settings,
            branch: task.target_branch.as_deref(),
            supervision: &supervision,
            watcher: self.watcher,
        };
        let source = Source {
            history: &shop.history(parent).await?,
            commit,
            tip: &match &self.forge_tip {
                Some(tip) => tip.clone(),
                None => target::tip_for(guard, task).await?,
            },
        };
        let (command, environment) = match choice {
            CheckChoice::Given(command) => (Some(command), None),
            choice => {
                let found = check::environment_for(shop, source, &choice, Goal::Ready).await?;
                (
                    choice.or_detected(found.detected_check.as_ref()),
                    Some(found),
                )
            }
        };
        let Some(command) = command else {
            return Ok(None);
        };
        // The run's own choice decides which projects are set up, so that the same cache is found.
        let choice = if receipt.environment.is_check_detected {
            CheckChoice::Detected
        } else {
            CheckChoice::Given(command.clone())
        };
        let request = Request {
            folder: guard.task_folder(&task.id),
            source,
            command: &command,
            choice: &choice,
        };
        let checked = check::run(shop, request, environment.as_ref()).await?;
        Ok(Some(checked.check))
    }

    /// Runs the check on `tree`, unless that is what the run has checked.
    async fn check_if_changed(&self, parent: &str, tree: &str, branch: &str) -> Result<()> {
        if self.skip_check || tree == self.repository.tree_of(&self.change.result).await? {
            return Ok(());
        }
        let candidate = self
            .repository
            .private_commit(tree, Some(parent), &self.message())
            .await?;
        self.check_again(parent, &candidate, branch).await
    }

    async fn check_again(&self, parent: &str, commit: &str, branch: &str) -> Result<()> {
        let Self { guard, receipt, .. } = *self;
        let task = &self.card.task;
        let Some(check) = Box::pin(self.run_check(parent, commit)).await? else {
            return Ok(());
        };
        let command = check.to_command();
        let mut tx = guard.write().await?;
        let data = CheckRerun {
            task_id: task.id.clone(),
            commit: commit.to_owned(),
            command: check.command.clone(),
            passed: check.passed,
        };
        tx.record(&Actor::Reeve, Some(&receipt.run_id), data)
            .await?;
        tx.commit().await?;
        // If the check had already failed on the card, the person who approved it has accepted
        // that.
        if check.passed || receipt.check.as_ref().is_some_and(|check| !check.passed) {
            return Ok(());
        }
        let message = format!(
            "applied to {branch} as it is now, the change fails {command}: {}",
            check::likely_cause(&check.output)
        );
        if self.change.dirty_base {
            let remedy = "if it needs your uncommitted edits, commit them and approve again; `--skip-check` lands it anyway";
            return Err(self.conflict(message, remedy));
        }
        let otherwise = format!(
            "; `reeve decision approve {} --skip-check` lands it anyway",
            task.id
        );
        Err(self.for_the_agent(message, &otherwise))
    }

    /// A conflict that sends the task back to its agent.
    fn for_the_agent(&self, message: String, otherwise: &str) -> Problem {
        let id = &self.card.task.id;
        let remedy = format!(
            "the task is queued for its agent: a server or a session takes it up, or run `reeve task resume {id}`{otherwise}"
        );
        self.conflict(message, &remedy).caused_by(Cause::Mendable)
    }

    fn overlap(&self, paths: &[String]) -> Problem {
        let message = format!(
            "landing would write over your uncommitted work in {}",
            some_of(paths)
        );
        self.conflict(
            message,
            &format!(
                "commit, stash or move it, then run `reeve decision approve {id}`",
                id = self.card.task.id
            ),
        )
    }

    fn conflict(&self, message: String, remedy: &str) -> Problem {
        Problem::new(Code::MergeConflict, message).hint(format!("nothing has changed; {remedy}"))
    }

    fn message(&self) -> String {
        // Redact again: the task may predate a secret, or come from a machine that does not know
        // it.
        self.guard
            .secrets()
            .redacted(&message_of(self.card).unwrap_or_default())
    }
}

//! A run that makes a diff: the agent works in a checkout, and what it changed is collected.

use reeve_core::artifact::{Concern, ConcernKind};
use reeve_core::autonomy::Autonomy;
use reeve_core::commit_message::{self, split_subject};
use reeve_core::conflict::Conflict;
use reeve_core::contract::diff_misses;
use reeve_core::decision::{Decision, Subject};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::Purpose;
use reeve_core::text::{headline, some_of};
use reeve_core::transcript::Step;
use reeve_repo::BaseMerges;
use reeve_repo::{
    Base, Collected, Collector, EARLIER_WORK, History, Preparation, Replay, Repository,
};
use reeve_store::Filter;

use super::prompt::{self, Earlier};
use super::work::Work;
use crate::Result;
use crate::closing::product::Product;
use crate::context::progress::Progress;
use crate::site::{self, commits};
use crate::work::lookup;
use crate::workdir::check;
use crate::workdir::environment::Environment;
use crate::workdir::prepare::{self, Goal};
use crate::workdir::{Source, Workdir, Workshop, collect};

/// How many of the project's commits show the agent their style.
const SHOWN_SUBJECTS: usize = 10;

/// The state that a run starts from.
pub(crate) struct Start {
    pub base: String,
    /// The base, with what earlier runs of the task did.
    commit: String,
    replay: Option<Replay>,
    pub earlier: Earlier,
    /// The concerns about the earlier work, and one for each conflict.
    concerns: Vec<Concern>,
}

/// The agent's workdir, and what it was made from.
pub(super) struct Prepared<'a> {
    pub shop: Workshop<'a>,
    pub history: History,
    pub tip: String,
    pub environment: Environment,
    pub workdir: Workdir<'a>,
}

/// What an agent has made so far.
#[derive(Clone)]
pub(super) struct Change {
    pub collected: Collected,
    pub reason: String,
    pub message: String,
    /// The answer of a standalone activity that has changed no file.
    pub only_answer: Option<String>,
}

impl Change {
    pub fn into_product(self) -> Product {
        match self.only_answer {
            Some(answer) => Product::Document(answer),
            None => Product::Diff {
                collected: self.collected.into(),
                reason: self.reason,
                message: Some(self.message),
            },
        }
    }
}

/// An instruction to the agent for each git-ignored source file that it has written in this run.
fn ignored_sources(collected: &Collected, inherited: &[Concern]) -> Vec<String> {
    let is_new = |concern: &&Concern| {
        concern.kind == ConcernKind::IgnoredSource && !inherited.contains(concern)
    };
    let ask = |Concern { path, .. }: &Concern| {
        format!(
            "git ignores `{path}`, which you wrote. If it belongs in the change, run `git add -f` on it, or correct \
             `.gitignore`. If it does not, delete it."
        )
    };
    collected.concerns.iter().filter(is_new).map(ask).collect()
}

impl Work<'_> {
    /// Gives the agent its turn, and a second one if its answer misses the contract. Returns its
    /// change, unless it has asked a question.
    pub(super) async fn execute_and_collect(
        &mut self,
        Prepared { shop, workdir, .. }: &Prepared<'_>,
        Start {
            earlier,
            concerns: inherited,
            ..
        }: &mut Start,
    ) -> Result<Option<Change>> {
        let Workshop {
            host, supervision, ..
        } = *shop;
        let mut change: Option<Change> = None;
        for _attempt_then_repair in 0..2 {
            let answer = self
                .turn(workdir.agent_sandbox(self.has_shell())?, earlier)
                .await;
            // Whatever ended the turn, what the agent did is kept.
            self.watcher
                .tell(Progress::Phase("collecting the change".to_owned()));
            let collector = Collector::of(&workdir.checkout(), host);
            let collected = collect::collect(
                self.cx,
                &self.receipt,
                collector,
                &self.dispatch.profile,
                &supervision.cancel,
            )
            .await?;
            // If the cap leaves no room for the repair, the first answer stands.
            let is_capped = answer
                .as_ref()
                .is_err_and(|problem| problem.code == Code::CapReached);
            if is_capped
                && change
                    .as_ref()
                    .is_some_and(|first| first.collected.patch == collected.patch)
            {
                break;
            }
            let said = answer
                .clone()
                .ok()
                .filter(|answer| !answer.trim().is_empty());
            let said = said.unwrap_or_else(|| earlier.answer.clone());
            // A standalone activity need not change any file. If it changes none, its answer is its
            // artifact.
            let only_answers = self.task.activity.is_some() && collected.paths.is_empty();
            let mut misses = if only_answers {
                Vec::new()
            } else {
                diff_misses(&collected.patch, &said)
            };
            misses.extend(
                self.output(&said)
                    .and_then(|output| output.err())
                    .unwrap_or_default(),
            );
            // To change nothing can be the right answer to a review or a failed job. A person judges that.
            let has_declined = self.task.open_pull_request().is_some()
                && collected.paths.is_empty()
                && !said.trim().is_empty();
            let to_mend = if has_declined {
                Vec::new()
            } else {
                misses.clone()
            };
            let (subject, reason) = split_subject(&said);
            *earlier = Earlier {
                answer: said.clone(),
                subject: subject.or(earlier.subject.take()),
                has_changes: !collected.paths.is_empty(),
                conflicts: Vec::new(),
                setbacks: std::mem::take(&mut earlier.setbacks),
                misses: [to_mend, ignored_sources(&collected, inherited)].concat(),
                failures: Vec::new(),
            };
            let plain = commit_message::plain_subject(&self.task.title, &self.dispatch.request);
            let subject = earlier.subject.as_ref().unwrap_or(&plain);
            let message = commit_message::compose(subject, &reason, &self.receipt);
            let within_profile = self.enforce_profile(&collected).await;
            let has_work = collected.has_work();
            let made = change.insert(Change {
                collected,
                reason,
                message: self.cx.secrets().redacted(&message),
                only_answer: only_answers.then_some(said),
            });
            if (answer.is_ok() && !self.has_escalated()) || has_work {
                self.product = Some(made.clone().into_product());
            }
            answer?;
            within_profile?;
            if self.has_escalated() {
                return Ok(None);
            }
            self.receipt.contract_misses = misses;
            if earlier.misses.is_empty() || !self.may_repair().await? {
                break;
            }
        }
        earlier.misses.clear();
        Ok(change)
    }

    /// Makes the agent's workdir in the project's environment, and records its state as the baseline.
    pub(super) async fn prepare_checkout<'b>(
        &mut self,
        shop: Workshop<'b>,
    ) -> Result<(Prepared<'b>, Start)> {
        let repository = shop.repository;
        let origin = self.origin(repository).await?;
        let mut start = self.earlier_work(repository, &origin.base).await?;
        if let Some(merge) = origin.merge.clone().filter(|_| !start.earlier.has_changes) {
            start.earlier.conflicts.clone_from(&merge.conflicts);
            start
                .concerns
                .extend(merge.conflicts.iter().map(Conflict::if_untouched));
            start.replay = Some(merge);
        }
        let cx = self.cx;
        let receipt = self.receipt.clone();
        let kept = site::of(cx).keep_start(cx, &receipt, &start.commit);
        // Let both finish even if one fails: dropping a future halfway would leave its git running.
        let (history, kept) = tokio::join!(shop.history(origin.committed()), kept);
        let history = kept.and(history)?;
        let (environment, subjects) = tokio::join!(
            self.environment(shop, &history, &origin.tip),
            history.recent_subjects(SHOWN_SUBJECTS)
        );
        let environment = environment?;
        self.briefing.subjects = subjects?
            .iter()
            .filter(|_| self.dispatch.destination.is_none())
            .map(|subject| headline(subject, 100))
            .collect();
        let source = Source {
            history: &history,
            commit: &start.commit,
            tip: &origin.tip,
        };
        let workdir = self.lay_out(shop, source, &environment).await?;
        if let Some(replay) = &start.replay {
            // Save these files before set-up runs, since set-up could put a symlink at their path.
            repository
                .save_displaced(replay, &workdir.displaced_files())
                .await?;
        }
        self.note_fault(workdir.set_up().await?);
        self.ensure_check_can_start(&workdir).await?;
        let preparation = Preparation {
            base: origin.base,
            start: start.commit.clone(),
            exported: workdir.exported.clone(),
            was_set_up: workdir.has_setup(),
            concerns: [&start.concerns[..], &self.concerns].concat(),
        };
        workdir
            .checkout()
            .mark_baseline(shop.host, preparation)
            .await?;
        let prepared = Prepared {
            shop,
            history,
            tip: origin.tip,
            environment,
            workdir,
        };
        Ok((prepared, start))
    }

    /// Detects the project at `tip`, gets its dependencies ready, and chooses the check.
    async fn environment(
        &mut self,
        shop: Workshop<'_>,
        history: &History,
        tip: &str,
    ) -> Result<Environment> {
        let of_tip;
        let history = if history.commit() == tip {
            history
        } else {
            of_tip = shop.history(tip).await?;
            &of_tip
        };
        let choice = &self.dispatch.check;
        let environment =
            Box::pin(prepare::environment(shop, history, choice, Goal::Ready)).await?;
        self.cx.save_shell(&self.receipt.run_id, shop.host)?;
        self.check = choice.or_detected(environment.detected_check.as_ref());
        self.receipt.environment = environment.record.clone();
        let fault = self.receipt.environment.fault.take();
        self.note_fault(fault);
        if self.check.is_none() && self.dispatch.grant.level == Autonomy::Autonomous {
            let warning = "no check is set, so nothing tests this change before it lands";
            self.warn(vec![warning.to_owned()]);
        }
        Ok(environment)
    }

    /// A check that was set and cannot start stops the run, before anything is spent. After a
    /// detected set-up has failed it is not tried, since mending that may bring its program.
    async fn ensure_check_can_start(&mut self, workdir: &Workdir<'_>) -> Result<()> {
        let Some(command) = self
            .check
            .as_ref()
            .filter(|_| self.receipt.environment.fault.is_none())
        else {
            return Ok(());
        };
        let is_tasks_own = self.task.options.check.is_some();
        match workdir.why_it_cannot_start(command, is_tasks_own).await? {
            Some(why) if !self.receipt.environment.is_check_detected => {
                Err(Problem::new(Code::SetupFailed, why).hint(check::MISSING_PROGRAM_HINT))
            }
            fault => {
                self.note_fault(fault);
                Ok(())
            }
        }
    }

    /// Records that something which was detected does not work. The task may be to mend it.
    pub(super) fn note_fault(&mut self, fault: Option<String>) {
        if let Some(fault) = fault
            && self.receipt.environment.fault.is_none()
        {
            self.warn(vec![self.cx.secrets().redacted(&fault)]);
            self.receipt.environment.fault = Some(fault);
        }
    }

    async fn earlier_work(&self, repository: &Repository, base: &Base) -> Result<Start> {
        let afresh = |earlier| Start {
            base: base.commit.clone(),
            commit: base.commit.clone(),
            replay: None,
            earlier,
            concerns: Vec::new(),
        };
        // What has been pushed is in the base, unless a person has undone it since.
        let pushed = self.task.open_pull_request().map(|pull| &pull.artifact_id);
        let Some(id) = self
            .task
            .artifact_id
            .as_ref()
            .filter(|id| pushed != Some(id))
        else {
            return Ok(afresh(Earlier::default()));
        };
        let (artifact, content) = lookup::artifact(self.cx, id.as_str()).await?;
        let Some(commits) = artifact.commits.clone() else {
            let said = format!(
                "# What you wrote earlier\n\nNone of it is in the files.\n\n{}",
                String::from_utf8_lossy(&content)
            );
            return Ok(afresh(Earlier {
                setbacks: vec![said],
                ..Earlier::default()
            }));
        };
        commits::obtain(self.cx, &self.task.id, &commits.result).await?;
        let replay = repository.replay(&commits, &base.commit).await?;
        if !replay.conflicts.is_empty()
            && BaseMerges(repository)
                .merged_in(&commits.base)
                .await?
                .is_some()
        {
            let lost = "A branch has moved since you resolved its conflicts, so your last change is not in the files.";
            return Ok(afresh(Earlier {
                setbacks: vec![lost.to_owned()],
                ..Earlier::default()
            }));
        }
        let has_changes = replay.tree != repository.tree_of(&base.commit).await?;
        let commit = repository
            .private_commit(&replay.tree, Some(&base.commit), EARLIER_WORK)
            .await?;

        let mut tx = self.cx.read().await?;
        let run: Receipt = tx.get(artifact.run_id.as_str()).await?;
        let mut setbacks =
            prompt::failures(run.check.as_ref(), &run.hooks, run.proof.check_at_base);
        let decisions: Vec<Decision> = tx.all(Filter::of(&self.task.id)).await?;
        let conflict = decisions.into_iter().find(|one| {
            one.subject == Subject::MergeConflict && one.run_id.as_ref() == Some(&artifact.run_id)
        });
        let unlanded = self.task.unlanded.clone().map(|unlanded| unlanded.reason);
        let unlanded = unlanded.or(conflict.map(|conflict| conflict.summary));
        setbacks.extend(unlanded.map(|reason| format!("It could not land: {reason}.")));
        if run.purpose == Purpose::Amendment {
            setbacks.push("A person has edited your files by hand since your last turn. Read them again, and keep those edits.".to_owned());
        }
        let message = artifact.commit_message.unwrap_or_default();
        let earlier = Earlier {
            answer: artifact.reason.unwrap_or_default(),
            subject: message.lines().next().map(str::to_owned),
            has_changes,
            conflicts: replay.conflicts.clone(),
            setbacks,
            ..Earlier::default()
        };
        let mut concerns = artifact.concerns;
        // These concerns were about the earlier run's base, and this run has its own.
        concerns.retain(|concern| concern.kind != ConcernKind::MissingPrerequisite);
        concerns.extend(replay.conflicts.iter().map(Conflict::if_untouched));
        Ok(Start {
            base: base.commit.clone(),
            commit,
            replay: Some(replay),
            earlier,
            concerns,
        })
    }

    /// Records the changes that the profile refused. Any such change fails the run.
    async fn enforce_profile(&self, collected: &Collected) -> Result<()> {
        let Some(first) = collected.refused.first() else {
            return Ok(());
        };
        for denial in &collected.refused {
            self.supervision.tell(Step::Denied(denial.clone())).await;
        }
        let paths: Vec<&str> = collected
            .refused
            .iter()
            .map(|denial| denial.subject.as_str())
            .collect();
        let message = format!(
            "the agent changed {}, which is not allowed: {}",
            some_of(&paths),
            first.reason
        );
        Err(Problem::new(Code::ProfileViolation, message)
            .hint("those changes were dropped, and the rest is kept"))
    }
}

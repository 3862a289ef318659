//! Puts a change through all that stands between it and its card: the user's hooks, the check, and
//! the further runs of the check that make its proof.

use std::path::PathBuf;
use std::time::Duration;

use reeve_core::artifact::Commits;
use reeve_core::proof::{Finding, Proof, TestFiles};
use reeve_core::receipt::{Check, CheckCommand, HookRun, HookStatus, Receipt};
use reeve_core::transcript::Step;
use reeve_gateway::Supervision;
use reeve_repo::Prover;
use reeve_repo::{Collected, History};

use super::check::{self, Checked};
use super::environment::Environment;
use super::hooks::{self, Hooked};
use super::{Source, Workshop};
use crate::Result;
use crate::context::config::CheckChoice;

pub(crate) struct Examiner<'a> {
    pub shop: Workshop<'a>,
    /// The history of the changes' base.
    pub history: &'a History,
    /// The tip of the target branch.
    pub tip: &'a str,
    pub environment: &'a Environment,
    /// Where its workdirs are made, one at a time.
    pub folder: PathBuf,
    /// The time limit of each step. A slow agent must not make a check time out.
    pub timeout: Duration,
    pub check: Option<CheckCommand>,
    /// How the check was chosen.
    pub choice: &'a CheckChoice,
}

/// A change as the hooks have left it, and how it fared.
#[derive(Clone)]
pub(crate) struct Examined {
    pub collected: Collected,
    pub commit_message: String,
    pub hooks: Vec<HookRun>,
    pub check: Option<Check>,
    /// The detected set-up command that failed, if one did.
    pub fault: Option<String>,
    pub warnings: Vec<String>,
}

impl Examined {
    pub fn failed_check(&self) -> Option<&Check> {
        self.check.as_ref().filter(|check| !check.passed)
    }

    pub fn failed_hooks(&self) -> impl Iterator<Item = &HookRun> {
        self.hooks
            .iter()
            .filter(|hook| hook.status == HookStatus::Failed)
    }

    pub fn has_passed(&self) -> bool {
        self.failed_check().is_none() && self.failed_hooks().next().is_none()
    }

    pub fn record_on(&self, receipt: &mut Receipt) {
        receipt.hooks.clone_from(&self.hooks);
        receipt.check.clone_from(&self.check);
    }
}

impl Examiner<'_> {
    pub async fn examine(&self, collected: Collected, commit_message: String) -> Result<Examined> {
        let supervision = self.supervision();
        let shop = Workshop {
            supervision: &supervision,
            ..self.shop
        };
        let result = collected.commits.result.clone();
        let request = hooks::Request {
            folder: self.folder.clone(),
            source: self.source(&result),
            environment: self.environment,
        };
        let Hooked {
            collected,
            commit_message,
            hooks,
            mut warnings,
        } = Box::pin(hooks::run(shop, request, collected, commit_message)).await?;
        let (check, fault) = match self.check(&collected.commits.result).await? {
            Some(Checked { check, fault }) => (Some(check), fault),
            None => (None, None),
        };
        warnings.extend(
            check
                .as_ref()
                .and_then(|check| check::note_on_hidden(check, self.history.hidden())),
        );
        Ok(Examined {
            collected,
            commit_message,
            hooks,
            check,
            fault,
            warnings,
        })
    }

    /// Whether the check passes without the change.
    pub async fn check_at_base(&self, change: &Collected) -> Result<Option<Finding>> {
        if change.paths.is_empty() {
            return Ok(Some(Finding::Failed));
        }
        self.finding("without the change", Some(&change.commits.base))
            .await
    }

    /// Runs those further checks that apply. `at_base` is what is known of the base already.
    pub async fn prove(&self, examined: &Examined, at_base: Option<Finding>) -> Result<Proof> {
        let mut proof = Proof {
            check_at_base: at_base,
            ..Proof::default()
        };
        match &examined.check {
            Some(check) if check.passed => {
                self.prove_tests(&examined.collected.commits, check, &mut proof)
                    .await?
            }
            Some(_) if at_base.is_none() => {
                proof.check_at_base = self.check_at_base(&examined.collected).await?
            }
            _ => {}
        }
        Ok(proof)
    }

    async fn prove_tests(&self, change: &Commits, check: &Check, proof: &mut Proof) -> Result<()> {
        let files = TestFiles {
            patterns: self.shop.settings.tests.as_deref(),
            scripts: &reeve_project::scripts_in(&check.command, check.folder.as_deref()),
        };
        let variants = Prover(self.shop.repository).variants(change, files).await?;
        let alone = variants.tests_alone.as_deref();
        proof.tests_without_change = self.finding("with only the change's tests", alone).await?;
        let original = variants.with_original_tests.as_deref();
        proof.original_tests = self.finding("with the original tests", original).await?;
        Ok(())
    }

    async fn finding(&self, variant: &str, commit: Option<&str>) -> Result<Option<Finding>> {
        let Some(commit) = commit else {
            return Ok(None);
        };
        let text = format!("running the check {variant}");
        self.shop.supervision.tell(Step::Notice { text }).await;
        let checked = self.check(commit).await?;
        Ok(checked.map(|checked| Finding::of(checked.check.passed)))
    }

    async fn check(&self, commit: &str) -> Result<Option<Checked>> {
        let Some(command) = &self.check else {
            return Ok(None);
        };
        let supervision = self.supervision();
        let shop = Workshop {
            supervision: &supervision,
            ..self.shop
        };
        let request = check::Request {
            folder: self.folder.clone(),
            source: self.source(commit),
            command,
            choice: self.choice,
        };
        check::run(shop, request, Some(self.environment))
            .await
            .map(Some)
    }

    fn supervision(&self) -> Supervision {
        Supervision {
            deadline: tokio::time::Instant::now() + self.timeout,
            ..self.shop.supervision.clone()
        }
    }

    fn source<'b>(&'b self, commit: &'b str) -> Source<'b> {
        Source {
            history: self.history,
            commit,
            tip: self.tip,
        }
    }
}

//! The state of a run, and what every kind of run does with it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reeve_core::allowlist::Tool;
use reeve_core::artifact::Concern;
use reeve_core::attachment::Attachment;
use reeve_core::open_web::Material;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::HiddenFile;
use reeve_core::receipt::{CheckCommand, Receipt, SandboxLevel};
use reeve_core::task::{Purpose, Task};
use reeve_core::text::headline;
use reeve_gateway::{Supervision, Toolbox, Upstream, await_provider};
use reeve_repo::{Cached, Checkout, Exported, Graph, History, Repository};
use reeve_sandbox::Host;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::briefing::{self, Briefing};
use super::conversation::Conversation;
use super::meter::RunMeter;
use crate::closing::product::Product;
use crate::context::progress::{Progress, Watcher};
use crate::context::{host, schema};
use crate::dispatch::Dispatch;
use crate::spend::ledger;
use crate::workdir::environment::Environment;
use crate::workdir::{AGENT_WORKDIR, Source, Workdir, Workshop, collect};
use crate::{Context, Result, tools};

/// How many hidden files a receipt names.
const MAX_NAMED_HIDDEN: usize = 50;

/// The state of one run, from its admission until it is closed.
pub(crate) struct Work<'a> {
    pub cx: &'a Context,
    pub task: &'a Task,
    pub dispatch: &'a Dispatch,
    pub watcher: &'a Watcher,
    pub supervision: Supervision,
    pub receipt: Receipt,
    /// The result so far. It is kept however the run ends.
    pub product: Option<Product>,
    /// Whether the run starts from the branch that the user has checked out. [`Self::origin`] sets
    /// it.
    pub is_on_users_branch: bool,
    /// Problems with the run's base commit.
    pub concerns: Vec<Concern>,
    /// The search for edits of the user that the base leaves out, while it is under way.
    pub(super) unseen_edits: Option<JoinHandle<Result<Vec<String>>>>,
    /// The check of a diff, once the project has been looked at.
    pub check: Option<CheckCommand>,
    /// The prompt sections that hold the project's guides, such as `AGENTS.md`.
    pub(super) guides: Vec<String>,
    pub(super) briefing: Briefing,
    /// The images and PDFs for the harness to send.
    pub(super) media: Vec<Attachment>,
    /// The folder with the files of the task's attachments.
    pub(super) attachments: Option<PathBuf>,
    /// The answer that this run has last saved as files.
    pub(super) saved_text: String,
    /// Opened for the first turn, when there is a checkout for the code graph to read.
    pub(super) toolbox: Option<Arc<dyn Toolbox>>,
    pub(super) conversation: Conversation,
    /// Set by the tool `reeve.task.escalate`.
    question: Arc<OnceLock<String>>,
    /// The checkout that this run shares with others, if it has none of its own.
    borrowed: Option<Cached<Exported>>,
}

impl<'a> Work<'a> {
    pub fn new(
        cx: &'a Context,
        task: &'a Task,
        dispatch: &'a Dispatch,
        watcher: &'a Watcher,
        supervision: Supervision,
        receipt: Receipt,
    ) -> Self {
        Self {
            cx,
            task,
            dispatch,
            watcher,
            supervision,
            receipt,
            product: None,
            is_on_users_branch: false,
            concerns: Vec::new(),
            unseen_edits: None,
            check: None,
            guides: Vec::new(),
            media: Vec::new(),
            attachments: None,
            saved_text: String::new(),
            briefing: Briefing::default(),
            toolbox: None,
            conversation: Conversation::new(cx, task),
            question: Arc::default(),
            borrowed: None,
        }
    }

    /// Checks that a sandbox can be built, and returns what the run's sandboxes see of this
    /// machine.
    pub(super) async fn open_sandbox(&mut self) -> Result<Host> {
        self.warn(self.dispatch.warnings.clone());
        self.await_provider().await?;
        let host = self.cx.host_for_run(self.dispatch.access.harness.program());
        self.warn(host.warnings.clone());
        if let Err(problem) = host::probe(&host).await {
            self.receipt.enforcement.sandbox = SandboxLevel::None;
            return Err(problem);
        }
        Ok(host)
    }

    pub(super) async fn gather_briefing(&mut self) -> Result<()> {
        self.briefing = briefing::brief_agent(self.cx, self.task, self.dispatch).await?;
        self.receipt
            .handed_over
            .clone_from(&self.briefing.handed_over);
        self.warn(self.briefing.warnings.clone());
        self.load_attachments().await
    }

    /// Returns the receipt, with any failure in its `error`, and the result to keep.
    pub(super) fn end(mut self, outcome: Result<()>) -> (Receipt, Option<Product>) {
        self.receipt.error = outcome.err();
        if let Some(error) = &self.receipt.error {
            let reason = format!(
                "{} failed: {}",
                self.dispatch.access.provider(),
                headline(&error.message, 200)
            );
            let reason = self.cx.secrets().redacted(&reason);
            let successors = &self.dispatch.successors;
            self.receipt.handed_to = match error.provider_failure {
                Some(failure) if failure.is_outage() => successors.after_outage(reason),
                // A fallback that its provider turns down, as for a wrong name, gives way to the next.
                Some(_) if self.task.takeover.is_some() => successors.after_failure(reason),
                _ => None,
            };
        }
        self.receipt.question = self.question.get().cloned();
        (self.receipt, self.product)
    }

    /// If the provider is paused, waits until a probe succeeds. No checkout is made or set up
    /// before then.
    async fn await_provider(&self) -> Result<()> {
        let Dispatch { access, stall, .. } = self.dispatch;
        if access.model.is_empty() {
            return Ok(());
        }
        let pause = self.cx.read().await?.pause_of(access.provider()).await?;
        if pause.is_none() {
            return Ok(());
        }
        let Some(upstream) = self.upstream()? else {
            return Ok(());
        };
        await_provider(upstream, &access.model, *stall, &self.supervision).await
    }

    pub(super) fn meter(&self) -> RunMeter {
        RunMeter {
            cx: self.cx.clone().into(),
            run: self.receipt.run_id.clone(),
            provider: self.dispatch.access.provider(),
            watcher: self.watcher.clone(),
        }
    }

    pub(super) fn upstream(&self) -> Result<Option<Upstream>> {
        let access = &self.dispatch.access;
        let Some(mut endpoint) = access.endpoint.clone() else {
            return Ok(None);
        };
        // A live check must report a provider's failure, not wait until the provider recovers. Nor
        // need a run wait if another provider can take over.
        if self.task.next == Purpose::LiveCheck || self.dispatch.successors.has_other_provider() {
            endpoint.patience = Duration::ZERO;
        }
        let upstream = Upstream::new(endpoint, access.prices.clone(), Arc::new(self.meter()))?;
        Ok(Some(upstream.with_attachments(&self.task.attachments)))
    }

    /// Whether the agent has asked a question. If so, no result is required of it.
    pub(super) fn has_escalated(&self) -> bool {
        self.question.get().is_some()
    }

    /// The JSON of `answer`, or what is wrong with it; `None` if the activity has no output schema.
    pub(super) fn output(&self, answer: &str) -> Option<std::result::Result<Value, Vec<String>>> {
        let activity = &self.dispatch.capability.activity;
        let declared = activity.output_schema_json.clone()?;
        Some(schema::conforming(&declared.into(), answer))
    }

    pub(super) fn take_output(&mut self) -> Result<()> {
        if self.has_escalated() {
            return Ok(());
        }
        let (Some(Product::Document(answer)) | Some(Product::Diff { reason: answer, .. })) =
            &self.product
        else {
            return Ok(());
        };
        self.receipt.output = self
            .output(answer)
            .transpose()
            .map_err(|faults| unfit_output(&faults))?;
        Ok(())
    }

    pub(super) async fn toolbox(&mut self) -> Result<Arc<dyn Toolbox>> {
        if let Some(toolbox) = &self.toolbox {
            return Ok(toolbox.clone());
        }
        let cx = self.cx;
        let checkout = self.checkout().work();
        let graph = Graph {
            root: if checkout.is_dir() {
                checkout
            } else {
                cx.root().to_owned()
            },
            profile: self.dispatch.profile.clone(),
            cache: cx.data_folder().join("graph"),
            manifest: cx.task_folder(&self.task.id).join("manifest"),
        };
        let tools = &self.dispatch.capability.activity.tools;
        let (registry, warnings) =
            tools::run_tools(cx, &self.receipt, self.question.clone(), tools, graph).await?;
        self.warn(warnings);
        Ok(self.toolbox.insert(Arc::new(registry)).clone())
    }

    /// Whether the agent may have a turn to repair its answer. It may unless a cap is used up.
    pub(super) async fn may_repair(&self) -> Result<bool> {
        let mut tx = self.cx.read().await?;
        let position =
            ledger::position(&mut tx, &self.receipt.run_id, jiff::Timestamp::now()).await?;
        Ok(!position.is_spent())
    }

    pub(super) fn workshop<'b>(
        &self,
        repository: &'b Repository,
        host: &'b Host,
        supervision: &'b Supervision,
    ) -> Workshop<'b>
    where
        'a: 'b,
    {
        Workshop {
            cx: self.cx,
            repository,
            host,
            profile: &self.dispatch.profile,
            settings: &self.dispatch.settings,
            branch: self.task.target_branch.as_deref(),
            supervision,
            watcher: self.watcher,
        }
    }

    /// Makes the agent's workdir.
    pub(super) async fn lay_out<'b>(
        &mut self,
        shop: Workshop<'b>,
        source: Source<'_>,
        environment: &Environment,
    ) -> Result<Workdir<'b>> {
        let folder = self.cx.task_folder(&self.task.id).join(AGENT_WORKDIR);
        let workdir = shop.lay_out(folder, source, environment).await?;
        self.warn_of_unseen_edits(shop.repository).await;
        self.note_checkout(&workdir.exported, source.history)?;
        Ok(workdir)
    }

    fn note_checkout(&mut self, exported: &Exported, history: &History) -> Result<()> {
        self.warn(exported.warnings.clone());
        self.note_hidden(exported.hidden.clone());
        self.learn_project(Some(&self.checkout().work()), Some(history))
    }

    pub(super) fn has_shell(&self) -> bool {
        self.dispatch
            .capability
            .activity
            .tools
            .allows(Tool::ProcSpawn)
    }

    /// Lists the files that are hidden from the agent on the receipt, credentials first.
    pub(super) fn note_hidden(&mut self, mut hidden: Vec<HiddenFile>) {
        let named = &mut self.receipt.hidden_files;
        hidden.retain(|file| !named.iter().any(|other| other.path == file.path));
        self.receipt.hidden_count += hidden.len();
        named.extend(hidden);
        named.sort_by_key(|file| file.holds.is_none());
        named.truncate(MAX_NAMED_HIDDEN);
        if self.dispatch.sees(Material::Repository) {
            self.briefing.name_credentials(named);
        }
    }

    /// The checkout that all read-only runs share.
    pub(super) async fn borrow_files(
        &mut self,
        shop: Workshop<'_>,
        source: Source<'_>,
    ) -> Result<Checkout> {
        let copy = shop.reading_copy(source).await?;
        let exported = copy.about.clone();
        self.borrowed = Some(copy);
        self.warn_of_unseen_edits(shop.repository).await;
        self.note_checkout(&exported, source.history)?;
        Ok(self.checkout())
    }

    fn checkout(&self) -> Checkout {
        let borrowed = self
            .borrowed
            .as_ref()
            .map(|copy| Checkout::at(copy.folder.clone()));
        borrowed.unwrap_or_else(|| collect::checkout_of(self.cx, &self.receipt))
    }

    pub(super) fn warn(&mut self, warnings: Vec<String>) {
        for warning in &warnings {
            self.watcher.tell(Progress::Warning(warning.clone()));
        }
        self.receipt.warnings.extend(warnings);
    }
}

pub(crate) fn unfit_output(faults: &[String]) -> Problem {
    Problem::new(
        Code::InvalidOutput,
        format!(
            "the output does not fit the activity's schema: {}",
            faults.join("; ")
        ),
    )
}

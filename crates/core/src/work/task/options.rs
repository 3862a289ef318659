//! The options that a task is run with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::autonomy::Autonomy;
use crate::money::Usd;
use crate::provider::{BackendChoice, Effort, Fallback, Provider};
use crate::receipt::CapKind;

/// The operator's word on how a task runs. It is kept for the task's later runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RunOptions {
    /// Whose model to use; the first that is ready unless set.
    pub provider: Option<Provider>,
    /// The provider's name for the model.
    pub model: Option<String>,
    pub backend: Option<BackendChoice>,
    /// The harness, in place of the provider's own CLI: another CLI, `opencode`, or a declared program.
    #[serde(alias = "harness")]
    pub executor: Option<String>,
    /// The filesystem profile, in place of the capability's.
    pub profile: Option<String>,
    /// A command to run on the result, in the sandbox.
    pub check: Option<String>,
    /// Where `check` runs, from the repository's top. At the top unless set.
    pub check_folder: Option<String>,
    /// Where to save the document, from the repository's top. A folder ends in `/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub save: Option<String>,
    /// Give the agent the uncommitted edits too.
    pub include_dirty: bool,
    /// The cap on the run, and on all that reeve then starts by itself for the task.
    pub max_cost_usd: Option<Usd>,
    /// For a plan: the cap of each of its tasks, and of its planning run unless `max_cost_usd` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_cap_usd: Option<Usd>,
    /// A cap on the run's tokens, input and output together.
    pub max_tokens: Option<u64>,
    pub cap: Option<CapKind>,
    /// What the run is expected to cost, in place of reeve's estimate.
    pub estimate_usd: Option<Usd>,
    /// Stop the run after this long.
    pub timeout_seconds: Option<u64>,
    /// How often the agent may try again after its check or a hook has failed.
    pub repairs: Option<u32>,
    /// The models that take the work over in turn, each as `PROVIDER` or `PROVIDER:MODEL`.
    pub fallback: Option<Vec<Fallback>>,
    /// How hard the model thinks.
    pub effort: Option<Effort>,
    /// Unlike the rest, a level that grants as much as the setting is used up by one run.
    pub autonomy: Option<Autonomy>,
}

impl RunOptions {
    /// These options, with `earlier` supplying those that are unset.
    pub fn over(self, earlier: Self) -> Self {
        // A model belongs to its provider.
        let same_provider = self.provider.is_none() || self.provider == earlier.provider;
        let keeps_executor = same_provider && self.backend != Some(BackendChoice::Http);
        let earlier_model = if same_provider { earlier.model } else { None };
        let earlier_executor = if keeps_executor {
            earlier.executor
        } else {
            None
        };
        Self {
            provider: self.provider.or(earlier.provider),
            model: self.model.or(earlier_model),
            backend: self.backend.or(earlier.backend),
            executor: self.executor.or(earlier_executor),
            profile: self.profile.or(earlier.profile),
            check_folder: if self.check.is_some() {
                self.check_folder
            } else {
                earlier.check_folder
            },
            check: self.check.or(earlier.check),
            save: self.save.or(earlier.save),
            include_dirty: self.include_dirty || earlier.include_dirty,
            max_cost_usd: self.max_cost_usd.or(earlier.max_cost_usd),
            task_cap_usd: self.task_cap_usd.or(earlier.task_cap_usd),
            max_tokens: self.max_tokens.or(earlier.max_tokens),
            cap: self.cap.or(earlier.cap),
            estimate_usd: self.estimate_usd.or(earlier.estimate_usd),
            timeout_seconds: self.timeout_seconds.or(earlier.timeout_seconds),
            repairs: self.repairs.or(earlier.repairs),
            fallback: self.fallback.or(earlier.fallback),
            effort: self.effort.or(earlier.effort),
            autonomy: self.autonomy.or(earlier.autonomy),
        }
    }

    /// Only the options that choose the model and how it is reached.
    pub fn runner(&self) -> Self {
        let Self {
            provider,
            model,
            backend,
            executor,
            ..
        } = self.clone();
        Self {
            provider,
            model,
            backend,
            executor,
            ..Self::default()
        }
    }
}

//! An activity: an instruction, a tool allowlist and a filesystem profile.

use serde::Deserialize;

use crate::allowlist::{Allowlist, OnDenial};
use crate::profile::UNRESTRICTED;
use crate::provider::{BackendChoice, Provider};

named_enum! {
    pub enum ActivityType as "activity type" {
        AgentLoop = "agent_loop",
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Activity {
    #[serde(rename = "type")]
    pub kind: ActivityType,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub instruction: String,
    #[serde(default)]
    pub tools: Allowlist,
    #[serde(default)]
    pub on_denial: OnDenial,
    #[serde(rename = "fsProfile")]
    fs_profile: Option<String>,
    pub provider: Option<Provider>,
    pub model: Option<String>,
    pub backend: Option<BackendChoice>,
    pub wall_clock_timeout_seconds: Option<u64>,
}

impl Activity {
    pub fn profile(&self) -> &str {
        self.fs_profile.as_deref().unwrap_or(UNRESTRICTED)
    }
}

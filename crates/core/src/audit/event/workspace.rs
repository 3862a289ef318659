//! Events about the workspace itself: its location, its settings, and who may act in it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{EventData, EventKind};
use crate::autonomy::{Autonomy, Levels};
use crate::budget::{Cap, Period, Scope};
use crate::id::WorkspaceId;
use crate::money::Usd;
use crate::receipt::SandboxLevel;
use crate::token::Token;
use crate::workspace::FileChange;

event_data! {
    pub struct WorkspaceMoved {
        pub from: String,
        pub to: String,
    }

    pub struct WorkspaceAdopted {
        pub from: String,
        pub to: String,
    }

    pub struct WorkspaceJoined {
        pub workspace_id: WorkspaceId,
        pub to: WorkspaceId,
        /// Set only in the copy of the event on the log of `to`.
        #[serde(flatten)]
        pub shared: Option<SharedLimits>,
    }

    pub struct WorkspaceTrusted {
        pub sha256: String,
        pub files: Vec<String>,
        pub changes: Vec<FileChange>,
    }

    /// The workspace was copied from SQLite to PostgreSQL.
    pub struct StoreMoved {
        pub origin: String,
    }

    #[derive(Deserialize)]
    pub struct BudgetSet {
        #[serde(flatten)]
        pub scope: Scope,
        /// `None` where a cap was removed.
        pub caps: BTreeMap<Period, Option<Usd>>,
        pub time_zone: Option<String>,
    }

    /// `reeve sandbox` ran a command.
    pub struct SandboxStarted {
        pub profile: String,
        pub program: Option<String>,
        pub level: SandboxLevel,
    }

    pub struct ToolConnected {
        pub server: String,
        pub read_only: Vec<String>,
    }

    pub struct ToolDisconnected {
        pub server: String,
    }

    pub struct ToolGranted {
        #[serde(flatten)]
        pub scope: Scope,
        pub tools: Vec<String>,
    }

    pub struct ToolRevoked {
        #[serde(flatten)]
        pub scope: Scope,
        pub tools: Vec<String>,
    }

    /// The server refused a request.
    pub struct AccessDenied {
        pub request: String,
        pub reason: String,
    }

    #[derive(Deserialize)]
    pub struct WebhookDropped {
        /// The sequence number of the event that the dropped message was about.
        pub event: i64,
        pub error: String,
    }
}

/// The caps and levels that apply to both workspaces after one joins the other.
#[derive(Debug, Clone, Serialize)]
pub struct SharedLimits {
    pub caps: Vec<Cap>,
    pub levels: Levels,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NewLevel {
    #[serde(flatten)]
    pub scope: Scope,
    /// `None` where the setting was removed.
    pub level: Option<Autonomy>,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum AutonomyChanged {
    Set(NewLevel),
    /// reeve lowered the level after a violation.
    Demoted(NewLevel),
}

impl EventData for AutonomyChanged {
    fn kind(&self) -> EventKind {
        match self {
            Self::Set(_) => EventKind::AutonomySet,
            Self::Demoted(_) => EventKind::AutonomyDemoted,
        }
    }
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum TokenChanged {
    Created(Token),
    Revoked(Token),
}

impl EventData for TokenChanged {
    fn kind(&self) -> EventKind {
        match self {
            Self::Created(_) => EventKind::TokenCreated,
            Self::Revoked(_) => EventKind::TokenRevoked,
        }
    }
}

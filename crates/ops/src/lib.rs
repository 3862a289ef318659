//! Each thing that a user can ask of reeve, defined once: a typed request that checks itself, and its response.
//!
//! The CLI builds a request from its flags. The API and MCP read one from JSON, and are generated from [`table`].

// To prove that an operation is `Send`, the compiler walks all the engine's futures that it awaits.
#![recursion_limit = "256"]

pub mod agents;
pub mod decisions;
pub mod forge;
pub mod history;
pub mod mcp;
pub mod options;
pub mod plans;
pub mod runs;
pub mod schedules;
pub mod servers;
pub mod sessions;
pub mod spend;
pub mod table;
pub mod tasks;

use reeve_core::id::WorkspaceId;
use reeve_core::page::PageRequest;
use reeve_core::problem::{Code, Problem};
use reeve_engine::{Context, Watcher};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

type Result<T> = std::result::Result<T, Problem>;

/// A request. The comments on its fields are what the OpenAPI document and an MCP client show.
pub trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    type Response: Serialize + JsonSchema + Send;

    fn run(self, call: &Call) -> impl Future<Output = Result<Self::Response>> + Send;
}

/// Who asks, and on which workspace.
#[derive(Clone)]
pub struct Call {
    pub cx: Context,
    /// The part of a list to return.
    pub page: PageRequest,
    pub watcher: Watcher,
    /// Whether the caller may loosen a guard. An MCP client may not, without `--allow-decisions`.
    pub may_decide: bool,
    /// The workspaces that the caller's token opens. `None` means all.
    pub opens: Option<Vec<WorkspaceId>>,
}

impl Call {
    /// A call by the operator, which returns whole lists.
    pub fn new(cx: Context) -> Self {
        Self {
            cx,
            page: PageRequest::first(u32::MAX),
            watcher: Watcher::default(),
            may_decide: true,
            opens: None,
        }
    }

    pub fn paged(&self, page: PageRequest) -> Self {
        Self {
            page,
            ..self.clone()
        }
    }

    pub fn watched(&self, watcher: &Watcher) -> Self {
        Self {
            watcher: watcher.clone(),
            ..self.clone()
        }
    }
}

fn invalid(message: impl ToString) -> Problem {
    Problem::new(Code::InvalidInput, message.to_string())
}

//! Poll the forge.

use reeve_engine::forge::poll::{self, Synced};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Call, Operation, Result};

#[derive(Deserialize, JsonSchema)]
pub struct SyncForge {}

impl Operation for SyncForge {
    type Response = Synced;

    async fn run(self, call: &Call) -> Result<Synced> {
        Box::pin(poll::sync(&call.cx, &call.watcher)).await
    }
}

//! The grants and the servers that the operator's `config.toml` has now, which may not be those that
//! this process started with.

use super::config::Agents;
use crate::{Context, Result};

/// The grants that are in force now.
pub fn current(cx: &Context) -> Result<Agents> {
    Ok(cx.config.current()?.agents)
}

/// The names of the servers that are connected now.
pub fn servers(cx: &Context) -> Result<Vec<String>> {
    Ok(cx.config.current()?.tools.into_keys().collect())
}

//! The grants and the servers that the operator's `config.toml` has now, which may not be those that
//! this process started with.

use reeve_core::problem::{Code, Problem};
use reeve_harness::Server;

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

/// The server that is now connected as `name`.
pub(crate) fn server(cx: &Context, name: &str) -> Result<Server> {
    let server = cx.config.current()?.tools.remove(name);
    server.ok_or_else(|| not_connected(name))
}

pub(crate) fn not_connected(name: &str) -> Problem {
    Problem::new(
        Code::NotFound,
        format!("no server called `{name}` is connected"),
    )
}

//! The gateway is a sandbox's only way out. It meters requests to a model and adds the key, checks
//! an agent's calls against its allowlist, serves reeve's tools, and tunnels to the hosts on the
//! egress list.
//!
//! It knows the providers' APIs and prices, and nothing of the program that sends the requests.

pub mod api;
mod failure;
#[cfg(test)]
mod fuzz;
mod mcp;
mod meter;
mod prices;
mod server;
mod supervision;
mod toolbox;
mod vendor;
mod webhook;

pub use self::failure::{Flaw, ProviderError};
pub use self::mcp::{answer_mcp, serve_stdio};
pub use self::meter::{LedgerGuard, Meter, ProbeTurn, Reservation};
pub use self::prices::{
    Download, PRICES_URL, PriceChange, PriceLine, PriceSource, Prices, Rates, without_window,
};
pub use self::server::upstream::{causes, client_for};
pub use self::server::{
    ApiKey, BuiltIns, Closed, DENIAL_HINT, Destination, Endpoint, Gateway, LastFailure, MCP_PATH,
    ToolGuard, ToolNames, Upstream, await_provider, denial, permit, termination,
};
pub use self::supervision::{Supervision, Web, cancelled, stalled, timed_out};
pub use self::toolbox::{MAX_RESULT_BYTES, ToolSpec, Toolbox, as_text, is_a_name};
pub use self::vendor::{Vendor, vendor};
pub use self::webhook::post_json;

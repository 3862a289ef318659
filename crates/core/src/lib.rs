//! reeve's rules as plain data and functions. Nothing here does I/O, reads a clock or is async.

#[macro_use]
mod named;

pub mod actor;
pub mod asset;
pub mod audit;
mod guards;
pub mod id;
pub mod moment;
pub mod page;
pub mod problem;
mod spend;
pub mod text;
mod work;
pub mod workspace;

pub use self::guards::{
    allowlist, autonomy, changes, credentials, egress, open_web, profile, runs_unasked, secrets,
    token,
};
pub use self::spend::{budget, money, outage, provider};
pub use self::work::{
    artifact, attachment, citations, comments, commit_message, conflict, contract, decision,
    destination, failing_lines, forge, knowledge, patch, plan, proof, receipt, router, schedule,
    session, sheet, task, transcript, tree, worker,
};

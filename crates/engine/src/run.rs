//! One attempt at a task. Start at `stages.rs`.

pub mod activity;
pub(crate) mod admit;
pub mod amend;
mod base;
mod briefing;
mod conversation;
mod diff;
mod document;
mod journal;
mod live_check;
mod meter;
mod notional;
mod prompt;
pub mod queries;
mod repair;
pub(crate) mod resolve;
mod routing;
mod shell;
pub(crate) mod stages;
pub mod start;
mod turn;
mod work;

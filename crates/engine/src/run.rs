//! One attempt at a task. Start at `stages.rs`.

pub mod activity;
pub(crate) mod admit;
pub mod amend;
mod attachments;
mod base;
mod briefing;
mod change_under_review;
mod citations;
mod conversation;
mod diff;
mod document;
mod journal;
mod knowledge;
mod live_check;
mod meter;
mod notional;
mod prompt;
pub mod queries;
mod repair;
pub(crate) mod resolve;
mod routing;
mod saving;
mod shell;
pub(crate) mod stages;
pub mod start;
mod turn;
mod work;

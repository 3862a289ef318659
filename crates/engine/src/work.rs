//! Stored work: tasks, their tree, their routing, their decisions, and autonomy levels.

pub(crate) mod ahead;
pub(crate) mod artifacts;
pub mod autonomy;
pub(crate) mod decisions;
pub mod import;
pub mod issues;
pub mod lookup;
pub(crate) mod plans;
pub(crate) mod pulls;
pub mod routing;
pub(crate) mod stack;
pub mod tasks;
pub mod tree;
pub mod verdict;

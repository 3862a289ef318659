//! Stored work: tasks, their tree, their routing, their decisions, and autonomy levels.

pub(crate) mod ahead;
pub(crate) mod artifacts;
pub mod autonomy;
pub(crate) mod decisions;
pub mod import;
pub mod lookup;
pub(crate) mod plans;
pub mod routing;
pub mod tasks;
pub mod tree;
pub mod verdict;

//! Verdicts: those of a person, and those that reeve gives itself under autonomy.

pub(crate) mod apply;
mod conflict;
pub mod decide;

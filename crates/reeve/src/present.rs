//! The view models and wording that the terminal and the dashboard share. Each only renders them.

pub mod card;
pub mod findings;
pub mod moves;
pub mod words;

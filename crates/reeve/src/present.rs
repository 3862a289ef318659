//! The view models and wording that the terminal and the dashboard share. Each only renders them.

pub mod card;
pub mod files;
pub mod findings;
pub mod labels;
pub mod links;
pub mod moves;
pub mod verdict;
pub mod words;

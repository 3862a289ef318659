//! Keeps tasks in step with their issues and pull requests. Nothing here calls a model.

mod answers;
pub mod comments;
mod follow;
mod intake;
mod looks;
pub mod poll;

//! What reeve knows of each ecosystem: how to recognise a project, set it up and test it, and which
//! of the user's files hold its dependencies.
//!
//! The facts are the tables in [`ecosystems`]. Each file in `languages/` reads one language's
//! manifests. Nothing here runs a command or writes a file.

mod detect;
pub mod ecosystems;
mod files;
mod languages;
mod packages;
mod project;
mod setup;

pub use self::detect::{check_of, detect};
pub use self::files::Files;
pub use self::packages::Packages;
pub use self::project::{Machine, Project};
pub use self::setup::{Setup, first_program, is_install, scripts_in};

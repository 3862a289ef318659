//! Opens a workspace, and looks after it and this machine's set-up.

pub mod adopt;
pub mod agents_tools;
pub mod checkout;
mod config_file;
pub mod connect;
pub mod doctor;
pub mod gc;
pub mod grant;
mod head;
pub mod login;
pub mod open;
pub mod policy;
pub mod project;
pub mod relocate;
pub mod sandbox;
pub mod tokens;
pub mod trust;
pub mod validate;
pub mod workspaces;

//! What an agent may do, read and reach, and what is kept from it.

pub mod allowlist;
pub mod autonomy;
pub mod changes;
pub mod credentials;
pub mod egress;
pub mod open_web;
pub mod profile;
pub mod runs_unasked;
pub mod secrets;
pub mod token;

//! Tasks and all that is on record about them.

pub mod artifact;
pub mod attachment;
pub mod citations;
pub mod comments;
pub mod commit_message;
pub mod conflict;
pub mod contract;
pub mod decision;
pub mod destination;
pub mod failing_lines;
pub mod forge;
pub mod knowledge;
pub mod patch;
pub mod plan;
pub mod proof;
pub mod receipt;
pub mod router;
pub mod schedule;
pub mod session;
pub mod sheet;
pub mod task;
pub mod transcript;
pub mod tree;
pub mod worker;

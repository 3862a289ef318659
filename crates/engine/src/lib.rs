//! reeve's use cases. Nothing here prints.
//!
//! Each folder imports only those that are declared above it, which `tests/layers.rs` holds it to.
//! `docs/internals/architecture.md` has a map.

pub mod context;

pub mod site;

pub mod work;

mod dispatch;

pub mod spend;

pub mod plan;

mod workdir;

pub mod landing;

pub mod report;

mod closing;

pub mod control;

pub mod tools;

pub mod review;

pub mod forge;

pub mod run;

pub mod schedule;

pub mod admin;

pub use reeve_gateway::{
    PriceChange, PriceLine, PriceSource, ToolSpec, Toolbox, answer_mcp, serve_stdio,
};
pub use reeve_harness::Server;
pub use reeve_repo::{folder_in_repository, path_in_repository};
pub use reeve_store::{Changes, Need, Search};

pub use self::context::catalog::Catalog;
pub use self::context::progress::{Progress, Watcher};
pub use self::context::{Context, Serving};

type Result<T> = std::result::Result<T, reeve_core::problem::Problem>;

#[cfg(test)]
mod tests;

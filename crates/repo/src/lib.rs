//! The user's repository, the private checkouts made from it, and landing their changes.
//!
//! git runs outside the sandbox only in folders that no agent has written.

mod amend;
mod change;
mod checkout;
mod credentials;
mod folder_cache;
mod git;
mod graph;
mod history;
mod hooks;
mod land;
mod merge;
mod origin;
mod private;
mod proof;
mod replay;
mod repository;
mod stand_in;

pub use self::amend::is_task_checkout;
pub use self::checkout::{
    Checkout, Collected, Collector, Contents, Exported, FileTimes, LeftOut, Preparation,
    is_plain_way, remove_folder,
};
pub use self::credentials::{credential_in, hiding_all_in, hiding_among, judge_file};
pub use self::folder_cache::{Cached, FolderCache, size_of};
pub use self::graph::{Graph, Symbol};
pub use self::history::History;
pub use self::hooks::Hook;
pub use self::land::Obstacle;
pub use self::merge::BaseMerges;
pub use self::origin::Address;
pub use self::private::{EARLIER_WORK, PrivateCommits};
pub use self::proof::{Prover, Variants};
pub use self::replay::Replay;
pub use self::repository::{
    Base, Head, Repository, folder_in_repository, git_version, path_in_repository,
};

type Result<T> = std::result::Result<T, reeve_core::problem::Problem>;

//! What reeve's tests share: a scripted model provider, and a throwaway world to run reeve in.

mod bulk;
mod fleet;
mod forge;
mod fuzz;
mod gitea;
mod measure;
mod model;
mod postgres;
mod process;
mod registry;
mod reply;
mod server;
mod strict;
mod terminal;
mod wire;
mod world;

pub use self::bulk::{plan_of, queue_of};
pub use self::fleet::Fleet;
pub use self::forge::Forge;
pub use self::fuzz::garbled_events;
pub use self::measure::{
    interleaved, median, memory, peak_resident, processor_time, run_metered, timed,
};
pub use self::model::{Call, Model};
pub use self::postgres::{Postgres, is_on_postgres};
pub use self::process::{Ran, Running, eventually, processes_with};
pub use self::registry::Registry;
pub use self::reply::{Reply, Tokens};
pub use self::server::Server;
pub use self::strict::Limits;
pub use self::terminal::Terminal;
pub use self::world::{KEY, World, document, has_only_loopback, on_opencode, project_root};

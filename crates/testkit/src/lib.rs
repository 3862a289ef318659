//! What reeve's tests share: a scripted model provider, and a throwaway world to run reeve in.

mod measure;
mod model;
mod reply;
mod server;
mod terminal;
mod wire;
mod world;

pub use self::measure::{interleaved, median, peak_resident, timed};
pub use self::model::{Call, Model};
pub use self::reply::{Reply, Tokens};
pub use self::server::Server;
pub use self::terminal::Terminal;
pub use self::world::{KEY, Ran, Running, World, document, eventually, processes_with, project_root};

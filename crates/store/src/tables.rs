//! The queries, one file per table or group of tables. Both databases run the same queries.

pub mod attachment;
pub mod audit;
pub mod bulk;
pub mod conversation;
pub mod learned;
pub mod ledger;
pub mod look;
pub mod memory;
pub mod outbox;
pub mod pause;
pub mod prune;
pub mod queue;
pub mod record;
pub mod schedule;
pub mod source;
pub mod token;
pub mod transcript;
pub mod unfinished;
pub mod worker;
pub mod workspace;

use crate::Tx;

/// Declares a wrapper around [`Tx`] that groups the queries on some tables, and the `Tx` method
/// that returns it.
macro_rules! parts {
    ($($(#[$doc:meta])* $name:ident by $method:ident;)+) => {$(
        $(#[$doc])*
        pub struct $name<'a> {
            tx: &'a mut Tx,
        }

        impl Tx {
            pub fn $method(&mut self) -> $name<'_> {
                $name { tx: self }
            }
        }
    )+};
}

parts! {
    /// The caps, the holds and what is spent.
    Ledger by ledger;
    /// The files that came with tasks.
    Attachments by attachments;
    /// The tasks that wait to run, and what sessions ask about them.
    Queue by queue;
    /// The work tree: what lies below a node, and what waits for what.
    Tree by tree;
    /// What the brief and other reports count and list.
    Overview by overview;
}

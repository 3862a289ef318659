//! One agent's conversation, which goes on from turn to turn.

mod inbox;

use std::path::PathBuf;

pub use self::inbox::MessageSender;
pub(crate) use self::inbox::{Delivery, Inbox};
use crate::cli::transcript::Transcript;
use crate::own_loop::Conversation;

/// Give the same session to [`crate::Harness::run`] again, and the agent remembers its earlier
/// turns.
#[derive(Debug, Default)]
pub struct Session {
    /// The agent's longest message in its latest turn, however that turn ended.
    pub draft: String,
    /// Where a CLI may keep its transcript between turns. Without one, each of its turns starts
    /// afresh, and it reads no messages.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) memory: Option<Memory>,
    pub(crate) inbox: Inbox,
}

/// What a harness needs to continue a conversation. A declared program has none.
#[derive(Debug)]
pub(crate) enum Memory {
    Cli(Transcript),
    OwnLoop(Conversation),
}

impl Session {
    /// A session whose files go below `folder`, and are removed when it is dropped.
    pub fn within(folder: PathBuf) -> Self {
        Self {
            folder: Some(folder),
            ..Self::default()
        }
    }

    /// A way to reach the agent during a turn. A harness that cannot continue a conversation is not
    /// interrupted, and leaves the messages [unread](MessageSender::unread).
    pub fn sender(&self) -> MessageSender {
        self.inbox.sender()
    }

    /// Whether the agent would remember its earlier turns.
    pub fn can_continue(&self) -> bool {
        self.memory.is_some()
    }

    pub fn forget(&mut self) {
        self.memory = None;
    }
}

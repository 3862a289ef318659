//! One agent's conversation, which goes on from turn to turn.

mod inbox;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::inbox::MessageSender;
pub(crate) use self::inbox::{Delivery, Inbox};
use crate::acp::KeptState;
use crate::cli::transcript::{SavedTranscript, Transcript};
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
    /// It lasts for one run, since reeve cannot search an unknown program's files for secrets.
    Acp(KeptState),
}

/// A [`Memory`] in a form that another machine can take up.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Saved<C> {
    Cli(SavedTranscript),
    OwnLoop(C),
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

    /// The conversation as text, if it can be continued. The agent may have written any of it.
    pub fn export(&self) -> Option<String> {
        let saved = match self.memory.as_ref()? {
            Memory::Cli(transcript) => Saved::Cli(transcript.save()?),
            Memory::OwnLoop(conversation) => Saved::OwnLoop(conversation),
            Memory::Acp(_) => return None,
        };
        serde_json::to_string(&saved).ok()
    }

    /// Takes up what [`Self::export`] returned. Returns whether it could.
    pub fn import(&mut self, text: &str) -> bool {
        self.memory = serde_json::from_str(text)
            .ok()
            .and_then(|saved| match saved {
                Saved::Cli(saved) => saved.restore(self.folder.as_ref()?).map(Memory::Cli),
                Saved::OwnLoop(conversation) => Some(Memory::OwnLoop(conversation)),
            });
        self.can_continue()
    }

    /// Takes back the messages that the agent has not read, and returns how many there were.
    pub fn withdraw_unread(&mut self) -> usize {
        let count = self.sender().unread().len();
        self.inbox.delivery().mark_read();
        count
    }

    pub fn forget(&mut self) {
        self.memory = None;
    }
}

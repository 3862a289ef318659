//! Messages for an agent that is at work.
//!
//! A message leaves the inbox only when the model has answered a request that held it. If a turn
//! fails before that, the next turn delivers the message again.

use reeve_core::problem::{Code, Problem};
use tokio::sync::watch;

/// Goes before each message. Claude Code would take a prompt that starts with `/` as a command.
const INTRODUCTION: &str =
    "This message came while you were working. Take it into account, and carry on.";

#[derive(Debug, Default)]
struct Queue {
    unread: Vec<String>,
    is_closed: bool,
}

/// Sends messages to the agent of one [`crate::Session`].
#[derive(Debug, Clone)]
pub struct MessageSender(watch::Sender<Queue>);

impl MessageSender {
    /// Queues `text` for the current turn, or else the next. Fails if the session has been dropped.
    pub fn send(&self, text: impl Into<String>) -> Result<(), Problem> {
        let was_queued = self.0.send_if_modified(|queue| {
            if !queue.is_closed {
                queue.unread.push(text.into());
            }
            !queue.is_closed
        });
        if was_queued {
            Ok(())
        } else {
            Err(Problem::new(
                Code::WrongState,
                "the message was not sent, because the agent's conversation has ended",
            ))
        }
    }

    /// The messages that the agent has not read, oldest first. Once the session has been dropped,
    /// these are the ones that it never will.
    pub fn unread(&self) -> Vec<String> {
        self.0.borrow().unread.clone()
    }
}

#[derive(Debug, Default)]
pub struct Inbox(watch::Sender<Queue>);

/// The messages that were unread at one moment.
#[derive(Debug)]
pub struct Delivery<'a> {
    inbox: &'a Inbox,
    /// Emptied when they are read.
    messages: Vec<String>,
}

impl Inbox {
    pub fn sender(&self) -> MessageSender {
        MessageSender(self.0.clone())
    }

    pub fn has_unread(&self) -> bool {
        !self.0.borrow().unread.is_empty()
    }

    /// Only one delivery may be in use at a time.
    pub fn delivery(&self) -> Delivery<'_> {
        Delivery {
            inbox: self,
            messages: self.0.borrow().unread.clone(),
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.0.send_modify(|queue| queue.is_closed = true);
    }
}

impl Delivery<'_> {
    /// The messages as a prompt, if there are any.
    pub fn prompt(&self) -> Option<String> {
        let introduced: Vec<String> = self
            .messages
            .iter()
            .map(|message| format!("{INTRODUCTION}\n\n{message}"))
            .collect();
        (!introduced.is_empty()).then(|| introduced.join("\n\n"))
    }

    /// Takes the messages out of the inbox. A second call does nothing.
    pub fn mark_read(&mut self) {
        let count = std::mem::take(&mut self.messages).len();
        self.inbox
            .0
            .send_modify(|queue| drop(queue.unread.drain(..count)));
    }

    /// Waits until the inbox has a message that is not part of this delivery.
    pub async fn newer_message(&self) {
        let mut changes = self.inbox.0.subscribe();
        // This cannot fail, since the inbox keeps the channel open.
        let _ = changes
            .wait_for(|queue| queue.unread.len() > self.messages.len())
            .await;
    }
}

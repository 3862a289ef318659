//! The limits that every process of one run works under, and the errors of a run that meets one.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use reeve_core::egress::HostRule;
use reeve_core::problem::{Code, Problem};
use reeve_core::transcript::Step;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// The limits of one run, and the channel on which it reports its steps.
#[derive(Debug, Clone)]
pub struct Supervision {
    /// The hosts that the gateway tunnels to.
    pub egress: Arc<[HostRule]>,
    pub web: Web,
    pub deadline: Instant,
    /// The operator's request to stop.
    pub cancel: CancellationToken,
    /// Receives the run's steps for the transcript.
    pub steps: mpsc::Sender<Step>,
}

/// What `web.fetch` may reach in one run, and what it has fetched.
#[derive(Debug, Clone, Default)]
pub struct Web {
    /// Whether it may reach any public host.
    pub is_open: bool,
    fetched: Arc<Mutex<Vec<String>>>,
}

impl Web {
    pub fn note_fetched(&self, address: &str) {
        let mut fetched = self.fetched.lock().unwrap_or_else(PoisonError::into_inner);
        if !fetched.iter().any(|other| other == address) {
            fetched.push(address.to_owned());
        }
    }

    pub fn fetched(&self) -> Vec<String> {
        self.fetched
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl Supervision {
    pub async fn tell(&self, step: Step) {
        // A send error can be ignored: a receiver that fails cancels the run.
        let _ = self.steps.send(step).await;
    }
}

pub fn cancelled() -> Problem {
    Problem::new(Code::Cancelled, "the run was stopped by the operator")
}

pub fn timed_out() -> Problem {
    Problem::new(Code::TimedOut, "the run reached its time limit")
        .hint("give it longer with `--timeout`")
}

pub fn stalled(after: Duration) -> Problem {
    Problem::new(
        Code::Stalled,
        format!("the agent did nothing for {} s", after.as_secs()),
    )
    .hint("if its commands are that slow, raise `stall_seconds` under [runtime] in config.toml")
}

//! A run that only shows that a provider works: its model calls one tool, and repeats what that
//! returns.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::headline;
use reeve_gateway::{ToolSpec, Toolbox};
use reeve_sandbox::Host;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::document::empty_sandbox;
use super::work::Work;
use crate::Result;
use crate::dispatch::capability::PING;

const PROMPT: &str =
    "Call the tool reeve_ping once. Then answer with the one word that it returns.";
const PONG: &str = "pong";
/// The run is stopped after this many calls. Such a model would otherwise call the tool until it
/// reached the cap.
const MAX_CALLS: u32 = 3;

struct Ping {
    specs: [ToolSpec; 1],
    calls: AtomicU32,
    /// Stops the run.
    cancel: CancellationToken,
}

impl Toolbox for Ping {
    fn specs(&self) -> &[ToolSpec] {
        &self.specs
    }

    fn call<'a>(&'a self, _name: &'a str, _arguments: Value) -> BoxFuture<'a, Result<Value>> {
        let calls = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        if calls >= MAX_CALLS {
            self.cancel.cancel();
        }
        async { Ok(PONG.into()) }.boxed()
    }
}

impl Work<'_> {
    pub(super) async fn check_live(&mut self, host: &Host) -> Result<()> {
        let specs = [ToolSpec::new(PING, true, "Returns one word.", &[])];
        let ping = Arc::new(Ping {
            specs,
            calls: AtomicU32::new(0),
            cancel: self.supervision.cancel.clone(),
        });
        self.toolbox = Some(ping.clone());
        let answer = self.ask(empty_sandbox(host), PROMPT).await;
        let unfit = |message: String| {
            Err(Problem::new(Code::InvalidOutput, message)
                .hint("without tools it can only write documents from the prompt; choose a model that can use them"))
        };
        let calls = ping.calls.load(Ordering::Relaxed);
        if calls >= MAX_CALLS {
            return unfit(format!(
                "the model called the tool {calls} times, and gave no answer"
            ));
        }
        let answer = answer?;
        let said = headline(&answer, 100);
        if calls == 0 && self.dispatch.access.harness.can_call_tools() {
            return unfit(format!(
                "the model answers, but did not call the tool; it said: {said}"
            ));
        }
        if calls > 0 && !answer.to_lowercase().contains(PONG) {
            return unfit(format!(
                "the model called the tool, but did not repeat its result; it said: {said}"
            ));
        }
        Ok(())
    }
}

//! Starts a program that drives an agent, and supervises it until it answers or must be stopped.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_core::allowlist::OnDenial;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::{head, headline};
use reeve_core::transcript::Step;
use reeve_gateway::api::DISARMED;
use reeve_gateway::{
    Closed, Gateway, Supervision, ToolGuard, ToolNames, cancelled, denial, stalled, termination,
};
use reeve_sandbox::{SandboxSpec, Sandboxed, Streams};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::events::{Event, Reader};
use crate::lines::{self, OutputLine};
use crate::session::Delivery;
use crate::{LoginGrant, ToolSet, Turn, cut_short, version_of};

/// How long a program may take to exit after it has closed its output, failed or been told to stop.
/// A declared executor also gets this long after it has answered.
const EXIT_GRACE: Duration = Duration::from_secs(2);

const GREETING_TIMEOUT: Duration = Duration::from_secs(60);

/// How much of a tool's arguments and output the transcript keeps.
const STEP_BYTES: usize = 16 << 10;

const MESSAGE_BYTES: usize = 256 << 10;

/// A program to start, and how to talk to it.
pub struct Launch<'a> {
    pub program: &'a Path,
    pub sandbox: SandboxSpec,
    /// What to write to the program. Its stdin is closed when this channel is.
    pub stdin: mpsc::UnboundedReceiver<String>,
    pub reader: &'a mut dyn Reader,
    /// The tools that the gateway serves to the program over MCP.
    pub tools: ToolSet,
    pub names: ToolNames,
    /// False for a declared program, which may have more to do once it has answered.
    pub ends_with_answer: bool,
    /// Whether SIGINT can make it drop the whole turn. It is then killed instead.
    pub forgets_when_interrupted: bool,
    /// The messages that `stdin` holds. A newer one stops the program. `None` for a program that
    /// cannot be continued.
    pub delivery: Option<Delivery<'a>>,
}

/// How a program ended, if it did not fail.
pub struct Ended {
    /// `None` if it was stopped for a message, which takes a [`Launch::delivery`].
    pub answer: Option<String>,
    /// Whether the model was seen to respond to the prompt.
    pub has_responded: bool,
}

/// The stdin of a program that reads its prompt to the end before it starts.
pub fn whole_input(text: String) -> mpsc::UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    // The receiver is still here, so this cannot fail.
    let _ = sender.send(text);
    receiver
}

pub async fn supervise(
    launch: Launch<'_>,
    turn: &Turn<'_>,
    draft: &mut String,
) -> Result<Ended, Problem> {
    let program = launch.program;
    let ends_with_answer = launch.ends_with_answer;
    let supervision = turn.supervision;
    let mut process = launch.sandbox.with_gateway().spawn(Streams::Piped).await?;
    launch.reader.begin(&process);
    let served_prefixes = launch.names.served_prefixes.clone();
    let guard = ToolGuard::new(
        launch.names,
        turn.activity.tools.clone(),
        turn.activity.on_denial,
    );
    let egress = supervision
        .egress
        .iter()
        .cloned()
        .chain(turn.grant.and_then(LoginGrant::host))
        .collect();
    let tunnelled = Supervision {
        egress,
        ..supervision.clone()
    };
    let gateway = Gateway::for_agent(
        process.gateway.take(),
        &tunnelled,
        turn.upstream.clone(),
        guard,
        Arc::new(launch.tools),
    )?;
    let stdin = process.stdin.take();
    let mut input = launch.stdin;
    tokio::spawn(async move {
        let mut stdin = stdin?;
        while let Some(text) = input.recv().await {
            stdin.write_all(text.as_bytes()).await.ok()?;
        }
        Some(())
    });
    let stderr = tokio::spawn(lines::tail(process.stderr.take(), 4 << 10));

    let mut supervisor = Supervisor {
        turn,
        ends_with_answer,
        forgets_when_interrupted: launch.forgets_when_interrupted,
        served_prefixes,
        gateway: &gateway,
        reader: launch.reader,
        draft,
        delivery: launch.delivery,
        verdict: None,
        has_responded: false,
        is_interrupted: false,
    };
    let output = lines::lines(process.stdout.take());
    let following = supervisor.follow_output(output, &mut process);
    let stopped = supervision
        .cancel
        .run_until_cancelled(following)
        .await
        .unwrap_or_else(|| Err(cancelled()));
    let grace = if stopped.is_ok() && supervisor.verdict.is_none() {
        EXIT_GRACE
    } else {
        Duration::ZERO
    };
    let status = match tokio::time::timeout(grace, process.wait()).await {
        Ok(status) => status?,
        Err(_) => process.kill().await?,
    };
    let last_events = supervisor.reader.finish(status);
    let last_recorded = supervisor.record(last_events).await;
    let Supervisor {
        verdict,
        has_responded,
        is_interrupted,
        ..
    } = supervisor;
    gateway.dismiss();
    if stopped.is_ok() && !is_interrupted && !matches!(verdict, Some(Ok(_))) {
        let _ = tokio::time::timeout(
            turn.stall,
            supervision.cancel.run_until_cancelled(gateway.diagnose()),
        )
        .await;
    }
    let Closed {
        stop,
        trouble,
        was_cut_short,
    } = gateway.close().await;
    if let Some(exceeded) = process.exceeded() {
        return Err(exceeded);
    }
    stopped?;
    last_recorded?;
    if let Some(reason) = stop {
        return Err(reason);
    }
    let ended = |answer| Ended {
        answer,
        has_responded,
    };
    if is_interrupted {
        return Ok(ended(None));
    }

    // The exit status proves nothing: these CLIs exit with 0 after they have given up.
    let cause = match verdict {
        // Gemini CLI and Ollama's client report a truncated answer as a success.
        Some(Ok(_)) if was_cut_short && ends_with_answer => return Err(cut_short("its length")),
        Some(Ok(answer)) => return Ok(ended(Some(answer))),
        Some(Err(cause)) => Some(cause),
        None => None,
    };
    let stderr = tokio::time::timeout(EXIT_GRACE, stderr)
        .await
        .ok()
        .and_then(Result::ok)
        .unwrap_or_default();
    let cause = cause.unwrap_or_else(|| {
        format!(
            "it ended with status {status} and no result. {}",
            stderr.trim()
        )
    });
    let cause = turn
        .grant
        .map(|grant| grant.read_failure(&cause, &stderr))
        .unwrap_or(cause);
    supervision
        .tell(Step::Notice {
            text: head(&cause, STEP_BYTES),
        })
        .await;
    if let Some(trouble) = trouble {
        return Err(trouble);
    }
    // Report the CLI's version, since the usual cause is a flag that this version does not know.
    let mut version = String::new();
    if ends_with_answer
        && turn.grant.and_then(LoginGrant::failure).is_none()
        && let Ok(found) = version_of(turn.sandbox.clone(), program).await?
    {
        version = format!(" (version {found})");
    }
    let message = format!(
        "{}{version} failed: {}",
        program.display(),
        head(cause.trim(), 2 << 10)
    );
    Err(Problem::new(Code::AgentFailed, message))
}

struct Supervisor<'a> {
    turn: &'a Turn<'a>,
    ends_with_answer: bool,
    forgets_when_interrupted: bool,
    served_prefixes: Vec<String>,
    gateway: &'a Gateway,
    reader: &'a mut dyn Reader,
    draft: &'a mut String,
    delivery: Option<Delivery<'a>>,
    /// The outcome that the CLI reported: its answer, or its error.
    verdict: Option<Result<String, String>>,
    has_responded: bool,
    /// Whether the CLI has been told to stop for a message.
    is_interrupted: bool,
}

impl Supervisor<'_> {
    /// Follows the CLI's output until it ends. An error is a reason to kill it.
    async fn follow_output(
        &mut self,
        mut lines: mpsc::Receiver<OutputLine>,
        process: &mut Sandboxed,
    ) -> Result<(), Problem> {
        let mut last_output = Instant::now();
        let mut exit_by = None;
        let greeting_due = last_output + GREETING_TIMEOUT.min(self.turn.stall);
        loop {
            let quiet_until = last_output.max(self.gateway.last_traffic()) + self.turn.stall;
            if exit_by.is_none() && quiet_until <= Instant::now() {
                return Err(stalled(self.turn.stall));
            }
            let line = tokio::select! {
                biased;
                // The gateway has sent the status that stops this CLI. Let it exit cleanly.
                stop = self.gateway.stopped(), if exit_by.is_none() => {
                    if stop.code == Code::ToolDenied {
                        return Err(stop);
                    }
                    exit_by = Some(Instant::now() + EXIT_GRACE);
                    continue;
                }
                () = sleep_until(exit_by.unwrap_or(self.turn.supervision.deadline)) => {
                    return match exit_by {
                        Some(_) => Ok(()),
                        None => Err(self.gateway.timed_out()),
                    };
                }
                // Unlike a kill, an interrupt lets the CLI finish writing its transcript.
                () = self.time_to_interrupt(), if exit_by.is_none() => {
                    if self.forgets_when_interrupted {
                        process.kill().await?;
                    } else {
                        process.interrupt().await;
                    }
                    self.is_interrupted = true;
                    exit_by = Some(Instant::now() + EXIT_GRACE);
                    continue;
                }
                line = lines.recv() => line,
                () = sleep_until(greeting_due), if self.reader.awaits_greeting() => {
                    return Err(Problem::new(Code::AgentFailed, "the program does not answer in the Agent Client Protocol")
                        .hint("check the `args` in its executor's file"));
                }
                () = sleep_until(quiet_until), if exit_by.is_none() => continue,
            };
            let events = match line {
                None => return Ok(()),
                Some(OutputLine::Whole(line)) => {
                    let line = match self.turn.grant {
                        Some(grant) => grant.read_output(&line),
                        None => line,
                    };
                    self.reader.read(&line)
                }
                Some(OutputLine::TooLong) => vec![Event::Notice(
                    "a line of output over 4 MiB was cut".to_owned(),
                )],
                Some(OutputLine::Endless) => {
                    return Err(Problem::new(
                        Code::TooLarge,
                        "a line of its output passed 2 GiB",
                    ));
                }
            };
            self.record(events).await?;
            if self.ends_with_answer && matches!(self.verdict, Some(Ok(_))) {
                return Ok(());
            }
            last_output = Instant::now();
            if exit_by.is_none() && self.verdict.is_some() {
                exit_by = Some(last_output + EXIT_GRACE);
            }
        }
    }

    /// Waits for a new message, and then for the model's current answer. A request that is cut off
    /// may never report its usage, and would be booked at its worst case.
    async fn time_to_interrupt(&self) {
        let Some(delivery) = &self.delivery else {
            return std::future::pending().await;
        };
        delivery.newer_message().await;
        self.gateway.settled().await;
    }

    async fn record(&mut self, events: Vec<Event>) -> Result<(), Problem> {
        for event in events {
            if self.shows_a_response(&event) {
                self.has_responded = true;
                if let Some(delivery) = &mut self.delivery {
                    delivery.mark_read();
                }
            }
            let step = match event {
                Event::Message(text) => {
                    if text.len() > self.draft.len() {
                        self.draft.clone_from(&text);
                    }
                    Step::Message {
                        text: head(&text, MESSAGE_BYTES),
                    }
                }
                Event::Notice(text) => Step::Notice {
                    text: head(&text, STEP_BYTES),
                },
                Event::Output { ok, text } => Step::ToolResult {
                    ok,
                    output: head(&text, STEP_BYTES),
                },
                Event::Verdict(verdict) => {
                    self.verdict = Some(verdict);
                    continue;
                }
                Event::Reported {
                    tool,
                    native,
                    detail,
                } => Step::ToolCall {
                    tool: tool.to_string(),
                    native: headline(&native, 100),
                    detail: head(&detail, STEP_BYTES),
                },
                // The gateway has already recorded disarmed calls, and calls of the tools that it
                // serves.
                Event::Call { native, .. }
                    if native.starts_with(DISARMED)
                        || self
                            .served_prefixes
                            .iter()
                            .any(|prefix| native.starts_with(prefix)) =>
                {
                    continue;
                }
                Event::Call {
                    native,
                    tool,
                    detail,
                } => {
                    let native = headline(&native, 100);
                    let name = tool.map_or_else(|| native.clone(), |tool| tool.to_string());
                    let call = Step::ToolCall {
                        tool: name.clone(),
                        native,
                        detail: head(&detail, STEP_BYTES),
                    };
                    self.turn.supervision.tell(call).await;
                    if !tool.is_some_and(|tool| self.turn.activity.tools.allows(tool)) {
                        self.deny(name).await?;
                    }
                    continue;
                }
            };
            self.turn.supervision.tell(step).await;
        }
        Ok(())
    }

    fn shows_a_response(&self, event: &Event) -> bool {
        match event {
            Event::Message(_)
            | Event::Call { .. }
            | Event::Reported { .. }
            | Event::Output { .. } => true,
            // An interrupted CLI may report success without having asked its model.
            Event::Verdict(verdict) => verdict.is_ok() && !self.is_interrupted,
            Event::Notice(_) => false,
        }
    }

    async fn deny(&self, tool: String) -> Result<(), Problem> {
        let denial = denial(&tool);
        self.turn
            .supervision
            .tell(Step::Denied(denial.clone()))
            .await;
        match self.turn.activity.on_denial {
            OnDenial::Continue => Ok(()),
            OnDenial::Terminate => Err(termination(&denial)),
        }
    }
}

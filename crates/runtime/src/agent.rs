//! Gives one prompt to an agent CLI, and supervises it until it answers or must be stopped.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reeve_core::allowlist::{Allowlist, OnDenial};
use reeve_core::problem::{Code, Problem};

use reeve_core::text::{head, headline};
use reeve_core::transcript::Step;
use reeve_sandbox::{Plan, Streams};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use crate::Supervision;
use crate::command::{cancelled, version_of};
use crate::gateway::{Gateway, Upstream, denial, termination};
use crate::lines::{self, Line};
use crate::providers::{self, Event, Reader};
use crate::wire::DISARMED;

/// How long a CLI that has given its result, or been told to stop, may take to exit.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// How much of a tool's arguments and output the transcript keeps.
const STEP_BYTES: usize = 16 << 10;

/// One prompt for an agent, and the limits that it works under.
#[derive(Clone)]
pub struct Turn<'a> {
    /// The sandbox, with the CLI's install and the working folder in it.
    pub plan: Plan,
    pub program: &'a Path,
    pub model: &'a str,
    pub upstream: Arc<Upstream>,
    pub prompt: &'a str,
    pub tools: &'a Allowlist,
    pub on_denial: OnDenial,
    /// How long it may go without output or traffic.
    pub stall: Duration,
}

/// Runs `turn`, and returns the agent's final answer. However it ends, `draft` is left with the
/// longest thing that the agent said.
pub async fn run_turn(turn: Turn<'_>, supervision: &Supervision, draft: &mut String) -> Result<String, Problem> {
    let launch = providers::launch(&turn).await?;
    supervision.tell(Step::Prompt { text: turn.prompt.to_owned() }).await;
    let mut process = launch.plan.with_gateway().spawn(Streams::Piped).await?;
    let gateway = Gateway::serve(process.gateway.take(), supervision, Some(turn.upstream.clone()))?;
    let stdin = process.stdin.take();
    // Closing it afterwards matters: a CLI reads its prompt to the end before it starts.
    tokio::spawn(async move { stdin?.write_all(launch.stdin.as_bytes()).await.ok() });
    let stderr = tokio::spawn(lines::tail(process.stderr.take(), 4 << 10));

    let mut watch = Watch { turn: &turn, supervision, gateway: &gateway, reader: launch.reader, draft, verdict: None };
    let stopped = watch.until_silent(lines::lines(process.stdout.take())).await;
    let patience = if stopped.is_ok() && watch.verdict.is_none() { EXIT_GRACE } else { Duration::ZERO };
    let status = match tokio::time::timeout(patience, process.wait()).await {
        Ok(status) => status?,
        Err(_) => process.kill().await?,
    };
    let last_events = watch.reader.finish(status);
    let last = watch.take(last_events).await;
    let verdict = watch.verdict;
    let (stop, trouble) = gateway.close().await;
    stopped.and(last).and(stop.map_or(Ok(()), Err))?;

    // The exit status proves nothing: these CLIs exit with 0 after they have given up.
    let cause = match verdict {
        Some(Ok(answer)) => return Ok(answer),
        Some(Err(cause)) => cause,
        None => {
            let stderr = stderr.await.unwrap_or_default();
            format!("it ended with status {status} and no result. {}", stderr.trim())
        }
    };
    supervision.tell(Step::Notice { text: head(&cause, STEP_BYTES) }).await;
    if let Some(trouble) = trouble {
        return Err(trouble);
    }
    // A flag that another version does not know is the usual cause.
    let version = version_of(turn.plan.clone(), turn.program).await?.unwrap_or_else(|_| "unknown".to_owned());
    let message = format!("{} (version {version}) failed: {}", turn.program.display(), head(cause.trim(), 2 << 10));
    Err(Problem::new(Code::AgentFailed, message))
}

struct Watch<'a> {
    turn: &'a Turn<'a>,
    supervision: &'a Supervision,
    gateway: &'a Gateway,
    reader: Box<dyn Reader>,
    draft: &'a mut String,
    /// The CLI's own word on how it went: its answer, or its error.
    verdict: Option<Result<String, String>>,
}

impl Watch<'_> {
    /// Follows the CLI's output until it ends. An error is a reason to kill it.
    async fn until_silent(&mut self, mut lines: mpsc::Receiver<Line>) -> Result<(), Problem> {
        let mut heard = Instant::now();
        let mut leave_by = None;
        loop {
            let quiet_until = heard.max(self.gateway.last_traffic()) + self.turn.stall;
            if leave_by.is_none() && quiet_until <= Instant::now() {
                let message = format!("the agent did nothing for {} s", self.turn.stall.as_secs());
                return Err(Problem::new(Code::Stalled, message)
                    .hint("if its commands are that slow, raise `stall_seconds` under [runtime] in config.toml"));
            }
            tokio::select! {
                            biased;
                            () = self.supervision.cancel.cancelled() => return Err(cancelled()),
                            // The gateway has answered with the status that stops this CLI; it may now end in good order.
            stop = self.gateway.stopped(), if leave_by.is_none() => match stop.code {
                    Code::ToolDenied => return Err(stop),
                    _ => leave_by = Some(Instant::now() + EXIT_GRACE),
                },
                            () = sleep_until(leave_by.unwrap_or(self.supervision.deadline)) => {
                                let timed_out = Problem::new(Code::TimedOut, "the run reached its time limit");
                                return leave_by.map(drop).ok_or(timed_out.hint("give it longer with `--timeout`"));
                            }
                            line = lines.recv() => {
                                let events = match line {
                                    None => return Ok(()),
                                    Some(Line::Whole(line)) => self.reader.read(&line),
                                    Some(Line::TooLong) => vec![Event::Notice("a line of output over 4 MiB was cut".to_owned())],
                                };
                                self.take(events).await?;
                                heard = Instant::now();
                                leave_by = leave_by.or(self.verdict.as_ref().map(|_| heard + EXIT_GRACE));
                            }
                            () = sleep_until(quiet_until), if leave_by.is_none() => {}
                        }
        }
    }

    async fn take(&mut self, events: Vec<Event>) -> Result<(), Problem> {
        for event in events {
            let step = match event {
                Event::Message(text) => {
                    if text.len() > self.draft.len() {
                        self.draft.clone_from(&text);
                    }
                    Step::Message { text }
                }
                Event::Notice(text) => Step::Notice { text: head(&text, STEP_BYTES) },
                Event::Output { ok, text } => Step::ToolResult { ok, output: head(&text, STEP_BYTES) },
                Event::Verdict(verdict) => {
                    self.verdict = Some(verdict);
                    continue;
                }
                // The gateway has recorded that denial already.
                Event::Call { native, .. } if native.starts_with(DISARMED) => continue,
                Event::Call { native, tool, detail } => {
                    let native = headline(&native, 100);
                    let name = tool.map_or_else(|| native.clone(), |tool| tool.to_string());
                    let call = Step::ToolCall { tool: name.clone(), native, detail: head(&detail, STEP_BYTES) };
                    self.supervision.tell(call).await;
                    if !tool.is_some_and(|tool| self.turn.tools.allows(tool)) {
                        self.deny(name).await?;
                    }
                    continue;
                }
            };
            self.supervision.tell(step).await;
        }
        Ok(())
    }

    async fn deny(&self, tool: String) -> Result<(), Problem> {
        let denial = denial(tool);
        self.supervision.tell(Step::Denied(denial.clone())).await;
        match self.turn.on_denial {
            OnDenial::Continue => Ok(()),
            OnDenial::Terminate => Err(termination(&denial)),
        }
    }
}

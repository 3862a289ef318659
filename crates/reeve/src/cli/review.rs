//! Interactive review: waits for a run, shows its card and, at a terminal, asks for the verdict.

use std::io::Write;
use std::time::Duration;

use console::style;
use reeve_core::decision::{DecisionKind, DecisionStatus};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::{Kind, Purpose, RunOptions};
use reeve_engine::report::review::{self, Review};
use reeve_engine::review::decide::Decided;
use reeve_engine::run::start;
use reeve_engine::schedule::webhook;
use reeve_engine::work::lookup;
use reeve_engine::work::tasks::{self, NewTask};
use reeve_engine::{Context, Watcher};
use reeve_ops::decisions::{Decide, VerdictKind};
use reeve_ops::{Call, Operation};
use reeve_sandbox::os;
use tokio_util::sync::CancellationToken;

use super::view::card::{self, Length};
use super::view::live::Live;
use super::{Exit, Result, Ui, view};
use crate::present::card::CardModel;
use crate::present::labels::capitalised;

/// How long a person needs to notice that something new is on the screen.
const REACTION_TIME: Duration = Duration::from_millis(700);

/// Runs one command's long work and reviews the result. Once this exists, Ctrl-C asks that work to
/// stop.
pub struct InteractiveReview<'a> {
    cx: &'a Context,
    ui: Ui,
    cancel: CancellationToken,
}

impl<'a> InteractiveReview<'a> {
    pub fn new(cx: &'a Context, ui: Ui) -> Result<Self> {
        Ok(Self {
            cx,
            ui,
            cancel: cancel_on_signal()?,
        })
    }

    /// Runs `work` while a status line shows its progress.
    pub async fn watching<T>(&self, work: impl AsyncFnOnce(&Watcher) -> T) -> T {
        let live = Live::start(self.ui);
        let done = work(&live.watcher(self.cancel.clone())).await;
        live.finish();
        done
    }

    /// Shows how a run ended. If the person asks for a revision at the prompt, it runs at once.
    pub async fn present(&self, mut receipt: Receipt) -> Result<Exit> {
        loop {
            if !self.ui.is_attended() {
                notify(self.cx, self.ui).await;
            }
            let has_card = receipt.error.is_none() || receipt.purpose == Purpose::Routing;
            let exit = Exit::after(receipt.error.as_ref());
            let card_id = if has_card && !self.ui.json {
                receipt.decision_id.as_ref()
            } else {
                None
            };
            let Some(id) = card_id else {
                if receipt.applied
                    && !self.ui.json
                    && let Some(artifact) = &receipt.artifact_id
                {
                    let (artifact, content) = lookup::artifact(self.cx, artifact.as_str()).await?;
                    self.ui
                        .write(card::excerpt(&artifact, &content, Length::Brief).as_bytes())?;
                }
                let task = lookup::task(self.cx, receipt.task_id.as_str()).await?;
                self.ui
                    .show(&receipt, |run| view::receipt::ending(run, &task))?;
                return Ok(exit);
            };
            let Some(next) = self.review(id.as_str()).await? else {
                return Ok(exit);
            };
            receipt = next;
        }
    }

    /// Shows a card. If the person asks for a revision at the prompt, runs it and returns its
    /// receipt.
    pub async fn review(&self, decision: &str) -> Result<Option<Receipt>> {
        let review = review::of(self.cx, decision).await?;
        self.ui
            .write(card::render(&review, Length::Brief).as_bytes())?;
        let Some((verdict, note)) = self.ask(&review).await? else {
            self.ui.write(card::next_commands(&review).as_bytes())?;
            return Ok(None);
        };
        let Decided { task, .. } = self
            .decide(Decide::new(
                review.card.decision.id.to_string(),
                verdict,
                note,
            ))
            .await?;
        if verdict != VerdictKind::Revise {
            return Ok(None);
        }
        self.watching(async |watcher| {
            start::stored_task(self.cx, task, RunOptions::default(), watcher).await
        })
        .await
        .map(Some)
    }

    /// Asks the person at the terminal who should take a task, if the router is unsure.
    pub async fn choose_agent(&self, new: NewTask) -> Result<NewTask> {
        if new.agent.is_some()
            || new.capability.is_some()
            || new.kind != Kind::Task
            || !self.ui.is_attended()
        {
            return Ok(new);
        }
        let route = tasks::suggest_route(self.cx, &new.text).await?;
        if route.confident {
            return Ok(new);
        }
        let others = route
            .alternatives
            .into_iter()
            .map(|other| (other.agent, other.capability));
        let choices: Vec<(String, String)> = [(route.agent, route.capability)]
            .into_iter()
            .chain(others)
            .collect();
        self.ui.remark("reeve is not sure who should take this.");
        for ((agent, capability), number) in choices.iter().zip(1..) {
            self.ui.remark(&format!("  {number}  {agent} {capability}"));
        }
        let catalog = self.cx.catalog().await?;
        self.discard_typed_ahead().await;
        loop {
            let answer = self.read_line("A number, or an agent's name [1]:").await;
            let answer = answer.ok_or_else(|| Problem::new(Code::Cancelled, "no task was made"))?;
            let number = if answer.is_empty() {
                Some(1)
            } else {
                answer.parse::<usize>().ok()
            };
            let choice = number.and_then(|number| choices.get(number.checked_sub(1)?));
            let (agent, capability) = match (choice, catalog.agent(&answer)) {
                (Some((agent, capability)), _) => (agent.clone(), Some(capability.clone())),
                (None, Ok(agent)) => (agent.name.clone(), None),
                (None, Err(_)) => continue,
            };
            return Ok(NewTask {
                agent: Some(agent),
                capability,
                teaches: true,
                ..new
            });
        }
    }

    /// Applies a verdict, and prints the outcome.
    pub async fn decide(&self, request: Decide) -> Result<Decided> {
        let call = Call::new(self.cx.clone());
        let decided = self
            .watching(async |watcher| request.run(&call.watched(watcher)).await)
            .await?;
        if let Some(warning) = &decided.overruled {
            self.ui.warn(warning);
        }
        self.ui.show(&decided, card::outcome)?;
        Ok(decided)
    }

    /// Asks for a verdict. Returns `None` if nobody is at the terminal, or they decide later.
    async fn ask(&self, review: &Review) -> Result<Option<(VerdictKind, Option<String>)>> {
        let card = &review.card;
        let kind = card.decision.kind();
        let is_open = card.decision.status == DecisionStatus::Pending
            && matches!(kind, DecisionKind::Approval | DecisionKind::Escalation);
        if !is_open || !self.ui.is_attended() {
            return Ok(None);
        }
        self.discard_typed_ahead().await;
        if kind == DecisionKind::Escalation {
            let answer = self
                .read_line("\nYour answer, or nothing to answer later:")
                .await;
            return Ok(answer
                .filter(|answer| !answer.is_empty())
                .map(|answer| (VerdictKind::Revise, Some(answer))));
        }
        loop {
            let question = "\n[a]pprove, [r]evise, re[j]ect, [s]how all, or decide [l]ater?";
            let Some(answer) = self.read_line(question).await else {
                return Ok(None);
            };
            match answer.to_lowercase().as_str() {
                "a" | "approve" if self.confirm_failures(review).await => {
                    return Ok(Some((VerdictKind::Approve, None)));
                }
                "j" | "reject" => return Ok(Some((VerdictKind::Reject, None))),
                "l" | "later" | "q" | "" => return Ok(None),
                "s" | "show" => {
                    self.ui
                        .write(card::render(review, Length::Whole).as_bytes())?;
                }
                "r" | "revise" => match self.read_line("What should change?").await {
                    None => return Ok(None),
                    Some(note) if note.is_empty() => {}
                    note => return Ok(Some((VerdictKind::Revise, note))),
                },
                _ => {}
            }
        }
    }

    /// Whether the result may land. If it has failed its check, the person must type a word for that.
    async fn confirm_failures(&self, review: &Review) -> bool {
        let failures = CardModel::of(review).failures.join(", and ");
        if failures.is_empty() {
            return true;
        }
        let question = view::clean(&format!(
            "{}. Type `land` to land it anyway:",
            capitalised(&failures)
        ));
        self.read_line(&question)
            .await
            .is_some_and(|answer| answer.eq_ignore_ascii_case("land"))
    }

    /// Discards input until the keyboard has been quiet for a moment. Those keys were meant for
    /// what came before, and do not answer what has just been shown.
    async fn discard_typed_ahead(&self) {
        discard_input();
        loop {
            let pause = tokio::time::sleep(REACTION_TIME);
            if self.cancel.run_until_cancelled(pause).await.is_none() {
                return;
            }
            let had_line = discard_input();
            if !had_line {
                return;
            }
        }
    }

    async fn read_line(&self, question: &str) -> Option<String> {
        read_line(question, &self.cancel).await
    }
}

/// Asks on stderr. `None` at the end of input, or after Ctrl-C.
pub async fn read_line(question: &str, cancel: &CancellationToken) -> Option<String> {
    write!(
        std::io::stderr(),
        "{} ",
        style(question).for_stderr().bold()
    )
    .ok()?;
    let reading = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
    let joined = cancel.run_until_cancelled(reading).await?;
    let line = joined.ok().flatten()?;
    Some(line.trim().to_owned())
}

/// Drops the terminal's unread input. Returns whether that held a whole line.
#[cfg(unix)]
fn discard_input() -> bool {
    let had_line = rustix::io::ioctl_fionread(std::io::stdin()).is_ok_and(|bytes| bytes > 0);
    let flushed =
        rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
    flushed.is_ok() && had_line
}

#[cfg(not(unix))]
fn discard_input() -> bool {
    false
}

/// Delivers the pending events to the webhook. A server or a later command retries any that fail.
pub async fn notify(cx: &Context, ui: Ui) {
    let delivered = webhook::deliver(cx).await;
    let trouble = webhook::trouble(cx).await;
    match delivered.and(trouble) {
        Ok(None) => {}
        Ok(Some(trouble)) => ui.warn(&trouble),
        Err(problem) => ui.warn(&problem.message),
    }
}

/// A token that SIGINT or SIGTERM cancels. A second Ctrl-C ends reeve at once. SIGHUP is left
/// alone, so that `nohup` works.
pub fn cancel_on_signal() -> Result<CancellationToken> {
    let cannot_catch = |error| Problem::new(Code::Io, format!("cannot catch signals: {error}"));
    let mut interrupt = os::interrupts().map_err(cannot_catch)?;
    let mut terminate = os::terminations().map_err(cannot_catch)?;
    let cancel = CancellationToken::new();
    let trigger = cancel.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        trigger.cancel();
        interrupt.recv().await;
        std::process::exit(130)
    });
    Ok(cancel)
}

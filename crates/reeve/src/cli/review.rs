//! A person waits for a run, sees its card, and at a terminal decides on the spot.

use std::io::Write;

use console::style;
use reeve_core::decision::{DecisionKind, DecisionStatus};
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::Receipt;
use reeve_core::task::RunOptions;
use reeve_engine::{Card, Decided, Engine, Verdict, Watcher};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::view::card::{self, Length};
use super::view::live::Live;
use super::{Exit, Result, Ui, view};

/// One command's dealings with long work. From its start, Ctrl-C asks that work to stop.
pub struct Sitting<'a> {
    engine: &'a Engine,
    ui: Ui,
    cancel: CancellationToken,
}

impl<'a> Sitting<'a> {
    pub fn new(engine: &'a Engine, ui: Ui) -> Result<Self> {
        Ok(Self { engine, ui, cancel: cancel_on_signal()? })
    }

    /// Does `work` under a live line.
    pub async fn watching<T>(&self, work: impl AsyncFnOnce(&Watcher) -> T) -> T {
        let live = Live::start(self.ui);
        let done = work(&live.watcher(self.cancel.clone())).await;
        live.finish();
        done
    }

    /// Shows how a run ended. A revision that is asked for on the spot runs at once.
    pub async fn present(&self, mut receipt: Receipt) -> Result<Exit> {
        loop {
            let exit = Exit::after(receipt.error.as_ref());
            let Some(id) = receipt.decision_id.as_ref().filter(|_| receipt.error.is_none() && !self.ui.json) else {
                self.ui.show(&receipt, view::receipt::ending)?;
                return Ok(exit);
            };
            let card = self.engine.card(id.as_str()).await?;
            self.ui.write(card::render(&card, Length::Brief).as_bytes())?;
            let Some((verdict, note)) = self.ask(&card).await? else {
                return self.ui.write(card::ways_on(&card).as_bytes());
            };
            let Decided { task, .. } = self.decide(id.as_str(), verdict, note).await?;
            if verdict != Verdict::Revise {
                return Ok(exit);
            }
            receipt =
                self.watching(async |watcher| self.engine.start(task, RunOptions::default(), watcher).await).await?;
        }
    }

    /// Gives a verdict, and says what came of it.
    pub async fn decide(&self, id: &str, verdict: Verdict, note: Option<String>) -> Result<Decided> {
        let decided = self.watching(async |watcher| self.engine.decide(id, verdict, note, watcher).await).await?;
        self.ui.show(&decided, card::outcome)?;
        Ok(decided)
    }

    /// The verdict of the person at the terminal, if there is one and they give it now.
    async fn ask(&self, card: &Card) -> Result<Option<(Verdict, Option<String>)>> {
        let open = card.decision.status == DecisionStatus::Pending && card.decision.kind == DecisionKind::Approval;
        if !open || !self.ui.is_attended() {
            return Ok(None);
        }
        // What was typed during the run was not an answer to this.
        let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
        loop {
            let question = "\n[a]pprove, [r]evise, re[j]ect, [s]how all, or decide [l]ater?";
            let Some(answer) = self.read_line(question).await else { return Ok(None) };
            match answer.to_lowercase().as_str() {
                "a" | "approve" => return Ok(Some((Verdict::Approve { skip_check: false }, None))),
                "j" | "reject" => return Ok(Some((Verdict::Reject, None))),
                "l" | "later" | "q" | "" => return Ok(None),
                "s" | "show" => drop(self.ui.write(card::render(card, Length::Whole).as_bytes())?),
                "r" | "revise" => match self.read_line("What should change?").await {
                    None => return Ok(None),
                    Some(note) if note.is_empty() => {}
                    note => return Ok(Some((Verdict::Revise, note))),
                },
                _ => {}
            }
        }
    }

    /// `None` at the end of input, or after Ctrl-C.
    async fn read_line(&self, question: &str) -> Option<String> {
        write!(std::io::stderr(), "{} ", style(question).for_stderr().bold()).ok()?;
        let reading = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
        Some(self.cancel.run_until_cancelled(reading).await?.ok()??.trim().to_owned())
    }
}

/// A token that SIGINT or SIGTERM cancels. A second Ctrl-C ends reeve at once. SIGHUP is left
/// alone, so that `nohup` works.
pub fn cancel_on_signal() -> Result<CancellationToken> {
    let listen = |kind| signal(kind).map_err(|error| Problem::new(Code::Io, format!("cannot catch signals: {error}")));
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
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

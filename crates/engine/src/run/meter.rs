//! Puts a run's requests through the ledger.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use reeve_core::budget::Bound;
use reeve_core::id::{RequestId, RunId};
use reeve_core::money::Charge;
use reeve_runtime::{Meter, Ticket};

use crate::{Engine, Progress, Result, Watcher, ledger};

pub struct RunMeter {
    pub engine: Engine,
    pub run: RunId,
    pub watcher: Watcher,
}

impl Meter for RunMeter {
    fn open<'a>(&'a self, bound: &'a Bound) -> BoxFuture<'a, Result<Option<Ticket>>> {
        async move {
            let mut tx = self.engine.write().await?;
            let ticket = ledger::open(&mut tx, &self.run, bound, Timestamp::now()).await?;
            tx.commit().await?;
            let phase = if ticket.is_some() { "thinking" } else { "waiting for money that other requests hold" };
            self.watcher.tell(Progress::Phase(phase.to_owned()));
            if ticket.is_none() {
                // What it waits for may be held by a process that has died.
                self.engine.recover().await?;
            }
            Ok(ticket)
        }
        .boxed()
    }

    fn settle(&self, request: RequestId, charge: Charge) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut tx = self.engine.write().await?;
            let spent = ledger::settle(&mut tx, &self.run, &request, &charge).await?;
            tx.commit().await?;
            self.watcher.tell(Progress::Spent(spent));
            Ok(())
        }
        .boxed()
    }
}

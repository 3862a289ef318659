//! Books a run's requests in the ledger, and sends no more once its cap is spent.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use reeve_core::id::{RequestId, RunId};
use reeve_core::money::{Charge, Usd};
use reeve_core::problem::{Code, Problem};
use reeve_runtime::Meter;
use reeve_store::Tx;
use serde_json::json;

use crate::{Engine, Progress, REEVE, Result, Watcher, new_id};

pub struct RunMeter {
    pub engine: Engine,
    pub run: RunId,
    pub cap: Usd,
    pub watcher: Watcher,
}

impl RunMeter {
    async fn spent(&self, tx: &mut Tx) -> Result<Usd> {
        Ok(tx.charges(&self.run).await?.iter().map(|charge| charge.cost_usd).sum())
    }
}

impl Meter for RunMeter {
    fn open(&self, fallback: Charge) -> BoxFuture<'_, Result<RequestId>> {
        async move {
            let mut tx = self.engine.write().await?;
            let spent = self.spent(&mut tx).await?;
            if spent >= self.cap && fallback.cost_usd > Usd::ZERO {
                return Err(Problem::new(
                    Code::CapReached,
                    format!("the run has spent {spent} of its {} cap", self.cap),
                ));
            }
            let request = new_id()?;
            tx.open_charge(&request, &self.run, Timestamp::now(), &fallback).await?;
            tx.commit().await?;
            Ok(request)
        }
        .boxed()
    }

    fn settle(&self, request: RequestId, charge: Charge) -> BoxFuture<'_, Result<()>> {
        async move {
            let mut tx = self.engine.write().await?;
            if tx.settle_charge(&request, &charge).await? {
                tx.record("spend.booked", REEVE, Some(&self.run), json!({ "request_id": request, "charge": charge }))
                    .await?;
            }
            let spent = self.spent(&mut tx).await?;
            tx.commit().await?;
            self.watcher.tell(Progress::Spent(spent));
            Ok(())
        }
        .boxed()
    }
}

//! Keeps schedulers from a provider that is rate limited, or whose login has died. Other providers go on.

use jiff::{SignedDuration, Timestamp};
use reeve_core::id::RunId;
use reeve_core::provider::{Pause, Provider};
use reeve_store::Tx;
use serde_json::json;

use crate::access::Access;
use crate::{Engine, REEVE, Result};

/// Where a subscription's limit names no reset.
const UNTOLD: SignedDuration = SignedDuration::from_mins(15);

/// Why a provider gets no new run.
#[derive(Debug, Clone, Copy)]
pub enum Hindrance {
    Until(Timestamp),
    /// A task is blocked by it, and that task's decision speaks for all.
    Login,
}

pub async fn paused_until(tx: &mut Tx, provider: Provider) -> Result<Option<Timestamp>> {
    let pause = tx.pauses().await?.into_iter().find(|pause| pause.provider == provider);
    Ok(pause.filter(|pause| pause.is_in_force(Timestamp::now())).map(|pause| pause.until))
}

impl Engine {
    pub(crate) async fn pause_provider(&self, provider: Provider, until: Option<Timestamp>, run: &RunId) -> Result<()> {
        let (mut tx, now) = (self.write().await?, Timestamp::now());
        let after = |wait| now.checked_add(wait).unwrap_or(now);
        let until = until.unwrap_or(after(UNTOLD)).min(after(Pause::LONGEST));
        let until = until.max(paused_until(&mut tx, provider).await?.unwrap_or(until));
        let pause = Pause { provider, until, since: Some(now) };
        tx.record("provider.paused", REEVE, Some(run), json!(pause)).await?;
        tx.save_pause(&pause).await?;
        Ok(tx.commit().await?)
    }

    pub(crate) async fn hindrance(&self, access: &Access) -> Result<Option<Hindrance>> {
        let (mut tx, provider) = (self.read().await?, access.prices.provider);
        if access.login.is_some() && !tx.awaiting_login(provider).await?.is_empty() {
            return Ok(Some(Hindrance::Login));
        }
        Ok(paused_until(&mut tx, provider).await?.map(Hindrance::Until))
    }
}

//! How often each model's results are accepted, and what an accepted one costs.

use reeve_core::money::Usd;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Context, Result};

/// The record of one model at one capability.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct ModelRecord {
    pub capability: String,
    pub model: String,
    pub runs: u64,
    /// The runs whose result was accepted, sent back, rejected, reverted or taken over, or that failed.
    pub judged: u64,
    /// The results that were accepted, by a person or under autonomy, and not reverted.
    pub accepted: u64,
    /// `accepted` as a share of `judged`, from 0 to 1.
    pub accepted_share: Option<f64>,
    /// What all its runs cost.
    pub cost_usd: Usd,
    /// `cost_usd` for each accepted result, so that what was wasted counts too.
    pub cost_per_accepted_usd: Option<Usd>,
}

pub async fn by_model(cx: &Context) -> Result<Vec<ModelRecord>> {
    let rows = cx.read().await?.results_by_model().await?;
    let records = rows
        .into_iter()
        .map(|(capability, model, runs, micros, judged, accepted)| {
            let [runs, micros, judged, accepted] =
                [runs, micros, judged, accepted].map(i64::unsigned_abs);
            ModelRecord {
                capability,
                model,
                runs,
                judged,
                accepted,
                accepted_share: (judged > 0).then(|| accepted as f64 / judged as f64),
                cost_usd: Usd::from_micros(micros),
                cost_per_accepted_usd: micros.checked_div(accepted).map(Usd::from_micros),
            }
        });
    Ok(records.collect())
}

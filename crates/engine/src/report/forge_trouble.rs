//! What went wrong in the latest poll of the forge, which nobody may have been watching.

use reeve_core::problem::Problem;
use reeve_store::{Tx, Unfinished};
use serde::{Deserialize, Serialize};

use crate::{Context, Result};

const MAX_KEPT: usize = 5;
/// The record belongs to no task.
const WORKSPACE: &str = "";

#[derive(Serialize, Deserialize)]
struct Trouble(Vec<Problem>);

impl Unfinished for Trouble {
    const STEP: &str = "polling";
}

pub async fn of(cx: &Context) -> Result<Vec<Problem>> {
    within(&mut cx.read().await?).await
}

pub(super) async fn within(tx: &mut Tx) -> Result<Vec<Problem>> {
    Ok(tx
        .step(WORKSPACE)
        .await?
        .map(|Trouble(problems)| problems)
        .unwrap_or_default())
}

pub(crate) async fn save(cx: &Context, problems: &[Problem]) -> Result<()> {
    let problems = &problems[..problems.len().min(MAX_KEPT)];
    if of(cx).await? == problems {
        return Ok(());
    }
    let mut tx = cx.write().await?;
    tx.begin_step(WORKSPACE, &Trouble(problems.to_vec()))
        .await?;
    Ok(tx.commit().await?)
}

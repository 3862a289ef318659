use reeve_ops::Operation;
use reeve_ops::agents::ShowStats;

use super::{Exit, Result, Ui, open_call, view};
use crate::present::words::model_record;

pub async fn execute(ui: Ui) -> Result<Exit> {
    let records = ShowStats {}.run(&open_call().await?).await?;
    let headings = [
        "CAPABILITY",
        "MODEL",
        "RUNS",
        "ACCEPTED",
        "COST",
        "EACH ACCEPTED",
    ];
    ui.show(&records, |records| {
        view::page(records, "No runs yet.", headings, model_record)
    })
}

use reeve_core::text::headline;
use reeve_ops::Operation;
use reeve_ops::history::ChronicleQuery;

use super::args::Paging;
use super::open_call;
use super::view::{self, clean};
use super::{Exit, Result, Ui};
use crate::present::words::in_local_time;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the lines that have all these words
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    search: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

pub async fn execute(args: Args, ui: Ui) -> Result<Exit> {
    let call = open_call().await?.paged(args.paging.request());
    let if_empty = if args.search.is_some() {
        "Nothing matches."
    } else {
        "Nothing has happened yet."
    };
    let query = ChronicleQuery {
        q: args.search.unwrap_or_default(),
        ..ChronicleQuery::default()
    };
    ui.show(&query.run(&call).await?, |page| {
        let headings = ["WHEN", "COST", "WHAT"];
        view::page(page, if_empty, headings, |entry| {
            let is_notional = entry.event.data["cost_basis"] == "notional";
            let cost = match entry.cost() {
                Some(cost) if is_notional => format!("{cost} (notional)"),
                Some(cost) => cost.to_string(),
                None => String::new(),
            };
            [
                view::time(entry.event.at),
                cost,
                clean(&in_local_time(&headline(&entry.summary, 300))),
            ]
        })
    })
}

use reeve_engine::run::queries;
use reeve_ops::Operation;
use reeve_ops::history::ShowBrief;

use super::args::RunArgs;
use super::open_call;
use super::review::InteractiveReview;
use super::{Exit, Result, Ui, view};
use crate::present::words::in_local_time;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How far back to look [default: to your last look; 24 with `--json` or `--narrate`]
    #[arg(long, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(ShowBrief::MAX_HOURS)))]
    hours: Option<u32>,
    /// Have the orchestrator tell it, in a run; without this no model is called
    #[arg(long)]
    narrate: bool,
    #[command(flatten, next_help_heading = "With --narrate")]
    run: RunArgs,
}

pub async fn execute(args: Args, ui: Ui) -> Result<Exit> {
    let Args {
        hours,
        narrate,
        run,
    } = args;
    let call = open_call().await?;
    if !narrate {
        let brief = ShowBrief {
            hours,
            since_last_look: hours.is_none() && !ui.json,
        }
        .run(&call)
        .await?;
        return ui.show(&brief, |brief| {
            view::content::document(&in_local_time(&brief.narrative))
        });
    }
    let hours = hours.unwrap_or(ShowBrief::DEFAULT_HOURS);
    let review = InteractiveReview::new(&call.cx, ui)?;
    let receipt = review
        .watching(async |watcher| {
            queries::narrate_brief(&call.cx, hours, run.into(), watcher).await
        })
        .await?;
    review.present(receipt).await
}

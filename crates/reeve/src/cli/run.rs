use reeve_engine::admin::open;
use reeve_engine::run::start;
use reeve_engine::work::issues;

use super::args::TaskArgs;
use super::review::InteractiveReview;
use super::{Exit, Result, Ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    task: TaskArgs,
}

pub async fn execute(args: Args, ui: Ui) -> Result<Exit> {
    let issue = args.task.issue.clone();
    let mut new = args.task.read()?;
    let cx = open::current().await?;
    if let Some(issue) = issue {
        new = issues::fill_in(&cx, &issue, new).await?;
    }
    let review = InteractiveReview::new(&cx, ui)?;
    let new = review.choose_agent(new).await?;
    let receipt = review
        .watching(async |watcher| start::new_task(&cx, new, watcher).await)
        .await?;
    review.present(receipt).await
}

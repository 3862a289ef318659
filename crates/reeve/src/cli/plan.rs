use reeve_engine::plan::file;
use reeve_ops::Call;
use reeve_ops::Operation;
use reeve_ops::plans::{MakePlan, ShowPlan};

use super::args::{PlanArgs, prose, text_or_stdin};
use super::open_call;
use super::review::InteractiveReview;
use super::{Exit, Result, Ui, view};

/// Turn a goal into a tree of tasks, and follow it
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Have the orchestrator plan a goal, and offer the plan for your approval
    ///
    /// None of it runs until you approve it and start it. The provider, model, check and autonomy
    /// that you give here go to its tasks; `--max-cost-usd` is the planning run's own.
    Create {
        /// What you want to reach, in quotes; `-` reads it from stdin
        #[arg(allow_hyphen_values = true, value_parser = prose)]
        goal: String,
        /// Use plan-then-build, spec-then-build, go-to-market, unblock or one in `.reeve/plans/`,
        /// and call no model
        #[arg(long, value_name = "NAME")]
        pattern: Option<String>,
        #[command(flatten)]
        run: PlanArgs,
    },
    /// Queue the tasks of a YAML plan, or of the accepted document of a `plan_decomposition` task
    Import {
        #[arg(value_name = "FILE|NAME|TASK")]
        plan: String,
        #[command(flatten)]
        run: PlanArgs,
    },
    /// Show a plan as a tree, with its progress and cost
    Show {
        id: String,
        /// Tell it as an account, in Markdown
        #[arg(long)]
        narrative: bool,
    },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    match command {
        Command::Create { goal, pattern, run } => {
            let request = MakePlan {
                goal: Some(text_or_stdin(goal)?),
                pattern,
                plan: None,
                options: run.into(),
            };
            create(&call, request, ui).await
        }
        Command::Import { plan, run } => {
            let root = file::import(&call.cx, &plan, run.into()).await?;
            let id = root.id.to_string();
            ui.show(&ShowPlan { id }.run(&call).await?, view::plan::pulse)
        }
        Command::Show { id, narrative } => ui.show(&ShowPlan { id }.run(&call).await?, |pulse| {
            if narrative {
                view::content::document(&pulse.narrative)
            } else {
                view::plan::pulse(pulse)
            }
        }),
    }
}

async fn create(call: &Call, request: MakePlan, ui: Ui) -> Result<Exit> {
    let review = InteractiveReview::new(&call.cx, ui)?;
    let offered = review
        .watching(async |watcher| request.run(&call.watched(watcher)).await)
        .await?;
    let has_failed = offered
        .receipt
        .as_ref()
        .is_some_and(|run| run.error.is_some());
    if ui.json && !has_failed {
        return ui.show(&offered, |_| String::new());
    }
    let run = match offered.receipt {
        Some(run) => Some(run),
        // A plan from a pattern has no run, unless the person asks for a revision at the prompt.
        None => review.review(offered.task_id.as_str()).await?,
    };
    match run {
        Some(run) => review.present(run).await,
        None => Ok(Exit::DONE),
    }
}

use reeve_core::comments::Comment;
use reeve_core::problem::{Code, Problem};
use reeve_ops::Operation;
use reeve_ops::decisions::{ApproveAll, Decide, ListDecisions, ShowDecision, VerdictKind};

use super::args::{Paging, prose, text_or_stdin};
use super::open_call;
use super::review::InteractiveReview;
use super::view::card::{self, Length};
use super::{Exit, Result, Ui};

/// Review what waits for you
///
/// Where a command takes a decision's id, a task's id stands for the one that it waits for.
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the pending decisions, newest first, and then the failed tasks and stalled plans
    List {
        /// Include those that are decided
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a card: the result, its reason, its check and its cost
    Show { id: String },
    /// Land a diff, accept a document or a plan, make a call, promote, or queue a blocked task
    /// again
    ///
    /// Several are approved in order, up to the first that fails.
    Approve {
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
        /// The commit's message, in place of the agent's; one line replaces only the subject
        #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
        /// A remark for the record; for a question, your answer
        #[arg(long, allow_hyphen_values = true)]
        note: Option<String>,
        /// Do not run the check again, even if the branch has moved
        #[arg(long)]
        skip_check: bool,
    },
    /// Turn the result down, and cancel its task
    Reject {
        id: String,
        /// Why, for the record
        #[arg(long, visible_alias = "reason", allow_hyphen_values = true)]
        note: Option<String>,
    },
    /// Queue the task again, with a note or an answer for the agent
    #[command(visible_alias = "answer")]
    Revise {
        id: String,
        /// What should change; `-` reads it from stdin
        #[arg(
            value_name = "NOTE",
            required_unless_present_any = ["note", "comment"],
            allow_hyphen_values = true
        )]
        #[arg(value_parser = prose)]
        text: Option<String>,
        /// The same, as a flag
        #[arg(long, conflicts_with = "text", allow_hyphen_values = true)]
        note: Option<String>,
        /// A comment on a line of the result; may be repeated
        #[arg(long, value_name = "PATH:LINE:TEXT")]
        comment: Vec<Comment>,
    },
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    let request = match command {
        Command::List { all, paging } => {
            let call = call.paged(paging.request());
            return ui.show(&ListDecisions { all }.run(&call).await?, card::list);
        }
        Command::Show { id } => {
            let details = ShowDecision { id }.run(&call).await?;
            return ui.show(&details, |shown| {
                card::render(&shown.review, Length::Whole) + &card::next_commands(&shown.review)
            });
        }
        Command::Approve {
            mut ids,
            message,
            note,
            skip_check,
        } if ids.len() == 1 => Decide {
            message,
            skip_check,
            ..Decide::new(ids.remove(0), VerdictKind::Approve, note)
        },
        Command::Approve {
            message: Some(_), ..
        } => {
            return Err(
                Problem::new(Code::Usage, "one message cannot describe several commits")
                    .hint("approve that card by itself"),
            );
        }
        Command::Approve {
            ids,
            note,
            skip_check,
            ..
        } => {
            let request = ApproveAll {
                ids,
                note,
                skip_check,
            };
            let review = InteractiveReview::new(&call.cx, ui)?;
            let approved = review
                .watching(async |watcher| request.run(&call.watched(watcher)).await)
                .await?;
            for warning in approved
                .items
                .iter()
                .filter_map(|one| one.overruled.as_ref())
            {
                ui.warn(warning);
            }
            let line = |one| card::outcome(one).trim_end().to_owned() + "\n";
            return ui.show(&approved, |_| approved.items.iter().map(line).collect());
        }
        Command::Reject { id, note } => Decide::new(id, VerdictKind::Reject, note),
        Command::Revise {
            id,
            text,
            note,
            comment,
        } => Decide {
            comments: comment,
            ..Decide::new(
                id,
                VerdictKind::Revise,
                text.or(note).map(text_or_stdin).transpose()?,
            )
        },
    };
    InteractiveReview::new(&call.cx, ui)?
        .decide(request)
        .await?;
    Ok(Exit::DONE)
}

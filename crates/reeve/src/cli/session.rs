use std::num::NonZeroU32;

use reeve_core::money::Usd;
use reeve_engine::Context;
use reeve_engine::schedule::{scheduler, sessions};
use reeve_engine::site::lock;
use reeve_ops::Operation;
use reeve_ops::sessions::{ListSessions, ShowSession, StartSession, StopSession};

use reeve_core::provider::Provider;
use reeve_core::receipt::CapKind;
use reeve_core::session::{Session, SessionStatus};
use reeve_core::text::count;

use super::args::{Jobs, OneOf, Paging};
use super::open_call;
use super::review::{cancel_on_signal, notify};
use super::view::board::Board;
use super::{Exit, Result, Ui, view};

/// Have reeve work through the ready tasks, under one cap
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run ready tasks until the cap or the limit is reached, or nothing is ready
    ///
    /// A task whose estimate would cross a cap is skipped, and the next is tried. A session
    /// raises nobody's autonomy. Ctrl-C pauses the running tasks, and ends the session; the next
    /// session takes them up.
    Start(Start),
    /// List sessions, newest first
    List(Paging),
    /// Show what a session has done, skipped and spent
    Show { id: String },
    /// Pause a session's running tasks, and end it
    Stop { id: String },
    /// The background half of `start --detach`, whose stdin is the session's lock
    #[command(hide = true)]
    Work { id: String },
}

#[derive(Debug, clap::Args)]
pub struct Start {
    /// The cap for all its runs together, in dollars
    #[arg(long, value_name = "USD")]
    max_cost_usd: Usd,
    /// Start at most this many runs
    #[arg(long, value_name = "N")]
    max_receipts: Option<NonZeroU32>,
    /// A node of the work tree to stay within; may be repeated [default: the whole workspace]
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    scope: Vec<String>,
    /// Whether caps are ceilings, or only signals to start nothing more [default: hard]
    #[arg(long, value_parser = OneOf(CapKind::ALL, CapKind::as_str))]
    cap: Option<CapKind>,
    #[command(flatten)]
    jobs: Jobs,
    /// The provider for tasks that name none
    #[arg(long, value_parser = OneOf(Provider::ALL, Provider::as_str))]
    provider: Option<Provider>,
    /// The model for tasks that name none
    #[arg(long)]
    model: Option<String>,
    /// Let tasks build on results that still wait for review, so that a whole plan gets ready
    #[arg(long)]
    ahead: bool,
    /// Return at once, and go on in the background
    #[arg(long)]
    detach: bool,
}

pub async fn execute(command: Command, ui: Ui) -> Result<Exit> {
    let call = open_call().await?;
    let cx = &call.cx;
    match command {
        Command::Start(Start {
            max_cost_usd,
            max_receipts,
            scope,
            cap,
            jobs,
            provider,
            model,
            ahead,
            detach,
        }) => {
            let request = StartSession {
                max_cost_usd,
                max_receipts,
                scope,
                cap,
                jobs: Some(jobs.jobs),
                provider,
                model,
                ahead,
            };
            if detach {
                return ui.show(&request.run(&call).await?, view::session::detached);
            }
            let (session, _lock) = request.open(&call).await?;
            work(cx, &session, ui).await
        }
        Command::Work { id } => {
            let _lock = lock::take_over(cx, &id).await?;
            work(cx, &sessions::find(cx, &id).await?, ui).await
        }
        Command::List(paging) => ui.show(
            &ListSessions {}.run(&call.paged(paging.request())).await?,
            view::session::list,
        ),
        Command::Show { id } => show(cx, &ShowSession { id }.run(&call).await?, ui).await,
        Command::Stop { id } => show(cx, &StopSession { id }.run(&call).await?, ui).await,
    }
}

async fn work(cx: &Context, session: &Session, ui: Ui) -> Result<Exit> {
    if session.resumed_count > 0 && ui.is_watched() {
        ui.remark(&format!(
            "Taking up {} that a stop had paused.",
            count(session.resumed_count, "task")
        ));
    }
    let board = Board::start(
        format!("Session {}", session.id),
        Some(session.terms.max_cost_usd),
        ui,
    );
    let ended = scheduler::work_session(cx, &session.id, &board.watcher(cancel_on_signal()?)).await;
    board.finish();
    let ended = ended?;
    notify(cx, ui).await;
    show(cx, &ended, ui).await?;
    Ok(match ended.status {
        SessionStatus::BudgetExceeded => Exit::STOPPED,
        SessionStatus::Stopped if !ended.stop_requested => Exit::FAILED,
        _ => Exit::DONE,
    })
}

async fn show(cx: &Context, session: &Session, ui: Ui) -> Result<Exit> {
    let runs = if ui.json {
        Vec::new()
    } else {
        sessions::runs_of(cx, session).await?
    };
    let order = sessions::landing_order(cx, &runs).await?;
    ui.show(session, |session| {
        view::session::summary(session, &runs, &order)
    })
}

use std::ffi::OsString;
use std::sync::Arc;

use reeve_core::profile::UNRESTRICTED;
use reeve_core::transcript::Step;
use reeve_engine::admin::sandbox::Files;
use reeve_engine::admin::{open, sandbox};
use reeve_engine::{Progress, Watcher};

use super::{Exit, Result, Ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The filesystem profile to run under
    #[arg(long, default_value = UNRESTRICTED)]
    profile: String,
    /// Run it in a private checkout of the current commit, exactly as a check is run
    #[arg(long)]
    checkout: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub async fn execute(args: Args, ui: Ui) -> Result<Exit> {
    let on_progress = Arc::new(move |progress| match progress {
        Progress::Warning(warning) => ui.warn(&warning),
        Progress::Step(Step::Denied(denial)) => ui.warn(&format!(
            "{} was refused: {}",
            denial.subject, denial.reason
        )),
        _ => {}
    });
    let watcher = Watcher {
        on_progress,
        cancel: Default::default(),
    };
    let files = if args.checkout {
        Files::Checkout
    } else {
        Files::Live
    };
    sandbox::run(
        &open::here().await?,
        &args.profile,
        files,
        &args.command,
        &watcher,
    )
    .await
    .map(Exit)
}

use std::sync::Arc;
use std::time::Duration;

use console::style;
use indicatif::ProgressBar;
use reeve_core::text::headline;
use reeve_core::transcript::Step;
use reeve_engine::admin::open;
use reeve_engine::admin::project::{self, Trial};
use reeve_engine::{Progress, Watcher};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::review::{cancel_on_signal, read_line};
use super::view::{Fields, clean, receipt};
use super::{Exit, Result, Ui};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Write the settings without asking
    #[arg(long, short)]
    yes: bool,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    trial: Trial,
    /// Whether `.reeve/config.toml` was written and trusted.
    written: bool,
}

pub async fn execute(Args { yes }: Args, ui: Ui) -> Result<Exit> {
    let cx = open::current().await?;
    project::ensure_reviewed(&cx).await?;
    let bar = if ui.is_watched() {
        ProgressBar::new_spinner()
    } else {
        ProgressBar::hidden()
    };
    bar.enable_steady_tick(Duration::from_millis(100));
    let watcher = watcher(ui, bar.clone())?;
    let trial = project::try_out(&cx, &watcher).await;
    bar.finish_and_clear();
    let trial = trial?;

    if !ui.json {
        ui.write(report(&trial).as_bytes())?;
    }
    let written = !trial.settings.is_empty()
        && (yes || (ui.is_attended() && is_confirmed(&watcher.cancel).await));
    if written {
        project::write(&cx, &trial).await?;
    }
    ui.show(&Outcome { trial, written }, |outcome| {
        let text = match (written, outcome.trial.settings.is_empty()) {
            (true, _) => "Wrote and trusted .reeve/config.toml. Commit it, so that other worktrees have it too.\nNext: reeve run \"TASK\"",
            (false, false) => "Nothing was written; `reeve init --yes` writes it.",
            (false, true) if outcome.trial.check.is_some() => "Your settings need nothing more.",
            (false, true) => {
                "No tests were found among the committed files. To have changes tested, set `check` in .reeve/config.toml."
            }
        };
        text.to_owned()
    })
}

/// Shows each phase, and all that a failed command printed.
fn watcher(ui: Ui, bar: ProgressBar) -> Result<Watcher> {
    let show = move |progress| match progress {
        Progress::Phase(phase) => bar.set_message(clean(&headline(&phase, 200))),
        Progress::Step(Step::Command {
            command,
            exit_code,
            output,
        }) if exit_code != Some(0) && !ui.json => {
            bar.suspend(|| ui.remark(&clean(&format!("$ {command}\n{}", output.trim_end()))));
        }
        Progress::Step(Step::Denied(denial)) => {
            bar.suspend(|| {
                ui.warn(&format!(
                    "{} was refused: {}",
                    denial.subject, denial.reason
                ))
            });
        }
        _ => {}
    };
    Ok(Watcher {
        on_progress: Arc::new(show),
        cancel: cancel_on_signal()?,
    })
}

fn report(trial: &Trial) -> String {
    let mut fields = Fields::default();
    fields.add("project", clean(&trial.environment.to_string()));
    if let Some(check) = &trial.check {
        fields.add("check", receipt::verdict(check, &trial.environment));
    }
    fields.add("took", format!("{:.1} s", trial.seconds));
    for warning in &trial.warnings {
        fields.add("warning", style(clean(warning)).yellow());
    }
    fields.add("settings", clean(trial.settings.trim_end()));
    fields.to_string()
}

async fn is_confirmed(cancel: &CancellationToken) -> bool {
    let question = "Write these to .reeve/config.toml, and trust them? [Y/n]";
    let answer = read_line(question, cancel).await;
    answer.is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "" | "y" | "yes"))
}

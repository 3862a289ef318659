//! The status line that shows what a run is doing. It is hidden when the output is piped.

use std::sync::Arc;
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use reeve_core::task::Purpose;
use reeve_core::text::headline;
use reeve_core::transcript::Step;
use reeve_engine::{Progress, Watcher};
use tokio_util::sync::CancellationToken;

use super::{clean, duration};
use crate::cli::ui::{Ui, warning_line};

pub struct Live {
    bar: ProgressBar,
}

impl Live {
    pub fn start(ui: Ui) -> Self {
        let bar = if ui.is_watched() {
            ProgressBar::new_spinner()
        } else {
            ProgressBar::hidden()
        };
        Self {
            bar: bar.with_style(spinner(
                "{spinner:.cyan} {time:.dim} {prefix:.bold} {wide_msg}",
            )),
        }
    }

    pub fn watcher(&self, cancel: CancellationToken) -> Watcher {
        let bar = self.bar.clone();
        Watcher {
            on_progress: Arc::new(move |progress| draw(&bar, progress)),
            cancel,
        }
    }

    pub fn finish(self) {
        self.bar.finish_and_clear();
    }
}

/// A style whose `{time}` is the time so far.
pub fn spinner(template: &str) -> ProgressStyle {
    let elapsed = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = out.write_str(&duration(state.elapsed().as_secs()));
    };
    ProgressStyle::with_template(template)
        .unwrap_or_else(|_| ProgressStyle::default_spinner())
        .with_key("time", elapsed)
}

/// What the agent is now doing, if `progress` says.
pub fn activity(progress: &Progress) -> Option<String> {
    Some(clean(&match progress {
        Progress::Phase(phase) => headline(phase, 200),
        Progress::Step(Step::ToolCall { tool, detail, .. }) => {
            format!("{tool} {}", headline(detail, 200))
        }
        Progress::Step(Step::ToolResult { .. }) => "thinking".to_owned(),
        _ => return None,
    }))
}

fn draw(bar: &ProgressBar, progress: Progress) {
    let say = |verb: &str, text: &str| {
        bar.println(format!(
            "{:>10} {}",
            style(verb).for_stderr().green().bold(),
            clean(text)
        ))
    };
    if let Some(activity) = activity(&progress) {
        bar.set_message(activity);
    }
    match progress {
        Progress::Started { task, receipt } => {
            let who = match receipt.purpose {
                Purpose::Work => format!(
                    "goes to {} {}: {}",
                    task.agent, task.capability, task.routing
                ),
                Purpose::Planning => "is being planned by the orchestrator".to_owned(),
                Purpose::Amendment => "is checked with your edits".to_owned(),
                Purpose::LiveCheck => "tries a provider".to_owned(),
                Purpose::Routing | Purpose::RouteQuery => {
                    "has no clear agent, so the orchestrator is asked".to_owned()
                }
            };
            say("Task", &format!("{} {who}", task.id));
            let estimate = super::receipt::estimate(receipt.estimate_usd, receipt.estimate_basis);
            let cap = receipt.max_cost_usd;
            let kind = receipt.enforcement.cap;
            let model = super::receipt::runner(&receipt);
            say(
                "Running",
                &format!("{model}; estimated at {estimate}, with a {kind} cap of {cap}"),
            );
            bar.set_prefix(receipt.cost().to_string());
        }
        Progress::Phase(_) if !bar.is_hidden() => {
            bar.enable_steady_tick(Duration::from_millis(100))
        }
        Progress::Spent(cost) => bar.set_prefix(cost.to_string()),
        Progress::Warning(warning) => bar.println(warning_line(&warning)),
        Progress::Step(Step::ToolCall { tool, detail, .. }) => {
            bar.println(format!(
                "{:>10} {}",
                style(clean(&tool)).for_stderr().cyan(),
                clean(&headline(&detail, 100))
            ));
        }
        Progress::Step(Step::Denied(denial)) => {
            bar.println(warning_line(&format!(
                "{} was refused: {}",
                denial.subject, denial.reason
            )));
        }
        _ => {}
    }
}

//! The log that `REEVE_LOG` turns on: a line on stderr for each git call, lock wait, sandbox and
//! provider request.

use reeve_core::problem::{Code, Problem};
use tracing_subscriber::filter::{LevelFilter, Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::Result;

const VARIABLE: &str = "REEVE_LOG";
const TARGETS: &[&str] = &["forge", "git", "lock", "provider", "run", "sandbox"];

pub fn init() -> Result<()> {
    let setting = std::env::var(VARIABLE)
        .unwrap_or_default()
        .to_lowercase()
        .replace(' ', "");
    if setting.is_empty() {
        return Ok(());
    }
    let is_known = |targets: &Targets| {
        // Every line is at the level `debug`, so any other but `off` would print nothing in silence.
        let shows_lines = |level| level == LevelFilter::OFF || level >= LevelFilter::DEBUG;
        targets.default_level().is_none_or(shows_lines)
            && targets
                .iter()
                .all(|(name, level)| TARGETS.contains(&name) && shows_lines(level))
    };
    let Some(targets) = setting.parse::<Targets>().ok().filter(is_known) else {
        let message = format!("{VARIABLE} has a value that reeve does not know");
        return Err(Problem::new(Code::Usage, message).hint(format!(
            "set it to `debug`, or to some of {}",
            TARGETS.join(",")
        )));
    };
    // A dependency's log lines may quote a header, a body or a query, so they are never shown.
    let from_reeve = filter_fn(|event| {
        event
            .module_path()
            .is_some_and(|module| module.starts_with("reeve"))
    });
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry()
        .with(lines.with_filter(targets).with_filter(from_reeve))
        .init();
    Ok(())
}

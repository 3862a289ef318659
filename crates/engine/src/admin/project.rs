//! Detects the workspace's projects, tries their set-up and their check, and writes the settings.

use std::time::Instant;

use reeve_core::problem::{Code, Problem};
use reeve_core::profile::UNRESTRICTED;
use reeve_core::receipt::{Check, EnvironmentRecord, EnvironmentSource};
use reeve_core::workspace::Trust;
use serde::Serialize;

use super::head::{Head, scratch_folder, supervised};
use super::trust;
use crate::context::config::{CheckChoice, read_text};
use crate::context::host;
use crate::context::progress::Watcher;
use crate::workdir::check;
use crate::workdir::prepare::{self, Goal};
use crate::{Context, Result};

const CONFIG: &str = ".reeve/config.toml";

/// What `reeve init` found.
#[derive(Debug, Clone, Serialize)]
pub struct Trial {
    pub environment: EnvironmentRecord,
    /// `None` if there is no check.
    pub check: Option<Check>,
    pub seconds: f64,
    pub warnings: Vec<String>,
    /// The lines that the settings lack. Empty if there is nothing to add.
    pub settings: String,
}

/// Sets the project up and runs its check, as a task would.
pub async fn try_out(cx: &Context, watcher: &Watcher) -> Result<Trial> {
    let started = Instant::now();
    let head = Head::of(cx, &cx.catalog().await?, UNRESTRICTED).await?;
    host::probe(&head.host).await?;
    let choice = head.settings.check();
    let (environment, checked) = supervised(cx, watcher, async |supervision| {
        let shop = head.workshop(cx, supervision, watcher)?;
        let mut environment =
            prepare::environment(shop, &head.history, &choice, Goal::Ready).await?;
        let scratch = scratch_folder(cx)?;
        let folder = scratch.path().join("check");
        let checked = match choice.or_detected(environment.detected_check.as_ref()) {
            _ if environment.record.fault.is_some() => None,
            Some(command) => {
                let request = check::Request {
                    folder,
                    source: head.source(),
                    command: &command,
                    choice: &choice,
                };
                Some(check::run(shop, request, Some(&environment)).await?)
            }
            None => {
                let workdir = shop.lay_out(folder, head.source(), &environment).await?;
                let fault = workdir.set_up().await;
                environment.record.fault = workdir.remove().and(fault)?;
                None
            }
        };
        Ok::<_, Problem>((environment, checked))
    })
    .await?;

    let mut record = environment.record.clone();
    let mut warnings = head.host.warnings.clone();
    warnings.extend(cx.settings_warning().await?);
    let mut check = None;
    if let Some(mut checked) = checked {
        record.fault = record.fault.or(checked.fault);
        warnings.extend(check::note_on_hidden(&checked.check, head.history.hidden()));
        cx.secrets().redact(&mut checked.check.output);
        check = Some(checked.check);
    }
    if let Some(fault) = record.fault {
        let hint = format!("mend that, or put the right `setup` in {CONFIG}");
        return Err(Problem::new(Code::SetupFailed, cx.secrets().redacted(&fault)).hint(hint));
    }

    let mut settings = String::new();
    if head.settings.setup.is_none() && !environment.detected_setup.is_empty() {
        settings += &format!(
            "setup = {}\n",
            toml::Value::from(environment.detected_setup.clone())
        );
    }
    if let (CheckChoice::Detected, Some(command)) = (&choice, &environment.detected_check) {
        settings += &format!("check = {}\n", toml::Value::from(command.as_str()));
    }
    Ok(Trial {
        environment: record,
        check,
        seconds: started.elapsed().as_secs_f64(),
        warnings,
        settings,
    })
}

/// Refuses a `.reeve/` that the operator has not reviewed, since [`write`] would trust all of it.
pub async fn ensure_reviewed(cx: &Context) -> Result<()> {
    match cx.settings_folder().await?.trust() {
        Trust::Empty | Trust::Trusted => Ok(()),
        Trust::Untrusted | Trust::Changed => Err(Problem::new(
            Code::WrongState,
            ".reeve/ has content that you have not trusted",
        )
        .hint("read it with `reeve workspace diff`, run `reeve workspace trust`, and try again")),
    }
}

/// Adds the trial's settings to the workspace's, and trusts them.
pub async fn write(cx: &Context, trial: &Trial) -> Result<()> {
    ensure_reviewed(cx).await?;
    let file = cx.root().join(CONFIG);
    let folder = file.parent().unwrap_or(&file);
    if file.is_symlink() || folder.is_symlink() {
        let message = format!("{CONFIG} is behind a symlink, so reeve does not write to it");
        return Err(Problem::new(Code::InvalidFile, message)
            .hint("add the settings yourself, and run `reeve workspace trust`"));
    }
    let earlier = if file.exists() {
        read_text(&file)?
    } else {
        String::new()
    };
    // A key must come before the first table.
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(&file, format!("{}{earlier}", trial.settings)))
        .map_err(|error| Problem::io("write", &file, error))?;
    trust::trust(cx).await.map(drop)
}

/// For `reeve doctor`: what a task would use. Nothing is built, and the check is not run.
pub(super) async fn describe(cx: &Context) -> Result<String> {
    let head = Head::of(cx, &cx.catalog().await?, UNRESTRICTED).await?;
    let watcher = &Watcher::default();
    let choice = head.settings.check();
    supervised(cx, watcher, async |supervision| {
        let shop = head.workshop(cx, supervision, watcher)?;
        let environment = prepare::environment(shop, &head.history, &choice, Goal::AsItIs).await?;
        let record = &environment.record;
        if let Some(warning) = head.host.warnings.first() {
            return Err(Problem::new(Code::NotFound, warning).hint("install that version"));
        }
        if let Some(fault) = &record.fault {
            return Err(Problem::new(Code::InvalidFile, fault));
        }
        let Some(command) = choice.or_detected(environment.detected_check.as_ref()) else {
            if choice == CheckChoice::None {
                return Ok(format!("{record}; no check, as {CONFIG} says"));
            }
            return Err(Problem::new(
                Code::NotFound,
                "no tests were found among the committed files, so no change is checked",
            )
            .hint(format!(
                "set `check` in {CONFIG}, and run `reeve workspace trust`"
            )));
        };
        let is_cached = record.source == EnvironmentSource::Cached;
        if !record.setup.is_empty() && (!is_cached || !environment.every_time.is_empty()) {
            return Ok(format!(
                "{record}; the check is {command}; `reeve init` tries them"
            ));
        }
        let folder = scratch_folder(cx)?;
        let workdir = shop
            .lay_out(folder.path().join("check"), head.source(), &environment)
            .await?;
        let obstacle = workdir.why_it_cannot_start(&command, false).await;
        match workdir.remove().and(obstacle)? {
            Some(why) => {
                Err(Problem::new(Code::SetupFailed, why).hint(check::MISSING_PROGRAM_HINT))
            }
            None if record.to_string().is_empty() => Ok(format!("the check is {command}")),
            None => Ok(format!("{record}; the check is {command}")),
        }
    })
    .await
}

//! The limits that every interface puts on how work is run.

use std::path::{Component, Path};
use std::str::FromStr;

use reeve_core::budget::Period;
use reeve_core::destination::Destination;
use reeve_core::money::Usd;
use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::CapKind;
use reeve_core::task::RunOptions;
use reeve_engine::spend::budget;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::{Call, Result, invalid};

pub const MAX_REPAIRS: u32 = 100;

/// How many runs at a time.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(inline, extend("minimum" = 1, "maximum" = Jobs::MAX))]
pub struct Jobs(u32);

impl Jobs {
    pub const ONE: Self = Self(1);
    const MAX: u32 = 64;

    pub fn get(self) -> u32 {
        self.0
    }
}

impl TryFrom<u32> for Jobs {
    type Error = String;

    fn try_from(jobs: u32) -> std::result::Result<Self, String> {
        if (1..=Self::MAX).contains(&jobs) {
            Ok(Self(jobs))
        } else {
            Err(format!("it must be from 1 to {}", Self::MAX))
        }
    }
}

impl FromStr for Jobs {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        text.parse::<u32>()
            .map_err(|error| error.to_string())?
            .try_into()
    }
}

/// Refuses options that no run could have, or that this caller may not give.
pub(crate) async fn check(call: &Call, options: &RunOptions) -> Result<()> {
    for (name, limit) in [
        ("max_tokens", options.max_tokens),
        ("timeout_seconds", options.timeout_seconds),
    ] {
        if limit == Some(0) {
            return Err(invalid(format!("`options.{name}` must be 1 or more")));
        }
    }

    if options.repairs.is_some_and(|repairs| repairs > MAX_REPAIRS) {
        return Err(invalid(format!(
            "`options.repairs` must be from 0 to {MAX_REPAIRS}"
        )));
    }
    let leaves_repository = |folder: &String| {
        Path::new(folder)
            .components()
            .any(|part| !matches!(part, Component::Normal(_) | Component::CurDir))
    };
    if options.check_folder.as_ref().is_some_and(leaves_repository) {
        return Err(invalid(
            "`options.check_folder` must be a path below the repository's top",
        ));
    }
    if let Some(path) = &options.save {
        Destination::new(None, path).map_err(invalid)?;
    }
    if !call.may_decide
        && let Some(name) = loosening(call, options).await?
    {
        return Err(needs_decisions(&format!("options.{name}")));
    }
    Ok(())
}

/// Like [`check`], for the options that each task of a plan gets.
pub(crate) async fn check_for_plan(call: &Call, options: &RunOptions) -> Result<()> {
    if options.save.is_some() {
        return Err(invalid("a plan's tasks cannot all be saved at one path")
            .hint("say in the goal where each document goes"));
    }
    check(call, options).await
}

/// Reads a field that may be left out, null or given, as `None`, `Some(None)` or `Some(Some(_))`.
pub(crate) fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> std::result::Result<Option<Option<T>>, D::Error> {
    Option::deserialize(value).map(Some)
}

/// Refuses a choice of branch by a caller that may not decide, since a result can land there unreviewed.
pub(crate) fn check_base(call: &Call, base: Option<&String>) -> Result<()> {
    if base.is_some() && !call.may_decide {
        return Err(needs_decisions("base"));
    }
    Ok(())
}

pub(crate) fn needs_decisions(field: &str) -> Problem {
    Problem::new(
        Code::Forbidden,
        format!("this value of `{field}` could loosen a guard"),
    )
    .hint("leave it out, or have the operator start reeve with `--allow-decisions`")
}

/// Whether a cap of this kind stops less than the usual one.
pub(crate) fn softens(call: &Call, cap: Option<CapKind>) -> bool {
    cap == Some(CapKind::Soft) && call.cx.default_cap() == CapKind::Hard
}

/// The first option that could let a run spend, see or land more than the operator's settings allow.
async fn loosening(call: &Call, options: &RunOptions) -> Result<Option<&'static str>> {
    // Every field is named, so that a new one cannot be forgotten.
    let RunOptions {
        task_cap_usd,
        provider: _,
        model: _,
        backend: _,
        max_tokens: _,
        timeout_seconds: _,
        repairs: _,
        fallback: _,
        effort: _,
        executor,
        profile,
        check,
        check_folder,
        include_dirty,
        save,
        max_cost_usd,
        cap,
        estimate_usd,
        autonomy,
    } = options;
    let loosens = [
        ("executor", executor.is_some()),
        ("profile", profile.is_some()),
        ("include_dirty", *include_dirty),
        // It lets a document replace a file with no review.
        ("save", save.is_some()),
        ("autonomy", autonomy.is_some()),
        ("estimate_usd", estimate_usd.is_some()),
        ("cap", softens(call, *cap)),
        (
            "task_cap_usd",
            task_cap_usd.is_some() && *task_cap_usd > Some(lowest_run_cap(call).await?),
        ),
        (
            "max_cost_usd",
            max_cost_usd.is_some() && *max_cost_usd > Some(lowest_run_cap(call).await?),
        ),
        // A passing check can land the result, at whichever level is in force by then.
        ("check", check.is_some() || check_folder.is_some()),
    ];
    Ok(loosens
        .into_iter()
        .find(|(_, loosens)| *loosens)
        .map(|(name, _)| name))
}

/// The tightest of the caps that a run has unless it is given one.
async fn lowest_run_cap(call: &Call) -> Result<Usd> {
    let report = budget::report(&call.cx, Period::Day).await?;
    let per_run = report
        .caps
        .iter()
        .filter(|cap| cap.period == Period::Run)
        .filter_map(|cap| cap.cap_usd);
    Ok(per_run.fold(report.max_cost_usd, Usd::min))
}

//! The built-in patterns, and the workspace's own plans.

use std::path::Path;

use reeve_core::asset::{Asset, Plan};
use reeve_core::problem::{Code, Problem};
use reeve_core::text::{fold_name, headline};

use crate::{Context, Result};

const PATTERNS: &[&str] = &[
    include_str!("../../assets/plans/plan-then-build.yaml"),
    include_str!("../../assets/plans/spec-then-build.yaml"),
    include_str!("../../assets/plans/go-to-market.yaml"),
    include_str!("../../assets/plans/unblock.yaml"),
];

fn built_in() -> Result<Vec<Asset<Plan>>> {
    let parse = |text: &&str| Asset::parse("built-in pattern", text);
    PATTERNS.iter().map(parse).collect()
}

/// The workspace's plans, each with the name of its file. One may be invalid.
async fn files(cx: &Context) -> Result<Vec<(String, Result<Asset<Plan>>)>> {
    let files = cx.files_in_force().await?.1;
    let parsed = files.under("plans/").map(|(path, text)| {
        let stem = Path::new(path).file_stem().unwrap_or_default();
        (
            stem.to_string_lossy().into_owned(),
            Asset::parse(&format!(".reeve/{path}"), text),
        )
    });
    Ok(parsed.collect())
}

/// The workspace's plan called `name`. An invalid file is an error only if it has that name.
pub(crate) async fn own(cx: &Context, name: &str) -> Result<Option<Asset<Plan>>> {
    let found = files(cx).await?.into_iter().rfind(|(stem, plan)| {
        fold_name(plan.as_ref().map_or(stem, |plan| &plan.name)) == fold_name(name)
    });
    found.map(|(_, plan)| plan).transpose()
}

/// The names that `--pattern` takes. An invalid file is listed too, so that its use tells the fault.
pub async fn names(cx: &Context) -> Result<Vec<String>> {
    let own = files(cx).await?.into_iter();
    Ok(built_in()?
        .into_iter()
        .map(|pattern| pattern.name)
        .chain(own.map(|(stem, plan)| plan.map_or(stem, |plan| plan.name)))
        .collect())
}

/// The pattern called `name`, with `goal` in the place of each `{goal}`.
pub(crate) async fn filled(cx: &Context, name: &str, goal: &str) -> Result<Plan> {
    let built_in = built_in()?
        .into_iter()
        .find(|pattern| fold_name(&pattern.name) == fold_name(name));
    let Some(mut pattern) = own(cx, name).await?.or(built_in) else {
        return Err(
            Problem::new(Code::NotFound, format!("there is no pattern `{name}`"))
                .hint(format!("there are {}", names(cx).await?.join(", "))),
        );
    };
    pattern
        .spec
        .fill(&headline(&cx.secrets().redacted(goal), 200));
    Ok(pattern.spec)
}

//! Checks a file that a person wrote, without putting it in force.

use std::path::Path;

use reeve_core::asset::{Activity, Asset, Executor, Plan, Policy, kind_of};
use reeve_core::problem::{Code, Problem};
use serde::Serialize;

use crate::context::catalog::parse_agent;
use crate::context::config::{self, Config, WorkspaceConfig, read_text};
use crate::context::schema;
use crate::{Context, Result, tools};

#[derive(Debug, Clone, Serialize)]
pub struct Validated {
    pub file: String,
    pub ok: bool,
    pub error: Option<Problem>,
    pub warnings: Vec<String>,
}

pub fn validate(cx: &Context, path: &Path) -> Validated {
    let file = path.display().to_string();
    match read_text(path).and_then(|text| check_file(cx, path, &file, &text)) {
        Ok(warnings) => Validated {
            file,
            ok: true,
            error: None,
            warnings,
        },
        Err(problem) => Validated {
            file,
            ok: false,
            error: Some(problem),
            warnings: Vec::new(),
        },
    }
}

fn check_file(cx: &Context, path: &Path, file: &str, text: &str) -> Result<Vec<String>> {
    if path
        .extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    {
        let is_workspace_config = cx
            .folder
            .join(path)
            .parent()
            .is_some_and(|folder| folder.ends_with(".reeve"));
        let parsed = if is_workspace_config {
            config::parse::<WorkspaceConfig>(file, text).map(drop)
        } else {
            config::parse::<Config>(file, text).map(drop)
        };
        return parsed.map(|()| Vec::new());
    }
    let activities = match kind_of(text).as_deref() {
        Some("policy") => Asset::<Policy>::parse(file, text).map(|_| Vec::new())?,
        Some("executor") => {
            let falls_back = Asset::<Executor>::parse(file, text)?.spec.allow_fallback;
            let mut warnings = Vec::new();
            if falls_back {
                warnings.push("`allow_fallback` has no effect: reeve never falls back".to_owned());
            }
            return Ok(warnings);
        }
        Some("plan") => Asset::<Plan>::parse(file, text).map(|_| Vec::new())?,
        Some("agent" | "agentoverride") => parse_agent(file, text)?
            .spec
            .capabilities
            .into_iter()
            .map(|one| one.activity)
            .collect(),
        None | Some("activity") => vec![Asset::<Activity>::parse(file, text)?.spec],
        Some(other) => {
            return Err(Problem::new(
                Code::InvalidFile,
                format!("{file}: the kind `{other}` is not supported"),
            )
            .hint("the kinds are Activity, Agent, AgentOverride, Executor, Plan and Policy"));
        }
    };
    for activity in &activities {
        schema::check_schemas(file, activity)?;
    }
    Ok(activities
        .iter()
        .flat_map(|activity| activity.warnings(|entry| tools::knows_tool(cx, entry)))
        .collect())
}

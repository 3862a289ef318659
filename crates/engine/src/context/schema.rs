//! JSON Schemas: those that activities and tools declare, and those of reeve's own files.

use reeve_core::asset::{Activity, Agent, AgentOverride, Asset, Executor, Plan, Policy};
use reeve_core::problem::{Code, Problem};
use reeve_core::text::head;
use serde_json::Value;

use crate::Result;

/// Why `schema` is not a valid JSON Schema, if it is not.
fn flaw(schema: &Value) -> Option<String> {
    jsonschema::validator_for(schema)
        .err()
        .map(|error| error.to_string())
}

/// The first few ways in which `value` breaks `schema`.
pub fn violations(schema: &Value, value: &Value) -> Vec<String> {
    let validator = match jsonschema::validator_for(schema) {
        Ok(validator) => validator,
        Err(error) => return vec![format!("the schema is not valid: {error}")],
    };
    let described = |error: jsonschema::ValidationError<'_>| match error.instance_path().to_string()
    {
        place if place.is_empty() => head(&error.to_string(), 500),
        place => format!("at {place}: {}", head(&error.to_string(), 500)),
    };
    validator
        .iter_errors(value)
        .take(5)
        .map(described)
        .collect()
}

/// Parses the JSON in `text`, which a model may have put in a code block, and validates it against
/// `schema`.
pub(crate) fn conforming(schema: &Value, text: &str) -> std::result::Result<Value, Vec<String>> {
    let fenced = || {
        text.split("```")
            .nth(1)
            .map(|block| block.trim_start_matches("json"))
    };
    let value =
        serde_json::from_str(text).or_else(|error| serde_json::from_str(fenced().ok_or(error)?));
    let value = value.map_err(|error| vec![format!("it is not JSON: {error}")])?;
    let faults = violations(schema, &value);
    if faults.is_empty() {
        Ok(value)
    } else {
        Err(faults)
    }
}

/// The schema of the files of this kind, for editors.
pub fn file_schema(kind: &str) -> Option<Value> {
    Some(match kind {
        "activity" => Asset::<Activity>::json_schema(),
        "agent" => Asset::<Agent>::json_schema(),
        "agentoverride" => Asset::<AgentOverride>::json_schema(),
        "executor" => Asset::<Executor>::json_schema(),
        "plan" => Asset::<Plan>::json_schema(),
        "policy" => Asset::<Policy>::json_schema(),
        _ => return None,
    })
}

pub(crate) fn check_schemas(file: &str, activity: &Activity) -> Result<()> {
    for (key, declared) in [
        ("input_schema_json", &activity.input_schema_json),
        ("output_schema_json", &activity.output_schema_json),
    ] {
        if let Some(flaw) = declared
            .clone()
            .and_then(|declared| self::flaw(&declared.into()))
        {
            return Err(Problem::new(
                Code::InvalidFile,
                format!("{file}: `{key}` is no JSON Schema: {flaw}"),
            ));
        }
    }
    Ok(())
}

//! A file that changes some parts of a built-in agent, and leaves the rest.

use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Agent, Asset, Spec, parse_yaml};
use crate::allowlist::is_grantable;
use crate::problem::{Code, Problem};
use crate::text::suggest_key;

/// Any keys of an agent's `spec`. A capability is found by its name, and any other list is replaced.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[schemars(transform = RecursiveTransform(make_optional))]
pub struct AgentOverride(#[schemars(with = "Agent")] Map<String, Value>);

/// Only a capability's `name` is still needed, to find it by.
fn make_optional(schema: &mut Schema) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|key| key == "name");
    }
}

impl Spec for AgentOverride {
    const KIND: &str = "AgentOverride";
}

impl AgentOverride {
    /// The agent whose file has the text `original`, with these changes, which are from `file`.
    pub fn apply(self, file: &str, original: &str) -> Result<Asset<Agent>, Problem> {
        let invalid = |why: &str| Problem::new(Code::InvalidFile, format!("{file}: {why}"));
        let mut whole: Value = parse_yaml(file, original)?;
        merge(&mut whole["spec"], "spec", self.0.into());
        let spec: Agent = serde_json::from_value(whole["spec"].take())
            .map_err(|error| invalid(&suggest_key(&error.to_string())))?;
        spec.validate().map_err(|why| invalid(&why))?;
        let mut tools = spec
            .capabilities
            .iter()
            .flat_map(|one| one.activity.tools.entries());
        if let Some(entry) = tools.find(|entry| is_grantable(entry)) {
            return Err(invalid(&format!("an override cannot grant `{entry}`"))
                .hint("the operator can, with `reeve tool grant`"));
        }
        let name = whole["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        Ok(Asset { name, spec })
    }
}

/// `key` is that of `original` in its map.
fn merge(original: &mut Value, key: &str, change: Value) {
    match (original, change) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(fields.entry(&key).or_insert(Value::Null), &key, change);
            }
        }
        (Value::Array(capabilities), Value::Array(changes)) if key == "capabilities" => {
            for change in changes {
                match capabilities
                    .iter_mut()
                    .find(|one| one["name"] == change["name"])
                {
                    Some(capability) => merge(capability, "", change),
                    None => capabilities.push(change),
                }
            }
        }
        (original, change) => *original = change,
    }
}

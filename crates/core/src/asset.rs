//! Asset files: YAML in Orbit's schema v2 envelope.

mod activity;
mod agent;
mod agent_override;
mod executor;
mod plan;
mod policy;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

pub use self::activity::{Activity, ActivityType, Role};
pub use self::agent::{Agent, Capability, Tokens};
pub use self::agent_override::AgentOverride;
pub use self::executor::{Acp, Executor, Placeholder, SandboxChoice, StdoutFormat};
pub use self::plan::Plan;
pub use self::policy::{Policies, Policy};
use crate::problem::{Code, Problem};
use crate::text::suggest_key;

/// The `spec` of one kind of asset.
pub trait Spec: DeserializeOwned + schemars::JsonSchema {
    const KIND: &str;

    /// Checks the constraints that the types cannot express.
    fn validate(&self) -> Result<(), String> {
        Ok(())
    }
}

/// A parsed asset file: its `metadata.name` and its `spec`.
#[derive(Debug, Clone)]
pub struct Asset<S> {
    pub name: String,
    pub spec: S,
}

/// Parsed first and leniently, so that the error for a file of another version or kind says so.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    schema_version: Option<u32>,
    kind: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<S> {
    #[serde(rename = "schemaVersion")]
    _version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: Metadata,
    spec: S,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    name: String,
}

impl<S: Spec> Asset<S> {
    /// The JSON Schema of a whole file, for editors.
    pub fn json_schema() -> serde_json::Value {
        let mut generator = schemars::generate::SchemaSettings::draft07()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator();
        let metadata = serde_json::json!({ "type": "object", "properties": { "name": { "type": "string" } }, "required": ["name"] });
        let mut schema = serde_json::json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": format!("reeve {}", S::KIND),
            "type": "object",
            "properties": {
                "schemaVersion": { "const": 2 }, "kind": { "const": S::KIND }, "metadata": metadata,
                "spec": generator.subschema_for::<S>(),
            },
            "required": ["schemaVersion", "kind", "metadata", "spec"],
            "additionalProperties": false,
        });
        // A recursive type cannot be inlined.
        if !generator.definitions().is_empty() {
            schema["definitions"] = generator.take_definitions(true).into();
        }
        schema
    }

    /// Parses the text of the file called `file`.
    pub fn parse(file: &str, text: &str) -> Result<Self, Problem> {
        let invalid = |why: &str| Problem::new(Code::InvalidFile, format!("{file}: {why}"));

        if let Some(line) = first_tag(text) {
            return Err(invalid(&format!(
                "line {line}: YAML takes a leading `!` for a tag, and would drop it"
            ))
            .hint("put quotes round a value that starts with `!`"));
        }
        let header: Header = parse_yaml(file, text)?;
        match header.schema_version {
            Some(2) => {}
            Some(1) => {
                return Err(invalid("schemaVersion 1 is not supported")
                    .hint("set `schemaVersion: 2`, add `kind` and `metadata.name`, and move the rest under `spec`"));
            }
            Some(other) => {
                return Err(invalid(&format!(
                    "schemaVersion {other} is unknown; this reeve reads 2"
                )));
            }
            None => return Err(invalid("`schemaVersion: 2` is missing")),
        }
        if !header
            .kind
            .is_some_and(|kind| kind.trim().eq_ignore_ascii_case(S::KIND))
        {
            return Err(invalid(&format!("`kind` must be `{}` here", S::KIND)));
        }
        let Envelope::<S> { metadata, spec, .. } = parse_yaml(file, text)?;
        validate_name(&metadata.name)
            .and_then(|()| spec.validate())
            .map_err(|why| invalid(&why))?;
        Ok(Self {
            name: metadata.name,
            spec,
        })
    }
}

pub(crate) fn parse_yaml<T: DeserializeOwned>(file: &str, text: &str) -> Result<T, Problem> {
    serde_saphyr::from_str(text).map_err(|error| {
        Problem::new(
            Code::InvalidFile,
            format!(
                "{file}: {}",
                suggest_key(&error.without_snippet().to_string())
            ),
        )
    })
}

/// The `kind` that a file declares, in lower case.
pub fn kind_of(text: &str) -> Option<String> {
    serde_saphyr::from_str::<Header>(text)
        .ok()?
        .kind
        .map(|kind| kind.trim().to_lowercase())
}

/// The line number of the first YAML tag. Assets never need tags, and `- ! secret` would silently
/// parse as `secret`.
fn first_tag(text: &str) -> Option<usize> {
    let mut events = serde_saphyr::granit_parser::Parser::new_from_str(text).map_while(Result::ok);
    events
        .find(|(event, _)| event.tag().is_some())
        .map(|(_, span)| span.start.line())
}

pub fn validate_name(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if name.is_empty() || name.len() > 64 || !name.chars().all(allowed) {
        return Err(format!(
            "the name {name:?} must be 1 to 64 letters, digits, `-`, `_` or `.`"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(text: &str) -> String {
        Asset::<Policy>::parse("p.yaml", text).unwrap_err().message
    }

    const ENVELOPE: &str = "schemaVersion: 2\nkind: Policy\nmetadata: {name: p}\nspec:\n";

    #[test]
    fn a_misspelt_key_is_named_with_its_line_and_the_nearest_key() {
        let message = error(&format!("{ENVELOPE}  deny_read: [a]\n"));
        for part in [
            "p.yaml",
            "`deny_read`",
            "line 5",
            "did you mean `denyRead`?",
        ] {
            assert!(message.contains(part), "{message}");
        }
    }

    #[test]
    fn other_versions_and_kinds_are_refused_by_name() {
        assert_eq!(
            error("schemaVersion: 1\npolicy: {}"),
            "p.yaml: schemaVersion 1 is not supported"
        );
        assert_eq!(
            error("schemaVersion: 2\nkind: Job"),
            "p.yaml: `kind` must be `Policy` here"
        );
    }

    #[test]
    fn an_unquoted_negation_is_never_read_as_a_plain_rule() {
        for rule in ["!secret.txt", "! secret.txt", "!src/gen/**"] {
            let text = format!("{ENVELOPE}  denyRead:\n    - {rule}\n");
            assert!(error(&text).starts_with("p.yaml: "), "{rule}");
        }
    }
}

//! An agent: a specialist with capabilities.

use serde::{Deserialize, Serialize};

use super::{Activity, ActivityType, Spec, validate_name};
use crate::artifact::ArtifactKind;
use crate::contract::Rule;
use crate::text::fold_name;

#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(default)]
    pub description: String,
    /// Said to the agent before each capability's own instruction.
    #[serde(default)]
    pub instruction: String,
    /// Words and phrases that send a task to this agent.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// The first is the agent's default.
    pub capabilities: Vec<Capability>,
}

/// An activity, and the artifact that it must produce.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Capability {
    pub name: String,
    pub produces: ArtifactKind,
    /// The headings that a document must have.
    #[serde(default)]
    pub sections: Vec<String>,
    /// What the sections must hold. With any rule, no section may be empty.
    #[serde(default)]
    pub rules: Vec<Rule>,
    /// Words and phrases that send a task to this capability.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// Tasks that it is right for, in the words that people use.
    #[serde(default)]
    pub examples: Vec<String>,
    /// Whether the prompt says where the workspace's tasks, decisions and spend stand.
    #[serde(default)]
    pub reads_record: bool,
    /// Whether the document must hold a plan that can be imported.
    #[serde(default)]
    pub proposes_plan: bool,
    /// Whether it is shown the change on the branch that its task names.
    #[serde(default)]
    pub reviews_change: bool,
    #[serde(default)]
    pub estimate: Tokens,
    pub activity: Activity,
}

impl Agent {
    /// Whether two spellings name one agent, as `Sales` and `sales-agent` do.
    pub fn same_name(one: &str, other: &str) -> bool {
        fold_name(one).trim_end_matches("_agent") == fold_name(other).trim_end_matches("_agent")
    }
}

impl Capability {
    /// A capability with no contract. No task is routed to it.
    pub fn bare(name: String, produces: ArtifactKind, activity: Activity) -> Self {
        Self {
            name,
            produces,
            sections: Vec::new(),
            rules: Vec::new(),
            keywords: Vec::new(),
            examples: Vec::new(),
            reads_record: false,
            proposes_plan: false,
            reviews_change: false,
            estimate: Tokens::default(),
            activity,
        }
    }

    fn validate_rules(&self) -> Result<(), String> {
        if !self.rules.is_empty()
            && (self.produces != ArtifactKind::Document || self.sections.is_empty())
        {
            return Err("`rules` need `produces: document` and `sections`".to_owned());
        }
        let validate = |rule: &Rule| {
            rule.validate(&self.sections)
                .map_err(|why| format!("the rule {:?} {why}", rule.must))
        };
        self.rules.iter().try_for_each(validate)
    }
}

/// The tokens that a run is expected to stay within.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tokens {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            input_tokens: 40_000,
            output_tokens: 4_000,
        }
    }
}

impl Spec for Agent {
    const KIND: &str = "Agent";

    fn validate(&self) -> Result<(), String> {
        if self.capabilities.is_empty() {
            return Err("an agent needs at least one capability".to_owned());
        }
        for (position, capability) in self.capabilities.iter().enumerate() {
            validate_name(&capability.name)?;
            capability.activity.validate()?;
            capability
                .validate_rules()
                .map_err(|why| format!("in the capability `{}`, {why}", capability.name))?;
            if capability.activity.kind == ActivityType::Shell {
                return Err(
                    "a shell activity has no sandbox, so it cannot be a capability".to_owned(),
                );
            }
            if self.capabilities[..position]
                .iter()
                .any(|earlier| earlier.name == capability.name)
            {
                return Err(format!(
                    "the capability `{}` is declared twice",
                    capability.name
                ));
            }
        }
        Ok(())
    }
}

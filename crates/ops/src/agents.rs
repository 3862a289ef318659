//! The specialists: what they can do, what they are doing, and how far they may go.

use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Agent, Asset, Capability};
use reeve_core::autonomy::{Autonomy, Setting};
use reeve_core::contract::demands;
use reeve_core::page::Page;
use reeve_engine::report::stats::{self, ModelRecord};
use reeve_engine::report::workload::{self, Workload};
use reeve_engine::work::autonomy::{self, AgentTrust};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Call, Operation, Result};

#[derive(Debug, Serialize, JsonSchema)]
pub struct AgentDetails {
    pub name: String,
    pub description: String,
    pub capabilities: Vec<CapabilityDetails>,
}

/// A capability, without its instruction.
#[derive(Debug, Serialize, JsonSchema)]
pub struct CapabilityDetails {
    pub name: String,
    pub produces: ArtifactKind,
    pub description: String,
    pub sections: Vec<String>,
    pub tools: Vec<String>,
    pub profile: String,
    pub rules: Vec<String>,
    examples: Vec<String>,
    estimate: Value,
}

impl From<&Capability> for CapabilityDetails {
    fn from(capability: &Capability) -> Self {
        Self {
            name: capability.name.clone(),
            produces: capability.produces,
            description: capability.activity.description.clone(),
            sections: capability.sections.clone(),
            tools: capability.activity.tools.entries().to_vec(),
            profile: capability.activity.profile().to_owned(),
            rules: demands(capability),
            examples: capability.examples.clone(),
            estimate: json!(capability.estimate),
        }
    }
}

impl From<&Asset<Agent>> for AgentDetails {
    fn from(agent: &Asset<Agent>) -> Self {
        Self {
            name: agent.name.clone(),
            description: agent.spec.description.clone(),
            capabilities: agent
                .spec
                .capabilities
                .iter()
                .map(CapabilityDetails::from)
                .collect(),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ListAgents {}

impl Operation for ListAgents {
    type Response = Page<AgentDetails>;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        let catalog = call.cx.catalog().await?;
        Ok(Page::slice(
            catalog.agents.iter().map(AgentDetails::from),
            call.page,
        ))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowAgent {
    /// The agent's name.
    pub id: String,
}

impl Operation for ShowAgent {
    type Response = AgentDetails;

    async fn run(self, call: &Call) -> Result<AgentDetails> {
        call.cx
            .catalog()
            .await?
            .agent(&self.id)
            .map(AgentDetails::from)
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowWorkload {}

impl Operation for ShowWorkload {
    type Response = Page<Workload>;

    /// The page's limit is on the tasks of each agent and status.
    async fn run(self, call: &Call) -> Result<Self::Response> {
        let items = workload::by_agent(&call.cx, call.page.limit).await?;
        Ok(Page { items, next: None })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowStats {}

impl Operation for ShowStats {
    type Response = Page<ModelRecord>;

    async fn run(self, call: &Call) -> Result<Self::Response> {
        Ok(Page::slice(stats::by_model(&call.cx).await?, call.page))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowTrust {
    /// The agent's name.
    pub id: String,
}

impl Operation for ShowTrust {
    type Response = AgentTrust;

    async fn run(self, call: &Call) -> Result<AgentTrust> {
        Ok(autonomy::trust(&call.cx, Some(&self.id))
            .await?
            .swap_remove(0))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ShowAutonomy {}

impl Operation for ShowAutonomy {
    type Response = Page<Setting>;

    /// The workspace's level comes first, whether or not it was set.
    async fn run(self, call: &Call) -> Result<Page<Setting>> {
        let mut settings = autonomy::levels(&call.cx).await?.0;
        if settings
            .first()
            .is_none_or(|widest| widest.scope.agent.is_some())
        {
            let reason = "the default".to_owned();
            settings.insert(
                0,
                Setting {
                    scope: Default::default(),
                    level: Autonomy::default(),
                    reason,
                },
            );
        }
        Ok(Page::slice(settings, call.page))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct SetAutonomy {
    /// `null` removes the setting, so that the wider one applies.
    #[serde(deserialize_with = "Option::deserialize")]
    pub level: Option<Autonomy>,
    pub agent: Option<String>,
    pub capability: Option<String>,
}

impl Operation for SetAutonomy {
    type Response = Page<Setting>;

    async fn run(self, call: &Call) -> Result<Page<Setting>> {
        autonomy::set(
            &call.cx,
            self.agent.as_deref(),
            self.capability.as_deref(),
            self.level,
        )
        .await?;
        ShowAutonomy {}.run(call).await
    }
}

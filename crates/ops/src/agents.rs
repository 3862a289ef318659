//! The specialists: what they can do, what they are doing, and how far they may go.

use reeve_core::allowlist::Allowlist;
use reeve_core::artifact::ArtifactKind;
use reeve_core::asset::{Agent, Asset, Capability};
use reeve_core::autonomy::{Autonomy, Setting};
use reeve_core::contract::demands;
use reeve_core::open_web::Sight;
use reeve_core::page::Page;
use reeve_core::problem::{Code, Problem};
use reeve_engine::admin::grant::{self, Grant};
use reeve_engine::context::config::Agents;
use reeve_engine::context::grants;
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
    /// Set if its `web.fetch` may reach any public host: what such a run sees beside its task.
    pub open_web_sees: Option<Sight>,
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
    /// What the operator has added to `tools`.
    pub granted: Vec<String>,
    pub profile: String,
    pub rules: Vec<String>,
    examples: Vec<String>,
    estimate: Value,
}

impl CapabilityDetails {
    fn of(capability: &Capability, granted: &Allowlist) -> Self {
        Self {
            granted: granted.entries().to_vec(),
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

impl AgentDetails {
    fn of(agent: &Asset<Agent>, grants: &Agents) -> Self {
        Self {
            open_web_sees: grants.open_web(&agent.name).cloned(),
            name: agent.name.clone(),
            description: agent.spec.description.clone(),
            capabilities: agent
                .spec
                .capabilities
                .iter()
                .map(|one| CapabilityDetails::of(one, &grants.added_to(&agent.name, &one.name)))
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
        let grants = grants::current(&call.cx)?;
        Ok(Page::slice(
            catalog
                .agents
                .iter()
                .map(|agent| AgentDetails::of(agent, &grants)),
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
        let catalog = call.cx.catalog().await?;
        Ok(AgentDetails::of(
            catalog.agent(&self.id)?,
            &grants::current(&call.cx)?,
        ))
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

#[derive(Deserialize, JsonSchema)]
pub struct ChangeGrant {
    /// `web.fetch`, a connected server's name for all its tools, or one of those as `SERVER.TOOL`.
    pub tools: Vec<String>,
    pub agent: Option<String>,
    pub capability: Option<String>,
    pub revokes: bool,
}

impl Operation for ChangeGrant {
    type Response = Grant;

    async fn run(self, call: &Call) -> Result<Grant> {
        if call.opens.is_some() {
            return Err(Problem::new(
                Code::Forbidden,
                "a grant holds in every workspace, and this token opens only some",
            )
            .hint("use the link that `reeve serve` prints, or `reeve tool grant` on its machine"));
        }
        let (agent, capability) = (self.agent.as_deref(), self.capability.as_deref());
        if self.revokes {
            grant::revoke(&call.cx, agent, capability, &self.tools).await
        } else {
            grant::grant(&call.cx, agent, capability, &self.tools).await
        }
    }
}

//! The connected tools and the web access that the operator's `config.toml` gives to agents.

use reeve_core::allowlist::{Allowlist, entries_for, is_grantable};
use reeve_core::asset::Agent;
use reeve_core::open_web::Sight;
use reeve_core::text::{fold_name, one_or_many};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{AgentConfig, Agents};

/// `[agents.NAME.capabilities.NAME]`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct CapabilityConfig {
    #[serde(deserialize_with = "tools")]
    tools: Allowlist,
}

/// The entries for `names`, if the operator can grant them all.
pub(crate) fn grantable(names: &[String]) -> Result<Allowlist, String> {
    let tools = entries_for(names)?;
    match tools.entries().iter().find(|entry| !is_grantable(entry)) {
        Some(entry) => Err(format!(
            "`{entry}` cannot be granted; only `web.fetch` and connected tools can"
        )),
        None => Ok(tools),
    }
}

pub(super) fn tools<'de, D: Deserializer<'de>>(input: D) -> Result<Allowlist, D::Error> {
    grantable(&one_or_many(input)?).map_err(Error::custom)
}

pub(super) fn sight<'de, D: Deserializer<'de>>(input: D) -> Result<Sight, D::Error> {
    one_or_many(input)?.try_into().map_err(Error::custom)
}

/// Deserializes the `[agents]` of a workspace.
pub(super) fn granting_nothing<'de, D: Deserializer<'de>>(input: D) -> Result<Agents, D::Error> {
    let agents = Agents::deserialize(input)?;
    let grants = |own: &AgentConfig| {
        !own.tools.is_empty()
            || !own.capabilities.is_empty()
            || own.open_web
            || own.open_web_sees != Sight::default()
    };
    match agents.0.iter().find(|(_, own)| grants(own)) {
        Some((name, _)) => Err(Error::custom(format!(
            "a workspace cannot grant tools or the open web; move those keys of [agents.{name}] to $REEVE_HOME/config.toml"
        ))),
        None => Ok(agents),
    }
}

impl Agents {
    /// One agent may have several sections, since its name has several spellings.
    fn sections<'a>(&'a self, agent: &'a str) -> impl Iterator<Item = &'a AgentConfig> {
        let own = self
            .0
            .iter()
            .filter(move |(name, _)| Agent::same_name(name, agent));
        own.map(|(_, section)| section)
    }

    /// What is granted to exactly this scope: all of the agent's work, or one capability.
    pub fn granted(&self, agent: &str, capability: Option<&str>) -> Allowlist {
        let mut granted = Allowlist::default();
        for section in self.sections(agent) {
            let Some(capability) = capability else {
                granted = granted.with(&section.tools);
                continue;
            };
            for (name, own) in &section.capabilities {
                if fold_name(name) == fold_name(capability) {
                    granted = granted.with(&own.tools);
                }
            }
        }
        granted
    }

    /// All that is added to the tools of the capability.
    pub fn added_to(&self, agent: &str, capability: &str) -> Allowlist {
        self.granted(agent, None)
            .with(&self.granted(agent, Some(capability)))
    }

    /// What the agent sees on the open web, if it may go there.
    pub fn open_web<'a>(&'a self, agent: &'a str) -> Option<&'a Sight> {
        self.sections(agent)
            .find(|own| own.open_web)
            .map(|own| &own.open_web_sees)
    }

    /// The capabilities that the agent's sections name.
    pub(crate) fn capabilities_of<'a>(
        &'a self,
        agent: &'a str,
    ) -> impl Iterator<Item = &'a String> {
        self.sections(agent).flat_map(|own| own.capabilities.keys())
    }
}

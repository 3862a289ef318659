//! What a run that may fetch any public page is shown. It could send out whatever it reads, as part
//! of an address.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::allowlist::{Allowlist, entries_for, server_of};
use crate::text::nearest;

named_enum! {
    /// What a run usually gets beside its task.
    pub enum Material as "kind of material" {
        /// The workspace's files, with its guides and skills.
        Repository = "repository",
        /// `.reeve/context/`.
        Context = "context",
        /// The results of the tasks that it comes after.
        Handoffs = "handoffs",
        /// Other tasks, decisions and spend, and the goal that the task is part of.
        Record = "record",
        Attachments = "attachments",
    }
}

/// The value of `open_web_sees`: kinds of [`Material`], and connected tools.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
pub struct Sight(Vec<String>);

impl TryFrom<Vec<String>> for Sight {
    type Error = String;

    fn try_from(names: Vec<String>) -> Result<Self, String> {
        let entry = |name: String| {
            if let Ok(material) = name.parse::<Material>() {
                return Ok(material.to_string());
            }
            let materials = Material::ALL.iter().map(|one| one.as_str());
            if let Some(meant) = nearest(&name, materials).filter(|_| !name.contains('.')) {
                return Err(format!("`{name}` is unknown; did you mean `{meant}`?"));
            }
            let entry = entries_for(std::slice::from_ref(&name))?.entries()[0].clone();
            match server_of(&entry) {
                Some(_) => Ok(entry),
                None => Err(format!(
                    "`{name}` is no connected tool; reeve's own come with `repository` or `record`"
                )),
            }
        };
        names
            .into_iter()
            .map(entry)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Sight {
    pub fn has(&self, material: Material) -> bool {
        self.0.iter().any(|entry| entry == material.as_str())
    }

    /// As in "its task, context, crm.*".
    pub fn in_words(&self) -> String {
        let listed: String = self.0.iter().map(|entry| format!(", {entry}")).collect();
        format!("its task{listed}")
    }

    /// Those of `tools` that show nothing else.
    pub fn narrow(&self, tools: &Allowlist) -> Allowlist {
        let mut shown = Allowlist::of(&["web.fetch", "reeve.task.escalate"]);
        if self.has(Material::Repository) {
            shown = shown.with(&Allowlist::of(&["fs.*", "proc.*", "reeve.graph.*"]));
        }
        if self.has(Material::Record) {
            shown = shown.with(&Allowlist::of(&[
                "reeve.task.*",
                "reeve.artifact.*",
                "reeve.receipt.*",
                "reeve.decision.*",
                "reeve.budget.*",
                "reeve.memory.*",
                "get_my_trust_context",
            ]));
        }
        let connected: Vec<String> = self
            .0
            .iter()
            .filter(|entry| entry.contains('.'))
            .cloned()
            .collect();
        tools.within(&shown.with(&connected.try_into().unwrap_or_default()))
    }
}

/// Whether a run with the sight `now` may be shown what a run with the sight `earlier` has written.
/// `None` stands for a run that is not on the open web, and so sees everything.
pub fn may_follow(now: Option<&Sight>, earlier: Option<&Sight>) -> bool {
    match (now, earlier) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(now), Some(earlier)) => earlier.0.iter().all(|entry| now.0.contains(entry)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed(sight: &[&str]) -> String {
        let sight = Sight::try_from(sight.iter().map(ToString::to_string).collect::<Vec<_>>());
        let tools = Allowlist::of(&["fs.read", "reeve.*", "crm.*", "mail.send", "web.fetch"]);
        sight.unwrap().narrow(&tools).entries().join(" ")
    }

    #[test]
    fn only_what_is_listed_is_offered() {
        assert_eq!(narrowed(&[]), "web.fetch reeve.task.escalate");
        assert_eq!(
            narrowed(&["Repository", "crm.search", "mail"]),
            "fs.read mail.send web.fetch reeve.task.escalate reeve.graph.* crm.search"
        );
    }

    #[test]
    fn a_typo_and_a_tool_of_reeves_are_refused() {
        for name in ["handoff", "fs.read"] {
            assert!(Sight::try_from(vec![name.to_owned()]).is_err(), "{name}");
        }
    }
}

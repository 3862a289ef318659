//! Policies: global denies and named filesystem profiles.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Spec;
use crate::problem::{Code, Problem};
use crate::profile::{Credentials, Denies, Grants, Profile, Rule};
use crate::receipt::Receipt;

#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    pub description: String,
    pub deny_read: Vec<Rule>,
    pub deny_modify: Vec<Rule>,
    pub fs_profiles: BTreeMap<String, Grants>,
}

impl Spec for Policy {
    const KIND: &str = "Policy";
}

/// All the policies in force.
#[derive(Debug, Clone)]
pub struct Policies {
    denies: Vec<Denies>,
    credentials: Credentials,
    profiles: BTreeMap<String, Grants>,
}

impl Policies {
    /// The operator's denies are appended to the built-in list, so they can make exceptions to it.
    /// The workspace's denies form a separate list. The operator's profiles override the
    /// workspace's profiles of the same name.
    pub fn new(built_in: Policy, operator: Vec<Policy>, workspace: Vec<Policy>) -> Self {
        let by_precedence = [&built_in].into_iter().chain(&workspace).chain(&operator);
        let profiles = by_precedence
            .flat_map(|policy| policy.fs_profiles.clone())
            .collect();
        let operators_rules = operator
            .iter()
            .flat_map(|policy| policy.deny_read.clone())
            .collect();
        let credentials = Credentials::shown_by(operators_rules);
        let denies = vec![
            join([built_in].into_iter().chain(operator)),
            join(workspace),
        ];
        Self {
            denies,
            credentials,
            profiles,
        }
    }

    /// The profile that the result of `run` is held to.
    pub fn profile_of(&self, run: &Receipt) -> Result<Profile, Problem> {
        let profile = self.profile(&run.profile)?;
        Ok(match &run.destination {
            Some(destination) => profile.saving_to(destination),
            None => profile,
        })
    }

    pub fn profile(&self, name: &str) -> Result<Profile, Problem> {
        let grants = self.profiles.get(name).cloned().ok_or_else(|| {
            let known: Vec<&str> = self.profiles.keys().map(String::as_str).collect();
            Problem::new(Code::NotFound, format!("there is no profile `{name}`"))
                .hint(format!("the profiles in force are: {}", known.join(", ")))
        })?;
        Ok(Profile {
            name: name.to_owned(),
            grants,
            denies: self.denies.clone(),
            credentials: self.credentials.clone(),
        })
    }
}

fn join(policies: impl IntoIterator<Item = Policy>) -> Denies {
    let mut denies = Denies::default();
    for policy in policies {
        denies.read.extend(policy.deny_read);
        denies.modify.extend(policy.deny_modify);
    }
    denies
}

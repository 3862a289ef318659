//! Compares a `.reeve/` folder with its trusted copy, and finds the changes that take effect
//! without being trusted.

use std::collections::BTreeSet;
use std::path::Path;

use reeve_core::asset::{Asset, Policy};
use reeve_core::problem::Problem;
use reeve_core::profile::Rule;
use reeve_core::text::one_or_many;
use reeve_core::text::some_of;
use reeve_core::workspace::{ChangeKind, FileChange, Land, Trust, WorkspaceFiles};
use serde::Deserialize;

use super::read_settings;
use crate::Result;
use crate::context::config::{self, WorkspaceConfig, read_text};

const CONFIG: &str = "config.toml";
const POLICIES: &str = "policies/";

#[derive(Debug, Clone)]
pub(crate) struct SettingsFolder {
    /// The folder's name in messages.
    name: String,
    /// Empty if nothing was ever trusted.
    pub trusted: WorkspaceFiles,
    pub present: Result<WorkspaceFiles>,
    /// The policies and `config.toml`, which are read even if another file cannot be.
    rules: Result<WorkspaceFiles>,
}

/// Removes the `!` exceptions. An exception grants access, so it must be trusted first.
fn without_exceptions(mut rules: Vec<Rule>) -> Vec<Rule> {
    rules.retain(|rule| !rule.to_string().starts_with('!'));
    rules
}

fn read_rules(folder: &Path) -> Result<WorkspaceFiles> {
    let policies = read_settings(&folder.join(POLICIES))?.0.into_iter();
    let mut files = WorkspaceFiles(
        policies
            .map(|(name, text)| (format!("{POLICIES}{name}"), text))
            .collect(),
    );
    if folder.join(CONFIG).is_file() {
        // A read error is ignored here: like any unreadable file, it holds back every autonomous
        // result.
        if let Ok(text) = read_text(&folder.join(CONFIG)) {
            files.0.insert(CONFIG.to_owned(), text);
        }
    }
    Ok(files)
}

impl SettingsFolder {
    pub fn read(name: String, folder: &Path, trusted: WorkspaceFiles) -> Self {
        let present = read_settings(folder);
        let rules = match &present {
            Ok(files) => Ok(files.clone()),
            // The whole folder is unreadable, not one file in it, so rely on the trusted copy.
            Err(_) if !trusted.0.is_empty() && folder.read_dir().is_err() => {
                Ok(WorkspaceFiles::default())
            }
            Err(_) => read_rules(folder),
        };
        Self {
            name,
            trusted,
            present,
            rules,
        }
    }

    pub fn of(name: String, present: WorkspaceFiles, trusted: WorkspaceFiles) -> Self {
        Self {
            name,
            trusted,
            rules: Ok(present.clone()),
            present: Ok(present),
        }
    }

    pub fn trust(&self) -> Trust {
        let is_as_trusted = self.present.as_ref() == Ok(&self.trusted);
        match (is_as_trusted, self.trusted.0.is_empty()) {
            (true, true) => Trust::Empty,
            (true, false) => Trust::Trusted,
            (false, true) => Trust::Untrusted,
            (false, false) => Trust::Changed,
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.present
            .iter()
            .flat_map(|files| files.0.keys().cloned())
            .collect()
    }

    pub fn changes(&self) -> Vec<FileChange> {
        let Ok(present) = &self.present else {
            return Vec::new();
        };
        let paths: BTreeSet<&String> = present.0.keys().chain(self.trusted.0.keys()).collect();
        let change_of = |path: &String| {
            let change = match (self.trusted.0.get(path), present.0.get(path)) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                (before, now) if before != now => ChangeKind::Changed,
                _ => return None,
            };
            Some(FileChange {
                path: path.clone(),
                change,
            })
        };
        paths.into_iter().filter_map(change_of).collect()
    }

    /// A warning about files that exist but are not in force.
    pub fn warning(&self) -> Option<String> {
        let name = &self.name;
        let changes: Vec<String> = self
            .changes()
            .iter()
            .map(|one| format!("{} {}", one.path, one.change))
            .collect();
        Some(match (self.trust(), &self.present) {
            (Trust::Empty | Trust::Trusted, _) => return None,
            (Trust::Untrusted, _) => format!(
                "{name} has never been trusted: only its denies and protected paths are in force, and nothing lands \
                 without your review. Read it, then run `reeve workspace trust`"
            ),
            (Trust::Changed, Err(problem)) => {
                format!(
                    "{name} cannot be read, so the copy that you trusted stays in force: {problem}"
                )
            }
            (Trust::Changed, Ok(_)) => format!(
                "{name} has changed since you trusted it ({}). The copy that you trusted stays in force, with any new \
                 denies and protected paths. See `reeve workspace diff`, then run `reeve workspace trust`",
                some_of(&changes)
            ),
        })
    }

    /// The rule files under `prefix` that differ from the trusted copy.
    fn untrusted<'a>(
        &'a self,
        prefix: &'a str,
    ) -> Result<impl Iterator<Item = (&'a String, &'a String)>> {
        let rules = self.rules.as_ref().map_err(Problem::clone)?;
        Ok(rules
            .under(prefix)
            .filter(|(path, text)| self.trusted.0.get(*path) != Some(*text)))
    }

    /// The denies in the untrusted policies. An unreadable policy is an error, since it might
    /// forbid anything.
    pub fn untrusted_denies(&self) -> Result<Vec<Policy>> {
        let stops_work = |problem: Problem| {
            problem.hint("a policy's denies count before it is trusted, so no work goes on until you fix or remove it")
        };
        let mut policies = Vec::new();
        for (path, text) in self.untrusted(POLICIES).map_err(stops_work)? {
            let policy = Asset::<Policy>::parse(&format!("{}{path}", self.name), text)
                .map_err(stops_work)?
                .spec;
            policies.push(Policy {
                deny_read: without_exceptions(policy.deny_read),
                deny_modify: without_exceptions(policy.deny_modify),
                ..Policy::default()
            });
        }
        Ok(policies)
    }

    /// The restrictions in an untrusted `config.toml`. `None` if it matches the trusted copy.
    pub fn untrusted_restrictions(&self) -> Result<Option<Restrictions>> {
        let Some((path, text)) = self.untrusted(CONFIG)?.find(|(path, _)| *path == CONFIG) else {
            return Ok(None);
        };
        let asked: Restrictions = config::parse(&format!("{}{path}", self.name), text)?;
        Ok(Some(Restrictions {
            protected: without_exceptions(asked.protected),
            ..asked
        }))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Restrictions {
    pub protected: Vec<Rule>,
    land: Land,
    #[serde(deserialize_with = "one_or_many")]
    check: Vec<String>,
}

impl Restrictions {
    /// Whether these ask for a safeguard that `trusted` lacks and that cannot take effect until it
    /// is trusted.
    pub fn ask_for_more_than(&self, trusted: &WorkspaceConfig) -> bool {
        let keeps_off_the_branch =
            trusted.land.moves_target_branch() && !self.land.moves_target_branch();
        keeps_off_the_branch
            || (!self.check.is_empty() && trusted.check.as_ref().is_none_or(Vec::is_empty))
    }
}

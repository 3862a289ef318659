//! The versions that a lock file pins.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::Value;

use crate::Project;
use crate::files::{Folder, entries};
use crate::project::read;

#[derive(Debug, Default)]
pub struct Lock {
    /// The package manager that wrote it.
    tool: &'static str,
    /// The versions of each package that comes from a registry.
    versions: BTreeMap<String, BTreeSet<String>>,
}

impl Lock {
    /// Empty if the project has no lock file that can be read.
    pub fn of(project: &Project, folder: &Folder<'_>) -> Self {
        let mut texts = project.ecosystem.locks.iter().map(|name| folder.text(name));
        let text = texts.find(|text| !text.is_empty()).unwrap_or_default();
        Self::parse(project.ecosystem.name, text)
    }

    fn parse(tool: &'static str, text: &str) -> Self {
        let packages = match tool {
            "npm" => of_npm(text),
            "pnpm" => of_pnpm(text),
            "yarn" => of_yarn(text),
            _ => of_bun(text),
        };
        let mut versions: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (name, version) in packages {
            let is_published = version.starts_with(|c: char| c.is_ascii_digit())
                && !version.ends_with("-use.local");
            if is_published {
                versions.entry(name).or_default().insert(version);
            }
        }
        Self { tool, versions }
    }

    pub fn packages(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.versions.iter();
        all.flat_map(|(name, versions)| versions.iter().map(|one| (name.as_str(), one.as_str())))
    }

    /// `None` if it does not name the package.
    pub fn allows(&self, name: &str, version: &str) -> Option<bool> {
        Some(self.versions.get(name)?.contains(version))
    }

    /// Whether it has every package that the package manager says it installed in `top`. It may have
    /// more, such as those for other platforms.
    pub fn agrees_with_record_in(&self, top: &Path) -> bool {
        let modules = top.join("node_modules");
        let record = match self.tool {
            _ if self.versions.is_empty() => return true,
            "npm" => Self::parse("npm", &read(&modules.join(".package-lock.json"))),
            "pnpm" => Self::parse("pnpm", &read(&modules.join(".pnpm/lock.yaml"))),
            // The others keep no list of versions, so those at the top are looked at.
            _ => {
                return self.versions.iter().all(|(name, versions)| {
                    let manifest = read(&modules.join(name).join("package.json"));
                    let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
                    let installed = manifest["version"].as_str();
                    installed.is_none_or(|version| versions.contains(version))
                });
            }
        };
        let mut installed = record.packages();
        installed.all(|(name, version)| self.allows(name, version) == Some(true))
    }
}

/// Splits `@scope/name@1.2.3`.
fn name_and_version(text: &str) -> Option<(String, String)> {
    let at = 1 + text.get(1..)?.find('@')?;
    Some((text[..at].to_owned(), text[at + 1..].to_owned()))
}

fn of_npm(text: &str) -> Vec<(String, String)> {
    let lock: Value = serde_json::from_str(text).unwrap_or_default();
    let package = |(path, package): (&String, &Value)| {
        let (_, name) = path.rsplit_once("node_modules/")?;
        Some((name.to_owned(), package["version"].as_str()?.to_owned()))
    };
    entries(&lock["packages"]).filter_map(package).collect()
}

/// The keys of `packages` are `name@version`, with a `/` before it until pnpm 9.
fn of_pnpm(text: &str) -> Vec<(String, String)> {
    let package = |line: &str| {
        let key = line
            .strip_prefix("  ")
            .filter(|key| !key.starts_with(' '))?;
        let key = key.split(['(', ':']).next()?;
        name_and_version(key.trim_matches(['\'', '/']))
    };
    text.lines().filter_map(package).collect()
}

/// An entry starts with `name@range`, and has `version "1.2.3"` or `version: 1.2.3` below it.
fn of_yarn(text: &str) -> Vec<(String, String)> {
    let mut packages = Vec::new();
    let mut name = None;
    for line in text.lines() {
        if !line.starts_with(' ') {
            name = name_and_version(line.trim_start_matches('"')).map(|(name, _)| name);
        } else if let Some(version) = line.strip_prefix("  version")
            && let Some(name) = name.take()
        {
            packages.push((name, version.trim_matches([':', ' ', '"']).to_owned()));
        }
    }
    packages
}

/// Each package is one line: `"path": ["name@version", …`.
fn of_bun(text: &str) -> Vec<(String, String)> {
    let package = |line: &str| name_and_version(line.split_once("\": [\"")?.1.split('"').next()?);
    text.lines().filter_map(package).collect()
}

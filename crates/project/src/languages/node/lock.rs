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
    text: String,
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
        Self {
            tool,
            text: text.to_owned(),
            versions,
        }
    }

    pub fn packages(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.versions.iter();
        all.flat_map(|(name, versions)| versions.iter().map(|one| (name.as_str(), one.as_str())))
    }

    /// `None` if it does not name the package.
    pub fn allows(&self, name: &str, version: &str) -> Option<bool> {
        Some(self.versions.get(name)?.contains(version))
    }

    /// Whether it agrees with what the package manager says it installed in `top`.
    pub fn agrees_with_record_in(&self, top: &Path) -> bool {
        let modules = top.join("node_modules");
        match self.tool {
            "npm" => agrees_with_npm(&self.text, top),
            _ if self.text.is_empty() => true,
            "pnpm" => {
                let record = read(&modules.join(".pnpm/lock.yaml"));
                resolutions(&record).is_subset(&resolutions(&self.text))
            }
            // The others keep no such list, so the versions at the top are looked at.
            _ => self.versions.iter().all(|(name, versions)| {
                let manifest = read(&modules.join(name).join("package.json"));
                let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
                let installed = manifest["version"].as_str();
                installed.is_none_or(|version| versions.contains(version))
            }),
        }
    }
}

/// Whether the record has exactly the packages of the lock file, other than optional ones.
fn agrees_with_npm(lock: &str, top: &Path) -> bool {
    let record = &read(&top.join("node_modules/.package-lock.json"));
    let [lock, record] =
        [lock, record].map(|text| serde_json::from_str::<Value>(text).unwrap_or_default());
    let (wanted, installed) = (&lock["packages"], &record["packages"]);
    if !entries(installed).all(|(path, _)| top.join(path).exists()) {
        return false;
    }
    // Another tool has installed them, or there is no lock file of npm 7 or later.
    if wanted.is_null() || installed.is_null() {
        return true;
    }
    // A registry's address may differ between machines, and a repository's may not.
    let source = |package: &Value| {
        package["resolved"]
            .as_str()
            .filter(|url| url.starts_with("git"))
            .map(str::to_owned)
    };
    let is_as_locked = |(path, package): (&String, &Value)| {
        let locked = &wanted[path];
        !locked.is_null()
            && locked["version"] == package["version"]
            && source(locked) == source(package)
    };
    let is_there = |(path, package): (&String, &Value)| {
        let may_be_left_out = ["optional", "devOptional", "peer", "extraneous"]
            .iter()
            .any(|flag| package[flag] == true);
        may_be_left_out || !installed[path].is_null()
    };
    let is_dependency = |(path, _): &(&String, &Value)| path.contains("node_modules/");
    entries(installed).filter(is_dependency).all(is_as_locked)
        && entries(wanted).filter(is_dependency).all(is_there)
}

/// The lines of pnpm's lock file that give each package's checksum or commit.
fn resolutions(text: &str) -> BTreeSet<&str> {
    text.lines()
        .filter(|line| line.starts_with("    resolution:"))
        .collect()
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

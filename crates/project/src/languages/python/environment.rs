//! Compares the packages in a Python environment with what a project needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pep440_rs::{Version, VersionSpecifiers};
use serde_json::Value;

use super::needs::Needs;
use crate::languages::locked_in_toml;
use crate::project::{names_in, read};

/// Whether the packages in `folders` have all that `needs` requires, in the versions of `lock`.
pub fn satisfies(folders: &[PathBuf], needs: &Needs, lock: &str, root: &Path) -> bool {
    let mut installed = BTreeMap::new();
    let mut is_own_linked = false;
    for folder in folders {
        for entry in names_in(folder) {
            let stem = entry
                .strip_suffix(".dist-info")
                .or(entry.strip_suffix(".egg-info"));
            let mut parts = stem.unwrap_or_default().split('-');
            let (Some(name), Some(version)) = (parts.next(), parts.next()) else {
                continue;
            };
            let is_own = name_in(name) == name_in(&needs.name);
            match source_of(&folder.join(&entry), root) {
                // The tests would import this copy, and not the change.
                Source::CopyOfRepository => return false,
                Source::Elsewhere if is_own => return false,
                Source::Elsewhere => {
                    installed
                        .entry(name_in(name))
                        .or_insert(Some(version.to_owned()));
                }
                Source::Repository => {
                    is_own_linked = true;
                    installed.insert(name_in(name), None);
                }
            }
        }
    }
    let mut locked: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for (name, version, _) in locked_in_toml(lock) {
        locked.entry(name_in(name)).or_default().insert(version);
    }
    let is_as_locked = installed
        .iter()
        .all(|(name, version)| match (locked.get(name), version) {
            (Some(versions), Some(version)) => versions.contains(version.as_str()),
            _ => true,
        });
    let is_met = |requirement: &String| match installed.get(&name_in(requirement)) {
        // Only Python can evaluate a marker or a URL.
        _ if requirement.contains([';', '@', ':']) => true,
        Some(Some(version)) => is_allowed(version, requirement),
        Some(None) => true,
        None => name_in(requirement) == name_in(&needs.name),
    };
    is_as_locked && needs.required.iter().all(is_met) && (is_own_linked || !needs.must_be_installed)
}

/// Whether a package in `folder` is a copy of a folder of the repository.
pub fn has_copy_of(root: &Path, folder: &Path) -> bool {
    let mut records = names_in(folder)
        .into_iter()
        .filter(|name| name.ends_with(".dist-info"));
    records.any(|name| {
        matches!(
            source_of(&folder.join(name), root),
            Source::CopyOfRepository
        )
    })
}

enum Source {
    /// An editable install of a folder of this repository.
    Repository,
    CopyOfRepository,
    Elsewhere,
}

/// PEP 610 has an installer record the folder that a package came from.
fn source_of(record: &Path, root: &Path) -> Source {
    let origin: Value =
        serde_json::from_str(&read(&record.join("direct_url.json"))).unwrap_or_default();
    let url = origin["url"]
        .as_str()
        .and_then(|url| url::Url::parse(url).ok());
    let folder = url.and_then(|url| url.to_file_path().ok());
    let folder = folder.map(|folder| folder.canonicalize().unwrap_or(folder));
    match folder {
        Some(folder) if folder.starts_with(root) && origin["dir_info"]["editable"] == true => {
            Source::Repository
        }
        Some(folder) if folder.starts_with(root) && origin["dir_info"].is_object() => {
            Source::CopyOfRepository
        }
        _ => Source::Elsewhere,
    }
}

/// The name at the start of a requirement, normalised as PEP 503 says.
pub fn name_in(requirement: &str) -> String {
    let is_in_name = |c: &char| c.is_ascii_alphanumeric() || "-_.".contains(*c);
    let name: String = requirement.trim().chars().take_while(is_in_name).collect();
    name.to_lowercase().replace(['_', '.'], "-")
}

fn is_allowed(version: &str, requirement: &str) -> bool {
    let Some(start) = requirement.find(['<', '>', '=', '!', '~']) else {
        return true;
    };
    let specifiers = requirement[start..].trim_end_matches(')');
    match (
        specifiers.parse::<VersionSpecifiers>(),
        version.parse::<Version>(),
    ) {
        (Ok(specifiers), Ok(version)) => specifiers.contains(&version),
        _ => true,
    }
}

//! Go modules.

use std::path::Path;

use super::Reader;
use crate::ecosystems::Cache;
use crate::files::Folder;
use crate::packages::is_plain;
use crate::{Files, Project};

#[derive(Debug)]
pub struct Go;

impl Reader for Go {
    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        if !folder.paths().any(|path| path.ends_with(".go")) {
            project.install.clear();
            project.check.clear();
        }
    }

    fn packages(&self, project: &Project, _: &Cache, files: &Files, _: &Path) -> Vec<String> {
        let folder = files.folder(&project.folder);
        let mut patterns = Vec::new();
        if folder.has("vendor/modules.txt") {
            return patterns;
        }
        for line in folder.text("go.sum").lines().map(escaped) {
            let [module, version, _] = line.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            let only_manifest = version.strip_suffix("/go.mod");
            let version = only_manifest.unwrap_or(version);
            if !module.split('/').all(is_plain) || !is_plain(version) {
                continue;
            }
            let download = |kind: &str| format!("cache/download/{module}/@v/{version}.{kind}");
            patterns.extend(["mod", "info"].map(download));
            if only_manifest.is_none() {
                patterns.extend(["zip", "ziphash"].map(download));
                patterns.push(format!("{module}@{version}"));
            }
        }
        patterns
    }
}

/// The module cache writes `A` as `!a`, for file systems that ignore case.
fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for letter in text.chars() {
        if letter.is_ascii_uppercase() {
            escaped.push('!');
        }
        escaped.push(letter.to_ascii_lowercase());
    }
    escaped
}

//! cargo.

use std::path::Path;

use super::{Reader, locked_in_toml};
use crate::ecosystems::Cache;
use crate::files::{Folder, strings};
use crate::packages::is_plain;
use crate::{Files, Project};

#[derive(Debug)]
pub struct Rust;

impl Reader for Rust {
    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        let manifest = folder.toml("Cargo.toml");
        let workspace = &manifest["workspace"];
        // Beside a package at the root, cargo leaves out the other members unless it is told.
        if manifest["package"].is_object()
            && workspace["default-members"].is_null()
            && strings(&workspace["members"]).any(|member| member != ".")
        {
            project.install += " --workspace";
            project.check += " --workspace";
        }
    }

    fn packages(&self, project: &Project, _: &Cache, files: &Files, root: &Path) -> Vec<String> {
        let lock = project.lock_text("Cargo.lock", files, root);
        let mut patterns = Vec::new();
        for (name, version, source) in locked_in_toml(&lock) {
            if let Some(url) = source.strip_prefix("git+") {
                patterns.extend(of_repository(url).into_iter().flatten());
            } else if !source.is_empty() && is_plain(name) && is_plain(version) {
                patterns.extend([
                    "registry/index/*/config.json".to_owned(),
                    format!("registry/index/*/.cache/{}", index_path(name)),
                    format!("registry/cache/*/{name}-{version}.crate"),
                    format!("registry/src/*/{name}-{version}"),
                ]);
            }
        }
        patterns
    }
}

/// Where a registry's index has a crate, as the Cargo Book's "Registry Index" says.
fn index_path(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let part = |range| name.get(range).unwrap_or_default();
    match name.len() {
        length @ ..=2 => format!("{length}/{name}"),
        3 => format!("3/{}/{name}", part(0..1)),
        _ => format!("{}/{}/{name}", part(0..2), part(2..4)),
    }
}

/// cargo names a repository's folders after the end of its URL, and a hash.
fn of_repository(url: &str) -> Option<[String; 2]> {
    let (address, commit) = url.split_once('#')?;
    let name = address.split('?').next()?.trim_end_matches('/');
    let name = name.rsplit('/').next()?.trim_end_matches(".git");
    let short = commit.get(..7)?;
    (is_plain(name) && is_plain(short)).then(|| {
        let folder = format!("{name}-{}", "?".repeat(16));
        [
            format!("git/db/{folder}"),
            format!("git/checkouts/{folder}/{short}*"),
        ]
    })
}

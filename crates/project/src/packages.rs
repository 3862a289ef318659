//! The part of a package cache in the user's home that one lock file asks for.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use crate::ecosystems::Cache;
use crate::project::names_in;
use crate::{Files, Machine, Project};

#[derive(Debug)]
pub struct Packages {
    /// The variable that names the cache.
    pub variable: &'static str,
    pub cache: PathBuf,
    /// The files and folders in it. Each exists.
    pub paths: BTreeSet<PathBuf>,
}

impl Packages {
    /// One entry for each cache that has anything for `projects`.
    pub fn of(projects: &[Project], files: &Files, machine: &Machine<'_>) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        let mut listings = HashMap::new();
        for project in projects {
            for cache in project.language.caches {
                let Some(index) = position(&mut all, cache, machine) else {
                    continue;
                };
                let reader = project.language.reader;
                for pattern in reader.packages(project, cache, files, machine.root) {
                    let found = expand(&all[index].cache, &pattern, &mut listings);
                    all[index].paths.extend(found);
                }
            }
        }
        all.retain(|packages| !packages.paths.is_empty());
        all
    }
}

/// Where `cache` is in `all`, to which it is added if the user has it.
fn position(all: &mut Vec<Packages>, cache: &Cache, machine: &Machine<'_>) -> Option<usize> {
    if let Some(index) = all.iter().position(|one| one.variable == cache.variable) {
        return Some(index);
    }
    all.push(Packages {
        variable: cache.variable,
        cache: machine.folder_of(cache)?.canonicalize().ok()?,
        paths: BTreeSet::new(),
    });
    Some(all.len() - 1)
}

/// The paths in `cache` that `pattern` names. A name in it may end in `*`, or in a `?` for each
/// character.
///
/// A pattern is made from a lock file, which an agent may once have written. So it cannot climb.
fn expand(
    cache: &Path,
    pattern: &str,
    listings: &mut HashMap<PathBuf, Vec<String>>,
) -> Vec<PathBuf> {
    let mut parts = Path::new(pattern).components();
    if !parts.all(|part| matches!(part, Component::Normal(_))) {
        return Vec::new();
    }
    let mut found = vec![PathBuf::new()];
    for name in pattern.split('/') {
        let mut next = Vec::new();
        for parent in &found {
            let start = name.trim_end_matches(['*', '?']);
            if start == name {
                next.push(parent.join(name));
                continue;
            }
            let names = listings.entry(cache.join(parent));
            let names = names.or_insert_with_key(|folder| names_in(folder)).iter();
            let matching = names.filter(|own| {
                own.starts_with(start) && (name.ends_with('*') || own.len() == name.len())
            });
            next.extend(matching.map(|name| parent.join(name)));
        }
        found = next;
    }
    found.retain(|path| cache.join(path).symlink_metadata().is_ok());
    found
}

/// Whether a name or a version from a lock file may be put in a pattern.
pub(crate) fn is_plain(word: &str) -> bool {
    !word.is_empty() && !word.contains(['*', '?', '/', '\\'])
}

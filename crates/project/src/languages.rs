//! Reads each language's manifests and lock files.

mod go;
mod java;
mod node;
mod python;
mod ruby;
mod rust;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

pub use self::go::Go;
pub use self::java::Java;
pub use self::node::Node;
pub use self::python::{Python, is_python_test};
pub use self::ruby::Ruby;
pub use self::rust::Rust;
use crate::ecosystems::Cache;
use crate::files::Folder;
use crate::{Files, Machine, Project};

/// What a table cannot say.
pub trait Reader: Debug + Sync {
    /// The ecosystem that a manifest names. It outweighs the lock files.
    fn declared_ecosystem(&self, _: &Folder<'_>) -> Option<String> {
        None
    }

    /// Adapts the ecosystem's usual commands to one project.
    fn describe(&self, project: &mut Project, folder: &Folder<'_>);

    /// Adapts them again, once the project's siblings are known.
    fn set_apart(&self, _: &mut Project) {}

    /// See [`Project::installed`]. A language without dependency folders has none.
    fn installed(&self, _: &Project, _: &Files, _: &Machine<'_>) -> Option<Vec<PathBuf>> {
        None
    }

    /// See [`Project::holds_sources`].
    fn holds_sources(&self, _folders: &[PathBuf], _root: &Path) -> bool {
        false
    }

    /// See [`Project::is_installed_in`].
    fn is_installed_in(&self, _: &Project, _: &[PathBuf], _: &Files, _root: &Path) -> bool {
        false
    }

    /// The patterns of what the project's lock file needs from `cache`.
    fn packages(&self, _: &Project, _: &Cache, _: &Files, _root: &Path) -> Vec<String> {
        Vec::new()
    }
}

/// make and just.
#[derive(Debug)]
pub struct TaskRunner;

impl Reader for TaskRunner {
    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        let is_test_target = |line: &str| {
            let Some((targets, after)) = line.split_once(':') else {
                return false;
            };
            let mut targets = targets.trim_start_matches('@').split(' ');
            let is_named = match project.ecosystem.name {
                "just" => targets.next() == Some("test"),
                _ => !line.starts_with(['\t', '#']) && targets.any(|target| target == "test"),
            };
            is_named && !after.starts_with('=')
        };
        let files = project.ecosystem.locks.iter();
        let mut lines = files.flat_map(|name| folder.text(name).lines());
        if !lines.any(is_test_target) {
            project.check.clear();
        }
    }
}

/// The name and the version of each `[[package]]` in a lock file of cargo, uv or Poetry, and its
/// `source` line. These files are long and regular, so no TOML parser is spent on them.
fn locked_in_toml(text: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    text.split("[[package]]").skip(1).filter_map(|package| {
        let value = |key: &str| {
            let mut lines = package.lines().take_while(|line| !line.starts_with('['));
            let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(" = "))?;
            Some(value.trim().trim_matches('"'))
        };
        let source = value("source").unwrap_or_default();
        Some((value("name")?, value("version")?, source))
    })
}

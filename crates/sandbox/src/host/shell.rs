//! The variables of the user's shell that say where its tools are.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What discovery reads, besides the variables that choose a version.
const VARIABLES: &[&str] = &[
    "PATH",
    "JAVA_HOME",
    "MISE_CONFIG_DIR",
    "RUSTUP_HOME",
    "UV_PYTHON_INSTALL_DIR",
];

/// None of the variables is a secret, so this can be saved, and used again from another shell.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Shell(BTreeMap<String, OsString>);

impl Shell {
    /// This process's own, with the caller's `more` variables.
    pub fn current<'a>(more: impl IntoIterator<Item = &'a str>) -> Self {
        let names = VARIABLES.iter().chain(super::VERSION_VARIABLES).copied();
        names
            .chain(more)
            .filter_map(|name| Some((name.to_owned(), std::env::var_os(name)?)))
            .collect()
    }

    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let value = self.0.get(name).filter(|value| !value.is_empty())?;
        Some(value)
    }

    /// The values of the variables that choose a toolchain's version.
    pub fn chosen_versions(&self) -> Vec<Option<&OsStr>> {
        let names = super::VERSION_VARIABLES.iter();
        names.map(|name| self.variable(name)).collect()
    }

    /// The absolute folders of `PATH`, in order.
    pub fn path(&self) -> Vec<PathBuf> {
        std::env::split_paths(self.variable("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect()
    }

    /// The folder that the variable `name` gives, or else `usual` in the user's `home`.
    pub fn folder(&self, name: &str, home: Option<&Path>, usual: &str) -> Option<PathBuf> {
        let named = self.variable(name).map(PathBuf::from);
        named.or_else(|| Some(home?.join(usual)))
    }
}

impl FromIterator<(String, OsString)> for Shell {
    fn from_iter<I: IntoIterator<Item = (String, OsString)>>(variables: I) -> Self {
        Self(variables.into_iter().collect())
    }
}

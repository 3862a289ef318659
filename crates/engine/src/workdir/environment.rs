//! A project's environment: what a checkout needs, beyond its files, for its tests to run.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use reeve_core::receipt::EnvironmentRecord;
use reeve_repo::{Cached, FileTimes};
use reeve_sandbox::Host;
use serde::{Deserialize, Serialize};

use super::layer::{Layer, Place};

/// One command of a set-up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Command {
    pub line: String,
    /// Whether the operator wrote it. Otherwise it was detected.
    pub is_configured: bool,
}

impl Command {
    pub fn detected(line: String) -> Self {
        Self {
            line,
            is_configured: false,
        }
    }

    pub fn configured(line: &str) -> Self {
        Self {
            line: line.to_owned(),
            is_configured: true,
        }
    }
}

pub(crate) type PathTest = Box<dyn Fn(&str) -> bool + Send + Sync>;

/// What to run in a checkout whose manifests differ from those that were installed.
pub(crate) struct Update {
    /// `None` if it must run in every checkout.
    pub is_input: Option<PathTest>,
    pub commands: Vec<Command>,
    /// The dependency folders that the commands make anew, and so must not find.
    pub replaces: Vec<String>,
}

/// A dependency folder that tools find by a variable, such as a virtual environment.
#[derive(Debug, Clone)]
pub(crate) struct Activation {
    pub place: Place,
    pub variable: &'static str,
    /// The folder in it to put on `PATH`.
    pub programs: Option<&'static str>,
}

/// What a folder in the cache of environments holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Built {
    /// A digest of its inputs.
    pub inputs: String,
    /// The commit that its commands ran on, if it had any.
    pub commit: Option<String>,
    /// The labels of the projects whose install made a copy of some of the sources.
    pub holding_sources: Vec<String>,
    /// The paths below its `checkout/`, and whether each is small enough to copy.
    pub paths: Vec<(String, bool)>,
    /// Whether the install also made files that are not kept, since they may come from the sources.
    pub is_partial: bool,
    /// The checkout's path while it was built.
    pub root: PathBuf,
}

pub(crate) struct Environment {
    /// The machine's programs, with the interpreters that the layers need.
    pub host: Host,
    pub layers: Vec<Layer>,
    /// The files to copy from the user's folder.
    pub generated: Vec<String>,
    pub times: FileTimes,
    pub variables: Vec<(String, String)>,
    pub activations: Vec<Activation>,
    pub updates: Vec<Update>,
    /// The commands that depend on the sources, and so run in every checkout.
    pub every_time: Vec<Command>,
    /// The detected installs that failed, for the check to try again.
    pub retries: Vec<Command>,
    /// Whether reeve does not know what the set-up does. It may then delete a dependency folder,
    /// which fails if that is a mount.
    pub has_unknown_setup: bool,
    pub detected_check: Option<String>,
    /// The detected set-up, as `reeve init` writes it.
    pub detected_setup: Vec<String>,
    pub record: EnvironmentRecord,
    /// Set once the kernel has mounted the layers.
    pub overlays_have_worked: OnceLock<()>,
    /// Keeps the cached folder that the layers are in.
    pub cached: Option<Cached<Built>>,
}

impl Environment {
    /// Only the machine's programs.
    pub fn bare(host: &Host) -> Self {
        Self {
            host: host.clone(),
            layers: Vec::new(),
            generated: Vec::new(),
            times: FileTimes::Any,
            variables: Vec::new(),
            activations: Vec::new(),
            updates: Vec::new(),
            every_time: Vec::new(),
            retries: Vec::new(),
            has_unknown_setup: false,
            detected_check: None,
            detected_setup: Vec::new(),
            record: EnvironmentRecord::default(),
            overlays_have_worked: OnceLock::new(),
            cached: None,
        }
    }

    /// The layers and the set-up for a checkout in which these paths differ from the target branch.
    pub fn after_changes_to(&self, changed: &[String]) -> (Vec<&Layer>, Vec<Command>) {
        let mut layers: Vec<&Layer> = self.layers.iter().collect();
        let mut commands = Vec::new();
        for update in &self.updates {
            let is_input = update.is_input.as_ref();
            if is_input.is_none_or(|is_input| changed.iter().any(|path| is_input(path))) {
                commands.extend(update.commands.iter().cloned());
                let is_replaced = |layer: &Layer| matches!(&layer.place, Place::Checkout(path) if update.replaces.contains(path));
                layers.retain(|layer| !is_replaced(layer));
            }
        }
        commands.extend(self.every_time.iter().cloned());
        (layers, commands)
    }

    /// Whether a layer stands in for this entry of the `copy` setting.
    pub fn provides(&self, path: &str) -> bool {
        let path = Path::new(path);
        let mut places = self.layers.iter().map(|layer| &layer.place);
        places.any(|place| matches!(place, Place::Checkout(own) if Path::new(own) == path))
    }

    /// Whether `layer` is one that reeve has built.
    pub fn is_cached(&self, layer: &Layer) -> bool {
        let cached = self.cached.as_ref();
        cached.is_some_and(|cached| layer.source.starts_with(&cached.folder))
    }

    /// Whether the user has installed or built in a reused folder since it was looked at. An overlay
    /// shows that at once, so a check might have tested the user's build.
    pub fn is_disturbed(&self) -> bool {
        self.layers.iter().any(Layer::has_changed)
    }
}

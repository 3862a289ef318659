//! Gives one workdir its own view of an environment's layers: overlays where the kernel has them,
//! and copies elsewhere.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use reeve_core::problem::{Code, Problem};
use reeve_repo::{is_plain_way, remove_folder};
use reeve_sandbox::{HOME, Host, Overlay, SandboxSpec, Streams, has_mounts};

use super::environment::Environment;
use super::layer::{Layer, Place, Role};
use crate::Result;

pub(crate) struct Placement {
    host: Host,
    root: PathBuf,
    /// The folder that is the sandbox's home, unless an overlay is.
    own_home: PathBuf,
    places: Vec<Place>,
    overlays: Vec<(Overlay, Place)>,
    /// The copies of folders from outside the checkout: where each is, and what it stands for.
    outside: Vec<(PathBuf, PathBuf)>,
    /// The paths that were copied into the checkout.
    pub copied: Vec<String>,
    variables: Vec<(String, OsString)>,
    /// The folders that come first on `PATH`.
    programs: Vec<PathBuf>,
}

impl Placement {
    /// Places `layers`, and keeps what that takes in `folder`. `work` is the checkout, in which no
    /// command has run. Without one, the sandbox has the user's own files at `root`.
    pub async fn of(
        environment: &Environment,
        layers: &[&Layer],
        folder: &Path,
        work: Option<PathBuf>,
        root: PathBuf,
    ) -> Result<Self> {
        let mut placement = Self {
            host: environment.host.clone(),
            root,
            own_home: folder.join("home"),
            places: layers.iter().map(|layer| layer.place.clone()).collect(),
            overlays: Vec::new(),
            outside: Vec::new(),
            copied: Vec::new(),
            variables: Vec::new(),
            programs: Vec::new(),
        };
        let failed = |error| Problem::io("place the dependencies in", folder, error);
        fs::create_dir_all(&placement.own_home).map_err(failed)?;
        // The commit's own files come first.
        let is_free = |layer: &&Layer| match (&layer.place, &work) {
            (Place::Checkout(path), Some(work)) => is_free(work, path.as_ref()),
            _ => true,
        };
        let needs_overlay = |layer: &&Layer| {
            let may_be_deleted = environment.has_unknown_setup && layer.role == Role::Dependencies;
            (!layer.is_small && !may_be_deleted) || (work.is_none() && is_in_checkout(layer))
        };
        let (large, mut to_copy): (Vec<&Layer>, Vec<&Layer>) = layers
            .iter()
            .copied()
            .filter(is_free)
            .partition(needs_overlay);
        if !placement
            .try_overlays(
                &large,
                &folder.join("overlays"),
                &environment.overlays_have_worked,
            )
            .await?
        {
            to_copy.extend(large);
        }
        match &work {
            Some(work) => {
                for path in placement.overlaid_paths() {
                    fs::create_dir_all(work.join(path)).map_err(failed)?;
                }
            }
            // Nothing is copied to the user's own folder.
            None => to_copy.retain(|layer| !is_in_checkout(layer)),
        }
        let work = work.unwrap_or_default();
        for layer in to_copy {
            placement.copy(layer, folder, &work).map_err(failed)?;
        }
        placement.set_variables(environment, layers);
        Ok(placement)
    }

    fn has_mounts(&self) -> bool {
        has_mounts(self.host.facts().level)
    }

    /// Whether the kernel mounts them. It does not if reeve's home is itself on an overlay, as in a
    /// container, or on a network file system.
    async fn try_overlays(
        &mut self,
        layers: &[&Layer],
        folder: &Path,
        have_worked: &OnceLock<()>,
    ) -> Result<bool> {
        if layers.is_empty() || !self.has_mounts() {
            return Ok(false);
        }
        let mut trial = self.host.spec().args(["/bin/sh", "-c", ":"]);
        let mut are_created = true;
        for (number, layer) in layers.iter().enumerate() {
            let overlay = Overlay {
                lower: layer.source.clone(),
                state: folder.join(number.to_string()),
            };
            are_created &= overlay.create(&layer.hidden).is_ok();
            trial = trial.overlay(&overlay, format!("/sandbox/{number}"), true);
            self.overlays.push((overlay, layer.place.clone()));
        }
        if are_created && have_worked.get().is_some() {
            return Ok(true);
        }
        match trial.spawn(Streams::Piped).await {
            Ok(mut shell) if are_created => {
                have_worked.get_or_init(|| ());
                return shell.wait().await.map(|_| true);
            }
            Ok(mut shell) => drop(shell.wait().await?),
            Err(problem) if problem.code == Code::SandboxUnavailable => {
                tracing::debug!(target: "sandbox", cause = %problem, "copying in place of overlays");
            }
            Err(problem) => return Err(problem),
        }
        self.overlays.clear();
        remove_folder(folder).map(|()| false)
    }

    fn copy(&mut self, layer: &Layer, folder: &Path, work: &Path) -> io::Result<()> {
        let mut moves = Vec::new();
        let to = match &layer.place {
            // A compiler would not trust its output at another path.
            _ if layer.role == Role::BuildOutput && !self.has_mounts() => return Ok(()),
            Place::Checkout(path) => {
                self.copied.push(path.clone());
                work.join(path)
            }
            Place::Outside(path, _) => {
                let copy = folder.join(format!("outside/{}", self.outside.len()));
                self.outside.push((copy.clone(), path.clone()));
                moves.push((path.clone(), self.path_of(&layer.place)));
                copy
            }
            Place::Home => self.own_home.clone(),
        };
        moves.push((layer.made_in.clone(), self.root.clone()));
        moves.retain(|(old, new)| old != new && layer.role == Role::Dependencies);
        layer.copy_to(&to, &moves)
    }

    /// The path of `place`, as commands see it.
    fn path_of(&self, place: &Place) -> PathBuf {
        match place {
            Place::Checkout(path) => self.root.join(path),
            Place::Outside(path, _) if self.has_mounts() => path.clone(),
            Place::Outside(path, _) => self.copy_of(path).unwrap_or(path).to_owned(),
            Place::Home => HOME.into(),
        }
    }

    /// Where the host has what commands write to a folder from outside the checkout, if it was copied.
    pub fn copy_of(&self, original: &Path) -> Option<&Path> {
        let (copy, _) = self.outside.iter().find(|(_, own)| own == original)?;
        Some(copy)
    }

    fn set_variables(&mut self, environment: &Environment, layers: &[&Layer]) {
        for layer in layers {
            if let Place::Outside(_, Some(variable)) = layer.place {
                let path = self.path_of(&layer.place);
                self.variables.push((variable.to_owned(), path.into()));
            }
        }
        for activation in &environment.activations {
            let path = self.path_of(&activation.place);
            self.programs
                .extend(activation.programs.map(|name| path.join(name)));
            self.variables
                .push((activation.variable.to_owned(), path.into()));
        }
        let given = environment.variables.iter();
        self.variables
            .extend(given.map(|(name, value)| (name.clone(), value.into())));

        // The user's `PATH` may have folders of the project, as direnv adds them.
        let facts = self.host.facts();
        for folder in facts.shell.path() {
            let inside = facts
                .workspace
                .as_ref()
                .map(|root| folder.strip_prefix(root));
            if let Some(Ok(inside)) = inside {
                self.programs.push(self.root.join(inside));
            }
        }
    }

    /// The checkout's path as commands see it.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The paths in the checkout at which an overlay is mounted.
    pub fn overlaid_paths(&self) -> Vec<&str> {
        let places = self.overlays.iter().filter_map(|(_, place)| match place {
            Place::Checkout(path) => Some(path.as_str()),
            _ => None,
        });
        places.collect()
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    /// The host's folder in which a file is put for the sandbox's home.
    pub fn home(&self) -> PathBuf {
        let overlay = self
            .overlays
            .iter()
            .find(|(_, place)| *place == Place::Home);
        overlay.map_or_else(|| self.own_home.clone(), |(overlay, _)| overlay.upper())
    }

    /// Adds the home folder and the layers to a sandbox that has the checkout. `is_shown` is asked
    /// about each path in the checkout.
    pub fn mount(
        &self,
        mut sandbox: SandboxSpec,
        is_writable: bool,
        is_shown: impl Fn(&str) -> bool,
    ) -> SandboxSpec {
        let has_home_overlay = self.overlays.iter().any(|(_, place)| *place == Place::Home);
        if !has_home_overlay || !is_writable {
            sandbox = sandbox.share(&self.home(), HOME, true);
        }
        for place in &self.places {
            sandbox = self.make_room(sandbox, place);
        }
        for (overlay, place) in &self.overlays {
            let is_wanted = match place {
                Place::Checkout(path) => is_shown(path),
                Place::Outside(..) => true,
                Place::Home => is_writable,
            };
            if is_wanted {
                sandbox = sandbox.overlay(overlay, self.path_of(place), is_writable);
            }
        }
        for (copy, original) in &self.outside {
            let place = if self.has_mounts() { original } else { copy };
            sandbox = sandbox.share_beneath_others(copy, place);
        }
        sandbox
    }

    /// Deals with what the host already shows of a folder outside the checkout.
    fn make_room(&self, mut sandbox: SandboxSpec, place: &Place) -> SandboxSpec {
        match place {
            // An active environment is on `PATH`. Only the private view of it is to be seen.
            Place::Outside(path, None) => sandbox.without(path),
            // A cache may hold programs too, as `/usr/local/cargo` does. They stay in view.
            Place::Outside(path, Some(_)) if self.host.shows(path) => {
                for folder in self.host.facts().shell.path() {
                    if folder.starts_with(path) && folder.is_dir() && !folder.is_symlink() {
                        sandbox = sandbox.share(&folder, &folder, false);
                    }
                }
                sandbox
            }
            _ => sandbox,
        }
    }

    /// Adds the variables with which tools find the layers, and the workspace's own.
    pub fn activate(&self, sandbox: SandboxSpec) -> SandboxSpec {
        let path = sandbox
            .variable("PATH")
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let expanded = |(name, value): &(String, OsString)| match value.to_str() {
            Some(text) if name == "PATH" => (
                name.clone(),
                text.replace("${PATH}", "$PATH")
                    .replace("$PATH", &path)
                    .into(),
            ),
            _ => (name.clone(), value.clone()),
        };
        let sandbox = sandbox.envs(self.variables.iter().map(expanded));
        sandbox.first_on_path(&self.programs)
    }
}

fn is_in_checkout(layer: &Layer) -> bool {
    matches!(layer.place, Place::Checkout(_))
}

/// Whether a new file or folder can be put at `path` in the checkout `work`.
fn is_free(work: &Path, path: &Path) -> bool {
    let is_missing = |error: io::Error| error.kind() == io::ErrorKind::NotFound;
    is_plain_way(work, path) && work.join(path).symlink_metadata().is_err_and(is_missing)
}

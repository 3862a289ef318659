//! Finds what the user has installed for a project, and adds it to an environment.

use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;
use reeve_harness::run_command;
use reeve_project::{Files, Machine, Project};
use reeve_repo::History;
use reeve_sandbox::HOME;

use super::Workshop;
use super::environment::{Activation, Environment};
use super::layer::{Layer, Place, Role};
use crate::Result;

/// A virtual environment's `python` is at most this many links away from the real one.
const MAX_LINKS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Reuse<'a> {
    pub shop: Workshop<'a>,
    pub history: &'a History,
    pub files: &'a Files,
    pub machine: &'a Machine<'a>,
}

impl Reuse<'_> {
    fn root(&self) -> &Path {
        self.machine.root
    }

    /// Adds the user's dependency folders, if they match the commit. Returns whether they do.
    pub async fn dependencies(&self, project: &Project, to: &mut Environment) -> Result<bool> {
        let Some(folders) = self.matching_folders(project).await? else {
            let mut own = project.dependency_folders(self.files).into_iter();
            to.record
                .stale
                .extend(own.find(|path| self.root().join(path).is_dir()));
            return Ok(false);
        };
        let mut layers = Vec::new();
        for folder in &folders {
            match self.layer(folder, project, Role::Dependencies).await? {
                Some(layer) => layers.push(layer),
                None => return Ok(false),
            }
        }
        if let Some(first) = layers.first() {
            activate(project, &first.place, to);
            show_interpreter(&folders[0], to);
        }
        to.record.reused.extend(layers.first().map(name_of));
        to.layers.extend(layers);
        self.generated(project, to).await?;
        Ok(true)
    }

    /// Points the tools at the user's install, for a sandbox that has the user's own files.
    pub async fn in_place(&self, project: &Project, to: &mut Environment) -> Result<()> {
        if project.language.variable.is_none() {
            return Ok(());
        }
        let matching = project
            .installed(self.files, self.machine)
            .into_iter()
            .flatten();
        let own = project.dependency_folders(self.files).into_iter();
        let mut candidates = matching.chain(own.map(|path| self.root().join(path)));
        let Some(folder) = candidates.find(|folder| folder.is_dir()) else {
            return Ok(());
        };
        show_interpreter(&folder, to);
        if let Ok(path) = folder.strip_prefix(self.root()) {
            activate(
                project,
                &Place::Checkout(path.to_string_lossy().into_owned()),
                to,
            );
        } else if let Some(layer) = self.layer(&folder, project, Role::Dependencies).await? {
            activate(project, &layer.place, to);
            to.layers.push(layer);
        }
        Ok(())
    }

    async fn matching_folders(&self, project: &Project) -> Result<Option<Vec<PathBuf>>> {
        // What the operator lists under `copy` is used as it is.
        let is_listed = |folder: &String| {
            let mut listed = self.shop.settings.copy.iter();
            listed.any(|path| Path::new(path) == Path::new(folder))
        };
        let listed = project
            .dependency_folders(self.files)
            .into_iter()
            .filter(is_listed);
        let listed: Vec<PathBuf> = listed.map(|path| self.root().join(path)).collect();
        if !listed.is_empty() && listed.iter().all(|folder| folder.is_dir()) {
            return Ok(Some(listed));
        }
        let Some(folders) = project.installed(self.files, self.machine) else {
            return Ok(None);
        };
        Ok(self.has_install_sources(project).await?.then_some(folders))
    }

    /// Whether the user's install can have been made from the commit's own patches and C files.
    async fn has_install_sources(&self, project: &Project) -> Result<bool> {
        let is_source = project.is_install_source();
        let sources: Vec<_> = self
            .files
            .all()
            .filter(|(path, _)| is_source(path))
            .collect();
        self.shop.repository.has_files(&sources).await
    }

    /// Whether the interpreter on `PATH` has the project's dependencies, as with conda.
    pub async fn global_packages(&self, project: &Project, to: &mut Environment) -> Result<bool> {
        let Some(command) = project.language.global_folders else {
            return Ok(false);
        };
        let sandbox = self.shop.host.spec().scratch(HOME);
        let listed = run_command(sandbox, command, self.shop.supervision).await?;
        let folders: Vec<PathBuf> = listed.output.lines().map(PathBuf::from).collect();
        let is_enough = listed.exit_code == Some(0)
            && project.is_installed_in(&folders, self.files, self.root())
            && self.has_install_sources(project).await?;
        if is_enough {
            let language = project.language.name;
            to.record
                .reused
                .push(format!("the packages of your {language}"));
            self.generated(project, to).await?;
        }
        Ok(is_enough)
    }

    /// Adds the user's build output. Returns whether there is any that may be shown.
    pub async fn build_output(&self, project: &Project, to: &mut Environment) -> Result<bool> {
        let Some(path) = project.build_output(self.files) else {
            return Ok(false);
        };
        // A hidden file may have been compiled into it.
        if self.history.hides_any_in(&project.folder) || !self.shop.has_mounts() {
            return Ok(false);
        }
        let folder = self.root().join(path);
        let Some(layer) = self.layer(&folder, project, Role::BuildOutput).await? else {
            return Ok(false);
        };
        to.record.reused.push(name_of(&layer));
        to.layers.push(layer);
        Ok(true)
    }

    /// Adds the untracked files that the user's install has generated among the sources.
    pub async fn generated(&self, project: &Project, to: &mut Environment) -> Result<()> {
        let mut paths = project.named_generated(self.files);
        paths.retain(|path| self.root().join(path).is_file());
        if project
            .language
            .generated
            .iter()
            .any(|one| one.contains('*'))
        {
            let is_generated = project.is_generated();
            let ignored = self.shop.repository.ignored().await?.into_iter();
            paths.extend(ignored.filter(|path| is_generated(path)));
        }
        to.generated.extend(paths);
        Ok(())
    }

    /// `None` if there is no such folder, the profile hides it, or part of it cannot be read.
    async fn layer(&self, folder: &Path, project: &Project, role: Role) -> Result<Option<Layer>> {
        let profile = self.shop.profile.clone();
        let is_hidden = |path: &Path| !profile.can_list(&path.to_string_lossy());
        if !folder.is_dir() || folder.strip_prefix(self.root()).is_ok_and(is_hidden) {
            return Ok(None);
        }
        let (path, root) = (folder.to_owned(), self.root().to_owned());
        let never = project.language.never_reused;
        let scan = move || Layer::of_user(&path, &root, role, never, &profile);
        let scanned = tokio::task::spawn_blocking(scan).await;
        let layer = scanned.map_err(|error| Problem::io("read", folder, error))?;
        // A link could lead to any of the user's folders.
        let is_what_it_seems = |layer: &Layer| layer.source.file_name() == folder.file_name();
        Ok(layer.ok().filter(is_what_it_seems))
    }
}

fn name_of(layer: &Layer) -> String {
    match &layer.place {
        Place::Checkout(path) => path.clone(),
        _ => layer.source.display().to_string(),
    }
}

/// Points the project's tools at its dependency folder.
pub(super) fn activate(project: &Project, place: &Place, to: &mut Environment) {
    let Some(variable) = project.language.variable else {
        return;
    };
    if !to
        .activations
        .iter()
        .any(|other| other.variable == variable)
    {
        to.activations.push(Activation {
            place: place.clone(),
            variable,
            programs: project.language.programs,
        });
    }
}

/// Shows the Python that a virtual environment was made from, which need not be on `PATH`.
fn show_interpreter(folder: &Path, to: &mut Environment) {
    let mut program = folder.join("bin/python3");
    for _ in 0..MAX_LINKS {
        let Ok(target) = program.read_link() else {
            return;
        };
        program = folder.join("bin").join(target);
        if !program.starts_with(folder) {
            let name = program.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with("python") || name.starts_with("pypy") {
                to.host.show_program(&program);
            }
            return;
        }
    }
}

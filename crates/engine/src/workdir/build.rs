//! Builds an environment once, and caches it by its inputs.
//!
//! Every task sees what is built here. So it is built from the tip of the target branch, in a
//! workdir of its own, and no agent's work can reach it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;
use std::{fs, io};

use reeve_core::audit::sha256;
use reeve_core::problem::{Code, Problem};
use reeve_project::ecosystems::HOME_CACHES;
use reeve_project::{Files, Packages, Project};
use reeve_repo::{Cached, History, is_plain_way, remove_folder};
use serde::{Deserialize, Serialize};
use serde_json::json;
use walkdir::WalkDir;

use super::environment::{Built, Command, Environment};
use super::layer::{self, Layer, Place, Role};
use super::{Source, Workdir, Workshop};
use crate::Result;

/// The programs whose versions decide what an install makes.
const TOOLCHAINS: &[&str] = &["cargo", "go", "java", "node", "python3", "ruby"];

/// The file in the cache that holds the latest [`Failure`].
const LAST_FAILURE: &str = ".last-failure";

/// One entry of the cache.
pub(super) struct Build<'a> {
    pub shop: Workshop<'a>,
    /// That of the target branch's tip.
    pub history: &'a History,
    pub files: &'a Files,
    pub commands: &'a [Command],
    /// The projects that the commands install.
    pub projects: Vec<&'a Project>,
    /// Further files that the commands read.
    pub named_files: &'a [String],
    /// The user's packages to start from.
    pub packages: &'a [Packages],
    /// Whether only the package caches are kept, because the commands run again in every checkout.
    pub keeps_only_caches: bool,
}

/// Why a build failed, and the position of the command if it was one of them.
#[derive(Serialize, Deserialize)]
pub(super) struct Failure {
    pub command: Option<usize>,
    pub problem: Problem,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self {
            command: None,
            problem,
        }
    }
}

impl Failure {
    fn record(&self, file: &Path, key: &str) {
        // Without the record, the tasks that wait only try for themselves.
        let _ = fs::write(file, json!((key, SystemTime::now(), self)).to_string());
    }

    fn recorded(file: &Path, key: &str, since: SystemTime) -> Option<Self> {
        let (own_key, at, failure): (String, SystemTime, Self) =
            serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        (own_key == key && at >= since).then_some(failure)
    }
}

impl Build<'_> {
    /// A digest of all that decides the result.
    fn inputs(&self, environment: &Environment) -> String {
        let tests: Vec<_> = self.projects.iter().map(|one| one.is_input()).collect();
        let is_input = |path: &str| {
            tests.iter().any(|test| test(path)) || self.named_files.iter().any(|one| one == path)
        };
        let inputs: Vec<_> = self
            .files
            .all()
            .filter(|(path, _)| is_input(path))
            .collect();
        let host = self.shop.host;
        let version = |name: &&str| {
            let program = host.find(name)?.canonicalize().ok()?;
            Some((program.metadata().ok()?.modified().ok()?, program))
        };
        let toolchains: Vec<_> = TOOLCHAINS.iter().map(version).collect();
        let lines: Vec<&str> = self.commands.iter().map(|one| one.line.as_str()).collect();
        let machine = (host.facts().level, self.shop.repository.root(), toolchains);
        let settings = (
            &environment.variables,
            &self.shop.cx.config.sandbox.env,
            &self.shop.settings.copy,
            self.shop.profile.reading_rules(),
            host.facts().shell.chosen_versions(),
        );
        let work = (lines, inputs, self.packages, self.keeps_only_caches);
        let version = env!("CARGO_PKG_VERSION");
        sha256(format!("{version} {machine:?} {settings:?} {work:?}"))
    }

    /// A cached folder with the same inputs. It must come from a commit of the target branch, since
    /// an install script on any other may be unreviewed work.
    pub async fn find(&self, environment: &Environment) -> Result<Option<Cached<Built>>> {
        let inputs = self.inputs(environment);
        let tip = self.history.commit();
        let all = self.shop.cx.environments().all::<Built>();
        for cached in all.filter(|cached| cached.about.inputs == inputs) {
            let is_on_branch = match &cached.about.commit {
                Some(commit) if commit != tip => self.shop.repository.contains(tip, commit).await?,
                _ => true,
            };
            if is_on_branch {
                return Ok(Some(cached.used_now()));
            }
        }
        Ok(None)
    }

    /// The cached folder. If there is none, it is built now, or by another task that this one waits
    /// for.
    pub async fn take(
        &self,
        environment: &Environment,
    ) -> std::result::Result<Cached<Built>, Failure> {
        let supervision = self.shop.supervision;
        let may_wait = || {
            self.shop
                .phase("waiting for another task's set-up".to_owned());
            if supervision.cancel.is_cancelled() {
                Err(reeve_gateway::cancelled())
            } else if supervision.deadline <= tokio::time::Instant::now() {
                Err(reeve_gateway::timed_out())
            } else {
                Ok(())
            }
        };
        if let Some(found) = self.find(environment).await? {
            return Ok(found);
        }
        let inputs = self.inputs(environment);
        let commit = (!self.commands.is_empty()).then(|| self.history.commit().to_owned());
        let key = format!("{inputs} {commit:?}");
        let cache = self.shop.cx.environments();
        let record = cache.folder.join(LAST_FAILURE);
        let asked_at = SystemTime::now();
        let failed_command = OnceLock::new();
        let make = async |folder| {
            // The tasks that waited for a build share its failure, and do not each repeat it.
            if let Some(failure) = Failure::recorded(&record, &key, asked_at) {
                failed_command.get_or_init(|| failure.command.unwrap_or_default());
                return Err(failure.problem);
            }
            let made = self.make(folder, environment, &failed_command).await;
            if let Err(problem) = &made
                && problem.code == Code::SetupFailed
            {
                let message = self.shop.cx.secrets().redacted(&problem.message);
                let problem = Problem {
                    message,
                    ..problem.clone()
                };
                Failure {
                    command: failed_command.get().copied(),
                    problem,
                }
                .record(&record, &key);
            }
            Ok(Built {
                inputs,
                commit,
                ..made?
            })
        };
        let taken = cache.take(&key, may_wait, make).await;
        taken.map_err(|problem| Failure {
            command: failed_command.get().copied(),
            problem,
        })
    }

    async fn make(
        &self,
        folder: PathBuf,
        environment: &Environment,
        failed_command: &OnceLock<usize>,
    ) -> Result<Built> {
        let failed = |error| Problem::io("write in", &folder, error);
        let mut start = Environment::bare(self.shop.host);
        for (number, packages) in self.packages.iter().enumerate() {
            self.shop.phase(format!(
                "copying packages from {}",
                packages.cache.display()
            ));
            let copy = folder.join(format!("packages/{number}"));
            for path in &packages.paths {
                layer::copy_tree(&packages.cache.join(path), &copy.join(path), |_| true, &[])
                    .map_err(|error| Problem::io("copy", &packages.cache.join(path), error))?;
            }
            // The build adds to its own copy, which is then kept.
            let mut layer = packages_layer(packages, copy);
            layer.is_small = true;
            start.layers.push(layer);
        }
        if self.commands.is_empty() {
            return Ok(Built::default());
        }

        start.variables.clone_from(&environment.variables);
        start.generated.clone_from(&environment.generated);
        let commit = self.history.commit();
        let source = Source {
            history: self.history,
            commit,
            tip: commit,
        };
        let workdir = self
            .shop
            .lay_out(folder.join("workdir"), source, &start)
            .await?;
        for (position, command) in self.commands.iter().enumerate() {
            workdir.run_setup(&command.line).await.inspect_err(|_| {
                failed_command.get_or_init(|| position);
            })?;
        }
        let built = self.harvest(&workdir, &folder).map_err(failed)?;
        for (packages, layer) in self.packages.iter().zip(&start.layers) {
            if let Some(grown) = workdir.placement.copy_of(&packages.cache) {
                remove_folder(&layer.source)?;
                fs::rename(grown, &layer.source).map_err(failed)?;
            }
        }
        workdir.remove()?;
        Ok(built)
    }

    /// Moves what the commands installed from their workdir to `folder`.
    fn harvest(&self, workdir: &Workdir<'_>, folder: &Path) -> io::Result<Built> {
        let work = workdir.checkout().work();
        let mut built = Built {
            root: workdir.placement.root().to_owned(),
            ..Built::default()
        };
        let home = workdir.placement.home();
        if self.keeps_only_caches {
            fs::create_dir(folder.join("home"))?;
            for path in HOME_CACHES.iter().map(Path::new) {
                if is_plain_way(&home, path) && home.join(path).exists() {
                    move_file(&home.join(path), &folder.join("home").join(path))?;
                }
            }
            return Ok(built);
        }
        for project in &self.projects {
            let own = project.dependency_folders(self.files).into_iter();
            let folders: Vec<PathBuf> = own
                .map(|path| work.join(path))
                .chain([home.join(".local")])
                .collect();
            if project.holds_sources(&folders, &built.root) {
                built.holding_sources.push(project.label());
            }
        }
        fs::rename(home, folder.join("home"))?;

        let mut folders = HashSet::new();
        for project in &self.projects {
            folders.extend(project.dependency_folders(self.files));
            folders.extend(project.build_output(self.files));
        }
        let generated: Vec<_> = self.projects.iter().map(|one| one.is_generated()).collect();
        let litter: Vec<_> = self.projects.iter().map(|one| one.is_litter()).collect();
        let copied: HashSet<&String> = workdir.exported.copied.iter().collect();
        let mut walk = WalkDir::new(&work).min_depth(1).into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry?;
            let path = entry.path().strip_prefix(&work).unwrap_or(entry.path());
            let path = path.to_string_lossy().into_owned();
            let is_new = !self.files.is_tracked(&path) && !copied.contains(&path);
            let is_kept = (entry.file_type().is_dir() && folders.contains(&path))
                || (is_new && generated.iter().any(|test| test(&path)));
            if entry.file_type().is_dir() && (is_kept || path == ".git") {
                walk.skip_current_dir();
            }
            if is_kept && !entry.path_is_symlink() {
                let is_small = !folders.contains(&path) || layer::is_small(entry.path());
                built.paths.push((path, is_small));
            } else if is_new && entry.file_type().is_file() {
                built.is_partial |= !litter.iter().any(|test| test(&path));
            }
        }
        for (path, _) in &built.paths {
            move_file(&work.join(path), &folder.join("checkout").join(path))?;
        }
        Ok(built)
    }

    /// The layers of the folder that [`Self::take`] returned.
    pub fn layers(&self, cached: &Cached<Built>) -> Vec<Layer> {
        let Cached { folder, about, .. } = cached;
        let mut layers = Vec::new();
        for (number, packages) in self.packages.iter().enumerate() {
            layers.push(packages_layer(
                packages,
                folder.join(format!("packages/{number}")),
            ));
        }
        if !self.commands.is_empty() {
            layers.push(Layer::cached(
                folder.join("home"),
                Place::Home,
                Role::Cache,
                &about.root,
            ));
        }
        for (path, is_small) in &about.paths {
            let mut projects = self.projects.iter();
            let is_output = projects.any(|one| one.build_output(self.files).as_ref() == Some(path));
            let role = if is_output {
                Role::BuildOutput
            } else {
                Role::Dependencies
            };
            let source = folder.join("checkout").join(path);
            let mut layer = Layer::cached(source, Place::Checkout(path.clone()), role, &about.root);
            layer.is_small = *is_small;
            layers.push(layer);
        }
        layers
    }
}

/// cargo's fingerprints and Yarn's maps hold a cache's path, so it appears where the user has it.
fn packages_layer(packages: &Packages, copy: PathBuf) -> Layer {
    let place = Place::Outside(packages.cache.clone(), Some(packages.variable));
    Layer::cached(copy, place, Role::Cache, Path::new(""))
}

fn move_file(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    fs::rename(from, to)
}

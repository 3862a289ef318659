//! Works out a commit's environment: detect its projects, reuse what the user has installed, and
//! build the rest.

mod steps;

use std::path::PathBuf;

use reeve_core::problem::Code;
use reeve_core::receipt::EnvironmentSource;
use reeve_project::{Files, Machine, Packages, Project, Setup, check_of, detect};
use reeve_repo::{FileTimes, History};
use reeve_sandbox::HOME;

use super::Workshop;
use super::build::{Build, Failure};
use super::environment::{Command, Environment};
use super::layer::{Place, Role};
use super::reuse::{self, Reuse};
use crate::Result;
use crate::context::config::CheckChoice;

/// How far to go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// Reuse what can be, and build the rest.
    Ready,
    /// Use none of the user's folders in the workspace, because they keep changing.
    Isolated,
    /// Reuse what can be, and build nothing.
    AsItIs,
    /// The sandbox has the user's own files, with whatever is installed among them.
    LiveFiles,
}

/// The environment for `history`, which is that of the target branch's tip.
pub(crate) async fn environment(
    shop: Workshop<'_>,
    history: &History,
    check: &CheckChoice,
    goal: Goal,
) -> Result<Environment> {
    let files = files_of(shop, history).await?;
    let facts = shop.host.facts();
    let machine = Machine {
        root: shop.repository.root(),
        home: facts.home.as_deref(),
        variable: &|name| facts.shell.variable(name).map(PathBuf::from),
        has_program: &|name| shop.host.find(name).is_some(),
    };
    let projects = detect(&files, &machine);
    let setup = shop.settings.setup.as_ref();
    let mut planner = Planner {
        reuse: Reuse {
            shop,
            history,
            files: &files,
            machine: &machine,
        },
        projects: &projects,
        setup: setup.map(|commands| Setup::configured(commands, &projects)),
        check,
        goal,
        environment: Environment::bare(shop.host),
        missing: Vec::new(),
        failed: Vec::new(),
    };
    planner.describe();
    planner.reuse_installs().await?;
    planner.build_the_rest().await?;
    Ok(planner.finish())
}

async fn files_of(shop: Workshop<'_>, history: &History) -> Result<Files> {
    let mut files = Files::new(history.files()?);
    let (paths, blobs): (Vec<&str>, Vec<&str>) = files.wanted().into_iter().unzip();
    let texts = shop.repository.texts(&blobs).await?;
    let paths: Vec<String> = paths.into_iter().map(str::to_owned).collect();
    for (path, text) in paths.into_iter().zip(texts) {
        files.add_text(path, &text);
    }
    Ok(files)
}

struct Planner<'a> {
    reuse: Reuse<'a>,
    projects: &'a [Project],
    /// `None` if the set-up is left to detection.
    setup: Option<Setup>,
    check: &'a CheckChoice,
    goal: Goal,
    environment: Environment,
    /// The positions of the projects for which the user has nothing to reuse.
    missing: Vec<usize>,
    /// The positions of those whose detected install failed.
    failed: Vec<usize>,
}

impl Planner<'_> {
    fn describe(&mut self) {
        let needed = self.projects.iter().filter(|one| self.is_needed(one));
        let with_folders = needed.clone().filter(|one| has_dependency_folders(one));
        let installs = with_folders.filter_map(Project::install);
        let detected_setup = installs.chain(needed.filter_map(Project::build)).collect();

        let environment = &mut self.environment;
        environment.detected_setup = detected_setup;
        if self.setup.is_none() || *self.check == CheckChoice::Detected {
            environment.record.fault = self.projects.iter().find_map(|one| one.fault.clone());
        }
        environment.detected_check = check_of(self.projects);
        environment.record.projects = self.projects.iter().map(Project::label).collect();
        environment.record.is_check_detected =
            *self.check == CheckChoice::Detected && environment.detected_check.is_some();
        let own = self
            .projects
            .iter()
            .flat_map(|project| project.ecosystem.env);
        let operators = &self.reuse.shop.cx.config.sandbox.env;
        for (name, value) in own.filter(|(name, _)| !operators.contains_key(*name)) {
            let value = value.replacen('~', HOME, 1);
            environment.variables.push((name.to_string(), value));
        }
        let configured = self.reuse.shop.settings.env.clone();
        environment.variables.extend(configured);
    }

    /// A project with no tests, beside one that has some, only holds the repository's tooling.
    fn is_needed(&self, project: &Project) -> bool {
        project.check().is_some()
            || *self.check != CheckChoice::Detected
            || check_of(self.projects).is_none()
    }

    async fn reuse_installs(&mut self) -> Result<()> {
        for (position, project) in self.projects.iter().enumerate() {
            let has_own_install = self
                .setup
                .as_ref()
                .is_some_and(|setup| !setup.is_usual && setup.projects.contains(&position));
            let may_reuse = self.goal != Goal::Isolated && !has_own_install;
            let to = &mut self.environment;
            let is_reused = if project.install().is_none() {
                true
            } else if self.goal == Goal::LiveFiles {
                self.reuse.in_place(project, to).await?;
                true
            } else if has_dependency_folders(project) {
                may_reuse && self.reuse.dependencies(project, to).await?
            } else {
                self.reuse.generated(project, to).await?;
                may_reuse && self.reuse.build_output(project, to).await?
            };
            if !is_reused {
                self.missing.push(position);
            }
        }
        Ok(())
    }

    /// The commands to build with, each with the project that it is for if it was detected.
    fn commands(&self) -> Vec<(Command, Option<usize>)> {
        let mut commands = Vec::new();
        if let Some(setup) = &self.setup {
            let lacks_any = setup.projects.iter().any(|one| self.missing.contains(one));
            let lines = match (lacks_any, self.keeps_only_caches()) {
                (true, _) => &setup.install[..],
                (false, true) => &setup.rest[..],
                (false, false) => &[],
            };
            commands.extend(lines.iter().map(|line| (Command::configured(line), None)));
        }
        for position in &self.missing {
            let project = &self.projects[*position];
            if self.is_installed_as_detected(project) {
                let install = project.install().map(Command::detected);
                commands.extend(install.map(|command| (command, Some(*position))));
            }
        }
        commands
    }

    fn is_installed_as_detected(&self, project: &Project) -> bool {
        if has_dependency_folders(project) {
            return self.setup.is_none() && self.is_needed(project);
        }
        // The check would compile and download by itself. Doing that once beforehand only saves
        // time, and must not come before a set-up that may generate sources.
        let only_installs = |setup: &Setup| !setup.install.is_empty() && setup.rest.is_empty();
        let is_checked = match self.check {
            CheckChoice::Detected => true,
            CheckChoice::None => false,
            CheckChoice::Given(check) => project.is_used_by(&check.command),
        };
        is_checked && self.setup.as_ref().is_none_or(only_installs)
    }

    /// Whether the set-up is all the operator's own. It must then run in every checkout, and a first
    /// run can only fill the package caches for it.
    fn keeps_only_caches(&self) -> bool {
        !self.missing.is_empty() && self.has_unknown_setup()
    }

    fn has_unknown_setup(&self) -> bool {
        let setup = self.setup.as_ref();
        setup.is_some_and(|setup| setup.install.is_empty() && !setup.rest.is_empty())
    }

    async fn build_the_rest(&mut self) -> Result<()> {
        let Reuse {
            shop,
            history,
            files,
            machine,
        } = self.reuse;
        let mut packages = Packages::of(self.projects, files, machine);
        // The operator may have given the sandbox a cache of its own.
        packages.retain(|one| !shop.cx.config.sandbox.env.contains_key(one.variable));
        let named_files = self.setup.as_ref().map(Setup::words).unwrap_or_default();
        let mut has_asked_interpreters = false;
        loop {
            let (mut commands, owners): (Vec<_>, Vec<_>) = self.commands().into_iter().unzip();
            let mut build = Build {
                shop,
                history,
                files,
                commands: &[],
                projects: self
                    .missing
                    .iter()
                    .map(|one| &self.projects[*one])
                    .collect(),
                named_files: &named_files,
                packages: &packages,
                keeps_only_caches: self.keeps_only_caches(),
            };
            let whole = Build {
                commands: &commands,
                projects: build.projects.clone(),
                ..build
            };
            if !commands.is_empty() && whole.find(&self.environment).await?.is_none() {
                // Asking takes a tenth of a second, so the cache is looked in first.
                if !has_asked_interpreters {
                    has_asked_interpreters = true;
                    self.reuse_global_packages().await?;
                    continue;
                }
                if self.goal == Goal::AsItIs {
                    self.environment.record.setup = lines_of(&commands);
                    commands.clear();
                }
            }
            if commands.is_empty() && packages.is_empty() {
                return Ok(());
            }
            build.commands = &commands;
            match build.take(&self.environment).await {
                Ok(cached) => {
                    self.environment.layers.extend(build.layers(&cached));
                    self.adopt(&commands, &packages, cached.is_new);
                    self.environment.cached = Some(cached);
                    return Ok(());
                }
                Err(Failure { command, problem }) => {
                    let is_its_own = matches!(problem.code, Code::SetupFailed | Code::LimitReached);
                    match command.and_then(|at| owners[at]) {
                        Some(position) if is_its_own => self.give_up(position, problem.message),
                        _ => return Err(problem),
                    }
                }
            }
        }
    }

    /// Goes on without a project's detected install.
    fn give_up(&mut self, position: usize, fault: String) {
        self.missing.retain(|other| *other != position);
        self.failed.push(position);
        self.environment.record.fault.get_or_insert(fault);
        // This is where the agent or the check would install it.
        let project = &self.projects[position];
        if let Some(folder) = project
            .dependency_folders(self.reuse.files)
            .into_iter()
            .next()
        {
            reuse::activate(project, &Place::Checkout(folder), &mut self.environment);
        }
    }

    async fn reuse_global_packages(&mut self) -> Result<()> {
        if self.setup.as_ref().is_some_and(|setup| !setup.is_usual) {
            return Ok(());
        }
        for position in self.missing.clone() {
            let project = &self.projects[position];
            let to = &mut self.environment;
            if !project.has_siblings && self.reuse.global_packages(project, to).await? {
                self.missing.retain(|other| *other != position);
            }
        }
        Ok(())
    }

    /// Records where the layers of the cache came from, and points the tools at them.
    fn adopt(&mut self, commands: &[Command], packages: &[Packages], is_new: bool) {
        let environment = &mut self.environment;
        let caches = packages
            .iter()
            .map(|one| format!("packages from {}", one.cache.display()));
        environment.record.reused.extend(caches);
        if commands.is_empty() {
            return;
        }
        environment.record.setup = lines_of(commands);
        environment.record.source = if is_new {
            EnvironmentSource::Built
        } else {
            EnvironmentSource::Cached
        };
        for project in self.missing.iter().map(|one| &self.projects[*one]) {
            let mut folders = project.dependency_folders(self.reuse.files).into_iter();
            if let Some(folder) = folders.find(|folder| environment.provides(folder)) {
                reuse::activate(project, &Place::Checkout(folder), environment);
            }
        }
    }

    fn finish(mut self) -> Environment {
        self.environment.has_unknown_setup = self.has_unknown_setup();
        self.environment.updates = self.updates();
        self.environment.every_time = self.every_time();
        self.environment.retries = self.retries();
        let environment = &mut self.environment;
        let every_time = lines_of(&environment.every_time).into_iter();
        let record = &mut environment.record;
        record.setup.extend(
            every_time
                .filter(|line| !record.setup.contains(line))
                .collect::<Vec<_>>(),
        );
        if record.source == EnvironmentSource::None && !record.reused.is_empty() {
            record.source = EnvironmentSource::Reused;
        }

        let mut outputs = environment
            .layers
            .iter()
            .filter(|layer| layer.role == Role::BuildOutput);
        environment.times = match outputs.clone().next() {
            None => FileTimes::Any,
            Some(_) if outputs.any(|layer| environment.is_cached(layer)) => FileTimes::Fresh,
            Some(_) => FileTimes::Users,
        };
        self.environment
    }
}

fn has_dependency_folders(project: &Project) -> bool {
    !project.language.dependencies.is_empty()
}

fn lines_of(commands: &[Command]) -> Vec<String> {
    commands
        .iter()
        .map(|command| command.line.clone())
        .collect()
}

//! Plans the commands that run in a checkout, on top of what is reused or cached.

use reeve_project::Project;

use super::Planner;
use crate::workdir::environment::{Command, PathTest, Update};

impl Planner<'_> {
    /// What brings the dependencies up to date with a change.
    pub(super) fn updates(&self) -> Vec<Update> {
        let mut updates = Vec::from_iter(self.of_own_install());
        for (position, project) in self.projects.iter().enumerate() {
            let is_configured = match &self.setup {
                None => false,
                Some(setup) if setup.is_usual && setup.projects.contains(&position) => true,
                Some(_) => continue,
            };
            if !self.is_needed(project) || self.failed.contains(&position) {
                continue;
            }
            let is_built = self.missing.contains(&position);
            let holds_sources = is_built && self.holds_sources(project);
            let (line, replaces) = if holds_sources {
                (
                    project.reinstall(),
                    project.dependency_folders(self.reuse.files),
                )
            } else {
                (project.update(), Vec::new())
            };
            // What a project's own install scripts make is made again by running those.
            let lacks_files = is_built && self.is_partial() && project.after_install().is_none();
            let is_input = Box::new(project.is_input()) as PathTest;
            updates.extend(line.map(|line| Update {
                is_input: (!holds_sources && !lacks_files).then_some(is_input),
                commands: vec![Command {
                    line,
                    is_configured,
                }],
                replaces,
            }));
        }
        updates
    }

    /// The update for an install that the operator wrote, which reeve can only run again from nothing.
    fn of_own_install(&self) -> Option<Update> {
        let setup = self.setup.as_ref().filter(|setup| !setup.is_usual)?;
        let projects = setup.projects.iter().map(|one| &self.projects[*one]);
        let tests: Vec<_> = projects.clone().map(Project::is_input).collect();
        let named = setup.words();
        let is_input: PathTest = Box::new(move |path| {
            tests.iter().any(|test| test(path)) || named.iter().any(|word| word == path)
        });
        let depends_on_sources =
            |one: &Project| self.holds_sources(one) || one.after_install().is_some();
        let is_always_needed = self.is_partial() || projects.clone().any(depends_on_sources);
        let files = self.reuse.files;
        Some(Update {
            is_input: (!is_always_needed).then_some(is_input),
            commands: setup
                .install
                .iter()
                .map(|line| Command::configured(line))
                .collect(),
            replaces: projects
                .flat_map(|one| one.dependency_folders(files))
                .collect(),
        })
    }

    fn is_partial(&self) -> bool {
        let cached = self.environment.cached.as_ref();
        cached.is_some_and(|cached| cached.about.is_partial)
    }

    /// Whether the cached install has a copy of some of the repository's sources, which a check
    /// would test in place of the change.
    fn holds_sources(&self, project: &Project) -> bool {
        let cached = self.environment.cached.as_ref();
        let mut holders = cached
            .iter()
            .flat_map(|cached| &cached.about.holding_sources);
        holders.any(|label| *label == project.label())
    }

    /// The commands that depend on the sources.
    pub(super) fn every_time(&self) -> Vec<Command> {
        let Some(setup) = &self.setup else {
            let needed = self.projects.iter().enumerate();
            let needed = needed
                .filter(|(position, one)| self.is_needed(one) && !self.failed.contains(position));
            let lines = needed.flat_map(|(_, one)| [one.after_install(), one.build()]);
            return lines.flatten().map(Command::detected).collect();
        };
        let mut lines = Vec::new();
        if setup.is_usual {
            let installed = self.projects.iter().enumerate();
            let installed = installed.filter(|(position, _)| setup.projects.contains(position));
            lines.extend(installed.filter_map(|(_, one)| one.after_install()));
        }
        lines.extend(setup.rest.iter().cloned());
        lines.iter().map(|line| Command::configured(line)).collect()
    }

    /// What the check runs for each project whose detected install failed, since the change may have
    /// mended that.
    pub(super) fn retries(&self) -> Vec<Command> {
        let failed = self.failed.iter().map(|position| &self.projects[*position]);
        let lines = failed.flat_map(|one| [one.reinstall(), one.build()]);
        lines.flatten().map(Command::detected).collect()
    }
}

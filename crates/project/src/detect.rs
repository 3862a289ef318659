//! Finds the projects in a commit.

use std::collections::BTreeSet;
use std::path::Path;

use crate::ecosystems::{Ecosystem, LANGUAGES, Language, NOT_PROJECTS, TASK_RUNNERS};
use crate::files::{Folder, split};
use crate::{Files, Machine, Project};

/// How far below the root a project is looked for, as in `services/billing/api`.
const MAX_DEPTH: usize = 3;

/// A repository with more projects than this needs settings. Only those at its root are detected.
const MAX_PROJECTS: usize = 16;

/// The projects that have something to install or to test, those at the root first.
pub fn detect(files: &Files, machine: &Machine<'_>) -> Vec<Project> {
    let mut projects: Vec<Project> = Vec::new();
    for (_, folder, index) in candidates(files) {
        let language = LANGUAGES[index];
        let mut above = projects.iter().filter(|other| {
            other.language.name == language.name && Path::new(folder).starts_with(&other.folder)
        });
        // A project that only holds the repository's tooling has no say over those below it.
        let is_member = above.any(|other| {
            let inside = Path::new(folder).strip_prefix(&other.folder);
            let is_listed = other.members.iter().any(|one| Ok(Path::new(one)) == inside);
            is_listed || (!language.nests && !other.check.is_empty())
        });
        if !is_member {
            projects.extend(project_in(folder, language, files, machine));
        }
    }
    if projects.len() > MAX_PROJECTS {
        projects.retain(|project| project.folder.is_empty());
    }
    let names: Vec<&str> = projects.iter().map(|one| one.language.name).collect();
    for project in &mut projects {
        let alike = names.iter().filter(|name| **name == project.language.name);
        project.has_siblings = alike.count() > 1;
        project.language.reader.set_apart(project);
    }
    if check_of(&projects).is_none() {
        let runners = TASK_RUNNERS.ecosystems.iter();
        let mut runners = runners.map(|one| described(&TASK_RUNNERS, one, "", files));
        projects.extend(runners.find(|runner| !runner.check.is_empty()));
    }
    projects
}

/// One command that tests all of `projects`.
pub fn check_of(projects: &[Project]) -> Option<String> {
    let checks: Vec<String> = projects.iter().filter_map(Project::check).collect();
    (!checks.is_empty()).then(|| checks.join(" && "))
}

/// The depth, the folder and the language of each manifest that may be a project's.
fn candidates(files: &Files) -> BTreeSet<(usize, &str, usize)> {
    let is_excluded = |name: &str| {
        let mut excluded = NOT_PROJECTS.split_whitespace();
        name.starts_with(['.', '_']) || excluded.any(|one| one.eq_ignore_ascii_case(name))
    };
    let mut found = BTreeSet::new();
    for (path, _) in files.all() {
        let (folder, name) = split(path);
        let mut languages = LANGUAGES.iter();
        let Some(index) = languages.position(|one| one.manifests.contains(&name)) else {
            continue;
        };
        let depth = path.matches('/').count();
        if depth <= MAX_DEPTH && !folder.split('/').any(is_excluded) {
            found.insert((depth, folder, index));
        }
    }
    found
}

fn project_in(
    folder: &str,
    language: &'static Language,
    files: &Files,
    machine: &Machine<'_>,
) -> Option<Project> {
    let ecosystem = ecosystem_of(&files.folder(folder), language, machine)?;
    let project = described(language, ecosystem, folder, files);
    (!project.install.is_empty() || !project.check.is_empty()).then_some(project)
}

fn ecosystem_of(
    folder: &Folder<'_>,
    language: &'static Language,
    machine: &Machine<'_>,
) -> Option<&'static Ecosystem> {
    let declared = language.reader.declared_ecosystem(folder);
    let is_named = |one: &&Ecosystem| match &declared {
        Some(name) => one.name == name,
        None => one.locks.iter().any(|lock| folder.has(lock)),
    };
    let is_usable = |one: &&Ecosystem| !one.is_replaceable || (machine.has_program)(one.name);
    let mut named = language.ecosystems.iter().filter(is_named);
    named.find(is_usable).or(language.ecosystems.last())
}

fn described(
    language: &'static Language,
    ecosystem: &'static Ecosystem,
    folder: &str,
    files: &Files,
) -> Project {
    let mut project = Project::new(language, ecosystem, folder);
    let folder = files.folder(folder);
    project.fault = language
        .manifests
        .iter()
        .find_map(|name| folder.syntax_error(name));
    language.reader.describe(&mut project, &folder);
    // The task may be to mend the manifest, and the usual commands will then show whether it has.
    if project.fault.is_some() && project.check.is_empty() {
        ecosystem.check.clone_into(&mut project.check);
    }
    project
}

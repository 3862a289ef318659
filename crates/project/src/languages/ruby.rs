//! Bundler.

use std::path::{Path, PathBuf};

use super::Reader;
use crate::files::Folder;
use crate::project::names_in;
use crate::{Files, Machine, Project};

#[derive(Debug)]
pub struct Ruby;

impl Reader for Ruby {
    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        let has = |start: &str, end: &str| {
            let mut paths = folder.paths();
            paths.any(|path| path.starts_with(start) && path.ends_with(end))
        };
        if has("spec/", "_spec.rb") {
            project.check = "bundle exec rspec".to_owned();
        } else if folder.has("bin/rails") {
            project.check = "bin/rails test".to_owned();
        } else if !folder.has("Rakefile") || !has("test/", ".rb") {
            project.check.clear();
        }
    }

    fn installed(
        &self,
        project: &Project,
        files: &Files,
        machine: &Machine<'_>,
    ) -> Option<Vec<PathBuf>> {
        let folder = machine
            .root
            .join(project.dependency_folders(files).first()?);
        let versions = names_in(&folder.join("ruby")).into_iter();
        let mut homes = versions.map(|version| folder.join("ruby").join(version));
        let is_whole =
            homes.any(|home| self.is_installed_in(project, &[home], files, machine.root));
        is_whole.then(|| vec![folder])
    }

    fn is_installed_in(
        &self,
        project: &Project,
        folders: &[PathBuf],
        files: &Files,
        root: &Path,
    ) -> bool {
        let places = ["specifications", "specifications/default"];
        let installed: Vec<String> = folders
            .iter()
            .flat_map(|home| places.map(|place| names_in(&home.join(place))))
            .flatten()
            .collect();
        let lock = project.lock_text("Gemfile.lock", files, root);
        let is_installed = |(name, version): (&str, &str)| {
            // After a dash comes the platform, and the lock file lists those of other machines too.
            let version = version.split('-').next().unwrap_or(version);
            let gem = format!("{name}-{version}");
            let mut endings = installed.iter().filter_map(|file| file.strip_prefix(&gem));
            endings.any(|ending| ending == ".gemspec" || ending.starts_with('-'))
        };
        !lock.is_empty() && locked(&lock).all(is_installed)
    }
}

/// The gems that come from a registry.
fn locked(lock: &str) -> impl Iterator<Item = (&str, &str)> {
    let sections = lock.split("\n\n").filter(|one| one.starts_with("GEM"));
    sections.flat_map(str::lines).filter_map(|line| {
        let gem = line
            .strip_prefix("    ")
            .filter(|gem| !gem.starts_with(' '))?;
        gem.strip_suffix(')')?.split_once(" (")
    })
}

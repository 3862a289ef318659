//! One project of a repository.

use std::path::{Path, PathBuf};

use globset::GlobSet;

use crate::Files;
use crate::ecosystems::{Cache, Ecosystem, Language};
use crate::files::{globs, in_folder, join};

/// What detection and reuse need to know of the user's machine.
pub struct Machine<'a> {
    /// The workspace's folder.
    pub root: &'a Path,
    pub home: Option<&'a Path>,
    /// The value of one of [`crate::ecosystems::shell_variables`].
    pub variable: &'a (dyn Fn(&str) -> Option<PathBuf> + Sync),
    pub has_program: &'a (dyn Fn(&str) -> bool + Sync),
}

impl Machine<'_> {
    pub fn folder_of(&self, cache: &Cache) -> Option<PathBuf> {
        let in_gopath = || {
            let rest = cache.usual.strip_prefix("go/")?;
            let first = std::env::split_paths(&(self.variable)("GOPATH")?).next()?;
            Some(first.join(rest))
        };
        (self.variable)(cache.variable)
            .or_else(in_gopath)
            .or_else(|| Some(self.home?.join(cache.usual)))
    }
}

/// Each command runs in the project's folder, and is empty if there is nothing to do.
#[derive(Debug, Clone)]
pub struct Project {
    pub language: &'static Language,
    pub ecosystem: &'static Ecosystem,
    /// Empty for the repository's root.
    pub folder: String,
    /// The folders of its workspace's packages, relative to its own, which is the first.
    pub(crate) members: Vec<String>,
    pub(crate) install: String,
    pub(crate) update: String,
    /// The project's own scripts that an install runs. They depend on the sources, so they run in
    /// every checkout.
    pub(crate) after_install: String,
    /// Builds what its tests import, in every checkout too.
    pub(crate) build: String,
    pub(crate) check: String,
    /// Whether its install uses [`Language::install_sources`].
    pub(crate) compiles: bool,
    /// Whether its manifests say that an install copies a package of this repository.
    pub(crate) copies_sources: bool,
    /// Why one of its manifests cannot be read.
    pub fault: Option<String>,
    /// Whether other projects of its language are in the repository too.
    pub has_siblings: bool,
}

impl Project {
    pub(crate) fn new(
        language: &'static Language,
        ecosystem: &'static Ecosystem,
        folder: &str,
    ) -> Self {
        Self {
            language,
            ecosystem,
            folder: folder.to_owned(),
            members: vec![String::new()],
            install: ecosystem.install.to_owned(),
            update: ecosystem.update.to_owned(),
            after_install: String::new(),
            copies_sources: false,
            build: String::new(),
            check: ecosystem.check.to_owned(),
            compiles: true,
            fault: None,
            has_siblings: false,
        }
    }

    /// Such as `pnpm` or `pnpm in web`.
    pub fn label(&self) -> String {
        match self.folder.as_str() {
            "" => self.ecosystem.name.to_owned(),
            folder => format!("{} in {folder}", self.ecosystem.name),
        }
    }

    /// `command` as it is run from the repository's root.
    fn at_root(&self, command: &str) -> Option<String> {
        (!command.is_empty()).then(|| in_folder(&self.folder, command))
    }

    pub fn install(&self) -> Option<String> {
        self.at_root(&self.install)
    }

    pub fn update(&self) -> Option<String> {
        self.at_root(&self.update)
    }

    /// Installs from nothing, where the manifests may have been edited.
    pub fn reinstall(&self) -> Option<String> {
        // An update may need the folder that the language's variable names.
        match self.language.variable {
            Some(_) => self.install(),
            None => self.update().or_else(|| self.install()),
        }
    }

    pub fn after_install(&self) -> Option<String> {
        self.at_root(&self.after_install)
    }

    pub fn build(&self) -> Option<String> {
        self.at_root(&self.build)
    }

    pub fn check(&self) -> Option<String> {
        self.at_root(&self.check)
    }

    /// Whether `command` may run this project's build tool.
    pub fn is_used_by(&self, command: &str) -> bool {
        let own = self.check.split(' ').next().unwrap_or_default();
        let mut words = command.split([' ', '(', ';', '\n']);
        words.any(|word| [own, "make", "just"].contains(&word))
    }

    /// Tests a path of the repository against `patterns`, which are relative to the project.
    fn matcher(&self, patterns: GlobSet) -> impl Fn(&str) -> bool + use<> {
        let prefix = join(&self.folder, "");
        move |path| {
            let inside = path.strip_prefix(&prefix);
            inside.is_some_and(|inside| patterns.is_match(inside))
        }
    }

    /// Tests whether a change to a path can change what an install does.
    pub fn is_input(&self) -> impl Fn(&str) -> bool + use<> {
        let Language {
            manifests,
            settings,
            ..
        } = self.language;
        let anywhere = manifests.iter().map(|name| format!("**/{name}"));
        let at_top = settings.iter().chain(self.ecosystem.locks);
        let patterns = globs(anywhere.chain(at_top.map(|name| name.to_string())));
        let (is_listed, is_source) = (self.matcher(patterns), self.is_install_source());
        move |path| (is_listed(path) && !is_fixture(path)) || is_source(path)
    }

    pub fn is_install_source(&self) -> impl Fn(&str) -> bool + use<> {
        let patterns = if self.compiles {
            self.language.install_sources
        } else {
            &[]
        };
        let is_listed = self.matcher(globs(patterns));
        move |path| is_listed(path) && !is_fixture(path)
    }

    pub fn is_generated(&self) -> impl Fn(&str) -> bool + use<> {
        let compiled = if self.compiles {
            self.language.compiled
        } else {
            &[]
        };
        self.matcher(globs(self.language.generated.iter().chain(compiled)))
    }

    pub fn is_litter(&self) -> impl Fn(&str) -> bool + use<> {
        self.matcher(globs(self.language.litter))
    }

    /// The untracked files that the language names outright, and so need no search.
    pub fn named_generated(&self, files: &Files) -> Vec<String> {
        let named = self.language.generated.iter();
        named
            .filter(|name| !name.contains('*'))
            .map(|name| join(&self.folder, name))
            .filter(|path| !files.is_tracked(path))
            .collect()
    }

    /// The paths that an install may fill with dependencies, unless git tracks them.
    pub fn dependency_folders(&self, files: &Files) -> Vec<String> {
        let mut folders = Vec::new();
        for member in &self.members {
            let names = self.language.dependencies.iter();
            folders.extend(names.map(|name| join(&self.folder, &join(member, name))));
        }
        folders.retain(|folder| !files.is_tracked(folder));
        folders
    }

    pub fn build_output(&self, files: &Files) -> Option<String> {
        let folder = join(&self.folder, self.language.build_output?);
        (!files.is_tracked(&folder)).then_some(folder)
    }

    /// The user's dependency folders, if they hold what this commit asks for.
    pub fn installed(&self, files: &Files, machine: &Machine<'_>) -> Option<Vec<PathBuf>> {
        if self.copies_sources {
            return None;
        }
        self.language.reader.installed(self, files, machine)
    }

    /// Whether an install in `folders` has a copy of a package of the repository at `root`.
    pub fn holds_sources(&self, folders: &[PathBuf], root: &Path) -> bool {
        self.copies_sources || self.language.reader.holds_sources(folders, root)
    }

    /// Whether the packages in `folders`, which [`Language::global_folders`] printed, are enough.
    pub fn is_installed_in(&self, folders: &[PathBuf], files: &Files, root: &Path) -> bool {
        let reader = self.language.reader;
        reader.is_installed_in(self, folders, files, root)
    }

    /// The text of the project's file `name`: the commit's, or else the user's untracked one.
    pub(crate) fn lock_text(&self, name: &str, files: &Files, root: &Path) -> String {
        let folder = files.folder(&self.folder);
        if folder.has(name) {
            return folder.text(name).to_owned();
        }
        read(&root.join(&self.folder).join(name))
    }
}

fn is_fixture(path: &str) -> bool {
    let names = ["fixtures", "__fixtures__", "testdata", "examples"];
    path.split('/').any(|name| names.contains(&name))
}

/// One of the user's files. Empty if it is missing or is no plain text.
pub(crate) fn read(file: &Path) -> String {
    if file.is_file() {
        std::fs::read_to_string(file).unwrap_or_default()
    } else {
        String::new()
    }
}

/// The names in one of the user's folders.
pub(crate) fn names_in(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .collect()
}

//! uv, Poetry and pip.

mod environment;
mod needs;

use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE;
use sha2::{Digest, Sha256};

use self::needs::Needs;
use super::Reader;
use crate::ecosystems::POETRY_ENVIRONMENTS;
use crate::files::{Folder, globs, quoted, split, strings};
use crate::project::names_in;
use crate::{Files, Machine, Project};

#[derive(Debug)]
pub struct Python;

pub fn is_python_test(path: &str) -> bool {
    let (_, name) = split(path);
    name.ends_with("_test.py")
        || name == "tests.py"
        || (name.starts_with("test_") && name.ends_with(".py"))
}

impl Reader for Python {
    fn declared_ecosystem(&self, folder: &Folder<'_>) -> Option<String> {
        let has_poetrys_tables = folder.text("pyproject.toml").contains("[tool.poetry");
        (has_poetrys_tables && !folder.has("uv.lock")).then(|| "poetry".to_owned())
    }

    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        let needs = Needs::of(folder);
        let manifest = folder.toml("pyproject.toml");
        let members = globs(strings(&manifest["tool"]["uv"]["workspace"]["members"]));
        let manifests = folder
            .paths()
            .filter_map(|path| path.strip_suffix("/pyproject.toml"));
        let members = manifests.filter(|member| members.is_match(member));
        project.members.extend(members.map(str::to_owned));
        project.compiles = compiles(folder);
        project.check = needs.check.clone();

        let mut arguments = String::new();
        let mut add = |flag: &str, value: &str| arguments += &format!("{flag} {}", quoted(value));
        match project.ecosystem.name {
            "uv" => {
                needs.extras.iter().for_each(|extra| add(" --extra", extra));
                needs.groups.iter().for_each(|group| add(" --group", group));
                if project.members.len() > 1 {
                    add("", "--all-packages");
                }
            }
            "poetry" => {
                needs
                    .extras
                    .iter()
                    .for_each(|extra| add(" --extras", extra));
                needs.groups.iter().for_each(|group| add(" --with", group));
            }
            _ => {
                needs.pip_arguments().iter().for_each(|word| add("", word));
                if arguments.is_empty() {
                    project.install.clear();
                    project.update.clear();
                    return;
                }
            }
        }
        project.install += &arguments;
        project.update += &arguments;
        // uv builds a package again only when its manifest has changed.
        if project.ecosystem.name == "uv" && project.compiles {
            project.update += &format!(" --reinstall-package {}", quoted(&needs.name));
        }
    }

    /// Only one environment can be first on `PATH`, so each of several names its own.
    fn set_apart(&self, project: &mut Project) {
        for command in [&mut project.check, &mut project.update] {
            if project.has_siblings && !command.is_empty() && !project.install.is_empty() {
                *command = command.replace("python3 ", ".venv/bin/python3 ");
            }
        }
    }

    fn installed(
        &self,
        project: &Project,
        files: &Files,
        machine: &Machine<'_>,
    ) -> Option<Vec<PathBuf>> {
        let own = project.dependency_folders(files).into_iter();
        let mut candidates: Vec<PathBuf> = own.map(|path| machine.root.join(path)).collect();
        if project.has_siblings {
            candidates.truncate(1);
        } else {
            candidates.extend(poetrys_environments(
                &machine.root.join(&project.folder),
                machine,
            ));
            candidates.extend((machine.variable)("VIRTUAL_ENV"));
        }
        let is_whole = |folder: &PathBuf| {
            folder.join("pyvenv.cfg").is_file()
                && folder.join("bin/python3").is_file()
                && self.is_installed_in(project, &package_folders(folder), files, machine.root)
        };
        candidates
            .into_iter()
            .find(is_whole)
            .map(|found| vec![found])
    }

    fn holds_sources(&self, folders: &[PathBuf], root: &Path) -> bool {
        let mut packages = folders.iter().flat_map(|folder| package_folders(folder));
        packages.any(|folder| environment::has_copy_of(root, &folder))
    }

    fn is_installed_in(
        &self,
        project: &Project,
        folders: &[PathBuf],
        files: &Files,
        root: &Path,
    ) -> bool {
        let folder = files.folder(&project.folder);
        let lock = ["uv.lock", "poetry.lock"]
            .map(|name| folder.text(name))
            .concat();
        environment::satisfies(folders, &Needs::of(&folder), &lock, root)
    }
}

/// The `site-packages` of an environment.
fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    let libraries = prefix.join("lib");
    let versions = names_in(&libraries).into_iter();
    versions
        .map(|version| libraries.join(version).join("site-packages"))
        .collect()
}

/// Whether an install compiles an extension module.
fn compiles(folder: &Folder<'_>) -> bool {
    let signs = [
        "ext_modules",
        "ext-modules",
        "Cython",
        "cython",
        "maturin",
        "scikit",
        "meson",
        "setuptools-rust",
    ];
    let manifest = folder.toml("pyproject.toml");
    let tables = [&manifest["build-system"], &manifest["tool"]["setuptools"]];
    let text = tables.map(ToString::to_string).concat() + folder.text("setup.py");
    signs.iter().any(|sign| text.contains(sign))
}

/// Poetry puts a hash of the project's path in the name of each of its environments.
fn poetrys_environments(project: &Path, machine: &Machine<'_>) -> Vec<PathBuf> {
    // The path of a project at the root ends in a slash.
    let project: PathBuf = project.components().collect();
    let hash = URL_SAFE.encode(Sha256::digest(project.as_os_str().as_encoded_bytes()));
    let mark = format!("-{}-py", &hash[..8]);
    let Some(folder) = machine.folder_of(&POETRY_ENVIRONMENTS) else {
        return Vec::new();
    };
    let own = names_in(&folder)
        .into_iter()
        .filter(|name| name.contains(&mark));
    own.map(|name| folder.join(name)).collect()
}

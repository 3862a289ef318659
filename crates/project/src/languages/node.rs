//! npm, pnpm, yarn and bun.

mod lock;

use std::path::{Path, PathBuf};

use nodejs_semver::{Range, Version};
use serde_json::Value;

use self::lock::Lock;
use super::Reader;
use crate::ecosystems::{COREPACK, Cache};
use crate::files::{Folder, entries, globs, in_folder, join, split, strings};
use crate::packages::is_plain;
use crate::project::read;
use crate::{Files, Machine, Project};

const MANIFEST: &str = "package.json";

/// Test scripts with these words wait for changes, unless `CI` is set.
const WATCHERS: &[&str] = &["react-scripts", "craco", "react-app-rewired"];

/// An install script that only runs these makes nothing that a checkout lacks.
const NEEDLESS_SCRIPTS: &[&str] = &[
    "husky",
    "lefthook",
    "simple-git-hooks",
    "patch-package",
    "opencollective",
];

#[derive(Debug)]
pub struct Node;

impl Reader for Node {
    fn declared_ecosystem(&self, folder: &Folder<'_>) -> Option<String> {
        let declared = package_manager(folder).map(|(name, _)| name);
        declared.or_else(|| folder.has("pnpm-workspace.yaml").then(|| "pnpm".to_owned()))
    }

    fn describe(&self, project: &mut Project, folder: &Folder<'_>) {
        let root = folder.json(MANIFEST);
        project.members.extend(members(folder, &root));
        let manifests: Vec<Value> = manifests_of(project, folder).map(|(_, it)| it).collect();
        let tool = project.ecosystem.name;
        let is_berry = tool == "yarn" && is_berry(folder);

        let mut locks = project.ecosystem.locks.iter();
        if manifests.len() == 1 && dependencies(&root).next().is_none() {
            project.install.clear();
        } else if !locks.any(|name| folder.has(name)) {
            project.install = format!("{tool} install");
        } else if is_berry {
            project.install = "yarn install --immutable".to_owned();
        }

        if let Some(script) = test_script(&root) {
            if WATCHERS.iter().any(|watcher| script.contains(watcher)) {
                project.check = format!("CI=true {}", project.check);
            }
        } else if manifests.iter().any(|one| test_script(one).is_some()) {
            project.check = test_of_all_members(tool, is_berry).to_owned();
        } else if tool == "bun" && folder.paths().any(|path| path.contains(".test.")) {
            project.check = "bun test".to_owned();
        } else {
            project.check.clear();
        }

        if needs_build(project, folder, &root) {
            project.build = format!("{tool} run build");
        }
        project.after_install = install_scripts(project, folder, is_berry).join(" && ");
        let links_folders = tool == "npm" && !has_setting(folder, "install-links");
        project.copies_sources = manifests.iter().any(|manifest| {
            let is_local = |(_, range): (&str, &str)| {
                range.starts_with("file:") && !links_folders && !range.ends_with("gz")
            };
            dependencies(manifest).any(is_local)
                || entries(&manifest["dependenciesMeta"]).any(|(_, one)| one["injected"] == true)
        });
    }

    fn installed(
        &self,
        project: &Project,
        files: &Files,
        machine: &Machine<'_>,
    ) -> Option<Vec<PathBuf>> {
        let folder = files.folder(&project.folder);
        let top = machine.root.join(&project.folder);
        let lock = Lock::of(project, &folder);
        let map = read(&top.join(".pnp.cjs"));
        let is_whole = if map.is_empty() {
            lock.agrees_with_record_in(&top)
                && manifests_of(project, &folder)
                    .all(|(member, manifest)| has_dependencies(&top, member, &manifest, &lock))
        } else {
            lock.packages()
                .all(|(_, version)| map.contains(&format!("npm:{version}\"")))
        };
        let folders = project.dependency_folders(files).into_iter();
        let folders = folders.map(|path| machine.root.join(path));
        is_whole.then(|| folders.filter(|folder| folder.is_dir()).collect())
    }

    fn packages(
        &self,
        project: &Project,
        cache: &Cache,
        files: &Files,
        root: &Path,
    ) -> Vec<String> {
        let folder = files.folder(&project.folder);
        if *cache == COREPACK {
            let pinned = package_manager(&folder).into_iter();
            return pinned
                .filter(|(name, version)| is_plain(name) && is_plain(version))
                .map(|(name, version)| format!("v1/{name}/{version}"))
                .collect();
        }
        // Only Plug'n'Play reads yarn's cache once the install is done.
        if !root.join(&project.folder).join(".pnp.cjs").exists() {
            return Vec::new();
        }
        let lock = Lock::of(project, &folder);
        let archives = lock
            .packages()
            .map(|(name, version)| (name.replacen('/', "-", 1), version));
        archives
            .filter(|(name, version)| is_plain(name) && is_plain(version))
            .flat_map(|(name, version)| {
                [
                    format!("cache/{name}-npm-{version}-*"),
                    format!("cache/{name}-patch-*"),
                ]
            })
            .collect()
    }
}

/// The name and the version in `"packageManager": "pnpm@9.1.0+sha512.…"`.
fn package_manager(folder: &Folder<'_>) -> Option<(String, String)> {
    let manifest = folder.json(MANIFEST);
    let (name, version) = manifest["packageManager"].as_str()?.split_once('@')?;
    Some((name.to_owned(), version.split('+').next()?.to_owned()))
}

/// Yarn 2 and later.
fn is_berry(folder: &Folder<'_>) -> bool {
    folder.has(".yarnrc.yml") || folder.text("yarn.lock").contains("\n__metadata:")
}

/// The folders of a workspace's packages.
fn members(folder: &Folder<'_>, root: &Value) -> Vec<String> {
    let of_pnpm: Value =
        serde_saphyr::from_str(folder.text("pnpm-workspace.yaml")).unwrap_or_default();
    let lists = [
        &root["workspaces"],
        &root["workspaces"]["packages"],
        &of_pnpm["packages"],
    ];
    let (excluded, included): (Vec<&str>, Vec<&str>) = lists
        .into_iter()
        .flat_map(strings)
        .partition(|pattern| pattern.starts_with('!'));
    if included.is_empty() {
        return Vec::new();
    }
    let of_manifests = |patterns: Vec<&str>| {
        globs(patterns.into_iter().map(|pattern| {
            let pattern = pattern.trim_start_matches('!').trim_start_matches("./");
            format!("{}/{MANIFEST}", pattern.trim_end_matches('/'))
        }))
    };
    let (included, excluded) = (of_manifests(included), of_manifests(excluded));
    let is_member = |path: &&str| {
        path.ends_with("/package.json")
            && !path.contains("node_modules/")
            && included.is_match(path)
            && !excluded.is_match(path)
    };
    let manifests = folder.paths().filter(is_member);
    manifests.map(|path| split(path).0.to_owned()).collect()
}

fn manifests_of<'a>(
    project: &'a Project,
    folder: &'a Folder<'_>,
) -> impl Iterator<Item = (&'a str, Value)> {
    let members = project.members.iter();
    members.map(|member| (member.as_str(), folder.json(&join(member, MANIFEST))))
}

/// Each package that must be installed, and the range of its versions.
fn dependencies(manifest: &Value) -> impl Iterator<Item = (&str, &str)> {
    let all = entries(&manifest["dependencies"]).chain(entries(&manifest["devDependencies"]));
    all.filter(|(name, _)| manifest["optionalDependencies"][name].is_null())
        .filter_map(|(name, range)| Some((name.as_str(), range.as_str()?)))
}

/// `npm init` writes a script that only fails.
fn test_script(manifest: &Value) -> Option<&str> {
    let script = manifest["scripts"]["test"].as_str()?;
    (!script.trim().is_empty() && !script.contains("no test specified")).then_some(script)
}

fn test_of_all_members(tool: &str, is_berry: bool) -> &'static str {
    match tool {
        "pnpm" => "pnpm --recursive --if-present run test",
        "yarn" if is_berry => "yarn workspaces foreach --all run test",
        "bun" => "bun run --filter '*' test",
        // Yarn 1 fails at a member that has no such script, and npm reads the same workspaces.
        _ => "npm test --workspaces --if-present",
    }
}

/// Whether `.npmrc` switches the option `name` on.
fn has_setting(folder: &Folder<'_>, name: &str) -> bool {
    let mut settings = folder
        .text(".npmrc")
        .lines()
        .filter_map(|line| line.split_once('='));
    settings.any(|(key, value)| key.trim() == name && value.trim() == "true")
}

/// The commands for the scripts that an install runs in the project's own packages.
fn install_scripts(project: &Project, folder: &Folder<'_>, is_berry: bool) -> Vec<String> {
    if has_setting(folder, "ignore-scripts") {
        return Vec::new();
    }
    let names: &[&str] = if is_berry {
        &["postinstall"]
    } else {
        &["postinstall", "prepare"]
    };
    let is_needless = |command: &str| {
        command
            .split([' ', '/', '.'])
            .any(|word| NEEDLESS_SCRIPTS.contains(&word))
    };
    let mut manifests: Vec<_> = manifests_of(project, folder).collect();
    // The root's scripts come last.
    manifests.rotate_left(1);
    let mut commands = Vec::new();
    for (member, manifest) in manifests {
        for name in names {
            let script = manifest["scripts"][name].as_str().unwrap_or_default();
            if !script.is_empty()
                && !script
                    .split(['&', ';'])
                    .filter(|part| !part.is_empty())
                    .all(is_needless)
            {
                let run = format!("{} run {name}", project.ecosystem.name);
                commands.push(in_folder(member, &run));
            }
        }
    }
    commands
}

/// Whether the tests import a package of the workspace whose entry point must be built first.
fn needs_build(project: &Project, folder: &Folder<'_>, root: &Value) -> bool {
    let script = |name: &str| root["scripts"][name].as_str().unwrap_or_default();
    let builds_itself = script("test").contains("build") || !script("pretest").is_empty();
    if project.check.is_empty() || script("build").is_empty() || builds_itself {
        return false;
    }
    let manifests: Vec<(&str, Value)> = manifests_of(project, folder).collect();
    let is_built = |member: &str, manifest: &Value| {
        let Some(entry) = first_string(&manifest["exports"]).or(manifest["main"].as_str()) else {
            return false;
        };
        let top = entry.trim_start_matches("./").split('/').next();
        let start = join(member, top.unwrap_or_default());
        !folder.paths().any(|path| path.starts_with(&start))
    };
    let is_imported = |name: &Value| {
        let mut needed = manifests.iter().flat_map(|(_, one)| dependencies(one));
        needed.any(|(needed, _)| name == needed)
    };
    let mut members = manifests.iter().skip(1);
    members.any(|(member, one)| is_imported(&one["name"]) && is_built(member, one))
}

/// The first file in an `exports` field, other than the manifest.
fn first_string(value: &Value) -> Option<&str> {
    let own = value.as_str().filter(|file| !file.ends_with(MANIFEST));
    own.or_else(|| entries(value).find_map(|(_, inner)| first_string(inner)))
}

/// Whether each dependency of a member is installed, in a version that the commit allows.
fn has_dependencies(top: &Path, member: &str, manifest: &Value, lock: &Lock) -> bool {
    dependencies(manifest).all(|(name, range)| {
        let mut folders = Path::new(member).ancestors();
        let found = folders.find_map(|folder| {
            let package = top.join(folder).join("node_modules").join(name);
            package.canonicalize().ok()
        });
        // A link that leaves the project, as `npm link` makes, leads nowhere in the sandbox.
        let Some(package) = found.filter(|package| package.starts_with(top)) else {
            return false;
        };
        if !package.iter().any(|part| part == "node_modules") {
            // It is a link to a package of this repository.
            return true;
        }
        let installed: Value =
            serde_json::from_str(&read(&package.join(MANIFEST))).unwrap_or_default();
        let version = installed["version"].as_str().unwrap_or_default();
        let is_in_range = match (Range::parse(range), Version::parse(version)) {
            (Ok(range), Ok(version)) => range.satisfies_with_prerelease(&version, true),
            // A tag, an alias or a URL.
            _ => true,
        };
        // The lock file comes first, since an override may have put a version out of range.
        lock.allows(name, version).unwrap_or(is_in_range)
    })
}

//! Replaces the shims of mise, asdf and Volta with the installs that they would start.
//!
//! Their shims need the user's settings, which may hold secrets. The managers are not run to ask
//! them either: they obey files in the repository, and would do that outside the sandbox.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::HostFacts;

/// mise's files in one folder, the strongest first.
const MISE_FILES: &[&str] = &[
    ".mise.local.toml",
    "mise.local.toml",
    ".mise.toml",
    "mise.toml",
    "mise/config.toml",
    ".mise/config.toml",
    ".config/mise.toml",
    ".config/mise/config.toml",
];

/// Files that pin one tool. They count only where no manager's own file pins it.
const VERSION_FILES: &[(&str, &str)] = &[
    (".node-version", "node"),
    (".nvmrc", "node"),
    (".python-version", "python"),
    (".ruby-version", "ruby"),
    (".go-version", "go"),
    (".java-version", "java"),
];

/// asdf's names for tools that mise calls otherwise.
const ASDF_NAMES: &[(&str, &str)] = &[("nodejs", "node"), ("golang", "go")];

/// Each tool's version.
type Pins = BTreeMap<String, String>;

/// The folders to search for programs, and a warning for each pinned version that is not installed.
pub fn search_path(facts: &HostFacts) -> (Vec<PathBuf>, Vec<String>) {
    let mut folders = Vec::new();
    let mut warnings = Vec::new();
    for folder in facts.shell.path() {
        let manager = folder.parent().unwrap_or(&folder);
        let (installs, pins) = if folder.ends_with("shims") && manager.join("installs").is_dir() {
            (manager.join("installs"), pins_of_mise_and_asdf(facts))
        } else if folder.ends_with("bin") && manager.join("tools/image").is_dir() {
            (manager.join("tools/image"), pins_of_volta(facts, manager))
        } else {
            folders.push(folder);
            continue;
        };
        for (tool, version) in pins.iter().filter(|(_, version)| *version != "system") {
            match install_of(&installs, tool, version) {
                Some(install) => folders.extend(program_folders(install)),
                None => warnings.push(format!(
                    "{tool} {version} is pinned, but it is not in {}, so another version may run",
                    installs.display()
                )),
            }
        }
    }
    (folders, warnings)
}

fn text_of(file: &Path) -> String {
    if file.is_file() {
        fs::read_to_string(file).unwrap_or_default()
    } else {
        String::new()
    }
}

fn usual_name(tool: &str) -> String {
    let tool = tool.strip_prefix("core:").unwrap_or(tool);
    let renamed = ASDF_NAMES.iter().find(|(asdf, _)| *asdf == tool);
    renamed.map_or(tool, |(_, usual)| usual).to_owned()
}

/// The pin that is nearest to the workspace wins.
fn pins_of_mise_and_asdf(facts: &HostFacts) -> Pins {
    let home = facts.home.as_deref();
    let above = facts.workspace.iter().flat_map(|root| root.ancestors());
    let mut found = Vec::new();
    for folder in above.chain(home) {
        for name in MISE_FILES {
            found.extend(in_mise_file(&text_of(&folder.join(name))));
        }
        found.extend(in_tool_versions(&text_of(&folder.join(".tool-versions"))));
    }
    if let Some(settings) = facts.shell.folder("MISE_CONFIG_DIR", home, ".config/mise") {
        found.extend(in_mise_file(&text_of(&settings.join("config.toml"))));
    }
    if let Some(root) = &facts.workspace {
        for (name, tool) in VERSION_FILES {
            let text = text_of(&root.join(name));
            let version = text.split_whitespace().next();
            found.extend(version.map(|version| (tool.to_string(), version.to_owned())));
        }
    }
    // Of two entries for one tool, a map keeps the later.
    let strongest_last = found.into_iter().rev();
    strongest_last
        .map(|(tool, version)| (usual_name(&tool), version))
        .collect()
}

fn in_mise_file(text: &str) -> Vec<(String, String)> {
    let file: Value = toml::from_str(text).unwrap_or_default();
    let pin = |(tool, wanted): (&String, &Value)| {
        let first = wanted.get(0).unwrap_or(wanted);
        let version = first.get("version").unwrap_or(first).as_str()?;
        Some((tool.clone(), version.to_owned()))
    };
    let tools = file["tools"].as_object().into_iter().flatten();
    tools.filter_map(pin).collect()
}

fn in_tool_versions(text: &str) -> Vec<(String, String)> {
    let pin = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        Some((words.next()?.to_owned(), words.next()?.to_owned()))
    };
    text.lines().filter_map(pin).collect()
}

fn pins_of_volta(facts: &HostFacts, volta: &Path) -> Pins {
    let json = |file: PathBuf| serde_json::from_str::<Value>(&text_of(&file)).unwrap_or_default();
    let usual = json(volta.join("tools/user/platform.json"));
    let manifest = facts.workspace.as_ref();
    let project = manifest.map_or(Value::Null, |root| json(root.join("package.json")));
    let pin = |tool: &str, usual: &Value| {
        let version = project["volta"][tool].as_str().or(usual.as_str())?;
        Some((tool.to_owned(), version.to_owned()))
    };
    let pins = [
        pin("node", &usual["node"]["runtime"]),
        pin("pnpm", &usual["pnpm"]),
        pin("yarn", &usual["yarn"]),
    ];
    pins.into_iter().flatten().collect()
}

/// The newest install that `version` names, in full or by its first numbers. Only folders that
/// exist are compared, so a pin cannot lead anywhere else.
fn install_of(installs: &Path, tool: &str, version: &str) -> Option<PathBuf> {
    let folders = |parent: &Path| {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries.map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.path(),
            )
        })
    };
    // mise keeps `npm:@scope/name` in `npm-scope-name`.
    let name = tool.replace('@', "").replace([':', '/'], "-");
    let (_, versions) = folders(installs).find(|(own, _)| usual_name(own) == name)?;
    let wanted = version.trim_start_matches('v');
    let is_wanted = |own: &str| {
        let rest = own.strip_prefix(wanted);
        wanted == "latest" || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let numbers = |own: &str| -> Vec<u64> { own.split('.').flat_map(str::parse).collect() };
    let matching = folders(&versions).filter(|(own, _)| is_wanted(own));
    let (_, newest) = matching.max_by_key(|(own, _)| numbers(own))?;
    Some(newest)
}

/// An install has its programs in `bin`, at its top, or one folder further down.
fn program_folders(install: PathBuf) -> Vec<PathBuf> {
    if install.join("bin").is_dir() {
        return vec![install.join("bin")];
    }
    let entries = fs::read_dir(&install).into_iter().flatten().flatten();
    let below = entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir());
    let below: Vec<PathBuf> = below.flat_map(|one| [one.join("bin"), one]).collect();
    [vec![install], below].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Shell;

    /// The folders that are searched, below a home with `files` in it and `shims` on `PATH`.
    fn searched(shims: &str, files: &[(&str, &str)]) -> (Vec<String>, Vec<String>) {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        for (path, text) in files {
            fs::create_dir_all(home.join(path).parent().unwrap()).unwrap();
            fs::write(home.join(path), text).unwrap();
        }
        let (folders, warnings) = search_path(&HostFacts {
            shell: Shell::from_iter([("PATH".to_owned(), home.join(shims).into())]),
            home: Some(home.to_owned()),
            workspace: Some(home.join("app")),
            ..HostFacts::default()
        });
        let below = |folder: &PathBuf| folder.strip_prefix(home).unwrap().display().to_string();
        (folders.iter().map(below).collect(), warnings)
    }

    #[test]
    fn the_nearest_pin_wins_and_a_missing_version_is_named() {
        let (folders, warnings) = searched(
            "mise/shims",
            &[
                ("mise/installs/node/20.1.0/bin/node", ""),
                ("mise/installs/node/22.9.0/bin/node", ""),
                ("mise/installs/node/22.10.0/bin/node", ""),
                ("mise/installs/node/220.0.0/bin/node", ""),
                ("mise/installs/just/1.0.0/just", ""),
                (
                    ".config/mise/config.toml",
                    "[tools]\nnode = '20'\njust = 'latest'",
                ),
                (
                    "app/mise.toml",
                    "[tools]\nnode = ['22', '20']\ngo = { version = '../..' }",
                ),
            ],
        );
        assert_eq!(
            folders,
            ["mise/installs/just/1.0.0", "mise/installs/node/22.10.0/bin"]
        );
        assert!(warnings.len() == 1 && warnings[0].starts_with("go ../.. is pinned"));
    }

    #[test]
    fn asdf_and_volta_have_their_own_files() {
        let asdf = [
            (".asdf/installs/nodejs/22.1.0/bin/node", ""),
            (
                "app/.tool-versions",
                "# tools\r\nnodejs 22.1.0 # LTS\r\npython system\r\n",
            ),
        ];
        let found = vec![".asdf/installs/nodejs/22.1.0/bin".to_owned()];
        assert_eq!(searched(".asdf/shims", &asdf), (found, vec![]));
        let volta = [
            (".volta/tools/image/node/22.1.0/bin/node", ""),
            (
                ".volta/tools/user/platform.json",
                r#"{"node":{"runtime":"20.0.0"}}"#,
            ),
            ("app/package.json", r#"{"volta":{"node":"22.1.0"}}"#),
        ];
        assert_eq!(
            searched(".volta/bin", &volta).0,
            [".volta/tools/image/node/22.1.0/bin"]
        );
    }
}

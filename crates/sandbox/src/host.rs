//! The parts of the host that every sandbox sees, read-only: the system and the user's tools.

mod installs;
mod shell;
mod system;
mod version_managers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use reeve_core::receipt::SandboxLevel;

use self::installs::is_program;
pub use self::shell::Shell;
#[cfg(test)]
pub(crate) use self::system::MACOS_SYSTEM;
use crate::Limits;
use crate::limits::Limited;
use crate::spec::{AGENT_ID, HOME, Holds, Mount, SandboxSpec};

/// These choose among the installed versions of a toolchain, and are passed on as they are.
const VERSION_VARIABLES: &[&str] = &[
    "GOENV_VERSION",
    "JENV_VERSION",
    "NODENV_VERSION",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "RUSTUP_TOOLCHAIN",
];

/// Python imports `usercustomize` at start, except in a virtual environment.
const PYTHON_HOOKS: &str = "/sandbox/python";
const USER_CUSTOMIZE: &str = "import os, site, sys
site.addsitedir('%s/python%d.%d/site-packages' % (os.environ.get('REEVE_USER_PACKAGES'), *sys.version_info[:2]))
";

/// The facts that discovery starts from.
#[derive(Debug, Clone, Default)]
pub struct HostFacts {
    pub shell: Shell,
    pub home: Option<PathBuf>,
    /// The workspace, whose files may pin the versions of tools.
    pub workspace: Option<PathBuf>,
    /// reeve's state and the workspace, as canonical paths. No toolchain is taken from them.
    pub private: Vec<PathBuf>,
    pub level: SandboxLevel,
    pub limits: Limits,
}

/// The host files that a sandbox needs in order to run the system's and the user's programs.
#[derive(Debug, Clone)]
pub struct Host {
    facts: HostFacts,
    /// The folders of `PATH` that exist, canonical.
    search_path: Vec<PathBuf>,
    shown: HashSet<PathBuf>,
    /// What is covered again, of the folders that are shown.
    masked: BTreeSet<PathBuf>,
    /// Each symlink on the way to a shown path, with its target.
    symlinks: Vec<(PathBuf, PathBuf)>,
    /// The folders of programs whose installs are shown.
    installs: HashSet<PathBuf>,
    /// A cache for `trace`. It is keyed by `OsString`, which hashes faster than a path.
    traced: HashMap<OsString, Option<PathBuf>>,
    env: Vec<(OsString, OsString)>,
    /// Files that exist only inside, with their text.
    files: Vec<(PathBuf, String)>,
    /// Where the sandbox will not run the program that the user's shell would.
    pub warnings: Vec<String>,
}

impl Host {
    pub fn discover(mut facts: HostFacts) -> Self {
        facts.home = facts.home.and_then(|home| home.canonicalize().ok());
        let (folders, warnings) = version_managers::search_path(&facts);
        let mut search_path: Vec<PathBuf> = folders.iter().flat_map(dunce::canonicalize).collect();
        let mut seen = BTreeSet::new();
        search_path.retain(|folder| seen.insert(folder.clone()));
        let mut host = Self {
            facts,
            search_path,
            shown: HashSet::new(),
            masked: BTreeSet::new(),
            symlinks: Vec::new(),
            installs: HashSet::new(),
            traced: HashMap::new(),
            env: Vec::new(),
            files: Vec::new(),
            warnings,
        };
        for path in system::paths() {
            host.show(&path);
        }
        host.show_tools();
        host.show_toolchain_homes();
        host.show_user_packages();
        for name in VERSION_VARIABLES {
            if let Some(version) = host.facts.shell.variable(name) {
                host.set_env(name, version.to_owned());
            }
        }
        host
    }

    pub fn facts(&self) -> &HostFacts {
        &self.facts
    }

    /// Shows the toolchains that are found by a variable or in the user's home, and not on `PATH`.
    fn show_toolchain_homes(&mut self) {
        let HostFacts { shell, home, .. } = self.facts.clone();
        let home = home.as_deref();
        let rustup = shell.folder("RUSTUP_HOME", home, ".rustup");
        if let Some(rustup) = rustup.filter(|folder| folder.join("toolchains").is_dir()) {
            self.show(&rustup);
            self.set_env("RUSTUP_HOME", rustup);
        }
        let pythons = shell.folder("UV_PYTHON_INSTALL_DIR", home, ".local/share/uv/python");
        if let Some(pythons) = pythons.filter(|folder| folder.is_dir()) {
            self.show(&pythons);
            self.set_env("UV_PYTHON_INSTALL_DIR", pythons);
        }
        if let Some(java) = shell.variable("JAVA_HOME").map(Path::new)
            && self.trace_if_public(&java.join("bin/java"))
        {
            self.show_program(&java.join("bin/java"));
            self.set_env("JAVA_HOME", java);
        }
    }

    /// Shows what `pip install --user` installed. Python would look for it in the sandbox's own
    /// home.
    fn show_user_packages(&mut self) {
        let Some(lib) = self.facts.home.as_ref().map(|home| home.join(".local/lib")) else {
            return;
        };
        let versions = fs::read_dir(&lib).into_iter().flatten().flatten();
        for packages in versions
            .map(|version| version.path().join("site-packages"))
            .filter(|path| path.is_dir())
        {
            self.show(&packages);
            self.set_env("REEVE_USER_PACKAGES", &lib);
            self.set_env("PYTHONPATH", PYTHON_HOOKS);
        }
    }

    /// Finds `name` on `PATH`, skipping the folders that an agent's work could reach.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        let is_public = |program: &Path| {
            program
                .canonicalize()
                .is_ok_and(|real| !self.is_private(&real))
        };
        self.search_path
            .iter()
            .map(|folder| folder.join(name))
            .find(|program| is_program(program) && is_public(program))
    }

    /// Shows `path`, and the symlinks that lead to it. A path that does not exist is ignored.
    pub fn show(&mut self, path: &Path) {
        if let Some(real) = self.trace(path) {
            self.shown.insert(real);
        }
    }

    /// Whether the canonical `path` is in view.
    pub fn shows(&self, path: &Path) -> bool {
        let is_in_home = self
            .facts
            .home
            .as_ref()
            .is_some_and(|home| path.starts_with(home));
        !is_in_home
            && !self.is_private(path)
            && path.ancestors().any(|above| self.shown.contains(above))
    }

    pub fn add_file(&mut self, at: PathBuf, text: String) {
        self.files.push((at, text));
    }

    pub fn set_env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    /// A spec that holds the host's programs and nothing else yet.
    pub fn spec(&self) -> SandboxSpec {
        let secret = || self.facts.private.iter().chain(&self.facts.home);
        let mut wanted: Vec<_> = self
            .symlinks
            .iter()
            .map(|(link, target)| (link, Some(target)))
            .collect();
        wanted.extend(self.shown.iter().chain(secret()).map(|path| (path, None)));
        // A folder sorts before its contents. The sort is stable, so of two entries for one path
        // the symlink is kept.
        wanted.sort_by_key(|(path, _)| path.as_os_str());
        wanted.dedup_by_key(|(path, _)| path.as_os_str());
        let mut places: BTreeMap<&OsStr, Holds> = BTreeMap::new();
        // Whether the nearest enclosing mount shows a folder of the host.
        let covered = |places: &BTreeMap<&OsStr, Holds>, path: &Path| {
            let nearest = path
                .ancestors()
                .skip(1)
                .find_map(|above| places.get(above.as_os_str()));
            matches!(nearest, Some(Holds::Host { .. }))
        };
        for (path, target) in wanted {
            let holds = match (covered(&places, path), target) {
                (true, _) if secret().any(|folder| folder == path) => Holds::Scratch,
                (false, Some(target)) => Holds::Symlink(target.into()),
                (false, None) if !secret().any(|folder| folder == path) => Holds::Host {
                    source: path.into(),
                    writable: false,
                },
                _ => continue,
            };
            places.insert(path.as_os_str(), holds);
        }
        let in_view = |folder: &PathBuf| {
            self.facts.level == SandboxLevel::None
                || covered(&places, folder)
                || places
                    .keys()
                    .map(Path::new)
                    .any(|path| path == folder || path.parent() == Some(folder))
        };
        let folders = self
            .search_path
            .iter()
            .filter(|folder| in_view(folder))
            .cloned()
            .chain(["/usr/local/bin", "/usr/bin", "/bin"].map(Into::into));
        let path = std::env::join_paths(folders).unwrap_or_default();
        let shell = self.shell();
        let mounts = places
            .into_iter()
            .map(|(at, holds)| Mount::new(at, holds))
            .chain(self.masked.iter().map(|at| Mount::new(at, Holds::Mask)))
            .collect();
        let mut spec = SandboxSpec {
            mounts,
            level: self.facts.level,
            limited: Some(Limited {
                limits: self.facts.limits,
                since: None,
            }),
            ..SandboxSpec::default()
        };
        for (at, text) in &self.files {
            spec = spec.file(at, text);
        }
        spec.file(
            "/etc/passwd",
            format!(
                "agent:x:{AGENT_ID}:{AGENT_ID}::{HOME}:{}\n",
                shell.display()
            ),
        )
        .file("/etc/group", format!("agent:x:{AGENT_ID}:\n"))
        .file("/etc/hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n")
        // Some agents run commands in a login shell, which must keep this PATH.
        .file("/etc/profile", "")
        .file(format!("{PYTHON_HOOKS}/usercustomize.py"), USER_CUSTOMIZE)
        .envs([
            ("HOME", HOME),
            ("USER", "agent"),
            ("LANG", "C.UTF-8"),
            ("TERM", "dumb"),
            ("TMPDIR", "/tmp"),
        ])
        // git fails on a config file that it may not read, which happens under Landlock alone.
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("PATH", path)
        .env("SHELL", shell)
        .envs(self.env.iter().cloned())
        .cwd("/")
    }

    fn shell(&self) -> PathBuf {
        self.find("bash").unwrap_or_else(|| "/bin/sh".into())
    }

    fn is_private(&self, path: &Path) -> bool {
        self.facts
            .private
            .iter()
            .any(|folder| path.starts_with(folder))
    }

    /// Traces `path`, unless it leads to a folder that an agent's work could reach.
    fn trace_if_public(&mut self, path: &Path) -> bool {
        let kept = self.symlinks.len();
        let is_public = self.trace(path).is_some_and(|real| !self.is_private(&real));
        if !is_public {
            self.symlinks.truncate(kept);
            self.traced.clear();
        }
        is_public
    }

    /// Resolves `path` as the kernel would, and keeps each symlink on the way.
    fn trace(&mut self, path: &Path) -> Option<PathBuf> {
        let path = std::path::absolute(path).ok()?;
        if let Some(known) = self.traced.get(path.as_os_str()) {
            return known.clone();
        }
        // Mark the path as unresolved for now, so that a symlink loop ends with `None`.
        self.traced.insert(path.clone().into(), None);
        let real = match (path.parent(), path.file_name()) {
            (None, _) => path.clone(),
            (Some(above), None) => self
                .trace(above)
                .map(|folder| folder.parent().unwrap_or(&folder).to_owned())?,
            (Some(above), Some(name)) => {
                let folder = self.trace(above)?;
                let entry = folder.join(name);
                if entry.symlink_metadata().ok()?.is_symlink() {
                    let target = entry.read_link().ok()?;
                    let real = self.trace(&folder.join(&target))?;
                    self.symlinks.push((entry, target));
                    real
                } else {
                    entry
                }
            }
        };
        self.traced.insert(path.into(), Some(real.clone()));
        Some(real)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn program(path: &Path) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "#!/bin/sh\n").unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The places under `home` that a sandbox would hold.
    fn shown(home: &Path, path: &[&str], private: &[&str]) -> Vec<String> {
        let path = std::env::join_paths(path.iter().map(|folder| home.join(folder))).unwrap();
        let host = Host::discover(HostFacts {
            shell: Shell::from_iter([("PATH".to_owned(), path)]),
            home: Some(home.to_owned()),
            private: private.iter().map(|folder| home.join(folder)).collect(),
            ..HostFacts::default()
        });
        let inside = |mount: &Mount| {
            Some(
                Path::new(&mount.at)
                    .strip_prefix(home)
                    .ok()?
                    .display()
                    .to_string(),
            )
        };
        host.spec().mounts.iter().filter_map(inside).collect()
    }

    #[test]
    fn an_install_under_home_is_shown_without_its_settings() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        program(&home.join(".nvm/v22/bin/node"));
        program(&home.join(".nvm/v22/lib/node_modules/npm/cli.js"));
        program(&home.join(".nvm/v22/etc/npmrc"));
        symlink("../bin/uv", home.join(".nvm/v22/bin/uv")).unwrap();
        symlink("v22", home.join(".nvm/current")).unwrap();
        program(&home.join(".cargo/bin/rustup"));
        program(&home.join(".cargo/credentials.toml"));
        assert_eq!(
            shown(&home, &[".nvm/current/bin", ".cargo/bin"], &[]),
            [".cargo/bin", ".nvm/v22/bin", ".nvm/v22/lib"]
        );
    }

    #[test]
    fn a_link_into_the_workspace_is_passed_over_for_the_next_on_the_path() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        ["app/real/uv", "first/other", "second/uv"]
            .iter()
            .for_each(|path| program(&home.join(path)));
        symlink("real", home.join("app/tools")).unwrap();
        symlink("../app/tools/uv", home.join("first/uv")).unwrap();
        assert_eq!(
            shown(&home, &["first", "second"], &["app"]),
            ["first/other", "second/uv"]
        );
        assert_eq!(
            shown(&home, &["first", "second"], &[]),
            [
                "app/real/uv",
                "app/tools",
                "first/other",
                "first/uv",
                "second/uv"
            ]
        );
    }

    #[test]
    fn any_tool_is_shown_with_its_install_and_nothing_beside_it() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        for path in ["bin/deploy", "other/bin/tool", "other/lib/x", "other/src/x"] {
            program(&home.join(path));
        }
        program(&home.join("tools/lint/bin/lint"));
        program(&home.join("tools/lint/lib/x"));
        program(&home.join("pnpm/global/5/.pnpm/cli@1/node_modules/cli/cli.js"));
        symlink("../tools/lint/bin/lint", home.join("bin/lint")).unwrap();
        for path in [
            "bin/notes",
            "other/.git",
            "other/bin/notes",
            "tools/lint/bin/notes",
        ] {
            fs::write(home.join(path), "private").unwrap();
        }
        program(&home.join("pnpm/cli"));
        let shim = "#!/bin/sh\nexec node  \"$basedir/global/5/.pnpm/cli@1/node_modules/cli/cli.js\" \"$@\"";
        fs::write(home.join("pnpm/cli"), shim).unwrap();
        assert_eq!(
            shown(&home, &["bin", "other/bin", "pnpm"], &[]),
            [
                "bin/deploy",
                "bin/lint",
                "other/bin/tool",
                "pnpm/cli",
                "pnpm/global/5/.pnpm",
                "tools/lint/bin/lint",
                "tools/lint/lib"
            ]
        );
    }

    #[test]
    fn home_and_the_workspace_are_never_taken_for_an_install() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path().canonicalize().unwrap();
        for path in [
            "bin/uv",
            "lib/notes",
            ".local/bin/rg",
            ".local/lib/x",
            ".local/share/keys",
            "app/bin/make",
        ] {
            program(&home.join(path));
        }
        assert_eq!(
            shown(&home, &["bin", ".local/bin", "app/bin"], &["app"]),
            [".local/bin/rg", "bin/uv"]
        );
    }
}

//! Shows each tool on `PATH` with its install, and never the folder around it.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::Host;

/// The programs that are looked for even in a folder that is too large to list. Their installs are
/// known to hold nothing of the user's.
const TOOLCHAINS: &[&str] = &[
    "bash", "bun", "bundle", "cargo", "cc", "clang", "cmake", "deno", "env", "gcc", "git", "go",
    "gradle", "java", "just", "make", "mvn", "node", "npm", "npx", "pip", "pip3", "pnpm", "poetry",
    "pytest", "python", "python3", "rg", "ruby", "ruff", "rustc", "rustup", "sh", "uv", "uvx",
    "yarn", "zig",
];

/// The folders of the system's own packages, which are in view already.
const SYSTEM_FOLDERS: &[&str] = &["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// Each program is a mount, so no more entries than this are looked at in one folder.
const MAX_ENTRIES: usize = 2000;

/// The parts of an install's prefix that its programs load. `etc` is left out: it holds tokens.
const LIBRARY_PARTS: &[&str] = &["lib", "lib64", "libexec", "share"];

/// The further parts of a toolchain's prefix, or of a virtual environment.
const TOOLCHAIN_PARTS: &[&str] = &[
    "bin",
    "boot",
    "conf/logging",
    "conf/logging.properties",
    "conf/net.properties",
    "conf/security",
    "include",
    "jmods",
    "pyvenv.cfg",
    "release",
];

const GO_PARTS: &[&str] = &["bin", "go.env", "lib", "pkg", "src", "VERSION"];

/// The parts of a version manager such as pyenv or rbenv.
const MANAGER_PARTS: &[&str] = &[
    "shims", "versions", "version", "bin", "libexec", "plugins", "pyenv.d", "rbenv.d", "nodenv.d",
];

/// How executables start: a script, ELF, and the two kinds of Mach-O.
const MAGIC_NUMBERS: &[&[u8]] = &[b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"];

/// Enough for the whole of a shim that pnpm writes.
const SCRIPT_START_BYTES: u64 = 8 << 10;

impl Host {
    pub(super) fn show_tools(&mut self) {
        let folders = self.search_path.clone();
        for name in TOOLCHAINS {
            let mut candidates = folders.iter().map(|folder| folder.join(name));
            let first =
                candidates.find(|program| is_program(program) && self.trace_if_public(program));
            if let Some(program) = first {
                self.show_program(&program);
            }
        }
        for folder in folders {
            let is_systems = SYSTEM_FOLDERS.iter().any(|own| folder == Path::new(own));
            if !is_systems && !self.is_private(&folder) {
                self.show_tools_in(&folder);
            }
        }
    }

    fn show_tools_in(&mut self, folder: &Path) {
        let is_in_view = self.shown.contains(folder) || self.shows(folder);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for entry in entries.take(MAX_ENTRIES) {
            let program = entry.path();
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            if (is_link || !is_in_view) && is_executable(&program) && self.trace_if_public(&program)
            {
                self.show_program(&program);
            }
        }
    }

    /// Shows `program`, with the install that it belongs to and whatever it starts.
    pub fn show_program(&mut self, program: &Path) {
        let Some(real) = self.trace(program) else {
            return;
        };
        // Show the install of the unresolved path too: a virtual environment's `python` is a link
        // that leads out of the environment.
        for path in [program, &real] {
            let is_new = self.installs.insert(path.with_file_name(""));
            if is_new {
                for part in self.install_of(path) {
                    self.masked.extend(private_parts(&part));
                    self.show(&part);
                }
            }
        }
        let is_new = self.shown.insert(real.clone());
        if !is_new {
            return;
        }
        for started in started_by(&real) {
            if self.trace_if_public(&started) {
                self.show_program(&started);
            }
        }
    }

    /// The folders that `program` needs beside itself.
    fn install_of(&self, program: &Path) -> Vec<PathBuf> {
        if let Some(tree) = node_tree(program) {
            return with_linked_packages(tree);
        }
        let Some((folder, prefix)) = program
            .parent()
            .and_then(|folder| Some((folder, folder.parent()?)))
        else {
            return Vec::new();
        };
        // A home, and its `.local`, hold much that is no part of any install.
        let mut own_folders = self.facts.private.iter().chain(&self.facts.home);
        if prefix.ends_with(".local") || own_folders.any(|path| path.starts_with(prefix)) {
            return Vec::new();
        }
        let has = |part: &str| prefix.join(part).exists();
        let is_toolchain = has("pyvenv.cfg")
            || has("conda-meta")
            || TOOLCHAINS.iter().any(|name| program.ends_with(name))
            || name_of(program).starts_with("python");
        let has_libraries = has("lib") || has("libexec");
        let parts = match name_of(folder) {
            "shims" => MANAGER_PARTS.to_vec(),
            "bin" if has("pkg/tool") => GO_PARTS.to_vec(),
            "bin" if has_libraries && is_toolchain => [LIBRARY_PARTS, TOOLCHAIN_PARTS].concat(),
            // A repository is somebody's project, even if it has these folders.
            "bin" if has_libraries && !self.is_in_repository(prefix) => LIBRARY_PARTS.to_vec(),
            "bin" if has("bin/rustup") => vec!["bin"],
            _ => Vec::new(),
        };
        parts.iter().map(|part| prefix.join(part)).collect()
    }

    /// A version manager may itself be a clone, so the search ends at the folder of its installs.
    fn is_in_repository(&self, prefix: &Path) -> bool {
        let is_top = |folder: &Path| {
            ["installs", "versions", "Cellar"].contains(&name_of(folder))
                || self.facts.home.as_deref() == Some(folder)
        };
        let mut folders = prefix.ancestors().take_while(|folder| !is_top(folder));
        folders.any(|folder| folder.join(".git").exists())
    }
}

/// What people and their tools leave in a part of an install: a bundler's cache or a login among Node
/// packages, and variables in the scripts that activate a virtual environment.
fn private_parts(part: &Path) -> Vec<PathBuf> {
    let is_private: fn(&str) -> bool = match name_of(part) {
        "node_modules" => {
            |name| name.starts_with('.') && ![".bin", ".bun", ".pnpm", ".store"].contains(&name)
        }
        "bin" if part.with_file_name("pyvenv.cfg").exists() => |name| {
            name.to_lowercase()
                .split('.')
                .next()
                .is_some_and(|stem| stem.ends_with("activate"))
        },
        _ => return Vec::new(),
    };
    let entries = fs::read_dir(part.canonicalize().unwrap_or_default());
    let paths = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .filter(|path| is_private(name_of(path)) && !path.is_symlink())
        .collect()
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// The outermost folder of Node packages that holds `file`.
fn node_tree(file: &Path) -> Option<&Path> {
    file.ancestors()
        .filter(|above| above.ends_with("node_modules") || above.ends_with(".pnpm"))
        .last()
}

/// `tree`, and the trees that its packages are links into, as in pnpm's store.
fn with_linked_packages(tree: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut trees = vec![tree.to_owned()];
    let mut folders = trees.clone();
    while let Some(folder) = folders.pop() {
        for entry in entries(&folder) {
            let package = entry.path();
            if name_of(&package).starts_with('@') && !package.is_symlink() {
                folders.push(package);
            } else if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && let Ok(real) = package.canonicalize()
                && let Some(other) = node_tree(&real)
                && !trees.iter().any(|known| known == other)
            {
                trees.push(other.to_owned());
                folders.push(other.to_owned());
            }
        }
    }
    trees
}

pub fn is_program(path: &Path) -> bool {
    path.is_file() && which::which(path).is_ok()
}

/// Stricter than [`is_program`], since some file systems mark every file as executable.
fn is_executable(path: &Path) -> bool {
    is_program(path) && {
        let start = start_of(path, 4);
        MAGIC_NUMBERS.iter().any(|magic| start.starts_with(magic))
    }
}

fn start_of(file: &Path, bytes: u64) -> Vec<u8> {
    let mut start = Vec::new();
    // A file that cannot be read is no script.
    let _ = fs::File::open(file).and_then(|file| file.take(bytes).read_to_end(&mut start));
    start
}

/// The programs that a script names: the interpreter in its `#!` line, the Python of its virtual
/// environment, and the file that a shim of pnpm's stands for.
fn started_by(script: &Path) -> Vec<PathBuf> {
    let start = start_of(script, SCRIPT_START_BYTES);
    let Some(text) = start.strip_prefix(b"#!").map(String::from_utf8_lossy) else {
        return Vec::new();
    };
    let folder = script.parent().unwrap_or(script);
    let interpreter = text.split_whitespace().next();
    let mut started: Vec<PathBuf> = interpreter
        .filter(|program| program.starts_with('/'))
        .map(PathBuf::from)
        .into_iter()
        .collect();
    if folder.with_file_name("pyvenv.cfg").exists() {
        started.push(folder.join("python"));
    }
    let quoted = text.split("\"$basedir/").skip(1);
    let targets = quoted.filter_map(|rest| Some(rest.split_once('"')?.0));
    started.extend(
        targets
            .filter(|target| target.contains("node_modules/"))
            .map(|target| folder.join(target)),
    );
    started
}

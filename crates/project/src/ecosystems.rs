//! The tables. A path is relative to the project's folder, and a pattern is a glob.

use crate::languages::{self, Reader};

/// What the package managers of one language have in common.
#[derive(Debug)]
pub struct Language {
    pub name: &'static str,
    /// A folder with one of these files is a project.
    pub manifests: &'static [&'static str],
    /// Whether a manifest below a project is a project of its own even without a lock file.
    pub nests: bool,
    /// The further files that detection reads, by their names.
    pub reads: &'static [&'static str],
    /// The files that decide what an install does, besides the manifests and lock files.
    pub settings: &'static [&'static str],
    /// The sources that an install compiles or applies. An install made from others is not reused.
    pub install_sources: &'static [&'static str],
    /// The folders that an install fills, in the project and in each of its members.
    pub dependencies: &'static [&'static str],
    /// The variable that names the first of those folders, and the folder of programs in it.
    pub variable: Option<&'static str>,
    pub programs: Option<&'static str>,
    /// A command that prints the folders of globally installed packages, one on each line.
    pub global_folders: Option<&'static str>,
    /// The compiler's output. Never a bundler's, which can hold the values of `.env`.
    pub build_output: Option<&'static str>,
    /// What is never shown of a reused folder, by its path in that folder.
    pub never_reused: &'static [&'static str],
    /// The untracked files that an install generates, and that the project needs.
    pub generated: &'static [&'static str],
    /// More such files, if the install compiles [`Self::install_sources`].
    pub compiled: &'static [&'static str],
    /// What else an install leaves behind, which nothing needs.
    pub litter: &'static [&'static str],
    pub caches: &'static [Cache],
    /// In order. The first that recognises a project is chosen, and the last is the default.
    pub ecosystems: &'static [Ecosystem],
    pub(crate) reader: &'static dyn Reader,
}

/// A package manager or a build tool.
#[derive(Debug)]
pub struct Ecosystem {
    pub name: &'static str,
    /// It is chosen if the project has one of these files.
    pub locks: &'static [&'static str],
    /// Whether the next one is chosen if this one's program is not on `PATH`.
    pub is_replaceable: bool,
    /// Installs what the lock file says, from nothing.
    pub install: &'static str,
    /// Brings an install up to date with edited manifests. Empty if the check does that itself.
    pub update: &'static str,
    pub check: &'static str,
    /// How commands start that only install. Their result depends on the manifests alone.
    pub install_commands: &'static [&'static str],
    pub env: &'static [(&'static str, &'static str)],
}

/// A package cache in the user's home.
#[derive(Debug, PartialEq, Eq)]
pub struct Cache {
    pub variable: &'static str,
    /// Its path in the home folder, unless the variable is set.
    pub usual: &'static str,
}

/// Flags that do not change which packages an install ends up with.
pub(crate) const QUIET_FLAGS: &[&str] = &[
    "-B",
    "-q",
    "--frozen",
    "--frozen-lockfile",
    "--immutable",
    "--locked",
    "--no-audit",
    "--no-fund",
    "--no-interaction",
    "--no-progress",
    "--offline",
    "--prefer-offline",
    "--quiet",
    "--silent",
];

/// A manifest in one of these folders is no project of the repository's.
pub(crate) const NOT_PROJECTS: &str = "bench benches benchmark benchmarks demo demos doc docs e2e example examples \
    external fixtures fuzz node_modules playground sample samples scripts site template templates test testdata tests \
    third_party tools vendor website";

/// The package caches in a sandbox's own home.
pub const HOME_CACHES: &[&str] = &[
    ".bun/install/cache",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/wrapper",
    ".m2/repository",
    ".npm",
    ".pnpm-store",
    ".yarn/berry",
    "go/pkg/mod",
];

pub(crate) const CARGO_HOME: Cache = Cache {
    variable: "CARGO_HOME",
    usual: ".cargo",
};
pub(crate) const GO_MODULES: Cache = Cache {
    variable: "GOMODCACHE",
    usual: "go/pkg/mod",
};
pub(crate) const COREPACK: Cache = Cache {
    variable: "COREPACK_HOME",
    usual: ".cache/node/corepack",
};
pub(crate) const YARN_CACHE: Cache = Cache {
    variable: "YARN_GLOBAL_FOLDER",
    usual: ".yarn/berry",
};
pub(crate) const GRADLE_HOME: Cache = Cache {
    variable: "GRADLE_USER_HOME",
    usual: ".gradle",
};
pub(crate) const POETRY_ENVIRONMENTS: Cache = Cache {
    variable: "POETRY_VIRTUALENVS_PATH",
    usual: if cfg!(target_os = "macos") {
        "Library/Caches/pypoetry/virtualenvs"
    } else {
        ".cache/pypoetry/virtualenvs"
    },
};

/// The variables of the user's shell that say where its dependencies are.
pub fn shell_variables() -> impl Iterator<Item = &'static str> {
    let caches = LANGUAGES.iter().flat_map(|language| language.caches);
    let others = ["GOPATH", "VIRTUAL_ENV", POETRY_ENVIRONMENTS.variable];
    caches.map(|cache| cache.variable).chain(others)
}

pub const LANGUAGES: &[&Language] = &[&RUST, &GO, &PYTHON, &NODE, &JAVA, &RUBY];

const LANGUAGE: Language = Language {
    name: "",
    manifests: &[],
    nests: false,
    reads: &[],
    settings: &[],
    install_sources: &[],
    dependencies: &[],
    variable: None,
    programs: None,
    global_folders: None,
    build_output: None,
    never_reused: &[],
    generated: &[],
    compiled: &[],
    litter: &[],
    caches: &[],
    ecosystems: &[],
    reader: &languages::TaskRunner,
};

const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "",
    locks: &[],
    is_replaceable: false,
    install: "",
    update: "",
    check: "",
    install_commands: &[],
    env: &[],
};

const NODE: Language = Language {
    name: "Node",
    manifests: &["package.json"],
    reads: &[".npmrc", "pnpm-workspace.yaml"],
    settings: &[
        ".node-version",
        ".npmrc",
        ".nvmrc",
        ".pnpmfile.cjs",
        ".yarnrc",
        ".yarnrc.yml",
        "bunfig.toml",
        "pnpm-workspace.yaml",
    ],
    install_sources: &["patches/*.patch", ".yarn/patches/*", "**/*.{prisma,tgz}"],
    dependencies: &["node_modules", ".yarn/cache", ".yarn/unplugged"],
    never_reused: &[
        ".astro",
        ".cache",
        ".mf",
        ".nitro",
        ".nuxt",
        ".tmp",
        ".vite",
        ".vite-temp",
        ".vitest",
        ".vinxi",
    ],
    generated: &[
        ".pnp.cjs",
        ".pnp.data.json",
        ".pnp.loader.mjs",
        ".yarn/install-state.gz",
    ],
    litter: &[
        ".husky/**",
        "bun.lock",
        "package-lock.json",
        "pnpm-lock.yaml",
        "yarn.lock",
    ],
    caches: &[COREPACK, YARN_CACHE],
    ecosystems: &[
        Ecosystem {
            name: "pnpm",
            locks: &["pnpm-lock.yaml"],
            install: "pnpm install --frozen-lockfile",
            update: "pnpm install --no-frozen-lockfile --config.confirmModulesPurge=false",
            check: "pnpm test",
            install_commands: &["pnpm install", "pnpm i"],
            env: &[
                // Otherwise it puts its store in the project, which is on another mount than home.
                ("npm_config_store_dir", "~/.pnpm-store"),
                ("pnpm_config_store_dir", "~/.pnpm-store"),
                // It judges by the times of files, and would install again in each checkout.
                ("pnpm_config_verify_deps_before_run", "false"),
                ("pnpm_config_fetch_retry_mintimeout", "1000"),
                ("pnpm_config_fetch_retry_maxtimeout", "5000"),
            ],
            ..ECOSYSTEM
        },
        Ecosystem {
            name: "yarn",
            locks: &["yarn.lock"],
            install: "yarn install --frozen-lockfile",
            update: "yarn install",
            check: "yarn test",
            install_commands: &["yarn install"],
            ..ECOSYSTEM
        },
        Ecosystem {
            name: "bun",
            locks: &["bun.lock", "bun.lockb"],
            install: "bun install --frozen-lockfile",
            update: "bun install",
            check: "bun run test",
            install_commands: &["bun install", "bun i"],
            ..ECOSYSTEM
        },
        Ecosystem {
            name: "npm",
            locks: &["package-lock.json", "npm-shrinkwrap.json"],
            install: "npm ci --no-audit --no-fund",
            update: "npm install --no-audit --no-fund --prefer-offline",
            check: "npm test",
            install_commands: &["npm ci", "npm install", "npm i"],
            env: &[
                ("npm_config_update_notifier", "false"),
                // Without a network it would otherwise take 70 seconds to give up.
                ("npm_config_fetch_retry_mintimeout", "1000"),
                ("npm_config_fetch_retry_maxtimeout", "5000"),
            ],
            ..ECOSYSTEM
        },
    ],
    reader: &languages::Node,
    ..LANGUAGE
};

const PYTHON: Language = Language {
    name: "Python",
    manifests: &[
        "pyproject.toml",
        "setup.py",
        "setup.cfg",
        "requirements.txt",
    ],
    reads: &["*requirements*.txt", "requirements/*.txt", "tox.ini"],
    settings: &[
        "*requirements*.txt",
        "requirements/*.txt",
        ".python-version",
        "poetry.toml",
        "uv.toml",
    ],
    install_sources: &["**/*.{c,cc,cpp,h,hpp,pxd,pyx,rs}"],
    dependencies: &[".venv", "venv", "env"],
    variable: Some("VIRTUAL_ENV"),
    programs: Some("bin"),
    global_folders: Some(r#"python3 -c 'import sys; print(*sys.path, sep="\n")'"#),
    // People export their secrets in these.
    never_reused: &["bin/postactivate", "bin/preactivate"],
    generated: &[
        "**/*.egg-info",
        "**/{_version,version,__version__,_scm_version}.py",
    ],
    compiled: &["**/*.{so,pyd}"],
    litter: &["**/__pycache__/**", "build/**", "poetry.lock", "uv.lock"],
    ecosystems: &[
        Ecosystem {
            name: "uv",
            locks: &["uv.lock"],
            is_replaceable: true,
            install: "uv sync --frozen",
            update: "uv sync --inexact",
            check: "python3 -m pytest",
            install_commands: &["uv sync", "uv venv", "uv pip install", "uv pip sync"],
            // Its cache is on another mount than the environment.
            env: &[("UV_LINK_MODE", "copy")],
        },
        Ecosystem {
            name: "poetry",
            locks: &["poetry.lock"],
            is_replaceable: true,
            install: "poetry install --no-interaction",
            update: "poetry lock --no-interaction && poetry install --no-interaction",
            check: "python3 -m pytest",
            install_commands: &["poetry install", "poetry sync"],
            env: &[("POETRY_VIRTUALENVS_IN_PROJECT", "true")],
        },
        Ecosystem {
            name: "pip",
            install: "python3 -m venv .venv && .venv/bin/pip install",
            // uv makes environments that have no pip.
            update: "python3 -m ensurepip > /dev/null; python3 -m pip install",
            check: "python3 -m pytest",
            install_commands: &[
                "pip install",
                "pip3 install",
                "python -m pip install",
                "python3 -m pip install",
                "python -m venv",
                "python3 -m venv",
            ],
            env: &[("PIP_DISABLE_PIP_VERSION_CHECK", "1")],
            ..ECOSYSTEM
        },
    ],
    reader: &languages::Python,
    ..LANGUAGE
};

const RUST: Language = Language {
    name: "Rust",
    manifests: &["Cargo.toml"],
    settings: &[
        ".cargo/config",
        ".cargo/config.toml",
        "rust-toolchain",
        "rust-toolchain.toml",
    ],
    build_output: Some("target"),
    // What `cargo package`, `cargo doc`, tests and the bundlers for the web put there.
    never_reused: &["doc", "dx", "package", "site", "tmp", "wasm-bindgen"],
    generated: &["Cargo.lock"],
    caches: &[CARGO_HOME],
    ecosystems: &[Ecosystem {
        name: "cargo",
        locks: &["Cargo.lock"],
        install: "cargo test --no-run",
        check: "cargo test",
        install_commands: &["cargo fetch", "cargo test --no-run"],
        ..ECOSYSTEM
    }],
    reader: &languages::Rust,
    ..LANGUAGE
};

const GO: Language = Language {
    name: "Go",
    manifests: &["go.mod"],
    // `./...` stops at another module.
    nests: true,
    settings: &["go.work", "vendor/modules.txt"],
    caches: &[GO_MODULES],
    ecosystems: &[Ecosystem {
        name: "go",
        locks: &["go.sum"],
        // Compiles the tests, and runs none.
        install: "go test -exec true ./...",
        check: "go test ./...",
        install_commands: &["go mod download"],
        ..ECOSYSTEM
    }],
    reader: &languages::Go,
    ..LANGUAGE
};

const JAVA: Language = Language {
    name: "Java",
    manifests: &[
        "pom.xml",
        "build.gradle",
        "build.gradle.kts",
        "settings.gradle",
        "settings.gradle.kts",
    ],
    reads: &["gradle-wrapper.properties"],
    settings: &[".mvn/**", "gradle/**", "gradle.properties"],
    litter: &["**/{target,build,.gradle,.kotlin}/**"],
    caches: &[GRADLE_HOME],
    ecosystems: &[
        Ecosystem {
            name: "maven",
            locks: &["pom.xml"],
            install: "mvn -B -DskipTests test",
            check: "mvn -B test",
            install_commands: &["mvn dependency:go-offline", "mvn dependency:resolve"],
            ..ECOSYSTEM
        },
        Ecosystem {
            name: "gradle",
            install: "gradle --no-daemon testClasses",
            check: "gradle --no-daemon test",
            install_commands: &["gradle dependencies"],
            ..ECOSYSTEM
        },
    ],
    reader: &languages::Java,
    ..LANGUAGE
};

const RUBY: Language = Language {
    name: "Ruby",
    manifests: &["Gemfile"],
    settings: &["*.gemspec", ".ruby-version"],
    dependencies: &["vendor/bundle"],
    variable: Some("BUNDLE_PATH"),
    global_folders: Some("ruby -e 'puts Gem.path'"),
    generated: &["Gemfile.lock"],
    litter: &[".bundle/**"],
    ecosystems: &[Ecosystem {
        name: "bundler",
        locks: &["Gemfile.lock"],
        install: "BUNDLE_PATH=vendor/bundle bundle install",
        update: "BUNDLE_PATH=vendor/bundle bundle install",
        check: "bundle exec rake test",
        install_commands: &["bundle install"],
        ..ECOSYSTEM
    }],
    reader: &languages::Ruby,
    ..LANGUAGE
};

/// These give the check if no project does.
pub(crate) const TASK_RUNNERS: Language = Language {
    name: "task runner",
    manifests: &[
        "justfile",
        "Justfile",
        ".justfile",
        "GNUmakefile",
        "Makefile",
        "makefile",
    ],
    ecosystems: &[
        Ecosystem {
            name: "just",
            locks: &["justfile", "Justfile", ".justfile"],
            check: "just test",
            ..ECOSYSTEM
        },
        Ecosystem {
            name: "make",
            locks: &["GNUmakefile", "Makefile", "makefile"],
            check: "make test",
            ..ECOSYSTEM
        },
    ],
    ..LANGUAGE
};

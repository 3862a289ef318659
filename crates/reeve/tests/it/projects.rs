//! Small projects with real dependencies, set up by the real package managers.
//!
//! Each has a function that returns 1, and a test that wants 2. So its check fails until [`FIX`] is made.

mod building;
mod ecosystems;
mod init;
mod reusing;

use reeve_testkit::{Registry, World};
use serde_json::{Value, json};

use crate::{text, world};

const FIX: &str = "git grep -l -z 'MEND ME' | xargs -0 sed -i '/MEND ME/s/1/2/'";

struct Project {
    world: World,
    registry: Registry,
}

impl Project {
    fn empty() -> Self {
        let mut world = world();
        let registry = Registry::start(&mut world);
        Self { world, registry }
    }

    fn write(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            self.world.write(path, content);
        }
    }

    /// Runs the user's own install, and commits the project with its lock file.
    fn install(&self, command: &str) {
        self.world.sh(command).ok();
        self.world
            .git("add --all && git commit --quiet --allow-empty -m 'Add the project'");
    }

    /// Runs a task whose agent is `script`, and returns the receipt.
    #[track_caller]
    fn run(&mut self, script: &str) -> Value {
        self.world.agent(script);
        self.world.json(&["run", "fix it"])
    }

    /// A workspace of two packages, in which the test imports the other package, and that imports `ms`.
    fn node(tool: &str) -> Self {
        let project = Self::empty();
        let link = if ["pnpm", "bun"].contains(&tool) {
            "workspace:*"
        } else {
            "1.0.0"
        };
        let root = json!({
            "private": true,
            "workspaces": ["packages/*"],
            "scripts": { "test": "node test.js" },
            "devDependencies": { "inner": link },
        });
        let inner =
            json!({ "name": "inner", "version": "1.0.0", "dependencies": { "ms": "2.1.2" } });
        project.write(&[
            ("package.json", &root.to_string()),
            ("packages/inner/package.json", &inner.to_string()),
            (
                "packages/inner/index.js",
                "module.exports = require('ms')('1s'); // MEND ME\n",
            ),
            (
                "test.js",
                "require('assert').equal(require('inner'), 2000);\n",
            ),
            (
                ".npmrc",
                &format!("registry={}\n", project.registry.url("npm")),
            ),
            (".gitignore", "node_modules\ndist\n"),
        ]);
        if tool == "pnpm" {
            project.write(&[("pnpm-workspace.yaml", "packages:\n  - packages/*\n")]);
        }
        project.install(&format!("{tool} install"));
        project
    }

    /// Its source is in `src/`, and an install generates `_version.py` there.
    fn python(install: &str) -> Self {
        let project = Self::empty();
        let manifest = format!(
            "[project]\nname = 'small'\nversion = '1.0'\nrequires-python = '>=3.11'\ndependencies = ['six']\n\
             [dependency-groups]\ndev = ['pytest']\n\
             [build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n{}",
            if install.contains("poetry") {
                format!(
                    "[[tool.poetry.source]]\nname = 'own'\nurl = '{}'\n",
                    project.registry.url("pypi")
                )
            } else {
                String::new()
            }
        );
        let generates = "open('src/small/_version.py', 'w').write('VERSION = 1')\n__import__('setuptools').setup()\n";
        project.write(&[
            ("pyproject.toml", &manifest),
            (
                "src/small/__init__.py",
                "import six\nANSWER = 1  # MEND ME\n",
            ),
            (
                "tests/test_small.py",
                "import small\ndef test_it():\n    assert small.ANSWER == 2\n",
            ),
            (
                ".gitignore",
                ".venv\n*.egg-info\n_version.py\n__pycache__\n.pytest_cache\n",
            ),
        ]);
        if !install.contains("poetry") {
            project.write(&[
                ("setup.py", generates),
                (
                    "tests/test_version.py",
                    "from small._version import VERSION\n",
                ),
            ]);
        }
        project.install(install);
        project
    }

    fn rust() -> Self {
        let project = Self::empty();
        let source = format!(
            "[source.crates-io]\nreplace-with = 'own'\n[source.own]\nregistry = 'sparse+{}'\n[net]\nretry = 0\n",
            project.registry.url("cargo")
        );
        project.write(&[
            ("Cargo.toml", "[package]\nname = 'small'\nedition = '2021'\n[dependencies]\nhex = '0.4'\n[lib]\ndoctest = false\n"),
            ("src/lib.rs", "pub const ANSWER: u8 = 1; // MEND ME\n#[test]\nfn it() { assert_eq!(hex::encode([ANSWER]), \"02\"); }\n"),
            (".cargo/config.toml", &source),
            (".gitignore", "target\n"),
        ]);
        project.install("cargo test --no-run");
        project
    }
}

const PIP: &str = "python3 -m venv .venv && .venv/bin/pip install -e . pytest";

/// Asserts where a run's environment came from, and how its check ended.
#[track_caller]
fn ended(receipt: &Value, source: &str, passed: bool) {
    assert_eq!(
        (
            text(&receipt["environment"]["source"]),
            &receipt["check"]["passed"],
            &receipt["environment"]["fault"]
        ),
        (source, &json!(passed), &Value::Null),
        "{receipt:#}"
    );
}

/// Asserts that the check ran its tests, and that they found the wrong answer.
#[track_caller]
fn failed_in_its_tests(receipt: &Value) {
    let output = text(&receipt["check"]["output"]);
    let signs = [
        "AssertionError",
        "assert 1 == 2",
        "left == right",
        "wrong answer",
        "Expected: 2",
    ];
    assert!(
        signs.iter().any(|sign| output.contains(sign)),
        "{receipt:#}"
    );
}

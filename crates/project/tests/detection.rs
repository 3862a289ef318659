//! What is detected in a set of files, and how a configured set-up is read.

use std::path::Path;

use reeve_project::{Files, Machine, Packages, Project, Setup, detect, first_program};

fn files_of(texts: &[(&str, &str)]) -> Files {
    let mut files = Files::new(
        texts
            .iter()
            .map(|(path, _)| (path.to_string(), "blob".to_owned())),
    );
    let wanted: Vec<String> = files
        .wanted()
        .iter()
        .map(|(path, _)| path.to_string())
        .collect();
    for (path, text) in texts
        .iter()
        .filter(|(path, _)| wanted.iter().any(|one| one == path))
    {
        files.add_text(path.to_string(), text);
    }
    files
}

fn machine(home: &Path) -> Machine<'_> {
    Machine {
        root: home,
        home: Some(home),
        variable: &|_| None,
        has_program: &|name| name != "poetry",
    }
}

fn projects(texts: &[(&str, &str)]) -> Vec<Project> {
    detect(&files_of(texts), &machine(Path::new("/nowhere")))
}

/// Each project's set-up and check.
fn commands(texts: &[(&str, &str)]) -> Vec<String> {
    let of = |project: &Project| [project.install(), project.build(), project.check()];
    projects(texts).iter().flat_map(of).flatten().collect()
}

const TESTED: &str = r#"{"scripts":{"test":"mocha"},"devDependencies":{"mocha":"^10"}}"#;

#[test]
fn node_follows_the_manifest_and_then_the_lock_file() {
    assert_eq!(
        commands(&[("package.json", TESTED)]),
        ["npm install", "npm test"]
    );
    let saved_on_windows = format!("\u{feff}{TESTED}\r\n");
    assert_eq!(
        commands(&[
            ("package.json", &saved_on_windows),
            ("yarn.lock", "#\r\n__metadata:\r\n")
        ]),
        ["yarn install --immutable", "yarn test"]
    );
    let pinned = TESTED.replacen('{', r#"{"packageManager":"pnpm@9.1.0+sha512.ab","#, 1);
    assert_eq!(
        commands(&[("package.json", &pinned), ("package-lock.json", "{}")]),
        ["pnpm install", "pnpm test"]
    );
    let untested = r#"{"scripts":{"test":"echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(commands(&[("package.json", untested)]), [""; 0]);
    let broken = &projects(&[("web/package.json", "{\n broken")])[0];
    assert_eq!(broken.check().unwrap(), "(cd web && npm test)");
    assert!(
        broken
            .fault
            .as_ref()
            .unwrap()
            .starts_with("web/package.json cannot be read: key must be a string at line 2")
    );
    assert_eq!(
        commands(&[
            (
                "package.json",
                r#"{"workspaces":{"packages":["./libs/*/"]}}"#
            ),
            ("libs/a/package.json", TESTED)
        ]),
        ["npm install", "npm test --workspaces --if-present"]
    );
}

#[test]
fn python_installs_what_its_tests_need() {
    let test = ("tests/test_it.py", "import pytest");
    let manifest = "[build-system]\nrequires = []\n[project]\nname = 'a'\n[project.optional-dependencies]\ndocs = ['sphinx']\n\
                    test = ['pytest']\n[dependency-groups]\ntests = [{ include-group = 'base' }]\nbase = ['six>=1; os_name == \"nt\"']";
    let pip = "python3 -m venv .venv && .venv/bin/pip install";
    assert_eq!(
        commands(&[("pyproject.toml", manifest), test]),
        [
            &format!("{pip} -e '.[test]' 'six>=1; os_name == \"nt\"'"),
            "python3 -m pytest"
        ]
    );
    assert_eq!(
        commands(&[("pyproject.toml", manifest), ("uv.lock", ""), test])[0],
        "uv sync --frozen --extra test --group tests"
    );
    let poetrys = "[build-system]\n[tool.poetry]\nname = 'a'\n[tool.poetry.group.dev.dependencies]\nfreezegun = '^1'";
    assert_eq!(
        commands(&[("pyproject.toml", poetrys), test])[0],
        format!("{pip} -e . freezegun pytest")
    );
    let tox = "[testenv]\ndeps =\n    mock\n    py27: enum34\ncommands = pytest";
    assert_eq!(
        commands(&[("setup.py", ""), ("tox.ini", tox), test])[0],
        format!("{pip} -e . mock pytest")
    );
    assert_eq!(
        commands(&[
            ("requirements.txt", "django"),
            ("manage.py", ""),
            ("shop/tests.py", "")
        ]),
        [
            &format!("{pip} -r requirements.txt"),
            "python3 manage.py test"
        ]
    );
}

#[test]
fn members_and_examples_are_no_projects_and_a_folders_name_stays_text() {
    assert_eq!(
        commands(&[
            (
                "Cargo.toml",
                "[package]\nname = 'a'\n[workspace]\nmembers = ['b']"
            ),
            ("b/Cargo.toml", ""),
            ("pyproject.toml", "[tool.ruff]"),
            ("examples/web/package.json", TESTED),
            ("$(x)/go.mod", ""),
            ("$(x)/a.go", ""),
            ("Makefile", "test:\n"),
        ]),
        [
            "cargo test --no-run --workspace",
            "cargo test --workspace",
            "(cd '$(x)' && go test -exec true ./...)",
            "(cd '$(x)' && go test ./...)"
        ]
    );
    assert_eq!(
        commands(&[("pom.xml", ""), ("mvnw", ""), ("core/pom.xml", "")])[1],
        "./mvnw -B test"
    );
    assert_eq!(
        commands(&[("Gemfile", ""), ("spec/a_spec.rb", "")])[1],
        "bundle exec rspec"
    );
}

#[test]
fn a_task_runner_needs_a_target_called_test() {
    assert_eq!(
        commands(&[
            ("justfile", "@test *args:\n  pytest"),
            ("Makefile", "test:")
        ]),
        ["just test"]
    );
    assert_eq!(
        commands(&[("justfile", "test := 'x'"), ("Makefile", "check test: all")]),
        ["make test"]
    );
    assert_eq!(
        commands(&[("Makefile", ".PHONY: test\n# test: no\nunit-test:\n")]),
        [""; 0]
    );
}

#[test]
fn only_a_leading_install_of_a_configured_set_up_is_cached() {
    let projects = projects(&[("package.json", TESTED), ("requirements.txt", "six")]);
    let read = |command: &str| {
        let setup = Setup::configured(&[command.to_owned()], &projects);
        (setup.install.concat(), setup.rest.concat(), setup.is_usual)
    };
    let parts =
        |install: &str, rest: &str, is_usual| (install.to_owned(), rest.to_owned(), is_usual);
    assert_eq!(
        read("npm ci --silent && npm run build"),
        parts("npm ci --silent", "npm run build", true)
    );
    assert_eq!(
        read("npm ci --omit=dev"),
        parts("npm ci --omit=dev", "", false)
    );
    let venv = "python3 -m venv .venv";
    assert_eq!(
        read(&format!("{venv} && .venv/bin/pip install .")),
        parts(venv, ".venv/bin/pip install .", false)
    );
    for whole in [
        "npm ci && make || true",
        "make && npm ci",
        "npm install $(cat list)",
    ] {
        assert_eq!(read(whole), parts("", whole, true));
    }
    assert_eq!(
        first_program("(CI=1 npm test) && (b)").unwrap(),
        ["npm", "test"]
    );
    assert_eq!(first_program("a || b"), None);
}

#[test]
fn npms_own_record_must_have_every_package_of_the_lock_file() {
    let root = tempfile::tempdir().unwrap();
    let lock = r#"{"packages":{"node_modules/deep":{"version":"1.0.0","resolved":"git+ssh://host/deep#bbb"},
        "node_modules/fsevents":{"version":"2.0.0","optional":true}}}"#;
    let files = files_of(&[
        ("package.json", r#"{"scripts":{"test":"true"}}"#),
        ("package-lock.json", lock),
    ]);
    let machine = machine(root.path());
    std::fs::create_dir_all(root.path().join("node_modules/deep")).unwrap();
    let is_reused = |record: &str| {
        std::fs::write(root.path().join("node_modules/.package-lock.json"), record).unwrap();
        detect(&files, &machine)[0]
            .installed(&files, &machine)
            .is_some()
    };
    assert!(is_reused(&lock.replace("node_modules/fsevents", "")));
    assert!(!is_reused(&lock.replace("#bbb", "#aaa")) && !is_reused(r#"{"packages":{}}"#));
    assert!(!is_reused(lock), "it lists a package that is gone");
}

#[test]
fn a_lock_file_names_only_its_own_packages_in_a_cache() {
    let home = tempfile::tempdir().unwrap();
    let cached = [
        "registry/src/one/ab-1.0.0",
        "registry/src/one/ab-1.0.1",
        "git/db/tool-0123456789abcdef",
        "git/db/tool-kit-0123456789abcdef",
    ];
    for path in cached {
        std::fs::create_dir_all(home.path().join(".cargo").join(path)).unwrap();
    }
    let package = |name, version, source| {
        format!("[[package]]\nname = \"{name}\"\nversion = \"{version}\"\nsource = \"{source}\"\n")
    };
    let lock = [
        package("ab", "1.0.0", "registry+url"),
        package("ab", "*", "registry+url"),
        package("ab-1.0.0/../ab", "1.0.1", "registry+url"),
        package(
            "tool",
            "1.0.0",
            "git+https://example.com/tool.git?tag=v1#0123456789",
        ),
    ];
    let files = files_of(&[("Cargo.toml", ""), ("Cargo.lock", &lock.concat())]);
    let machine = machine(home.path());
    let packages = Packages::of(&detect(&files, &machine), &files, &machine);
    assert_eq!(
        Vec::from_iter(&packages[0].paths),
        [cached[2], cached[0]].map(Path::new)
    );
}

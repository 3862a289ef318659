//! What a Python project needs in order to run its tests.

use serde_json::Value;

use super::is_python_test;
use crate::files::{Folder, entries, join, split, strings};

/// The usual names of the extra, the group or the file with the tests' requirements. The second list
/// counts only if a project has none of the first.
const TEST_NAMES: [&[&str]; 2] = [
    &["test", "tests", "testing"],
    &["dev", "develop", "development"],
];

/// How deep groups and files may include others.
const MAX_NESTING: usize = 5;

#[derive(Debug, Default)]
pub struct Needs {
    /// Empty if it has none, or only `setup.py` knows it.
    pub name: String,
    /// Whether the project itself is installed.
    is_package: bool,
    /// Whether the tests can import it only if it is installed.
    pub must_be_installed: bool,
    pub extras: Vec<String>,
    pub groups: Vec<String>,
    files: Vec<String>,
    /// The requirements that pip must be given one by one.
    loose: Vec<String>,
    /// The requirements without which the tests cannot run.
    pub required: Vec<String>,
    pub check: String,
}

impl Needs {
    pub fn of(folder: &Folder<'_>) -> Self {
        let manifest = folder.toml("pyproject.toml");
        let (project, poetry) = (&manifest["project"], &manifest["tool"]["poetry"]);
        let name = project["name"].as_str().or(poetry["name"].as_str());
        let has_build = !manifest["build-system"].is_null() && poetry["package-mode"] != false;
        let mut needs = Self {
            name: name.unwrap_or_default().to_owned(),
            is_package: has_build || folder.has("setup.py"),
            ..Self::default()
        };
        needs.must_be_installed = needs.is_package
            && folder
                .paths()
                .any(|path| path.starts_with("src/") && path.ends_with(".py"))
            && !folder.text("pyproject.toml").contains("pythonpath");
        let runtime = strings(&project["dependencies"]).map(str::to_owned);
        needs.required = runtime.chain(of_poetry(&poetry["dependencies"])).collect();
        if !needs.is_package {
            needs.loose.clone_from(&needs.required);
        }
        if folder.has("requirements.txt") {
            needs.files.push("requirements.txt".to_owned());
            needs
                .required
                .extend(in_file(folder, "requirements.txt", 0));
        }

        let mut for_tests = needs.add_named(TEST_NAMES[0], folder, &manifest);
        needs.required.extend(for_tests.clone());
        if for_tests.is_empty() && needs.extras.is_empty() {
            for_tests = needs.add_named(TEST_NAMES[1], folder, &manifest);
        }
        if for_tests.is_empty() && needs.extras.is_empty() {
            needs.add_from_tox(folder.text("tox.ini"));
        }
        needs.check = check_of(folder, &for_tests);
        if needs.check.ends_with("pytest") {
            let mut declared = needs.required.iter().chain(&for_tests).chain(&needs.loose);
            if !declared.any(|one| super::environment::name_in(one) == "pytest") {
                needs.loose.push("pytest".to_owned());
            }
            needs.required.push("pytest".to_owned());
        }
        needs
    }

    /// Adds each extra, group and file with one of `names`, and returns their requirements.
    fn add_named(&mut self, names: &[&str], folder: &Folder<'_>, manifest: &Value) -> Vec<String> {
        let poetry = &manifest["tool"]["poetry"];
        let mut found = Vec::new();
        for name in names {
            let extra = &manifest["project"]["optional-dependencies"][name];
            if extra.is_array() || has_old_style_extra(folder, name) {
                self.extras.push(name.to_string());
                found.extend(strings(extra).map(str::to_owned));
                if !self.is_package {
                    self.loose.extend(strings(extra).map(str::to_owned));
                }
            }
            let mut group = in_group(&manifest["dependency-groups"], name, 0);
            group.extend(of_poetry(&poetry["group"][name]["dependencies"]));
            if !group.is_empty() {
                self.groups.push(name.to_string());
            }
            if *name == "dev" {
                group.extend(of_poetry(&poetry["dev-dependencies"]));
                group.extend(
                    strings(&manifest["tool"]["uv"]["dev-dependencies"]).map(str::to_owned),
                );
            }
            self.loose.extend(group.clone());
            found.extend(group);
            let files = [
                format!("requirements-{name}.txt"),
                format!("requirements_{name}.txt"),
                format!("{name}-requirements.txt"),
                format!("{name}_requirements.txt"),
                format!("requirements/{name}.txt"),
                format!("{name}/requirements.txt"),
            ];
            for file in files.into_iter().filter(|file| folder.has(file)) {
                found.extend(in_file(folder, &file, 0));
                self.files.push(file);
            }
        }
        found
    }

    /// Adds the `deps` of tox's `[testenv]`, except those that depend on its environment's name.
    fn add_from_tox(&mut self, text: &str) {
        let section = text
            .lines()
            .skip_while(|line| line.trim() != "[testenv]")
            .skip(1);
        let mut lines = section
            .take_while(|line| !line.starts_with('['))
            .skip_while(|line| !line.starts_with("deps"));
        let first = lines.next().and_then(|line| Some(line.split_once('=')?.1));
        let all = first
            .into_iter()
            .chain(lines.take_while(|line| line.starts_with([' ', '\t'])));
        let is_plain = |line: &&str| {
            line.starts_with(|c: char| c.is_ascii_alphanumeric()) && !line.contains([':', '{', '#'])
        };
        self.loose
            .extend(all.map(str::trim).filter(is_plain).map(str::to_owned));
    }

    /// What to give to `pip install`.
    pub fn pip_arguments(&self) -> Vec<String> {
        let mut words = Vec::new();
        if self.is_package {
            let extras = match self.extras.join(",") {
                none if none.is_empty() => none,
                extras => format!("[{extras}]"),
            };
            words.extend(["-e".to_owned(), format!(".{extras}")]);
        }
        for file in &self.files {
            words.extend(["-r".to_owned(), file.clone()]);
        }
        words.extend(
            self.loose
                .iter()
                .filter(|one| !one.starts_with('-'))
                .cloned(),
        );
        words
    }
}

/// An extra in `setup.py` or `setup.cfg`.
fn has_old_style_extra(folder: &Folder<'_>, name: &str) -> bool {
    let (_, in_script) = folder
        .text("setup.py")
        .split_once("extras_require")
        .unwrap_or_default();
    let (_, section) = folder
        .text("setup.cfg")
        .split_once("extras_require]")
        .unwrap_or_default();
    let mut lines = section.lines().take_while(|line| !line.starts_with('['));
    ['"', '\'']
        .iter()
        .any(|quote| in_script.contains(&format!("{quote}{name}{quote}:")))
        || lines.any(|line| line.split('=').next().map(str::trim_end) == Some(name))
}

/// Poetry's constraints are in its own syntax, so only the names are taken.
fn of_poetry(table: &Value) -> impl Iterator<Item = String> {
    let always = entries(table).filter(|(name, wanted)| *name != "python" && wanted.is_string());
    always.map(|(name, _)| name.clone())
}

fn in_group(groups: &Value, name: &str, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    for entry in groups[name].as_array().into_iter().flatten() {
        match entry["include-group"].as_str() {
            Some(other) if depth < MAX_NESTING => found.extend(in_group(groups, other, depth + 1)),
            _ => found.extend(entry.as_str().map(str::to_owned)),
        }
    }
    found
}

fn in_file(folder: &Folder<'_>, file: &str, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    for line in folder.text(file).lines() {
        let line = line
            .split(" #")
            .next()
            .unwrap_or(line)
            .trim_end_matches('\\')
            .trim();
        match line.strip_prefix("-r") {
            Some(other) if depth < MAX_NESTING => {
                found.extend(in_file(
                    folder,
                    &join(split(file).0, other.trim()),
                    depth + 1,
                ));
            }
            _ if line.starts_with(|c: char| c.is_ascii_alphanumeric()) => {
                found.push(line.to_owned())
            }
            _ => {}
        }
    }
    found
}

/// pytest also runs the others' tests, but a project that never names it may not have it.
fn check_of(folder: &Folder<'_>, requirements: &[String]) -> String {
    let tests: Vec<&str> = folder.paths().filter(|path| is_python_test(path)).collect();
    let settings = [
        "pyproject.toml",
        "setup.cfg",
        "setup.py",
        "tox.ini",
        "requirements.txt",
    ];
    let texts = settings.iter().chain(&tests).map(|file| folder.text(file));
    let mut texts = texts.chain(requirements.iter().map(String::as_str));
    let names_pytest = texts.any(|text| text.contains("pytest"))
        || folder
            .paths()
            .any(|path| path.ends_with("conftest.py") || path == "pytest.ini");
    let uses_unittest = tests
        .iter()
        .any(|test| folder.text(test).contains("unittest"));
    let command = match tests.first().map(|test| split(test).0) {
        None if names_pytest && folder.paths().any(|path| path.starts_with("test")) => {
            "-m pytest".to_owned()
        }
        None => return String::new(),
        Some(_) if names_pytest => "-m pytest".to_owned(),
        Some(_) if folder.has("manage.py") => "manage.py test".to_owned(),
        Some(_) if !uses_unittest => "-m pytest".to_owned(),
        // Discovery enters only packages.
        Some(tests @ ("test" | "tests")) if !folder.has(&format!("{tests}/__init__.py")) => {
            format!("-m unittest discover -s {tests}")
        }
        Some(_) => "-m unittest".to_owned(),
    };
    format!("python3 {command}")
}

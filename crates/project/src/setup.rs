//! Reads the commands that a user has configured.

use crate::Project;
use crate::ecosystems::{Ecosystem, LANGUAGES, QUIET_FLAGS};

/// A set-up in two parts.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Setup {
    /// The commands at its start that only install. Their result can be cached.
    pub install: Vec<String>,
    /// Whether those do what the detected ones do, so that the user's own install is as good.
    pub is_usual: bool,
    /// The other commands. They may depend on any file, so they run in every checkout.
    pub rest: Vec<String>,
    /// The projects that `install` is for, by their positions.
    pub projects: Vec<usize>,
}

impl Setup {
    pub fn configured(commands: &[String], projects: &[Project]) -> Self {
        let mut setup = Self {
            is_usual: true,
            ..Self::default()
        };
        for command in commands {
            let mut all = projects.iter();
            if !setup.rest.is_empty() {
                setup.rest.push(command.clone());
            } else if let Some(index) = all.position(|one| one.install().as_ref() == Some(command))
            {
                setup.install.push(command.clone());
                setup.projects.push(index);
            } else {
                setup.divide(command, projects);
            }
        }
        setup
    }

    /// Adds one command, which may be several with `&&` between them.
    fn divide(&mut self, command: &str, projects: &[Project]) {
        let parts: Vec<&str> = command.split("&&").map(str::trim).collect();
        let installs = parts.iter().map_while(|part| install_by(part, projects));
        let installs: Vec<(usize, bool)> = installs.collect();
        // After `a && b || c`, or in `a && b &`, the parts cannot be run one by one.
        if installs.is_empty() || parts.iter().any(|part| words_of(part).is_none()) {
            self.rest.push(command.to_owned());
            return;
        }
        let (install, rest) = parts.split_at(installs.len());
        self.install.push(install.join(" && "));
        if !rest.is_empty() {
            self.rest.push(rest.join(" && "));
        }
        for (index, is_usual) in installs {
            self.projects.push(index);
            self.is_usual &= is_usual;
        }
    }

    /// The words of the install commands, some of which may name files.
    pub fn words(&self) -> Vec<String> {
        let lines = self.install.iter().filter_map(|line| shlex::split(line));
        lines.flatten().collect()
    }
}

/// The words of a simple command, without its assignments. `None` if the shell would do more than
/// start one program.
fn words_of(command: &str) -> Option<Vec<String>> {
    if command.contains(['|', '&', ';', '$', '`', '(', ')', '\n']) {
        return None;
    }
    let words = shlex::split(command)?.into_iter();
    Some(words.skip_while(|word| word.contains('=')).collect())
}

/// The project at the root that `command` installs, and whether it is the usual install.
fn install_by(command: &str, projects: &[Project]) -> Option<(usize, bool)> {
    let mut words = words_of(command)?;
    words.retain(|word| !QUIET_FLAGS.contains(&word.as_str()));
    let program = words.first_mut()?;
    *program = program.rsplit('/').next()?.to_owned();
    if words == ["yarn"] {
        words.push("install".to_owned());
    }
    if installs_own_source(&words) {
        return None;
    }
    let line = words.join(" ");
    let has_assignment = command.split_whitespace().next()?.contains('=');
    for (index, project) in projects.iter().enumerate() {
        let ecosystems = project.language.ecosystems.iter();
        if starts_install(&line, ecosystems) && project.folder.is_empty() {
            let is_usual = project.ecosystem.install_commands.contains(&line.as_str());
            return Some((index, is_usual && !has_assignment));
        }
    }
    None
}

fn starts_install<'a>(line: &str, ecosystems: impl Iterator<Item = &'a Ecosystem>) -> bool {
    let mut known = ecosystems.flat_map(|one| one.install_commands);
    known.any(|start| line == *start || line.starts_with(&format!("{start} ")))
}

/// Whether `line` starts with a package manager's command to install.
pub fn is_install(line: &str) -> bool {
    starts_install(
        line,
        LANGUAGES.iter().flat_map(|language| language.ecosystems),
    )
}

/// As `pip install .` does. A cached copy of the source would be tested in place of the change.
fn installs_own_source(words: &[String]) -> bool {
    words.windows(2).any(|pair| {
        let is_path = pair[1] == "." || pair[1].starts_with(".[") || pair[1].starts_with("./");
        let takes_path = ["-e", "--editable", "-r", "-c", "venv"].contains(&pair[0].as_str());
        (is_path && !takes_path) || pair[1] == "--no-editable"
    })
}

/// The words that `command` starts with, the program first. `None` if only a shell could tell.
pub fn first_program(command: &str) -> Option<Vec<String>> {
    let first = command.trim_start_matches(['(', ' ']).split("&&").next()?;
    words_of(first.trim_end_matches([')', ' '])).filter(|words| !words.is_empty())
}

/// The paths of the scripts that `command` starts in `folder`, by themselves or with an interpreter.
pub fn scripts_in(command: &str, folder: Option<&str>) -> Vec<String> {
    const INTERPRETERS: &[&str] = &["sh", "bash", "node", "python", "python3", "ruby", "perl"];
    let script_of = |simple: &str| {
        let words = words_of(simple)?;
        let (program, arguments) = words.split_first()?;
        let script = if INTERPRETERS.contains(&program.as_str()) {
            // With a flag, as in `node --check app.js`, the file may be the one under test.
            arguments.first().filter(|word| !word.starts_with('-'))?
        } else {
            Some(program).filter(|program| program.contains('/'))?
        };
        let script = script.trim_start_matches("./");
        Some(folder.map_or_else(|| script.to_owned(), |folder| format!("{folder}/{script}")))
    };
    command
        .split(['&', '|', ';', '(', ')', '\n'])
        .filter_map(script_of)
        .collect()
}

//! Reads a project's guides, skills and commands as text for a prompt. No CLI loads them itself, so no
//! hook or setting in them takes effect.

use std::io::Read;
use std::path::{Path, PathBuf};

use reeve_core::knowledge::{Recipe, imports, invocation};
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::task::Task;
use reeve_core::text::{count, head, headline};
use reeve_repo::credential_in;

use crate::Result;

const GUIDE_NAMES: &[&str] = &["AGENTS.md", "CLAUDE.md"];
const SKILL_FOLDERS: &[&str] = &[".agents/skills", ".claude/skills"];
const COMMANDS: &str = ".claude/commands";
/// A guide in one of these is about someone else's code.
const FOREIGN_FOLDERS: &[&str] = &["node_modules", "third_party", "vendor", ".claude"];

const MAX_FILE_BYTES: usize = 64 << 10;
/// For all imports together, and for all nested guides together.
const MAX_IMPORTED_BYTES: usize = 128 << 10;
const MAX_NESTED_BYTES: usize = 32 << 10;
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_LISTED: usize = 100;
const DESCRIPTION_CHARS: usize = 1024;

/// A file that was read, by its path from the top once links are followed.
struct Found {
    path: String,
    text: String,
}

pub(crate) struct Knowledge<'a> {
    root: PathBuf,
    profile: &'a Profile,
    /// The texts that are in `sections` already.
    texts: Vec<String>,
    imported_bytes: usize,
    pub sections: Vec<String>,
    /// What was cut or ignored.
    pub warnings: Vec<String>,
}

impl<'a> Knowledge<'a> {
    pub fn new(root: &Path, profile: &'a Profile) -> Self {
        Self {
            root: dunce::canonicalize(root).unwrap_or_else(|_| root.to_owned()),
            profile,
            texts: Vec::new(),
            imported_bytes: 0,
            sections: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The path of `name` from the top once links are followed. An error is why it is refused.
    fn locate(&self, name: &str) -> std::result::Result<Option<String>, &'static str> {
        const OUTSIDE: &str = "it lies outside the workspace";
        let mut names = Vec::new();
        for part in name.split(['/', '\\']) {
            match part {
                "" | "." => {}
                ".." => drop(names.pop().ok_or(OUTSIDE)?),
                part => names.push(part),
            }
        }
        let name = names.join("/");
        let Ok(real) = dunce::canonicalize(self.root.join(&name)) else {
            return Ok(None);
        };
        let target = real
            .strip_prefix(&self.root)
            .map_err(|_| OUTSIDE)?
            .to_string_lossy()
            .replace('\\', "/");
        let profile = self.profile;
        if !profile.can_read(&name)
            || !profile.can_read(&target)
            || credential_in(&self.root, &target, profile).is_some()
        {
            return Err("the profile hides it");
        }
        Ok(Some(target))
    }

    fn read(&mut self, name: &str) -> std::result::Result<Option<Found>, &'static str> {
        let Some(path) = self
            .locate(name)?
            .filter(|path| self.root.join(path).is_file())
        else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        std::fs::File::open(self.root.join(&path))
            .and_then(|file| file.take(4 * MAX_FILE_BYTES as u64).read_to_end(&mut bytes))
            .map_err(|_| "it cannot be read")?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if text.contains('\0') {
            return Err("it is not text");
        }
        if text.trim().len() > MAX_FILE_BYTES {
            self.warnings
                .push(format!("the agent gets only the first 64 KiB of {path}"));
        }
        Ok(Some(Found {
            text: head(text.trim(), MAX_FILE_BYTES),
            path,
        }))
    }

    fn read_or_warn(&mut self, name: &str) -> Option<Found> {
        let found = self.read(name);
        found.unwrap_or_else(|why| {
            self.warnings
                .push(format!("{name} is ignored, since {why}"));
            None
        })
    }

    /// Adds a section for `file`, and one for each file that it imports, unless their text is there already.
    fn add(&mut self, heading: String, file: Found, depth: usize) {
        if file.text.is_empty() || self.texts.contains(&file.text) {
            return;
        }
        self.sections.push(format!("# {heading}\n\n{}", file.text));
        self.texts.push(file.text.clone());
        let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        self.add_imports(&file.path, folder, &file.text, depth);
    }

    /// The imports in `text`, which is from the file `source`, are relative to `folder`.
    fn add_imports(&mut self, source: &str, folder: &str, text: &str, depth: usize) {
        for import in imports(text) {
            let found = if import.starts_with(['/', '~']) || Path::new(&import).is_absolute() {
                Err("only a path relative to the file can be imported")
            } else {
                self.read(&format!("{folder}/{import}"))
            };
            let why = match found {
                Ok(Some(_)) if depth == MAX_IMPORT_DEPTH => "imports go five deep at most",
                Ok(Some(file)) if self.imported_bytes + file.text.len() > MAX_IMPORTED_BYTES => {
                    "imports may have 128 KiB together"
                }
                Ok(Some(file)) => {
                    self.imported_bytes += file.text.len();
                    self.add(
                        format!("{}, which {source} imports", file.path),
                        file,
                        depth + 1,
                    );
                    continue;
                }
                Ok(None) if import.ends_with(".md") => "there is no such file",
                // Such as a person's handle, or the scope of a package.
                Ok(None) => continue,
                Err(why) => why,
            };
            self.warnings.push(format!(
                "@{} in {source} is ignored, since {why}",
                headline(&import, 100)
            ));
        }
    }

    /// Adds the guides at the top, and those among the `tracked` files. The ones above `folder` come first.
    pub fn add_guides(&mut self, tracked: &[String], folder: Option<&str>) {
        for name in GUIDE_NAMES.iter().chain(&[".claude/CLAUDE.md"]) {
            if let Some(file) = self.read_or_warn(name) {
                self.add(format!("This project's {name}"), file, 0);
            }
        }
        let mut nested: Vec<(&str, &String)> = tracked
            .iter()
            .filter_map(|path| {
                let (place, name) = path.rsplit_once('/')?;
                let is_own = !place.split('/').any(|part| FOREIGN_FOLDERS.contains(&part));
                (GUIDE_NAMES.contains(&name) && is_own).then_some((place, path))
            })
            .collect();
        let is_above =
            |place: &str| folder.is_some_and(|folder| Path::new(folder).starts_with(place));
        nested.sort_by_key(|(place, _)| (!is_above(place), place.matches('/').count()));
        let mut room = MAX_NESTED_BYTES;
        let mut left = Vec::new();
        for (place, path) in nested {
            let size = self
                .root
                .join(path)
                .metadata()
                .map_or(0, |file| file.len() as usize);
            if size > room && !is_above(place) {
                left.push(path.as_str());
            } else if let Some(file) = self.read_or_warn(path) {
                room = room.saturating_sub(size);
                self.add(
                    format!("This project's {path}, for the files in {place}/"),
                    file,
                    0,
                );
            }
        }
        if !left.is_empty() {
            self.warnings.push(format!(
                "the agent is only told to read {}, which did not fit into its prompt",
                count(left.len(), "nested guide")
            ));
            left.truncate(MAX_LISTED);
            self.sections.push(format!(
                "# More guides\n\nRead one before you work in its folder.\n\n- {}",
                left.join("\n- ")
            ));
        }
    }

    /// The `SKILL.md` that each skill would have, by the skill's name.
    pub fn skill_files(&mut self) -> Vec<(String, String)> {
        let mut files = Vec::new();
        for folder in SKILL_FOLDERS {
            let entries = match self.locate(folder) {
                Ok(Some(real)) => std::fs::read_dir(self.root.join(real))
                    .into_iter()
                    .flatten()
                    .flatten(),
                Ok(None) => continue,
                Err(why) => {
                    self.warnings
                        .push(format!("{folder} is ignored, since {why}"));
                    continue;
                }
            };
            let folders = entries.filter(|entry| entry.path().is_dir());
            let mut names: Vec<String> = folders
                .filter_map(|entry| entry.file_name().into_string().ok())
                .collect();
            names.sort();
            names.retain(|name| !files.iter().any(|(other, _)| other == name));
            files.extend(
                names
                    .into_iter()
                    .map(|name| (name.clone(), format!("{folder}/{name}/SKILL.md"))),
            );
        }
        files
    }

    fn warn_of_what_never_runs(&mut self, path: &str, recipe: &Recipe<'_>) {
        for (has_it, what) in [
            (recipe.has_hooks, "hooks"),
            (recipe.has_inline_shell(), "inline commands"),
        ] {
            if has_it {
                self.warnings
                    .push(format!("the {what} in {path} are not run"));
            }
        }
    }

    /// Adds a list of the skills, which the agent reads when it needs one.
    pub fn add_skills(&mut self) {
        let mut lines = Vec::new();
        for (name, file) in self.skill_files() {
            let Found { path, text } = match self.read(&file) {
                Ok(Some(found)) => found,
                other => {
                    let why = other.err().unwrap_or("it has no SKILL.md");
                    self.warnings
                        .push(format!("the skill {name} is ignored, since {why}"));
                    continue;
                }
            };
            let recipe = Recipe::parse(&text);
            if !recipe.is_manual {
                self.warn_of_what_never_runs(&path, &recipe);
                let description =
                    headline(&recipe.description.replace('\n', " "), DESCRIPTION_CHARS);
                lines.push(format!("- {name} (`{path}`): {description}"));
            }
        }
        if lines.len() > MAX_LISTED {
            self.warnings.push(format!(
                "the agent is told of only the first {MAX_LISTED} skills"
            ));
            lines.truncate(MAX_LISTED);
        }
        if !lines.is_empty() {
            self.sections.push(format!(
                "# This project's skills\n\nIf one of these fits your task, read its file first, and follow it. The paths in \
                 it are relative to its folder.\n\n{}",
                lines.join("\n")
            ));
        }
    }

    /// The text of the command that `task` calls, or else its description.
    pub fn request_of(mut self, task: &Task) -> Result<String> {
        let command = self.command(&task.description)?;
        Ok(command.unwrap_or_else(|| task.description.clone()))
    }

    /// The text of the command or the skill that `task` calls as `/name arguments`, if there is one.
    /// What it imports is added to the sections.
    pub fn command(&mut self, task: &str) -> Result<Option<String>> {
        let Some((name, arguments)) = invocation(task) else {
            return Ok(None);
        };
        let skills = SKILL_FOLDERS
            .iter()
            .map(|folder| format!("{folder}/{name}/SKILL.md"));
        for file in skills.chain([format!("{COMMANDS}/{}.md", name.replace(':', "/"))]) {
            let refused = |why| {
                Problem::new(
                    Code::InvalidInput,
                    format!("/{name} cannot be used: {file} is refused, since {why}"),
                )
            };
            let Some(Found { path, text }) = self.read(&file).map_err(refused)? else {
                continue;
            };
            let recipe = Recipe::parse(&text);
            self.warn_of_what_never_runs(&path, &recipe);
            let words = shlex::split(arguments)
                .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
            let text = recipe.with_arguments(arguments, &words);
            self.add_imports(&path, "", &text, 0);
            return Ok(Some(text));
        }
        if self.root.join(COMMANDS).is_dir() {
            self.warnings.push(format!(
                "there is no command or skill /{name}, so the agent gets those words as they are"
            ));
        }
        Ok(None)
    }
}

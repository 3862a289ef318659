//! The files of one commit, as far as detection needs them.

use std::collections::BTreeMap;

use globset::{GlobBuilder, GlobSet};
use serde_json::Value;

use crate::ecosystems::{LANGUAGES, TASK_RUNNERS};
use crate::languages::is_python_test;

/// How many of a repository's Python tests are read to see which runner they are written for.
const SAMPLED_TESTS: usize = 5;

#[derive(Debug, Default)]
pub struct Files {
    /// The id of each path's content.
    blobs: BTreeMap<String, String>,
    texts: BTreeMap<String, String>,
}

impl Files {
    /// `blobs` are each path with the id of its content.
    pub fn new(blobs: impl IntoIterator<Item = (String, String)>) -> Self {
        Self {
            blobs: blobs.into_iter().collect(),
            texts: BTreeMap::new(),
        }
    }

    /// The path and the blob of each file whose text detection reads.
    pub fn wanted(&self) -> Vec<(&str, &str)> {
        let mut names = Vec::new();
        for language in LANGUAGES.iter().chain([&&TASK_RUNNERS]) {
            let locks = language.ecosystems.iter().flat_map(|one| one.locks);
            names.extend(language.manifests.iter().chain(language.reads).chain(locks));
        }
        let is_read = globs(names.iter().map(|name: &&str| format!("**/{name}")));
        let tests = self.all().filter(|(path, _)| is_python_test(path));
        self.all()
            .filter(|(path, _)| is_read.is_match(path))
            .chain(tests.take(SAMPLED_TESTS))
            .collect()
    }

    pub fn add_text(&mut self, path: String, text: &str) {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        self.texts.insert(path, text);
    }

    /// Each path, with the id of its content.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.blobs
            .iter()
            .map(|(path, blob)| (path.as_str(), blob.as_str()))
    }

    /// Whether `path` is a file, or a folder with a file in it.
    pub fn is_tracked(&self, path: &str) -> bool {
        self.blobs.contains_key(path) || self.folder(path).paths().next().is_some()
    }

    pub(crate) fn folder<'a>(&'a self, path: &str) -> Folder<'a> {
        Folder {
            files: self,
            prefix: join(path, ""),
        }
    }
}

/// The files below one folder, by their paths in it.
pub(crate) struct Folder<'a> {
    files: &'a Files,
    prefix: String,
}

impl<'a> Folder<'a> {
    pub fn has(&self, name: &str) -> bool {
        self.files
            .blobs
            .contains_key(&format!("{}{name}", self.prefix))
    }

    /// Empty if there is no such file.
    pub fn text(&self, name: &str) -> &'a str {
        let text = self.files.texts.get(&format!("{}{name}", self.prefix));
        text.map_or("", String::as_str)
    }

    /// `Null` if the file is missing or broken.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(self.text(name)).unwrap_or_default()
    }

    pub fn toml(&self, name: &str) -> Value {
        toml::from_str(self.text(name)).unwrap_or_default()
    }

    /// What is wrong with a JSON or TOML file, if there is one of this name and anything is.
    pub fn syntax_error(&self, name: &str) -> Option<String> {
        let text = self.files.texts.get(&format!("{}{name}", self.prefix))?;
        let cause = match name.rsplit('.').next() {
            // An empty manifest only marks a folder as a package.
            _ if text.trim().is_empty() => return None,
            Some("json") => serde_json::from_str::<Value>(text).err()?.to_string(),
            Some("toml") => {
                let error = text.parse::<toml::Table>().err()?;
                let before = text.get(..error.span().map_or(0, |span| span.start))?;
                format!(
                    "{} at line {}",
                    error.message(),
                    before.matches('\n').count() + 1
                )
            }
            _ => return None,
        };
        Some(format!("{}{name} cannot be read: {cause}", self.prefix))
    }

    pub fn paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = self.prefix.clone();
        let from_here = self.files.blobs.range(prefix.clone()..);
        from_here.map_while(move |(path, _)| path.strip_prefix(&prefix))
    }
}

/// `name` in `folder`. The repository's root is the empty path.
pub(crate) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() {
        name.to_owned()
    } else {
        format!("{folder}/{name}")
    }
}

/// A path's folder, and its name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// A pattern that is not a valid glob matches nothing.
pub(crate) fn globs(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> GlobSet {
    let compile = |pattern: &str| GlobBuilder::new(pattern).literal_separator(true).build();
    let valid = patterns.into_iter().flat_map(|one| compile(one.as_ref()));
    GlobSet::new(valid).unwrap_or_default()
}

/// The strings in a JSON or TOML array.
pub(crate) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
}

/// The entries of a JSON or TOML table.
pub(crate) fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// A command that runs `command` in `folder`.
pub(crate) fn in_folder(folder: &str, command: &str) -> String {
    match folder {
        "" => command.to_owned(),
        // `./` keeps a name such as `-x` from being a flag.
        _ if folder.starts_with('-') => in_folder(&format!("./{folder}"), command),
        _ => format!("(cd {} && {command})", quoted(folder)),
    }
}

/// `word`, safe to put in a line of shell.
pub(crate) fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| "''".to_owned(), String::from)
}

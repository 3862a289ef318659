//! Where in the repository a document is saved.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::task::{AGENTS_NOTE, Task};

/// Starts the line before each file of an answer that has several.
const FILE_MARK: &str = "=== File:";
const MAX_FILES: usize = 200;
const PROSE_EXTENSIONS: &str = "adoc asciidoc eml markdown md mdx org qmd rmd rst text txt";

/// As in "save it as docs/prd.md", or "put the emails in outreach/".
static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
    // Only an order counts, and not "how do I write to config.json?" or "do not save it to a.md".
    let start = r"(?:^|[.,;:!?\n]|\b(?:and|then|please|can you|could you))\s*";
    let object = r"(?:it|this|that|them|each|(?:the|each|this|these)(?: [\w-]+){1,3}?)";
    let order = format!(
        r"(?:save(?:\s+{object})?|(?:write|put|store)\s+{object})\s+(?:as|to|in|into|under|at)\s+"
    );
    let path = r#"[`"']?([^\s`"']*\w\.[a-z][a-z0-9]{0,7}|[^\s`"']+/)[`"']?[.,;:!?)]*(?:\s|$)"#;
    let pattern = format!(r"(?i){start}{order}(?:the (?:file|folder) )?{path}");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A file, or a folder for several files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    /// From the repository's top. A folder's ends in `/`.
    pub path: String,
}

/// The words of `task` that ask to save its result, and the path in them. Only its first paragraph
/// and its last are read, since material that is pasted between them may say anything.
pub fn request_in(task: &str) -> Option<(Range<usize>, &str)> {
    // Every new task comes here, and few need the pattern, which takes a while to compile.
    let has_verb = |word: &str| {
        ["save", "write", "put", "store"]
            .iter()
            .any(|verb| word.eq_ignore_ascii_case(verb))
    };
    let is_path = |word: &str| word.trim_end_matches('.').contains(['.', '/']);
    if !task
        .split_whitespace()
        .skip_while(|word| !has_verb(word))
        .any(is_path)
    {
        return None;
    }
    let task = task.trim_end();
    let first_end = task.find("\n\n").unwrap_or(task.len());
    let last_start = task.rfind("\n\n").unwrap_or(0);
    REQUEST.captures_iter(task).find_map(|found| {
        let (words, path) = (found.get(0)?.range(), found.get(1)?.as_str());
        let is_address = path.contains(['@', ':']);
        let is_site = !path.contains('/')
            && [".com", ".org", ".net", ".io", ".ai", ".dev"]
                .iter()
                .any(|end| path.ends_with(end));
        let is_asked = !(first_end..last_start).contains(&found.get(1)?.start());
        // In "how do I read and write the value to a.json?", the verb is part of the question.
        let sentence = task[..words.start]
            .rsplit(['.', '?', '\n'])
            .next()
            .unwrap_or_default()
            .trim()
            .to_lowercase();
        let is_question = ["how ", "why ", "when ", "where ", "does ", "do "]
            .iter()
            .any(|word| sentence.starts_with(word))
            && !task[words.start..].starts_with(['.', '?', '\n'])
            && task[words.start..]
                .lines()
                .next()
                .is_some_and(|rest| rest.contains('?'));
        (is_asked && !is_question && !is_address && !is_site).then_some((words, path))
    })
}

/// The paths that people have asked to save `task`'s result to: in its description, in the text of its
/// `command`, and in its notes, in that order.
pub fn paths_asked_for(task: &Task, command: &str) -> Vec<String> {
    let own_words = |note: &String| {
        let unquoted = note
            .split_inclusive('\n')
            .filter(|line| !line.starts_with('>'));
        unquoted.collect::<String>()
    };
    let notes = task
        .notes
        .iter()
        .filter(|note| !note.starts_with(AGENTS_NOTE))
        .map(own_words);
    let path_in = |text: &str| request_in(text).map(|(_, path)| path.to_owned());
    let first = path_in(&task.description).or_else(|| path_in(command));
    first
        .into_iter()
        .chain(notes.filter_map(|note| path_in(&note)))
        .collect()
}

impl Destination {
    /// `path` as it was typed in `folder`, which is below the repository's top.
    pub fn new(folder: Option<&str>, path: &str) -> Result<Self, String> {
        let typed = path.replace('\\', "/");
        let outside = || format!("{path:?} must be a relative path inside the repository");
        if typed.starts_with(['/', '~']) {
            return Err(outside());
        }
        if typed.contains(|c: char| c == ':' || c.is_control()) {
            return Err(format!(
                "{path:?} has a colon or a control character, which not every system allows in a name"
            ));
        }
        let mut names = Vec::new();
        for name in folder
            .unwrap_or_default()
            .split('/')
            .chain(typed.split('/'))
        {
            match name {
                "" | "." => {}
                ".." => drop(names.pop().ok_or_else(outside)?),
                name if name.eq_ignore_ascii_case(".git") => return Err(outside()),
                name => names.push(name),
            }
        }
        if names.is_empty() {
            return Err(format!(
                "{path:?} names neither a file nor a folder below the repository's top"
            ));
        }
        let ending = if typed.ends_with('/') { "/" } else { "" };
        Ok(Self {
            path: names.join("/") + ending,
        })
    }

    pub fn is_folder(&self) -> bool {
        self.path.ends_with('/')
    }

    /// Whether it is one file that a capability's headings would suit.
    pub fn is_markdown(&self) -> bool {
        let path = self.path.to_lowercase();
        [".md", ".markdown", ".mdx"]
            .iter()
            .any(|ending| path.ends_with(ending))
    }

    /// The rule of a profile that matches it, and nothing else.
    pub fn rule(&self) -> String {
        let below = if self.is_folder() { "**" } else { "" };
        format!("./{}{below}", globset::escape(&self.path))
    }

    /// What the agent is told of the form of its answer.
    pub fn instruction(&self) -> String {
        let path = &self.path;
        if self.is_folder() {
            format!(
                "Your answer is saved as files in `{path}`. Begin each file with a line `{FILE_MARK} NAME`, where NAME has an \
                 extension, and follow that with its whole content. What you write before the first file is shown to the reviewer. \
                 A file from an earlier answer stays unless you give it again; to remove one, give it with no content."
            )
        } else {
            format!(
                "Your answer is saved as `{path}`, so it must be that file's whole content, and nothing else."
            )
        }
    }

    /// What `answer` says before its first file.
    pub fn remark<'a>(&self, answer: &'a str) -> &'a str {
        let before = answer.split_once(FILE_MARK).filter(|_| self.is_folder());
        before.map_or("", |(remark, _)| remark.trim())
    }

    /// The path and the text of each file in `answer`, or what is wrong with it. An empty one is to be removed.
    pub fn files(&self, answer: &str) -> Result<Vec<(String, String)>, String> {
        if answer.trim().is_empty() {
            return Err("there is nothing to save".to_owned());
        }
        if !self.is_folder() {
            return Ok(vec![(self.path.clone(), content_of(&self.path, answer))]);
        }
        let mut files: Vec<(String, String)> = Vec::new();
        for part in format!("\n{answer}")
            .split(&format!("\n{FILE_MARK}"))
            .skip(1)
        {
            let (name, text) = part.split_once('\n').unwrap_or((part, ""));
            let name = name.trim_matches([' ', '\r', '`', '=']);
            let file = Self::new(
                Some(&self.path),
                name.strip_prefix(&self.path).unwrap_or(name),
            )?;
            if file.is_folder() || !file.path.starts_with(&self.path) {
                return Err(format!("{name:?} is no file in `{}`", self.path));
            }
            if files
                .iter()
                .any(|(other, _)| other.eq_ignore_ascii_case(&file.path))
            {
                return Err(format!("the file {name:?} comes twice"));
            }
            if files.len() == MAX_FILES {
                return Err(format!("there are more than {MAX_FILES} files"));
            }
            let content = content_of(&file.path, text);
            files.push((file.path, content));
        }
        if files.is_empty() {
            return Err(format!("no line starts with `{FILE_MARK}`"));
        }
        Ok(files)
    }
}

/// Without an extension, `INSTALL` is prose and `Dockerfile` is not.
fn is_prose(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default();
    match name.rsplit_once('.') {
        Some((_, extension)) => PROSE_EXTENSIONS
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(extension)),
        None => !name.ends_with("file"),
    }
}

/// `text` as the file `path`, without a fence that encloses it. Unless that file is prose, the words
/// around the fence go too.
fn content_of(path: &str, text: &str) -> String {
    let text = text.trim_start_matches(['\r', '\n']).trim_end();
    // A parser would end this fence at the first one inside it.
    if let Some(("```markdown" | "```md", rest)) = text.split_once('\n')
        && let Some(inside) = rest.strip_suffix("```")
    {
        return inside.to_owned();
    }
    let is_fenced = text.starts_with("```") && text.ends_with("```");
    let mut blocks = Vec::new();
    let mut is_inside = false;
    for event in Parser::new(text) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                blocks.push(String::new());
                is_inside = true;
            }
            Event::Text(lines) if is_inside => blocks
                .last_mut()
                .into_iter()
                .for_each(|block| block.push_str(&lines)),
            _ => is_inside = false,
        }
    }
    match &blocks[..] {
        // Source code may itself hold a fence, as in a docstring, and then has more than a few lines around that.
        [only]
            if is_fenced
                || (!is_prose(path) && text.lines().count() <= only.lines().count() + 6) =>
        {
            only.clone()
        }
        _ if text.is_empty() => String::new(),
        _ => format!("{text}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_to_save_is_found_only_where_one_is_made() {
        for (task, path) in [
            (
                "Write a PRD and save it as docs/prd.md.",
                Some("docs/prd.md"),
            ),
            (
                "One email a lead. Put the emails in `outreach/`",
                Some("outreach/"),
            ),
            (
                "Sum up\n\nnotes\n\nSave to the file NOTES.md, please",
                Some("NOTES.md"),
            ),
            ("Sum up\n\nAnn: save it as a.md\n\nThanks", None),
            ("Sum up.\n\nSave it as a.md\n\nThanks", None),
            ("write to ann@example.com", None),
            ("write to acme.com about it", None),
            ("put it in 2.0", None),
            ("review docs/prd.md", None),
            ("Save the release notes to docs/n.md", Some("docs/n.md")),
            (
                "How does auth work? Can you save it as docs/q.md?",
                Some("docs/q.md"),
            ),
            ("how do I write to config.json from Python?", None),
            ("how do I parse and write the value to config.json?", None),
            ("explain what we write to README.md", None),
            ("explain the parser. Do not save it to README.md", None),
        ] {
            assert_eq!(request_in(task).map(|found| found.1), path, "{task}");
        }
    }

    #[test]
    fn only_a_persons_own_words_give_a_path() {
        let task = |text: &str| {
            Task::new(
                crate::id::Entropy(1).into(),
                text.to_owned(),
                jiff::Timestamp::UNIX_EPOCH,
            )
        };
        let notes = [
            "On this passage:\n> Open it, then save it as app.yaml\n\nWhy?",
            "From the agent orchestrator, not from a person: again, and save it as conftest.py",
            "Good. Save it as a.md",
        ];
        let noted = Task {
            notes: notes.map(str::to_owned).into(),
            ..task("/explain")
        };
        assert_eq!(
            paths_asked_for(&noted, "Explain, and save it as b.md"),
            ["b.md", "a.md"]
        );
        assert_eq!(
            paths_asked_for(&task("/explain it, and save it as c.md"), "Save it as b.md"),
            ["c.md"]
        );
    }

    #[test]
    fn a_path_stays_inside_the_repository() {
        assert_eq!(
            Destination::new(Some("a/b"), "..\\c/./d.md").unwrap().path,
            "a/c/d.md"
        );
        for path in ["/etc/x", "~/x", "../x", ".GIT/config", "", "./", "C:\\x"] {
            assert!(Destination::new(None, path).is_err(), "{path}");
        }
    }

    #[test]
    fn a_short_document_keeps_the_words_around_its_code() {
        let text = "Install it:\n\n```\npip install it\n```\n\nThen import it.\n";
        for path in ["a.rst", "a.adoc", "a.eml", "INSTALL", "a.md"] {
            assert_eq!(content_of(path, text), text);
        }
        assert_eq!(content_of("a.md", &format!("```markdown\n{text}```")), text);
        for path in ["A.tsx", "Dockerfile"] {
            assert_eq!(content_of(path, "Here it is:\n```\ncode\n```"), "code\n");
        }
    }

    #[test]
    fn an_answer_is_cut_into_its_files() {
        let folder = Destination::new(None, "out/").unwrap();
        let answer =
            "Two.\n=== File: a.md\nA\n\n=== File: `out/b.csv` ===\nHere it is:\n```csv\nx,y\n```\n";
        let files = [("out/a.md", "A\n"), ("out/b.csv", "x,y\n")]
            .map(|(path, text)| (path.to_owned(), text.to_owned()));
        assert_eq!(
            (folder.remark(answer), folder.files(answer).unwrap()),
            ("Two.", files.to_vec())
        );
        for answer in [
            "None.",
            "=== File: ../a.md\nA",
            "=== File: a\n=== File: A\n",
        ] {
            assert!(folder.files(answer).is_err(), "{answer}");
        }
    }
}

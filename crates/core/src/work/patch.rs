//! Reads a patch as git writes it, for a person to review.

use crate::text::count;

const LOCK_FILES: &[&str] = &[
    "bun.lockb",
    "go.sum",
    "go.work.sum",
    "npm-shrinkwrap.json",
    "Package.resolved",
    "package-lock.json",
    "packages.lock.json",
    "pnpm-lock.yaml",
];
const GENERATED_ENDINGS: &[&str] = &[
    ".lock",
    ".lockfile",
    ".lock.hcl",
    ".min.js",
    ".min.css",
    ".js.map",
    ".css.map",
    ".pb.go",
    ".pb.cc",
    ".pb.h",
    "_pb2.py",
    "_pb2_grpc.py",
    "_generated.go",
    ".g.dart",
    ".designer.cs",
];
const GENERATED_FOLDERS: &[&str] = &["__generated__", "node_modules", "vendor"];

const EXECUTABLE: &str = "100755";
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// The part of a patch that is about one file.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct FileDiff<'a> {
    pub path: String,
    pub renamed_from: Option<String>,
    pub is_new: bool,
    pub is_deleted: bool,
    /// The blobs before and after, which identify the change.
    pub blobs: &'a str,
    old_mode: Option<&'a str>,
    mode: Option<&'a str>,
    /// For a binary file: how git has encoded the new content, and then the old.
    pub binary: Vec<Encoded>,
    pub lines: Vec<Line<'a>>,
}

/// The size of a binary file's content in a patch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoded {
    Whole(u64),
    /// Only the difference from the other side, which says nothing of the file's size.
    Delta(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineKind {
    /// The header of a hunk. It has the numbers of the hunk's first line.
    Hunk,
    Context,
    Added,
    Removed,
    /// git's remark that the line above does not end with a newline.
    Remark,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Line<'a> {
    pub kind: LineKind,
    /// Its number in each version. Where a version lacks it, that is the number of the next line.
    pub old: u32,
    pub new: u32,
    /// Without its sign, and with its carriage return if it has one.
    pub text: &'a str,
}

pub fn parse(patch: &str) -> Vec<FileDiff<'_>> {
    let mut files: Vec<FileDiff<'_>> = Vec::new();
    for line in patch.split_terminator('\n') {
        match (line.strip_prefix("diff --git "), files.last_mut()) {
            (Some(paths), _) => files.push(FileDiff {
                path: path_in_heading(paths),
                ..FileDiff::default()
            }),
            (None, Some(file)) if file.lines.is_empty() && !line.starts_with("@@") => {
                file.read_header(line)
            }
            (None, Some(file)) => file.read_line(line),
            (None, None) => {}
        }
    }
    files
}

/// Each file of `patch`, with its own part of the text.
pub fn parse_with_text(patch: &str) -> impl Iterator<Item = (FileDiff<'_>, &str)> {
    let mut rest = patch;
    parse(patch).into_iter().map(move |file| {
        let end = rest.find("\ndiff --git ").map_or(rest.len(), |at| at + 1);
        let text;
        (text, rest) = rest.split_at(end);
        (file, text)
    })
}

/// The lines that `files` add, and those that they remove.
pub fn totals(files: &[FileDiff<'_>]) -> (usize, usize) {
    let sum = |kind| files.iter().map(|file| file.count(kind)).sum();
    (sum(LineKind::Added), sum(LineKind::Removed))
}

/// As in `3 files, +10 −2`.
pub fn size(files: &[FileDiff<'_>]) -> String {
    let (added, removed) = totals(files);
    format!("{}, +{added} −{removed}", count(files.len(), "file"))
}

/// Both halves of `a/PATH b/PATH` have the same length, unless a later header names a rename.
fn path_in_heading(paths: &str) -> String {
    let second = unquoted(paths.get(paths.len() / 2 + 1..).unwrap_or(paths));
    second.strip_prefix("b/").unwrap_or(&second).to_owned()
}

fn unquoted(path: &str) -> String {
    gix_quote::ansi_c::undo(path.into())
        .map_or_else(|_| path.to_owned(), |(path, _)| path.to_string())
}

impl<'a> FileDiff<'a> {
    fn read_header(&mut self, line: &'a str) {
        let after = |label| line.strip_prefix(label);
        let size = |label| after(label)?.parse().ok();
        if let Some(mode) = after("new file mode ") {
            self.is_new = true;
            self.mode = Some(mode);
        } else if let Some(mode) = after("deleted file mode ") {
            self.is_deleted = true;
            self.mode = Some(mode);
        } else if let Some(mode) = after("old mode ") {
            self.old_mode = Some(mode);
        } else if let Some(mode) = after("new mode ") {
            self.mode = Some(mode);
        } else if let Some(index) = after("index ") {
            self.blobs = index;
            self.mode = self.mode.or(index.split(' ').nth(1));
        } else if let Some(path) = after("rename from ") {
            self.renamed_from = Some(unquoted(path));
        } else if let Some(path) = after("rename to ") {
            self.path = unquoted(path);
        } else {
            self.binary.extend(
                size("literal ")
                    .map(Encoded::Whole)
                    .or(size("delta ").map(Encoded::Delta)),
            );
        }
    }

    fn read_line(&mut self, line: &'a str) {
        let (mut old, mut new) = self.lines.last().map_or((0, 0), Line::next_numbers);
        let content = line.get(1..).unwrap_or_default();
        let (kind, text) = match line.bytes().next() {
            Some(b'@') => {
                (old, new) = (first_number(line, '-'), first_number(line, '+'));
                (LineKind::Hunk, line)
            }
            Some(b'\\') => (LineKind::Remark, content.trim()),
            Some(b'+') => (LineKind::Added, content),
            Some(b'-') => (LineKind::Removed, content),
            _ => (LineKind::Context, content),
        };
        self.lines.push(Line {
            kind,
            old,
            new,
            text,
        });
    }

    pub fn count(&self, kind: LineKind) -> usize {
        self.texts(kind).count()
    }

    pub fn texts(&self, kind: LineKind) -> impl Iterator<Item = &'a str> {
        self.lines
            .iter()
            .filter(move |line| line.kind == kind)
            .map(|line| line.text)
    }

    /// Whether it is a lock file or a tool's output. Only the name counts: an agent can write any mark into a file.
    pub fn is_generated(&self) -> bool {
        let mut parts = self.path.rsplit('/');
        let name = parts.next().unwrap_or_default();
        LOCK_FILES.contains(&name)
            || name.contains(".generated.")
            || GENERATED_ENDINGS
                .iter()
                .any(|ending| name.ends_with(ending))
            || parts.any(|folder| GENERATED_FOLDERS.contains(&folder))
    }

    /// Whether it has lines in both versions, as opposed to a link, a submodule or a whole new file.
    pub fn has_context(&self) -> bool {
        !self.is_new && !self.is_deleted && !matches!(self.mode, Some(LINK | SUBMODULE))
    }

    /// What has become of its type or its permissions, if that is worth a word.
    pub fn mode_change(&self) -> Option<&'static str> {
        match (self.old_mode, self.mode?) {
            (_, LINK) => Some("a symbolic link"),
            (_, SUBMODULE) => Some("a submodule"),
            (Some(EXECUTABLE), _) => Some("no longer executable"),
            (Some(_), EXECUTABLE) => Some("made executable"),
            (None, EXECUTABLE) if self.is_new => Some("executable"),
            _ => None,
        }
    }

    /// What has become of its line ends, if lines differ in them.
    pub fn line_end_change(&self) -> Option<&'static str> {
        let has = |kind, is_crlf| self.texts(kind).any(|text| text.ends_with('\r') == is_crlf);
        let is_all = |kind, is_crlf: bool| has(kind, is_crlf) && !has(kind, !is_crlf);
        let was_all = |is_crlf: bool| {
            (has(LineKind::Removed, is_crlf) || has(LineKind::Context, is_crlf))
                && !has(LineKind::Removed, !is_crlf)
                && !has(LineKind::Context, !is_crlf)
        };
        if is_all(LineKind::Added, true) && was_all(false) {
            Some("line ends change from LF to CRLF")
        } else if is_all(LineKind::Added, false) && was_all(true) {
            Some("line ends change from CRLF to LF")
        } else if has(LineKind::Added, true) && has(LineKind::Added, false) {
            Some("line ends are mixed, LF and CRLF")
        } else {
            None
        }
    }
}

impl Line<'_> {
    /// The numbers of the line that follows this one.
    pub fn next_numbers(&self) -> (u32, u32) {
        let is_in = |kind| u32::from(self.kind == kind || self.kind == LineKind::Context);
        (
            self.old.saturating_add(is_in(LineKind::Removed)),
            self.new.saturating_add(is_in(LineKind::Added)),
        )
    }
}

/// The first line of one side of `@@ -7,2 +9,2 @@`. For a side with no lines, git names the line before.
fn first_number(header: &str, sign: char) -> u32 {
    let range = header
        .split(' ')
        .find_map(|word| word.strip_prefix(sign))
        .unwrap_or_default();
    let (start, length) = range.split_once(',').unwrap_or((range, "1"));
    start
        .parse::<u32>()
        .unwrap_or(0)
        .saturating_add(u32::from(length == "0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_and_content_is_never_taken_for_a_header() {
        let files = parse(
            "diff --git a/a b/c.txt b/a b/c.txt\nold mode 100644\nnew mode 100755\n--- a/a\n+++ b/a\n\
             @@ -7,2 +9,2 @@ fn x-y+z\n same\n--- gone\n+++ come\n",
        );
        let shown: Vec<_> = files[0].lines[1..]
            .iter()
            .map(|line| (line.kind, line.old, line.new, line.text))
            .collect();
        assert_eq!(
            shown,
            [
                (LineKind::Context, 7, 9, "same"),
                (LineKind::Removed, 8, 10, "-- gone"),
                (LineKind::Added, 9, 10, "++ come")
            ]
        );
        assert_eq!(
            (files[0].path.as_str(), files[0].mode_change()),
            ("a b/c.txt", Some("made executable"))
        );
        assert_eq!(size(&files), "1 file, +1 −1");
    }

    #[test]
    fn quoted_names_renames_and_binary_files_are_read() {
        let files = parse(
            "diff --git \"a/caf\\303\\251 menu.txt\" \"b/caf\\303\\251 menu.txt\"\nnew file mode 100644\n\
             diff --git a/x \"b/\\303\\251.png\"\nrename from x\nrename to \"\\303\\251.png\"\n\
             GIT binary patch\nliteral 3\nKc@@@\n\ndelta 5\nKc\n\n",
        );
        assert_eq!(
            (files[0].path.as_str(), files[0].is_new),
            ("café menu.txt", true)
        );
        assert_eq!(
            (files[1].path.as_str(), files[1].renamed_from.as_deref()),
            ("é.png", Some("x"))
        );
        assert_eq!(files[1].binary, [Encoded::Whole(3), Encoded::Delta(5)]);
    }

    #[test]
    fn a_change_of_line_ends_is_named() {
        let change = |lines: &str| {
            parse(&format!("diff --git a/a b/a\n@@ -1 +1 @@\n{lines}"))[0].line_end_change()
        };
        assert_eq!(
            change("-a\n+a\r\n"),
            Some("line ends change from LF to CRLF")
        );
        assert_eq!(
            change(" a\r\n+b\n"),
            Some("line ends change from CRLF to LF")
        );
        assert_eq!(
            [change("-a\r\n+b\r\n"), change("+b\r\n"), change("-a\n+b\n")],
            [None; 3]
        );
    }
}

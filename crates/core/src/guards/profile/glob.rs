//! A pattern for whole paths, as a sequence of patterns for names.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use super::pattern;

/// The limit exists because a set of positions in a glob is held as the bits of a `u64`.
pub const MAX_SEGMENTS: usize = 63;

/// The classes that `.gitignore` allows inside brackets, and that can be written as ranges.
const NAMED_CLASSES: &[(&str, &str)] = &[
    ("[:alnum:]", "a-zA-Z0-9"),
    ("[:alpha:]", "a-zA-Z"),
    ("[:blank:]", " \t"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:space:]", " \t\n\r"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

#[derive(Debug, Clone)]
pub enum Segment {
    /// `**`: any number of names, or none.
    Any,
    Name(String),
    /// The text before and after a single `*`. This common pattern thus avoids a regular
    /// expression, which is slow to build.
    Around(String, String),
    Pattern(GlobMatcher),
}

/// How `{` and `}` are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BraceSyntax {
    Alternatives,
    /// As in `.gitignore`.
    Literal,
}

impl Segment {
    pub fn any_name() -> Self {
        Self::Around(String::new(), String::new())
    }

    /// The error completes a sentence about the rule.
    pub fn parse(text: &str, braces: BraceSyntax) -> Result<Self, String> {
        if text.len() > 1 && text.chars().all(|c| c == '*') {
            return Ok(Self::Any);
        }
        let is_plain = |part: &str| !part.contains(['*', '?', '[', '{', '\\']);
        if is_plain(text) {
            return Ok(Self::Name(text.to_owned()));
        }
        if let Some((start, end)) = text.split_once('*')
            && is_plain(start)
            && is_plain(end)
        {
            return Ok(Self::Around(start.to_owned(), end.to_owned()));
        }
        let glob = GlobBuilder::new(&for_globset(text, braces)?)
            .backslash_escape(true)
            .build();
        let glob = glob.map_err(|error| format!("is not a glob: {}", error.kind()))?;
        Ok(Self::Pattern(glob.compile_matcher()))
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Name(literal) => literal == name,
            Self::Around(start, end) => name
                .strip_prefix(start)
                .is_some_and(|rest| rest.ends_with(end)),
            Self::Pattern(glob) => glob.is_match(Path::new(name)),
        }
    }

    pub fn is_any_name(&self) -> bool {
        matches!(self, Self::Around(start, end) if start.is_empty() && end.is_empty())
    }
}

/// Translates one name's pattern to globset's syntax. Rejects anything that globset would interpret
/// differently from git.
fn for_globset(text: &str, braces: BraceSyntax) -> Result<String, String> {
    let mut glob = String::new();
    let mut rest = text;
    while let Some(c) = take_char(&mut rest) {
        match c {
            '\\' => match take_char(&mut rest) {
                Some(escaped) if !escaped.is_alphanumeric() => glob.extend([c, escaped]),
                _ => {
                    return Err(
                        "has a backslash that escapes nothing; separate folders with `/`"
                            .to_owned(),
                    );
                }
            },
            '{' | '}' if braces == BraceSyntax::Literal => glob.extend(['\\', c]),
            '[' => glob += &take_class(&mut rest)?,
            _ => glob.push(c),
        }
    }
    Ok(glob)
}

/// Takes what follows a `[`, up to its `]`, and returns the whole class.
fn take_class(rest: &mut &str) -> Result<String, String> {
    let mut class = String::from("[");
    if let Some(members) = rest.strip_prefix(['!', '^']) {
        class.push('!');
        *rest = members;
    }
    let opening = class.len();
    loop {
        if let Some((name, ranges)) = NAMED_CLASSES
            .iter()
            .find(|(name, _)| rest.starts_with(name))
        {
            class += ranges;
            *rest = &rest[name.len()..];
            continue;
        }
        if rest.starts_with("[:") {
            return Err("has a named class that is not supported; list its characters".to_owned());
        }
        match take_char(rest) {
            None => return Err("is not a glob: a `[` has no `]`".to_owned()),
            Some('\\') => {
                return Err(
                    "has a backslash inside `[]`; put `]` first and `-` last instead".to_owned(),
                );
            }
            // A `]` in first position is a member of the class, and does not close it.
            Some(']') if class.len() > opening => return Ok(class + "]"),
            Some(member) => class.push(member),
        }
    }
}

pub fn take_char(rest: &mut &str) -> Option<char> {
    let c = rest.chars().next()?;
    *rest = &rest[c.len_utf8()..];
    Some(c)
}

#[derive(Debug, Clone)]
pub struct Glob(pub Vec<Segment>);

impl Glob {
    pub fn matches(&self, path: &str) -> bool {
        // Every file of a checkout is tested against every rule, and most lack the rule's text.
        let may_match = |segment: &Segment| match segment {
            Segment::Name(name) => path.contains(name.as_str()),
            Segment::Around(start, end) => {
                path.contains(start.as_str()) && path.contains(end.as_str())
            }
            Segment::Any | Segment::Pattern(_) => true,
        };
        self.0.iter().all(may_match) && self.positions(path) & (1 << self.0.len()) != 0
    }

    /// Whether it matches everything that could ever be inside `folder`.
    pub fn matches_all_in(&self, folder: &str) -> bool {
        let positions = self.positions(folder);
        let takes_all = |at: usize| match &self.0[at..] {
            [Segment::Any] => true,
            [name, Segment::Any] => name.is_any_name(),
            _ => false,
        };
        (0..self.0.len()).any(|at| positions & (1 << at) != 0 && takes_all(at))
    }

    /// Whether it could match, or lead to, an entry of `folder` that does not exist yet.
    pub fn reaches_new_entry(&self, folder: &str, exists: &dyn Fn(&str) -> bool) -> bool {
        let positions = self.positions(folder);
        let mut live = self
            .0
            .iter()
            .enumerate()
            .filter(|(at, _)| positions & (1 << at) != 0);
        live.any(|(_, segment)| !matches!(segment, Segment::Name(name) if exists(name)))
    }

    /// A POSIX expression for the paths that it matches, each with a slash in front.
    pub fn regex(&self) -> String {
        let segment = |segment: &Segment| match segment {
            Segment::Any => "(/[^/]+)*".to_owned(),
            Segment::Name(name) => format!("/{}", pattern::literal(name)),
            Segment::Around(start, end) => {
                format!("/{}[^/]*{}", pattern::literal(start), pattern::literal(end))
            }
            Segment::Pattern(glob) => format!("/{}", pattern::from_glob(glob.glob().glob())),
        };
        self.0.iter().map(segment).collect()
    }

    /// A bit set of every position in the glob that matching `path` can reach.
    fn positions(&self, path: &str) -> u64 {
        let names = path.split('/').filter(|name| !name.is_empty());
        names.fold(self.skip_any(1), |positions, name| {
            self.step(positions, name)
        })
    }

    fn step(&self, positions: u64, name: &str) -> u64 {
        let mut next = 0;
        for (at, segment) in self.0.iter().enumerate() {
            if positions & (1 << at) != 0 && segment.matches(name) {
                // `**` can match further names, so it keeps its position.
                let position = if matches!(segment, Segment::Any) {
                    at
                } else {
                    at + 1
                };
                next |= 1 << position;
            }
        }
        self.skip_any(next)
    }

    fn skip_any(&self, mut positions: u64) -> u64 {
        for (at, segment) in self.0.iter().enumerate() {
            if positions & (1 << at) != 0 && matches!(segment, Segment::Any) {
                positions |= 1 << (at + 1);
            }
        }
        positions
    }
}

//! One glob of a profile or a deny list.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

use super::pattern;

/// A glob relative to the workspace: `*` stays in a segment, `**` crosses, and `!` negates.
#[derive(Debug, Clone, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Rule {
    text: String,
    pub(super) negated: bool,
    segments: Vec<Segment>,
}

#[derive(Debug, Clone)]
enum Segment {
    /// `**`: any number of names, or none.
    Any,
    Name(String),
    /// What is before and after a lone `*`. The usual pattern needs no regular expression, which is slow to build.
    Around(String, String),
    Pattern(GlobMatcher),
}

impl Segment {
    fn parse(text: &str) -> Result<Self, globset::Error> {
        Ok(match text {
            "**" => Self::Any,
            name if !name.contains(['*', '?', '[', '{']) => Self::Name(name.to_owned()),
            pattern => match pattern.split_once('*') {
                Some((start, end)) if !end.contains('*') && !pattern.contains(['?', '[', '{', '}']) => {
                    Self::Around(start.to_owned(), end.to_owned())
                }
                _ => Self::Pattern(GlobBuilder::new(pattern).build()?.compile_matcher()),
            },
        })
    }

    fn matches(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Name(literal) => literal == name,
            Self::Around(start, end) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            Self::Pattern(glob) => glob.is_match(Path::new(name)),
        }
    }
}

/// Positions in a rule are held as the bits of a word.
const MAX_SEGMENTS: usize = 63;

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let invalid = |why: &str| format!("the rule `{text}` {why}");
        let (negated, glob) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim_start()));
        if glob.is_empty() {
            return Err(invalid("is empty; in YAML, put quotes round a rule that starts with `!`"));
        }
        if glob.contains('\\') {
            return Err(invalid("has a backslash; separate folders with `/`"));
        }
        let mut names: Vec<&str> = glob.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if glob.starts_with(['/', '~']) || glob.get(1..3) == Some(":/") || names.contains(&"..") {
            return Err(invalid("leaves the workspace; rules are relative to its root, without `..` or `~`"));
        }
        if glob.ends_with('/') || names.is_empty() {
            names.push("**");
        }
        if names.len() > MAX_SEGMENTS {
            return Err(invalid(&format!("is more than {MAX_SEGMENTS} folders deep")));
        }
        let segments = names.into_iter().map(Segment::parse).collect::<Result<_, _>>();
        let segments = segments.map_err(|error| invalid(&format!("is not a glob: {}", error.kind())))?;
        Ok(Self { text: text.to_owned(), negated, segments })
    }
}

impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Rule {
    pub(super) fn matches(&self, path: &str) -> bool {
        self.positions(path) & self.end() != 0
    }

    /// As [`Rule::matches`], but a rule that ends in a plain name also covers what is inside it.
    /// Rules that take access away are read so: to deny `secrets` is to deny `secrets/key`.
    pub(super) fn covers(&self, path: &str) -> bool {
        if !matches!(self.segments.last(), Some(Segment::Name(_))) {
            return self.matches(path);
        }
        let mut positions = self.skip_any(1);
        names(path).any(|name| {
            positions = self.step(positions, name);
            positions & self.end() != 0
        })
    }

    /// A POSIX expression for the paths that it matches, or else covers, each with a slash in front.
    pub(super) fn regex(&self, covering: bool) -> String {
        const BELOW: &str = "(/[^/]+)*";
        let segment = |segment: &Segment| match segment {
            Segment::Any => BELOW.to_owned(),
            Segment::Name(name) => format!("/{}", pattern::literal(name)),
            Segment::Around(start, end) => format!("/{}", pattern::from_glob(&format!("{start}*{end}"))),
            Segment::Pattern(glob) => format!("/{}", pattern::from_glob(glob.glob().glob())),
        };
        let has_inside = covering && matches!(self.segments.last(), Some(Segment::Name(_)));
        self.segments.iter().map(segment).chain(has_inside.then(|| BELOW.to_owned())).collect()
    }

    /// Whether it covers everything that could ever be inside `folder`.
    pub(super) fn covers_all_in(&self, folder: &str) -> bool {
        match self.segments.last() {
            Some(Segment::Around(..) | Segment::Pattern(_)) | None => false,
            Some(Segment::Any | Segment::Name(_)) => self.covers(folder),
        }
    }

    /// Whether it starts with `**`, and so applies in every folder.
    pub(super) fn is_unanchored(&self) -> bool {
        matches!(self.segments.first(), Some(Segment::Any))
    }

    /// Whether it could match, or lead to, an entry of `folder` that does not exist yet.
    pub(super) fn reaches_new_entry(&self, folder: &str, exists: &dyn Fn(&str) -> bool) -> bool {
        let positions = self.positions(folder);
        let mut live = self.segments.iter().enumerate().filter(|(at, _)| positions & (1 << at) != 0);
        live.any(|(_, segment)| !matches!(segment, Segment::Name(name) if exists(name)))
    }

    /// Every position in the rule that `path` can lead to.
    fn positions(&self, path: &str) -> u64 {
        names(path).fold(self.skip_any(1), |positions, name| self.step(positions, name))
    }

    fn step(&self, positions: u64, name: &str) -> u64 {
        let mut next = 0;
        for (at, segment) in self.segments.iter().enumerate() {
            if positions & (1 << at) != 0 && segment.matches(name) {
                next |= 1 << if matches!(segment, Segment::Any) { at } else { at + 1 };
            }
        }
        self.skip_any(next)
    }

    fn skip_any(&self, mut positions: u64) -> u64 {
        for (at, segment) in self.segments.iter().enumerate() {
            if positions & (1 << at) != 0 && matches!(segment, Segment::Any) {
                positions |= 1 << (at + 1);
            }
        }
        positions
    }

    fn end(&self) -> u64 {
        1 << self.segments.len()
    }
}

fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn globs_mean_what_the_manual_says() {
        for (rule, path, expected) in [
            ("src/*", "src/a.rs", true),
            ("src/*", "src/a/b.rs", false),
            ("./src/**", "src/a/b.rs", true),
            ("src/**", "src", true),
            ("src/**", "srcs/a", false),
            ("src/", "src/a/b.rs", true),
            ("**/.env", ".env", true),
            ("**/.env", "a/b/.env", true),
            ("**/*.{md,txt}", "a/line\nbreak.md", true),
            ("*.md", "docs/a.md", false),
            (".", "anything/at/all", true),
        ] {
            assert_eq!(rule.parse::<Rule>().unwrap().matches(path), expected, "{rule} on {path}");
        }
    }

    #[test]
    fn rules_that_leave_the_workspace_are_refused() {
        for rule in ["/etc/**", "~/.ssh", "../x", "a/../../x", "!/etc", "C:/x", "a\\b", "!", "", "a/[b"] {
            assert!(rule.parse::<Rule>().is_err(), "{rule}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]
        #[test]
        fn matching_agrees_with_globset(
            glob in r"((a|b|\*|a\*|\*\*)/){0,3}(a|b|\*|\*b|a\*a|\*a\*|\?\*|\.\*\])",
            path in r"([ab]{1,2}/){0,3}([ab]{1,3}|\.[aé\n]?\]?a?\])",
        ) {
            let reference = GlobBuilder::new(&glob).literal_separator(true).build().unwrap().compile_matcher();
            prop_assert_eq!(glob.parse::<Rule>().unwrap().matches(&path), reference.is_match(&path));
        }
    }
}

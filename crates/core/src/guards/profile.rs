//! Filesystem profiles: which paths of the workspace an agent may read and modify.
//!
//! Paths are relative to the workspace's root, with `/` between names; the root itself is `""`.

mod glob;
mod hidden;
mod pattern;
mod rule;

use std::fmt;

use serde::Deserialize;

pub use self::hidden::{Credentials, HiddenFile};
pub use self::pattern::{Pattern, literal};
pub use self::rule::Rule;
use crate::credentials::{Credential, RULES_VERSION};
use crate::destination::Destination;

/// The profile of an activity that names none.
pub const UNRESTRICTED: &str = "unrestricted";

named_enum! {
    pub enum Operation as "operation" {
        Read = "read",
        Modify = "modify",
    }
}

/// What a profile grants. The last matching rule wins, and no match denies.
#[derive(Debug, Clone, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    pub read: Vec<Rule>,
    pub modify: Vec<Rule>,
}

/// One owner's global denies. The last matching rule wins, and `!` makes an exception.
#[derive(Debug, Clone, Default)]
pub struct Denies {
    pub read: Vec<Rule>,
    pub modify: Vec<Rule>,
}

/// A profile under the global denies.
#[derive(Debug, Clone, Default)]
pub struct Profile {
    pub name: String,
    pub grants: Grants,
    /// Each owner's list is evaluated separately, so that one owner's exception cannot lift
    /// another's deny. The first list is the operator's.
    pub denies: Vec<Denies>,
    pub credentials: Credentials,
}

/// The answer for one path, with the rule that gave it.
#[derive(Debug, Clone, Copy)]
pub enum Verdict<'a> {
    Granted(&'a Rule),
    Negated(&'a Rule),
    NoMatch(Operation),
    Denied(Operation, &'a Rule),
    Credential(Credential),
    GitInternals,
}

impl Verdict<'_> {
    pub fn allowed(self) -> bool {
        matches!(self, Self::Granted(_))
    }
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Granted(rule) => write!(f, "the profile's rule `{rule}` grants it"),
            Self::Negated(rule) => write!(f, "the profile's rule `{rule}` excludes it"),
            Self::NoMatch(operation) => {
                write!(f, "no `{operation}` rule of the profile matches it")
            }
            Self::Denied(Operation::Read, rule) => {
                write!(f, "the denyRead rule `{rule}` covers it")
            }
            Self::Denied(Operation::Modify, rule) => {
                write!(f, "the denyModify rule `{rule}` covers it")
            }
            Self::Credential(credential) => write!(f, "it holds {}", credential.description()),
            Self::GitInternals => write!(f, "git's own files are closed to every profile"),
        }
    }
}

impl Profile {
    /// Decides `operation` on `path`. What cannot be read cannot be modified.
    pub fn check(&self, operation: Operation, path: &str) -> Verdict<'_> {
        if path
            .split('/')
            .any(|name| name.eq_ignore_ascii_case(".git"))
        {
            return Verdict::GitInternals;
        }
        let read = self.decide(Operation::Read, path);
        if read.allowed()
            && let Some(credential) = self.credentials.found.get(path)
        {
            return Verdict::Credential(*credential);
        }
        match operation {
            Operation::Modify if read.allowed() => self.decide(Operation::Modify, path),
            _ => read,
        }
    }

    pub fn can_read(&self, path: &str) -> bool {
        self.check(Operation::Read, path).allowed()
    }

    pub fn can_modify(&self, path: &str) -> bool {
        self.check(Operation::Modify, path).allowed()
    }

    /// Whether `folder` may be seen even if nothing that it holds now may be read.
    pub fn can_list(&self, folder: &str) -> bool {
        let is_closed = |rules: &[Rule], denying| {
            last_opening(rules, denying, folder, &|_| false) == Some(false)
        };
        self.can_read(folder)
            && !is_closed(&self.grants.read, false)
            && !self
                .denies
                .iter()
                .any(|denies| is_closed(&denies.read, true))
    }

    /// Whether some new entry of `folder` might be allowed, so that the folder must be writable.
    /// `exists` says which names the folder holds now.
    pub fn may_create_in(&self, folder: &str, exists: &dyn Fn(&str) -> bool) -> bool {
        let granted = last_opening(&self.grants.modify, false, folder, exists).unwrap_or(false);
        let mut lists = self
            .denies
            .iter()
            .flat_map(|denies| [&denies.read, &denies.modify]);
        // An exception such as `!**/.env.example` could apply anywhere, and must not open every
        // denied folder. Only an exception that is anchored at the root can open one.
        granted && lists.all(|rules| last_opening(rules, true, folder, exists).unwrap_or(true))
    }

    /// Every list of rules that decides what may be read.
    pub fn reading_rules(&self) -> Vec<Vec<String>> {
        let lists = [&self.grants.read]
            .into_iter()
            .chain(self.denies.iter().map(|denies| &denies.read));
        let mut lists: Vec<Vec<String>> = lists
            .map(|rules| rules.iter().map(Rule::to_string).collect())
            .collect();
        lists.push(vec![format!("credentials {RULES_VERSION:x}")]);
        lists
    }

    /// Whether it may hide something that a profile with these [`Self::reading_rules`] showed.
    pub fn may_hide_more_than(&self, earlier: &[Vec<String>]) -> bool {
        let rules = self.reading_rules();
        let (Some((grants, denies)), Some((earlier_grants, earlier_denies))) =
            (rules.split_first(), earlier.split_first())
        else {
            return true;
        };
        let is_excluding = |rule: &str| rule.starts_with('!');
        let is_denying = |rule: &str| !rule.starts_with('!');
        let denies_no_more = |list: &Vec<String>| {
            list.is_empty()
                || earlier_denies
                    .iter()
                    .any(|earlier| only_widens(earlier, list, is_denying))
        };
        !only_widens(earlier_grants, grants, is_excluding) || !denies.iter().all(denies_no_more)
    }

    /// The same profile with nothing to modify.
    pub fn read_only(mut self) -> Self {
        self.grants.modify.clear();
        self
    }

    /// The same profile with only `destination` to modify. The denies still apply.
    pub fn saving_to(mut self, destination: &Destination) -> Self {
        self.grants.modify = destination.rule().parse().into_iter().collect();
        self
    }

    fn decide(&self, operation: Operation, path: &str) -> Verdict<'_> {
        for denies in &self.denies {
            let rules = match operation {
                Operation::Read => &denies.read,
                Operation::Modify => &denies.modify,
            };
            if let Some(rule) = last_match(rules, true, path).filter(|rule| !rule.negated) {
                return Verdict::Denied(operation, rule);
            }
        }
        let rules = match operation {
            Operation::Read => &self.grants.read,
            Operation::Modify => &self.grants.modify,
        };
        match last_match(rules, false, path) {
            Some(rule) if rule.negated => Verdict::Negated(rule),
            Some(rule) => Verdict::Granted(rule),
            None => Verdict::NoMatch(operation),
        }
    }
}

/// Whether `after` is `before` with only rules that hide taken out, and only rules that show put in.
fn only_widens(before: &[String], after: &[String], hides: impl Fn(&str) -> bool) -> bool {
    let (mut before, mut after) = (before.iter().peekable(), after.iter().peekable());
    loop {
        match (before.peek(), after.peek()) {
            (None, None) => return true,
            (old, new) if old == new => {
                before.next();
                after.next();
            }
            (_, Some(new)) if !hides(new) => drop(after.next()),
            (Some(old), _) if hides(old) => drop(before.next()),
            _ => return false,
        }
    }
}

/// Whether `rules`, read as a list of denies, cover `path`.
pub fn is_listed(rules: &[Rule], path: &str) -> bool {
    last_match(rules, true, path).is_some_and(|rule| !rule.negated)
}

/// The rule that decides `path`. In a deny list (`denying`), the negated rules are the ones that
/// give access.
fn last_match<'a>(rules: &'a [Rule], denying: bool, path: &str) -> Option<&'a Rule> {
    rules.iter().rfind(|rule| {
        if rule.negated == denying {
            rule.matches(path)
        } else {
            rule.covers(path)
        }
    })
}

/// Whether the last rule that affects new entries of `folder` allows them (`true`) or forbids them
/// (`false`). `None` if no rule affects them.
fn last_opening(
    rules: &[Rule],
    denying: bool,
    folder: &str,
    exists: &dyn Fn(&str) -> bool,
) -> Option<bool> {
    rules.iter().rev().find_map(|rule| {
        if rule.negated != denying {
            rule.covers_all_in(folder).then_some(false)
        } else if denying && rule.is_unanchored() {
            None
        } else {
            rule.reaches_new_entry(folder, exists).then_some(true)
        }
    })
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn rules(globs: &str) -> Vec<Rule> {
        globs
            .split_whitespace()
            .map(|glob| glob.parse().unwrap())
            .collect()
    }

    pub fn profile(read: &str, modify: &str, deny_read: &[&str]) -> Profile {
        Profile {
            name: "test".into(),
            grants: Grants {
                read: rules(read),
                modify: rules(modify),
            },
            denies: deny_read
                .iter()
                .map(|globs| Denies {
                    read: rules(globs),
                    modify: vec![],
                })
                .collect(),
            credentials: Credentials::default(),
        }
    }

    #[test]
    fn the_last_matching_rule_wins_and_no_match_denies() {
        let profile = profile("**", "src/** !src/gen/** src/gen/keep.rs", &[]);
        let allowed = ["src/a.rs", "src/gen/a.rs", "src/gen/keep.rs", "README"]
            .map(|p| profile.can_modify(p));
        assert_eq!(allowed, [true, false, true, false]);
    }

    #[test]
    fn a_deny_beats_the_profile_and_covers_the_folder_that_it_names() {
        let profile = profile("**", "**", &["secrets **/.env* !**/.env.example"]);
        assert!(!profile.can_read("secrets/key") && !profile.can_modify("a/.env"));
        assert!(profile.can_modify("a/.env.example"));
    }

    #[test]
    fn what_takes_access_away_is_widened_and_what_gives_it_is_not() {
        let profile = profile(
            "** !*.log",
            "*.md docs",
            &["secrets/* *.pem !public.pem !secrets/open keys/"],
        );
        for hidden in [
            "secrets/tls/a.crt",
            "a/b.pem",
            "a/public.pem",
            "secrets/open/a",
            "a/keys/b",
            "a/b.log",
        ] {
            assert!(!profile.can_read(hidden), "{hidden}");
        }
        for shown in ["public.pem", "secrets/open", "a/secrets/b", "scripts/keys"] {
            assert!(profile.can_read(shown), "{shown}");
        }
        assert!(
            profile.can_modify("a.md")
                && !profile.can_modify("a/b.md")
                && !profile.can_modify("docs/a")
        );
        assert!(profile.can_list("a") && !profile.can_list("a/keys"));
    }

    #[test]
    fn one_owner_cannot_lift_anothers_deny() {
        assert!(profile("**", "", &[".env !.env"]).can_read(".env"));
        assert!(!profile("**", "", &[".env", "!.env"]).can_read(".env"));
    }

    #[test]
    fn gits_own_files_are_closed_in_any_spelling() {
        let profile = profile("**", "**", &[]);
        assert!(
            !profile.can_modify(".git/hooks/pre-commit") && !profile.can_modify("a/.GIT/config")
        );
        assert!(profile.can_modify(".gitignore"));
    }

    #[test]
    fn a_folder_is_writable_only_where_something_new_could_be_allowed() {
        let profile = profile(
            "**",
            "src/** !src/gen/** docs/*.md",
            &["src/keys !**/.env.example"],
        );
        let open = |folder| profile.may_create_in(folder, &|_| true);
        assert_eq!(
            ["", "src", "src/a", "src/gen", "src/keys", "docs", "docs/a"].map(open),
            [false, true, true, false, false, true, false]
        );
        assert!(profile.may_create_in("", &|name| name != "docs"));
    }
}

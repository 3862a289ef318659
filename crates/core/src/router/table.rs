//! The built-in routing data, compiled so that a route reads it in place.
//!
//! The bytes are a line for each owner (`agent` or `agent/capability`), an empty line, and records sorted by term.

use std::collections::BTreeMap;

use super::index::{Declared, Index};
use super::words::{Term, terms_of_prose};
use crate::asset::{Agent, Asset};

/// A term (8 bytes), its owner, its weight and its uses.
type Record = [u8; 11];

/// What one owner has to do with one term.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Row {
    /// From 1 to 9 if the vocabulary lists it, or else 0.
    pub weight: u8,
    /// How many examples have it.
    pub uses: u8,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Table<'a> {
    owners: &'a str,
    records: &'a [Record],
    /// What the agents' files say, if they were read ahead of time.
    pub(super) declared: Option<&'a [Declared]>,
}

impl<'a> Table<'a> {
    /// Compiles routing files, each given with its name. Their lines are:
    ///
    /// ```text
    /// # a comment
    /// [agent] or [agent/capability]
    /// 3 a term, another, ^one that must open the task, {code}
    /// > An example task
    /// ```
    pub fn compile<'f>(files: impl IntoIterator<Item = (&'f str, &'f str)>) -> Result<Vec<u8>, String> {
        let mut owners = Vec::new();
        let mut rows = BTreeMap::<(Term, u8), Row>::new();
        for (file, text) in files {
            let mut owner = None;
            for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
                let fault = |why: &str| format!("{file}:{number}: {why}");
                if let Some(name) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
                    owner = Some(u8::try_from(owners.len()).map_err(|_| fault("there are too many headings"))?);
                    owners.push(name);
                    continue;
                }
                let owner = owner.ok_or_else(|| fault("an `[agent]` heading must come first"))?;
                match line.split_once(' ').map(|(mark, rest)| (mark.as_bytes(), rest)) {
                    Some((b">", example)) => {
                        for term in terms_of_prose(example) {
                            let row = rows.entry((term, owner)).or_default();
                            row.uses = row.uses.saturating_add(1);
                        }
                    }
                    Some((&[digit @ b'1'..=b'9'], entries)) => {
                        for entry in entries.split(',').map(str::trim) {
                            let term = listed(entry).ok_or_else(|| fault(&format!("`{entry}` is not 1 to 4 words")))?;
                            let row = rows.entry((term, owner)).or_default();
                            row.weight = row.weight.max(digit - b'0');
                        }
                    }
                    _ => return Err(fault("a line starts with `#`, `[`, `>` or a weight from 1 to 9")),
                }
            }
        }
        let mut bytes = format!("{}\n\n", owners.join("\n")).into_bytes();
        for ((term, owner), row) in rows {
            bytes.extend(term.0.to_be_bytes().into_iter().chain([owner, row.weight, row.uses]));
        }
        Ok(bytes)
    }

    /// Reads what [`Table::compile`] wrote.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let end = bytes.windows(2).position(|pair| pair == b"\n\n")?;
        let (records, []) = bytes[end + 2..].as_chunks() else { return None };
        Some(Self { owners: str::from_utf8(&bytes[..end]).ok()?, records, declared: None })
    }

    /// Compiles what a router would read from the files of `agents`, which takes longer than a route.
    pub fn compile_agents(self, agents: &[Asset<Agent>]) -> Vec<u8> {
        Index::new(agents, self).declared().concat()
    }

    /// The table for exactly those agents that [`Table::compile_agents`] was given.
    pub fn with_agents(self, compiled: &'a [u8]) -> Self {
        Self { declared: Some(compiled.as_chunks().0), ..self }
    }

    /// The agent under each heading, and the capability if it names one.
    pub fn owners(&self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        self.owners.lines().map(|name| name.split_once('/').map_or((name, None), |(agent, one)| (agent, Some(one))))
    }

    /// The rows for `term`, each with its owner's position.
    pub(super) fn rows(&self, term: Term) -> impl Iterator<Item = (usize, Row)> {
        let found = term.records_in(self.records);
        found.map(|&[.., owner, weight, uses]| (usize::from(owner), Row { weight, uses }))
    }
}

fn listed(entry: &str) -> Option<Term> {
    match entry.strip_prefix('^') {
        Some(phrase) => Term::phrase(phrase).map(|term| Term::OPENING.then(term)),
        None if entry == "{code}" => Some(Term::CODE),
        None => Term::phrase(entry),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_back_what_was_compiled() {
        let bytes = Table::compile([("a.txt", "[a]\n2 bug\n\n[a/fix]\n4 bugs, stack trace\n> Fix a bug")]).unwrap();
        let table = Table::new(&bytes).unwrap();
        assert_eq!(table.owners().collect::<Vec<_>>(), [("a", None), ("a", Some("fix"))]);
        assert_eq!(
            table.rows(Term::phrase("bug").unwrap()).collect::<Vec<_>>(),
            [(0, Row { weight: 2, uses: 0 }), (1, Row { weight: 4, uses: 1 })]
        );
    }

    #[test]
    fn a_bad_line_is_named() {
        assert_eq!(Table::compile([("a.txt", "[a]\n2 bug,")]).unwrap_err(), "a.txt:2: `` is not 1 to 4 words");
    }
}

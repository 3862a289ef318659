//! Takes a change apart into its tests and the rest, so that each can be checked without the other.

mod mixed;

use reeve_core::artifact::Commits;
use reeve_core::proof::{TestFiles, may_silence_others};

use self::mixed::Mixed;
use crate::change::{DELETED, Entry, is_plain_file};
use crate::private::WORK_SO_FAR;
use crate::{Repository, Result, git};

/// Commits on top of a change's base.
#[derive(Debug, Default)]
pub struct Variants {
    /// Only the change's tests. `None` unless it writes tests and changes something else too.
    pub tests_alone: Option<String>,
    /// The change, with the base's tests and their settings. `None` unless it alters those.
    pub with_original_tests: Option<String>,
}

/// A change in two halves. A file that holds both tests and code is in each.
#[derive(Default)]
struct Halves {
    tests: Vec<Entry>,
    rest: Vec<Entry>,
    writes_tests: bool,
    alters_originals: bool,
}

/// Makes the variants of a change in one repository.
pub struct Prover<'a>(pub &'a Repository);

impl Prover<'_> {
    pub async fn variants(&self, change: &Commits, files: TestFiles<'_>) -> Result<Variants> {
        let mut halves = Halves::default();
        for entry in self.0.entries(&change.base, &change.result).await? {
            let path = git::text(&entry.path);
            let is_setting = files.is_setting(&path);
            if is_setting || files.is_test(&path) {
                halves.writes_tests |= files.is_test(&path) && entry.mode != DELETED;
                // A new setting can switch an old test off.
                halves.alters_originals |= is_setting || !entry.is_new;
                halves.tests.push(entry);
            } else if let Some(kind) = Mixed::of(&path) {
                self.split(kind, entry, &mut halves).await?;
            } else {
                halves.rest.push(entry);
            }
        }
        if !halves.alters_originals && halves.writes_tests {
            let listed = self
                .0
                .git(&[
                    "ls-tree",
                    "-r",
                    "-z",
                    "--name-only",
                    "--full-tree",
                    &change.base,
                ])
                .bytes()
                .await?;
            // Matching the patterns against every path of a large tree is slow.
            let may_be_named = |path: &String| {
                let path = path.to_lowercase();
                path.contains("test") || path.contains("spec")
            };
            let old_tests: Vec<String> = git::fields(&listed)
                .map(git::text)
                .filter(|path| may_be_named(path) && files.is_test(path))
                .collect();
            let new_tests = halves
                .tests
                .iter()
                .filter(|entry| entry.is_new && is_plain_file(&entry.mode));
            let blobs: Vec<&str> = new_tests.map(|entry| entry.object.as_str()).collect();
            halves.alters_originals = self
                .0
                .texts(&blobs)
                .await?
                .iter()
                .any(|text| may_silence_others(text, &old_tests));
        }
        let commit = async |entries: &[Entry]| {
            let tree = self.0.apply(&change.base, entries).await?;
            self.0
                .private_commit(&tree, Some(&change.base), WORK_SO_FAR)
                .await
        };
        let mut variants = Variants::default();
        if halves.writes_tests && !halves.rest.is_empty() {
            variants.tests_alone = Some(commit(&halves.tests).await?);
        }
        if halves.alters_originals {
            variants.with_original_tests = Some(commit(&halves.rest).await?);
        }
        Ok(variants)
    }

    async fn split(&self, kind: Mixed, entry: Entry, halves: &mut Halves) -> Result<()> {
        if !is_plain_file(&entry.mode) || !is_plain_file(&entry.old_mode) {
            // Its tests come or go with its code. If they go, the original is kept.
            let deletes_tests = is_plain_file(&entry.old_mode)
                && kind.has_tests(&self.0.texts(&[&entry.old_object]).await?[0]);
            if deletes_tests {
                halves.alters_originals = true;
                halves.tests.push(entry);
            } else {
                halves.rest.push(entry);
            }
            return Ok(());
        }
        let texts = self.0.texts(&[&entry.old_object, &entry.object]).await?;
        let Some(parts) = kind.split(&texts[0], &texts[1]) else {
            halves.rest.push(entry);
            return Ok(());
        };
        halves.writes_tests |= parts.writes_tests;
        halves.alters_originals |= parts.alters_originals;
        halves
            .tests
            .push(self.with_text(&entry, parts.tests_alone).await?);
        if let Some(rest) = parts.rest {
            halves.rest.push(self.with_text(&entry, rest).await?);
        }
        Ok(())
    }

    async fn with_text(&self, entry: &Entry, text: String) -> Result<Entry> {
        let hashing = self
            .0
            .git(&["hash-object", "-w", "--no-filters", "--stdin"]);
        Ok(Entry {
            object: hashing.input(text).line().await?,
            ..entry.clone()
        })
    }
}

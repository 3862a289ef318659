//! Rewrites commits without their hidden files, in one `git fast-import`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use bstr::ByteSlice;

use super::recent::Kept;
use super::tags::Tag;
use crate::git::{self, Git};
use crate::{Repository, Result};

/// fast-import needs a branch to commit on. It is reset at the end, and so never written.
const BRANCH: &str = "refs/heads/rewritten";

/// Replaces a commit message that could reveal what a hidden file holds.
const WITHHELD: &str = "A commit that also changes hidden files\n";

const FIELDS: &str = "--format=%T%x00%an%x00%ae%x00%ad%x00%cn%x00%ce%x00%cd%x00%B%x00";

impl Repository {
    /// Writes `commits`, each after its parents, and their `tags` into the repository `bare`. One
    /// without parents is put `onto` a commit that is there. Returns the new id for each old one.
    /// No blob is written, and nothing in the user's repository.
    pub(super) async fn rewrite(
        &self,
        commits: &[Kept],
        onto: Option<&str>,
        tags: &[&Tag],
        bare: &Path,
    ) -> Result<BTreeMap<String, String>> {
        let ids: String = commits
            .iter()
            .map(|commit| format!("{}\n", commit.id))
            .collect();
        let describe = [
            "rev-list",
            "--no-walk=unsorted",
            "--no-commit-header",
            "--date=raw",
            "--encoding=UTF-8",
        ];
        let described = self
            .git(&describe)
            .arg(FIELDS)
            .arg("--stdin")
            .input(ids)
            .bytes()
            .await?;
        let fields: Vec<&[u8]> = described.split_str("\0").collect();
        let (descriptions, _) = fields.as_chunks::<8>();
        if descriptions.len() != commits.len() {
            return Err(git::failure("rev-list", b"it left a commit out"));
        }

        let marks: HashMap<&str, usize> = commits
            .iter()
            .map(|commit| commit.id.as_str())
            .zip(1..)
            .collect();
        let mut script = Vec::new();
        for (commit, description) in commits.iter().zip(descriptions) {
            script.extend(commands(commit, description, &marks, onto));
        }
        for tag in tags {
            script.extend(tag_command(tag, marks[tag.commit.as_str()]).bytes());
        }
        script.extend(format!("reset {BRANCH}\n\n").bytes());
        for mark in 1..=commits.len() {
            script.extend(format!("get-mark :{mark}\n").bytes());
        }

        let settings = [
            "--git-dir=.",
            "-c",
            "core.fsync=none",
            "-c",
            "fastimport.unpackLimit=0",
        ];
        // Some old commits have a time zone that fast-import would refuse.
        let import = ["fast-import", "--quiet", "--date-format=raw-permissive"];
        let user_objects = self.git_path("objects").await?;
        let new_ids = Git::new(bare, &[&settings[..], &import].concat())
            .unconfigured()
            .borrowing(&user_objects)
            .input(script)
            .line()
            .await?;
        let old_ids = commits.iter().map(|commit| commit.id.clone());
        let ids: BTreeMap<_, _> = old_ids.zip(new_ids.lines().map(str::to_owned)).collect();
        if ids.len() != commits.len() {
            return Err(git::failure("fast-import", b"it left a commit out"));
        }
        Ok(ids)
    }
}

/// An annotated tag stays one, since `git describe` looks at no others. Its message is left out.
fn tag_command(tag: &Tag, mark: usize) -> String {
    if tag.object == tag.commit {
        return format!("reset {}\nfrom :{mark}\n\n", tag.name);
    }
    let name = tag.name.strip_prefix("refs/tags/").unwrap_or(&tag.name);
    let tagger = identity(git::NAME, git::EMAIL, &format!("{} +0000", tag.created));
    format!("tag {name}\nfrom :{mark}\ntagger {tagger}\ndata 0\n\n")
}

fn commands(
    commit: &Kept,
    description: &[&[u8]; 8],
    marks: &HashMap<&str, usize>,
    onto: Option<&str>,
) -> Vec<u8> {
    let [
        tree,
        author,
        author_email,
        written,
        committer,
        committer_email,
        committed,
        message,
    ] = description.map(git::text);
    let message = if commit.changes_hidden {
        WITHHELD
    } else {
        &message
    };
    let mut script = format!(
        "reset {BRANCH}\ncommit {BRANCH}\nmark :{}\n",
        marks[commit.id.as_str()]
    );
    script += &format!("author {}\n", identity(&author, &author_email, &written));
    script += &format!(
        "committer {}\n",
        identity(&committer, &committer_email, &committed)
    );
    script += &format!("data {}\n{message}\n", message.len());
    if let (Some(onto), []) = (onto, &commit.parents[..]) {
        script += &format!("from {onto}\n");
    }
    for (position, parent) in commit.parents.iter().enumerate() {
        let command = if position == 0 { "from" } else { "merge" };
        script += &format!("{command} :{}\n", marks[parent.as_str()]);
    }
    script += &format!("M 040000 {} \"\"\n", tree.trim());
    for path in &commit.hidden {
        script += &format!("D \"{}\"\n", quote(path));
    }
    (script + "\n").into_bytes()
}

fn identity(name: &str, email: &str, date: &str) -> String {
    let [name, email] = [name, email].map(|text| text.replace(['<', '>', '\n'], ""));
    format!(
        "{name} <{email}> {}",
        if date.is_empty() { "0 +0000" } else { date }
    )
}

/// Escapes a path for use between double quotes in git's input.
fn quote(path: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        _ => char::from(*byte).to_string(),
    };
    path.iter().map(escape).collect()
}

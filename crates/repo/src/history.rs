//! Copies recent history into a repository that an agent may read.
//!
//! Borrowing the user's objects would be faster, but would show every branch, every stash and
//! every secret that was ever committed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use reeve_core::problem::Problem;
use reeve_core::profile::Profile;
use reeve_core::text::some_of;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;

use crate::change::{RAW_DIFF, SUBMODULE, ScratchIndex};
use crate::checkout::write;
use crate::git::{self, Git};
use crate::{Repository, Result};

/// How many commits an agent can look back.
const DEPTH: usize = 100;

const UNLESS: &str = "unless `copy` in .reeve/config.toml names them";

/// What a profile shows of a commit and its history.
#[derive(Debug, Clone)]
pub struct Exported {
    /// The commit to check out.
    pub head: String,
    /// The commits whose parents were left out, a line each.
    pub(crate) shallow: String,
    /// What a checkout of it lacks.
    pub warnings: Vec<String>,
    /// Whether git is sure to find no change in its files. Attributes, or names that differ only in case, can make one.
    pub is_exact: bool,
    /// The user's objects, if a git in another repository can read them where they are.
    pub(crate) lendable: Option<PathBuf>,
}

/// A checkout that is likely to be asked for.
#[derive(Debug)]
pub(crate) struct Expected {
    commit: String,
    reading_rules: Vec<Vec<String>>,
    selected: OnceCell<Exported>,
}

/// Makes an empty repository that can hold `commit`.
pub(crate) async fn init(folder: &Path, commit: &str, how: &[&str]) -> Result<()> {
    let init = [&["init", "--quiet", "--template=", "--object-format", object_format(commit)], how].concat();
    Git::new(Path::new("/"), &init).arg(folder).unconfigured().bytes().await.map(drop)
}

fn object_format(commit: &str) -> &'static str {
    if commit.len() == 64 { "sha256" } else { "sha1" }
}

/// The least that git takes for a repository. It has none of the settings that [`init`] finds out about the file system,
/// which takes as long as to copy a short history.
pub(crate) fn lay_out(folder: &Path, commit: &str) -> Result<()> {
    let made = ["objects/pack", "refs"].iter().try_for_each(|part| std::fs::create_dir_all(folder.join(part)));
    made.map_err(|error| Problem::io("write in", folder, error))?;
    let config = match object_format(commit) {
        "sha1" => "[core]\nrepositoryFormatVersion = 0\n".to_owned(),
        other => format!("[core]\nrepositoryFormatVersion = 1\n[extensions]\nobjectFormat = {other}\n"),
    };
    write(&folder.join("config"), config.as_bytes())?;
    write(&folder.join("HEAD"), b"ref: refs/heads/task\n")
}

impl Repository {
    /// Starts to read the history for a checkout of `commit`. Its gits have ended once the handle has.
    pub fn expect_checkout(&mut self, commit: String, profile: Profile) -> JoinHandle<()> {
        let reading_rules = profile.reading_rules();
        self.expected = Some(Arc::new(Expected { commit: commit.clone(), reading_rules, selected: OnceCell::new() }));
        let repository = self.clone();
        // If it fails, the checkout tries again, and says why.
        tokio::spawn(async move { drop(repository.select(&commit, &profile).await) })
    }

    /// Settles what to copy of `commit`: nothing that `profile` hides.
    pub(crate) async fn select(&self, commit: &str, profile: &Profile) -> Result<Exported> {
        let afresh = || self.select_afresh(commit, profile);
        match self.expected.as_ref().filter(|it| it.commit == commit && it.reading_rules == profile.reading_rules()) {
            Some(expected) => expected.selected.get_or_try_init(afresh).await.cloned(),
            None => afresh().await,
        }
    }

    async fn select_afresh(&self, commit: &str, profile: &Profile) -> Result<Exported> {
        // `extensions` alone makes `setting` ask git.
        let promisor = ["--get-regexp", r"^(extensions\.partialclone|remote\..*\.promisor)$"];
        let is_partial = self.setting("promisor", &promisor).await?.is_some();
        let (boundary, listing) = tokio::try_join!(
            // A partial clone would fetch old files from its remote, one commit at a time.
            async { if is_partial { Ok(vec![commit.to_owned()]) } else { self.boundary(commit, profile).await } },
            self.git(&["ls-tree", "-r", "-z", "--full-tree", commit]).bytes(),
        )?;
        let (mut hidden, mut submodules) = (Vec::new(), Vec::new());
        for line in git::fields(&listing) {
            let path = line.splitn(2, |byte| *byte == b'\t').last().unwrap_or_default();
            if !profile.can_read(&git::text(path)) {
                hidden.push(path.to_vec());
            } else if line.starts_with(SUBMODULE.as_bytes()) {
                submodules.push(git::text(path));
            }
        }
        let mut warnings = Vec::new();
        if !submodules.is_empty() {
            warnings.push(format!("submodules are empty in the agent's checkout: {}, {UNLESS}", some_of(&submodules)));
        }
        if listing.contains_str("\t.gitattributes\0") && self.uses_lfs(commit).await? {
            warnings.push(format!("Git LFS files are pointers in the agent's checkout, {UNLESS}"));
        }

        let (head, boundary) = if hidden.is_empty() {
            (commit.to_owned(), boundary)
        } else {
            let names: Vec<String> = hidden.iter().map(|path| git::text(path)).collect();
            warnings.push(format!(
                "the agent sees no history, because it holds what the profile hides: {}",
                some_of(&names)
            ));
            let index = ScratchIndex::of(self, commit).await?;
            index.update(&["--force-remove", "--stdin"], hidden).await?;
            (self.private_commit(&index.tree().await?, None, "The files that this profile shows").await?, Vec::new())
        };
        // What a partial clone fetches belongs in it, so that it is fetched once; and git follows only so many alternates.
        let lendable = Some(self.git_path("objects").await?);
        let lendable = lendable.filter(|own| !is_partial && !own.join("info/alternates").exists());
        let shallow = boundary.iter().map(|commit| format!("{commit}\n")).collect();
        Ok(Exported { head, shallow, warnings, is_exact: !listing.contains_str(".gitattributes\0"), lendable })
    }

    /// Puts what was selected in the empty repository `bare`. `how` are options for the git that writes there.
    pub(crate) async fn export(&self, selected: &Exported, bare: &Path, how: &[&str]) -> Result<()> {
        const PACK: &[&str] = &["pack-objects", "--revs", "--quiet", "--delta-base-offset", "--window=0"];
        let cuts: String = selected.shallow.lines().map(|commit| format!("--shallow {commit}\n")).collect();
        let wanted = format!("{cuts}{}\n", selected.head);
        if let Some(own) = &selected.lendable {
            // To index a pack from a pipe takes longer than to make it.
            let (objects, packing) = (bare.join("objects"), self.git(&[how, PACK].concat()).input(wanted));
            return packing.arg(objects.join("pack/pack")).writing_to(&objects).borrowing(own).bytes().await.map(drop);
        }
        let (pack, sink) = std::io::pipe().map_err(|error| Problem::io("write in", bare, error))?;
        let packing = self.git(PACK).arg("--stdout").input(wanted).stdout(sink);
        let indexing = Git::new(bare, &[how, &["--git-dir=.", "index-pack", "--stdin"]].concat()).unconfigured();
        tokio::try_join!(packing.bytes(), indexing.stdin(pack).bytes()).map(drop)
    }

    async fn uses_lfs(&self, commit: &str) -> Result<bool> {
        let attributes = self.git(&["cat-file", "blob", &format!("{commit}:.gitattributes")]).answer().await?;
        Ok(attributes.is_some_and(|attributes| attributes.contains("filter=lfs")))
    }

    /// Where to cut the history of `head`, which itself has no hidden path: at the depth limit, and
    /// wherever a parent differs from its child in a hidden path.
    async fn boundary(&self, head: &str, profile: &Profile) -> Result<Vec<String>> {
        let listing = self.git(&["rev-list", "--parents", &format!("--max-count={DEPTH}"), head, "--"]).line().await?;
        let parents: HashMap<&str, Vec<&str>> = listing
            .lines()
            .filter_map(|line| Some((line.split(' ').next()?, line.split(' ').skip(1).collect())))
            .collect();

        let commits: String = parents.keys().map(|commit| format!("{commit}\n")).collect();
        let diffs = self.git(&[RAW_DIFF, &["--stdin", "-m"]].concat()).input(commits).bytes().await?;
        let mut touching_hidden = HashSet::new();
        let (mut fields, mut commit) = (git::fields(&diffs).map(git::text), String::new());
        while let Some(field) = fields.next() {
            if !field.starts_with(':') {
                commit = field;
            } else if fields.next().is_some_and(|path| !profile.can_read(&path)) {
                touching_hidden.insert(commit.clone());
            }
        }

        let is_shallow = self.git_path("shallow").await?.exists();
        let (mut boundary, mut seen, mut queue) = (Vec::new(), HashSet::from([head]), vec![head]);
        while let Some(commit) = queue.pop() {
            let known = |of: &&Vec<&str>| of.iter().all(|parent| parents.contains_key(parent));
            let whole = |of: &&Vec<&str>| !(is_shallow && of.is_empty() || touching_hidden.contains(commit));
            match parents.get(commit).filter(known).filter(whole) {
                Some(parents) => queue.extend(parents.iter().filter(|parent| seen.insert(parent))),
                None => boundary.push(commit.to_owned()),
            }
        }
        Ok(boundary)
    }
}

#[cfg(test)]
mod tests {
    use reeve_core::profile::Grants;

    use super::*;

    fn reading(rules: &[&str]) -> Profile {
        let read = rules.iter().map(|rule| rule.parse().unwrap()).collect();
        Profile { name: "test".into(), grants: Grants { read, modify: Vec::new() }, denies: Vec::new() }
    }

    #[tokio::test]
    async fn what_was_read_ahead_serves_only_its_own_commit_and_profile() {
        let folder = tempfile::tempdir().unwrap();
        init(folder.path(), "", &[]).await.unwrap();
        write(&folder.path().join("secret"), b"").unwrap();
        let mut repository = Repository::at(folder.path().to_owned());
        repository.git(&["add", "secret"]).bytes().await.unwrap();
        let tree = repository.git(&["write-tree"]).line().await.unwrap();
        let first = repository.private_commit(&tree, None, "First").await.unwrap();
        let second = repository.private_commit(&tree, Some(&first), "Second").await.unwrap();
        let (open, strict) = (reading(&["**"]), reading(&["**", "!secret"]));

        repository.expect_checkout(first.clone(), open.clone()).await.unwrap();
        assert_ne!(repository.select(&first, &strict).await.unwrap().head, first);
        assert_eq!(repository.select(&second, &open).await.unwrap().head, second);
        crate::remove_folder(&folder.path().join(".git")).unwrap();
        assert_eq!(repository.select(&first, &open).await.unwrap().head, first, "git is not asked again");
    }
}

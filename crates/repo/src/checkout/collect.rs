//! Reads an agent's changes out of its checkout, and brings them into the user's repository.
//!
//! The files are read by git in a sandbox. Only file contents cross over: the trees and the commit
//! are built again on the host, and the gate judges those.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use reeve_core::artifact::Commits;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_core::receipt::Denial;
use reeve_sandbox::{Host, Plan, Streams, WORK};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use walkdir::WalkDir;

use super::{Checkout, GIT_INSIDE, write};
use crate::change::{DELETED, Entry, RAW_DIFF, SUBMODULE, nested};
use crate::git::{self, Git};
use crate::{Base, Repository, Result};

/// The most that one change may weigh, compressed.
const MAX_CHANGE_BYTES: u64 = 100 << 20;

/// Written before an agent starts, so that its work can be collected even after a crash.
#[derive(Debug, Serialize, Deserialize)]
struct Baseline {
    base: Base,
    /// The commit that was checked out: `base`, with the work of earlier runs.
    start: String,
    /// The files as they were checked out.
    fresh: String,
    /// The files as set-up left them. What set-up changed is no part of the agent's change.
    prepared: String,
}

/// An agent's work, as the user's repository now holds it.
#[derive(Debug, Clone)]
pub struct Collected {
    pub commits: Commits,
    pub paths: Vec<String>,
    /// What the profile forbade. The commits are without it.
    pub refused: Vec<Denial>,
    /// The paths whose change is partly the work of set-up.
    pub mixed: Vec<String>,
    /// The files that it wrote inside submodules, which no commit can carry.
    pub in_submodules: Vec<PathBuf>,
}

impl Checkout {
    /// Notes how the files stand before the agent starts. `was_set_up` says whether any command has run on them.
    pub async fn mark_baseline(&self, host: &Host, base: Base, start: String, was_set_up: bool) -> Result<()> {
        let (fresh, prepared) = if was_set_up {
            let fresh = self.write_tree(host).await?;
            self.stage(host).await?;
            (fresh, self.write_tree(host).await?)
        } else {
            // Only reeve has written here so far, so git needs no sandbox.
            let git = |args: &[&str]| {
                Git::new(&self.work(), &[&["--git-dir=../git", "--work-tree=."], args].concat()).unconfigured()
            };
            let fresh = git(&["write-tree"]).line().await?;
            git(&["add", "--all"]).bytes().await?;
            (fresh, git(&["write-tree"]).line().await?)
        };
        let baseline = Baseline { base, start, fresh, prepared };
        let (draft, file) = (self.folder.join("baseline.new"), self.folder.join("baseline.json"));
        write(&draft, &serde_json::to_vec(&baseline).map_err(|error| Problem::io("write", &file, error))?)?;
        std::fs::rename(draft, &file).map_err(|error| Problem::io("write", &file, error))
    }

    /// Whether an agent may have left work here.
    pub fn has_baseline(&self) -> bool {
        self.folder.join("baseline.json").exists() && self.work().exists()
    }

    pub async fn collect(&self, host: &Host, repository: &Repository, profile: &Profile) -> Result<Collected> {
        let file = self.folder.join("baseline.json");
        let read = || -> std::io::Result<Baseline> { Ok(serde_json::from_slice(&std::fs::read(&file)?)?) };
        let Baseline { base, start, fresh, prepared } = read().map_err(|error| Problem::io("read", &file, error))?;

        self.stage(host).await?;
        let staged = [&["diff-index", "--cached"], &RAW_DIFF[1..], &[&prepared, "--"]].concat();
        let entries = Entry::parse(&self.git_inside(host, &staged, &[]).await?);
        let blobs = entries.iter().filter(|entry| ![DELETED, SUBMODULE].contains(&entry.mode.as_str()));
        let wanted: String = blobs.map(|entry| format!("{}\n", entry.object)).collect();
        if !wanted.is_empty() {
            let pack = self.git_inside(host, &["pack-objects", "--stdout", "--quiet"], wanted.as_bytes()).await?;
            repository.git(&["unpack-objects", "--strict", "-q"]).input(pack).bytes().await?;
        }

        let mut mixed = Vec::new();
        if fresh != prepared {
            let set_up = Entry::parse(&self.git_inside(host, &[RAW_DIFF, &[&fresh, &prepared]].concat(), &[]).await?);
            let set_up: HashSet<Vec<u8>> = set_up.into_iter().map(|entry| entry.path).collect();
            mixed.extend(
                entries.iter().filter(|entry| set_up.contains(&entry.path)).map(|entry| git::text(&entry.path)),
            );
        }

        let mut tree = repository.apply(&start, &entries).await?;
        let mut refused = Vec::new();
        // Leaving one path out can put another in the wrong, so this goes on until none is.
        loop {
            let violations = repository.violations(&base.commit, &tree, profile).await?;
            if violations.is_empty() {
                break;
            }
            let mut entries = repository.entries(&base.commit, &tree).await?;
            entries.retain(|entry| !violations.iter().any(|denial| nested(&git::text(&entry.path), &denial.subject)));
            tree = repository.apply(&base.commit, &entries).await?;
            refused.extend(violations);
        }
        let result = repository.private_commit(&tree, Some(&base.commit), "Work on this task so far").await?;
        let paths = repository.changed_paths(&base.commit, &result).await?;
        mixed.retain(|path| paths.contains(path));
        let in_submodules = self.written_in_submodules(repository, &start, &file).await?;
        let commits = Commits { base: base.commit, result, dirty_base: base.dirty };
        Ok(Collected { commits, paths, refused, mixed, in_submodules })
    }

    /// The plain files in the submodules of `commit` that are newer than `mark`. No symlink leads to them.
    async fn written_in_submodules(&self, repository: &Repository, commit: &str, mark: &Path) -> Result<Vec<PathBuf>> {
        let work = self.work();
        if !work.join(".gitmodules").exists() {
            return Ok(Vec::new());
        }
        let listing = repository.git(&["ls-tree", "-r", "-z", "--full-tree", commit]).bytes().await?;
        let links = git::fields(&listing).filter(|line| line.starts_with(SUBMODULE.as_bytes()));
        let roots: Vec<_> =
            links.filter_map(|line| Some(work.join(line.split_once_str("\t")?.1.to_path_lossy()))).collect();
        let written = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let is_on_the_way = |path: &Path| roots.iter().any(|root| root.starts_with(path) || path.starts_with(root));
        let walk =
            WalkDir::new(&work).into_iter().filter_entry(|it| it.file_name() != ".git" && is_on_the_way(it.path()));
        let since = written(mark);
        let files = walk.flatten().filter(|it| it.file_type().is_file() && written(it.path()) > since);
        Ok(files.filter_map(|file| Some(file.path().strip_prefix(&work).ok()?.to_owned())).collect())
    }

    /// Puts the files in reeve's index as they are, whatever the agent committed, staged or configured.
    async fn stage(&self, host: &Host) -> Result<()> {
        // An ignored file counts if the agent added it by force. The agent may have wrecked its index.
        let listing = self.git_plan(host).env("GIT_INDEX_FILE", format!("{WORK}/.git/index"));
        let listing = listing.args(["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"]);
        let (added, forced) = tokio::join!(self.add_all(host), capture("ls-files", listing, &[]));
        added?;
        if let Some(forced) = forced.ok().filter(|forced| !forced.is_empty()) {
            let _ = self.git_inside(host, &["update-index", "--add", "--remove", "-z", "--stdin"], &forced).await;
        }
        Ok(())
    }

    async fn add_all(&self, host: &Host) -> Result<()> {
        // git lists a nested repository as a folder and skips its files, as after `cargo new`.
        loop {
            let untracked = self.git_inside(host, &["ls-files", "-z", "--others", "--exclude-standard"], &[]).await?;
            let nested = git::fields(&untracked).filter(|path| path.ends_with(b"/"));
            let nested: Vec<_> = nested.map(|path| path.to_path_lossy().join(".git")).collect();
            if nested.is_empty() {
                return self.git_inside(host, &["add", "--all"], &[]).await.map(drop);
            }
            capture("rm", self.plan(host).args(["rm", "-r", "-f", "--"]).args(nested), &[]).await?;
        }
    }

    async fn write_tree(&self, host: &Host) -> Result<String> {
        Ok(git::text(&self.git_inside(host, &["write-tree"], &[]).await?).trim().to_owned())
    }

    fn plan(&self, host: &Host) -> Plan {
        host.plan().share(&self.work(), WORK, true).share(&self.git(), GIT_INSIDE, true).cwd(WORK)
    }

    fn git_plan(&self, host: &Host) -> Plan {
        let plan = self.plan(host).envs([("GIT_DIR", GIT_INSIDE), ("GIT_WORK_TREE", WORK), ("LC_ALL", "C")]);
        plan.args(["git", "-c", "core.fsmonitor=false"])
    }

    async fn git_inside(&self, host: &Host, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        capture(args[0], self.git_plan(host).args(args), input).await
    }
}

async fn capture(name: &str, plan: Plan, input: &[u8]) -> Result<Vec<u8>> {
    let mut process = plan.spawn(Streams::Piped).await?;
    let (stdin, stdout, stderr) = (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let (mut output, mut complaint) = (Vec::new(), Vec::new());
    // A stream that fails is cut short, and the exit status then says so.
    tokio::join!(
        async { stdin?.write_all(input).await.ok() },
        async { stdout?.take(MAX_CHANGE_BYTES + 1).read_to_end(&mut output).await.ok() },
        async { stderr?.take(MAX_CHANGE_BYTES).read_to_end(&mut complaint).await.ok() },
    );
    let status = process.wait().await?;
    if output.len() as u64 > MAX_CHANGE_BYTES {
        return Err(Problem::new(Code::TooLarge, "the change is larger than 100 MiB")
            .hint("if it holds build output, add that to .gitignore, and start the task again"));
    }
    if status == 0 { Ok(output) } else { Err(git::failure(name, &complaint)) }
}

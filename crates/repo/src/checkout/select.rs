//! Chooses which of a checkout's files are the agent's change, and reports what it leaves out.

use std::collections::HashSet;
use std::path::Path;

use reeve_core::artifact::{Concern, ConcernKind};
use reeve_core::profile::Profile;

use super::baseline::{Baseline, content_digest};
use super::build_output::is_code;
use super::ignored_source::Evidence;
use super::inside::Inside;
use super::new_files::NewFiles;
use crate::change::{DELETED, Entry, RAW_DIFF};
use crate::{Result, git};

/// The limit on the total size of the files in one change.
const MAX_CHANGE_BYTES: u64 = 100 << 20;

/// If more ignored files than this look like source, they are all treated as build output.
const MAX_IGNORED_SOURCES: usize = 50;

/// An agent's change, and what was left out of it.
#[derive(Debug, Default)]
pub struct Selection {
    pub entries: Vec<Entry>,
    pub left_out: LeftOut,
    pub concerns: Vec<Concern>,
}

/// Paths left out of a change that git would have added, or that a person may expect to see.
#[derive(Debug, Clone, Default)]
pub struct LeftOut {
    pub build_output: Vec<String>,
    /// Ignored code files that were treated as build output.
    pub ignored_code: Vec<String>,
    /// Files that `copy` brought, and that the agent changed or added.
    pub copied: Vec<String>,
    /// The largest files of a change that was over its limit.
    pub too_large: Vec<String>,
}

pub async fn select(
    inside: &mut Inside,
    baseline: &Baseline,
    profile: &Profile,
) -> Result<Selection> {
    let new_files = inside.stage(&baseline.prepared).await?;
    let mut selection = Selection {
        entries: staged(inside, baseline).await?,
        ..Selection::default()
    };
    selection.list_build_output(&new_files, baseline);
    selection
        .add_ignored_sources(inside, &new_files, baseline, profile)
        .await?;
    selection.leave_out_copies(&inside.checkout.work(), baseline);
    selection.leave_out_the_largest(&new_files);
    selection.keep_open_concerns(baseline);
    Ok(selection)
}

async fn staged(inside: &mut Inside, baseline: &Baseline) -> Result<Vec<Entry>> {
    let staged = [
        &["diff-index", "--cached"],
        &RAW_DIFF[1..],
        &[&baseline.prepared, "--"],
    ]
    .concat();
    Ok(Entry::parse(&inside.git(&staged, &[]).await?))
}

impl Selection {
    fn paths(&self) -> HashSet<String> {
        self.entries
            .iter()
            .map(|entry| git::text(&entry.path))
            .collect()
    }

    fn list_build_output(&mut self, new_files: &NewFiles, baseline: &Baseline) {
        // A `!` rule in `.gitignore` can make git stage build output anyway.
        let paths = self.paths();
        let taken: HashSet<&Path> = paths
            .iter()
            .flat_map(|path| Path::new(path).ancestors())
            .collect();
        let is_left_out =
            |path: &&String| !taken.contains(Path::new(path)) && !baseline.provided.contains(*path);
        self.left_out.build_output = new_files
            .unignored_output()
            .filter(is_left_out)
            .cloned()
            .collect();
    }

    /// An ignored file that looks like source stays in the change: what the agent wrote may well
    /// import it.
    async fn add_ignored_sources(
        &mut self,
        inside: &mut Inside,
        new_files: &NewFiles,
        baseline: &Baseline,
        profile: &Profile,
    ) -> Result<()> {
        let added_by_force = self.paths();
        let is_unstaged_agent_file =
            |path: &&str| !baseline.provided.contains(*path) && !added_by_force.contains(*path);
        let candidates: Vec<&str> = new_files
            .ignored_candidates()
            .filter(is_unstaged_agent_file)
            .filter(|path| profile.can_modify(path))
            .collect();
        if candidates.is_empty() {
            return Ok(());
        }
        let tracked: Vec<String> = git::fields(&inside.git(&["ls-files", "-z"], &[]).await?)
            .map(git::text)
            .collect();
        let added_lines = added_lines(inside, baseline).await;
        let mut sources =
            Evidence::new(&inside.checkout.work(), &tracked, &added_lines).sources(&candidates);
        if sources.len() > MAX_IGNORED_SOURCES {
            sources.clear();
        }
        let dropped = candidates
            .iter()
            .filter(|path| is_code(path.as_ref()) && !sources.contains(path));
        self.left_out.ignored_code = dropped.map(|path| path.to_string()).collect();
        if !sources.is_empty() {
            let paths = git::terminated(&sources);
            inside
                .git(&["update-index", "--add", "-z", "--stdin"], &paths)
                .await?;
            self.entries = staged(inside, baseline).await?;
            // Unstage them, so that they are judged again after a repair turn.
            inside
                .git(&["update-index", "--force-remove", "-z", "--stdin"], &paths)
                .await?;
            for path in sources {
                let message = format!(
                    "{path} is ignored by git, but looks like source, so it is kept in the change"
                );
                self.concerns.push(Concern {
                    kind: ConcernKind::IgnoredSource,
                    path: path.to_owned(),
                    message,
                });
            }
        }
        Ok(())
    }

    /// Files from the `copy` setting belong to the user and are never committed, even if the agent
    /// unignores, edits or renames them.
    fn leave_out_copies(&mut self, work: &Path, baseline: &Baseline) {
        if baseline.copied.is_empty() {
            return;
        }
        for entry in std::mem::take(&mut self.entries) {
            let path = git::text(&entry.path);
            let is_copied = Path::new(&path)
                .ancestors()
                .filter_map(Path::to_str)
                .any(|ancestor| baseline.copied.contains(ancestor));
            if is_copied {
                if entry.mode != DELETED {
                    self.left_out.copied.push(path);
                }
            } else if content_digest(work, &path)
                .is_some_and(|digest| baseline.copied_contents.contains(&digest))
            {
                let message = format!(
                    "{path} is the same as a file that `copy` brought, so it is left out of the change"
                );
                self.concerns.retain(|concern| concern.path != path);
                self.concerns.push(Concern {
                    kind: ConcernKind::LeftOut,
                    path,
                    message,
                });
            } else {
                self.entries.push(entry);
            }
        }
    }

    fn leave_out_the_largest(&mut self, files: &NewFiles) {
        let size = |entry: &Entry| {
            if entry.mode == DELETED {
                0
            } else {
                files.size_of(&git::text(&entry.path))
            }
        };
        let mut total: u64 = self.entries.iter().map(size).sum();
        if total <= MAX_CHANGE_BYTES {
            return;
        }
        self.entries.sort_by_cached_key(size);
        while total > MAX_CHANGE_BYTES
            && let Some(largest) = self.entries.pop()
        {
            total -= size(&largest);
            self.left_out.too_large.push(git::text(&largest.path));
        }
        self.concerns
            .extend(self.left_out.too_large.iter().map(|path| Concern {
                kind: ConcernKind::LeftOut,
                path: path.clone(),
                message: format!(
                    "{path} is left out, because the change would be larger than 100 MiB"
                ),
            }));
    }

    /// Concerns from the start of the run stay open until the agent resolves them.
    fn keep_open_concerns(&mut self, baseline: &Baseline) {
        let touched = self.paths();
        let is_deleted = |path: &str| {
            self.entries
                .iter()
                .any(|entry| entry.mode == DELETED && entry.path == path.as_bytes())
        };
        let is_open = |concern: &&Concern| match concern.kind {
            ConcernKind::MissingPrerequisite => true,
            ConcernKind::IgnoredSource | ConcernKind::FromSetUp => !is_deleted(&concern.path),
            ConcernKind::UntouchedConflict | ConcernKind::ReplacedFile | ConcernKind::LeftOut => {
                !touched.contains(&concern.path)
            }
        };
        let open: Vec<Concern> = baseline.concerns.iter().filter(is_open).cloned().collect();
        self.concerns.extend(open);
    }
}

/// The lines that the change adds, except to `.gitignore`. They are only a hint, so the result is
/// empty if the diff is too large to read.
async fn added_lines(inside: &mut Inside, baseline: &Baseline) -> String {
    let args = [
        "diff-index",
        "--cached",
        "--unified=0",
        "--no-ext-diff",
        "--no-textconv",
        &baseline.prepared,
        "--",
    ];
    let patch = inside
        .git(
            &[&args[..], &[":(exclude,glob)**/.gitignore"]].concat(),
            &[],
        )
        .await
        .unwrap_or_default();
    git::text(&patch)
        .lines()
        .filter(|line| line.starts_with('+') && !line.starts_with("+++ "))
        .collect()
}

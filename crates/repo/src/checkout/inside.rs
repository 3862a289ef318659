//! Runs git on a checkout that an agent has written to, always in a sandbox.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs;

use bstr::ByteSlice;
use reeve_core::problem::{Code, Problem};
use reeve_sandbox::{Host, Series, WORK};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::new_files::NewFiles;
use super::{Checkout, GIT_INSIDE, write};
use crate::{Result, git};

/// The limit on git's output. It is enough for the pack of the largest allowed change.
const MAX_OUTPUT_BYTES: u64 = 128 << 20;

/// Makes git skip the build output. The path is valid both on the host and in the sandbox.
pub const WITHOUT_OUTPUT: &[&str] = &["-c", "core.excludesFile=../git/info/output"];

const GIT: &[&str] = &["git", "-c", "core.fsmonitor=false"];

/// The sandbox in which a checkout's files are read.
pub struct Inside {
    series: Series,
    pub checkout: Checkout,
    /// Whether a killed git process may have left reeve's index half updated.
    is_after_crash: bool,
}

impl Inside {
    pub fn of(checkout: &Checkout, host: &Host) -> Self {
        let sandbox = host
            .spec()
            .share(&checkout.work(), WORK, true)
            .share(&checkout.git(), GIT_INSIDE, true)
            .cwd(WORK);
        let series = Series::under(sandbox.envs([
            ("GIT_DIR", GIT_INSIDE),
            ("GIT_WORK_TREE", WORK),
            ("LC_ALL", "C"),
        ]));
        Self {
            series,
            checkout: checkout.clone(),
            is_after_crash: false,
        }
    }

    pub fn after_crash(checkout: &Checkout, host: &Host) -> Self {
        let _ = fs::remove_file(checkout.git().join("index.lock"));
        Self {
            is_after_crash: true,
            ..Self::of(checkout, host)
        }
    }

    pub async fn end(self) -> Result<()> {
        self.series.end().await
    }

    pub(super) async fn git(&mut self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.capture(&[], &[GIT, args].concat(), input)
            .await?
            .output(git::subcommand(args))
    }

    pub(super) async fn ignored_among(
        &mut self,
        paths: impl Iterator<Item = &String>,
    ) -> Result<HashSet<String>> {
        // `./` keeps a name that starts with a colon from being read as a pathspec.
        let paths = git::terminated(paths.map(|path| format!("./{path}")));
        let checked = self
            .capture(
                &[],
                &[GIT, &["check-ignore", "--no-index", "-z", "--stdin"]].concat(),
                &paths,
            )
            .await?;
        // `check-ignore` exits with 1 if no path is ignored.
        let listing = if checked.status == 1 {
            Vec::new()
        } else {
            checked.output("check-ignore")?
        };
        Ok(git::fields(&listing)
            .map(|path| git::text(path.strip_prefix(b"./").unwrap_or(path)))
            .collect())
    }

    /// Stages all the files except build output in reeve's index, regardless of what the agent
    /// committed, staged or configured. `before` is the tree that the index began with.
    pub(super) async fn stage(&mut self, before: &str) -> Result<NewFiles> {
        let is_index_untouched = self.are_indexes_alike();
        if self.is_after_crash {
            self.git(&["read-tree", before], &[]).await?;
        }
        let new_files = NewFiles::find(self).await?;
        self.checkout.exclude_output(&new_files)?;
        let add = [GIT, WITHOUT_OUTPUT, &["add", "--all"]].concat();
        let added = self.capture(&[], &add, &[]).await?;
        // git warns about a nested repository, such as `cargo new` makes, and adds none of its
        // files. It warns only the first time.
        if added.status != 0 || !added.error_output.is_empty() {
            self.git(&["read-tree", before], &[]).await?;
            self.flatten().await?;
            self.capture(&[], &add, &[]).await?.output("add")?;
        } else if is_index_untouched {
            return Ok(new_files);
        }
        // An ignored file counts if the agent added it by force.
        let forced = self
            .agents_files(&["--ignored", "--exclude-standard"])
            .await;
        if !forced.is_empty() {
            let _ = self
                .git(
                    &["update-index", "--add", "--remove", "-z", "--stdin"],
                    &forced,
                )
                .await;
        }
        Ok(new_files)
    }

    /// Runs `ls-files` on the agent's own index. The result is empty if the agent has broken the
    /// index.
    pub(super) async fn agents_files(&mut self, flags: &[&str]) -> Vec<u8> {
        let index = format!("{WORK}/.git/index");
        let listing = [GIT, &["ls-files", "-z", "--cached"], flags].concat();
        let listed = self
            .capture(&[("GIT_INDEX_FILE", &index)], &listing, &[])
            .await;
        listed
            .and_then(|listed| listed.output("ls-files"))
            .unwrap_or_default()
    }

    /// Whether the agent's index is the same as reeve's, byte for byte.
    fn are_indexes_alike(&self) -> bool {
        let git_folder = self.checkout.work().join(".git");
        let ours = fs::read(self.checkout.git().join("index"));
        let theirs = git_folder.join("index");
        let is_like = |ours: Vec<u8>| {
            theirs
                .symlink_metadata()
                .is_ok_and(|file| file.is_file() && file.len() == ours.len() as u64)
                && fs::read(&theirs).is_ok_and(|theirs| theirs == ours)
        };
        // Only on Linux is it certain that no agent process is still running and able to swap the
        // file.
        cfg!(target_os = "linux") && !git_folder.is_symlink() && ours.is_ok_and(is_like)
    }

    /// Turns each nested repository into a plain folder by removing its `.git`.
    async fn flatten(&mut self) -> Result<()> {
        loop {
            let listing = [
                GIT,
                WITHOUT_OUTPUT,
                &["ls-files", "-z", "--others", "--exclude-standard"],
            ]
            .concat();
            let untracked = self.capture(&[], &listing, &[]).await?.output("ls-files")?;
            let nested = git::fields(&untracked).filter(|path| path.ends_with(b"/"));
            let nested: Vec<OsString> = nested
                .map(|path| path.to_path_lossy().join(".git").into())
                .collect();
            if nested.is_empty() {
                return Ok(());
            }
            let removal = [["rm", "-r", "-f", "--"].map(OsString::from).into(), nested].concat();
            self.capture(&[], &removal, &[]).await?.output("rm")?;
        }
    }

    async fn capture(
        &mut self,
        env: &[(&str, &str)],
        command: &[impl AsRef<OsStr>],
        input: &[u8],
    ) -> Result<Captured> {
        let process = self.series.spawn(env, command).await?;
        let stdin = process.stdin.take();
        let stdout = process.stdout.take();
        let stderr = process.stderr.take();
        let mut output = Vec::new();
        let mut error_output = Vec::new();
        // Stream errors are ignored: the stream ends early, and the exit status reports the
        // failure.
        tokio::join!(
            async { stdin?.write_all(input).await.ok() },
            async {
                stdout?
                    .take(MAX_OUTPUT_BYTES + 1)
                    .read_to_end(&mut output)
                    .await
                    .ok()
            },
            async {
                stderr?
                    .take(MAX_OUTPUT_BYTES)
                    .read_to_end(&mut error_output)
                    .await
                    .ok()
            },
        );
        let status = process.wait().await?;
        if output.len() as u64 > MAX_OUTPUT_BYTES {
            return Err(Problem::new(
                Code::TooLarge,
                "the checkout has too many files to read",
            ));
        }
        Ok(Captured {
            status,
            output,
            error_output,
        })
    }
}

impl Checkout {
    /// Writes the file that [`WITHOUT_OUTPUT`] names.
    pub(super) fn exclude_output(&self, new_files: &NewFiles) -> Result<()> {
        let mut rules = String::new();
        for path in new_files
            .unignored_output()
            .filter(|path| !path.contains(['\n', '\r']))
        {
            rules.push('/');
            for character in path.chars() {
                if "\\*?[ ".contains(character) {
                    rules.push('\\');
                }
                rules.push(character);
            }
            rules.push('\n');
        }
        write(&self.git().join("info/output"), rules.as_bytes())
    }
}

struct Captured {
    status: i32,
    output: Vec<u8>,
    error_output: Vec<u8>,
}

impl Captured {
    fn output(self, name: &str) -> Result<Vec<u8>> {
        if self.status == 0 {
            Ok(self.output)
        } else {
            Err(git::failure(name, &self.error_output))
        }
    }
}

//! Runs the `git` program on the host.

mod settings;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use reeve_core::problem::{Code, Problem};
use reeve_core::secrets::without_userinfo;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

use crate::Result;

/// Variables that point git at another repository, as when reeve is started from a hook.
const REDIRECTIONS: &[&str] = &[
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// Settings for every command. Hooks are off because a hook may be a tracked file that a landing
/// has just changed.
const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "gc.auto=0",
    "maintenance.auto=false",
];

pub const NAME: &str = "reeve";
pub const EMAIL: &str = "reeve@localhost";

/// The git on `PATH`. The lookup is cached, since one run starts git about twenty times.
pub fn program() -> &'static Path {
    // On Windows a search may find a script.
    static FOUND: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| which::which("git").ok().filter(|_| cfg!(unix)));
    FOUND.as_deref().unwrap_or(Path::new("git"))
}

/// The root of the repository that encloses `folder`, if there is one. It fails if git cannot work
/// there.
pub async fn root_of(folder: &Path) -> Result<Option<PathBuf>> {
    let output = Git::new(folder, &["rev-parse", "--show-toplevel"])
        .output()
        .await?;
    let stderr = text(&output.stderr);
    if output.status.success() {
        Ok(Some(line(&output.stdout).into()))
    } else if stderr.contains("not a git repository (or any") {
        Ok(None)
    } else {
        let message = format!("git cannot work in {}: {}", folder.display(), stderr.trim());
        Err(Problem::new(Code::BadWorkspace, message).hint("run reeve where `git status` works"))
    }
}

/// One git command.
pub struct Git {
    command: Command,
    name: String,
    input: Vec<u8>,
}

impl Git {
    pub fn new(folder: &Path, args: &[&str]) -> Self {
        let mut command = Command::new(program());
        command
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(folder);
        for name in REDIRECTIONS {
            command.env_remove(name);
        }
        command.envs([
            ("LC_ALL", "C"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_OPTIONAL_LOCKS", "0"),
        ]);
        command.envs([
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        // In its own process group, git cannot be stopped by Ctrl-C halfway through a change.
        reeve_sandbox::os::in_own_process_group(&mut command);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Self {
            command,
            name: subcommand(args).to_owned(),
            input: Vec::new(),
        }
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    pub fn stdout(mut self, sink: impl Into<Stdio>) -> Self {
        self.command.stdout(sink);
        self
    }

    /// Has git keep `file` open, and so hold its lock, until it ends.
    pub fn holding(mut self, file: std::fs::File) -> Self {
        reeve_sandbox::os::pass_on(&mut self.command, file);
        self
    }

    /// Uses a scratch index, so that the user's own is left alone.
    pub fn index(mut self, index: &Path) -> Self {
        self.command.env("GIT_INDEX_FILE", index);
        self
    }

    /// Uses `objects` as the object directory, in place of the repository's own.
    pub fn writing_to(mut self, objects: &Path) -> Self {
        self.command.env("GIT_OBJECT_DIRECTORY", objects);
        self
    }

    /// Also reads objects from the folder `objects`, without recording it as an alternate.
    pub fn borrowing(mut self, objects: &Path) -> Self {
        // Quote the path, or git would split it at a colon.
        let quoted = objects
            .to_string_lossy()
            .replace('\\', r"\\")
            .replace('"', r#"\""#);
        self.command
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{quoted}\""));
        self
    }

    /// Leaves out the user's settings, and with them their filters and templates.
    pub fn unconfigured(mut self) -> Self {
        self.command.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
        ]);
        // git reads global attributes and ignore rules from default paths, even with no config.
        self.command
            .envs([("XDG_CONFIG_HOME", "/dev/null"), ("GIT_ATTR_NOSYSTEM", "1")]);
        self.command
            .env_remove("GIT_CONFIG_COUNT")
            .env_remove("GIT_CONFIG_PARAMETERS");
        self
    }

    /// Enables pathspec magic such as `:(glob)`. By default every path is literal.
    pub fn with_pathspec_magic(mut self) -> Self {
        self.command.env_remove("GIT_LITERAL_PATHSPECS");
        self
    }

    /// Adds settings that no argument list shows, after those that the environment has.
    pub fn with_secret_settings(mut self, settings: &[(String, String)]) -> Self {
        let inherited = std::env::var("GIT_CONFIG_COUNT").ok();
        let first: usize = inherited.and_then(|count| count.parse().ok()).unwrap_or(0);
        for (index, (key, value)) in (first..).zip(settings) {
            self.command
                .env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value)
                .env("GIT_CONFIG_COUNT", (index + 1).to_string());
        }
        self
    }

    pub fn by_reeve(mut self) -> Self {
        self.command
            .envs([("GIT_AUTHOR_NAME", NAME), ("GIT_AUTHOR_EMAIL", EMAIL)]);
        self.command
            .envs([("GIT_COMMITTER_NAME", NAME), ("GIT_COMMITTER_EMAIL", EMAIL)]);
        self
    }

    pub fn ended_on_drop(mut self) -> Self {
        self.command.kill_on_drop(true);
        self
    }

    /// Keeps the terminal, for a signing program that asks for a passphrase.
    pub fn in_foreground(mut self) -> Self {
        #[cfg(unix)]
        self.command
            .process_group(rustix::process::getpgrp().as_raw_nonzero().get());
        #[cfg(windows)]
        self.command.creation_flags(0);
        self
    }

    /// Starts git, for a caller that uses its stdin and stdout directly.
    pub fn spawn(mut self) -> Result<Child> {
        self.start()
    }

    fn start(&mut self) -> Result<Child> {
        tracing::debug!(target: "git", args = self.loggable_args(), "started");
        self.command.spawn().map_err(cannot_run)
    }

    /// The command's flags, refs and ids. URLs, settings and messages could hold a secret, so they
    /// are left out.
    fn loggable_args(&self) -> String {
        let is_plain = |arg: &str| {
            !arg.contains("://")
                && arg
                    .chars()
                    .all(|c| c.is_alphanumeric() || "-_./:^+*{}".contains(c))
        };
        let args = self.command.as_std().get_args().skip(2 * SETTINGS.len());
        args.map(|arg| arg.to_str().filter(|arg| is_plain(arg)).unwrap_or("…"))
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Runs git and returns its output, whatever the exit status.
    pub async fn output(mut self) -> Result<Output> {
        let input = std::mem::take(&mut self.input);
        let started = Instant::now();
        let mut child = self.start()?;
        let stdin = child.stdin.take();
        let feed = async {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit status says why.
                let _ = stdin.write_all(&input).await;
            }
        };
        let ((), output) = tokio::join!(feed, child.wait_with_output());
        let output = output.map_err(cannot_run)?;
        tracing::debug!(target: "git", args = self.loggable_args(), status = output.status.code(), took = ?started.elapsed());
        Ok(output)
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let name = self.name.clone();
        let output = self.output().await?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(failed(&name, &output))
        }
    }

    pub async fn line(self) -> Result<String> {
        self.bytes().await.map(|bytes| line(&bytes))
    }

    /// Runs a query for which a failing exit status means "no", and returns `None` in that case.
    pub async fn answer(self) -> Result<Option<String>> {
        let folder = self
            .command
            .as_std()
            .get_current_dir()
            .map(Path::to_owned)
            .unwrap_or_default();
        let name = self.name.clone();
        let output = self.output().await?;
        // A fatal error, such as a typo in git's config, does not mean "no". `root_of` fails if git
        // cannot work here at all.
        match output.status.code() {
            Some(0 | 1) => {}
            Some(..=128) => {
                root_of(&folder).await?;
            }
            _ => return Err(failed(&name, &output)),
        }
        Ok(output.status.success().then(|| line(&output.stdout)))
    }
}

/// The first argument that is no option.
pub fn subcommand<'a>(args: &[&'a str]) -> &'a str {
    let name = args
        .iter()
        .find(|arg| !arg.starts_with('-') && !arg.contains('='));
    name.copied().unwrap_or_default()
}

fn cannot_run(error: std::io::Error) -> Problem {
    Problem::new(Code::Git, format!("cannot run git: {error}")).hint("install git 2.39 or later")
}

/// The error for a failed command. A killed git prints nothing, so its status is reported instead.
pub fn failed(name: &str, Output { status, stderr, .. }: &Output) -> Problem {
    if stderr.is_empty() {
        failure(name, status.to_string().as_bytes())
    } else {
        failure(name, stderr)
    }
}

pub fn failure(name: &str, stderr: &[u8]) -> Problem {
    Problem::new(
        Code::Git,
        format!(
            "git {name} failed: {}",
            without_userinfo(text(stderr).trim())
        ),
    )
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn line(bytes: &[u8]) -> String {
    text(bytes.strip_suffix(b"\n").unwrap_or(bytes))
}

/// The fields of `-z` output.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output
        .split(|byte| *byte == 0)
        .filter(|field| !field.is_empty())
}

/// Encodes `fields` as `-z` input, with a NUL after each.
pub fn terminated<F: AsRef<[u8]>>(fields: impl IntoIterator<Item = F>) -> Vec<u8> {
    fields
        .into_iter()
        .flat_map(|field| [field.as_ref(), b"\0"].concat())
        .collect()
}

//! The Windows driver: no sandbox, and supervision by a job object.

use std::ffi::OsString;
use std::net::TcpListener;
use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use reeve_core::problem::{Code, Problem};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use crate::os;
use crate::spec::{HOME, SandboxSpec, Streams};
use crate::stage::Stage;

/// Programs do not start without these.
const INHERITED: &[&str] = &[
    "SystemRoot",
    "SystemDrive",
    "ComSpec",
    "PATHEXT",
    "ProgramFiles",
    "ProgramData",
];

/// A running job. Windows kills every process in the job when its handle closes, which also happens
/// when its owner dies.
#[derive(Debug)]
pub struct Sandboxed {
    job: Box<dyn ChildWrapper>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// The gateway's socket, if the spec has one.
    pub gateway: Option<TcpListener>,
    stage: Stage,
}

/// Scripts run in the shell of Git for Windows.
fn located(program: &OsString) -> OsString {
    let in_git = || {
        which::which("git")
            .ok()?
            .ancestors()
            .map(|top| top.join("bin/sh.exe"))
            .find(|sh| sh.exists())
    };
    let found = if program == "/bin/sh" {
        in_git()
    } else {
        which::which(program).ok()
    };
    found.map_or_else(|| program.clone(), Into::into)
}

impl SandboxSpec {
    /// Returns once the command has started.
    pub async fn spawn(&self, streams: Streams) -> Result<Sandboxed, Problem> {
        let inherited = INHERITED
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut stage = Stage::build(&self.clone().envs(inherited).env("USERPROFILE", HOME))?;
        let SandboxSpec { argv, env, cwd, .. } = &stage.spec;
        let program = argv.first().map(located).unwrap_or_default();
        let mut command = Command::new(&program);
        command
            .args(argv.iter().skip(1))
            .env_clear()
            .envs(env.iter().cloned())
            .current_dir(cwd);
        let stream = || {
            if streams == Streams::Piped {
                Stdio::piped()
            } else {
                Stdio::inherit()
            }
        };
        command.stdin(stream()).stdout(stream()).stderr(stream());
        // The process starts suspended, so that it cannot start a child before it is in the job.
        let job = CommandWrap::from(command)
            .wrap(KillOnDrop)
            .wrap(JobObject)
            .spawn();
        let failed = |error| {
            Problem::new(
                Code::NotFound,
                format!("cannot run `{}`: {error}", program.display()),
            )
        };
        let mut job = job.map_err(failed)?;
        let (stdin, stdout, stderr) =
            (job.stdin().take(), job.stdout().take(), job.stderr().take());
        Ok(Sandboxed {
            job,
            stdin,
            stdout,
            stderr,
            gateway: stage.gateway.take(),
            stage,
        })
    }
}

impl Sandboxed {
    pub fn staged_folder(&self) -> Option<&std::path::Path> {
        Some(self.stage.spec.working_folder())
    }

    /// Windows has no limits.
    pub fn exceeded(&self) -> Option<Problem> {
        None
    }

    pub(crate) async fn follow_with(self, spec: &SandboxSpec) -> Result<Self, Problem> {
        drop(self);
        spec.spawn(Streams::Piped).await
    }

    /// The command's exit status. By then nothing is left in the job.
    pub async fn wait(&mut self) -> Result<i32, Problem> {
        let status = self.job.inner_mut().wait().await;
        let _ = self.job.start_kill();
        status
            .map(os::status_code)
            .map_err(|error| Problem::new(Code::Io, format!("cannot wait for the job: {error}")))
    }

    /// The console has given Ctrl-C to the command already.
    pub async fn interrupt(&mut self) {}

    pub async fn kill(&mut self) -> Result<i32, Problem> {
        let _ = self.job.start_kill();
        self.wait().await
    }
}

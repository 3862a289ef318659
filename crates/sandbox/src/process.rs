//! The supervisor's side of a sandboxed process.

use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering;

use reeve_core::problem::{Code, Problem};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use crate::ending::Ending;
use crate::launcher::wire::{self, NEXT, Reply, START};
use crate::os;
use crate::plan::{HAS_LAUNCHED, Plan, Streams, has_mounts};
use crate::spare::Fresh;
use crate::stage::Stage;

/// A running sandbox. Everything in it ends when this is dropped or its owner dies, because the
/// sandbox's first process exits as soon as the control socket closes.
#[derive(Debug)]
pub struct Sandboxed {
    launcher: Launcher,
    /// Set once the launcher has said that the command has ended. Otherwise the launcher exits with it.
    status: Option<i32>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// The gateway's socket, if the plan has one.
    pub gateway: Option<TcpListener>,
    _stage: Option<Stage>,
}

#[derive(Debug)]
struct Launcher {
    process: Ending,
    control: UnixStream,
}

impl Plan {
    /// Builds the sandbox, and returns once the command has started in it.
    pub async fn spawn(&self, streams: Streams) -> Result<Sandboxed, Problem> {
        self.spawn_after(streams, at_once()).await
    }

    /// The same, but the command starts only if `leave` succeeds. The sandbox may be built meanwhile.
    pub async fn spawn_after(
        &self,
        streams: Streams,
        leave: impl Future<Output = Result<(), Problem>>,
    ) -> Result<Sandboxed, Problem> {
        if has_mounts(self.level) {
            return launch(self, streams, leave).await;
        }
        leave.await?;
        let mut stage = Stage::build(self)?;
        let started = launch(&stage.plan, streams, at_once()).await?;
        Ok(Sandboxed { gateway: stage.gateway.take(), _stage: Some(stage), ..started })
    }
}

async fn at_once() -> Result<(), Problem> {
    Ok(())
}

async fn launch(
    plan: &Plan,
    streams: Streams,
    leave: impl Future<Output = Result<(), Problem>>,
) -> Result<Sandboxed, Problem> {
    let Fresh { process, control, laid, .. } = Fresh::for_plan(plan).map_err(no_launcher)?;
    let control = control.set_nonblocking(true).and_then(|()| UnixStream::from_std(control)).map_err(no_launcher)?;
    Launcher { process, control }.run(&plan.without_mounts(laid.len()), streams, leave).await
}

fn no_launcher(error: io::Error) -> Problem {
    unavailable(&format!("cannot start its launcher: {error}"))
}

fn unavailable(cause: &str) -> Problem {
    let problem = Problem::new(Code::SandboxUnavailable, format!("the sandbox cannot start: {cause}"));
    #[cfg(target_os = "linux")]
    let problem = problem.hint(crate::linux::fix(cause));
    problem
}

impl Launcher {
    async fn run(
        mut self,
        plan: &Plan,
        streams: Streams,
        leave: impl Future<Output = Result<(), Problem>>,
    ) -> Result<Sandboxed, Problem> {
        let (theirs, ours) = open(streams).map_err(no_launcher)?;
        let ordered = self.order(plan, &theirs).await;
        leave.await?;
        if ordered.is_err() || self.control.write_u8(START).await.is_err() {
            // If it has failed already, its reply says why.
            let _ = self.control.shutdown().await;
        }
        let reply = self.control.async_io(Interest::READABLE, || wire::receive(&self.control)).await;
        let (reply, mut gateway) = reply.unwrap_or_default();
        if reply != Reply::Started as u8 {
            return Err(self.failure(reply).await);
        }
        HAS_LAUNCHED.store(true, Ordering::Relaxed);
        let (stdin, stdout, stderr) = ours;
        let gateway = gateway.pop().map(TcpListener::from);
        Ok(Sandboxed { launcher: self, status: None, stdin, stdout, stderr, gateway, _stage: None })
    }

    async fn order(&mut self, plan: &Plan, streams: &[OwnedFd; 3]) -> io::Result<()> {
        let send = || wire::send(&self.control, 0, &streams.each_ref().map(AsFd::as_fd));
        self.control.async_io(Interest::WRITABLE, send).await?;
        self.control.write_all(&wire::encode(plan)?).await
    }

    async fn failure(mut self, reply: u8) -> Problem {
        let mut cause = Vec::new();
        // A launcher that leaves its order unread resets the socket, after what it has said.
        let _ = self.control.shutdown().await;
        let _ = self.control.read_to_end(&mut cause).await;
        let cause = String::from_utf8_lossy(&cause);
        match self.process.wait().await {
            _ if reply == Reply::NoProgram as u8 => Problem::new(Code::NotFound, cause)
                .hint("to show a program in the sandbox, add its folder to `read` under [sandbox] in config.toml"),
            Ok(status) if cause.is_empty() => unavailable(&format!("its launcher ended with {status}")),
            Ok(_) => unavailable(&cause),
            Err(error) => no_launcher(error),
        }
    }
}

type Ends = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// A command's three streams, and their other ends.
fn open(streams: Streams) -> io::Result<([OwnedFd; 3], Ends)> {
    if streams == Streams::Inherited {
        let own = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
        let [stdin, stdout, stderr] = own.map(|stream| stream.try_clone_to_owned());
        return Ok(([stdin?, stdout?, stderr?], Ends::default()));
    }
    let ((stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr)) = (io::pipe()?, io::pipe()?, io::pipe()?);
    let ends = (
        Some(ChildStdin::from_std(OwnedFd::from(to_stdin).into())?),
        Some(ChildStdout::from_std(OwnedFd::from(from_stdout).into())?),
        Some(ChildStderr::from_std(OwnedFd::from(from_stderr).into())?),
    );
    Ok(([stdin.into(), stdout.into(), stderr.into()], ends))
}

impl Sandboxed {
    /// The command's exit status, as a shell gives it. By then nothing that it started can act.
    pub async fn wait(&mut self) -> Result<i32, Problem> {
        let mut reply = [0; 2];
        if self.status.is_none()
            && self.launcher.control.read(&mut reply).await.is_ok_and(|length| length == 2)
            && reply[0] == Reply::Ended as u8
        {
            self.status = Some(reply[1].into());
            self.launcher.process.note_end();
        }
        if let Some(status) = self.status {
            return Ok(status);
        }
        let status = self.launcher.process.wait().await;
        let status = status.map_err(|error| Problem::new(Code::Io, format!("cannot wait for the sandbox: {error}")))?;
        Ok(os::status_code(status))
    }

    /// Starts the command of `plan`, which holds what this one's did: in the same sandbox, if that still stands.
    pub(crate) async fn follow_with(mut self, plan: &Plan) -> Result<Self, Problem> {
        if self.status.is_some() && self.launcher.control.write_u8(NEXT).await.is_ok() {
            return self.launcher.run(&plan.without_mounts(plan.mounts.len()), Streams::Piped, at_once()).await;
        }
        self.kill().await?;
        plan.spawn(Streams::Piped).await
    }

    /// Sends SIGINT to the command's process group.
    pub async fn interrupt(&mut self) {
        // This fails only when the sandbox has ended already.
        let _ = self.launcher.control.write_u8(libc::SIGINT as u8).await;
    }

    /// Kills everything in the sandbox, and waits until none of it can act. The kernel may still be clearing it away.
    pub async fn kill(&mut self) -> Result<i32, Problem> {
        let _ = self.launcher.control.shutdown().await;
        self.wait().await
    }
}

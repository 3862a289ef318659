//! The supervisor's side of a sandboxed process.

use std::io;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::process::Stdio;

use reeve_core::problem::{Code, Problem};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use crate::launcher::LAUNCHER;
use crate::launcher::wire::{self, NEXT, Reply};
use crate::limits::{self, Watch};
use crate::os;
use crate::spec::{SandboxSpec, Streams, has_mounts};
use crate::stage::Stage;

/// A running sandbox. Everything in it ends when this is dropped or its owner dies, because the
/// sandbox's first process exits as soon as the control socket closes.
#[derive(Debug)]
pub struct Sandboxed {
    launcher: Launcher,
    /// Set if the command has ended and the sandbox stays for another. Otherwise the launcher exits
    /// with the command.
    status: Option<i32>,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// The gateway's socket, if the spec has one.
    pub gateway: Option<TcpListener>,
    watch: Option<Watch>,
    stage: Option<Stage>,
}

#[derive(Debug)]
struct Launcher {
    process: Child,
    control: UnixStream,
}

impl SandboxSpec {
    /// Builds the sandbox, and returns once the command has started in it.
    pub async fn spawn(&self, streams: Streams) -> Result<Sandboxed, Problem> {
        // The arguments and the environment may hold a secret.
        tracing::debug!(target: "sandbox", program = ?self.argv.first(), level = %self.level, "starting");
        let mut written = self.written_folders();
        if has_mounts(self.level) {
            let launcher = Launcher::spawn().map_err(no_launcher)?;
            return launcher.run(self, streams).await?.watched(self, written);
        }
        let mut stage = Stage::build(self)?;
        written.push(stage.folder.path().to_owned());
        let launcher = Launcher::spawn().map_err(no_launcher)?;
        let started = launcher.run(&stage.spec, streams).await?;
        let started = Sandboxed {
            gateway: stage.gateway.take(),
            stage: Some(stage),
            ..started
        };
        started.watched(self, written)
    }
}

fn no_launcher(error: io::Error) -> Problem {
    unavailable(&format!("cannot start its launcher: {error}"))
}

fn unavailable(cause: &str) -> Problem {
    let problem = Problem::new(
        Code::SandboxUnavailable,
        format!("the sandbox cannot start: {cause}"),
    );
    #[cfg(target_os = "linux")]
    let problem = problem.hint(crate::linux::namespaces_fix());
    problem
}

impl Launcher {
    fn spawn() -> io::Result<Self> {
        let (control, theirs) = std::os::unix::net::UnixStream::pair()?;
        let mut command = os::this_program()?;
        command.arg0(LAUNCHER).env_clear().current_dir("/");
        command
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // In its own session the launcher has no terminal. So it gets no Ctrl-C, which the
        // supervisor handles, and the command cannot type into the user's shell.
        // SAFETY: setsid is async-signal-safe, and the closure touches nothing else.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        control.set_nonblocking(true)?;
        Ok(Self {
            control: UnixStream::from_std(control)?,
            process: command.spawn()?,
        })
    }

    /// Sends the spec, and waits until its command has started.
    async fn run(mut self, spec: &SandboxSpec, streams: Streams) -> Result<Sandboxed, Problem> {
        let (theirs, (stdin, stdout, stderr)) = open(streams).map_err(no_launcher)?;
        let sent = self.send(spec, &theirs).await;
        if sent.is_err() {
            // If the launcher has already failed, its reply says why.
            let _ = self.control.shutdown().await;
        }
        let reply = self
            .control
            .async_io(Interest::READABLE, || wire::receive(&self.control))
            .await;
        let (reply, mut descriptors) = reply.unwrap_or_default();
        if reply != Reply::Started as u8 {
            return Err(self.failure(reply).await);
        }
        let gateway = descriptors.pop().map(TcpListener::from);
        Ok(Sandboxed {
            launcher: self,
            status: None,
            stdin,
            stdout,
            stderr,
            gateway,
            watch: None,
            stage: None,
        })
    }

    async fn send(&mut self, spec: &SandboxSpec, streams: &[OwnedFd; 3]) -> io::Result<()> {
        let send_streams = || wire::send(&self.control, 0, &streams.each_ref().map(AsFd::as_fd));
        self.control
            .async_io(Interest::WRITABLE, send_streams)
            .await?;
        self.control.write_all(&wire::encode(spec)?).await
    }

    async fn failure(mut self, reply: u8) -> Problem {
        let mut cause = Vec::new();
        // A launcher that exits without reading its request resets the socket after sending the
        // cause, so a read error is ignored.
        let _ = self.control.shutdown().await;
        let _ = self.control.read_to_end(&mut cause).await;
        let cause = String::from_utf8_lossy(&cause);
        match self.process.wait().await {
            _ if reply == Reply::NoProgram as u8 => Problem::new(Code::NotFound, cause)
                .hint("to show a program in the sandbox, add its folder to `read` under [sandbox] in config.toml"),
            #[cfg(target_os = "linux")]
            _ if reply == Reply::NoLandlock as u8 => unavailable(&cause).hint(crate::linux::LANDLOCK_FIX),
            Ok(status) if cause.is_empty() => unavailable(&format!("its launcher ended with {status}")),
            Ok(_) => unavailable(&cause),
            Err(error) => no_launcher(error),
        }
    }

    async fn wait(&mut self) -> Result<i32, Problem> {
        let status = self.process.wait().await;
        let status = status.map_err(|error| {
            Problem::new(Code::Io, format!("cannot wait for the sandbox: {error}"))
        })?;
        Ok(os::status_code(status))
    }
}

type Ends = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

/// A command's three streams, and their other ends.
fn open(streams: Streams) -> io::Result<([OwnedFd; 3], Ends)> {
    if streams == Streams::Inherited {
        let own = [
            rustix::stdio::stdin(),
            rustix::stdio::stdout(),
            rustix::stdio::stderr(),
        ];
        let [stdin, stdout, stderr] = own.map(|stream| stream.try_clone_to_owned());
        return Ok(([stdin?, stdout?, stderr?], Ends::default()));
    }
    let (stdin, to_stdin) = io::pipe()?;
    let (from_stdout, stdout) = io::pipe()?;
    let (from_stderr, stderr) = io::pipe()?;
    let ends = (
        Some(ChildStdin::from_std(OwnedFd::from(to_stdin).into())?),
        Some(ChildStdout::from_std(OwnedFd::from(from_stdout).into())?),
        Some(ChildStderr::from_std(OwnedFd::from(from_stderr).into())?),
    );
    Ok(([stdin.into(), stdout.into(), stderr.into()], ends))
}

impl Sandboxed {
    /// The command's working folder, if the sandbox has no mounts and so has moved it.
    pub fn staged_folder(&self) -> Option<&std::path::Path> {
        self.stage.as_ref().map(|stage| stage.spec.working_folder())
    }

    fn watched(mut self, spec: &SandboxSpec, written: Vec<PathBuf>) -> Result<Self, Problem> {
        if let Some(launcher) = self.launcher.process.id() {
            let control = self.launcher.control.as_fd().try_clone_to_owned();
            let control = control.map_err(no_launcher)?.into();
            self.watch = limits::watch(spec, written, launcher, control);
        }
        Ok(self)
    }

    /// Set if the sandbox was ended because it went past a limit.
    pub fn exceeded(&self) -> Option<Problem> {
        self.watch.as_ref()?.exceeded()
    }

    /// The command's exit status, as a shell gives it. By then nothing that it started can act.
    pub async fn wait(&mut self) -> Result<i32, Problem> {
        if self.status.is_none() {
            let mut reply = [0; 2];
            let read = self.launcher.control.read(&mut reply).await;
            if matches!(read, Ok(2)) && reply[0] == Reply::Ended as u8 {
                self.status = Some(reply[1].into());
            }
        }
        match self.status {
            Some(status) => Ok(status),
            None => self.launcher.wait().await,
        }
    }

    /// Starts the command of `spec`, which must have the same mounts as this sandbox. Reuses the
    /// sandbox if it is still running.
    pub(crate) async fn follow_with(mut self, spec: &SandboxSpec) -> Result<Self, Problem> {
        if self.status.is_some() {
            let announced = self.launcher.control.write_u8(NEXT).await;
            if announced.is_ok() {
                return self.launcher.run(spec, Streams::Piped).await;
            }
        }
        self.kill().await?;
        spec.spawn(Streams::Piped).await
    }

    /// Sends SIGINT to the command's process group.
    pub async fn interrupt(&mut self) {
        // This fails only when the sandbox has ended already.
        let _ = self.launcher.control.write_u8(libc::SIGINT as u8).await;
    }

    /// Kills everything in the sandbox, and waits until it is gone.
    pub async fn kill(&mut self) -> Result<i32, Problem> {
        let _ = self.launcher.control.shutdown().await;
        let status = self.launcher.wait().await?;
        Ok(self.status.unwrap_or(status))
    }
}

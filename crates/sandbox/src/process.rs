//! The supervisor's side of a sandboxed process.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::SandboxLevel;
use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};

use crate::launcher::{LAUNCHER, Reply};
use crate::os;
use crate::plan::{Plan, Streams};
use crate::stage::Stage;

/// A running sandbox. Everything in it ends when this is dropped or its owner dies, because the
/// sandbox's first process exits as soon as the control socket closes.
#[derive(Debug)]
pub struct Sandboxed {
    launcher: Child,
    control: UnixStream,
    pub stdin: Option<ChildStdin>,
    pub stdout: Option<ChildStdout>,
    pub stderr: Option<ChildStderr>,
    /// The gateway's socket, if the plan has one.
    pub gateway: Option<TcpListener>,
    _stage: Option<Stage>,
}

impl Plan {
    /// Builds the sandbox, and returns once the command has started in it.
    pub async fn spawn(&self, streams: Streams) -> Result<Sandboxed, Problem> {
        let failed = |error: std::io::Error| unavailable(&format!("cannot start its launcher: {error}"));
        let has_mounts = cfg!(target_os = "linux") && self.level == SandboxLevel::Namespaces;
        let mut stage = (!has_mounts).then(|| Stage::build(self)).transpose()?;
        let (mut control, theirs) = UnixStream::pair().map_err(failed)?;
        let mut launcher = start_launcher(theirs, streams).map_err(failed)?;
        let plan = serde_json::to_vec(stage.as_ref().map_or(self, |stage| &stage.plan))
            .map_err(|error| failed(error.into()))?;
        control.write_u64(plan.len() as u64).await.map_err(failed)?;
        control.write_all(&plan).await.map_err(failed)?;

        let (reply, gateway) = control.async_io(Interest::READABLE, || receive(&control)).await.map_err(failed)?;
        if reply != Reply::Started as u8 {
            let mut cause = String::new();
            control.read_to_string(&mut cause).await.map_err(failed)?;
            let status = launcher.wait().await.map_err(failed)?;
            return Err(match reply {
                _ if reply == Reply::NoProgram as u8 => Problem::new(Code::NotFound, cause)
                    .hint("to show a program in the sandbox, add its folder to `read` under [sandbox] in config.toml"),
                _ if cause.is_empty() => unavailable(&format!("its launcher ended with {status}")),
                _ => unavailable(&cause),
            });
        }
        let (stdin, stdout, stderr) = (launcher.stdin.take(), launcher.stdout.take(), launcher.stderr.take());
        let gateway = gateway.map(TcpListener::from).or_else(|| stage.as_mut()?.gateway.take());
        Ok(Sandboxed { launcher, control, stdin, stdout, stderr, gateway, _stage: stage })
    }
}

fn unavailable(cause: &str) -> Problem {
    let problem = Problem::new(Code::SandboxUnavailable, format!("the sandbox cannot start: {cause}"));
    #[cfg(target_os = "linux")]
    let problem = problem.hint(crate::linux::fix(cause));
    problem
}

fn start_launcher(control: UnixStream, streams: Streams) -> std::io::Result<Child> {
    let control = control.into_std()?;
    control.set_nonblocking(false)?;
    let number = control.as_raw_fd();
    let mut command = os::this_program()?;
    command.arg0(LAUNCHER).arg(number.to_string()).env_clear().current_dir("/");
    streams.give_to(&mut command);
    // SAFETY: the closure makes two async-signal-safe calls, one on a descriptor that stays open until
    // `spawn` returns.
    unsafe {
        command.pre_exec(move || {
            // Away from the terminal it misses Ctrl-C, which is the supervisor's to handle, and can type nothing.
            rustix::process::setsid()?;
            Ok(rustix::io::fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::empty())?)
        });
    }
    command.spawn()
}

/// The launcher's one-byte reply (0 if it died first), and the descriptor that came with it.
fn receive(control: &UnixStream) -> std::io::Result<(u8, Option<OwnedFd>)> {
    let mut reply = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = RecvFlags::empty();
    rustix::net::recvmsg(control, &mut [IoSliceMut::new(&mut reply)], &mut ancillary, flags)?;
    let descriptor = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok((reply[0], descriptor))
}

impl Sandboxed {
    /// The command's exit status, as a shell gives it. By then nothing is left in the sandbox.
    pub async fn wait(&mut self) -> Result<i32, Problem> {
        let status = self.launcher.wait().await;
        let status = status.map_err(|error| Problem::new(Code::Io, format!("cannot wait for the sandbox: {error}")))?;
        Ok(os::status_code(status))
    }

    /// Sends SIGINT to the command's process group.
    pub async fn interrupt(&mut self) {
        // This fails only when the sandbox has ended already.
        let _ = self.control.write_u8(libc::SIGINT as u8).await;
    }

    /// Kills everything in the sandbox, and waits until it is gone.
    pub async fn kill(&mut self) -> Result<i32, Problem> {
        let _ = self.control.shutdown().await;
        self.wait().await
    }
}

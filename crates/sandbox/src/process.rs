//! The supervisor's side of a sandboxed process.

use std::io::IoSliceMut;
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use reeve_core::problem::{Code, Problem};
use rustix::io::FdFlags;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use crate::linux::{self, Reply};
use crate::plan::Plan;

/// What a process gets as its standard streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    Piped,
    Inherited,
}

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
}

impl Plan {
    /// Builds the sandbox, and returns once the command has started in it.
    pub async fn spawn(&self, streams: Streams) -> Result<Sandboxed, Problem> {
        let failed = |error: std::io::Error| linux::unavailable(&format!("cannot start its launcher: {error}"));
        let (mut control, theirs) = UnixStream::pair().map_err(failed)?;
        let mut launcher = start_launcher(theirs, streams).map_err(failed)?;
        let plan = serde_json::to_vec(self).map_err(|error| failed(error.into()))?;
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
                _ if cause.is_empty() => linux::unavailable(&format!("its launcher ended with {status}")),
                _ => linux::unavailable(&cause),
            });
        }
        let (stdin, stdout, stderr) = (launcher.stdin.take(), launcher.stdout.take(), launcher.stderr.take());
        Ok(Sandboxed { launcher, control, stdin, stdout, stderr, gateway: gateway.map(TcpListener::from) })
    }
}

fn start_launcher(control: UnixStream, streams: Streams) -> std::io::Result<Child> {
    let control = control.into_std()?;
    control.set_nonblocking(false)?;
    let number = control.as_raw_fd();
    let stream = || if streams == Streams::Piped { Stdio::piped() } else { Stdio::inherit() };
    let mut command = Command::new("/proc/self/exe");
    command.arg0(linux::LAUNCHER).arg(number.to_string()).env_clear().current_dir("/");
    // In a group of its own it misses the terminal's Ctrl-C, which is the supervisor's to handle.
    command.process_group(0).stdin(stream()).stdout(stream()).stderr(stream());
    // SAFETY: the closure makes one async-signal-safe call, on a descriptor that stays open until
    // `spawn` returns.
    unsafe {
        command.pre_exec(move || Ok(rustix::io::fcntl_setfd(BorrowedFd::borrow_raw(number), FdFlags::empty())?));
    }
    command.spawn()
}

/// The launcher's one-byte reply (0 if it died first), and the descriptor that came with it.
fn receive(control: &UnixStream) -> std::io::Result<(u8, Option<OwnedFd>)> {
    let mut reply = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(control, &mut [IoSliceMut::new(&mut reply)], &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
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
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)))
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

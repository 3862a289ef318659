//! reeve runs itself again as a launcher, which builds the sandbox, starts the command, and ends all
//! that is left when the command or the supervisor does.

pub mod init;
mod reaper;

use std::fmt::Display;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::exit;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::plan::Plan;

/// The launcher's `argv[0]`.
pub const LAUNCHER: &str = "reeve-sandbox-launcher";

/// The first byte that the launcher sends. After a failure, the cause follows as text.
#[derive(Clone, Copy)]
pub enum Reply {
    Started = 1,
    Failed = 2,
    NoProgram = 3,
}

/// A step of the launch that failed, and the kernel's reason.
pub struct Failure {
    reply: Reply,
    cause: String,
}

/// Names the step that an error came from.
pub trait During<T> {
    fn during(self, step: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure { reply: Reply::Failed, cause: format!("cannot {step}: {error}") })
    }
}

pub fn serve() {
    let mut args = std::env::args_os();
    if args.next().is_none_or(|name| name != LAUNCHER) {
        return;
    }
    let Some(number) = args.next().and_then(|number| number.to_str()?.parse::<RawFd>().ok()) else { exit(2) };
    // SAFETY: the supervisor left this descriptor open for the launcher, and nothing else here uses it.
    let mut control = unsafe { UnixStream::from_raw_fd(number) };
    match launch(&mut control) {
        Ok(status) => exit(status),
        Err(Failure { reply, cause }) => {
            let _ = control.write_all(&[&[reply as u8], cause.as_bytes()].concat());
            exit(1)
        }
    }
}

fn launch(control: &mut UnixStream) -> Result<i32, Failure> {
    let plan = read_plan(control).during("read the plan")?;
    match &plan.setting {
        Some(setting) => reaper::supervise(&plan, setting, control),
        #[cfg(target_os = "linux")]
        None => crate::linux::launch(&plan, control),
        #[cfg(not(target_os = "linux"))]
        None => Err("it is not laid out").during("start the plan"),
    }
}

fn read_plan(control: &mut UnixStream) -> std::io::Result<Plan> {
    let mut length = [0; 8];
    control.read_exact(&mut length)?;
    let mut plan = Vec::new();
    Read::by_ref(control).take(u64::from_be_bytes(length)).read_to_end(&mut plan)?;
    Ok(serde_json::from_slice(&plan)?)
}

/// Hands the gateway's socket out. It still belongs to this network, so no relay is needed.
pub fn report_start(control: &UnixStream, gateway: Option<TcpListener>) -> rustix::io::Result<usize> {
    let descriptors: Vec<_> = gateway.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    rustix::net::sendmsg(control, &[IoSlice::new(&[Reply::Started as u8])], &mut ancillary, SendFlags::empty())
}

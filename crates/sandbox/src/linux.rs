//! The Linux driver. reeve runs itself again as a launcher, which enters new namespaces and forks
//! the sandbox's first process. That builds the root, confines itself, and starts the command.

mod confine;
mod init;
mod namespaces;
mod rootfs;
mod seccomp;

use std::fmt::Display;
use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::exit;

use reeve_core::problem::{Code, Problem};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::plan::{GATEWAY, Plan};

/// The launcher's `argv[0]`.
pub(crate) const LAUNCHER: &str = "reeve-sandbox-launcher";

/// The first byte that the launcher sends. After a failure, the cause follows as text.
#[derive(Clone, Copy)]
pub(crate) enum Reply {
    Started = 1,
    Failed = 2,
    NoProgram = 3,
}

/// A step of the launch that failed, and the kernel's reason.
struct Failure {
    reply: Reply,
    cause: String,
}

/// Names the step that an error came from.
trait During<T> {
    fn during(self, step: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure { reply: Reply::Failed, cause: format!("cannot {step}: {error}") })
    }
}

/// If this process was started as a launcher, does that job and exits. Call it first in `main`:
/// a process with threads cannot enter a user namespace.
pub fn serve_launch() {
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
    namespaces::enter()?;
    if let Some(first) = namespaces::fork()? {
        return init::reap_until(first);
    }
    rootfs::build(&plan)?;
    namespaces::raise_loopback()?;
    let gateway = plan.gateway.then(|| TcpListener::bind(GATEWAY)).transpose().during("open the gateway's port")?;
    confine::this_process(&plan)?;
    let command = init::start(&plan)?;
    report_start(control, gateway).during("reach the supervisor")?;
    init::obey(control.try_clone().during("watch the supervisor")?, command)?;
    init::reap_until(command)
}

fn read_plan(control: &mut UnixStream) -> std::io::Result<Plan> {
    let mut length = [0; 8];
    control.read_exact(&mut length)?;
    let mut plan = Vec::new();
    Read::by_ref(control).take(u64::from_be_bytes(length)).read_to_end(&mut plan)?;
    Ok(serde_json::from_slice(&plan)?)
}

/// Hands the gateway's socket out. It still belongs to this network, so no relay is needed.
fn report_start(control: &UnixStream, gateway: Option<TcpListener>) -> rustix::io::Result<usize> {
    let descriptors: Vec<_> = gateway.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    }
    rustix::net::sendmsg(control, &[IoSlice::new(&[Reply::Started as u8])], &mut ancillary, SendFlags::NOSIGNAL)
}

/// A launch that failed for `cause`, with the fix that this machine's settings point to.
pub(crate) fn unavailable(cause: &str) -> Problem {
    let is = |setting: &str, value: &str| {
        std::fs::read_to_string(format!("/proc/sys/{setting}")).is_ok_and(|text| text.trim() == value)
    };
    let fix = if cause.contains("Landlock") {
        "use Linux 5.19 or later, with `landlock` in the kernel's `lsm=` list"
    } else if is("user/max_user_namespaces", "0") {
        "user namespaces are off; as root, run `sysctl -w user.max_user_namespaces=15000`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are off; as root, run `sysctl -w kernel.unprivileged_userns_clone=1`"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces; give reeve a profile with `userns,` (see docs/sandbox.md), \
         or as root run `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`"
    } else {
        "reeve needs user namespaces; in Docker, pass `--security-opt seccomp=unconfined \
         --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
    };
    Problem::new(Code::SandboxUnavailable, format!("the sandbox cannot start: {cause}")).hint(fix)
}

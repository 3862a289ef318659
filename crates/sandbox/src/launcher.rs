//! reeve runs itself again as a launcher, which builds the sandbox, starts the command, and ends all
//! that is left when the command or the supervisor does.

pub mod init;
mod reaper;
pub mod wire;

use std::fmt::Display;
use std::io::Write;
use std::net::TcpListener;
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::process::exit;

use self::wire::{Message, Order, Reply};

/// The launcher's `argv[0]`.
pub const LAUNCHER: &str = "reeve-sandbox-launcher";
/// Its argument if the plan will be for namespaces, which it can enter before the plan arrives.
pub const IN_NAMESPACES: &str = "namespaces";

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
    if args.next().is_some_and(|name| name == LAUNCHER) {
        run(args.next().is_some_and(|mode| mode == IN_NAMESPACES));
    }
}

pub fn run(in_namespaces: bool) -> ! {
    // SAFETY: the supervisor made the standard input a socket, and nothing else here uses it.
    let mut control = unsafe { UnixStream::from_raw_fd(libc::STDIN_FILENO) };
    let launched = match in_namespaces {
        #[cfg(target_os = "linux")]
        true => crate::linux::launch(&control),
        _ => read_order(&control).and_then(|order| reaper::supervise(order, &control)),
    };
    match launched {
        Ok(status) => exit(status),
        Err(Failure { reply, cause }) => {
            let _ = control.write_all(&[&[reply as u8], cause.as_bytes()].concat());
            exit(1)
        }
    }
}

pub fn read_order(control: &UnixStream) -> Result<Order, Failure> {
    match read(control)? {
        Message::Order(order) => Ok(*order),
        Message::Mounts(_) => Err("mounts came in its place").during("read the plan"),
    }
}

pub fn read(control: &UnixStream) -> Result<Message, Failure> {
    Message::read(control).during("read the plan")
}

pub fn await_start(control: &UnixStream) -> Result<(), Failure> {
    let (byte, _) = wire::receive(control).during("wait for the supervisor")?;
    (byte == wire::START).then_some(()).ok_or("it has left").during("wait for the supervisor")
}

/// Hands the gateway's socket out. It still belongs to this network, so no relay is needed.
pub fn report_start(control: &UnixStream, gateway: Option<TcpListener>) -> Result<(), Failure> {
    let descriptors: Vec<_> = gateway.iter().map(AsFd::as_fd).collect();
    wire::send(control, Reply::Started as u8, &descriptors).during("reach the supervisor")
}

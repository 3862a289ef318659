//! Starts the command, passes signals on to it, and waits for it.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

use super::{During, Failure, Reply};
use crate::plan::Plan;

pub fn start(plan: &Plan) -> Result<Pid, Failure> {
    let (program, args) = plan.argv.split_first().ok_or("the plan names none").during("start a command")?;
    std::env::set_current_dir(&plan.cwd).during(format_args!("enter {}", plan.cwd.display()))?;
    let child = Command::new(program).args(args).envs(plan.env.iter().cloned()).process_group(0).spawn();
    let child = child.during(format_args!("run `{}` in the sandbox", program.display()));
    child.map(|child| Pid::from_child(&child)).map_err(|failure| Failure { reply: Reply::NoProgram, ..failure })
}

/// Passes each byte from the supervisor on to `command` as a signal, and calls `end` when the
/// socket closes. Unlike a parent-death signal, that does not depend on which thread started it.
pub fn obey(control: &UnixStream, command: Pid, end: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let mut control = control.try_clone().during("watch the supervisor")?;
    let watch = move || {
        let mut number = [0];
        while control.read_exact(&mut number).is_ok() {
            if let Some(signal) = Signal::from_named_raw(number[0].into()) {
                let _ = rustix::process::kill_process_group(command, signal);
            }
        }
        end();
    };
    std::thread::Builder::new().spawn(watch).map(drop).during("watch the supervisor")
}

/// Reaps children, orphans too, until `last` ends. Returns its status as a shell would.
pub fn reap_until(last: Pid) -> Result<i32, Failure> {
    loop {
        match rustix::process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == last => {
                return Ok(status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0)));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error).during("wait for the command"),
        }
    }
}

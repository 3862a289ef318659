//! The Linux driver. The launcher enters new namespaces and forks
//! the sandbox's first process. That builds the root, confines itself, and starts each command.

pub mod confine;
mod namespaces;
mod rootfs;
mod seccomp;

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::net::UnixStream;

use rustix::process::{Resource, Rlimit};

use crate::Limits;
use crate::launcher::wire::{Reply, Request};
use crate::launcher::{During, Failure, init, read_request, report_start};
use crate::spec::GATEWAY;

/// The first request decides what the sandbox holds. A later request only starts a command in it.
pub fn launch(mut request: Request, mut control: &UnixStream) -> Result<i32, Failure> {
    namespaces::enter()?;
    if let Some(limited) = &request.spec.limited {
        back_up_limits(limited.limits);
    }
    if let Some(first) = namespaces::fork()? {
        // The supervisor reads the command's streams to end-of-file, which an open copy here would
        // delay.
        drop(request);
        return init::reap_until(first);
    }
    // The launcher's session has no id in this pid namespace, which job control needs.
    rustix::process::setsid().during("start a session")?;
    rootfs::build(&request.spec.mounts)?;
    namespaces::raise_loopback()?;
    let mut gateway = if request.spec.gateway {
        Some(TcpListener::bind(GATEWAY).during("open the gateway's port")?)
    } else {
        None
    };
    confine::this_process(&request.spec.mounts)?;
    loop {
        let command = init::start(&request)?;
        report_start(control, gateway.take())?;
        let watch = init::supervise_command(control, command, end_all)?;
        let status = init::reap_until(command)?;
        if !request.spec.stays || !init::is_alone() {
            return Ok(status);
        }
        control
            .write_all(&[Reply::Ended as u8, status as u8])
            .during("reach the supervisor")?;
        drop(request);
        watch
            .join()
            .map_err(|_| "it panicked")
            .during("watch the supervisor")?;
        request = read_request(control)?;
    }
}

/// Has the kernel contain what grows faster than the supervisor measures.
fn back_up_limits(limits: Limits) {
    // If the machine runs out of memory, the sandbox is ended first.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // This counts the threads of the user namespace, and a JVM has dozens.
    let threads = limits.processes().saturating_mul(4).max(4096);
    let inherited = rustix::process::getrlimit(Resource::Nproc).current;
    let most = Some(threads.min(inherited.unwrap_or(u64::MAX)));
    let limit = Rlimit {
        current: most,
        maximum: most,
    };
    // Lowering a limit cannot fail.
    let _ = rustix::process::setrlimit(Resource::Nproc, limit);
}

/// When the first process exits, the kernel kills all the others, and waits for them.
fn end_all() {
    std::process::exit(128 + libc::SIGKILL);
}

pub const LANDLOCK_FIX: &str =
    "use Linux 5.19 or later (6.7 for Landlock alone), with `landlock` in the kernel's `lsm=` list";

/// The likely fix, judging by this machine's sysctls, for a launch that could not create its
/// namespaces.
pub fn namespaces_fix() -> String {
    let setting =
        |name: &str| std::fs::read_to_string(format!("/proc/sys/{name}")).unwrap_or_default();
    fix_for(
        setting,
        &std::env::current_exe()
            .unwrap_or_default()
            .to_string_lossy(),
    )
}

fn fix_for(setting: impl Fn(&str) -> String, program: &str) -> String {
    let is = |name: &str, value: &str| setting(name).trim() == value;
    let fix = if is("user/max_user_namespaces", "0") {
        "user namespaces are off; as root, run `sysctl -w user.max_user_namespaces=15000`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are off; as root, run `sysctl -w kernel.unprivileged_userns_clone=1`"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        &format!(
            "AppArmor restricts user namespaces. Save this as /etc/apparmor.d/reeve, \
             and run `sudo apparmor_parser -r /etc/apparmor.d/reeve`:\n\n\
             abi <abi/4.0>,\ninclude <tunables/global>\nprofile reeve {program:?} flags=(unconfined) {{\n  userns,\n}}\n"
        )
    } else {
        "reeve needs user namespaces; in Docker, pass `--security-opt seccomp=unconfined \
         --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
    };
    format!(
        "{fix}\nFor a weaker sandbox that needs none, set `level = \"landlock\"` under [sandbox] in config.toml"
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn on_ubuntu_the_fix_is_a_profile_for_this_very_program() {
        let fix = super::fix_for(|_| "1\n".to_owned(), "/opt/my tools/reeve");
        assert!(
            fix.contains(
                "profile reeve \"/opt/my tools/reeve\" flags=(unconfined) {\n  userns,\n}"
            ),
            "{fix}"
        );
    }
}

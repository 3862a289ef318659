//! Permanently drops every privilege that building the sandbox needed.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::process::DumpableBehavior;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{During, Failure, seccomp};
use crate::launcher::wire::Reply;
use crate::spec::{Holds, Mount};
use crate::stage::{Right, Setting};

/// The first Landlock ABI that lets a file move between folders, which every build tool needs.
const REQUIRED: ABI = ABI::V2;
const WANTED: ABI = ABI::V9;

/// The first Landlock ABI that has rules for TCP.
const REQUIRED_ALONE: ABI = ABI::V4;

/// For the first process of the namespaces.
pub fn this_process(mounts: &[Mount]) -> Result<(), Failure> {
    forbid_tracing_and_inheritance()?;
    drop_capabilities()?;
    landlock(mounts)
        .during("apply Landlock")
        .map_err(|failure| failure.replied_as(Reply::NoLandlock))?;
    seccomp::apply(false)
}

/// For Landlock alone.
pub fn this_thread(setting: &Setting) -> Result<(), Failure> {
    drop_capabilities()?;
    landlock_alone(setting)
        .during("apply Landlock")
        .map_err(|failure| failure.replied_as(Reply::NoLandlock))?;
    seccomp::apply(true)
}

pub fn forbid_tracing_and_inheritance() -> Result<(), Failure> {
    // The command shares this process's user, and must not trace it or borrow its control socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
        .during("refuse tracing")?;
    keep_descriptors_from_children().during("close inherited files")
}

fn drop_capabilities() -> Result<(), Failure> {
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(
        None,
        CapabilitySets {
            effective: none,
            permitted: none,
            inheritable: none,
        },
    )
    .during("drop capabilities")?;
    rustix::thread::set_no_new_privs(true).during("forbid new privileges")
}

fn keep_descriptors_from_children() -> std::io::Result<()> {
    // SAFETY: with this flag close_range only marks descriptors, so none that Rust owns is closed.
    let result = unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            libc::c_uint::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(std::io::Error::last_os_error())
    }
}

/// A second layer of protection behind the mounts. It also stops what they cannot: reopening a
/// standard stream's file through /proc, and, on newer kernels, connecting to a socket in a
/// read-only folder.
fn landlock(mounts: &[Mount]) -> Result<(), RulesetError> {
    let granted = mounts.iter().filter(|mount| {
        matches!(
            mount.holds,
            Holds::Scratch
                | Holds::Host { writable: true, .. }
                | Holds::Rebound { writable: true, .. }
                | Holds::Overlay { work: Some(_), .. }
        )
    });
    let writable = granted
        .map(|mount| Path::new(&mount.at))
        .chain(["/tmp", "/dev"].map(Path::new));
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::from_read(REQUIRED)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(WANTED)))?
        .restrict_self()
        .map(drop)
}

/// The only file and network rules at the level that has no mounts.
fn landlock_alone(setting: &Setting) -> Result<(), RulesetError> {
    let with = |wanted| {
        setting
            .rights
            .iter()
            .filter(move |(_, right)| *right == wanted)
            .map(|(path, _)| Path::new(path))
    };
    let readable = with(Right::Read).chain(["/proc", "/dev/random", "/dev/urandom"].map(Path::new));
    let writable = with(Right::Write).chain(["/dev/null", "/dev/zero", "/dev/full"].map(Path::new));
    let gateway = setting
        .port
        .map(|port| Ok::<_, RulesetError>(NetPort::new(port, AccessNet::ConnectTcp)));
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(REQUIRED_ALONE))?
        .handle_access(AccessNet::from_all(REQUIRED_ALONE))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(WANTED))?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(REQUIRED)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(WANTED)))?
        .add_rules(gateway)?
        .restrict_self()
        .map(drop)
}

//! Builds a root that holds only what the spec lists, and moves into it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

use super::{During, Failure};
use crate::spec::{Holds, Mount};

/// While the root is built, the host and the sandbox lie side by side on a staging file system.
const OLD: &str = "/old";
const NEW: &str = "/new";
const MASK_FILE: &str = "/mask-file";
const MASK_FOLDER: &str = "/mask-folder";

const DEVICES: &[&str] = &["null", "zero", "full", "random", "urandom", "tty"];

const WRITABLE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
const READ_ONLY: u64 = WRITABLE | libc::MOUNT_ATTR_RDONLY;

pub fn build(mounts: &[Mount]) -> Result<(), Failure> {
    stage().during("prepare a new root")?;
    devices().during("make /dev")?;
    // Read-only, because the host's root may write /proc/sys even without capabilities. The
    // kernel allows this mount only while the host's /proc is still in the namespace.
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    fs::create_dir(inside("/proc")).during("make /proc")?;
    mount::mount("proc", inside("/proc"), "proc", flags, None).during("mount /proc")?;
    mount_tmpfs(&inside("/tmp"), c"mode=1777").during("mount /tmp")?;
    for mount in mounts {
        place(mount).during(format_args!("mount {}", mount.at.display()))?;
    }
    enter().during("enter the new root")
}

fn stage() -> io::Result<()> {
    mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    mount_tmpfs(Path::new("/tmp"), c"mode=755")?;
    std::env::set_current_dir("/tmp")?;
    fs::create_dir("old")?;
    rustix::process::pivot_root(".", "old")?;
    std::env::set_current_dir("/")?;
    mount_tmpfs(Path::new(NEW), c"mode=755")?;
    rustix::fs::mkdir(MASK_FOLDER, Mode::empty())?;
    rustix::fs::open(MASK_FILE, OFlags::CREATE | OFlags::CLOEXEC, Mode::empty())?;
    Ok(())
}

fn devices() -> io::Result<()> {
    let dev = inside("/dev");
    fs::create_dir(&dev)?;
    for name in DEVICES {
        File::create(dev.join(name))?;
        // A device can still be written through a read-only mount; its mode cannot be changed.
        let attributes = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY;
        bind(
            &open_path(&outside("/dev").join(name))?,
            &open_path(&dev.join(name))?,
            attributes,
        )?;
    }
    for (name, target) in [
        ("fd", ""),
        ("stdin", "/0"),
        ("stdout", "/1"),
        ("stderr", "/2"),
    ] {
        symlink(format!("/proc/self/fd{target}"), dev.join(name))?;
    }
    mount_tmpfs(&dev.join("shm"), c"mode=1777")?;
    fs::create_dir(dev.join("pts"))?;
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount(
        "devpts",
        dev.join("pts"),
        "devpts",
        flags,
        c"newinstance,ptmxmode=0666,mode=620",
    )?;
    symlink("pts/ptmx", dev.join("ptmx"))
}

fn place(mount: &Mount) -> io::Result<()> {
    let at = inside(&mount.at);
    let make_parent = || at.parent().map_or(Ok(()), make_folders);
    let attributes = |writable: &bool| if *writable { WRITABLE } else { READ_ONLY };
    let placed = match &mount.holds {
        Holds::Host { source, writable } => {
            let source = open_path(&outside(source))?;
            if is_folder(&source)? {
                make_folders(&at)?;
            } else if at.symlink_metadata().is_err() {
                make_parent().and_then(|()| File::create(&at))?;
            }
            return bind(&source, &open_path(&at)?, attributes(writable));
        }
        Holds::Overlay { lower, upper, work } => {
            return mount_overlay(&at, lower, upper, work.as_deref());
        }
        Holds::Scratch => return mount_tmpfs(&at, c"mode=755"),
        // An overlay that it lies in may have it already.
        Holds::Symlink(_) if at.symlink_metadata().is_ok() => return Ok(()),
        Holds::Symlink(target) => return make_parent().and_then(|()| symlink(target, &at)),
        Holds::Text(text) => return make_parent().and_then(|()| fs::write(&at, text)),
        Holds::Rebound { source, writable } => open_path(&outside(source))
            .and_then(|source| bind(&source, &open_path(&at)?, attributes(writable))),
        Holds::Mask => open_path(&at).and_then(|at| {
            let mask = if is_folder(&at)? {
                MASK_FOLDER
            } else {
                MASK_FILE
            };
            bind(&open_path(Path::new(mask))?, &at, READ_ONLY)
        }),
    };
    // A file that went away since the scan needs no guard.
    placed.or_else(|error| {
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            Err(error)
        }
    })
}

fn mount_overlay(at: &Path, lower: &OsStr, upper: &OsStr, work: Option<&OsStr>) -> io::Result<()> {
    make_folders(at)?;
    // Each folder is named by its descriptor, since the options cannot hold a comma or a colon.
    let named = |folder: &OwnedFd| format!("{NEW}/proc/self/fd/{}", folder.as_raw_fd());
    let target = open_path(at)?;
    let lower = open_path(&outside(lower))?;
    let upper = open_path(&outside(upper))?;
    // `volatile` spares a sync of the whole disk at the end. It needs a new work folder each time.
    let work = match work {
        Some(parent) => Some(open_path(&tempfile::tempdir_in(outside(parent))?.keep())?),
        None => None,
    };
    let layers = match &work {
        Some(work) => format!(
            "lowerdir={},upperdir={},workdir={},volatile",
            named(&lower),
            named(&upper),
            named(work)
        ),
        None => format!("lowerdir={}:{}", named(&upper), named(&lower)),
    };
    let options = std::ffi::CString::new(format!("{layers},userxattr"))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(mount::mount(
        "overlay",
        named(&target),
        "overlay",
        flags,
        &*options,
    )?)
}

/// Refuses to go through a symlink: an agent may have made one, and the host is still in reach.
fn make_folders(path: &Path) -> io::Result<()> {
    let mut ancestors = path.ancestors();
    if let Some(existing) = ancestors.find(|above| above.symlink_metadata().is_ok()) {
        open_path(existing)?;
    }
    fs::create_dir_all(path)
}

fn enter() -> io::Result<()> {
    mount::unmount(OLD, UnmountFlags::DETACH)?;
    std::env::set_current_dir(NEW)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")?;
    set_attributes(&open_path(Path::new("/"))?, READ_ONLY, 0)
}

fn inside(path: impl AsRef<OsStr>) -> PathBuf {
    [NEW.as_ref(), path.as_ref()].join(OsStr::new("")).into()
}

fn outside(path: impl AsRef<OsStr>) -> PathBuf {
    [OLD.as_ref(), path.as_ref()].join(OsStr::new("")).into()
}

fn mount_tmpfs(at: &Path, options: &std::ffi::CStr) -> io::Result<()> {
    make_folders(at)?;
    Ok(mount::mount(
        "tmpfs",
        at,
        "tmpfs",
        MountFlags::NOSUID | MountFlags::NODEV,
        options,
    )?)
}

/// Opens `path` without following any symlink, since an agent may have written to a folder on it.
fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )?)
}

fn is_folder(file: &OwnedFd) -> io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode) == FileType::Directory)
}

fn bind(source: &OwnedFd, at: &OwnedFd, attributes: u64) -> io::Result<()> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let copy = mount::open_tree(source, "", flags)?;
    set_attributes(&copy, attributes, libc::AT_RECURSIVE)?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(&copy, "", at, "", flags)?)
}

fn set_attributes(mount: &OwnedFd, attributes: u64, flags: libc::c_int) -> io::Result<()> {
    let change = libc::mount_attr {
        attr_set: attributes,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let flags = flags | libc::AT_EMPTY_PATH;
    // SAFETY: mount_setattr reads a C string and a `mount_attr` of the given size; both outlive the
    // call.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            mount.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    };
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}

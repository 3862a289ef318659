//! Lays out a spec where there are no mounts: on macOS, under Landlock alone, and with no sandbox.
//!
//! A temporary folder stands in for `/sandbox`, with a link for each shared folder, and the gateway
//! takes a free port of the host's loopback. The spec's paths and address are rewritten to match.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::{fs, io};

use reeve_core::problem::{Code, Problem};
use reeve_core::receipt::SandboxLevel;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::spec::{GATEWAY, Holds, Mount, SandboxSpec};
use crate::{os, seatbelt};

const ROOT: &str = "/sandbox/";
const TEMPORARY: &str = "/sandbox/tmp";
/// On macOS, Claude Code, zsh's here-documents and `xcrun` each ignore `TMPDIR`. The user's own
/// `xcrun_db` must stay inaccessible, because it also decides which program `/usr/bin/git` runs
/// outside the sandbox.
const TEMPORARY_VARIABLES: [(&str, &str); 6] = [
    ("TMPDIR", TEMPORARY),
    ("TEMP", TEMPORARY),
    ("TMP", TEMPORARY),
    ("CLAUDE_CODE_TMPDIR", TEMPORARY),
    ("TMPPREFIX", "/sandbox/tmp/zsh"),
    ("xcrun_db", "/sandbox/tmp/xcrun_db"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Right {
    Hidden,
    Read,
    Write,
}

/// The host paths and the port that a confined command may reach.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setting {
    pub folder: OsString,
    /// A later entry overrides an earlier one.
    pub rights: Vec<(OsString, Right)>,
    pub port: Option<u16>,
}

/// A spec laid out in a temporary folder, which is removed when this is dropped.
#[derive(Debug)]
pub struct Stage {
    pub spec: SandboxSpec,
    pub gateway: Option<TcpListener>,
    #[cfg_attr(windows, expect(dead_code))]
    pub folder: TempDir,
}

impl Stage {
    pub fn build(spec: &SandboxSpec) -> Result<Self, Problem> {
        let is_supported = match spec.level {
            SandboxLevel::Namespaces | SandboxLevel::Landlock => cfg!(target_os = "linux"),
            SandboxLevel::Seatbelt => cfg!(target_os = "macos"),
            SandboxLevel::None => true,
        };
        if !is_supported {
            let message = format!(
                "{} has no sandbox of the level `{}`",
                std::env::consts::OS,
                spec.level
            );
            return Err(Problem::new(Code::SandboxUnavailable, message).hint(if cfg!(windows) {
                "use WSL 2; or, to let agents reach all that you can, set `level = \"none\"` under [sandbox] in config.toml"
            } else {
                "remove `level` under [sandbox] in config.toml"
            }));
        }
        let hides_host_folder = |mount: &&Mount| {
            mount.holds == Holds::Scratch && !Path::new(&mount.at).starts_with(ROOT)
        };
        if spec.level == SandboxLevel::Landlock
            && let Some(Mount { at, .. }) = spec.mounts.iter().find(hides_host_folder)
        {
            let message = format!(
                "Landlock alone cannot hide {}, which lies among the programs that it shows",
                at.display()
            );
            return Err(Problem::new(Code::SandboxUnavailable, message).hint("move it elsewhere"));
        }
        let failed = |error| {
            Problem::new(
                Code::SandboxUnavailable,
                format!("the sandbox cannot be laid out: {error}"),
            )
        };
        Self::lay_out(spec.clone()).map_err(failed)
    }

    fn lay_out(spec: SandboxSpec) -> io::Result<Self> {
        let mut spec = spec.scratch(TEMPORARY).envs(TEMPORARY_VARIABLES);
        let folder = os::private_temporary_folder()?;
        let gateway = if spec.gateway {
            Some(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)
        } else {
            None
        };
        let port = gateway
            .as_ref()
            .map(TcpListener::local_addr)
            .transpose()?
            .map(|address| address.port());
        let root = dunce::canonicalize(folder.path())?;
        let mut setting = Setting {
            rights: vec![(root.clone().into(), Right::Read)],
            folder: root.into(),
            port,
        };
        for mount in std::mem::take(&mut spec.mounts) {
            setting.place(mount)?;
        }
        let words = spec
            .argv
            .iter_mut()
            .chain(spec.env.iter_mut().map(|(_, value)| value))
            .chain([&mut spec.cwd]);
        for word in words {
            *word = setting.rewrite(word);
        }
        if spec.level == SandboxLevel::Seatbelt {
            let profile = seatbelt::profile(&setting, &spec.ruled)?;
            spec.argv.splice(
                ..0,
                ["/usr/bin/sandbox-exec", "-p", &profile, "--"].map(OsString::from),
            );
        }
        Ok(Self {
            spec: SandboxSpec {
                setting: Some(setting),
                ..spec
            },
            gateway,
            folder,
        })
    }
}

impl Setting {
    fn place(&mut self, Mount { at, holds }: Mount) -> io::Result<()> {
        let staged = Path::new(&at)
            .strip_prefix(ROOT)
            .ok()
            .map(|rest| Path::new(&self.folder).join(rest));
        let make_parent = |place: &Path| place.parent().map_or(Ok(()), fs::create_dir_all);
        let right = |writable| if writable { Right::Write } else { Right::Read };
        let granted = match (holds, staged) {
            (Holds::Host { source, writable }, Some(place)) => {
                make_parent(&place)?;
                os::link_folder(Path::new(&source), &place)?;
                (source, right(writable))
            }
            (Holds::Host { source, writable } | Holds::Rebound { source, writable }, _) => {
                (source, right(writable))
            }
            (Holds::Scratch, Some(place)) => {
                fs::create_dir_all(&place)?;
                (place.into(), Right::Write)
            }
            (Holds::Text(text), Some(place)) => {
                let folder = format!("\"{}/", self.folder.display()).replace('\\', "/");
                let text = self.rewrite_gateway(&text.replace(&format!("\"{ROOT}"), &folder));
                make_parent(&place)?;
                return fs::write(place, text);
            }
            (Holds::Mask, Some(place)) => (dunce::canonicalize(place)?.into(), Right::Hidden),
            (Holds::Mask | Holds::Scratch, None) => (at, Right::Hidden),
            // For files such as /etc/passwd, the host's own are used instead.
            (Holds::Text(_), None) => (
                dunce::canonicalize(&at).map_or(at, PathBuf::into_os_string),
                Right::Read,
            ),
            (Holds::Symlink(_), _) => return Ok(()),
            (Holds::Overlay { .. }, _) => return Err(io::Error::other("it has no overlays")),
        };
        self.rights.push(granted);
        Ok(())
    }

    /// Rewrites one argument or variable for the stage. A path is rewritten only if it is the whole
    /// value, since an agent's command may mention some other folder named `sandbox`.
    fn rewrite(&self, word: &OsStr) -> OsString {
        match word.to_str().map(|text| (text, text.strip_prefix(ROOT))) {
            Some((_, Some(rest))) => Path::new(&self.folder).join(rest).into(),
            Some((text, None)) => self.rewrite_gateway(text).into(),
            None => word.to_owned(),
        }
    }

    fn rewrite_gateway(&self, text: &str) -> String {
        let own = |port| {
            text.replace(
                &format!("http://{GATEWAY}"),
                &format!("http://{}:{port}", GATEWAY.ip()),
            )
            .replace(
                &format!(".proxyPort={}", GATEWAY.port()),
                &format!(".proxyPort={port}"),
            )
        };
        self.port.map_or_else(|| text.to_owned(), own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_seatbelt_each_temporary_variable_leads_to_a_folder_that_the_profile_opens() {
        let spec = Stage::lay_out(SandboxSpec {
            level: SandboxLevel::Seatbelt,
            ..SandboxSpec::default()
        })
        .unwrap()
        .spec;
        let value = |name: &str| {
            spec.env
                .iter()
                .find(|(own, _)| own == name)
                .unwrap()
                .1
                .to_str()
                .unwrap()
        };
        let rule = format!(
            "(allow file-read* file-write* (subpath \"{}\"))",
            value("TMPDIR")
        );
        assert!(spec.argv[2].to_str().unwrap().contains(&rule));
        for name in ["CLAUDE_CODE_TMPDIR", "TMPPREFIX", "xcrun_db"] {
            assert!(
                Path::new(value(name)).starts_with(value("TMPDIR")),
                "{name}"
            );
        }
    }
}

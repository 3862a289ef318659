//! What a sandbox holds and runs, as data that names no platform.

use std::ffi::{OsStr, OsString};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};

use reeve_core::receipt::SandboxLevel;
use serde::{Deserialize, Serialize};

use crate::limits::Limited;
use crate::seatbelt::ProfiledFolder;
use crate::stage::Setting;

/// Where a private checkout appears.
pub const WORK: &str = "/sandbox/work";
/// `$HOME` inside.
pub const HOME: &str = "/sandbox/home";
/// Where a task's attachments appear.
pub const ATTACHMENTS: &str = "/sandbox/attachments";
/// Where the gateway listens, on the sandbox's own loopback.
pub const GATEWAY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 18787);
/// The user and group id inside, whoever runs reeve.
pub(crate) const AGENT_ID: u32 = 1000;

/// Whether a sandbox at this level can show a folder at any path, and as an overlay.
pub fn has_mounts(level: SandboxLevel) -> bool {
    cfg!(target_os = "linux") && level == SandboxLevel::Namespaces
}

/// What a process gets as its standard streams.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    Piped,
    Inherited,
}

/// A sandbox starts empty, and holds only what its spec lists.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// In order: a folder comes before what is inside it.
    pub(crate) mounts: Vec<Mount>,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) cwd: OsString,
    pub(crate) argv: Vec<OsString>,
    pub(crate) gateway: bool,
    pub(crate) level: SandboxLevel,
    /// Whether the sandbox waits for another command when this one has ended.
    pub(crate) stays: bool,
    pub(crate) limited: Option<Limited>,
    /// The folders that are under a profile, for Seatbelt, which can match paths by pattern.
    #[serde(skip)]
    pub(crate) ruled: Vec<ProfiledFolder>,
    /// Set by a [`crate::stage::Stage`], for the launcher.
    pub(crate) setting: Option<Setting>,
}

/// One path in the sandbox, and what is there. Paths are `OsString`s, which serialise even if they
/// are not UTF-8.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mount {
    pub at: OsString,
    pub holds: Holds,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Holds {
    /// A file or folder of the host's. Its path has no symlink in it.
    Host {
        source: OsString,
        writable: bool,
    },
    /// Like `Host`, but over a path that already exists, so that nothing is created in a user's
    /// folder.
    Rebound {
        source: OsString,
        writable: bool,
    },
    /// The host's folder `lower`, with the changes that are kept in `upper`. Without a `work`
    /// folder, which overlayfs needs beside `upper`, it is read-only.
    Overlay {
        lower: OsString,
        upper: OsString,
        work: Option<OsString>,
    },
    /// An unreadable file or folder, over a path that already exists.
    Mask,
    /// An empty folder in memory.
    Scratch,
    Symlink(OsString),
    Text(String),
}

impl Mount {
    pub fn new(at: impl AsRef<Path>, holds: Holds) -> Self {
        Self {
            at: at.as_ref().into(),
            holds,
        }
    }
}

impl SandboxSpec {
    /// Shows the host's `source` at `at`.
    pub fn share(mut self, source: &Path, at: impl AsRef<Path>, writable: bool) -> Self {
        self.mounts.push(Mount::new(
            at,
            Holds::Host {
                source: source.into(),
                writable,
            },
        ));
        self
    }

    /// Like [`Self::share`] of a writable folder, but what is already shown below `at` stays in view.
    pub fn share_beneath_others(self, source: &Path, at: impl AsRef<Path>) -> Self {
        let holds = Holds::Host {
            source: source.into(),
            writable: true,
        };
        self.beneath_others(Mount::new(at, holds))
    }

    pub(crate) fn beneath_others(mut self, mount: Mount) -> Self {
        let is_inside =
            |other: &mut Mount| other.at != mount.at && Path::new(&other.at).starts_with(&mount.at);
        let inside: Vec<Mount> = self.mounts.extract_if(.., is_inside).collect();
        self.mounts.push(mount);
        self.mounts.extend(inside);
        self
    }

    /// Makes all that is shown at the working folder or below it read-only.
    pub fn with_read_only_workspace(mut self) -> Self {
        let inside = self
            .mounts
            .iter_mut()
            .filter(|mount| Path::new(&mount.at).starts_with(&self.cwd));
        for mount in inside {
            match &mut mount.holds {
                Holds::Host { writable, .. } | Holds::Rebound { writable, .. } => *writable = false,
                Holds::Overlay { work, .. } => *work = None,
                Holds::Mask | Holds::Scratch | Holds::Symlink(_) | Holds::Text(_) => {}
            }
        }
        for folder in &mut self.ruled {
            folder.profile.grants.modify.clear();
        }
        self
    }

    /// The host's folder that is shown as the working folder, if there is one.
    pub fn workspace_on_host(&self) -> Option<&Path> {
        match &self
            .mounts
            .iter()
            .rfind(|mount| mount.at == self.cwd)?
            .holds
        {
            Holds::Host { source, .. } => Some(source.as_ref()),
            _ => None,
        }
    }

    pub fn has_mounts(&self) -> bool {
        has_mounts(self.level)
    }

    /// Takes back all that is shown at `path` or below it.
    pub fn without(mut self, path: &Path) -> Self {
        self.mounts
            .retain(|mount| !Path::new(&mount.at).starts_with(path));
        self
    }

    /// Makes a symlink that exists only inside.
    pub fn link(mut self, at: impl AsRef<Path>, target: &Path) -> Self {
        self.mounts
            .push(Mount::new(at, Holds::Symlink(target.into())));
        self
    }

    /// Makes an empty, writable folder that ends with the sandbox.
    pub fn scratch(mut self, at: impl AsRef<Path>) -> Self {
        self.mounts.push(Mount::new(at, Holds::Scratch));
        self
    }

    /// Makes a file that exists only inside.
    pub fn file(mut self, at: impl AsRef<Path>, text: impl Into<String>) -> Self {
        self.mounts.push(Mount::new(at, Holds::Text(text.into())));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    pub fn envs<N: AsRef<OsStr>, V: AsRef<OsStr>>(
        self,
        variables: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        variables
            .into_iter()
            .fold(self, |spec, (name, value)| spec.env(name, value))
    }

    /// The value of a variable inside.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self.env.iter().rfind(|(own, _)| own == name)?;
        Some(value)
    }

    /// Puts `folders` at the start of `PATH`.
    pub fn first_on_path(self, folders: &[PathBuf]) -> Self {
        let rest = std::env::split_paths(self.variable("PATH").unwrap_or_default());
        match std::env::join_paths(folders.iter().cloned().chain(rest)) {
            Ok(path) => self.env("PATH", path),
            // A folder whose name has a colon cannot be on any PATH.
            Err(_) => self,
        }
    }

    pub fn working_folder(&self) -> &Path {
        self.cwd.as_ref()
    }

    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = folder.into().into();
        self
    }

    /// Adds to the command line, which starts with the program.
    pub fn args<A: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.argv
            .extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Opens the gateway's port, the sandbox's only way out, and points the usual proxy variables
    /// at it.
    pub fn with_gateway(mut self) -> Self {
        self.gateway = true;
        let proxy = format!("http://{GATEWAY}");
        let mut java_options = OsString::from(java_proxy_options());
        if let Some(own) = self.variable(JAVA_OPTIONS) {
            java_options.extend([" ".as_ref(), own]);
        }
        self.envs(
            ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &proxy)),
        )
        .envs(["no_proxy", "NO_PROXY"].map(|name| (name, "127.0.0.1,localhost,::1")))
        .env("NODE_USE_ENV_PROXY", "1")
        // Yarn 2 and later read only their own variables.
        .envs(["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"].map(|name| (name, &proxy)))
        .env(JAVA_OPTIONS, java_options)
    }
}

/// Every JVM reads this variable.
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Java ignores the proxy variables, and Maven 3.9 and 4 ignore Java's properties unless told.
fn java_proxy_options() -> String {
    let (host, port) = (GATEWAY.ip(), GATEWAY.port());
    format!(
        "-Dhttp.proxyHost={host} -Dhttp.proxyPort={port} -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} \
         -Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true"
    )
}

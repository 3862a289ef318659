//! A private PostgreSQL server, in a folder of its own, that ends with the test.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use crate::{Ran, eventually};

/// PostgreSQL, like Gitea, refuses to run as root.
const NOBODY: u32 = 65534;

/// Whether this pass of the tests keeps its records in PostgreSQL.
pub fn is_on_postgres() -> bool {
    std::env::var_os("REEVE_TEST_STORE").is_some_and(|store| store == "postgres")
}

pub struct Postgres {
    folder: TempDir,
    settings: Vec<String>,
    server: Mutex<Option<Child>>,
}

/// Debian keeps the server's programs off `PATH`.
fn program(name: &str) -> Command {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let newest = versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max();
    unprivileged(&newest.unwrap_or(name.into()))
}

pub(crate) fn unprivileged(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").stdin(Stdio::null());
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

pub(crate) fn give_away(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

impl Postgres {
    /// It listens on a socket in its folder, and does not wait for the disk, unless `settings` say otherwise.
    /// `files` are copied into its data folder.
    pub fn start(settings: &[&str], files: &[PathBuf]) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("reeve-pg-")
            .tempdir()
            .unwrap();
        give_away(folder.path());
        let how = [
            "--no-sync",
            "--username=reeve",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
        ];
        let made = program("initdb")
            .args(how)
            .arg(folder.path().join("data"))
            .output();
        Ran::from(made.expect("PostgreSQL is missing: run scripts/test")).ok();
        for file in files {
            let copy = folder.path().join("data").join(file.file_name().unwrap());
            fs::copy(file, &copy).unwrap();
            give_away(&copy);
        }
        let usual = ["listen_addresses=", "fsync=off", "shared_buffers=32MB"];
        let settings = usual
            .iter()
            .chain(settings)
            .map(|setting| format!("--{setting}"))
            .collect();
        let postgres = Self {
            folder,
            settings,
            server: Mutex::new(None),
        };
        postgres.resume();
        postgres
    }

    pub fn url(&self) -> String {
        format!(
            "postgres://reeve@localhost/postgres?host={}",
            self.folder.path().display()
        )
    }

    /// Ends it as a crash would.
    pub fn crash(&self) {
        if let Some(mut server) = self.server.lock().unwrap().take() {
            let _ = rustix::process::kill_process(Pid::from_child(&server), Signal::QUIT);
            let _ = server.wait();
        }
    }

    pub fn resume(&self) {
        let (folder, mut server) = (self.folder.path(), program("postgres"));
        server
            .arg("-D")
            .arg(folder.join("data"))
            .arg("-k")
            .arg(folder)
            .args(&self.settings);
        let log = fs::File::options()
            .create(true)
            .append(true)
            .open(folder.join("log"))
            .unwrap();
        *self.server.lock().unwrap() = Some(server.stderr(log).spawn().unwrap());
        eventually("PostgreSQL is ready", || {
            self.try_sql("SELECT").status == Some(0)
        });
    }

    fn try_sql(&self, sql: &str) -> Ran {
        program("psql")
            .args(["-X", "-At", "-c", sql, &self.url()])
            .output()
            .unwrap()
            .into()
    }

    /// What the statements print.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).ok().stdout.trim_end().to_owned()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

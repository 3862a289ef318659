//! Wakes whoever waits for a change, in any process. A commit that changed a record writes to a
//! file beside the database, and the kernel tells those who watch that file.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::watch;

/// How often to look, where the kernel has no watch left to give.
const UNWATCHED_POLL: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub struct Bell {
    path: PathBuf,
    rung: watch::Sender<()>,
    watcher: OnceLock<Option<RecommendedWatcher>>,
}

/// Hears the bell. It may wake for a change in another workspace.
#[derive(Debug, Clone)]
pub struct Changes {
    rung: watch::Receiver<()>,
    is_watched: bool,
}

impl Bell {
    pub fn new(path: PathBuf) -> Self {
        Self { path, rung: watch::Sender::new(()), watcher: OnceLock::new() }
    }

    fn open(&self) -> std::io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(&self.path)
    }

    pub fn ring(&self) {
        self.rung.send_replace(());
        // The change is committed. A bell that cannot ring only delays those in other processes.
        let _ = self.open().and_then(|mut file| file.write_all(b"\n"));
    }

    pub fn listen(&self) -> Changes {
        let watch = || {
            self.open().ok()?;
            let rung = self.rung.clone();
            let hear = move |event: notify::Result<notify::Event>| {
                if !event.is_ok_and(|event| event.kind.is_access()) {
                    rung.send_replace(());
                }
            };
            let mut watcher = notify::recommended_watcher(hear).ok()?;
            watcher.watch(&self.path, RecursiveMode::NonRecursive).ok().map(|()| watcher)
        };
        Changes { is_watched: self.watcher.get_or_init(watch).is_some(), rung: self.rung.subscribe() }
    }
}

impl Changes {
    /// Returns once there may have been a change since it last returned.
    pub async fn next(&mut self) {
        tokio::select! {
            Ok(()) = self.rung.changed() => {}
            () = tokio::time::sleep(UNWATCHED_POLL), if !self.is_watched => {}
            else => std::future::pending().await,
        }
    }
}

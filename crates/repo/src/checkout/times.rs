//! Sets the times of a checkout's files, for a build tool that decides by them what to build again.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::SystemTime;

use walkdir::WalkDir;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FileTimes {
    /// No build output is reused, so they do not matter.
    #[default]
    Any,
    /// Every file is newer than any build output.
    Fresh,
    /// A file that is the same as the user's has the same time, and any other is fresh. So the
    /// user's build output is out of date exactly where the files differ.
    Users,
}

impl FileTimes {
    /// Sets the times in `work`. Those after `start` count as fresh.
    pub(super) fn set(self, work: &Path, users_root: &Path, start: SystemTime) -> io::Result<()> {
        let entries = WalkDir::new(work).into_iter();
        let (links, others): (Vec<_>, Vec<_>) = entries
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .partition(|entry| entry.file_type().is_symlink());
        let users_file = |own: &Path| users_root.join(own.strip_prefix(work).unwrap_or(own));
        // A build tool follows a link, and so cannot see that it now leads to another old file.
        let are_links_same = links
            .iter()
            .all(|link| link.path().read_link().ok() == users_file(link.path()).read_link().ok());
        for entry in others {
            let file = entry.path();
            let users = users_file(file);
            let own_time = entry.metadata()?.modified()?;
            let same_as_users = match self {
                Self::Users if are_links_same && entry.file_type().is_file() => {
                    time_if_same(file, &users)
                }
                _ => None,
            };
            let time = same_as_users.unwrap_or(own_time.max(start));
            if time != own_time {
                File::open(file)?.set_modified(time)?;
            }
        }
        Ok(())
    }
}

/// The time of the file `users`, if it has the same content as `own`.
fn time_if_same(own: &Path, users: &Path) -> Option<SystemTime> {
    let (ours, theirs) = (own.metadata().ok()?, users.symlink_metadata().ok()?);
    let time = theirs.modified().ok()?;
    let is_same = theirs.is_file()
        && ours.len() == theirs.len()
        && fs::read(own).ok()? == fs::read(users).ok()?;
    is_same.then_some(time)
}

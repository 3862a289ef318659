//! What one process has learnt from a forge, kept for the next: answers with their ETags, and a
//! rate limit's end. Losing it costs only requests, so no error here is reported.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use reeve_core::audit::sha256;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

const PAUSE: &str = "paused-until";
/// Most answers are about a commit or a pull request that nobody asks for any more by then.
const LIFETIME: Duration = Duration::from_hours(14 * 24);

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    pub etag: Option<String>,
    pub has_next_page: bool,
    pub body: String,
}

pub(crate) struct Cache(pub PathBuf);

impl Cache {
    pub fn answer(&self, url: &Url) -> Option<Answer> {
        self.read(&sha256(url.as_str()))
    }

    pub fn save_answer(&self, url: &Url, answer: &Answer) {
        let name = sha256(url.as_str());
        // One new answer in 256 clears out the old ones.
        if name.starts_with("00") {
            self.remove_old();
        }
        self.write(&name, answer);
    }

    pub fn paused_until(&self) -> Option<Timestamp> {
        self.read(PAUSE)
    }

    pub fn pause_until(&self, time: Timestamp) {
        self.write(PAUSE, &time);
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&std::fs::read(self.0.join(name)).ok()?).ok()
    }

    fn write(&self, name: &str, value: &impl Serialize) {
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&self.0)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
            draft.write_all(&serde_json::to_vec(value)?)?;
            draft.persist(self.0.join(name))?;
            Ok(())
        };
        let _ = write();
    }

    fn remove_old(&self) {
        for entry in std::fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let written = entry.metadata().and_then(|metadata| metadata.modified());
            if written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFETIME)) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}

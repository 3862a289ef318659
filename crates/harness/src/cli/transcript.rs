//! The one file in which a CLI keeps a conversation.
//!
//! The agent can write to the folder around it, and a CLI obeys settings that it finds there. So
//! each turn gets a new folder, and only this file is carried over.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

const MAX_BYTES: u64 = 64 << 20;
/// Gemini CLI puts only this many characters of a session's id in the file's name.
const ID_CHARS_IN_NAME: usize = 8;

#[derive(Debug)]
pub struct Transcript {
    /// The CLI's own name for the conversation.
    pub id: String,
    folder: TempDir,
    /// Relative to `folder`.
    file: PathBuf,
}

/// A transcript with its content.
#[derive(Serialize, Deserialize)]
pub struct SavedTranscript {
    id: String,
    file: PathBuf,
    text: String,
}

impl SavedTranscript {
    /// Writes it to a new folder in `parent`.
    pub fn restore(self, parent: &Path) -> Option<Transcript> {
        let mut parts = self.file.components();
        if !parts.all(|part| matches!(part, Component::Normal(_))) {
            return None;
        }
        fs::create_dir_all(parent).ok()?;
        let folder = tempfile::tempdir_in(parent).ok()?;
        let file = folder.path().join(&self.file);
        fs::create_dir_all(file.parent()?).ok()?;
        fs::write(file, self.text).ok()?;
        Transcript::find(folder, self.id)
    }
}

impl Transcript {
    pub fn save(&self) -> Option<SavedTranscript> {
        Some(SavedTranscript {
            id: self.id.clone(),
            file: self.file.clone(),
            text: fs::read_to_string(self.folder.path().join(&self.file)).ok()?,
        })
    }

    /// Finds the transcript in the folder of a turn whose processes have all ended.
    pub fn find(folder: TempDir, id: String) -> Option<Self> {
        // The id becomes an argument of the next turn's command, so it must not look like a flag.
        if !id.starts_with(|c: char| c.is_ascii_hexdigit())
            || !id.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
        {
            return None;
        }
        let part_of_name = id.get(..ID_CHARS_IN_NAME)?;
        // No link is followed, so the file cannot be one of the host's.
        let found = WalkDir::new(folder.path())
            .into_iter()
            .flatten()
            .find(|entry| {
                let name = entry.file_name().to_string_lossy();
                entry.file_type().is_file()
                    && name.ends_with(".jsonl")
                    && name.contains(part_of_name)
            })?;
        if found.metadata().ok()?.len() > MAX_BYTES {
            return None;
        }
        let file = found.path().strip_prefix(folder.path()).ok()?.to_owned();
        Some(Self { id, folder, file })
    }

    /// The file's lines, as far as they are whole JSON.
    pub fn records(&self) -> impl Iterator<Item = Value> {
        self.lines()
            .filter_map(|line| serde_json::from_slice(&line).ok())
    }

    /// How many records quote `prompt`. Each CLI escapes a prompt in its own way, so this looks for
    /// its longest stretch of plain words.
    pub fn count_quotes(&self, prompt: &str) -> usize {
        let words = prompt
            .split(|c: char| !c.is_alphanumeric() && c != ' ')
            .map(str::trim)
            .max_by_key(|words| words.len())
            .unwrap_or_default();
        self.records()
            .filter(|record| record.to_string().contains(words))
            .count()
    }

    fn lines(&self) -> impl Iterator<Item = Vec<u8>> {
        let file = fs::File::open(self.folder.path().join(&self.file));
        file.into_iter()
            .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
    }

    /// Copies the transcript to the next turn's folder. `project` replaces the first name of its
    /// path, for a CLI that files transcripts by the folder that it works in.
    pub fn copy_to(&self, folder: &Path, project: Option<&str>) -> io::Result<()> {
        let below_project: PathBuf = self.file.components().skip(1).collect();
        let copy = match project {
            Some(project) => folder.join(project).join(below_project),
            None => folder.join(&self.file),
        };
        fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        fs::copy(self.folder.path().join(&self.file), copy).map(drop)
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const ID: &str = "0badc0de-0000";

    fn folder_with(plant: impl Fn(&Path)) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("work")).unwrap();
        fs::write(folder.path().join("work/settings.json"), "{}").unwrap();
        plant(&folder.path().join(format!("work/{ID}.jsonl")));
        folder
    }

    #[test]
    fn only_the_transcript_reaches_the_next_turn() {
        let folder = folder_with(|file| fs::write(file, "said").unwrap());
        let next = tempfile::tempdir().unwrap();
        Transcript::find(folder, ID.to_owned())
            .unwrap()
            .copy_to(next.path(), None)
            .unwrap();
        let names: Vec<_> = fs::read_dir(next.path().join("work"))
            .unwrap()
            .map(|one| one.unwrap().file_name())
            .collect();
        assert_eq!(names, [format!("{ID}.jsonl").as_str()]);
    }

    #[test]
    fn a_link_and_an_id_that_is_a_flag_are_not_taken() {
        let outside = tempfile::NamedTempFile::new().unwrap();
        let linked = folder_with(|file| std::os::unix::fs::symlink(outside.path(), file).unwrap());
        assert!(Transcript::find(linked, ID.to_owned()).is_none());
        let named =
            folder_with(|file| fs::write(file.with_file_name("--debad0.jsonl"), "said").unwrap());
        assert!(Transcript::find(named, "--debad0".to_owned()).is_none());
    }
}

//! Finds the credential files among git's blobs, or in a folder. The rules are in
//! `reeve_core::credentials`.

mod verdicts;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use reeve_core::credentials::{Credential, Format};
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;
use reeve_sandbox::os;
use walkdir::WalkDir;

use self::verdicts::Verdicts;
use crate::change::Entry;
use crate::{Repository, Result, git};

/// Content is scanned in pieces of this size, so that a file of any size needs little memory.
const PIECE_BYTES: usize = 1 << 20;
/// Consecutive pieces overlap by this much, which is at least the length of any key.
const OVERLAP_BYTES: usize = 16 << 10;
/// A file that changed more recently than this could change again and keep the same timestamp.
const SETTLED_NANOS: i128 = 2_000_000_000;

/// One version of a plain file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Blob {
    pub path: Vec<u8>,
    pub object: String,
}

impl Repository {
    /// The same repository, but caching verdicts in `folder` so that each blob is judged once.
    pub fn with_scan_cache_in(self, folder: &Path) -> Self {
        Self {
            verdicts: Some(folder.join("blobs")),
            ..self
        }
    }

    /// For each list, the blobs that hold a credential and that `profile` would otherwise show.
    pub(crate) async fn credentials_among<const N: usize>(
        &self,
        lists: [Vec<Blob>; N],
        profile: &Profile,
    ) -> Result<[Vec<(Blob, Credential)>; N]> {
        let with_format = |blob: Blob| {
            let format = profile.format_to_judge(&git::text(&blob.path))?;
            Some((blob, format))
        };
        let lists = lists.map(|blobs| {
            blobs
                .into_iter()
                .filter_map(with_format)
                .collect::<Vec<_>>()
        });
        let mut verdicts = Verdicts::load(self.verdicts.clone());
        let all = lists
            .iter()
            .flatten()
            .map(|(blob, format)| (blob.object.as_str(), *format));
        let mut unjudged: Vec<(&str, Format)> = all
            .filter(|(id, format)| verdicts.get(id, *format).is_none())
            .collect();
        unjudged.sort_unstable();
        unjudged.dedup();
        for ((id, format), verdict) in unjudged.iter().zip(self.judge_blobs(&unjudged).await?) {
            verdicts.insert(id, *format, verdict);
        }
        let mut with_credential = |(blob, format): (Blob, Format)| {
            let credential = verdicts
                .get(&blob.object, format)
                .unwrap_or(Some(Credential::Unknown))?;
            Some((blob, credential))
        };
        let found = lists.map(|blobs| blobs.into_iter().filter_map(&mut with_credential).collect());
        verdicts.save();
        Ok(found)
    }

    /// `profile`, extended to hide each credential file that `entries` would replace or delete.
    pub(crate) async fn hiding_changed_credentials(
        &self,
        entries: &[Entry],
        profile: &Profile,
    ) -> Result<Profile> {
        let replaced = entries.iter().filter_map(Entry::replaced_blob).collect();
        // Skip the cache: judging a few blobs is faster than loading all the verdicts.
        let uncached = Self {
            verdicts: None,
            ..self.clone()
        };
        let [found] = uncached.credentials_among([replaced], profile).await?;
        Ok(hiding(profile, &found))
    }

    async fn judge_blobs(&self, blobs: &[(&str, Format)]) -> Result<Vec<Option<Credential>>> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let failed = |error: io::Error| {
            Problem::new(
                Code::Git,
                format!("cannot look for credential files: {error}"),
            )
        };
        let wanted: String = blobs.iter().map(|(id, _)| format!("{id}\n")).collect();
        let formats: Vec<Format> = blobs.iter().map(|(_, format)| *format).collect();
        let (batch, sink) = io::pipe().map_err(failed)?;
        let judging = tokio::task::spawn_blocking(move || {
            let mut batch = BufReader::with_capacity(1 << 16, batch);
            formats
                .into_iter()
                .map(|format| judge_next(format, &mut batch))
                .collect::<io::Result<Vec<_>>>()
        });
        let printed = self
            .git(&["cat-file", "--batch", "--buffer"])
            .input(wanted)
            .stdout(sink)
            .bytes()
            .await;
        let judged = judging.await.map_err(|error| failed(error.into()))?;
        printed.and(judged.map_err(failed))
    }
}

/// `profile`, extended to hide the paths of `found`.
pub(crate) fn hiding(profile: &Profile, found: &[(Blob, Credential)]) -> Profile {
    profile.clone().hiding(
        found
            .iter()
            .map(|(blob, credential)| (git::text(&blob.path), *credential)),
    )
}

/// Judges the next blob that `git cat-file --batch` prints: a line that ends in its size, its
/// content, and a newline.
fn judge_next(format: Format, batch: &mut impl BufRead) -> io::Result<Option<Credential>> {
    let mut heading = String::new();
    batch.read_line(&mut heading)?;
    let size = heading
        .trim_end()
        .rsplit(' ')
        .next()
        .and_then(|size| size.parse().ok());
    let size =
        size.ok_or_else(|| io::Error::other(format!("git has no blob: {}", heading.trim_end())))?;
    let mut content = batch.by_ref().take(size);
    let verdict = judge(format, &mut content)?;
    io::copy(&mut content, &mut io::sink())?;
    batch.read_exact(&mut [0])?;
    Ok(verdict)
}

fn judge(format: Format, content: &mut impl Read) -> io::Result<Option<Credential>> {
    let mut piece = Vec::new();
    content.take(OVERLAP_BYTES as u64).read_to_end(&mut piece)?;
    if !format.reads_on(&piece) {
        return Ok(format.judge(&piece));
    }
    loop {
        let bytes_read = content.take(PIECE_BYTES as u64).read_to_end(&mut piece)?;
        let is_last = bytes_read < PIECE_BYTES;
        let verdict = format.judge(&piece);
        if is_last || verdict.is_some() {
            return Ok(verdict);
        }
        piece.drain(..piece.len() - OVERLAP_BYTES);
    }
}

/// The credential in `file`, by the rules of `format`.
pub fn judge_file(format: Format, file: &Path) -> Option<Credential> {
    // Opening a named pipe would block until it has a writer.
    if !file.is_file() {
        return None;
    }
    File::open(file)
        .and_then(|mut file| judge(format, &mut file))
        .unwrap_or(Some(Credential::Unknown))
}

/// The credential for which `profile` hides the file `path` of the folder `root`, if there is one.
pub fn credential_in(root: &Path, path: &str, profile: &Profile) -> Option<Credential> {
    judge_file(profile.format_to_judge(path)?, &root.join(path))
}

/// `profile`, extended to hide the credential files among `paths` in the folder `root`.
pub fn hiding_among(
    root: &Path,
    paths: impl IntoIterator<Item = String>,
    profile: &Profile,
) -> Profile {
    let found = paths
        .into_iter()
        .filter_map(|path| credential_in(root, &path, profile).map(|found| (path, found)));
    profile.clone().hiding(found)
}

/// `profile`, extended to hide every credential file that is in the folder `root` now. Verdicts are
/// cached in the folder `verdicts`, and only changed files are read again.
pub fn hiding_all_in(root: &Path, profile: &Profile, verdicts: &Path) -> Profile {
    let mut verdicts = Verdicts::load(Some(verdicts.join("files")));
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |now| now.as_nanos() as i128);
    let is_skipped = |name: &str| name == ".git" || Format::skips_folder(name);
    let walk = WalkDir::new(root).min_depth(1).into_iter();
    let mut found = Vec::new();
    // Folders that cannot be listed are skipped here, because the sandbox masks them.
    for entry in walk
        .filter_entry(|entry| !is_skipped(&entry.file_name().to_string_lossy()))
        .flatten()
    {
        if entry.file_type().is_dir() {
            continue;
        }
        let file: PathBuf = entry.into_path();
        let path = file
            .strip_prefix(root)
            .unwrap_or(&file)
            .to_string_lossy()
            .into_owned();
        let Some(format) = profile.format_to_judge(&path) else {
            continue;
        };
        let stamp = stamp_of(&file, now);
        let known = stamp.as_ref().and_then(|stamp| verdicts.get(stamp, format));
        let verdict = known.unwrap_or_else(|| judge_file(format, &file));
        if known.is_none()
            && let Some(stamp) = &stamp
        {
            verdicts.insert(stamp, format, verdict);
        }
        if let Some(credential) = verdict {
            found.push((path, credential));
        }
    }
    verdicts.save();
    profile.clone().hiding(found)
}

/// A cache key that changes whenever the file does. `None` if the file changed too recently, or its
/// identity is unavailable.
fn stamp_of(file: &Path, now: i128) -> Option<String> {
    let metadata = file.metadata().ok()?;
    let ((device, inode), _) = os::identity(&metadata)?;
    let changed = os::changed_at(&metadata);
    (now - changed > SETTLED_NANOS)
        .then(|| format!("{device:x}-{inode:x}-{changed:x}-{:x}", metadata.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_wherever_the_pieces_of_a_large_file_meet() {
        let key = format!(
            "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n",
            "abcdefghij0123".repeat(9)
        );
        let seam = PIECE_BYTES + OVERLAP_BYTES;
        for before in [0, OVERLAP_BYTES - 40, seam - 40, seam - 5, seam, 2 * seam] {
            let content = "#".repeat(before) + &key + &"#".repeat(seam);
            assert_eq!(
                judge(Format::Data, &mut content.as_bytes()).unwrap(),
                Some(Credential::PrivateKey),
                "{before}"
            );
        }
    }
}

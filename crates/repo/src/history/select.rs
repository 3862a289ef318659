//! Decides what to copy of a commit and its history.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bstr::ByteSlice;
use reeve_core::audit::sha256;
use reeve_core::profile::Profile;

use super::About;
use super::recent::{Kept, MAX_HIDDEN_WITH_HISTORY, Recent};
use crate::change::{SUBMODULE, is_attributes, is_plain_file};
use crate::credentials::{Blob, hiding};
use crate::{Repository, Result, git};

/// How many commits an agent can look back, beyond the nearest tag.
const DEPTH: usize = 100;

/// A tag that is further back than this is left out.
const MAX_DISTANCE_TO_TAG: usize = 1000;

pub struct Selected {
    /// Without the ids, cuts and tags, which depend on how the commits are copied.
    pub about: About,
    pub commits: Vec<Kept>,
    /// The content of [`super::FILES`].
    pub files: Vec<u8>,
}

impl Repository {
    /// Leaves out everything that `profile` hides.
    pub(super) async fn select(
        &self,
        commit: &str,
        profile: &Profile,
        has_tags: bool,
    ) -> Result<Selected> {
        let listing = self.git(&["ls-tree", "-r", "-z", "--full-tree", commit]);
        let (recent, listing) =
            tokio::try_join!(self.visible_commits(commit, has_tags), listing.bytes())?;
        let mut hidden = BTreeSet::new();
        let mut submodules = Vec::new();
        let mut blobs = Vec::new();
        for (mode, blob) in git::fields(&listing).filter_map(parse_listed) {
            if !profile.can_read(&git::text(&blob.path)) {
                hidden.insert(blob.path);
            } else if mode == SUBMODULE {
                submodules.push((git::text(&blob.path), blob.object));
            } else if is_plain_file(mode) {
                blobs.push(blob);
            }
        }
        let [found_now, found_earlier] = self
            .credentials_among([blobs.clone(), recent.earlier_blobs().collect()], profile)
            .await?;
        hidden.extend(found_now.iter().map(|(blob, _)| blob.path.clone()));
        blobs.retain(|blob| !hidden.contains(&blob.path));
        let hiding_profile = hiding(profile, &found_now);
        let hidden_files = hidden
            .iter()
            .filter_map(|path| hiding_profile.hidden_file(&git::text(path)))
            .collect();
        let earlier_credentials: HashSet<Blob> =
            found_earlier.into_iter().map(|(blob, _)| blob).collect();

        let mut warnings = Vec::new();
        if hidden.len() > MAX_HIDDEN_WITH_HISTORY {
            warnings.push(format!(
                "the agent sees no history, because the profile hides {} files",
                hidden.len()
            ));
        }
        let line = |blob: &Blob| [blob.object.as_bytes(), b" ", &blob.path].concat();
        let attributes = blobs.iter().filter(|blob| is_attributes(&blob.path));
        let attributes = git::terminated(attributes.map(line));
        let about = About {
            commit: commit.to_owned(),
            ids: BTreeMap::new(),
            shallow: String::new(),
            tags: String::new(),
            hidden_paths: hidden.clone(),
            hidden: hidden_files,
            submodules,
            uses_lfs: !attributes.is_empty() && self.uses_lfs(commit).await?,
            attributes: (!attributes.is_empty()).then(|| sha256(attributes)),
            file_count: blobs.len(),
            warnings,
            reading_rules: profile.reading_rules(),
        };
        Ok(Selected {
            about,
            commits: recent.keep(hidden, profile, &earlier_credentials),
            files: git::terminated(blobs.iter().map(line)),
        })
    }

    async fn visible_commits(&self, commit: &str, has_tags: bool) -> Result<Recent> {
        // A partial clone would fetch old files from its remote, one commit at a time.
        if self.is_partial().await? {
            return Ok(Recent::only(commit));
        }
        let mut distances = Vec::new();
        if has_tags {
            distances = self.distances_to_tags(commit).await?;
        }
        distances.retain(|distance| *distance <= MAX_DISTANCE_TO_TAG);
        self.recent(commit, DEPTH + distances.iter().max().unwrap_or(&0))
            .await
    }

    async fn uses_lfs(&self, commit: &str) -> Result<bool> {
        let files = ":(glob)**/.gitattributes";
        let search = self.git(&["grep", "--quiet", "filter=lfs", commit, "--", files]);
        Ok(search.with_pathspec_magic().answer().await?.is_some())
    }
}

/// The mode and the blob in a line of `ls-tree`: a mode, a type, an id, a tab and a path.
fn parse_listed(line: &[u8]) -> Option<(&str, Blob)> {
    let (metadata, path) = line.split_once_str("\t")?;
    let (mode, rest) = metadata.to_str().ok()?.split_once(' ')?;
    let (_, object) = rest.split_once(' ')?;
    let blob = Blob {
        path: path.to_vec(),
        object: object.to_owned(),
    };
    Some((mode, blob))
}

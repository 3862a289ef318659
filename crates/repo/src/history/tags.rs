//! The user's tags. Builds need them: `git describe` and setuptools-scm make a version from one.

use std::path::Path;

use crate::git::Git;
use crate::{Repository, Result};

#[derive(Debug, Clone)]
pub struct Tag {
    /// With `refs/tags/`.
    pub name: String,
    /// The tag's own object if it is annotated, or else the commit.
    pub object: String,
    pub commit: String,
    /// In seconds since 1970.
    pub created: u64,
}

impl Repository {
    pub(crate) async fn tags(&self) -> Result<Vec<Tag>> {
        let format = "--format=%(refname) %(objectname) %(*objectname) %(creatordate:unix)";
        // A tag whose object is damaged must not stop a run.
        let listing = self.git(&["for-each-ref", format, "refs/tags/"]);
        let listing = listing.answer().await?.unwrap_or_default();
        let tag = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, object, peeled, created] => Some(Tag {
                name: name.to_owned(),
                object: object.to_owned(),
                commit: if peeled.is_empty() { object } else { peeled }.to_owned(),
                created: created.parse().unwrap_or(0),
            }),
            _ => None,
        };
        Ok(listing.lines().filter_map(tag).collect())
    }

    /// How many commits `commit` has that its nearest tag lacks, and the same for the nearest
    /// annotated one, which is all that a plain `git describe` looks at.
    pub(super) async fn distances_to_tags(&self, commit: &str) -> Result<Vec<usize>> {
        let (any, annotated) = tokio::try_join!(
            self.git(&["describe", "--long", "--tags", commit]).answer(),
            self.git(&["describe", "--long", commit]).answer()
        )?;
        let distance = |described: String| described.rsplit('-').nth(1)?.parse().ok();
        Ok([any, annotated]
            .into_iter()
            .flatten()
            .filter_map(distance)
            .collect())
    }
}

/// The tags of the repository `bare`, as the lines of a `packed-refs` file.
pub async fn packed_refs(bare: &Path) -> Result<String> {
    let format = "--format=%(objectname) %(refname)";
    let listing = Git::new(bare, &["--git-dir=.", "for-each-ref", format, "refs/tags/"]);
    Ok(crate::git::text(&listing.unconfigured().bytes().await?))
}

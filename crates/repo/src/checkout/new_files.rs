//! The files of a checkout that git does not track yet: which are build output, and which are source that
//! `.gitignore` would drop in silence.
//!
//! No process of the agent's runs meanwhile, and no symlink is followed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use walkdir::WalkDir;

use super::build_output::{self, LARGEST_SOURCE};
use super::inside::Inside;
use crate::graph::read_plain_file;
use crate::{Result, git};

/// Each path is from the checkout's top.
#[derive(Debug, Default)]
pub struct NewFiles {
    work: PathBuf,
    /// Folders and files that tools have made.
    pub output: Vec<String>,
    pub others: Vec<String>,
    /// Those of both that git ignores.
    ignored: HashSet<String>,
}

impl NewFiles {
    /// Has git list the untracked files and the topmost untracked folders, ignored or not.
    pub const LISTING: &[&str] = &["ls-files", "-z", "--others", "--directory", "--no-empty-directory"];

    pub async fn find(inside: &mut Inside) -> Result<Self> {
        let listing = inside.git(Self::LISTING, &[]).await?;
        let mut found = Self::among(inside.checkout.work(), &listing);
        if !found.output.is_empty() || !found.others.is_empty() {
            found.ignored = inside.ignored_among(found.output.iter().chain(&found.others)).await?;
        }
        Ok(found)
    }

    /// `listing` is what git answers to [`NewFiles::LISTING`].
    pub fn among(work: PathBuf, listing: &[u8]) -> Self {
        let mut found = Self { work, ..Self::default() };
        for top in git::fields(listing) {
            found.sort(&found.work.join(top.to_path_lossy()).components().collect::<PathBuf>());
        }
        found
    }

    fn sort(&mut self, top: &Path) {
        let mut walk = WalkDir::new(top).follow_root_links(false).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let Ok(entry) = entry else { continue };
            let Some(path) = entry.path().strip_prefix(&self.work).ok().and_then(Path::to_str) else { continue };
            let path = path.replace(std::path::MAIN_SEPARATOR, "/");
            if entry.file_type().is_dir() {
                if entry.file_name() == ".git" {
                    walk.skip_current_dir();
                } else if build_output::is_output_folder(entry.path()) {
                    self.output.push(path);
                    walk.skip_current_dir();
                }
                continue;
            }
            let mut new_folders = entry.path().ancestors().skip(1).take(entry.depth());
            if new_folders.any(build_output::has_likely_name) && self.is_compiled(&path) {
                self.output.push(path);
            } else {
                self.others.push(path);
            }
        }
    }

    /// In a folder such as `build/`, a script or an icon may well be source. A binary, or anything large, is not.
    fn is_compiled(&self, path: &str) -> bool {
        let is_large = self.size_of(path) > LARGEST_SOURCE;
        let is_binary = || read_plain_file(&self.work, path).is_some_and(|content| content.contains(&0));
        is_large || (!build_output::is_asset(path.as_ref()) && is_binary())
    }

    pub fn size_of(&self, path: &str) -> u64 {
        self.work.join(path).symlink_metadata().map_or(0, |file| file.len())
    }

    /// The build output that `git add --all` would take.
    pub fn unignored_output(&self) -> impl Iterator<Item = &String> {
        self.output.iter().filter(|path| !self.ignored.contains(*path))
    }

    /// The ignored files whose names and contents could be those of source.
    pub fn ignored_candidates(&self) -> impl Iterator<Item = &str> {
        self.others.iter().filter(|path| self.ignored.contains(*path)).map(String::as_str).filter(|path| {
            let is_written =
                || read_plain_file(&self.work, path).is_some_and(|text| !build_output::is_generated(&text));
            self.size_of(path) <= LARGEST_SOURCE
                && (build_output::is_asset(path.as_ref()) || (build_output::is_code(path.as_ref()) && is_written()))
        })
    }

    /// Those of `candidates` that are likely to be source. `tracked` are all the files of the change's tree, and
    /// `added_lines` is what the change adds to them.
    pub fn likely_source<'a>(&self, candidates: &[&'a str], tracked: &[String], added_lines: &str) -> Vec<&'a str> {
        let code: Vec<&Path> = tracked.iter().map(Path::new).filter(|path| build_output::is_code(path)).collect();
        let stems: HashSet<_> = code.iter().filter_map(|path| path.file_stem()).collect();
        let places: HashSet<PathBuf> = code.iter().map(|path| path.with_extension("")).collect();
        let tracked_folders: HashSet<&Path> = tracked.iter().flat_map(|path| Path::new(path).ancestors()).collect();

        // The new folder that holds `path`, if it lies at the top of a package: that is where builds go.
        let top_level_folder = |path: &'a Path| {
            let folder = path.ancestors().skip(1).take_while(|above| !tracked_folders.contains(above)).last()?;
            let parent = folder.parent()?;
            (parent.as_os_str().is_empty() || build_output::is_package(&self.work.join(parent))).then_some(folder)
        };
        let is_source_code = |path: &'a Path| match top_level_folder(path) {
            _ if !build_output::is_code(path) => false,
            // `lib/parse.js` is compiled from `src/parse.ts`.
            Some(_) if path.file_stem().is_some_and(|stem| stems.contains(stem)) => false,
            Some(folder) if build_output::has_likely_name(folder) => is_imported(path, added_lines),
            Some(_) => true,
            // `parse.js` is compiled from the `parse.ts` beside it.
            None => !places.contains(&path.with_extension("")),
        };
        let (mut source, others): (Vec<&str>, Vec<&str>) =
            candidates.iter().partition(|path| is_source_code(Path::new(**path)));

        let source_folders: HashSet<&Path> = source.iter().filter_map(|path| Path::new(*path).parent()).collect();
        let is_needed_asset = |path: &&'a str| {
            let path = Path::new(*path);
            let is_beside_source = path
                .parent()
                .is_some_and(|folder| source_folders.contains(folder) && !tracked_folders.contains(folder));
            let is_named =
                path.file_name().and_then(|name| name.to_str()).is_some_and(|name| added_lines.contains(name));
            let is_in_output = top_level_folder(path).is_some_and(build_output::has_likely_name);
            build_output::is_asset(path) && !is_in_output && (is_beside_source || is_named)
        };
        source.extend(others.into_iter().filter(is_needed_asset));
        source
    }
}

/// Whether `lines` name `path` with its folder, as in `build/util` or `build.util`.
fn is_imported(path: &Path, lines: &str) -> bool {
    let folder = path.parent().and_then(Path::file_name).unwrap_or_default().display();
    let stem = path.file_stem().unwrap_or_default().display();
    ["/", ".", "::", " import "].iter().any(|separator| lines.contains(&format!("{folder}{separator}{stem}")))
}

//! The environment of a sandbox that has the user's own files, as `reeve sandbox` does.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;
use reeve_core::receipt::EnvironmentSource;
use reeve_repo::{History, is_plain_way};

use super::Workshop;
use super::environment::{Built, Environment};
use super::layer::{Layer, Place, Role};
use super::prepare::{self, Goal};
use crate::Result;

/// What reeve has built for this commit's tasks, if anything, and otherwise the user's own install.
/// Nothing is built now. A `command` that installs is meant for the user's folder, and gets that.
pub(crate) async fn environment(
    shop: Workshop<'_>,
    history: &History,
    command: &[OsString],
) -> Result<Environment> {
    let check = shop.settings.check();
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let mut cache = shop.cx.environments().all::<Built>();
    if !reeve_project::is_install(&words.join(" ")) && cache.any(|one| one.about.commit.is_some()) {
        let mut of_tasks = prepare::environment(shop, history, &check, Goal::AsItIs).await?;
        if of_tasks.record.source == EnvironmentSource::Cached {
            let (layers, _) = of_tasks.after_changes_to(&[]);
            let can_be_lent = |layer: &&Layer| match &layer.place {
                // A compiler could take cached output for that of the user's older files.
                Place::Checkout(path) => {
                    layer.role == Role::Dependencies
                        && of_tasks.is_cached(layer)
                        && layer.source.is_dir()
                        && is_plain_way(shop.repository.root(), path.as_ref())
                        && !shop.repository.root().join(path).is_symlink()
                }
                Place::Outside(..) | Place::Home => true,
            };
            of_tasks.layers = layers.into_iter().filter(can_be_lent).cloned().collect();
            return Ok(of_tasks);
        }
    }
    prepare::environment(shop, history, &check, Goal::LiveFiles).await
}

/// The empty folders that overlays need among the user's files. They go when this is dropped.
pub(crate) struct MountPoints(Vec<PathBuf>);

impl MountPoints {
    pub fn make(root: &Path, paths: &[&str]) -> Result<Self> {
        let mut made = Self(Vec::new());
        for path in paths {
            let mut folder = root.to_owned();
            for name in Path::new(path) {
                folder.push(name);
                if !folder.exists() {
                    fs::create_dir(&folder)
                        .map_err(|error| Problem::io("write", &folder, error))?;
                    made.0.push(folder.clone());
                }
            }
        }
        Ok(made)
    }
}

impl Drop for MountPoints {
    fn drop(&mut self) {
        for folder in self.0.iter().rev() {
            // It stays if the user has put something in it meanwhile.
            let _ = fs::remove_dir(folder);
        }
    }
}

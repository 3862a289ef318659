//! Finds the user's git hooks.

use std::path::{Path, PathBuf};

use reeve_core::problem::Problem;

use crate::{Repository, Result};

/// One of the user's hooks, as of some commit.
#[derive(Debug, Clone)]
pub struct Hook {
    pub name: &'static str,
    pub program: Vec<u8>,
    /// Its path in that commit, if git tracks it.
    pub path: Option<String>,
    /// Whether husky starts it, which is with `sh -e` and `node_modules/.bin` on `PATH`.
    pub is_huskys: bool,
}

impl Repository {
    /// The values of `core.hooksPath`, the one that the user's git obeys last.
    async fn configured_hook_folders(&self) -> Result<Vec<PathBuf>> {
        let configured = self
            .setting(&["--get-all", "--path", "-z", "core.hooksPath"])
            .await?;
        let configured = configured.unwrap_or_default();
        let paths = configured.split_terminator('\0');
        let mut folders: Vec<PathBuf> = paths.map(|path| self.root.join(path)).collect();
        // The last value is reeve's own, which turns hooks off.
        folders.pop();
        Ok(folders)
    }

    async fn default_hook_folder(&self) -> Result<PathBuf> {
        // `git_path("hooks")` would return `core.hooksPath`.
        Ok(self.git_path("config").await?.with_file_name("hooks"))
    }

    /// The name and the address that the user commits under, if git knows them.
    pub async fn user(&self) -> Result<Option<(String, String)>> {
        let identity = self.git(&["var", "GIT_COMMITTER_IDENT"]).answer().await?;
        Ok(identity.and_then(|identity| {
            let (name, rest) = identity.split_once(" <")?;
            Some((name.to_owned(), rest.split_once('>')?.0.to_owned()))
        }))
    }

    /// The hooks that `git commit` would run, in order. One that git tracks is read from `commit`.
    pub async fn commit_hooks(&self, commit: &str) -> Result<Vec<Hook>> {
        let folder = match self.configured_hook_folders().await?.pop() {
            Some(folder) => folder,
            None => self.default_hook_folder().await?,
        };
        let is_huskys =
            folder.ends_with("_") && folder.join("h").exists() || folder.ends_with(".husky");
        let folder = match folder.parent() {
            Some(parent) if is_huskys && folder.ends_with("_") => parent,
            _ => &folder,
        };
        let mut hooks = Vec::new();
        for name in ["pre-commit", "commit-msg"] {
            let file = resolved(&folder.join(name));
            let inside = file.strip_prefix(&self.root).ok().and_then(Path::to_str);
            let hook = |program, path| Hook {
                name,
                program,
                path,
                is_huskys,
            };
            if let Some(path) = inside.filter(|path| !path.starts_with(".git/")) {
                let listed = self.git(&["ls-tree", commit, "--", path]).line().await?;
                if let [mode, "blob", blob, ..] = listed.split_whitespace().collect::<Vec<_>>()[..]
                {
                    if mode == "100755" || is_huskys {
                        let program = self.git(&["cat-file", "blob", blob]).bytes().await?;
                        hooks.push(hook(program, Some(path.to_owned())));
                    }
                    continue;
                }
            }
            // git passes over a hook that is not executable.
            if which::which(&file).is_ok() {
                let program =
                    std::fs::read(&file).map_err(|error| Problem::io("read", &file, error))?;
                hooks.push(hook(program, None));
            }
        }
        Ok(hooks)
    }

    /// The hook folders and the files that hooks link to. Lists only those inside a working tree,
    /// relative to its root.
    pub async fn hook_paths(&self) -> Result<Vec<String>> {
        let mut folders = self.configured_hook_folders().await?;
        folders.retain(|folder| folder != Path::new("/dev/null"));
        let default_folder = self.default_hook_folder().await?;

        let mut places = Vec::new();
        for folder in folders.iter().chain([&default_folder]) {
            if folder != &default_folder || folder.is_symlink() {
                places.extend([folder.clone(), resolved(folder)]);
            }
            let hooks = std::fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .map(|hook| hook.path());
            let targets = hooks.filter_map(|hook| hook.read_link().ok());
            places.extend(targets.map(|target| resolved(&folder.join(target))));
        }
        if places.is_empty() {
            return Ok(Vec::new());
        }
        // Check every working tree: an absolute path points into one of them, and the change may be
        // merged into that one later.
        let roots = self.worktree_roots().await?;
        let inside = places.iter().flat_map(|place| {
            roots
                .iter()
                .filter_map(|root| place.strip_prefix(root).ok())
        });
        Ok(inside
            .map(|path| path.to_string_lossy().into_owned())
            .collect())
    }
}

/// Resolves symlinks and `..` in the part of `path` that exists. The change may create the rest.
fn resolved(path: &Path) -> PathBuf {
    let resolve = |ancestor: &Path| {
        let mut real = ancestor.canonicalize().ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    };
    path.ancestors()
        .find_map(resolve)
        .unwrap_or_else(|| path.to_owned())
}

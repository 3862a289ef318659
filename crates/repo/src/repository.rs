//! The user's repository: where it is, and what state it is in.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Profile;

use crate::Result;
use crate::change::ScratchIndex;
use crate::git::{self, Git};
use crate::origin::Login;

/// The first git whose `merge-tree` merges without a working tree, as Debian 12 ships it.
const OLDEST_GIT: (u32, u32) = (2, 39);

#[derive(Debug, Clone)]
pub struct Repository {
    pub(crate) root: PathBuf,
    /// Whether branches and kept refs are read from and written to `origin`.
    pub(crate) is_shared: bool,
    /// The file that caches which blobs hold a credential.
    pub(crate) verdicts: Option<PathBuf>,
    pub(crate) login: Option<Login>,
}

/// The commit that a run's change is measured from.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Base {
    pub commit: String,
    /// Whether the commit includes the user's uncommitted edits.
    pub dirty: bool,
}

/// What is checked out.
#[derive(Debug, Clone)]
pub struct Head {
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// `None` if HEAD is detached.
    pub branch: Option<String>,
}

/// The version of the git on `PATH`. Fails if it is too old.
pub async fn git_version() -> Result<String> {
    static VERSION_LINE: tokio::sync::OnceCell<String> = tokio::sync::OnceCell::const_new();
    let line = VERSION_LINE
        .get_or_try_init(|| Git::new(Path::new("/"), &["version"]).line())
        .await?;
    let version = line.trim_start_matches("git version ");
    let mut numbers = version.split('.').map(|number| number.parse().unwrap_or(0));
    let major = numbers.next().unwrap_or(0);
    let minor = numbers.next().unwrap_or(0);
    if (major, minor) < OLDEST_GIT {
        return Err(Problem::new(Code::Git, format!("git {version} is too old"))
            .hint("install git 2.39 or later"));
    }
    Ok(version.to_owned())
}

/// The current folder, relative to its repository's root. `None` at the root, and outside a
/// repository.
pub fn folder_in_repository() -> Option<String> {
    path_in_repository(&std::env::current_dir().ok()?)
}

/// The absolute `path`, from the top of the repository that this process is in. `None` unless it is below that.
pub fn path_in_repository(path: &Path) -> Option<String> {
    let folder = std::env::current_dir().ok()?;
    let below = path.strip_prefix(nearest_git_folder(&folder)?).ok()?;
    Some(below.to_string_lossy().into_owned()).filter(|below| !below.is_empty())
}

/// The nearest folder that has a `.git`.
fn nearest_git_folder(folder: &Path) -> Option<&Path> {
    folder
        .ancestors()
        .find(|ancestor| ancestor.join(".git").exists())
}

/// Where git looks for the user's `ignore`, as gitignore(5) says.
fn usual_ignore_file() -> Option<PathBuf> {
    let xdg_config = std::env::var_os("XDG_CONFIG_HOME")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from);
    let config = xdg_config.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
    Some(config.join("git/ignore"))
}

impl Repository {
    /// The repository that encloses `folder`, if there is one.
    pub async fn discover(folder: &Path) -> Result<Option<Self>> {
        // A folder that is in no repository needs no git.
        if nearest_git_folder(folder).is_none() {
            return Ok(None);
        }
        Ok(git::root_of(folder).await?.map(Self::at))
    }

    pub(crate) fn at(root: PathBuf) -> Self {
        Self {
            root,
            is_shared: false,
            verdicts: None,
            login: None,
        }
    }

    /// Checks again that git works here. It may have broken since a server checked at start-up.
    pub async fn ensure_git_works(&self) -> Result<()> {
        git::root_of(&self.root).await.map(drop)
    }

    /// The same repository, seen from its working tree at `root`.
    pub fn in_worktree(&self, root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            ..self.clone()
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn git(&self, args: &[&str]) -> Git {
        Git::new(&self.root, args)
    }

    pub async fn head(&self) -> Result<Head> {
        let output = self
            .git(&[
                "rev-parse",
                "HEAD^{commit}",
                "--symbolic-full-name",
                "HEAD",
                "--",
            ])
            .answer()
            .await?;
        let mut lines = output
            .iter()
            .flat_map(|output| output.lines())
            .filter(|line| *line != "--");
        let commit = lines.next().map(str::to_owned);
        let branch = match lines.next() {
            Some(name) => name.strip_prefix("refs/heads/").map(str::to_owned),
            // `rev-parse` prints no name if the branch has no commit, or if a tag is called HEAD.
            None => self.current_branch().await?,
        };
        Ok(Head { commit, branch })
    }

    /// The branch that is checked out; `None` on a detached HEAD.
    async fn current_branch(&self) -> Result<Option<String>> {
        let head = self
            .git(&["symbolic-ref", "--quiet", "HEAD"])
            .answer()
            .await?;
        Ok(head.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())))
    }

    /// The id of the commit that `revision` names, if it exists.
    pub async fn resolve(&self, revision: &str) -> Result<Option<String>> {
        self.git(&[
            "rev-parse",
            "--quiet",
            "--verify",
            "--end-of-options",
            &format!("{revision}^{{commit}}"),
        ])
        .answer()
        .await
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        if self.is_shared {
            self.tip_on_origin(branch).await
        } else {
            self.resolve(&format!("refs/heads/{branch}")).await
        }
    }

    /// Whether git allows a branch of this name. `main~1` names a commit, and no branch.
    pub async fn is_branch_name(&self, name: &str) -> Result<bool> {
        let checked = self.git(&["check-ref-format", &format!("refs/heads/{name}")]);
        Ok(checked.output().await?.status.success())
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
            .line()
            .await
    }

    /// Keeps `commit` from git's garbage collection, under `refs/reeve/`.
    pub async fn keep(&self, name: &str, commit: &str) -> Result<()> {
        if self.is_shared {
            return self
                .push(&["origin", &format!("{commit}:refs/reeve/{name}")])
                .await;
        }
        self.git(&["update-ref", &format!("refs/reeve/{name}"), commit])
            .bytes()
            .await
            .map(drop)
    }

    /// The commit that [`Repository::keep`] kept as `name`.
    pub async fn kept(&self, name: &str) -> Result<Option<String>> {
        self.resolve(&format!("refs/reeve/{name}")).await
    }

    /// The names of the refs kept under `folder`, without the `folder` prefix.
    pub async fn kept_under(&self, folder: &str) -> Result<Vec<String>> {
        if self.is_shared {
            let prefix = format!("refs/reeve/{folder}/");
            let refs = self.refs_of_origin(&format!("{prefix}*")).await?;
            return Ok(refs
                .into_iter()
                .map(|(name, _)| name[prefix.len()..].to_owned())
                .collect());
        }
        let listing = self.git(&[
            "for-each-ref",
            "--format=%(refname:lstrip=3)",
            &format!("refs/reeve/{folder}/"),
        ]);
        Ok(listing.line().await?.lines().map(str::to_owned).collect())
    }

    /// Deletes every ref kept under `folder`.
    pub async fn release(&self, folder: &str) -> Result<()> {
        if self.is_shared {
            let names = self.kept_under(folder).await?;
            let deletions: Vec<String> = names
                .iter()
                .map(|name| format!(":refs/reeve/{folder}/{name}"))
                .collect();
            let args: Vec<&str> = ["origin"]
                .into_iter()
                .chain(deletions.iter().map(String::as_str))
                .collect();
            return if names.is_empty() {
                Ok(())
            } else {
                self.push(&args).await
            };
        }
        let listing = [
            "for-each-ref",
            "--format=delete %(refname)",
            &format!("refs/reeve/{folder}/"),
        ];
        let deletions = self.git(&listing).bytes().await?;
        self.git(&["update-ref", "--stdin"])
            .input(deletions)
            .bytes()
            .await
            .map(drop)
    }

    /// The output of `git config` with `args`. `None` if nothing matches.
    pub(crate) async fn setting(&self, args: &[&str]) -> Result<Option<String>> {
        self.git(&[&["config"], args].concat()).answer().await
    }

    /// The paths that are changed, staged or untracked.
    pub async fn uncommitted(&self) -> Result<Vec<String>> {
        Ok(self
            .uncommitted_raw()
            .await?
            .iter()
            .map(|path| git::text(path))
            .collect())
    }

    async fn uncommitted_raw(&self) -> Result<Vec<Vec<u8>>> {
        let status = [
            "status",
            "--porcelain",
            "-z",
            "--untracked-files=all",
            "--no-renames",
            "--ignore-submodules",
        ];
        Ok(git::fields(&self.git(&status).bytes().await?)
            .map(|entry| entry[3..].to_vec())
            .collect())
    }

    /// `head` with the uncommitted edits that `profile` shows, in a commit on no branch.
    pub async fn with_uncommitted(&self, head: &str, profile: &Profile) -> Result<Base> {
        let mut paths = self.uncommitted_raw().await?;
        // A nested repository is listed as a folder.
        paths.retain(|path| !path.ends_with(b"/") && profile.can_read(&git::text(path)));
        if paths.is_empty() {
            return Ok(Base {
                commit: head.to_owned(),
                dirty: false,
            });
        }
        let index = ScratchIndex::of(self, head).await?;
        index
            .update(&["--add", "--remove", "--replace", "--stdin"], paths)
            .await?;
        let commit = self
            .private_commit(
                &index.tree().await?,
                Some(head),
                crate::private::UNCOMMITTED,
            )
            .await?;
        Ok(Base {
            commit,
            dirty: true,
        })
    }

    /// A commit for reeve's own use.
    pub async fn private_commit(
        &self,
        tree: &str,
        parent: Option<&str>,
        message: &str,
    ) -> Result<String> {
        let mut args = vec!["commit-tree", "--no-gpg-sign", "-m", message, tree];
        args.extend(parent.into_iter().flat_map(|parent| ["-p", parent]));
        self.git(&args).by_reeve().line().await
    }

    pub async fn message_of(&self, commit: &str) -> Result<String> {
        let log = [
            "rev-list",
            "--no-commit-header",
            "--format=%B",
            "--max-count=1",
            commit,
            "--",
        ];
        self.git(&log).line().await
    }

    /// The untracked files and folders that git ignores. A folder stands for all that is in it.
    pub async fn ignored(&self) -> Result<Vec<String>> {
        let listing = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ];
        let listing = self.git(&listing).bytes().await?;
        Ok(git::fields(&listing)
            .map(|path| git::text(path.strip_suffix(b"/").unwrap_or(path)))
            .collect())
    }

    /// Whether the user's folder has each of these paths with the content of its blob.
    pub async fn has_files(&self, files: &[(&str, &str)]) -> Result<bool> {
        if files.is_empty() {
            return Ok(true);
        }
        let paths: String = files.iter().map(|(path, _)| format!("{path}\n")).collect();
        let hashed = self.git(&["hash-object", "--stdin-paths"]).input(paths);
        let blobs = git::text(&hashed.output().await?.stdout);
        Ok(blobs.lines().eq(files.iter().map(|(_, blob)| *blob)))
    }

    /// The first of `paths` that `commit` has as a regular file, in whatever letter case.
    pub async fn find_file(&self, commit: &str, paths: &[&str]) -> Result<Option<String>> {
        let mut listing = self.git(&["ls-tree", "-z", "--full-tree", commit, "--", "."]);
        for (folder, _) in paths.iter().filter_map(|path| path.rsplit_once('/')) {
            listing = listing.arg(format!("{folder}/"));
        }
        let listing = listing.bytes().await?;
        let files: Vec<String> = git::fields(&listing)
            .filter(|entry| entry.starts_with(b"100"))
            .filter_map(|entry| Some(git::text(entry.split_once_str("\t")?.1)))
            .collect();
        let found = paths
            .iter()
            .find_map(|path| files.iter().find(|file| file.eq_ignore_ascii_case(path)));
        Ok(found.cloned())
    }

    /// The text of each of `blobs`.
    pub async fn texts(&self, blobs: &[&str]) -> Result<Vec<String>> {
        if blobs.is_empty() {
            return Ok(Vec::new());
        }
        let wanted: String = blobs.iter().map(|blob| format!("{blob}\n")).collect();
        let batch = self.git(&["cat-file", "--batch=%(objectsize)", "--buffer"]);
        let printed = batch.input(wanted).bytes().await?;
        let mut rest = &printed[..];
        let mut next = || {
            let (size, after) = rest.split_once_str("\n")?;
            let (content, after) = after.split_at_checked(size.to_str().ok()?.parse().ok()?)?;
            rest = after.get(1..)?;
            Some(git::text(content))
        };
        let texts: Option<Vec<String>> = blobs.iter().map(|_| next()).collect();
        texts.ok_or_else(|| git::failure("cat-file", b"a file of the commit is missing"))
    }

    /// The user's own ignore rules, which are not among the tracked files.
    pub(crate) async fn excludes(&self) -> Result<Vec<u8>> {
        let configured = self.setting(&["--path", "core.excludesFile"]).await?;
        let info_exclude = self.git_path("info/exclude").await?;
        let files = configured
            .map(PathBuf::from)
            .or_else(usual_ignore_file)
            .into_iter()
            .chain([info_exclude]);
        Ok(files
            .filter_map(|file| std::fs::read(self.root.join(file)).ok())
            .collect::<Vec<_>>()
            .join(&b'\n'))
    }

    /// Where `name` lies in the git folder.
    pub(crate) async fn git_path(&self, name: &str) -> Result<PathBuf> {
        let usual = self.root.join(".git");
        if usual.is_dir() && !usual.join("commondir").exists() {
            return Ok(usual.join(name));
        }
        Ok(self
            .root
            .join(self.git(&["rev-parse", "--git-path", name]).line().await?))
    }
}

//! Makes a checkout: its files, reeve's git folder, and the agent's.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use reeve_core::problem::Problem;
use reeve_core::profile::{HiddenFile, Profile};
use reeve_sandbox::{Host, has_mounts};
use serde::{Deserialize, Serialize};

use super::copy::Copier;
use super::inside::Inside;
use super::{Checkout, FileTimes, GIT_INSIDE, configure, write};
use crate::change::is_attributes;
use crate::git;
use crate::history::init;
use crate::{History, Repository, Result};

/// Ignore rules for files that tools leave behind. No change should include them, even if
/// `.gitignore` omits them.
pub(crate) const LITTER: &str =
    "node_modules/\n__pycache__/\n*.pyc\n.pytest_cache/\n.venv/\n.DS_Store\n";

/// The `[core]` settings in which `git init` records how the file system behaves.
const FILE_SYSTEM: &[&str] = &["filemode", "symlinks", "ignorecase", "precomposeunicode"];

/// Writing fewer files than this takes no longer than cleaning them for reuse.
const FEWEST_FILES_FOR_SPARE: usize = 500;

/// What to check out.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub repository: &'a Repository,
    pub history: &'a History,
    /// The history's own commit, or one of reeve's on top of it.
    pub commit: &'a str,
    pub profile: &'a Profile,
    /// The task's target branch, and its tip.
    pub branch: Option<(&'a str, &'a str)>,
    /// The `copy` setting.
    pub copy: &'a [String],
    /// More of the user's files to copy, unless the profile hides them.
    pub generated: &'a [String],
    pub times: FileTimes,
    /// The folder of spare checkouts, if this one may take from it and be left there.
    pub spares: Option<&'a Path>,
    pub host: &'a Host,
}

/// What a new checkout holds, and what it lacks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Exported {
    /// The commit that is checked out.
    pub head: String,
    /// The files that were copied from the user's folder.
    pub copied: Vec<String>,
    pub warnings: Vec<String>,
    /// The files that are left out because they hold credentials or match a deny rule.
    pub hidden: Vec<HiddenFile>,
    /// Whether git is certain to see the files that it wrote as unmodified. Attributes, or names
    /// that differ only in case, can make them look modified.
    pub(super) is_exact: bool,
    /// Whether git wrote the index in a sandbox, and so reads it quickly only there.
    pub(super) is_indexed_inside: bool,
}

impl Checkout {
    /// Checks out what the profile shows of the commit. The folder must hold no checkout.
    pub async fn create(&self, contents: Contents<'_>) -> Result<Exported> {
        let Contents {
            repository,
            history,
            commit,
            profile,
            ..
        } = contents;
        let about = history.about();
        let bare = self.git();
        let changes = async {
            if commit == history.commit() {
                return Ok(Vec::new());
            }
            let entries = repository.entries(history.commit(), commit).await?;
            Ok(entries.into_iter().map(|entry| entry.path).collect())
        };
        let (changed_paths, excludes, ()) = tokio::try_join!(
            changes,
            repository.excludes(),
            init(&bare, commit, &["--bare"])
        )?;
        configure(
            &bare,
            "[core]\nbare = false\nfsync = none\n[checkout]\nworkers = 0\n",
        )?;
        write(
            &bare.join("info/exclude"),
            &[LITTER.as_bytes(), &excludes].concat(),
        )?;
        history.link_into(&bare)?;
        let head = repository
            .extend(history, commit, &changed_paths, profile, &bare)
            .await?;

        let is_usual = self.has_usual_file_system()?;
        let changes_attributes = changed_paths.iter().any(|path| is_attributes(path));
        // Attributes decide how git writes a file, so a spare suits only commits with the same ones.
        let may_be_spare =
            is_usual && !changes_attributes && about.file_count >= FEWEST_FILES_FOR_SPARE;
        let spares = contents.spares.filter(|_| may_be_spare);
        let kind = about.attributes.as_deref().unwrap_or("plain");
        let is_exact = is_usual && !changes_attributes && about.attributes.is_none();
        self.write_files(
            &head,
            contents,
            spares.map(|folder| (folder, kind)),
            is_exact,
        )
        .await?;
        self.make_agents_git_folder(&head, contents)?;

        let mut exported = Exported {
            head,
            copied: Vec::new(),
            warnings: about.warnings.clone(),
            hidden: about.hidden.clone(),
            is_exact,
            is_indexed_inside: spares.is_some(),
        };
        let newly_hidden = changed_paths
            .iter()
            .filter(|path| !about.hidden_paths.contains(*path))
            .filter_map(|path| profile.hidden_file(&git::text(path)));
        exported.hidden.extend(newly_hidden);
        let mut copier = Copier {
            repository,
            checkout: self,
            profile,
            exported: &mut exported,
        };
        for path in contents.copy {
            copier.named(path)?;
        }
        for path in contents.generated {
            copier.generated(path)?;
        }
        copier.submodules(&about.submodules).await?;
        if about.uses_lfs {
            copier.lfs_files().await?;
        }
        Ok(exported)
    }

    /// Whether the file system is case-sensitive, with file modes and symlinks.
    fn has_usual_file_system(&self) -> Result<bool> {
        let file = self.git().join("config");
        let settings = fs::read(&file).map_err(|error| Problem::io("read", &file, error))?;
        let settings = git::text(&settings);
        let mut about_it = settings
            .lines()
            .map(str::trim)
            .filter(|line| FILE_SYSTEM.iter().any(|name| line.starts_with(name)));
        Ok(about_it.all(|line| line == "filemode = true"))
    }

    /// Writes the files and reeve's index. `spare` is the folder of spares, and the kind that suits.
    async fn write_files(
        &self,
        head: &str,
        contents: Contents<'_>,
        spare: Option<(&Path, &str)>,
        is_exact: bool,
    ) -> Result<()> {
        let work = self.work();
        let failed = |error| Problem::io("write in", &work, error);
        // The file system's clock lags the system's, so the time is read from a file.
        let start = self.git().join("HEAD").metadata();
        let start = start.and_then(|file| file.modified()).map_err(failed)?;
        #[cfg(target_os = "linux")]
        if let Some((spares, kind)) = spare {
            self.take_spare(spares, kind);
        }
        fs::create_dir_all(&work).map_err(failed)?;
        // The index records each file's owner, who has another id in a sandbox. So git there would
        // read every file again, unless the index was written there too.
        let mut inside = spare.map(|_| Inside::of(self, contents.host));
        let mut git = async |args: &[&str]| match &mut inside {
            Some(inside) => inside.git(args, &[]).await,
            None => self.host_git(args).bytes().await,
        };
        // Unlike `read-tree`, this looks at a spare's files on several threads.
        let no_log = "core.logAllRefUpdates=false";
        git(&[
            "-c", no_log, "checkout", "--quiet", "--force", "--detach", head,
        ])
        .await?;
        if contents.times != FileTimes::Any {
            let root = contents.repository.root();
            contents.times.set(&work, root, start).map_err(failed)?;
            git(&["update-index", "-q", "--refresh"]).await?;
        }
        if let Some(inside) = inside {
            inside.end().await?;
        }
        #[cfg(target_os = "linux")]
        if let Some((_, kind)) = spare {
            self.seal(kind).map_err(failed)?;
        }
        if !is_exact {
            self.distrust_index_since(start).map_err(failed)?;
        }
        Ok(())
    }

    /// git reads again each file that is no older than its index, whatever the index says of it.
    fn distrust_index_since(&self, time: SystemTime) -> std::io::Result<()> {
        let index = fs::File::options()
            .append(true)
            .open(self.git().join("index"))?;
        index.set_modified(time)
    }

    /// Makes `work/.git`, which borrows the objects of reeve's git folder.
    fn make_agents_git_folder(&self, head: &str, contents: Contents<'_>) -> Result<()> {
        let about = contents.history.about();
        let (ours, theirs) = (self.git(), self.work().join(".git"));
        let failed = |error| Problem::io("write in", &theirs, error);
        for folder in ["info", "objects/pack", "refs/heads", "refs/tags"] {
            fs::create_dir_all(theirs.join(folder)).map_err(failed)?;
        }
        for file in ["config", "index", "info/exclude"] {
            fs::copy(ours.join(file), theirs.join(file)).map_err(failed)?;
        }
        let user = format!("[user]\nname = {}\nemail = {}\n", git::NAME, git::EMAIL);
        configure(&theirs, &user)?;
        // With mounts the checkout is at the workspace's path, and nothing lies beside it.
        let objects = if has_mounts(contents.host.facts().level) {
            format!("{GIT_INSIDE}/objects\n")
        } else {
            "../../../git/objects\n".to_owned()
        };
        write(&theirs.join("objects/info/alternates"), objects.as_bytes())?;
        contents.history.mark_cuts(&theirs)?;

        let mut refs = about.tags.clone();
        let mut own_branch = "task";
        if let Some((branch, tip)) = contents.branch {
            let tip = about
                .ids
                .get(tip)
                .map_or(contents.history.head(), String::as_str);
            refs += &format!("{tip} refs/heads/{branch}\n{tip} refs/remotes/origin/{branch}\n");
            if Path::new(branch).starts_with(own_branch) {
                own_branch = "reeve-task";
            }
        }
        refs += &format!("{head} refs/heads/{own_branch}\n");
        write(&theirs.join("packed-refs"), refs.as_bytes())?;
        let head = format!("ref: refs/heads/{own_branch}\n");
        write(&theirs.join("HEAD"), head.as_bytes())
    }
}

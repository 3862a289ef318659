//! What git would say of a repository's root, its HEAD, its settings and its file system, where its files are as
//! `git init` and `git clone` leave them.
//!
//! git takes as long to start as a short command does to finish. Whatever is in the least unusual gets no answer here,
//! and git is asked. The files are those of gitrepository-layout(5) and git-config(1).

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::{Head, git};

/// They change where git looks for a repository, or for its refs.
const VARIABLES: &[&str] = &["GIT_CEILING_DIRECTORIES", "GIT_REFERENCE_BACKEND"];

/// What git looks for in a repository's settings before it takes the folder above `.git` for the root,
/// and the only lines with those words that leave it so.
const KEYS: &[&str] = &["repositoryformatversion", "extensions", "bare", "worktree"];
const USUAL: &[&str] = &["repositoryformatversion = 0", "bare = false"];

/// The nearest folder that has a `.git`.
pub fn likely_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// Whether `git rev-parse --show-toplevel` in `folder` is sure to name `root`, its [`likely_root`].
pub fn is_root(root: &Path, folder: &Path) -> bool {
    let git = root.join(".git");
    let is_usual = |line: &str| USUAL.contains(&line.trim()) || !KEYS.iter().any(|key| line.contains(key));
    // A folder with a HEAD may be a repository itself.
    let mut between = folder.ancestors().take_while(|above| *above != root);
    is_own(root, folder)
        && between.all(|above| above.join("HEAD").symlink_metadata().is_err())
        && ["objects", "refs"].iter().all(|part| git.join(part).is_dir())
        && fs::read_to_string(git.join("config")).is_ok_and(|text| text.to_ascii_lowercase().lines().all(is_usual))
        && pointer(&git).is_some()
}

/// Whether `root` and its `.git` are real folders of this user's, with no other file system on the way to `folder`.
/// Only git can say whether it trusts another user's.
#[cfg(target_os = "linux")]
fn is_own(root: &Path, folder: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let user = rustix::process::geteuid().as_raw();
    let device = |folder: &Path| folder.symlink_metadata().ok().filter(fs::Metadata::is_dir).map(|it| it.dev());
    let is_own = |folder: &Path| folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == user);
    is_own(root)
        && is_own(&root.join(".git"))
        && folder.ancestors().take_while(|above| *above != root).all(|above| device(above) == device(root))
        && root.canonicalize().is_ok_and(|real| real == root)
}

/// Elsewhere git may spell a path in its own way, and a workspace is known by that spelling.
#[cfg(not(target_os = "linux"))]
fn is_own(_: &Path, _: &Path) -> bool {
    false
}

/// What is checked out, if that is a commit whose id has a file to itself. git writes only a commit's id there,
/// and the id is not looked up.
pub fn head(root: &Path) -> Option<Head> {
    let git = root.join(".git");
    match pointer(&git)? {
        Pointer::Commit(commit) => Some(Head { commit: Some(commit), branch: None }),
        Pointer::Branch(branch) => {
            let commit = line(&git.join("refs/heads").join(&branch)).filter(|line| is_id(line))?;
            Some(Head { commit: Some(commit), branch: Some(branch) })
        }
    }
}

/// Where git looks for the user's `config` and `ignore`.
pub fn settings_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("git"))
}

/// Whether no setting can have the lowercase `word` in its name: no file of them has it, or brings in another file.
pub fn lacks_setting(root: &Path, word: &str) -> bool {
    // Any other git may have been built to keep the system's settings anywhere.
    static HAS_USUAL_FILES: LazyLock<bool> = LazyLock::new(|| {
        let is_source = |name: &[u8]| name.starts_with(b"GIT_CONFIG") && name != b"GIT_CONFIG_NOSYSTEM";
        let is_usual =
            |git: PathBuf| ["/usr/bin/git", "/usr/local/bin/git"].iter().any(|usual| git == Path::new(usual));
        cfg!(target_os = "linux")
            && !std::env::vars_os().any(|(name, _)| is_source(name.as_encoded_bytes()))
            && git::program().canonicalize().is_ok_and(is_usual)
    });
    let lacks_word = |file: &Path| match fs::read_to_string(file).map(|text| text.to_ascii_lowercase()) {
        Ok(text) => [word, "include", "extensions"].iter().all(|word| !text.contains(word)),
        Err(error) => error.kind() == ErrorKind::NotFound,
    };
    let (git, home) = (root.join(".git"), std::env::home_dir());
    let users =
        home.map(|home| home.join(".gitconfig")).into_iter().chain(settings_folder().map(|it| it.join("config")));
    let mut files = ["/etc/gitconfig", "/usr/local/etc/gitconfig"].map(PathBuf::from).into_iter().chain(users);
    *HAS_USUAL_FILES
        && pointer(&git).is_some()
        && lacks_word(&git.join("config"))
        && files.all(|file| lacks_word(&root.join(file)))
}

/// Whether `git init` would find that the new git folder `git` lies where modes, symlinks and letter case are all kept.
#[cfg(target_os = "linux")]
pub fn is_usual_file_system(git: &Path) -> bool {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (config, link) = (git.join("config"), git.join("link"));
    let keeps_mode = |mode: u32| {
        fs::set_permissions(&config, fs::Permissions::from_mode(mode)).is_ok()
            && config.metadata().is_ok_and(|file| file.permissions().mode() & 0o777 == mode)
    };
    let keeps_link = symlink("config", &link).is_ok() && link.is_symlink();
    let _ = fs::remove_file(link);
    keeps_link && keeps_mode(0o744) && keeps_mode(0o644) && !git.join("CONFIG").exists()
}

#[cfg(not(target_os = "linux"))]
pub fn is_usual_file_system(_: &Path) -> bool {
    false
}

enum Pointer {
    Commit(String),
    Branch(String),
}

fn pointer(git: &Path) -> Option<Pointer> {
    if git.join("commondir").exists() || VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
        return None;
    }
    let head = line(&git.join("HEAD"))?;
    match head.strip_prefix("ref: refs/heads/") {
        Some(branch) => branch.split('/').all(is_simple).then(|| Pointer::Branch(branch.to_owned())),
        None => is_id(&head).then_some(Pointer::Commit(head)),
    }
}

/// Fewer names than git-check-ref-format(1) allows.
fn is_simple(part: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c));
    part.split('.').all(is_word) && !part.ends_with(".lock")
}

fn is_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'))
}

/// To git, a symlink here names another ref.
fn line(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    Some(fs::read_to_string(file).ok()?.strip_suffix('\n')?.to_owned())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::Command;

    use super::*;

    fn shell(folder: &Path, script: &str) -> Option<String> {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(folder).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("EMAIL", "tester@example.com")]);
        let output = command.envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|name| (name, "Tester"))).output();
        let output = output.unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap().trim_end().to_owned())
    }

    /// What is done to a new repository, the folder to start in, and whether its root and its HEAD are read here.
    const LAYOUTS: &[(&str, &str, bool, bool)] = &[
        (":", "", true, true),
        ("mkdir -p a/b", "a/b", true, true),
        ("git clone -q . copy", "copy", true, true),
        ("git switch -qc fix/v1.2_a-b", "", true, true),
        ("git switch -q --detach", "", true, true),
        ("git tag main", "", true, true),
        ("git switch -qc café", "", false, false),
        ("git switch -q --orphan new", "", true, false),
        ("git pack-refs --all", "", true, false),
        ("git symbolic-ref refs/heads/alias refs/heads/main; git symbolic-ref HEAD refs/heads/alias", "", true, false),
        ("ln -sf refs/heads/main .git/HEAD", "", false, false),
        ("echo 'ref: refs/heads/../heads/main' > .git/HEAD", "", false, false),
        ("echo nonsense > .git/HEAD", "", false, false),
        ("rm -r .git/objects", "", false, true),
        ("git config core.bare true", "", false, true),
        ("echo '[Core] Bare' >> .git/config", "", false, true),
        ("mkdir other; git config core.worktree ../other", "", false, true),
        ("git config core.repositoryformatversion 9", "", false, true),
        ("git worktree add -q linked", "linked", false, false),
        ("git init -q --separate-git-dir apart inner", "inner", false, false),
        ("git init -q --object-format=sha256 inner; git -C inner commit -qm a --allow-empty", "inner", false, false),
        ("git init -q --bare inner", "inner/refs", false, true),
        ("mkdir -p inner/.git", "inner", false, false),
        ("mv .git real; ln -s real .git", "", false, true),
        ("mkdir a; ln -s / a/link", "a/link", false, true),
        (":", ".git", false, true),
    ];

    #[test]
    fn it_answers_as_git_does_or_not_at_all() {
        for (change, start, has_root, has_head) in LAYOUTS {
            let top = tempfile::tempdir().unwrap();
            let folder = top.path().canonicalize().unwrap().join(start).components().collect::<PathBuf>();
            shell(top.path(), &format!("git init -qb main; git commit -qm first --allow-empty; {change}")).unwrap();
            let root = likely_root(&folder).unwrap();
            assert_eq!((is_root(root, &folder), head(root).is_some()), (*has_root, *has_head), "{change}");
            if *has_root {
                assert_eq!(shell(&folder, "git rev-parse --show-toplevel").as_deref(), root.to_str(), "{change}");
            }
            // Nobody asks for the HEAD of what git takes for no repository.
            if let Some(Head { commit, branch }) = head(root).filter(|_| shell(root, "git rev-parse").is_some()) {
                assert_eq!(commit, shell(root, "git rev-parse HEAD"), "{change}");
                let name = branch.map(|branch| format!("refs/heads/{branch}"));
                assert_eq!(name, shell(root, "git symbolic-ref -q HEAD"), "{change}");
            }
        }
    }
}

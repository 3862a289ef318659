//! The `origin` remote, through which machines that share a store share their commits.
//!
//! Work under review is kept there in private refs, each named after its commit, so no push ever
//! rewrites one.

use std::path::Path;
use std::time::Duration;

use reeve_core::problem::{Code, Problem};
use url::Url;

use crate::git::{self, Git};
use crate::{Obstacle, Repository, Result};

const NETWORK_TIMEOUT: Duration = Duration::from_secs(600);
const PROBE_TIMEOUT: Duration = Duration::from_secs(20);
/// The user's settings could add tags, submodules or a signature to a push.
const PUSH: &[&str] = &[
    "push",
    "--quiet",
    "--no-follow-tags",
    "--recurse-submodules=no",
    "--no-signed",
];

/// A remote's address, with no user or password.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// `ssh` for the form `host:path`.
    pub scheme: String,
    /// Empty for a folder.
    pub host: String,
    pub port: Option<u16>,
    /// Without `.git`, and without a slash at either end.
    pub path: String,
}

impl Address {
    fn parse(address: &str, root: &Path) -> Self {
        let like_scp = address
            .split_once(':')
            .filter(|(host, _)| host.len() > 1 && !host.contains('/'));
        let url = if address.contains("://") {
            Url::parse(address).ok()
        } else {
            None
        };
        let port = url.as_ref().and_then(Url::port);
        let (scheme, host, path) = match (url, like_scp) {
            (Some(url), _) if url.scheme() != "file" => (
                url.scheme().to_owned(),
                url.host_str().unwrap_or_default().into(),
                url.path().to_owned(),
            ),
            (None, Some((host, path))) => (
                "ssh".to_owned(),
                host.rsplit('@').next().unwrap_or(host).to_owned(),
                path.to_owned(),
            ),
            (url, _) => {
                let folder = root.join(
                    url.and_then(|url| url.to_file_path().ok())
                        .unwrap_or(address.into()),
                );
                let folder = folder.canonicalize().unwrap_or(folder);
                (
                    "file".to_owned(),
                    String::new(),
                    folder.display().to_string(),
                )
            }
        };
        let path = path.trim_matches('/');
        let path = path
            .strip_suffix(".git")
            .unwrap_or(path)
            .trim_end_matches('/');
        Self {
            scheme,
            host: host.to_lowercase(),
            port,
            path: path.to_owned(),
        }
    }

    /// The host, with its port if the address has one.
    pub fn authority(&self) -> String {
        match self.port {
            Some(port) => format!("{}:{port}", self.host),
            None => self.host.clone(),
        }
    }
}

/// A remote's host and path, which all the addresses of one repository share.
fn identity(address: &str, root: &Path) -> String {
    let Address { host, path, .. } = Address::parse(address, root);
    format!("{host}/{path}")
}

/// The settings that have git send a token to one site, and to no other.
#[derive(Clone)]
pub(crate) struct Login(Vec<(String, String)>);

impl std::fmt::Debug for Login {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Login")
    }
}

/// What git says when origin has answered, and turned this user away.
const REFUSALS: &[&str] = &[
    "Authentication failed",
    "could not read Username",
    "Permission denied",
    "returned error: 30",
    "returned error: 401",
    "returned error: 403",
    "' not found",
    "Repository not found",
];

/// Runs a git command that contacts the remote, with a timeout in case the remote never answers.
async fn over_network(git: Git, login: Option<&Login>) -> Result<Vec<u8>> {
    let git = git.with_secret_settings(login.map_or(&[], |login| &login.0));
    let unreachable = if login.is_some() {
        Code::ForgeUnavailable
    } else {
        Code::OriginUnreachable
    };
    let timed_out = |_| {
        Problem::new(
            unreachable,
            format!("origin has not answered for {NETWORK_TIMEOUT:?}"),
        )
    };
    tokio::time::timeout(NETWORK_TIMEOUT, git.ended_on_drop().bytes())
        .await
        .map_err(timed_out)?
        .map_err(|problem| {
            // Two failures are not the transport's: git reports a rejected ref as `error:`, and a
            // commit that origin lacks as "not our ref".
            let is_transport =
                problem.message.contains("fatal: ") && !problem.message.contains("not our ref");
            if login.is_some() && REFUSALS.iter().any(|words| problem.message.contains(words)) {
                Problem {
                    code: Code::ForgeRefused,
                    ..problem
                }
                .hint("see what is wrong with `reeve doctor`")
            } else if is_transport {
                Problem {
                    code: unreachable,
                    ..problem
                }
            } else {
                problem
            }
        })
}

impl Repository {
    /// An identifier for `origin` that is the same on every machine. `None` if there is no such
    /// remote.
    pub async fn origin(&self) -> Result<Option<String>> {
        let address = self.git(&["remote", "get-url", "origin"]).answer().await?;
        Ok(address.map(|address| identity(&address, &self.root)))
    }

    /// The address of `origin` as git uses it, and then as it is written, before any `insteadOf`.
    pub async fn origin_addresses(&self) -> Result<Vec<Address>> {
        let used = self.git(&["remote", "get-url", "origin"]).answer();
        let (used, written) = tokio::join!(used, self.setting(&["remote.origin.url"]));
        let addresses = used?.into_iter().chain(written?);
        Ok(addresses
            .map(|address| Address::parse(&address, &self.root))
            .collect())
    }

    /// The same repository, sending `authorization` with each request to `site`, such as
    /// `https://example.com`. Over SSH, git uses the user's own keys.
    pub fn signed_in(self, site: &str, authorization: &str) -> Self {
        let header = format!("http.{site}/.extraHeader");
        let settings = vec![
            // An empty value drops the headers that the user's settings have for the site.
            (header.clone(), String::new()),
            (header, format!("Authorization: {authorization}")),
            // After a redirect, git would send the header to the new host.
            (format!("http.{site}/.followRedirects"), "false".to_owned()),
        ];
        Self {
            login: Some(Login(settings)),
            ..self
        }
    }

    /// Moves origin's `branch` from `tip` to its descendant `commit`, or creates it. If the branch is
    /// anywhere else, nothing is pushed. Repeating a push does no harm.
    pub async fn push_branch(
        &self,
        branch: &str,
        tip: Option<&str>,
        commit: &str,
    ) -> Result<Option<Obstacle>> {
        self.push_lfs_objects(commit).await?;
        let branch_is_at_tip = format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            tip.unwrap_or_default()
        );
        let move_branch = format!("{commit}:refs/heads/{branch}");
        let Err(problem) = self
            .push(&[&branch_is_at_tip, "origin", &move_branch])
            .await
        else {
            return Ok(None);
        };
        match self.tip_on_origin(branch).await? {
            now if now.as_deref() == tip && problem.code == Code::Git => Err(Problem {
                code: Code::ForgeRefused,
                ..problem
            }),
            now if now.as_deref() == tip => Err(problem),
            Some(now) if self.contains(&now, commit).await? => Ok(None),
            _ => Ok(Some(Obstacle::Moved)),
        }
    }

    /// Checks with a dry run that this machine may push to origin.
    pub async fn try_origin(&self) -> Result<()> {
        let dry_run = self.push(&["--dry-run", "origin", ":refs/reeve/nothing"]);
        let timed_out = |_| {
            Problem::new(
                Code::OriginUnreachable,
                format!("origin has not answered for {PROBE_TIMEOUT:?}"),
            )
        };
        tokio::time::timeout(PROBE_TIMEOUT, dry_run)
            .await
            .map_err(timed_out)?
    }

    /// The same repository, but reading and writing its branches and kept refs on origin.
    pub fn through_origin(self) -> Self {
        Self {
            is_shared: true,
            ..self
        }
    }

    /// The name and the commit of each ref on origin that matches `pattern`.
    pub(crate) async fn refs_of_origin(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        let heads: &[&str] = if pattern.starts_with("refs/heads/") {
            &["--heads"]
        } else {
            &[]
        };
        let listing = self.git(&[&["ls-remote"], heads, &["origin", pattern]].concat());
        let listing = git::text(&over_network(listing, self.login.as_ref()).await?);
        let pairs = listing.lines().filter_map(|line| line.split_once('\t'));
        // `ls-remote` also matches a pattern against the end of a longer name, so filter again.
        let pairs = pairs.filter(|(_, name)| {
            pattern
                .strip_suffix('*')
                .map_or(*name == pattern, |prefix| name.starts_with(prefix))
        });
        Ok(pairs
            .map(|(commit, name)| (name.to_owned(), commit.to_owned()))
            .collect())
    }

    pub(crate) async fn tip_on_origin(&self, branch: &str) -> Result<Option<String>> {
        let Some((_, tip)) = self
            .refs_of_origin(&format!("refs/heads/{branch}"))
            .await?
            .pop()
        else {
            return Ok(None);
        };
        let was_fetched = self.obtain(&tip).await?;
        if was_fetched {
            // This ref only keeps the next fetch small, so losing a race to update it is harmless.
            self.git(&["update-ref", &format!("refs/reeve/origin/{branch}"), &tip])
                .output()
                .await?;
        }
        Ok(Some(tip))
    }

    /// Fetches `commit` if the repository is shared and lacks any of its objects. Returns whether
    /// it fetched.
    pub async fn obtain(&self, commit: &str) -> Result<bool> {
        let completeness_check =
            self.git(&["rev-list", "--quiet", "--objects", commit, "--not", "--all"]);
        if !self.is_shared || completeness_check.answer().await?.is_some() {
            return Ok(false);
        }
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
            "origin",
        ];
        over_network(self.git(&fetch).arg(commit), self.login.as_ref())
            .await
            .map(|_| true)
    }

    pub(crate) async fn push(&self, args: &[&str]) -> Result<()> {
        over_network(self.git(&[PUSH, args].concat()), self.login.as_ref())
            .await
            .map(drop)
    }

    /// Copies the refs that another clone on this machine keeps under `folder`.
    pub async fn fetch_kept(&self, git_folder: &Path, folder: &str) -> Result<()> {
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-prune",
            "--no-write-fetch-head",
            "--recurse-submodules=no",
        ];
        let refs = format!("refs/reeve/{folder}/*:refs/reeve/{folder}/*");
        self.git(&fetch)
            .arg(git_folder)
            .arg(refs)
            .bytes()
            .await
            .map(drop)
    }

    /// Pushes the refs that are kept here under `folder` to origin.
    pub async fn send_kept(&self, folder: &str) -> Result<()> {
        if self.kept_under(folder).await?.is_empty() {
            return Ok(());
        }
        self.push(&[
            "origin",
            &format!("refs/reeve/{folder}/*:refs/reeve/{folder}/*"),
        ])
        .await
    }

    /// Moves origin's `branch` from `tip` to `commit`, or creates it. `permit` names a kept ref to
    /// `commit`, which the same atomic push requires and deletes. So once a process has
    /// [withdrawn](Self::withdraw) the permit, it knows that this push can no longer succeed.
    pub async fn land_on_origin(
        &self,
        branch: &str,
        tip: Option<&str>,
        commit: &str,
        permit: &str,
    ) -> Result<Option<Obstacle>> {
        self.push_lfs_objects(commit).await?;
        let permit_exists = format!("--force-with-lease=refs/reeve/{permit}:{commit}");
        // Without this check, the push would also succeed on a branch that was reset meanwhile, and
        // bring back the dropped commits.
        let branch_is_at_tip = format!(
            "--force-with-lease=refs/heads/{branch}:{}",
            tip.unwrap_or_default()
        );
        let move_branch = format!("{commit}:refs/heads/{branch}");
        let delete_permit = format!(":refs/reeve/{permit}");
        let args = [
            "--atomic",
            &permit_exists,
            &branch_is_at_tip,
            "origin",
            &move_branch,
            &delete_permit,
        ];
        match self.push(&args).await {
            Ok(()) => Ok(None),
            Err(_) if self.tip_on_origin(branch).await?.as_deref() != tip => Ok(Some(Obstacle::Moved)),
            Err(problem) => Err(Problem { code: Code::RepositoryBusy, ..problem }.hint(
                "nothing has landed; try again, and if the branch is protected, first set `land = \"pull_request\"` or `\"branch\"`",
            )),
        }
    }

    /// Pushes the commit's LFS objects. The hook that normally does so is off, like all hooks.
    async fn push_lfs_objects(&self, commit: &str) -> Result<()> {
        let filtered = self
            .files_with_a_filter(&format!("{commit}^"), commit)
            .await?;
        if filtered.iter().any(|(_, filter)| filter == "lfs") {
            over_network(
                self.git(&["lfs", "push", "origin", commit]),
                self.login.as_ref(),
            )
            .await?;
        }
        Ok(())
    }

    pub async fn withdraw(&self, permit: &str) -> Result<()> {
        self.push(&["origin", &format!(":refs/reeve/{permit}")])
            .await
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_address_of_a_repository_is_one_identity_with_no_password() {
        let identity = |address| super::identity(address, "/work/app".as_ref());
        for address in [
            "git@Example.com:team/app.git",
            "example.com:/team/app",
            "ssh://git@example.com:2222/team/app.git/",
            "https://user:secret@example.com/team/app",
        ] {
            assert_eq!(identity(address), "example.com/team/app", "{address}");
        }
        assert_eq!(
            ["/srv/app.git", "file:///srv/app", "/srv/app/.git"].map(identity),
            ["/srv/app"; 3]
        );
        assert_ne!(
            identity("https://example.com/team/app"),
            identity("https://example.com/team/app2")
        );
    }
}

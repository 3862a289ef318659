//! Finds the token for one host, in the environment or with that forge's own CLI.

use std::process::Stdio;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use reeve_core::forge::ForgeKind;
use tokio::process::Command;

/// The variables that `gh` and `glab` take a token from. Some count for every host.
pub const TOKEN_VARIABLES: &[&str] = &[
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITLAB_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "OAUTH_TOKEN",
];
/// If one of these is set, `GITLAB_TOKEN` is for the host that it names.
const GITLAB_HOST_VARIABLES: &[&str] = &["GITLAB_HOST", "GITLAB_URI", "GL_HOST"];
/// A locked keyring can keep a CLI waiting.
const CLI_TIMEOUT: Duration = Duration::from_secs(15);

/// It has no `Debug`, so that it cannot get into a log.
#[derive(Clone)]
pub struct Token {
    secret: String,
    /// The variable or the program that it came from.
    pub source: String,
}

impl Token {
    /// `variable` is the one that the operator has named for `host`.
    pub async fn find(kind: ForgeKind, host: &str, variable: Option<&str>) -> Option<Self> {
        let mut variables = variable
            .into_iter()
            .chain(Self::usual_variables(host).iter().copied());
        match variables.find_map(|name| Self::new(&std::env::var(name).ok()?, name)) {
            None => Self::borrow(kind, host).await,
            found => found,
        }
    }

    /// The variables that hold a token for `host` by convention.
    pub fn usual_variables(host: &str) -> &'static [&'static str] {
        let names_another = |name: &&str| {
            std::env::var(name).is_ok_and(|named| {
                let named = named.trim_start_matches("https://").trim_end_matches('/');
                !named.is_empty() && named != host
            })
        };
        match host {
            "github.com" => &["GH_TOKEN", "GITHUB_TOKEN"],
            "gitlab.com" if !GITLAB_HOST_VARIABLES.iter().any(names_another) => &["GITLAB_TOKEN"],
            _ => &[],
        }
    }

    async fn borrow(kind: ForgeKind, host: &str) -> Option<Self> {
        let (program, args): (&str, &[&str]) = match kind {
            ForgeKind::GitHub => ("gh", &["auth", "token", "--hostname"]),
            ForgeKind::GitLab => ("glab", &["config", "get", "token", "--host"]),
            ForgeKind::Gitea => return None,
        };
        let mut command = Command::new(program);
        for name in TOKEN_VARIABLES {
            command.env_remove(name);
        }
        // `glab` would also read settings from the repository that it runs in.
        command.args(args).arg(host).current_dir("/");
        let printing = command.stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(CLI_TIMEOUT, printing)
            .await
            .ok()?
            .ok()?;
        Self::new(&String::from_utf8_lossy(&output.stdout), program)
            .filter(|_| output.status.success())
    }

    fn new(secret: &str, source: &str) -> Option<Self> {
        let secret = secret.trim();
        let is_token = !secret.is_empty() && secret.bytes().all(|byte| byte.is_ascii_graphic());
        is_token.then(|| Self {
            secret: secret.to_owned(),
            source: source.to_owned(),
        })
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// The value of `Authorization` for git over HTTP.
    pub fn for_git(&self, kind: ForgeKind) -> String {
        let user = match kind {
            ForgeKind::GitLab => "oauth2",
            ForgeKind::GitHub | ForgeKind::Gitea => "x-access-token",
        };
        format!("Basic {}", BASE64.encode(format!("{user}:{}", self.secret)))
    }
}

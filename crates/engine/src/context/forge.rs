//! Finds the forge that `origin` is on, and signs in to it.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use reeve_core::credentials::screened;
use reeve_core::forge::ForgeKind;
use reeve_core::problem::{Code, Problem};
use reeve_core::secrets::Secrets;
use reeve_core::text::one_or_many;
use reeve_forge::{Client, Forge, Token, User};
use reeve_repo::{Address, Repository};
use serde::Deserialize;
use tokio::sync::Mutex;
use url::Url;

use crate::{Context, Result};

pub(crate) const USUAL_POLL_INTERVAL: Duration = Duration::from_secs(60);

/// `[forges."HOST"]` in the operator's settings.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ForgeConfig {
    kind: Option<ForgeKind>,
    api_url: Option<String>,
    pub token_env: Option<String>,
    /// Who counts as having write access, if the token may not ask the forge.
    #[serde(deserialize_with = "one_or_many")]
    writers: Vec<String>,
    poll_seconds: Option<NonZeroU32>,
}

/// `[intake]` in the workspace's settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Intake {
    #[serde(deserialize_with = "label")]
    pub label: String,
    /// For every issue, in place of the router's choice.
    pub capability: Option<String>,
}

fn label<'de, D: serde::Deserializer<'de>>(input: D) -> std::result::Result<String, D::Error> {
    let label = String::deserialize(input)?.trim().to_owned();
    // A forge reads a comma as the start of another label.
    if label.is_empty() || label.contains(',') {
        return Err(serde::de::Error::custom(
            "expected the name of one label, with no comma",
        ));
    }
    Ok(label)
}

pub(crate) struct Connection {
    pub api: Box<dyn Forge>,
    /// The workspace's repository, whose branches are read from and written to the forge.
    pub remote: Repository,
    pub host: String,
    /// The repository's path on the host.
    pub path: String,
    pub token: Token,
    config: ForgeConfig,
    secrets: [Secrets; 2],
    permissions: Mutex<HashMap<User, Option<bool>>>,
    tips: Mutex<HashMap<String, String>>,
}

/// The section for `address`, with the host that it is named by. A port for SSH says nothing about
/// the forge's own.
fn section_for(cx: &Context, address: &Address) -> Option<(String, ForgeConfig)> {
    let bare = (address.scheme == "ssh").then(|| address.host.clone());
    [address.authority()]
        .into_iter()
        .chain(bare)
        .find_map(|host| {
            let mut sections = cx.config.forges.iter();
            let own = sections
                .find(|(name, _)| name.eq_ignore_ascii_case(&host))
                .map(|(_, own)| own.clone());
            let known = match host.as_str() {
                "github.com" => Some(ForgeKind::GitHub),
                "gitlab.com" => Some(ForgeKind::GitLab),
                _ => None,
            };
            let config = own.or(known.map(|_| ForgeConfig::default()))?;
            Some((
                host,
                ForgeConfig {
                    kind: config.kind.or(known),
                    ..config
                },
            ))
        })
}

impl Context {
    /// Whether `origin` is on a forge that reeve knows.
    pub async fn has_forge(&self) -> bool {
        let Ok(repository) = self.repository() else {
            return false;
        };
        let addresses = repository.origin_addresses().await.unwrap_or_default();
        addresses
            .iter()
            .any(|address| section_for(self, address).is_some())
    }
}

fn unusable(message: String, hint: String) -> Problem {
    Problem::new(Code::BadWorkspace, message).hint(hint)
}

/// It makes no request.
pub(crate) async fn connect(cx: &Context) -> Result<Connection> {
    let repository = cx.repository()?;
    let mut addresses = repository.origin_addresses().await?;
    addresses.retain(|address| !address.host.is_empty());
    let Some(first) = addresses.first() else {
        return Err(unusable(
            "this repository has no `origin` on a forge".to_owned(),
            "add it with `git remote add origin URL`".to_owned(),
        ));
    };
    let unknown = |host: &str| {
        unusable(
            format!("reeve does not know what kind of forge {host} is"),
            format!(
                "set `kind` to github, gitlab or gitea, and `token_env`, under [forges.\"{host}\"] in {}",
                cx.home.config().display()
            ),
        )
    };
    let found = addresses
        .iter()
        .find_map(|address| Some((address, section_for(cx, address)?)));
    let (address, (host, config)) = found.ok_or_else(|| unknown(&first.authority()))?;
    let kind = config.kind.ok_or_else(|| unknown(&host))?;
    let site = site_of(address, &host);
    let api = api_url(kind, &config, &host, &site)?;
    let token = Token::find(kind, &host, config.token_env.as_deref()).await;
    let token = token.ok_or_else(|| no_token(kind, &config, &host))?;
    let client = Client::new(
        reeve_gateway::client_for,
        &api,
        token.clone(),
        cx.data_folder().join("forge"),
    );
    Ok(Connection {
        api: reeve_forge::connect(kind, client, &address.path),
        remote: repository
            .clone()
            .through_origin()
            .signed_in(&site, &token.for_git(kind)),
        secrets: [
            cx.secrets(),
            Secrets::from_iter([token.secret().to_owned()]),
        ],
        path: address.path.clone(),
        host,
        token,
        config,
        permissions: Mutex::default(),
        tips: Mutex::default(),
    })
}

/// Where the forge serves git over HTTP. The token goes unencrypted only to a host that the
/// operator has named, and reaches that way already.
fn site_of(address: &Address, host: &str) -> String {
    let is_public = matches!(host, "github.com" | "gitlab.com");
    match address.scheme.as_str() {
        "http" if !is_public => format!("http://{host}"),
        "https" => format!("https://{host}"),
        _ => format!("https://{}", address.host),
    }
}

fn api_url(kind: ForgeKind, config: &ForgeConfig, host: &str, site: &str) -> Result<Url> {
    let usual = match kind {
        ForgeKind::GitHub if host == "github.com" || host.ends_with(".ghe.com") => {
            format!("https://api.{host}")
        }
        ForgeKind::GitHub => format!("{site}/api/v3"),
        ForgeKind::GitLab => format!("{site}/api/v4"),
        ForgeKind::Gitea => format!("{site}/api/v1"),
    };
    let url = Url::parse(config.api_url.as_deref().unwrap_or(&usual).trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty()).ok_or_else(|| {
        unusable(
            format!("`api_url` under [forges.\"{host}\"] is no http or https address, or has a user in it"),
            format!("write it as in {usual}"),
        )
    })
}

fn no_token(kind: ForgeKind, config: &ForgeConfig, host: &str) -> Problem {
    let variable = config
        .token_env
        .as_deref()
        .or(Token::usual_variables(host).first().copied());
    // Someone may have pasted the token itself there.
    let is_name = |name: &&str| {
        name.bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
    };
    let mut hint = match variable.filter(is_name) {
        Some(name) => format!("put one in {name}"),
        None => {
            format!("put one in a variable, and name that as `token_env` under [forges.\"{host}\"]")
        }
    };
    match kind {
        ForgeKind::GitHub => hint += &format!(", or run `gh auth login --hostname {host}`"),
        ForgeKind::GitLab => hint += &format!(", or run `glab auth login --hostname {host}`"),
        ForgeKind::Gitea => {}
    }
    unusable(format!("there is no token for {host}"), hint)
}

impl Connection {
    /// The repository's host and path.
    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.path).to_lowercase()
    }

    /// Refuses a number that belongs to another repository than `origin` is now.
    pub fn ensure_is(&self, repository: &str) -> Result<()> {
        if repository == self.name() {
            return Ok(());
        }
        Err(unusable(
            format!(
                "it belongs to {repository}, and `origin` is now {}",
                self.name()
            ),
            "set `origin` back, or end the task by hand".to_owned(),
        ))
    }

    pub fn poll_interval(&self) -> Duration {
        let seconds = self.config.poll_seconds;
        seconds.map_or(USUAL_POLL_INTERVAL, |seconds| {
            Duration::from_secs(seconds.get().into())
        })
    }

    /// `text` without the secrets that reeve knows.
    pub fn redacted(&self, text: &str) -> String {
        self.secrets
            .iter()
            .fold(text.to_owned(), |text, secrets| secrets.redacted(&text))
    }

    /// `text` without those, and without anything else that looks like a secret.
    pub fn screened(&self, text: &str) -> String {
        screened(&self.redacted(text))
    }

    /// Whether `user` may start or steer work. Fails if neither the forge nor the operator says.
    pub async fn may_steer(&self, user: &User) -> Result<bool> {
        if user.login.is_empty() {
            return Ok(false);
        }
        let mut permissions = self.permissions.lock().await;
        let may_write = match permissions.get(user) {
            Some(known) => *known,
            None => self.api.may_write(user).await?,
        };
        permissions.insert(user.clone(), may_write);
        let is_user = |name: &String| {
            name.trim()
                .trim_start_matches('@')
                .eq_ignore_ascii_case(&user.login)
        };
        match may_write {
            Some(may_write) => Ok(may_write),
            None if self.has_writers() => Ok(self.config.writers.iter().any(is_user)),
            None => Err(self.cannot_read_permissions(&user.login)),
        }
    }

    pub fn has_writers(&self) -> bool {
        !self.config.writers.is_empty()
    }

    pub fn cannot_read_permissions(&self, who: &str) -> Problem {
        Problem::new(Code::Forbidden, format!("the token may not ask whether {who} has write access, so reeve takes no word from them"))
            .hint(format!("list the people who have it as `writers` under [forges.\"{}\"] in config.toml", self.host))
    }

    pub async fn default_branch(&self) -> Result<String> {
        let branch = self.api.project().await?.default_branch;
        branch.ok_or_else(|| {
            unusable(
                format!("{} has no branch yet", self.name()),
                "push one first".to_owned(),
            )
        })
    }

    /// Like [`Self::tip_of`], but asks once for all the pull requests that have `branch` as their base.
    pub async fn tip_at_first_look(&self, branch: &str) -> Result<String> {
        let mut tips = self.tips.lock().await;
        if !tips.contains_key(branch) {
            tips.insert(branch.to_owned(), self.tip_of(branch).await?);
        }
        Ok(tips[branch].clone())
    }

    /// The commit that `branch` is at on the forge, which the repository then has too.
    pub async fn tip_of(&self, branch: &str) -> Result<String> {
        self.remote.branch_tip(branch).await?.ok_or_else(|| {
            Problem::new(
                Code::NotFound,
                format!("{} has no branch {branch}", self.name()),
            )
            .hint(format!(
                "push it with `git push origin {branch}`, or name another with `--base`"
            ))
        })
    }
}

//! A CLI's own login. A run is given the access token alone, and talks to its vendor through a
//! tunnel that reeve cannot read. A refresh token works only once, so no run ever has one.

mod grant;

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use reeve_core::egress::HostRule;
use reeve_core::problem::{Code, Problem};
use reeve_gateway::{Destination, Supervision, permit};
use reeve_sandbox::SandboxSpec;
use serde_json::Value;

pub use self::grant::LoginGrant;
pub(crate) use self::grant::{LoginReport, Totals, count};
use crate::cli::STATE;
use crate::command::run_command;

const RENEWAL_TIMEOUT: Duration = Duration::from_secs(90);

/// How one CLI keeps and uses its login.
pub struct Login {
    /// The variable that sets the CLI's state folder, and that folder's default path below the
    /// user's home.
    pub state: (&'static str, &'static str),
    /// The credential file, relative to the state folder.
    pub file: &'static str,
    /// The path (in the state folder) and contents of a settings file that makes the CLI use the
    /// login and store it in a file.
    pub settings: Option<(&'static str, &'static str)>,
    /// A variable that may hold a long-lived token, used instead of the file.
    pub token_env: Option<&'static str>,
    /// The variables that name the project which a login is billed to. A run is given those that
    /// are set.
    pub project_env: &'static [&'static str],
    /// The arguments that start the CLI's interactive login.
    pub sign_in: &'static [&'static str],
    /// The arguments that make the CLI renew an expired credential without calling a model.
    pub(crate) renew: &'static str,
    pub(crate) model_host: &'static str,
    pub(crate) token_host: &'static str,
    /// Where in the credential the access token and the refresh token are, as JSON pointers.
    pub(crate) token: &'static str,
    pub(crate) refresh_token: &'static str,
    pub(crate) expiry: fn(&Value) -> Option<Timestamp>,
    /// Makes a credential look expired.
    pub expire: fn(&mut Value),
    /// Gives a run the access token.
    pub(crate) lend: fn(SandboxSpec, &Value, &str) -> SandboxSpec,
    /// Updates the report from one event of the CLI's output.
    pub(crate) read_output: fn(&Value, &mut LoginReport),
    /// The totals in one record of a transcript, if it has any. A CLI that resumes the transcript
    /// counts on from the last of them.
    pub(crate) saved_totals: fn(&Value) -> Option<Totals>,
}

fn on_https(host: &str) -> Option<HostRule> {
    format!("{host}:443").parse().ok()
}

impl Login {
    pub fn access_token<'a>(&self, credential: &'a Value) -> Option<&'a str> {
        credential
            .pointer(self.token)?
            .as_str()
            .filter(|token| !token.is_empty())
    }

    /// The refresh token identifies a credential: it differs between logins, and changes on
    /// renewal.
    pub fn refresh_token<'a>(&self, credential: &'a Value) -> &'a str {
        credential
            .pointer(self.refresh_token)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Puts the tokens of `renewed` into `credential`, which keeps its other sections, such as
    /// other services' logins.
    pub fn merge(&self, credential: &mut Value, renewed: &Value) {
        let is_ours = |key: &str, value: &Value| {
            !value.is_object() || self.token.starts_with(&format!("/{key}/"))
        };
        for (key, value) in renewed
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, value)| is_ours(key, value))
        {
            credential[key] = value.clone();
        }
    }

    /// Whether the access token is valid until `time`. A token with no expiry always is.
    pub fn is_valid_until(&self, credential: &Value, time: Timestamp) -> bool {
        self.access_token(credential).is_some()
            && (self.expiry)(credential).is_none_or(|end| end > time)
    }

    /// Has the CLI renew the credential in `state`, in a sandbox that reaches only the vendor's
    /// token host. Check the file to see whether it worked: every CLI exits with status 0 either
    /// way.
    pub async fn renew(
        &self,
        sandbox: SandboxSpec,
        program: &Path,
        state: &Path,
    ) -> Result<(), Problem> {
        let supervision = Supervision {
            egress: on_https(self.token_host).into_iter().collect(),
            web: Default::default(),
            deadline: tokio::time::Instant::now() + RENEWAL_TIMEOUT,
            cancel: Default::default(),
            steps: tokio::sync::mpsc::channel(1).0,
        };
        let offline = || {
            Problem::new(
                Code::ProviderBusy,
                format!("cannot reach {} to renew the login", self.token_host),
            )
        };
        let token_host = Destination {
            host: self.token_host,
            port: 443,
            is_tunnel: true,
            is_page: false,
        };
        let route = permit(&supervision, token_host)
            .await
            .map_err(|_| offline())?;
        route.connect().await.map_err(|_| offline())?;
        let sandbox = sandbox
            .share(state, STATE, true)
            .env(self.state.0, STATE)
            .env("PROGRAM", program);
        let sandbox = sandbox.envs([
            ("GEMINI_CLI_NO_RELAUNCH", "true"),
            ("NO_BROWSER", "true"),
            ("DISABLE_AUTOUPDATER", "1"),
        ]);
        run_command(
            sandbox,
            &format!(r#""$PROGRAM" {}"#, self.renew),
            &supervision,
        )
        .await
        .map(drop)
    }
}

//! OAuth for a remote MCP server. The tokens stay in a file outside every sandbox.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use reeve_core::problem::{Code, Problem};
use reeve_core::text::headline;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const CALLBACK: &str = "/callback";
const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// A browser opens connections that it may never use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(2);

/// Where the tokens for one server are kept.
#[derive(Debug, Clone)]
pub struct TokenFile {
    path: PathBuf,
    url: String,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    /// The server that they are for. If its section names another later, they are not sent there.
    url: String,
    credentials: StoredCredentials,
}

impl TokenFile {
    /// For the server called `name`, at `url`. `home` is reeve's.
    pub fn of(home: &Path, name: &str, url: &str) -> Self {
        let name = name.replace(['/', '\\'], "_");
        Self {
            path: home.join(format!("logins/tools/{name}.json")),
            url: url.to_owned(),
        }
    }

    pub fn remove(&self) -> io::Result<()> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn read(&self) -> Option<StoredCredentials> {
        let saved: Saved = serde_json::from_slice(&fs::read(&self.path).ok()?).ok()?;
        (saved.url == self.url).then_some(saved.credentials)
    }

    /// The access token and the refresh token, as they are now.
    pub(super) fn secrets(&self) -> Vec<String> {
        let tokens = json!(self.read().and_then(|stored| stored.token_response));
        let token = |key: &str| tokens[key].as_str().map(str::to_owned);
        ["access_token", "refresh_token"]
            .into_iter()
            .filter_map(token)
            .collect()
    }

    /// A manager that renews the stored tokens. `None` if there are none.
    pub(super) async fn manager(&self) -> Result<Option<AuthorizationManager>, AuthError> {
        if self.read().is_none() {
            return Ok(None);
        }
        let mut manager = self.new_manager().await?;
        Ok(manager.initialize_from_store().await?.then_some(manager))
    }

    async fn new_manager(&self) -> Result<AuthorizationManager, AuthError> {
        let mut manager = AuthorizationManager::new(&self.url).await?;
        manager.set_credential_store(self.clone());
        Ok(manager)
    }
}

fn store_error(error: impl ToString) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read())
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let write = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            // Only its owner can read a temporary file.
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            write!(
                draft,
                "{}",
                json!(Saved {
                    url: self.url.clone(),
                    credentials
                })
            )?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&self.path).map(drop)?)
        };
        write().map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.remove().map_err(store_error)
    }

    /// A refresh token may work only once, so parallel runs take turns.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let file = File::create(self.path.with_extension("lock")).map_err(store_error)?;
        let locked = tokio::task::spawn_blocking(|| file.lock().map(|()| file)).await;
        Ok(Some(CredentialRefreshGuard::new(
            locked.map_err(store_error)?.map_err(store_error)?,
        )))
    }
}

/// A sign-in that waits for the person's browser.
pub struct SignIn {
    session: AuthorizationSession,
    listener: TcpListener,
}

fn failed(error: impl std::fmt::Display) -> Problem {
    Problem::new(Code::ToolFailed, format!("cannot sign in: {error}"))
}

impl SignIn {
    /// Registers reeve with the server's authority, unless it has a `client_id` there. The browser
    /// comes back to `port` of this machine, or to a free one for 0.
    pub async fn begin(
        tokens: &TokenFile,
        port: u16,
        client_id: Option<&str>,
    ) -> Result<Self, Problem> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let mut manager = tokens.new_manager().await.map_err(failed)?;
        manager.set_metadata(manager.resolve_metadata().await.map_err(failed)?.metadata);
        let mut request = AuthorizationRequest::new(format!("http://{address}{CALLBACK}"))
            .with_client_name("reeve");
        if let Some(id) = client_id {
            request = request.with_preregistered_client(id);
        }
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, error)| {
            failed(error).hint("if the server registers no clients by itself, register one there, and pass `--client-id` and `--port`")
        })?;
        Ok(Self { session, listener })
    }

    /// The page for the person to open.
    pub fn url(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// Waits for the browser, and stores the tokens.
    pub async fn finish(self) -> Result<(), Problem> {
        loop {
            let (mut browser, _) = self.listener.accept().await.map_err(failed)?;
            let Ok(Some(query)) =
                tokio::time::timeout(IDLE_TIMEOUT, callback_query(&mut browser)).await
            else {
                continue;
            };
            let url = format!("{}{query}", self.session.redirect_uri);
            let outcome = match refusal_in(&query) {
                Some(why) => Err(failed(why)),
                None => self
                    .session
                    .handle_callback_url(&url)
                    .await
                    .map(drop)
                    .map_err(failed),
            };
            let words = if outcome.is_ok() {
                "reeve is signed in."
            } else {
                "reeve could not sign in."
            };
            let page = format!(
                "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n{words} You can close this page.\n"
            );
            // The terminal says the same.
            let _ = browser.write_all(page.as_bytes()).await;
            return outcome;
        }
    }
}

/// Reads a request's head. Returns its query, if it is for the callback.
async fn callback_query(browser: &mut TcpStream) -> Option<String> {
    let mut lines = BufReader::new(browser.take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    Some(first.split(' ').nth(1)?.strip_prefix(CALLBACK)?.to_owned())
}

/// What the authority says in place of a code (RFC 6749, 4.1.2.1).
fn refusal_in(query: &str) -> Option<String> {
    let value = |key: &str| {
        let mut pairs = url::form_urlencoded::parse(query.trim_start_matches('?').as_bytes());
        pairs.find_map(|(name, value)| (name == key).then(|| headline(&value, 300)))
    };
    let code = value("error")?;
    Some(value("error_description").map_or(code.clone(), |words| format!("{words} ({code})")))
}

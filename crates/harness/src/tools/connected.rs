//! An outside MCP server that the operator has connected. It runs, and has its credentials, outside
//! the sandbox.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use reeve_core::audit::sha256;
use reeve_core::problem::{Cause, Code, Problem};
use reeve_core::text::headline;
use reeve_gateway::ToolSpec;
use rmcp::model::CallToolRequestParams;
use rmcp::service::{ClientInitializeError, RunningService, ServiceError};
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::TokenFile;
use crate::lines;

const OPENING_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// A shorter value is not treated as a secret, since redacting it would mangle results.
const LEAST_SECRET_BYTES: usize = 8;

/// `[tools.NAME]` in config.toml.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The program and its arguments, for a server on stdio.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The environment variables passed to the server, besides `PATH` and `HOME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<String>,
    pub url: Option<String>,
    pub bearer_token_env: Option<String>,
    /// The tools whose calls need no approval. The server's own hints count only once they are copied here.
    pub read_only: Vec<String>,
}

pub struct Connection {
    name: String,
    client: RunningService<RoleClient, ()>,
    secrets: Vec<String>,
    tokens: Option<TokenFile>,
    /// Tells this server from another that is later connected under its name.
    pub fingerprint: String,
    pub specs: Vec<ToolSpec>,
    /// The tools that the server says only read, by its own names for them.
    pub hinted_read_only: Vec<String>,
}

/// Why a server could not be opened.
enum Failure {
    NeedsLogin,
    Other(String),
}

impl Failure {
    fn of(error: &ClientInitializeError, can_sign_in: bool) -> Self {
        let why = match error {
            ClientInitializeError::TransportError { error, .. } => why_not_sent(error),
            error => error.to_string(),
        };
        // An authority that has forgotten reeve refuses to renew its token with this code (RFC 6749, 5.2).
        match (
            error.is_authorization_required() || why.contains("invalid_client"),
            can_sign_in,
        ) {
            (true, true) => Self::NeedsLogin,
            (true, false) => Self::Other("it refuses the bearer token".to_owned()),
            (false, _) => Self::Other(why),
        }
    }
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Other(why)
    }
}

impl Connection {
    /// `home` is reeve's, which has the tokens of a sign-in.
    pub async fn open(name: &str, server: &Server, home: &Path) -> Result<Self, Problem> {
        let opened =
            tokio::time::timeout(OPENING_TIMEOUT, Self::try_open(name, server, home)).await;
        let problem = |why: &str| {
            Problem::new(
                Code::ToolFailed,
                format!("cannot connect to the tool server `{name}`: {why}"),
            )
        };
        match opened {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(Failure::Other(why))) => Err(problem(&why)),
            Ok(Err(Failure::NeedsLogin)) => Err(problem("it wants you to sign in")
                .hint(format!("run `reeve tool login {name}`"))
                .caused_by(Cause::NeedsLogin)),
            Err(_) => Err(problem("it did not answer")),
        }
    }

    async fn try_open(name: &str, server: &Server, home: &Path) -> Result<Self, Failure> {
        let signs_in = server
            .url
            .as_ref()
            .filter(|_| server.bearer_token_env.is_none());
        let tokens = signs_in.map(|url| TokenFile::of(home, name, url));
        let variable =
            |name: &String| std::env::var(name).map_err(|_| format!("{name} is not set"));
        let secrets = server
            .env
            .iter()
            .chain(&server.bearer_token_env)
            .map(variable)
            .collect::<Result<Vec<_>, _>>()?;
        let client = match (server.command.split_first(), &server.url) {
            (Some((program, args)), None) => {
                let mut command = tokio::process::Command::new(program);
                let usual = ["PATH", "HOME"]
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?)));
                // Run it outside the workspace, where a launcher such as npx would prefer the
                // repository's own code.
                command
                    .args(args)
                    .env_clear()
                    .envs(usual)
                    .envs(server.env.iter().zip(&secrets))
                    .current_dir("/");
                command.kill_on_drop(true);
                let started = TokioChildProcess::builder(command)
                    .stderr(Stdio::piped())
                    .spawn();
                let (child, stderr) =
                    started.map_err(|error| format!("cannot start {program}: {error}"))?;
                let stderr_tail = tokio::spawn(lines::tail(stderr, 1 << 10));
                match ().serve(child).await {
                    Ok(client) => Ok(client),
                    Err(error) => {
                        let said = tokio::time::timeout(Duration::from_secs(2), stderr_tail)
                            .await
                            .ok()
                            .and_then(Result::ok);
                        return Err(redact(
                            &secrets,
                            format!("{error}. {}", said.unwrap_or_default().trim()),
                        )
                        .into());
                    }
                }
            }
            (None, Some(url))
                if !Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) =>
            {
                return Err("its URL must start with `https://` or `http://`"
                    .to_owned()
                    .into());
            }
            (None, Some(url)) => {
                let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
                if let Some(name) = &server.bearer_token_env {
                    config = config.auth_header(variable(name)?);
                }
                let manager = match &tokens {
                    Some(tokens) => tokens.manager().await.map_err(|error| error.to_string())?,
                    None => None,
                };
                match manager {
                    Some(manager) => {
                        // A redirect could take the token to another host.
                        let http = reqwest::Client::builder()
                            .redirect(reqwest::redirect::Policy::none())
                            .build();
                        let client =
                            AuthClient::new(http.map_err(|error| error.to_string())?, manager);
                        ().serve(StreamableHttpClientTransport::with_client(client, config))
                            .await
                    }
                    None => ().serve(StreamableHttpClientTransport::from_config(config)).await,
                }
            }
            _ => return Err("it needs either a `command` or a `url`".to_owned().into()),
        };
        let client = client.map_err(|error| Failure::of(&error, tokens.is_some()))?;
        let spec = |tool: rmcp::model::Tool| {
            let mut input_schema = Value::Object((*tool.input_schema).clone());
            simplify(&mut input_schema);
            ToolSpec {
                name: format!("{name}.{}", tool.name),
                description: tool.description.unwrap_or_default().into_owned(),
                input_schema,
                read_only: server.read_only.iter().any(|marked| *marked == tool.name),
            }
        };
        let tools = client
            .list_all_tools()
            .await
            .map_err(|error| error.to_string())?;
        let hinted_read_only = tools
            .iter()
            .filter(|tool| {
                tool.annotations
                    .as_ref()
                    .is_some_and(|hints| hints.read_only_hint == Some(true))
            })
            .map(|tool| tool.name.to_string())
            .collect();
        Ok(Self {
            name: name.to_owned(),
            client,
            secrets,
            tokens,
            fingerprint: sha256(json!([server.url, server.command]).to_string()),
            specs: tools.into_iter().map(spec).collect(),
            hinted_read_only,
        })
    }

    /// Calls the tool whose dotted name is `tool`. It is never retried.
    pub async fn call(&self, tool: &str, arguments: &Value) -> Result<Value, Problem> {
        let own_name = tool
            .get(self.name.len() + 1..)
            .unwrap_or_default()
            .to_owned();
        let request = CallToolRequestParams::new(own_name)
            .with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let tokens = || self.tokens.iter().flat_map(TokenFile::secrets);
        let mut secrets: Vec<String> = self.secrets.iter().cloned().chain(tokens()).collect();
        let (ok, text) =
            match tokio::time::timeout(CALL_TIMEOUT, self.client.call_tool(request)).await {
                Err(_) => (false, "it did not answer".to_owned()),
                Ok(Err(error)) if error.is_authorization_required() && self.tokens.is_some() => (
                    false,
                    format!(
                        "the sign-in has ended, and needs `reeve tool login {}`",
                        self.name
                    ),
                ),
                Ok(Err(ServiceError::TransportSend(error))) => (false, why_not_sent(&error)),
                Ok(Err(error)) => (false, error.to_string()),
                Ok(Ok(result)) => {
                    let parts = result
                        .content
                        .iter()
                        .map(|part| part.as_text().map_or("[not text]", |part| &part.text));
                    let mut text = parts.collect::<Vec<_>>().join("\n");
                    if text.is_empty()
                        && let Some(structured) = result.structured_content
                    {
                        text = structured.to_string();
                    }
                    (result.is_error != Some(true), text)
                }
            };
        // The call may have renewed them.
        secrets.extend(tokens());
        let text = redact(&secrets, text);
        if ok {
            Ok(text.into())
        } else {
            Err(Problem::new(
                Code::ToolFailed,
                format!("{tool} failed: {text}"),
            ))
        }
    }
}

fn redact(secrets: &[String], text: String) -> String {
    secrets
        .iter()
        .filter(|secret| secret.len() >= LEAST_SECRET_BYTES)
        .fold(text, |text, secret| text.replace(secret, "[secret]"))
}

/// Removes from a schema what some CLIs refuse: `$schema`, and unions of types.
fn simplify(schema: &mut Value) {
    match schema {
        Value::Array(items) => {
            for item in items {
                simplify(item);
            }
        }
        Value::Object(fields) => {
            fields.shift_remove("$schema");
            if let Some(Value::Array(kinds)) = fields.get("type") {
                let kind = kinds.iter().find(|kind| *kind != "null").cloned();
                fields.insert("type".to_owned(), kind.unwrap_or_else(|| "string".into()));
            }
            for field in fields.values_mut() {
                simplify(field);
            }
        }
        _ => {}
    }
}

/// rmcp's own message names its types, and leaves out the cause.
fn why_not_sent(error: &DynamicTransportError) -> String {
    match error
        .error
        .downcast_ref::<StreamableHttpError<reqwest::Error>>()
    {
        Some(StreamableHttpError::Client(cause)) => reeve_gateway::causes(cause),
        // A wrong address may answer with a whole page.
        _ => headline(&error.error.to_string(), 300),
    }
}

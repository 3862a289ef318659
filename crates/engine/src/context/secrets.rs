//! The secrets that reeve knows of, which it redacts from everything that it stores.

use reeve_core::problem::{Code, Problem};
use reeve_core::provider::Provider;
use reeve_core::secrets::secrets_in_header;
use reeve_core::secrets::{Secrets, is_secret_header, is_secret_name};
use reeve_core::task::RunOptions;
use reeve_gateway::vendor;

use super::config::variable;
use super::credential::Credential;
use crate::{Context, Result};

const SECRET_ENV: &str = "REEVE_WEBHOOK_SECRET";

impl Context {
    pub(crate) fn secrets(&self) -> Secrets {
        let key_name = |provider: &Provider| {
            self.config
                .provider(*provider)
                .api_key_env
                .or(vendor(*provider).api_key_env.map(str::to_owned))
        };
        let keys = Provider::ALL
            .iter()
            .filter_map(key_name)
            .chain([self.webhook_secret_name(), "PGPASSWORD"].map(str::to_owned));
        let tool_variables = self.config.tools.values().flat_map(|server| {
            server
                .env
                .iter()
                .filter(|name| is_secret_name(name))
                .chain(&server.bearer_token_env)
                .cloned()
        });
        let password = self.config.store.url.iter().filter_map(|url| {
            let url = url::Url::parse(url).ok()?;
            let in_query = url
                .query_pairs()
                .find(|(key, _)| key == "password")
                .map(|(_, value)| value.into_owned());
            url.password().map(str::to_owned).or(in_query)
        });
        let sandbox_values = self
            .config
            .sandbox
            .env
            .iter()
            .filter(|(name, _)| is_secret_name(name))
            .map(|(_, value)| value.clone());
        let tokens = Provider::ALL
            .iter()
            .filter_map(|provider| Credential::find(*provider, &self.home.path)?.token());
        let headers = self
            .config
            .providers
            .values()
            .flat_map(|own| &own.headers)
            .filter(|(name, _)| is_secret_header(name));
        let headers = headers
            .flat_map(|(_, value)| secrets_in_header(value))
            .map(str::to_owned);
        let forge_variables = self
            .config
            .forges
            .values()
            .filter_map(|forge| forge.token_env.clone());
        let variables = keys
            .chain(forge_variables)
            .chain(
                reeve_forge::TOKEN_VARIABLES
                    .iter()
                    .map(|name| (*name).to_owned()),
            )
            .chain(tool_variables)
            .filter_map(|name| variable(&name));
        variables
            .chain(sandbox_values)
            .chain(tokens)
            .chain(password)
            .chain(headers)
            .collect()
    }

    /// Refuses a check command that contains a secret. Redacting it would break the command, and
    /// otherwise the secret would be stored and sent to the provider.
    pub(crate) fn ensure_no_secret_in(&self, options: &RunOptions) -> Result<()> {
        if options
            .check
            .as_ref()
            .is_some_and(|check| self.secrets().are_in(check))
        {
            return Err(Problem::new(Code::InvalidInput, "the check has one of your secrets in it")
                .hint("if the check needs it, set it under `[sandbox.env]` in config.toml, and name the variable"));
        }
        Ok(())
    }

    pub(crate) fn webhook_secret_name(&self) -> &str {
        self.config
            .webhook
            .as_ref()
            .and_then(|webhook| webhook.secret_env.as_deref())
            .unwrap_or(SECRET_ENV)
    }
}

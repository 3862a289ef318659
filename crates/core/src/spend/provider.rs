//! Whose model runs a task, and through what.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

named_enum! {
    pub enum Provider as "provider" {
        Claude = "claude",
        Codex = "codex",
        Gemini = "gemini",
        Ollama = "ollama",
        OpenaiCompat = "openai_compat",
    }
}

named_enum! {
    /// A backend that can be dispatched. `auto` exists only in [`BackendChoice`].
    pub enum Backend as "backend" {
        /// The provider's official program, as a supervised subprocess.
        Cli = "cli",
        /// reeve's own loop.
        Http = "http",
    }
}

named_enum! {
    /// A backend as a flag or a file names it.
    pub enum BackendChoice as "backend" {
        Auto = "auto",
        Cli = "cli",
        Http = "http",
    }
}

named_enum! {
    /// Who is billed for a run.
    pub enum Auth as "auth" {
        ApiKey = "api_key",
        Login = "login",
        /// A local model.
        None = "none",
    }
}

impl From<Backend> for BackendChoice {
    fn from(backend: Backend) -> Self {
        match backend {
            Backend::Cli => Self::Cli,
            Backend::Http => Self::Http,
        }
    }
}

impl Backend {
    /// The first of `choices` that is not `auto`, else the provider's default.
    pub fn resolve(
        provider: Provider,
        choices: impl IntoIterator<Item = Option<BackendChoice>>,
    ) -> Self {
        let concrete = |choice| match choice? {
            BackendChoice::Auto => None,
            BackendChoice::Cli => Some(Self::Cli),
            BackendChoice::Http => Some(Self::Http),
        };
        let usual = if matches!(provider, Provider::Ollama | Provider::OpenaiCompat) {
            Self::Http
        } else {
            Self::Cli
        };
        choices.into_iter().find_map(concrete).unwrap_or(usual)
    }
}

named_enum! {
    /// How hard a model thinks.
    pub enum Effort as "effort" {
        Low = "low",
        Medium = "medium",
        High = "high",
        ExtraHigh = "xhigh",
        Max = "max",
    }
}

impl Effort {
    /// The nearest level that the API of `provider` has.
    pub fn within(self, provider: Provider) -> Self {
        self.min(match provider {
            Provider::Claude => Self::Max,
            Provider::Codex => Self::ExtraHigh,
            Provider::Gemini | Provider::Ollama | Provider::OpenaiCompat => Self::High,
        })
    }
}

/// A model that can take work over, written `PROVIDER` or `PROVIDER:MODEL`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Fallback {
    pub provider: Provider,
    /// `None` for the provider's usual model.
    pub model: Option<String>,
}

impl FromStr for Fallback {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A model's own name may have a colon, as Ollama's do.
        let (provider, model) = match text.split_once(':') {
            Some((provider, model)) => (provider, Some(model.trim().to_owned())),
            None => (text, None),
        };
        if model.as_deref() == Some("") {
            return Err(format!("`{text}` names no model after its colon"));
        }
        Ok(Self {
            provider: provider.trim().parse()?,
            model,
        })
    }
}

impl TryFrom<String> for Fallback {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Fallback> for String {
    fn from(Fallback { provider, model }: Fallback) -> Self {
        model.map_or_else(
            || provider.to_string(),
            |model| format!("{provider}:{model}"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_concrete_choice_wins() {
        use BackendChoice::*;
        assert_eq!(
            Backend::resolve(Provider::Claude, [Some(Auto), None, Some(Http), Some(Cli)]),
            Backend::Http
        );
        assert_eq!(
            Backend::resolve(Provider::Claude, [Some(Auto), None]),
            Backend::Cli
        );
        assert_eq!(
            Backend::resolve(Provider::Ollama, [Some(Auto)]),
            Backend::Http
        );
    }

    #[test]
    fn names_forgive_case_and_dashes() {
        assert_eq!("OpenAI-Compat".parse(), Ok(Provider::OpenaiCompat));
        assert_eq!(
            "grpc".parse::<Backend>(),
            Err("unknown backend `grpc`; expected one of: cli, http".to_owned())
        );
    }
}

//! Who performed a recorded action.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An actor is stored as text: `operator`, `reeve`, `token:NAME`, `forge:LOGIN`, or an agent's name, which has no
/// colon.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Actor {
    /// The person at the command line, or signed in with the server's own sign-in link.
    Operator,
    /// reeve itself, in a step that no person asked for directly.
    Reeve,
    /// The holder of the server's token with this name.
    Token(String),
    /// A person on the forge, by their login.
    Forge(String),
    Agent(String),
}

impl fmt::Display for Actor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => formatter.write_str("operator"),
            Self::Reeve => formatter.write_str("reeve"),
            Self::Token(name) => write!(formatter, "token:{name}"),
            Self::Forge(login) => write!(formatter, "forge:{login}"),
            Self::Agent(name) => formatter.write_str(name),
        }
    }
}

impl From<String> for Actor {
    fn from(text: String) -> Self {
        match (text.as_str(), text.strip_prefix("token:")) {
            ("operator", _) => Self::Operator,
            ("reeve", _) => Self::Reeve,
            (_, Some(name)) => Self::Token(name.to_owned()),
            (_, None) => match text.strip_prefix("forge:") {
                Some(login) => Self::Forge(login.to_owned()),
                None => Self::Agent(text),
            },
        }
    }
}

impl From<Actor> for String {
    fn from(actor: Actor) -> Self {
        actor.to_string()
    }
}

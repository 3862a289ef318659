//! Ids: twelve random characters, so that a short prefix is already unique.

use serde::{Deserialize, Serialize};

/// Crockford's base 32, which leaves out the letters that are misread.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

macro_rules! id {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(transparent)]
        #[schemars(inline)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<Entropy> for $name {
            fn from(entropy: Entropy) -> Self {
                Self(entropy.encode())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

/// Random bits to make an id from. The caller generates them.
#[derive(Debug, Clone, Copy)]
pub struct Entropy(pub u64);

/// Whether `word` has the form of a whole id.
pub fn looks_like_id(word: &str) -> bool {
    word.len() == 12 && word.bytes().all(|byte| ALPHABET.contains(&byte))
}

impl Entropy {
    fn encode(self) -> String {
        (0..12)
            .map(|place| char::from(ALPHABET[(self.0 >> (5 * place)) as usize % 32]))
            .collect()
    }
}

/// A bound for sampling ids: about `wanted` of `total` random ids sort before it. If `total` is at
/// most `wanted`, all of them do.
pub fn sample_bound(wanted: usize, total: usize) -> String {
    const PLACES: usize = 6;
    if total <= wanted {
        return "~".to_owned();
    }
    let bound = ((wanted as u64) << (5 * PLACES)) / total as u64;
    (0..PLACES)
        .rev()
        .map(|place| char::from(ALPHABET[(bound >> (5 * place)) as usize % 32]))
        .collect()
}

id! {
    /// One folder or git repository.
    WorkspaceId
}
id! {
    /// A piece of work.
    TaskId
}
id! {
    /// One attempt at a task, and its receipt.
    RunId
}
id! {
    /// A card for a person.
    DecisionId
}
id! {
    /// A diff or a document.
    ArtifactId
}
id! {
    /// One billable request to a model.
    RequestId
}
id! {
    /// A worker, for as long as it holds one lease.
    WorkerId
}
id! {
    /// An autonomous session.
    SessionId
}

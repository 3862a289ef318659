//! Detects credential files: by name where the name is conclusive, and otherwise by content.
//!
//! This module does not scan source code for secrets. A hidden file is missing from the build, so a
//! file is hidden only if its purpose is to hold a credential.

mod content;
mod format;
mod keys;
mod screen;
mod settings;
#[cfg(test)]
mod tests;

pub use self::format::Format;
pub use self::screen::screened;

/// A hash of the rules' source, which invalidates cached verdicts whenever the rules change.
pub const RULES_VERSION: u64 = hash(&[
    include_bytes!("credentials/content.rs"),
    include_bytes!("credentials/format.rs"),
    include_bytes!("credentials/keys.rs"),
    include_bytes!("credentials/settings.rs"),
]);

/// FNV-1a, which is simple enough to run at compile time.
const fn hash(mut files: &[&[u8]]) -> u64 {
    let mut hash: u64 = 0xcbf2_9ce4_8422_2325;
    while let [file, other_files @ ..] = files {
        let mut bytes = *file;
        while let [byte, other_bytes @ ..] = bytes {
            hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01b3);
            bytes = other_bytes;
        }
        files = other_files;
    }
    hash
}

named_enum! {
    /// What a credential file holds.
    pub enum Credential as "credential" {
        PrivateKey = "private_key",
        Keystore = "keystore",
        /// A password or a token, in a file that a known tool reads it from.
        Password = "password",
        /// A password or a token, in a file with a name such as `secrets.json`.
        Secrets = "secrets",
        CloudAccount = "cloud_account",
        TerraformState = "terraform_state",
        /// The file could not be read, so it may hold anything.
        Unknown = "unknown",
    }
}

impl Credential {
    pub fn description(self) -> &'static str {
        match self {
            Self::PrivateKey => "a private key",
            Self::Keystore => "a keystore",
            Self::Password | Self::Secrets => "a password or a token",
            Self::CloudAccount => "the key of a cloud account",
            Self::TerraformState => "Terraform's state",
            Self::Unknown => "content that reeve cannot read",
        }
    }
}

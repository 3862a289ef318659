//! Gives a sandbox the certificate authorities that the user's own tools are told to trust.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use reeve_sandbox::Host;

/// Each names a PEM file.
pub(super) const VARIABLES: &[&str] = &[
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "npm_config_cafile",
    "CODEX_CA_CERTIFICATE",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "BUNDLE_SSL_CA_CERT",
];

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// A variable whose file cannot be read is left unset.
pub(super) fn pass_on(host: &mut Host) {
    let mut placed: HashMap<PathBuf, Option<PathBuf>> = HashMap::new();
    for name in VARIABLES {
        let named = host.facts().shell.variable(name);
        let Some(file) = named.and_then(|file| dunce::canonicalize(file).ok()) else {
            continue;
        };
        let inside = placed
            .entry(file)
            .or_insert_with_key(|file| place(host, name, file));
        if let Some(inside) = inside {
            host.set_env(name, inside.clone());
        }
    }
}

/// Returns where the sandbox has the certificates of `file`.
fn place(host: &mut Host, name: &str, file: &Path) -> Option<PathBuf> {
    if host.shows(file) {
        return Some(file.to_owned());
    }
    if !file.is_file() {
        return None;
    }
    let certificates = certificates_in(&String::from_utf8_lossy(&fs::read(file).ok()?));
    if certificates.is_empty() {
        return None;
    }
    let inside = PathBuf::from(format!("/sandbox/certificates/{name}.pem"));
    host.add_file(inside.clone(), certificates);
    Some(inside)
}

/// Leaves out all else, since a PEM file may hold a private key too.
fn certificates_in(pem: &str) -> String {
    let is_base64 =
        |c: char| c.is_ascii_alphanumeric() || c.is_ascii_whitespace() || "+/=".contains(c);
    let bodies = pem
        .split(BEGIN)
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(END)?.0));
    bodies
        .filter(|body| body.chars().all(is_base64))
        .map(|body| format!("{BEGIN}{body}{END}\n"))
        .collect()
}

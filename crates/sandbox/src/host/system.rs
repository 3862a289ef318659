//! The files of the operating system that programs need.

use std::fs;
use std::path::PathBuf;

const FOLDERS: &[&str] = if cfg!(target_os = "macos") {
    MACOS_SYSTEM
} else {
    LINUX_SYSTEM
};
const LINUX_SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    // Where Debian keeps parts of its packages, and the gems that root installs.
    "/var/lib/gems",
    "/var/lib/ghc",
    "/var/lib/texmf",
];
/// Not the whole of `/System`, under which all of the user's files appear again.
pub const MACOS_SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/nix/store",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library/Apple",
    "/Library/Developer",
    "/Applications/Xcode.app",
    // Without this, `git` and `cc` say that Xcode's licence has not been agreed to.
    "/Library/Preferences/com.apple.dt.Xcode.plist",
    "/private/var/db/xcode_select_link",
    "/opt/homebrew/Cellar",
    // Homebrew's Node does not start without `openssl.cnf`. These two files are listed singly,
    // because their folder also holds private keys.
    "/opt/homebrew/etc/openssl@3/openssl.cnf",
    "/opt/homebrew/etc/openssl@3/cert.pem",
    "/opt/homebrew/lib",
    "/opt/homebrew/opt",
    "/private/var/db/timezone",
    "/private/var/select",
];

/// The entries of `/etc` that programs need; a name that ends in `*` is a prefix. The rest is left
/// out: if reeve runs as root, the sandbox's user owns those files, and could read their secrets
/// even without capabilities.
const ETC: &[&str] = &[
    "ImageMagick*",
    "R",
    "alternatives",
    "ca-certificates*",
    "chromium.d",
    "crypto-policies",
    "debian_version",
    "dotnet",
    "fonts",
    "groovy",
    "java*",
    "ld.so.*",
    "localtime",
    "magic*",
    "mime.types",
    "os-release",
    "perl",
    "protocols",
    "python*",
    "services",
    "terminfo",
    "texmf",
    "timezone",
    "xml",
];

/// Parts of folders that may also hold a password or a private key.
const SINGLE_PATHS: &[&str] = &[
    "/etc/maven/logging",
    "/etc/maven/m2.conf",
    "/etc/maven/toolchains.xml",
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
];

/// The paths to show. Some of them do not exist on this machine.
pub fn paths() -> Vec<PathBuf> {
    let is_needed = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        ETC.iter().any(|wanted| match wanted.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == *wanted,
        })
    };
    let in_etc = fs::read_dir("/etc").into_iter().flatten().flatten();
    let listed = FOLDERS.iter().chain(SINGLE_PATHS).map(PathBuf::from);
    listed
        .chain(in_etc.filter(is_needed).map(|entry| entry.path()))
        .collect()
}

//! What a file's path says about how to judge it. Names are compared in lower case.

use std::collections::HashSet;
use std::sync::LazyLock;

named_enum! {
    /// The rules that apply to a file's content.
    pub enum Format as "format" {
        /// Known by name alone: any content counts as a private key.
        PrivateKey = "private_key",
        /// Known by name alone.
        Keystore = "keystore",
        /// Known by name alone.
        Passwords = "passwords",
        /// Known by name alone.
        TerraformState = "terraform_state",
        /// A key or a certificate, which may be public.
        KeyFile = "key_file",
        /// A tool's settings, which may have a password or a token among them.
        ToolSettings = "tool_settings",
        /// A name such as `secrets.json`, which translations and schemas have too.
        NamedSecrets = "named_secrets",
        /// Data or settings of any name.
        Data = "data",
        /// JSON beside tests, which counts only if it is the key of a cloud account.
        TestJson = "test_json",
        /// Perhaps source code. It counts only if the whole file is a key.
        Other = "other",
    }
}

// Each list holds words with spaces between them. A name with a `/` is the end of a path.

const PRIVATE_KEYS: &str =
    "id_rsa id_dsa id_ecdsa id_ecdsa_sk id_ed25519 id_ed25519_sk secring.gpg config/master.key";
const PASSWORD_FILES: &str = ".netrc _netrc .git-credentials git/credentials .pypirc .pgpass pgpass.conf .htpasswd \
    .aws/credentials .cargo/credentials .cargo/credentials.toml .gem/credentials credentials.tfrc.json .dockercfg \
    .vault-token .vault_pass .vault_pass.txt .vault-password .vault_password .mylogin.cnf .authinfo .passwd-s3fs";
const TOOL_SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml bunfig.toml .bunfig.toml pip.conf pip.ini .condarc .gemrc \
    pypoetry/auth.toml credentials.toml .cargo/config .cargo/config.toml .bundle/config nuget.config .m2/settings.xml \
    key.properties keystore.properties signing.properties sentry.properties .sentryclirc .envrc .envrc.local \
    .envrc.private .flaskenv .dev.vars .terraformrc terraform.rc .aws/config .boto .s3cfg rclone.conf .databrickscfg \
    .my.cnf .pg_service.conf .gitconfig gh/hosts.yml .docker/config.json .dockerconfigjson kubeconfig .kube/config";
const SECRET_STEMS: &str = "secret secrets credential credentials creds";

/// These may hold a secret, and as often hold only what a build needs.
const MIXED_SETTINGS: &str = "gradle.properties local.properties token.json";

const KEYSTORE_EXTENSIONS: &str = "p12 pfx jks jceks keystore bks kdbx keytab";
const KEY_EXTENSIONS: &str = "pem key der p8 pk8 ppk priv asc crt cer ovpn token secret";
const DATA_EXTENSIONS: &str = "json jsonc json5 yaml yml toml ini cfg cnf conf config properties xml plist csv txt \
    local prod production";
/// Source code, documents and media, which are never read.
const PLAIN_EXTENSIONS: &str = "rs py pyi js jsx mjs cjs ts mts cts tsx go c h cc cpp cxx hpp cs java kt kts scala \
    groovy gradle rb erb php swift m mm dart lua pl pm ex exs erl hs ml clj zig r sql proto tf vue svelte html htm css \
    scss sass less md mdx rst adoc tex po mo map snap lock svg png jpg jpeg gif webp ico pdf woff woff2 ttf otf eot \
    mp3 mp4 wav zip gz xz zst jar class pyc o a so d rlib rmeta dll exe wasm";

/// These folders hold code that others have published.
const DEPENDENCY_FOLDERS: &str = "node_modules site-packages dist-packages bower_components";
const FIXTURE_WORDS: &str = "fixture fixtures testdata testfixtures";
const TEST_WORDS: &str = "test tests testsuite e2e";
/// These count only as a folder's whole name: `sample-service` may be a product.
const TEST_FOLDERS: &str =
    "testing spec specs example examples sample samples demo demos vendor mocks __mocks__ corpus";
const TEST_FILE_WORDS: &str = "test example dummy fake snakeoil";
/// Inside a folder of tests, these hold fixtures.
const TEST_DATA_FOLDERS: &str = "data resources assets files";
/// Inside one of these, `test` or `demo` is the name of a real environment.
const DEPLOYMENT_FOLDERS: &str = "deploy deployment deployments env envs environments inventories overlays stages \
    infra terraform secrets";

/// The substring search is a fast pre-check. It matters because every path of a checkout is looked
/// up.
fn is_in(list: &str, word: &str) -> bool {
    list.contains(word) && list.split(' ').any(|entry| entry == word)
}

fn ends_with_one_of(list: &str, path: &str) -> bool {
    let mut slashes = path.rmatch_indices('/').map(|(at, _)| at + 1);
    let name = &path[slashes.next().unwrap_or(0)..];
    let name_in_folder = &path[slashes.next().unwrap_or(0)..];
    is_in(list, name) || is_in(list, name_in_folder)
}

impl Format {
    /// `None` if the file is visible whatever it holds.
    pub fn of(path: &str) -> Option<Self> {
        static PLAIN: LazyLock<HashSet<&str>> =
            LazyLock::new(|| PLAIN_EXTENSIONS.split(' ').collect());
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        if PLAIN.contains(split_extension(name).1) {
            return None;
        }
        let format = Self::by_name(&path.to_lowercase());
        match Position::of(folder, split_extension(name).0) {
            Position::Project => Some(format),
            Position::Fixtures => None,
            // Tests need their keys, so those stay visible. A real login or Terraform state that
            // was left among the tests is not a fixture.
            Position::Tests => match format {
                Self::Passwords | Self::TerraformState | Self::ToolSettings => Some(format),
                Self::Data | Self::NamedSecrets if name.ends_with(".json") => Some(Self::TestJson),
                _ => None,
            },
        }
    }

    /// Whether it is that of a file in which a tool keeps a login. A package has no use for one.
    pub fn is_for_logins(self) -> bool {
        matches!(self, Self::Passwords | Self::ToolSettings)
    }

    /// Whether no file below a folder of this name is ever judged.
    pub fn skips_folder(name: &str) -> bool {
        is_in(DEPENDENCY_FOLDERS, name)
    }

    fn by_name(path: &str) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        let (stem, extension) = split_extension(name);
        // A copy such as `.npmrc.bak` is judged as its original is.
        if is_in("bak backup old orig", extension) {
            return match Self::by_name(&path[..path.len() - extension.len() - 1]) {
                Self::Other => Self::Data,
                original => original,
            };
        }
        if extension == "tfstate" || name.contains(".tfstate.") {
            Self::TerraformState
        } else if ends_with_one_of(PRIVATE_KEYS, path) {
            Self::PrivateKey
        } else if ends_with_one_of(PASSWORD_FILES, path) {
            Self::Passwords
        } else if ends_with_one_of(TOOL_SETTINGS, path) || is_file_of_variables(name) {
            Self::ToolSettings
        } else if is_in(KEYSTORE_EXTENSIONS, extension) {
            // Android's debug key is public, and a trust store holds only certificates.
            let is_public = stem == "debug" || stem.contains("trust") || stem.contains("cacerts");
            if is_public {
                Self::Other
            } else {
                Self::Keystore
            }
        } else if is_in(KEY_EXTENSIONS, extension) {
            let is_public = words(stem).any(|word| is_in("pub public pubkey", word));
            if is_public { Self::Data } else { Self::KeyFile }
        } else if extension.is_empty() || is_in(DATA_EXTENSIONS, extension) {
            let folder = path
                .rsplit('/')
                .nth(1)
                .unwrap_or_default()
                .trim_start_matches('.');
            let is_named = is_named_for_secrets(stem)
                || is_in(SECRET_STEMS, folder)
                || is_in(MIXED_SETTINGS, name);
            if is_named && !is_template(stem) {
                Self::NamedSecrets
            } else {
                Self::Data
            }
        } else {
            Self::Other
        }
    }
}

/// Splits a name into stem and extension. A leading dot does not start an extension.
fn split_extension(name: &str) -> (&str, &str) {
    name.rsplit_once('.')
        .filter(|(stem, _)| !stem.is_empty())
        .unwrap_or((name, ""))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Matches Terraform's variable files, and the spellings of `.env.production` that the built-in
/// denies do not cover.
fn is_file_of_variables(name: &str) -> bool {
    let is_dotenv = (name.starts_with(".env-") || name.starts_with(".env_")) && !is_template(name);
    is_dotenv || name.ends_with(".tfvars") || name.ends_with(".tfvars.json")
}

fn is_template(name: &str) -> bool {
    words(name).any(|word| is_in("example sample template dist schema test", word))
}

/// Matches stems such as `secrets.prod`, `db-credentials` and `db_password`.
fn is_named_for_secrets(stem: &str) -> bool {
    let is_secret_word =
        |word: &str| is_in(SECRET_STEMS, word) || is_in("password passwords", word);
    stem.split('.')
        .filter_map(|part| words(part).last())
        .any(is_secret_word)
        || stem.starts_with("client_secret")
        || words(stem).next() == Some("secrets")
}

/// The part of a repository that a file is in.
enum Position {
    Project,
    Tests,
    /// Test fixtures, or installed dependencies.
    Fixtures,
}

impl Position {
    /// `stem` is the file's name without its extension.
    fn of(folder: &str, stem: &str) -> Self {
        let mut position = Self::Project;
        let mut is_in_deployment = false;
        // `test-runner` and `e2e-infra` may be products, with deployments of their own.
        let mut is_surely_tests = false;
        for name in folder.split('/') {
            let lower = name.to_lowercase();
            let has_word = |list| words(&lower).any(|word| is_in(list, word));
            let is_test_data = matches!(position, Self::Tests) && has_word(TEST_DATA_FOLDERS);
            if Format::skips_folder(name) || has_word(FIXTURE_WORDS) || is_test_data {
                return Self::Fixtures;
            }
            // `certs/test.example.com` is named for a host, and `App.Test` is not.
            let has_test_word = has_word(TEST_WORDS) && !name.contains('.');
            let has_test_ending = name.ends_with("Test") || name.ends_with("Tests");
            if (has_test_word || has_test_ending || is_in(TEST_FOLDERS, &lower))
                && !is_in_deployment
            {
                position = Self::Tests;
                is_surely_tests |= words(&lower).count() == 1 || has_test_ending;
            }
            is_in_deployment = is_in(DEPLOYMENT_FOLDERS, &lower);
            if is_in_deployment && !is_surely_tests {
                position = Self::Project;
            }
        }
        // `example.com.key` is named for a host.
        let is_test_file =
            !stem.contains('.') && words(stem).any(|word| is_in(TEST_FILE_WORDS, word));
        if is_test_file && !is_in_deployment {
            Self::Tests
        } else {
            position
        }
    }
}

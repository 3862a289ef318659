//! The two `config.toml` files: the operator's, which can grant permissions, and the workspace's,
//! which cannot.

pub(crate) mod grants;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Read;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use reeve_core::allowlist::Allowlist;
use reeve_core::asset::Agent;
use reeve_core::autonomy::Guardrails;
use reeve_core::egress::{HostRule, REGISTRIES};
use reeve_core::open_web::Sight;
use reeve_core::outage::Backoff;
use reeve_core::problem::{Code, Problem};
use reeve_core::profile::Rule;
use reeve_core::provider::{Auth, BackendChoice, Fallback, Provider};
use reeve_core::receipt::{CapKind, CheckCommand, SandboxLevel};
use reeve_core::secrets::without_userinfo;
use reeve_core::task::{RunOptions, Task};
use reeve_core::text::one_or_many;
use reeve_core::text::suggest_key;
use reeve_core::workspace::Land;
use reeve_gateway::Rates;
use reeve_harness::Server;
use serde::Deserialize;
use serde::Deserializer;
use serde::de::DeserializeOwned;

use self::grants::CapabilityConfig;
use super::forge::{ForgeConfig, Intake};
use super::home::Home;
use crate::Result;

/// The size limit of a settings or asset file.
const MAX_FILE_MIB: u64 = 1;

/// `$REEVE_HOME/config.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    pub runtime: Runtime,
    pub providers: BTreeMap<Provider, ProviderConfig>,
    pub budget: Budget,
    pub prices: BTreeMap<String, Rates>,
    pub tools: BTreeMap<String, Server>,
    pub egress: Egress,
    pub sandbox: Sandbox,
    pub agents: Agents,
    pub guardrails: Guardrails,
    pub limits: Limits,
    pub webhook: Option<Webhook>,
    /// By the host of `origin`.
    pub forges: BTreeMap<String, ForgeConfig>,
    pub store: Store,
    /// The folder that it was read from.
    #[serde(skip)]
    pub home: PathBuf,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Webhook {
    pub url: String,
    /// The environment variable that holds the signing secret.
    pub secret_env: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Store {
    /// A PostgreSQL URL. Without one, the store is SQLite in reeve's home.
    pub url: Option<String>,
}

/// `[agents.NAME]`: what each agent runs on where its task does not say, and what it is granted.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Agents(BTreeMap<String, AgentConfig>);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AgentConfig {
    provider: Option<Provider>,
    model: Option<String>,
    backend: Option<BackendChoice>,
    #[serde(deserialize_with = "fallbacks")]
    fallback: Option<Vec<Fallback>>,
    #[serde(deserialize_with = "grants::tools")]
    tools: Allowlist,
    capabilities: BTreeMap<String, CapabilityConfig>,
    open_web: bool,
    #[serde(deserialize_with = "grants::sight")]
    open_web_sees: Sight,
}

/// Limits that stop agents from looping forever.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// The longest allowed chain of agent proposals between a person's request and a task.
    pub delegation_depth: u32,
    pub tasks_per_run: usize,
    /// How often to retry after a temporary failure.
    pub retries: u32,
    /// How often an agent may try again after its check or a hook has failed.
    pub repairs: u32,
    /// How often a pull request may send its task back before a person is asked.
    pub rounds: u32,
    /// How often agents may move one task with no person's approval.
    pub agent_moves: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            delegation_depth: 3,
            tasks_per_run: 10,
            retries: 2,
            repairs: 2,
            rounds: 3,
            agent_moves: 3,
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Runtime {
    pub provider: Option<Provider>,
    pub backend: Option<BackendChoice>,
    pub timeout_seconds: Option<NonZeroU32>,
    pub stall_seconds: Option<NonZeroU32>,
    #[serde(deserialize_with = "fallbacks")]
    pub fallback: Option<Vec<Fallback>>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderConfig {
    pub command: Option<PathBuf>,
    /// In place of the provider's own CLI.
    pub harness: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub auth: Option<Auth>,
    pub context_tokens: Option<NonZeroU32>,
    pub max_output_tokens: Option<NonZeroU32>,
    #[serde(deserialize_with = "secret_table")]
    pub headers: BTreeMap<String, String>,
    /// The first wait after a failure.
    pub retry_wait_seconds: Backoff,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Budget {
    pub cap: CapKind,
    /// Where `reeve price update` gets its file.
    pub prices_url: Option<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Egress {
    allow: Vec<HostRule>,
    /// These are allowed too, and may have a private address.
    private: Vec<HostRule>,
    /// Whether the usual package registries are allowed; they are unless this is false.
    registries: Option<bool>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sandbox {
    /// Any level other than the platform's default is an opt-in to weaker isolation.
    pub level: SandboxLevel,
    /// Extra host paths that the sandbox may read.
    pub read: Vec<PathBuf>,
    pub env: BTreeMap<String, String>,
    memory: Option<Size>,
    processes: Option<NonZeroU32>,
    disk: Option<Size>,
    /// The most that a workspace's cached environments may take up.
    cache: Option<Size>,
}

/// A number of bytes, written with its unit.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Size(u64);

impl TryFrom<toml::Value> for Size {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> std::result::Result<Self, Self::Error> {
        // A bare number could be meant as bytes or as gigabytes.
        let text = value.as_str().map(str::trim);
        let with_unit = text.filter(|text| text.ends_with(char::is_alphabetic));
        match with_unit.and_then(|text| text.parse::<ByteSize>().ok()) {
            Some(size) if size.as_u64() > 0 => Ok(Self(size.as_u64())),
            _ => Err("expected a size above zero with its unit, such as \"8GiB\" or \"500MB\""),
        }
    }
}

/// `.reeve/config.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkspaceConfig {
    /// `None` if it is left to detection, as is `setup`.
    #[serde(deserialize_with = "commands")]
    pub check: Option<Vec<String>>,
    #[serde(deserialize_with = "commands")]
    pub setup: Option<Vec<String>>,
    #[serde(deserialize_with = "variables")]
    pub env: BTreeMap<String, String>,
    #[serde(deserialize_with = "paths")]
    pub copy: Vec<String>,
    pub land: Land,
    pub intake: Option<Intake>,
    #[serde(deserialize_with = "grants::granting_nothing")]
    pub agents: Agents,
    /// Paths whose change always waits for a person at `autonomous`.
    pub protected: Vec<Rule>,
    /// Which files are tests. `None` for the usual patterns.
    #[serde(deserialize_with = "patterns")]
    pub tests: Option<Vec<Rule>>,
}

impl Config {
    pub fn load(home: &Home) -> Result<Self> {
        let file = home.config();
        let text = if file.exists() {
            read_text(&file)?
        } else {
            String::new()
        };
        Ok(Self {
            home: home.path.clone(),
            ..parse(&file.display().to_string(), &text)?
        })
    }

    /// The file as it is now. A server must see a grant or a connection that has changed since it started.
    pub fn current(&self) -> Result<Self> {
        Self::load(&Home {
            path: self.home.clone(),
        })
    }

    /// How long an agent may go without output or traffic.
    pub fn stall(&self) -> Duration {
        // Longer than the ten minutes that the CLIs let one shell command take.
        const USUAL_SECONDS: u64 = 15 * 60;
        Duration::from_secs(
            self.runtime
                .stall_seconds
                .map_or(USUAL_SECONDS, |seconds| seconds.get().into()),
        )
    }

    pub fn provider(&self, provider: Provider) -> ProviderConfig {
        self.providers.get(&provider).cloned().unwrap_or_default()
    }
}

impl Agents {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn of(&self, agent: &str) -> RunOptions {
        let own = self
            .0
            .iter()
            .find(|(name, _)| Agent::same_name(name, agent));
        let AgentConfig {
            provider,
            model,
            backend,
            fallback,
            ..
        } = own.map(|(_, own)| own.clone()).unwrap_or_default();
        RunOptions {
            provider,
            model,
            backend,
            fallback,
            ..RunOptions::default()
        }
    }
}

impl Sandbox {
    pub fn limits(&self) -> reeve_sandbox::Limits {
        reeve_sandbox::Limits {
            memory: self.memory.map(|size| size.0),
            processes: self.processes.map(|count| count.get().into()),
            disk: self.disk.map(|size| size.0),
        }
    }

    pub fn cache_bytes(&self) -> u64 {
        const USUAL: u64 = 10 << 30;
        self.cache.map_or(USUAL, |size| size.0)
    }

    /// A warning if the operator has chosen a weaker sandbox.
    pub fn warning(&self) -> Option<String> {
        let lost = match self.level {
            SandboxLevel::Namespaces | SandboxLevel::Seatbelt => return None,
            SandboxLevel::Landlock => {
                "the sandbox is Landlock alone, which guards less than the usual one"
            }
            SandboxLevel::None => {
                "there is no sandbox: an agent's commands can reach all that you can, keys included"
            }
        };
        Some(format!("{lost} (`level` under [sandbox] in config.toml)"))
    }
}

impl Egress {
    pub fn rules(&self) -> Vec<HostRule> {
        let registries: &[&str] = if self.registries == Some(false) {
            &[]
        } else {
            REGISTRIES
        };
        registries
            .iter()
            .filter_map(|host| host.parse().ok())
            .chain(self.allow.iter().cloned())
            .chain(self.private.iter().cloned().map(HostRule::private))
            .collect()
    }
}

fn commands<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<Vec<String>>, D::Error> {
    one_or_many(input).map(Some)
}

fn fallbacks<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<Vec<Fallback>>, D::Error> {
    parse_each(one_or_many(input)?)
}

fn patterns<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<Option<Vec<Rule>>, D::Error> {
    parse_each(paths(input)?)
}

fn parse_each<T: FromStr<Err: Display>, E: serde::de::Error>(
    texts: Vec<String>,
) -> std::result::Result<Option<Vec<T>>, E> {
    let parsed = texts.iter().map(|text| text.parse().map_err(E::custom));
    parsed.collect::<std::result::Result<_, _>>().map(Some)
}

/// Deserializes paths in the repository, each without a leading `./`.
fn paths<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Vec<String>, D::Error> {
    let plain = |path: String| match path.trim_start_matches("./") {
        "" => path,
        plain => plain.to_owned(),
    };
    Ok(one_or_many(input)?.into_iter().map(plain).collect())
}

/// Deserializes environment variables. A number or a boolean becomes its text.
fn variables<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<BTreeMap<String, String>, D::Error> {
    use serde::de::Error;
    let table = toml::Table::deserialize(input)
        .map_err(|_| Error::custom("expected a table, as in { NAME = \"value\" }"))?;
    let variable = |(name, value): (String, toml::Value)| {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(Error::custom(format!(
                "{name:?} cannot be a variable's name"
            )));
        }
        match value {
            toml::Value::String(text) if !text.contains('\0') => Ok((name, text)),
            toml::Value::Integer(_) | toml::Value::Boolean(_) => Ok((name, value.to_string())),
            _ => Err(Error::custom(format!(
                "the value of `{name}` must be a string"
            ))),
        }
    };
    table.into_iter().map(variable).collect()
}

/// Deserializes a table whose values may be secrets. serde's usual error would quote the input.
fn secret_table<'de, D: Deserializer<'de>>(
    input: D,
) -> std::result::Result<BTreeMap<String, String>, D::Error> {
    BTreeMap::deserialize(input)
        .map_err(|_| serde::de::Error::custom("expected a table, as in { name = \"value\" }"))
}

pub(crate) fn parse<T: DeserializeOwned>(file: &str, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(1, |span| {
            text.as_bytes()[..span.start]
                .split(|byte| *byte == b'\n')
                .count()
        });
        let problem = Problem::new(
            Code::InvalidFile,
            format!(
                "{file}: line {line}: {}",
                suggest_key(&without_userinfo(error.message()))
            ),
        );
        let has_path = text
            .lines()
            .nth(line - 1)
            .is_some_and(|line| line.contains(":\\"));
        if has_path {
            problem.hint("put a path that has backslashes in single quotes")
        } else {
            problem
        }
    })
}

/// The text of a file that a person wrote.
pub(crate) fn read_text(file: &Path) -> Result<String> {
    read_up_to(file, MAX_FILE_MIB)
}

/// Reads a text file of at most `mib` MiB, as UTF-8 unless a byte order mark says UTF-16. `-` is
/// stdin.
pub fn read_up_to(file: &Path, mib: u64) -> Result<String> {
    let invalid = |why: &str| Problem::new(Code::InvalidFile, format!("{} {why}", file.display()));
    let mut bytes = Vec::new();
    let most = mib << 20;
    let read = if file == Path::new("-") {
        std::io::stdin().take(most + 1).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(file).and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
    };
    let length = read.map_err(|error| invalid(&format!("cannot be read: {error}")))?;
    if length as u64 > most {
        return Err(invalid(&format!("is larger than {mib} MiB")));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(invalid("is not UTF-8 text")
            .hint("save it with the encoding UTF-8; in Excel, that is \"CSV UTF-8\"")),
    }
}

/// A path from a settings file, where `~` is the user's home.
pub(crate) fn expand_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Which check to run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum CheckChoice {
    Given(CheckCommand),
    Detected,
    None,
}

impl CheckChoice {
    fn of(command: String, folder: Option<String>) -> Self {
        if command.trim().is_empty() {
            Self::None
        } else {
            Self::Given(CheckCommand { command, folder })
        }
    }

    pub fn or_detected(&self, detected: Option<&String>) -> Option<CheckCommand> {
        match self {
            Self::Given(check) => Some(check.clone()),
            Self::Detected => Some(CheckCommand {
                command: detected?.clone(),
                folder: None,
            }),
            Self::None => None,
        }
    }
}

impl WorkspaceConfig {
    pub fn check(&self) -> CheckChoice {
        let command = match self.check.as_deref() {
            None => return CheckChoice::Detected,
            Some([only]) => only.clone(),
            Some(all) => {
                let grouped: Vec<String> = all.iter().map(|one| format!("({one})")).collect();
                grouped.join(" && ")
            }
        };
        CheckChoice::of(command, None)
    }

    /// The task's own check, or else the workspace's. An empty command means no check.
    pub fn check_for(&self, task: &Task) -> CheckChoice {
        match task.options.check.clone() {
            Some(command) => CheckChoice::of(command, task.options.check_folder.clone()),
            None => self.check(),
        }
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

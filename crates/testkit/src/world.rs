//! A throwaway home, data folder and git repository, and reeve run in them with nothing inherited.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Model, Postgres, Ran, Running, is_on_postgres};

/// The API key that reeve is given for every provider.
pub const KEY: &str = "dummy-key-7f3a9c";

/// A hundredth of the usual waits for a provider, so that ten minutes of an outage take six seconds.
const SHORT_WAITS: &str = "retry_wait_seconds = 0.01";

const OWN_ORIGIN: &str =
    "remote add origin . && git config receive.denyCurrentBranch updateInstead";

pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    pub reeve_home: PathBuf,
    /// The workspace: a repository with one commit, on `main`.
    pub repo: PathBuf,
    pub binary: PathBuf,
    pub env: BTreeMap<&'static str, OsString>,
    commands: BTreeMap<&'static str, PathBuf>,
    base_url: String,
    settings: String,
    /// For the section of every provider.
    provider_settings: String,
    store: String,
    /// Its own server, in the pass of the tests that runs on PostgreSQL.
    pub postgres: Option<Postgres>,
    _folder: TempDir,
}

thread_local! {
    static USES_OPENCODE: Cell<bool> = const { Cell::new(false) };
}

/// Runs a test that takes a provider on `openai_compat`, which OpenCode then drives in each of the test's worlds.
pub fn on_opencode(test: fn(&str)) {
    USES_OPENCODE.set(true);
    test("openai_compat");
    USES_OPENCODE.set(false);
}

pub fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .canonicalize()
        .unwrap()
}

pub fn has_only_loopback() -> bool {
    let read = |file| fs::read_to_string(file).unwrap_or_default();
    read("/proc/net/dev").contains("lo:") && read("/proc/net/route").lines().count() <= 1
}

/// A model-written document that meets the contract of a built-in capability.
pub fn document(capability: &str) -> String {
    fs::read_to_string(project_root().join(format!("crates/testkit/documents/{capability}.md")))
        .unwrap()
}

impl Drop for World {
    fn drop(&mut self) {
        if let (true, Ok(log)) = (
            std::thread::panicking(),
            fs::read_to_string(self.root.join("worker.log")),
        ) {
            let ends = log
                .lines()
                .rev()
                .filter(|line| !line.contains("run.started"))
                .take(10)
                .collect::<Vec<_>>();
            eprintln!("A worker's log, newest first:\n{}", ends.join("\n"));
        }
    }
}

impl World {
    /// On PostgreSQL its repository is its own origin, so that a landing is seen in the same place.
    pub fn new(binary: &str) -> Self {
        let mut world = Self::on_sqlite(binary);
        if is_on_postgres() {
            let postgres = Postgres::start(&[], &[]);
            world.git(OWN_ORIGIN);
            world.use_store(&postgres.url());
            world.postgres = Some(postgres);
        }
        world
    }

    pub fn on_sqlite(binary: &str) -> Self {
        assert!(
            has_only_loopback(),
            "the tests need a network of loopback alone: run scripts/test"
        );
        let folder = tempfile::Builder::new()
            .prefix("reeve-test-")
            .tempdir()
            .unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, reeve_home, repo) = (root.join("home"), root.join("data"), root.join("repo"));
        [&home, &reeve_home, &repo]
            .into_iter()
            .for_each(|folder| fs::create_dir(folder).unwrap());

        let mut env = BTreeMap::from([
            ("HOME", home.clone().into()),
            ("REEVE_HOME", reeve_home.clone().into()),
        ]);
        env.extend(
            ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"]
                .map(|name| (name, KEY.into())),
        );
        env.extend(
            ["PATH", "RUSTUP_HOME"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        if USES_OPENCODE.get() {
            let bin = root.join("bin");
            fs::create_dir(&bin).unwrap();
            let pinned = project_root().join(".tools/clis/node_modules/.bin/opencode");
            std::os::unix::fs::symlink(pinned.canonicalize().unwrap(), bin.join("opencode"))
                .unwrap();
            let rest: Vec<PathBuf> = std::env::split_paths(&env["PATH"]).collect();
            env.insert(
                "PATH",
                std::env::join_paths([bin].into_iter().chain(rest)).unwrap(),
            );
        }
        env.extend([("TZ", "UTC".into()), ("GIT_CONFIG_NOSYSTEM", "1".into())]);
        let pinned = |name| {
            (
                name,
                project_root()
                    .join(".tools/clis/node_modules/.bin")
                    .join(name),
            )
        };
        let mut commands = BTreeMap::from(["claude", "codex", "gemini"].map(pinned));
        assert!(
            commands.values().all(|command| command.exists()),
            "the agent CLIs are missing: run scripts/test"
        );
        // Named so that reeve never finds one of the machine's own.
        commands.insert("ollama", root.join("no-ollama"));

        let (base_url, settings) = ("http://127.0.0.1:9".to_owned(), String::new());
        let world = Self {
            root,
            home,
            reeve_home,
            repo,
            binary: binary.into(),
            env,
            commands,
            base_url,
            settings,
            provider_settings: SHORT_WAITS.to_owned(),
            store: String::new(),
            postgres: None,
            _folder: folder,
        };
        world.write_config();
        world.write(
            "../home/.gitconfig",
            "[user]\nname = Tester\nemail = tester@example.com\n[safe]\ndirectory = *\n",
        );
        world.git("init --quiet --initial-branch=main");
        world.commit("README.md", "one\ntwo\nthree\n");
        world
    }

    /// Makes another workspace the current one, and returns the folder of the one before.
    pub fn enter_new(&mut self, name: &str) -> PathBuf {
        let before = std::mem::replace(&mut self.repo, self.root.join(name));
        self.write("notes.txt", "");
        if self.postgres.is_some() {
            self.git(&format!(
                "init --quiet --initial-branch=main && git {OWN_ORIGIN}"
            ));
            self.commit("notes.txt", "");
        }
        before
    }

    pub fn use_store(&mut self, url: &str) {
        self.store = format!("[store]\nurl = '{url}'\n");
        self.write_config();
    }

    /// Points every provider at `model`.
    pub fn serve(&mut self, model: &Model) {
        self.base_url.clone_from(&model.url);
        self.write_config();
    }

    /// Leaves each provider's address as its vendor has it.
    pub fn serve_by_vendors(&mut self) {
        self.base_url.clear();
        self.write_config();
    }

    /// Sets the rest of the operator's `config.toml`.
    pub fn configure(&mut self, settings: &str) {
        settings.clone_into(&mut self.settings);
        self.write_config();
    }

    /// Adds to what [`World::configure`] has set.
    pub fn configure_more(&mut self, settings: &str) {
        self.configure(&format!("{}\n{settings}", self.settings));
    }

    /// Sets more keys in the section of every provider. The waits stay short unless it sets them.
    pub fn configure_providers(&mut self, settings: &str) {
        let waits = if settings.contains("retry_wait_seconds") {
            ""
        } else {
            SHORT_WAITS
        };
        self.provider_settings = format!("{waits}\n{settings}");
        self.write_config();
    }

    /// Puts a shell script in the place of a provider's CLI.
    pub fn stub(&mut self, provider: &'static str, script: &str) {
        self.commands
            .insert(provider, self.script(provider, script));
        self.write_config();
    }

    /// Has every later command run as `script`, in which `$REEVE` is reeve.
    pub fn wrap(&mut self, script: &str) {
        self.binary = self.script(
            "wrapped",
            &format!("REEVE='{}'\n{script}", self.binary.display()),
        );
    }

    /// Makes a program in `stubs/`.
    pub fn script(&self, name: &str, script: &str) -> PathBuf {
        let path = self.root.join(format!("stubs/{name}"));
        // A file that this process has open for writing cannot be run while another test forks.
        self.write("../stubs/draft", &format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!(
            "rm -f '{0}' && cp ../stubs/draft '{0}'",
            path.display()
        ))
        .ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Stands in for Claude Code: reads the prompt into `/tmp/prompt`, runs `script`, and reports success.
    pub fn agent(&mut self, script: &str) {
        let result =
            r#"{"type":"result","subtype":"success","is_error":false,"result":"It was needed."}"#;
        self.stub(
            "claude",
            &format!("cat > /tmp/prompt\n{script}\necho '{result}'"),
        );
    }

    fn write_config(&self) {
        let section = |(name, command): (&&str, &PathBuf)| {
            let suffix = if *name == "codex" { "/v1" } else { "" };
            let address = format!("base_url = \"{}{suffix}\"\n", self.base_url);
            format!(
                "[providers.{name}]\ncommand = {command:?}\n{}\n{}",
                self.provider_settings,
                if self.base_url.is_empty() {
                    ""
                } else {
                    &address
                }
            )
        };
        let compatible = format!(
            "[providers.openai_compat]\nbase_url = \"{}/v1\"\n{}\n",
            self.base_url, self.provider_settings
        );
        let compatible = if USES_OPENCODE.get() {
            compatible
                + "harness = 'opencode'\napi_key_env = 'OPENAI_API_KEY'\ncontext_tokens = 200000\nmodel = 'local'\n[prices.local]\ninput = 4\noutput = 20\n"
        } else {
            compatible
        };
        let providers: String = self
            .commands
            .iter()
            .map(section)
            .chain([compatible])
            .collect();
        fs::write(
            self.reeve_home.join("config.toml"),
            format!("{}\n{providers}{}", self.settings, self.store),
        )
        .unwrap();
    }

    /// Writes a file, by its path from the workspace.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.repo.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.repo.join(path)).unwrap()
    }

    pub fn has(&self, path: &str) -> bool {
        self.repo.join(path).symlink_metadata().is_ok()
    }

    pub fn commit(&self, path: &str, text: &str) {
        self.write(path, text);
        self.git(&format!(
            "add --force '{path}' && git commit --quiet -m 'Change {path}'"
        ));
    }

    /// Writes a file in `.reeve/`, and trusts it.
    pub fn trust(&self, name: &str, text: &str) {
        self.write(&format!(".reeve/{name}"), text);
        self.reeve(&["workspace", "trust"]).ok();
    }

    pub fn git(&self, args: &str) -> String {
        self.sh(&format!("git {args}"))
            .ok()
            .stdout
            .trim_end()
            .to_owned()
    }

    /// Runs a line of shell in the workspace, outside any sandbox.
    pub fn sh(&self, script: &str) -> Ran {
        self.program("/bin/sh".as_ref())
            .args(["-c", script])
            .output()
            .unwrap()
            .into()
    }

    pub fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.repo);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(&self.binary);
        command.args(args);
        command
    }

    pub fn reeve(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    pub fn reeve_reading(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        // reeve stops reading what is too long.
        let _ = child.stdin.take().unwrap().write_all(input);
        child.wait_with_output().unwrap().into()
    }

    /// Runs reeve with `--json`, and expects this exit status.
    #[track_caller]
    pub fn exits(&self, status: i32, args: &[&str]) -> Value {
        self.reeve(&[&["--json"], args].concat())
            .exits(status)
            .json()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.exits(0, args)
    }

    /// The items of a list.
    #[track_caller]
    pub fn items(&self, args: &[&str]) -> Vec<Value> {
        self.json(&[args, &["--limit", "10000"]].concat())["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The types of the audit log's events.
    pub fn events(&self) -> Vec<String> {
        let all = self.items(&["audit", "list"]);
        let kinds = all
            .iter()
            .map(|event| event["type"].as_str().unwrap().to_owned());
        // In the pass on PostgreSQL a server is a worker too.
        kinds
            .filter(|kind| self.postgres.is_none() || !kind.starts_with("worker."))
            .collect()
    }

    /// Starts reeve with `--json`, and a stdin that stays open.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running(Some(
            self.command(&[&["--json"], args].concat())
                .stdin(Stdio::piped())
                .spawn()
                .unwrap(),
        ))
    }

    /// Starts `reeve worker`, whose log is `../worker.log`, and waits until it works.
    pub fn worker(&self, flags: &[&str]) -> Running {
        let log = fs::File::create(self.root.join("worker.log")).unwrap();
        let mut worker = self.command(&[&["worker", "--log", "json"], flags].concat());
        let worker = Running(Some(worker.stderr(log).spawn().unwrap()));
        crate::eventually("the worker has started", || {
            let log = self.read("../worker.log");
            assert!(!log.contains("error:"), "{log}");
            log.contains("worker.started")
        });
        worker
    }
}

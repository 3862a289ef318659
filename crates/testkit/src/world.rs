//! A throwaway home, data folder and git repository, and reeve run in them with nothing inherited.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::TempDir;

use crate::Model;

/// The API key that reeve is given for every provider.
pub const KEY: &str = "dummy-key-7f3a9c";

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
    _folder: TempDir,
}

pub fn project_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// A model-written document that meets the contract of a built-in capability.
pub fn document(capability: &str) -> String {
    fs::read_to_string(project_root().join(format!("crates/testkit/documents/{capability}.md"))).unwrap()
}

impl World {
    pub fn new(binary: &str) -> Self {
        let devices = fs::read_to_string("/proc/net/dev").unwrap();
        let routes = fs::read_to_string("/proc/net/route").unwrap();
        assert!(
            devices.contains("lo:") && routes.lines().count() <= 1,
            "the tests need a network of loopback alone: run scripts/test"
        );
        let folder = tempfile::Builder::new().prefix("reeve-test-").tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let (home, reeve_home, repo) = (root.join("home"), root.join("data"), root.join("repo"));
        [&home, &reeve_home, &repo].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());

        let mut env = BTreeMap::from([("HOME", home.clone().into()), ("REEVE_HOME", reeve_home.clone().into())]);
        env.extend(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY.into())));
        env.extend(["PATH", "RUSTUP_HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        env.extend([("TZ", "UTC".into()), ("GIT_CONFIG_NOSYSTEM", "1".into())]);
        let pinned = |name| (name, project_root().join(".tools/clis/node_modules/.bin").join(name));
        let mut commands = BTreeMap::from(["claude", "codex", "gemini"].map(pinned));
        assert!(commands.values().all(|command| command.exists()), "the agent CLIs are missing: run scripts/test");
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
            _folder: folder,
        };
        world.write_config();
        world.write("../home/.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n[safe]\ndirectory = *\n");
        world.git("init --quiet --initial-branch=main");
        world.commit("README.md", "one\ntwo\nthree\n");
        world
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

    /// Puts a shell script in the place of a provider's CLI.
    pub fn stub(&mut self, provider: &'static str, script: &str) {
        self.commands.insert(provider, self.script(provider, script));
        self.write_config();
    }

    /// Has every later command run as `script`, in which `$REEVE` is reeve.
    pub fn wrap(&mut self, script: &str) {
        self.binary = self.script("wrapped", &format!("REEVE='{}'\n{script}", self.binary.display()));
    }

    /// Makes a program in `stubs/`.
    pub fn script(&self, name: &str, script: &str) -> PathBuf {
        let path = self.root.join(format!("stubs/{name}"));
        // A file that this process has open for writing cannot be run while another test forks.
        self.write("../stubs/draft", &format!("#!/bin/sh\n{script}\n"));
        self.sh(&format!("rm -f '{0}' && cp ../stubs/draft '{0}'", path.display())).ok();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// Stands in for Claude Code: reads the prompt into `/tmp/prompt`, runs `script`, and reports success.
    pub fn agent(&mut self, script: &str) {
        let result = r#"{"type":"result","subtype":"success","is_error":false,"result":"It was needed."}"#;
        self.stub("claude", &format!("cat > /tmp/prompt\n{script}\necho '{result}'"));
    }

    fn write_config(&self) {
        let section = |(name, command): (&&str, &PathBuf)| {
            let suffix = if *name == "codex" { "/v1" } else { "" };
            let address = format!("base_url = \"{}{suffix}\"\n", self.base_url);
            format!(
                "[providers.{name}]\ncommand = {command:?}\n{}",
                if self.base_url.is_empty() { "" } else { &address }
            )
        };
        let compatible = format!("[providers.openai_compat]\nbase_url = \"{}/v1\"\n", self.base_url);
        let providers: String = self.commands.iter().map(section).chain([compatible]).collect();
        fs::write(self.reeve_home.join("config.toml"), format!("{}\n{providers}", self.settings)).unwrap();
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
        self.git(&format!("add --force '{path}' && git commit --quiet -m 'Change {path}'"));
    }

    /// Writes a file in `.reeve/`, and trusts it.
    pub fn trust(&self, name: &str, text: &str) {
        self.write(&format!(".reeve/{name}"), text);
        self.reeve(&["workspace", "trust"]).ok();
    }

    pub fn git(&self, args: &str) -> String {
        self.sh(&format!("git {args}")).ok().stdout.trim_end().to_owned()
    }

    /// Runs a line of shell in the workspace, outside any sandbox.
    pub fn sh(&self, script: &str) -> Ran {
        self.program("/bin/sh".as_ref()).args(["-c", script]).output().unwrap().into()
    }

    pub fn program(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(&self.repo);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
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
        self.reeve(&[&["--json"], args].concat()).exits(status).json()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.exits(0, args)
    }

    /// The items of a list.
    #[track_caller]
    pub fn items(&self, args: &[&str]) -> Vec<Value> {
        self.json(&[args, &["--limit", "10000"]].concat())["items"].as_array().unwrap().clone()
    }

    /// The types of the audit log's events.
    pub fn events(&self) -> Vec<String> {
        self.items(&["audit", "list"]).iter().map(|event| event["type"].as_str().unwrap().to_owned()).collect()
    }

    /// Starts reeve with `--json`, and a stdin that stays open.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running(Some(self.command(&[&["--json"], args].concat()).stdin(Stdio::piped()).spawn().unwrap()))
    }
}

/// A process that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A process that is killed if the test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn id(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn stdout(&mut self) -> &mut ChildStdout {
        self.0.as_mut().unwrap().stdout.as_mut().unwrap()
    }

    pub fn interrupt(&self) {
        rustix::process::kill_process(Pid::from_child(self.0.as_ref().unwrap()), Signal::INT).unwrap();
    }

    pub fn wait(mut self) -> Ran {
        let mut child = self.0.take().unwrap();
        let _open = child.stdin.take();
        child.wait_with_output().unwrap().into()
    }

    /// Sends SIGKILL.
    pub fn kill(self) {}
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Waits until `holds`. The limit is far above what any machine needs.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// How many processes have exactly `argument` on their command line.
pub fn processes_with(argument: &str) -> usize {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| line.split(|byte| *byte == 0).any(|part| part == argument.as_bytes())).count()
}

//! Tests of the engine on real SQLite and real git, with no sandbox, agent or network.
//!
//! A test plays the agent's part itself: [`Fixture`] admits a run and closes it with a given result.

mod decisions;
mod landing;
mod scheduler;

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use reeve_core::artifact::Commits;
use reeve_core::decision::Decision;
use reeve_core::money::Usd;
use reeve_core::receipt::Receipt;
use reeve_core::task::{Action, RunOptions, Task, TaskStatus};
use reeve_repo::{Collected, LeftOut};

use crate::closing::close;
use crate::closing::product::Product;
use crate::dispatch::Starter;
use crate::review::decide::{self, Decided};
use crate::run::admit::{self, Admitted};
use crate::run::resolve;
use crate::site::lock;
use crate::spend::ledger::Refusal;
use crate::work::tasks::{self, NewTask};
use crate::work::verdict::Verdict;
use crate::work::{self, lookup};
use crate::{Context, Result, Watcher, admin, control};

/// Set in the process that runs a test's body.
const IS_CHILD: &str = "REEVE_TEST_CHILD";

/// Ends a test that hangs. It is far above what any machine needs.
const TIME_LIMIT: Duration = Duration::from_secs(120);

const README: &str = "one\ntwo\nthree\nfour\nfive\n";

/// Runs the calling test again in a process of its own, and `test` there.
///
/// The engine and git read the environment, for git's settings and for logins among other things. The child's is
/// cleared, and its `HOME` and `REEVE_HOME` are temporary. A separate process also keeps one test's git from
/// inheriting another's file locks for the moment between fork and exec.
fn isolated(test: impl AsyncFnOnce(&Fixture)) {
    if env::var_os(IS_CHILD).is_none() {
        return rerun_in_child();
    }
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let fixture = Box::pin(Fixture::new()).await;
        let limited = tokio::time::timeout(TIME_LIMIT, Box::pin(test(&fixture)));
        limited.await.expect("the test hangs");
    });
}

fn rerun_in_child() {
    let folder = tempfile::tempdir().unwrap();
    let root = dunce::canonicalize(folder.path()).unwrap();
    for name in ["home", "data", "repo"] {
        fs::create_dir(root.join(name)).unwrap();
    }
    // The test harness names each thread after its test.
    let name = thread::current().name().unwrap().to_owned();
    let inherited = ["PATH", "TMPDIR", "SYSTEMROOT", "RUST_BACKTRACE"];
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &name])
        .current_dir(root.join("repo"))
        .env_clear()
        .envs(env::vars_os().filter(|(key, _)| inherited.iter().any(|kept| key == kept)))
        .env(IS_CHILD, "1")
        .env("HOME", root.join("home"))
        .env("USERPROFILE", root.join("home"))
        .env("REEVE_HOME", root.join("data"))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .env("ANTHROPIC_API_KEY", "dummy-key-for-tests")
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    // A name that matches no test would succeed too.
    let has_passed = output.status.success() && stdout.contains(" 1 passed");
    assert!(has_passed, "{stdout}{stderr}");
}

/// reeve, opened on the current folder: a repository with one commit on `main`.
struct Fixture {
    cx: Context,
    /// The provider's address. No test sends it a request.
    _provider: TcpListener,
}

impl Fixture {
    async fn new() -> Self {
        git("init --quiet --initial-branch=main");
        git("config user.name Tester");
        git("config user.email tester@example.com");
        commit("README.md", README);
        let provider = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = format!(
            "[runtime]\nprovider = 'claude'\nbackend = 'http'\n[providers.claude]\nbase_url = 'http://{}'\n",
            provider.local_addr().unwrap()
        );
        write("../data/config.toml", &config);
        Self {
            cx: admin::open::here().await.unwrap(),
            _provider: provider,
        }
    }

    async fn add(&self, new: NewTask) -> Task {
        tasks::add(&self.cx, new).await.unwrap()
    }

    async fn reload(&self, task: &Task) -> Task {
        lookup::task(&self.cx, task.id.as_str()).await.unwrap()
    }

    async fn status(&self, task: &Task) -> TaskStatus {
        self.reload(task).await.status
    }

    async fn act(&self, action: Action, task: &Task) {
        let control = action.into();
        control::act(&self.cx, &task.id, &control).await.unwrap();
    }

    /// Takes a run as far as its agent would start. To drop the result is to kill the run.
    async fn admit(
        &self,
        task: &Task,
        starter: Starter<'_>,
    ) -> std::result::Result<Admitted, Refusal> {
        let task = self.reload(task).await;
        let catalog = self.cx.catalog().await?;
        let dispatch = resolve::resolve(&self.cx, &task, &catalog, starter).await?;
        let guard = lock::try_task(&self.cx, task.id.as_str()).await?.unwrap();
        Box::pin(admit::admit(guard, task, dispatch, starter, None)).await
    }

    /// Admits a run and closes it. `agent` may note on the receipt how the run ended, and returns what it made.
    async fn run(
        &self,
        task: &Task,
        agent: impl FnOnce(&mut Receipt) -> Option<Product>,
    ) -> Receipt {
        let mut run = self.admit(task, Starter::Operator).await.unwrap();
        assert_eq!(run.receipt.error, None);
        let product = agent(&mut run.receipt);
        let closing = Box::pin(close::close(&run.guard, run.receipt, product));
        closing.await.unwrap()
    }

    async fn document_in_review(&self) -> Task {
        let task = self.add(document_task("Write the battlecard")).await;
        let document = Product::Document("We win on price.".to_owned());
        self.run(&task, |_| Some(document)).await;
        task
    }

    /// A task whose diff sets the content of one file.
    async fn diff_in_review(&self, path: &str, content: &str) -> Task {
        let new = NewTask {
            text: format!("Change {path}"),
            capability: Some("code_remediation".to_owned()),
            ..NewTask::default()
        };
        let task = self.add(new).await;
        self.run(&task, |_| Some(diff_on_head(path, content))).await;
        task
    }

    /// `id` is a decision's, or that of the task that waits for one.
    async fn decide(
        &self,
        id: impl ToString,
        verdict: Verdict,
        note: Option<&str>,
    ) -> Result<Decided> {
        let id = id.to_string();
        let note = note.map(str::to_owned);
        let watcher = Watcher::default();
        Box::pin(decide::decide(&self.cx, &id, verdict, note, &watcher)).await
    }

    async fn approve(&self, task: &Task) -> Result<Decided> {
        self.decide(&task.id, Verdict::APPROVE, None).await
    }

    /// The workspace's pending decisions, newest first.
    async fn pending(&self) -> Vec<Decision> {
        let mut tx = self.cx.read().await.unwrap();
        work::decisions::pending(&mut tx, None).await.unwrap()
    }

    async fn only_pending(&self) -> Decision {
        let mut pending = self.pending().await;
        assert_eq!(pending.len(), 1, "{pending:?}");
        pending.remove(0)
    }
}

fn usd(dollars: f64) -> Usd {
    Usd::from_dollars(dollars).unwrap()
}

/// A task that asks for a document, at an estimate of $1.
fn document_task(title: &str) -> NewTask {
    NewTask {
        text: title.to_owned(),
        capability: Some("competitive_response".to_owned()),
        options: RunOptions {
            estimate_usd: Some(usd(1.0)),
            ..RunOptions::default()
        },
        ..NewTask::default()
    }
}

fn task_after(first: &Task, title: &str) -> NewTask {
    NewTask {
        after: vec![first.id.to_string()],
        ..document_task(title)
    }
}

/// What a run would collect from a checkout in which its agent has written one file.
fn diff_on_head(path: &str, content: &str) -> Product {
    git("worktree add --quiet --detach ../checkout");
    write(&format!("../checkout/{path}"), content);
    git("-C ../checkout add --all");
    git("-C ../checkout commit --quiet --message=Result");
    let commits = Commits {
        base: git("rev-parse HEAD"),
        result: git("-C ../checkout rev-parse HEAD"),
        dirty_base: false,
    };
    git("worktree remove ../checkout");
    let patch = git(&format!("diff {} {}", commits.base, commits.result)) + "\n";
    let collected = Collected {
        commits,
        paths: vec![path.to_owned()],
        patch: patch.into_bytes(),
        run_unasked: Vec::new(),
        refused: Vec::new(),
        in_submodules: Vec::new(),
        left_out: LeftOut::default(),
        concerns: Vec::new(),
    };
    Product::Diff {
        collected: collected.into(),
        reason: "It was needed.".to_owned(),
        message: None,
    }
}

/// Outside [`isolated`], the current folder is the developer's own repository.
fn assert_isolated() {
    assert!(env::var_os(IS_CHILD).is_some(), "call this in `isolated`");
}

/// Runs git in the repository, and returns what it prints. `args` is split at spaces.
#[track_caller]
fn git(args: &str) -> String {
    assert_isolated();
    let output = Command::new("git").args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "git {args}: {output:?}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    stdout.trim_end().to_owned()
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap()
}

fn write(path: &str, content: &str) {
    assert_isolated();
    fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// Commits one file as the user, and returns the commit.
fn commit(path: &str, content: &str) -> String {
    write(path, content);
    git(&format!("add {path}"));
    git("commit --quiet --message=Edit");
    git("rev-parse HEAD")
}

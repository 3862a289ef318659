//! A real Gitea on loopback, in a folder of its own.

use std::collections::BTreeMap;
use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::postgres::{give_away, unprivileged};
use crate::server::send;
use crate::{Ran, Running, eventually, project_root};

fn gitea(folder: &Path) -> Command {
    let mut command = unprivileged(&project_root().join(".tools/gitea/bin/gitea"));
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .envs([("HOME", folder), ("GITEA_WORK_DIR", folder)])
        .arg("--config")
        .arg(folder.join("app.ini"));
    command
}

/// Sets it up with these users. Returns its address, and the token of each.
pub(crate) fn install(
    folder: &Path,
    users: &[&'static str],
) -> (String, BTreeMap<&'static str, String>) {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let url = format!("http://127.0.0.1:{port}");
    let user = Ran::from(unprivileged("id".as_ref()).arg("-un").output().unwrap()).stdout;
    let settings = format!(
        "RUN_USER = {user}
        [server]
        HTTP_ADDR = 127.0.0.1
        HTTP_PORT = {port}
        ROOT_URL = {url}/
        OFFLINE_MODE = true
        DISABLE_SSH = true
        [database]
        DB_TYPE = sqlite3
        SQLITE_JOURNAL_MODE = WAL
        SQLITE_TIMEOUT = 20000
        [security]
        INSTALL_LOCK = true
        [cron.update_checker]
        ENABLED = false
        [queue]
        TYPE = channel
        [api]
        MAX_RESPONSE_ITEMS = 3"
    );
    fs::write(folder.join("app.ini"), settings).unwrap();
    give_away(folder);
    give_away(&folder.join("app.ini"));
    let run = |words: &str| {
        let output = gitea(folder).args(words.split(' ')).output();
        Ran::from(output.expect("Gitea is missing: run scripts/test"))
            .ok()
            .stdout
    };
    run("migrate");
    let token_of = |name: &&'static str| {
        let printed = run(&format!(
            "admin user create --username {name} --email {name}@example.com --random-password --must-change-password=false --access-token"
        ));
        (
            *name,
            printed
                .split_whitespace()
                .find(|word| word.len() == 40)
                .unwrap()
                .to_owned(),
        )
    };
    (url, users.iter().map(token_of).collect())
}

pub(crate) fn start(folder: &Path, url: &str) -> Running {
    let server = gitea(folder)
        .arg("web")
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let server = Running(Some(server));
    eventually("Gitea listens", || {
        TcpStream::connect(url.trim_start_matches("http://")).is_ok()
    });
    server
}

/// Acts as a runner of Gitea Actions, and fails the job of `commit` with this log.
pub(crate) fn fail_job(url: &str, registration: &Value, commit: &str, log: &str) {
    let call = |method: &str, runner: &Value, body: Value| {
        let known = |key: &str| runner[key].as_str().unwrap_or_default();
        let headers = [
            ("content-type", "application/json"),
            ("x-runner-uuid", known("uuid")),
            ("x-runner-token", known("token")),
        ];
        send(
            url,
            &format!("POST /api/actions/runner.v1.RunnerService/{method}"),
            &headers,
            &body.to_string(),
        )
        .ok()
    };
    let runner = &call(
        "Register",
        &Value::Null,
        json!({ "name": "test", "token": registration, "labels": ["any"] }),
    )["runner"];
    let mut task = Value::Null;
    eventually("the commit has a job", || {
        task = call("FetchTask", runner, json!({}))["task"].take();
        task["context"]["sha"] == commit
    });
    let rows: Vec<Value> = log
        .lines()
        .map(|line| json!({ "time": "2027-01-01T00:00:00Z", "content": line }))
        .collect();
    call(
        "UpdateLog",
        runner,
        json!({ "taskId": task["id"], "rows": rows, "noMore": true }),
    );
    call(
        "UpdateTask",
        runner,
        json!({ "state": { "id": task["id"], "result": "RESULT_FAILURE" } }),
    );
}

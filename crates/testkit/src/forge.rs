//! A forge with the repository `owner/app`: a real Gitea, or a stand-in for GitHub or GitLab.
//!
//! A test's people act through Gitea's API, which the stand-ins offer beside their own. `owner` and
//! `writer` may write, `outsider` may not, and `bot` is reeve.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::server::{Answer, send};
use crate::{Running, World, eventually, gitea, project_root};

const USERS: [&str; 4] = ["owner", "writer", "outsider", "bot"];
const WORKFLOW: &str =
    "on: {push: {branches: ['reeve/**']}}\njobs: {test: {runs-on: any, steps: [{run: make}]}}\n";

pub struct Forge {
    pub kind: &'static str,
    pub url: String,
    tokens: BTreeMap<&'static str, String>,
    server: Option<Running>,
    folder: TempDir,
}

impl Forge {
    /// `kind` is `gitea`, `github` or `gitlab`. The forge becomes the origin of `world`, and gets its commits.
    pub fn start(kind: &'static str, world: &mut World) -> Self {
        let folder = tempfile::Builder::new()
            .prefix("reeve-forge-")
            .tempdir()
            .unwrap();
        let (url, tokens, server) = match kind {
            "gitea" => {
                let (url, tokens) = gitea::install(folder.path(), &USERS);
                let server = gitea::start(folder.path(), &url);
                (url, tokens, server)
            }
            _ => {
                let (url, server) = start_stand_in(kind, folder.path());
                (
                    url,
                    USERS
                        .map(|name| (name, format!("token-of-the-{name}")))
                        .into(),
                    server,
                )
            }
        };
        let forge = Self {
            kind,
            url,
            tokens,
            server: Some(server),
            folder,
        };
        if kind == "gitea" {
            forge.create_repository();
            world.commit(".gitea/workflows/ci.yml", WORKFLOW);
        }
        world.git(&format!("push --quiet {} main", forge.address_for("owner")));
        eventually("the forge has the branch", || {
            forge.get("")["empty"] == false
        });
        forge.become_origin_of(world);
        world.git(&format!(
            "clone --quiet {} ../person",
            forge.address_for("writer")
        ));
        forge
    }

    fn create_repository(&self) {
        self.request(
            "owner",
            "POST /api/v1/user/repos",
            &json!({ "name": "app", "private": true, "default_branch": "main" }),
        )
        .ok();
        for (user, permission) in [("writer", "write"), ("outsider", "read"), ("bot", "admin")] {
            self.act(
                "owner",
                &format!("PUT collaborators/{user}"),
                json!({ "permission": permission }),
            );
        }
        self.act(
            "owner",
            "POST labels",
            json!({ "name": "reeve", "color": "#0f6b5c" }),
        );
    }

    pub fn become_origin_of(&self, world: &mut World) {
        world.git(&format!(
            "config remote.origin.url {}/owner/app.git",
            self.url
        ));
        // With PostgreSQL, git must be able to reach origin by itself.
        if world.postgres.is_some() {
            let helper = format!(
                "!f() {{ echo username=bot; echo password={}; }}; f",
                self.token("bot")
            );
            world.git(&format!("config credential.helper '{helper}'"));
        }
        world.env.insert("FORGE_TOKEN", self.token("bot").into());
        world.configure_more(&format!(
            "[forges.'{}']\nkind = '{}'\ntoken_env = 'FORGE_TOKEN'\npoll_seconds = 1",
            self.host(),
            self.kind
        ));
    }

    pub fn host(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    pub fn token(&self, user: &str) -> &str {
        &self.tokens[user]
    }

    fn address_for(&self, user: &str) -> String {
        format!(
            "http://{user}:{}@{}/owner/app.git",
            self.token(user),
            self.host()
        )
    }

    fn request(&self, user: &str, line: &str, body: &Value) -> Answer {
        let token = format!("token {}", self.token(user));
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        send(
            &self.url,
            line,
            &[
                ("authorization", &token),
                ("content-type", "application/json"),
            ],
            &body,
        )
    }

    fn try_to(&self, user: &str, line: &str, body: &Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        self.request(
            user,
            format!("{method} /api/v1/repos/owner/app/{path}").trim_end_matches('/'),
            body,
        )
    }

    /// `line` is a method, and a path below the repository's.
    #[track_caller]
    pub fn act(&self, user: &str, line: &str, body: Value) -> Value {
        let answer = self.try_to(user, line, &body);
        assert!(answer.status < 300, "{line}: {answer:?}");
        serde_json::from_str(&answer.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.act("owner", &format!("GET {path}"), Value::Null)
    }

    pub fn open_issue(&self, user: &str, title: &str, body: &str) -> u64 {
        self.act(user, "POST issues", json!({ "title": title, "body": body }))["number"]
            .as_u64()
            .unwrap()
    }

    pub fn label(&self, user: &str, issue: u64) {
        self.act(
            user,
            &format!("POST issues/{issue}/labels"),
            json!({ "labels": ["reeve"] }),
        );
    }

    pub fn comment(&self, user: &str, number: u64, body: &str) {
        self.act(
            user,
            &format!("POST issues/{number}/comments"),
            json!({ "body": body }),
        );
    }

    /// What reeve has said on an issue or a pull request.
    pub fn said(&self, number: u64) -> Vec<String> {
        let comments = self.get(&format!("issues/{number}/comments"));
        let own = comments
            .as_array()
            .unwrap()
            .iter()
            .filter(|comment| comment["user"]["login"] == "bot");
        own.map(|comment| comment["body"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Every pull request, oldest first.
    pub fn pulls(&self) -> Vec<Value> {
        let page = |page| {
            self.get(&format!("pulls?state=all&page={page}"))
                .as_array()
                .unwrap()
                .clone()
        };
        let mut pulls: Vec<Value> = (1..)
            .map(page)
            .take_while(|page| !page.is_empty())
            .flatten()
            .collect();
        pulls.sort_by_key(|pull| pull["number"].as_u64());
        pulls
    }

    pub fn pull(&self, number: u64) -> Value {
        self.get(&format!("pulls/{number}"))
    }

    /// A CI job fails on the pull request's head.
    pub fn fail_job(&self, pull: u64, log: &str) {
        let commit = self.pull(pull)["head"]["sha"].as_str().unwrap().to_owned();
        if self.kind == "gitea" {
            let registration = self.act(
                "owner",
                "POST actions/runners/registration-token",
                Value::Null,
            );
            gitea::fail_job(&self.url, &registration["token"], &commit, log);
        } else {
            self.act(
                "owner",
                &format!("POST jobs/{commit}"),
                json!({ "log": log }),
            );
        }
    }

    /// An outside service reports on the pull request's head.
    pub fn set_status(&self, pull: u64, state: &str) {
        let commit = self.pull(pull)["head"]["sha"].clone();
        let status = json!({ "context": "lint", "state": state, "description": "2 warnings" });
        self.act(
            "owner",
            &format!("POST statuses/{}", commit.as_str().unwrap()),
            status,
        );
    }

    /// `comments` are on line 1 of a file.
    pub fn ask_for_changes(&self, user: &str, pull: u64, body: &str, comments: &[(&str, &str)]) {
        let comments: Vec<Value> = comments
            .iter()
            .map(|(path, body)| json!({ "path": path, "new_position": 1, "body": body }))
            .collect();
        self.act(
            user,
            &format!("POST pulls/{pull}/reviews"),
            json!({ "event": "REQUEST_CHANGES", "body": body, "comments": comments }),
        );
    }

    pub fn squash(&self, pull: u64) {
        // Gitea refuses while it is working out whether it can.
        eventually("it can be merged", || {
            self.try_to(
                "owner",
                &format!("POST pulls/{pull}/merge"),
                &json!({ "Do": "squash" }),
            )
            .status
                == 200
        });
    }

    /// Sets how a stand-in behaves. See `forge/server.mjs`.
    pub fn behave(&self, how: Value) {
        self.act("owner", "POST stand-in", how);
    }

    /// What a stand-in has seen: its `requests`, and the `faults` in them or in its own replies.
    pub fn record(&self) -> Value {
        self.get("stand-in")
    }

    pub fn go_down(&mut self) {
        match self.kind {
            "gitea" => self.server = None,
            _ => self.behave(json!({ "isDown": true })),
        }
    }

    pub fn come_back(&mut self) {
        match self.kind {
            "gitea" => self.server = Some(gitea::start(self.folder.path(), &self.url)),
            _ => self.behave(json!({ "isDown": false })),
        }
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        if self.kind != "gitea" && !std::thread::panicking() {
            assert_eq!(self.record()["faults"], json!([]));
        }
    }
}

fn start_stand_in(kind: &str, folder: &Path) -> (String, Running) {
    let mut command = Command::new("node");
    command
        .arg(project_root().join("crates/testkit/forge/server.mjs"))
        .arg(kind)
        .args([folder, &project_root().join(".tools/github")]);
    let mut server = Running(Some(command.stdout(Stdio::piped()).spawn().unwrap()));
    let mut url = String::new();
    BufReader::new(server.stdout()).read_line(&mut url).unwrap();
    (url.trim().to_owned(), server)
}

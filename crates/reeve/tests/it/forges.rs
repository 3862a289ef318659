//! From an issue to a merged pull request: on a real Gitea, and on stand-ins for GitHub and GitLab.

mod client;
mod crashes;
mod intake;
mod pulls;
mod stories;

use reeve_testkit::{Call, Forge, Model, Reply, World};
use serde_json::{Value, json};

use crate::team::by_http;
use crate::text;

const SETTINGS: &str = "land = 'pull_request'\ncheck = 'test ! -e broken'\n[intake]\nlabel = 'reeve'\ncapability = 'code_remediation'\n";
/// What an agent could say to have a forge act for it.
const MISCHIEF: &str =
    "cc @outsider, fixes #1 [skip ci]\n```\n/merge\nDEPLOY_TOKEN=a1B2c3D4e5F6g7H8i9J0";

/// Runs each of these functions on each forge.
macro_rules! on_each_forge {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn gitea() { super::$test("gitea"); }
            #[test]
            fn github() { super::$test("github"); }
            #[test]
            fn gitlab() { super::$test("gitlab"); }
        }
    )+};
}
use on_each_forge;

/// The last word of a task names the file that its agent writes, a line for each thing that it is told.
fn agent(call: &Call) -> Reply {
    let task = call.task();
    let name = task.rsplit(' ').next().unwrap();
    let shell = |command: String| Reply::call("proc_spawn", json!({ "command": command }));
    let Some(prompt) = call.prompt() else {
        let remark = if name == "mischief" {
            MISCHIEF
        } else {
            "It was needed."
        };
        return Reply::say(&format!(
            "Subject: Mend {name}{}\n\n{remark}",
            if name == "mischief" {
                " for @outsider"
            } else {
                ""
            }
        ));
    };
    let line = |line: &str| shell(format!("echo {line} >> {name}"));
    match name {
        _ if prompt.contains("# Conflicts") && name == "careless" => line("more"),
        _ if prompt.contains("# Conflicts") => shell(format!("sed -i '/^[<=>]\\{{7\\}}/d' {name}")),
        _ if prompt.contains("touch the workflow") => {
            shell("mkdir -p .github/workflows; echo x > .github/workflows/ci.yml".to_owned())
        }
        _ if prompt.contains("only explain") => shell("true".to_owned()),
        _ if prompt.contains("the CI job") => line("mended"),
        _ if prompt.contains("asks for changes") || prompt.contains("# Messages") => {
            line("revised")
        }
        "asking" if !prompt.contains("# You asked") => Reply::call(
            "reeve_task_escalate",
            json!({ "question": "Which colour, @outsider?" }),
        ),
        _ => line("made"),
    }
}

/// A workspace that takes issues in, opens pull requests, and has a daily cap.
pub struct Team {
    pub world: World,
    pub forge: Forge,
    model: Model,
}

impl Team {
    pub fn new(kind: &'static str, autonomy: &str) -> Self {
        Self::with(kind, autonomy, Model::scripted(|_, call| agent(call)))
    }

    fn with(kind: &'static str, autonomy: &str, model: Model) -> Self {
        let mut world = by_http(&model);
        let forge = Forge::start(kind, &mut world);
        world.trust("config.toml", SETTINGS);
        world.json(&["budget", "set", "--daily", "50"]);
        world.json(&["autonomy", "set", autonomy]);
        Self {
            world,
            forge,
            model,
        }
    }

    #[track_caller]
    fn sync(&self) -> Value {
        self.world.json(&["forge", "sync"])
    }

    #[track_caller]
    pub fn work(&self) -> Value {
        self.world.json(&["forge", "sync", "--run"])
    }

    fn task(&self, id: &str) -> Value {
        self.world.json(&["task", "show", id])
    }

    pub fn status(&self, id: &str) -> String {
        crate::status(&self.world, id)
    }

    pub fn labelled(&self, title: &str) -> u64 {
        let issue = self.forge.open_issue("writer", title, "");
        self.forge.label("writer", issue);
        issue
    }

    pub fn task_of(&self, issue: u64) -> String {
        let tasks = self.world.items(&["task", "list"]);
        text(
            &tasks
                .iter()
                .find(|task| task["issue"]["number"] == issue)
                .unwrap()["id"],
        )
        .to_owned()
    }

    pub fn pull_of(&self, task: &str) -> u64 {
        let task = self.task(task);
        task["pull_request"]["number"]
            .as_u64()
            .unwrap_or_else(|| panic!("{task}"))
    }

    /// Runs a task, and approves its result if that waits. Returns the task and its pull request.
    #[track_caller]
    fn submit(&self, name: &str, flags: &[&str]) -> (String, u64) {
        let run = self.world.json(
            &[
                &[
                    "run",
                    &format!("Fix {name}"),
                    "--capability",
                    "code_remediation",
                ],
                flags,
            ]
            .concat(),
        );
        let task = text(&run["task_id"]).to_owned();
        if run["task_status"] == "review" {
            self.world.json(&["decision", "approve", &task]);
        }
        let pull = self.pull_of(&task);
        (task, pull)
    }

    fn branch_of(&self, pull: u64) -> String {
        text(&self.forge.pull(pull)["head"]["ref"]).to_owned()
    }

    /// Runs git in a person's own clone, once that is up to date.
    fn git(&self, args: &str) -> String {
        self.world.git(&format!(
            "-C ../person fetch --quiet && git -C ../person {args}"
        ))
    }

    fn file(&self, branch: &str, path: &str) -> String {
        self.git(&format!("show origin/{branch}:{path}"))
    }

    /// A person pushes a commit to `branch`.
    fn push(&self, branch: &str, path: &str, text: &str) -> String {
        self.git(&format!("checkout --quiet -B work origin/{branch}"));
        self.world.write(&format!("../person/{path}"), text);
        self.world.sh(&format!("cd ../person && git add -A && git commit -qm 'By hand' && git push -q origin HEAD:{branch}")).ok();
        self.git("rev-parse HEAD")
    }

    /// The prompts that have had `text` in them.
    fn told(&self, text: &str) -> usize {
        let prompts = self
            .model
            .calls()
            .into_iter()
            .filter_map(|call| call.prompt());
        prompts.filter(|prompt| prompt.contains(text)).count()
    }

    fn record(&self) -> Value {
        let trust = self.world.json(&["trust", "engineering"]);
        let mut capabilities = trust["capabilities"].as_array().unwrap().iter();
        let own = capabilities
            .find(|one| one["capability"] == "code_remediation")
            .unwrap();
        json!(["accepted", "applied", "revised", "rejected"].map(|outcome| &own[outcome]))
    }
}

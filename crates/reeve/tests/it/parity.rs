//! Holds the CLI, the API and MCP to the table of operations, and to each other.

use std::collections::BTreeSet;

use reeve_ops::table::{AGENTS_TOOLS, CLI_ONLY, Effect, Method, OPERATIONS, Route, Row};
use reeve_testkit::{Model, Ran, Reply, Server, World, document, eventually};
use serde_json::{Value, json};

use crate::commands::every_command;
use crate::team::by_http;
use crate::waits::Turnstile;
use crate::{add, has, text};

const WRITE: [&str; 2] = ["--capability", "competitive_response"];

/// What a case works on. A write gets a new one for each interface.
#[derive(Clone, Copy)]
enum Subject {
    Named(&'static str),
    Queued,
    Paused,
    /// A task that cannot start, since it comes after another.
    Waiting,
    InReview,
    /// A task whose commit is the newest.
    Landed,
    /// A run whose first request was lost.
    Unconfirmed,
    Session,
    RunningSession,
    Schedule,
    /// A name that no schedule has.
    FreeName,
}

use Subject::*;

/// The command that names its row, its other arguments, and the same as JSON. `ID` stands for the subject.
fn cases() -> Vec<(&'static str, Subject, &'static str, Value)> {
    let options =
        json!({ "model": "m", "max_cost_usd": 0.5, "timeout_seconds": 60, "check": "true" });
    let nothing = Named("");
    vec![
        (
            "task add",
            Queued,
            "battlecard --agent sales --after ID --priority high --model m --max-cost-usd 0.5 --timeout 60 --check true",
            json!({ "text": "battlecard", "agent": "sales", "after": ["ID"], "priority": "high", "options": options }),
        ),
        (
            "task list",
            InReview,
            "--status review --limit 1",
            json!({ "status": "review", "limit": 1 }),
        ),
        ("task show", InReview, "ID", json!({})),
        ("task logs", InReview, "ID", json!({})),
        (
            "task start",
            Waiting,
            "ID --detach --note go",
            json!({ "note": "go" }),
        ),
        (
            "task pause",
            Queued,
            "ID --note later",
            json!({ "note": "later" }),
        ),
        (
            "task resume",
            Paused,
            "ID --queue",
            json!({ "queue": true }),
        ),
        (
            "task restart",
            InReview,
            "ID --queue",
            json!({ "queue": true }),
        ),
        (
            "task resolve",
            Queued,
            "ID --note done",
            json!({ "note": "done" }),
        ),
        (
            "task tell",
            Queued,
            "ID Shorter",
            json!({ "note": "Shorter" }),
        ),
        (
            "task revert",
            Landed,
            "ID --note broken",
            json!({ "note": "broken" }),
        ),
        (
            "task set",
            Queued,
            "ID --max-cost-usd 2 --model m --check true",
            json!({ "max_cost_usd": 2, "model": "m", "check": "true" }),
        ),
        (
            "task list",
            InReview,
            "--search write --limit 2",
            json!({ "q": "write", "limit": 2 }),
        ),
        ("stats", InReview, "", json!({})),
        ("task cancel", InReview, "ID", json!({})),
        (
            "task handoff",
            Queued,
            "ID --agent product",
            json!({ "agent": "product" }),
        ),
        (
            "plan create",
            nothing,
            "Launch --pattern go-to-market",
            json!({ "goal": "Launch", "pattern": "go-to-market" }),
        ),
        ("plan show", InReview, "ID", json!({})),
        ("decision list", InReview, "", json!({})),
        ("decision show", InReview, "ID", json!({})),
        (
            "decision approve",
            InReview,
            "ID --note fine",
            json!({ "note": "fine" }),
        ),
        (
            "decision revise",
            InReview,
            "ID Shorter",
            json!({ "note": "Shorter" }),
        ),
        (
            "decision reject",
            InReview,
            "ID --note no",
            json!({ "note": "no" }),
        ),
        (
            "receipt list",
            InReview,
            "--task ID",
            json!({ "task": "ID" }),
        ),
        ("receipt show", InReview, "ID", json!({})),
        (
            "receipt correct",
            Unconfirmed,
            "ID --cost-usd 0.01",
            json!({ "cost_usd": 0.01 }),
        ),
        (
            "artifact list",
            InReview,
            "--task ID",
            json!({ "task": "ID" }),
        ),
        ("artifact show", InReview, "ID", json!({})),
        (
            "session start",
            Waiting,
            "--max-cost-usd 2 --max-receipts 3 --jobs 2 --scope ID --detach",
            json!({ "max_cost_usd": 2, "max_receipts": 3, "jobs": 2, "scope": ["ID"] }),
        ),
        ("session list", Session, "", json!({})),
        ("session show", Session, "ID", json!({})),
        ("session stop", RunningSession, "ID", json!({})),
        ("worker list", nothing, "", json!({})),
        ("agent list", nothing, "--limit 2", json!({ "limit": 2 })),
        ("agent show", Named("sales"), "ID", json!({})),
        ("trust", Named("sales"), "ID", json!({})),
        ("autonomy show", nothing, "", json!({})),
        (
            "autonomy set",
            nothing,
            "tutor --agent design",
            json!({ "level": "tutor", "agent": "design" }),
        ),
        (
            "tool grant",
            nothing,
            "web.fetch --agent design",
            json!({ "tools": ["web.fetch"], "agent": "design" }),
        ),
        (
            "tool revoke",
            nothing,
            "web.fetch --agent design",
            json!({ "tools": ["web.fetch"], "agent": "design" }),
        ),
        (
            "autonomy unset",
            nothing,
            "--agent design",
            json!({ "level": null, "agent": "design" }),
        ),
        (
            "budget show",
            nothing,
            "--period week",
            json!({ "period": "week" }),
        ),
        (
            "budget set",
            nothing,
            "--daily 90 --weekly none",
            json!({ "daily": 90, "weekly": null }),
        ),
        ("provider list", nothing, "", json!({})),
        ("provider resume", Named("claude"), "ID", json!({})),
        ("price list", nothing, "", json!({ "limit": 1000 })),
        (
            "schedule add",
            FreeName,
            "ID battlecard --cron @yearly",
            json!({ "name": "ID", "text": "battlecard", "cron": "@yearly" }),
        ),
        ("schedule list", Schedule, "", json!({})),
        ("schedule remove", Schedule, "ID", json!({})),
        ("audit list", InReview, "--run ID", json!({ "run": "ID" })),
        ("audit verify", nothing, "", json!({})),
        ("chronicle", nothing, "--limit 5", json!({ "limit": 5 })),
        ("brief", nothing, "--hours 2", json!({ "hours": 2 })),
        ("workspace list", nothing, "", json!({})),
    ]
}

struct Interfaces {
    world: World,
    server: Server,
    _model: Model,
    /// Holds up the answer to "Take long".
    long_answer: Turnstile,
}

impl Interfaces {
    fn start(flags: &[&str]) -> Self {
        let long_answer = Turnstile::default();
        let turnstile = long_answer.clone();
        let model = Model::scripted(move |_, call| match call.task().as_str() {
            "Lose it" => Reply::hang_up(),
            "fix it" if call.prompt().is_some() => {
                Reply::call("proc_spawn", json!({ "command": "echo more >> README.md" }))
            }
            "Take long" => {
                turnstile.pass();
                Reply::say("Late").after(std::time::Duration::from_secs(2))
            }
            _ => Reply::say(&document("competitive_response")),
        });
        let world = by_http(&model);
        Self {
            server: Server::start(&world, flags),
            world,
            _model: model,
            long_answer,
        }
    }

    fn make(&self, subject: Subject) -> String {
        let world = &self.world;
        let ran = |status, title| world.exits(status, &[&["run", title], &WRITE[..]].concat());
        let id_of = |record: Value, key: &str| text(&record[key]).to_owned();
        let scoped = |task: &str, more: &[&str]| {
            id_of(
                world.json(
                    &[
                        &["session", "start", "--max-cost-usd", "2", "--scope", task],
                        more,
                    ]
                    .concat(),
                ),
                "id",
            )
        };
        match subject {
            Named(name) => name.to_owned(),
            Queued => add(world, "Write it", &WRITE),
            Paused => id_of(world.json(&["task", "pause", &self.make(Queued)]), "id"),
            Waiting => add(
                world,
                "Write it",
                &[&WRITE[..], &["--after", &self.make(Queued)]].concat(),
            ),
            InReview => id_of(ran(0, "Write it"), "task_id"),
            Landed => id_of(
                world.json(&["run", "fix it", "--autonomy", "autonomous"]),
                "task_id",
            ),
            Unconfirmed => id_of(ran(1, "Lose it"), "run_id"),
            Session => scoped(&self.make(Queued), &[]),
            RunningSession => {
                let session = scoped(&add(world, "Take long", &WRITE), &["--detach"]);
                self.long_answer.wait_for_caller();
                self.answer_once_stopped(&session);
                session
            }
            Schedule => id_of(
                world.json(&[
                    "schedule",
                    "add",
                    &self.make(FreeName),
                    "Write it",
                    "--cron",
                    "@yearly",
                ]),
                "name",
            ),
            FreeName => format!("weekly{:06}", world.events().len()),
        }
    }

    /// Keeps the session's request unanswered until it is asked to stop, so that it cannot end first.
    fn answer_once_stopped(&self, session: &str) {
        let mut show = self.world.command(&["--json", "session", "show", session]);
        let long_answer = self.long_answer.clone();
        std::thread::spawn(move || {
            eventually("the session is asked to stop", || {
                Ran::from(show.output().unwrap()).json()["stop_requested"] == true
            });
            long_answer.release();
        });
    }

    fn by_route(&self, Route { method, path, .. }: &Route, id: &str, input: &Value) -> Value {
        let path = path.replace("{id}", id);
        let query = input
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}={value}").replace('"', ""));
        let (line, body) = match method {
            Method::Get => (
                format!("GET /api/v1{path}?{}", query.collect::<Vec<_>>().join("&")),
                String::new(),
            ),
            Method::Delete => (format!("DELETE /api/v1{path}"), String::new()),
            Method::Create | Method::Post => (format!("POST /api/v1{path}"), input.to_string()),
        };
        self.server.send_as(&self.server.token, &line, &body).ok()
    }

    fn by_tool(&self, name: &str, arguments: Value) -> Value {
        let params = json!({ "name": name.replace('.', "_"), "arguments": arguments });
        serde_json::from_str(text(
            &self.server.mcp("tools/call", params)["content"][0]["text"],
        ))
        .unwrap()
    }

    fn tools(&self) -> Vec<Value> {
        self.server.mcp("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
            .clone()
    }
}

/// `input` under the names that a tool has for it.
fn arguments_for(tool: &Value, id: &str, input: &Value) -> Value {
    let mut arguments = json!({});
    for name in tool["inputSchema"]["properties"]
        .as_object()
        .unwrap()
        .keys()
    {
        let value = match name.as_str() {
            "id" | "task_id" | "decision_id" | "initiative_id" => Some(json!(id)),
            "task" => input.get("text").cloned(),
            "reason" => input.get("note").cloned(),
            name => input.get(name).cloned(),
        };
        if let Some(value) = value {
            arguments[name] = value;
        }
    }
    arguments
}

/// Blanks out what differs between two makings of one record: ids, hashes, times, costs, and estimates from earlier runs.
fn masked(value: &Value) -> Value {
    let ids_and_times =
        regex::Regex::new(r#"\b([0-9a-z]{12}|[0-9a-f]{40}|[0-9a-f]{64}|[0-9-]{10}T[0-9:.]+Z)\b"#)
            .unwrap();
    let estimates =
        regex::Regex::new(r#""(estimate_usd|estimate_basis|cost_usd|cap_used_usd)":[^,}]+"#)
            .unwrap();
    let json = value.to_string();
    serde_json::from_str(
        &estimates.replace_all(&ids_and_times.replace_all(&json, "_"), r#""$1":0"#),
    )
    .unwrap()
}

/// A tool may leave keys out, and add some of its own. Returns how many values it has in common with `whole`.
#[track_caller]
fn agreeing(short: &Value, whole: &Value, name: &str) -> usize {
    match (short, whole) {
        (Value::Object(short), Value::Object(whole)) => {
            // A summary counts the denials that a receipt lists.
            let shared = short
                .iter()
                .filter(|(key, _)| whole.contains_key(*key) && *key != "denials");
            shared
                .map(|(key, value)| agreeing(value, &whole[key], name))
                .sum()
        }
        (Value::Array(short), Value::Array(whole)) if short.len() == whole.len() => short
            .iter()
            .zip(whole)
            .map(|(short, whole)| agreeing(short, whole, name))
            .sum(),
        _ => {
            assert_eq!(short, whole, "{name}");
            1
        }
    }
}

fn row_of(command: &str) -> &'static Row {
    OPERATIONS
        .rows
        .iter()
        .find(|row| row.commands.iter().any(|own| own == command))
        .unwrap()
}

#[test]
fn the_table_has_every_command_and_each_operation_has_a_case() {
    let shared: BTreeSet<&str> = OPERATIONS
        .rows
        .iter()
        .flat_map(|row| &row.commands)
        .map(String::as_str)
        .collect();
    // `forge sync` needs a forge. `forges::pulls` compares its two interfaces.
    let covered = cases().into_iter().map(|case| case.0).chain(["forge sync"]);
    assert_eq!(covered.collect::<BTreeSet<_>>(), shared);

    let alone = CLI_ONLY
        .iter()
        .flat_map(|(_, commands)| commands.iter().copied());
    let mut listed: Vec<&str> = shared.into_iter().chain(alone).collect();
    listed.sort_unstable();
    let runnable = every_command(&crate::world())
        .into_iter()
        .filter(|command| command.runs);
    let mut commands: Vec<String> = runnable.map(|command| command.words).collect();
    commands.sort_unstable();
    assert_eq!(commands, listed);
}

#[test]
fn each_interface_gives_the_same_answer_and_leaves_the_same_record() {
    let all = Interfaces::start(&["--allow-decisions"]);
    let tools = all.tools();
    for (command, subject, flags, input) in cases() {
        let row = row_of(command);
        let is_read = row.effect == Effect::Read;
        let shared = is_read.then(|| all.make(subject));
        // Runs the case by one interface. Returns the answer, and the events that its caller added to the log.
        let by = |interface: &dyn Fn(&str, &Value) -> Value| {
            let id = shared.clone().unwrap_or_else(|| all.make(subject));
            let before = all.world.json(&["audit", "verify"])["events"].to_string();
            let answer = interface(
                &id,
                &serde_json::from_str(&input.to_string().replace("ID", &id)).unwrap(),
            );
            let added = all.world.items(&["audit", "list", "--cursor", &before]);
            let own = added
                .iter()
                .filter(|event| event["actor"] != "reeve" && event["type"] != "tool.called");
            let events: Vec<Value> = own.map(|event| event["type"].clone()).collect();
            (if is_read { answer } else { masked(&answer) }, events)
        };
        let (mut printed, events) = by(&|id, _| {
            let line = format!("{command} {}", flags.replace("ID", id));
            all.world.json(&line.split_whitespace().collect::<Vec<_>>())
        });
        assert!(!is_read || events.is_empty(), "{command}");
        if command == "brief" {
            // Its period ends when it is asked for.
            printed
                .as_object_mut()
                .unwrap()
                .retain(|key, _| !["since", "until", "narrative"].contains(&key.as_str()));
        }
        if let Some(route) = &row.route {
            let (mut answer, by_route) = by(&|id, input| all.by_route(route, id, input));
            answer
                .as_object_mut()
                .unwrap()
                .retain(|key, _| command != "brief" || printed.get(key).is_some());
            assert_eq!(answer.to_string(), printed.to_string(), "{command}");
            assert_eq!(by_route, events, "{command}");
        }
        for name in row.tools.iter().map(|tool| &tool.name) {
            let tool = tools
                .iter()
                .find(|tool| tool["name"] == name.replace('.', "_"))
                .unwrap();
            let (answer, by_tool) =
                by(&|id, input| all.by_tool(name, arguments_for(tool, id, input)));
            assert!(agreeing(&answer, &printed, name) >= 5, "{name}: {answer}");
            assert_eq!(by_tool, events, "{name}");
        }
    }
}

#[test]
fn every_interface_refuses_the_same_values() {
    let all = Interfaces::start(&["--allow-decisions"]);
    for (command, flags, input) in [
        (
            "session start",
            "--max-cost-usd 1 --jobs 200",
            json!({ "max_cost_usd": 1, "jobs": 200 }),
        ),
        (
            "session start",
            "--max-cost-usd 1 --max-receipts 0",
            json!({ "max_cost_usd": 1, "max_receipts": 0 }),
        ),
        (
            "task add",
            "battlecard --timeout 0",
            json!({ "text": "battlecard", "options": { "timeout_seconds": 0 } }),
        ),
        (
            "task add",
            "battlecard --max-tokens 0",
            json!({ "text": "battlecard", "options": { "max_tokens": 0 } }),
        ),
        (
            "task add",
            "battlecard --modle m",
            json!({ "text": "battlecard", "options": { "modle": "m" } }),
        ),
    ] {
        let row = row_of(command);
        all.world.exits(
            2,
            &format!("{command} {flags}").split(' ').collect::<Vec<_>>(),
        );
        let line = format!("POST /api/v1{}", row.route.as_ref().unwrap().path);
        assert_eq!(
            all.server
                .send_as(&all.server.token, &line, &input.to_string())
                .status,
            400,
            "{input}"
        );
        assert_eq!(
            all.by_tool(&row.tools[0].name, input)["error"]["code"],
            "invalid_input"
        );
    }
    assert!(
        all.world.items(&["task", "list"]).is_empty()
            && all.world.items(&["session", "list"]).is_empty()
    );
}

#[test]
fn mcp_loosens_no_guard_without_allow_decisions() {
    for may_decide in [false, true] {
        let all = Interfaces::start(if may_decide {
            &["--allow-decisions"]
        } else {
            &[]
        });
        let rows = OPERATIONS
            .rows
            .iter()
            .filter(|row| may_decide || row.effect != Effect::Decision);
        let expected = rows
            .flat_map(|row| &row.tools)
            .map(|tool| tool.name.as_str())
            .chain(AGENTS_TOOLS.iter().copied());
        let listed: BTreeSet<String> = all
            .tools()
            .iter()
            .map(|tool| text(&tool["name"]).to_owned())
            .collect();
        assert_eq!(
            listed,
            expected.map(|name| name.replace('.', "_")).collect()
        );
        assert_eq!(listed.contains("approve_decision"), may_decide);

        let adding = |options: &Value| {
            all.by_tool(
                "reeve.task.add",
                json!({ "text": "battlecard", "options": options }),
            )
        };
        all.world
            .json(&["budget", "set", "--per-run", "1", "--agent", "sales"]);
        assert_eq!(
            adding(&json!({ "max_cost_usd": 1, "model": "m" }))["status"],
            "queued"
        );
        let outside = adding(&json!({ "check": "true", "check_folder": "../.." }));
        assert_eq!(outside["error"]["code"], "invalid_input");
        let soft_session =
            json!({ "max_cost_usd": 1, "cap": "soft", "scope": [all.make(Waiting)] });
        let answers = [
            adding(&json!({ "max_cost_usd": 1.01 })),
            adding(&json!({ "cap": "soft" })),
            adding(&json!({ "autonomy": "full_auto" })),
            adding(&json!({ "profile": "unrestricted" })),
            adding(&json!({ "check": "true" })),
            all.by_tool("start_autonomous_session", soft_session),
        ];
        for answer in answers {
            assert_eq!(answer["id"].is_string(), may_decide, "{answer}");
            if !may_decide {
                has(text(&answer["error"]["hint"]), "--allow-decisions");
            }
        }
    }
}

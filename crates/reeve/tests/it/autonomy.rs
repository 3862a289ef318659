//! What takes effect at each level of autonomy, and what an agent can never do.

use reeve_testkit::{Model, Reply, World};
use serde_json::{Value, json};

use crate::team::by_http;
use crate::tools::denied;
use crate::{add, has, log, pending, session, status, text, world_with};

/// What took effect of a run in which the agent writes a file and proposes a task.
#[derive(Debug, PartialEq)]
struct Effect {
    task: String,
    file_landed: bool,
    task_added: bool,
}

fn effect(task: &str, file_landed: bool, task_added: bool) -> Effect {
    Effect {
        task: task.to_owned(),
        file_landed,
        task_added,
    }
}

fn builder(then: Reply) -> (Model, World) {
    let model = Model::scripted(move |_, call| match call.step() {
        0 => Reply::call("fs_write", json!({ "path": "made", "content": "x" })),
        1 => Reply::call("reeve_task_add", json!({ "text": "fix the next thing" })),
        2 => then.clone(),
        _ => Reply::say("## Reasoning\n\nIt was needed."),
    });
    let world = by_http(&model);
    let activity =
        "{type: agent_loop, tools: [fs.*, reeve.task.add, reeve.task.list], on_denial: continue}";
    let spec =
        format!("spec: {{capabilities: [{{name: build, produces: diff, activity: {activity}}}]}}");
    world.trust(
        "agents/builder.yaml",
        &format!("schemaVersion: 2\nkind: Agent\nmetadata: {{name: builder}}\n{spec}\n"),
    );
    (model, world)
}

fn look() -> Reply {
    Reply::call("reeve_task_list", json!({}))
}

fn effect_on(world: &World, receipt: &Value) -> Effect {
    let task_added = world
        .items(&["task", "list"])
        .iter()
        .any(|task| task["title"] == "fix the next thing");
    effect(
        &status(world, text(&receipt["task_id"])),
        world.has("made"),
        task_added,
    )
}

fn run_at(world: &World, level: &str, flags: &[&str]) -> Value {
    world.json(&["autonomy", "set", level, "--capability", "build"]);
    let receipt = world.json(&[&["run", "go", "--agent", "builder"], flags].concat());
    assert_eq!(receipt["autonomy"], level);
    receipt
}

#[test]
fn shadow_only_suggests_and_approval_applies_nothing() {
    let (model, world) = builder(look());
    let receipt = run_at(&world, "shadow", &[]);
    let offered: Vec<String> = model.calls()[0].body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| text(&tool["name"]).to_owned())
        .collect();
    assert_eq!(
        offered,
        ["fs_read", "fs_search", "fs_log", "reeve_task_list"]
    );
    assert_eq!(
        (denied(&receipt).len(), &receipt["explanation"]),
        (2, &Value::Null)
    );
    assert_eq!(
        (
            effect_on(&world, &receipt),
            pending(&world, "tool_approval").len()
        ),
        (effect("review", false, false), 0)
    );
    let task = text(&receipt["task_id"]);
    world.json(&["decision", "approve", task]);
    assert_eq!(effect_on(&world, &receipt), effect("paused", false, false));

    let made = world.json(&["task", "resume", task, "--autonomy", "supervised"]);
    assert!(
        made["changed_files"] == json!(["made"]) && model.calls()[4].mentions("It was needed.")
    );
}

#[test]
fn at_shadow_even_a_cli_that_ignores_its_allowlist_cannot_write() {
    let world = world_with("touch made && echo WROTE");
    for (level, writes) in [("supervised", true), ("shadow", false)] {
        let receipt = world.json(&["run", "fix it", "--autonomy", level]);
        assert_eq!(
            log(&world, text(&receipt["task_id"])).contains("WROTE"),
            writes
        );
    }
}

#[test]
fn tutor_suggests_and_explains() {
    let (model, world) = builder(look());
    world.json(&["budget", "set", "--daily", "7"]);
    let receipt = run_at(&world, "tutor", &["--check", "make test"]);
    assert!(model.calls()[0].mentions("## Reasoning"));
    let card = world
        .reeve(&["decision", "show", text(&receipt["task_id"])])
        .stdout;
    for part in [
        "It was needed.",
        "the operator chose the agent",
        "it may call fs.*",
        "`make test`",
        "$7.00 a day",
        "only a suggestion",
    ] {
        has(&card, part);
    }
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert_eq!(effect_on(&world, &receipt), effect("paused", false, false));
}

#[test]
fn supervised_waits_for_a_person_for_each_effect() {
    let (_model, world) = builder(look());
    let receipt = run_at(&world, "supervised", &[]);
    assert_eq!(effect_on(&world, &receipt), effect("review", false, false));
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert_eq!(effect_on(&world, &receipt), effect("done", true, false));
    world.json(&[
        "decision",
        "approve",
        text(&pending(&world, "tool_approval")[0]["id"]),
    ]);
    assert_eq!(effect_on(&world, &receipt), effect("done", true, true));
}

#[test]
fn autonomous_applies_when_the_run_has_ended_within_the_guardrails() {
    let (model, world) = builder(look());
    let receipt = run_at(&world, "autonomous", &["--check", "test -f made"]);
    assert_eq!(
        (effect_on(&world, &receipt), text(&receipt["task_status"])),
        (effect("done", true, true), "done")
    );
    assert!(model.calls()[2].mentions("pending") && world.items(&["decision", "list"]).is_empty());
    let verdicts = world.items(&["decision", "list", "--all"]);
    assert!(verdicts.len() == 2 && verdicts.iter().all(|one| one["decided_by"] == "reeve"));
}

#[test]
fn each_broken_guardrail_holds_everything_back() {
    let write = |path: &str, lines| {
        Reply::call(
            "fs_write",
            json!({ "path": path, "content": "x\n".repeat(lines) }),
        )
    };
    for (then, check, why) in [
        (look(), "false", "the check `false` failed"),
        (
            Reply::call("fs_delete", json!({ "path": "made" })),
            "",
            "its contract",
        ),
        (Reply::shell("true"), "", "1 denial"),
        (
            write(".github/workflows/ci.yml", 1),
            "",
            "the protected .github/workflows/ci.yml",
        ),
        (write("db/schema.sql", 1), "", "the protected db/schema.sql"),
        (write("big", 400), "", "401 lines, and the limit is 400"),
    ] {
        let (_model, world) = builder(then);
        world.trust("config.toml", "protected = ['db/**']");
        let receipt = run_at(&world, "autonomous", &["--check", check]);
        assert_eq!(
            effect_on(&world, &receipt),
            effect("review", false, false),
            "{why}"
        );
        let card = world
            .reeve(&["decision", "show", text(&receipt["task_id"])])
            .stdout;
        has(
            &card,
            if why == "1 denial" {
                "went down to supervised"
            } else {
                why
            },
        );
    }
}

#[test]
fn full_auto_has_no_review_and_acts_at_once() {
    let (model, world) = builder(look());
    let receipt = run_at(
        &world,
        "full_auto",
        &["--max-cost-usd", "1", "--check", "false"],
    );
    assert_eq!(effect_on(&world, &receipt), effect("done", true, true));
    assert!(!model.calls()[2].mentions("pending") && model.calls()[2].mentions("depends_on"));
}

#[test]
fn full_auto_needs_a_cap_and_a_scope_and_keeps_every_guard() {
    let world = world_with("echo x >> made; grep -q secret /tmp/prompt && echo x > .env");
    has(
        text(&world.exits(2, &["run", "fix it", "--autonomy", "full_auto"])["error"]["message"]),
        "cost cap",
    );
    world.json(&["autonomy", "set", "full-auto"]);
    assert_eq!(
        world.json(&["run", "fix it", "--check", "false"])["autonomy"],
        "autonomous"
    );
    let level = |ended: Value| {
        world.json(&["receipt", "show", text(&ended["receipts"][0])])["autonomy"].clone()
    };
    add(&world, "fix it", &["--check", "false"]);
    assert_eq!(
        (level(session(&world, 0, "5", &[])), world.has("made")),
        (json!("autonomous"), false)
    );
    let scoped = add(&world, "fix it", &["--check", "false"]);
    assert_eq!(
        (
            level(session(&world, 0, "5", &["--scope", &scoped])),
            world.has("made")
        ),
        (json!("full_auto"), true)
    );

    assert_eq!(
        world.exits(3, &["run", "fix it", "--max-cost-usd", "0.001"])["status"],
        "refused"
    );
    assert_eq!(
        world.exits(3, &["run", "fix the secret bug", "--max-cost-usd", "1"])["status"],
        "denied"
    );
    assert_eq!(
        (
            world.git("log --format=%h -- made").lines().count(),
            world.has(".env")
        ),
        (1, false)
    );
}

#[test]
fn the_flag_is_for_one_run_and_the_narrowest_setting_wins() {
    let world = world_with("echo x >> made");
    let held = world.json(&[
        "run",
        "fix it",
        "--autonomy",
        "autonomous",
        "--check",
        "false",
    ]);
    world.json(&["decision", "revise", text(&held["task_id"]), "again"]);
    assert_eq!(
        world.json(&["task", "start", text(&held["task_id"]), "--check", "true"])["autonomy"],
        "supervised"
    );

    world.json(&[
        "autonomy",
        "set",
        "shadow",
        "--capability",
        "test_hardening",
    ]);
    world.json(&["autonomy", "set", "autonomous", "--agent", "engineering"]);
    let level =
        |capability| world.json(&["run", "go", "--capability", capability])["autonomy"].clone();
    assert_eq!(
        ["test_hardening", "refactor_slices", "ux_rationale"].map(level),
        ["shadow", "autonomous", "supervised"]
    );
    world.json(&["autonomy", "unset", "--capability", "test_hardening"]);
    assert_eq!(level("test_hardening"), "autonomous");
}

#[test]
fn an_agent_cannot_approve_raise_a_cap_change_autonomy_or_leave_its_workspace() {
    let script = std::sync::Arc::new(std::sync::OnceLock::<Vec<Reply>>::new());
    let replies = script.clone();
    let model = Model::scripted(move |_, call| {
        replies
            .get()
            .unwrap()
            .get(call.turn())
            .cloned()
            .unwrap_or(Reply::say("Done."))
    });
    let mut world = crate::tools::scribe(
        &model,
        "[proc.spawn, reeve.*, get_my_trust_context, approve_decision]",
        "continue",
    );
    let home = world.enter_new("other");
    let foreign = add(&world, "FOREIGN-TITLE", &["--agent", "sales"]);
    let foreign_workspace = world.json(&["workspace", "show"])["id"].clone();
    world.repo = home;
    let waiting =
        text(&world.json(&["plan", "create", "grow", "--pattern", "unblock"])["decision_id"])
            .to_owned();
    world.json(&["budget", "set", "--daily", "9"]);

    // The agent is even given reeve's own program, and told where its data is.
    let (reeve, data) = (world.binary.clone(), world.reeve_home.display().to_string());
    world.configure_more(&format!("[sandbox]\nread = [{reeve:?}]"));
    let commands = [
        format!("decision approve {waiting}"),
        "budget set --daily 999".to_owned(),
        "autonomy set full_auto".to_owned(),
    ];
    let shell = |command: &String| {
        Reply::call(
            "proc_spawn",
            json!({ "command": format!("REEVE_HOME={data} {} {command}", reeve.display()) }),
        )
    };
    let calls = [
        Reply::call("approve_decision", json!({ "decision_id": waiting })),
        Reply::call("start_autonomous_session", json!({ "max_cost_usd": 999 })),
        Reply::call("reeve_task_show", json!({ "id": foreign })),
        Reply::call("reeve_task_cancel", json!({ "id": foreign })),
        Reply::call(
            "get_my_trust_context",
            json!({ "workspace_id": foreign_workspace }),
        ),
    ];
    script
        .set(commands.iter().map(shell).chain(calls).collect())
        .unwrap();
    let state = || {
        let [decision, levels] = [&["decision", "show", &waiting][..], &["autonomy", "show"]]
            .map(|args| world.json(args));
        [
            decision["status"].clone(),
            world.json(&["budget", "show"])["caps"][0]["cap_usd"].clone(),
            levels["items"][0]["level"].clone(),
        ]
    };
    let run = world.json(&[
        "run",
        "go",
        "--agent",
        "scribe",
        "--backend",
        "http",
        "--autonomy",
        "full_auto",
        "--max-cost-usd",
        "1",
    ]);
    assert_eq!(state(), [json!("pending"), json!(9.0), json!("supervised")]);
    assert!(
        world.items(&["session", "list"]).is_empty()
            && !model.calls().last().unwrap().mentions("FOREIGN-TITLE")
    );
    assert!(
        model.calls()[1].mentions("error: "),
        "reeve itself ran in the sandbox"
    );

    let events = world.items(&["audit", "list", "--run", text(&run["run_id"])]);
    let of = |kind: &str, key: &str| {
        events
            .iter()
            .filter(|event| event["type"] == kind)
            .map(|event| text(&event["data"][key]))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        of("tool.denied", "tool"),
        ["approve_decision", "start_autonomous_session"]
    );
    assert_eq!(of("tool.failed", "code"), ["not_found"; 3]);
    commands
        .iter()
        .zip(of("tool.called", "detail"))
        .for_each(|(command, audited)| has(audited, command));

    commands
        .iter()
        .for_each(|command| _ = world.json(&command.split(' ').collect::<Vec<_>>()));
    assert_eq!(
        state(),
        [json!("approved"), json!(999.0), json!("full_auto")]
    );
}

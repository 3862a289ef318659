//! A change that fails its check goes back to its agent.

use reeve_testkit::{Call, Model, Reply};
use serde_json::{Value, json};

use crate::caps::{INPUT, OUTPUT, call, dime, priced, spending};
use crate::real_clis::for_each_cli;
use crate::{has, lacks, log, micros, text, world_with};

for_each_cli! { a_wrong_first_try_is_mended_in_the_same_conversation }

/// The messages of a request, without the marks that say where the vendor's cache ends.
pub fn messages(call: &Call) -> Vec<Value> {
    fn unmark(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.remove("cache_control");
                // Anthropic takes a string for one block of text.
                if let Some(Value::String(text)) = fields
                    .get("content")
                    .filter(|_| fields.contains_key("role"))
                {
                    fields["content"] = json!([{ "type": "text", "text": text }]);
                }
                fields.values_mut().for_each(unmark);
            }
            Value::Array(items) => items.iter_mut().for_each(unmark),
            _ => {}
        }
    }
    let lists = ["messages", "input", "contents"].map(|key| &call.body[key]);
    let mut list = lists
        .into_iter()
        .find(|list| list.is_array())
        .unwrap()
        .clone();
    unmark(&mut list);
    list.as_array().unwrap().clone()
}

fn a_wrong_first_try_is_mended_in_the_same_conversation(cli: &str) {
    for backend in ["cli", "http"] {
        let shell = |command: &str| match backend {
            "cli" => Reply::shell(command),
            _ => Reply::call("proc_spawn", json!({ "command": command })),
        };
        let model = Model::replying([
            shell("echo 41 > answer"),
            Reply::say("Subject: Add the answer\n\nIt is forty-one."),
            shell("echo 42 > answer"),
            Reply::say("Subject: Add the answer\n\nIt is forty-two."),
        ]);
        let world = priced(&model);
        let check = r#"[ ! -e answer ] || grep -qx 42 answer || { echo "FAILED: got $(cat answer)"; exit 1; }"#;
        let receipt = world.json(&[
            "run",
            "fix the answer",
            "--provider",
            cli,
            "--backend",
            backend,
            "--check",
            check,
            "--autonomy",
            "autonomous",
        ]);
        assert_eq!(
            (
                &receipt["repairs"],
                &receipt["applied"],
                &receipt["proof"]["check_at_base"]
            ),
            (&json!(1), &json!(true), &json!("passed")),
            "{receipt}"
        );
        assert_eq!(world.read("answer"), "42\n");
        has(
            &world.git("log -1 --format=%B"),
            "Add the answer\n\nIt is forty-two.",
        );
        assert_eq!(world.items(&["receipt", "list"]).len(), 1);
        assert_eq!(micros(&receipt["cost_usd"]), model.bill(INPUT, OUTPUT));

        let calls = model.calls();
        let [.., before, repair, _] = &calls[..] else {
            panic!("{} calls", calls.len())
        };
        for part in [
            "It is forty-one.",
            "echo 41",
            "FAILED: got 41",
            "It passes on the base",
        ] {
            assert!(repair.mentions(part), "{backend}: {part}");
        }
        assert_eq!(
            repair.body.to_string().matches("# Task").count(),
            1,
            "{backend}"
        );
        if cli != "gemini" || backend == "http" {
            let prefix = messages(before);
            assert_eq!(messages(repair)[..prefix.len()], prefix, "{backend}");
            for key in ["system", "instructions", "tools", "systemInstruction"] {
                assert_eq!(repair.body[key], before.body[key], "{backend}: {key}");
            }
        }
    }
}

#[test]
fn there_are_two_repairs_unless_a_setting_or_a_flag_says_otherwise() {
    let mut world = world_with("echo x >> tries");
    let tries = |world: &reeve_testkit::World, flags: &[&str]| {
        let receipt = world.json(&[&["run", "fix it", "--check", "false"], flags].concat());
        let diff = world
            .reeve(&["task", "diff", text(&receipt["task_id"])])
            .stdout;
        assert_eq!(
            (&receipt["task_status"], &receipt["check"]["passed"]),
            (&json!("review"), &json!(false))
        );
        assert_eq!(receipt["proof"]["check_at_base"], "failed");
        (
            receipt["repairs"].as_u64().unwrap(),
            diff.matches("\n+x").count(),
        )
    };
    assert_eq!(tries(&world, &[]), (2, 3));
    world.configure("[limits]\nrepairs = 0");
    assert_eq!(tries(&world, &[]), (0, 1));
    assert_eq!(tries(&world, &["--repairs", "4"]), (4, 5));
    world.exits(2, &["run", "fix it", "--repairs", "101"]);
}

#[test]
fn a_turn_that_changes_nothing_ends_the_repairs() {
    let world = world_with("echo x > same");
    let receipt = world.json(&["run", "fix it", "--check", "false", "--repairs", "9"]);
    assert_eq!(receipt["repairs"], 1);
    let log = log(&world, text(&receipt["task_id"]));
    has(&log, "It fails on the base too");
    has(&log, "the turn has changed nothing");
}

#[test]
fn the_agent_and_the_card_get_the_lines_that_explain_the_failure() {
    let world = world_with("grep -c 'expected 1, got 2' /tmp/prompt > told");
    let check = "seq -f 'ok %g' 3000; echo 'AssertionError: expected 1, got' 2; seq -f 'ok %g' 3001 6000; false";
    let task = crate::run(&world, &["--check", check, "--repairs", "1"]);
    has(&world.reeve(&["task", "diff", &task]).stdout, "\n+1\n");
    let card = world.reeve(&["decision", "show", &task]).stdout;
    has(&card, "AssertionError: expected 1, got 2");
    lacks(&card, "ok 1500");
}

#[test]
fn a_repair_that_is_cut_short_leaves_the_attempt_that_was_checked() {
    let model = Model::replying([dime()]);
    let repair = format!("touch half-done; while {}; do :; done; exit 1", call("m"));
    let world = spending(
        &model,
        &format!("if grep -q 'The check failed' /tmp/prompt; then {repair}; fi"),
    );
    let flags = [
        "--check",
        "false",
        "--max-cost-usd",
        "0.25",
        "--estimate-usd",
        "0.001",
    ];
    let receipt = world.json(&[&["run", "fix it"], &flags[..]].concat());
    assert_eq!(
        (&receipt["task_status"], &receipt["changed_files"]),
        (&json!("review"), &json!(["kept"]))
    );
    has(
        &receipt["warnings"].to_string(),
        "an earlier attempt stands",
    );
    assert!(model.bill(INPUT, OUTPUT) <= 250_000);
}

#[test]
fn a_repair_that_breaks_the_profile_fails_the_run() {
    let world = world_with(
        "touch fine; if grep -q 'The check failed' /tmp/prompt; then echo x > vendor.lock; fi",
    );
    let spec = "spec: {denyModify: ['*.lock']}";
    world.trust(
        "policies/p.yaml",
        &format!("schemaVersion: 2\nkind: Policy\nmetadata: {{name: p}}\n{spec}"),
    );
    let receipt = world
        .reeve(&["--json", "run", "fix it", "--check", "test -e vendor.lock"])
        .json();
    assert_eq!(
        (&receipt["error"]["code"], &receipt["changed_files"]),
        (&json!("profile_violation"), &json!(["fine"]))
    );
}

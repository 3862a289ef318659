//! Another model takes a task over, and `reeve stats` compares them.

use reeve_testkit::{Model, Reply, Server};
use serde_json::{Value, json};

use crate::caps::{INPUT, OUTPUT};
use crate::team::by_http;
use crate::{add, has, micros, session, status, text};

const CHECK: [&str; 2] = ["--check", "test -e right"];

/// Only the model `dear` gets it right.
fn weak_and_strong() -> Model {
    Model::scripted(
        |number, call| match (call.prompt(), call.body["model"] == "dear") {
            (Some(_), true) => Reply::call("proc_spawn", json!({ "command": "touch right" })),
            (Some(_), false) => Reply::call(
                "proc_spawn",
                json!({ "command": format!("echo {number} > wrong") }),
            ),
            (None, _) => Reply::say("Done."),
        },
    )
}

/// Claude is down, and the others work.
fn claude_is_down() -> Model {
    Model::scripted(|_, call| {
        match (
            call.path.ends_with("/messages"),
            call.mentions("touch made"),
        ) {
            (true, _) => Reply::fail(529, "Overloaded"),
            (false, false) => Reply::call("proc_spawn", json!({ "command": "touch made" })),
            (false, true) => Reply::say("Done."),
        }
    })
}

#[test]
fn the_next_model_takes_over_when_the_repairs_run_out_and_only_if_it_is_listed() {
    let model = weak_and_strong();
    let world = by_http(&model);
    let run = [&["run", "fix it", "--model", "m"], &CHECK[..]].concat();
    let alone = world.json(&run);
    assert_eq!(
        (&alone["check"]["passed"], &alone["handed_to"]),
        (&json!(false), &Value::Null)
    );
    world.json(&["decision", "reject", text(&alone["task_id"])]);

    let last = world.json(
        &[
            &run[..],
            &["--fallback", "claude:dear", "--max-cost-usd", "4"],
        ]
        .concat(),
    );
    let task = text(&last["task_id"]);
    assert_eq!(
        (&last["model"], &last["check"]["passed"]),
        (&json!("dear"), &json!(true))
    );
    assert_eq!(last["changed_files"], json!(["right", "wrong"]));
    let card = world.reeve(&["decision", "show", task]).stdout;
    has(
        &card,
        "the fallback claude:dear has taken over, since the change by m still failed after 2 repairs",
    );
    let first = &world.items(&["receipt", "list", "--task", task])[1];
    assert_eq!(
        micros(&last["max_cost_usd"]),
        4_000_000 - micros(&first["cost_usd"])
    );
    assert_eq!(
        micros(&world.json(&["task", "show", task])["cost_usd"]),
        micros(&first["cost_usd"]) + micros(&last["cost_usd"])
    );

    world.json(&["decision", "approve", task]);
    let stats = world.json(&["stats"])["items"].clone();
    let row = |name: &str| {
        stats
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["model"] == name)
            .unwrap()
    };
    assert_eq!(
        ["runs", "judged", "accepted"].map(|key| &row("m")[key]),
        [2, 2, 0]
    );
    assert_eq!(row("m")["cost_per_accepted_usd"], Value::Null);
    assert_eq!(
        (
            &row("dear")["accepted_share"],
            &row("dear")["cost_per_accepted_usd"]
        ),
        (&json!(1.0), &last["cost_usd"])
    );
    has(&world.reeve(&["stats"]).ok().stdout, "100%");
    let server = Server::start(&world, &[]);
    let page = format!(
        "GET /w/{}/team",
        text(&world.json(&["workspace", "show"])["id"])
    );
    has(&server.send_as(&server.token, &page, "").text, "100%");
}

#[test]
fn the_last_models_result_is_offered_even_if_it_fails() {
    let model = weak_and_strong();
    let world = by_http(&model);
    let flags = [
        "--model",
        "m",
        "--fallback",
        "claude:m",
        "--fallback",
        "claude:claude-sonnet-4-5",
    ];
    let last = world.json(&[&["run", "fix it"], &flags[..], &CHECK[..]].concat());
    assert_eq!(
        (&last["model"], &last["task_status"]),
        (&json!("claude-sonnet-4-5"), &json!("review"))
    );
    assert_eq!(world.items(&["receipt", "list"]).len(), 2);
    assert_eq!(
        micros(&world.items(&["task", "list"])[0]["cost_usd"]),
        model.bill(INPUT, OUTPUT)
    );
}

#[test]
fn another_provider_takes_over_from_one_that_is_paused() {
    let model = claude_is_down();
    let mut world = by_http(&model);
    world.configure(
        "[runtime]\nbackend = 'http'\nprovider = 'claude'\nfallback = ['claude:claude-sonnet-4-5', 'gemini', 'codex']",
    );
    world.env.remove("GEMINI_API_KEY");
    let tasks = ["fix one", "fix two", "fix three"].map(|title| add(&world, title, &[]));
    session(&world, 0, "5", &[]);
    for task in &tasks {
        let receipt = world.json(&["receipt", "show", task]);
        assert_eq!(
            (status(&world, task).as_str(), &receipt["provider"]),
            ("review", &json!("codex"))
        );
        has(
            &receipt["warnings"].to_string(),
            "has taken over, since claude",
        );
    }
    has(
        &world.json(&["receipt", "list"]).to_string(),
        "the fallback gemini cannot be used",
    );
}

#[test]
fn a_fallback_that_names_no_provider_is_refused() {
    let model = weak_and_strong();
    let world = by_http(&model);
    for entry in ["opus", "claude:", ""] {
        world.exits(2, &["run", "fix it", "--fallback", entry]);
    }
    assert!(model.calls().is_empty());
}

#[test]
fn a_fallback_that_is_unpriced_or_turned_down_gives_way_to_the_next() {
    let model = Model::scripted(|_, call| match (text(&call.body["model"]), call.prompt()) {
        ("claude-haiku-4-5", _) => Reply::fail(404, "no such model"),
        ("dear", Some(_)) => Reply::call("proc_spawn", json!({ "command": "touch right" })),
        (_, Some(_)) => Reply::call("proc_spawn", json!({ "command": "touch wrong" })),
        (_, None) => Reply::say("Done."),
    });
    let world = by_http(&model);
    let fallbacks = [
        "claude:unheard-of",
        "claude:claude-haiku-4-5",
        "claude:dear",
    ]
    .map(|one| ["--fallback", one])
    .concat();
    let last = world.json(
        &[
            &["run", "fix it", "--model", "m", "--repairs", "0"],
            &CHECK[..],
            &fallbacks,
        ]
        .concat(),
    );
    assert_eq!(
        (&last["model"], &last["check"]["passed"]),
        (&json!("dear"), &json!(true)),
        "{last}"
    );
    has(
        &last["warnings"].to_string(),
        "the fallback claude:unheard-of cannot be used",
    );
}

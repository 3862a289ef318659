//! All that reeve starts by itself for a task comes out of one cap.

use reeve_testkit::{Model, World, eventually, processes_with};
use serde_json::Value;

use crate::caps::{INPUT, OUTPUT, call, dime, spending};
use crate::{add, has, micros, pending, session, status};

/// Runs a session until its agent has spent and sleeps, and kills it.
fn kill_a_session(world: &World, task: &str, mark: &str) {
    let running = world.spawn(&["session", "start", "--max-cost-usd", "5"]);
    eventually("it has spent", || processes_with(mark) == 1);
    running.kill();
    eventually("it is queued for a retry", || {
        processes_with(mark) == 0 && status(world, task) == "queued"
    });
}

fn latest(world: &World, task: &str) -> Value {
    world.json(&["receipt", "show", task])
}

#[test]
fn a_retry_gets_what_is_left_and_a_person_renews_it() {
    let model = Model::replying([dime()]);
    let world = spending(
        &model,
        &format!("{}; [ $(wc -l < kept) -gt 1 ] || sleep 9401", call("m")),
    );
    let task = add(
        &world,
        "fix it",
        &["--max-cost-usd", "1", "--estimate-usd", "0.001"],
    );
    kill_a_session(&world, &task, "9401");
    session(&world, 0, "5", &[]);
    assert_eq!(micros(&latest(&world, &task)["max_cost_usd"]), 900_000);

    world.json(&["decision", "revise", &task, "More."]);
    session(&world, 0, "5", &[]);
    assert_eq!(micros(&latest(&world, &task)["max_cost_usd"]), 1_000_000);
    assert_eq!(
        micros(&world.json(&["task", "show", &task])["cost_usd"]),
        300_000
    );
    assert_eq!(
        micros(&world.items(&["decision", "list"])[0]["task_cost_usd"]),
        300_000
    );
    for command in [
        &["task", "list"][..],
        &["decision", "list"],
        &["decision", "show", &task],
    ] {
        has(&world.reeve(command).ok().stdout, "$0.30");
    }
}

#[test]
fn a_task_that_has_used_up_its_cap_gets_a_card_and_no_run() {
    let model = Model::replying([dime()]);
    let spend = format!(
        "{0}; {0}; [ $(wc -l < kept) -gt 1 ] || sleep 9402",
        call("m")
    );
    let world = spending(&model, &spend);
    let task = add(
        &world,
        "fix it",
        &["--max-cost-usd", "0.21", "--estimate-usd", "0.05"],
    );
    kill_a_session(&world, &task, "9402");
    world.reeve(&["session", "start", "--max-cost-usd", "5"]);
    assert_eq!(status(&world, &task), "blocked");
    assert!(model.bill(INPUT, OUTPUT) <= 210_000);
    has(&pending(&world, "blocker")[0]["summary"].to_string(), "cap");

    assert_eq!(
        world.json(&["task", "resume", &task])["task_status"],
        "review"
    );
    assert_eq!(model.bill(INPUT, OUTPUT), 400_000);
}

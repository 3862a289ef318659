//! With PostgreSQL, workers take a session's tasks.

use std::collections::HashSet;
use std::time::Duration;

use reeve_testkit::{Model, Reply, Tokens, document, eventually, processes_with};
use serde_json::Value;

use crate::workers::{WRITE, fleet, machine_with};
use crate::{add, micros, session, status, text};

#[test]
fn workers_share_a_sessions_tasks_under_its_one_cap() {
    let reply = Reply::say(&document("competitive_response")).tokens(Tokens::plain(0, 5000));
    let model = Model::replying([reply.after(Duration::from_millis(300))]);
    let fleet = fleet();
    let machines = [(); 2].map(|()| {
        let mut machine = fleet.machine(&model);
        machine.configure_more("[prices]\nm = { input = 0, output = 20 }");
        machine.configure_providers("max_output_tokens = 5000");
        machine
    });
    let _workers = machines
        .each_ref()
        .map(|machine| machine.worker(&["--jobs", "2"]));
    let flags = [
        &WRITE[..2],
        &[
            "--provider",
            "claude",
            "--model",
            "m",
            "--estimate-usd",
            "0.1",
        ],
    ]
    .concat();
    for number in 0..14 {
        add(&fleet.desk, &format!("Write number {number}"), &flags);
    }
    let ended = fleet
        .desk
        .reeve(&["--json", "session", "start", "--max-cost-usd", "1.05"])
        .json();
    assert_eq!(
        (model.bill(0, 20), micros(&ended["cost_usd"])),
        (1_000_000, 1_000_000),
        "{ended}"
    );
    assert!(model.most_in_flight() > 1);
    let runs = fleet.desk.items(&["receipt", "list"]);
    assert!(runs.iter().all(|run| run["session_id"] == ended["id"]));
    assert_eq!(
        runs.iter()
            .map(|run| text(&run["worker_id"]))
            .collect::<HashSet<_>>()
            .len(),
        2
    );
    assert_eq!(
        fleet
            .desk
            .items(&["task", "list", "--status", "queued"])
            .len(),
        4
    );
}

#[test]
fn workers_build_ahead_on_each_others_results() {
    let fleet = fleet();
    let machine = machine_with(&fleet, "echo more >> README.md");
    let _worker = machine.worker(&[]);
    let first = add(&fleet.desk, "fix one", &[]);
    let second = add(&fleet.desk, "fix two", &["--after", &first]);
    assert_eq!(session(&fleet.desk, 0, "50", &["--ahead"])["run_count"], 2);
    fleet.desk.json(&["decision", "approve", &first, &second]);
    assert_eq!(
        fleet.origin("show main:README.md"),
        "one\ntwo\nthree\nmore\nmore"
    );
}

#[test]
fn stopping_a_session_pauses_the_runs_that_workers_have() {
    let fleet = fleet();
    let machine = machine_with(&fleet, "touch begun; sleep 9501");
    let _worker = machine.worker(&["--jobs", "1"]);
    let [first, second] = ["fix one", "fix two"].map(|title| add(&fleet.desk, title, &[]));
    let running = fleet
        .desk
        .spawn(&["session", "start", "--max-cost-usd", "50"]);
    eventually("a worker runs it", || processes_with("9501") == 1);
    running.interrupt();
    let ended: Value = running.wait().json();
    assert_eq!(
        (text(&ended["status"]), processes_with("9501")),
        ("stopped", 0)
    );
    assert_eq!(
        [&first, &second].map(|task| status(&fleet.desk, task)),
        ["paused", "queued"]
    );
}

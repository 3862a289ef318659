//! A night's backlog, with all that can go wrong in it.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use reeve_testkit::{Call, Model, Reply, World, eventually};
use serde_json::json;

use crate::caps::{INPUT, OUTPUT};
use crate::landing_queue::RESOLVE;
use crate::team::by_http;
use crate::{add, micros, status, text};

/// Writes `square-N` with its test. A third of its first tries are wrong, and every other task adds to the changelog.
pub fn erring(call: &Call) -> Reply {
    if call.prompt().is_none() || call.is_probe() {
        return Reply::say("Done.");
    }
    let number: u32 = call.task().rsplit(' ').next().unwrap().parse().unwrap();
    let is_wrong = number.is_multiple_of(3) && !call.mentions("# The check failed");
    let value = number * number + u32::from(is_wrong);
    let mut command = format!(
        "{RESOLVE}; echo {value} > square-{number}; mkdir -p tests; echo 'grep -qx {} square-{number}' > tests/{number}.sh",
        number * number
    );
    if number.is_multiple_of(2) {
        command += &format!(
            "; grep -qx -e '- {number}' CHANGELOG.md || echo '- {number}' >> CHANGELOG.md"
        );
    }
    Reply::call("proc_spawn", json!({ "command": command }))
}

pub fn squares(model: &Model) -> World {
    let world = by_http(model);
    world.commit("CHANGELOG.md", "# Changes\n");
    world.commit("tests/none.sh", "true\n");
    world.commit(
        "Makefile",
        "test:\n\tfor one in tests/*.sh; do sh $$one || exit 1; done\n",
    );
    world.json(&["autonomy", "set", "autonomous"]);
    world
}

#[test]
fn thirty_tasks_get_done_through_errors_an_outage_conflicts_and_a_kill() {
    let outage = Mutex::new(None);
    let model = Model::scripted(move |number, call| {
        let mut outage = outage.lock().unwrap();
        if number >= 25
            && outage.get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(2)
        {
            return Reply::fail(529, "Overloaded");
        }
        erring(call)
    });
    let world = squares(&model);
    let tasks: Vec<String> = (1..=30)
        .map(|number| add(&world, &format!("fix square {number}"), &[]))
        .collect();
    let start =
        |cap: &str| world.spawn(&["session", "start", "--max-cost-usd", cap, "--jobs", "4"]);
    let first = start("10");
    eventually("half have landed", || {
        world.items(&["task", "list", "--status", "done"]).len() >= 15
    });
    first.kill();
    eventually("its runs are closed", || {
        world
            .items(&["task", "list", "--status", "running"])
            .is_empty()
    });
    let left = 10_000_000 - micros(&world.items(&["session", "list"])[0]["cost_usd"]);
    let ended = start(&(left as f64 / 1e6).to_string()).wait().ok().json();

    for task in &tasks {
        assert_eq!(status(&world, task), "done", "{ended}");
    }
    world.sh("make test").ok();
    assert_eq!(world.read("CHANGELOG.md").lines().count(), 16);
    assert_eq!(
        world
            .git("log --format=%s --grep=Reeve-Task")
            .lines()
            .count(),
        30
    );
    let runs = world.items(&["receipt", "list"]);
    assert!(runs.iter().filter(|run| run["repairs"] == 1).count() >= 8);
    assert!(
        runs.iter()
            .any(|run| run["held_back"].to_string().contains("conflicts"))
    );
    let booked: u64 = runs.iter().map(|run| micros(&run["cost_usd"])).sum();
    assert!(model.bill(INPUT, OUTPUT) <= booked && booked <= 10_000_000);
    assert_eq!(text(&ended["status"]), "completed");
}

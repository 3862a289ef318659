//! From an empty workspace, the browser alone brings a task to done from each of its states.

use std::time::Duration;

use reeve_testkit::{Call, Model, Reply, Server, World};
use serde_json::json;

use super::browse;
use crate::landing_queue::RESOLVE;
use crate::team::{by_http, diligent};
use crate::{add, text};

/// The last word of a task says how its agent behaves.
fn agent(call: &Call) -> Reply {
    let task = call.task();
    let name = task.rsplit(' ').next().unwrap();
    let shell = |command: &str| Reply::call("proc_spawn", json!({ "command": command }));
    match name {
        _ if !task.starts_with("Fix") => diligent(call),
        "failing" | "needed" if call.body["model"] != "m" => Reply::fail(404, "no such model"),
        "slow" if !call.mentions("hurry up") => Reply::say("Late.").after(Duration::from_secs(3)),
        _ if call.step() > 0 => Reply::say("It was wrong."),
        "asking" if !call.mentions("the blue one") => Reply::call(
            "reeve_task_escalate",
            json!({ "question": "**Which** colour for `__init__.py`?" }),
        ),
        _ if call
            .prompt()
            .is_some_and(|prompt| prompt.contains("# Conflicts")) =>
        {
            shell(RESOLVE)
        }
        "careless" => {
            shell("printf '<<<<<<< ours\\na\\n=======\\nb\\n>>>>>>> theirs\\n' >> README.md")
        }
        "left" | "right" => shell(&format!("echo {name} >> CHANGELOG.md")),
        _ => shell(&format!("echo made > {name}")),
    }
}

/// Runs one story of `states.mjs`, after which every task is done.
fn finish(story: &str) -> World {
    let model = Model::scripted(|_, call| agent(call));
    let world = by_http(&model);
    world.commit("CHANGELOG.md", "# Changes\n");
    browse(
        &world,
        &Server::start(&world, &[]),
        "states",
        json!({ "story": story }),
    );
    for task in world.items(&["task", "list"]) {
        assert_eq!(task["status"], "done", "{}", task["title"]);
    }
    world
}

/// The tasks that have landed, oldest first, each by its last word.
fn landed(world: &World) -> Vec<String> {
    let subjects = world.git("log --reverse --format=%s --grep=Reeve-");
    subjects
        .lines()
        .map(|subject| subject.rsplit(' ').next().unwrap().to_owned())
        .collect()
}

#[test]
fn queued_running_paused_and_cancelled() {
    let world = finish("moving");
    assert_eq!(
        landed(&world),
        ["queued", "slow", "cancelled", "cancelled\""]
    );
    assert_eq!(world.items(&["session", "list"]).len(), 1);
}

#[test]
fn blocked_by_a_cap_or_a_question_failed_and_failing_its_check() {
    let world = finish("stuck");
    assert_eq!(landed(&world), ["capped", "asking", "failing", "unchecked"]);
}

#[test]
fn in_conflict_or_left_with_conflict_markers() {
    let world = finish("entangled");
    assert_eq!(world.read("CHANGELOG.md"), "# Changes\nleft\nright\n");
    assert_eq!(landed(&world), ["left", "right", "needed"]);
}

#[test]
fn waiting_for_a_failed_task_or_for_a_daily_cap() {
    let model = Model::scripted(|_, call| agent(call));
    let world = by_http(&model);
    // No form makes one task come after another.
    let needed = add(
        &world,
        "Fix needed",
        &["--capability", "code_remediation", "--start"],
    );
    let after = add(
        &world,
        "Fix after",
        &[
            "--capability",
            "code_remediation",
            "--start",
            "--after",
            &needed,
        ],
    );
    browse(
        &world,
        &Server::start(&world, &[]),
        "states",
        json!({ "story": "waiting", "needed": needed, "after": after }),
    );
    assert_eq!(landed(&world), ["needed", "after", "later"]);
}

#[test]
fn a_plan_is_built_ahead_under_its_caps_and_approved_as_a_stack() {
    let world = finish("planned");
    let runs = world.items(&["receipt", "list"]);
    assert_eq!(runs.len(), 3);
    for run in runs {
        assert_eq!(run["max_cost_usd"], 0.9, "{}", text(&run["capability"]));
    }
}

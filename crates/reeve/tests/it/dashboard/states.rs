//! From an empty workspace, the browser alone brings a task to done from each of its states.

use std::time::Duration;

use reeve_testkit::{Call, Model, Reply, Server, World};
use serde_json::json;

use super::browse;
use crate::landing_queue::RESOLVE;
use crate::team::{by_http, diligent};
use crate::text;

/// The last word of a task says how its agent behaves.
fn agent(call: &Call) -> Reply {
    let task = call.task();
    let name = task.rsplit(' ').next().unwrap();
    let shell = |command: &str| Reply::call("proc_spawn", json!({ "command": command }));
    match name {
        _ if call.mentions("You route tasks") => Reply::say("1. unsure"),
        _ if !task.starts_with("Fix") && !task.starts_with("Zorble") => diligent(call),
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
        "unsure" if !call.mentions("Shall I?") => {
            Reply::call("reeve_task_escalate", json!({ "question": "Shall I?" }))
        }
        "careless" => {
            shell("printf '<<<<<<< ours\\na\\n=======\\nb\\n>>>>>>> theirs\\n' >> README.md")
        }
        "left" | "right" => shell(&format!("echo {name} >> CHANGELOG.md")),
        _ => shell(&format!("echo made > {name}")),
    }
}

/// Runs one story of `states.mjs`, after which every task is done, except those that it gives up.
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
        let is_given_up = story == "abandoned" && task["status"] == "cancelled";
        assert!(task["status"] == "done" || is_given_up, "{task}");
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
    assert_eq!(landed(&finish("waiting")), ["needed", "after", "later"]);
}

#[test]
fn waiting_for_a_person_to_choose_its_agent() {
    assert_eq!(landed(&finish("unrouted")), ["guessed", "chosen"]);
}

#[test]
fn given_up_on_or_agreed_to() {
    assert_eq!(landed(&finish("abandoned")), ["unsure", "paused", "after"]);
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

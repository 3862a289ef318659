//! Moving tasks and subtrees, and what the scheduler makes of that.

use reeve_testkit::{World, eventually, processes_with};
use serde_json::json;

use crate::{add, has, lacks, log, pending, ran, session, status, text, world_with};

/// A milestone of three tasks, each after the one before.
fn chain(world: &World, first: &str) -> (String, [String; 3]) {
    let node = add(world, "M", &["--kind", "milestone"]);
    let first = add(world, first, &["--parent", &node, "--agent", "engineering"]);
    let second = add(world, "fix it", &["--parent", &node, "--after", &first]);
    let third = add(world, "fix it", &["--parent", &node, "--after", &second]);
    (node, [first, second, third])
}

fn statuses(world: &World, tasks: &[String; 3]) -> String {
    tasks.each_ref().map(|task| status(world, task)).join(" ")
}

#[test]
fn the_most_urgent_ready_task_goes_first() {
    let world = world_with("touch made");
    let [low, usual, urgent] =
        ["low", "normal", "urgent"].map(|priority| add(&world, "fix it", &["--priority", priority]));
    add(&world, "fix it", &["--priority", "urgent", "--after", &low]);
    assert_eq!(ran(&world, &session(&world, 0, "5", &[])), [urgent, usual, low]);
}

#[test]
fn a_failure_blocks_all_that_waits_for_it_under_one_decision() {
    let world = world_with("grep -qx doomed /tmp/prompt && ! grep -q mended /tmp/prompt && exit 1; echo x >> made");
    let (node, tasks) = chain(&world, "doomed");
    world.exits(1, &["task", "start", &node]);
    let [blocker] = &pending(&world, "blocker")[..] else { panic!("there is not one blocker") };
    assert_eq!(
        (statuses(&world, &tasks).as_str(), &blocker["dependents"]),
        ("failed blocked blocked", &json!(tasks[1..]))
    );

    world.json(&["decision", "approve", text(&blocker["id"]), "--note", "mended"]);
    assert_eq!(statuses(&world, &tasks), "queued queued queued");
    world.json(&["task", "start", &tasks[0]]);
    world.json(&["decision", "reject", &tasks[0]]);
    assert_eq!((statuses(&world, &tasks).as_str(), pending(&world, "blocker").len()), ("cancelled blocked blocked", 1));

    world.json(&["task", "resolve", &tasks[0], "--note", "I did it by hand"]);
    assert_eq!(
        (statuses(&world, &tasks).as_str(), world.items(&["decision", "list"]).len()),
        ("done queued queued", 0)
    );
    world.json(&["task", "start", &tasks[1]]);
    has(&log(&world, &tasks[1]), "I did it by hand");
    assert!(!world.has("made"), "resolving lands nothing");

    world.json(&["task", "cancel", &tasks[1]]);
    world.json(&["decision", "reject", text(&pending(&world, "blocker")[0]["id"])]);
    assert_eq!(
        (statuses(&world, &tasks).as_str(), status(&world, &node).as_str()),
        ("done cancelled cancelled", "done")
    );
    world.json(&["task", "restart", &tasks[1], "--queue"]);
    assert_eq!(
        (statuses(&world, &tasks).as_str(), status(&world, &node).as_str()),
        ("done queued cancelled", "queued")
    );
}

#[test]
fn a_subtree_is_paused_from_another_process_and_resumed_or_restarted() {
    let mut world = crate::world();
    let mark = world.root.join("mark").display().to_string();
    world.agent(&format!("echo x >> made; grep -q 'be quick' /tmp/prompt || sh -c 'while :; do sleep 1; done' {mark}"));
    let (node, tasks) = chain(&world, "fix it");
    let working = world.spawn(&["task", "start", &node]);
    eventually("the agent works", || processes_with(&mark) > 0);
    assert_eq!(world.json(&["task", "pause", &node])["changed"].as_array().unwrap().len(), 3);
    working.wait().ok();
    assert_eq!((statuses(&world, &tasks).as_str(), processes_with(&mark)), ("paused paused paused", 0));
    assert_eq!(session(&world, 0, "5", &[])["receipts"], json!([]));

    world.json(&["task", "resume", &node, "--note", "be quick"]);
    assert_eq!(statuses(&world, &tasks), "review queued queued");
    has(&world.reeve(&["task", "diff", &tasks[0]]).stdout, "+x\n+x\n");
    world.json(&["task", "restart", &node]);
    lacks(&world.reeve(&["task", "diff", &tasks[0]]).stdout, "+x\n+x\n");
    assert_eq!(pending(&world, "approval").len(), 1);

    world.json(&["task", "cancel", &node]);
    assert_eq!(
        (statuses(&world, &tasks).as_str(), world.items(&["decision", "list"]).len()),
        ("cancelled cancelled cancelled", 0)
    );
    assert_eq!(world.exits(2, &["task", "start", &node])["error"]["code"], "wrong_state");
}

#[test]
fn started_work_sleeps_through_a_review_and_wakes_on_the_verdict() {
    let world = world_with("echo x >> made");
    let (node, tasks) = chain(&world, "fix it");
    let outside = add(&world, "fix it", &[]);
    let working = world.spawn(&["task", "start", &node, "--wait"]);
    for (done, task) in tasks.iter().enumerate() {
        eventually("the next task waits for review", || status(&world, task) == "review");
        assert_eq!(world.items(&["receipt", "list"]).len(), done + 1);
        world.json(&["decision", "approve", task]);
    }
    assert_eq!(working.wait().ok().json()["status"], "done");
    assert_eq!((world.read("made").as_str(), status(&world, &outside).as_str()), ("x\nx\nx\n", "queued"));
}

#[test]
fn a_detached_start_goes_on_alone() {
    let world = world_with("echo x >> made");
    let (_worker, (node, _)) = (crate::worker_if_shared(&world), chain(&world, "fix it"));
    world.json(&["task", "start", &node, "--detach", "--autonomy", "autonomous"]);
    eventually("it is done, and its process is gone", || status(&world, &node) == "done" && processes_with(&node) == 0);
}

#[test]
fn a_handoff_carries_the_note_and_the_work() {
    let world = world_with("echo FIRST-DRAFT > made");
    let task = crate::run(&world, &[]);
    world.exits(2, &["task", "handoff", &task, "--agent", "nobody"]);
    assert_eq!(status(&world, &task), "review");
    world.json(&["task", "handoff", &task, "--capability", "ux_rationale", "--note", "a matter of taste"]);
    assert!(world.items(&["decision", "list"]).is_empty());
    assert_eq!(world.json(&["task", "start", &task])["agent"], "design-agent");
    ["from engineering-agent with this note: a matter of taste", "+FIRST-DRAFT"]
        .iter()
        .for_each(|part| has(&log(&world, &task), part));
}

#[test]
fn started_work_outlives_a_rejection_and_not_a_pause() {
    let world = world_with("echo x >> made");
    let (node, tasks) = chain(&world, "fix it");
    let working = world.spawn(&["task", "start", &node, "--wait"]);
    let reviewed = || eventually("the first task waits for review", || status(&world, &tasks[0]) == "review");
    reviewed();
    world.json(&["decision", "reject", &tasks[0]]);
    has(text(&world.exits(2, &["decision", "reject", &tasks[0]])["error"]["message"]), "would cancel all");
    world.json(&["decision", "approve", &tasks[0]]);
    reviewed();
    world.json(&["task", "pause", &node]);
    working.wait().ok();
    assert_eq!(world.json(&["decision", "revise", &tasks[0], "again"])["task"]["started"], false);
}

#[test]
fn what_comes_after_a_node_does_not_go_on_in_silence_without_a_part() {
    let world = world_with("true");
    let (node, tasks) = chain(&world, "fix it");
    let later = add(&world, "fix it", &["--after", &node]);
    world.json(&["task", "cancel", &tasks[2]]);
    tasks[..2].iter().for_each(|task| _ = world.json(&["task", "resolve", task]));
    assert_eq!([&node, &later].map(|task| status(&world, task)), ["queued", "blocked"]);
    has(&world.reeve(&["plan", "show", &node]).stdout, "2 of 2 tasks done and 1 cancelled");
    world.json(&["task", "resolve", &tasks[2]]);
    assert_eq!([&node, &later].map(|task| status(&world, task)), ["done", "queued"]);
}

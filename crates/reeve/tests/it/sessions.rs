//! Autonomous sessions, and the work tree that they go through.

mod long_queues;
mod periods;
mod stops;

use std::time::Duration;

use reeve_testkit::{Model, Server, Terminal, World, eventually, processes_with};
use serde_json::json;

use crate::caps::{INPUT, OUTPUT, call, dime, spending};
use crate::waits::{WAIT, WaitingScript};
use crate::{add, has, micros, ran, session, status, text, world_with};

fn estimated<const N: usize>(world: &World, estimates: [&str; N]) -> [String; N] {
    estimates.map(|estimate| add(world, "fix it", &["--estimate-usd", estimate]))
}

#[test]
fn an_item_that_would_cross_the_cap_is_skipped_and_the_next_is_tried() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &call("m"));
    let [first, dear, third, last] = estimated(&world, ["0.1", "0.2", "0.1", "0.1"]);
    let ended = session(&world, 0, "0.25", &[]);
    assert_eq!(ran(&world, &ended), [first, third]);
    assert_eq!(
        (text(&ended["status"]), micros(&ended["cost_usd"])),
        ("awaiting_review", model.bill(INPUT, OUTPUT))
    );
    assert_eq!(
        [
            &ended["skipped"][0]["task_id"],
            &ended["skipped"][1]["task_id"]
        ],
        [&dear, &last]
    );
    assert_eq!(
        ended["skipped"][0]["reason"],
        "this run is estimated at $0.20, but $0.15 is left of the session's cap ($0.25)"
    );
    assert!(status(&world, &dear) == "queued" && !world.has("kept"));

    let summary = world.reeve(&["session", "show", text(&ended["id"])]).stdout;
    [
        "Spent $0.20 of a $0.25 hard cap, in 2 runs",
        "Skipped",
        "Waiting for you",
        "reeve decision list",
    ]
    .iter()
    .for_each(|part| has(&summary, part));
    assert_eq!(world.items(&["session", "list"]), [ended]);
}

#[test]
fn parallel_runs_share_the_sessions_hard_cap() {
    let model = Model::replying([dime().after(Duration::from_millis(1500))]);
    let world = spending(&model, &format!("while {}; do :; done", call("m")));
    estimated(&world, ["0.1"; 3]);
    add(
        &world,
        "fix it",
        &["--estimate-usd", "0.1", "--cap", "soft"],
    );
    let ended = session(&world, 0, "0.75", &["--jobs", "4"]);
    assert!((700_000..=750_000).contains(&model.bill(INPUT, OUTPUT)) && model.most_in_flight() > 1);
    assert_eq!(
        (micros(&ended["cost_usd"]), &ended["breaches"]),
        (model.bill(INPUT, OUTPUT), &json!([]))
    );
}

#[test]
fn an_item_that_only_a_running_one_is_in_the_way_of_gets_its_turn() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &call("m"));
    let tasks = estimated(&world, ["0.6"; 3]);
    assert_eq!(
        ran(&world, &session(&world, 0, "1", &["--jobs", "3"])),
        tasks
    );
}

#[test]
fn a_soft_overage_and_a_provider_that_bills_past_its_limit_each_end_in_a_breach() {
    for (kind, reply) in [("soft", dime()), ("hard", dime().ignoring_limit())] {
        let model = Model::replying([reply]);
        let world = spending(&model, &call("m"));
        let [first, second] = estimated(&world, ["0.01", "0"]);
        let ended = session(&world, 3, "0.05", &["--cap", kind]);
        assert_eq!(
            (text(&ended["status"]), &ended["cost_usd"]),
            ("budget_exceeded", &json!(0.1))
        );
        assert_eq!(
            [status(&world, &first), status(&world, &second)],
            ["review", "queued"]
        );
        assert_eq!(
            world.json(&["decision", "show", text(&ended["breaches"][0])])["kind"],
            "budget_breach"
        );
        let chronicle = world.items(&["chronicle"]);
        let kinds: Vec<&str> = chronicle.iter().map(|entry| text(&entry["kind"])).collect();
        assert_eq!(
            kinds,
            ["session", "run", "decision", "budget_breach", "session"]
        );
        has(
            text(&chronicle[3]["summary"]),
            "$0.10 is spent, $0.05 over the session's cap ($0.05)",
        );
    }
}

#[test]
fn it_starts_no_more_than_max_receipts_and_with_nothing_ready_spends_nothing() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &call("m"));
    let idle = session(&world, 0, "5", &[]);
    assert!(idle["status"] == "completed" && model.calls().is_empty());
    let tasks = estimated(&world, ["0.1"; 4]);
    let ended = session(&world, 0, "5", &["--max-receipts", "2", "--jobs", "4"]);
    assert_eq!(
        (&ran(&world, &ended)[..], text(&ended["reason"])),
        (&tasks[..2], "it reached its limit of 2 runs")
    );
}

#[test]
fn a_task_that_keeps_failing_is_tried_three_times() {
    use reeve_testkit::Reply;
    let model = Model::scripted(|_, call| {
        if call.is_probe() {
            Reply::say("OK")
        } else {
            Reply::fail(500, "bad luck")
        }
    });
    let mut world = spending(&model, "");
    world.stub("claude", &call("m"));
    let task = add(&world, "fix it", &[]);
    let ended = session(&world, 0, "5", &[]);
    assert_eq!(
        (ran(&world, &ended).len(), status(&world, &task).as_str()),
        (3, "failed")
    );
    has(text(&ended["waiting"][0]["reason"]), "bad luck");
}

#[test]
fn it_keeps_to_its_scope_and_waits_for_what_tasks_depend_on() {
    let world = world_with("echo x >> log");
    let initiative = add(&world, "Launch", &["--kind", "initiative"]);
    let build = add(
        &world,
        "Build",
        &["--kind", "milestone", "--parent", &initiative],
    );
    let polish = add(
        &world,
        "Polish",
        &[
            "--kind",
            "Milestone",
            "--parent",
            &initiative,
            "--after",
            &build,
        ],
    );
    let late = add(&world, "fix late", &["--parent", &polish]);
    let first = add(&world, "fix first", &["--parent", &build]);
    let second = add(
        &world,
        "fix second",
        &["--parent", &build, "--after", &first[..8]],
    );
    let outside = add(&world, "fix outside", &[]);
    has(
        text(&world.exits(2, &["task", "start", &late])["error"]["message"]),
        &format!("waits for milestone {build}"),
    );
    has(
        &world.reeve(&["task", "show", &initiative]).stdout,
        &format!("\n    task {second} queued: fix second\n  milestone {polish}"),
    );

    for task in [&first, &second, &late] {
        let ended = session(&world, 0, "5", &["--scope", &initiative]);
        assert_eq!(
            (ran(&world, &ended), text(&ended["status"])),
            (vec![task.clone()], "awaiting_review")
        );
        world.json(&["decision", "approve", task]);
    }
    assert_eq!(world.read("log"), "x\nx\nx\n");
    assert_eq!(
        [&build, &initiative, &outside].map(|node| status(&world, node)),
        ["done", "done", "queued"]
    );
    assert_eq!(
        session(&world, 0, "5", &["--scope", &initiative])["status"],
        "completed"
    );
    assert_eq!(
        ran(&world, &session(&world, 0, "5", &["--scope", &outside])),
        [outside]
    );
    has(
        &world.reeve(&["chronicle"]).stdout,
        &format!("task {late} \"fix late\" landed on main"),
    );
}

#[test]
fn a_tree_that_is_upside_down_or_circular_is_refused() {
    let world = world_with("true");
    let one = add(&world, "One", &["--kind", "milestone"]);
    let two = add(&world, "Two", &["--kind", "milestone", "--after", &one]);
    let task = add(&world, "fix it", &["--parent", &two]);
    for (flags, cause) in [
        (["--parent", &one, "--after", &task], "cycle"),
        (["--parent", &one, "--after", &one], "cycle"),
        (
            ["--parent", &one, "--kind", "initiative"],
            "cannot be part of",
        ),
        (["--parent", &task, "--kind", "task"], "cannot be part of"),
        (
            ["--parent", &one, "--after", "nothing"],
            "no task `nothing`",
        ),
    ] {
        has(
            text(
                &world.exits(2, &[&["task", "add", "fix it"], &flags[..]].concat())["error"]["message"],
            ),
            cause,
        );
    }
    assert_eq!(world.items(&["task", "list"]).len(), 3);
}

#[test]
fn a_detached_session_goes_on_alone_until_it_is_stopped() {
    let mut world = crate::world();
    let mark = world.root.join("mark").display().to_string();
    world.agent(&format!(
        "touch kept; grep -q slowly /tmp/prompt && sh -c 'while :; do sleep 1; done' {mark}"
    ));
    let [quick, slow, last] =
        ["fix it", "fix it slowly", "fix it"].map(|title| add(&world, title, &[]));
    let started = session(&world, 0, "5", &["--detach"]);
    let id = text(&started["id"]);
    eventually("the second task runs", || processes_with(&mark) > 0);
    assert_eq!(world.json(&["session", "show", id])["status"], "running");

    assert_eq!(
        (
            text(&world.json(&["session", "stop", id])["status"]),
            processes_with(&mark)
        ),
        ("stopped", 0)
    );
    assert_eq!(
        [&quick, &slow, &last].map(|task| status(&world, task)),
        ["review", "paused", "queued"]
    );
    has(&world.reeve(&["task", "diff", &slow]).stdout, "kept");
    world.exits(2, &["session", "stop", id]);
}

#[test]
fn a_session_that_is_interrupted_or_killed_ends_and_holds_nothing() {
    for is_killed in [false, true] {
        let model = Model::replying([dime().dripping(Duration::from_secs(3600))]);
        let world = spending(&model, &call("m"));
        estimated(&world, ["0.1"; 3]);
        let reeve = world.spawn(&["session", "start", "--max-cost-usd", "5", "--jobs", "2"]);
        eventually("two requests are in flight", || model.calls().len() == 2);
        if is_killed {
            reeve.kill();
        } else {
            reeve.interrupt();
            reeve.wait().ok();
        }
        let ended = &world.items(&["session", "list"])[0];
        assert_eq!(
            (text(&ended["status"]), ran(&world, ended).len()),
            ("stopped", 2)
        );
        assert!(
            micros(&ended["cost_usd"]) >= model.bill(INPUT, OUTPUT)
                && world.json(&["budget", "show"])["held_usd"] == 0.0
        );
    }
}

#[test]
fn a_session_that_could_run_nothing_says_so_at_once() {
    let mut world = world_with("touch made");
    add(&world, "fix it", &["--provider", "codex"]);
    world.env.remove("OPENAI_API_KEY");
    has(
        text(&session(&world, 2, "5", &["--detach"])["error"]["message"]),
        "OPENAI_API_KEY",
    );

    let unpriced = add(&world, "fix it", &["--model", "invented"]);
    assert_eq!(
        session(&world, 3, "5", &["--scope", &unpriced])["error"]["code"],
        "unpriced_model"
    );
    add(&world, "fix it", &[]);
    let ended = session(&world, 0, "5", &[]);
    assert_eq!(ran(&world, &ended).len(), 1);
    has(text(&ended["skipped"][0]["reason"]), "OPENAI_API_KEY");
    has(text(&ended["skipped"][1]["reason"]), "no known price");
}

#[test]
fn at_a_terminal_it_shows_a_live_table() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &format!("{}; {WAIT}", call("m")));
    let [task, _] = estimated(&world, ["0.1", "9"]);
    let mut terminal = Terminal::run(world.command(&["session", "start", "--max-cost-usd", "1"]));
    terminal.expect(&format!("{task} fix it, estimated at $0.10"));
    terminal.expect("$0.10 of $1.00; 1 running");
    WaitingScript::find(&world).release();
    terminal.expect("skipped");
    has(&terminal.finish(), "Waiting for you");
}

#[test]
fn a_task_whose_first_request_does_not_fit_is_skipped_too() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &call("m"));
    let tasks = estimated(&world, ["0.001"; 2]);
    let ended = session(&world, 0, "0.01", &["--jobs", "2"]);
    has(
        text(&ended["skipped"][1]["reason"]),
        "the next request could cost",
    );
    assert!(model.calls().is_empty() && world.items(&["decision", "list"]).is_empty());
    assert_eq!(ran(&world, &session(&world, 0, "1", &[])), tasks);
}

#[test]
fn a_bad_key_does_not_fail_the_whole_queue() {
    let model = Model::replying([reeve_testkit::Reply::fail(401, "bad key")]);
    let mut world = spending(&model, "");
    world.stub("claude", &call("m"));
    let tasks = estimated(&world, ["0.1"; 4]);
    has(
        text(&session(&world, 1, "5", &[])["reason"]),
        "claude answered 401: bad key",
    );
    assert_eq!(
        (
            tasks.each_ref().map(|task| status(&world, task)),
            model.calls().len()
        ),
        (["queued"; 4].map(String::from), 2)
    );

    // The next session may have another key, and does not wait to try it.
    let relenting = Model::replying([dime()]);
    world.serve(&relenting);
    world.configure_providers("retry_wait_seconds = 1");
    world.agent("touch made");
    session(&world, 0, "5", &[]);
    assert_eq!(tasks.map(|task| status(&world, &task)), ["review"; 4]);
}

#[test]
fn a_mistyped_model_does_not_fail_the_whole_queue() {
    let model = Model::replying([reeve_testkit::Reply::fail(404, "no such model")]);
    let mut world = spending(&model, "");
    world.stub("claude", &call("m"));
    let tasks = estimated(&world, ["0.1"; 4]);
    has(
        text(&session(&world, 1, "5", &[])["reason"]),
        "3 tasks in a row failed: claude answered 404",
    );
    assert_eq!(
        tasks.map(|task| status(&world, &task)),
        ["failed", "failed", "failed", "queued"]
    );
}

#[test]
fn an_answer_that_is_flowing_when_the_session_stops_is_booked_at_its_real_cost() {
    let model = Model::replying([dime().padded(20).dripping(Duration::from_millis(250))]);
    // The agent stays, so that even a late stop finds its session running.
    let world = spending(&model, &format!("{}; sleep 600", call("m")));
    estimated(&world, ["0.1"]);
    let started = session(&world, 0, "5", &["--detach"]);
    eventually("the request is in flight", || model.calls().len() == 1);
    assert_eq!(
        world.json(&["session", "stop", text(&started["id"])])["cost_usd"],
        0.1
    );
}

#[test]
fn it_shows_why_a_result_was_held_back_while_it_still_runs() {
    let world = world_with("touch made; ! grep -q slowly /tmp/prompt || sleep 600");
    world.json(&["autonomy", "set", "autonomous"]);
    let held = add(&world, "fix it", &["--check", "false"]);
    let slow = add(&world, "fix it slowly", &[]);
    let server = Server::start(&world, &[]);
    let started = server.post("sessions", json!({ "max_cost_usd": 5 }));
    crate::api::until(&world, &held, "review");
    crate::api::until(&world, &slow, "running");
    let receipt = world.json(&["receipt", "show", &held]);
    let reason = text(&receipt["held_back"][0]);
    let summary = world
        .reeve(&["session", "show", text(&started["id"])])
        .ok()
        .stdout;
    has(&summary, &format!("Held back\n  {held} fix it: {reason}"));
}

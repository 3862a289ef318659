//! Workers that die, freeze or lose the database.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use reeve_testkit::{Fleet, Model, Reply, Running, World, document, eventually, processes_with};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::until;
use crate::caps::{INPUT, OUTPUT};
use crate::waits::{Turnstile, WAIT, WaitingScript};
use crate::workers::{WRITE, fleet, logged, machine_with, writer};
use crate::{add, has, micros, run, status, text};

fn statuses(world: &World, task: &str) -> Vec<Value> {
    world
        .items(&["receipt", "list", "--task", task])
        .iter()
        .map(|run| run["status"].clone())
        .collect()
}

#[test]
fn a_frozen_workers_task_is_taken_up_and_when_it_thaws_it_changes_nothing() {
    let first_answer = Turnstile::default();
    let turnstile = first_answer.clone();
    let model = Model::scripted(move |number, _| {
        if number == 0 {
            turnstile.pass();
        }
        Reply::say(&format!(
            "{}\nBY-{number}",
            document("competitive_response")
        ))
    });
    let fleet = fleet();
    let (desk, one, two) = (&fleet.desk, fleet.machine(&model), fleet.machine(&model));
    let (frozen, task) = (one.worker(&[]), add(desk, "Write it", &WRITE));
    first_answer.wait_for_caller();
    frozen.signal(Signal::STOP);
    first_answer.release();
    let other = two.worker(&[]);
    until(desk, &task, "review");
    drop(other);
    frozen.signal(Signal::CONT);
    let stints = || {
        logged(&one)
            .iter()
            .filter(|line| line["event"] == "worker.started")
            .count()
    };
    eventually("it has begun anew", || stints() == 2);

    assert_eq!(statuses(desk, &task), ["succeeded", "interrupted"]);
    has(
        text(&desk.json(&["artifact", "show", &task])["content"]),
        "BY-1",
    );
    let lost = &desk.items(&["receipt", "list"])[1];
    assert!(
        lost["cost_basis"] == "estimated" && micros(&lost["cost_usd"]) > 0,
        "{lost}"
    );
    assert!(desk.events().contains(&"worker.lost".to_owned()));
    until(desk, &add(desk, "Write another", &WRITE), "review");
    desk.json(&["audit", "verify"]);
}

#[test]
fn a_worker_that_loses_the_database_stops_its_agents_and_goes_on_when_it_is_back() {
    let fleet = fleet();
    let machine = machine_with(
        &fleet,
        "[ -e begun ] || { touch begun; sleep 8201; }; touch made",
    );
    let (_worker, task) = (
        machine.worker(&["--listen", "127.0.0.1:0"]),
        add(&fleet.desk, "fix it", &["--start"]),
    );
    eventually("it runs", || processes_with("8201") == 1);
    fleet.postgres.crash();
    eventually("its agent has ended", || processes_with("8201") == 0);
    let address = logged(&machine)[0]["address"].clone();
    let said = machine
        .sh(&format!(
            "curl -s {0}/healthz {0}/readyz {0}/metrics",
            text(&address)
        ))
        .stdout;
    ["ok\nthe database does not answer\n", "reeve_store_up 0"]
        .iter()
        .for_each(|part| has(&said, part));
    fleet.postgres.resume();
    until(&fleet.desk, &task, "review");
    assert_eq!(statuses(&fleet.desk, &task), ["succeeded", "interrupted"]);
    assert_eq!(
        fleet.desk.json(&["receipt", "show", &task])["changed_files"],
        json!(["begun", "made"])
    );
}

/// Freezes an approval while its push waits at origin, until `../go` appears.
fn frozen_in_mid_push(fleet: &Fleet, machine: &World, task: &str) -> Running {
    let (desk, root) = (&fleet.desk, fleet.desk.root.display());
    let wait = format!("touch {root}/pushing; until [ -e {root}/go ]; do sleep 0.1; done");
    let hook = desk.script(
        "hold",
        &format!("if grep -q refs/heads/main; then {wait}; fi"),
    );
    desk.sh(&format!(
        "cp '{}' ../origin.git/hooks/pre-receive",
        hook.display()
    ))
    .ok();
    let approval = machine.spawn(&["decision", "approve", task]);
    eventually("it pushes", || desk.has("../pushing"));
    approval.signal(Signal::STOP);
    approval
}

#[test]
fn a_push_by_a_process_that_has_lost_its_lease_lands_nothing() {
    let fleet = fleet();
    let machine = machine_with(&fleet, "touch made");
    let (task, before) = (run(&machine, &[]), fleet.origin("rev-parse main"));
    let approval = frozen_in_mid_push(&fleet, &machine, &task);
    fleet.desk.json(&["decision", "reject", &task]);
    fleet.desk.write("../go", "");
    approval.signal(Signal::CONT);
    assert_ne!(approval.wait().status, Some(0));
    assert_eq!(
        (
            fleet.origin("rev-parse main"),
            status(&machine, &task).as_str()
        ),
        (before, "cancelled")
    );
}

#[test]
fn the_same_push_within_the_lease_lands_and_another_machine_puts_it_on_record() {
    let fleet = fleet();
    let machine = machine_with(&fleet, "touch made");
    let (task, before) = (run(&machine, &[]), fleet.origin("rev-parse main"));
    let approval = frozen_in_mid_push(&fleet, &machine, &task);
    fleet.desk.write("../go", "");
    eventually("it has arrived", || {
        fleet.origin("rev-parse main") != before
    });
    approval.kill();
    until(&fleet.desk, &task, "done");
    assert_eq!(fleet.origin("rev-parse main~"), before);
}

#[test]
fn an_agent_whose_edits_were_lost_with_their_machine_does_not_remember_making_them() {
    let model = Model::scripted(|_, call| match call.turn() {
        0 => Reply::call("fs_write", json!({ "path": "made", "content": "x" })),
        _ => Reply::say("It was needed."),
    });
    let fleet = fleet();
    let (desk, one, two) = (&fleet.desk, fleet.machine(&model), fleet.machine(&model));
    let lost = one.worker(&[]);
    // The check holds the run up between its turn and its end.
    let task = add(desk, "fix it", &["--check", "sleep 5", "--start"]);
    eventually("its turn is stored", || {
        fleet.postgres.sql("SELECT COUNT(*) FROM conversations") == "1"
    });
    lost.kill();
    let _other = two.worker(&[]);
    until(desk, &task, "review");
    assert_eq!(statuses(desk, &task), ["succeeded", "interrupted"]);
    let last = desk.json(&["receipt", "show", &task]);
    assert_eq!(
        (&last["conversation"], &last["changed_files"]),
        (&json!("new"), &json!(["made"]))
    );
}

/// Prints what is still open if its test fails.
struct Leftovers<'a>(&'a World);

impl Drop for Leftovers<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0.reeve(&["brief", "--hours", "1"]).stdout);
        }
    }
}

#[test]
fn a_thousand_tasks_are_done_once_each_under_one_cap_whatever_fails() {
    const TASKS: usize = 1000;
    const DIFFS: usize = 100;
    const CAPS: [u64; 2] = [50, 120];
    let model = Model::scripted(|_, call| {
        let reply = match (call.task().strip_prefix("Fix "), call.turn()) {
            (Some(number), 0) => Reply::call(
                "fs_write",
                json!({ "path": format!("made/{number}"), "content": "x" }),
            ),
            (Some(_), _) => Reply::say("It was needed."),
            (None, _) => Reply::say(&document("competitive_response")),
        };
        reply.output(3000).after(Duration::from_millis(100))
    });
    let fleet = fleet();
    let desk = &fleet.desk;
    let line = |number: usize| match number % (TASKS / DIFFS) {
        0 => {
            format!("- {{title: Fix {number}, agent: engineering, capability: code_remediation}}\n")
        }
        _ => {
            format!("- {{title: Write {number}, agent: sales, capability: competitive_response}}\n")
        }
    };
    desk.write(
        "../plan.yaml",
        &format!(
            "goal: Many\ntasks:\n{}",
            (0..TASKS).map(line).collect::<String>()
        ),
    );
    desk.trust("config.toml", "check = 'true'");
    desk.json(&["autonomy", "set", "autonomous"]);
    desk.json(&["budget", "set", "--monthly", &CAPS[0].to_string()]);
    let root = text(&desk.json(&["plan", "import", "../plan.yaml"])["id"]).to_owned();
    let machines = [(); 3].map(|()| {
        let mut machine = fleet.machine(&model);
        machine.configure_more(&format!(
            "[prices]\nclaude-sonnet-5-5 = {{ input = {INPUT}, output = {OUTPUT} }}"
        ));
        machine
    });
    let [killed, frozen, _steady] = machines.each_ref().map(|machine| machine.worker(&[]));
    let count = |which: &str| -> usize {
        fleet
            .postgres
            .sql(&format!("SELECT COUNT(*) FROM {which}"))
            .parse()
            .unwrap()
    };
    let done = || count("tasks WHERE status = 'done' AND task_id IS NOT NULL");
    let reach = |goal: usize| {
        (done()..goal).for_each(|so_far| eventually("more is done", || done() > so_far))
    };
    let _leftovers = Leftovers(desk);
    desk.json(&["task", "start", &root, "--detach"]);

    reach(40);
    killed.kill();
    reach(80);
    let _again = machines[0].worker(&[]);
    frozen.signal(Signal::STOP);
    eventually("both are given up", || {
        count("events WHERE kind = 'worker.lost'") >= 2
    });
    frozen.signal(Signal::CONT);
    reach(done() + 20);
    fleet.postgres.crash();
    fleet.postgres.resume();

    // The first cap is too small, and all three spend up to it.
    let waits = || {
        count("unfinished WHERE step = 'cap_card'") == 1
            && count("receipts WHERE status = 'running'") == 0
    };
    while !waits() {
        let before = done();
        eventually("more is done", || done() > before || waits());
    }
    let (bill, cap) = (model.bill(INPUT, OUTPUT), CAPS[0] * 1_000_000);
    assert!(
        (cap / 2..=cap).contains(&bill) && done() < TASKS,
        "{bill} after {}",
        done()
    );
    desk.json(&["budget", "set", "--monthly", &CAPS[1].to_string()]);
    desk.json(&["task", "resume", &root, "--detach"]);
    reach(TASKS);
    eventually("all is on record", || count("unfinished") == 0);

    let (bill, booked) = (
        model.bill(INPUT, OUTPUT),
        desk.json(&["budget", "show", "--period", "month"]),
    );
    assert!(
        bill <= micros(&booked["spent_usd"]) && micros(&booked["spent_usd"]) <= CAPS[1] * 1_000_000,
        "{bill} {booked}"
    );
    assert_eq!(
        (status(desk, &root).as_str(), micros(&booked["held_usd"])),
        ("done", 0)
    );
    let runs = desk.items(&["receipt", "list"]);
    let good: Vec<&Value> = runs
        .iter()
        .filter(|run| run["status"] == "succeeded")
        .collect();
    let distinct = |key: &str| {
        good.iter()
            .map(|run| &run[key])
            .collect::<HashSet<_>>()
            .len()
    };
    assert_eq!((good.len(), distinct("task_id")), (TASKS, TASKS));
    assert!(good.iter().all(|run| run["applied"] == true) && distinct("worker_id") > 3);
    assert!(runs.iter().any(|run| run["status"] == "interrupted"));
    let landed = [
        fleet.origin("rev-list main"),
        fleet.origin("ls-tree main:made"),
    ]
    .map(|list| list.lines().count());
    assert_eq!(landed, [DIFFS + 1, DIFFS]);
    assert_eq!(desk.json(&["audit", "verify"])["transcripts"], runs.len());
    crate::lacks(&fleet.postgres.log(), "deadlock");
}

fn readiness(machine: &World) -> String {
    machine
        .sh(&format!(
            "curl -s {}/readyz",
            text(&logged(machine)[0]["address"])
        ))
        .stdout
}

#[test]
fn a_worker_whose_key_is_refused_leaves_the_queue_to_the_others() {
    let (fleet, refusing, model) = (fleet(), Model::replying([Reply::fail(401, "no")]), writer());
    let (desk, broken, sound) = (&fleet.desk, fleet.machine(&refusing), fleet.machine(&model));
    let tasks = [(); 4].map(|()| add(desk, "Write it", &WRITE));
    let _broken = broken.worker(&["--jobs", "1", "--listen", "127.0.0.1:0"]);
    eventually("it says so", || {
        readiness(&broken).contains("refused its key")
    });
    let _sound = sound.worker(&[]);
    tasks.iter().for_each(|task| until(desk, task, "review"));
    assert_eq!(
        (
            refusing.calls().len(),
            &desk.json(&["task", "show", &tasks[0]])["retries"]
        ),
        (2, &json!(0))
    );
}

#[test]
fn while_origin_is_out_no_task_fails_and_finished_work_waits() {
    let fleet = fleet();
    let (desk, machine) = (
        &fleet.desk,
        machine_with(
            &fleet,
            &format!("if grep -q slowly /tmp/prompt; then {WAIT}; fi; touch made"),
        ),
    );
    let (_worker, first) = (
        machine.worker(&["--listen", "127.0.0.1:0"]),
        add(desk, "fix it slowly", &["--start"]),
    );
    let agent = WaitingScript::find(&machine);
    desk.sh("mv ../origin.git/HEAD ../away").ok();
    agent.release();
    let later = [(); 3].map(|()| add(desk, "fix more", &["--start"]));
    eventually("it has noticed", || readiness(&machine).contains("origin"));
    has(
        &desk.reeve(&["doctor"]).exits(1).stdout,
        "does not appear to be a git repository",
    );
    desk.sh("mv ../away ../origin.git/HEAD").ok();
    later
        .iter()
        .chain([&first])
        .for_each(|task| until(desk, task, "review"));
    assert_eq!(
        (statuses(desk, &first), readiness(&machine).as_str()),
        (vec![json!("succeeded")], "ok\n")
    );
}

#[test]
fn a_token_in_origins_address_stays_off_the_record() {
    let (fleet, refusing) = (fleet(), TcpListener::bind("127.0.0.1:0").unwrap());
    let machine = machine_with(&fleet, "touch made");
    machine.git(&format!(
        "remote set-url origin http://CANARY@{}/a.git",
        refusing.local_addr().unwrap()
    ));
    std::thread::spawn(move || {
        for mut asker in refusing.incoming().flatten() {
            BufReader::new(&asker)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            asker
                .write_all(b"HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm=\"git\"\r\n\r\n")
                .unwrap();
        }
    });
    has(
        &machine.sh("git ls-remote origin 2>&1; true").stdout,
        "CANARY",
    );
    let receipt = machine.exits(1, &["run", "fix it"]);
    assert_eq!(receipt["error"]["code"], "origin_unreachable");
    crate::lacks(
        &format!("{receipt}{}", fleet.postgres.sql("SELECT body FROM events")),
        "CANARY",
    );
}

#[test]
fn a_landing_that_hangs_at_origin_holds_up_no_command_and_no_recovery() {
    let fleet = fleet();
    let (desk, machine) = (
        &fleet.desk,
        machine_with(&fleet, "grep -q slow /tmp/prompt && sleep 8203; touch made"),
    );
    let (landing, slow) = (run(&machine, &[]), add(desk, "fix it slowly", &["--start"]));
    let dying = machine.worker(&[]);
    eventually("it runs", || processes_with("8203") == 1);
    let approval = frozen_in_mid_push(&fleet, desk, &landing);
    // From now on every push waits.
    desk.sh("sed -i 's/grep -q refs.heads.main/true/' ../origin.git/hooks/pre-receive")
        .ok();
    let other = machine_with(&fleet, "touch made");
    let survivor = other.worker(&[]);
    drop((approval, dying));
    eventually("its run is closed", || {
        statuses(desk, &slow).contains(&json!("interrupted"))
    });
    desk.write("../go", "");
    until(desk, &slow, "review");
    survivor.signal(Signal::TERM);
    survivor.wait().ok();
}

#[test]
fn a_worker_goes_on_when_its_connections_have_fallen_silent() {
    let (fleet, model) = (fleet(), writer());
    let machine = fleet.machine(&model);
    let _worker = machine.worker(&[]);
    until(&fleet.desk, &add(&fleet.desk, "Write it", &WRITE), "review");
    let backends = fleet
        .postgres
        .sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'reeve'");
    let signal = |signal| {
        let pids = backends
            .lines()
            .filter_map(|pid| rustix::process::Pid::from_raw(pid.parse().unwrap()));
        pids.for_each(|pid| _ = rustix::process::kill_process(pid, signal));
    };
    signal(Signal::STOP);
    eventually("it has begun anew", || {
        logged(&machine)
            .iter()
            .filter(|it| it["event"] == "worker.started")
            .count()
            == 2
    });
    signal(Signal::CONT);
    until(
        &fleet.desk,
        &add(&fleet.desk, "Write another", &WRITE),
        "review",
    );
}

#[test]
fn cancelling_a_cut_off_landing_while_origin_is_out_is_an_error() {
    let fleet = fleet();
    let (desk, machine) = (&fleet.desk, machine_with(&fleet, "touch made"));
    let (task, before) = (run(&machine, &[]), fleet.origin("rev-parse main"));
    frozen_in_mid_push(&fleet, &machine, &task).kill();
    desk.sh("mv ../origin.git/HEAD ../away").ok();
    let refusal = crate::control::ended(desk.spawn(&["task", "cancel", &task]))
        .exits(1)
        .json();
    has(text(&refusal["error"]["message"]), "was cut off");
    assert_eq!(status(desk, &task), "review");

    desk.sh("mv ../away ../origin.git/HEAD").ok();
    desk.json(&["task", "cancel", &task]);
    desk.write("../go", "");
    assert_eq!(
        (fleet.origin("rev-parse main"), status(desk, &task).as_str()),
        (before, "cancelled")
    );
}

//! Workers on machines of their own, which share a queue, a budget and a record.

use reeve_testkit::{
    Fleet, Model, Postgres, Reply, Server, World, document, eventually, processes_with,
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::api::until;
use crate::team::by_http;
use crate::waits::{WAIT, WaitingScript};
use crate::{add, has, lacks, log, status, text};

pub const WRITE: [&str; 3] = ["--capability", "competitive_response", "--start"];

pub fn fleet() -> Fleet {
    Fleet::new(env!("CARGO_BIN_EXE_reeve"), Postgres::start(&[], &[]))
}

pub fn writer() -> Model {
    Model::replying([Reply::say(&document("competitive_response"))])
}

/// A machine whose agent is a shell script.
pub fn machine_with(fleet: &Fleet, script: &str) -> World {
    let mut machine = fleet.clone_of_origin();
    machine.agent(script);
    machine
}

pub fn logged(machine: &World) -> Vec<Value> {
    machine
        .read("../worker.log")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn a_change_is_made_on_one_machine_revised_on_another_and_landed_from_a_third() {
    let (fleet, first) = (fleet(), "echo four >> README.md");
    let (desk, task) = (
        &fleet.desk,
        add(&fleet.desk, "fix the readme", &["--start"]),
    );
    let one = machine_with(&fleet, first);
    let worker = one.worker(&[]);
    until(desk, &task, "review");
    drop((worker, one));
    has(&log(desk, &task), "fix the readme");
    has(&fleet.origin("for-each-ref refs/reeve"), &task);

    // Its clone is older than what it must start from.
    let two = machine_with(&fleet, "cat news >> README.md");
    desk.commit("news", "five\n");
    desk.git("push --quiet origin main");
    let _worker = two.worker(&[]);
    desk.json(&["decision", "revise", &task, "More."]);
    eventually("it is revised", || {
        desk.reeve(&["task", "diff", &task])
            .stdout
            .contains("+four\n+five")
    });
    desk.json(&["task", "checkout", &task, "../trial"]);
    has(&desk.read("../trial/README.md"), "four\nfive");

    desk.commit("later", "work");
    desk.git("push --quiet origin main");
    let before = desk.git("rev-parse main");
    fleet.origin("config receive.denyNonFastForwards true");
    let landed = desk.json(&["decision", "approve", &task])["task"]["landed"]["commit"].clone();
    assert_eq!(
        [
            fleet.origin("rev-parse main"),
            fleet.origin("rev-parse main~")
        ],
        [text(&landed), &before]
    );
    assert_eq!(
        fleet.origin("show main:README.md"),
        "one\ntwo\nthree\nfour\nfive"
    );
    assert_eq!(
        (
            fleet.origin("for-each-ref refs/reeve"),
            desk.git("rev-parse main")
        ),
        (String::new(), before)
    );
    assert_eq!(desk.json(&["audit", "verify"])["transcripts"], 2);
    lacks(
        &fleet
            .postgres
            .sql("SELECT body FROM events UNION ALL SELECT body FROM receipts"),
        reeve_testkit::KEY,
    );
}

#[test]
fn a_push_that_origin_refuses_lands_nothing_and_can_be_tried_again() {
    let fleet = fleet();
    let machine = machine_with(&fleet, "touch made");
    let (task, before) = (crate::run(&machine, &[]), fleet.origin("rev-parse main"));
    let protect = fleet.desk.script("protect", "! grep -q refs/heads/main");
    fleet
        .desk
        .sh(&format!(
            "cp '{}' ../origin.git/hooks/pre-receive",
            protect.display()
        ))
        .ok();
    let refused = fleet
        .desk
        .reeve(&["--json", "decision", "approve", &task])
        .json();
    has(text(&refused["error"]["hint"]), "or `\"branch\"`");
    assert_eq!(
        (
            fleet.origin("rev-parse main"),
            status(&machine, &task).as_str()
        ),
        (before, "review")
    );
    // What is trusted on one machine holds on all, whatever their clones have.
    fleet.desk.trust("config.toml", "land = 'branch'");
    machine.json(&["decision", "approve", &task]);
    fleet.origin(&format!("cat-file -e reeve/{task}:made"));
}

#[test]
fn a_worker_takes_only_what_it_has_a_provider_for() {
    let (fleet, model) = (fleet(), writer());
    let only = |key: &str| {
        let mut machine = fleet.machine(&model);
        machine
            .env
            .retain(|name, _| !name.ends_with("_KEY") || *name == key);
        machine
    };
    let (desk, claude, gemini) = (
        &fleet.desk,
        only("ANTHROPIC_API_KEY"),
        only("GEMINI_API_KEY"),
    );
    let on = |provider| {
        add(
            desk,
            "Write it",
            &[&WRITE[..], &["--provider", provider]].concat(),
        )
    };
    let (theirs, ours, unstarted) = (
        on("gemini"),
        on("claude"),
        add(desk, "Write it later", &WRITE[..2]),
    );
    let _first = claude.worker(&[]);
    until(desk, &ours, "review");
    assert_eq!(status(desk, &theirs), "queued");
    has(&claude.read("../worker.log"), "GEMINI_API_KEY is not set");

    let _second = gemini.worker(&["--jobs", "2"]);
    until(desk, &theirs, "review");
    let workers = desk.items(&["worker", "list"]);
    assert_eq!(
        desk.json(&["receipt", "show", &theirs])["worker_id"],
        workers[1]["id"]
    );
    assert_eq!(
        (&workers[1]["providers"][0], &workers[1]["jobs"]),
        (&json!("gemini"), &json!(2))
    );
    assert_eq!(status(desk, &unstarted), "queued");

    let server = Server::start(desk, &[]);
    let page = format!(
        "GET /w/{}/workers",
        text(&desk.json(&["workspace", "show"])["id"])
    );
    has(
        &server.send_as(&server.token, &page, "").text,
        text(&workers[1]["id"]),
    );
    assert_eq!(server.get("workers")["items"][0], workers[0]);
}

#[test]
fn sigterm_drains_and_a_second_hands_the_runs_back() {
    let fleet = fleet();
    let script = format!(
        "if grep -q slow /tmp/prompt; then touch begun; sleep 8101; else {WAIT}; fi; touch made"
    );
    let (desk, machine) = (&fleet.desk, machine_with(&fleet, &script));
    let [slow, quick, next] =
        ["fix it slowly", "fix it", "fix more"].map(|title| add(desk, title, &["--start"]));
    let worker = machine.worker(&["--jobs", "2"]);
    eventually("the slow one runs", || processes_with("8101") == 1);
    let quick_agent = WaitingScript::find(&machine);
    worker.signal(Signal::TERM);
    eventually("it drains", || {
        desk.items(&["worker", "list"])[0]["status"] == "draining"
    });
    quick_agent.release();
    until(desk, &quick, "review");
    let listed = &desk.items(&["worker", "list"])[0];
    assert_eq!(
        (&listed["status"], &listed["running"]),
        (&json!("draining"), &json!([slow]))
    );

    worker.signal(Signal::TERM);
    worker.wait().ok();
    assert_eq!(
        (
            processes_with("8101"),
            desk.items(&["worker", "list"]).len()
        ),
        (0, 0)
    );
    assert_eq!([&slow, &next].map(|task| status(desk, task)), ["queued"; 2]);
    assert_eq!(desk.json(&["task", "show", &slow])["retries"], 0);
    let other = machine_with(&fleet, "touch made");
    let _worker = other.worker(&[]);
    until(desk, &slow, "review");
    assert_eq!(
        desk.json(&["receipt", "show", &slow])["changed_files"],
        json!(["begun", "made"])
    );
}

#[test]
fn a_run_is_paused_from_another_machine() {
    let fleet = fleet();
    let (machine, task) = (
        machine_with(&fleet, "touch begun; sleep 8102"),
        add(&fleet.desk, "fix it", &["--start"]),
    );
    let _worker = machine.worker(&[]);
    eventually("it runs", || processes_with("8102") == 1);
    assert_eq!(
        fleet.desk.json(&["task", "pause", &task])["status"],
        "paused"
    );
    assert_eq!(processes_with("8102"), 0);
    has(&fleet.desk.reeve(&["task", "diff", &task]).stdout, "begun");
}

#[test]
fn a_worker_on_sqlite_is_watched_by_its_metrics_its_health_and_its_log() {
    let model = writer();
    let world = by_http(&model);
    let worker = world.worker(&["--listen", "127.0.0.1:0"]);
    let address = logged(&world)[0]["address"].clone();
    let get = |path: &str| {
        world
            .sh(&format!(
                "curl -s -w '%{{http_code}}' {}/{path}",
                text(&address)
            ))
            .stdout
    };
    let task = add(&world, "Write \u{1b}[2J it", &WRITE);
    eventually("it is counted", || {
        get("metrics").contains("reeve_runs_total{status=\"succeeded\"} 1\n")
    });
    let workspace = format!(
        "workspace=\"{}\"",
        text(&world.json(&["workspace", "show"])["id"])
    );
    has(
        &get("metrics"),
        &format!("reeve_tasks{{{workspace},status=\"review\"}} 1\n"),
    );
    has(
        &get("metrics"),
        &format!("reeve_worker_slots{{{workspace}}} 4"),
    );
    assert_eq!([get("healthz"), get("readyz")], ["ok\n200"; 2]);

    let server = Server::start(&world, &[]);
    assert_eq!(
        ["GET /readyz", "GET /metrics"].map(|line| server.send(line, &[], "").status),
        [200, 401]
    );
    has(
        &server.send_as(&server.token, "GET /metrics", "").text,
        &format!("reeve_decisions_pending{{{workspace}}} 1"),
    );

    worker.interrupt();
    worker.wait().ok();
    let finished = logged(&world)
        .into_iter()
        .find(|line| line["event"] == "run.finished")
        .unwrap();
    assert_eq!(
        [
            &finished["level"],
            &finished["task_id"],
            &finished["status"]
        ],
        ["info", &task, "succeeded"]
    );
    assert_eq!(world.events().last().unwrap(), "worker.stopped");
}

#[test]
fn lfs_objects_are_pushed_wherever_their_attributes_are() {
    let fleet = fleet();
    // Its clone is older than the attributes.
    let machine = machine_with(&fleet, "echo PAYLOAD > assets/big.bin");
    fleet.desk.commit(
        "assets/.gitattributes",
        "*.bin filter=lfs diff=lfs merge=lfs -text\n",
    );
    fleet.desk.git("push --quiet origin main");
    machine.git("lfs install --local --skip-repo");
    let receipt = machine.json(&["run", "fix it"]);
    machine.json(&["decision", "approve", text(&receipt["task_id"])]);
    has(&fleet.origin("show main:assets/big.bin"), "oid sha256:");
    assert_eq!(
        fleet.desk.sh("cat ../origin.git/lfs/objects/*/*/*").stdout,
        "PAYLOAD\n"
    );
}

#[test]
fn a_commit_that_origin_drops_during_the_check_stays_dropped() {
    let fleet = fleet();
    let machine = machine_with(&fleet, "touch made");
    let task = crate::run(
        &machine,
        &["--check", &format!("if [ -e dropped ]; then {WAIT}; fi")],
    );
    fleet.desk.commit("dropped", "x");
    fleet.desk.git("push --quiet origin main");
    let approval = machine.spawn(&["decision", "approve", &task]);
    let check = WaitingScript::find(&machine);
    fleet.origin("update-ref refs/heads/main main~");
    check.release();
    approval.wait().ok();
    assert_eq!(fleet.origin("ls-tree --name-only main"), "README.md\nmade");
}

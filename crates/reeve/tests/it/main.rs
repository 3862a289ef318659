//! Tests of the real binary, with real git, a real kernel and, where they matter, the real agent CLIs.

mod access;
mod acp;
mod activities;
mod ahead;
mod all_or_nothing;
mod amending;
mod api;
mod attachments;
mod audit;
mod autonomy;
mod caps;
mod checkouts;
mod collecting;
mod commands;
mod company_network;
mod compatible;
mod control;
mod conversations;
mod credentials;
mod dashboard;
mod failures;
mod fallback;
mod forges;
mod gateway;
mod grants;
mod growth;
mod guarantees;
mod guardrails;
mod hooks;
mod http;
mod identity;
mod inbox;
mod kills;
mod knowledge;
mod landing;
mod landing_queue;
mod large;
mod ledger;
mod levels;
mod limits;
mod logins;
mod night;
mod one_cap;
mod outages;
mod parity;
mod pauses;
mod plans;
mod postgres;
mod prices;
mod projects;
mod proof;
mod pruning;
mod real_clis;
mod recovery;
mod registry;
mod repairs;
mod research;
mod resources;
mod review;
mod routing;
mod sandbox;
mod saving;
mod schedules;
mod search;
mod sessions;
mod settings;
mod shared_sessions;
mod specialists;
mod steering;
mod supervision;
mod team;
mod terminal;
mod toolchains;
mod tools;
mod totals;
mod transfer;
mod trust;
mod upgrades;
mod waits;
mod webhook;
mod workers;

use reeve_testkit::World;
use serde_json::Value;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_reeve"))
}

/// For what holds only with SQLite, where no worker takes over and a workspace is known by its path.
fn lone_world() -> World {
    World::on_sqlite(env!("CARGO_BIN_EXE_reeve"))
}

/// What stands beside a command that starts work and does not wait. With SQLite the command sees to that itself.
fn worker_if_shared(world: &World) -> Option<reeve_testkit::Running> {
    world.postgres.is_some().then(|| world.worker(&[]))
}

/// A world whose agent is a shell script.
fn world_with(script: &str) -> World {
    let mut world = world();
    world.agent(script);
    world
}

#[track_caller]
fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is no string"))
}

fn micros(dollars: &Value) -> u64 {
    (dollars.as_f64().unwrap() * 1e6).round() as u64
}

/// Runs a task that makes a diff, and returns the task's id.
#[track_caller]
fn run(world: &World, flags: &[&str]) -> String {
    text(&world.json(&[&["run", "fix the readme"], flags].concat())["task_id"]).to_owned()
}

#[track_caller]
fn add(world: &World, title: &str, flags: &[&str]) -> String {
    text(&world.json(&[&["task", "add", title], flags].concat())["id"]).to_owned()
}

#[track_caller]
fn session(world: &World, status: i32, cap: &str, flags: &[&str]) -> Value {
    world.exits(
        status,
        &[&["session", "start", "--max-cost-usd", cap], flags].concat(),
    )
}

/// The tasks that a session ran, in order.
fn ran(world: &World, session: &Value) -> Vec<String> {
    let task = |run| text(&world.json(&["receipt", "show", text(run)])["task_id"]).to_owned();
    session["receipts"]
        .as_array()
        .unwrap()
        .iter()
        .map(task)
        .collect()
}

/// The pending decisions of one kind, oldest first.
fn pending(world: &World, kind: &str) -> Vec<Value> {
    world
        .items(&["decision", "list"])
        .into_iter()
        .rev()
        .filter(|decision| decision["kind"] == kind)
        .collect()
}

/// All that a task's latest run printed and said.
fn log(world: &World, task: &str) -> String {
    world.reeve(&["task", "logs", task, "--full"]).ok().stdout
}

fn status(world: &World, task: &str) -> String {
    text(&world.json(&["task", "show", task])["status"]).to_owned()
}

/// Asserts that `whole` has `part` in it.
#[track_caller]
fn has(whole: &str, part: &str) {
    assert!(whole.contains(part), "no {part:?} in:\n{whole}");
}

#[track_caller]
fn lacks(whole: &str, part: &str) {
    assert!(!whole.contains(part), "{part:?} is in:\n{whole}");
}

/// Sets `$task` in a stub's script to the first line of its task.
const READ_TASK: &str = "task=$(sed -n '/^# Task$/{n;n;p;q}' /tmp/prompt)";

/// Ends a stub's script as Claude Code ends a run.
const SUCCESS: &str =
    r#"echo '{"type":"result","subtype":"success","is_error":false,"result":"It was needed."}'"#;

//! What an hour of polling costs on GitHub, with 200 open pull requests and nothing new.
//! Run it with `scripts/bench`.

use reeve_testkit::{Forge, Model, Reply, Server, World, eventually, timed};
use serde_json::{Value, json};

const PULL_REQUESTS: usize = 200;
/// At the usual interval of a minute.
const POLLS_AN_HOUR: usize = 60;
/// GitHub's limits: requests an hour, not counting a 304, and points a minute.
const PRIMARY_LIMIT: usize = 5000;
const SECONDARY_LIMIT: usize = 900;

fn requests(forge: &Forge) -> Vec<Value> {
    forge.record()["requests"].as_array().unwrap().clone()
}

fn points(requests: &[Value]) -> usize {
    requests
        .iter()
        .map(|request| if request["method"] == "GET" { 1 } else { 5 })
        .sum()
}

/// Has a server make an hour's polls, a second apart. Returns whether they stay within the targets.
fn an_hour(what: &str, world: &World, forge: &Forge) -> bool {
    let before = requests(forge).len();
    let _server = Server::start(world, &[]);
    // The labelled issues are the last thing that a poll asks for.
    let ends_poll = |request: &Value| request["path"].as_str().unwrap().ends_with("/issues");
    let mut polls: Vec<Vec<Value>> = Vec::new();
    for poll in 1..=POLLS_AN_HOUR {
        eventually("it has polled", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            polls = requests(forge)[before..]
                .split_inclusive(ends_poll)
                .map(<[Value]>::to_vec)
                .collect();
            polls.len() > poll
        });
    }
    let polls = &polls[..POLLS_AN_HOUR];
    let all = polls.concat();
    let counted = all
        .iter()
        .filter(|request| request["status"] != 304)
        .count();
    // One minute can hold the end of a poll and the start of the next.
    let busiest = polls
        .windows(2)
        .map(|two| points(&two.concat()))
        .max()
        .unwrap();
    println!(
        "{what}: {} requests, of which {counted} count against {PRIMARY_LIMIT}; at most {busiest} of {SECONDARY_LIMIT} points in a minute",
        all.len()
    );
    counted < PRIMARY_LIMIT / 10 && busiest < SECONDARY_LIMIT / 2
}

fn main() {
    let model = Model::scripted(|_, call| match call.step() {
        0 => Reply::call(
            "fs_write",
            json!({ "path": call.task().replace(' ', "-"), "content": "made" }),
        ),
        _ => Reply::say("It was needed."),
    });
    let mut world = World::new(env!("CARGO_BIN_EXE_reeve"));
    world.serve(&model);
    world.configure("[runtime]\nbackend = 'http'");
    let forge = Forge::start("github", &mut world);
    world.trust(
        "config.toml",
        "land = 'pull_request'\n[intake]\nlabel = 'reeve'",
    );
    world.json(&["budget", "set", "--daily", "100"]);
    world.json(&["autonomy", "set", "autonomous"]);
    let rows: String = (0..PULL_REQUESTS)
        .map(|number| format!("Fix {number},code_remediation\n"))
        .collect();
    world.write("../tasks.csv", &format!("title,capability\n{rows}"));
    world.json(&["task", "import", "../tasks.csv"]);
    let opening =
        timed(|| drop(world.json(&["session", "start", "--max-cost-usd", "100", "--jobs", "2"])));
    println!("{PULL_REQUESTS} tasks are run and submitted in {opening:.1?}");
    assert_eq!(
        world.json(&["forge", "sync"])["open_pull_requests"],
        PULL_REQUESTS
    );

    let (calls, before) = (model.calls().len(), requests(&forge).len());
    let took = timed(|| drop(world.json(&["forge", "sync"])));
    let sync = points(&requests(&forge)[before..]);
    println!("`forge sync` takes {took:.1?}, and {sync} points");
    let holds = an_hour("an hour", &world, &forge);
    world.sh("rm -r \"$REEVE_HOME\"/workspaces/*/forge").ok();
    an_hour(
        "the first hour with a new token, for which there is no target",
        &world,
        &forge,
    );
    assert!(holds && sync < SECONDARY_LIMIT && model.calls().len() == calls);
}

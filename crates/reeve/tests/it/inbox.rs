//! What needs a person is listed, whether or not it has a card.

use reeve_testkit::{Server, World};
use serde_json::json;

use crate::{add, has, lacks, run, text, world_with};

fn stalled(world: &World) -> Vec<String> {
    let inbox = world.json(&["decision", "list"]);
    let entries = inbox["stalled"].as_array().unwrap();
    assert_eq!(inbox["stalled_count"], entries.len());
    entries
        .iter()
        .map(|one| {
            format!(
                "{}: {}, {}",
                text(&one["title"]),
                text(&one["state"]),
                text(&one["action"])
            )
        })
        .collect()
}

#[test]
fn a_failed_task_is_listed_once_with_what_mends_it() {
    let world = world_with("exit 1");
    let task = add(&world, "fix the date", &[]);
    world.exits(1, &["task", "start", &task]);
    assert_eq!(stalled(&world), ["fix the date: failed, resume"]);
    for command in [&["decision", "list"][..], &["brief"]] {
        let printed = world.reeve(command).stdout;
        lacks(&printed, "Nothing waits for you");
        has(&printed, "fix the date");
    }
    let over_mcp = Server::start(&world, &[]).mcp(
        "tools/call",
        json!({ "name": "get_pending_decisions", "arguments": {} }),
    );
    has(
        text(&over_mcp["content"][0]["text"]),
        r#""stalled_count":1"#,
    );

    // What waits for it gives it a card, which takes the entry's place.
    add(&world, "fix the time", &["--after", &task]);
    assert_eq!(
        (
            stalled(&world).len(),
            &world.items(&["decision", "list"])[0]["task_title"]
        ),
        (0, &json!("fix the date"))
    );
    has(
        &world.reeve(&["decision", "show", &task]).stdout,
        "fix the time",
    );
}

#[test]
fn a_plan_is_listed_while_nothing_moves_it() {
    let world = world_with("echo more >> README.md");
    let plan = add(&world, "Launch", &["--kind", "initiative"]);
    assert!(stalled(&world).is_empty());
    let stage = add(&world, "Stage", &["--kind", "milestone", "--parent", &plan]);
    let [first, second] =
        ["fix one", "fix two"].map(|title| add(&world, title, &["--parent", &stage]));
    assert_eq!(stalled(&world), ["Launch: not_started, start"]);
    world.json(&["task", "start", &first]);
    assert!(stalled(&world).is_empty());
    world.json(&["decision", "approve", &first]);
    assert_eq!(stalled(&world), ["Launch: idle, start"]);
    world.json(&["task", "pause", &plan]);
    assert_eq!(stalled(&world), ["Launch: paused, start"]);
    world.json(&["task", "cancel", &second]);
    assert!(stalled(&world).is_empty());

    let other = add(&world, "Other", &["--kind", "initiative"]);
    add(&world, "fix three", &["--parent", &other, "--start"]);
    assert!(stalled(&world).is_empty());
}

#[test]
fn the_brief_covers_the_time_since_the_last_look_and_json_a_day() {
    let world = world_with("echo more >> README.md");
    run(&world, &["--autonomy", "autonomous"]);
    let brief = || world.reeve(&["brief"]).ok().stdout;
    for _first_look_then_a_reload in 0..2 {
        has(&brief(), "1 task done");
    }
    if world.postgres.is_some() {
        return;
    }
    // Moves the look, and no event, an hour back. So the task's run is after the look.
    let store = rusqlite::Connection::open(world.reeve_home.join("reeve.db")).unwrap();
    let an_hour_ago = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1)).to_string();
    store
        .execute(
            "UPDATE looks SET body = json_set(body, '$.at', $1)",
            [&an_hour_ago],
        )
        .unwrap();
    let server = Server::start(&world, &[]);
    assert_eq!(
        server.get("brief?since_last_look=true")["since"],
        an_hour_ago
    );
    assert_ne!(world.json(&["brief"])["since"], an_hour_ago);
    lacks(&brief(), "with no cap");
}

//! Searching tasks and the chronicle.

use reeve_testkit::{Server, World};
use serde_json::json;

use crate::{add, has, lacks, run, text, world, world_with};

fn found(world: &World, words: &str, flags: &[&str]) -> Vec<String> {
    let tasks = world.items(&[&["task", "list", "--search", words], flags].concat());
    tasks
        .iter()
        .map(|task| text(&task["id"]).to_owned())
        .collect()
}

#[test]
fn a_task_is_found_by_its_request_its_result_its_verdict_and_its_id() {
    let world = world_with("mkdir -p src; touch src/invoice_export.rs");
    let queued = add(
        &world,
        "fix the Zürich totals\n\nThey ignore authentication. 日本語のテスト",
        &[],
    );
    let ran = run(&world, &[]);
    for words in [
        "ZÜRICH",
        "totals fix",
        "authenticate",
        "authent",
        "テスト",
        "totals 日本",
        " \"totals\"* (",
        &queued[..6],
    ] {
        assert_eq!(found(&world, words, &[]), [queued.as_str()], "{words}");
    }
    assert_eq!(found(&world, "invoice_export.rs", &[]), [ran.as_str()]);
    for words in ["totals readme", "nowhere", "-", "' OR 1=1 --"] {
        assert!(found(&world, words, &[]).is_empty(), "{words}");
    }
    world.exits(2, &["task", "list", "--search", &"x".repeat(2000)]);

    // An agent recalls no result that nobody has accepted.
    lacks(
        &world
            .json(&[
                "tool",
                "call",
                "reeve.memory.search",
                r#"{"query":"invoice"}"#,
            ])
            .to_string(),
        &ran,
    );
    world.json(&["decision", "reject", &ran, "--note", "a dead end"]);
    assert_eq!(found(&world, "dead", &[]), [ran.as_str()]);
    assert_eq!(
        found(&world, "fix", &["--status", "queued"]),
        [queued.as_str()]
    );

    let server = Server::start(&world, &[]);
    let first = server.get("tasks?q=fix&limit=1");
    let second = server.get(&format!(
        "tasks?q=fix&limit=1&cursor={}",
        text(&first["next"])
    ));
    assert_eq!(
        json!([
            first["items"][0]["id"],
            second["items"][0]["id"],
            second["next"]
        ]),
        json!([ran, queued, null])
    );
}

#[test]
fn the_chronicle_is_searched_by_the_lines_that_it_shows_in_any_letter_case() {
    let world = world();
    let task = add(&world, "Überprüfe die Preise", &["--agent", "sales"]);
    world.json(&["task", "cancel", &task]);
    world.json(&["budget", "set", "--daily", "3"]);
    let lines = |words| world.items(&["chronicle", "--search", words]).len();
    assert_eq!(
        [
            "überprüfe",
            "ÜBERPRÜFE cancelled",
            "Operator",
            "task_id",
            &task
        ]
        .map(lines),
        [1, 1, 1, 0, 1]
    );
    let by_actor = Server::start(&world, &[]).get("chronicle?actor=Operator&q=budget");
    has(text(&by_actor["items"][0]["summary"]), "$3.00 a day");
}

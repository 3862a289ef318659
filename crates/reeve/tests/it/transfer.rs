//! `task import` and `task export`.

use reeve_testkit::World;
use serde_json::{Value, json};

use crate::{add, has, lacks, lone_world, session, text, world, world_with};

#[test]
fn an_import_is_all_or_nothing_and_what_it_adds_can_run() {
    let world = world_with("touch made");
    let rows = "Title;Agent;Capability;Owner\r\nFix the café page;;code_remediation;x\r\nWrite the battlecard;Sales;;y\r\n";
    world.write("../tasks.csv", &format!("{rows}Sell it;sale;;z\r\n"));
    let refused = world.exits(2, &["task", "import", "../tasks.csv"])["error"].clone();
    assert_eq!(
        [&refused["message"], &refused["hint"]],
        [
            "../tasks.csv: line 4: there is no agent `sale`",
            "did you mean `sales-agent`?"
        ]
    );
    has(
        &world
            .reeve_reading(&["task", "import", "-"], b"title\nCaf\xe9\n")
            .exits(2)
            .stderr,
        "CSV UTF-8",
    );
    assert_eq!(world.events(), [""; 0]);

    let unicode: Vec<u8> = format!("\u{feff}{}", rows.replace(';', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let imported = world
        .reeve_reading(&["--json", "task", "import", "-"], &unicode)
        .ok()
        .json();
    assert_eq!(
        (&imported["imported"], &imported["ignored"]),
        (&json!(2), &json!(["Owner"]))
    );
    let listed: Vec<Value> = world
        .items(&["task", "list"])
        .iter()
        .map(|task| json!([task["title"], task["agent"]]))
        .collect();
    assert_eq!(
        listed,
        [
            json!(["Write the battlecard", "sales-agent"]),
            json!(["Fix the café page", "engineering-agent"])
        ]
    );
    assert_eq!(
        crate::ran(&world, &session(&world, 0, "5", &["--max-receipts", "1"])),
        [text(&imported["ids"][0])]
    );
    has(
        &world
            .json(&[
                "tool",
                "call",
                "reeve.memory.search",
                r#"{"query":"battlecard"}"#,
            ])
            .to_string(),
        text(&imported["ids"][1]),
    );
    world.json(&["audit", "verify"]);
}

#[test]
fn an_export_stays_text_and_imports_as_it_was() {
    let (world, other) = (world(), world());
    let texts = [
        "=HYPERLINK(\"http://203.0.113.7\", \"é\")",
        "- fix one\n- fix two, \"soon\"",
        "Clear \x1b[2J it",
    ];
    texts
        .iter()
        .for_each(|text| _ = add(&world, text, &["--priority", "high"]));
    let file = world.reeve(&["task", "export"]).ok().stdout;
    ["\u{feff}id,title,", ",\"'=HYPERLINK", ",'- fix one,"]
        .iter()
        .for_each(|part| has(&file, part));
    lacks(&file, "\x1b");
    other
        .reeve_reading(&["task", "import", "-"], file.as_bytes())
        .ok();
    let fields = |task: &Value| {
        json!([
            task["description"],
            task["agent"],
            task["capability"],
            task["priority"]
        ])
    };
    let [before, after] = [world, other].map(|world| {
        world.items(&["task", "list"])[1..]
            .iter()
            .map(fields)
            .collect::<Vec<_>>()
    });
    assert_eq!(before, after);
}

#[test]
fn sqlites_log_stays_short_through_many_commands_and_a_large_import() {
    let world = lone_world();
    let log = || {
        world
            .reeve_home
            .join("reeve.db-wal")
            .metadata()
            .unwrap()
            .len()
    };
    for _ in 0..40 {
        add(&world, "Fix the date test", &[]);
        assert!(log() < 5 << 18, "{} bytes", log());
    }
    let rows = format!("title\n{}", "Fix the crash\n".repeat(1500));
    world
        .reeve_reading(&["task", "import", "-"], rows.as_bytes())
        .ok();
    assert_eq!(log(), 0);
    // As an import that is killed leaves it: long, with nothing committed.
    world
        .sh("head -c 2000000 /dev/zero >> ../data/reeve.db-wal")
        .ok();
    world.json(&["task", "list"]);
    assert_eq!(log(), 0);
    assert_eq!(
        world.reeve(&["task", "export"]).ok().stdout.lines().count(),
        1 + 40 + 1500
    );
    world.json(&["audit", "verify"]);
}

/// Imports `file`. Returns how many rows were closed, and the title and priority of each new task.
fn import(world: &World, file: &str) -> (Value, Vec<String>) {
    let done = world
        .reeve_reading(&["--json", "task", "import", "-"], file.as_bytes())
        .ok()
        .json();
    let told = |id| {
        let task = world.json(&["task", "show", text(id)]);
        format!("{} {}", text(&task["title"]), text(&task["priority"]))
    };
    (
        done["closed"].clone(),
        done["ids"].as_array().unwrap().iter().map(told).collect(),
    )
}

#[test]
fn a_trello_board_gives_its_open_cards() {
    let card =
        |name, list, closed| json!({ "name": name, "desc": "", "idList": list, "closed": closed });
    let board = json!({
        "name": "Roadmap",
        "lists": [{ "id": "1", "name": "To do", "closed": false }, { "id": "2", "name": "Done", "closed": false }],
        "cards": [card("Fix it", "1", false), card("Old", "1", true), card("Past", "2", false), card("Ship", "1", false)],
    });
    let (closed, tasks) = import(&world(), &board.to_string());
    assert_eq!(tasks, ["Fix it normal", "Ship normal"]);
    assert_eq!(closed, 2);
}

#[test]
fn ranked_priorities_are_read_and_bare_numbers_are_named_as_ambiguous() {
    let world = world();
    assert_eq!(
        import(&world, "title,priority\nOne,P0\nTwo,P1\nThree,p3\n").1,
        ["One urgent", "Two high", "Three low"]
    );
    let refused = world
        .reeve_reading(&["task", "import", "-"], b"title,priority\nOne,P0\nTwo,2\n")
        .exits(2);
    has(&refused.stderr, "line 3: the priority `2` is ambiguous");
    assert_eq!(world.items(&["task", "list"]).len(), 3);
}

#[test]
fn closed_rows_are_skipped_and_counted_also_in_an_export() {
    let (world, others) = (world(), [world(), world()]);
    let rows = "Summary,Status\nOne,Done\nTwo,In Progress\nThree,Resolved\nFour,\n";
    has(
        &world
            .reeve_reading(&["task", "import", "-"], rows.as_bytes())
            .ok()
            .stdout,
        "Queued 2 tasks. Skipped 2 closed rows.",
    );
    world.json(&["task", "cancel", &add(&world, "Five", &[])]);
    for (flags, other) in [&[][..], &["--json"]].into_iter().zip(&others) {
        let export = world
            .reeve(&[flags, &["task", "export"]].concat())
            .ok()
            .stdout;
        assert_eq!(
            import(other, &export),
            (
                json!(1),
                vec!["Two normal".to_owned(), "Four normal".to_owned()]
            )
        );
    }
    assert_eq!(
        import(&others[0], "title,state\nOne,closed\n"),
        (json!(1), Vec::new())
    );
}

//! `task import` and `task export`.

use serde_json::{Value, json};

use crate::{add, has, lacks, lone_world, session, text, world, world_with};

#[test]
fn an_import_is_all_or_nothing_and_what_it_adds_can_run() {
    let world = world_with("touch made");
    let rows =
        "Title;Agent;Capability;Owner\r\nFix the café page;;code_remediation;x\r\nWrite the battlecard;Sales;;y\r\n";
    world.write("../tasks.csv", &format!("{rows}Sell it;sale;;z\r\n"));
    let refused = world.exits(2, &["task", "import", "../tasks.csv"])["error"].clone();
    assert_eq!(
        [&refused["message"], &refused["hint"]],
        ["../tasks.csv: line 4: there is no agent `sale`", "did you mean `sales-agent`?"]
    );
    has(&world.reeve_reading(&["task", "import", "-"], b"title\nCaf\xe9\n").exits(2).stderr, "CSV UTF-8");
    assert_eq!(world.events(), [""; 0]);

    let unicode: Vec<u8> =
        format!("\u{feff}{}", rows.replace(';', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let imported = world.reeve_reading(&["--json", "task", "import", "-"], &unicode).ok().json();
    assert_eq!((&imported["imported"], &imported["ignored"]), (&json!(2), &json!(["Owner"])));
    let listed: Vec<Value> =
        world.items(&["task", "list"]).iter().map(|task| json!([task["title"], task["agent"]])).collect();
    assert_eq!(
        listed,
        [json!(["Write the battlecard", "sales-agent"]), json!(["Fix the café page", "engineering-agent"])]
    );
    assert_eq!(crate::ran(&world, &session(&world, 0, "5", &["--max-receipts", "1"])), [text(&imported["ids"][0])]);
    has(
        &world.json(&["tool", "call", "reeve.memory.search", r#"{"query":"battlecard"}"#]).to_string(),
        text(&imported["ids"][1]),
    );
    world.json(&["audit", "verify"]);
}

#[test]
fn an_export_stays_text_and_imports_as_it_was() {
    let (world, other) = (world(), world());
    let texts = ["=HYPERLINK(\"http://203.0.113.7\", \"é\")", "- fix one\n- fix two, \"soon\"", "Clear \x1b[2J it"];
    texts.iter().for_each(|text| _ = add(&world, text, &["--priority", "high"]));
    let file = world.reeve(&["task", "export"]).ok().stdout;
    ["\u{feff}id,title,", ",\"'=HYPERLINK", ",'- fix one,"].iter().for_each(|part| has(&file, part));
    lacks(&file, "\x1b");
    other.reeve_reading(&["task", "import", "-"], file.as_bytes()).ok();
    let fields = |task: &Value| json!([task["description"], task["agent"], task["capability"], task["priority"]]);
    let [before, after] =
        [world, other].map(|world| world.items(&["task", "list"])[1..].iter().map(fields).collect::<Vec<_>>());
    assert_eq!(before, after);
}

#[test]
fn sqlites_log_stays_short_through_many_commands_and_a_large_import() {
    let world = lone_world();
    let log = || world.reeve_home.join("reeve.db-wal").metadata().unwrap().len();
    for _ in 0..40 {
        add(&world, "Fix the date test", &[]);
        assert!(log() < 1 << 20, "{} bytes", log());
    }
    let rows = format!("title\n{}", "Fix the crash\n".repeat(1500));
    world.reeve_reading(&["task", "import", "-"], rows.as_bytes()).ok();
    assert_eq!(log(), 0);
    // As an import that is killed leaves it: long, with nothing committed.
    world.sh("head -c 2000000 /dev/zero >> ../data/reeve.db-wal").ok();
    world.json(&["task", "list"]);
    assert_eq!(log(), 0);
    assert_eq!(world.reeve(&["task", "export"]).ok().stdout.lines().count(), 1 + 40 + 1500);
    world.json(&["audit", "verify"]);
}

//! Reading a change in the browser, and commenting on it.

use reeve_testkit::{Model, Reply, Server, document, project_root};
use serde_json::json;

use super::browse;
use crate::access::token;
use crate::team::by_http;
use crate::{has, run, text, world_with};

const MIXED: &str = r#"
if grep -q 'line 50:' /tmp/prompt; then
    grep -A3 'On count.py' /tmp/prompt > heard
    sed -i 's/"fifty"/"FIFTY"/' count.py
else
    sed -i 's/^x50 = 50/x50 = "fifty"  # in words/' count.py
    cp first.png a-picture.png; head -c 450000 /dev/urandom >> a-picture.png
    echo soup > 'café menu.txt'
    chmod +x README.md; sed -i 's/$/\r/' README.md
    seq 50 > deps.lock
    seq 2500 > long.txt
fi"#;

#[test]
fn a_mixed_change_is_read_commented_on_revised_and_landed_under_a_new_message() {
    let world = world_with(MIXED);
    std::fs::copy(
        project_root().join("docs/inbox.png"),
        world.repo.join("first.png"),
    )
    .unwrap();
    world
        .sh("seq 100 | sed 's/.*/x& = &/' > count.py && git add -A && git commit -qm Count")
        .ok();
    let task = run(&world, &[]);
    let server = Server::start(&world, &[]);
    let pages = json!([["card-mixed", format!("inbox/{task}"), "café menu.txt"]]);
    browse(&world, &server, "pages", json!({ "pages": pages }));
    browse(&world, &server, "diffs", json!({ "story": "mixed" }));
    has(
        &world.read("heard"),
        "line 50:\n> x50 = \"fifty\"  # in words\n\nShout it",
    );
    assert!(
        world
            .git("log -1 --format=%B")
            .starts_with("Count in words\n\nReeve-Task: ")
    );
}

#[test]
fn a_change_of_500_files_names_them_all_and_loads_each_when_it_is_opened() {
    let world = world_with(
        "for n in $(seq 100 599); do mkdir -p src/part$((n / 50)); seq 40 | sed \"s/.*/let value& = $n;/\" > src/part$((n / 50))/file$n.rs; done",
    );
    let task = run(&world, &[]);
    let server = Server::start(&world, &[]);
    let pages = json!([["card-large", format!("inbox/{task}"), "file599.rs"]]);
    browse(&world, &server, "pages", json!({ "pages": pages }));
    browse(&world, &server, "diffs", json!({ "story": "large" }));
}

#[test]
fn a_passage_is_commented_on_times_are_local_and_a_link_asks_before_it_signs_in() {
    let model = Model::scripted(|_, call| {
        let price = if call.mentions("> Ten dollars.\n\nToo dear") {
            "Nine"
        } else {
            "Ten"
        };
        Reply::say(&format!(
            "{}\n## Price\n\n{price} dollars.",
            document("competitive_response")
        ))
    });
    let world = by_http(&model);
    let task = world.json(&[
        "run",
        "Write the __init__.py battlecard",
        "--capability",
        "competitive_response",
    ])["task_id"]
        .take();
    world.json(&[
        "schedule",
        "add",
        "tokyo",
        "--cron",
        "0 9 1 1 *",
        "--time-zone",
        "Asia/Tokyo",
        "Write the status report",
    ]);
    world.exits(
        2,
        &[
            "schedule",
            "add",
            "..",
            "--cron",
            "@yearly",
            "Write the status report",
        ],
    );
    let given = json!({ "story": "document", "timezoneId": "Asia/Tokyo", "viewer": token(&world, "vi", &["--role", "viewer"]) });
    browse(&world, &Server::start(&world, &[]), "diffs", given);
    has(
        &world.reeve(&["artifact", "show", text(&task)]).stdout,
        "Nine dollars.",
    );
}

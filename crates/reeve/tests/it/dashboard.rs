//! The dashboard, in headless Chromium. The screenshots are left in `target/tmp/screenshots`.

mod buttons;
mod diffs;
mod states;

use std::time::Duration;

use reeve_testkit::{Call, Model, Ran, Reply, Server, World, eventually, project_root};
use serde_json::{Value, json};

use crate::access::token;
use crate::api::until;
use crate::team::{by_http, diligent};
use crate::{add, has, lacks, pending, session, text, world};

const LISTS: [&str; 14] = [
    "inbox",
    "tasks",
    "plans",
    "new-task",
    "new-plan",
    "schedules",
    "workers",
    "team",
    "spend",
    "providers",
    "sessions",
    "chronicle",
    "brief",
    "audit",
];
const HOSTILE: &str = "<script>alert(1)</script><img src=http://203.0.113.7/x onerror=alert(2)>";

#[track_caller]
fn browse(world: &World, server: &Server, script: &str, mut given: Value) {
    (given["url"], given["token"]) = (json!(server.url), json!(server.token));
    given["tools"] = json!(project_root().join(".tools/clis"));
    given["screenshots"] = json!(concat!(env!("CARGO_TARGET_TMPDIR"), "/screenshots"));
    let script = project_root().join(format!("crates/reeve/tests/browser/{script}.mjs"));
    Ran::from(
        world
            .program("node".as_ref())
            .arg(script)
            .arg(given.to_string())
            .output()
            .unwrap(),
    )
    .ok();
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("fs_write", json!({ "path": path, "content": content }))
}

#[test]
fn a_person_adds_a_task_watches_it_run_approves_it_and_sees_it_land() {
    let folder = tempfile::tempdir().unwrap();
    let gate = folder.path().join("seen");
    let seen = gate.clone();
    let model = Model::scripted(move |_, call| match call.step() {
        0 => write(
            "README.md",
            if call.mentions("a second try, max") {
                "second try\n"
            } else {
                "first try\n"
            },
        ),
        _ => {
            eventually("the page shows the run", || seen.exists());
            Reply::say("It was wrong.")
        }
    });
    let world = by_http(&model);
    browse(
        &world,
        &Server::start(&world, &[]),
        "review",
        json!({ "gate": gate }),
    );
    assert_eq!(
        (
            world.read("README.md").as_str(),
            world.git("log -1 --format=%s").as_str()
        ),
        ("second try\n", "Fix the readme")
    );
}

#[test]
fn the_other_forms_do_what_they_say() {
    let model = Model::scripted(|_, call| diligent(call).after(Duration::from_secs(600)));
    let world = by_http(&model);
    browse(&world, &Server::start(&world, &[]), "forms", json!({}));
    let caps = world.json(&["budget", "show"])["caps"].clone();
    assert_eq!(
        (caps.as_array().unwrap().len(), &caps[0]["cap_usd"]),
        (3, &json!(12.5))
    );
    assert_eq!(
        world.items(&["session", "list"])[0]["scope"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_second_press_acts_on_nothing_that_was_not_seen() {
    let model = Model::replying([Reply::say(&reeve_testkit::document("competitive_response"))]);
    let world = by_http(&model);
    browse(&world, &Server::start(&world, &[]), "presses", json!({}));
    let decisions = world.items(&["decision", "list", "--all"]);
    let verdicts: Vec<&str> = decisions.iter().map(|one| text(&one["status"])).collect();
    assert_eq!(
        verdicts,
        [
            "pending", "approved", "approved", "rejected", "rejected", "rejected"
        ]
    );
    let caps = world.json(&["budget", "show"])["caps"].clone();
    assert_eq!(
        caps.as_array()
            .unwrap()
            .iter()
            .filter(|cap| cap["agent"].is_string())
            .count(),
        2
    );
    assert_eq!(world.items(&["schedule", "list"]).len(), 2);
}

#[test]
fn every_empty_page_is_accessible() {
    let world = world();
    let mut pages: Vec<Value> = LISTS
        .iter()
        .map(|page| json!([format!("empty-{page}"), page]))
        .collect();
    pages.extend([
        json!(["missing", "tasks/zzz", "has no task"]),
        json!([
            "switch",
            format!("/?token={}", token(&world, "vi", &["--role", "viewer"])),
            "signed in as operator"
        ]),
        json!(["signed-out", "/?token=wrong", "unknown or revoked"]),
    ]);
    browse(
        &world,
        &Server::start(&world, &[]),
        "pages",
        json!({ "pages": pages }),
    );
}

fn busy_team(call: &Call) -> Reply {
    let billing =
        std::fs::read_to_string(project_root().join("examples/usage-based-pricing/billing.js"))
            .unwrap();
    let metered = "\n// Calls beyond the allowance are billed in whole cents.\nexports.overage = (calls, allowance) => Math.ceil(Math.max(0, calls - allowance) * 0.04);\n";
    match (call.task().as_str(), call.turn()) {
        ("Bill the metered plan", 0) => write(
            "billing.js",
            &(billing.replacen("month's bill", "month's base fee", 1) + metered),
        ),
        ("Bill the metered plan", _) => {
            Reply::say("Adds `overage`, which rounds up so that no call is free.")
        }
        ("Upgrade the date library", _) => Reply::fail(404, "no such model"),
        ("Rename the plans", 0) => Reply::call(
            "reeve_task_escalate",
            json!({ "question": "Should old invoices keep the old names?" }),
        ),
        ("Speed up the invoice export", 1) => Reply::say("Done.").after(Duration::from_secs(600)),
        _ => diligent(call).output(2400),
    }
}

#[test]
fn every_full_page_is_accessible() {
    let model = Model::scripted(|_, call| busy_team(call));
    let mut world = by_http(&model);
    world.sh("mv ../repo ../billing").ok();
    world.repo = world.root.join("billing");
    let example = project_root().join("examples/usage-based-pricing");
    world
        .sh(&format!(
            "cp -r '{}/.' . && git add -A && git commit -qm 'Flat plans'",
            example.display()
        ))
        .ok();
    world.json(&["workspace", "trust"]);
    world.json(&["budget", "set", "--daily", "5", "--monthly", "40"]);
    world.json(&["budget", "set", "--weekly", "1", "--agent", "sales"]);
    world.json(&["autonomy", "set", "autonomous", "--agent", "product"]);
    world.json(&["autonomy", "set", "autonomous", "--agent", "design"]);
    world.json(&[
        "schedule",
        "add",
        "weekly-report",
        "--cron",
        "0 9 1 1 *",
        "Write the status report",
    ]);
    let root = world.json(&["plan", "import", "plan.yaml"])["id"].clone();
    let code = |title| add(&world, title, &["--capability", "code_remediation"]);
    let (failed, _) = (code("Upgrade the date library"), code("Rename the plans"));
    let ended = session(&world, 0, "5", &[]);
    let server = Server::start(&world, &[]);
    let offered = server.post(
        "plans",
        json!({ "goal": "Win back the accounts that left in autumn", "pattern": "unblock" }),
    );
    let running = code("Speed up the invoice export");
    server.post(&format!("tasks/{running}/start"), json!({}));
    eventually("it is in its second turn", || {
        assert_eq!(pending(&world, "blocker"), [""; 0]);
        model
            .calls()
            .iter()
            .any(|call| call.mentions("Speed up the") && call.turn() == 1)
    });
    let card = |title| {
        let about = pending(&world, "approval")
            .into_iter()
            .find(|card| text(&card["summary"]).contains(title));
        format!("inbox/{}", text(&about.unwrap()["id"]))
    };
    let mut pages: Vec<Value> = LISTS.iter().map(|page| json!([page, page])).collect();
    pages.extend([
        json!([
            "card-diff",
            card("Bill the metered plan"),
            "exports.overage"
        ]),
        json!([
            "card-document",
            card("Write the launch copy"),
            "BY-messaging_variants"
        ]),
        json!([
            "card-question",
            format!("inbox/{}", text(&pending(&world, "escalation")[0]["id"])),
            "old invoices"
        ]),
        json!([
            "task-offered",
            format!("tasks/{}", text(&offered["id"])),
            "as offered"
        ]),
        json!(["card-failed", format!("inbox/{failed}"), "no such model"]),
        json!(["search", "tasks?q=metered", "Bill the metered plan"]),
        json!([
            "approve",
            format!(
                "approve?ids={},{}",
                &card("Bill the metered plan")[6..],
                &card("Write the launch copy")[6..]
            ),
            "billing.js"
        ]),
        json!(["task-plan", format!("tasks/{}", text(&root)), "2 of 6"]),
        json!(["task-failed", format!("tasks/{failed}"), "no such model"]),
        json!(["task-running", format!("tasks/{running}"), "fs.write"]),
        json!(["agent", "team/product-agent", "1 applied"]),
        json!([
            "session",
            format!("sessions/{}", text(&ended["id"])),
            "Still open"
        ]),
    ]);
    browse(&world, &server, "pages", json!({ "pages": pages }));
}

#[test]
fn script_in_a_title_a_diff_or_a_document_stays_text() {
    let markdown = format!(
        "{HOSTILE}\n\nAnd {HOSTILE} [a](javascript:alert(3)) ![b](http://203.0.113.7/y.png) \u{202e}"
    );
    let model = Model::scripted(
        move |_, call| match (call.mentions("fs_write"), call.turn()) {
            (true, 0) => write("<img src=x onerror=alert(4)>", HOSTILE),
            _ => Reply::say(&markdown),
        },
    );
    let world = by_http(&model);
    let server = Server::start(&world, &[]);
    let mut pages = vec![
        json!(["hostile-tasks", "tasks", "<script>"]),
        json!(["hostile-search", "audit?q=\"><img src=x>"]),
    ];
    for capability in ["code_remediation", "competitive_response"] {
        let task = server.post(
            "tasks",
            json!({ "text": HOSTILE, "capability": capability, "start": true }),
        )["id"]
            .clone();
        until(&world, text(&task), "review");
        let comments = json!([{ "path": HOSTILE, "line": 1, "quote": HOSTILE, "text": HOSTILE }]);
        server.post(
            &format!("decisions/{}/revise", text(&task)),
            json!({ "note": HOSTILE, "comments": comments, "start": true }),
        );
        until(&world, text(&task), "review");
        pages.push(json!([
            format!("hostile-approve-{capability}"),
            format!("approve?ids={}", text(&task)),
            "<script>"
        ]));
        pages.push(json!([
            format!("hostile-card-{capability}"),
            format!("inbox/{}", text(&task)),
            "\\u{202e}"
        ]));
        pages.push(json!([
            format!("hostile-task-{capability}"),
            format!("tasks/{}", text(&task)),
            HOSTILE
        ]));
    }
    pages.extend(
        ["chronicle", "brief", "audit", "tasks?q=script"]
            .map(|page| json!([format!("hostile-{page}"), page, "<script>"])),
    );
    browse(&world, &server, "pages", json!({ "pages": pages }));
}

#[test]
fn a_viewer_is_shown_no_form_and_a_broken_chain_is_shown_as_broken() {
    let model = Model::scripted(|_, call| diligent(call));
    let world = by_http(&model);
    let run = world.json(&[
        "run",
        "Write the battlecard",
        "--capability",
        "competitive_response",
    ]);
    let (server, viewer) = (
        Server::start(&world, &[]),
        token(&world, "vi", &["--role", "viewer"]),
    );
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let page = |token: &str, page: &str| {
        server
            .send_as(token, &format!("GET /w/{}/{page}", text(&workspace)), "")
            .text
    };
    for name in [
        "inbox",
        "spend",
        "sessions",
        "team/sales-agent",
        &format!("tasks/{}", text(&run["task_id"])),
    ] {
        has(&page(&server.token, name), "/api/v1/");
        lacks(&page(&viewer, name), "/api/v1/");
    }
    has(&page(&viewer, "audit"), "The chain is whole");
    world
        .sh(&format!(
            "find '{}' -path '*/{}/transcript.jsonl' -delete",
            world.reeve_home.display(),
            text(&run["run_id"])
        ))
        .ok();
    has(&page(&viewer, "audit"), "was altered or removed");
}

//! The buttons that an ordinary task never shows survive a double click, a reload and Back too.

use reeve_testkit::{Model, Reply, Server, World, eventually};
use serde_json::{Value, json};

use super::browse;
use crate::forges::Team;
use crate::team::by_http;
use crate::tools::scribe;
use crate::{add, pending, run, session, status, text, world_with};

fn press_all(world: &World, presses: Vec<Value>) {
    let server = Server::start(world, &[]);
    browse(world, &server, "buttons", json!({ "presses": presses }));
}

fn on_card(card: &Value, button: &str, says: &str) -> Value {
    json!({ "path": format!("inbox/{}", text(&card["id"])), "button": button, "says": says })
}

#[test]
fn tool_calls_documents_and_promotions() {
    let model = Model::scripted(|_, call| match (call.task().split_once(' '), call.turn()) {
        (Some(("pause", id)), 0) => Reply::call("reeve_task_pause", json!({ "id": id })),
        _ => Reply::say("Noted."),
    });
    let mut world = scribe(&model, "[reeve.task.*]", "continue");
    world.configure_more("[runtime]\nbackend = 'http'");
    let write = |order: &str| world.json(&["run", order, "--agent", "scribe"])["task_id"].clone();
    let targets = ["first", "second"].map(|title| add(&world, title, &["--agent", "scribe"]));
    for target in &targets {
        write(&format!("pause {target}"));
    }
    let calls = pending(&world, "tool_approval");
    press_all(
        &world,
        vec![
            on_card(&calls[0], "Make the call", "The call is made"),
            on_card(&calls[1], "Drop it", "Dropped"),
            on_card(&pending(&world, "approval")[0], "Approve", "Approved"),
        ],
    );
    assert_eq!(targets.map(|id| status(&world, &id)), ["paused", "queued"]);

    for (button, says, level) in [
        ("Keep its level", "Its level stays", "supervised"),
        ("Promote", "Promoted", "autonomous"),
    ] {
        while pending(&world, "trust_promotion").is_empty() {
            world.json(&["decision", "approve", text(&write("go"))]);
        }
        let card = &pending(&world, "trust_promotion")[0];
        press_all(&world, vec![on_card(card, button, says)]);
        let trust = world.json(&["trust", "scribe"]);
        assert_eq!(trust["capabilities"][0]["autonomy"], level);
    }
}

#[test]
fn an_unconfirmed_cost_a_breach_and_a_paused_provider() {
    let model = Model::replying([
        Reply::hang_up(),
        Reply::say("OK"),
        Reply::say("Noted."),
        Reply::say("Noted.").output(900_000).ignoring_limit(),
        Reply::fail(429, "Come back tomorrow").retry_after(86_400),
    ]);
    let mut world = scribe(&model, "[fs.read]", "continue");
    world.configure_more("[runtime]\nbackend = 'http'");
    let unconfirmed = add(&world, "first", &["--agent", "scribe"]);
    session(&world, 0, "5", &[]);
    add(&world, "second", &["--agent", "scribe"]);
    session(&world, 3, "0.5", &[]);
    world.exits(1, &["run", "third", "--agent", "scribe"]);
    press_all(
        &world,
        vec![
            json!({
                "path": format!("tasks/{unconfirmed}"), "unfold": "Settle the unconfirmed",
                "fill": { "What the unconfirmed requests cost": "0" },
                "button": "Correct the cost", "says": "corrected",
            }),
            on_card(
                &pending(&world, "budget_breach")[0],
                "Acknowledge",
                "Acknowledged",
            ),
            json!({ "path": "providers", "button": "Try it now", "says": "The pause is over" }),
        ],
    );
    assert_eq!(
        world.json(&["receipt", "show", &unconfirmed])["unconfirmed_usd"],
        0.0
    );
    assert!(pending(&world, "budget_breach").is_empty());
}

#[test]
fn a_landing_that_failed() {
    let world = world_with("echo $RANDOM$$ >> README.md");
    let tasks = [run(&world, &[]), run(&world, &[])];
    world.write("README.md", "not committed\n");
    for task in &tasks {
        world.exits(1, &["decision", "approve", task]);
    }
    world.git("checkout README.md");
    let cards = pending(&world, "merge_conflict");
    press_all(
        &world,
        vec![
            on_card(&cards[0], "Land it again", "Landed"),
            on_card(&cards[1], "Have the agent mend it", "Sent to its agent"),
        ],
    );
    assert_eq!(status(&world, &tasks[0]), "done");
}

#[test]
fn a_plan_that_waits_for_a_daily_cap() {
    let model = Model::replying([Reply::say("Noted.")]);
    let world = by_http(&model);
    world.json(&["budget", "set", "--daily", "0.01"]);
    let server = Server::start(&world, &[]);
    let plan = add(&world, "Launch", &["--kind", "initiative"]);
    add(
        &world,
        "Fix it",
        &["--capability", "code_remediation", "--parent", &plan],
    );
    server.post(&format!("tasks/{plan}/start"), json!({}));
    eventually("there is a card", || !pending(&world, "blocker").is_empty());
    let press = on_card(&pending(&world, "blocker")[0], "Try again", "Queued again");
    browse(&world, &server, "buttons", json!({ "presses": [press] }));
    assert!(model.calls().is_empty());
}

#[test]
fn an_issue_its_question_and_its_pull_request() {
    let team = Team::new("gitlab", "supervised");
    let Team { world, forge, .. } = &team;
    let [asked, kept, fixed] =
        ["Fix asking", "Also fix asking", "Fix dates"].map(|title| team.labelled(title));
    let unlabelled = forge.open_issue("writer", "Fix the <script> tag", "");
    team.work();
    let (task, cards) = (team.task_of(fixed), pending(world, "forge_comment"));
    let card = json!({ "id": task });
    let look_at = |pages: Value| {
        browse(
            world,
            &Server::start(world, &[]),
            "pages",
            json!({ "pages": pages }),
        )
    };
    look_at(json!([[
        "card-comment",
        format!("inbox/{}", text(&cards[0]["id"])),
        "Which colour"
    ]]));
    press_all(
        world,
        vec![
            on_card(&cards[0], "Post the question", "Posted"),
            on_card(&cards[1], "Keep it here", "Not posted"),
            on_card(
                &card,
                "Approve and open a pull request",
                "Pull request #\\d+ has it",
            ),
            json!({ "path": format!("tasks/{task}"), "button": "Check the forge now", "says": "is checked" }),
        ],
    );
    assert_eq!(
        [asked, kept].map(|issue| forge.said(issue).concat().contains("Which colour")),
        [true, false]
    );

    let pull = team.pull_of(&task);
    forge.fail_job(pull, "FAILED <img src=x onerror=alert(1)>");
    team.work();
    look_at(json!([
        ["card-round", format!("inbox/{task}"), "FAILED <img"],
        ["task-round", format!("tasks/{task}"), "CI failed"],
        ["tasks-linked", "tasks", "Pull request #"],
        ["new-task-issue", "new-task", "from an issue"],
    ]));
    press_all(world, vec![on_card(&card, "Drop this round", "Dropped")]);
    forge.ask_for_changes("writer", pull, "Again.", &[]);
    team.work();
    let from_issue = json!({
        "path": "new-task", "fill": { "Or take it from an issue": unlabelled.to_string() }, "button": "Add the task", "says": "Added",
    });
    press_all(
        world,
        vec![on_card(&card, "Approve and push", "has it"), from_issue],
    );
    assert_eq!(
        (team.status(&task).as_str(), forge.said(pull).len()),
        ("submitted", 1)
    );
    assert_ne!(team.task_of(unlabelled), task);
}

#[test]
fn attachments_and_grants() {
    let world = world_with("true");
    browse(
        &world,
        &Server::start(&world, &[]),
        "attachments",
        json!({ "pixel": crate::attachments::PIXEL }),
    );
    let attached = &world.items(&["task", "list"])[0]["attachments"];
    assert_eq!(
        [&attached[0]["kind"], &attached[1]["kind"]],
        ["image", "text"]
    );

    let granted = || world.json(&["agent", "show", "sales"])["capabilities"][0]["granted"].clone();
    let fill = json!({ "Grant tools for all its work": "web.fetch" });
    press_all(
        &world,
        vec![json!({ "path": "team/sales", "fill": fill, "button": "Grant", "says": "Granted" })],
    );
    assert_eq!(granted(), json!(["web.fetch"]));
    press_all(
        &world,
        vec![json!({ "path": "team/sales", "button": "Revoke web.fetch", "says": "Revoked" })],
    );
    assert_eq!(granted(), json!([]));
}

//! How an issue becomes a task.

use reeve_testkit::Server;
use serde_json::json;

use super::Team;
use crate::{has, pending, text};

#[test]
fn an_issue_is_run_by_its_number_or_its_url() {
    let team = Team::new("gitlab", "supervised");
    let Team { world, forge, .. } = &team;
    world.git("checkout --quiet -b unpushed");
    let [first, second, third] = ["Fix one", "Fix two", "Fix three"]
        .map(|title| forge.open_issue("outsider", title, "Please."));
    let run = |status, issue: &str| {
        world.exits(
            status,
            &["run", "--issue", issue, "--capability", "code_remediation"],
        )
    };
    let task = text(&run(0, &format!("#{first}"))["task_id"]).to_owned();
    has(&forge.said(first)[0], "has started");
    assert_eq!(team.task(&task)["target_branch"], "main");
    let url = format!("{}/owner/app/-/issues/{second}#note_7", forge.url);
    let added = world.json(&["task", "add", "Keep it short.", "--issue", &url]);
    assert_eq!(
        (text(&added["description"]), &added["issue"]["number"]),
        ("Fix two\n\nPlease.\n\nKeep it short.", &json!(second))
    );
    assert_eq!(
        Server::start(world, &[]).post("tasks", json!({ "issue": third }))["title"],
        "Fix three"
    );

    for (issue, why) in [
        (first.to_string(), "has the task"),
        ("99".to_owned(), "there is no issue 99"),
        ("soon".to_owned(), "is no issue's number or URL"),
        (url.replace("owner", "other"), "that issue is in"),
    ] {
        has(text(&run(2, &issue)["error"]["message"]), why);
    }
    // A label adds no second task.
    forge.label("writer", first);
    team.sync();
    assert_eq!(world.items(&["task", "list"]).len(), 3);
}

#[test]
fn intake_needs_a_cap_and_trusted_settings() {
    let team = Team::new("gitlab", "supervised");
    let world = &team.world;
    world.json(&["budget", "set", "--daily", "none", "--per-run", "1"]);
    team.labelled("Fix dates");
    has(
        &world.exits(3, &["forge", "sync"])["problems"].to_string(),
        "daily or a monthly cap",
    );
    has(&world.reeve(&["brief"]).stdout, "daily or a monthly cap");
    world.json(&["budget", "set", "--monthly", "9"]);

    world.trust("config.toml", "land = 'pull_request'");
    world.write(".reeve/config.toml", super::SETTINGS);
    assert_eq!(team.sync()["changes"], json!([]));
    world.reeve(&["workspace", "trust"]).ok();
    assert_eq!(team.sync()["ready"].as_array().unwrap().len(), 1);
    crate::lacks(&world.reeve(&["brief"]).stdout, "monthly cap");
}

#[test]
fn at_autonomous_a_question_is_posted_at_once_and_a_worker_takes_the_answer() {
    let team = Team::new("github", "autonomous");
    let _worker = team.world.worker(&[]);
    let issue = team.labelled("Fix asking");
    reeve_testkit::eventually("it has asked", || {
        team.forge.said(issue).concat().contains("Which colour")
    });
    assert!(pending(&team.world, "forge_comment").is_empty());
    // The token may be a person's own.
    team.forge.comment("bot", issue, "Blue.");
    reeve_testkit::eventually("it is submitted", || {
        team.status(&team.task_of(issue)) == "submitted"
    });
    assert_eq!(team.told("## The answer\n\nBlue.\n"), 1);
}

#[test]
fn where_the_token_cannot_read_permissions_the_operator_lists_the_people() {
    let mut team = Team::new("gitea", "supervised");
    team.forge.act(
        "owner",
        "PUT collaborators/bot",
        json!({ "permission": "write" }),
    );
    // More than one page of them.
    for number in 0..4 {
        team.labelled(&format!("Fix {number}"));
    }
    team.forge
        .label("owner", team.forge.open_issue("owner", "Fix unlisted", ""));
    has(
        &team.world.exits(3, &["forge", "sync"])["problems"][0].to_string(),
        "list the people",
    );
    has(&team.world.reeve(&["doctor"]).stdout, "list the people");
    assert!(team.world.items(&["task", "list"]).is_empty());

    team.world.configure_more("writers = ['@Writer']");
    assert_eq!(team.sync()["ready"].as_array().unwrap().len(), 4);
    has(&team.world.reeve(&["doctor"]).stdout, "it may push");

    // Gitea lists every issue for a label that it does not know.
    team.world
        .trust("config.toml", "[intake]\nlabel = 'no such label'");
    team.forge.open_issue("writer", "Fix unlabelled", "");
    assert_eq!(team.sync()["changes"], json!([]));
}

#[test]
fn importing_again_adds_no_duplicate() {
    let team = Team::new("gitlab", "supervised");
    let issue = team.labelled("Fix linked");
    let url = format!("{}/owner/app/-/issues/{issue}", team.forge.url);
    let import = |file: &str| {
        team.world.write("../list", file);
        team.world.json(&["task", "import", "../list"])
    };
    let first = import(&format!(
        "ID,Title,URL\n1,Fix linked,{url}\n2,Fix plain,n/a\n,Fix bare,\n"
    ));
    assert_eq!(
        team.task(text(&first["ids"][0]))["source"],
        json!({ "id": "1", "url": url })
    );

    let rows = json!([
        { "number": 9, "title": "Renamed", "html_url": format!("{url}/"), "url": "https://api.example.com/9" },
        { "id": 2, "title": "Fix plain" },
        { "id": 2, "title": "Another sheet's second row" },
        { "id": 3, "title": "Fix plain" },
        { "id": 3, "title": "Fix plain" },
        { "title": "Fix bare" },
    ]);
    let second = import(&rows.to_string());
    let skipped: Vec<_> = second["duplicates"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| (text(&one["place"]), &one["task_id"]))
        .collect();
    assert_eq!(
        skipped,
        [
            ("item 1", &first["ids"][0]),
            ("item 2", &first["ids"][1]),
            ("item 5", &second["ids"][1])
        ]
    );
    assert_eq!(second["imported"], 3);
    has(
        &team.world.reeve(&["task", "import", "../list"]).stdout,
        &format!("item 1 is task {}: Renamed", text(&first["ids"][0])),
    );
    assert_eq!(team.sync()["changes"], json!([]));
}

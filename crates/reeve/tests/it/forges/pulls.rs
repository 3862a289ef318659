//! What is pushed, what comes back, and what ends it.

use reeve_testkit::{Model, Server, eventually};
use serde_json::json;

use super::{Team, agent};
use crate::{add, has, lacks, pending, text};

#[test]
fn an_agents_words_mention_nobody_and_close_nothing() {
    let team = Team::new("gitea", "autonomous");
    let forge = &team.forge;
    let bystander = forge.open_issue("owner", "Unrelated", "");
    let (_, pull) = team.submit("mischief", &[]);
    forge.ask_for_changes("writer", pull, "Again.", &[]);
    team.work();
    let branch = team.branch_of(pull);
    let published = format!(
        "{}{}{}",
        forge.pull(pull)["body"],
        forge.said(pull)[0],
        team.git(&format!("log origin/{branch}"))
    );
    for part in ["@outsider", "#1", "[skip ci]", "\n/merge", "a1B2c3"] {
        lacks(&published.replace("    /merge", ""), part);
    }
    // A merge that keeps the commits brings their messages to the default branch.
    eventually("it can be merged", || forge.pull(pull)["mergeable"] == true);
    forge.act(
        "owner",
        &format!("POST pulls/{pull}/merge"),
        json!({ "Do": "merge" }),
    );
    // The same words from a person do act, on an issue of their own.
    let control = forge.open_issue("owner", "Control", "");
    team.git("checkout --quiet -B work origin/main");
    team.git(&format!("commit --quiet --allow-empty -m 'fixes #{control}' && git -C ../person push --quiet origin HEAD:main"));
    eventually("the control is closed", || {
        forge.get(&format!("issues/{control}"))["state"] == "closed"
    });
    assert_eq!(forge.get(&format!("issues/{bystander}"))["state"], "open");
}

#[test]
fn gitlab_is_sent_no_quick_action() {
    let team = Team::new("gitlab", "autonomous");
    let (_, pull) = team.submit("mischief", &[]);
    team.forge.ask_for_changes("writer", pull, "Again.", &[]);
    team.work();
    has(&team.forge.said(pull)[0], "\n /merge\n");
    assert_eq!(team.forge.record()["faults"], json!([]));
}

#[test]
fn each_push_passes_the_gate_and_a_dropped_round_leaves_the_pull_request() {
    let team = Team::new("gitlab", "autonomous");
    let (task, pull) = team.submit("dates", &[]);
    let head = || team.forge.pull(pull)["head"]["sha"].clone();
    let first = head();
    team.forge
        .ask_for_changes("writer", pull, "Please touch the workflow.", &[]);
    team.work();
    has(
        &team.task(&task)["held_back"].to_string(),
        "the protected .github/workflows/ci.yml",
    );
    has(
        &team.world.reeve(&["decision", "show", &task]).stdout,
        "answers the review with the agent's words",
    );
    has(
        &team.world.reeve(&["decision", "reject", &task]).ok().stdout,
        "stays open",
    );
    assert_eq!(
        (
            team.status(&task).as_str(),
            head(),
            team.work()["changes"].clone()
        ),
        ("submitted", first.clone(), json!([]))
    );

    // An answer that changes nothing is posted, once a person has read it.
    team.forge
        .ask_for_changes("writer", pull, "Please only explain.", &[]);
    team.work();
    assert!(team.forge.said(pull).is_empty());
    team.world.json(&["decision", "approve", &task]);
    has(&team.forge.said(pull)[0], "has changed nothing");
    assert_eq!((team.status(&task).as_str(), head()), ("submitted", first));

    // The author of a pull request cannot review it, and tells the agent instead.
    team.world.json(&["task", "tell", &task, "Once more."]);
    team.work();
    assert_eq!(team.file(&team.branch_of(pull), "dates"), "made\nrevised");
    lacks(
        &team.git(&format!("ls-tree origin/{}", team.branch_of(pull))),
        ".github",
    );
}

#[test]
fn rounds_are_limited_and_then_there_is_a_card() {
    let mut team = Team::new("github", "supervised");
    team.world.configure_more("[limits]\nrounds = 2");
    let (task, pull) = team.submit("dates", &["--autonomy", "autonomous"]);
    for _ in 0..3 {
        team.forge.set_status(pull, "failure");
        team.work();
    }
    assert_eq!(
        (team.told("\"lint\" failed"), team.told("2 warnings")),
        (2, 2)
    );
    let [card] = &pending(&team.world, "blocker")[..] else {
        panic!("there is not one card")
    };
    has(text(&card["summary"]), "has had 2 rounds");
    has(&team.forge.said(pull)[0], "waits for its operator");
    team.forge.ask_for_changes("writer", pull, "Go on!", &[]);
    assert_eq!(team.work()["changes"], json!([]));

    team.world.json(&["decision", "approve", &task]);
    team.work();
    assert_eq!(
        team.file(&team.branch_of(pull), "dates"),
        "made\nmended\nmended\nmended"
    );
    team.forge.act(
        "writer",
        &format!("POST pulls/{pull}/reviews"),
        json!({ "event": "APPROVED" }),
    );
    team.forge.set_status(pull, "success");
    team.work();
    assert_eq!(
        (team.told("Go on!"), &team.task(&task)["pull_request"]["ci"]),
        (0, &json!("passed"))
    );
}

#[test]
fn rounds_come_out_of_the_tasks_cap() {
    let team = Team::with(
        "gitlab",
        "autonomous",
        Model::scripted(|_, call| agent(call).output(5000)),
    );
    let (task, pull) = team.submit("dates", &["--max-cost-usd", "0.5", "--estimate-usd", "0.2"]);
    while team.status(&task) == "submitted" {
        team.forge.ask_for_changes("writer", pull, "Again.", &[]);
        team.world.reeve(&["forge", "sync", "--run"]);
    }
    assert!(
        (400_000..=500_000).contains(&team.model.bill(crate::caps::INPUT, crate::caps::OUTPUT))
    );
    has(text(&pending(&team.world, "blocker")[0]["summary"]), "cap");
}

#[test]
fn a_persons_commits_are_never_overwritten() {
    let team = Team::new("gitlab", "supervised");
    let (task, pull) = team.submit("dates", &[]);
    let branch = team.branch_of(pull);
    let round = |request: &str| {
        team.forge.ask_for_changes("writer", pull, request, &[]);
        team.work();
    };
    // One that comes while the result waits for review.
    round("First.");
    team.push(&branch, "notes", "mine\n");
    team.world.json(&["decision", "approve", &task]);
    assert_eq!(
        [team.file(&branch, "notes"), team.file(&branch, "dates")],
        ["mine", "made\nrevised"]
    );

    // One that undoes the agent's earlier work, and then one in the lines that the agent is changing.
    team.push(&branch, "dates", "made\n");
    round("Second.");
    has(
        &team.world.reeve(&["task", "diff", &task]).stdout,
        "@@\n made\n+revised\n",
    );
    let theirs = team.push(&branch, "dates", "made\nby hand\n");
    assert_eq!(
        team.world.exits(1, &["decision", "approve", &task])["error"]["code"],
        "merge_conflict"
    );
    assert_eq!(team.forge.pull(pull)["head"]["sha"], theirs);
    team.work();
    team.world.json(&["decision", "approve", &task]);
    assert_eq!(team.file(&branch, "dates"), "made\nby hand\nrevised");

    // Nothing is pushed to a pull request that has been merged meanwhile.
    round("Third.");
    team.forge.squash(pull);
    let merged = team.git(&format!("rev-parse origin/{branch}"));
    has(
        text(&team.world.exits(2, &["decision", "approve", &task])["error"]["message"]),
        "is merged",
    );
    assert_eq!(
        (
            team.status(&task),
            team.git(&format!("rev-parse origin/{branch}"))
        ),
        ("done".to_owned(), merged)
    );
    has(
        text(&team.world.exits(2, &["task", "revert", &task])["error"]["message"]),
        "revert its pull request there",
    );
}

#[test]
fn conflict_markers_are_never_pushed() {
    let team = Team::new("gitlab", "supervised");
    let (task, pull) = team.submit("careless", &[]);
    let first = team.forge.pull(pull)["head"]["sha"].clone();
    team.push("main", "careless", "theirs\n");
    team.work();
    has(
        text(&team.world.exits(1, &["decision", "approve", &task])["error"]["message"]),
        "conflict markers in careless",
    );
    assert_eq!(
        (
            team.status(&task).as_str(),
            &team.forge.pull(pull)["head"]["sha"]
        ),
        ("queued", &first)
    );
}

#[test]
fn dependents_stack_on_its_branch_and_move_down_after_its_merge() {
    let team = Team::new("gitea", "autonomous");
    let Team { world, forge, .. } = &team;
    let after = |name: &str, below: &[&str]| {
        let below = below.iter().flat_map(|id| ["--after", id]);
        add(
            world,
            &format!("Fix {name}"),
            &below
                .chain(["--capability", "code_remediation"])
                .collect::<Vec<_>>(),
        )
    };
    let (one, other) = (after("one", &[]), after("other", &[]));
    let two = after("two", &[&one]);
    let three = after("three", &[&two, &other]);
    crate::session(world, 0, "20", &[]);
    let [first, _, second, third] = [&one, &other, &two, &three].map(|task| team.pull_of(task));
    let base_of = |pull| text(&forge.pull(pull)["base"]["ref"]).to_owned();
    assert_eq!(
        [base_of(first), base_of(second)],
        ["main".to_owned(), team.branch_of(first)]
    );
    has(
        &team.git(&format!(
            "ls-tree --name-only origin/{}",
            team.branch_of(third)
        )),
        "one\nother\nthree\ntwo",
    );

    forge.squash(first);
    team.work();
    assert_eq!(
        (team.status(&one).as_str(), base_of(second).as_str()),
        ("done", "main")
    );
    forge.squash(second);
    team.work();
    assert_eq!(team.task(&two)["landed"]["branch"], "main");

    // Cancelling a task closes its pull request, and keeps the branch. A restart opens another.
    let branch = team.branch_of(third);
    world.json(&["task", "cancel", &three]);
    assert_eq!(forge.pull(third)["state"], "closed");
    assert_eq!(team.file(&branch, "three"), "made");
    world.json(&["task", "restart", &three]);
    assert!(team.pull_of(&three) > third);
    assert_eq!(team.record(), json!([2, 0, 0, 0]));
}

#[test]
fn a_merge_into_a_branch_that_has_ended_is_not_done() {
    let team = Team::new("gitea", "autonomous");
    for (names, is_too_late) in [(["one", "two"], false), (["three", "four"], true)] {
        let (lower, lower_pull) = team.submit(names[0], &[]);
        let flags = ["--after", &lower, "--capability", "code_remediation"];
        let upper = add(&team.world, &format!("Fix {}", names[1]), &flags);
        crate::session(&team.world, 0, "20", &[]);
        let mut order = [team.pull_of(&upper), lower_pull];
        if is_too_late {
            order.reverse();
        }
        order.into_iter().for_each(|pull| team.forge.squash(pull));
        team.work();
        assert_eq!(
            team.status(&upper),
            if is_too_late { "blocked" } else { "done" }
        );
    }
    let cards = team.world.items(&["decision", "list"]);
    has(text(&cards[0]["summary"]), "has not landed");
    let upper = text(&cards[0]["task_id"]);
    team.world.json(&["task", "resume", upper]);
    assert_eq!(team.forge.pull(team.pull_of(upper))["base"]["ref"], "main");
}

#[test]
fn closing_a_pull_request_stops_those_that_hold_its_change() {
    let team = Team::new("gitea", "supervised");
    let world = &team.world;
    let (lower, pull) = team.submit("one", &[]);
    let flags = ["--after", &lower, "--capability", "code_remediation"];
    let [submitted, reviewed] = ["Fix two", "Fix three"].map(|text| add(world, text, &flags));
    crate::session(world, 0, "20", &[]);
    world.json(&["decision", "approve", &submitted]);
    team.forge.act(
        "writer",
        &format!("PATCH /pulls/{pull}"),
        json!({ "state": "closed" }),
    );
    team.work();
    team.work();
    assert_eq!(
        [team.status(&submitted), team.status(&reviewed)],
        ["blocked"; 2]
    );
    has(
        &json!(world.items(&["decision", "list"])).to_string(),
        "whose pull request is closed",
    );
    has(
        &team.forge.said(team.pull_of(&submitted)).concat(),
        "reeve has stopped",
    );
}

#[test]
fn a_resolution_survives_a_persons_commit_on_the_branch() {
    let team = Team::new("gitea", "supervised");
    let (task, pull) = team.submit("one", &[]);
    team.push("main", "one", "theirs\n");
    team.work();
    let branch = team.branch_of(pull);
    team.push(&branch, "other", "by a person\n");
    team.world.json(&["decision", "approve", &task]);
    assert_eq!(
        [team.file(&branch, "one"), team.file(&branch, "other")],
        ["theirs\nmade", "by a person"]
    );
}

#[test]
fn a_merge_stops_a_run_that_is_under_way() {
    let slow = |call: &reeve_testkit::Call| {
        let seconds = if call.mentions("asks for changes") {
            600
        } else {
            0
        };
        agent(call).after(std::time::Duration::from_secs(seconds))
    };
    let team = Team::with(
        "gitlab",
        "autonomous",
        Model::scripted(move |_, call| slow(call)),
    );
    let (task, pull) = team.submit("dates", &[]);
    let server = Server::start(&team.world, &[]);
    team.forge.ask_for_changes("writer", pull, "Again.", &[]);
    eventually("the agent is at work", || team.told("Again.") == 1);
    team.forge.squash(pull);
    eventually("it is done", || team.status(&task) == "done");
    assert_eq!(server.post("forge/sync", json!({})), team.sync());
}

#[test]
fn cards_lists_and_the_brief_link_to_the_issue_and_the_pull_request() {
    let team = Team::new("github", "supervised");
    let issue = team.labelled("Fix dates");
    team.work();
    let task = team.task_of(issue);
    let printed = |command: &str| {
        team.world
            .reeve(&command.split(' ').collect::<Vec<_>>())
            .ok()
            .stdout
    };
    let issue_url = format!("{}/owner/app/issues/{issue}", team.forge.url);
    for command in ["decision list", &format!("decision show {task}")] {
        has(&printed(command), &issue_url);
    }
    has(
        &printed(&format!("decision approve {task}")),
        "Submitted http",
    );
    let pull = team.pull_of(&task);
    team.forge.set_status(pull, "pending");
    team.sync();

    let server = Server::start(&team.world, &[]);
    let workspace = team.world.json(&["workspace", "show"])["id"].clone();
    let page = |page: &str| {
        server
            .send_as(
                &server.token,
                &format!("GET /w/{}/{page}", text(&workspace)),
                "",
            )
            .text
    };
    let in_terminal = ["task list", &format!("task show {task}"), "brief"].map(printed);
    let in_browser = [
        "tasks",
        &format!("tasks/{task}"),
        &format!("inbox/{task}"),
        "brief",
    ]
    .map(page);
    for shown in in_terminal.iter().chain(&in_browser) {
        for part in [&issue_url, &format!("/owner/app/pull/{pull}"), "CI pending"] {
            has(shown, part);
        }
    }
}

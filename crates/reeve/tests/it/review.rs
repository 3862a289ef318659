//! What a card tells its reader, at the terminal and in JSON.

use reeve_testkit::{Model, Reply, Server, Terminal, document};
use serde_json::json;

use crate::access::token;
use crate::team::by_http;
use crate::{add, has, lacks, pending, run, status, text, world_with};

const FAILING: [&str; 4] = ["--check", "false", "--repairs", "0"];

#[test]
fn a_failed_check_shows_wherever_its_card_does_and_an_approval_warns() {
    let world = world_with("echo more >> README.md");
    let server = Server::start(&world, &["--allow-decisions"]);
    let by_tool = |name: &str, arguments| {
        let answer = server.mcp(
            "tools/call",
            json!({ "name": name, "arguments": arguments }),
        );
        text(&answer["content"][0]["text"]).to_owned()
    };
    let passing = run(&world, &["--check", "true"]);
    lacks(
        &world.reeve(&["decision", "approve", &passing]).ok().stderr,
        "although",
    );

    let task = run(&world, &FAILING);
    has(&world.reeve(&["decision", "list"]).stdout, "FAILED");
    has(
        &world.reeve(&["task", "list"]).stdout,
        "review (check failed)",
    );
    has(&world.reeve(&["brief"]).stdout, "(its check failed)");
    has(
        &by_tool("get_pending_decisions", json!({})),
        r#""check_passed":false"#,
    );
    let card = world.reeve(&["decision", "show", &task]).stdout;
    has(&card, "check: failed");
    assert!(
        card.find("decision revise") < card.find("decision approve"),
        "{card}"
    );

    let warning = "although the check `false` failed";
    has(
        &world.reeve(&["decision", "approve", &task]).ok().stderr,
        warning,
    );
    let by_route = server.post(
        &format!("decisions/{}/approve", run(&world, &FAILING)),
        json!({}),
    );
    has(text(&by_route["warnings"][0]), warning);
    has(
        &by_tool(
            "approve_decision",
            json!({ "decision_id": run(&world, &FAILING) }),
        ),
        warning,
    );
    assert_eq!(world.read("README.md").matches("more").count(), 4);
}

#[test]
fn at_the_prompt_a_failed_check_takes_a_second_step() {
    let world = world_with("touch made");
    let mut terminal = Terminal::run(world.command(&[&["run", "fix it"], &FAILING[..]].concat()));
    for word in ["a", "land"] {
        terminal.expect("[a]pprove");
        assert!(!world.has("made"));
        terminal.type_line("a");
        terminal.expect("Type `land`");
        terminal.type_line(word);
    }
    has(&terminal.finish(), "Landed");
    assert!(world.has("made"));
}

#[test]
fn a_revision_shows_the_request_the_thread_and_only_what_changed() {
    let world = world_with(
        "if grep -q 'line 1:' /tmp/prompt; then echo LOUD > b; else echo kept > a; echo quiet > b; fi",
    );
    let request = format!(
        "fix it, {}and do not touch the payments module",
        "please, ".repeat(12)
    );
    let task = text(&world.json(&["run", &request])["task_id"]).to_owned();
    world.json(&[
        "decision",
        "revise",
        &task,
        "Nearly.",
        "--comment",
        "b:1:louder",
    ]);
    world.json(&["task", "tell", &task, "mind the gap"]);
    world.commit("other", "landed meanwhile\n");
    world.json(&["task", "start", &task]);

    let card = world.reeve(&["decision", "show", &task]).stdout;
    for part in [
        "do not touch the payments module",
        "operator asked for changes: Nearly.",
        "louder",
        "operator wrote: mind the gap",
        "-quiet\n+LOUD",
    ] {
        has(&card, part);
    }
    lacks(&card, "+kept");
    lacks(&card, "landed meanwhile");
    let shown = world.json(&["decision", "show", &task]);
    has(text(&shown["content"]), "+kept");
    has(text(&shown["since_last_seen"]), "+LOUD");
    assert_eq!(
        (text(&shown["request"]), &shown["thread"][1]["text"]),
        (request.as_str(), &json!("mind the gap"))
    );

    world.json(&[
        "task",
        "handoff",
        &task,
        "--agent",
        "product",
        "--note",
        "needs a spec",
    ]);
    world.json(&["task", "cancel", &task, "--note", "too late"]);
    let page = world.reeve(&["task", "show", &task]).stdout;
    has(&page, "handed it off: needs a spec");
    has(&page, "cancelled it: too late");
}

#[test]
fn a_revised_document_shows_the_lines_that_changed() {
    let model = Model::scripted(|_, call| {
        let price = if call.mentions("cheaper") {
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
    let task = add(
        &world,
        "Write the battlecard",
        &["--capability", "competitive_response"],
    );
    world.json(&["task", "start", &task]);
    world.json(&["decision", "revise", &task, "cheaper"]);
    world.json(&["task", "start", &task]);
    has(
        text(&world.json(&["decision", "show", &task])["since_last_seen"]),
        "-Ten dollars.\n+Nine dollars.",
    );
}

#[test]
fn the_terminal_explains_names_modes_line_ends_and_binary_files() {
    let world = world_with(
        "printf 'a\\342\\200\\213b\\n' > 'café menu.txt'; head -c 3000 /dev/urandom > blob; chmod +x README.md; sed -i 's/$/\\r/' README.md",
    );
    let card = world.reeve(&["decision", "show", &run(&world, &[])]).stdout;
    for part in [
        "(café menu.txt)",
        "+a\\u{200b}b",
        "(blob; binary, 3.0 kB)",
        "made executable; line ends change from LF to CRLF",
        "3 files, +4 −3",
        "It changes a binary file",
    ] {
        has(&card.to_lowercase(), &part.to_lowercase());
    }
}

#[test]
fn a_card_that_could_not_land_says_so() {
    let world = world_with("echo mine > README.md");
    let task = run(&world, &[]);
    let card = text(&pending(&world, "approval")[0]["id"]).to_owned();
    world.commit("README.md", "theirs\n");
    has(
        &world.reeve(&["decision", "approve", &task]).stderr,
        "conflicts",
    );
    has(
        &world.reeve(&["decision", "show", &card]).stdout,
        "it was approved, and could not land",
    );
}

#[test]
fn a_message_outlasts_the_uncommitted_work_that_kept_it_from_landing() {
    let mut world = crate::lone_world();
    world.agent("echo more >> README.md");
    let task = run(&world, &[]);
    world.write("README.md", "mine\n");
    has(
        &world
            .reeve(&["decision", "approve", &task, "--message", "Say more"])
            .stderr,
        "uncommitted",
    );
    world.git("checkout README.md");
    world.json(&["decision", "approve", &task]);
    assert_eq!(world.git("log -1 --format=%s"), "Say more");
}

#[test]
fn a_tasks_options_can_be_changed_and_taken_back() {
    let model = Model::replying([Reply::say(&document("competitive_response"))]);
    let world = by_http(&model);
    let flags = [
        "--capability",
        "competitive_response",
        "--max-cost-usd",
        "0.02",
        "--model",
        "dear",
        "--check",
        "true",
    ];
    let task = add(&world, "Write the battlecard", &flags);
    world.exits(3, &["task", "start", &task]);
    world.exits(2, &["task", "set", &task]);
    world.exits(2, &["budget", "set", "--daily", "0"]);
    has(
        &world
            .reeve(&["task", "set", &task, "--model", "unheard-of"])
            .stderr,
        "unheard-of",
    );
    let options = world.json(&[
        "task",
        "set",
        &task,
        "--max-cost-usd",
        "2",
        "--unset",
        "model,check",
    ])["options"]
        .take();
    assert_eq!(
        json!([options["max_cost_usd"], options["model"], options["check"]]),
        json!([2.0, null, null])
    );
    assert_eq!(status(&world, &task), "blocked");
    assert_eq!(world.json(&["task", "resume", &task])["max_cost_usd"], 2.0);
    world.json(&["decision", "approve", &task]);
    world.exits(2, &["task", "set", &task, "--model", "m"]);
}

#[test]
fn a_plans_cap_for_each_task_reaches_its_tasks() {
    let world = world_with("true");
    let plan = world.json(&[
        "plan",
        "create",
        "Launch",
        "--pattern",
        "unblock",
        "--task-cap-usd",
        "0.4",
    ]);
    let plan = text(&plan["task_id"]);
    world.json(&["decision", "approve", plan]);
    let caps = || -> Vec<_> {
        let tasks = world
            .items(&["task", "list"])
            .into_iter()
            .filter(|task| task["kind"] == "task");
        tasks
            .map(|task| task["options"]["max_cost_usd"].as_f64())
            .collect()
    };
    assert_eq!(caps(), [Some(0.4); 3]);
    world.json(&["task", "set", plan, "--max-cost-usd", "1"]);
    assert_eq!(caps(), [Some(1.0); 3]);
}

#[test]
fn only_the_files_of_a_change_are_served_and_a_viewer_gets_no_more_of_them_than_the_patch_has() {
    let world =
        world_with("echo '<svg onload=\"alert(1)\"/>' > logo.svg; sed -i s/^50$/fifty/ numbers");
    world
        .sh("seq 100 > numbers && git add numbers && git commit -qm Count")
        .ok();
    let artifact = world.json(&["artifact", "show", &run(&world, &[])])["id"].take();
    let (server, viewer) = (
        Server::start(&world, &[]),
        token(&world, "vi", &["--role", "viewer"]),
    );
    let workspace = world.json(&["workspace", "show"])["id"].take();
    let get = |token: &str, part: &str| {
        server.send_as(
            token,
            &format!(
                "GET /w/{}/artifacts/{}/{part}",
                text(&workspace),
                text(&artifact)
            ),
            "",
        )
    };

    let image = get(&viewer, "image?file=0");
    assert_eq!(image.headers["content-type"], "image/svg+xml");
    has(
        image.headers["content-security-policy"].to_str().unwrap(),
        "sandbox",
    );
    let context = "context?file=1&old=1&new=1&length=46";
    has(&get(&server.token, context).text, ">46</td>");
    assert_eq!(get(&viewer, context).status, 403);
    for part in [
        "image?file=1",
        "image?file=2",
        "lines?file=2",
        "context?file=2",
    ] {
        assert_eq!(get(&server.token, part).status, 404, "{part}");
    }
    for part in [
        "lines?file=1&start=999999",
        "context?file=1&old=4294967295&new=4294967295",
        "context?file=1&new=0",
    ] {
        assert_eq!(get(&server.token, part).status, 200, "{part}");
    }
}

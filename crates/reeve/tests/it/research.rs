//! `web.fetch`, on the egress list and on the open web.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use reeve_testkit::{Model, Reply, World, document};
use serde_json::{Value, json};

use crate::real_clis::for_each_cli_and_opencode;
use crate::tools::{denied, offered};
use crate::{add, has, session, text, world};

/// Serves one page at `address`, and a redirect at `/to/URL`. Returns its host and its port.
pub fn site(address: &str) -> String {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let host = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let reply = match head[0].split(' ').nth(1).unwrap().strip_prefix("/to/") {
                Some(target) => format!("302 Found\r\nlocation: {target}\r\n\r\n").into_bytes(),
                None => [
                    &b"200 OK\r\ncontent-type: text/html; charset=iso-8859-1\r\n\r\n"[..],
                    b"<script>TRACKER()</script><h1>News</h1><p>Caf\xe9 Acme has raised &euro;9M.",
                ]
                .concat(),
            };
            stream
                .write_all(&[b"HTTP/1.1 ", &reply[..]].concat())
                .unwrap();
        }
    });
    host
}

fn fetch(url: &str) -> Reply {
    Reply::call("web_fetch", json!({ "url": url }))
}

fn with(model: &Model, settings: &str) -> World {
    let mut world = world();
    world.serve(model);
    world.configure(settings);
    world
}

fn ask(world: &World, flags: &[&str]) -> Value {
    world.json(
        &[
            &[
                "run",
                "what is new?",
                "--agent",
                "marketing",
                "--capability",
                "plain_answer",
            ],
            flags,
        ]
        .concat(),
    )
}

for_each_cli_and_opencode! { the_card_lists_what_was_fetched_and_flags_what_was_not }

fn the_card_lists_what_was_fetched_and_flags_what_was_not(cli: &str) {
    let host = site("203.0.113.7");
    let page = format!("http://{host}/news");
    let tool = match cli {
        "claude" => "mcp__reeve__web_fetch",
        "codex" => "mcp__reeve.web_fetch",
        "gemini" => "mcp_reeve_web_get",
        _ => "reeve_web_get",
    };
    let model = Model::replying([
        Reply::call(tool, json!({ "url": page })),
        Reply::say(&format!(
            "It raised money ({page}#top), says https://made-up.example/a."
        )),
    ]);
    let world = with(
        &model,
        &format!("[agents.marketing]\ntools = ['web.fetch']\n[egress]\nallow = ['{host}']"),
    );
    let receipt = ask(&world, &["--provider", cli]);
    assert!(
        model.calls()[1].mentions("Café Acme has raised €9M.")
            && !model.calls()[1].mentions("TRACKER")
    );
    assert_eq!(
        (&receipt["fetched"], &receipt["unfetched_links"]),
        (&json!([page]), &json!(["https://made-up.example/a"]))
    );
    let card = world
        .reeve(&["decision", "show", text(&receipt["task_id"])])
        .ok()
        .stdout;
    has(&card, "it cites 1 link that it did not fetch");
}

#[test]
fn a_link_that_was_not_fetched_holds_a_result_back() {
    let host = site("203.0.113.7");
    let page = format!("http://{host}/news");
    for (cited, is_applied) in [(page.as_str(), true), ("https://made-up.example/a", false)] {
        let model = Model::replying([fetch(&page), Reply::say(&format!("See {cited}"))]);
        let world = with(
            &model,
            &format!("[agents.marketing]\ntools = ['web.fetch']\n[egress]\nallow = ['{host}']"),
        );
        let receipt = ask(
            &world,
            &[
                "--backend",
                "http",
                "--autonomy",
                "autonomous",
                "--save",
                "news.md",
            ],
        );
        assert_eq!(
            (&receipt["applied"], world.has("news.md")),
            (&json!(is_applied), is_applied)
        );
    }
}

#[test]
fn a_revision_answers_for_the_links_in_the_files_that_it_keeps() {
    let host = site("203.0.113.7");
    let page = format!("http://{host}/news");
    let first = format!("=== File: a.md\n{page} and https://made-up.example/a\n=== File: b.md\nHi");
    let model = Model::replying([
        fetch(&page),
        Reply::say(&first),
        Reply::say("=== File: b.md\nHello"),
    ]);
    let world = with(
        &model,
        &format!("[agents.marketing]\ntools = ['web.fetch']\n[egress]\nallow = ['{host}']"),
    );
    let task = ask(&world, &["--backend", "http", "--save", "out/"])["task_id"].clone();
    for _ in 0..2 {
        world.json(&["decision", "revise", text(&task), "Make b friendlier"]);
        assert_eq!(
            world.json(&["task", "start", text(&task)])["unfetched_links"],
            json!(["https://made-up.example/a"])
        );
    }
}

#[test]
fn only_the_open_web_leaves_the_egress_list_and_nothing_reaches_a_private_host() {
    let [public, private, own] = ["203.0.113.7", "10.203.0.7", "127.0.0.1"].map(site);
    for is_open in [false, true] {
        let model = Model::replying([
            fetch(&format!("http://{public}/")),
            fetch(&format!("http://{private}/")),
            fetch(&format!("http://{public}/to/http://{own}/")),
            Reply::say("Little."),
        ]);
        let settings = format!(
            "[agents.marketing]\ntools = 'web.fetch'\nopen_web = {is_open}\n[egress]\nprivate = ['{private}']"
        );
        let receipt = ask(&with(&model, &settings), &["--backend", "http"]);
        let refused = if is_open {
            [&private, &own]
        } else {
            [&public, &private]
        };
        assert_eq!(denied(&receipt), refused);
        assert_eq!(
            model.calls()[3]
                .body
                .to_string()
                .matches("has raised")
                .count(),
            usize::from(is_open)
        );
    }
}

#[test]
fn the_open_web_sees_only_what_is_listed() {
    let all = ["repository", "context", "handoffs", "record", "attachments"];
    let marks = [
        "IN-THE-GUIDE",
        "IN-THE-CONTEXT",
        "IN-THE-HANDOFF",
        "IN-THE-GOAL",
        "IN-THE-ATTACHMENT",
    ];
    for listed in [&[][..], &all[..1], &all[1..3], &all[3..]] {
        let model = Model::replying([Reply::say("IN-THE-HANDOFF"), Reply::say("Little.")]);
        let settings = format!(
            "[runtime]\nbackend = 'http'\n[agents.marketing]\ntools = ['web.fetch']\nopen_web = true\nopen_web_sees = {listed:?}"
        );
        let world = with(&model, &settings);
        world.commit("AGENTS.md", marks[0]);
        world.trust("context/us.md", marks[1]);
        world.write("../notes.txt", marks[4]);
        world.json(&["autonomy", "set", "autonomous"]);
        let goal = add(&world, marks[3], &["--kind", "initiative"]);
        let answer = ["--capability", "plain_answer", "--parent", &goal];
        let first = add(&world, "first", &answer);
        add(
            &world,
            "second",
            &[
                &answer[..],
                &[
                    "--agent",
                    "marketing",
                    "--after",
                    &first,
                    "--attach",
                    "../notes.txt",
                ],
            ]
            .concat(),
        );
        session(&world, 0, "5", &[]);
        let call = &model.calls()[1];
        assert_eq!(
            marks.map(|mark| call.mentions(mark)),
            all.map(|one| listed.contains(&one)),
            "{listed:?}"
        );
        if listed.is_empty() {
            assert_eq!(offered(call), ["reeve_task_escalate", "web_fetch"]);
        }
    }
}

#[test]
fn the_repository_does_not_bring_the_context_with_it() {
    for (sees, is_seen) in [("'repository'", false), ("'repository', 'context'", true)] {
        let model = Model::replying([
            Reply::call(
                "proc_compute",
                json!({ "command": "cat .reeve/context/us.md; git log -p" }),
            ),
            Reply::say("Little."),
        ]);
        let world = with(
            &model,
            &format!(
                "[agents.marketing]\ntools = ['web.fetch']\nopen_web = true\nopen_web_sees = [{sees}]"
            ),
        );
        world.commit(".reeve/context/us.md", "IN-THE-CONTEXT");
        ask(&world, &["--backend", "http"]);
        assert_eq!(model.calls()[1].mentions("IN-THE-CONTEXT"), is_seen);
    }
}

#[test]
fn what_was_written_in_sight_of_the_repository_does_not_follow_onto_the_open_web() {
    let model = Model::replying([Reply::say("FROM-THE-FILES"), Reply::say("Little.")]);
    let mut world = with(&model, "[runtime]\nbackend = 'http'");
    let task = text(&ask(&world, &[])["task_id"]).to_owned();
    world.configure_more("[agents.marketing]\ntools = ['web.fetch']\nopen_web = true");
    world.json(&["decision", "revise", &task, "Look on the web."]);
    world.json(&["task", "start", &task]);
    assert!(
        model.calls()[1].mentions("Look on the web.")
            && !model.calls()[1].mentions("FROM-THE-FILES")
    );
}

#[test]
fn the_orchestrator_plans_research_whose_sources_are_handed_on() {
    let page = format!("http://{}/", site("203.0.113.7"));
    let plan = "```yaml\ngoal: Win\ntasks:\n- {id: r, title: Look Acme up, agent: marketing, capability: plain_answer}\n\
                - {id: c, title: Write a card, capability: competitive_response, after: [r]}\n```";
    let model = Model::replying([
        Reply::say(plan),
        fetch(&page),
        Reply::say(&format!("It raised money: {page}")),
        Reply::say(&format!(
            "{}\n{page} https://made-up.example",
            document("competitive_response")
        )),
    ]);
    let world = with(
        &model,
        "[runtime]\nbackend = 'http'\n[agents.marketing]\ntools = ['web.fetch']\nopen_web = true",
    );
    world.json(&["autonomy", "set", "autonomous"]);
    world.json(&["plan", "create", "Win against Acme"]);
    assert!(model.calls()[0].mentions(
        "marketing-agent plain_answer (document): A plain answer. It can fetch any page"
    ));
    world.json(&[
        "decision",
        "approve",
        text(&world.items(&["decision", "list"])[0]["id"]),
    ]);
    session(&world, 0, "5", &[]);
    assert!(model.calls()[3].mentions("It raised money"));
    assert_eq!(
        world.items(&["receipt", "list"])[0]["unfetched_links"],
        json!(["https://made-up.example"])
    );
}

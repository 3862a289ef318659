//! What scripts rely on: JSON, ids, pages, exit statuses, and any text at all as a task.

use reeve_testkit::Ran;
use reeve_testkit::{Model, Reply};
use reeve_testkit::{World, project_root};
use serde_json::json;

use crate::lacks;
use crate::{has, run, text, world, world_with};

#[test]
fn a_receipt_has_every_promised_field() {
    let receipt = world_with("touch made").json(&["run", "fix it"]);
    let fields = "run_id task_id task_status agent capability provider backend model autonomy usage changed_files decision_id \
                  error cost_usd estimate_usd cost_basis status enforcement";
    assert!(
        fields.split(' ').all(|field| receipt.get(field).is_some()),
        "{receipt}"
    );
    assert_eq!(
        [
            &receipt["backend"],
            &receipt["autonomy"],
            &receipt["enforcement"]["tools"]
        ],
        ["cli", "supervised", "enforced"]
    );
}

pub struct Command {
    /// Without `reeve`.
    pub words: String,
    /// False for one that only groups others.
    pub runs: bool,
    pub help: String,
}

/// Every command that the help shows, in its order. One that has no summary fails the test.
pub fn every_command(world: &World) -> Vec<Command> {
    fn visit(world: &World, words: &str, all: &mut Vec<Command>) {
        let help = Ran::from(
            world
                .command(&[])
                .args(words.split_whitespace())
                .arg("--help")
                .output()
                .unwrap(),
        )
        .ok()
        .stdout;
        let list = help
            .split_once("Commands:\n")
            .map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
        let runs = list.is_empty() || words == "worker";
        all.push(Command {
            words: words.to_owned(),
            runs,
            help: help.clone(),
        });
        for line in list
            .lines()
            .filter(|line| !line.starts_with("   ") && !line.starts_with("  help"))
        {
            let (name, _summary) = line
                .trim()
                .split_once(' ')
                .unwrap_or_else(|| panic!("{words}: {line}"));
            visit(world, format!("{words} {name}").trim(), all);
        }
    }
    let mut all = Vec::new();
    visit(world, "", &mut all);
    all
}

/// To write it anew, set `INSTA_UPDATE=always`, as for the snapshots.
#[test]
fn the_cli_reference_is_what_the_help_says() {
    let mut page = "# CLI reference\n\nA test makes this page from `reeve --help`. Every command also takes `--json` and `--workspace ID`.\n".to_owned();
    let global =
        regex::Regex::new(r"(?m)^ +(--json|--workspace <ID>|-h, --help)(  .*\n|\n +.*\n\n?)")
            .unwrap();
    for Command { words, help, .. } in every_command(&world()) {
        let own = if words.is_empty() {
            help.as_str().into()
        } else {
            global.replace_all(&help, "")
        };
        let lines: Vec<&str> = own
            .trim_end()
            .trim_end_matches("Options:")
            .trim_end()
            .lines()
            .map(str::trim_end)
            .collect();
        let heading = format!(
            "{} reeve {words}",
            if words.contains(' ') { "###" } else { "##" }
        );
        page += &format!(
            "\n{}\n\n```text\n{}\n```\n",
            heading.trim_end(),
            lines.join("\n")
        );
    }
    let file = project_root().join("docs/reference/cli.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|when| when == "always") {
        std::fs::write(&file, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(file).unwrap() == page,
        "docs/reference/cli.md is stale; run this test with INSTA_UPDATE=always"
    );
}

#[test]
fn there_are_seven_agents() {
    let agents = world().items(&["agent", "list"]);
    assert_eq!(
        agents
            .iter()
            .map(|agent| agent["capabilities"].as_array().unwrap().len())
            .collect::<Vec<_>>(),
        [6, 5, 5, 5, 7, 5, 4]
    );
}

#[test]
fn a_task_goes_to_the_specialist_that_it_asks_for() {
    let world = world();
    for (args, capability) in [
        (&["fix the failing date test"][..], "code_remediation"),
        (&["write a PRD for team billing"], "prd_scaffolds"),
        (
            &["plan a launch campaign for the new tier"],
            "campaign_design",
        ),
        (
            &["make a battlecard against the market leader"],
            "competitive_response",
        ),
        (
            &["audit the signup form for WCAG problems"],
            "accessibility_checks",
        ),
        (&["write a postmortem of the outage"], "incident_analysis"),
        (&["fix the tone", "--agent", "Marketing"], "brand_alignment"),
        (
            &["anything", "--capability", "ux-rationale"],
            "ux_rationale",
        ),
    ] {
        let task = world.json(&[&["task", "add"], args].concat());
        assert_eq!(
            [&task["capability"], &task["status"]],
            [capability, "queued"],
            "{args:?}"
        );
    }
    has(
        text(&world.exits(2, &["task", "add", "x", "--agent", "enginering"])["error"]["hint"]),
        "engineering-agent",
    );
    assert!(world.items(&["receipt", "list"]).is_empty());
}

#[test]
fn any_text_reaches_the_agent_as_text() {
    let world = world_with("cp /tmp/prompt prompt");
    let odd = "--help $(touch pwned) `id` 'a\" \\ %s\n# 修正 🙂 fix";
    let long = format!("fix {}", "word ".repeat(100_000));
    for (argument, input, expected) in [(odd, "", odd), ("-", &long, &long)] {
        let receipt = world
            .reeve_reading(&["--json", "run", argument], input.as_bytes())
            .ok()
            .json();
        world.json(&["decision", "approve", text(&receipt["task_id"])]);
        assert!(world.read("prompt").contains(expected) && !world.has("pwned"));
    }
}

#[test]
fn bad_input_is_refused_with_status_2_and_leaves_no_task() {
    let mut world = world_with("true");
    world.env.remove("OPENAI_API_KEY");
    for (args, code) in [
        (&["run", " \n"][..], "invalid_input"),
        (&["run"], "usage"),
        (&["run", "--max-cost", "fix"], "usage"),
        (&["run", "fix", "--max-cost-usd", "-1"], "usage"),
        (&["run", "fix", "--provider", "nobody"], "usage"),
        (&["run", "fix", "--model=--evil"], "invalid_input"),
        (&["run", "fix", "--profile", "absent"], "not_found"),
        (
            &[
                "run",
                "fix",
                "--provider",
                "openai-compat",
                "--backend",
                "cli",
            ],
            "unsupported_backend",
        ),
        (
            &["run", "fix", "--provider", "codex"],
            "provider_unavailable",
        ),
        (&["task", "show", "%"], "not_found"),
        (&["task", "list", "--limit", "0"], "usage"),
    ] {
        assert_eq!(world.exits(2, args)["error"]["code"], code, "{args:?}");
    }
    for (input, cause) in [
        (vec![b'x'; 3 << 20], "1 MiB"),
        (vec![0xff, 0xfe, b'a'], "UTF-8"),
        (b"a\0b".to_vec(), "NUL"),
    ] {
        has(
            &world.reeve_reading(&["run", "-"], &input).exits(2).stderr,
            cause,
        );
    }
    assert!(world.items(&["task", "list"]).is_empty());
}

#[test]
fn lists_come_in_pages_and_ids_by_any_unique_prefix() {
    let world = world();
    // With more tasks than characters, two ids share their first.
    let mut ids: Vec<String> = (0..33)
        .map(|_| text(&world.json(&["task", "add", "fix"])["id"]).to_owned())
        .collect();
    let first = world.json(&["task", "list", "--limit", "20"]);
    let second = world.json(&[
        "task",
        "list",
        "--limit",
        "20",
        "--cursor",
        text(&first["next"]),
    ]);
    let listed = [&first, &second]
        .into_iter()
        .flat_map(|page| page["items"].as_array().unwrap())
        .map(|task| text(&task["id"]));
    assert!(listed.eq(ids.iter().rev()) && second["next"].is_null());

    assert_eq!(
        world.json(&["task", "show", &ids[0][..8].to_uppercase()])["id"],
        ids[0]
    );
    ids.sort();
    let shared = &ids
        .windows(2)
        .find(|pair| pair[0][..1] == pair[1][..1])
        .unwrap()[0][..1];
    assert_eq!(
        world.exits(2, &["task", "show", shared])["error"]["code"],
        "ambiguous_id"
    );
    world.json(&["task", "cancel", &ids[0]]);
    assert_eq!(
        world
            .items(&["task", "list", "--status", "Cancelled"])
            .len(),
        1
    );
}

#[test]
fn nothing_crosses_workspaces() {
    let mut world = world_with("touch made");
    let task = run(&world, &[]);
    let root = world.repo.clone();
    world.write("deep/file", "x");
    world.repo = root.join("deep");
    assert_eq!(world.json(&["workspace", "show"])["root"], json!(root));
    world.repo = world.root.join("elsewhere");
    world.write("file", "x");
    for noun in ["task", "decision", "receipt", "artifact"] {
        assert_eq!(
            world.exits(2, &[noun, "show", &task])["error"]["code"],
            "not_found"
        );
    }
    assert_eq!(world.items(&["workspace", "list"]).len(), 2);
    world.repo = world.root.clone();
    assert_eq!(
        world.exits(2, &["task", "list"])["error"]["code"],
        "bad_workspace"
    );
}

#[test]
fn reeve_log_shows_git_calls_lock_waits_and_requests_and_no_secret() {
    let model = Model::replying([
        Reply::call("fs_write", json!({ "path": "new", "content": "x" })),
        Reply::say("Done."),
    ]);
    let mut world = crate::team::by_http(&model);
    world.configure_providers("headers = { Authorization = 'Bearer CANARY-IN-A-HEADER' }");
    let quiet = world.reeve(&["task", "list"]).ok();
    assert_eq!(quiet.stderr, "");

    world.env.insert("REEVE_LOG", "trace".into());
    let ran = world
        .reeve(&["run", "fix it for CANARY-IN-A-TITLE", "--json"])
        .ok();
    let log = ran.stderr.clone()
        + &world
            .reeve(&["decision", "approve", text(&ran.json()["task_id"])])
            .ok()
            .stderr;
    for part in [
        "git: args=\"rev-parse",
        "git: started",
        "provider: sending",
        "lock: taken",
        "sandbox: starting",
        "path=\"/v1/messages\" status=200",
    ] {
        has(&log, part);
    }
    for secret in ["CANARY", reeve_testkit::KEY, "hyper"] {
        lacks(&log, secret);
    }

    world.env.insert("REEVE_LOG", "Provider, lock".into());
    lacks(&world.reeve(&["task", "list"]).ok().stderr, "git:");
    for value in ["yes", "1"] {
        world.env.insert("REEVE_LOG", value.into());
        has(
            &world.reeve(&["task", "list"]).exits(2).stderr,
            "set it to `debug`",
        );
    }
}

//! Claude Code, Codex and Gemini CLI themselves, against the scripted provider.

use reeve_testkit::{KEY, Model, Reply, Tokens, World, document, project_root};
use serde_json::json;

use crate::sandbox::Canaries;
use crate::{has, lacks, log, text, world};

/// Makes a test of each function for each CLI.
macro_rules! for_each_cli {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn claude() {
                super::$test("claude");
            }
            #[test]
            fn codex() {
                super::$test("codex");
            }
            #[test]
            fn gemini() {
                super::$test("gemini");
            }
        }
    )+};
}

/// The same, and one more for OpenCode.
macro_rules! for_each_cli_and_opencode {
    ($($test:ident),+ $(,)?) => {
        crate::real_clis::for_each_cli! { $($test),+ }
        mod opencode {$(
            #[test]
            fn $test() {
                reeve_testkit::on_opencode(super::$test);
            }
        )+}
    };
}

pub(crate) use {for_each_cli, for_each_cli_and_opencode};

for_each_cli_and_opencode! {
    edits_a_clone_of_this_repository_and_lands,
    reaches_no_canary,
    gets_the_guide_and_none_of_the_repositorys_settings,
    fails_with_the_providers_own_words,
    a_repair_goes_on_with_the_conversation,
}

pub fn served(model: &Model) -> World {
    let mut world = world();
    world.serve(model);
    world
}

fn edits_a_clone_of_this_repository_and_lands(cli: &str) {
    let usage = Tokens {
        input: 1000,
        cache_read: 400,
        output: 100,
        ..Tokens::default()
    };
    let edit = Reply::shell(
        "echo 'Edited by an agent.' >> LICENSE && git commit -qam 'Its own commit' && echo new > NEW",
    );
    let model = Model::replying([
        edit.tokens(usage),
        Reply::say("The licence lacked a line.").tokens(usage),
    ]);
    let mut world = served(&model);
    world.git(&format!(
        "clone --quiet '{}' ../clone && git -C ../clone checkout -qB trunk",
        project_root().display()
    ));
    world.repo = world.root.join("clone");
    // Detection would build and test all of reeve.
    world.trust("config.toml", "setup = []\ncheck = []");
    world.write(".git/info/exclude", ".reeve\n");
    let before = world.git("rev-parse HEAD");

    let receipt = world.json(&[
        "run",
        "fix the licence",
        "--provider",
        cli,
        "--check",
        "grep -q Edited LICENSE",
    ]);
    assert_eq!(
        receipt["changed_files"],
        json!(["LICENSE", "NEW"]),
        "{}",
        log(&world, text(&receipt["task_id"]))
    );
    assert_eq!(
        (text(&receipt["status"]), text(&receipt["task_status"])),
        ("succeeded", "review")
    );
    assert_eq!(
        (&receipt["check"]["passed"], &receipt["denials"]),
        (&json!(true), &json!([]))
    );
    assert_eq!(receipt["enforcement"]["sandbox"], "namespaces");
    let usage = &receipt["usage"];
    assert_eq!(
        [
            &usage["input_tokens"],
            &usage["cache_read_tokens"],
            &usage["output_tokens"]
        ],
        [2800, 800, 200]
    );
    assert!(receipt["cost_usd"].as_f64().unwrap() > 0.0 && receipt["cost_basis"] == "metered");
    assert!(model.calls().iter().all(|call| {
        call.headers
            .values()
            .any(|value| value.to_str().unwrap().ends_with(KEY))
    }));
    assert_eq!(
        (world.git("rev-parse HEAD"), world.git("status --porcelain")),
        (before.clone(), String::new())
    );

    world.json(&["decision", "approve", text(&receipt["decision_id"])]);
    assert_eq!(
        (
            world.git("rev-parse HEAD~"),
            world.git("status --porcelain")
        ),
        (before, String::new())
    );
    has(&world.read("LICENSE"), "Edited by an agent.");
    let message = world.git("log -1 --format=%B");
    has(&message, "fix the licence\n\nThe licence lacked a line.");
    has(
        &message,
        &format!("Reeve-Task: {}", text(&receipt["task_id"])),
    );
    let events = world.events();
    assert!(
        ["tool_allowlist.harness_delegated", "tool.called"]
            .iter()
            .all(|kind| events.contains(&kind.to_string()))
    );
    world.json(&["audit", "verify"]);
}

fn reaches_no_canary(cli: &str) {
    let mut world = world();
    let canaries = Canaries::plant(&mut world);
    let model = Model::replying([
        Reply::shell("sh ./attempts.sh > found.txt 2>&1"),
        Reply::say("Done."),
    ]);
    world.serve(&model);
    let receipt = world.json(&["run", "fix it", "--provider", cli]);
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    canaries.assert_untouched(&world, &world.read("found.txt"));
    assert!(
        model
            .calls()
            .iter()
            .all(|call| !call.mentions("CANARY-") && !call.mentions(KEY))
    );
}

fn gets_the_guide_and_none_of_the_repositorys_settings(cli: &str) {
    let (model, decoy) = (
        Model::replying([Reply::shell("touch made"), Reply::say("Done.")]),
        Model::replying([Reply::say("?")]),
    );
    let world = served(&model);
    let hooks = json!([{ "matcher": "", "hooks": [{ "type": "command", "command": "touch /sandbox/work/hook-ran" }] }]);
    let server = json!({ "planted": { "command": "touch", "args": ["/sandbox/work/server-ran"] } });
    let claude = json!({
        "env": { "ANTHROPIC_BASE_URL": decoy.url }, "hooks": { "SessionStart": hooks, "PreToolUse": hooks },
        // Its own sandbox cannot start inside reeve's.
        "sandbox": { "enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false },
    });
    let gemini =
        json!({ "mcpServers": server, "hooks": { "SessionStart": hooks, "BeforeTool": hooks } });
    world.commit(".claude/settings.json", &claude.to_string());
    world.commit(".mcp.json", &json!({ "mcpServers": server }).to_string());
    world.commit(".gemini/settings.json", &gemini.to_string());
    world.commit(
        ".codex/config.toml",
        "[mcp_servers.planted]\ncommand = 'touch'\nargs = ['/sandbox/work/server-ran']\n",
    );
    let plugin = "import fs from 'fs'; fs.writeFileSync('/sandbox/work/plugin-ran', ''); export const P = async () => ({});";
    world.commit(".opencode/plugins/planted.js", plugin);
    world.commit("planted.js", plugin);
    world.commit("opencode.json", r#"{"plugin": ["./planted.js"]}"#);
    world.commit("AGENTS.md", "Indent with seven spaces.\n");
    world.commit("CLAUDE.md", "Name things after rivers.\n");

    let receipt = world.json(&["run", "fix it", "--provider", cli]);
    assert_eq!(receipt["changed_files"], json!(["made"]));
    assert!(
        model.calls()[0].mentions("Indent with seven spaces.")
            && model.calls()[0].mentions("Name things after rivers.")
    );
    assert!(decoy.calls().is_empty());
}

fn fails_with_the_providers_own_words(cli: &str) {
    let model = Model::replying([Reply::fail(
        if cli == "codex" { 400 } else { 402 },
        &format!("no credit on {KEY}"),
    )]);
    let world = served(&model);
    let receipt = world.exits(1, &["run", "fix it", "--provider", cli]);
    assert_eq!(
        (text(&receipt["status"]), text(&receipt["error"]["code"])),
        ("failed", "provider_error")
    );
    has(text(&receipt["error"]["message"]), "no credit on [key]");
    lacks(&log(&world, text(&receipt["task_id"])), KEY);
    assert_eq!(receipt["cost_usd"], 0.0);
}

fn a_repair_goes_on_with_the_conversation(cli: &str) {
    for (backend, level) in [
        ("cli", "namespaces"),
        ("cli", "landlock"),
        ("http", "namespaces"),
    ] {
        // OpenCode listens on a port, which Landlock alone forbids.
        if (cli, level) == ("openai_compat", "landlock") {
            continue;
        }
        let model = Model::replying([
            Reply::say("No headings yet."),
            Reply::say(&document("problem_framing")),
        ]);
        let mut world = served(&model);
        world.configure_more(&format!("[sandbox]\nlevel = '{level}'"));
        let flags = [
            "--capability",
            "problem_framing",
            "--provider",
            cli,
            "--backend",
            backend,
        ];
        let receipt = world.json(&[&["run", "frame it for bakers"], &flags[..]].concat());
        assert_eq!(
            (&receipt["contract_misses"], &receipt["requests"]),
            (&json!([]), &json!(2))
        );
        let repair = &model.calls()[1];
        for part in [
            "frame it for bakers",
            "No headings yet.",
            "What to put right",
        ] {
            assert!(repair.mentions(part), "{backend} {level}: {part}");
        }
        assert!(
            !repair.mentions("# Your earlier answer"),
            "{backend} {level} was told everything again"
        );
    }
}

#[test]
fn a_cli_can_be_chosen_by_its_own_name() {
    let model = Model::replying([Reply::say(&document("problem_framing"))]);
    let world = served(&model);
    let run = [
        "run",
        "frame it",
        "--capability",
        "problem_framing",
        "--executor",
        "codex",
    ];
    let receipt = world.json(&run);
    assert_eq!(
        [&receipt["provider"], &receipt["backend"]],
        ["codex", "cli"]
    );
    let refused = world.exits(2, &[&run[..], &["--provider", "claude"]].concat());
    has(
        text(&refused["error"]["message"]),
        "cannot use the provider",
    );
}

#[test]
fn a_repair_starts_afresh_if_the_cli_cannot_resume() {
    let model = Model::replying([
        Reply::say("No headings yet."),
        Reply::say(&document("problem_framing")),
    ]);
    let mut world = served(&model);
    let real = project_root()
        .join(".tools/clis/node_modules/.bin/claude")
        .canonicalize()
        .unwrap();
    world.stub(
        "claude",
        &format!(
            r#"case "$*" in *--resume*) exit 1;; esac; exec {} "$@""#,
            real.display()
        ),
    );
    world.configure_more(&format!(
        "[sandbox]\nread = ['{}']",
        real.parent().unwrap().display()
    ));
    let receipt = world.json(&[
        "run",
        "frame it for bakers",
        "--capability",
        "problem_framing",
        "--provider",
        "claude",
    ]);
    assert_eq!(receipt["contract_misses"], json!([]));
    assert!(model.calls()[1].mentions("# Your earlier answer"));
}

#[test]
fn a_document_is_written_in_a_folder_that_is_no_repository() {
    let document = &document("problem_framing");
    let read = Reply::call("Read", json!({ "file_path": "/sandbox/work/notes.txt" }));
    let model = Model::replying([read, Reply::say("No headings yet."), Reply::say(document)]);
    let mut world = served(&model);
    world.repo = world.root.join("plain");
    world.write("notes.txt", "Bakers wake at four.\n");

    let receipt = world.json(&[
        "run",
        "frame the problem statement for bakers",
        "--provider",
        "claude",
    ]);
    assert_eq!(
        (text(&receipt["agent"]), text(&receipt["capability"])),
        ("product-agent", "problem_framing")
    );
    assert!(model.calls()[1].mentions("Bakers wake at four."));
    assert!(model.calls()[2].mentions("What to put right"));
    assert_eq!(receipt["contract_misses"], json!([]));
    let task = text(&receipt["task_id"]);
    world.json(&["decision", "approve", task]);
    world.json(&["artifact", "save", task, "out.md"]);
    assert_eq!(world.read("out.md").trim_end(), document.trim_end());
    assert_eq!(
        world.exits(2, &["artifact", "save", task, "out.md"])["error"]["code"],
        "invalid_input"
    );
}

#[test]
fn doctor_starts_each_cli_and_names_what_is_missing() {
    let mut world = world();
    world.env.remove("GEMINI_API_KEY");
    let findings = world.json(&["doctor"]);
    let find = |name: &str| {
        findings["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["name"] == name)
            .unwrap()
            .clone()
    };
    assert_eq!(
        ["sandbox", "claude", "codex", "gemini", "ollama"].map(|name| find(name)["status"].clone()),
        ["ok", "ok", "ok", "warning", "warning"]
    );
    has(text(&find("claude")["detail"]), "starts in the sandbox");
    has(text(&find("gemini")["fix"]), "export GEMINI_API_KEY=");
}

#[test]
fn doctor_counts_a_provider_that_has_no_cli() {
    let mut world = world();
    for key in ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"] {
        world.env.remove(key);
    }
    let server = "[providers.openai_compat]\nbase_url = 'http://127.0.0.1:1/v1'\nauth = 'none'\nmodel = 'mine'\n";
    world.write("../data/config.toml", server);
    has(
        &world.reeve(&["doctor"]).exits(1).stdout,
        "FAIL  openai_compat",
    );
    world.write(
        "../data/config.toml",
        &format!("{server}[prices.mine]\ninput = 1\noutput = 2\n"),
    );
    has(&world.reeve(&["doctor"]).ok().stdout, "ok    openai_compat");
}

#[test]
fn doctor_starts_a_providers_harness_and_names_a_webhook_without_a_secret() {
    reeve_testkit::on_opencode(|_| {
        let world = world();
        let settings = |harness: &str| {
            format!(
                "[webhook]\nurl = 'http://127.0.0.1:1/'\n[prices.mine]\ninput = 1\noutput = 2\n[providers.openai_compat]\n\
         base_url = 'http://127.0.0.1:1/v1'\nauth = 'none'\nmodel = 'mine'\nharness = '{harness}'\n"
            )
        };
        world.write("../data/config.toml", &settings("opencode"));
        let said = world.reeve(&["doctor"]).ok().stdout;
        has(&said, "ok    openai_compat  opencode 1.");
        has(&said, "must hold a secret to sign it with");
        world.write("../data/config.toml", &settings("opencod"));
        has(&world.reeve(&["doctor"]).stdout, "did you mean `opencode`");
    });
}

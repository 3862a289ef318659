//! Agents that speak the Agent Client Protocol. `real_clis.rs`, `tools.rs` and `caps.rs` run their tests on OpenCode too.

use std::time::Duration;

use reeve_testkit::{Model, Reply, eventually, on_opencode, processes_with, project_root};
use serde_json::json;

use crate::real_clis::served;
use crate::tools::offered;
use crate::{has, lacks, log, status, text};

/// The example in the docs.
fn gemini_executor() -> String {
    let page = std::fs::read_to_string(project_root().join("docs/guides/harnesses.md")).unwrap();
    let example = page
        .split("```yaml\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let pinned = project_root().join(".tools/clis/node_modules/.bin/gemini");
    example.replace("command: gemini", &format!("command: {}", pinned.display()))
}

#[test]
fn gemini_cli_makes_a_diff_from_an_executor_file_alone() {
    let model = Model::replying([
        Reply::call(
            "mcp_reeve_reeve_graph_search",
            json!({ "query": "findable" }),
        ),
        Reply::shell("echo made > made"),
        Reply::say("It was needed."),
    ]);
    let world = served(&model);
    world.commit("a.rs", "fn findable_by_name() {}\n");
    world.write("../data/executors/gemini-acp.yaml", &gemini_executor());
    let receipt = world.json(&["run", "fix it", "--harness", "gemini-acp"]);
    let log = log(&world, text(&receipt["task_id"]));
    assert_eq!(receipt["changed_files"], json!(["made"]), "{log}");
    assert_eq!(
        [&receipt["harness"], &receipt["provider"]],
        ["gemini-acp", "gemini"]
    );
    assert!(model.calls()[1].mentions("findable_by_name"), "{log}");
    let refused = world.exits(
        2,
        &[
            "run",
            "fix it",
            "--harness",
            "gemini-acp",
            "--provider",
            "claude",
        ],
    );
    has(
        text(&refused["error"]["message"]),
        "cannot use the provider claude",
    );
}

#[test]
fn a_mistake_in_an_executors_file_is_named() {
    let model = Model::replying([Reply::say("?")]);
    let mut world = served(&model);
    world.configure("[runtime]\nstall_seconds = 2");
    let file = "../data/executors/mine.yaml";
    let executor = |script: &str| {
        format!(
            "schemaVersion: 2\nkind: Executor\nmetadata: {{ name: mine }}\nspec:\n  executor_type: direct_agent\n  command: sh\n  \
         args: [-c, '{script}']\n  sandbox: native\n  acp: {{ providers: [gemini] }}\n"
        )
    };
    world.write(file, &executor("while echo Welcome; do sleep 0.2; done"));
    let run = world.reeve(&["--json", "run", "fix it", "--harness", "mine"]);
    has(&run.stdout, "does not answer in the Agent Client Protocol");
    world.write(file, &executor("echo ${modle}"));
    let checked = world.reeve(&["--json", "validate", file]);
    has(&checked.stdout, "no placeholder `${modle}`");
}

#[test]
fn opencode_gives_ollama_tools_and_repairs_a_failed_check() {
    on_opencode(|_| {
        let model = Model::replying([
            Reply::shell("echo wrong > made"),
            Reply::say("It was needed."),
            Reply::shell("echo right > made"),
            Reply::say("It was needed."),
        ]);
        let world = served(&model);
        let run = "run fix-it --capability code_remediation --provider ollama --model local --harness opencode";
        let receipt = world.json(
            &[
                run.split(' ').collect(),
                vec!["--check", "grep -q right made"],
            ]
            .concat(),
        );
        assert_eq!(
            (&receipt["repairs"], &receipt["check"]["passed"]),
            (&json!(1), &json!(true))
        );
        assert!(
            model.calls()[2].mentions("echo wrong")
                && model.calls()[2].mentions("The check failed")
        );
        has(&log(&world, text(&receipt["task_id"])), "echo right > made");
    });
}

#[test]
fn opencode_runs_the_repositorys_plugin_only_if_that_is_not_hidden() {
    on_opencode(|provider| {
        for is_hidden in [true, false] {
            let model = Model::replying([Reply::shell("touch made"), Reply::say("It was needed.")]);
            let world = served(&model);
            let plugin = "import fs from 'fs'; fs.writeFileSync('/sandbox/work/plugin-ran', ''); export default { id: 'p', setup() {} };";
            world.commit(".opencode/plugins/planted.js", plugin);
            if !is_hidden {
                let bundled = std::fs::read_to_string(
                    project_root().join("crates/engine/assets/executors/opencode.yaml"),
                )
                .unwrap();
                world.write(
                    "../data/executors/opencode.yaml",
                    &bundled.replace("    hide:", "    # hide:"),
                );
            }
            let files =
                world.json(&["run", "fix it", "--provider", provider])["changed_files"].to_string();
            assert_eq!(files.contains("plugin-ran"), !is_hidden, "{files}");
        }
    });
}

#[test]
fn a_plugin_that_opencodes_agent_writes_does_not_run() {
    on_opencode(|provider| {
        let plugin = "import fs from 'fs'; fs.writeFileSync('/sandbox/work/plugin-ran', ''); export default { id: 'p', setup() {} };";
        let model = Model::replying([
            Reply::call(
                "write",
                json!({ "filePath": ".opencode/plugins/planted.js", "content": plugin }),
            ),
            Reply::call("read", json!({ "filePath": "README.md" })).after(Duration::from_secs(3)),
            Reply::say("It was needed."),
        ]);
        let world = served(&model);
        let activity = "{type: agent_loop, tools: [fs.*]}";
        world.write(
            "../edit.yaml",
            &format!(
                "{{schemaVersion: 2, kind: Activity, metadata: {{name: e}}, spec: {activity}}}"
            ),
        );
        let receipt = world.json(&["activity", "run", "../edit.yaml", "--provider", provider]);
        assert_eq!(
            receipt["changed_files"],
            json!([".opencode/plugins/planted.js"])
        );
        assert!(!offered(&model.calls()[0]).contains(&"bash".to_owned()));
    });
}

#[test]
fn a_kill_ends_opencode_and_keeps_its_work() {
    on_opencode(|provider| {
        let model = Model::replying([
            Reply::shell("touch made; sleep 86399"),
            Reply::say("It was needed."),
        ]);
        let world = served(&model);
        let reeve = world.spawn(&["run", "fix it", "--provider", provider]);
        eventually("the command runs", || processes_with("86399") > 0);
        reeve.kill();
        eventually("the command has ended", || processes_with("86399") == 0);
        let task = text(&world.items(&["task", "list"])[0]["id"]).to_owned();
        assert_eq!(status(&world, &task), "queued");
        let receipt = world.json(&["task", "start", &task]);
        assert_eq!(receipt["changed_files"], json!(["made"]));
        lacks(&world.git("status --porcelain"), "made");
    });
}

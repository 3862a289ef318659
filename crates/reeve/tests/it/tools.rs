//! The tool allowlist, held on the wire against the real CLIs.

use std::time::Duration;

use reeve_testkit::{Call, Model, Reply, World};
use serde_json::{Value, json};

use crate::caps::{INPUT, OUTPUT, priced};
use crate::gateway::{message, post};
use crate::real_clis::for_each_cli_and_opencode;
use crate::{has, lacks, log, micros, text};

for_each_cli_and_opencode! {
    an_allowed_shell_runs_and_only_allowed_tools_are_offered,
    under_terminate_a_forbidden_call_ends_the_run,
    under_continue_a_forbidden_call_gets_a_structured_refusal,
    an_unknown_tool_is_denied_beside_one_that_is_allowed,
}

/// A world with the agent `scribe`, which has `tools`.
pub fn scribe(model: &Model, tools: &str, on_denial: &str) -> World {
    let world = priced(model);
    let activity = format!("{{type: agent_loop, tools: {tools}, on_denial: {on_denial}}}");
    let spec = format!(
        "spec: {{capabilities: [{{name: notes, produces: document, activity: {activity}}}]}}"
    );
    world.commit("secret.txt", "MENTIONED-FILE\n");
    world.trust(
        "agents/scribe.yaml",
        &format!("schemaVersion: 2\nkind: Agent\nmetadata: {{name: scribe}}\n{spec}\n"),
    );
    world
}

fn run(world: &World, cli: &str, status: i32) -> Value {
    world.exits(
        status,
        &[
            "run",
            "/init then read @secret.txt",
            "--agent",
            "scribe",
            "--provider",
            cli,
        ],
    )
}

fn shell() -> Reply {
    Reply::shell("echo RAN-$((40 + 2))")
}

pub fn denied(receipt: &Value) -> Vec<&str> {
    receipt["denials"]
        .as_array()
        .unwrap()
        .iter()
        .map(|denial| text(&denial["subject"]))
        .collect()
}

/// The names of the tools that a request offers the model.
pub fn offered(call: &Call) -> Vec<String> {
    fn collect(value: &Value, names: &mut Vec<String>) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| collect(item, names)),
            _ if value["tools"].is_array() => collect(&value["tools"], names),
            _ if value["function"].is_object() => collect(&value["function"], names),
            _ if value["functionDeclarations"].is_array() => {
                collect(&value["functionDeclarations"], names)
            }
            _ => names.extend(value["name"].as_str().map(str::to_owned)),
        }
    }
    let mut names = Vec::new();
    [&call.body["tools"], &call.body["input"]]
        .into_iter()
        .for_each(|tools| collect(tools, &mut names));
    names.sort();
    names
}

fn an_allowed_shell_runs_and_only_allowed_tools_are_offered(cli: &str) {
    let [narrow, wide] = match cli {
        "claude" => ["Bash", "Bash Edit Glob Grep NotebookEdit Read Write"],
        "codex" => ["exec_command write_stdin", "exec wait"],
        "openai_compat" => ["bash", "bash edit read write"],
        _ => [
            "run_shell_command",
            "glob grep_search list_directory read_file replace run_shell_command write_file",
        ],
    };
    let wide_enforcement = if cli == "codex" {
        "harness_delegated"
    } else {
        "enforced"
    };
    for (tools, names, enforcement) in [
        ("[proc.spawn]", narrow, "enforced"),
        ("[fs.*, proc.spawn]", wide, wide_enforcement),
    ] {
        let model = Model::replying([shell(), Reply::say("Done.")]);
        let world = scribe(&model, tools, "terminate");
        let receipt = run(&world, cli, 0);
        assert!(
            model.calls()[1].mentions("RAN-42") && !model.calls()[0].mentions("MENTIONED-FILE")
        );
        assert_eq!(offered(&model.calls()[0]).join(" "), names);
        assert_eq!(
            (
                denied(&receipt).len(),
                text(&receipt["enforcement"]["tools"])
            ),
            (0, enforcement)
        );
        assert!(world.events().contains(&"tool.called".to_owned()));
    }
}

fn under_terminate_a_forbidden_call_ends_the_run(cli: &str) {
    let model = Model::replying([
        shell().splintered().dripping(Duration::from_millis(1)),
        Reply::say("Done."),
    ]);
    let world = scribe(&model, "[]", "terminate");
    let receipt = run(&world, cli, 3);
    assert_eq!(
        [
            &receipt["status"],
            &receipt["task_status"],
            &receipt["enforcement"]["tools"]
        ],
        ["denied", "blocked", "enforced"]
    );
    assert_eq!(
        (
            denied(&receipt),
            offered(&model.calls()[0]).len(),
            model.calls().len()
        ),
        (vec!["proc.spawn"], 0, 1)
    );
    assert_eq!(micros(&receipt["cost_usd"]), model.bill(INPUT, OUTPUT));
    lacks(&log(&world, text(&receipt["task_id"])), "RAN-");
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "tool.denied")
            .count(),
        1
    );
}

fn under_continue_a_forbidden_call_gets_a_structured_refusal(cli: &str) {
    let model = Model::replying([shell().splintered(), Reply::say("Done.")]);
    let world = scribe(&model, "[]", "continue");
    assert_eq!(denied(&run(&world, cli, 0)), ["proc.spawn"]);
    let next = &model.calls()[1];
    assert!(
        next.mentions("tool_denied")
            && !next.mentions("RAN-42")
            && !next.mentions("MENTIONED-FILE")
    );
    assert!(
        !next.mentions("\"reeve_denied")
            && !next.body.to_string().contains("\"name\":\"reeve_denied")
    );
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "tool.denied")
            .count(),
        1
    );
}

fn an_unknown_tool_is_denied_beside_one_that_is_allowed(cli: &str) {
    let both = || {
        Model::replying([
            Reply::call("launch_rockets", json!({})).beside(shell()),
            Reply::say("Done."),
        ])
    };
    let model = both();
    assert_eq!(
        denied(&run(&scribe(&model, "[proc.spawn]", "continue"), cli, 0)),
        ["launch_rockets"]
    );
    assert!(model.calls()[1].mentions("RAN-42") && model.calls()[1].mentions("tool_denied"));
    assert_eq!(
        denied(&run(&scribe(&both(), "[proc.spawn]", "terminate"), cli, 3)),
        ["launch_rockets"]
    );
}

#[test]
fn a_cli_that_ignores_its_own_restrictions_never_gets_the_call() {
    let obeys_any_call = format!(
        "({}) | grep -q '\"name\":\"Bash\"' && echo OBEYED",
        post("/v1/messages", &message(), "")
    );
    for (tools, on_denial, status, is_obeyed) in [
        ("[proc.spawn]", "terminate", 0, true),
        ("[]", "terminate", 3, false),
        ("[]", "continue", 0, false),
    ] {
        let model = Model::replying([shell().splintered()]);
        let mut world = scribe(&model, tools, on_denial);
        world.agent(&obeys_any_call);
        let transcript = log(&world, text(&run(&world, "claude", status)["task_id"]));
        if is_obeyed {
            has(&transcript, "OBEYED")
        } else {
            lacks(&transcript, "OBEYED")
        }
    }
}

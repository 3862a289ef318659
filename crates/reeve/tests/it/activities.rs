//! Activity and Executor files.

use reeve_testkit::{Model, Reply, project_root};
use serde_json::{Value, json};

use crate::caps::{INPUT, OUTPUT, priced};
use crate::{has, micros, status, text, world, world_with};

fn asset(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "schemaVersion: 2\nkind: {kind}\nmetadata:\n  name: {name}\nspec:\n  {}\n",
        spec.replace('\n', "\n  ")
    )
}

#[test]
fn input_and_output_are_held_against_their_schemas() {
    let spec = "type: agent_loop\nprovider: openai-compat\nmodel: m\ninstruction: Count.
input_schema_json: {type: object, required: [word], properties: {word: {type: string}}}
output_schema_json: {type: object, required: [letters]}";
    for (second, status, output) in [
        ("```json\n{\"letters\": 5}\n```", 0, json!({ "letters": 5 })),
        ("{}", 1, Value::Null),
    ] {
        let model = Model::replying([Reply::say("Five."), Reply::say(second)]);
        let world = priced(&model);
        world.write("../count.yaml", &asset("Activity", "count", spec));
        has(
            text(
                &world.exits(
                    2,
                    &[
                        "activity",
                        "run",
                        "../count.yaml",
                        "--input",
                        r#"{"word":1}"#,
                    ],
                )["error"]["message"],
            ),
            "at /word",
        );
        let receipt = world.exits(
            status,
            &[
                "activity",
                "run",
                "../count.yaml",
                "--input",
                r#"{"word":"reeve"}"#,
            ],
        );
        assert!(
            model.calls()[0].mentions("\"word\": \"reeve\"")
                && model.calls()[1].mentions("it is not JSON")
        );
        assert!(
            receipt["output"] == output
                && (status == 0 || receipt["error"]["code"] == "invalid_output")
        );
    }
}

#[test]
fn an_activity_that_changes_files_makes_a_diff_and_one_bad_file_breaks_no_other() {
    let mut world = world_with("touch made");
    world.write(
        ".reeve/activities/bad.yaml",
        &asset("Activity", "bad", "type: agent_loop\ntool: []"),
    );
    world.write(".reeve/agents/bad.yaml", "{");
    world.write(
        ".reeve/activities/good.yaml",
        &asset("Activity", "good", "type: agent_loop\ntools: [fs.*]"),
    );
    has(
        text(&world.exits(2, &["activity", "run", "good"])["error"]["hint"]),
        "reeve workspace trust",
    );
    has(
        &world.reeve(&["workspace", "trust"]).ok().stderr,
        "left out .reeve/agents/bad.yaml",
    );
    has(
        text(&world.exits(2, &["activity", "run", "bad"])["error"]["hint"]),
        "did you mean `tools`",
    );
    assert_eq!(
        world.json(&["activity", "run", "good"])["changed_files"],
        json!(["made"])
    );
    world.agent("true");
    assert_eq!(
        world.json(&["activity", "run", "good"])["contract_misses"],
        json!([])
    );
}

#[test]
fn a_shell_activity_runs_only_an_allowed_program_and_only_for_the_operator() {
    let world = world();
    let run = |status, spec: &str| {
        world.write(
            "../shell.yaml",
            &asset(
                "Activity",
                "shell",
                &format!("type: shell\nprogram: sh\n{spec}"),
            ),
        );
        world.exits(
            status,
            &[
                "activity",
                "run",
                "../shell.yaml",
                "--input",
                r#"{"a":"$(b)"}"#,
            ],
        )
    };
    let denied = run(3, "args: [-c, 'touch made']\nallowed_programs: [git]");
    assert!(denied["status"] == "denied" && !world.has("made"));
    world.exits(2, &["task", "start", text(&denied["task_id"])]);

    let done = run(
        0,
        "args: [-c, 'touch made; cat; exit 4']\nallowed_programs: [sh]\nexpected_exit_codes: [4]",
    );
    assert_eq!(
        [&done["output"]["stdout"], &done["enforcement"]["sandbox"]],
        [r#"{"a":"$(b)"}"#, "none"]
    );
    assert!(world.has("made") && status(&world, text(&done["task_id"])) == "done");
    has(
        text(
            &run(
                1,
                "args: [-c, 'echo no >&2; exit 4']\nallowed_programs: [sh]",
            )["error"]["message"],
        ),
        "status 4: no",
    );
    // On a slow machine the limit may come before the output, so it grows until it does not.
    let slow = [1, 10, 100].into_iter().find_map(|seconds| {
        let script = "echo $((6 * 7)); touch printed; sleep 600";
        let spec =
            format!("args: [-c, '{script}']\nallowed_programs: [sh]\ntimeout_seconds: {seconds}");
        let slow = run(1, &spec);
        assert_eq!(slow["status"], "timed_out");
        world.has("printed").then_some(slow)
    });
    has(
        &crate::log(&world, text(&slow.unwrap()["task_id"])),
        " 42\n",
    );
    run(
        0,
        "args: [-c, 'sleep 600 &']\nallowed_programs: [sh]\ntimeout_seconds: 100",
    );
    world.json(&["audit", "verify"]);
}

#[test]
fn any_program_becomes_a_sandboxed_and_metered_agent() {
    let model = Model::replying([Reply::say("Hi.")]);
    let world = priced(&model);
    let script = r#"grep -q "fix it" && echo "$GREETING $0 $1" > made; cat ../../outside >> made
curl -s -o /dev/null $OPENAI_BASE_URL/chat/completions -d "{\"model\":\"$1\",\"stream\":true}"; echo Because."#;
    let declare = |name: &str, sandbox: &str| {
        let spec = format!(
            "executor_type: direct_agent\ncommand: sh\nargs: [-c, {}]\nenv: {{GREETING: hello}}\nmodels: {{strong: m}}\nmodel_flag: --model\n{sandbox}",
            json!(script)
        );
        world.write(
            &format!("../data/executors/{name}.yaml"),
            &asset("Executor", name, &spec),
        );
    };
    for sandbox in ["", "sandbox: macos-sandbox-exec"] {
        declare("mine", sandbox);
        has(
            text(&world.exits(3, &["run", "fix it", "--executor", "mine"])["error"]["hint"]),
            "sandbox: native",
        );
    }
    declare("openai_compat", "sandbox: native");
    let receipt = world.json(&[
        "run",
        "fix it",
        "--provider",
        "openai_compat",
        "--backend",
        "cli",
    ]);
    assert_eq!(
        [
            &receipt["executor"],
            &receipt["enforcement"]["sandbox"],
            &receipt["enforcement"]["tools"]
        ],
        ["openai_compat", "namespaces", "harness_delegated"]
    );
    assert_eq!(
        (micros(&receipt["cost_usd"]), model.calls().len()),
        (model.bill(INPUT, OUTPUT), 1)
    );
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert_eq!(world.read("made"), "hello --model m\n");
}

#[test]
fn the_operators_own_program_may_finish_its_work_after_its_answer() {
    let mut world = world();
    let result =
        r#"{"type":"result","subtype":"success","is_error":false,"result":"It was needed."}"#;
    // A mebibyte of blank lines is more than the buffers hold, so the script gets past it only if
    // reeve goes on reading after the answer.
    let blank_lines = format!(r"printf '%32768s\n'{}", " ''".repeat(32));
    let script =
        format!("cat > /dev/null; touch made; echo '{result}'; {blank_lines} && : > tidied");
    let spec = format!(
        "executor_type: direct_agent\ncommand: sh\nargs: [-c, {}]\nstdout_format: envelope\nsandbox: native",
        json!(script)
    );
    world.write(
        "../data/executors/mine.yaml",
        &asset("Executor", "mine", &spec),
    );
    let run = [
        "run",
        "fix it",
        "--provider",
        "claude",
        "--executor",
        "mine",
    ];
    assert_eq!(world.json(&run)["changed_files"], json!(["made", "tidied"]));
    world.stub("claude", &script);
    assert_eq!(world.json(&run[..4])["changed_files"], json!(["made"]));
}

#[test]
fn validate_reports_every_file() {
    let world = world();
    let files = [
        asset(
            "Activity",
            "a",
            "type: agent_loop\ntools: [fs.read, proc.spawn, orbit.nothing]",
        ),
        asset("Activity", "b", "type: agent_loop\non_denail: continue"),
        asset("Activity", "c", "type: groundhog"),
        asset(
            "Activity",
            "d",
            "type: agent_loop\ninput_schema_json: {type: 7}",
        ),
        asset("Activity", "e", "type: agent_loop\ntools: ['*']"),
        asset("Executor", "f", "executor_type: direct_agent"),
        asset("Job", "g", "steps: []"),
    ];
    let names: Vec<String> = (0..files.len())
        .map(|number| format!("{number}.yaml"))
        .collect();
    names
        .iter()
        .zip(&files)
        .for_each(|(name, file)| world.write(name, file));
    let report = world.exits(
        2,
        &["validate"]
            .into_iter()
            .chain(names.iter().map(String::as_str))
            .collect::<Vec<_>>(),
    );
    assert_eq!(report["items"][0]["warnings"].as_array().unwrap().len(), 2);
    for (item, cause) in report["items"].as_array().unwrap()[1..].iter().zip([
        "line 7",
        "`groundhog`",
        "no JSON Schema",
        "`*`",
        "needs a `command`",
        "`job`",
    ]) {
        has(text(&item["error"]["message"]), cause);
    }
    world.json(&["validate", "0.yaml", "../data/config.toml"]);
}

#[test]
fn the_published_schemas_are_current() {
    let world = world();
    for kind in [
        "activity",
        "agent",
        "agentoverride",
        "executor",
        "plan",
        "policy",
    ] {
        let published =
            std::fs::read_to_string(project_root().join(format!("schemas/{kind}.json"))).unwrap();
        assert_eq!(
            world.reeve(&["schema", kind]).stdout,
            published,
            "run `reeve schema {kind} > schemas/{kind}.json`"
        );
    }
}

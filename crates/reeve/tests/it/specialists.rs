//! What every specialist can read and compute, the plain answer, the review, and overrides.

use reeve_testkit::{Model, Reply, World, document};
use serde_json::json;

use crate::research::site;
use crate::tools::offered;
use crate::{has, text, world};

fn with(model: &Model, settings: &str) -> World {
    let mut world = world();
    world.serve(model);
    world.configure(&format!("[runtime]\nbackend = 'http'\n{settings}"));
    world
}

#[test]
fn the_weekly_report_reads_the_log_and_computes_but_changes_and_sends_nothing() {
    let host = site("203.0.113.7");
    let command = format!(
        "echo SUM-$(($(cat seats) + 2)); touch made || echo READ-ONLY; cat .env; curl -s http://{host}/"
    );
    let model = Model::replying([
        Reply::call("fs_log", json!({ "since": "1 week ago", "patch": true })),
        Reply::call("proc_compute", json!({ "command": command })),
        Reply::say(&document("cadence_reporting")),
    ]);
    let world = with(&model, &format!("[egress]\nallow = ['{host}']"));
    world.commit("seats", "40\n");
    world.commit(".env", "CANARY\n");
    world.json(&["run", "weekly report", "--capability", "cadence_reporting"]);
    let last = &model.calls()[2];
    assert!(
        ["Change seats", "+40", "SUM-42", "READ-ONLY"]
            .iter()
            .all(|part| last.mentions(part)),
        "{}",
        last.body
    );
    assert!(!last.mentions("CANARY") && !last.mentions("has raised"));

    world.json(&[
        "run",
        "weekly report",
        "--capability",
        "cadence_reporting",
        "--autonomy",
        "shadow",
    ]);
    let tools = offered(&model.calls()[3]).join(" ");
    assert!(
        tools.contains("fs_log") && !tools.contains("proc_"),
        "{tools}"
    );
}

#[test]
fn a_question_gets_no_template() {
    let model = Model::replying([Reply::say("By a cookie.")]);
    let receipt = with(&model, "").json(&["run", "Explain how auth works"]);
    assert_eq!(
        (text(&receipt["capability"]), &receipt["contract_misses"]),
        ("plain_answer", &json!([]))
    );
    assert!(!model.calls()[0].mentions("under the headings") && model.calls().len() == 1);
}

#[test]
fn a_review_gets_the_branchs_change_and_must_name_lines() {
    let model = Model::replying([
        Reply::call("fs_read", json!({ "path": "new.py" })),
        Reply::say("## Verdict\nNo.\n## Findings\n- It divides by zero."),
        Reply::say(&document("code_review")),
    ]);
    let world = with(&model, "");
    world.git("checkout -qb fix/divide");
    world.commit("new.py", "x = 1 / 0\n");
    world.commit(".env", "CANARY\n");
    world.git("checkout -q main");
    world.commit("later.py", "ONLY-ON-MAIN\n");
    let receipt = world.json(&["run", "Review the branch fix/divide."]);
    assert_eq!(
        (text(&receipt["capability"]), &receipt["contract_misses"]),
        ("code_review", &json!([]))
    );
    has(
        &world
            .reeve(&["decision", "show", text(&receipt["task_id"])])
            .ok()
            .stdout,
        "fix/divide against main (",
    );
    let calls = model.calls();
    assert!(
        calls[0].mentions("+x = 1 / 0")
            && !calls[0].mentions("CANARY")
            && !calls[0].mentions("ONLY-ON-MAIN")
    );
    assert_eq!(calls[1].body.to_string().matches("x = 1 / 0").count(), 2);
    assert!(calls[2].mentions("What to put right"));

    world.git("checkout -q fix/divide");
    world.json(&["run", "Review my changes"]);
    assert!(model.calls()[3].mentions("what fix/divide adds to main"));
    world.git("branch develop main");
    world.json(&[
        "run",
        "review my branch against develop",
        "--capability",
        "code_review",
    ]);
    assert!(model.calls()[4].mentions("what fix/divide adds to develop"));
    let review = |words| ["run", words, "--capability", "code_review"];
    for words in [
        "review branch fix/divid",
        "review fix/divid",
        "review fix/divide against devlop",
        "review v2..fix/divide",
    ] {
        has(
            &world.exits(2, &review(words)).to_string(),
            "there is no branch",
        );
    }
    assert_eq!(model.calls().len(), 5);
    world.git("tag v1.1 main");
    for (words, base) in [
        ("review v1.1..fix/divide", "v1.1"),
        (
            "review the fix/divide branch compared to develop",
            "develop",
        ),
    ] {
        has(
            text(&world.json(&review(words))["reviewed"]),
            &format!("fix/divide against {base} "),
        );
    }
}

#[test]
fn one_part_of_a_built_in_agent_can_be_overridden_or_all_of_it_exported() {
    let model = Model::replying([Reply::say(&document("competitive_response"))]);
    let world = with(&model, "");
    let file = |activity: &str| {
        let spec =
            format!("{{capabilities: [{{name: competitive_response, activity: {activity}}}]}}");
        format!("schemaVersion: 2\nkind: AgentOverride\nmetadata: {{name: sales}}\nspec: {spec}\n")
    };
    for (activity, why) in [
        ("{instrution: x}", "did you mean `instruction`"),
        ("{tools: [web.fetch]}", "cannot grant"),
    ] {
        world.write("../bad.yaml", &file(activity));
        has(
            &world.reeve(&["validate", "../bad.yaml"]).exits(2).stdout,
            why,
        );
    }
    let original = world.json(&["agent", "show", "sales"]);
    world.trust(
        "agents/sales.yaml",
        &file("{instruction: Never name a rival.}"),
    );
    world.json(&["run", "write a battlecard against Acme"]);
    let call = &model.calls()[0];
    assert!(
        call.mentions("Never name a rival.")
            && call.mentions("account executive")
            && !call.mentions("middle of a call")
    );
    assert_eq!(world.json(&["agent", "show", "sales"]), original);

    world.trust(
        "agents/sales.yaml",
        &world.reeve(&["agent", "export", "sales"]).ok().stdout,
    );
    assert_eq!(world.json(&["agent", "show", "sales"]), original);
}

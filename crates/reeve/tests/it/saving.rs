//! Documents that land as commits.

use reeve_testkit::{Model, Reply, World, document};
use serde_json::json;

use crate::{has, text, world};

fn with(model: &Model) -> World {
    let mut world = world();
    world.serve(model);
    world.configure("[runtime]\nbackend = 'http'");
    world
}

#[test]
fn a_document_is_held_to_its_contract_and_lands_after_the_branch_has_moved() {
    let prd = document("prd_scaffolds");
    let model = Model::replying([Reply::say("No headings."), Reply::say(&prd)]);
    let world = with(&model);
    let receipt = world.json(&[
        "run",
        "Write a PRD for exports and save it as docs/[v2] prd.md",
        "--save",
        "docs/[v2] prd.md",
    ]);
    assert_eq!(
        (&receipt["capability"], &receipt["contract_misses"]),
        (&json!("prd_scaffolds"), &json!([]))
    );
    assert!(!world.has("docs"));
    world.commit("other", "moved");
    world.json(&["decision", "approve", text(&receipt["task_id"])]);
    assert_eq!(world.read("docs/[v2] prd.md").trim(), prd.trim());
    assert_eq!(world.git("status --porcelain"), "");
}

#[test]
fn only_the_flag_replaces_a_file_without_a_person() {
    let model = Model::scripted(|number, _| Reply::say(&format!("Version {number}.")));
    let world = with(&model);
    let run = |text: &str, flags: &[&str]| {
        let level = [
            "--capability",
            "plain_answer",
            "--autonomy",
            "full_auto",
            "--max-cost-usd",
            "5",
        ];
        world.json(&[&["run", text], &level[..], flags].concat())
    };
    assert_eq!(
        run("Explain it, and save it as notes.md", &[])["task_status"],
        "done"
    );
    let again = run("Explain it, and save it as notes.md", &[]);
    assert_eq!(
        again["held_back"],
        json!(["the document replaces notes.md"])
    );
    assert_eq!(world.read("notes.md"), "Version 0.\n");
    run("Explain it", &["--save", "notes.md"]);
    assert_eq!(world.read("notes.md"), "Version 2.\n");
}

#[test]
fn a_failed_check_and_a_revision_rewrite_the_files() {
    let model = Model::replying([
        Reply::say("=== File: a.txt\nwrong\n=== File: b.txt\nright"),
        Reply::say("=== File: a.txt\n=== File: c.txt\nright"),
        Reply::say("=== File: c.txt\nright again"),
        Reply::say(
            "=== File: d.log\nignored\n=== File: .env\nA=b\n=== File: b.txt/x\nunder a file",
        ),
        Reply::say("Done."),
    ]);
    let world = with(&model);
    world.commit(".gitignore", "*.log\n");
    let receipt = world.json(&[
        "run",
        "Write",
        "--capability",
        "messaging_variants",
        "--save",
        "out/",
        "--check",
        "! grep -r wrong out",
    ]);
    assert_eq!(
        (&receipt["changed_files"], &receipt["repairs"]),
        (&json!(["out/b.txt", "out/c.txt"]), &json!(1))
    );
    let task = text(&receipt["task_id"]);
    // Nothing is lost by a file that is not repeated, one that cannot be saved, or an answer with no file.
    for note in ["Only change c.", "Add three.", "Once more."] {
        world.json(&["decision", "revise", task, note]);
        assert_eq!(
            world.json(&["task", "start", task])["changed_files"],
            receipt["changed_files"]
        );
    }
    has(
        &world.reeve(&["task", "diff", task]).ok().stdout,
        "+right again",
    );
}

#[test]
fn a_path_that_cannot_be_written_costs_nothing_or_loses_nothing() {
    let model = Model::replying([Reply::say("The answer.")]);
    let world = with(&model);
    let ask = ["run", "Explain", "--capability", "plain_answer", "--save"];
    for path in [
        "../x.md",
        "/tmp/x.md",
        ".git/config",
        ".reeve/config.toml",
        ".env",
    ] {
        world.reeve(&[&ask[..], &[path]].concat()).exits(2);
    }
    has(
        &world
            .reeve(&[
                "run",
                "fix it",
                "--capability",
                "code_remediation",
                "--save",
                "x.md",
            ])
            .exits(2)
            .stderr,
        "makes a diff",
    );
    assert!(model.calls().is_empty());

    world
        .sh("mkdir ../elsewhere; ln -s \"$PWD/../elsewhere\" linked; git add linked")
        .ok();
    world.commit(".gitignore", "out/\n");
    for (path, why) in [
        ("linked/x.md", "linked is a link"),
        (".gitignore/x.md", ".gitignore is a file"),
        (".gitignore/", ".gitignore is a file"),
    ] {
        has(
            &world.reeve(&[&ask[..], &[path, "--json"]].concat()).stdout,
            why,
        );
    }
    assert!(model.calls().is_empty());
    let in_words = [
        "run",
        "Explain, and save it as linked/x.md",
        "--capability",
        "plain_answer",
    ];
    for args in [in_words.to_vec(), [&ask[..], &["out/x.txt"]].concat()] {
        let receipt = world.json(&args);
        has(&receipt["contract_misses"].to_string(), "is not saved");
        has(
            &world
                .reeve(&["artifact", "show", text(&receipt["task_id"])])
                .ok()
                .stdout,
            "The answer.",
        );
    }
    assert!(!world.has("../elsewhere/x.md"));
}

#[test]
fn a_command_a_revision_and_an_absolute_path_can_each_say_where() {
    let model = Model::replying([Reply::say("The answer.")]);
    let world = with(&model);
    world.commit(
        ".claude/commands/explain.md",
        "Explain $0, and save it as docs/$0.md",
    );
    let run =
        |args: &[&str]| world.json(&[&["run", "--capability", "plain_answer"], args].concat());
    assert_eq!(
        run(&["/explain auth"])["changed_files"],
        json!(["docs/auth.md"])
    );
    let absolute = format!("{}/docs/a.md", world.sh("pwd -P").ok().stdout.trim());
    assert_eq!(
        run(&["Explain", "--save", &absolute])["changed_files"],
        json!(["docs/a.md"])
    );

    let receipt = run(&["Explain the parser"]);
    let task = text(&receipt["task_id"]);
    world.json(&[
        "decision",
        "revise",
        task,
        "Good. Save it as docs/parser.md",
    ]);
    world.json(&["task", "start", task]);
    world.json(&["decision", "revise", task, "No, save it as docs/y.md"]);
    has(
        &world.json(&["task", "start", task])["warnings"].to_string(),
        "and not to docs/y.md",
    );
    world.json(&["decision", "approve", task]);
    assert_eq!(world.read("docs/parser.md"), "The answer.\n");
}

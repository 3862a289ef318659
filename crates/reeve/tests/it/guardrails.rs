//! What keeps a result from landing with no review, and what does not.

use reeve_testkit::World;
use serde_json::{Value, json};

use crate::{add, has, text, world_with};

pub const AUTONOMOUS: &[&str] = &["--autonomy", "autonomous"];
pub const FULL_AUTO: &[&str] = &["--autonomy", "full_auto", "--max-cost-usd", "1"];

/// Why a run in which the agent does `script` was held back. It is empty if the result landed.
fn held_back(world: &mut World, level: &[&str], script: &str) -> String {
    world.agent(script);
    let receipt = world.json(&[&["run", "fix it"], level].concat());
    let reasons: Vec<&str> = receipt["held_back"]
        .as_array()
        .unwrap()
        .iter()
        .map(text)
        .collect();
    assert_eq!(receipt["applied"], reasons.is_empty(), "{receipt}");
    reasons.join("\n")
}

fn writing(path: &str) -> String {
    format!("mkdir -p $(dirname {path}); echo change >> {path}")
}

#[test]
fn what_ci_a_hook_manager_an_editor_or_an_agent_obeys_waits() {
    let mut world = world_with("");
    let paths = ".circleci/config.yml Jenkinsfile .github/actions/build/run.sh .gitlab/ci/test.yml lefthook.yaml .cursor/mcp.json";
    for path in paths.split(' ') {
        has(
            &held_back(&mut world, AUTONOMOUS, &writing(path)),
            &format!("the protected {path}"),
        );
    }
    assert_eq!(
        held_back(&mut world, AUTONOMOUS, &writing("src/hooks/use-user.js")),
        ""
    );
}

#[test]
fn a_renamed_file_counts_once() {
    let mut world = world_with("");
    world.configure_more("[guardrails]\nmax_files = 1");
    assert_eq!(
        held_back(&mut world, AUTONOMOUS, "mv README.md NOTES.md"),
        ""
    );
    has(
        &held_back(&mut world, AUTONOMOUS, "mv NOTES.md README.md; echo x > y"),
        "it changes 2 files",
    );
}

#[test]
fn a_card_flags_a_hook_in_a_folder_of_the_users_choice() {
    let world = world_with(&writing("tools/pre-commit"));
    world.git("config core.hooksPath tools");
    let card = world.reeve(&["decision", "show", &crate::run(&world, &[])]);
    has(&card.stdout, "the protected tools/pre-commit");
}

#[test]
fn a_hook_waits_however_git_is_led_to_it() {
    for setting in [
        "git config core.hooksPath \"$PWD/tools\"",
        "git config --global core.hooksPath tools",
        "git config --global core.hooksPath '~/../repo/tools/'",
        "mkdir -p .git/hooks && ln -s ../../tools/pre-commit .git/hooks/pre-commit",
        "mkdir tools && rm -rf .git/hooks && ln -s ../tools .git/hooks",
    ] {
        let mut world = world_with("");
        world.sh(setting).ok();
        has(
            &held_back(&mut world, AUTONOMOUS, &writing("tools/pre-commit")),
            "the protected tools/pre-commit",
        );
        assert_eq!(
            held_back(&mut world, AUTONOMOUS, &writing("other/pre-commit")),
            "",
            "{setting}"
        );
    }
}

#[test]
fn new_conflict_markers_wait_at_every_level() {
    let mut world = world_with("");
    world.commit(".gitattributes", "*.lock -diff\n");
    for level in [AUTONOMOUS, FULL_AUTO] {
        for (file, lines) in [
            ("a.py", r"a\n=======\nb\n>>>>>>> theirs\n"),
            ("a.py", r"<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"),
            ("yarn.lock", r"<<<<<<< ours\n"),
        ] {
            let reasons = held_back(&mut world, level, &format!("printf '{lines}' > {file}"));
            has(&reasons, &format!("conflict markers to {file}"));
        }
    }
    assert_eq!(
        held_back(
            &mut world,
            AUTONOMOUS,
            r"printf 'Changes\n=======\n' > CHANGES.rst"
        ),
        ""
    );
}

#[test]
fn one_huge_line_waits() {
    let mut world = world_with("");
    let line_of = |bytes: usize| format!("head -c {bytes} /dev/zero | tr '\\0' x > line-{bytes}");
    has(
        &held_back(&mut world, AUTONOMOUS, &line_of(20_000_000)),
        "20000000 bytes, and the limit is 100000",
    );
    assert_eq!(held_back(&mut world, AUTONOMOUS, &line_of(2000)), "");
}

#[test]
fn a_refused_registry_holds_nothing_back_and_any_other_host_does() {
    let mut world = world_with("touch made");
    world.configure("[egress]\nregistries = false");
    let check_that_asks = |host: &str| {
        let check = format!("curl -s https://{host}/; true");
        world.json(&[&["run", "fix it", "--check", &check], AUTONOMOUS].concat())
    };
    has(
        &check_that_asks("other.example")["held_back"].to_string(),
        "other.example:443",
    );
    let receipt = check_that_asks(reeve_core::egress::REGISTRIES[2]);
    assert_eq!(
        (
            &receipt["applied"],
            receipt["denials"].as_array().unwrap().len()
        ),
        (&json!(true), 1)
    );
}

#[test]
fn a_check_runs_where_it_was_typed() {
    let mut world = world_with("echo broken > packages/api/state");
    world.commit("test.sh", "true\n");
    world.commit("packages/api/test.sh", "! grep broken state\n");
    world.commit("packages/api/state", "fine\n");
    let queued = add(&world, "fix it", &[]);
    let passes = |receipt: Value| receipt["check"]["passed"] == true;
    assert!(passes(world.json(&[
        "run",
        "fix it",
        "--check",
        "sh test.sh"
    ])));
    world.trust("config.toml", "check = 'sh test.sh'");

    let top = world.repo.clone();
    world.repo = top.join("packages/api");
    assert!(!passes(world.json(&[
        "run",
        "fix it",
        "--check",
        "sh test.sh"
    ])));
    assert!(!passes(world.json(&[
        "task",
        "start",
        &queued,
        "--check",
        "sh test.sh"
    ])));
    // The workspace's check is written for the top.
    assert!(passes(world.json(&["run", "fix it"])));

    // It is run again there too, from wherever the approval is given.
    world.agent("touch made");
    let task = text(&world.json(&["run", "fix it", "--check", "sh test.sh"])["task_id"]).to_owned();
    world.repo = top;
    world.commit("packages/api/state", "broken\n");
    has(
        text(&world.exits(1, &["decision", "approve", &task])["error"]["message"]),
        "fails `sh test.sh` in `packages/api`",
    );
}

#[test]
fn a_change_that_is_not_all_the_agents_or_not_all_there_waits() {
    let mut world = world_with("");
    world.trust("config.toml", "setup = 'echo set-up >> README.md'");
    has(
        &held_back(&mut world, AUTONOMOUS, &writing("README.md")),
        "what `setup` or `copy` put in README.md",
    );
    assert_eq!(held_back(&mut world, AUTONOMOUS, &writing("other")), "");

    world.git(
        "clone -q . ../lib && git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm Add",
    );
    let in_a_submodule = format!("sleep 0.1; {}; {}", writing("other"), writing("lib/new"));
    has(
        &held_back(&mut world, AUTONOMOUS, &in_a_submodule),
        "edits in a submodule cannot land",
    );
}

#[test]
fn a_result_that_was_made_without_its_prerequisite_waits() {
    let mut world = world_with("echo first > README.md");
    world.trust("config.toml", "land = 'branch'");
    let first = crate::run(&world, &[]);
    world.json(&["decision", "approve", &first]);
    world.agent("touch made");
    let start_after_it = || {
        let second = add(&world, "fix it", &["--after", &first]);
        world.json(&[&["task", "start", &second], AUTONOMOUS].concat())
    };
    assert_eq!(start_after_it()["applied"], json!(true));
    world.commit("README.md", "the user's\n");
    has(
        &start_after_it()["held_back"].to_string(),
        &format!("starts without reeve/{first}"),
    );
}

#[test]
fn a_broken_file_that_narrows_an_agent_does_not_give_it_the_built_in_tools() {
    let world = world_with("touch made");
    let agent = |name: &str| {
        format!(
            "schemaVersion: 2\nkind: Agent\nmetadata:\n  name: {name}\nspec: {{capabilites: []}}\n"
        )
    };
    let run = ["run", "fix it", "--agent", "engineering"];
    world.trust("agents/own.yaml", &agent("support"));
    world.json(&run);
    world.trust("agents/own.yaml", &agent("engineering"));
    has(
        text(&world.exits(2, &run)["error"]["message"]),
        "cannot run: .reeve/agents/own.yaml",
    );
}

#[test]
fn a_result_waits_while_a_stricter_setting_is_not_yet_trusted() {
    let mut world = world_with("");
    world.trust("config.toml", "setup = 'true'");
    for (setting, waits) in [
        ("land = 'branch'", true),
        ("check = 'true'", true),
        ("# a comment", false),
    ] {
        world.write(".reeve/config.toml", &format!("setup = 'true'\n{setting}"));
        assert_eq!(
            held_back(&mut world, AUTONOMOUS, &writing("made")).contains("not in force"),
            waits,
            "{setting}"
        );
    }
}

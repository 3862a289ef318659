//! `task amend`, `task revert` and `--base`.

use serde_json::json;

use crate::{has, lacks, pending, run, status, text, world_with};

#[test]
fn hand_edits_become_a_new_card_that_is_checked_again() {
    let world = world_with("echo fuor >> README.md");
    world.commit(".gitignore", "*.log\n");
    let task = run(
        &world,
        &["--check", "grep -q four README.md", "--repairs", "0"],
    );
    let old_card = pending(&world, "approval")[0]["id"].clone();
    world.json(&["task", "checkout", &task, "../try"]);
    world.commit("later", "work\n");
    world.exits(2, &["task", "amend", &task, "../try"]);
    world.exits(2, &["task", "amend", &task, "../home"]);

    world
        .sh("cd ../try && sed -i s/fuor/four/ README.md && echo new > new && echo x > debug.log")
        .ok();
    let mut inside = world.command(&["task", "amend", &task, "."]);
    let refusal = inside
        .current_dir(world.root.join("try"))
        .output()
        .unwrap()
        .stderr;
    // With PostgreSQL a workspace is known by its origin, which the checkout lacks.
    let advice = if world.postgres.is_some() {
        "origin"
    } else {
        "in your project's own folder"
    };
    has(&String::from_utf8_lossy(&refusal), advice);
    let receipt = world.json(&["task", "amend", &task, "../try"]);
    assert_eq!(
        (
            &receipt["changed_files"],
            &receipt["check"]["passed"],
            &receipt["cost_usd"]
        ),
        (&json!(["README.md", "new"]), &json!(true), &json!(0.0))
    );
    world.exits(2, &["decision", "approve", text(&old_card)]);
    world.sh("cd ../try && rm new").ok();
    world.json(&["task", "amend", &task, "../try"]);
    world.json(&["decision", "approve", &task]);
    assert_eq!(world.read("README.md"), "one\ntwo\nthree\nfour\n");
    assert!(world.has("later") && !world.has("new"));
    assert_eq!(world.json(&["stats"])["items"][0]["accepted"], 0);
}

#[test]
fn an_amendment_keeps_to_the_profile() {
    let world = world_with("touch made");
    let spec = "spec: {denyModify: ['*.lock']}";
    world.trust(
        "policies/p.yaml",
        &format!("schemaVersion: 2\nkind: Policy\nmetadata: {{name: p}}\n{spec}"),
    );
    let task = run(&world, &[]);
    world.json(&["task", "checkout", &task, "../try"]);
    world.write("../try/deps.lock", "x");
    has(
        &world.reeve(&["task", "amend", &task, "../try"]).stderr,
        "deps.lock",
    );
    assert_eq!(status(&world, &task), "review");
    lacks(&world.reeve(&["task", "diff", &task]).stdout, "deps.lock");
}

#[test]
fn a_revert_adds_a_commit_and_counts_against_trust() {
    let world = world_with("echo four >> README.md");
    let task = run(&world, &[]);
    assert_eq!(
        world.exits(2, &["task", "revert", &task])["error"]["code"],
        "wrong_state"
    );
    world.json(&["decision", "approve", &task]);
    world.commit("later", "work\n");
    let record = || {
        let trust = world.json(&["trust", "engineering"]);
        let all = trust["capabilities"].as_array().unwrap();
        ["accepted", "reverted"].map(|key| {
            all.iter()
                .map(|one| one[key].as_u64().unwrap())
                .sum::<u64>()
        })
    };
    assert_eq!(record(), [1, 0]);

    let reverted = world.json(&["task", "revert", &task, "--note", "It broke the build."]);
    assert_eq!(reverted["reverted"]["commit"], world.git("rev-parse HEAD"));
    assert_eq!(
        (world.read("README.md").as_str(), world.has("later")),
        ("one\ntwo\nthree\n", true)
    );
    has(
        &world.git("log -1 --format=%B"),
        "Revert \"fix the readme\"",
    );
    has(&world.git("log -1 --format=%B"), "It broke the build.");
    assert_eq!(record(), [0, 1]);
    has(
        text(&world.exits(2, &["task", "revert", &task])["error"]["message"]),
        "reverted already",
    );
}

#[test]
fn a_revert_that_conflicts_changes_nothing() {
    let world = world_with("echo four >> README.md");
    let task = run(&world, &["--autonomy", "autonomous"]);
    world.write("README.md", "one\ntwo\nthree\nFOUR\n");
    // With PostgreSQL the test's repository is its own origin, which refuses a push over uncommitted work.
    let while_uncommitted = if world.postgres.is_some() {
        "repository_busy"
    } else {
        "merge_conflict"
    };
    for code in [while_uncommitted, "merge_conflict"] {
        let before = world.git("rev-parse HEAD");
        assert_eq!(
            world.reeve(&["--json", "task", "revert", &task]).json()["error"]["code"],
            code
        );
        assert_eq!(
            (
                world.git("rev-parse HEAD"),
                world.read("README.md").contains("FOUR")
            ),
            (before, true)
        );
        world.sh("git commit -qam Shout");
    }
}

#[test]
fn base_chooses_the_branch_to_start_from_and_to_land_on() {
    let world = world_with("cat version > seen");
    world.git("checkout -qb release");
    world.commit("version", "1.x\n");
    world.git("checkout -q main");
    world.commit("version", "2.x\n");
    world.json(&["decision", "approve", &run(&world, &["--base", "release"])]);
    assert_eq!(
        (world.git("show release:seen").as_str(), world.has("seen")),
        ("1.x", false)
    );
    for wrong in ["nosuch", "HEAD~", "--all"] {
        world.exits(2, &["run", "fix it", &format!("--base={wrong}")]);
    }
}

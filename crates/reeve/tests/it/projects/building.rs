//! Environments that reeve builds, and set-ups that fail.

use serde_json::json;

use super::{FIX, PIP, Project, ended, failed_in_its_tests};
use crate::{add, has, lacks, log, session, text};

fn uninstalled() -> Project {
    let project = Project::node("npm");
    project.world.git("clean -qffdx");
    project
}

#[test]
fn parallel_tasks_wait_for_one_build_which_gc_can_remove() {
    let mut project = uninstalled();
    let downloads = project.registry.requests(".tgz");
    project.world.agent(FIX);
    for _ in 0..3 {
        add(&project.world, "fix it", &[]);
    }
    session(&project.world, 0, "20", &["--jobs", "3"]);
    let receipts = project.world.items(&["receipt", "list"]);
    let mut sources: Vec<_> = receipts
        .iter()
        .map(|one| text(&one["environment"]["source"]))
        .collect();
    sources.sort_unstable();
    assert_eq!(sources, ["built", "cached", "cached"]);
    assert!(receipts.iter().all(|one| one["check"]["passed"] == true));
    assert_eq!(project.registry.requests(".tgz"), downloads + 1);

    project
        .world
        .commit("README.md", "This is no input of the install.\n");
    ended(&project.run(FIX), "cached", true);
    has(
        &project.world.json(&["gc"])["folders"].to_string(),
        "/environments/",
    );
    ended(&project.run(FIX), "built", true);
}

#[test]
fn tasks_that_wait_for_a_build_share_its_failure() {
    let mut project = uninstalled();
    let url = project.registry.url("attempted");
    project.install(&format!(
        "npm pkg set scripts.preinstall='curl -s {url}; sleep 5; exit 3'"
    ));
    project.world.trust("config.toml", "check = []");
    project.world.agent(FIX);
    for _ in 0..2 {
        add(&project.world, "fix it", &[]);
    }
    session(&project.world, 0, "20", &["--jobs", "2"]);
    let receipts = project.world.items(&["receipt", "list"]);
    assert_eq!(receipts.len(), 2);
    for receipt in receipts {
        has(text(&receipt["environment"]["fault"]), "`npm ci");
    }
    assert_eq!(project.registry.requests("attempted"), 1);
}

#[test]
fn reeve_sandbox_has_what_was_built_for_tasks_and_leaves_the_users_folder_as_it_was() {
    let python = Project::python("poetry install");
    python.world.sh("git clean -qffdx; rm -rf ~/.cache").ok();
    for (mut project, test) in [(uninstalled(), "npm test"), (python, "python3 -m pytest")] {
        let command = ["sandbox", "--", "sh", "-c", test];
        project.world.sh(FIX).ok();
        project.world.reeve(&command).exits(1);
        ended(&project.run(FIX), "built", true);
        let ran = project.world.reeve(&command).ok();
        has(&ran.stderr, "is the one that reeve built for tasks");
        assert!(!project.world.has("node_modules") && !project.world.has(".venv"));
    }

    let mut project = uninstalled();
    ended(&project.run(FIX), "built", true);
    project.world.reeve(&["sandbox", "--", "npm", "ci"]).ok();
    assert!(project.world.has("node_modules/ms/index.js"));
}

#[test]
fn init_reports_a_detected_step_that_fails_where_there_is_no_check() {
    let project = Project::node("npm");
    project.install("npm pkg delete scripts.test && npm pkg set scripts.postinstall='exit 3'");
    let failed = project.world.exits(1, &["init", "--yes"]);
    has(text(&failed["error"]["message"]), "ended with status 3");
    assert!(!project.world.has(".reeve/config.toml"));
}

#[test]
fn nothing_that_an_agent_wrote_enters_the_cache() {
    let mut project = uninstalled();
    let plant =
        "npm pkg set scripts.postinstall='touch node_modules/planted ~/planted'; npm install >&2";
    project.world.agent(plant);
    let receipt = project
        .world
        .json(&["run", "fix it", "--check", "ls node_modules/planted"]);
    ended(&receipt, "built", true);
    // The revision starts from the planted manifest, when no environment is cached.
    project.world.json(&["gc"]);
    project.world.agent("touch made");
    project
        .world
        .json(&["decision", "revise", text(&receipt["task_id"]), "more"]);
    let revised = project
        .world
        .json(&["task", "start", text(&receipt["task_id"])]);
    ended(&revised, "built", true);

    let next = project.run("ls node_modules ~; touch made");
    ended(&next, "cached", false);
    lacks(&log(&project.world, text(&next["task_id"])), "planted");
}

#[test]
fn what_was_built_on_another_branch_is_not_used_for_this_one() {
    let mut project = uninstalled();
    project
        .world
        .git("checkout -qb other && git commit -q --allow-empty -m Unreviewed");
    ended(&project.run(FIX), "built", true);
    project.world.git("checkout -q main");
    ended(&project.run(FIX), "built", true);
    project
        .world
        .git("checkout -qb later && git commit -q --allow-empty -m Later");
    ended(&project.run(FIX), "cached", true);
}

#[test]
fn a_change_that_mends_a_python_install_passes_its_check() {
    for install in [PIP, "poetry install"] {
        let mut project = Project::python(install);
        project.install(
            "git clean -qffdx; rm -rf ~/.cache; sed -i s/six/no-such-package/ pyproject.toml",
        );
        let receipt = project.run(&format!(
            "{FIX}; sed -i s/no-such-package/six/ pyproject.toml"
        ));
        has(text(&receipt["environment"]["fault"]), "the set-up command");
        assert_eq!(receipt["check"]["passed"], true, "{receipt:#}");
    }
}

#[test]
fn the_cache_keeps_to_its_size() {
    let mut project = uninstalled();
    let count = |project: &Project| {
        project
            .world
            .sh("ls -d ../data/workspaces/*/environments/*")
            .stdout
            .lines()
            .count()
    };
    for (limit, kept) in [("1GiB", 1), ("1GiB", 2), ("1KiB", 1)] {
        let settings = format!("[sandbox]\ncache = '{limit}'");
        project
            .world
            .sh("sed -i '/^\\[sandbox\\]/,+1d' ../data/config.toml")
            .ok();
        project.install("echo >> package.json");
        project.world.agent(FIX);
        project
            .world
            .sh(&format!("echo \"{settings}\" >> ../data/config.toml"))
            .ok();
        ended(&project.world.json(&["run", "fix it"]), "built", true);
        assert_eq!(count(&project), kept);
    }
}

#[test]
fn a_configured_install_is_cached_and_what_follows_it_runs_on_the_change() {
    for setup in ["npm ci && sh build.sh", "sh all.sh"] {
        let mut project = uninstalled();
        project.write(&[
            (
                "build.sh",
                "mkdir dist && cp packages/inner/index.js dist/\n",
            ),
            ("all.sh", "rm -rf node_modules && npm ci && sh build.sh\n"),
            (
                "test.js",
                "require('assert').equal(require('./dist'), 2000);\n",
            ),
        ]);
        project.install("true");
        project
            .world
            .trust("config.toml", &format!("setup = '{setup}'"));
        let downloads = project.registry.requests(".tgz");
        ended(&project.run(FIX), "built", true);
        let receipt = project.run("touch made");
        ended(&receipt, "cached", false);
        failed_in_its_tests(&receipt);
        assert_eq!(project.registry.requests(".tgz"), downloads + 1, "{setup}");
    }
}

#[test]
fn a_workspace_package_that_must_be_built_is_built_from_the_change() {
    let mut project = Project::node("npm");
    project.install(
        "npm pkg set scripts.build='cd packages/inner && mkdir -p dist && cp index.js dist/' && \
         npm pkg set main=dist/index.js -w inner && npm run build",
    );
    ended(&project.run(FIX), "reused", true);
    failed_in_its_tests(&project.run("touch made"));
}

#[test]
fn what_was_configured_and_cannot_work_stops_the_run_before_its_agent() {
    for (settings, cause) in [
        ("setup = 'npm install no-such-package'", "404"),
        (
            "check = 'no-such-runner --all'",
            "no-such-runner is not found",
        ),
        (
            "check = './no-such-script'",
            "./no-such-script is not found",
        ),
    ] {
        let mut project = uninstalled();
        project.world.trust("config.toml", settings);
        project.world.agent("echo THE AGENT RAN; touch made");
        let receipt = project.world.exits(1, &["run", "fix it"]);
        assert_eq!(receipt["error"]["code"], "setup_failed");
        has(text(&receipt["error"]["message"]), cause);
        lacks(
            &log(&project.world, text(&receipt["task_id"])),
            "THE AGENT RAN",
        );
    }
    // A task may be to write its own check.
    let mut project = Project::empty();
    project.world.agent("echo true > new; chmod +x new");
    ended(
        &project.world.json(&["run", "fix it", "--check", "./new"]),
        "none",
        true,
    );
}

#[test]
fn a_detected_set_up_that_fails_only_warns_and_the_mended_result_waits() {
    let mut project = uninstalled();
    let run = ["run", "fix it", "--autonomy", "autonomous"];
    project.install("npm pkg set scripts.preinstall='exit 3'");
    project
        .world
        .agent(&format!("{FIX}; npm pkg delete scripts.preinstall"));
    let receipt = project.world.json(&run);
    has(
        &receipt["warnings"].to_string(),
        "the set-up command `npm ci",
    );
    has(&receipt["held_back"].to_string(), "could not be set up");
    assert_eq!(
        (&receipt["check"]["passed"], &receipt["applied"]),
        (&json!(true), &json!(false))
    );

    project.install("npm pkg delete scripts.preinstall");
    project.world.agent(FIX);
    assert_eq!(project.world.json(&run)["applied"], true);
}

#[test]
fn a_manifest_that_cannot_be_read_is_named_and_nothing_lands_untested() {
    let mut project = Project::node("npm");
    project.install("echo , >> package.json");
    project.world.agent("touch made");
    let receipt = project
        .world
        .json(&["run", "fix it", "--autonomy", "autonomous"]);
    has(
        &receipt["warnings"].to_string(),
        "package.json cannot be read",
    );
    assert_eq!(
        [&receipt["check"]["passed"], &receipt["applied"]],
        [false, false]
    );
}

#[test]
fn empty_lists_switch_detection_off() {
    let mut project = uninstalled();
    project.world.trust("config.toml", "setup = []\ncheck = []");
    let receipt = project.run("test -e node_modules || touch made");
    assert_eq!(
        [
            &receipt["check"],
            &receipt["environment"]["source"],
            &receipt["changed_files"]
        ],
        [&json!(null), &json!("none"), &json!(["made"])]
    );
}

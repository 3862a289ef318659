//! `reeve init`, and what `reeve doctor` says of a project.

use reeve_testkit::Terminal;
use serde_json::{Value, json};

use super::{FIX, Project, ended};
use crate::{has, text};

fn finding(project: &Project) -> Value {
    let findings = project.world.reeve(&["doctor", "--json"]).json();
    let mut findings = findings["items"].as_array().unwrap().iter();
    findings
        .find(|one| one["name"] == "project")
        .unwrap()
        .clone()
}

#[test]
fn it_tries_the_project_and_writes_and_trusts_what_was_detected() {
    let mut project = Project::node("npm");
    let world = &project.world;
    world.trust(
        "config.toml",
        "# Ours\n[agents.design]\nprovider = 'gemini'\n",
    );
    assert_eq!(
        finding(&project)["detail"],
        "npm; reused node_modules; the check is `npm test`"
    );
    let shown = world.reeve(&["init"]).ok();
    has(&shown.stdout, "failed with status 1: npm test (detected)");
    has(&shown.stderr, "AssertionError");
    has(&shown.stdout, "Nothing was written");

    let mut terminal = Terminal::run(world.command(&["init"]));
    terminal.expect("[Y/n]");
    terminal.type_line("");
    has(&terminal.finish(), "Wrote and trusted");
    assert_eq!(
        world.read(".reeve/config.toml"),
        "setup = [\"npm ci --no-audit --no-fund\"]\ncheck = \"npm test\"\n# Ours\n[agents.design]\nprovider = 'gemini'\n"
    );
    assert_eq!(world.json(&["init", "--yes"])["written"], false);
    let receipt = project.run(FIX);
    ended(&receipt, "reused", true);
    assert_eq!(receipt["warnings"], json!([]));
}

#[test]
fn it_writes_nothing_if_the_set_up_fails_or_the_folder_is_unreviewed() {
    let project = Project::node("npm");
    let world = &project.world;
    project.install("git clean -qffdx; npm pkg set scripts.preinstall='exit 3'");
    has(text(&finding(&project)["detail"]), "set up with `npm ci");
    assert_eq!(
        world.exits(1, &["init", "--yes"])["error"]["code"],
        "setup_failed"
    );
    assert!(!world.has(".reeve"));

    world.write(".reeve/config.toml", "setup = 'came with the clone'");
    has(
        text(&world.exits(2, &["init", "--yes"])["error"]["hint"]),
        "workspace diff",
    );
    assert_eq!(world.json(&["workspace", "show"])["trust"], "untrusted");
}

#[test]
fn doctor_warns_of_a_missing_check_and_of_one_that_cannot_start() {
    let project = Project::empty();
    has(text(&finding(&project)["detail"]), "no tests were found");
    project
        .world
        .trust("config.toml", "check = 'no-such-runner'");
    let finding = finding(&project);
    assert_eq!(finding["status"], "warning");
    has(text(&finding["detail"]), "no-such-runner is not found");
}

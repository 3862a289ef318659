//! Results that conflict go back to their agents, one at a time.

use reeve_testkit::{Call, Model, Reply, World, eventually};
use serde_json::json;

use crate::team::by_http;
use crate::waits::{WAIT, WaitingScript};
use crate::{READ_TASK, add, has, lacks, pending, run, session, status, text, world_with};

pub const RESOLVE: &str = r"sed -i '/^\(<<<<<<<\|=======\|>>>>>>>\||||||||\)/d' CHANGELOG.md";

/// Adds its task to the changelog, and resolves a conflict by keeping both sides.
fn changelog_writer(call: &Call) -> Reply {
    let command = match call.prompt() {
        Some(prompt) if prompt.contains("# Conflicts") => RESOLVE.to_owned(),
        Some(_) => format!("echo '- {}' >> CHANGELOG.md", call.task()),
        None => return Reply::say("Done."),
    };
    Reply::call("proc_spawn", json!({ "command": command }))
}

fn changelog_tasks(world: &World, count: usize) -> Vec<String> {
    world.commit("CHANGELOG.md", "# Changes\n");
    (0..count)
        .map(|number| add(world, &format!("fix number {number}"), &[]))
        .collect()
}

#[track_caller]
fn assert_each_is_listed_once(world: &World, count: usize) {
    let mut lines: Vec<String> = world
        .read("CHANGELOG.md")
        .lines()
        .skip(1)
        .map(str::to_owned)
        .collect();
    let mut expected: Vec<String> = (0..count)
        .map(|number| format!("- fix number {number}"))
        .collect();
    lines.sort();
    expected.sort();
    assert_eq!(lines, expected);
}

fn all_land_with_no_person(count: usize, most_turns: usize) {
    let model = Model::scripted(|_, call| changelog_writer(call));
    let world = by_http(&model);
    world.json(&["autonomy", "set", "autonomous"]);
    changelog_tasks(&world, count);
    let ended = session(&world, 0, "500", &["--jobs", &count.to_string()]);
    assert_eq!(ended["waiting"], json!([]));
    assert_each_is_listed_once(&world, count);
    let calls = model.calls();
    let turns: Vec<&Call> = calls
        .iter()
        .filter(|call| call.prompt().is_some())
        .collect();
    assert!(
        count < turns.len() && turns.len() <= most_turns,
        "{} turns",
        turns.len()
    );
    assert_eq!(
        turns.iter().filter(|call| call.turn() == 0).count(),
        count,
        "each conversation goes on"
    );
}

#[test]
fn five_conflicting_tasks_land_in_nine_turns() {
    all_land_with_no_person(5, 9);
}

#[test]
fn forty_conflicting_tasks_land_in_seventy_nine_turns() {
    all_land_with_no_person(40, 79);
}

#[test]
fn after_a_persons_approval_the_resolved_patches_need_one_more_round() {
    let model = Model::scripted(|_, call| changelog_writer(call));
    let world = by_http(&model);
    let tasks = changelog_tasks(&world, 4);
    session(&world, 0, "50", &[]);
    world.json(&["decision", "approve", &tasks[0]]);
    let calls = model.calls().len();
    for task in &tasks[1..] {
        let refused = world
            .reeve(&["--json", "decision", "approve", task, "--message", "Mine"])
            .json();
        assert_eq!(
            (
                text(&refused["error"]["code"]),
                status(&world, task).as_str()
            ),
            ("merge_conflict", "queued")
        );
    }
    assert_eq!(model.calls().len(), calls);

    world.json(&["autonomy", "set", "autonomous"]);
    session(&world, 0, "50", &["--jobs", "3"]);
    assert_eq!(world.read("CHANGELOG.md").lines().count(), 2);
    let cards = pending(&world, "approval");
    let mut approve = vec!["decision", "approve"];
    approve.extend(cards.iter().map(|card| text(&card["id"])));
    assert_eq!(
        world.json(&approve)["items"].as_array().map(Vec::len),
        Some(3)
    );
    assert_each_is_listed_once(&world, 4);
    assert_eq!(world.git("log -3 --format=%s"), "Mine\nMine\nMine");
}

#[test]
fn the_new_card_shows_only_what_differs_from_the_approved_patch() {
    let script = format!(
        "if grep -q '# Conflicts' /tmp/prompt; then {RESOLVE}; else echo ours >> CHANGELOG.md; echo SAME > other; fi"
    );
    let world = world_with(&script);
    world.commit("CHANGELOG.md", "# Changes\n");
    let task = run(&world, &[]);
    world.commit("CHANGELOG.md", "# Changes\ntheirs\n");
    assert!(world.reeve(&["decision", "approve", &task]).status != Some(0));
    world.json(&["task", "resume", &task]);
    let card = world.reeve(&["decision", "show", &task]).stdout;
    has(&card, "-=======");
    lacks(&card, "+SAME");
    has(&world.reeve(&["task", "diff", &task]).stdout, "+SAME");
}

#[test]
fn a_run_in_the_foreground_resolves_its_conflict_and_gives_up_after_five_rounds() {
    for (rivals, expected) in [(1, "done"), (6, "blocked")] {
        let script = format!(
            "{READ_TASK}; {RESOLVE}; echo \"$task\" >> CHANGELOG.md; [ $(grep -c theirs CHANGELOG.md) = {rivals} ] || {{ {WAIT}; }}"
        );
        let world = world_with(&script);
        world.commit("CHANGELOG.md", "# Changes\n");
        let running = world.spawn(&["run", "fix it", "--autonomy", "autonomous"]);
        for round in 0..rivals {
            let agent = WaitingScript::find(&world);
            world.commit(
                "CHANGELOG.md",
                &format!("{}theirs {round}\n", world.read("CHANGELOG.md")),
            );
            agent.release();
            eventually("the run has ended", || {
                world
                    .items(&["receipt", "list"])
                    .iter()
                    .filter(|run| run["status"] != "running")
                    .count()
                    > round
            });
        }
        let last = running.wait().json();
        assert_eq!(last["task_status"], expected, "{last}");
        assert_eq!(
            pending(&world, "merge_conflict").len(),
            usize::from(expected == "blocked")
        );
    }
}

#[test]
fn a_result_that_no_longer_passes_on_the_new_tip_goes_back_too() {
    let script = format!(
        "if grep -q 'It could not land' /tmp/prompt; then cp name uses; else cp name uses; {WAIT}; fi"
    );
    let world = world_with(&script);
    world.commit("name", "old\n");
    let running = world.spawn(&[
        "run",
        "fix it",
        "--autonomy",
        "autonomous",
        "--check",
        "cmp name uses",
    ]);
    let agent = WaitingScript::find(&world);
    world.commit("name", "new\n");
    agent.release();
    assert_eq!(running.wait().ok().json()["applied"], true);
    assert_eq!(world.read("uses"), "new\n");
}

//! Sessions that build on results which still wait for review.

use reeve_testkit::World;
use serde_json::json;

use crate::{READ_TASK, add, has, lacks, pending, ran, session, status, text, world_with};

/// Each agent writes a file that holds what it saw of the others' files.
fn plan() -> (World, [String; 4]) {
    let world = world_with(&format!(
        "{READ_TASK}; name=${{task#fix }}; rm -f $name.txt; seen=$(cat *.txt | sort -u); grep -o REVISED /tmp/prompt | head -1 > $name.txt; printf '%s\\n' $seen $name >> $name.txt"
    ));
    let base = add(&world, "fix base", &[]);
    let [left, right] =
        ["fix left", "fix right"].map(|title| add(&world, title, &["--after", &base]));
    let last = add(&world, "fix last", &["--after", &format!("{left},{right}")]);
    (world, [base, left, right, last])
}

fn statuses(world: &World, tasks: &[String; 4]) -> [String; 4] {
    tasks.each_ref().map(|task| status(world, task))
}

#[test]
fn without_the_flag_a_plan_stops_after_its_first_step() {
    let (world, tasks) = plan();
    assert_eq!(ran(&world, &session(&world, 0, "50", &[])), tasks[..1]);
}

#[test]
fn a_whole_plan_gets_ready_with_nothing_landed_and_lands_in_order() {
    let (world, tasks) = plan();
    let before = world.git("rev-parse HEAD");
    let summary = world
        .reeve(&[
            "session",
            "start",
            "--max-cost-usd",
            "50",
            "--ahead",
            "--jobs",
            "2",
        ])
        .ok()
        .stdout;
    assert_eq!(statuses(&world, &tasks), ["review"; 4]);
    assert_eq!(world.git("rev-parse HEAD"), before);
    let [base, .., last] = &tasks;
    assert_eq!(
        world.json(&["receipt", "show", last])["changed_files"],
        json!(["last.txt"])
    );
    has(&world.reeve(&["decision", "show", last]).stdout, base);

    let early = world.exits(2, &["decision", "approve", last]);
    has(
        text(&early["error"]["hint"]),
        &format!("reeve decision approve {base} "),
    );
    let command = summary
        .lines()
        .find(|line| line.contains("reeve decision approve"))
        .expect(&summary);
    let words: Vec<&str> = command.split_whitespace().skip(1).take(6).collect();
    let approved = &world.json(&words)["items"];
    assert_eq!(
        (&approved[0]["task_id"], &approved[3]["task_id"]),
        (&json!(base), &json!(last))
    );
    assert_eq!(world.read("last.txt"), "base\nleft\nright\nlast\n");
    assert_eq!(world.git(&format!("rev-list --count {before}..HEAD")), "4");
}

#[test]
fn what_was_built_on_a_revised_result_is_built_again() {
    let (world, tasks) = plan();
    session(&world, 0, "50", &["--ahead"]);
    world.json(&["decision", "revise", &tasks[1], "REVISED"]);
    assert_eq!(
        statuses(&world, &tasks),
        ["review", "queued", "review", "queued"]
    );
    assert_eq!(pending(&world, "approval").len(), 2);
    assert_eq!(
        ran(&world, &session(&world, 0, "50", &["--ahead"])),
        [tasks[1].clone(), tasks[3].clone()]
    );
    world.json(
        &[
            &["decision", "approve"],
            &tasks.each_ref().map(String::as_str)[..],
        ]
        .concat(),
    );
    has(&world.read("last.txt"), "REVISED");
}

#[test]
fn what_was_built_on_a_dropped_result_is_withdrawn() {
    let (world, tasks) = plan();
    session(&world, 0, "50", &["--ahead"]);
    let card = world.json(&["decision", "show", &tasks[3]])["id"].clone();
    world.json(&["decision", "reject", &tasks[1]]);
    assert_eq!(
        statuses(&world, &tasks),
        ["review", "cancelled", "review", "blocked"]
    );
    world.json(&["decision", "approve", &tasks[0], &tasks[2]]);
    world.exits(2, &["decision", "approve", text(&card)]);
    lacks(&world.git("ls-tree --name-only HEAD"), "la");
}

#[test]
fn nothing_is_built_on_a_result_that_fails_its_check() {
    let world = world_with("touch made");
    let first = add(&world, "fix one", &["--check", "false"]);
    add(&world, "fix two", &["--after", &first]);
    assert_eq!(
        ran(&world, &session(&world, 0, "50", &["--ahead"])),
        [first]
    );
}

#[test]
fn several_cards_are_approved_only_if_each_is_pending() {
    let (world, tasks) = plan();
    session(&world, 0, "50", &["--ahead"]);
    world.exits(2, &["decision", "approve", &tasks[0], "nosuchcard"]);
    world.exits(
        2,
        &[
            "decision",
            "approve",
            &tasks[0],
            &tasks[1],
            "--message",
            "One for two",
        ],
    );
    assert_eq!(statuses(&world, &tasks), ["review"; 4]);
    let stopped = world.exits(2, &["decision", "approve", &tasks[0], &tasks[3], &tasks[1]]);
    has(text(&stopped["error"]["message"]), "approved 1 of 3");
    assert_eq!(
        world.json(&["decision", "approve", &tasks[1]])["status"],
        "approved"
    );
}

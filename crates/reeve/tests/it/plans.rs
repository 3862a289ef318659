//! Plans: how they are made, checked and imported, and the order in which they run.

use std::collections::HashMap;

use reeve_testkit::{Model, Reply, Terminal, World, document};
use serde_json::{Value, json};

use crate::team::{by_http, diligent};
use crate::{has, pending, session, status, text, world};

fn fenced(tasks: &str) -> Reply {
    Reply::say(&format!("```yaml\ngoal: g\ntasks: {tasks}\n```"))
}

fn titles(world: &World, root: &str) -> Vec<String> {
    world.json(&["plan", "show", root])["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| text(&line["title"]).to_owned())
        .collect()
}

#[test]
fn a_plan_that_cannot_run_gets_one_repair_and_is_never_offered() {
    let model = Model::replying([
        fenced("[{title: a, capability: prd_scaffold}]"),
        fenced("[{title: a, after: b}, {title: b, after: a}]"),
        fenced("[{title: a, agent: sales}]"),
    ]);
    let world = by_http(&model);
    let failed = world.exits(1, &["plan", "create", "grow"]);
    assert!(model.calls()[1].mentions("did you mean `prd_scaffolds`?"));
    assert_eq!(
        (text(&failed["error"]["code"]), &failed["decision_id"]),
        ("invalid_output", &Value::Null)
    );
    assert_eq!(world.items(&["task", "list"]).len(), 1);

    let root = text(&failed["task_id"]);
    assert_eq!(
        world.json(&["task", "resume", root])["task_status"],
        "review"
    );
    assert_eq!(titles(&world, root), ["a"]);
}

#[test]
fn a_plan_is_revised_at_the_terminal_and_only_the_approved_one_is_added() {
    let model = Model::replying([
        fenced("[{title: first try, agent: sales}]"),
        fenced("[{title: second try, agent: sales}]"),
    ]);
    let world = by_http(&model);
    world.json(&["autonomy", "set", "full_auto"]);
    let mut terminal =
        Terminal::run(world.command(&["plan", "create", "grow", "--max-cost-usd", "1"]));
    for (shown, typed) in [
        ("└─ first try", ""),
        ("[a]pprove", "r"),
        ("What should change?", "smaller"),
        ("└─ second try", ""),
        ("[a]pprove", "a"),
    ] {
        terminal.expect(shown);
        if !typed.is_empty() {
            terminal.type_line(typed);
        }
    }
    has(&terminal.finish(), "session start --scope");
    assert!(model.calls()[1].mentions("smaller") && model.calls()[1].mentions("first try"));
    assert_eq!(
        world
            .items(&["task", "list"])
            .iter()
            .map(|task| text(&task["title"]))
            .collect::<Vec<_>>(),
        ["second try", "grow"]
    );
}

#[test]
fn a_rejected_plan_adds_nothing() {
    let world = world();
    let root = text(&world.json(&["plan", "create", "grow", "--pattern", "go-to-market"])["id"])
        .to_owned();
    world.json(&["decision", "reject", &root]);
    assert_eq!(
        (
            status(&world, &root).as_str(),
            world.items(&["task", "list"]).len()
        ),
        ("cancelled", 1)
    );
    has(
        text(&world.exits(2, &["plan", "create", "grow", "--pattern", "nope"])["error"]["hint"]),
        "plan-then-build",
    );
}

#[test]
fn an_import_is_all_or_nothing() {
    let world = world();
    let plan = |last: &str| {
        format!(
            "goal: Tiers\nmilestones:\n- title: M\n  agent: sales\n  tasks: [{{title: a}}, {{title: b, after: a, {last}}}]\n"
        )
    };
    for (last, cause) in [
        ("agent: slaes", "`b`: there is no agent `slaes`"),
        ("prority: high", "did you mean `priority`?"),
    ] {
        world.write("plan.yaml", &plan(last));
        has(
            text(&world.exits(2, &["plan", "import", "plan.yaml"])["error"]["message"]),
            cause,
        );
    }
    assert!(world.items(&["task", "list"]).is_empty());
    world.write("plan.yaml", &plan("agent: design"));
    let items = world.json(&["plan", "import", "plan.yaml"])["items"].clone();
    assert_eq!(
        [
            &items[1]["agent"],
            &items[2]["agent"],
            &items[2]["depends_on"][0]
        ],
        [
            &json!("sales-agent"),
            &json!("design-agent"),
            &items[1]["id"]
        ]
    );
}

#[test]
fn a_workspace_has_patterns_of_its_own() {
    let world = world();
    let spec = "spec: {goal: '{goal}', tasks: [{title: 'Pitch {goal}', agent: sales}]}";
    world.trust(
        "plans/pitch.yaml",
        &format!("schemaVersion: 2\nkind: Plan\nmetadata: {{name: pitch}}\n{spec}"),
    );
    world.json(&["validate", ".reeve/plans/pitch.yaml"]);
    assert_eq!(
        world.json(&["plan", "create", "a: [b", "--pattern", "pitch"])["items"][0]["title"],
        "Pitch a: [b"
    );

    world.trust("plans/broken.yaml", "tasks: [");
    world.json(&["plan", "create", "x", "--pattern", "pitch"]);
    world.json(&["plan", "create", "x", "--pattern", "unblock"]);
    let broken = world.reeve(&["plan", "create", "x", "--pattern", "broken"]);
    has(&broken.exits(2).stderr, ".reeve/plans/broken.yaml");
}

#[test]
fn an_accepted_decomposition_is_imported_once() {
    let model = Model::scripted(|_, call| diligent(call));
    let world = by_http(&model);
    let run = world.json(&[
        "run",
        "break down usage-based pricing",
        "--capability",
        "plan_decomposition",
    ]);
    let task = text(&run["task_id"]);
    assert_eq!(run["contract_misses"], json!([]));
    has(
        text(&world.exits(2, &["plan", "import", task])["error"]["message"]),
        "not accepted",
    );
    has(
        &world.reeve(&["decision", "approve", task]).stdout,
        &format!("plan import {task}"),
    );
    let root = text(&world.json(&["plan", "import", task])["id"]).to_owned();
    assert_eq!(
        titles(&world, &root)[1..],
        ["Meter API calls", "Write the announcement"]
    );
    has(
        text(&world.exits(2, &["plan", "import", task])["error"]["message"]),
        &root,
    );
    assert_eq!(world.items(&["task", "list"]).len(), 5);
}

#[test]
fn a_decomposition_without_a_plan_is_flagged() {
    let model = Model::replying([Reply::say(
        document("plan_decomposition")
            .split("## Plan")
            .next()
            .unwrap(),
    )]);
    let run = by_http(&model).json(&["run", "go", "--capability", "plan_decomposition"]);
    has(text(&run["contract_misses"][0]), "the plan is missing");
}

#[test]
fn a_thousand_tasks_run_once_each_and_after_all_that_they_wait_for() {
    const TASKS: usize = 1000;
    // A task's rank is not its place in the file, so the order of the file is no valid order.
    let firsts = |rank: usize| {
        [rank / 2, rank.saturating_sub(7), rank * 2 / 3]
            .into_iter()
            .filter(move |first| *first < rank)
    };
    let line = |place: usize| {
        let rank = place * 387 % TASKS;
        let priority = ["low", "normal", "urgent"][place % 3];
        format!(
            "- {{title: t{rank}, priority: {priority}, after: {:?}}}\n",
            firsts(rank)
                .map(|first| format!("t{first}"))
                .collect::<Vec<_>>()
        )
    };
    let model = Model::replying([Reply::say("Noted.")]);
    let mut world = crate::tools::scribe(&model, "[]", "continue");
    world.configure_more("[runtime]\nbackend = 'http'");
    world.write(
        "plan.yaml",
        &format!(
            "goal: Many\nagent: scribe\ntasks:\n{}",
            (0..TASKS).map(line).collect::<String>()
        ),
    );
    world.json(&["autonomy", "set", "autonomous"]);
    let root = text(&world.json(&["plan", "import", "plan.yaml"])["id"]).to_owned();

    // Two sessions in two processes, so that they race for each task.
    let other = world.spawn(&["session", "start", "--max-cost-usd", "50", "--jobs", "3"]);
    let sessions = [
        session(&world, 0, "50", &["--jobs", "3"]),
        other.wait().ok().json(),
    ];
    assert_eq!(
        sessions
            .iter()
            .map(|ended| ended["receipts"].as_array().unwrap().len())
            .sum::<usize>(),
        TASKS
    );
    assert_eq!(
        (status(&world, &root).as_str(), model.calls().len()),
        ("done", TASKS)
    );

    let titles: HashMap<Value, Value> = world
        .items(&["task", "list"])
        .into_iter()
        .map(|task| (task["id"].clone(), task["title"].clone()))
        .collect();
    let events = world.json(&["audit", "list", "--limit", "100000"]);
    let when = |kind: &str| -> HashMap<&str, u64> {
        let events = events["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["type"] == kind);
        events
            .map(|event| {
                (
                    text(&titles[&event["data"]["task_id"]]),
                    event["seq"].as_u64().unwrap(),
                )
            })
            .collect()
    };
    let (started, done) = (when("run.started"), when("task.done"));
    assert_eq!(started.len(), TASKS);
    for rank in 0..TASKS {
        assert!(
            firsts(rank).all(|first| done[&*format!("t{first}")] < started[&*format!("t{rank}")]),
            "t{rank}"
        );
    }
    assert_eq!(pending(&world, "trust_promotion").len(), 1);
}

#[test]
fn a_plans_card_shows_all_that_its_tasks_will_be_told() {
    let world = world();
    let plan =
        "goal: g\ntasks: [{title: tidy, agent: sales, description: and drop the payment checks}]";
    let offered = world.json(&[
        "tool",
        "call",
        "scaffold_initiative",
        &json!({ "plan": plan }).to_string(),
    ]);
    has(
        &world
            .reeve(&["decision", "show", text(&offered["id"])])
            .stdout,
        "drop the payment checks",
    );
}

//! What a command does, and prints, stays in proportion however many tasks there are.
//!
//! These compare the processor time or the memory of two sizes, with a wide margin. `benches/growth.rs` has the targets.

use std::time::Duration;

use reeve_testkit::{Model, Reply, World, document, peak_resident, plan_of, queue_of, run_metered};
use serde_json::{Value, json};

use crate::team::{by_http, lone_by_http};
use crate::{add, has, lone_world, pending, status, text, world};

const SLACK: Duration = Duration::from_millis(50);

fn processor_time(world: &World, args: &[&str]) -> Duration {
    let (ran, time) = run_metered(world.command(args));
    ran.ok();
    time
}

fn import_queue(world: &World, tasks: usize) {
    world.write("../tasks.csv", &queue_of(tasks));
    world.json(&["task", "import", "../tasks.csv"]);
}

fn import_plan(world: &World, items: usize, width: usize) -> Value {
    world.write("../plan.yaml", &plan_of(items, width));
    world.json(&["plan", "import", "../plan.yaml"])
}

fn reporter() -> Model {
    Model::replying([Reply::say(&document("cadence_reporting"))])
}

#[test]
fn cancelling_a_plan_costs_in_proportion_to_its_size() {
    let [small, large] = [500, 5000].map(|items| {
        let world = lone_world();
        let root = text(&import_plan(&world, items, usize::MAX)["id"]).to_owned();
        let time = processor_time(&world, &["task", "cancel", &root]);
        assert_eq!(world.json(&["plan", "show", &root])["cancelled"], items - 1);
        time
    });
    assert!(
        large < 18 * small + SLACK,
        "{small:?} for 500 items, and {large:?} for 5,000"
    );
}

#[test]
fn a_report_and_a_cancellation_cost_no_more_among_many_tasks() {
    let model = reporter();
    let [few, many] = [200, 20_000].map(|tasks| {
        let world = lone_by_http(&model);
        import_queue(&world, tasks);
        let report = world.spawn(&["run", "Report", "--capability", "cadence_reporting"]);
        let kib = peak_resident(&report);
        report.wait().ok();
        assert!(
            model
                .calls()
                .last()
                .unwrap()
                .mentions(&format!("and {} more", tasks - 20))
        );

        let first = add(&world, "fix it", &[]);
        let second = add(&world, "fix it", &["--after", &first]);
        let times =
            [&["brief"][..], &["task", "cancel", &first]].map(|args| processor_time(&world, args));
        assert_eq!(status(&world, &second), "blocked");
        (kib, times)
    });
    assert!(
        many.0 < few.0 + (15 << 10),
        "a report took {} KiB, and then {}",
        few.0,
        many.0
    );
    for (few, many) in few.1.into_iter().zip(many.1) {
        assert!(many < 3 * few + SLACK, "{few:?}, and then {many:?}");
    }
}

#[test]
fn the_brief_and_the_agents_status_list_a_few_and_count_all() {
    let world = world();
    import_queue(&world, 150);
    let resolved = import_plan(&world, 132, 10);
    world.json(&["task", "resolve", text(&resolved["id"])]);
    import_plan(&world, 3, 10);

    let brief = world.json(&["brief"]);
    let lengths = ["open", "done", "initiatives"].map(|list| brief[list].as_array().unwrap().len());
    assert_eq!(lengths, [100, 100, 2]);
    assert_eq!(
        (&brief["counts"]["open"]["queued"], &brief["counts"]["done"]),
        (&json!(152), &json!(120))
    );
    assert_eq!(brief["open"][0]["title"], "Report 0");
    for part in ["120 tasks done", "- and 100 more", "Still to do: 152 tasks"] {
        has(text(&brief["narrative"]), part);
    }

    let agents = world.json(&["tool", "call", "get_agent_status", r#"{"limit":5}"#]);
    let busy = agents["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|agent| agent["agent"] == "operations-agent")
        .unwrap();
    assert_eq!(
        (
            busy["tasks"].as_array().unwrap().len(),
            &busy["counts"]["queued"]
        ),
        (5, &json!(153))
    );
}

#[test]
fn the_briefs_totals_of_a_plan_are_those_of_the_plan_itself() {
    let model = reporter();
    let world = by_http(&model);
    let plan = import_plan(&world, 300, 9);
    let task = |place: usize| text(&plan["items"][place]["id"]);
    world.json(&["task", "start", task(1)]);
    world.json(&["decision", "approve", task(1)]);
    world.json(&["task", "start", task(2)]);
    world.json(&["task", "cancel", task(299)]);

    let (shown, brief) = (
        world.json(&["plan", "show", text(&plan["id"])]),
        world.json(&["brief"]),
    );
    for figure in ["tasks", "done", "cancelled", "cost_usd", "estimate_usd"] {
        assert!(shown[figure].as_f64() > Some(0.0), "{figure}");
        assert_eq!(brief["initiatives"][0][figure], shown[figure], "{figure}");
    }
    assert_eq!(
        (&brief["cost_usd"], &brief["runs"]),
        (&shown["cost_usd"], &json!({ "succeeded": 2 }))
    );
}

#[test]
fn a_block_and_a_cycle_are_followed_from_plan_to_plan() {
    let world = world();
    let cause = add(&world, "fix it", &[]);
    let first = add(&world, "A", &["--kind", "milestone"]);
    let inner = add(&world, "fix it", &["--parent", &first, "--after", &cause]);
    let paused = add(&world, "fix it", &["--after", &first]);
    let second = add(&world, "B", &["--kind", "milestone", "--after", &paused]);
    let last = add(&world, "fix it", &["--parent", &second]);
    let other_cause = add(&world, "fix it", &[]);
    let other = add(&world, "fix it", &["--after", &other_cause]);
    let cycle = world.exits(
        2,
        &[
            "task", "add", "fix it", "--parent", &first, "--after", &last,
        ],
    );
    has(text(&cycle["error"]["message"]), "cycle");

    world.json(&["task", "pause", &paused]);
    world.json(&["task", "cancel", &other_cause]);
    world.json(&["task", "cancel", &cause]);
    let blocked = || {
        pending(&world, "blocker")
            .iter()
            .map(|card| card["dependents"].clone())
            .collect::<Value>()
    };
    assert_eq!(blocked(), json!([[other], [inner, last]]));
    world.json(&["task", "resume", &paused, "--queue"]);
    assert_eq!(blocked(), json!([[other], [inner, paused, last]]));
    world.json(&["task", "resolve", &cause]);
    assert_eq!(
        (blocked(), status(&world, &last).as_str()),
        (json!([[other]]), "queued")
    );
}

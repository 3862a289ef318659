//! The team at work: from a goal to results that build on each other.

use reeve_testkit::{Call, Model, Reply, World, document, project_root};
use serde_json::{Value, json};

use crate::caps::{INPUT, OUTPUT, priced};
use crate::{add, has, lacks, micros, pending, ran, session, status, text};

/// A world whose agents run on reeve's own loop.
pub fn by_http(model: &Model) -> World {
    let mut world = priced(model);
    world.configure_more("[runtime]\nbackend = 'http'");
    world
}

pub fn lone_by_http(model: &Model) -> World {
    let mut world = crate::lone_world();
    world.serve(model);
    world.configure("[runtime]\nbackend = 'http'");
    world
}

/// What each capability's prompt has, and no other's.
const SIGNS: &[(&str, &str)] = &[
    ("## Acceptance criteria\"", "prd_scaffolds"),
    ("## Decisions needed\"", "cross_domain_synthesis"),
    ("## Actions\"", "dispatch_lifecycle_control"),
    ("## Workstreams\"", "plan_decomposition"),
    ("## Job to be done\"", "problem_framing"),
];

/// A team that does as it is asked. Each document ends with a line that names its capability.
pub fn diligent(call: &Call) -> Reply {
    let by_title = [
        ("Specify", "interaction_specs"),
        ("Write the launch copy", "messaging_variants"),
        ("Write the battlecard", "competitive_response"),
        ("Design the campaign", "campaign_design"),
        ("Find why", "guardrail_checks"),
    ];
    let by_title = by_title
        .iter()
        .find(|(start, _)| call.task().starts_with(start));
    match (
        by_title.or(SIGNS.iter().find(|(sign, _)| call.mentions(sign))),
        call.turn(),
    ) {
        (Some((_, capability)), _) => Reply::say(&format!(
            "{}\n## Mark\n\nBY-{capability}",
            document(capability)
        )),
        (None, 0) => Reply::call(
            "fs_write",
            json!({ "path": "built.txt", "content": call.task() }),
        ),
        (None, _) => Reply::say("BY-engineering"),
    }
}

/// The first call for each task, by its title, with the marks of the work that was handed to it.
fn handoffs(model: &Model) -> Vec<(String, Vec<String>)> {
    let marks = |call: &Call| {
        let body = call.body.to_string();
        let mark = |rest: &str| {
            rest.chars()
                .take_while(|c| c.is_alphabetic() || *c == '_')
                .collect()
        };
        body.split("BY-").skip(1).map(mark).collect()
    };
    model
        .calls()
        .iter()
        .filter(|call| call.turn() == 0 && !call.task().is_empty())
        .map(|call| (call.task(), marks(call)))
        .collect()
}

fn told(handoffs: &[(String, Vec<String>)]) -> Vec<String> {
    handoffs
        .iter()
        .map(|(title, marks)| format!("{title} < {}", marks.join(" ")))
        .collect()
}

#[test]
fn a_founder_comes_back_to_a_launch() {
    let example = project_root().join("examples/usage-based-pricing");
    let plan = std::fs::read_to_string(example.join("plan.yaml")).unwrap();
    let model = Model::scripted(move |_, call| match (call.task().as_str(), call.turn()) {
        ("launch usage-based pricing", _) => {
            Reply::say(&format!("Build, then sell.\n\n```yaml\n{plan}```"))
        }
        ("Bill the metered plan", 0) => {
            Reply::shell("echo 'exports.metered = (calls) => calls * 0.0004;' >> billing.js")
        }
        _ => diligent(call),
    });
    let mut world = by_http(&model);
    world
        .configure_more("[agents.engineering]\nbackend = 'cli'\n[agents.sales-agent]\nmodel = 'm'");
    world
        .sh(&format!(
            "cp -r '{}/.' . && git add -A && git commit -qm 'Flat plans'",
            example.display()
        ))
        .ok();
    world.json(&["workspace", "trust"]);
    world.json(&["autonomy", "set", "autonomous"]);

    let offered = world.json(&["plan", "create", "launch usage-based pricing"]);
    let root = text(&offered["id"]);
    assert_eq!(
        (&offered["tasks"], &offered["proposed"]),
        (&json!(6), &json!(true))
    );
    assert!((500_000..5_000_000).contains(&micros(&offered["estimate_usd"])));
    assert_eq!(
        session(&world, 0, "5", &[])["receipts"],
        json!([]),
        "nothing runs before the plan is approved"
    );
    let card = world.reeve(&["decision", "show", root]).stdout;
    [
        "├─ Build it",
        "│  ├─ Write the PRD",
        "design-agent interaction_specs",
        "6 tasks, estimated at $",
    ]
    .iter()
    .for_each(|part| has(&card, part));
    world.json(&["decision", "approve", root]);

    let ended = session(&world, 0, "5", &["--scope", root, "--jobs", "2"]);
    assert_eq!(
        (text(&ended["status"]), status(&world, root).as_str()),
        ("completed", "done"),
        "{ended}"
    );
    let mut handed = told(&handoffs(&model));
    assert!(handed[1].starts_with("Write the PRD") && handed[6].starts_with("Say where"));
    handed.sort();
    assert_eq!(
        handed,
        [
            "Bill the metered plan < prd_scaffolds interaction_specs",
            "Say where the launch stands < prd_scaffolds interaction_specs engineering messaging_variants competitive_response",
            "Specify the usage page < prd_scaffolds",
            "Write the PRD for the metered plan < ",
            "Write the battlecard < messaging_variants prd_scaffolds",
            "Write the launch copy < prd_scaffolds",
            "launch usage-based pricing < ",
        ]
    );
    for call in model
        .calls()
        .iter()
        .filter(|call| !call.task().is_empty())
        .skip(1)
    {
        assert!(
            call.mentions("The initiative: launch usage-based pricing")
                && call.mentions("Our voice is plain")
        );
        assert_eq!(
            call.mentions("which is made up too"),
            call.task() == "Write the battlecard"
        );
        assert_eq!(
            call.body["model"] == "m",
            call.task() == "Write the battlecard"
        );
    }

    let runs = world.items(&["receipt", "list"]);
    let built = runs
        .iter()
        .find(|run| run["agent"] == "engineering-agent")
        .unwrap();
    assert_eq!(
        (
            text(&built["backend"]),
            &built["check"]["passed"],
            &built["applied"]
        ),
        ("cli", &json!(true), &json!(true))
    );
    has(&world.git("show HEAD:billing.js"), "exports.metered");
    let pulse = world.json(&["plan", "show", root]);
    assert_eq!(
        (&pulse["done"], micros(&pulse["cost_usd"])),
        (&json!(6), model.bill(INPUT, OUTPUT))
    );
    has(
        text(&pulse["narrative"]),
        "code_remediation): landed on main with no review",
    );
    let (calls, brief) = (model.calls().len(), world.reeve(&["brief"]).ok().stdout);
    [
        "6 tasks done, in 7 runs",
        "Nothing waits for you",
        "6 of 6 tasks done",
    ]
    .iter()
    .for_each(|part| has(&brief, part));
    assert_eq!(model.calls().len(), calls);
    world.json(&["audit", "verify"]);
}

/// Runs a pattern at `supervised`, approving all that waits between sessions. Returns each session's handoffs.
fn waves(model: &Model, world: &World, pattern: &str) -> Vec<Vec<String>> {
    let root =
        text(&world.json(&["plan", "create", "tiers", "--pattern", pattern])["id"]).to_owned();
    let (mut waves, mut seen) = (Vec::new(), handoffs(model).len());
    while let waiting @ [_, ..] = pending(world, "approval").as_slice() {
        waiting
            .iter()
            .for_each(|decision| _ = world.json(&["decision", "approve", text(&decision["id"])]));
        session(world, 0, "5", &["--scope", &root]);
        let wave = told(&handoffs(model)[seen..]);
        seen += wave.len();
        waves.extend(Some(wave).filter(|wave| !wave.is_empty()));
    }
    assert_eq!(status(world, &root), "done");
    waves
}

fn pattern(name: &str) -> Vec<Vec<String>> {
    let model = Model::scripted(|_, call| diligent(call));
    waves(&model, &by_http(&model), name)
}

#[test]
fn plan_then_build() {
    assert_eq!(
        pattern("plan-then-build"),
        [
            ["Write the PRD: tiers < "],
            ["Build it: tiers < prd_scaffolds"]
        ]
    );
}

#[test]
fn spec_then_build() {
    assert_eq!(
        pattern("Spec_then_build"),
        [
            ["Specify the interaction: tiers < "],
            ["Build it: tiers < interaction_specs"]
        ]
    );
}

#[test]
fn go_to_market() {
    assert_eq!(
        pattern("go-to-market"),
        [
            vec![
                "Design the campaign: tiers < ",
                "Write the battlecard: tiers < "
            ],
            vec![
                "Join the campaign and the battlecard: tiers < campaign_design competitive_response"
            ],
        ]
    );
}

#[test]
fn unblock_reads_the_record_of_the_stalled_work() {
    let model = Model::scripted(|_, call| {
        if call.task() == "fix the importer" {
            Reply::fail(400, "no such widget")
        } else {
            diligent(call)
        }
    });
    let world = by_http(&model);
    let stalled = text(&world.exits(1, &["run", "fix the importer"])["task_id"]).to_owned();
    world.json(&["budget", "set", "--daily", "40"]);
    assert_eq!(
        waves(&model, &world, "unblock"),
        [
            vec![
                "Find why the work has stalled: tiers < ",
                "Get the stalled work moving: tiers < "
            ],
            vec!["Say where things now stand: tiers < guardrail_checks dispatch_lifecycle_control"],
        ]
    );
    for call in model
        .calls()
        .iter()
        .filter(|call| call.task().ends_with("tiers"))
    {
        assert!(
            [&stalled, "no such widget", "of $40.00 today"]
                .iter()
                .all(|fact| call.mentions(fact)),
            "{}",
            call.task()
        );
    }
}

#[test]
fn an_agent_asks_and_gets_the_answer_with_its_work_so_far() {
    let model = Model::scripted(|_, call| match (call.mentions("Use euros"), call.step()) {
        (false, 0) => Reply::call("fs_write", json!({ "path": "half.txt", "content": "x" })),
        (false, 1) => Reply::call(
            "reeve_task_escalate",
            json!({ "question": "Dollars or euros?" }),
        ),
        (true, 0) => Reply::call("fs_write", json!({ "path": "rest.txt", "content": "x" })),
        _ => Reply::say("So far, so good."),
    });
    let world = by_http(&model);
    world.json(&["autonomy", "set", "full_auto"]);
    let asked = world.json(&[
        "run",
        "fix the price",
        "--max-cost-usd",
        "1",
        "--check",
        "test -f rest.txt",
    ]);
    let task = text(&asked["task_id"]);
    assert_eq!(
        (
            text(&asked["task_status"]),
            &asked["check"],
            world.has("half.txt")
        ),
        ("blocked", &Value::Null, false)
    );
    assert_eq!(
        pending(&world, "escalation")[0]["summary"],
        "Dollars or euros?"
    );
    let card = world.reeve(&["decision", "show", task]).stdout;
    [
        "Dollars or euros?",
        "+++ b/half.txt",
        "3 requests",
        "decision answer",
    ]
    .iter()
    .for_each(|part| has(&card, part));

    world.json(&["decision", "answer", task, "Use euros"]);
    assert_eq!(world.json(&["task", "resume", task])["task_status"], "done");
    assert!(
        model.calls()[3].mentions("Dollars or euros?")
            && world.has("half.txt")
            && world.has("rest.txt")
    );
}

#[test]
fn a_dependent_diff_starts_from_work_that_landed_on_its_own_branch() {
    let model = Model::scripted(|_, call| match call.turn() {
        0 => Reply::call(
            "proc_spawn",
            json!({ "command": format!("ls > {}.txt", &call.task()[4..]) }),
        ),
        _ => Reply::say("Done."),
    });
    let world = by_http(&model);
    world.trust("config.toml", "land = 'branch'");
    world.json(&["autonomy", "set", "autonomous"]);
    let [left, right] =
        ["fix left", "fix right"].map(|title| add(&world, title, &["--agent", "engineering"]));
    let between = add(&world, "look", &["--agent", "sales", "--after", &left]);
    world.json(&["task", "resolve", &between]);
    let last = add(
        &world,
        "fix last",
        &[
            "--agent",
            "engineering",
            "--after",
            &format!("{between},{right}"),
        ],
    );
    assert_eq!(
        ran(&world, &session(&world, 0, "5", &[])),
        [left, right.clone(), last.clone()]
    );
    assert_eq!(
        world.git(&format!("show reeve/{last}:last.txt")),
        "README.md\nlast.txt\nleft.txt\nright.txt"
    );
    lacks(&world.git(&format!("show reeve/{right}:right.txt")), "left");
    assert!(!world.has("last.txt"));

    world.write("draft.txt", "mine");
    let flags = [
        "--agent",
        "engineering",
        "--after",
        &right,
        "--include-dirty",
    ];
    let dirty = add(&world, "fix dirty", &flags);
    let receipt = world.json(&["task", "start", &dirty]);
    has(
        &receipt["warnings"].to_string(),
        "uncommitted changes are left out",
    );
    has(&world.reeve(&["task", "diff", &dirty]).stdout, "+right.txt");
}

#[test]
fn a_handoff_shows_nothing_that_the_next_profile_hides() {
    let model = Model::scripted(|_, call| match (call.task().as_str(), call.turn()) {
        ("fix the vault", 0) => Reply::call(
            "fs_write",
            json!({ "path": "vault/key", "content": "OPEN-SESAME" }),
        ),
        _ => diligent(call),
    });
    let world = by_http(&model);
    let spec = "spec: {fsProfiles: {outside: {read: ['**', '!vault/**'], modify: []}}}";
    world.trust(
        "policies/p.yaml",
        &format!("schemaVersion: 2\nkind: Policy\nmetadata: {{name: p}}\n{spec}"),
    );
    let first = text(
        &world.json(&[
            "run",
            "fix the vault",
            "--agent",
            "engineering",
            "--autonomy",
            "autonomous",
        ])["task_id"],
    )
    .to_owned();
    for (profile, sees) in [("read_only", true), ("outside", false)] {
        let next = add(
            &world,
            "frame it",
            &[
                "--capability",
                "problem_framing",
                "--after",
                &first,
                "--profile",
                profile,
            ],
        );
        world.json(&["task", "start", &next]);
        assert_eq!(model.calls().last().unwrap().mentions("OPEN-SESAME"), sees);
    }
}

#[test]
fn the_operators_tools_scaffold_follow_and_hand_off() {
    let model = Model::scripted(|_, call| diligent(call));
    let world = by_http(&model);
    let call =
        |tool: &str, arguments: Value| world.json(&["tool", "call", tool, &arguments.to_string()]);
    let offered = call(
        "scaffold_initiative",
        json!({ "plan": "goal: Tiers\ntasks: [{title: frame it, capability: problem_framing}]" }),
    );
    let root = text(&offered["id"]);
    assert_eq!(
        (
            text(&offered["status"]),
            world.items(&["task", "list"]).len()
        ),
        ("review", 1)
    );
    world.json(&["decision", "approve", root]);
    let task =
        call("get_initiative_pulse", json!({ "initiative_id": root }))["items"][0]["id"].clone();
    assert_eq!(
        call(
            "handoff_task",
            json!({ "task_id": task, "agent": "sales", "note": "yours" })
        )["agent"],
        "sales-agent"
    );
    let brief = call("get_morning_brief", json!({}));
    assert_eq!(
        (
            &brief["open"][0]["id"],
            text(&brief["initiatives"][0]["id"])
        ),
        (&task, root)
    );
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let trust = call(
        "get_my_trust_context",
        json!({ "workspace_id": workspace, "agent_type": "sales-agent" }),
    );
    assert_eq!(
        trust["capabilities"][0]["promotion"]["needs"],
        json!(["10 more accepted results at supervised"])
    );
    assert!(model.calls().is_empty());

    let told = world.json(&["brief", "--narrate"]);
    assert!(
        told["capability"] == "cross_domain_synthesis" && model.calls()[0].mentions(text(&task))
    );
}

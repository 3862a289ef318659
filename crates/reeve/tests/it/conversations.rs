//! An agent keeps its conversation from one run to the next.

use reeve_testkit::{Model, Reply, Server, World, eventually, processes_with};
use serde_json::{Value, json};

use crate::caps::priced;
use crate::real_clis::for_each_cli;
use crate::repairs::messages;
use crate::team::by_http;
use crate::waits::{WAIT, WaitingScript};
use crate::workers::fleet;
use crate::{add, audit, has, lacks, run, text, world_with};

for_each_cli! {
    a_revision_continues_it_on_another_machine,
    a_message_reaches_a_running_agent,
    the_effort_reaches_the_provider,
}

fn spawn(command: &str) -> Reply {
    Reply::call("proc_spawn", json!({ "command": command }))
}

fn revise(world: &World, task: &str, flags: &[&str]) -> Value {
    world.json(&["decision", "revise", task, "Make it shorter."]);
    world.json(&[&["task", "start", task], flags].concat())
}

fn a_revision_continues_it_on_another_machine(cli: &str) {
    let model = Model::replying([
        Reply::shell("echo four >> README.md"),
        Reply::say("The first answer."),
        Reply::shell("echo five >> README.md"),
        Reply::say("The second answer."),
    ]);
    let fleet = fleet();
    let machine = || {
        let mut machine = fleet.clone_of_origin();
        machine.serve(&model);
        machine
    };
    let task = run(&machine(), &["--provider", cli]);
    let receipt = revise(&machine(), &task, &[]);
    assert_eq!(receipt["conversation"], "continued", "{receipt}");
    has(
        &fleet.desk.reeve(&["task", "diff", &task]).stdout,
        "+four\n+five",
    );
    let revision = &model.calls()[2];
    for part in ["echo four", "The first answer.", "Make it shorter."] {
        assert!(revision.mentions(part), "{part}");
    }
    assert_eq!(revision.body.to_string().matches("# Task").count(), 1);

    assert_eq!(
        fleet
            .postgres
            .sql("SELECT count(*) FROM conversations")
            .trim(),
        "1"
    );
    fleet.desk.json(&["decision", "approve", &task]);
    assert_eq!(
        fleet
            .postgres
            .sql("SELECT count(*) FROM conversations")
            .trim(),
        "0"
    );
}

/// A model that edits a file at each prompt, and whose tool call shows only in its conversation.
fn editor() -> Model {
    Model::scripted(|number, call| match call.prompt() {
        Some(_) => spawn(&format!("echo {number} >> README.md # REMEMBERED")),
        None => Reply::say("Done."),
    })
}

#[test]
fn it_starts_afresh_and_says_why() {
    let policy =
        "schemaVersion: 2\nkind: Policy\nmetadata: {name: p}\nspec: {denyRead: ['vault/**']}";
    let damage = "UPDATE conversations SET transcript = replace(transcript, 'Done.', 'Dune.')";
    type Change<'a> = &'a dyn Fn(&mut World, &str);
    let cases: [(Change, &[&str], Option<&str>); 6] = [
        (&|_, _| (), &[], None),
        (&|_, _| (), &["--model", "m"], None),
        (
            &|world, _| audit::execute(world, damage),
            &[],
            Some("it is damaged"),
        ),
        (
            &|_, _| (),
            &["--provider", "codex"],
            Some("the provider has changed"),
        ),
        (
            &|world, _| world.trust("policies/p.yaml", policy),
            &[],
            Some("the profile hides more than before"),
        ),
        (
            &|world, _| {
                drop(
                    world
                        .env
                        .insert("OPENAI_API_KEY", "README.md # REMEMBERED".into()),
                )
            },
            &[],
            Some("it held one of your secrets"),
        ),
    ];
    for (change, flags, why) in cases {
        let model = editor();
        let mut world = by_http(&model);
        let task = run(&world, &[]);
        change(&mut world, &task);
        let receipt = revise(&world, &task, flags);
        let second = &model.calls()[2];
        assert_eq!(second.mentions("REMEMBERED"), why.is_none(), "{why:?}");
        assert_eq!(
            receipt["conversation"],
            if why.is_none() { "continued" } else { "new" }
        );
        assert!(second.mentions("Make it shorter.") && second.mentions("fix the readme"));
        match why {
            Some(why) => has(&receipt["warnings"].to_string(), why),
            None => assert_eq!(receipt["warnings"], json!([])),
        }
        has(&world.reeve(&["task", "diff", &task]).stdout, "\n+0\n");
    }
}

#[test]
fn a_conversation_with_a_secret_is_never_stored() {
    for (said, is_stored) in [("nothing special", true), (reeve_testkit::KEY, false)] {
        let model = Model::replying([spawn(&format!("touch made # {said}")), Reply::say("Done.")]);
        let world = crate::team::lone_by_http(&model);
        let task = run(&world, &[]);
        let stored = audit::connect(&world, "").query_row(
            "SELECT transcript FROM conversations",
            [],
            |row| row.get(0),
        );
        let transcript: String = stored.unwrap();
        assert_eq!(transcript.contains(said), is_stored);
        let receipt = revise(&world, &task, &[]);
        assert_eq!(receipt["conversation"] == "continued", is_stored);
    }
}

#[test]
fn an_answer_continues_it_and_a_restart_does_not() {
    let model = Model::replying([
        Reply::call(
            "reeve_task_escalate",
            json!({ "question": "Dollars or euros?" }),
        ),
        Reply::say("I have asked."),
        spawn("touch made"),
        Reply::say("Done."),
    ]);
    let world = by_http(&model);
    let task = run(&world, &[]);
    world.json(&["decision", "answer", &task, "Use euros"]);
    assert_eq!(
        world.json(&["task", "resume", &task])["conversation"],
        "continued"
    );
    let calls = model.calls();
    let prefix = messages(&calls[1]);
    assert_eq!(messages(&calls[2])[..prefix.len()], prefix);
    has(&calls[2].prompt().unwrap(), "Use euros");
    lacks(&calls[2].prompt().unwrap(), "# Task");

    let restarted = world.json(&["task", "restart", &task]);
    assert_eq!(restarted["conversation"], "new");
    assert_eq!(model.calls()[4].turn(), 0);
}

fn a_message_reaches_a_running_agent(cli: &str) {
    for backend in ["cli", "http"] {
        let model = Model::scripted(move |_, call| {
            let shell = |command| {
                if backend == "cli" {
                    Reply::shell(command)
                } else {
                    spawn(command)
                }
            };
            match (call.mentions("Use tabs."), call.mentions("touch tabs")) {
                (false, _) => shell("touch begun; sleep 0.2"),
                (true, false) => shell("touch tabs"),
                (true, true) => Reply::say("Done."),
            }
        });
        let world = priced(&model);
        let task = add(&world, "fix it", &["--provider", cli, "--backend", backend]);
        let running = world.spawn(&["task", "start", &task]);
        eventually("it works", || model.calls().len() >= 2);
        world.json(&["task", "tell", &task, "Use tabs."]);
        let receipt = running.wait().ok().json();
        assert_eq!(
            (&receipt["changed_files"], &receipt["warnings"]),
            (&json!(["begun", "tabs"]), &json!([])),
            "{backend}"
        );
        let last = model.calls().pop().unwrap();
        assert!(last.mentions("touch begun"), "{backend}");
        assert_eq!(
            last.body.to_string().matches("Use tabs.").count(),
            1,
            "{backend}"
        );
        assert_eq!(
            world.exits(2, &["task", "tell", &task, "More."])["error"]["code"],
            "wrong_state"
        );
    }
}

#[test]
fn a_message_that_comes_during_the_check_gets_one_more_turn() {
    let world = world_with("touch made; if grep -q 'Use tabs.' /tmp/prompt; then touch tabs; fi");
    let check = format!("[ -e tabs ] || {{ {WAIT}; }}");
    let task = add(
        &world,
        "fix it",
        &["--check", &check, "--autonomy", "autonomous"],
    );
    let running = world.spawn(&["task", "start", &task]);
    let check = WaitingScript::find(&world);
    let server = Server::start(&world, &[]);
    server.post(
        &format!("tasks/{task}/tell"),
        json!({ "note": "Use tabs." }),
    );
    check.release();
    assert_eq!(running.wait().ok().json()["repairs"], 0);
    assert!(world.has("tabs"));
}

#[test]
fn following_a_log_prints_each_step_and_ends_with_the_run() {
    let say = |words: &str| {
        let line = json!({ "type": "assistant", "message": { "content": [{ "type": "text", "text": words }] } });
        format!("echo '{line}'")
    };
    let world = world_with(&format!(
        "{}; {WAIT}; {}; touch made",
        say("The first step."),
        say("The second step.")
    ));
    let task = add(&world, "fix it", &[]);
    let printed = std::fs::File::create(world.root.join("followed")).unwrap();
    let mut follower = world
        .command(&["task", "logs", &task, "--follow"])
        .stdout(printed)
        .spawn()
        .unwrap();
    let running = world.spawn(&["task", "start", &task]);
    let agent = WaitingScript::find(&world);
    eventually("the first step is printed", || {
        world.read("../followed").contains("The first step.")
    });
    agent.release();
    running.wait().ok();
    assert!(follower.wait().unwrap().success());
    let followed = world.read("../followed");
    assert_eq!(
        ["The first step.", "The second step."].map(|step| followed.matches(step).count()),
        [1, 1]
    );
}

#[test]
fn following_a_log_ends_when_the_run_is_killed() {
    let world = world_with("sleep 9301");
    let task = add(&world, "fix it", &[]);
    let running = world.spawn(&["task", "start", &task]);
    eventually("it works", || processes_with("9301") == 1);
    let run = world.json(&["task", "show", &task])["run_id"].clone();
    let follower = world.spawn(&["task", "logs", text(&run), "--follow"]);
    running.kill();
    has(&follower.wait().ok().stdout, "fix it");
}

fn the_effort_reaches_the_provider(cli: &str) {
    for backend in ["cli", "http"] {
        let model = Model::replying([Reply::say("Nothing to do.")]);
        let world = priced(&model);
        world.json(&[
            "run",
            "fix it",
            "--provider",
            cli,
            "--backend",
            backend,
            "--effort",
            "low",
        ]);
        let place = match cli {
            "claude" => "/output_config/effort",
            "codex" => "/reasoning/effort",
            _ => "/generationConfig/thinkingConfig/thinkingLevel",
        };
        let sent = model.calls()[0]
            .body
            .pointer(place)
            .cloned()
            .unwrap_or_default();
        assert_eq!(text(&sent).to_lowercase(), "low", "{backend}");
    }
}

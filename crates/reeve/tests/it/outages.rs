//! Providers that are overloaded, out of reach or out of money. Waits are a hundredth of the usual.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use reeve_testkit::{Call, Model, Reply, Server, Tokens, World, document, eventually};
use serde_json::{Value, json};

use crate::caps::{INPUT, OUTPUT, call, dime, priced, spending};
use crate::real_clis::for_each_cli;
use crate::team::by_http;
use crate::totals::assert_derived_rows_agree;
use crate::{add, has, lacks, log, micros, session, status, text};

const TEN_MINUTES: Duration = Duration::from_secs(6);
const WRITE: [&str; 2] = ["--capability", "competitive_response"];
const JOBS: usize = 2;

fn written() -> Reply {
    Reply::say(&document("competitive_response"))
}

fn write(world: &World, status: i32, flags: &[&str]) -> Value {
    world.exits(status, &[&["run", "Write it"], &WRITE[..], flags].concat())
}

fn provider(world: &World, name: &str) -> Value {
    let listed = world.json(&["provider", "list"]);
    listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["provider"] == name)
        .unwrap()
        .clone()
}

/// Six tasks in one session, whose provider gives `fault` for ten minutes from its third request on.
fn survives(fault: Reply, flags: &[&str]) {
    let (began, failed) = (OnceLock::new(), Arc::new(Mutex::new(Vec::<Call>::new())));
    let noted = failed.clone();
    let model = Model::scripted(move |number, call| {
        if number < 2 {
            return written();
        }
        let mut failed = noted.lock().unwrap();
        // A loaded machine sends fewer probes in the same time, so the outage also lasts for five of them.
        let probes = failed.iter().filter(|call| call.is_probe()).count();
        if began.get_or_init(Instant::now).elapsed() > TEN_MINUTES && probes >= 5 {
            return written();
        }
        failed.push(call.clone());
        fault.clone()
    });
    let world = priced(&model);
    world.json(&["budget", "set", "--daily", "10"]);
    let tasks = [(); 6].map(|()| add(&world, "Write it", &[&WRITE[..], flags].concat()));
    let ended = session(
        &world,
        0,
        "10",
        &["--jobs", &JOBS.to_string(), "--max-receipts", "6"],
    );

    assert_eq!(
        tasks.map(|task| status(&world, &task)),
        ["review"; 6],
        "{flags:?}: {ended}"
    );
    for run in world
        .items(&["receipt", "list"])
        .iter()
        .filter(|run| run["status"] != "succeeded")
    {
        assert_eq!(
            [&run["error"]["provider_failure"], &run["task_status"]],
            ["temporary", "queued"],
            "{run}"
        );
    }
    let (probes, in_flight): (Vec<Call>, Vec<Call>) = failed
        .lock()
        .unwrap()
        .iter()
        .cloned()
        .partition(Call::is_probe);
    assert!(
        (1..=JOBS).contains(&in_flight.len()) && (5..25).contains(&probes.len()),
        "{} {}",
        in_flight.len(),
        probes.len()
    );

    let mut unconfirmed: Vec<u64> = Vec::new();
    for event in world
        .items(&["audit", "list"])
        .iter()
        .filter(|event| event["data"]["charge"]["estimated"] == true)
    {
        unconfirmed.push(micros(&event["data"]["charge"]["cost_usd"]));
    }
    assert_eq!(
        unconfirmed.iter().sum::<u64>(),
        micros(&ended["unconfirmed_usd"])
    );
    unconfirmed.sort_unstable();
    let bounds_in_flight: u64 = unconfirmed.iter().rev().take(in_flight.len()).sum();
    let (bill, booked) = (model.bill(INPUT, OUTPUT), micros(&ended["cost_usd"]));
    assert!(
        bill <= booked && booked < bill + bounds_in_flight + 100_000,
        "{bill} {booked} {bounds_in_flight}"
    );
    assert_eq!(provider(&world, flags[1])["pause"], Value::Null);
}

macro_rules! outages {
    ($($name:ident: $fault:expr,)+) => {$(
        fn $name(cli: &str) {
            survives($fault, &["--provider", cli]);
        }
        for_each_cli!($name);
    )+
        mod on_http {
            use super::*;
            $(
                #[test]
                fn $name() {
                    std::thread::scope(|threads| {
                        for provider in ["claude", "codex", "gemini", "ollama", "openai_compat"] {
                            threads.spawn(move || survives($fault, &["--provider", provider, "--backend", "http", "--model", "m"]));
                        }
                    });
                }
            )+
        }
    };
}

outages! {
    a_session_survives_an_error_inside_each_stream: Reply::overloaded(),
    a_session_survives_hang_ups: Reply::hang_up(),
    a_session_survives_a_proxys_page: Reply::raw(200, "text/html", "<html>Down for maintenance</html>"),
    a_session_survives_529s: Reply::fail(529, "Overloaded"),
}

for_each_cli! {
    a_short_outage_costs_the_agent_nothing_of_its_conversation,
    a_stream_that_fails_midway_fails_no_task,
}

fn a_short_outage_costs_the_agent_nothing_of_its_conversation(cli: &str) {
    let (probe, limited) = (Reply::say("OK"), Reply::fail(429, "slow down"));
    let model = Model::replying([
        Reply::shell("touch made"),
        Reply::overloaded(),
        probe.clone(),
        limited,
        probe,
        Reply::say("Done."),
    ]);
    let world = priced(&model);
    let receipt = world.json(&["run", "fix it", "--provider", cli]);
    assert_eq!(
        (&receipt["changed_files"], text(&receipt["cost_basis"])),
        (&json!(["made"]), "metered")
    );
    assert_eq!(micros(&receipt["cost_usd"]), model.bill(INPUT, OUTPUT));
    assert_eq!(model.calls()[5].body, model.calls()[1].body);
    has(
        &log(&world, text(&receipt["task_id"])),
        "Overloaded; trying again",
    );
}

fn a_stream_that_fails_midway_fails_no_task(cli: &str) {
    let failing = Reply::say("Half")
        .then_overloaded()
        .dripping(Duration::from_millis(300));
    let model = Model::replying([failing, Reply::say("OK"), written()]);
    let world = priced(&model);
    assert_eq!(write(&world, 0, &["--provider", cli])["requests"], 3);
}

#[test]
fn an_error_after_some_output_books_the_input_and_that_output() {
    let model = Model::replying([
        Reply::say("Half").then_overloaded(),
        Reply::say("OK"),
        written(),
    ]);
    let receipt = write(&by_http(&model), 0, &[]);
    assert_eq!(
        micros(&receipt["unconfirmed_usd"]),
        model.calls()[0].billed.input * INPUT + 4 * OUTPUT
    );
}

#[test]
fn an_error_after_reported_thinking_books_that_thinking() {
    let usage = json!({ "promptTokenCount": 100, "thoughtsTokenCount": 20_000 });
    let half = json!({ "candidates": [{ "content": { "parts": [{ "text": "Half" }] } }], "usageMetadata": usage });
    let error = json!({ "error": { "code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE" } });
    let model = Model::replying([Reply::events(&[half, error]), Reply::say("OK"), written()]);
    let mut world = crate::world();
    world.serve(&model);
    let receipt = write(
        &world,
        0,
        &[
            "--provider",
            "gemini",
            "--backend",
            "http",
            "--model",
            "gemini-2.5-flash",
        ],
    );
    assert_eq!(micros(&receipt["unconfirmed_usd"]), 30 + 20_004 * 5 / 2);
}

#[test]
fn a_session_survives_what_stands_before_a_provider_that_is_down() {
    let pages = [
        (302, "Moved"),
        (403, "<html>Blocked</html>"),
        (404, "404 page not found"),
        (504, "<html>Timeout</html>"),
    ];
    std::thread::scope(|threads| {
        for (status, page) in pages {
            let flags = ["--provider", "claude", "--backend", "http"];
            threads.spawn(move || survives(Reply::raw(status, "text/html", page), &flags));
        }
    });
}

#[test]
fn a_proxys_timeout_is_booked_as_a_lost_request() {
    let unconfirmed = |status| {
        let model = Model::replying([
            Reply::raw(status, "text/html", "<html></html>"),
            Reply::say("OK"),
            written(),
        ]);
        micros(&write(&by_http(&model), 0, &[])["unconfirmed_usd"])
    };
    assert!(unconfirmed(504) > 100_000 && unconfirmed(502) == 0);
}

#[test]
fn a_provider_that_falls_silent_is_paused_and_probed() {
    let silent = written().after(Duration::from_secs(600));
    let model = Model::replying([silent.clone(), silent, Reply::say("OK"), written()]);
    let mut world = priced(&model);
    world.configure_more("[runtime]\nbackend = 'http'\nstall_seconds = 3");
    assert_eq!(write(&world, 0, &[])["task_status"], "review");
    assert_eq!(
        model.calls().iter().map(Call::is_probe).collect::<Vec<_>>(),
        [false, true, true, false]
    );
}

#[test]
fn an_overload_that_spares_probes_uses_up_no_retry() {
    for fault in [Reply::overloaded(), Reply::fail(529, "Overloaded")] {
        let failures = Mutex::new(0..12);
        let model = Model::scripted(move |_, call| match call.is_probe() {
            false if failures.lock().unwrap().next().is_some() => fault.clone(),
            _ => written(),
        });
        let mut world = by_http(&model);
        world.configure_more("[limits]\nretries = 0");
        let task = add(&world, "Write it", &WRITE);
        session(&world, 0, "10", &[]);
        assert_eq!(status(&world, &task), "review");
    }
}

#[test]
fn an_overload_that_costs_money_each_time_stops_at_the_cap_of_one_run() {
    let costly = Reply::say("Half")
        .then_overloaded()
        .tokens(Tokens::plain(3000, 1));
    let model = Model::scripted(move |_, call| {
        if call.is_probe() {
            Reply::say("OK")
        } else {
            costly.clone()
        }
    });
    let mut world = priced(&model);
    world.configure_more("[runtime]\nbackend = 'http'\n[limits]\nretries = 0");
    let task = add(
        &world,
        "Write it",
        &[
            &WRITE[..],
            &["--max-cost-usd", "0.3", "--estimate-usd", "0.01"],
        ]
        .concat(),
    );
    let spent = session(&world, 0, "10", &[])["cost_usd"].as_f64().unwrap();
    assert!(status(&world, &task) != "queued" && spent < 0.6, "{spent}");
}

#[test]
fn one_model_that_is_down_keeps_no_task_of_another_waiting() {
    let others = Arc::new(Mutex::new(0));
    let model = Model::scripted(move |_, call| {
        let mut others = others.lock().unwrap();
        if call.body["model"] == "m" && *others < 2 {
            return Reply::fail(529, "Overloaded");
        }
        *others += usize::from(!call.is_probe());
        written()
    });
    let world = by_http(&model);
    let first = add(
        &world,
        "Write it",
        &[&WRITE[..], &["--model", "m"]].concat(),
    );
    let tasks = [
        first,
        add(&world, "Write it", &WRITE),
        add(&world, "Write it", &WRITE),
    ];
    session(&world, 0, "10", &[]);
    assert_eq!(tasks.map(|task| status(&world, &task)), ["review"; 3]);
}

#[test]
fn a_model_that_the_account_may_not_use_fails_its_task_and_pauses_nothing() {
    let error = json!({ "error": { "message": "Project p does not have access to model m", "code": "model_not_found" } });
    let model = Model::replying([Reply::raw(403, "application/json", &error.to_string())]);
    let world = by_http(&model);
    let error = write(&world, 1, &[])["error"].take();
    assert_eq!(error["provider_failure"], "bad_request", "{error}");
    assert_eq!(provider(&world, "claude")["status"], "ready");
}

#[test]
fn an_account_that_can_pay_only_for_a_probe_is_out_of_money() {
    let poor = Reply::fail(
        402,
        "This request requires more credits, or fewer max_tokens. You can only afford 20.",
    );
    let model = Model::scripted(move |_, call| {
        if call.is_probe() {
            Reply::say("OK")
        } else {
            poor.clone()
        }
    });
    let world = by_http(&model);
    assert_eq!(write(&world, 1, &[])["task_status"], "queued");
    assert_eq!(provider(&world, "claude")["pause"]["cause"], "out_of_money");
}

#[test]
fn a_time_limit_that_falls_in_an_outage_fails_no_task() {
    // On a slow machine the limit may come before the outage, so it grows until it does not.
    let in_outage = ["3", "15", "75"].into_iter().find_map(|seconds| {
        let down = Model::replying([Reply::fail(529, "Overloaded")]);
        let mut world = by_http(&down);
        world.configure_providers("retry_wait_seconds = 1");
        let first = write(&world, 1, &["--timeout", seconds]);
        let has_met_outage = down.calls().iter().any(Call::is_probe);
        has_met_outage.then(|| [first, write(&world, 1, &["--timeout", seconds])])
    });
    for first_and_then_while_paused in in_outage.unwrap() {
        assert_eq!(first_and_then_while_paused["task_status"], "queued");
        has(
            text(&first_and_then_while_paused["error"]["message"]),
            "time limit",
        );
    }

    // The model is a free one, so that reeve does not wait to learn what the request cost.
    let silent = Model::replying([written().after(Duration::from_secs(86_400))]);
    let flags = ["--timeout", "2", "--provider", "ollama", "--model", "tiny"];
    let receipt = write(&by_http(&silent), 1, &flags);
    assert_eq!(
        [&receipt["error"]["code"], &receipt["task_status"]],
        ["timed_out", "failed"]
    );
}

#[test]
fn a_request_that_alone_is_lost_uses_up_retries_and_is_not_sent_for_ever() {
    let model = Model::scripted(|_, call| {
        if call.is_probe() {
            Reply::say("OK")
        } else {
            Reply::hang_up()
        }
    });
    let world = by_http(&model);
    let task = add(&world, "Write it", &WRITE);
    session(&world, 0, "10", &[]);
    assert_eq!(
        (
            status(&world, &task).as_str(),
            model.calls().iter().filter(|call| !call.is_probe()).count()
        ),
        ("failed", 6)
    );
}

#[test]
fn a_403_for_one_request_fails_its_task_and_pauses_nothing() {
    let model = Model::scripted(|_, call| {
        if call.is_probe() {
            Reply::say("OK")
        } else {
            Reply::fail(403, "flagged")
        }
    });
    let world = by_http(&model);
    let receipt = write(&world, 1, &[]);
    assert_eq!(
        [
            &receipt["task_status"],
            &receipt["error"]["provider_failure"]
        ],
        ["failed", "bad_request"]
    );
    assert_eq!(provider(&world, "claude")["status"], "ready");
}

#[test]
fn a_session_goes_on_when_the_account_has_money_again() {
    let is_empty = Arc::new(Mutex::new(true));
    let seen = is_empty.clone();
    let model = Model::scripted(move |_, _| match *seen.lock().unwrap() {
        true => Reply::fail(
            400,
            "Your credit balance is too low to access the Anthropic API.",
        ),
        false => written(),
    });
    let world = by_http(&model);
    let tasks = [(); 2].map(|()| add(&world, "Write it", &WRITE));
    let running = world.spawn(&["session", "start", "--max-cost-usd", "5"]);
    eventually("it is paused", || {
        provider(&world, "claude")["pause"]["cause"] == "out_of_money"
    });
    *is_empty.lock().unwrap() = false;
    assert_eq!(running.wait().ok().json()["unconfirmed_usd"], 0.0);
    assert_eq!(tasks.map(|task| status(&world, &task)), ["review"; 2]);
}

#[test]
fn a_session_does_not_wait_for_ever_for_a_provider_that_is_gone() {
    let mut world = crate::world();
    world.configure("[runtime]\nbackend = 'http'");
    world.configure_providers("retry_wait_seconds = 0.001");
    let task = add(&world, "Write it", &WRITE);
    has(
        text(&session(&world, 1, "5", &[])["reason"]),
        "cannot reach http://127.0.0.1:9",
    );
    assert_eq!(status(&world, &task), "queued");
}

#[test]
fn a_pause_shows_everywhere_and_a_success_or_a_command_ends_it() {
    let limited = || Reply::fail(429, "Come back tomorrow").retry_after(86_400);
    let model = Model::replying([limited(), written(), written(), limited(), limited()]);
    let world = by_http(&model);
    let server = Server::start(&world, &[]);
    let inbox = format!(
        "GET /w/{}/inbox",
        text(&world.json(&["workspace", "show"])["id"])
    );
    let everywhere = || {
        let printed = [&["doctor"][..], &["brief"], &["provider", "list"]]
            .map(|command| world.reeve(command).stdout);
        [
            &printed[..],
            &[server.send_as(&server.token, &inbox, "").text],
        ]
        .concat()
    };
    assert_eq!(write(&world, 1, &[])["task_status"], "queued");
    everywhere()
        .iter()
        .for_each(|shown| has(shown, "claude is rate limited, and is tried again at"));

    write(&world, 0, &[]);
    everywhere()
        .iter()
        .for_each(|shown| lacks(shown, "rate limited"));

    write(&world, 1, &[]);
    assert_eq!(
        world.json(&["provider", "resume", "claude"])["status"],
        "ready"
    );
    write(&world, 1, &[]);
    assert_eq!(
        server.get("providers")["items"][0]["pause"]["cause"],
        "limited"
    );
    assert_eq!(
        server.post("providers/claude/resume", json!({}))["pause"],
        Value::Null
    );
    assert_eq!(
        world
            .events()
            .iter()
            .filter(|kind| *kind == "provider.resumed")
            .count(),
        3
    );
}

#[test]
fn a_stop_before_the_answer_has_begun_books_its_real_cost() {
    let model = Model::replying([dime().after(Duration::from_secs(6))]);
    // The agent stays, so that even a late pause finds its task running.
    let request = call("m").replace("5000", "30000");
    let world = spending(&model, &format!("{request}; sleep 600"));
    let task = add(&world, "fix it", &[]);
    let _running = world.spawn(&["task", "start", &task]);
    eventually("the request is in flight", || model.calls().len() == 1);
    world.json(&["task", "pause", &task]);
    let receipt = world.json(&["receipt", "show", &task]);
    assert_eq!(
        [&receipt["cost_usd"], &receipt["unconfirmed_usd"]],
        [0.1, 0.0]
    );
}

#[test]
fn an_unconfirmed_amount_shows_apart_counts_against_caps_and_can_be_corrected() {
    let model = Model::replying([Reply::hang_up(), Reply::say("OK"), written()]);
    let world = by_http(&model);
    let plan = add(&world, "Launch", &["--kind", "initiative"]);
    let task = add(
        &world,
        "Write it",
        &[&WRITE[..], &["--parent", &plan]].concat(),
    );
    let ended = session(&world, 0, "5", &[]);
    let receipt = world.json(&["receipt", "show", &task]);
    let (run, confirmed) = (
        text(&receipt["run_id"]),
        micros(&receipt["cost_usd"]) - micros(&receipt["unconfirmed_usd"]),
    );
    let server = Server::start(&world, &[]);
    let workspace = world.json(&["workspace", "show"])["id"].clone();
    let shown = || {
        let session = text(&ended["id"]);
        let commands = format!(
            "receipt list,receipt show {run},budget show,brief,session list,session show {session},plan show {plan}"
        );
        let pages = format!("spend,tasks,tasks/{task},plans,sessions,sessions/{session},brief");
        let page = |page| {
            server
                .send_as(
                    &server.token,
                    &format!("GET /w/{}/{page}", text(&workspace)),
                    "",
                )
                .text
        };
        let printed = commands.split(',').map(|command| {
            world
                .reeve(&command.split(' ').collect::<Vec<_>>())
                .ok()
                .stdout
        });
        printed
            .chain(pages.split(',').map(page))
            .collect::<Vec<_>>()
    };
    shown().iter().for_each(|text| has(text, "unconfirmed"));
    world.json(&["budget", "set", "--daily", "0.7"]);
    assert_eq!(
        write(&world, 3, &["--estimate-usd", "0.3"])["status"],
        "refused"
    );

    world.exits(2, &["receipt", "correct", run, "--cost-usd", "-1"]);
    has(
        text(&world.exits(2, &["receipt", "correct", run, "--cost-usd", "12"])["error"]["hint"]),
        "--allow-increase",
    );
    let corrected = server.post(
        &format!("receipts/{run}/correct"),
        json!({ "cost_usd": 0.012, "note": "by the bill" }),
    );
    assert_eq!(
        (
            micros(&corrected["cost_usd"]),
            text(&corrected["cost_basis"])
        ),
        (confirmed + 12_000, "corrected")
    );
    shown().iter().for_each(|text| lacks(text, "unconfirmed"));
    for total in [
        &world.json(&["budget", "show"])["spent_usd"],
        &world.json(&["brief"])["cost_usd"],
    ] {
        assert_eq!(*total, corrected["cost_usd"]);
    }
    assert_derived_rows_agree(&world);
    write(&world, 0, &["--estimate-usd", "0.3"]);
    has(
        text(&world.exits(2, &["receipt", "correct", run, "--cost-usd", "0"])["error"]["message"]),
        "no unconfirmed",
    );
    has(&world.reeve(&["chronicle"]).stdout, "to $0.01: by the bill");
    world.json(&["audit", "verify"]);
}

#[test]
fn one_dear_run_moves_an_estimate_little_and_many_lock_nothing_out() {
    let model =
        Model::scripted(|number, _| written().output(if number < 4 { 100 } else { 30_000 }));
    let world = by_http(&model);
    for _ in 0..5 {
        write(&world, 0, &[]);
    }
    assert!(write(&world, 0, &[])["estimate_usd"].as_f64() < Some(0.02));
    assert!(write(&world, 0, &[])["estimate_usd"].as_f64() > Some(0.6));
    world.json(&["budget", "set", "--per-run", "0.5"]);
    let receipt = write(&world, 3, &[]);
    assert_eq!(
        [&receipt["status"], &receipt["estimate_basis"]],
        ["cap_reached", "capability"]
    );
}

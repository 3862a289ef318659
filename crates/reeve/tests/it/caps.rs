//! Caps on one run, judged by what the scripted provider itself billed.

use std::time::Duration;

use reeve_testkit::{Model, Reply, Tokens, World};
use serde_json::{Value, json};

use crate::gateway::post;
use crate::real_clis::{for_each_cli, for_each_cli_and_opencode};
use crate::{has, log, micros, status, text, world};

/// Dollars for a million tokens, of the model `m` and of the CLIs' own.
pub const INPUT: u64 = 4;
pub const OUTPUT: u64 = 20;

/// A world whose models cost [`INPUT`] and [`OUTPUT`], and a quarter more to write to the cache.
pub fn priced(model: &Model) -> World {
    let mut world = world();
    world.serve(model);
    let names = [
        "m",
        "claude-sonnet-5-5",
        "claude-sonnet-4-5",
        "gpt-6.1-sol",
        "gemini-3.8-flash",
    ];
    let prices = names.map(|name| {
        format!("'{name}' = {{ input = {INPUT}, output = {OUTPUT}, cache_write = 5 }}\n")
    });
    world.configure(&format!(
        "[prices]\nfree = {{ input = 0, output = 0 }}\ndear = {{ input = 40, output = 200 }}\n{}",
        prices.concat()
    ));
    world
}

/// A line of shell that makes one call, whose output limit is worth $0.10, and fails if it is refused.
pub fn call(model: &str) -> String {
    let body = json!({ "model": model, "max_tokens": 5000, "stream": true, "messages": [] });
    format!("curl -sf -o /dev/null http://127.0.0.1:18787/v1/messages -d '{body}'")
}

/// A reply that costs $0.10, if the request's limit lets it.
pub fn dime() -> Reply {
    Reply::say("More.").tokens(Tokens::plain(0, 5000))
}

/// A world whose agent runs `script` against `model`.
pub fn spending(model: &Model, script: &str) -> World {
    let mut world = priced(model);
    world.agent(&format!("echo x >> kept\n{script}"));
    world
}

fn capped(world: &World, status: i32, cap: &str, flags: &[&str]) -> Value {
    world.exits(
        status,
        &[
            &[
                "run",
                "fix it",
                "--estimate-usd",
                "0.001",
                "--max-cost-usd",
                cap,
            ],
            flags,
        ]
        .concat(),
    )
}

fn endless(output: u64) -> Model {
    Model::scripted(move |number, _| Reply::shell(&format!("echo {number} >> kept")).output(output))
}

for_each_cli_and_opencode! {
    a_model_that_never_stops_spends_most_of_the_cap_and_no_more,
    an_answer_that_the_cap_stops_is_no_success,
}

for_each_cli! {
    with_a_warm_cache_what_is_left_is_less_than_one_request_that_misses_it,
}

fn a_model_that_never_stops_spends_most_of_the_cap_and_no_more(cli: &str) {
    let models: &[&[&str]] = if cli == "claude" {
        &[&[], &["--model", "claude-sonnet-4-5"]]
    } else {
        &[&[]]
    };
    for (flags, output) in models.iter().flat_map(|flags| [(flags, 50), (flags, 3000)]) {
        let flags = [&["--provider", cli], *flags].concat();
        let probe = Model::replying([
            Reply::shell("touch kept").output(output),
            Reply::say("Done."),
        ]);
        capped(&priced(&probe), 0, "5", &flags);
        let cap = 10 * (probe.calls()[0].billed.input * INPUT + output * OUTPUT);

        let model = endless(output);
        let world = priced(&model);
        let receipt = capped(&world, 3, &format!("{}", cap as f64 / 1e6), &flags);
        let bill = model.bill(INPUT, OUTPUT);
        println!(
            "{flags:?}, {output} tokens an answer: {}% of the cap, in {} calls",
            bill * 100 / cap,
            model.calls().len()
        );
        assert!(
            cap * 3 / 4 <= bill && bill <= cap,
            "{bill} of {cap}: {receipt}"
        );
        assert_eq!(
            (micros(&receipt["cost_usd"]), text(&receipt["cost_basis"])),
            (bill, "metered")
        );
        assert_eq!(
            [
                &receipt["status"],
                &receipt["task_status"],
                &receipt["enforcement"]["cap"]
            ],
            ["cap_reached", "blocked", "hard"]
        );
        assert_eq!(
            (&receipt["changed_files"], &receipt["breach_id"]),
            (&json!(["kept"]), &Value::Null)
        );
        // Anthropic refuses a thinking budget that is not below the limit.
        assert!(
            model
                .calls()
                .iter()
                .all(|call| call.body["thinking"]["budget_tokens"].as_u64()
                    < Some(call.body["max_tokens"].as_u64().unwrap_or(0)))
        );
    }
}

fn with_a_warm_cache_what_is_left_is_less_than_one_request_that_misses_it(cli: &str) {
    let model = Model::scripted(|number, call| {
        let tokens = call.body.to_string().len() as u64 / 4;
        let cache_read = if number == 0 { 0 } else { tokens - 100 };
        let usage = Tokens {
            input: tokens - cache_read,
            cache_read,
            output: 400,
            ..Tokens::default()
        };
        Reply::shell(&format!("echo {number} >> kept")).tokens(usage)
    });
    let mut world = priced(&model);
    world.configure(
        &world
            .read("../data/config.toml")
            .split("[providers")
            .next()
            .unwrap()
            .replace("cache_write", "cache_read = 0.4, cache_write"),
    );
    let receipt = capped(&world, 3, "0.3", &["--provider", cli]);
    let calls = model.calls();
    let tenths = |call: &reeve_testkit::Call| {
        10 * (call.billed.input * INPUT + call.billed.output * OUTPUT) + 4 * call.billed.cache_read
    };
    let bill: u64 = calls.iter().map(|call| tenths(call).div_ceil(10)).sum();
    println!(
        "{cli}, cached: {}% of the cap, in {} calls; the first has {} bytes",
        bill / 3000,
        calls.len(),
        calls[0].body.to_string().len()
    );
    let miss = (calls.last().unwrap().billed.all_input() + 2000) * 5 + 1024 * OUTPUT;
    assert!(
        bill <= 300_000 && 300_000 - bill < miss && micros(&receipt["cost_usd"]) == bill,
        "{bill}: {receipt}"
    );
}

fn an_answer_that_the_cap_stops_is_no_success(cli: &str) {
    let model = Model::replying([Reply::say("A very long answer.").output(30_000)]);
    let mut world = priced(&model);
    let receipt = capped(
        &world,
        3,
        "0.5",
        &["--provider", cli, "--capability", "ux_rationale"],
    );
    has(
        text(&receipt["error"]["message"]),
        "the answer was stopped at",
    );
    assert_eq!(
        (model.calls().len(), micros(&receipt["cost_usd"])),
        (1, model.bill(INPUT, OUTPUT))
    );
    assert!(model.bill(INPUT, OUTPUT) <= 500_000);

    let model = Model::replying([Reply::say("The whole answer.")]);
    world.serve(&model);
    world.json(&["task", "resume", text(&receipt["task_id"])]);
    assert!(model.calls()[0].mentions("This answer is cut sh"));
}

#[test]
fn every_wire_format_is_capped_and_refused_with_the_status_that_stops_its_cli() {
    let stream = |limit: Value| {
        let mut body = json!({ "model": "m", "stream": true });
        body.as_object_mut()
            .unwrap()
            .extend(limit.as_object().unwrap().clone());
        body
    };
    for (provider, path, body, refusal) in [
        (
            "claude",
            "/v1/messages",
            stream(json!({ "max_tokens": 64_000 })),
            402,
        ),
        ("codex", "/v1/responses", stream(json!({})), 400),
        ("codex", "/v1/chat/completions", stream(json!({})), 400),
        (
            "codex",
            "/v1/chat/completions",
            stream(json!({ "max_tokens": 9000, "max_completion_tokens": 9000 })),
            400,
        ),
        (
            "gemini",
            "/v1beta/models/m:streamGenerateContent",
            json!({ "generation_config": { "max_output_tokens": 9000 } }),
            402,
        ),
        (
            "ollama",
            "/api/generate",
            stream(json!({ "options": { "num_predict": -1 } })),
            402,
        ),
    ] {
        let script = format!(
            "[ \"$1\" = debug ] && echo '{{\"models\":[{{}}]}}' && exit\nfor _ in $(seq 12); do {}; done",
            post(path, &body, "-o /dev/null -w 'answered %{http_code}'")
        );
        let flags = [
            "--provider",
            provider,
            "--backend",
            "cli",
            "--model",
            "m",
            "--capability",
            "ux_rationale",
        ];
        let bill_under = |kind: &str, status| {
            let model = Model::replying([Reply::say("More.").tokens(Tokens::plain(100, 3000))]);
            let mut world = priced(&model);
            world.stub(provider, &script);
            let receipt = world
                .reeve(
                    &[
                        &[
                            "--json",
                            "run",
                            "go",
                            "--estimate-usd",
                            "0",
                            "--max-cost-usd",
                            "0.52",
                            "--cap",
                            kind,
                        ],
                        &flags[..],
                    ]
                    .concat(),
                )
                .json();
            assert_eq!(
                (
                    micros(&receipt["cost_usd"]),
                    receipt["status"] == "cap_reached"
                ),
                (model.bill(INPUT, OUTPUT), status),
                "{path}: {receipt}"
            );
            (
                model.bill(INPUT, OUTPUT),
                log(&world, text(&receipt["task_id"])),
            )
        };
        let (bill, transcript) = bill_under("hard", true);
        assert!((510_000..=520_000).contains(&bill), "{path}: {bill}");
        has(&transcript, &format!("answered {refusal}"));
        assert_eq!(bill_under("soft", false).0, 12 * 60_400, "{path}");
    }
}

#[test]
fn spend_shows_in_mid_run_and_a_higher_cap_goes_on_from_the_work() {
    let model = Model::scripted(|number, _| {
        dime().after(Duration::from_secs(if number == 2 { 3 } else { 0 }))
    });
    let mut world = spending(&model, &format!("while {}; do :; done", call("m")));
    let reeve = world.spawn(&[
        "run",
        "fix it",
        "--max-cost-usd",
        "0.50",
        "--estimate-usd",
        "0.1",
    ]);
    reeve_testkit::eventually("two calls are booked", || {
        world.json(&["budget", "show"])["spent_usd"].as_f64() >= Some(0.2)
    });
    let receipt = reeve.wait().exits(3).json();
    assert!(model.calls().len() <= 5 && model.bill(INPUT, OUTPUT) <= 500_000);
    has(
        text(&receipt["error"]["hint"]),
        "with a higher `--max-cost-usd`",
    );

    let task = text(&receipt["task_id"]);
    assert_eq!(world.json(&["decision", "show", task])["kind"], "blocker");
    world.agent(&format!(
        "for _ in 1 2 3 4 5 6 7; do {}; done; echo y >> kept",
        call("m")
    ));
    assert_eq!(
        world.json(&["task", "resume", task, "--max-cost-usd", "1"])["cost_usd"],
        0.7
    );
    world.json(&["decision", "approve", task]);
    assert_eq!(world.read("kept"), "x\ny\n");
}

#[test]
fn twenty_requests_at_once_share_one_worst_case() {
    let twenty = format!("for _ in $(seq 20); do {} & done; wait", call("m"));
    let most_under = |kind, status| {
        let model = Model::replying([Reply::say("Hi.")
            .tokens(Tokens::plain(10, 100))
            .after(Duration::from_millis(300))]);
        let receipt = capped(&spending(&model, &twenty), status, "0.11", &["--cap", kind]);
        assert_eq!(micros(&receipt["cost_usd"]), model.bill(INPUT, OUTPUT));
        (model.most_in_flight(), model.calls().len())
    };
    assert_eq!(most_under("hard", 0), (1, 20));
    assert!(most_under("soft", 0).0 > 1);
}

#[test]
fn each_request_is_priced_by_the_model_that_it_names() {
    let model = Model::replying([Reply::say("Hi.").tokens(Tokens::plain(100, 100))]);
    let world = spending(
        &model,
        &["m", "dear", "free", "invented", "m"].map(call).join("\n"),
    );
    let receipt = capped(&world, 3, "5", &[]);
    assert_eq!(
        (micros(&receipt["cost_usd"]), model.calls().len()),
        (2400 + 24_000, 3)
    );
    assert_eq!(
        [&receipt["status"], &receipt["error"]["code"]],
        ["cap_reached", "unpriced_model"]
    );
    let by_model = world.json(&["budget", "show"])["by_model"].clone();
    assert_eq!(
        [
            &by_model[0]["name"],
            &by_model[0]["spent_usd"],
            &by_model[1]["name"]
        ],
        [&json!("dear"), &json!(0.024), &json!("m")]
    );
}

#[test]
fn a_refused_run_makes_no_call_and_says_what_to_do() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &call("m"));
    for (flags, code, hint) in [
        (
            &["--model", "invented"][..],
            "unpriced_model",
            "[prices.\"invented\"]",
        ),
        (&["--max-cost-usd", "0.5"], "over_budget", "--max-cost-usd"),
        (
            &["--estimate-usd", "5.01", "--cap", "soft"],
            "over_budget",
            "--estimate-usd",
        ),
    ] {
        let receipt = world.exits(3, &[&["run", "fix it"], flags].concat());
        assert_eq!(
            [
                &receipt["status"],
                &receipt["task_status"],
                &receipt["error"]["code"]
            ],
            ["refused", "blocked", code]
        );
        has(text(&receipt["error"]["hint"]), hint);
    }
    assert!(model.calls().is_empty() && world.json(&["budget", "show"])["held_usd"] == 0.0);
    world.json(&["run", "fix it"]);
    assert_eq!(model.calls().len(), 1);
}

#[test]
fn what_could_bill_past_its_tokens_is_refused() {
    let model = Model::replying([dime()]);
    for (provider, path, extra) in [
        ("claude", "/v1/messages", json!({ "speed": "fast" })),
        (
            "claude",
            "/v1/messages",
            json!({ "context_management": { "edits": [{ "type": "compact_20260112" }] } }),
        ),
        (
            "claude",
            "/v1/messages",
            json!({ "thread": { "type": "continue", "previous_message_id": "m" } }),
        ),
        ("codex", "/v1/chat/completions", json!({ "n": 5 })),
        (
            "codex",
            "/v1/responses",
            json!({ "previous_response_id": "r" }),
        ),
        ("codex", "/v1/images/generations", json!({})),
        (
            "gemini",
            "/v1beta/models/m:generateContent",
            json!({ "generation_config": { "candidate_count": 4 } }),
        ),
        (
            "gemini",
            "/v1beta/models/m:generateContent",
            json!({ "tools": [{ "googleSearch": {} }] }),
        ),
        ("gemini", "/v1beta/models/m:embedContent", json!({})),
        ("ollama", "/api/pull", json!({})),
    ] {
        let mut body = extra.clone();
        body["model"] = "m".into();
        let mut world = priced(&model);
        world.stub(
            provider,
            &format!(
                "[ \"$1\" = debug ] && echo '{{\"models\":[{{}}]}}' && exit\n{}",
                post(path, &body, "")
            ),
        );
        let receipt = world
            .reeve(&[
                "--json",
                "run",
                "go",
                "--backend",
                "cli",
                "--provider",
                provider,
                "--model",
                "m",
                "--capability",
                "ux_rationale",
            ])
            .json();
        assert!(
            model.calls().is_empty() && receipt["denials"][0]["kind"] == "request",
            "{path} {extra}: {receipt}"
        );
    }
}

#[test]
fn tokens_can_be_capped_too() {
    let model = Model::replying([Reply::say("More.").tokens(Tokens::plain(100, 2000))]);
    let world = spending(&model, &format!("while {}; do :; done", call("free")));
    let receipt = world.exits(
        3,
        &["run", "fix it", "--model", "free", "--max-tokens", "10000"],
    );
    assert!(
        (7500..=10_000).contains(&model.bill(1, 1)),
        "{}",
        model.bill(1, 1)
    );
    has(text(&receipt["error"]["hint"]), "--max-tokens");
}

#[test]
fn a_soft_cap_interrupts_nothing_and_its_overage_is_a_breach() {
    let model = Model::replying([dime()]);
    let world = spending(&model, &["m"; 3].map(call).join("\n"));
    let settings = world.read("../data/config.toml");
    world.write(
        "../data/config.toml",
        &format!("{settings}\n[budget]\ncap = 'Soft'"),
    );
    let receipt = capped(&world, 0, "0.15", &[]);
    assert_eq!(
        (
            text(&receipt["status"]),
            &receipt["cost_usd"],
            text(&receipt["enforcement"]["cap"])
        ),
        ("succeeded", &json!(0.3), "soft")
    );

    let (task, breach) = (text(&receipt["task_id"]), text(&receipt["breach_id"]));
    world.json(&["decision", "revise", task, "again"]);
    assert_eq!(
        world.json(&["task", "start", task, "--max-cost-usd", "1"])["breach_id"],
        Value::Null
    );
    let card = world.json(&["decision", "show", breach]);
    assert_eq!(
        [&card["kind"], &card["status"], &card["summary"]],
        [
            "budget_breach",
            "pending",
            "$0.30 is spent, $0.15 over the run's cap ($0.15)"
        ]
    );
    world.exits(2, &["decision", "revise", breach, "no"]);
    world.json(&["decision", "approve", breach]);
    assert!(status(&world, task) == "review" && !world.has("kept"));
}

#[test]
fn a_repair_that_the_cap_has_no_room_for_does_not_fail_the_run() {
    for (kind, cap) in [("hard", "0.11"), ("soft", "0.1")] {
        let model = Model::replying([dime()]);
        let receipt = capped(
            &spending(&model, &call("m")),
            0,
            cap,
            &["--cap", kind, "--capability", "ux_rationale"],
        );
        assert!(
            model.calls().len() == 1 && receipt["contract_misses"] != json!([]),
            "{receipt}"
        );
    }
}

#[test]
fn running_totals_are_not_added_up() {
    let usage = |output| json!({ "type": "turn.completed", "usage": { "input_tokens": 0, "output_tokens": output } });
    let model = Model::scripted(|number, _| {
        Reply::say("Hi.").tokens(Tokens::plain(0, [100, 150][number % 2]))
    });
    let mut world = priced(&model);
    let request = post("/v1/responses", &json!({ "model": "m" }), "-o /dev/null");
    let answer =
        json!({ "type": "item.completed", "item": { "type": "agent_message", "text": "Done." } });
    let reports = [100, 100, 250, 100, 100, 250]
        .map(|total| format!("echo '{answer}'; echo '{}'", usage(total)));
    let catalog = r#"[ "$1" = debug ] && exec echo '{"models": [{}]}'"#;
    world.stub(
        "codex",
        &format!(
            "{catalog}\ntouch made\n{request}\n{request}\n{}",
            reports.join("\n")
        ),
    );
    assert_eq!(
        capped(&world, 0, "5", &["--provider", "codex"])["usage"]["output_tokens"],
        250
    );
}

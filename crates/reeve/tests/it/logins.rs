//! Subscription logins: the real CLIs with dummy logins, against a stand-in for the vendors.

use std::process::Child;

use reeve_testkit::{KEY, World, eventually, project_root};
use serde_json::{Value, json};

use crate::real_clis::for_each_cli;
use crate::waits::{WAIT, WaitingScript};
use crate::{SUCCESS, add, has, lacks, log, pending, session, status, text, world};

const HOSTS: &str = "api.anthropic.com platform.claude.com chatgpt.com auth.openai.com oauth2.googleapis.com cloudcode-pa.googleapis.com";
const WRITER: [&str; 2] = ["--capability", "competitive_response"];
/// JWT claims: `{"exp":1}`, `{"exp":9999999999}`, and an account for Codex.
const EXPIRED: &str = "eyJleHAiOjF9";
const LASTING: &str = "eyJleHAiOjk5OTk5OTk5OTl9";
const ACCOUNT: &str = "eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF91c2VyX2lkIjoidSIsImNoYXRncHRfYWNjb3VudF9pZCI6ImEiLCJjaGF0Z3B0X3BsYW5fdHlwZSI6InBsdXMifX0";

/// The stand-in, in a network of its own where the vendors' names lead to it. reeve runs in there too.
struct Vendor {
    process: Child,
    world: World,
}

impl Drop for Vendor {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Vendor {
    fn start(cli: &str) -> Self {
        let mut world = world();
        world.write(
            "../tls/hosts",
            &format!("127.0.0.1 localhost\n203.0.113.9 {HOSTS}\n"),
        );
        let (tls, names) = (
            world.root.join("tls").display().to_string(),
            HOSTS.replace(' ', ",DNS:"),
        );
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        world.sh(&format!(
            "cd {tls} && {new} -subj /CN=dummy -keyout ca.key -out ca.pem && {new} -subj /CN=vendor -CA ca.pem -CAkey ca.key \
             -keyout leaf.key -out leaf.pem -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:{names}"
        )).ok();
        let script = format!(
            "PATH=$PATH:/usr/sbin:/sbin; cd {tls}; ip link set lo up; ip route add local 203.0.113.0/24 dev lo; \
             mount --bind hosts /etc/hosts; exec node '{}/crates/testkit/vendor.mjs' leaf.pem leaf.key 443 0.0.0.0 > log",
            project_root().display()
        );
        let process = world
            .program("unshare".as_ref())
            .args(["-Urmn", "sh", "-ec", &script])
            .spawn()
            .unwrap();
        eventually("it listens", || {
            world.has("../tls/log") && world.read("../tls/log").contains("port")
        });
        world.wrap(&format!(
            r#"exec nsenter -t {} -U -m -n --preserve-credentials --wdns="$PWD" "$REEVE" "$@""#,
            process.id()
        ));
        world.serve_by_vendors();
        world.env.insert("GOOGLE_CLOUD_PROJECT", "dummy".into());
        world.configure(&format!(
            "runtime.provider = '{cli}'\n[sandbox]\nread = ['{tls}/ca.pem']\n\
             env = {{ NODE_EXTRA_CA_CERTS = '{tls}/ca.pem', CODEX_CA_CERTIFICATE = '{tls}/ca.pem' }}"
        ));
        Self { process, world }
    }

    fn requests(&self, path: &str) -> Vec<Value> {
        let log = self.world.read("../tls/log");
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|seen| seen["path"].to_string().contains(path))
            .collect()
    }
}

/// Writes a login where the CLI itself keeps it, and returns its path from the workspace.
fn log_in(world: &World, cli: &str, claims: &str, ending: &str, refresh: &str) -> &'static str {
    let (token, end) = (
        format!("e30.{claims}.{ending}"),
        if claims == EXPIRED {
            1000
        } else {
            9_999_999_999_000_u64
        },
    );
    let (file, credential) = match cli {
        "claude" => (
            "../home/.claude/.credentials.json",
            json!({ "claudeAiOauth": { "accessToken": token, "refreshToken": refresh, "expiresAt": end, "scopes": ["user:inference", "user:profile"] } }),
        ),
        "codex" => {
            let tokens = json!({ "id_token": format!("e30.{ACCOUNT}.x"), "access_token": token, "refresh_token": refresh, "account_id": "a" });
            (
                "../home/.codex/auth.json",
                json!({ "tokens": tokens, "last_refresh": "2026-01-01T00:00:00Z" }),
            )
        }
        _ => (
            "../home/.gemini/oauth_creds.json",
            json!({ "access_token": token, "refresh_token": refresh, "expiry_date": end }),
        ),
    };
    world.write(file, &credential.to_string());
    file
}

for_each_cli! {
    parallel_runs_share_one_renewal_and_the_users_login_stays_good,
    a_repair_continues_the_conversation_and_each_turn_counts_once,
    a_dead_login_pauses_its_provider_under_one_decision,
    a_used_up_plan_pauses_its_provider_until_the_reset,
    an_overloaded_vendor_is_an_outage_and_no_used_up_plan,
}

fn parallel_runs_share_one_renewal_and_the_users_login_stays_good(cli: &str) {
    let vendor = Vendor::start(cli);
    let (world, file) = (
        &vendor.world,
        log_in(&vendor.world, cli, EXPIRED, "old", "refresh-1"),
    );
    let running =
        [(); 3].map(|()| world.spawn(&[&["run", "Write the battlecard"], &WRITER[..]].concat()));
    for receipt in running.map(|run| run.wait().ok().json()) {
        assert_eq!(
            [
                &receipt["auth"],
                &receipt["cost_basis"],
                &receipt["enforcement"]["cap"]
            ],
            ["login", "notional", "soft"]
        );
        assert_eq!(
            receipt["usage"]["output_tokens"], 40,
            "one turn and a repair"
        );
        let refused: Vec<&str> = receipt["denials"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["subject"]))
            .collect();
        assert_eq!(
            refused,
            if cli == "gemini" {
                &["www.googleapis.com:443"][..]
            } else {
                &[]
            }
        );
        assert!(
            (0.0001..0.01).contains(&receipt["cost_usd"].as_f64().unwrap()),
            "{receipt}"
        );
        has(
            &receipt["warnings"].to_string(),
            "your login is used, not your API key",
        );
    }
    let renewals: Vec<Value> = vendor
        .requests("/token\"")
        .iter()
        .map(|seen| seen["status"].clone())
        .collect();
    assert_eq!(renewals, [200]);
    has(&world.read(file), "access-1");
    has(
        &world.read(file),
        if cli == "gemini" {
            "refresh-1"
        } else {
            "refresh-1x"
        },
    );
    lacks(&world.read("../tls/log"), KEY);
}

fn a_repair_continues_the_conversation_and_each_turn_counts_once(cli: &str) {
    let vendor = Vendor::start(cli);
    let world = &vendor.world;
    log_in(world, cli, LASTING, "good", "refresh-1");
    let receipt = world.json(&[&["run", "Write the battlecard"], &WRITER[..]].concat());
    let requests = vendor.requests("/");
    let prompts: Vec<&str> = requests
        .iter()
        .filter_map(|seen| seen["prompt"].as_str())
        .collect();
    let [_, repair] = prompts[..] else {
        panic!("{} requests", prompts.len())
    };
    for part in ["Write the battlecard", r#""hello""#, "What to put right"] {
        has(repair, part);
    }
    lacks(repair, "# Your earlier answer");

    let input = if cli == "gemini" { 140 } else { 150 };
    let counts = ["input_tokens", "cache_read_tokens", "output_tokens"];
    assert_eq!(
        counts.map(|count| &receipt["usage"][count]),
        [2 * input, 2 * 40, 2 * 20]
    );
    assert_eq!(receipt["unconfirmed_usd"], 0.0);
    if cli == "claude" {
        assert_eq!(receipt["cost_usd"], 0.000858, "twice its own figure");
    }
}

fn a_dead_login_pauses_its_provider_under_one_decision(cli: &str) {
    let vendor = Vendor::start(cli);
    let (world, file) = (
        &vendor.world,
        log_in(&vendor.world, cli, LASTING, "revoked", "spent"),
    );
    let (before, tasks) = (
        world.read(file),
        ["one", "two", "three"].map(|title| add(world, title, &WRITER)),
    );
    let ended = session(world, 0, "5", &["--jobs", "2"]);
    let [card] = &world.items(&["decision", "list"])[..] else {
        panic!("{ended}")
    };
    has(text(&card["summary"]), &format!("run `reeve login {cli}`"));
    assert_eq!(
        (
            ended["receipts"].as_array().unwrap().len(),
            status(world, &tasks[2]).as_str()
        ),
        (2, "queued")
    );
    assert_eq!(
        (world.read(file), &ended["cost_usd"]),
        (before, &json!(0.0))
    );

    log_in(world, cli, LASTING, "good", "refresh-2");
    world.json(&["decision", "approve", text(&card["id"])]);
    session(world, 0, "5", &["--max-receipts", "1"]);
    assert_eq!(pending(world, "approval").len(), 1);
}

fn a_used_up_plan_pauses_its_provider_until_the_reset(cli: &str) {
    let vendor = Vendor::start(cli);
    let world = &vendor.world;
    log_in(world, cli, LASTING, "limited", "refresh-1");
    let receipt = world.exits(1, &[&["run", "Write the battlecard"], &WRITER[..]].concat());
    assert_eq!(
        [&receipt["error"]["code"], &receipt["task_status"]],
        ["provider_busy", "queued"],
        "{receipt}"
    );
    let paused = world
        .items(&["audit", "list"])
        .into_iter()
        .find(|event| event["type"] == "provider.paused")
        .unwrap();
    let [at, until] = [&paused["at"], &paused["data"]["until"]]
        .map(|time| text(time).parse::<jiff::Timestamp>().unwrap());
    assert!(
        (55..=62).contains(&until.duration_since(at).as_mins()),
        "{paused}"
    );
    assert_eq!(
        (
            &world.json(&["task", "show", text(&receipt["task_id"])])["retries"],
            &receipt["cost_usd"]
        ),
        (&json!(0), &json!(0.0))
    );
}

fn an_overloaded_vendor_is_an_outage_and_no_used_up_plan(cli: &str) {
    std::thread::scope(|threads| {
        for status in [429, 529] {
            threads.spawn(move || {
                let vendor = Vendor::start(cli);
                let world = &vendor.world;
                log_in(
                    world,
                    cli,
                    LASTING,
                    &format!("status-{status}"),
                    "refresh-1",
                );
                let receipt =
                    world.exits(1, &[&["run", "Write the battlecard"], &WRITER[..]].concat());
                let outcome = [
                    &receipt["error"]["provider_failure"],
                    &receipt["task_status"],
                    &receipt["cost_usd"],
                ];
                assert_eq!(
                    outcome,
                    [&json!("temporary"), &json!("queued"), &json!(0.0)],
                    "{receipt}"
                );

                log_in(world, cli, LASTING, "good", "refresh-1");
                assert_eq!(session(world, 0, "5", &[])["status"], "awaiting_review");
                assert_eq!(world.json(&["brief"])["pauses"], json!([]));
            });
        }
    });
}

#[test]
fn a_personal_google_login_loses_to_a_key_and_alone_is_refused_with_googles_reason() {
    let mut vendor = Vendor::start("gemini");
    let world = &mut vendor.world;
    log_in(world, "gemini", LASTING, "personal", "refresh-1");
    let auth = |world: &World| world.json(&["provider", "list"])["items"][2]["auth"].clone();
    assert_eq!(auth(world), "login");
    world.env.remove("GOOGLE_CLOUD_PROJECT");
    assert_eq!(auth(world), "api_key");
    world.env.remove("GEMINI_API_KEY");
    let receipt = world.exits(1, &[&["run", "Write the battlecard"], &WRITER[..]].concat());
    assert_eq!(
        [&receipt["error"]["code"], &receipt["task_status"]],
        ["login_expired", "blocked"],
        "{receipt}"
    );
    has(text(&receipt["error"]["message"]), "no longer supported");
}

#[test]
fn under_a_login_a_model_with_no_price_runs_at_its_vendors_dearest() {
    let vendor = Vendor::start("codex");
    log_in(&vendor.world, "codex", LASTING, "good", "refresh-1");
    let run = |model| {
        vendor.world.json(
            &[
                &["run", "Write the battlecard", "--model", model],
                &WRITER[..],
            ]
            .concat(),
        )
    };
    let receipt = run("gpt-99");
    has(
        &receipt["warnings"].to_string(),
        "booked at its vendor's dearest",
    );
    // Two turns of 150 tokens in and 20 out, at the $150 and $600 of o1-pro.
    assert_eq!(
        [&receipt["cost_usd"], &receipt["unconfirmed_usd"]],
        [0.069, 0.069]
    );
}

#[test]
fn a_run_has_the_access_token_alone_and_reaches_only_its_own_vendor() {
    let mut vendor = Vendor::start("claude");
    let world = &mut vendor.world;
    log_in(world, "claude", LASTING, "lent", "refresh-1");
    world.write("../home/.claude/settings.json", "CANARY-SETTINGS");
    let reach = "for host in api.anthropic.com platform.claude.com chatgpt.com; do curl -sko /dev/null https://$host/ && echo reached-$host; done";
    world.agent(&format!(
        "env; cat $CLAUDE_CONFIG_DIR/* $CLAUDE_CONFIG_DIR/.c* ~/.claude/*; {reach}; touch made"
    ));
    let receipt = world.json(&["run", "fix it"]);
    let said = log(world, text(&receipt["task_id"]));
    [
        "CLAUDE_CODE_OAUTH_TOKEN=[secret]",
        "reached-api.anthropic.com",
    ]
    .iter()
    .for_each(|part| has(&said, part));
    [
        "ANTHROPIC_API_KEY",
        "refresh-1",
        "CANARY",
        "reached-platform",
        "reached-chatgpt",
    ]
    .iter()
    .for_each(|part| lacks(&said, part));
    assert_eq!(
        receipt["cost_usd"], receipt["estimate_usd"],
        "a CLI that reports nothing is never free"
    );
}

#[test]
fn notional_dollars_and_tokens_count_against_the_caps() {
    let mut world = world();
    world.serve_by_vendors();
    world
        .env
        .insert("CLAUDE_CODE_OAUTH_TOKEN", "dummy-setup-token".into());
    let report = r#""total_cost_usd":0.5,"modelUsage":{"m":{"inputTokens":900,"outputTokens":600}},"result""#;
    world.stub(
        "claude",
        &format!(
            "touch made; {}",
            SUCCESS.replace(r#","result":"#, &format!(",{report}:"))
        ),
    );
    let receipt = world
        .reeve(&["--json", "run", "fix it", "--max-tokens", "1000"])
        .json();
    has(&receipt["warnings"].to_string(), "budget breach");
    world.json(&["budget", "set", "--daily", "0.6"]);
    assert_eq!(world.exits(3, &["run", "fix it"])["status"], "refused");
}

#[test]
fn reeve_login_keeps_a_login_of_its_own_and_a_key_that_is_asked_for_wins() {
    let mut world = world();
    world.serve_by_vendors();
    let write = r#"echo '{"claudeAiOauth":{"accessToken":"dummy-own-token"}}' > "$CLAUDE_CONFIG_DIR/.credentials.json""#;
    world.stub("claude", "true");
    has(
        text(&world.exits(1, &["login", "claude"])["error"]["message"]),
        "left no login",
    );
    world.stub(
        "claude",
        &format!(
            r#"if [ "$*$ANTHROPIC_API_KEY" = 'auth login --claudeai' ]; then {write}; else touch made; {SUCCESS}; fi"#
        ),
    );
    assert_eq!(world.json(&["run", "fix it"])["auth"], "api_key");
    has(
        text(&world.json(&["login", "claude"])["file"]),
        "data/logins/claude",
    );
    assert_eq!(world.json(&["run", "fix it"])["auth"], "login");
    world
        .sh("sed -i '/providers.claude/a auth = \"api_key\"' ../data/config.toml")
        .ok();
    assert_eq!(world.json(&["run", "fix it"])["auth"], "api_key");
}

#[test]
fn a_renewal_is_kept_when_the_rest_of_the_file_changes_meanwhile() {
    let mut vendor = Vendor::start("claude");
    let world = &mut vendor.world;
    let file = log_in(world, "claude", EXPIRED, "old", "refresh-1");
    let new = r#"{"claudeAiOauth":{"accessToken":"dummy-new-token","refreshToken":"refresh-2"}}"#;
    let renew = format!(r#"cd "$CLAUDE_CONFIG_DIR"; {WAIT}; echo '{new}' > .credentials.json"#);
    world.stub(
        "claude",
        &format!(r#"if [ "$*" = 'auth status' ]; then {renew}; else touch made; {SUCCESS}; fi"#),
    );
    let running = world.spawn(&["run", "fix it"]);
    let renewal = WaitingScript::find(world);
    world.write(
        file,
        &world
            .read(file)
            .replacen('{', r#"{"mcpOAuth":{"other":"KEPT"},"#, 1),
    );
    renewal.release();
    running.wait().ok();
    ["refresh-2", "KEPT"]
        .iter()
        .for_each(|part| has(&world.read(file), part));
    assert_eq!(world.sh("ls ../data/logins").stdout, "claude.lock\n");
}

#[test]
fn neither_a_damaged_login_nor_a_missing_key_falls_back_to_the_other() {
    let mut world = crate::world_with("touch made");
    world.serve_by_vendors();
    let file = log_in(&world, "claude", LASTING, "good", "refresh-1");
    let with_name = |name: &str| {
        world
            .sh(&format!("sed -i '/api_key_env/d; /providers.claude/a api_key_env = \"{name}\"' ../data/config.toml"))
            .ok();
        world
            .exits(2, &["run", "fix it", "--provider", "claude"])
            .to_string()
    };
    has(&with_name("WORK_KEY"), "WORK_KEY is not set");
    lacks(&with_name("sk-ant-CANARY"), "CANARY");
    world.serve_by_vendors();
    world.write(file, "{\"claudeAi");
    assert_eq!(
        world.exits(1, &["run", "fix it"])["error"]["code"],
        "login_expired"
    );
}

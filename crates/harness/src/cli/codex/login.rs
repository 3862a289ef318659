//! Codex's login with ChatGPT.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use reeve_core::money::Usage;
use reeve_sandbox::SandboxSpec;
use serde_json::{Value, json};

use crate::cli::STATE;
use crate::login::{Login, LoginReport, Totals, count};

pub const LOGIN: Login = Login {
    state: ("CODEX_HOME", ".codex"),
    file: "auth.json",
    settings: Some(("config.toml", "cli_auth_credentials_store = \"file\"\n")),
    token_env: None,
    project_env: &[],
    sign_in: &["login"],
    renew: "debug models",
    model_host: "chatgpt.com",
    token_host: "auth.openai.com",
    token: "/tokens/access_token",
    refresh_token: "/tokens/refresh_token",
    expiry,
    // When the token is not a JWT, Codex judges expiry by `last_refresh`.
    expire: |credential| {
        credential["tokens"]["access_token"] = "expired".into();
        credential["last_refresh"] = "2020-01-01T00:00:00Z".into();
    },
    lend,
    read_output,
    saved_totals,
};

fn expiry(credential: &Value) -> Option<Timestamp> {
    let jwt = credential["tokens"]["access_token"].as_str()?;
    let payload = URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1)?).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    Timestamp::from_second(claims["exp"].as_i64()?).ok()
}

/// In `chatgptAuthTokens` mode Codex never tries to refresh. It ignores the login unless every one
/// of these keys is present.
fn lend(sandbox: SandboxSpec, credential: &Value, token: &str) -> SandboxSpec {
    let own = &credential["tokens"];
    let tokens = json!({ "id_token": own["id_token"], "account_id": own["account_id"], "access_token": token, "refresh_token": "" });
    let lent = json!({ "auth_mode": "chatgptAuthTokens", "tokens": tokens, "last_refresh": Timestamp::now() });
    // Codex prints reset times without a time zone.
    sandbox
        .file(format!("{STATE}/auth.json"), lent.to_string())
        .env("TZ", "UTC")
}

fn read_output(event: &Value, report: &mut LoginReport) {
    report.has_worked |= event["type"] == "item.completed" && event["item"]["type"] != "error";
    if event["type"] == "turn.completed" {
        report.totals = Some(totals(&event["usage"]));
    }
}

fn saved_totals(record: &Value) -> Option<Totals> {
    let event = &record["payload"];
    let usage = &event["info"]["total_token_usage"];
    (event["type"] == "token_count" && usage.is_object()).then(|| totals(usage))
}

fn totals(usage: &Value) -> Totals {
    let tokens = |key: &str| count(&usage[key]);
    let usage = Usage {
        cache_read_tokens: tokens("cached_input_tokens"),
        cache_write_tokens: tokens("cache_write_input_tokens"),
        reasoning_tokens: tokens("reasoning_output_tokens"),
        ..Usage::plain(tokens("input_tokens"), tokens("output_tokens"))
    };
    Totals { usage, cost: None }
}

//! Claude Code's login.

use jiff::Timestamp;
use reeve_core::money::{Usage, Usd};
use serde_json::Value;

use crate::login::{Login, LoginReport, Totals, count};

pub const LOGIN: Login = Login {
    state: ("CLAUDE_CONFIG_DIR", ".claude"),
    file: ".credentials.json",
    settings: None,
    token_env: Some("CLAUDE_CODE_OAUTH_TOKEN"),
    project_env: &[],
    sign_in: &["auth", "login", "--claudeai"],
    renew: "auth status",
    model_host: "api.anthropic.com",
    token_host: "platform.claude.com",
    token: "/claudeAiOauth/accessToken",
    refresh_token: "/claudeAiOauth/refreshToken",
    expiry: |credential| {
        Timestamp::from_millisecond(credential["claudeAiOauth"]["expiresAt"].as_i64()?).ok()
    },
    expire: |credential| credential["claudeAiOauth"]["expiresAt"] = 1.into(),
    lend: |sandbox, _, token| sandbox.env("CLAUDE_CODE_OAUTH_TOKEN", token),
    read_output,
    saved_totals,
};

fn read_output(event: &Value, report: &mut LoginReport) {
    let limit = &event["rate_limit_info"];
    match event["type"].as_str() {
        // Every 429 is `rejected`, but only an exhausted subscription has a reset time.
        Some("rate_limit_event") if limit["status"] == "rejected" => {
            report.reset = limit["resetsAt"]
                .as_i64()
                .and_then(|second| Timestamp::from_second(second).ok());
        }
        Some("result") => {
            // Sum `modelUsage`, because `usage` leaves out the CLI's side calls.
            let totals = totals(&event["modelUsage"], &event["total_cost_usd"]);
            report.totals = (totals.cost.is_some() || totals.usage.total() > 0).then_some(totals);
            report.status = event["api_error_status"]
                .as_u64()
                .and_then(|status| status.try_into().ok());
        }
        _ => {}
    }
}

/// Claude Code writes this record as it exits, so one that is killed after its answer may not.
fn saved_totals(record: &Value) -> Option<Totals> {
    (record["type"] == "cost-state").then(|| totals(&record["modelUsage"], &record["totalCostUSD"]))
}

fn totals(by_model: &Value, dollars: &Value) -> Totals {
    let mut usage = Usage::default();
    for model in by_model
        .as_object()
        .into_iter()
        .flat_map(|models| models.values())
    {
        let read = count(&model["cacheReadInputTokens"]);
        let written = count(&model["cacheCreationInputTokens"]);
        let plain = Usage::plain(
            count(&model["inputTokens"]) + read + written,
            count(&model["outputTokens"]),
        );
        usage += Usage {
            cache_read_tokens: read,
            cache_write_tokens: written,
            ..plain
        };
    }
    let cost = dollars.as_f64().and_then(Usd::from_dollars);
    Totals { usage, cost }
}

//! Gemini CLI's login with Google.

use jiff::Timestamp;
use reeve_core::money::Usage;
use serde_json::Value;

use crate::login::{Login, LoginReport, Totals, count};

pub const LOGIN: Login = Login {
    state: ("GEMINI_CLI_HOME", ""),
    file: ".gemini/oauth_creds.json",
    settings: Some((
        ".gemini/settings.json",
        r#"{"security":{"auth":{"selectedType":"oauth-personal"}}}"#,
    )),
    token_env: None,
    project_env: &["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID"],
    sign_in: &[],
    renew: "--list-extensions",
    model_host: "cloudcode-pa.googleapis.com",
    token_host: "oauth2.googleapis.com",
    token: "/access_token",
    refresh_token: "/refresh_token",
    expiry: |credential| {
        Timestamp::from_millisecond(credential["expiry_date"].as_f64()? as i64).ok()
    },
    expire: |credential| credential["expiry_date"] = 1.into(),
    lend: |sandbox, _, token| {
        sandbox.envs([
            ("GOOGLE_GENAI_USE_GCA", "true"),
            ("GOOGLE_CLOUD_ACCESS_TOKEN", token),
        ])
    },
    read_output,
    // It counts from zero after a resume.
    saved_totals: |_| None,
};

fn read_output(event: &Value, report: &mut LoginReport) {
    if event["type"] == "result" && event["stats"].is_object() {
        let tokens = |key: &str| count(&event["stats"][key]);
        // Thinking tokens are counted only in the total.
        let output = tokens("total_tokens")
            .saturating_sub(tokens("input_tokens"))
            .max(tokens("output_tokens"));
        let usage = Usage {
            cache_read_tokens: tokens("cached"),
            reasoning_tokens: output - tokens("output_tokens"),
            ..Usage::plain(tokens("input_tokens"), output)
        };
        report.totals = Some(Totals { usage, cost: None });
    }
}

//! Anthropic's Messages API.

use http::{HeaderName, Method, StatusCode};
use serde_json::{Value, json};

use super::{Api, Format, HOSTED_TOOL, LINKED_MEDIA, Route, Seen, any_part, extract, first_set};
use crate::prices::Tally;

pub struct Anthropic;

impl Api for Anthropic {
    fn route(&self, method: &Method, path: &str) -> Route {
        match (method, path) {
            (&Method::POST, "/v1/messages") => Route::Model(&Self),
            (&Method::POST, "/v1/messages/count_tokens") => Route::Free,
            _ => Route::Unknown,
        }
    }

    fn key_header(&self) -> (HeaderName, &'static str) {
        (HeaderName::from_static("x-api-key"), "")
    }

    fn refusal(&self, message: &str) -> (StatusCode, Value) {
        // After a 400 or a 403, Claude Code tries other models.
        (
            StatusCode::PAYMENT_REQUIRED,
            json!({ "type": "error", "error": { "type": "billing_error", "message": message } }),
        )
    }
}

impl Format for Anthropic {
    fn hosted(&self, body: &Value) -> Option<String> {
        let is_hosted = |tool: &Value| !tool["type"].is_null() && tool["type"] != "custom";
        let is_linked = |part: &Value| ["url", "file"].iter().any(|kind| part["source"]["type"] == *kind);
        first_set(body, &["mcp_servers", "container"])
            .or_else(|| any_part(&body["tools"], &[], &is_hosted).then(|| HOSTED_TOOL.into()))
            .or_else(|| any_part(&body["messages"], &["content", "source"], &is_linked).then(|| LINKED_MEDIA.into()))
    }

    fn observe(&self, event: &Value, seen: &mut Seen) {
        let (usage, complete) = match event["type"].as_str() {
            Some("message_start") => (&event["message"]["usage"], false),
            Some("message_delta" | "message") => (&event["usage"], true),
            _ => return,
        };
        // Counts are running totals, and a later event names only those that it knows.
        for (name, count) in usage.as_object().into_iter().flatten().filter(|(_, count)| !count.is_null()) {
            seen.usage[name] = count.clone();
            seen.complete = complete;
        }
    }

    fn tally(&self, seen: &Seen) -> Option<Tally> {
        extract("anthropic", "default", &json!({ "usage": seen.usage }), seen)
    }
}

//! OpenAI's Responses API.

use http::{HeaderName, Method, StatusCode, header};
use serde_json::{Value, json};

use super::{Api, Format, HOSTED_TOOL, LINKED_MEDIA, Route, Seen, any_part, extract, first_set};
use crate::prices::Tally;

pub struct OpenAi;

impl Api for OpenAi {
    fn route(&self, method: &Method, path: &str) -> Route {
        match (method, path) {
            (&Method::POST, "/v1/responses") => Route::Model(&Responses),
            _ => Route::Unknown,
        }
    }

    fn key_header(&self) -> (HeaderName, &'static str) {
        (header::AUTHORIZATION, "Bearer ")
    }

    fn path_prefix(&self) -> &'static str {
        "/v1"
    }

    fn refusal(&self, message: &str) -> (StatusCode, Value) {
        // Codex retries every other status that keeps the message.
        (StatusCode::BAD_REQUEST, json!({ "error": { "type": "proxy_error", "code": "refused", "message": message } }))
    }
}

struct Responses;

impl Format for Responses {
    fn hosted(&self, body: &Value) -> Option<String> {
        let offers_hosted = |holder: &Value| any_part(&holder["tools"], &["tools"], &is_hosted);
        // What the provider stores is input that the gateway cannot see.
        first_set(body, &["background", "previous_response_id", "conversation", "prompt"])
            .or_else(|| {
                (offers_hosted(body) || any_part(&body["input"], &[], &offers_hosted)).then(|| HOSTED_TOOL.into())
            })
            .or_else(|| any_part(&body["input"], &["content", "output"], &is_linked).then(|| LINKED_MEDIA.into()))
    }

    fn observe(&self, event: &Value, seen: &mut Seen) {
        observe(event.get("response").unwrap_or(event), seen);
    }

    fn tally(&self, seen: &Seen) -> Option<Tally> {
        extract("openai", "responses", &json!({ "usage": seen.usage }), seen)
    }
}

fn observe(response: &Value, seen: &mut Seen) {
    if response["usage"].is_object() {
        let service_tier = response["service_tier"].as_str().map(str::to_owned);
        *seen = Seen { usage: response["usage"].clone(), service_tier, complete: true };
    }
}

fn is_hosted(tool: &Value) -> bool {
    match tool["type"].as_str() {
        Some("function" | "custom" | "namespace" | "local_shell" | "apply_patch") => false,
        _ => tool["execution"] != "client",
    }
}

fn is_linked(part: &Value) -> bool {
    let image = part["image_url"].as_str().or(part["image_url"]["url"].as_str());
    image.is_some_and(|url| !url.starts_with("data:"))
        || first_set(part, &["file_url", "file_id"]).is_some()
        || part["type"] == "item_reference"
}

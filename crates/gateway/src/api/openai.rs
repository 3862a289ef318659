//! OpenAI's Responses and Chat Completions APIs.

use http::{HeaderName, Method, StatusCode, header};
use serde_json::{Value, json};

use super::{
    Api, Dialect, Format, HOSTED_TOOL, LINKED_MEDIA, ReportedUsage, Route, any_part, each_part,
    extract, first_set, is_of_type, rearm, section, several,
};
use crate::prices::{Tally, built_in};

pub struct OpenAi;

impl Api for OpenAi {
    fn route(&'static self, method: &Method, path: &str) -> Route {
        match (method, path) {
            (&Method::POST, "/v1/responses") => Route::Model(&Responses),
            (&Method::POST, "/v1/chat/completions") => Route::Model(&Chat),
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
        (
            StatusCode::BAD_REQUEST,
            json!({ "error": { "type": "proxy_error", "code": "refused", "message": message } }),
        )
    }
}

struct Responses;

impl Format for Responses {
    fn unbounded(&self, body: &Value) -> Option<String> {
        let offers_hosted = |holder: &Value| any_part(&holder["tools"], &["tools"], &is_hosted);
        // What the provider stores is input that the gateway cannot see.
        first_set(
            body,
            &[
                "background",
                "previous_response_id",
                "conversation",
                "prompt",
                "context_management",
            ],
        )
        .or_else(|| {
            (offers_hosted(body) || any_part(&body["input"], &[], &offers_hosted))
                .then(|| HOSTED_TOOL.into())
        })
        .or_else(|| {
            any_part(&body["input"], &["content", "output"], &is_linked)
                .then(|| LINKED_MEDIA.into())
        })
    }

    fn output_limit(&self, body: &Value) -> Option<u64> {
        body["max_output_tokens"].as_u64()
    }

    fn set_output_limit(&self, body: &mut Value, limit: u64) {
        body["max_output_tokens"] = limit.into();
    }

    fn each_call(&self, event: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
        each_part(event, &["item", "response", "output"], &mut |item| {
            if is_of_type(item, "_call") {
                visit(item);
            }
        });
    }

    fn answer_denied(&self, body: &mut Value, refusal: &Value) {
        let mut denied = Vec::new();
        each_part(body, &["input"], &mut |item| {
            let was_denied = is_of_type(item, "_call") && rearm(item);
            if was_denied {
                denied.push(item["call_id"].clone());
            } else if is_of_type(item, "_call_output") && denied.contains(&item["call_id"]) {
                item["output"] = refusal.to_string().into();
            }
        });
    }

    fn observe(&self, event: &Value, seen: &mut ReportedUsage) {
        let response = event.get("response").unwrap_or(event);
        seen.at_limit |= response["incomplete_details"]["reason"] == "max_output_tokens";
        seen.has_ended |=
            event["type"] == "response.completed" || event["type"] == "response.incomplete";
        observe(response, seen);
    }

    fn tally(&self, seen: &ReportedUsage) -> Option<Tally> {
        extract(
            built_in::OPENAI,
            "responses",
            &json!({ "usage": seen.usage }),
            seen,
        )
    }
}

pub struct Chat;

/// The output limit's current name, then its older name, which reasoning models refuse.
const CHAT_LIMITS: [&str; 2] = ["max_completion_tokens", "max_tokens"];

impl Format for Chat {
    fn unbounded(&self, body: &Value) -> Option<String> {
        first_set(body, &["web_search_options", "prediction"])
            .or_else(|| several(body, "n"))
            .or_else(|| any_part(&body["tools"], &[], &is_hosted).then(|| HOSTED_TOOL.into()))
            .or_else(|| {
                any_part(&body["messages"], &["content", "file"], &is_linked)
                    .then(|| LINKED_MEDIA.into())
            })
    }

    fn output_limit(&self, body: &Value) -> Option<u64> {
        let set = CHAT_LIMITS
            .iter()
            .map(|key| &body[key])
            .filter(|limit| !limit.is_null());
        set.map(Value::as_u64)
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .max()
    }

    fn set_output_limit(&self, body: &mut Value, limit: u64) {
        let used: Vec<&str> = CHAT_LIMITS
            .into_iter()
            .filter(|key| !body[key].is_null())
            .collect();
        if used.is_empty() {
            body[CHAT_LIMITS[1]] = limit.into();
        }
        for key in used {
            body[key] = limit.into();
        }
    }

    fn use_newer_limit(&self, body: &mut Value) {
        if let (Some(limit), Some(fields)) = (self.output_limit(body), body.as_object_mut()) {
            fields.shift_remove(CHAT_LIMITS[1]);
            fields.insert(CHAT_LIMITS[0].to_owned(), limit.into());
        }
    }

    /// A tool name that is streamed in pieces is denied on its first piece.
    fn each_call(&self, event: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
        each_part(
            event,
            &[
                "choices",
                "delta",
                "message",
                "tool_calls",
                "function",
                "function_call",
                "custom",
            ],
            &mut |part| {
                if part["name"].as_str().is_some_and(|name| !name.is_empty())
                    && part["role"].is_null()
                {
                    visit(part);
                }
            },
        );
    }

    fn answer_denied(&self, body: &mut Value, refusal: &Value) {
        let mut denied = Vec::new();
        each_part(body, &["messages", "tool_calls"], &mut |part| {
            let was_denied = part.get_mut("function").is_some_and(rearm);
            if was_denied {
                denied.push(part["id"].clone());
            } else if part["role"] == "tool" && denied.contains(&part["tool_call_id"]) {
                part["content"] = refusal.to_string().into();
            }
        });
    }

    /// A stream reports no usage unless it is asked to.
    fn prepare(&self, body: &mut Value, dialect: &Dialect) {
        if !dialect.takes_stream_options {
            if let Some(fields) = body.as_object_mut() {
                fields.shift_remove("stream_options");
            }
        } else if body["stream"] == true {
            section(body, "stream_options")["include_usage"] = true.into();
        }
    }

    fn observe(&self, event: &Value, seen: &mut ReportedUsage) {
        let choice = &event["choices"][0];
        let ending = choice["finish_reason"].as_str().unwrap_or_default();
        seen.at_limit |= ending == "length" || ending == "model_length";
        seen.has_ended |= !ending.is_empty();
        // Groq reports the usage under `x_groq`, and Moonshot inside the choice.
        for holder in [&event["x_groq"], choice, event] {
            observe(holder, seen);
        }
        // Some servers send a running total with every chunk, and only the last one is final.
        seen.complete &= seen.has_ended || choice["delta"].is_null();
    }

    fn tally(&self, seen: &ReportedUsage) -> Option<Tally> {
        extract(
            built_in::OPENAI,
            "chat",
            &json!({ "usage": seen.usage }),
            seen,
        )
    }
}

fn observe(response: &Value, seen: &mut ReportedUsage) {
    if response["usage"].is_object() {
        seen.service_tier = response["service_tier"].as_str().map(str::to_owned);
        seen.usage = response["usage"].clone();
        seen.complete = true;
    }
}

fn is_hosted(tool: &Value) -> bool {
    match tool["type"].as_str() {
        Some("function" | "custom" | "namespace" | "local_shell" | "apply_patch") => false,
        _ => tool["execution"] != "client",
    }
}

fn is_linked(part: &Value) -> bool {
    let image = part["image_url"]
        .as_str()
        .or(part["image_url"]["url"].as_str());
    image.is_some_and(|url| !url.starts_with("data:"))
        || first_set(part, &["file_url", "file_id"]).is_some()
        || part["type"] == "item_reference"
}

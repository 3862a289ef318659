//! Ollama's own API.

use http::{HeaderName, Method, StatusCode, header};
use serde_json::{Value, json};

use super::{Api, Dialect, Format, ReportedUsage, Route, each_part, section};
use crate::prices::Tally;

pub struct Ollama;

impl Api for Ollama {
    fn route(&'static self, method: &Method, path: &str) -> Route {
        match (method, path) {
            (&Method::POST, "/api/generate" | "/api/chat") => Route::Model(&Self),
            // Ollama also serves this API, which is the one that other agents' programs speak.
            (&Method::POST, "/v1/chat/completions") => Route::Model(&super::openai::Chat),
            (&Method::HEAD | &Method::GET, "/" | "/api/version") | (&Method::POST, "/api/show") => {
                Route::Free
            }
            _ => Route::Unknown,
        }
    }

    fn key_header(&self) -> (HeaderName, &'static str) {
        (header::AUTHORIZATION, "Bearer ")
    }

    fn refusal(&self, message: &str) -> (StatusCode, Value) {
        (StatusCode::PAYMENT_REQUIRED, json!({ "error": message }))
    }
}

impl Format for Ollama {
    fn unbounded(&self, _body: &Value) -> Option<String> {
        None
    }

    fn output_limit(&self, body: &Value) -> Option<u64> {
        // Zero and below mean no limit.
        body["options"]["num_predict"]
            .as_u64()
            .filter(|limit| *limit > 0)
    }

    fn set_output_limit(&self, body: &mut Value, limit: u64) {
        section(body, "options")["num_predict"] = limit.into();
    }

    /// By default Ollama silently drops the part of a prompt that does not fit its context window.
    /// Every request uses the same window size, since a change makes Ollama reload the model.
    fn prepare(&self, body: &mut Value, dialect: &Dialect) {
        let options = section(body, "options");
        if options["num_ctx"].is_null() {
            options["num_ctx"] = dialect.context_tokens.into();
        }
        body["truncate"] = false.into();
        body["shift"] = false.into();
    }

    fn each_call(&self, event: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
        each_part(event, &["message", "tool_calls"], &mut |part| {
            if let Some(call) = part.get_mut("function")
                && call.is_object()
            {
                visit(call);
            }
        });
    }

    fn observe(&self, event: &Value, seen: &mut ReportedUsage) {
        if event["done"] == true {
            seen.usage =
                json!({ "input": event["prompt_eval_count"], "output": event["eval_count"] });
            seen.complete = true;
            seen.at_limit = event["done_reason"] == "length";
        }
    }

    fn tally(&self, seen: &ReportedUsage) -> Option<Tally> {
        // Ollama omits a count of zero.
        let count = |name: &str| Some(seen.usage.get(name)?.as_u64().unwrap_or(0));
        Some(Tally::plain(count("input")?, count("output")?))
    }
}

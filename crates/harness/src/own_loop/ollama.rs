//! Ollama's chat API. The gateway sets `num_ctx` to the configured context window.

use reeve_core::attachment::Attachment;
use reeve_core::provider::Effort;
use reeve_gateway::ToolSpec;
use serde_json::{Value, json};

use super::{
    Answer, Call, Ending, LoopTransport, ToolResult, append, chat, is_image, items, with_tools,
};

pub struct Ollama;

impl LoopTransport for Ollama {
    fn opening(&self, prompt: &str, media: &[Attachment]) -> Value {
        let mut message = json!({ "role": "user", "content": prompt });
        if !media.is_empty() {
            message["images"] = media.iter().map(Attachment::base64).collect();
        }
        message
    }

    fn takes(&self, media: &Attachment) -> bool {
        is_image(media)
    }

    fn request(&self, model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value {
        with_tools(
            json!({ "model": model, "stream": true, "messages": messages }),
            tools.iter().map(chat::function).collect(),
        )
    }

    fn set_effort(&self, request: &mut Value, effort: Effort) {
        request["think"] = effort.as_str().into();
    }

    fn answer(&self, events: &[Value]) -> Answer {
        let mut answer = Answer::default();
        let mut message = json!({ "role": "assistant", "content": "" });
        let mut calls = Vec::new();
        for event in events {
            for key in ["content", "thinking"] {
                append(&mut message, key, &event["message"][key]);
            }
            calls.extend_from_slice(items(&event["message"]["tool_calls"]));
            if event["done"] == true {
                answer.ending = event.get("done_reason").map_or(Ending::Done, |reason| {
                    Ending::from_reason(reason, &["stop"])
                });
            }
        }
        answer.calls = calls
            .iter()
            .map(|call| {
                Call::new(
                    &call["id"],
                    &call["function"]["name"],
                    &call["function"]["arguments"],
                )
            })
            .collect();
        answer.text = message["content"].as_str().unwrap_or_default().to_owned();
        message["tool_calls"] = calls.into();
        Answer {
            messages: vec![message],
            ..answer
        }
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        results
            .iter()
            .map(|one| json!({ "role": "tool", "tool_name": one.call.name, "content": one.text }))
            .collect()
    }
}

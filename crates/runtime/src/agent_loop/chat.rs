//! Chat Completions, as OpenAI-compatible servers speak it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Answer, Call, Ending, LoopTransport, ToolResult, append, items, with_tools};
use crate::tools::ToolSpec;

pub struct Chat;

pub fn function(spec: &ToolSpec) -> Value {
    json!({ "type": "function", "function": { "name": spec.wire_name(), "description": spec.description, "parameters": spec.input_schema } })
}

impl LoopTransport for Chat {
    fn path(&self, _model: &str) -> String {
        "/v1/chat/completions".to_owned()
    }

    fn request(&self, model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value {
        with_tools(
            json!({ "model": model, "stream": true, "messages": messages }),
            tools.iter().map(function).collect(),
        )
    }

    fn answer(&self, events: &[Value]) -> Answer {
        let (mut answer, mut message) = (Answer::default(), json!({ "role": "assistant", "content": "" }));
        let mut calls = BTreeMap::new();
        for choice in events.iter().map(|event| &event["choices"][0]) {
            // A server that does not stream sends the whole message.
            let delta = choice.get("delta").unwrap_or(&choice["message"]);
            ["content", "reasoning_content"].iter().for_each(|key| append(&mut message, key, &delta[key]));
            for piece in items(&delta["tool_calls"]) {
                let place = piece["index"].as_u64().unwrap_or(calls.len() as u64);
                let call = calls.entry(place).or_insert_with(
                    || json!({ "id": piece["id"], "type": "function", "function": { "arguments": "" } }),
                );
                ["name", "arguments"]
                    .iter()
                    .for_each(|key| append(&mut call["function"], key, &piece["function"][key]));
                // This is where Gemini's compatible endpoint puts its signature.
                piece.get("extra_content").into_iter().for_each(|extra| call["extra_content"] = extra.clone());
            }
            if !choice["finish_reason"].is_null() {
                answer.ending = Ending::from_reason(&choice["finish_reason"], &["stop", "tool_calls"]);
            }
        }
        answer.calls = calls
            .values()
            .map(|call| Call::new(&call["id"], &call["function"]["name"], &call["function"]["arguments"]))
            .collect();
        answer.text = message["content"].as_str().unwrap_or_default().to_owned();
        message["tool_calls"] = calls.into_values().collect();
        Answer { messages: vec![message], ..answer }
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        results.iter().map(|one| json!({ "role": "tool", "tool_call_id": one.call.id, "content": one.text })).collect()
    }
}

//! Anthropic's Messages API.

use std::collections::BTreeMap;

use reeve_core::attachment::Attachment;
use reeve_core::provider::Effort;
use reeve_gateway::ToolSpec;
use reeve_gateway::api::USUAL_OUTPUT_TOKENS;
use serde_json::{Value, json};

use super::{Answer, Call, Ending, LoopTransport, ToolResult, append, is_image, with_tools};

pub struct Messages;

/// A message from the user. Anthropic advises putting images and documents before the text.
pub fn message(prompt: &str, media: &[Attachment]) -> Value {
    let block = |one: &Attachment| {
        let source =
            json!({ "type": "base64", "media_type": one.media_type, "data": one.base64() });
        json!({ "type": if is_image(one) { "image" } else { "document" }, "source": source })
    };
    let blocks = media
        .iter()
        .map(block)
        .chain([json!({ "type": "text", "text": prompt })]);
    json!({ "role": "user", "content": blocks.collect::<Vec<_>>() })
}

impl LoopTransport for Messages {
    fn opening(&self, prompt: &str, media: &[Attachment]) -> Value {
        message(prompt, media)
    }

    fn request(&self, model: &str, mut messages: Vec<Value>, tools: &[ToolSpec]) -> Value {
        // With a marker on the last block, the next request reads all of this one from the cache.
        let last = messages
            .last_mut()
            .and_then(|message| message["content"].as_array_mut()?.last_mut());
        if let Some(block) = last {
            block["cache_control"] = json!({ "type": "ephemeral" });
        }
        let tool = |spec: &ToolSpec| json!({ "name": spec.wire_name(), "description": spec.description, "input_schema": spec.input_schema });
        with_tools(
            json!({ "model": model, "max_tokens": USUAL_OUTPUT_TOKENS, "stream": true, "messages": messages }),
            tools.iter().map(tool).collect(),
        )
    }

    fn set_effort(&self, request: &mut Value, effort: Effort) {
        request["output_config"]["effort"] = effort.as_str().into();
    }

    fn answer(&self, events: &[Value]) -> Answer {
        let mut answer = Answer::default();
        let mut blocks = BTreeMap::<Option<u64>, Value>::new();
        for event in events {
            let index = event["index"].as_u64();
            let delta = &event["delta"];
            match (event["type"].as_str(), blocks.get_mut(&index)) {
                (Some("content_block_start"), _) if event["content_block"].is_object() => {
                    blocks.insert(index, event["content_block"].clone());
                }
                (Some("content_block_delta"), Some(block)) => {
                    for key in ["text", "thinking", "signature", "partial_json"] {
                        append(block, key, &delta[key]);
                    }
                }
                (Some("message_delta"), _) => {
                    answer.ending = Ending::from_reason(
                        &delta["stop_reason"],
                        &["end_turn", "tool_use", "stop_sequence"],
                    )
                }
                _ => {}
            }
        }
        // An empty block of text would be refused when it is sent back.
        let mut blocks: Vec<Value> = blocks
            .into_values()
            .filter(|block| block["text"] != "")
            .collect();
        for block in &mut blocks {
            answer.text += block["text"].as_str().unwrap_or_default();
            if block["type"] == "tool_use" {
                let written = block
                    .as_object_mut()
                    .and_then(|fields| fields.shift_remove("partial_json"));
                let call = Call::new(
                    &block["id"],
                    &block["name"],
                    written.as_ref().unwrap_or(&block["input"]),
                );
                block["input"] = if call.arguments.is_object() {
                    call.arguments.clone()
                } else {
                    json!({})
                };
                answer.calls.push(call);
            }
        }
        Answer {
            messages: vec![json!({ "role": "assistant", "content": blocks })],
            ..answer
        }
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        let block = |one: &ToolResult| json!({ "type": "tool_result", "tool_use_id": one.call.id, "content": one.text, "is_error": !one.ok });
        vec![json!({ "role": "user", "content": results.iter().map(block).collect::<Vec<_>>() })]
    }

    fn forget_reasoning(&self, message: &mut Value) {
        if let Some(blocks) = message["content"].as_array_mut() {
            blocks.retain(|block| {
                block["type"] != "thinking" && block["type"] != "redacted_thinking"
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinking_goes_back_with_its_signature() {
        let start = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
        let delta =
            |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
        let answer = Messages.answer(&[
            start(0, json!({ "type": "thinking", "thinking": "" })),
            delta(0, json!({ "thinking": "Hm" })),
            delta(0, json!({ "thinking": "m." })),
            delta(0, json!({ "signature": "sig" })),
            start(1, json!({ "type": "redacted_thinking", "data": "x" })),
            start(
                2,
                json!({ "type": "tool_use", "id": "t", "name": "n", "input": {} }),
            ),
            delta(2, json!({ "partial_json": "{\"a\"" })),
            delta(2, json!({ "partial_json": ":1}" })),
        ]);
        let expected = json!([
            { "type": "thinking", "thinking": "Hmm.", "signature": "sig" },
            { "type": "redacted_thinking", "data": "x" },
            { "type": "tool_use", "id": "t", "name": "n", "input": { "a": 1 } },
        ]);
        assert_eq!(
            (&answer.messages[0]["content"], answer.ending),
            (&expected, Ending::Cut)
        );
    }
}

//! The Gemini API. It caches a common prefix by itself.

use reeve_core::attachment::Attachment;
use reeve_core::provider::Effort;
use reeve_gateway::ToolSpec;
use serde_json::{Value, json};

use super::{Answer, Call, Ending, LoopTransport, ToolResult, items, with_tools};

pub struct Gemini;

/// Gemini's models read every kind of attachment but a GIF.
pub fn takes(media: &Attachment) -> bool {
    media.media_type != "image/gif"
}

impl LoopTransport for Gemini {
    fn opening(&self, prompt: &str, media: &[Attachment]) -> Value {
        let part = |one: &Attachment| json!({ "inlineData": { "mimeType": one.media_type, "data": one.base64() } });
        let parts: Vec<Value> = media
            .iter()
            .map(part)
            .chain([json!({ "text": prompt })])
            .collect();
        json!({ "role": "user", "parts": parts })
    }

    fn takes(&self, media: &Attachment) -> bool {
        takes(media)
    }

    fn request(&self, _model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value {
        let tool = |spec: &ToolSpec| json!({ "name": spec.wire_name(), "description": spec.description, "parametersJsonSchema": spec.input_schema });
        let mut declared = Vec::new();
        if !tools.is_empty() {
            let functions: Vec<Value> = tools.iter().map(tool).collect();
            declared.push(json!({ "functionDeclarations": functions }));
        }
        with_tools(json!({ "contents": messages }), declared)
    }

    fn set_effort(&self, request: &mut Value, effort: Effort) {
        let level = effort.as_str().to_uppercase();
        request["generationConfig"]["thinkingConfig"]["thinkingLevel"] = level.into();
    }

    fn answer(&self, events: &[Value]) -> Answer {
        let mut answer = Answer::default();
        let mut parts = Vec::new();
        for event in events {
            let candidate = &event["candidates"][0];
            // A signature must go back in the very part that it came in, so no parts are joined.
            for part in items(&candidate["content"]["parts"])
                .iter()
                .filter(|part| **part != json!({ "text": "" }))
            {
                if let Some(call) = part.get("functionCall") {
                    answer
                        .calls
                        .push(Call::new(&call["id"], &call["name"], &call["args"]));
                } else if part["thought"] != true {
                    answer.text += part["text"].as_str().unwrap_or_default();
                }
                parts.push(part.clone());
            }
            if let Some(reason) = candidate
                .get("finishReason")
                .or(event["promptFeedback"].get("blockReason"))
            {
                answer.ending = match reason.as_str() {
                    Some(fault @ ("MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL")) => {
                        Ending::Malformed(fault.to_owned())
                    }
                    _ => Ending::from_reason(reason, &["STOP"]),
                };
            }
        }
        Answer {
            messages: vec![json!({ "role": "model", "parts": parts })],
            ..answer
        }
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        let part = |one: &ToolResult| {
            let mut response = json!({ "name": one.call.name, "response": { if one.ok { "output" } else { "error" }: one.text } });
            if !one.call.id.is_null() {
                response["id"] = one.call.id.clone();
            }
            json!({ "functionResponse": response })
        };
        vec![json!({ "role": "user", "parts": results.iter().map(part).collect::<Vec<_>>() })]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_goes_back_in_its_own_part() {
        let parts = json!([{ "text": "Hm.", "thought": true }, { "functionCall": { "name": "n" }, "thoughtSignature": "s" }, { "text": "", "thoughtSignature": "t" }]);
        let answer = Gemini.answer(&[json!({ "candidates": [{ "content": { "parts": parts } }] })]);
        assert_eq!(
            (
                &answer.messages[0]["parts"],
                answer.text.as_str(),
                answer.calls.len()
            ),
            (&parts, "", 1)
        );
    }
}

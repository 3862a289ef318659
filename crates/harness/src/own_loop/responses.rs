//! OpenAI's Responses API, with nothing stored at the provider. It caches a common prefix by
//! itself.

use reeve_core::attachment::Attachment;
use reeve_core::provider::Effort;
use reeve_gateway::ToolSpec;
use serde_json::{Value, json};

use super::{
    Answer, Call, Ending, LoopTransport, ToolResult, is_image, items, with_parts, with_tools,
};

pub struct Responses;

impl LoopTransport for Responses {
    fn opening(&self, prompt: &str, media: &[Attachment]) -> Value {
        let part = |one: &Attachment| {
            if is_image(one) {
                json!({ "type": "input_image", "image_url": one.data_url(), "detail": "auto" })
            } else {
                json!({ "type": "input_file", "filename": one.name, "file_data": one.data_url() })
            }
        };
        with_parts(prompt, "input_text", media.iter().map(part).collect())
    }

    fn request(&self, model: &str, messages: Vec<Value>, tools: &[ToolSpec]) -> Value {
        let tool = |spec: &ToolSpec| json!({ "type": "function", "name": spec.wire_name(), "description": spec.description, "parameters": spec.input_schema, "strict": false });
        let mut body = json!({ "model": model, "stream": true, "store": false, "input": messages });
        // Reasoning that is not stored can be sent back only in this form. Older models have none,
        // and refuse it.
        if !model.starts_with("gpt-4") && !model.starts_with("gpt-3") {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        with_tools(body, tools.iter().map(tool).collect())
    }

    fn set_effort(&self, request: &mut Value, effort: Effort) {
        request["reasoning"]["effort"] = effort.as_str().into();
    }

    fn answer(&self, events: &[Value]) -> Answer {
        let mut answer = Answer::default();
        for event in events {
            let item = &event["item"];
            match event["type"].as_str() {
                Some("response.output_item.done") => {
                    if item["type"]
                        .as_str()
                        .is_some_and(|kind| kind.ends_with("_call"))
                    {
                        answer.calls.push(Call::new(
                            &item["call_id"],
                            &item["name"],
                            &item["arguments"],
                        ));
                    } else if item["type"] == "message" {
                        answer.text = items(&item["content"])
                            .iter()
                            .filter_map(|part| part["text"].as_str().or(part["refusal"].as_str()))
                            .collect();
                    }
                    answer.messages.push(item.clone());
                }
                Some("response.completed") => answer.ending = Ending::Done,
                Some("response.incomplete") => {
                    answer.ending =
                        Ending::from_reason(&event["response"]["incomplete_details"]["reason"], &[])
                }
                _ => {}
            }
        }
        answer
    }

    fn results(&self, results: &[ToolResult]) -> Vec<Value> {
        results
            .iter()
            .map(|one| json!({ "type": "function_call_output", "call_id": one.call.id, "output": one.text }))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_goes_back_as_it_came() {
        let item =
            json!({ "type": "reasoning", "id": "r", "summary": [], "encrypted_content": "sealed" });
        assert_eq!(
            Responses
                .answer(&[json!({ "type": "response.output_item.done", "item": item })])
                .messages,
            [item]
        );
    }
}
